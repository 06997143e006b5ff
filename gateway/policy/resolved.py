"""What a policy's secrets resolve to. The snapshot holds none of them, and none has a repr."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

_PASSWORDS = re.compile(r"://[^:/@]*:([^@]+)@|[?&](?:ssl)?password=([^&]+)")


@dataclass(frozen=True, repr=False)
class AuthSecrets:
    """Resolved values, by their path below `auth`, such as ("login", "client_secret")."""

    values: Mapping[tuple[str | int, ...], str]

    def get(self, *path: str) -> str | None:
        return self.values.get(path)


@dataclass(frozen=True, repr=False)
class Sink:
    # "slack" or "webhook".
    kind: str
    url: str
    secret: str | None
    # What the secret signs with.
    key: bytes | None
    events: frozenset[str]


@dataclass(frozen=True, repr=False)
class Stream:
    # Its cursor is kept under this name.
    name: str
    # None for standard output.
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    key: bytes | None = None
    # All that must be redacted.
    secrets: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Shared:
    url: str
    key: str

    @property
    def secrets(self) -> tuple[str, ...]:
        passwords = list(passwords_in(self.url))
        return (self.url, self.key, *passwords, *map(unquote, passwords))


def passwords_in(url: str) -> Iterator[str]:
    return (found[1] or found[2] for found in _PASSWORDS.finditer(url))
