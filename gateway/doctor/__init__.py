"""Tries all that a policy relies on, changes none of it, and says what to mend."""
