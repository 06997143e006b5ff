"""One server's processes or sessions: one for each caller, and a spare that is already warm.

A legacy server hears only once what its client can answer. So it has one for each kind of host
that the caller uses, and the spare is made for the kind that came last.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from gateway.pins.holds import ServerHolds
from gateway.policy.callers import Caller
from gateway.protocol import questions
from gateway.protocol.jsontext import JSONObject, encode
from gateway.upstream.backoff import Backoff
from gateway.upstream.dialer import Dialer
from gateway.upstream.failures import NotSent, Stale, UpstreamError
from gateway.upstream.instance import Instance, Owner

# How long a server that a reload has replaced may go on for its questions and tasks.
_LINGER_SECONDS = 900
_LOOK_SECONDS = 0.2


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
        self._dialer = dialer if self.server.shared else dialer.declaring(self._answerable({}))
        self._is_legacy: bool | None = None
        self._holds = holds
        self._owned: dict[Owner, Instance] = {}
        # Belongs to no caller. A shared or stateless server is served by this one alone.
        self._spare: Instance | None = None
        self._lives: set[asyncio.Task[None]] = set()
        self._restart: asyncio.TimerHandle | None = None
        self._backoff = Backoff()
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

    @asynccontextmanager
    async def lease(
        self, caller: Caller, presented: str, capabilities: JSONObject
    ) -> AsyncIterator[Instance]:
        """Keeps the caller's instance from being reaped while a request is on its way."""
        instance = await self._instance_for(caller, presented, capabilities)
        instance.leases += 1
        try:
            await instance.ready()
            yield instance
        finally:
            instance.leases -= 1
            instance.last_used = time.monotonic()

    async def _instance_for(
        self, caller: Caller, presented: str, capabilities: JSONObject
    ) -> Instance:
        if self.server.shared:
            return self._standing()
        if self._is_legacy is None or (self.server.launch.url and not self._owned):
            spare = self._standing()
            try:
                await spare.ready()
            except Stale:
                # A caller who woke first may have replaced it with one for their kind of host.
                if not self._owned:
                    raise
            self._is_legacy = spare.connection.parks_calls
            if spare.connection.is_stateless:
                return spare
        answerable = self._answerable(capabilities if self._is_legacy else {})
        owner = (caller.key, encode(answerable))
        return self._owned.get(owner) or self._assign(owner, answerable)

    def _answerable(self, capabilities: JSONObject) -> JSONObject:
        return questions.answerable(self.server.may_ask, capabilities)

    def _assign(self, owner: Owner, answerable: JSONObject) -> Instance:
        if self._dialer.declared != answerable:
            self._dialer = self._dialer.declaring(answerable)
            if self._spare is not None:
                self._spare.stop()
        instance = self._owned[owner] = self._standing()
        instance.owner, self._spare = owner, None
        self.warm_up()
        return instance

    def _standing(self) -> Instance:
        if self._spare is None:
            self._spare = self._start(self._dialer)
        return self._spare

    def _start(self, dialer: Dialer) -> Instance:
        if self._is_closed:
            raise NotSent("It has been stopped, or replaced by a new policy.")
        if len(self._owned) >= self.server.max_instances:
            self._longest_idle().stop()
        instance = Instance(dialer, self._holds, self._on_end)
        self._lives.add(instance.life)
        instance.life.add_done_callback(self._lives.discard)
        return instance

    def _longest_idle(self) -> Instance:
        idle = [instance for instance in self._owned.values() if instance.is_idle]
        if not idle:
            raise NotSent(f"All its {self.server.max_instances} `max_instances` are in use.")
        return min(idle, key=lambda instance: instance.last_used)

    def warm_up(self) -> None:
        if not self._is_closed and len(self._owned) < self.server.max_instances:
            self._standing()

    async def until_warm(self) -> None:
        """Returns once the spare has started, or has failed to."""
        self.warm_up()
        if self._spare is not None:
            with suppress(UpstreamError):
                await self._spare.ready()

    def _on_end(self, instance: Instance) -> None:
        self._fault = instance.fault or (None if instance.has_started else self._fault)
        if instance is self._spare:
            self._spare = None
        elif instance.owner is not None:
            del self._owned[instance.owner]
        if instance.drifted:
            # The others were compared before the change, and must not be trusted past it.
            for other in self._instances:
                other.doubt(instance.drifted)
        # A call always tries at once. Only restarts that nobody waits for back off.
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
