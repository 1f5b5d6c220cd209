"""Turns stored runs into rows, tables, figures and a page."""
