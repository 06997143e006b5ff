"""Opens a connection to a server, and finds out which transport and era it speaks."""

import asyncio
import copy
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import replace

from gateway import egress
from gateway.policy.snapshot import Server
from gateway.protocol import questions, revisions
from gateway.protocol.jsonrpc import RpcError
from gateway.protocol.jsontext import JSONObject, member
from gateway.redaction import Redactor
from gateway.upstream.channels.base import Channel
from gateway.upstream.channels.http import MAY_BE_OLD_SSE
from gateway.upstream.channels.oldsse import OldSseChannel
from gateway.upstream.channels.stdio import StdioChannel
from gateway.upstream.channels.streamable import StreamableChannel
from gateway.upstream.connection import Connection
from gateway.upstream.credential import Credential
from gateway.upstream.failures import (
    BadStatus,
    NoAnswer,
    NoCredential,
    NotSent,
    Rejected,
    Stale,
    UpstreamError,
)
from gateway.upstream.installer import installed
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.legacy import LegacyConnection
from gateway.upstream.modern import ModernConnection
from gateway.upstream.sandbox.reach import Reach

# Some legacy servers ignore a method that they do not know. Some others are just slow to start.
_PATIENCE_SECONDS = 3


class Dialer:
    def __init__(
        self, server: Server, credentials: Credentials, limit: int, http: egress.Connector
    ) -> None:
        self.server = server
        self.reach = Reach(credentials.protected)
        self._redactor = Redactor(credentials.secrets)
        self._credential: Credential | None = None
        self._credentials = credentials
        self.launch = credentials.launch
        self._limit = limit
        self._http = http
        self._capabilities = questions.standing_capabilities(server.may_ask)
        # What a handshake declares. A modern server hears it from each request instead.
        self.declared = self._capabilities
        self._skips_probe = False

    def declaring(self, capabilities: JSONObject) -> "Dialer":
        dialer = copy.copy(self)
        dialer.declared = capabilities
        return dialer

    def in_full(self) -> "Dialer":
        """One that asks the server as `pin` did."""
        return self.declaring(self._capabilities)

    def using(self, credential: Credential) -> "Dialer":
        """A dialer whose every request bears this credential."""
        dialer = copy.copy(self)
        dialer._credential = credential
        return dialer

    @property
    def tokens(self) -> Collection[str]:
        """The latest access tokens, in a collection that stays current."""
        return self._credential.recent if self._credential else ()

    @property
    def redactor(self) -> Redactor:
        return self._credential.redactor if self._credential else self._redactor

    @asynccontextmanager
    async def start_deadline(self) -> AsyncIterator[None]:
        seconds = self.server.start_timeout
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise NotSent(f"It did not answer within its `start_timeout`, {seconds:g}s.") from None

    async def dial(self) -> Connection:
        """Raises UpstreamError. Whoever gets a connection closes its channel."""
        try:
            return await (self._dial_stdio() if self.launch.command else self._dial_http())
        except RpcError as error:
            said = self.redactor.text(error.message)
            raise NotSent(f"It refused the handshake: {said}") from None
        except NoAnswer as error:
            if not self._may_want_certificate(error):
                raise
            cure = "If it requires a client certificate, check `tls.cert` and `tls.key`."
            raise NoAnswer(f"{error} {cure}") from None

    def _may_want_certificate(self, error: NoAnswer) -> bool:
        """Not every server says so with an alert: nginx answers 400, and others just hang up."""
        is_https = (self.launch.url or "").lower().startswith("https:")
        is_vague = error.status == 400 if isinstance(error, BadStatus) else type(error) is NoAnswer
        return is_https and is_vague and "`tls" not in str(error)

    async def _dial_stdio(self) -> Connection:
        if not self._skips_probe:
            try:
                async with _closed_on_failure(await self._spawn()) as channel:
                    return await self._probe(channel)
            except (NoAnswer, Stale):
                pass  # Some legacy servers exit on a request that comes before `initialize`.
        self._skips_probe = False
        async with _closed_on_failure(await self._spawn()) as channel:
            connection = await self._shake_hands(channel)
        self._skips_probe = True
        return connection

    async def _spawn(self) -> Channel:
        channel = StdioChannel(self.server.name, self._limit, self.redactor)
        credentials = await installed(replace(self._credentials, protected=self.reach.protected))
        self.reach.add(await channel.start(credentials))
        return channel

    async def _dial_http(self) -> Connection:
        target = egress.Target(self._http, self.launch.url or "", self._credentials.tls)
        if self._credential is not None:
            target = await self._credential.attach(target)
        settings = (self.server.name, self._limit, target, self.launch.headers)
        try:
            async with _closed_on_failure(StreamableChannel(*settings)) as channel:
                return await self._probe(channel)
        except (Rejected, BadStatus) as rejection:
            if rejection.status not in MAY_BE_OLD_SSE:
                raise
            old = OldSseChannel(*settings)
            async with _closed_on_failure(old):
                try:
                    await old.start()
                except (Rejected, NoAnswer) as error:
                    wants_credential = isinstance(error, Rejected) and error.status in (401, 403)
                    raise (error if wants_credential else rejection) from None
                return await self._shake_hands(old)

    async def _probe(self, channel: Channel) -> Connection:
        """Tries `server/discover`, then `initialize`. No single error code tells the era."""
        modern = ModernConnection(channel, self._capabilities)
        as_modern = channel.on_message
        discovery = asyncio.create_task(_discovers(modern))
        try:
            await asyncio.wait([discovery], timeout=_PATIENCE_SECONDS)
            if not (discovery.done() and discovery.result()):
                try:
                    return await self._shake_hands(channel)
                except (RpcError, Rejected, BadStatus):
                    # It may be a modern server that was slow to answer the probe.
                    await asyncio.wait([discovery], timeout=_PATIENCE_SECONDS)
                    if not (discovery.done() and discovery.result()):
                        raise
        finally:
            discovery.cancel()
        channel.on_message = as_modern
        modern.watch_lists()
        return modern

    async def _shake_hands(self, channel: Channel) -> Connection:
        connection = LegacyConnection(channel, self._capabilities)
        await connection.handshake(self.declared)
        return connection


async def _discovers(connection: ModernConnection, *, may_retry: bool = True) -> bool:
    try:
        await connection.describe()
    except NoCredential:
        raise
    except RpcError as error:
        # One that turns the revision down and yet lists it is modern, and knows no `initialize`.
        supported = member(error.members, "data").get("supported")
        is_listed = isinstance(supported, list) and revisions.MODERN in supported
        return may_retry and is_listed and await _discovers(connection, may_retry=False)
    except UpstreamError:
        return False
    return True


@asynccontextmanager
async def _closed_on_failure(channel: Channel) -> AsyncIterator[Channel]:
    try:
        yield channel
    except BaseException:
        await channel.close()
        raise
