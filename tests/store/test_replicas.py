"""Two gateways with nothing in common but the policy and a PostgreSQL database."""

import copy
import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.authserver.company import Company
from tests.authserver.parties import granted, http, refusal
from tests.support.hosts import reason, ticket
from tests.support.world import World, eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pair(tmp_path_factory, cluster):
    with closing(World(tmp_path_factory.mktemp("pair"), cluster)) as one:
        one.servers = {name: one.scripted(name, "http") for name in ("main", "files", "web")}
        entries = {name: server.entry() for name, server in one.servers.items()}
        apps = {name: {"tools": {name: ["*"]}} for name in entries}
        one.start(entries, apps, forbid={"apart": {"servers": ["files", "web"]}})
        two = one.replica()
        two.serve()
        yield one, two


def runs(server, tag):
    return sum(each["message"]["params"]["arguments"] == {"tag": tag} for each in server.requests())


def at_once(hosts, tool, tag):
    with ThreadPoolExecutor(len(hosts)) as pool:
        return list(pool.map(lambda host: host.call(tool, tag=tag), hosts))


def status(host):
    return host.post(host.message("tools/list")).status_code


def test_one_call_has_one_ticket_and_one_approval_runs_once(pair):
    one, two = pair
    hosts = [world.host(subject="tia") for world in pair] * 4
    for tag in "abc":
        [held] = {ticket(result) for result in at_once(hosts, "write", tag)}
        two.run("approvals", "approve", held, "--yes")
        assert None in map(reason, at_once(hosts, "write", tag))
        assert runs(one.servers["main"], tag) == 1


def test_a_forbidden_set_does_not_meet_across_replicas(pair):
    one, two = pair
    for tag in map(str, range(6)):
        hosts = [one.host("files", tag), two.host("web", tag)] * 3
        assert [*map(reason, at_once(hosts, "read", tag))].count("forbidden_combination") == 3
        assert sorted(runs(one.servers[name], tag) for name in ("files", "web")) == [0, 3]


def test_a_revocation_reaches_both(pair):
    token = pair[0].token(subject="rex")
    hosts = [world.host(token=token) for world in pair]
    assert [*map(status, hosts)] == [200, 200]
    [(id_,)] = pair[0].sql("SELECT id FROM tokens WHERE subject = 'rex'")
    pair[1].run("token", "revoke", id_)
    eventually(lambda: [*map(status, hosts)] == [401, 401])


def test_both_extend_one_chain(pair):
    hosts = [world.host(subject="audra") for world in pair] * 5
    for _ in range(5):
        assert {*map(reason, at_once(hosts, "read", "chain"))} == {None}
    calls = pair[1].audit(kind="call", subject="audra")
    assert len(calls) == runs(pair[0].servers["main"], "chain") == 50
    assert len({call["writer"] for call in calls}) == 2
    numbers = [record["seq"] for record in pair[0].audit()]
    assert numbers == list(range(1, len(numbers) + 1))
    for world in pair:
        world.run("audit", "verify")


def test_a_rotation_reaches_both_and_no_ticket_is_unreadable_meanwhile(pair):
    one, two = pair
    old = [world.host(subject="kay") for world in pair]
    assert [*map(status, old)] == [200, 200]
    one.run("keys", "rotate")
    # The new token makes the first replica read the ring. The second has yet to.
    held = ticket(one.host(subject="kay").call("write", tag="rotated"))
    assert ticket(old[1].call("write", tag="rotated")) == held
    two.run("keys", "rotate", "--now")
    assert [status(world.host(subject="kay")) for world in pair] == [200, 200]
    eventually(lambda: [*map(status, old)] == [401, 401])


def test_the_secret_changes_while_one_replica_always_serves(pair):
    one, two = pair
    old_key, new_key = one.env["DATABASE_KEY"], secrets.token_hex(32)
    token = one.token(subject="sam")
    hosts = [world.host(token=token) for world in pair]
    held = ticket(hosts[0].call("write", tag="kept"))
    assert "openssl rand" in one.run("keys", "add-secret", input="hunter2", status=2).stderr
    one.run("keys", "add-secret", input=f"\ufeff{new_key}\r\n")
    for restarted, serving in ((one, two), (two, one)):
        restarted.stop()
        restarted.env["DATABASE_KEY"] = new_key
        restarted.run("keys", "rotate")
        assert reason(serving.host(token=restarted.token()).call("read", tag="")) is None
        restarted.serve()
    assert "1 other secret" in one.run("keys", "drop-secrets").stdout
    two.run("approvals", "approve", held, "--yes")
    assert reason(hosts[0].call("write", tag="kept")) is None
    one.run("audit", "verify")
    assert new_key not in json.dumps(one.audit())
    stale = one.replica()
    stale.env["DATABASE_KEY"] = old_key
    assert "does not open" in stale.run("token", "list", status=2).stderr


def test_a_sign_in_begun_at_one_is_finished_at_the_other(postgres_world):
    with Company(postgres_world) as company:
        browser, here = company.start().person(), company.client()
        replica = postgres_world.replica()
        replica.serve()
        there = copy.copy(here)
        there.url, there.http = replica.url, http()
        there.http.headers["host"] = f"127.0.0.1:{postgres_world.port}"
        first = granted(there.redeem(here.code(browser)))
        assert company.status(first) == 200
        second = granted(here.refresh(first))
        third = granted(there.refresh(second))
        # A refresh token that comes again ends the sign-in, wherever it was spent.
        assert refusal(there.refresh(first)) == (400, "invalid_grant")
        assert refusal(here.refresh(third)) == (400, "invalid_grant")
        eventually(lambda: company.status(third) == 401)
