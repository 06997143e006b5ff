"""The one way out. Every HTTP request that the gateway makes is configured here."""

import asyncio
import copy
import errno
import ipaddress
import re
import socket
import ssl
from collections.abc import Collection, Iterable
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from gateway import __version__

# Shorter than the five seconds after which Node and uvicorn drop an idle connection. A request
# sent on a connection that is just being dropped could never be known not to have run.
_KEEP_IDLE_SECONDS = 3
_CONNECT_SECONDS = 5
# Clouds serve a machine its own secrets here, and Python may call these addresses global.
_CLOUD_HOSTS = [ipaddress.ip_network(text) for text in ("168.63.129.16", "192.0.0.0/24")]
_NAT64 = ipaddress.ip_network("64:ff9b::/96")

# By OpenSSL's X509_V_ERR codes. Any other means that no trusted CA has signed the certificate.
_ABOUT_THEIR_CERTIFICATE = {
    (9, 10): "Have its certificate renewed, or set the clock.",
    (62, 64): "Use a name in the URL that its certificate has.",
    (26, 66, 67, 68): "Have a certificate issued for a TLS server, with a stronger key or hash.",
}
# By words in OpenSSL's reason. The first that fits counts.
_ABOUT_THE_HANDSHAKE = {
    "CERTIFICATE_REQUIRED": "It requires a client certificate: set `tls.cert` and `tls.key`.",
    "CERTIFICATE_EXPIRED": "It says that the client certificate has expired: renew `tls.cert`.",
    "ALERT.*(CERTIFICATE|UNKNOWN_CA|ACCESS_DENIED|DECRYPT_ERROR)": (
        "It refuses the client certificate: `tls.cert` must come from a CA that it trusts, and "
        "hold the chain."
    ),
    "HANDSHAKE_FAILURE": "It may require a client certificate: check `tls.cert` and `tls.key`.",
    "WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE": "That port does not speak TLS. Check the URL.",
    "PROTOCOL_VERSION|UNSUPPORTED_PROTOCOL": "Have it offer TLS 1.2 or later.",
}


class TooLarge(Exception):
    pass


class PrivateAddress(OSError):
    def __init__(self, address: str) -> None:
        message = f"{address} is a private address. To allow it, add it to `private_addresses`"
        super().__init__(errno.EACCES, message)


class ProxyOverTls(OSError):
    """aiohttp would trust a server's CA for such a proxy, and show it the client certificate."""


def tls_advice(error: BaseException | None, trust: str) -> str:
    """A sentence to append, if TLS is why a request failed. `trust` is where a CA is named."""
    while error is not None:
        if isinstance(error, ProxyOverTls):
            return " With `tls`, use an http:// proxy, or add the server to NO_PROXY."
        if code := getattr(error, "verify_code", None):
            cures = (cure for codes, cure in _ABOUT_THEIR_CERTIFICATE.items() if code in codes)
            return " " + next(cures, f"Give its CA in {trust}, and have it send its whole chain.")
        if isinstance(error, ssl.SSLError):
            for words, cure in _ABOUT_THE_HANDSHAKE.items():
                if re.search(words, getattr(error, "reason", None) or ""):
                    return f" {cure}"
        error = error.__cause__
    return ""


