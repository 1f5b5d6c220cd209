"""Reads replies and scores them. It knows nothing of tasks or models: a `Record` holds all that it needs."""
