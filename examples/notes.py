"""A memory with no model behind it, for docs/guide-memory.md."""

import re


class Notes:
    """Keeps the latest value that it has seen stored in each variable."""

    def __init__(self):
        self.state = {}

    def __call__(self, message):
        self.state |= dict(re.findall(r"([a-z]+) <- (\d+);", message))
        return "ANSWER: " + "; ".join(f"{name} = {value}" for name, value in sorted(self.state.items()))
