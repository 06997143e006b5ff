"""Ranks tools for a query: by words, and with the `search` extra by meaning too."""
