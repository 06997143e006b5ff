"""The machine's cores, and the gateway and its server set up on them."""

import json
import platform
import secrets
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

import psutil

from benchmarks import upstream
from benchmarks.client import Endpoint
from benchmarks.load import Target
from gateway import __version__
from gateway.demo.stage import COMMAND, WAIVER, Stage, expect
from gateway.protocol.jsontext import JSONObject

CACHE = Path(__file__).parent.parent / ".cache" / "benchmarks"
# ContextForge makes its tables at its first start, which on a busy machine takes minutes.
_START_SECONDS = 300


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

    def briefer(self) -> "Rig":
        """For a case with many contenders or sizes."""
        return replace(self, rounds=(self.rounds + 1) // 2, seconds=self.seconds / 2)


@dataclass(frozen=True)
class Contender:
    stage: Stage
    command: Sequence[str]
    endpoint: Endpoint
    version: str = ""

    @contextmanager
    def serving(self) -> Iterator[Target]:
        with self.stage.running(*self.command) as process:
            self.stage.await_port(process, _START_SECONDS)
            yield Target(self.endpoint, psutil.Process(process.pid))

    @property
    def url(self) -> str:
        return self.stage.url + self.endpoint.path


def on_core(core: int, *command: object) -> list[str]:
    return ["taskset", "--cpu-list", *map(str, (core, *command))]


def direct(rig: Rig, tools: int = 1) -> Contender:
    stage = rig.new_stage()
    command = on_core(rig.load_core, sys.executable, upstream.__file__, tools, stage.port)
    return Contender(stage, command, Endpoint(stage.port))


def stdio_server(rig: Rig) -> JSONObject:
    command, *args = on_core(rig.load_core, sys.executable, upstream.__file__, 1)
    # Behind `taskset`, the sandbox cannot tell which interpreter is the server's own.
    sandbox = {"read": [sys.prefix, sys.base_prefix]}
    return {"command": command, "args": args, "sandbox": sandbox}


@contextmanager
def gateway(
    rig: Rig,
    server: JSONObject,
    apps: int = 1,
    rules_each: int = 1,
    database: str | None = None,
    adapt: Callable[[Stage, JSONObject], None] | None = None,
) -> Iterator[Contender]:
    """With a rule, labels, a rate limit and metrics. Its trail must account for every echo."""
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
    if adapt:
        adapt(stage, policy)
    (stage.policies / "policy.yaml").write_text(json.dumps(policy))
    stage.run("pin", "--yes", *WAIVER)
    token = stage.run("token", "issue", "bench", "--subject", "load")
    command = on_core(rig.gateway_core, *COMMAND, "serve", "--port", stage.port, *WAIVER)
    endpoint = Endpoint(stage.port, "/mcp/bench", token)
    yield Contender(stage, command, endpoint, f"{__version__}, Python {platform.python_version()}")

    calls = stage.run("audit", "export", "--kind", "call", "--decision", "allow").splitlines()
    arguments = (json.loads(line)["arguments"] or {} for line in calls)
    recorded = sorted(each["value"] for each in arguments if "value" in each)
    expect(
        recorded == sorted(endpoint.sent),
        f"the trail's {len(recorded)} calls are not the {len(endpoint.sent)} that were sent.",
    )
    stage.run("audit", "verify")
