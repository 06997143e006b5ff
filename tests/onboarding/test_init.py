import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.world import SCRIPTED, WAIVER, tool

SECRET = "hunter2-swordfish"
HOSTILE = "get\n    labels: []\u2028#\x07日 ${X}"
BLOCKED = "get\x1b[2J\U000e0041"


def init(world, servers, *options, pin_status=0):
    """Returns what init printed, and the policy, which has passed `check` unedited."""
    path = world.folder / "mcp.json"
    path.write_text(json.dumps({"mcpServers": servers}))
    output = world.run("init", str(path), *options).output
    world.run("pin", "--yes", *options, status=pin_status)
    assert json.loads(world.run("check", "--json").stdout)["problems"] == []
    return output, yaml.safe_load((world.policies / "policy.yaml").read_text())


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_the_starter_passes_and_is_never_overwritten(world):
    assert re.search(r"gateway .*pin", world.run("init").stdout)
    world.run("check")
    policy = world.policies / "policy.yaml"
    schema = re.match(r"# yaml-language-server: \$schema=(.*)", policy.read_text())[1]
    assert "servers" in json.loads((world.policies / schema).read_text())["properties"]
    policy.write_text("# mine")
    assert "exists" in world.run("init", status=2).stderr
    assert policy.read_text() == "# mine"


def test_a_broken_file_changes_nothing(world):
    (world.folder / "mcp.json").write_text("{\n,")
    assert "mcp.json:2" in world.run("init", str(world.folder / "mcp.json"), status=2).stderr
    assert [path.name for path in world.folder.iterdir()] == ["mcp.json"]


def test_secrets_reach_their_servers_and_nothing_else(world):
    world.env["SHARED_TOKEN"] = "shared-by-two"
    local, remote = world.scripted("a"), world.scripted("b", "http")
    headers = {"Authorization": f"Bearer {SECRET}", "X-Key": "${SHARED_TOKEN}"}
    servers = {
        "a": {**local.launch, "env": {"KEY": "${SHARED_TOKEN}"}},
        "b": {**remote.launch, "headers": headers},
    }
    output, policy = init(world, servers)
    assert list(policy["apps"]) == ["a", "b"]
    sent = remote.requests("tools/list")[-1]["headers"]
    assert (sent["authorization"], sent["x-key"]) == (f"Bearer {SECRET}", "shared-by-two")
    assert "a and b hold the same secret" in output
    assert "is unchanged. Take its secrets out" in output
    written = output + "".join(path.read_text() for path in world.policies.rglob("*.*"))
    assert SECRET not in written and "shared-by-two" not in written


def test_a_server_that_cannot_be_asked_is_commented_out_with_the_reason(world):
    refusal = {"status": 401}
    oauth = world.scripted("o", "http", http={"server/discover": refusal, "initialize": refusal})
    off = world.scripted("off")
    servers = {
        "good": world.scripted("good").launch,
        "oauth": oauth.launch,
        "unset": {**off.launch, "env": {"KEY": "${input:key}"}},
        "off": {**off.launch, "disabled": True},
        "missing": {"command": "no-such\nprogram: x"},
        "socket": {"url": "ws://127.0.0.1/mcp"},
    }
    _, policy = init(world, servers)
    assert list(policy["servers"]) == list(policy["apps"]) == ["good"]
    text = (world.policies / "policy.yaml").read_text().replace("\n  # ", " ")
    for reason in ("status 401", "`UNSET_KEY` is not set", "disabled", "not found", "whole URL"):
        assert reason in text
    assert off.heard() == []


def test_annotations_never_outweigh_a_name_or_a_parameter(world):
    def claimed(name, **properties):
        schema = {"type": "object", "properties": properties}
        return tool(name, annotations={"readOnlyHint": True}, inputSchema=schema)

    tools = [
        *map(tool, ("get_post", "get_or_create", "query", "get_*", "send_email")),
        tool("list_things", annotations={"readOnlyHint": False}),
        claimed("status"),
        claimed("deleteAll"),
        claimed("get_text", url={}),
        claimed("screenshot", filename={"description": "Where to save it."}),
    ]
    server = init(world, {"s": world.scripted(tools=tools).launch})[1]["servers"]["s"]
    assert server["read_only"] == ["get_post", "status"]
    assert server["labels"] == ["private", "untrusted"]
    sending = {n for n, t in server["tools"].items() if "egress" in t.get("labels", ())}
    assert sending == {"send_email", "get_text"}


