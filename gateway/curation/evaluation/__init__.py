"""Measures how often the right tool is chosen, and keeps that from getting worse unseen."""
