"""Each server's own launch and secrets: checked as references, and resolved only to start it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import TYPE_CHECKING

from gateway.config import references
from gateway.config.problems import KeyPath, Report
from gateway.config.protection import Protected
from gateway.config.values import split_url
from gateway.policy.snapshot import Launch, Server
from gateway.protocol.mirrors import HTTP_TOKEN

if TYPE_CHECKING:
    from ssl import SSLContext

    from gateway.config.pem import Identity

NOT_PEM = "It is not text. Convert DER or PKCS #12 to PEM with `openssl`, and save it as UTF-8."
_SET_BY_THE_GATEWAY = ("host", "content-length", "content-type", "transfer-encoding", "accept")
_NEVER_SECRET = {("command",), ("cwd",), ("tls", "ca")}


@dataclass(frozen=True)
class Credentials:
    """One server's launch with its references expanded, and the secrets among their values."""

    launch: Launch
    secrets: frozenset[str] = field(repr=False)
    # Where the other secrets are, which its sandbox must hide.
    protected: Protected
    # Its own, since the HTTP client shares a connection among requests with the same context.
    tls: "SSLContext | None" = None
    identity: "Identity | None" = None


def resolve(
    server: Server, variables: Mapping[str, str], report: Report, protected: Protected
) -> Credentials:
    launch = server.launch
    values = dict(_texts(launch))
    secrets: set[str] = set()
    known_problems = len(report.problems)
    for path, text in values.items():
        try:
            values[path] = references.expand(text, variables)
            if path not in _NEVER_SECRET and path[0] != "tls":
                secrets.update(references.secret_values(text, variables))
        except references.BadReference as error:
            is_binary = path[0] == "tls" and isinstance(error, references.NotText)
            report.add(("servers", server.name, *path), NOT_PEM if is_binary else str(error))
    expanded = Launch(
        command=values.get(("command",)),
        args=tuple(values["args", index] for index in range(len(launch.args))),
        cwd=values.get(("cwd",)),
        env={name: values["env", name] for name in launch.env},
        url=values.get(("url",)),
        headers={name: values["headers", name] for name in launch.headers},
        sandbox=launch.sandbox,
        oauth=launch.oauth
        and replace(
            launch.oauth,
            client_secret=values.get(("oauth", "client_secret")),
            private_key=values.get(("oauth", "private_key")),
        ),
        tls={part: values["tls", part] for part in launch.tls},
    )
    secrets.update(value for path, value in values.items() if path[0] == "oauth")
    for path, message in _faults(expanded):
        report.add(("servers", server.name, *path), message)
    # A server that complains about `Bearer abc` tends to quote only the `abc`.
    secrets.update([secret.partition(" ")[2] for secret in secrets if secret.count(" ") == 1])
    credentials = Credentials(expanded, frozenset(secrets), protected)
    if expanded.tls and len(report.problems) == known_problems:
        return _with_tls(credentials, ("servers", server.name, "tls"), report)
    return credentials


def _with_tls(credentials: Credentials, entry: KeyPath, report: Report) -> Credentials:
    # Imported late, since `check` needs none of it.
    from gateway.config import pem

    tls = credentials.launch.tls
    try:
        identity = pem.Identity(tls["cert"], tls["key"]) if "key" in tls else None
        context = pem.client_context(tls.get("ca"), identity)
    except pem.BadPem as error:
        report.add((*entry, error.part), str(error))
        return credentials
    secrets = credentials.secrets.union([identity.secret] if identity else [])
    return replace(credentials, secrets=secrets, tls=context, identity=identity)


