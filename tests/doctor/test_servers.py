import re
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from gateway.doctor import sandbox
from gateway.upstream.sandbox import cell
from tests.doctor.reports import contents, examine
from tests.support.world import WAIVER, tool

ROOT = Path(__file__).parents[2]
needs_landlock = pytest.mark.skipif(bool(WAIVER), reason="there is no sandbox here")


@needs_landlock
def test_the_manuals_report_is_the_real_one_and_nothing_is_created(world, monkeypatch):
    shutil.copytree(ROOT / "policies", world.policies)
    monkeypatch.chdir(world.folder)
    world.env = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "WIKI_KEY": None}
    before = contents(world.folder)
    shown = re.search(r"\$ gateway doctor\n(.*?)```", (ROOT / "docs/doctor.md").read_text(), re.S)
    printed = world.run("doctor", status=1).stdout
    assert re.sub(r"ABI \d+", "ABI", printed) == re.sub(r"ABI \d+", "ABI", shown[1])
    world.env["WIKI_KEY"] = "anything"
    assert world.run("doctor").stdout.endswith("Nothing to mend.\n")
    assert contents(world.folder) == before


@needs_landlock
def test_one_run_tells_each_servers_trouble_in_a_policy_that_does_not_load(world):
    names = ("sound", "drifted", "misspelt", "thief", "renamed")
    own = {name: world.scripted(name) for name in names}
    own["down"] = world.scripted("down", "http")
    servers = {name: server.entry() for name, server in own.items()}
    world.env["METRICS_SECRET"] = "the gateway's own"
    world.write_policy(servers)
    world.run("pin", "--yes")
    own["down"].stop()
    own["drifted"].change(tools=[tool("read", "Other words."), *map(tool, "abcdefg")])
    servers["misspelt"]["argz"] = servers["misspelt"].pop("args")
    servers["thief"]["env"] = {"KEY": "${METRICS_SECRET}"}
    servers["renamed"]["read_only"] = ["raed"]
    servers["new"] = world.scripted("new").entry(sandbox=False)
    servers["absent"] = {"command": "no-such-program", "labels": []}
    world.write_policy(servers, metrics={"secret": "${METRICS_SECRET}"})
    heard = own["thief"].heard()

    found = examine(world, status=1)
    assert "Did you mean `args`?" in found["policy"] and "Did you mean `read`?" in found["policy"]
    for name in ("sound", "renamed"):
        assert re.fullmatch(
            "ok: It starts in its sandbox.*matches its pin.", found[f"server {name}"]
        )
    assert re.fullmatch(
        r"failed: .*new tool a, .*, and 4 more\. Review that with `gateway pin drifted`\.",
        found["server drifted"],
    )
    assert re.fullmatch(
        "warning: It runs without a sandbox.*\nfailed: It starts, with 2 tools, but has no pin.*",
        found["server new"],
    )
    assert found["server down"].startswith("failed:")
    assert found["server absent"].startswith("failed: The command `no-such-program` was not found")
    assert found["server misspelt"].startswith("unknown: It was not tried")
    assert found["server thief"].startswith("unknown:") and own["thief"].heard() == heard
    assert not any(server.requests() for server in own.values())


def test_silent_servers_are_waited_for_together_and_mean_could_not_tell(world):
    server = world.scripted("mute", "http")
    world.write_policy({name: server.entry() for name in "abc"}, {})
    world.run("pin", "--yes")
    server.stop()
    with socket.create_server(("127.0.0.1", server.port)):
        found = examine(world, "--timeout", "1", status=2)
    assert {found[f"server {name}"] for name in "abc"} == {
        "unknown: There was no answer within 1s. If it is only slow, raise --timeout."
    }


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_server_that_blurts_secrets_and_escapes_gets_neither_shown(world, options):
    world.env |= {"LONG": "a/long+secret", "PIN": "7x9"}
    blurt = "import os, sys; sys.exit('\\x1b[2J' + os.environ['LONG'] + ' ' + os.environ['PIN'])"
    entry = {"command": sys.executable, "args": ["-IS", "-c", blurt], "labels": []}
    world.write_policy({"loud": {**entry, "env": {"LONG": "${LONG}", "PIN": "${PIN}"}}}, {})
    output = world.run("doctor", *options, *WAIVER, status=1).output
    assert "[2J[redacted] [redacted]" in output and "too few to redact" in output
    assert not re.search("long.secret|7x9|\x1b", output)


def test_every_secret_is_tried_and_a_shadowed_one_is_named(world):
    world.state.mkdir()
    (world.state / "secrets.env").write_text("SCRAPE=in the file\n")
    world.env["SCRAPE"] = "in the environment "
    world.write_policy(
        {},
        auth={"clients": {"bot": {"secret": f"${{file:{world.folder}/absent}}"}}},
        notify=[{"slack": "${UNSET_HOOK}"}],
        audit={"streams": {"siem": {"webhook": "${SCRAPE}"}}},
        metrics={"secret": "${SCRAPE}"},
    )
    found = examine(world, status=1)
    assert re.match(r"failed: .*policy.yaml:\d+: .*absent cannot be read", found["secret auth"])
    assert "`UNSET_HOOK` is not set" in found["secret notify"]
    assert found["secret audit"].startswith("failed:")
    assert "ends with white space" in found["secret metrics"]
    assert "`SCRAPE` another value" in found["secret secrets.env"]
    assert not re.search("in the (file|environment)", str(found))


def test_a_file_that_cannot_be_read_leaves_the_rest_of_the_report(world):
    assert "gateway init" in world.run("doctor", status=2).stderr
    world.write_policy({})
    (world.policies / "broken.yaml").write_text("apps: [\n")
    found = examine(world, status=1)
    assert re.match(r"failed: .*broken.yaml:\d+", found["policy"])
    assert found["database"].startswith("ok:") and "sandbox" in found
    world.state.mkdir()
    (world.state / "secrets.env").write_text("a secret without a name\n")
    found = examine(world, status=1)
    assert "secrets.env:1: Write NAME=value" in found["secret secrets.env"]
    assert "without a name" not in str(found)


def test_a_missing_sandbox_fails_only_a_policy_that_needs_it(world, monkeypatch):
    monkeypatch.setattr(cell, "abi", lambda: 0)
    world.write_policy({})
    assert examine(world, status=0)["sandbox"].startswith("warning:")
    world.write_policy({"one": world.scripted().entry()})
    assert examine(world, status=1)["sandbox"].startswith("failed: This machine has no Landlock")


@needs_landlock
def test_the_probe_notices_a_sandbox_that_does_not_confine(world, monkeypatch):
    world.write_policy({})
    grants = sandbox.Grants
    monkeypatch.setattr(sandbox, "Grants", lambda: grants(network=True))
    assert "A process in it can open a socket." in examine(world, status=0)["sandbox"]


@needs_landlock
def test_the_sandbox_works_in_a_volume_with_set_group_id_and_needs_one(world, monkeypatch):
    world.write_policy({})
    monkeypatch.setattr(tempfile, "tempdir", str(volume := world.folder / "volume"))
    assert "It needs a writable TMPDIR" in examine(world, status=0)["sandbox"]
    volume.mkdir()
    volume.chmod(0o2777)
    assert examine(world, status=0)["sandbox"].startswith("ok:")
