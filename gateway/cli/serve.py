import os
import signal
import socket
from functools import partial
from pathlib import Path

import click

from gateway.app import workers
from gateway.app.certificate import Certificate
from gateway.app.listener import Listener
from gateway.app.plan import Source
from gateway.cli.common import folder_options, no_sandbox_option
from gateway.cli.workspace import TLS_VARIABLES, Workspace
from gateway.config.loader import Loaded
from gateway.config.settings import DEFAULT_PUBLIC_URL
from gateway.errors import GatewayError
from gateway.urls import is_loopback

_DEFAULT_PORT = 8080


@click.command()
@folder_options
@no_sandbox_option
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="The address to listen on.",
)
@click.option(
    "--port",
    default=_DEFAULT_PORT,
    show_default=True,
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="Any other than the default needs `public_url`.",
)
@click.option(
    "--workers",
    "count",
    default=1,
    show_default=True,
    type=click.IntRange(1, 64),
    metavar="N",
    help="How many processes serve. Each can use one core.",
)
def serve(host: str, port: int, count: int) -> None:
    """Serve each app at <public_url>/mcp/<app>, until SIGTERM or Ctrl-C.

    The policy is reloaded when its files change, and on SIGHUP. To serve HTTPS, name PEM files
    in GATEWAY_TLS_CERT and GATEWAY_TLS_KEY. A renewed certificate is served without a restart.
    """
    # Until there is a policy to replace, SIGHUP must not end the process.
    signal.signal(signal.SIGHUP, lambda *_: None)
    workspace = Workspace.current()
    if workspace.no_sandbox and not is_loopback(host):
        raise GatewayError(
            "--no-sandbox goes only with a loopback --host. To serve others, use a kernel with "
            "Landlock, or set `sandbox: false` for each server that you trust with every secret."
        )
    certificate = _certificate()
    load = partial(_load, workspace, port, has_tls=certificate is not None)
    source = Source(workspace.policies, workspace.state.secrets_file, load, workspace.storage)
    workers.serve(source, source.read(), Listener(_listen(host, port), count, certificate))


def _certificate() -> Certificate | None:
    """These are no options, since other commands and the image's health check must see them too."""
    cert, key = map(os.environ.get, TLS_VARIABLES)
    if not cert and not key:
        return None
    both = " and ".join(TLS_VARIABLES)
    if not cert or not key:
        raise GatewayError(f"Name a file in both {both}. It may be the same one.")
    # An error about a missing file would print its name, and so the key.
    if "-----BEGIN" in cert + key:
        raise GatewayError(f"{both} take the names of files, and not PEM text.")
    return Certificate(Path(cert), Path(key))


def _load(workspace: Workspace, port: int, *, has_tls: bool) -> Loaded:
    loaded = workspace.load()
    if has_tls and not loaded.policy.public_url.startswith("https://"):
        raise GatewayError(
            f"Over TLS, hosts could not reach `public_url`, {loaded.policy.public_url}. "
            f"Put the certificate's name in the policy, as in `public_url: https://NAME:{port}`."
        )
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