def _faults(launch: Launch) -> Iterator[tuple[KeyPath, str]]:
    """What keeps a server from being started or reached, before or after references expand."""
    if bool(launch.command) == bool(launch.url):
        yield (), "Give either `command` or `url`."
        return
    misplaced = ("headers", "tls") if launch.command else ("args", "cwd", "env")
    for key in misplaced:
        if getattr(launch, key):
            yield (
                (key,),
                f"This belongs to a server with `{'url' if launch.command else 'command'}`.",
            )
    if launch.url and "${" not in launch.url:
        try:
            if split_url(launch.url).scheme != "https" and launch.tls:
                yield ("url",), "With `tls`, the URL starts with https://."
        except ValueError as error:
            yield ("url",), str(error)
    if ("cert" in launch.tls) != ("key" in launch.tls):
        yield ("tls",), "Give both `cert` and `key`. They may name the same file."
    for part, text in launch.tls.items():
        if "${" not in text and "-----" not in text:
            yield ("tls", part), "Give PEM text, or name a PEM file as in `${file:/path}`."
    for name, value in launch.headers.items():
        if not HTTP_TOKEN.fullmatch(name) or not value.isprintable():
            yield ("headers", name), "A header is a name without spaces, and one line of text."
        elif name.lower() in _SET_BY_THE_GATEWAY or name.lower().startswith("mcp-"):
            yield ("headers", name), "The gateway sets this header itself. Remove it."
    yield from (
        (path, "Remove the NUL character.") for path, text in _texts(launch) if "\0" in text
    )
    for name in launch.env:
        if not name or "=" in name or "\0" in name:
            yield ("env", name), "A variable's name is not empty and has no `=`."


def check_launch(server: Server, report: Report) -> None:
    """What must hold before a server is started at all, or its launch is written to a pin."""
    entry = ("servers", server.name)
    if report.is_whole(entry, "command", "url"):
        for path, message in _faults(server.launch):
            report.add((*entry, *path), message)
            report.drop((*entry, *(path or ["command"])))
    authority = (server.launch.url or "").partition("//")[2].partition("/")[0]
    if "@" in authority and not authority.rpartition("@")[0].endswith("}"):
        cure = "A password here would be written to the pin. Use a reference, as in `${PASSWORD}`."
        report.add((*entry, "url"), cure)


def _texts(launch: Launch) -> Iterator[tuple[KeyPath, str]]:
    """Every string of a launch in which references expand."""
    for key in ("command", "cwd", "url"):
        if (text := getattr(launch, key)) is not None:
            yield (key,), text
    yield from ((("args", index), text) for index, text in enumerate(launch.args))
    yield from ((("env", name), text) for name, text in launch.env.items())
    yield from ((("headers", name), text) for name, text in launch.headers.items())
    yield from ((("tls", part), text) for part, text in launch.tls.items())
    for key in ("client_secret", "private_key"):
        if text := getattr(launch.oauth, key, None):
            yield ("oauth", key), text


def check_shared_secrets(
    servers: Collection[Server], gateways_own: Collection[str], report: Report
) -> None:
    owners: dict[str, str] = {}
    for server in servers:
        for path, text in _texts(server.launch):
            for reference in () if path in _NEVER_SECRET else references.secret_references(text):
                owner = owners.setdefault(reference, server.name)
                if reference in gateways_own:
                    message = (
                        f"The gateway itself uses the secret {reference}. Give this server its own."
                    )
                    report.add(("servers", server.name, *path), message)
                elif owner != server.name:
                    report.add(
                        ("servers", server.name, *path),
                        f"The servers `{owner}` and `{server.name}` share the secret {reference}, "
                        "so either could act as the other. Give each its own.",
                    )


def check_shared_keys(resolved: Mapping[str, Credentials], report: Report) -> None:
    """References can differ and still give one key, as a copied file does."""
    keys = [(name, each.identity.public_key) for name, each in resolved.items() if each.identity]
    for (owner, one), (name, other) in combinations(keys, 2):
        if one == other:
            report.add(
                ("servers", name, "tls", "key"),
                f"The servers `{owner}` and `{name}` have the same key, so either could be "
                "reached with the other's rights. Give each its own certificate and key.",
            )
