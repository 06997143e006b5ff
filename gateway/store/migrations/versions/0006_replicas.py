"""The serving processes, and their letters to each other."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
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
