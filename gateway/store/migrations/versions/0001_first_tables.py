"""The first tables. Once this is released, a change to them is a new file beside it."""

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    Text,
    UniqueConstraint,
)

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
        # Or a trail that was pruned whole would give out its positions again, behind every cursor.
        sqlite_autoincrement=True,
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
        Column("caller", Text, index=True),
        UniqueConstraint("fingerprint", "generation", name="one_ticket_at_a_time"),
    )
    op.create_table(
        "tokens",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("subject", "app")),
        Column("issued", Double, nullable=False),
        Column("expires", Double, nullable=False, index=True),
        Column("revoked", Boolean, nullable=False, index=True),
        Column("client", Text),
    )
    op.create_table(
        "sessions",
        Column("id", Text, primary_key=True),
        Column("caller", Text, nullable=False, index=True),
        Column("state", Text, nullable=False),
        Column("used", Double, nullable=False, index=True),
    )
    op.create_table(
        "logins",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False, index=True) for name in ("subject", "secret")),
        *(Column(name, Text, nullable=False) for name in ("issuer", "details")),
        Column("secret_until", Double, nullable=False),
        Column("expires", Double, nullable=False, index=True),
    )
    op.create_table(
        "oauth_grants",
        Column("family", Text, primary_key=True),
        Column("grant", Text, nullable=False),
        Column("expires", Double, nullable=False, index=True),
    )
    op.create_table(
        "oauth_spent",
        Column("id", Text, primary_key=True),
        Column("expires", Double, nullable=False, index=True),
    )
    op.create_table(
        "server_connections",
        *(Column(name, Text, primary_key=True) for name in ("server", "caller")),
        *(Column(name, Text, nullable=False) for name in ("id", "details")),
        Column("connected", Double, nullable=False),
    )
    op.create_table(
        "server_registrations",
        *(Column(name, Text, primary_key=True) for name in ("issuer", "redirect_uri")),
        Column("details", Text, nullable=False),
    )
    op.create_table(
        "exposures",
        *(Column(name, Text, primary_key=True) for name in ("key", "member")),
        Column("caller", Text, nullable=False, index=True),
        Column("time", Double, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("app", "what", "call")),
        Column("is_forgiven", Boolean, nullable=False),
    )
    op.create_table(
        "timed_grants",
        Column("id", Text, primary_key=True),
        Column("caller", Text, nullable=False, index=True),
        *(Column(name, Text, nullable=False) for name in ("app", "server", "tool", "pin")),
        *(Column(name, Text, nullable=False) for name in ("causes", "approver")),
        Column("expires", Double, nullable=False),
    )
    op.create_table(
        "audit_blocks",
        Column("first", BigInteger, primary_key=True, autoincrement=False),
        Column("last", BigInteger, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("earliest", "latest")),
        *(Column(name, LargeBinary, nullable=False) for name in ("fields", "words")),
    )
    op.create_table(
        "audit_minutes",
        *(Column(name, BigInteger, primary_key=True) for name in ("minute", "block")),
        *(Column(name, Integer, nullable=False) for name in ("allowed", "asked", "refused")),
    )
    op.create_table(
        "audit_streams",
        Column("name", Text, primary_key=True),
        Column("delivered", BigInteger, nullable=False),
        Column("held_until", Double, nullable=False),
        *(Column(name, Text) for name in ("holder", "delivered_at", "failure")),
    )
    op.create_table(
        "replicas",
        Column("id", Text, primary_key=True),
        Column("epoch", Text, nullable=False),
        Column("beat", BigInteger, nullable=False),
    )
    op.create_table(
        "letters",
        Column("recipient", Text, nullable=False, index=True),
        Column("sender", Text, nullable=False),
        Column("number", BigInteger, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "rates",
        Column("key", Text, primary_key=True),
        Column("calls", Text, nullable=False),
        Column("expires", Double, nullable=False),
    )
