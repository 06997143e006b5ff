"""Finds out whose tokens a server takes: from its challenge, and its metadata (RFC 9728)."""

import asyncio
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from yarl import URL

from gateway import egress
from gateway.identity.claims import strings
from gateway.oauth.fetching import Unreachable, fetch
from gateway.oauth.provider import Provider
from gateway.protocol import jsonrpc, jsontext
from gateway.protocol.jsontext import JSONObject
from gateway.upstream.channels.http import EVENT_STREAM, MAY_BE_OLD_SSE, classified
from gateway.upstream.failures import NoAnswer
from gateway.upstream.launch.model import Launch

_WELL_KNOWN = "/.well-known/oauth-protected-resource"
_FRESH_SECONDS = 300
_PROBE_SECONDS = 5
_MOST_SCOPES = 100
_SCOPE = re.compile(r"[!#-\[\]-~]{1,200}")
# A scheme, or a parameter with its value (RFC 9110, section 11.2).
_PART = re.compile(r'([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')


@dataclass(frozen=True, slots=True)
class Challenge:
    metadata_url: str | None = None
    scopes: tuple[str, ...] = ()
    error: str | None = None

    @classmethod
    def read(cls, headers: Iterable[str]) -> "Challenge | None":
        """The Bearer challenge among the values of WWW-Authenticate."""
        schemes: dict[str, dict[str, str]] = {}
        current: dict[str, str] = {}
        for part in _PART.finditer(", ".join(headers)):
            if part.lastindex == 1:
                current = schemes.setdefault(part[1].lower(), {})
            else:
                current.setdefault(
                    part[1].lower(), part[3] or re.sub(r"\\(.)", r"\1", part[2] or "")
                )
        if (said := schemes.get("bearer")) is None:
            return None
        scopes = _scopes(said.get("scope", "").split())
        return cls(said.get("resource_metadata"), scopes, said.get("error"))


@dataclass(frozen=True, slots=True)
class Protection:
    """Where to ask for a server's token, and what to ask for."""

    provider: Provider
    resource: str | None
    scopes: tuple[str, ...]


class Discovery:
    def __init__(self, web: egress.Web, launch: Launch) -> None:
        assert launch.url and launch.oauth
        self._web = web
        self._url, self._headers, self._oauth = launch.url, launch.headers, launch.oauth
        # A password or a query may be a secret, and is no part of the server's name.
        self._name = URL(launch.url).with_user(None).with_query(None).with_fragment(None)
        self._provider: Provider | None = None
        self._challenge: Challenge | None = None
        self._found: Protection | None = None
        self._fresh_until = 0.0
        self._turn = asyncio.Lock()

    def provider(self, issuer: str) -> Provider:
        if self._provider is None or self._provider.issuer != issuer:
            oauth = self._oauth
            named = [url for url in (str(self._name), oauth.issuer, oauth.metadata_url) if url]
            self._provider = Provider(self._web, issuer, oauth.metadata_url, named)
        return self._provider

    def doubt(self, challenge: Challenge | None) -> None:
        """A server that refuses a token may have moved to another authorization server."""
        self._challenge, self._found = challenge, None

    async def protection(self) -> Protection:
        """Raises Unreachable or UpstreamError."""
        async with self._turn:
            if self._found is None or time.monotonic() > self._fresh_until:
                self._found = await self._discover()
                self._fresh_until = time.monotonic() + _FRESH_SECONDS
            return self._found

    async def _discover(self) -> Protection:
        challenge = (
            self._challenge or await probe(self._web, self._url, self._headers) or Challenge()
        )
        self._challenge = None
        oauth, (place, metadata) = self._oauth, await self._metadata(challenge)
        resource = oauth.resource or self._own_resource(place, metadata)
        # The policy's issuer is the only one ever asked, whatever the server names. A server
        # without metadata is its own authorization server, as in revision 2025-03-26.
        offered = strings(metadata.get("authorization_servers")) or [str(self._name.origin())]
        scopes = None if oauth.scopes is None else tuple(oauth.scopes)
        if scopes is None:
            scopes = challenge.scopes or _scopes(strings(metadata.get("scopes_supported")))
        provider = self.provider(oauth.issuer or offered[0])
        return Protection(provider, resource if oauth.sends_resource else None, scopes)

    async def _metadata(self, challenge: Challenge) -> tuple[str, JSONObject]:
        """Where it was found, and what it says."""
        origin = str(self._name.origin())
        # RFC 9728 keeps the slash that ends a path, and many servers drop it.
        exact = origin + _WELL_KNOWN + self._name.raw_path * (self._name.raw_path != "/")
        standard = [exact, _place_of(self._name), origin + _WELL_KNOWN]
        for url in [challenge.metadata_url] if challenge.metadata_url else dict.fromkeys(standard):
            status, metadata = await fetch(self._web, url, [url] * url.startswith(origin + "/"))
            if status == 200 and metadata is not None:
                return url, metadata
            if status >= 500:
                raise Unreachable(f"Its resource metadata answered with HTTP status {status}.")
        return "", {}

    def _own_resource(self, place: str, metadata: JSONObject) -> str:
        """A server that could name another's resource would be handed that one's tokens.

        A parent's tokens may open the server's neighbours too. So a parent counts only where its
        own metadata says so (RFC 9728, section 3.3).
        """
        if not metadata:
            return str(self._name).rstrip("/")
        stated = str(metadata.get("resource"))
        with suppress(ValueError):
            url = egress.read_url(stated)
            is_above = f"{_place_of(self._name)}/".startswith(f"{_place_of(url)}/")
            if (
                is_above
                and not url.fragment
                and _place_of(url) in (_place_of(self._name), place.rstrip("/"))
            ):
                return stated
        raise Unreachable(
            f"Its metadata is that of another resource, {stated[:200]}. "
            "If that is really this server, set `oauth.resource`."
        )


def _place_of(resource: URL) -> str:
    """Where its metadata belongs."""
    return f"{resource.origin()}{_WELL_KNOWN}{resource.raw_path.rstrip('/')}"


async def probe(web: egress.Web, url: str, own_headers: Mapping[str, str]) -> Challenge | None:
    """What the server says to a request without a token."""
    headers = {**own_headers, "Content-Type": "application/json"}
    headers["Accept"] = f"application/json, {EVENT_STREAM}"
    listing = jsontext.encode(jsonrpc.request(0, "tools/list", {}))
    target = await web.target(url, [url])
    try:
        with classified(0):
            async with asyncio.timeout(_PROBE_SECONDS):
                response = await target.send("POST", headers, listing)
                if response.status in MAY_BE_OLD_SSE and "WWW-Authenticate" not in response.headers:
                    response.close()
                    response = await target.send("GET", headers)
                with response:
                    return Challenge.read(response.headers.getall("WWW-Authenticate", ()))
    except NoAnswer as error:
        # No call has been sent, so none is in doubt.
        raise Unreachable(str(error)) from None


def _scopes(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(_SCOPE.fullmatch, words)))[:_MOST_SCOPES]
