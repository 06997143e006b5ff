"""A gateway in use, with everything in it at some multiple of its usual number."""

import json
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

from benchmarks import callers, load
from benchmarks.client import Endpoint
from benchmarks.contenders import Contender, Rig, gateway, on_core, stdio_server
from benchmarks.load import Target
from benchmarks.rounds import CONNECTIONS
from benchmarks.wide import server
from gateway.demo.stage import Stage, expect
from gateway.protocol.jsontext import JSONObject

CLIENT, CLIENT_SECRET = "service-0", secrets.token_hex()
CALLBACK = "http://127.0.0.1:1/callback"
USUAL_SIZE = "100 tools, 5 rules, 100 callers, 500 recorded calls and 5 held writes"

_READS = ["echo", "measure", "work", "ask"]


@dataclass(frozen=True)
class Site:
    scale: int
    ours: Contender
    target: Target
    # Closing it stops the gateway.
    life: ExitStack
    server_url: str
    # For the app `bench`, one for each caller.
    tokens: list[str]
    # One caller's, by app.
    own_tokens: dict[str, str]
    # Of a person who holds every role.
    cookie: str
    # The id of a call's record.
    record: str
    # The arguments of held writes, by ticket.
    pending: dict[str, JSONObject] = field(default_factory=dict)
    approved: dict[str, JSONObject] = field(default_factory=dict)

    @property
    def stage(self) -> Stage:
        return self.ours.stage

    def target_for(self, app: str, revision: str) -> Target:
        way_in = {"path": f"/mcp/{app}", "token": self.own_tokens[app], "revision": revision}
        return replace(self.target, endpoint=replace(self.target.endpoint, **way_in))


def _widen(rig: Rig, url: str, scale: int, stage: Stage, policy: JSONObject) -> None:
    """Five servers of one size. The app `bench` serves them all, and a sixth over stdio."""
    entry = {"url": f"{url}/modern", "labels": ["private"], "read_only": _READS}
    others = {"legacy": "legacy", "fickle": "fickle", "fourth": "modern", "fifth": "modern"}
    servers = {name: entry | {"url": f"{url}/{path}"} for name, path in others.items()}
    servers["stdio"] = stdio_server(rig) | {"labels": [], "read_only": ["echo"]}
    policy["servers"]["upstream"] = entry
    policy["servers"] |= {name: each | {"prefix": f"{name}_"} for name, each in servers.items()}
    everything = {"callers": ["authenticated"], "tools": {n: ["*"] for n in policy["servers"]}}
    more = {"prompts": {"upstream": ["*"]}, "resources": {"upstream": ["notes://*"]}}
    policy["apps"]["bench"] = policy["apps"]["bench"] | everything | more
    policy["apps"]["finder"] = everything | {"search": True}
    for rule in policy["rules"].values():
        rule["tools"] = {"upstream": ["echo"]}
    stage.env["CLIENT_SECRET"] = CLIENT_SECRET
    clients = {f"service-{n}": {"secret": "${CLIENT_SECRET}"} for n in range(10 * scale)}
    policy["auth"] = {
        "clients": clients | {"desk": {"redirect_uris": [CALLBACK]}},
        "roles": {role: ["user:boss"] for role in ("approver", "auditor", "admin")},
    }
    # A model would be downloaded, and would embed beside the rest. benchmarks.selection times it.
    policy["search_model"] = "none"
    policy["limits"] = {"pending_approvals": 1000}
    (stage.policies / "evals").mkdir()
    cases = ({"query": t["name"].replace("_", " "), "tool": t["name"]} for t in server.tools(scale))
    (stage.policies / "evals/bench.jsonl").write_text("\n".join(map(json.dumps, cases)))


def _ask(port: int, method: str, path: str) -> HTTPResponse:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
    expect(response.status == 200, f"{path} was answered with {response.status}.")
    return response


@contextmanager
def site(rig: Rig, scale: int, database: str | None) -> Iterator[Site]:
    stage = rig.new_stage()
    stage.env["PYTHONPATH"] = str(Path(__file__).parents[2])
    command = on_core(rig.load_core, sys.executable, "-m", server.__name__, scale, stage.port)
    widen = partial(_widen, rig, stage.url, scale)
    with (
        Contender(stage, command, Endpoint(stage.port)).serving(),
        gateway(rig, {}, 5 * scale, database=database, adapt=widen) as ours,
        ExitStack() as life,
    ):
        _ask(stage.port, "POST", "/revise")
        tokens = callers.issue(ours.stage, 100 * scale)
        finder = ours.stage.run("token", "issue", "finder", "--subject", "load")
        own_tokens = {"bench": ours.endpoint.token, "finder": finder}
        link = ours.stage.run("login", "--subject", "boss").removeprefix(ours.stage.url)
        target = life.enter_context(ours.serving())
        cookies = _ask(ours.stage.port, "GET", link).headers.get_all("set-cookie", [])
        cookie = next(each.partition(";")[0] for each in cookies if "session=" in each)
        load.run(target, CONNECTIONS, 0, callers.each_once(tokens * 5))
        # The first call to it finds the drift.
        load.run(replace(target, endpoint=replace(target.endpoint, tool="fickle_echo")), 1, 0)
        calls = ours.stage.run("audit", "export", "--kind", "call", "--subject", "load")
        record, url = json.loads(calls)["id"], f"{stage.url}/modern"
        yield Site(scale, ours, target, life, url, tokens, own_tokens, cookie, record)
