"""Which URLs may be used for what. Each check raises ValueError, with the cure."""

import ipaddress
import re
from urllib.parse import SplitResult, urlsplit

_RUN_BY_BROWSERS = {"javascript", "vbscript", "data", "blob", "file", "about", "ftp", "ws", "wss"}


def split_url(text: str) -> SplitResult:
    """Messages never repeat the URL, which may hold a secret."""
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s\x00-\x1f\x7f]", text):
        raise ValueError("Write a whole URL that starts with http:// or https://.")
    return url


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def secure_url(text: str) -> str:
    url = split_url(text)
    if url.scheme != "https" and not is_loopback(url.hostname or ""):
        raise ValueError("Use https: signing keys fetched over plain http can be forged.")
    return text


def redirect_uri(text: str) -> str:
    """https, http on loopback, or a native application's own scheme (RFC 8252)."""
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*:/[!$-\[\]-~]{1,2000}", text):
        raise ValueError("A redirect URI is absolute, in ASCII, and has no fragment.")
    scheme = text.partition(":")[0]
    url = split_url(text) if scheme in ("http", "https") else urlsplit(text)
    if scheme in _RUN_BY_BROWSERS or "@" in url.netloc:
        raise ValueError("A redirect URI cannot have this scheme, or a user name.")
    if scheme == "http" and not is_loopback(url.hostname or ""):
        raise ValueError("A redirect URI uses https, except on loopback.")
    return text
