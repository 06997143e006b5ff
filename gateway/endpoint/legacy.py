"""Hosts of the handshake revisions: sessions, batches, and questions sent as requests."""

import asyncio
from contextlib import closing
from functools import partial
from typing import Any

from msgspec.structs import replace

from gateway.audit.recorder import Recorder
from gateway.endpoint import legacy_tasks, outages
from gateway.endpoint.exchange import HttpError
from gateway.endpoint.live import Live, Stream
from gateway.endpoint.sessions import HEADER, Sessions
from gateway.endpoint.streams import Streams
from gateway.endpoint.visit import Visit
from gateway.pipeline import feed, lists, methods, way
from gateway.pipeline.context import Host
from gateway.protocol import downgrade, jsonrpc, jsontext, mirrors, questions, revisions
from gateway.protocol.jsonrpc import Request, Response, RpcError
from gateway.protocol.jsontext import JSONObject, member, without
from gateway.replicas.peers import Peers
from gateway.sessions.store import Session
from gateway.store.database import StoreError
from gateway.upstream.connection import Origin

_LARGEST_BATCH = 100
_LARGEST_CAPABILITIES = 16_384
_LOOK_SECONDS = 0.05


class LegacyHosts:
    def __init__(self, recorder: Recorder, peers: Peers, streams: Streams) -> None:
        self._streams = streams
        self._sessions = Sessions(recorder, peers)
        self._tasks = legacy_tasks.LegacyTasks(peers)

    async def serve(self, visit: Visit, value: Any) -> None:
        """Raises RpcError for a request that is malformed as a whole."""
        exchange = visit.exchange
        if isinstance(value, list):
            reply: Any = await self._batch(visit, value) or None
        else:
            message = jsonrpc.read(value)
            if isinstance(message, Request) and message.method == "initialize":
                await self._initialize(visit, message)
                return
            if not isinstance(message, Response):
                mirrors.check_routing(
                    exchange.headers, message.method, message.params, is_optional=True
                )
            live = await self._session_of(visit)
            exchange.watch()
            reply = await self._handle(visit, live, message)
        await exchange.finish(202 if reply is None else 200, reply)

    async def serve_session(self, visit: Visit) -> None:
        """GET opens the session's stream, and DELETE ends the session."""
        exchange = visit.exchange
        if exchange.method not in ("GET", "DELETE") or HEADER not in exchange.headers:
            raise HttpError(405, "Send MCP messages with POST.", [(b"allow", b"POST")])
        live = await self._session_of(visit)
        if exchange.method == "DELETE":
            await self._sessions.end(live)
        elif exchange.can_stream:
            await self._stream(visit, live)
        else:
            raise HttpError(406, "Accept text/event-stream.")
        await exchange.finish(200)

    async def _session_of(self, visit: Visit) -> Live:
        stated = visit.exchange.headers.get("mcp-protocol-version")
        if stated is not None and stated not in revisions.LEGACY_HOSTS:
            supported = ", ".join((revisions.MODERN, *revisions.LEGACY_HOSTS))
            raise HttpError(400, f"MCP-Protocol-Version must be one of {supported}.")
        return await self._sessions.of(visit)

    async def _initialize(self, visit: Visit, request: Request) -> None:
        wanted = methods.text(request.params, "protocolVersion")
        revision = wanted if wanted in revisions.LEGACY_HOSTS else revisions.NEWEST_LEGACY
        # Tasks of the extension's kind do not exist in these revisions.
        capabilities = dict(member(request.params, "capabilities"))
        if revisions.TASKS in (extensions := member(capabilities, "extensions")):
            capabilities["extensions"] = without(extensions, frozenset({revisions.TASKS}))
        if len(jsontext.encode(capabilities)) > _LARGEST_CAPABILITIES:
            raise RpcError(jsonrpc.INVALID_PARAMS, "`capabilities` is larger than 16 KiB.")
        has_tasks = legacy_tasks.are_offered(visit.app, revision)
        live = await self._sessions.begin(visit, revision, capabilities, has_tasks)
        described = lists.describe(visit.services, _host(visit, live), "initialize")
        described["capabilities"] |= legacy_tasks.CAPABILITY if has_tasks else {}
        result = {"protocolVersion": revision, "serverInfo": revisions.IDENTITY, **described}
        headers = [(HEADER.encode(), live.stored.id.encode())]
        await visit.exchange.finish(200, jsonrpc.response(request.id, result), headers)

    async def _batch(self, visit: Visit, values: list[Any]) -> list[JSONObject]:
        if any(name.startswith(("mcp-method", "mcp-name")) for name in visit.exchange.headers):
            raise RpcError(jsonrpc.HEADER_MISMATCH, "No header can mirror a batch.")
        live = await self._session_of(visit)
        if live.stored.revision != revisions.WITH_BATCHES:
            raise RpcError(jsonrpc.INVALID_REQUEST, "This revision has no batches.")
        if not 0 < len(values) <= _LARGEST_BATCH:
            raise RpcError(jsonrpc.INVALID_REQUEST, f"A batch has 1 to {_LARGEST_BATCH} members.")

        async def handle(value: Any) -> JSONObject | None:
            try:
                return await self._handle(visit, live, jsonrpc.read(value))
            except RpcError as error:
                return jsonrpc.response(jsonrpc.id_of(value), error)
            # Raised, these would end the request while its other members ran on, unanswered.
            except HttpError as error:
                return jsonrpc.response(jsonrpc.id_of(value), error.error)
            except StoreError:
                return jsonrpc.response(jsonrpc.id_of(value), outages.error().error)

        visit.exchange.watch()
        return [reply for reply in await asyncio.gather(*map(handle, values)) if reply]

    async def _handle(
        self, visit: Visit, live: Live, message: jsonrpc.Message
    ) -> JSONObject | None:
        if isinstance(message, Request):
            return await self._answer(visit, live, message)
        if isinstance(message, Response):
            await self._sessions.take_answer(live, message)
        elif message.method == "notifications/cancelled":
            id_ = message.params.get("requestId")
            if jsonrpc.is_id(id_):
                self._sessions.cancel(live, id_)
        return None

    async def _answer(self, visit: Visit, live: Live, request: Request) -> JSONObject | None:
        """None for a cancelled request, which gets no reply. A disconnect cancels nothing here."""
        this = asyncio.current_task()
        assert this is not None
        if live.calls.setdefault(request.id, this) is not this:
            raise RpcError(jsonrpc.INVALID_REQUEST, "A request with this id is still running.")
        try:
            result = await self._result(visit, live, request)
        except asyncio.CancelledError:
            if live.calls.get(request.id) is this:
                raise
            this.uncancel()
            if visit.exchange.can_stream:
                visit.exchange.open_stream()
            return None
        except RpcError as error:
            return jsonrpc.response(request.id, downgrade.error(request.method, error))
        finally:
            if live.calls.get(request.id) is this:
                del live.calls[request.id]
        return jsonrpc.response(request.id, result)

    async def _result(self, visit: Visit, live: Live, request: Request) -> JSONObject:
        method, session = request.method, live.stored
        params = without(revisions.strip_hop(request.params), questions.ROUND_PARAMS)
        host = _host(visit, live, revisions.progress_token(request.params))
        if method == "ping":
            return {}
        if method == "logging/setLevel":
            if params.get("level") not in revisions.LOG_LEVELS:
                raise RpcError(jsonrpc.INVALID_PARAMS, "There is no such log level.")
            await self._sessions.change(live, lambda s: replace(s, log_level=params["level"]))
        elif method == "resources/subscribe":
            await self._subscribe(visit, host, live, methods.text(params, "uri"))
        elif method == "resources/unsubscribe":
            await self._sessions.change(live, partial(_without, methods.text(params, "uri")))
        elif session.has_tasks and legacy_tasks.concerns(visit.app, method, params):
            return await self._tasks.serve(visit, live, host, method, params)
        else:
            result = await methods.serve(visit.services, host, method, params)
            return downgrade.result(session.revision, method, result)
        return {}

    async def _subscribe(self, visit: Visit, host: Host, live: Live, uri: str) -> None:
        if len(live.stored.subscriptions) >= feed.MOST_SUBSCRIPTIONS:
            message = f"A session has at most {feed.MOST_SUBSCRIPTIONS} subscriptions."
            raise RpcError(jsonrpc.INVALID_PARAMS, message)
        # The stream's feed decides, and it takes a moment to move on to a new policy.
        while live.stream is not None and live.stream.feed.services.is_superseded:
            await asyncio.sleep(_LOOK_SECONDS)
        if live.stream is None:
            await way.admit(visit.services, feed.subscription(host, uri))
        if live.stream is not None and not await live.stream.feed.follow_resource(uri):
            raise RpcError(jsonrpc.METHOD_NOT_FOUND, "The server sends no updates of this.")
        await self._sessions.change(live, partial(_with, uri))

    async def _stream(self, visit: Visit, live: Live) -> None:
        """A session has one such stream, so a new one replaces the old, on any replica."""
        await self._sessions.claim_stream(live)
        if live.stream is not None:
            live.stream.over.set()
        with closing(feed.Feed(visit.services, _host(visit, live), feed.LIST_KINDS)) as source:
            stream = live.stream = Stream(visit.exchange, source, asyncio.Event())
            try:
                await source.restore(live.stored.subscriptions)
                visit.exchange.open_stream()
                await self._streams.hold(visit, source, stream.over)
            finally:
                if live.stream is stream:
                    live.stream = None


def _with(uri: str, session: Session) -> Session:
    return replace(session, subscriptions=sorted({*session.subscriptions, uri}))


def _without(uri: str, session: Session) -> Session:
    return replace(session, subscriptions=[each for each in session.subscriptions if each != uri])


def _host(visit: Visit, live: Live, progress_token: jsonrpc.RequestId | None = None) -> Host:
    session, send = live.stored, partial(live.send, preferred=visit.exchange)

    def notify(method: str, params: JSONObject) -> None:
        send(jsonrpc.notification(method, params))

    origin = Origin(
        session.caller,
        session.id,
        session.capabilities,
        notify,
        session.log_level,
        progress_token,
        waits_for_tasks=True,
    )
    return visit.host(origin, ask=partial(live.ask, send=send))
