"""The training lab: trains small models from scratch, and compares them in studies."""
