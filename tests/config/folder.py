"""A policy folder with pins written directly, so that no server has to start."""

import json
from textwrap import dedent

from click.testing import CliRunner

from gateway.cli import main
from gateway.config import pinfile
from gateway.policy.snapshot import Pin
from gateway.protocol.catalog import Catalog, Kind
from tests.support.world import tool

SOUND = """\
servers:
  wiki:
    command: wiki
    labels: [private]
    read_only: [read]
apps:
  docs:
    callers: [authenticated]
    tools: {wiki: [read, write]}
"""


def servers(**entries):
    whole = {name: {"command": name, "labels": [], **entry} for name, entry in entries.items()}
    return json.dumps({"servers": whole})


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, text, name="policy.yaml"):
        (self.path / name).write_text(dedent(text).lstrip("\n"))

    def pin(self, server, tools=("read", "write"), launch=None, prompts=(), resources=()):
        """By default the server's command is its name."""
        tools = [tool(each) if isinstance(each, str) else each for each in tools]
        entries = {
            Kind.TOOL: {each["name"]: each for each in tools},
            Kind.PROMPT: {name: {"name": name} for name in prompts},
            Kind.RESOURCE: {uri: {"uri": uri, "name": "A page"} for uri in resources},
        }
        launch = launch or {"command": server, "args": []}
        return pinfile.write(self.path, server, Pin(launch, Catalog({}, "Be brief.", entries)))

    def run(self, *args, env=None):
        folders = ["--policies", str(self.path), "--state", str(self.path / "state")]
        return CliRunner().invoke(main, [*args, *folders], env=env, catch_exceptions=False)

    def check(self, text=None, env=None):
        """Each problem as `file:line severity message`."""
        if text is not None:
            self.write(text)
        result = self.run("check", "--json", env=env)
        problems = json.loads(result.stdout)["problems"]
        assert result.exit_code == any(each["severity"] == "error" for each in problems)
        lines = ("{file}:{line} {severity} {message}".format(**each) for each in problems)
        return [line.replace(f"{self.path}/", "") for line in lines]

    def problem(self, text=None, env=None):
        problems = self.check(text, env)
        assert len(problems) == 1, problems
        return problems[0]


def policy(app, wiki=(), web=(), **more):
    servers = {
        "wiki": {"command": "wiki", "labels": ["private"], **dict(wiki)},
        "web": {"command": "web", "labels": ["untrusted"], **dict(web)},
    }
    apps = {"docs": {"callers": ["authenticated"], **app}, **more.pop("apps", {})}
    return json.dumps({"servers": servers, "apps": apps, **more})
