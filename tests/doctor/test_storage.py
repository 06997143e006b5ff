import secrets
from urllib.parse import urlsplit

import pytest

from gateway.keys import new_ring
from tests.doctor.reports import contents, examine
from tests.store.later import add_migration


def used(world):
    world.write_policy({}, {"main": {}})
    world.token()


@pytest.mark.sqlite
def test_sqlite_and_its_key_are_tried_and_left_as_they_are(world, monkeypatch):
    used(world)
    before = contents(world.state)
    found = examine(world, status=0)
    assert found["database"].endswith("takes writes.") and "fit the audit trail" in found["key"]
    assert contents(world.state) == before

    add_migration(monkeypatch, world.folder / "later")
    assert examine(world, status=0)["database"].startswith("warning: The next start will migrate")
    assert contents(world.state) == before


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("file", "content", "subject", "words"),
    [
        ("keys.json", None, "key", "is missing"),
        ("keys.json", b"{", "key", "is damaged"),
        ("keys.json", new_ring(), "key", "sealed with other keys"),
        ("gateway.db", b"no database " * 100, "database", "restore it from a backup"),
        ("postgresql.txt", b"", "database", "has been used with PostgreSQL"),
    ],
    ids=["no key", "damaged key", "another key", "damaged database", "lost setting"],
)
def test_a_fault_in_the_state_folder_is_named_and_not_papered_over(
    world, file, content, subject, words
):
    used(world)
    (world.state / file).unlink() if content is None else (world.state / file).write_bytes(content)
    before = contents(world.state)
    found = examine(world, status=1)[subject]
    assert found.startswith("failed:") and words in found
    assert contents(world.state) == before


@pytest.mark.slow
def test_postgresql_is_tried_from_empty_to_frozen(postgres_world, cluster):
    world = postgres_world
    url = world.env["DATABASE_URL"]
    name = urlsplit(url).path[1:]

    def failure(subject, **env):
        right, world.env = world.env, world.env | env
        found = examine(world, status=1)
        world.env = right
        assert cluster.password not in str(found) and found[subject].startswith("failed:")
        return found[subject]

    assert "is empty" in examine(world, status=0)["database"]
    assert not cluster.execute("SELECT * FROM pg_tables WHERE schemaname = 'public'", name)
    assert "OWNER" in failure("database", DATABASE_URL=cluster.url("postgres"))
    used(world)
    assert "fit the audit trail" in examine(world, status=0)["key"]
    assert "does not open" in failure("key", DATABASE_KEY=secrets.token_hex(32))
    wrong = url.replace(cluster.password, "wrong-password")
    assert "password authentication failed" in failure("database", DATABASE_URL=wrong)
    assert "`DATABASE_URL` is not set" in failure("database", DATABASE_URL=None)
    with cluster.frozen():
        assert "no answer within 1s" in examine(world, "--timeout", "1", status=2)["database"]
    cluster.execute("REVOKE ALL ON audit_head FROM gateway", name)
    assert "permission denied" in failure("database")
