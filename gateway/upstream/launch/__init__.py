"""The keys that say how a server is started or reached, and all that is checked before it is."""
