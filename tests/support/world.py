"""A folder with a policy, real servers and a real gateway process, all ended with the test."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import sqlalchemy
import yaml
from click.testing import CliRunner

from gateway.cli import main
from gateway.policy.resolved import Shared
from gateway.state import State
from gateway.storage import Storage
from gateway.store.database import Database
from gateway.upstream.sandbox import cell
from tests.support.forked import Forked
from tests.support.hosts import MODERN, Host
from tests.support.waiting import await_port, eventually, free_port

__all__ = [
    "SCRIPTED",
    "WAIVER",
    "Scripted",
    "World",
    "await_port",
    "eventually",
    "free_port",
    "tool",
]

SCRIPTED = Path(__file__).with_name("scripted.py")
SHARED = "database: ${DATABASE_URL}\ndatabase_key: ${DATABASE_KEY}\n"
# Servers run in the sandbox wherever there can be one.
WAIVER = () if cell.abi() else ("--no-sandbox",)


def tool(name, description="A tool.", **more):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, **more}


class Scripted:
    """The test's handle on one scripted.py server. By default it has the tools read and write."""

    def __init__(self, world, name, transport, script):
        self.world, self.transport = world, transport
        self.folder = world.folder / "servers" / name
        self.folder.mkdir(parents=True)
        self.script = {"era": MODERN, "tools": [tool("read"), tool("write")]}
        self.change(**script)
        self._command = [sys.executable, "-IS", str(SCRIPTED), str(self.folder)]
        if transport == "stdio":
            self.launch = {"command": self._command[0], "args": self._command[1:]}
        else:
            self.port = free_port()
            path = {"http": "mcp", "sse": "sse"}[transport]
            self.launch = {"url": f"http://127.0.0.1:{self.port}/{path}"}
            self.start()

    def start(self):
        self.process = self.world.spawn([*self._command, str(self.port)])
        await_port(self.port, self.process)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def entry(self, **settings):
        """Its entry under `servers`."""
        has_read = any(each["name"] == "read" for each in self.script["tools"])
        if self.transport == "stdio":
            settings = {"sandbox": {"write": [str(self.folder)]}, **settings}
        return {**self.launch, "labels": [], "read_only": ["read"] * has_read, **settings}

    def change(self, **script):
        self.script |= script
        draft = self.folder / "draft.json"
        draft.write_text(json.dumps(self.script))
        draft.replace(self.folder / "script.json")

    def heard(self):
        log = self.folder / "heard.jsonl"
        lines = log.read_bytes().split(b"\n")[:-1] if log.exists() else []
        return [json.loads(line) for line in lines]

    def cancelled(self):
        told = self.requests("notifications/cancelled")
        return [entry["message"]["params"]["requestId"] for entry in told]

    def requests(self, method="tools/call"):
        return [e for e in self.heard() if e.get("message", {}).get("method") == method]


