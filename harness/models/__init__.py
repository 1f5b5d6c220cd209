"""Small language models for the training lab. An architecture is a list of mixers in one shared block."""

# Each list repeats up the layers. A model shallower than the list still ends with its last mixer.
ARCHITECTURES: dict[str, list[str]] = {
    "transformer": ["attention.Rotary"],
    "transformer-nope": ["attention.Attention"],
    "lstm": ["rnn.LSTM"],
    "gru": ["rnn.GRU"],
    "mamba": ["mamba.Mamba"],
    "gdn": ["gdn.GatedDelta"],
    "gdn-neg": ["gdn.NegativeDelta"],
    "deltaproduct": ["gdn.DeltaProduct"],
    "hybrid": ["gdn.GatedDelta"] * 4 + ["attention.Rotary"],
    "hybrid-neg": ["gdn.NegativeDelta"] * 4 + ["attention.Rotary"],
    "gdn-clip": ["clipped.ClippedDelta"],
    "armt": ["armt.AssociativeMemory"],
}


def attends(arch: str) -> bool:
    return any(mixer.startswith("attention.") for mixer in ARCHITECTURES[arch])
