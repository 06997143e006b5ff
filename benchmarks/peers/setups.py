"""Each peer in its fastest ordinary set-up, on loopback, with none of this shell's settings."""

import json
import os
import secrets
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from string import Template

from benchmarks.client import Endpoint
from benchmarks.contenders import Contender, Rig, on_core, stdio_server
from benchmarks.peers import installing
from benchmarks.peers.installing import output, program
from gateway.demo.stage import Stage, expect
from gateway.protocol import revisions

MCP_PROXY, FASTMCP, CONTEXTFORGE = "6.11.8", "4.2.12", "1.1.0"

_HERE = Path(__file__).parent


def _new_stage(rig: Rig, **env: str) -> Stage:
    """A proxy or a collector that the environment names would take a peer off loopback."""
    stage = rig.new_stage()
    stage.env = {"PATH": os.environ["PATH"], "HOME": str(stage.folder), **env}
    return stage


def nginx(rig: Rig, upstream: Contender) -> Contender:
    stage, binary = _new_stage(rig), program("nginx")
    settings = Template((_HERE / "nginx.conf").read_text())
    ports = {"port": stage.port, "upstream_port": upstream.endpoint.port}
    (stage.folder / "nginx.conf").write_text(settings.substitute(ports))
    options = ("-e", "stderr", "-p", stage.folder, "-c", "nginx.conf")
    command = on_core(rig.gateway_core, binary, *options)
    return Contender(stage, command, Endpoint(stage.port), output(binary, "-v").rpartition("/")[2])


def mcp_proxy(rig: Rig, revision: str) -> Contender:
    """Host and server speak the same revision. It keeps no events for hosts to replay."""
    stage, node, server = _new_stage(rig), program("node"), stdio_server(rig)
    era = "modern" if revision == revisions.MODERN else "legacy"
    command = on_core(
        rig.gateway_core,
        *(node, installing.from_npm("mcp-proxy", MCP_PROXY)),
        *("--host", "127.0.0.1", "--port", stage.port, "--server", "stream"),
        *("--no-eventStore", "--upstreamProtocol", era),
        *("--", server["command"], *server["args"]),
    )
    version = f"{MCP_PROXY}, Node {output(node, '--version').removeprefix('v')}"
    return Contender(stage, command, Endpoint(stage.port, revision=revision), version)


def fastmcp(rig: Rig, upstream: Contender) -> Contender:
    stage = _new_stage(rig, FASTMCP_CHECK_FOR_UPDATES="off")
    python = installing.from_pypi("fastmcp", FASTMCP)
    script = _HERE / "fastmcp_proxy.py"
    command = on_core(rig.gateway_core, python, script, upstream.url, stage.port)
    version = f"{FASTMCP}, {output(python, '--version')}"
    return Contender(stage, command, Endpoint(stage.port), version)


_CONTEXTFORGE_SECRETS = (
    "JWT_SECRET_KEY",
    "AUTH_ENCRYPTION_SECRET",
    "BASIC_AUTH_PASSWORD",
    "PLATFORM_ADMIN_PASSWORD",
    "DEFAULT_USER_PASSWORD",
)
_CONTEXTFORGE_SETTINGS = {
    "SSRF_ALLOW_LOCALHOST": "true",
    # Only for a host with a session does it keep its session with the server.
    "USE_STATEFUL_SESSIONS": "true",
    **dict.fromkeys(
        (
            "RATE_LIMITING_ENABLED",
            "COMPRESSION_ENABLED",
            "TOKEN_USAGE_LOGGING_ENABLED",
            "DB_METRICS_RECORDING_ENABLED",
            "METRICS_AGGREGATION_ENABLED",
            "STRUCTURED_LOGGING_ENABLED",
            "MCPGATEWAY_A2A_ENABLED",
            "MCPGATEWAY_CATALOG_ENABLED",
            "LLMCHAT_ENABLED",
        ),
        "false",
    ),
}


def contextforge(rig: Rig, upstream: Contender) -> Contender:
    """Started once here, so that its database exists and knows the server."""
    keys = {name: secrets.token_urlsafe(48) for name in _CONTEXTFORGE_SECRETS}
    stage = _new_stage(rig, **_CONTEXTFORGE_SETTINGS, **keys)
    stage.env |= {"DATABASE_URL": f"sqlite:///{stage.folder}/mcp.db", "TMPDIR": str(stage.folder)}
    # It refuses Python 3.11.
    base = installing.python_from_conda_forge("3.12")
    python = installing.from_pypi("mcp-contextforge-gateway", CONTEXTFORGE, base)
    issuer = (python, "-m", "mcpgateway.utils.create_jwt_token", "-u", "admin@example.com")
    token = output(*issuer, "--admin", "--exp", 120, stage=stage).splitlines()[-1]
    command = on_core(
        rig.gateway_core,
        *(python, "-m", "uvicorn", "mcpgateway.main:app", "--port", stage.port),
        *("--loop", "uvloop", "--http", "httptools", "--no-access-log", "--log-level", "warning"),
    )
    endpoint = Endpoint(stage.port, "/mcp/", token, revisions.NEWEST_LEGACY, "upstream-echo")
    version = f"{CONTEXTFORGE}, {output(python, '--version')}"
    contender = Contender(stage, command, endpoint, version)
    with contender.serving():
        _register(endpoint, upstream.url)
    return contender


def _register(endpoint: Endpoint, url: str) -> None:
    server = {"name": "upstream", "url": url, "transport": "STREAMABLEHTTP"}
    headers = {"authorization": f"Bearer {endpoint.token}", "content-type": "application/json"}
    with closing(HTTPConnection("127.0.0.1", endpoint.port, timeout=60)) as connection:
        connection.request("POST", "/gateways", json.dumps(server), headers)
        reply = connection.getresponse()
        expect(reply.status == 200, f"ContextForge refused the server: {reply.read()!r}")