class World:
    # The slower suites start each gateway as a user does.
    forks = False

    def __init__(self, folder, cluster=None):
        """With a cluster, it has a database of its own there in place of SQLite."""
        self.folder, self.cluster = folder, cluster
        self.policies, self.state = folder / "policies", folder / "state"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # Only a replica has one that differs from `url`.
        self.public_url = None
        # Added to the environment of every command, and of the gateway.
        self.env = {"GATEWAY_POLICIES": str(self.policies), "GATEWAY_STATE": str(self.state)}
        self.gateway = None
        self._processes, self._hosts, self._replicas = [], [], []
        self._database = cluster and cluster.create()
        if cluster:
            self.env |= {"DATABASE_URL": self._database, "DATABASE_KEY": secrets.token_hex(32)}
            self.policies.mkdir(exist_ok=True)
            (self.policies / "database.yaml").write_text(SHARED)

    def replica(self):
        """The same policy and database, with another port and log. Call its `serve`.

        Its `url` is where it listens; tokens and links still name this one's. On PostgreSQL it has
        a state folder of its own.
        """
        other = World(self.folder / f"replica-{len(self._replicas) + 1}")
        other.folder.mkdir()
        other.policies, other.cluster, other.public_url = self.policies, self.cluster, self.url
        other.state = other.state if self.cluster else self.state
        other.env = self.env | {"GATEWAY_STATE": str(other.state)}
        self._replicas.append(other)
        return other

    @property
    def place(self):
        """What `Database` takes."""
        return self.env["DATABASE_URL"] if self.cluster else self.state / "gateway.db"

    def storage(self):
        shared = self.cluster and Shared(self.env["DATABASE_URL"], self.env["DATABASE_KEY"])
        return Storage(State(self.state), shared)

    def sql(self, statement, **values):
        """Commits one statement behind the gateway's back. Returns its rows, if it has any."""
        with closing(Database(self.place)) as database, database.side_transaction() as connection:
            result = connection.execute(sqlalchemy.text(statement), values)
            return [tuple(row) for row in result] if result.returns_rows else None

    def copy_data(self, original):
        """Replaces its database and keys with those of a world that is not serving."""
        if self.cluster:
            self.cluster.drop(self._database)
            self._database = self.cluster.create(f"TEMPLATE {original.place.rpartition('/')[2]}")
            self.env |= {
                "DATABASE_URL": self._database,
                "DATABASE_KEY": original.env["DATABASE_KEY"],
            }
        else:
            shutil.copytree(original.state, self.state, dirs_exist_ok=True)

    def stored(self):
        """All that a thief of the database would get."""
        if self.cluster:
            return self.cluster.run("pg_dump", self.place)
        return b"".join(path.read_bytes() for path in self.state.glob("gateway.db*"))

    def scripted(self, name="one", transport="stdio", **script):
        return Scripted(self, name, transport, script)

    def write_policy(self, servers, apps=None, **more):
        """Without `apps`, the app `main` serves every tool to every caller."""
        if apps is None:
            apps = {"main": {"tools": {name: ["*"] for name in servers}}}
        apps = {name: {"callers": ["authenticated"], **app} for name, app in apps.items()}
        policy = {"public_url": self.url, "servers": servers, "apps": apps, **more}
        self.policies.mkdir(exist_ok=True)
        (self.policies / "policy.yaml").write_text(yaml.safe_dump(policy, sort_keys=False))

    def run(self, *args, status=0, input=None):
        """Runs the command line in this process, which saves its start. Has stdout and stderr."""
        args = (*args, *WAIVER) if {"pin", "init"} & {*args[:1]} else args
        result = CliRunner().invoke(main, args, input, self.env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def spawn(self, command, **options):
        process = subprocess.Popen(command, env=os.environ | self.env, **options)
        self._processes.append(process)
        return process

    def over_tls(self, files):
        self.env |= {"GATEWAY_TLS_CERT": files["cert"], "GATEWAY_TLS_KEY": files["key"]}
        return self

    def serve(self, *options):
        args = ["serve", "--port", str(self.port), *WAIVER, *options]
        log = self.folder / "gateway.log"
        # aiohttp reads this variable when it is imported.
        if self.forks and "SSL_CERT_FILE" not in self.env:
            self.gateway = Forked(args, os.environ | self.env, self.folder, log)
            self._processes.append(self.gateway)
        else:
            with log.open("ab") as file:
                command = [sys.executable, "-m", "gateway", *args]
                self.gateway = self.spawn(command, stderr=file, cwd=self.folder)
        await_port(self.port, self.gateway)

    def start(self, servers, apps=None, **more):
        """Writes the policy, pins it and serves it."""
        self.write_policy(servers, apps, **more)
        self.run("pin", "--yes")
        self.serve()

    def stop(self):
        self.gateway.terminate()
        assert self.gateway.wait(30) == 0, self.log()

    def token(self, app="main", subject="ana", *options):
        return self.run("token", "issue", app, "--subject", subject, *options).stdout.strip()

    def host(self, app="main", subject="ana", revision=MODERN, token=None, **options):
        token = token or self.token(app, subject)
        if self.public_url:
            options = {"public": self.public_url, **options}
        self._hosts.append(Host(f"{self.url}/mcp/{app}", token, revision, **options))
        return self._hosts[-1]

    def audit(self, **equal):
        """The exported records that have these values. Outcomes may lag their replies."""
        records = map(json.loads, self.run("audit", "export").stdout.splitlines())
        return [record for record in records if equal.items() <= record.items()]

    def policy_events(self, name):
        return [each for each in self.audit(kind="policy") if each["detail"]["event"] == name]

    def log(self):
        return (self.folder / "gateway.log").read_text()

    def logged(self, event):
        lines = (json.loads(line) for line in self.log().splitlines() if line.startswith("{"))
        return [line for line in lines if line["event"] == event]

    def close(self):
        for replica in self._replicas:
            replica.close()
        for host in self._hosts:
            host.close()
        for process in self._processes:
            process.kill()
            process.wait()
        if self.gateway is not None:
            print(self.log())
        if self._database:
            self.cluster.start()
            self.cluster.drop(self._database)
