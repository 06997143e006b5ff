"""The life of one process or session: started, compared with the pins, rechecked, reaped."""

import asyncio
import random
import secrets
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from gateway import telemetry
from gateway.pins import changes
from gateway.pins.holds import ServerHolds
from gateway.protocol.catalog import Catalog, Kind
from gateway.protocol.jsonrpc import RpcError
from gateway.upstream.breaker import SILENT_SECONDS, Breaker
from gateway.upstream.connection import Connection
from gateway.upstream.dialer import Dialer
from gateway.upstream.failures import NoAnswer, NotSent, SignInRequired, Stale, UpstreamError
from gateway.upstream.survey import survey, survey_apart

# However often a server announces changes, it is asked no more often than this unless called.
_CALM_SECONDS = 0.25
# A process may have much to load. A server at a URL that takes longer than this to answer hangs.
_SLOW_START_SECONDS = 5

# A caller, and for a legacy server, what their host can answer.
Owner = tuple[str, bytes]


class Instance:
    connection: Connection

    def __init__(
        self, dialer: Dialer, holds: ServerHolds, on_end: Callable[["Instance"], None]
    ) -> None:
        self.id = secrets.token_hex(8)
        self.holds = holds
        self.owner: Owner | None = None
        self.leases = 0
        self.last_used = self._born = time.monotonic()
        self.has_started = False
        # Whether a call has waited for its start, and whether the start before it hung.
        self.was_awaited = self.follows_hang = False
        self.breaker = Breaker(self._answers)
        self.on_start: Callable[[], None] = lambda: None
        # Why it ended, if nobody asked it to.
        self.fault: str | None = None
        self.resource_uris: Collection[str] = ()
        # Once it has ended: the kinds in which it differed from the pin.
        self.drifted: set[Kind] = set()
        # What is pinned and was not listed for this caller's own credential, or their host.
        self.lacks: dict[Kind, set[str]] = {}
        self.tokens = dialer.tokens
        self._for_abler_hosts: dict[Kind, set[str]] = {}
        self._dialer = dialer
        self._server = dialer.server
        self._on_end = on_end
        self._failure: str | None = None
        self._cause: NotSent | None = None
        self._settled = asyncio.Event()
        self._news = asyncio.Event()
        self._comparing = {kind: asyncio.Lock() for kind in Kind}
        # Kinds that must be compared before the next call, and those being compared for that.
        self._doubted: set[Kind] = set()
        self._clearing: set[Kind] = set()
        self.life = asyncio.create_task(self._live())
        self.life.add_done_callback(lambda _: self._leave("It was stopped."))

    @property
    def is_idle(self) -> bool:
        return self.leases == 0 and not (self.has_started and self.connection.is_busy)

    @property
    def is_wanted(self) -> bool:
        """Whether a call is open on it, or may come back to it for a round or a task."""
        is_awaited = self.has_started and time.monotonic() < self.connection.wanted_until
        return is_awaited or not self.is_idle

    @property
    def is_slow_to_start(self) -> bool:
        patience = min(_SLOW_START_SECONDS, self._server.start_timeout * 0.9)
        return not self.has_started and time.monotonic() > self._born + patience

    async def admit(self) -> None:
        """As `ready`, but a call does not wait for a server that is known to fail."""
        if not self._settled.is_set():
            self.was_awaited = True
            if self.follows_hang:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._born + SILENT_SECONDS - time.monotonic()):
                        await self._settled.wait()
            is_remote = not self._dialer.launch.is_process
            hangs = self.follows_hang or (is_remote and self.is_slow_to_start)
            if hangs and not self._settled.is_set():
                self.breaker.open()
        await self.breaker.admit()
        await self.ready()

    def suspect(self) -> None:
        if self._failure is None:
            self.breaker.suspect()

    async def _answers(self) -> bool:
        if self.has_started:
            return await self.connection.answers()
        if self._dialer.launch.is_process:
            return False
        # The server may be back, and never answer what it was sent while it was away.
        is_back = Kind.TOOL in (await survey_apart(self._dialer, Kind.TOOL)).entries
        if is_back and not self.has_started:
            self.stop(Stale("Its start hung, and a new one does not."))
        return is_back

    async def ready(self) -> None:
        await self._settled.wait()
        if self._failure is not None:
            raise self._cause or (Stale if self.has_started else NotSent)(self._failure)

    async def verify(self, kind: Kind, *, afresh: bool = False) -> None:
        """Returns once the holds reflect all that is known, or with `afresh`, all that is so."""
        if afresh:
            self._doubted.add(kind)
        if kind not in self._doubted and kind not in self._clearing:
            return
        try:
            async with self._comparing[kind]:
                if kind in self._doubted:
                    await self._compare(kind, describe=self._server.pin_version)
        except NoAnswer as error:
            raise (Stale if self.connection.channel.ended else NotSent)(str(error)) from None

    def stop(self, cause: NotSent | None = None) -> None:
        if self._failure is None:
            self._cause = cause
            self._leave("It was stopped.")
            self.life.cancel()

    def _leave(self, why: str) -> None:
        if self._failure is None:
            self._failure = why
            self._settled.set()
            self.breaker.close()
            self.drifted = self.holds.forget(self)
            self._on_end(self)

    async def _live(self) -> None:
        try:
            async with self._dialer.start_deadline():
                self.connection = await self._dialer.dial()
                self.connection.on_list_changed = self.doubt
                self.connection.channel.on_end = self._on_channel_end
                await self._compare(Kind.TOOL, describe=False)
            # The tools need not wait for a list of resources that is slow, or broken.
            self.doubt(set(Kind) - {Kind.TOOL})
            self.has_started = True
            self._settled.set()
            self.breaker.close()
            self.on_start()
            await self._watch()
        except SignInRequired as demand:
            self._cause = demand
        except UpstreamError as error:
            self._fail(str(error))
        except Exception as error:
            telemetry.error("server_watch_failed", error, server=self._server.name)
        finally:
            self._leave("It was stopped.")
            if hasattr(self, "connection"):
                await self.connection.channel.close()

    def _fail(self, why: str) -> None:
        if self._failure is None:
            telemetry.warning("server_unavailable", server=self._server.name, cause=why)
            self.fault = self._dialer.redactor.text(why)
            self._leave(why)

    def _on_channel_end(self) -> None:
        self._fail(self.connection.channel.ended or "")
        self._news.set()

    def doubt(self, kinds: set[Kind]) -> None:
        self._doubted |= kinds
        self._news.set()

    async def _watch(self) -> None:
        server = self._server
        due = time.monotonic() + server.recheck * random.uniform(0.9, 1)
        while self._failure is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(due - time.monotonic(), server.idle_timeout / 4)):
                    await self._news.wait()
            now, has_news = time.monotonic(), self._news.is_set()
            self._news.clear()
            is_unused = not self.is_wanted and now > self.last_used + server.idle_timeout
            if self._failure is not None or (self.owner is not None and is_unused):
                return
            if now >= due:
                await self._recheck(set(Kind))
                due = time.monotonic() + server.recheck * random.uniform(0.9, 1)
            elif has_news:
                await self._recheck(set(self._doubted))
                await asyncio.sleep(_CALM_SECONDS)

    async def _recheck(self, kinds: set[Kind]) -> None:
        for kind in (kind for kind in Kind if kind in kinds):
            try:
                async with self._comparing[kind], self._dialer.start_deadline():
                    await self._compare(kind, describe=kind is Kind.TOOL)
            except UpstreamError as error:
                # A server may be too busy to list. Its calls go on; new ones compare first.
                if kind is Kind.TOOL and (self.is_idle or self.connection.is_stateless):
                    raise
                telemetry.warning("recheck_failed", server=self._server.name, cause=str(error))

    async def _compare(self, kind: Kind, *, describe: bool) -> None:
        self._clearing |= self._doubted & {kind}
        self._doubted.discard(kind)
        try:
            if describe:
                await self.connection.describe()
            live = await survey(self._dialer, self.connection, kind)
            self.lacks[kind] = await self._rightly_absent(kind, live)
        except BaseException as error:
            self._doubted.add(kind)
            if isinstance(error, RpcError):
                raise NotSent(f"It no longer describes itself: error {error.code}.") from None
            raise
        finally:
            self._clearing.discard(kind)
        if kind is Kind.RESOURCE:
            self.resource_uris = live.of(kind).keys()
        assert self._server.pin is not None
        if self._failure is None:
            found = changes.compare(self._server, self._server.pin.catalog, live)
            found = [c for c in found if c.kind != kind or c.name not in self.lacks[kind]]
            found = [c for c in found if not changes.is_withheld(self._server.pin, c)]
            self.holds.observe(self, kind, found)

    async def _rightly_absent(self, kind: Kind, live: Catalog) -> set[str]:
        """Servers list less to some accounts, and to hosts that can do less. That is no drift."""
        assert self._server.pin is not None
        absent = self._server.pin.catalog.of(kind).keys() - live.of(kind).keys()
        if self._server.is_personal:
            return absent
        if kind not in self._for_abler_hosts:
            # What goes missing later has changed. Now, only a second session can tell.
            dialer = self._dialer.in_full()
            is_narrowed = self.connection.parks_calls and self._dialer.declared != dialer.declared
            in_full = await survey_apart(dialer, kind) if absent and is_narrowed else live
            # If that session could not be had, it is drift until the next comparison asks again.
            if kind in in_full.entries:
                self._for_abler_hosts[kind] = absent & in_full.of(kind).keys()
        return absent & self._for_abler_hosts.get(kind, set())
