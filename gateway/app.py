"""Wires the parts together, and serves until told to stop."""

import asyncio
import gc
import signal
import socket
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial

import uvicorn

from gateway import __version__, egress, telemetry
from gateway.audit import upkeep
from gateway.audit.recorder import Recorder
from gateway.audit.records import Record
from gateway.audit.trail import Trail
from gateway.authserver.authority import Authority
from gateway.authserver.browsers import Browsers
from gateway.authserver.clients import Clients
from gateway.authserver.routes import routes
from gateway.config.auth import AuthSecrets
from gateway.config.credentials import Credentials
from gateway.config.loader import Loaded
from gateway.config.notify import Sink
from gateway.config.streams import Stream
from gateway.console import routes as console
from gateway.endpoint import scraping
from gateway.endpoint.connections import ConnectionPages
from gateway.endpoint.door import Door
from gateway.endpoint.site import Site
from gateway.exposure import store as exposure
from gateway.identity.issuers import OutsideIssuer
from gateway.identity.people import People
from gateway.identity.verifier import Verifier
from gateway.notifier import Event, Notifier
from gateway.pins import worddiff
from gateway.pins.changes import Change
from gateway.pins.holds import Holds
from gateway.pipeline.context import Services
from gateway.pipeline.finder import Finder
from gateway.pipeline.limits import Limits
from gateway.policy.snapshot import Policy
from gateway.protocol.jsontext import JSONObject
from gateway.redaction import Redactor
from gateway.scanning.guard import Guard
from gateway.storage import Storage
from gateway.store.database import StoreError
from gateway.telemetry import tracing
from gateway.upstream.dialer import Dialer
from gateway.upstream.oauth.grant import Means, PersonalGrant
from gateway.upstream.oauth.grants import grant_of
from gateway.upstream.oauth.per_user import PerUser
from gateway.upstream.oauth.pool import pool_for
from gateway.upstream.oauth.vault import Vault

# With the two that follow, within the ten seconds that Docker allows.
_DRAIN_SECONDS = 7
# Longer than the idle time of common load balancers, so that they close a connection first.
_KEEP_IDLE_SECONDS = 75
_PRUNE_SECONDS = 3600
_LONGEST_RECORDED_DIFF = 20_000


@asynccontextmanager
async def running(
    policy: Policy,
    credentials: Mapping[str, Credentials],
    secrets: AuthSecrets,
    storage: Storage,
    sinks: Sequence[Sink] = (),
    metrics_secret: str | None = None,
    streams: Sequence[Stream] = (),
) -> AsyncIterator[Site]:
    own = [*_secrets(credentials, secrets, sinks, metrics_secret, streams), *storage.secrets]
    state = storage.state
    redactor = Redactor(own)
    async with AsyncExitStack() as stack:
        tracer = stack.enter_context(tracing.tracer())
        database, keys = storage.open()
        stack.callback(database.close)
        finder = Finder(policy, state.cache / "embeddings")
        stack.callback(finder.close)
        recorder = Recorder(Trail(database, keys, redactor, policy.version), exposure.admit)
        loaded: JSONObject = {"event": "loaded", "version": __version__, "apps": list(policy.apps)}
        if waived := {n: s.launch.waiver for n, s in policy.servers.items() if s.launch.waiver}:
            loaded["unsandboxed"] = waived
            telemetry.warning("unsandboxed", servers=waived)
        await recorder.commit(Record(kind="policy", detail=loaded))
        stack.push_async_callback(upkeep.deliver_last, database, streams)
        stack.push_async_callback(recorder.close)
        web = await stack.enter_async_context(egress.Web(policy.private_addresses))
        http = web.session
        outside = {name: OutsideIssuer(issuer, web) for name, issuer in policy.auth.issuers.items()}
        people = People(policy, secrets, keys, recorder, outside)
        browsers = Browsers(policy, keys, recorder, people)

        means = Means(policy, web, Vault(recorder.transact, keys), people.provider_token)
        grants = {name: grant_of(name, credentials[name], means) for name in policy.servers}
        for grant in grants.values():
            if isinstance(grant, PersonalGrant):
                stack.callback(asyncio.create_task(grant.keep_watch()).cancel)
        per_user = {name: grant for name, grant in grants.items() if isinstance(grant, PerUser)}

        notifier = Notifier(sinks, http)
        stack.callback(asyncio.create_task(notifier.run()).cancel)
        stack.callback(asyncio.create_task(_prune(recorder, policy)).cancel)
        holds = Holds(partial(_record_drift, recorder, notifier))
        pools = {
            name: pool_for(
                Dialer(server, credentials[name], policy.limits.result_bytes, http),
                holds,
                grants[name],
            )
            for name, server in policy.servers.items()
        }
        stack.push_async_callback(lambda: asyncio.gather(*(p.close() for p in pools.values())))
        for name in {server for app in policy.apps.values() for server in app.servers}:
            pools[name].warm_up()

        verifier = Verifier(policy, secrets, keys, database, outside)
        stack.callback(asyncio.create_task(verifier.keep_fresh()).cancel)
        authority = Authority(policy, Clients(policy, secrets, web), keys, recorder, people)
        stack.enter_context(upkeep.attending(recorder, database, policy, streams))
        services = Services(
            policy,
            keys,
            recorder,
            database,
            holds,
            pools,
            Limits(policy),
            Guard(own),
            notifier,
            finder,
            tracer,
        )
        pages = [*routes(authority, browsers), *ConnectionPages(policy, browsers, per_user).routes]
        pages += console.routes(services, browsers, authority.clients, per_user)
        metrics = scraping.route(services, metrics_secret, state.folder / "metrics")
        pages.append(await stack.enter_async_context(metrics))
        yield Site(services, Door(policy, verifier, recorder), pages)


