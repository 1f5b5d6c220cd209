"""Sums scores into cells, and writes them as a table or as CSV."""
