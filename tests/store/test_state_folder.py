"""A state folder that is missing or damaged."""

import sqlite3
from contextlib import closing

import pytest

from gateway.state import State
from tests.store.commands import READERS

pytestmark = pytest.mark.sqlite


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def replace_with_foreign(state):
    state.database_file.unlink()
    execute(state.database_file, "CREATE TABLE recipes (name)")


def replace_with_folder(state):
    state.database_file.unlink()
    state.database_file.mkdir()


DAMAGE = {
    "not a database": lambda state: state.database_file.write_bytes(b"text\n" * 1000),
    "malformed": lambda state: state.database_file.write_bytes(
        state.database_file.read_bytes()[:5000]
    ),
    "not a gateway's": replace_with_foreign,
    "unable to open": replace_with_folder,
    "Upgrade the gateway": lambda state: execute(
        state.database_file, "UPDATE alembic_version SET version_num = '9999'"
    ),
    "keys.json is missing": lambda state: state.keys_file.unlink(),
    "keys.json is damaged": lambda state: state.keys_file.write_text("{"),
}


def test_a_missing_state_folder_is_reported_and_not_created(world):
    for command in READERS:
        assert "Pass the --state" in world.run(*command, status=2).stderr
    assert not world.state.exists()


@pytest.mark.parametrize("words", DAMAGE)
def test_every_command_explains_a_damaged_state_folder(world, words):
    world.write_policy({"one": world.scripted().entry()})
    world.run("pin", "--yes")
    DAMAGE[words](State(world.state))
    for command in (*READERS, ("token", "issue", "main", "--subject", "ana")):
        refused = world.run(*command, status=2)
        assert words in refused.stderr
        assert not refused.stdout
