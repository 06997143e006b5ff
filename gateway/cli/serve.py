import os
import signal
import socket
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from gateway.app import workers
from gateway.app.certificate import Certificate
from gateway.app.listener import Listener
from gateway.app.plan import Source
from gateway.cli.common import folder_options, no_sandbox_option
from gateway.cli.workspace import Workspace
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
@click.option(
    "--tls-cert",
    metavar="FILE",
    envvar="GATEWAY_TLS_CERT",
    show_envvar=True,
    help="Serve HTTPS with this PEM certificate and its chain.",
)
@click.option(
    "--tls-key",
    metavar="FILE",
    envvar="GATEWAY_TLS_KEY",
    show_envvar=True,
    help="The certificate's PEM private key.",
)
def serve(host: str, port: int, count: int, tls_cert: str | None, tls_key: str | None) -> None:
    """Serve each app at <public_url>/mcp/<app>, until SIGTERM or Ctrl-C.

    The policy is reloaded when its files change, and on SIGHUP. A renewed certificate is
    served without a restart.
    """
    # Until there is a policy to replace, SIGHUP must not end the process.
    signal.signal(signal.SIGHUP, lambda *_: None)
    workspace = Workspace.current()
    if workspace.no_sandbox and not is_loopback(host):
        raise GatewayError(
            "--no-sandbox goes only with a loopback --host. To serve others, use a kernel with "
            "Landlock, or set `sandbox: false` for each server that you trust with every secret."
        )
    certificate = None
    if tls_cert and tls_key:
        certificate = _certificate(tls_cert, tls_key)
        workspace = replace(workspace, tls_files=(*workspace.tls_files, tls_cert, tls_key))
    elif tls_cert is not None or tls_key is not None:
        raise GatewayError("Give a file to both --tls-cert and --tls-key. It may be the same one.")
    load = partial(_load, workspace, port, has_tls=certificate is not None)
    source = Source(workspace.policies, workspace.state.secrets_file, load, workspace.storage)
    workers.serve(source, source.read(), Listener(_listen(host, port), count, certificate))


def _certificate(cert: str, key: str) -> Certificate:
    # An error about a missing file would print its name, and so the key.
    if "-----BEGIN" in cert + key:
        raise GatewayError("--tls-cert and --tls-key take the names of files, and not PEM text.")
    return Certificate(Path(cert), Path(key))


def _load(workspace: Workspace, port: int, *, has_tls: bool) -> Loaded:
    loaded = workspace.load()
    if has_tls and not loaded.policy.public_url.startswith("https://"):
        raise GatewayError(
            f"With --tls-cert, hosts could not reach `public_url`, {loaded.policy.public_url}. "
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
