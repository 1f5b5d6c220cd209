"""The length at which a model's accuracy falls to 50%: the search for it, and its estimate from stored scores."""