def _secrets(
    credentials: Mapping[str, Credentials],
    auth: AuthSecrets,
    sinks: Sequence[Sink],
    metrics_secret: str | None,
    streams: Sequence[Stream],
) -> list[str]:
    return [
        *(secret for each in credentials.values() for secret in each.secrets),
        *(value for path, value in auth.values.items() if path[-1] != "public_key"),
        *(text for sink in sinks for text in (sink.url, sink.secret) if text),
        *filter(None, [metrics_secret]),
        *(secret for stream in streams for secret in stream.secrets),
    ]


async def _prune(recorder: Recorder, policy: Policy) -> None:
    while True:
        with suppress(StoreError):
            await recorder.transact(
                lambda led: exposure.prune(led.connection, policy.longest_window)
            )
        await asyncio.sleep(_PRUNE_SECONDS)


def _record_drift(
    recorder: Recorder, notifier: Notifier, server: str, kind: str, name: str, change: Change | None
) -> None:
    detail = {"kind": kind, "change": change.verb if change else "restored"}
    record = Record(kind="drift", server=server, tool=name, detail=detail)
    telemetry.warning("drift", id=record.id, server=server, name=name, **detail)
    if change is not None:
        summary = f"{server} differs from its pin: {change.verb} {kind} {name}"
        notifier.announce(
            Event("drift", record.id, summary, {"server": server, "name": name, **detail})
        )
        detail["diff"] = worddiff.plain(change)[:_LONGEST_RECORDED_DIFF]
    recorder.note(record)


class _Server(uvicorn.Server):
    site: Site

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn's own raises the signal again, which would end the process before its clean-up.
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self.handle_exit, number, None)
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.site.drain(_DRAIN_SECONDS)
        await super().shutdown(sockets)


async def serve(
    loaded: Loaded,
    credentials: Mapping[str, Credentials],
    storage: Storage,
    listener: socket.socket,
) -> None:
    policy, secrets, sinks = loaded.policy, loaded.auth_secrets(), loaded.sinks()
    metrics_secret, streams = loaded.metrics_secret(), loaded.audit_streams()
    own = _secrets(credentials, secrets, sinks, metrics_secret, streams)
    telemetry.start_logging(Redactor([*own, *tracing.secrets()]))
    for problem in loaded.warnings:
        telemetry.warning("policy_warning", place=str(problem.place), message=problem.message)
    async with running(
        policy, credentials, secrets, storage, sinks, metrics_secret, streams
    ) as site:
        server = _Server(
            uvicorn.Config(
                site,
                http="httptools",
                ws="none",
                interface="asgi3",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=_KEEP_IDLE_SECONDS,
                timeout_graceful_shutdown=_DRAIN_SECONDS + 2,
            )
        )
        server.site = site
        # What exists by now lasts. A call's own objects are freed by counting, so collect rarely.
        gc.freeze()
        gc.set_threshold(20_000)
        urls = [app.url for app in policy.apps.values()]
        telemetry.info("serving", policy=policy.version, apps=urls)
        await server.serve([listener])
    telemetry.info("stopped")
