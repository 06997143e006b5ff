import os
import signal
import socket
from functools import partial

import click

from gateway.app import workers
from gateway.app.plan import Source
from gateway.cli.common import folder_options, no_sandbox_option
from gateway.cli.workspace import Workspace
from gateway.config.loader import Loaded
from gateway.config.settings import DEFAULT_PUBLIC_URL
from gateway.config.values import is_loopback
from gateway.errors import GatewayError

_DEFAULT_PORT = 8080


@click.command()
@folder_options
@no_sandbox_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=_DEFAULT_PORT, show_default=True, type=click.IntRange(1, 65535))
@click.option(
    "--workers",
    "count",
    default=1,
    show_default=True,
    type=click.IntRange(1, 64),
    help="How many processes serve. Each can use one core.",
)
def serve(host: str, port: int, count: int) -> None:
    """Serve each app at <public_url>/mcp/<app>, until SIGTERM or Ctrl-C.

    The policy is reloaded when its files change, and on SIGHUP.
    """
    # Until there is a policy to replace, SIGHUP must not end the process.
    signal.signal(signal.SIGHUP, lambda *_: None)
    workspace = Workspace.current()
    if workspace.no_sandbox and not is_loopback(host):
        raise GatewayError(
            "--no-sandbox goes only with a loopback --host. To serve others, use a kernel with "
            "Landlock, or set `sandbox: false` for each server that you trust with every secret."
        )
    load = partial(_load, workspace, port)
    source = Source(workspace.policies, workspace.state.secrets_file, load, workspace.storage)
    workers.serve(source, source.read(), _listen(host, port), count)


def _load(workspace: Workspace, port: int) -> Loaded:
    loaded = workspace.load()
    if port != _DEFAULT_PORT and not loaded.has_public_url:
        raise GatewayError(
            f"Audiences derive from `public_url`, which is {DEFAULT_PUBLIC_URL} by default. "
            f"To serve on port {port}, put `public_url: http://127.0.0.1:{port}` in the policy."
        )
    return loaded


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise GatewayError(
            f"Cannot listen on {host}:{port}: {cause}. Try --host or --port."
        ) from None