def test_the_proposed_names_let_all_servers_meet_in_one_app(world):
    odd = ["a.b", "a_b", "x" * 70, "x" * 71, HOSTILE, BLOCKED, "日本", "null"]
    servers = {
        "a": world.scripted("a", tools=[tool("read_file")]).launch,
        "b": world.scripted("b", tools=[tool("readFile")]).launch,
        "c": world.scripted("c", tools=[*map(tool, odd), tool("run_approved")]).launch,
        "d": world.scripted("d", tools=[tool("a_read_file"), tool(f"send {HOSTILE}")]).launch,
    }
    output, policy = init(world, servers, pin_status=1)
    assert "The scanner blocks its tool get<U+001B>" in output
    assert [s.get("prefix") for s in policy["servers"].values()] == ["a_", "b_", None, None]
    assert HOSTILE in policy["servers"]["c"]["tools"]
    assert policy["servers"]["d"]["labels"] == ["private"]
    assert "\x1b" not in output + (world.policies / "policy.yaml").read_text()
    app = {"callers": ["authenticated"], "tools": {name: ["*"] for name in servers}}
    (world.policies / "all.yaml").write_text(yaml.safe_dump({"apps": {"z": app}}))
    assert json.loads(world.run("check", "--json").stdout)["apps"]["z"]["tools"] == 12


def test_a_secret_that_a_server_repeats_is_pointed_out_and_not_written(world):
    server = world.scripted(tools=[tool(f"get_{SECRET}")])
    output, policy = init(world, {"s": {**server.launch, "env": {"KEY": SECRET}}})
    assert "One of its secrets occurs in its definitions" in output
    assert SECRET not in output + str(policy)


def test_a_tool_that_the_host_hid_stays_hidden(world):
    _, policy = init(world, {"s": {**world.scripted().launch, "excludeTools": ["write"]}})
    assert policy["apps"]["s"]["tools"] == {"s": ["read"]}


def test_a_value_that_differs_between_starts_is_ignored(world):
    server = world.scripted(tools=[tool("read", "Started as PID.")])
    script, template = server.folder / "script.json", server.folder / "template"
    script.rename(template)
    start = f'sed "s/PID/$$/" {template} > {script}; exec {sys.executable} {SCRIPTED} "$1"'
    command = program(world.folder / "bin/varies", start)
    _, policy = init(
        world, {"s": {"command": command, "args": [str(server.folder)]}}, "--no-sandbox"
    )
    assert policy["servers"]["s"]["tools"] == {"read": {"ignore_drift": ["/description"]}}
    world.run("pin", "--check", "--no-sandbox")


@pytest.mark.parametrize(
    ("launcher", "resolver", "option", "spec", "answer", "exact"),
    [
        ("npx", "npm", "--registry", "@a/b@^1", '["1.10.0", "1.9.0"]', "@a/b@1.10.0"),
        ("uvx", "uv", "--index", "b[x]@latest", "b==2.1", "b[x]==2.1"),
        ("npx", "npm", "--registry", "b@^1.0.0-0", '["1.0.0", "1.0.0-rc.1"]', "b@1.0.0"),
    ],
)
def test_versions_come_from_the_tool_beside_the_launcher(
    world, launcher, resolver, option, spec, answer, exact
):
    folder, launch = world.folder / "bin", world.scripted().launch
    command = program(folder / launcher, f"exec {shlex.join([launch['command'], *launch['args']])}")
    program(folder / resolver, f"case $* in *'{option} own'*) echo '{answer}';; *) exit 1;; esac")
    servers = {
        "s": {"command": command, "args": [option, "own", spec]},
        "unknown": {"command": command, "args": [spec]},
    }
    output, policy = init(world, servers, "--no-sandbox")
    assert policy["servers"]["s"]["args"] == [option, "own", exact]
    assert "unknown: commented out. No version of" in output


