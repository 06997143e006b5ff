"""Serving processes find each other, and write to each other, through the database alone."""
