"""One policy after another: build, warm, record, swap, and let the last one finish its calls."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress

from gateway import __version__, telemetry
from gateway.app import heap
from gateway.app.base import Base, Secrets
from gateway.app.plan import Plan
from gateway.app.wiring import Wired, wire
from gateway.audit import upkeep
from gateway.audit.records import Record
from gateway.audit.trail import Ledger
from gateway.endpoint.site import Site
from gateway.exposure import store as exposure
from gateway.protocol.jsontext import JSONObject
from gateway.rates import store as rates
from gateway.store.database import StoreError
from gateway.upstream.pool import Pool

# A new policy waits this long for the servers that it has changed, so that no call has to.
_WARM_SECONDS = 5
_LOOK_SECONDS = 0.1
_RETRY_SECONDS = 1
_PRUNE_SECONDS = 3600


class Editions:
    site: Site

    def __init__(self, base: Base) -> None:
        self.base = base
        self._living: list[Wired] = []
        self._retiring: set[asyncio.Task[None]] = set()
        self._upkeep = ExitStack()

    async def install(self, plan: Plan) -> None:
        """Either all of it is served from now on, or this raises and nothing has changed."""
        base, is_first = self.base, not self._living
        if plan.storage != base.storage:
            # First and for good, since the old password may work no longer.
            await asyncio.to_thread(plan.storage.take_over, base.database, base.keys)
            base.storage = plan.storage
        async with AsyncExitStack() as undo:
            undo.push_async_callback(asyncio.to_thread, heap.take_apart, plan.policy)
            wired = await wire(base, plan, await undo.enter_async_context(AsyncExitStack()))
            if not is_first:
                fresh = set(_needed(wired)) - set(base.current.services.pools.values())
                with suppress(TimeoutError):
                    async with asyncio.timeout(_WARM_SECONDS):
                        await asyncio.gather(*(pool.until_warm() for pool in fresh))
            await base.recorder.commit(_loaded(plan))
            undo.pop_all()
        self._swap(wired)

    def _swap(self, wired: Wired) -> None:
        """No request can come between these steps."""
        base, plan = self.base, wired.plan
        if self._living:
            self._retiring.add(task := asyncio.create_task(self._retire(base.current)))
            task.add_done_callback(self._retiring.discard)
            self.site.edition = wired.edition
        else:
            self.site = Site(wired.edition)
        base.current = wired
        self._living.append(wired)
        base.standing.policy, base.recorder.trail.policy = plan.policy, plan.policy.version
        base.limits.adopt(plan.policy)
        base.notifier.adopt(plan.secrets.sinks)
        self._upkeep.close()
        self._upkeep.enter_context(
            upkeep.attending(base.recorder, base.database, plan.policy, plan.secrets.streams)
        )
        self._conceal_arguments()
        for name, pool in wired.services.pools.items():
            pool.reach.protected = plan.secrets.servers[name].protected
        for pool in _needed(wired):
            pool.warm_up()
        if wired.meter is not None:
            wired.meter.adopt(wired.services)

    def _conceal_arguments(self) -> None:
        apps = (app for wired in self._living for app in wired.plan.policy.apps.values())
        self.base.recorder.trail.hashed_apps = {app.name for app in apps if app.hashes_arguments}

    async def _retire(self, wired: Wired) -> None:
        stopping = self.base.stopping
        while wired.edition.guests and not stopping.is_set():
            await asyncio.sleep(_LOOK_SECONDS)
        # Its secrets stay known until its last record has been redacted. Records go in order.
        last = Record(kind="policy", policy=wired.plan.policy.version, detail={"event": "retired"})
        while not stopping.is_set():
            with suppress(StoreError):
                await self.base.recorder.commit(last)
                break
            await asyncio.sleep(_RETRY_SECONDS)
        if not stopping.is_set():
            self._living.remove(wired)
            self._conceal_arguments()
            # Starlette's router refers to itself, and would keep all that its pages do.
            wired.edition.pages.routes.clear()
            await asyncio.to_thread(heap.take_apart, wired.plan.policy)
        # A replaced server may linger for minutes, and must not keep the rest.
        stack = wired.stack
        del wired
        await stack.aclose()

    async def prune(self) -> None:
        def forget(ledger: Ledger) -> None:
            exposure.prune(ledger.connection, self.base.current.plan.policy.longest_window)
            rates.prune(ledger.connection)

        while True:
            with suppress(StoreError):
                await self.base.recorder.transact(forget)
            await asyncio.sleep(_PRUNE_SECONDS)

    async def close(self) -> None:
        self.base.secrets.freeze()
        self.base.stopping.set()
        self._upkeep.close()
        await asyncio.gather(self.base.current.stack.aclose(), *self._retiring)


@asynccontextmanager
async def running(first: Plan, secrets: Secrets) -> AsyncIterator[Editions]:
    async with AsyncExitStack() as stack:
        editions = Editions(base := Base(first, secrets, stack))
        await stack.enter_async_context(base.peers.enrolled())
        await editions.install(first)
        stack.push_async_callback(editions.close)
        stack.callback(asyncio.create_task(editions.prune()).cancel)
        yield editions


def _needed(wired: Wired) -> list[Pool]:
    names = {server for app in wired.plan.policy.apps.values() for server in app.servers}
    return [wired.services.pools[name] for name in names]


def _loaded(plan: Plan) -> Record:
    policy = plan.policy
    for problem in plan.warnings:
        telemetry.warning("policy_warning", place=str(problem.place), message=problem.message)
    detail: JSONObject = {"event": "loaded", "version": __version__, "apps": list(policy.apps)}
    if waived := {n: s.waiver for n, s in policy.servers.items() if s.waiver}:
        detail["unsandboxed"] = waived
        telemetry.warning("unsandboxed", servers=waived)
    return Record(kind="policy", policy=policy.version, detail=detail)
