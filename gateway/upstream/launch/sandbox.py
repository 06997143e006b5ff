"""Checks what each server's `sandbox` grants."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gateway.syntax import references
from gateway.syntax.problems import Report
from gateway.upstream.launch.grants import Grants
from gateway.upstream.launch.model import Launch
from gateway.upstream.launch.protection import Protected
from gateway.urls import is_loopback, split_url

SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".php", ".pl", ".sh", ".jar")


def with_servers(
    protected: Protected, servers: Mapping[str, Launch], variables: Mapping[str, str]
) -> Protected:
    """Adds what keeps the servers from one another."""
    return replace(
        protected,
        writes={name: grants.write for name, grants in _grants(servers).items()},
        programs={
            name: named_files(each.command, each.args, each.cwd, variables)
            for name, each in servers.items()
            if each.command
        },
    )


def _grants(servers: Mapping[str, Launch]) -> dict[str, Grants]:
    processes = ((name, each.sandbox) for name, each in servers.items() if each.is_process)
    return {name: grants for name, grants in processes if isinstance(grants, Grants)}


def named_files(
    command: str, args: Iterable[str], cwd: str | None, variables: Mapping[str, str]
) -> list[Path]:
    """A server's command, and the script in its arguments, as far as they are found here."""
    folder = Path(_public(cwd or "", variables)).absolute()
    command, found = _public(command, variables), []
    with suppress(OSError, ValueError):
        if program := shutil.which(folder / command if "/" in command else command):
            found.append(Path(program).absolute())
        files = (folder / _public(word, variables) for word in args)
        found += [file for file in files if file.suffix in SCRIPTS and file.is_file()][:1]
    return found


def _public(text: str, variables: Mapping[str, str]) -> str:
    """The text expanded, or nothing if it holds a secret or cannot be."""
    with suppress(references.BadReference):
        if not any(references.secret_references(text)):
            return references.expand(text, variables)
    return ""


def check(
    servers: Mapping[str, Launch],
    protected: Protected,
    variables: Mapping[str, str],
    report: Report,
) -> None:
    local = local_ports(((name, each.url) for name, each in servers.items()), variables)
    for name, grants in _grants(servers).items():
        entry = ("servers", name, "sandbox")
        for where, _, fault in replace(protected, server=name).judge(grants):
            if fault:
                report.add((*entry, *where), fault)
        for port, other in local.items():
            risk = f"With port {port} it can call `{other}` behind the gateway's back."
            if grants.network is True:
                report.add((*entry, "network"), f"{risk} List its ports instead.", "warning")
            elif port in (grants.network or ()):
                report.add((*entry, "network"), f"{risk} Remove it, or move `{other}`.")


def local_ports(
    urls: Iterable[tuple[str, str | None]], variables: Mapping[str, str]
) -> dict[int, str]:
    """The servers on loopback, by port. One whose address is a secret is not among them."""
    found = {}
    for name, text in urls:
        with suppress(ValueError, references.BadReference):
            for secret in references.secret_references(text or ""):
                text = (text or "").replace(secret, "x")
            if text and not any(references.secret_references(text)):
                url = split_url(references.expand(text, variables))
                if is_loopback(url.hostname or "") or url.hostname == "0.0.0.0":
                    found[url.port or (443 if url.scheme == "https" else 80)] = name
    return found
