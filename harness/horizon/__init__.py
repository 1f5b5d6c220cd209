"""The search for the length at which a model's accuracy falls to 50%."""
