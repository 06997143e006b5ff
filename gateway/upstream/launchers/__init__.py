"""Finds what a command such as `npx` or `docker` fetches, since that may be whatever is newest."""
