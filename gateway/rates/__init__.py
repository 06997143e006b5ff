"""Rate limits, counted in the database so that all replicas draw on the same allowance."""
