"""Every command finds the database that `serve` uses, or says why it cannot."""

import base64
import json
import re
import secrets
import subprocess
import sys
from contextlib import closing

import pytest

from gateway.demo.stage import COMMAND
from gateway.store.ring import SharedRing
from tests.store.commands import READERS
from tests.support.world import SHARED, free_port

pytestmark = pytest.mark.slow

ISSUE = ("token", "issue", "main", "--subject", "ana")
WITH_POLICY = [ISSUE, ("login",), ("replay",), ("suggest",), ("cost",), ("keys", "rotate")]
LISTS = [(group, "list") for group in ("token", "approvals", "audit", "connections")]


@pytest.fixture
def world(postgres_world):
    postgres_world.write_policy({"one": postgres_world.scripted().entry()})
    postgres_world.run("pin", "--yes")
    return postgres_world


def test_no_command_makes_a_file_of_its_own(world):
    for command in (*WITH_POLICY, *LISTS, ("exposure", "list"), ("audit", "verify")):
        world.run(*command)
    assert not {"gateway.db", "keys.json"} & {path.name for path in world.state.iterdir()}


@pytest.mark.parametrize("damage", ["apps: [", "unknown: key", "\t? !!x"])
def test_a_token_is_revoked_while_the_policy_is_broken(world, damage):
    world.token()
    [(id_,)] = world.sql("SELECT id FROM tokens")
    (world.policies / "database.yaml").write_text(f"{SHARED}{damage}\n")
    world.run("check", status=1)
    for command in (*LISTS, ("token", "revoke", id_), ("keys", "rotate", "--now")):
        world.run(*command)
    assert world.sql("SELECT revoked FROM tokens") == [(True,)]


def test_a_policy_that_has_lost_its_database_does_not_turn_to_sqlite(world):
    (world.policies / "database.yaml").unlink()
    for command in (*READERS, *WITH_POLICY):
        assert "has been used with PostgreSQL" in world.run(*command, status=2).stderr
    serve = world.spawn([*COMMAND, "serve", "--port", str(world.port)], stderr=subprocess.PIPE)
    assert b"has been used with PostgreSQL" in serve.communicate(timeout=60)[1]
    assert serve.returncode == 2
    assert not (world.state / "gateway.db").exists()


def test_each_mistake_is_explained_without_the_password(world, cluster):
    url, password = world.place, cluster.password
    foreign = cluster.create()
    cluster.execute("CREATE TABLE recipes (name text)", foreign.rpartition("/")[2])
    latin = cluster.create("ENCODING LATIN1 LOCALE_PROVIDER libc TEMPLATE template0")
    mistakes = [
        (url.replace(password, f"{password}x"), "password authentication failed"),
        (url.replace(f":{cluster.port}/", f":{free_port()}/"), "Check that PostgreSQL is up"),
        (f"{url}_not", "does not exist"),
        (f"{url}?colour={password}", "libpq's parameters"),
        (f"{url}?sslmode=require", "SSL"),
        (url.replace(password, f"%zz{password}"), "percent-encode"),
        (url.replace(password, f"a@{password}"), "Percent-encode"),
        (url.replace(password, f"1/{password}"), "Percent-encode"),
        (url.partition("@")[0], "postgresql://USER"),
        (url.replace("postgresql", "mysql"), "not a PostgreSQL URL"),
        (cluster.url("postgres"), "the owner of the database"),
        (foreign, "not a gateway's database"),
        (latin, "UTF8"),
    ]
    for world.env["DATABASE_URL"], words in mistakes:
        said = world.run(*ISSUE, status=2).output
        assert words in said and password not in said


def test_beyond_loopback_the_server_has_to_prove_itself(world):
    named = world.place.replace("127.0.0.1", "db.example") + "?hostaddr=127.0.0.1"
    world.env["DATABASE_URL"] = named
    assert "sslrootcert=FILE" in world.run(*ISSUE, status=2).stderr
    world.env["DATABASE_URL"] = f"{named}&sslmode=disable"
    world.run(*ISSUE)


def test_no_password_is_taken_from_the_environment(world, cluster):
    world.env["DATABASE_URL"] = world.place.replace(f":{cluster.password}", "")
    world.env["PGPASSWORD"] = cluster.password
    assert "no password supplied" in world.run("token", "list", status=2).stderr


def test_a_reader_sets_no_empty_database_up(postgres_world):
    assert "No gateway has used" in postgres_world.run("token", "list", status=2).stderr
    assert b"CREATE TABLE" not in postgres_world.stored()


def test_the_missing_extra_is_named(world, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "gateway.store.postgres")
    assert "mcp-portcullis[postgres]" in world.run("token", "list", status=2).stderr


def test_another_key_starts_nothing(world):
    world.env["DATABASE_KEY"] = secrets.token_hex(32)
    for command in (*READERS, ISSUE):
        assert "does not open with this `database_key`" in world.run(*command, status=2).stderr
    command = [sys.executable, "-m", "gateway", "serve", "--port", str(world.port)]
    replica = world.spawn(command, stderr=subprocess.PIPE, text=True)
    assert "does not open with this" in replica.communicate(timeout=60)[1]
    assert replica.returncode == 2


@pytest.mark.parametrize(
    ("damage", "words"),
    [("DELETE FROM key_ring", "is missing"), ("UPDATE key_ring SET box = '{'", "is damaged")],
)
def test_a_lost_key_ring_is_never_replaced(world, damage, words):
    world.sql(damage)
    before = world.sql("SELECT * FROM key_ring")
    assert words in world.run(*ISSUE, status=2).stderr
    assert world.sql("SELECT * FROM key_ring") == before


def test_a_dump_holds_no_key(world):
    world.run("keys", "rotate")
    database, _ = world.storage().open()
    with closing(database):
        text = SharedRing(database, world.env["DATABASE_KEY"]).read()
    hexes = [*re.findall(rb"[0-9a-f]{64}", text), world.env["DATABASE_KEY"].encode()]
    assert len(hexes) == 3
    dump, box = world.stored(), json.loads(world.sql("SELECT box FROM key_ring")[0][0])
    assert box["ring"].encode() in dump
    dump += b"".join(map(base64.b64decode, [box["ring"], *box["locks"]]))
    assert not [each for each in hexes if each in dump or bytes.fromhex(each.decode()) in dump]