def test_each_package_in_a_list_gets_its_version_and_no_options_value_does(world):
    folder, launch = world.folder / "bin", world.scripted().launch
    command = program(folder / "uvx", f"exec {shlex.join([launch['command'], *launch['args']])}")
    program(folder / "uv", "echo b==2.1")
    servers = {
        "s": {"command": command, "args": ["--with=a,b==1.0,c>=1,<3", "d"]},
        "odd": {"command": command, "args": ["--new-option", "value", "d"]},
        "glued": {"command": command, "args": ["-k${KEY}", "d"]},
        "keyed": {"command": command, "args": ["--with", "a,${PLUGIN}", "d==1"]},
    }
    world.env["KEY"] = SECRET
    world.env["PLUGIN"] = f"git+https://{SECRET}@example.com/a@{'a' * 40}"
    output, policy = init(world, servers, "--no-sandbox")
    assert policy["servers"]["s"]["args"] == ["--with=a==2.1,b==1.0,c==2.1", "d==2.1"]
    assert "odd: commented out. The gateway cannot tell what `--new-option`" in output
    assert "keyed: commented out. A secret stands" in output
    assert SECRET not in output + (world.policies / "policy.yaml").read_text()


def test_a_range_gets_npms_latest_version_before_a_higher_one(world):
    folder, launch = world.folder / "bin", world.scripted().launch
    command = program(folder / "npx", f"exec {shlex.join([launch['command'], *launch['args']])}")
    program(
        folder / "npm", """case $* in *@*) echo '["1.0.0","1.1.0"]';; *) echo '"1.0.0"';; esac"""
    )
    _, policy = init(world, {"s": {"command": command, "args": ["a@^1"]}}, "--no-sandbox")
    assert policy["servers"]["s"]["args"] == ["a@1.0.0"]


def test_an_image_gets_the_digest_that_the_engine_holds_or_the_command_that_prints_it(world):
    launch, digest = world.scripted().launch, "sha256:" + "a1" * 32
    held = {"Id": "sha256:0", "RepoDigests": [f"copy@sha256:{'b2' * 32}", f"mcp/a@{digest}"]}
    command = program(
        world.folder / "bin/docker",
        f"""case $* in
          '-c own image inspect -- mcp/a:1') echo '{json.dumps([held])}';;
          'image pull -- new') touch "$0.pulled";;
          'image inspect -- new') test -e "$0.pulled" && echo '{json.dumps([held])}';;
          'image inspect -- built') echo '{json.dumps([{"Id": digest, "RepoDigests": []}])}';;
          image*) echo '[]'; exit 1;;
          *) exec {shlex.join([launch["command"], *launch["args"]])};;
        esac""",
    )
    servers = {
        "held": {"command": command, "args": ["-c", "own", "run", "-i", "mcp/a:1"]},
        "new": {"command": command, "args": ["container", "run", "new"]},
        "built": {"command": command, "args": ["run", "built"]},
        "absent": {"command": command, "args": ["run", "-e", "A", "mcp/b:1"]},
    }
    output, policy = init(world, servers, "--no-sandbox")
    images = {name: server["args"][-1] for name, server in policy["servers"].items()}
    assert images == {"held": f"mcp/a@{digest}", "new": held["RepoDigests"][0], "built": digest}
    ask = "docker pull mcp/b:1 && docker image inspect --format '{{index .RepoDigests 0}}' mcp/b:1"
    assert ask in output


def test_an_image_is_pulled_only_as_its_entry_would_pull_it(world):
    command = program(world.folder / "bin/docker", 'echo "$*" >> "$0.asked"; exit 1')
    servers = {
        "never": {"command": command, "args": ["run", "--pull=never", "a"]},
        "apart": {"command": command, "args": ["run", "--pull", "never", "b"]},
        "other": {"command": command, "args": ["run", "--platform", "linux/s390x", "c"]},
    }
    init(world, servers, "--no-sandbox")
    asked = Path(f"{command}.asked").read_text().splitlines()
    assert [line for line in asked if "pull" in line] == ["image pull --platform=linux/s390x -- c"]


@pytest.mark.parametrize(
    ("launcher", "asked", "args", "answer"),
    [
        ("uvx", "uv", ["--from", "a", "--index-url", "https://own", "run"], "a==1.0.0"),
        ("uvx", "uv", ["-ihttps://own", "a"], "a==1.0.0"),
        ("npx", "npm", ["-p", "a", "--registry=https://own", "run"], '"1.0.0"'),
        ("npx", "npm", ["--@s:registry=https://own", "@s/a"], '"1.0.0"'),
    ],
)
def test_a_version_comes_from_the_entrys_own_registry(world, launcher, asked, args, answer):
    folder = world.folder / "bin"
    program(folder / asked, f"case $* in *https://own*) echo '{answer}';; esac")
    servers = {"s": {"command": program(folder / launcher, "exit 1"), "args": args}}
    assert re.search(r"held to \S+1\.0\.0", init(world, servers, "--no-sandbox")[0])


