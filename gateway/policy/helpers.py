"""Functions for rules. What servers could read in two ways raises, and so refuses the call."""

import ipaddress
import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import urlsplit

from yarl import URL

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_NUMERIC_LABEL = re.compile(r"(^|\.)([0-9]+|0x[0-9a-f]*)$")
# Other schemes may ignore their host: file://good.example/etc/passwd is a local file. Parsers
# disagree on a backslash, on an `@` after `?` or `#`, and on the letters that IDNA 2008 changed.
_WEB_URL = re.compile(
    r"((?ai:https?|wss?)://[^/?#\\\s\xdf\u1e9e\u03c2]{1,4096})([?#][^/@]*)?(/|\Z)"
)


def inside(path: str, folder: str) -> bool:
    """Whether the path is the folder or lies below it, after `.`, `..` and `//` are resolved."""
    if not path or not folder:
        raise ValueError("inside() takes no empty path")
    if "\\" in path or path.startswith("~") or path != path.strip():
        raise ValueError("inside() takes no backslash, leading ~ or outer spaces")
    if path.startswith("/") != folder.startswith("/"):
        raise ValueError("inside() cannot compare a relative path with an absolute one")
    below, above = _steps(path), _steps(folder)
    if ".." in below:
        raise ValueError("inside() cannot tell where a relative path that climbs out leads")
    return below[: len(above)] == above


def _steps(path: str) -> list[str]:
    return [step for step in posixpath.normpath(path).split("/") if step not in ("", ".")]


def host(url: str) -> str:
    """The URL's host, in lower case and ASCII, without a final dot."""
    if _CONTROL.search(url) or not (parts := _WEB_URL.match(url)):
        raise ValueError("host() takes a whole http, https, ws or wss URL with a plain host")
    return _host_of(parts[1])


@lru_cache(1024)
def _host_of(origin: str) -> str:
    try:
        authority = urlsplit(origin).netloc
        is_plain = authority.count("@") <= 1
        name = (URL(origin).raw_host or "").lower().removesuffix(".")
        if "[" in authority:
            address = ipaddress.IPv6Address(name)
            name = str(address.ipv4_mapped or address)
        elif _NUMERIC_LABEL.search(name):
            # Resolvers read 0x7f.1 and 2130706433 as 127.0.0.1.
            ipaddress.IPv4Address(name)
    # yarl raises the second on brackets before an `@` that nothing follows.
    except (ValueError, IndexError):
        is_plain = False
    if not is_plain or not re.fullmatch(r"[a-z0-9_:-]+(\.[a-z0-9_-]+)*", name):
        raise ValueError("host() found no plain host name or address")
    return name


# Each takes strings. Its annotations are its signature in CEL.
HELPERS: tuple[Callable[..., str | bool], ...] = (inside, host)
