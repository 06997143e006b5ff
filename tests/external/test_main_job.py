"""The whole job as a user does it, on published servers and on real catalogues."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from mcp import Client, StdioServerParameters

from gateway.curation.hosts import PLACEHOLDER
from tests.support.hosts import official_client
from tests.support.world import await_port

ROOT = Path(__file__).parents[2]
TOOLS = Path(sys.executable).parent


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(module_world):
    """Runs the `gateway` of a wheel in a fresh environment, which is serving by then."""
    world, folder = module_world, module_world.folder
    run(TOOLS / "uv", "build", "--wheel", "--out-dir", folder / "dist", ROOT, cwd=folder)
    run(TOOLS / "uv", "venv", "--python", sys.executable, "venv", cwd=folder)
    wheel = next(folder.glob("dist/*.whl"))
    run(TOOLS / "uv", "pip", "install", "--python", "venv/bin/python", wheel, cwd=folder)
    program = folder / "venv/bin/gateway"

    def gateway(*args):
        return run(program, *args, cwd=folder)

    (folder / "docs").mkdir()
    (folder / "docs/note.txt").write_text("hello")
    run("git", "init", "--initial-branch=trunk", "repo", cwd=folder)
    files = ["-y", "@modelcontextprotocol/server-filesystem", str(folder / "docs")]
    servers = {
        "files": {"command": "npx", "args": files},
        "git": {"command": str(TOOLS / "uvx"), "args": ["mcp-server-git"]},
        "repo": {"command": str(TOOLS / "uvx"), "args": ["mcp-server-git", "--repository", "repo"]},
    }
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    report = gateway("init", "mcp.json")
    assert "commented out" not in report, report
    gateway("pin", "--yes")
    assert "The policy is sound." in gateway("check")
    # The default port may be in use. The file that init wrote stays as it is.
    (folder / "policies/port.yaml").write_text(f"public_url: {world.url}\n")
    serve = [program, "serve", "--port", str(world.port), "--state", ".gateway"]
    await_port(world.port, world.spawn(serve, cwd=folder))
    return gateway


def token(gateway, app):
    return gateway("token", "issue", app, "--subject", "ana").strip()


@pytest.mark.anyio
async def test_a_read_runs_at_once_and_a_write_once_it_is_approved(module_world, installed):
    docs = module_world.folder / "docs"
    url = f"{module_world.url}/mcp/files"
    async with official_client(url, token(installed, "files")) as client:
        assert "write_file" in [tool.name for tool in (await client.list_tools()).tools]
        read = await client.call_tool("read_text_file", {"path": str(docs / "note.txt")})
        assert read.content[0].text == "hello"

        held = await client.call_tool("write_file", {"path": str(docs / "new.txt"), "content": "x"})
        assert held.is_error and not (docs / "new.txt").exists()
        ticket = held.meta["gateway/decision"]["approval"]
        installed("approvals", "approve", ticket, "--yes")
        assert not (await client.call_tool("run_approved", {"id": ticket})).is_error
    assert (docs / "new.txt").read_text() == "x"
    records = map(json.loads, installed("audit", "export").splitlines())
    assert any(r.get("tool") == "write_file" and r.get("approver") for r in records)
    installed("audit", "verify")


@pytest.mark.anyio
async def test_the_configuration_for_claude_desktop_works_through_its_bridge(
    module_world, installed
):
    printed = installed("connect", "git", "--for", "claude-desktop", "--token")
    entry = json.loads(printed.replace(PLACEHOLDER, token(installed, "git")))["mcpServers"]["git"]
    entry["env"] |= {"PATH": os.environ["PATH"], "MCP_REMOTE_CONFIG_DIR": str(module_world.folder)}
    # There npx finds that very version of the bridge installed.
    launch = StdioServerParameters(**entry, cwd=Path(__file__).parent)
    async with Client(launch, mode="legacy") as client:
        repo = {"repo_path": str(module_world.folder / "repo")}
        status = next(t.name for t in (await client.list_tools()).tools if "git_status" in t.name)
        assert "trunk" in (await client.call_tool(status, repo)).content[0].text


@pytest.mark.anyio
@pytest.mark.parametrize("app", ["git", "repo"])
async def test_git_commits_within_what_init_granted(module_world, installed, app):
    repo = module_world.folder / "repo"
    policy = yaml.safe_load((module_world.folder / "policies/policy.yaml").read_text())
    assert policy["servers"][app]["sandbox"] == {"write": [str(repo)]}
    (repo / app).write_text("new")
    async with official_client(f"{module_world.url}/mcp/{app}", token(installed, app)) as client:
        listed = [tool.name for tool in (await client.list_tools()).tools]
        for name, arguments in (("git_add", {"files": [app]}), ("git_commit", {"message": app})):
            served = next(each for each in listed if each.endswith(name))
            held = await client.call_tool(served, {"repo_path": str(repo), **arguments})
            ticket = held.meta["gateway/decision"]["approval"]
            installed("approvals", "approve", ticket, "--yes")
            done = await client.call_tool("run_approved", {"id": ticket})
            assert not done.is_error, done
    assert run("git", "log", "-1", "--format=%s", cwd=repo).strip() == app


def test_the_policy_for_all_real_catalogues_passes_unedited(world, data):
    servers = {}
    for path in sorted(data.glob("catalogs/*.json")):
        script = json.loads(path.read_text())
        servers[path.stem] = world.scripted(path.stem, **script).launch
    (world.folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    world.run("init", str(world.folder / "mcp.json"))
    world.run("pin", "--yes")
    report = json.loads(world.run("check", "--json").stdout)
    assert report["problems"] == []
    assert len(report["apps"]) == 16
    assert sum(app["tools"] for app in report["apps"].values()) == 403

    proposed = yaml.safe_load((world.policies / "policy.yaml").read_text())["servers"]
    assert proposed["fetch"]["read_only"] == proposed["postgres"]["read_only"] == []
    assert "egress" in proposed["fetch"]["tools"]["fetch"]["labels"]
    assert "egress" in proposed["slack"]["tools"]["slack_post_message"]["labels"]
    assert "browser_take_screenshot" not in proposed["playwright"]["read_only"]
    assert "pods_run" not in proposed["kubernetes"]["read_only"]
    assert "get_issue" in proposed["github"]["read_only"]
    assert proposed["datadog"]["prefix"] != proposed["pagerduty"]["prefix"]
    assert not any("egress" in server["labels"] for server in proposed.values())