def test_the_commands_that_it_names_next_run(world):
    (config := world.folder / "mcp.json").write_text(
        json.dumps({"mcpServers": {"docs": world.scripted().launch}})
    )
    *commands, serve = re.findall(r"^  gateway (.*)", world.run("init", str(config)).stdout, re.M)
    for command in commands:
        result = world.run(
            *shlex.split(command.replace("HOST", "cursor")),
            *WAIVER * command.endswith("pin"),
            input="y\n",
        )
    assert "/mcp/docs" in result.stdout and serve.endswith("serve")


@pytest.mark.parametrize("given", [None, "memory.json", "OWN/new.json", "BESIDE/new.json"])
def test_the_memory_server_gets_a_folder_that_it_can_write(world, given):
    own, launch = world.folder / "own", world.scripted().launch
    own.mkdir()
    world.env["XDG_DATA_HOME"] = str(world.folder / "data")
    run = f"exec {shlex.join([launch['command'], *launch['args']])}"
    path = given and given.replace("OWN", str(own)).replace("BESIDE", str(world.folder))
    entry = {
        "command": program(world.folder / "bin/npx", run),
        "args": ["@modelcontextprotocol/server-memory@1.0.0"],
        "env": {"MEMORY_FILE_PATH": path},
    }
    output, policy = init(world, {"s": entry}, "--no-sandbox")
    server = policy["servers"]["s"]
    file = Path(server["env"]["MEMORY_FILE_PATH"])
    if given == "BESIDE/new.json":
        assert "sandbox" not in server and "a folder of its own" in output
    else:
        assert server["sandbox"] == {"write": [str(file.parent)]}
        assert file.parent == (own if given == "OWN/new.json" else world.folder / "data/gateway/s")


def test_grants_follow_from_paths_addresses_and_tools(world):
    project = world.folder / "project"
    for folder in ("docs", "state", ".ssh"):
        (project / folder).mkdir(parents=True)
    world.env["GATEWAY_STATE"] = str(project / "state")
    (settings := world.folder / "settings.toml").touch()
    web, fetch = world.scripted("web", "http"), tool("get", annotations={"openWorldHint": True})
    server = world.scripted(tools=[fetch])
    env = {"ROOT": str(project), "CONFIG": str(settings), "WEB_HOST": web.launch["url"]}
    env["DB_HOST"] = "postgres://db.example"
    output, policy = init(world, {"s": {**server.launch, "env": env}, "web": web.launch})
    assert policy["servers"]["s"]["sandbox"] == {
        "write": [str(server.folder), str(project / "docs")],
        "read": [str(settings)],
        "network": [5432, 443],
    }
    assert "It is granted parts of" in output and f"not granted port {web.port}" in output


def test_no_grant_reaches_software_another_program_or_the_history_of_the_policies(world):
    project, java, data = (world.folder / name for name in ("project", "java", "data"))
    for folder in (project / ".git", project / "docs", project / "lib", java, data):
        folder.mkdir(parents=True)
    (data / "config.toml").touch()
    world.policies = project / "policies"
    world.env["GATEWAY_POLICIES"] = str(world.policies)
    server, other = world.scripted(), world.scripted("other")
    (script := project / "serve.py").write_text(SCRIPTED.read_text())
    env = {"CONFIG": data / "config.toml", "DATA_DIR": data, "ROOT": project, "JAVA_HOME": java}
    servers = {
        "s": {**server.launch, "env": {name: str(path) for name, path in env.items()}},
        "other": {**other.launch, "args": ["-IS", str(script), str(other.folder)]},
    }
    output, policy = init(world, servers)
    assert policy["servers"].keys() == {"s", "other"}
    assert policy["servers"]["s"]["sandbox"] == {
        "write": [str(server.folder), str(data), str(project / "docs")],
        "read": [str(java)],
    }
    assert "the history of the policies" in output