def new_session(socket_factory: aiohttp.SocketFactoryType | None = None) -> aiohttp.ClientSession:
    """No cookies, which would cross callers, and no ~/.netrc. Deadlines are the caller's job."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=_KEEP_IDLE_SECONDS, socket_factory=socket_factory
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        headers={"User-Agent": f"mcp-portcullis/{__version__}"},
    )


class Target:
    """One URL. Redirects are never followed, so its headers reach no other origin."""

    def __init__(
        self, session: aiohttp.ClientSession, url: str, tls: ssl.SSLContext | None = None
    ) -> None:
        self._session, self._tls = session, tls
        self._url = URL(url)
        parts = urlsplit(url)
        exempt = proxy_bypass_environment(parts.netloc.rpartition("@")[2])
        self.proxy = None if exempt else getproxies_environment().get(parts.scheme)

    def within_origin(self, reference: bytes) -> "Target | None":
        """The URL that a peer named, unless it would take the headers to another origin."""
        try:
            url = self._url.join(read_url(reference.decode().strip()))
        except ValueError:
            return None
        is_within = _origin(url) == _origin(self._url)
        return Target(self._session, str(url), self._tls) if is_within else None

    async def send(
        self, method: str, headers: dict[str, str], body: bytes | None = None
    ) -> aiohttp.ClientResponse:
        if self._tls and self.proxy and self.proxy.lower().startswith("https:"):
            raise ProxyOverTls
        return await self._session.request(
            method,
            self._url,
            headers=headers,
            data=body,
            proxy=self.proxy,
            allow_redirects=False,
            ssl=self._tls or True,
        )


class Web:
    """Reaches URLs that the policy names as they are, and all others under guard."""

    def __init__(self, private_addresses: Iterable[str]) -> None:
        self._names: set[str] = set()
        self._networks = []
        for entry in private_addresses:
            try:
                self._networks.append(ipaddress.ip_network(entry))
            except ValueError:
                self._names.add(entry)
        self.session = new_session()
        self._guarded = new_session(self._guarded_socket)
        self._contexts: dict[tuple[object, ...], ssl.SSLContext | None] = {}

    async def __aenter__(self) -> "Web":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()
        await self._guarded.close()

    def for_server(self, url: str, tls: ssl.SSLContext | None) -> "Web":
        """A view that uses the server's CA and certificate on the server's own origin alone.

        Whoever holds that CA, often the server itself, could otherwise pose as the issuer.
        """
        web = copy.copy(self)
        web._contexts = {_origin(URL(url)): tls}
        return web

    async def target(self, url: str, named: Collection[str] = ()) -> Target:
        """For a URL from outside. On the origin of one that the policy `named`, it is trusted."""
        parsed = read_url(url)
        tls = self._contexts.get(_origin(parsed))
        trusted = Target(self.session, url, tls)
        if parsed.raw_host in self._names or _origin(parsed) in (_origin(URL(n)) for n in named):
            return trusted
        if trusted.proxy is None:
            return Target(self._guarded, url, tls)
        # The proxy makes the connection, so a look-up is all there is to judge by.
        with suppress(socket.gaierror):
            for *_, address in await asyncio.get_running_loop().getaddrinfo(parsed.raw_host, None):
                self._check(str(address[0]))
        return trusted

    def _guarded_socket(self, info: aiohttp.AddrInfoType) -> socket.socket:
        """Sees the very address to be connected to, so no second DNS answer can differ."""
        family, kind, protocol, _, address = info
        self._check(address[0])
        return socket.socket(family, kind, protocol)

    def _check(self, text: str) -> None:
        if not is_public(text) and not any(_plain(text) in network for network in self._networks):
            raise PrivateAddress(text)


def is_public(text: str) -> bool:
    address = _plain(text)
    is_special = address.is_multicast or address.is_reserved
    is_special |= any(address in network for network in _CLOUD_HOSTS)
    return address.is_global and not is_special and not getattr(address, "is_site_local", False)


def _plain(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """An IPv6 address that stands for an IPv4 one is judged as that."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv4Address):
        return address
    if address in _NAT64:
        return ipaddress.IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def read_url(text: str) -> URL:
    """For one that a peer has named. Raises ValueError."""
    try:
        return URL(text)
    except IndexError:
        # From yarl, for brackets before an `@` that nothing follows.
        raise ValueError("The URL has no host.") from None


def _origin(url: URL) -> tuple[object, ...]:
    return url.scheme, url.raw_host, url.port


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The limit applies after decompression."""
    chunks, size = [], 0
    while chunk := await response.content.readany():
        size += len(chunk)
        if size > limit:
            raise TooLarge
        chunks.append(chunk)
    return b"".join(chunks)
