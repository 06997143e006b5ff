"""The audit trail: one hash chain, whose head is sealed at every commit and signed on demand."""
