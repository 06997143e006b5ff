"""Makes this process a later version of the gateway, with one more migration."""

import shutil

from gateway.store import database

_MIGRATION = """
from alembic import op

revision, down_revision = "9000", "{last}"


def upgrade():
    op.execute("ALTER TABLE tokens ADD COLUMN later TEXT")
    op.execute("{then}")
"""


def add_migration(monkeypatch, folder, then="SELECT 1"):
    shutil.copytree(database._MIGRATIONS, folder)
    last = max(folder.glob("versions/[0-9]*.py")).name[:4]
    (folder / "versions/9000_later.py").write_text(_MIGRATION.format(last=last, then=then))
    monkeypatch.setattr(database, "_MIGRATIONS", folder)
