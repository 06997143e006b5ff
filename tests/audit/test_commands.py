"""`audit verify`, `list` and `export`, on a trail of two writers."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gateway.audit.records import Record, link
from gateway.cli.books import open_books
from gateway.state import State

COLUMNS = "id, time, kind, subject, app, server, tool, decision, body, hash"
EDIT = "UPDATE audit_records SET body = replace(body, 'payroll', 'recipes') WHERE position = 2"
LAST_WRITER = "DELETE FROM audit_checkpoints WHERE seq = 5"


def second(assignment):
    return f"UPDATE audit_records SET {assignment} WHERE position = 2"


TAMPERING = {
    "edit": (EDIT, "Record r2 was edited"),
    "edited column": (second("subject = 'bo'"), "Record r2 was edited"),
    "edited hash": (second("hash = 'f' || hash"), "Record r2 was edited"),
    "removal": ("DELETE FROM audit_records WHERE position = 2", "Record r3 is number 3"),
    "removed start": ("DELETE FROM audit_records WHERE position = 1", "Record r2 is number 2"),
    "reorder": (second("position = 99"), "removed, inserted or moved"),
    "insert": (
        f"INSERT INTO audit_records ({COLUMNS}) SELECT {COLUMNS} FROM audit_records LIMIT 1",
        "removed, inserted or moved",
    ),
    "cut tail": ("DELETE FROM audit_records WHERE position = 6", "but was signed at 5"),
    "cut tail and checkpoint to match": (
        "DELETE FROM audit_records WHERE position = 6; UPDATE audit_checkpoints SET seq = 4, "
        "hash = (SELECT hash FROM audit_records WHERE position = 5) WHERE seq = 5",
        "did not sign",
    ),
    "removed checkpoint": (LAST_WRITER, "has no checkpoint"),
    "removed chain": (
        "DELETE FROM audit_records WHERE position = 4; DELETE FROM audit_checkpoints WHERE seq = 1",
        "a whole chain was removed",
    ),
    "removed everything": ("DELETE FROM audit_records; DELETE FROM audit_checkpoints", "is empty"),
    "body as a blob": (second("body = CAST(body AS BLOB)"), "no longer a record"),
    "body as a number": (second("body = 7"), "no longer a record"),
    "body of another shape": (second("body = '{\"a\":1}'"), "no longer a record"),
    "body that is not UTF-8": (second("body = CAST(x'7bff7d' AS TEXT)"), "no longer a record"),
    "odd detail": (second("""body = replace(body, '"detail":null', '"detail":7')"""), "was edited"),
    "column that is not UTF-8": (second("id = CAST(x'ff1b' AS TEXT)"), "was edited"),
    "hash as a blob": (second("hash = CAST(hash AS BLOB)"), "was edited"),
    "writer as a blob": (
        "UPDATE audit_checkpoints SET writer = x'00' WHERE seq = 1",
        "did not sign",
    ),
    "number as text": ("UPDATE audit_checkpoints SET seq = 'five'", "did not sign"),
    "signature as a blob": ("UPDATE audit_checkpoints SET signature = x'00'", "did not sign"),
}


def call(number):
    return Record(
        id=f"r{number}",
        time=f"2020-01-0{number}T00:00:00.000Z",
        kind="call",
        subject="ana" if number < 5 else "cy",
        arguments={"file": "payroll"},
    )


@pytest.fixture
def database(world):
    """Six records. The fourth is a second writer's only one."""
    state = State(world.state)
    with open_books(world.storage(), create=True) as first, open_books(world.storage()) as other:
        first.trail.write([call(1), call(2), call(3)])
        other.trail.write([call(4)])
        first.trail.write([call(5), call(6)])
    with closing(sqlite3.connect(state.database_file, isolation_level=None)) as connection:
        yield connection


def ids(world, *options):
    return [r["id"] for r in json.loads(world.run("audit", "list", "--json", *options).stdout)]


def test_an_untouched_trail_verifies(world, database):
    assert "6 records in 2 signed chains" in world.run("audit", "verify").stdout


@pytest.mark.parametrize("kind", TAMPERING)
def test_verify_names_tampering(world, database, kind):
    script, words = TAMPERING[kind]
    database.executescript(script)
    assert words in world.run("audit", "verify", status=1).stdout
    assert json.loads(world.run("audit", "verify", "--json", status=1).stdout)["ok"] is False


def test_a_recomputed_chain_is_not_what_was_signed(world, database):
    database.execute(EDIT)
    head, chain = "", "SELECT position, body FROM audit_records WHERE position != 4"
    for position, body in database.execute(chain).fetchall():
        head = link(head, body.encode())
        database.execute("UPDATE audit_records SET hash = ? WHERE position = ?", (head, position))
    assert "was rewritten" in world.run("audit", "verify", status=1).stdout
    database.execute("UPDATE audit_checkpoints SET hash = ? WHERE seq = 5", (head,))
    assert "did not sign" in world.run("audit", "verify", status=1).stdout


def test_a_database_cut_to_nothing_is_not_intact(world, database):
    database.close()
    (world.state / "gateway.db").write_bytes(b"")
    assert "is empty" in world.run("audit", "verify", status=1).stdout


@pytest.mark.parametrize("kind", [kind for kind in TAMPERING if kind.startswith("body")])
@pytest.mark.parametrize("command", ["list", "export"])
def test_a_damaged_record_keeps_no_other_back(world, database, kind, command):
    database.executescript(TAMPERING[kind][0])
    shown = world.run("audit", command, status=1)
    assert "1 damaged record" in shown.stderr
    assert [n for n in range(1, 7) if f"r{n}" in shown.stdout] == [1, 3, 4, 5, 6]


def test_filters_combine_and_the_limit_keeps_the_newest(world, database):
    assert ids(world, "--subject", "ana", "--limit", "2") == ["r3", "r4"]
    assert ids(world, "--since", "2020-01-05") == ["r5", "r6"]
    assert ids(world, "--since", "2020-01-05T01:00+02:00", "--subject", "cy") == ["r5", "r6"]
    assert ids(world, "--since", "2h") == ids(world, "--kind", "drift") == []
    assert len(ids(world, "--since", "999999999d")) == 6


@pytest.mark.parametrize("since", ["", "2", "yesterday", "2020-13-01", "9999-12-31T23:59-12:00"])
def test_a_bad_since_is_told_what_to_write(world, since):
    for command in ("list", "export"):
        refused = world.run("audit", command, "--since", since, status=2)
        assert "'--since': Write an age such as 2h" in refused.stderr


def test_a_filter_that_is_not_text_is_refused(world):
    assert "UTF-8" in world.run("audit", "list", "--tool", "\udcff", status=2).stderr


def test_concurrent_writers_each_keep_a_chain(world):
    def write(_):
        with open_books(world.storage(), create=True) as books:
            for _ in range(25):
                books.trail.write([Record(kind="call")])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert "100 records in 4 signed chains" in world.run("audit", "verify").stdout
