"""Puts one policy's services and pages together, from new parts and from those that still fit."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from gateway import egress
from gateway.app import drift
from gateway.app.base import Base
from gateway.app.plan import Plan
from gateway.authserver.authority import Authority
from gateway.authserver.browsers import Browsers
from gateway.authserver.clients import Clients
from gateway.authserver.routes import routes
from gateway.console import routes as console
from gateway.endpoint import scraping
from gateway.endpoint.door import Door
from gateway.endpoint.edition import Edition
from gateway.endpoint.server_signin import ServerSignInPages
from gateway.identity.issuers import OutsideIssuer
from gateway.identity.people import People
from gateway.identity.verifier import Verifier
from gateway.pins.holds import Holds, ServerHolds
from gateway.pipeline.context import Services
from gateway.pipeline.finder import Indexer
from gateway.pipeline.metering import Meter
from gateway.policy.snapshot import Server
from gateway.upstream.access import Access, Means
from gateway.upstream.dialer import Dialer
from gateway.upstream.kinds import access_to
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.oauth.per_user import PerUser
from gateway.upstream.oauth.vault import Vault
from gateway.upstream.pool import Pool

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Wired:
    plan: Plan
    services: Services
    edition: Edition
    people: People
    meter: Meter | None
    # Closing it gives up all that this policy uses.
    stack: AsyncExitStack


async def wire(base: Base, plan: Plan, stack: AsyncExitStack) -> Wired:
    """Changes nothing that is being served, and starts no server."""
    policy, take = plan.policy, partial(base.parts.take, stack)
    keys, recorder, state = base.keys, base.recorder, base.storage.state
    stack.enter_context(base.secrets.knowing(plan.to_redact))

    addresses = policy.private_addresses
    web: egress.Web = await take("web", addresses, lambda: egress.Web(addresses))
    outside: dict[str, OutsideIssuer] = {}
    for name, issuer in policy.auth.issuers.items():
        make = partial(_running, OutsideIssuer(issuer, web), OutsideIssuer.keep_fresh)
        outside[name] = await take(("issuer", name), (issuer, web), make)
    people = People(policy, plan.secrets.auth, keys, recorder, outside)
    verifier = await asyncio.to_thread(
        Verifier, policy, plan.secrets.auth, keys, base.database, outside
    )
    await stack.enter_async_context(_running(verifier, Verifier.keep_fresh))

    indexer = Indexer(policy.search_model, state.cache / "embeddings")
    indexer = await take("indexer", policy.search_model, indexer.running)
    finder = await asyncio.to_thread(indexer.finder, policy)
    accesses = await _accesses(base, plan, web, stack)
    holds, pools = await _pools(base, plan, accesses, stack)
    services = Services(
        policy,
        keys,
        recorder,
        base.database,
        Holds(holds, base.drift.watchers),
        pools,
        base.limits,
        base.secrets.guard,
        base.notifier,
        finder,
        base.peers,
        base.pools,
        base.standing,
        base.tracer,
        base.tally,
        base.deadlines,
    )

    browsers = Browsers(policy, keys, recorder, people)
    authority = Authority(policy, Clients(policy, plan.secrets.auth, web), keys, recorder, people)
    per_user = {name: each for name, each in accesses.items() if isinstance(each, PerUser)}
    # Without a secret nobody could read the metrics, so none are kept.
    meter: Meter | None = None
    if plan.secrets.metrics:
        meter = await take("meter", (), lambda: Meter(services, state.folder / "metrics").running())
    pages = [
        *routes(authority, browsers),
        *ServerSignInPages(policy, browsers, per_user).routes,
        *console.routes(services, browsers, per_user),
        scraping.route(services, meter, plan.secrets.metrics),
    ]
    edition = Edition(services, Door(policy, verifier, recorder), pages)
    return Wired(plan, services, edition, people, meter, stack)


async def _accesses(
    base: Base, plan: Plan, web: egress.Web, stack: AsyncExitStack
) -> dict[str, Access]:
    policy, vault = plan.policy, Vault(base.recorder.transact, base.keys)
    means = Means(
        policy.public_url,
        policy.auth.issuers,
        web,
        vault,
        lambda caller: base.current.people.provider_token(caller),
    )
    accesses = {}
    for name, credentials in plan.secrets.servers.items():
        access = access_to(name, credentials, means)
        terms = (credentials.launch, means.public_url, means.issuers, web)
        make = partial(_running, access, type(access).keep_watch)
        accesses[name] = await base.parts.take(stack, ("access", name), terms, make)
    return accesses


async def _pools(
    base: Base, plan: Plan, accesses: Mapping[str, Access], stack: AsyncExitStack
) -> tuple[dict[str, ServerHolds], dict[str, Pool]]:
    # Each server has a stack of its own, since one that is slow to end must not hold up the rest.
    stacks = {name: AsyncExitStack() for name in plan.policy.servers}
    stack.push_async_callback(lambda: asyncio.gather(*(s.aclose() for s in stacks.values())))
    holds, pools, limit = {}, {}, plan.policy.limits.result_bytes
    for name, server in plan.policy.servers.items():
        # With hundreds of servers, calls need turns meanwhile.
        await asyncio.sleep(0)
        credentials, access = plan.secrets.servers[name], accesses[name]
        holds[name] = await base.parts.take(
            stacks[name],
            ("holds", name),
            drift.yardstick(server),
            partial(base.drift.holds_of, server),
        )
        pools[name] = await base.parts.take(
            stacks[name],
            ("pool", name),
            (_as_run(server), credentials.launch, credentials.secrets, limit, access, holds[name]),
            partial(
                _pool, base, Dialer(server, credentials, limit, base.http), holds[name], access
            ),
            partial(_is_confined, credentials),
        )
    return holds, pools


def _as_run(server: Server) -> Server:
    """Without what only the decision reads. Its pin is among the terms of its holds."""
    return replace(
        server,
        pin=None,
        read_only=(),
        rewrites={},
        require_rewrite=False,
        timeout=0,
        max_concurrent=0,
    )


def _is_confined(credentials: Credentials, pool: Pool) -> bool:
    return not (
        credentials.launch.is_confined and pool.reach.is_too_wide_for(credentials.protected)
    )


@asynccontextmanager
async def _pool(
    base: Base, dialer: Dialer, holds: ServerHolds, access: Access
) -> AsyncIterator[Pool]:
    pool = access.pool(dialer, holds)
    base.pools[pool.id] = pool
    try:
        yield pool
        await pool.retire(base.stopping)
    finally:
        del base.pools[pool.id]
        await pool.close()


@asynccontextmanager
async def _running(value: T, work: Callable[[T], Coroutine[Any, Any, None]]) -> AsyncIterator[T]:
    task = asyncio.create_task(work(value))
    try:
        yield value
    finally:
        task.cancel()
