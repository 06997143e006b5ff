"""The trail's index, and how far each stream has come."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        # Or a trail that was pruned whole would give out its positions again, behind every cursor.
        options = {"sqlite_autoincrement": True}
        with op.batch_alter_table("audit_records", recreate="always", table_kwargs=options):
            pass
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
