"""A grant that would undo the sandbox fails `check`, which names the cure."""

import json
import sys

import pytest

from gateway import policy
from gateway.upstream.launch import protection
from gateway.upstream.launch.protection import Protected


def problems(world, sandbox, **others):
    world.write_policy({"one": {"command": "one", "labels": [], "sandbox": sandbox}, **others})
    found = json.loads(world.run("check", "--json", status=1).stdout)["problems"]
    return [f"{p['severity']} {p['message']}" for p in found if "not pinned" not in p["message"]]


@pytest.mark.parametrize(
    ("kind", "path", "words"),
    [
        ("read", "{folder}/state/keys.json", "pass --state"),
        ("read", "{folder}", "pass --policies"),
        ("write", "{folder}/policies/pins", "the policies"),
        ("read", "{folder}/alias", "the state folder"),
        ("read", "{folder}/vault", "move that file"),
        ("write", "{folder}/links", "move that file"),
        ("read", str(protection.homes()), "homes of other processes"),
        ("read", "/proc", "other processes"),
        ("write", str(protection.packages()), "installed packages"),
        ("write", sys.prefix, "own code"),
        ("write", policy.__path__[0], "own code"),
        ("read", "docs", "full path"),
    ],
)
def test_a_grant_may_not_reach_what_is_protected(world, kind, path, words):
    folder = world.folder
    (folder / "links").mkdir()
    (folder / "links/token").symlink_to(folder / "vault/token")
    (folder / "alias").symlink_to(world.state)
    other = {"command": "x", "labels": [], "env": {"A": f"${{file:{folder}/links/token}}"}}
    [problem] = problems(world, {kind: [path.format(folder=folder)]}, other=other)
    assert problem.startswith(f"error servers.one.sandbox.{kind}:") and words in problem


def test_references_expand_in_a_grant(world):
    assert problems(world, {"read": ["${GATEWAY_STATE}-not"], "network": [443]}) == []
    assert "the state folder" in problems(world, {"read": ["${GATEWAY_STATE}"]})[0]


def test_a_server_may_not_be_able_to_redirect_its_own_grant(world):
    data = world.folder / "data"
    data.mkdir()
    (data / "link").symlink_to(world.folder / "elsewhere")
    [problem] = problems(world, {"write": [str(data)], "read": [str(data / "link")]})
    assert "Grant its target" in problem


@pytest.mark.parametrize(("network", "severity"), [([443, 9000], "error"), (True, "warning")])
def test_the_port_of_another_server_on_loopback_is_pointed_out(world, network, severity):
    wiki = {"url": "http://localhost:${WIKI_PORT:-9000}/mcp?key=${KEY}", "labels": []}
    [problem] = problems(world, {"network": network}, wiki=wiki)
    assert problem.startswith(severity) and "`wiki` behind the gateway's back" in problem


@pytest.mark.parametrize(
    ("sandbox", "words"),
    [
        ({"network": [0]}, "from 1 to 65535"),
        ({"network": 443}, "a list of TCP ports"),
        ({"raed": []}, "Did you mean `read`?"),
        ("off", "Write a mapping"),
    ],
)
def test_a_mistake_is_explained(world, sandbox, words):
    [problem] = problems(world, sandbox)
    assert words in problem


def test_a_server_with_a_url_has_no_sandbox(world):
    web = {"url": "https://example.com", "labels": [], "sandbox": False}
    assert "belongs to a server with `command`" in problems(world, False, web=web)[0]


def test_carving_leaves_out_what_is_protected_and_every_link(tmp_path):
    for name in ("a/state/key", "a/code/main.py", "other.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/link").symlink_to("state")
    protected = Protected.of(tmp_path / "policies", tmp_path / "a/state", [])
    parts = set(protected.carve([tmp_path, tmp_path / "a/state/key"]))
    assert parts == {tmp_path / "other.py", tmp_path / "a/code"}
