"""What is measured, and how each is set up. A new peer is a function, named in PEERS."""

import json
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import psutil
from uv import find_uv_bin

from benchmarks import upstream
from benchmarks.client import Endpoint
from benchmarks.load import Target
from gateway.demo.stage import COMMAND, WAIVER, Stage, expect
from gateway.protocol.jsontext import JSONObject

CACHE = Path(__file__).parent.parent / ".cache" / "benchmarks"
FASTMCP_VERSION = "4.2.12"


@dataclass(frozen=True)
class Rig:
    folder: Path
    gateway_core: int
    # Shared by the load generator and the upstream server.
    load_core: int
    rounds: int
    seconds: float

    def new_stage(self) -> Stage:
        return Stage(Path(mkdtemp(dir=self.folder)))


@dataclass(frozen=True)
class Contender:
    stage: Stage
    command: Sequence[str]
    endpoint: Endpoint

    @contextmanager
    def serving(self) -> Iterator[Target]:
        with self.stage.running(*self.command) as process:
            self.stage.await_port(process)
            yield Target(self.endpoint, psutil.Process(process.pid))

    @property
    def url(self) -> str:
        return self.stage.url + self.endpoint.path


def _on_core(core: int, *command: object) -> list[str]:
    return ["taskset", "--cpu-list", *map(str, (core, *command))]


def direct(rig: Rig, tools: int = 1) -> Contender:
    stage = rig.new_stage()
    command = _on_core(rig.load_core, sys.executable, upstream.__file__, tools, stage.port)
    return Contender(stage, command, Endpoint(stage.port))


def stdio_server(rig: Rig) -> JSONObject:
    command, *args = _on_core(rig.load_core, sys.executable, upstream.__file__, 1)
    # Behind `taskset`, the sandbox cannot tell which interpreter is the server's own.
    sandbox = {"read": [sys.prefix, sys.base_prefix]}
    return {"command": command, "args": args, "sandbox": sandbox}


@contextmanager
def gateway(
    rig: Rig, server: JSONObject, apps: int = 1, rules_each: int = 1, database: str | None = None
) -> Iterator[Contender]:
    """With a rule, labels, a rate limit and metrics. Its trail must account for every call."""
    stage = rig.new_stage()
    stage.env["METRICS_SECRET"] = secrets.token_hex()
    names = ["bench", *(f"other-{number}" for number in range(1, apps))]
    app = {"callers": ["authenticated"], "tools": {"upstream": ["*"]}, "rate_limit": "100000/s"}
    rule = {"tools": {"upstream": ["*"]}, "then": "deny"}
    policy = {
        "public_url": stage.url,
        "metrics": {"secret": "${METRICS_SECRET}"},
        "servers": {"upstream": {"labels": ["private"], "read_only": ["echo"], **server}},
        "apps": dict.fromkeys(names, app),
        "rules": {
            f"{name}-{n}": {**rule, "apps": [name], "when": f'args.value.startsWith("no-{n}")'}
            for name in names
            for n in range(rules_each)
        },
    }
    if database:
        stage.env |= {"DATABASE_URL": database, "DATABASE_KEY": secrets.token_hex(32)}
        policy |= {"database": "${DATABASE_URL}", "database_key": "${DATABASE_KEY}"}
    (stage.policies / "policy.yaml").write_text(json.dumps(policy))
    stage.run("pin", "--yes", *WAIVER)
    token = stage.run("token", "issue", "bench", "--subject", "load")
    command = _on_core(rig.gateway_core, *COMMAND, "serve", "--port", stage.port, *WAIVER)
    endpoint = Endpoint(stage.port, "/mcp/bench", token)
    yield Contender(stage, command, endpoint)

    calls = stage.run("audit", "export", "--kind", "call", "--decision", "allow").splitlines()
    recorded = sorted(json.loads(line)["arguments"]["value"] for line in calls)
    expect(
        recorded == sorted(endpoint.sent),
        f"the trail's {len(recorded)} calls are not the {len(endpoint.sent)} that were sent.",
    )
    stage.run("audit", "verify")


def fastmcp(rig: Rig, upstream_url: str) -> Contender:
    venv, uv = CACHE / f"fastmcp-{FASTMCP_VERSION}", find_uv_bin()
    python = venv / "bin" / "python"
    if not python.exists():
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, venv], check=True)
    packages = (f"fastmcp=={FASTMCP_VERSION}", "uvloop", "httptools")
    install = (uv, "pip", "install", "-q", "--compile-bytecode", "--python", python, *packages)
    subprocess.run(install, check=True)
    stage, script = rig.new_stage(), Path(__file__).with_name("fastmcp_proxy.py")
    command = _on_core(rig.gateway_core, python, script, upstream_url, stage.port)
    return Contender(stage, command, Endpoint(stage.port))


FASTMCP = f"FastMCP {FASTMCP_VERSION}, one shared client"
PEERS: dict[str, Callable[[Rig, str], Contender]] = {FASTMCP: fastmcp}
