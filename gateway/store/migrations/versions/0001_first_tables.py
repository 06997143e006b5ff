"""The key ring, the audit trail, tickets, tokens and sessions."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text, UniqueConstraint

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "key_ring",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("box", Text, nullable=False),
    )
    op.create_table(
        "audit_records",
        Column("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("id", Text, nullable=False, index=True),
        *(Column(name, Text, nullable=False) for name in ("time", "kind")),
        *(Column(name, Text) for name in ("subject", "app", "server", "tool", "decision")),
        *(Column(name, Text, nullable=False) for name in ("body", "hash")),
    )
    op.create_table(
        "audit_head",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("seq", BigInteger, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("time", "hash", "seal")),
    )
    op.create_table(
        "tickets",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("fingerprint", "status", "request")),
        Column("generation", Integer, nullable=False),
        Column("created", Double, nullable=False),
        Column("expires", Double, nullable=False, index=True),
        *(Column(name, Text) for name in ("approver", "comment", "run", "outcome")),
        UniqueConstraint("fingerprint", "generation", name="one_ticket_at_a_time"),
    )
    op.create_table(
        "tokens",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("subject", "app")),
        *(Column(name, Double, nullable=False) for name in ("issued", "expires")),
        Column("revoked", Boolean, nullable=False, index=True),
    )
    op.create_table(
        "sessions",
        Column("id", Text, primary_key=True),
        Column("caller", Text, nullable=False, index=True),
        Column("state", Text, nullable=False),
        Column("used", Double, nullable=False, index=True),
    )
