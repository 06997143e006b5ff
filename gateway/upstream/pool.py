"""One server's processes or sessions: one for each caller, and a spare that is already warm.

A legacy server hears only once what its client can answer. So it has one for each kind of host
that the caller uses, and the spare is made for the kind that came last.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from gateway.pins.holds import Holds
from gateway.policy.callers import Caller
from gateway.protocol import questions
from gateway.protocol.jsontext import JSONObject, encode
from gateway.upstream.backoff import Backoff
from gateway.upstream.dialer import Dialer
from gateway.upstream.failures import NotSent, Stale
from gateway.upstream.instance import Instance, Owner


class Health(NamedTuple):
    # Processes or sessions that are ready for calls.
    instances: int
    # With none of those: why the last one failed. Without either, nobody has needed it yet.
    fault: str | None


class Pool:
    def __init__(self, dialer: Dialer, holds: Holds) -> None:
        self.server = dialer.server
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
        ready = sum(each.has_started for each in (*self._owned.values(), self._spare) if each)
        return Health(ready, None if ready else self._fault)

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
            raise NotSent("The gateway is shutting down.")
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

    def _on_end(self, instance: Instance) -> None:
        self._fault = instance.fault or (None if instance.has_started else self._fault)
        if instance is self._spare:
            self._spare = None
        elif instance.owner is not None:
            del self._owned[instance.owner]
        if instance.drifted:
            # The others were compared before the change, and must not be trusted past it.
            for other in filter(None, (*self._owned.values(), self._spare)):
                other.doubt(instance.drifted)
        # A call always tries at once. Only restarts that nobody waits for back off.
        if self._restart is not None:
            self._restart.cancel()
        delay = 0 if instance.has_started and instance.owner else self._backoff.next()
        self._restart = asyncio.get_running_loop().call_later(delay, self.warm_up)

    async def close(self) -> None:
        self._is_closed = True
        for instance in [*self._owned.values(), self._spare]:
            if instance is not None:
                instance.stop()
        await asyncio.gather(*self._lives, return_exceptions=True)
