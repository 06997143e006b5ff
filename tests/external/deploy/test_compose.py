"""The compose stack, read by Compose itself and then run service by service as processes."""

import json
import re
import shlex
import shutil
from contextlib import ExitStack, closing
from itertools import combinations

import httpx2
import pytest

from tests.external.deploy.image import POLICIES, ROOT, Container, output
from tests.support.hosts import Host, reason, ticket
from tests.support.postgres import Cluster, program
from tests.support.waiting import free_port

MANUAL = (ROOT / "docs/container.md").read_text()


def read_compose(**env):
    command = [shutil.which("docker-compose"), "--profile", "tools", "config", "--format", "json"]
    return json.loads(output(*command, cwd=ROOT, env=env))


@pytest.fixture(scope="module")
def compose():
    return read_compose()


def test_only_the_gateway_is_published_and_only_it_shares_anything_with_a_server(compose):
    services = compose["services"]
    published = [(n, p["host_ip"]) for n, each in services.items() for p in each.get("ports", ())]
    assert published == [("gateway", "127.0.0.1")]
    behind = [services[name] for name in services.keys() - {"gateway", "pin", "secrets"}]
    assert all(compose["networks"][n].get("internal") for each in behind for n in each["networks"])
    for one, other in combinations(behind, 2):
        assert not one["networks"].keys() & other["networks"].keys()
        assert not {v["source"] for v in one["volumes"]} & {v["source"] for v in other["volumes"]}
    for name, service in services.items():
        assert service["read_only"] and service["cap_drop"] == ["ALL"], name
        assert service.get("user") != "0" or service["network_mode"] == "none", name


class Stack(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.cluster = folder, self.enter_context(closing(Cluster()))
        self.ports = {name: free_port() for name in ("gateway", "wiki", "web")}
        self.url = f"http://127.0.0.1:{self.ports['gateway']}"
        self.services = read_compose(PUBLIC_URL=self.url)["services"]
        self.containers = {name: self._container(name) for name in self.services}

    def _container(self, name):
        service, addresses = self.services[name], {}
        for other, port in {**self.ports, "postgres": self.cluster.port}.items():
            is_near = service.get("networks", {}).keys() & self.services[other]["networks"].keys()
            address = f"{other}:{5432 if other == 'postgres' else 8080}"
            addresses[address] = f"127.0.0.1:{port if is_near else free_port()}"
        container = Container(self.folder / name, addresses, service.get("environment"))
        for volume in service["volumes"]:
            source = self.folder / "volumes" / volume["source"]
            if volume["type"] == "volume":
                source.mkdir(parents=True, exist_ok=True)
            container.mount(source, volume["target"])
        return container

    def command(self, name):
        service = self.services[name]
        return self.containers[name].command(service.get("entrypoint"), service.get("command"))

    def run(self, name, *arguments):
        return self.containers[name].run(*self.command(name), *arguments)

    def start(self, name):
        return self.containers[name].serve(self, self.command(name), self.ports[name])

    def set_up_postgres(self):
        """What PostgreSQL's image does with the files that it is given."""
        container = self.containers["postgres"]
        with open(container.env["POSTGRES_PASSWORD_FILE"]) as file:  # noqa: PTH123
            assert file.read().strip()
        self.cluster.execute("DROP ROLE gateway")
        (script,) = container.root.glob("docker-entrypoint-initdb.d/*.sql")
        psql = [program("psql"), "-X", "-v", "ON_ERROR_STOP=1"]
        output(
            *psql,
            self.cluster.url("postgres", "postgres"),
            input=container.local(script.read_text()),
        )

    def as_the_manual_says(self, start, **values):
        line = re.search(rf"docker compose exec gateway (gateway {start}[^#\n]*)", MANUAL)[1]
        return self.containers["gateway"].run(*(values.get(w, w) for w in shlex.split(line)))

    def secrets(self):
        return {path: path.read_text().strip() for path in self.folder.glob("volumes/*/value")}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("compose")) as stack:
        stack.run("secrets")
        stack.set_up_postgres()
        stack.start("wiki")
        stack.start("web")
        stack.gateway = stack.start("gateway")
        yield stack


def test_each_secret_is_its_own_and_is_made_once(stack):
    made = stack.secrets()
    assert len(set(made.values())) == 5 and {*map(len, made.values())} == {64}
    stack.run("secrets")
    assert stack.secrets() == made


def test_a_server_takes_its_own_token_alone(stack):
    ping, url = (
        {"jsonrpc": "2.0", "id": 1, "method": "ping"},
        f"http://127.0.0.1:{stack.ports['wiki']}/mcp",
    )
    for path, value in stack.secrets().items():
        headers = {"authorization": f"Bearer {value}"}
        status = httpx2.post(url, json=ping, headers=headers, trust_env=False).status_code
        assert status == (200 if path.parent.name == "wiki-secret" else 401)


def test_pin_writes_the_committed_pins_again(stack):
    pins = stack.containers["pin"].root / POLICIES[1:] / "pins"
    committed = {path.name: path.read_text() for path in pins.iterdir()}
    shutil.rmtree(pins)
    stack.run("pin", "--yes")
    assert {path.name: path.read_text() for path in pins.iterdir()} == committed


def test_the_manuals_commands_approve_a_write_and_the_state_outlives_the_gateway(stack):
    assert stack.as_the_manual_says("doctor").endswith("Nothing to mend.\n")
    token = stack.as_the_manual_says("token issue").strip()
    with closing(Host(f"{stack.url}/mcp/docs", token)) as host:
        held = ticket(host.call("append", title="Plan", text="Ship it."))
        assert held in stack.as_the_manual_says("approvals list")
        stack.as_the_manual_says("approvals approve", ID=held)

        stack.gateway.terminate()
        assert stack.gateway.wait(20) == 0
        assert not stack.containers["gateway"].is_healthy(stack.ports["gateway"])
        shutil.rmtree(stack.folder / "volumes/gateway/state")
        stack.start("gateway")
        assert reason(host.call("append", title="Plan", text="Ship it.")) is None
        assert host.call("search", query="ship")["content"][0]["text"] == "Plan: Ship it."
    stack.as_the_manual_says("audit verify")
    assert stack.cluster.execute("SELECT rolsuper FROM pg_roles WHERE rolname = 'gateway'") == [
        (False,)
    ]
