"""Each server's own secrets: compared as references, and resolved only to start it."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import TYPE_CHECKING
from urllib.parse import unquote

from gateway.syntax import references
from gateway.syntax.problems import KeyPath, Report
from gateway.syntax.section import deferred_texts, rewritten
from gateway.upstream.launch.checks import faults
from gateway.upstream.launch.model import Launch
from gateway.upstream.launch.protection import Protected

if TYPE_CHECKING:
    from ssl import SSLContext

    from gateway.pem import Identity

NOT_PEM = "It is not text. Convert DER or PKCS #12 to PEM with `openssl`, and save it as UTF-8."
_NEVER_SECRET = {("command",), ("cwd",), ("tls", "ca")}
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_SECRET_NAME = re.compile(
    r"(?i)(authorization|cookie|token|secret|password|(api|access|private)[_-]?key)$"
)
# What is written out and shorter than this is often a word, which results would lose.
_SHORTEST_WRITTEN = 16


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
    name: str, launch: Launch, variables: Mapping[str, str], report: Report, protected: Protected
) -> Credentials:
    secrets: set[str] = set()
    known_problems = len(report.problems)

    def expand(path: KeyPath, text: str) -> str:
        try:
            value = references.expand(text, variables)
            if path not in _NEVER_SECRET and path[0] != "tls":
                secrets.update(references.secret_values(text, variables))
                secrets.update(_undeclared_secrets(path, text, value))
        except references.BadReference as error:
            is_binary = path[0] == "tls" and isinstance(error, references.NotText)
            report.add(("servers", name, *path), NOT_PEM if is_binary else str(error))
            return text
        return value

    expanded = rewritten(launch, expand)
    for path, message in faults(expanded):
        report.add(("servers", name, *path), message)
    # A server that complains about `Bearer abc` tends to quote only the `abc`.
    secrets.update([secret.partition(" ")[2] for secret in secrets if secret.count(" ") == 1])
    credentials = Credentials(expanded, frozenset(secrets), protected)
    if expanded.tls.model_fields_set and len(report.problems) == known_problems:
        return _with_tls(credentials, ("servers", name, "tls"), report)
    return credentials


def _undeclared_secrets(path: KeyPath, text: str, value: str) -> Iterator[str]:
    """What is a secret by its place, though no reference says so: as in `${HTTPS_PROXY}`."""
    if path[0] == "oauth":
        yield value
    for password in _URL_PASSWORD.findall(value):
        if password not in text or len(password) >= _SHORTEST_WRITTEN:
            yield from (password, unquote(password))
    is_written = text == value and len(text) >= _SHORTEST_WRITTEN and not text.startswith("/")
    if is_written and _SECRET_NAME.search(str(path[-1])):
        yield text


def _with_tls(credentials: Credentials, entry: KeyPath, report: Report) -> Credentials:
    # Imported late, since `check` needs none of it.
    from gateway import pem

    tls = credentials.launch.tls
    try:
        identity = pem.Identity(tls.cert or "", tls.key) if tls.key is not None else None
        context = pem.client_context(tls.ca, identity)
    except pem.BadPem as error:
        report.add((*entry, error.part), str(error))
        return credentials
    secrets = credentials.secrets.union([identity.secret] if identity else [])
    return replace(credentials, secrets=secrets, tls=context, identity=identity)


def check_shared_secrets(
    launches: Mapping[str, Launch], gateways_own: Collection[str], report: Report
) -> None:
    owners: dict[str, str] = {}
    for name, launch in launches.items():
        for path, text in deferred_texts(launch).items():
            for reference in () if path in _NEVER_SECRET else references.secret_references(text):
                owner = owners.setdefault(reference, name)
                if reference in gateways_own:
                    message = (
                        f"The gateway itself uses the secret {reference}. Give this server its own."
                    )
                    report.add(("servers", name, *path), message)
                elif owner != name:
                    report.add(
                        ("servers", name, *path),
                        f"The servers `{owner}` and `{name}` share the secret {reference}, "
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
