"""One server's processes or sessions: one for each caller, and a spare that is already warm.

A legacy server hears only once what its client can answer. So it has one for each kind of host
that the caller uses, and the spare is made for the kind that came last.
"""

import asyncio
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from gateway.backoff import Backoff
from gateway.pins.holds import ServerHolds
from gateway.policy.callers import Caller
from gateway.protocol import questions
from gateway.protocol.jsontext import JSONObject, encode
from gateway.shares import may_take
from gateway.upstream.breaker import Strikes
from gateway.upstream.dialer import Dialer
from gateway.upstream.failures import NoAnswer, NotSent, Stale, UpstreamError, is_outage
from gateway.upstream.instance import Instance, Owner

# How long a server that a reload has replaced may go on for its questions and tasks.
_LINGER_SECONDS = 900
_LOOK_SECONDS = 0.2
_NO_QUESTIONS = questions.answerable((), {})


class Health(NamedTuple):
    # Processes or sessions that are ready for calls.
    instances: int
    # With none of those: why the last one failed. Without either, nobody has needed it yet.
    fault: str | None


class Pool:
    def __init__(self, dialer: Dialer, holds: ServerHolds) -> None:
        self.id = secrets.token_hex(4)
        self.server, self.reach = dialer.server, dialer.reach
        # At first it declares nothing, as most hosts do.
        self._dialer = dialer if self.server.shared else dialer.declaring(_NO_QUESTIONS)
        self._is_legacy: bool | None = None
        self._holds = holds
        self._owned: dict[Owner, Instance] = {}
        # Belongs to no caller. A shared or stateless server is served by this one alone.
        self._spare: Instance | None = None
        self._lives: set[asyncio.Task[None]] = set()
        self._restart: asyncio.TimerHandle | None = None
        self._backoff = Backoff()
        # A start depends on its credential and on what it declares, and a crash on its caller.
        self._failed_starts, self._hung_starts, self._crashes = Strikes(), Strikes(), Strikes()
        self._is_closed = False
        self._fault: str | None = None

    @property
    def health(self) -> Health:
        ready = sum(each.has_started for each in self._instances)
        return Health(ready, None if ready else self._fault)

    @property
    def is_busy(self) -> bool:
        return not all(each.is_idle for each in self._instances)

    @property
    def has_parked_calls(self) -> bool:
        return any(
            each.has_started and each.connection.has_parked_calls for each in self._instances
        )

    @property
    def _instances(self) -> list[Instance]:
        return [each for each in (*self._owned.values(), self._spare) if each is not None]

    def lease(self, caller: Caller, presented: str, capabilities: JSONObject) -> "Lease":
        return Lease(self, caller, presented, capabilities)

    async def lend(self, caller: Caller, presented: str, capabilities: JSONObject) -> Instance:
        if self._crashes.is_paused(caller.key):
            raise NotSent("It has crashed in each of this caller's last calls.")
        instance = await self._instance_for(caller, presented, capabilities)
        instance.leases += 1
        try:
            await instance.admit()
        except BaseException as error:
            self.take_back(instance, caller, error)
            raise
        return instance

    def take_back(self, instance: Instance, caller: Caller, error: BaseException | None) -> None:
        instance.leases -= 1
        instance.last_used = time.monotonic()
        if error is None:
            instance.breaker.close()
            self._crashes.clear(caller.key)
        elif isinstance(error, UpstreamError) and instance.has_started and is_outage(error):
            instance.suspect()
            if instance.fault and isinstance(error, NoAnswer) and self._dialer.launch.is_process:
                self._crashes.add(caller.key)

    def suspect(self, caller: Caller) -> None:
        """Says that a call of this caller's has timed out."""
        for instance in self._owned_by(caller.key) or filter(None, [self._spare]):
            instance.suspect()

    def _owned_by(self, caller: str) -> list[Instance]:
        return [instance for owner, instance in self._owned.items() if owner[0] == caller]

    async def _instance_for(
        self, caller: Caller, presented: str, capabilities: JSONObject
    ) -> Instance:
        if self.server.shared:
            return self._standing()
        if self._is_legacy is None or not (self._dialer.launch.is_process or self._owned):
            spare = self._standing()
            try:
                await spare.admit()
            except Stale:
                # A caller who woke first may have replaced it with one for their kind of host.
                if not self._owned:
                    raise
            self._is_legacy = spare.connection.parks_calls
            if spare.connection.is_stateless:
                return spare
        answerable = self._answerable(capabilities) if self._is_legacy else _NO_QUESTIONS
        owner = (caller.key, encode(answerable))
        return self._owned.get(owner) or self._assign(owner, answerable)

    def _answerable(self, capabilities: JSONObject) -> JSONObject:
        return questions.answerable(self.server.may_ask, capabilities)

    def _assign(self, owner: Owner, answerable: JSONObject) -> Instance:
        self._keep_to_share(owner[0])
        if self._dialer.declared != answerable:
            self._refuse_if_paused(("", owner[1]))
            self._dialer = self._dialer.declaring(answerable)
            if self._spare is not None:
                self._spare.stop()
        instance = self._owned[owner] = self._standing()
        instance.owner, self._spare = owner, None
        if ("", owner[1]) not in self._failed_starts:
            self.warm_up()
        return instance

    def _keep_to_share(self, caller: str) -> None:
        """With many kinds of host, one caller could otherwise come to own every instance."""
        theirs = self._owned_by(caller)
        if not may_take(1, len(theirs), self.server.max_instances - len(theirs)):
            self._longest_idle(theirs, "The caller's share of its").stop()

    def _standing(self) -> Instance:
        if self._spare is None:
            self._spare = self._start(self._dialer)
        return self._spare

    def _refuse_if_paused(self, terms: Owner) -> None:
        if self._failed_starts.is_paused(terms):
            raise NotSent("It keeps failing to start, so it was not tried for this call.")

    def _start(self, dialer: Dialer, credential_of: str = "") -> Instance:
        if self._is_closed:
            raise NotSent("It has been stopped, or replaced by a new policy.")
        self._refuse_if_paused(terms := (credential_of, encode(dialer.declared)))
        if len(self._owned) >= self.server.max_instances:
            self._longest_idle(self._owned.values(), "Each of its").stop()
        instance = Instance(dialer, self._holds, partial(self._on_end, terms))
        instance.follows_hang = terms in self._hung_starts
        instance.on_start = partial(self._on_start, terms)
        self._lives.add(instance.life)
        instance.life.add_done_callback(self._lives.discard)
        return instance

    def _longest_idle(self, among: Iterable[Instance], which: str) -> Instance:
        idle = [instance for instance in among if instance.is_idle]
        if not idle:
            raise NotSent(f"{which} {self.server.max_instances} `max_instances` is in use.")
        return min(idle, key=lambda instance: instance.last_used)

    def warm_up(self) -> None:
        if len(self._owned) < self.server.max_instances:
            with suppress(NotSent):
                self._standing()

    async def until_warm(self) -> None:
        """Returns once the spare has started, or has failed to."""
        self.warm_up()
        if self._spare is not None:
            with suppress(UpstreamError):
                await self._spare.ready()

    def _on_start(self, terms: Owner) -> None:
        self._failed_starts.clear(terms)
        self._hung_starts.clear(terms)

    def _on_failed_start(self, terms: Owner, instance: Instance) -> None:
        if instance.was_awaited:
            self._failed_starts.add(terms)
        if instance.is_slow_to_start:
            self._hung_starts.add(terms)
        else:
            self._hung_starts.clear(terms)
        # It may be this kind of host that the server cannot bear, and all others need a spare.
        if self._spare is None and not self.server.shared:
            self._dialer = self._dialer.declaring(_NO_QUESTIONS)

    def _on_end(self, terms: Owner, instance: Instance) -> None:
        self._fault = instance.fault or (None if instance.has_started else self._fault)
        if instance is self._spare:
            self._spare = None
        elif instance.owner is not None:
            del self._owned[instance.owner]
        if instance.fault and not instance.has_started:
            self._on_failed_start(terms, instance)
        if instance.drifted:
            # The others were compared before the change, and must not be trusted past it.
            for other in self._instances:
                other.doubt(instance.drifted)
        # A restart that nobody waits for backs off further than one that a call asks for.
        if self._restart is not None:
            self._restart.cancel()
        delay = 0 if instance.has_started and instance.owner else self._backoff.next()
        self._restart = asyncio.get_running_loop().call_later(delay, self.warm_up)

    async def retire(self, at_once: asyncio.Event) -> None:
        """Starts nothing more, and stops each instance as soon as no call needs it."""
        self._is_closed, deadline = True, time.monotonic() + _LINGER_SECONDS
        while not at_once.is_set() and time.monotonic() < deadline:
            for instance in self._instances:
                if not instance.is_wanted:
                    instance.stop()
            if not self._instances:
                return
            await asyncio.sleep(_LOOK_SECONDS)

    async def close(self) -> None:
        self._is_closed = True
        for instance in self._instances:
            instance.stop()
        await asyncio.gather(*self._lives, return_exceptions=True)


class Lease(Struct):
    """Keeps the caller's instance from being reaped while a request is on its way."""

    pool: Pool
    caller: Caller
    presented: str
    capabilities: JSONObject
    instance: Instance | None = None

    def __repr__(self) -> str:
        """Without the token."""
        return f"Lease({self.caller.key})"

    async def __aenter__(self) -> Instance:
        self.instance = await self.pool.lend(self.caller, self.presented, self.capabilities)
        return self.instance

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        assert self.instance is not None
        self.pool.take_back(self.instance, self.caller, error)
