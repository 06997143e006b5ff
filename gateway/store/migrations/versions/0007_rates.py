"""The calls that count towards each rate limit."""

from alembic import op
from sqlalchemy import Column, Double, Text

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "rates",
        Column("key", Text, primary_key=True),
        Column("calls", Text, nullable=False),
        Column("expires", Double, nullable=False),
    )
