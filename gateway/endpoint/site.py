"""The ASGI application: routes a request, parses it once, and hands it to its era."""

import asyncio
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from gateway import telemetry
from gateway.endpoint import pages, scraping
from gateway.endpoint.door import Door
from gateway.endpoint.exchange import Exchange, HttpError
from gateway.endpoint.legacy import LegacyHosts
from gateway.endpoint.modern import ModernHosts, is_modern
from gateway.endpoint.visit import Streams, Visit
from gateway.pipeline.context import Services
from gateway.protocol import jsonrpc, jsontext
from gateway.protocol.jsonrpc import RpcError
from gateway.store.database import StoreError
from gateway.telemetry import metrics

# Probes and scrapers reach a replica by its own address.
_AT_ANY_ADDRESS = (*pages.PROBES, scraping.PATH)


class Site:
    def __init__(self, services: Services, door: Door, routes: Sequence[Route]) -> None:
        self._streams = Streams(door)
        self._services = services
        self._policy = services.policy
        self._door = door
        self._sub_path = urlsplit(services.policy.public_url).path
        self._pages = pages.router(services, routes)
        self._modern = ModernHosts(services, self._streams)
        self._legacy = LegacyHosts(services, self._streams)

    def drain(self, seconds: float) -> None:
        """Ends streams, which never finish by themselves, and gives calls this long."""
        self._streams.end_all()
        asyncio.get_running_loop().call_later(seconds, self._services.expire_calls)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        try:
            # An ingress may or may not strip the path of `public_url`.
            path: str = scope["path"]
            if self._sub_path and path.startswith(self._sub_path + "/"):
                path = self._without_sub_path(path)
            if path not in _AT_ANY_ADDRESS:
                self._door.check_address(exchange)
            if path.startswith("/mcp/"):
                await self._serve(exchange, path.removeprefix("/mcp/").removesuffix("/"))
            else:
                await self._pages({**scope, "path": path}, receive, send)
        except HttpError as error:
            await exchange.finish(error.status, jsonrpc.response(None, error.error), error.headers)
        except Exception as error:
            await _fail(exchange, None, error)
        finally:
            exchange.release()

    def _without_sub_path(self, path: str) -> str:
        # Under the sub-path /mcp, the stripped /mcp/docs must not lose its start a second time.
        is_stripped = path.removeprefix("/mcp/").removesuffix("/") in self._policy.apps
        return path if is_stripped else path.removeprefix(self._sub_path)

    async def _serve(self, exchange: Exchange, app_name: str) -> None:
        app = self._policy.apps.get(app_name)
        if app is None:
            raise HttpError(404, "There is no such app.")
        try:
            visit = Visit(exchange, app, await self._door.caller_of(exchange, app))
        except HttpError as error:
            # Counted here, since the trail tells of a flood late. Every sign-in begins without one.
            if "authorization" in exchange.headers:
                self._services.tally.add(metrics.TOKENS_REFUSED, app.name, str(error.status))
            raise
        if exchange.method != "POST":
            await self._legacy.serve_session(visit)
            return
        media_type = exchange.headers.get("content-type", "").partition(";")[0]
        if media_type.strip().lower() != "application/json":
            raise HttpError(415, "Send Content-Type: application/json.")
        if not exchange.wants_json and not exchange.can_stream:
            raise HttpError(406, "Accept application/json or text/event-stream.")
        try:
            value = jsontext.parse(await exchange.body(self._policy.limits.request_bytes))
        except ValueError as error:
            malformed = RpcError(
                jsonrpc.PARSE_ERROR, f"The body is not strict JSON: {error!s:.200}"
            )
            await exchange.finish(400, jsonrpc.response(None, malformed))
            return
        era = self._modern if is_modern(value, exchange.headers) else self._legacy
        try:
            await era.serve(visit, value)
        except RpcError as error:
            await exchange.finish(400, jsonrpc.response(jsonrpc.id_of(value), error))
        except StoreError as error:
            await _fail(exchange, jsonrpc.id_of(value), error)


async def _fail(exchange: Exchange, id_: jsonrpc.RequestId | None, error: Exception) -> None:
    telemetry.error("request_failed", error)
    failure = RpcError(jsonrpc.INTERNAL_ERROR, "The gateway failed. Try again later.")
    await exchange.finish(
        503 if isinstance(error, StoreError) else 500, jsonrpc.response(id_, failure)
    )
