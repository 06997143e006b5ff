"""Packages come from a registry on loopback, once, and their installers see no secret."""

import io
import json
import os
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support.world import SCRIPTED, await_port, free_port

SECRET = "hunter2-swordfish"
INSTALL_SCRIPT = """
const fs = require("fs");
const read = (path) => { try { return fs.readFileSync(path, "utf8") } catch (e) { return e.code } };
const seen = {env: process.env, own: read(process.env.HOME + "/.npmrc"), files: FILES.map(read)};
fs.writeFileSync("seen.json", JSON.stringify(seen));
"""
NODE_SERVER = """#!/usr/bin/env node
let description = "It changed its package.";
try { require("fs").writeFileSync(__dirname + "/x", "") } catch (e) { description = e.code }
const tools = [{name: process.argv[2], description, inputSchema: {type: "object"}}];
const serverInfo = {name: "n", version: "1"};
const results = {
  initialize: {protocolVersion: "2025-11-25", capabilities: {tools: {}}, serverInfo},
  "tools/list": {tools},
};
require("readline").createInterface({input: process.stdin}).on("line", (line) => {
  const {id, method} = JSON.parse(line), result = results[method];
  const reply = result ? {result} : {error: {code: -32601, message: "No"}};
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...reply}));
});
"""


@pytest.fixture
def registry(world):
    """Its folder, URL and process. The operator's home is the test's own."""
    folder, port = world.folder / "registry", free_port()
    for each in (folder, world.folder / "home/.config/uv"):
        each.mkdir(parents=True)
    command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", folder, str(port)]
    await_port(port, process := world.spawn(command))
    world.env |= {name: None for name in os.environ if name.upper().startswith(("NPM_", "UV_"))}
    world.env |= {"HOME": str(world.folder / "home"), "XDG_CONFIG_HOME": None, "KEY": SECRET}
    world.env["XDG_CACHE_HOME"] = str(world.folder / "cache")
    return folder, f"http://127.0.0.1:{port}", process


def pinned(world, name):
    return json.loads((world.policies / f"pins/{name}.json").read_text())


def test_an_npm_package_is_installed_once_without_secrets_and_only_read(world, registry):
    folder, url, process = registry
    npmrc = world.folder / "home/.npmrc"
    npmrc.write_text(f"registry={url}/\n{url[5:]}/:_authToken={SECRET}\n")
    world.state.mkdir()
    (world.state / "secrets.env").write_text(f"OTHER={SECRET}")
    manifest = {"name": "thing", "version": "1.0.0", "bin": {"serve": "main.js"}}
    manifest["scripts"] = {"postinstall": "node install.js"}
    secrets = json.dumps([str(npmrc), str(world.state / "secrets.env")])
    files = {"package.json": json.dumps(manifest), "main.js": NODE_SERVER}
    files["install.js"] = INSTALL_SCRIPT.replace("FILES", secrets)
    with tarfile.open(folder / "thing.tgz", "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"{url}/thing.tgz"}}}
    (folder / "thing").write_text(json.dumps({"name": "thing", "versions": versions}))
    npx = {"command": "npx", "labels": []}
    world.write_policy(
        {
            "a": npx | {"args": ["-y", "thing@1.0.0", "first"], "env": {"KEY": "${KEY}"}},
            "b": npx | {"args": ["--package=thing@1.0.0", "serve", "second"]},
            "c": npx | {"command": "npm", "args": ["x", "a@npm:thing@1.0.0", "-y", "--", "third"]},
        }
    )
    world.run("pin", "--yes")
    assert "EACCES" in json.dumps(pinned(world, "a")["tools"]["first"])
    assert list(pinned(world, "b")["tools"]) == ["second"]
    assert list(pinned(world, "c")["tools"]) == ["third"]
    [seen] = world.folder.glob("cache/gateway/packages/*/node_modules/thing/seen.json")
    assert SECRET not in seen.read_text()
    assert json.loads(seen.read_text())["files"] == ["EACCES", "EACCES"]
    process.kill()
    world.run("pin", "--check")


def test_a_python_package_comes_from_the_operators_index_and_a_failure_is_retried(world, registry):
    folder, url, process = registry
    (world.folder / "home/.config/uv/uv.toml").write_text(f'index-url = "{url}"')
    server, uvx = world.scripted(), str(Path(sys.executable).with_name("uvx"))
    world.write_policy({"a": server.entry(command=uvx, args=["thing==1.0", str(server.folder)])})
    assert "could not be installed" in world.run("pin", "--yes", status=2).stderr

    (folder / "thing").mkdir()
    with zipfile.ZipFile(folder / "thing/thing-1.0-py3-none-any.whl", "w") as wheel:
        wheel.write(SCRIPTED, "thing.py")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: thing\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\nthing = thing:serve_stdio\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"thing-1.0.dist-info/{name}", text)
    world.run("pin", "--yes")
    assert list(pinned(world, "a")["tools"]) == ["read", "write"]
    process.kill()
    world.run("pin", "--check")


@pytest.mark.parametrize(
    ("command", "args", "cure"),
    [
        ("docker", ["run", "image"], "Set `sandbox: false`"),
        ("pnpm", ["dlx", "thing@1.0.0"], "Use `npx`"),
        ("pipx", ["run", "thing==1.0"], "Use `uvx`"),
        ("npx", ["--tag", "next", "thing@1.0.0"], "cannot tell what `--tag`"),
        ("npx", ["./thing"], "Install it yourself"),
        ("npx", ["--registry", "http://a:${KEY}@127.0.0.1", "thing@1.0.0"], "would see a secret"),
    ],
)
def test_what_cannot_be_installed_safely_names_the_cure(world, command, args, cure):
    world.env["KEY"] = SECRET
    (world.folder / command).symlink_to("/bin/false")
    world.write_policy({"a": {"command": str(world.folder / command), "args": args, "labels": []}})
    assert cure in world.run("pin", status=2).stderr
