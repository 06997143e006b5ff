"""What one open stream hears outside any call: list changes, resource updates, task states."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from gateway.pipeline import guarding, lists, tasks, way
from gateway.pipeline.context import Call, Host, Services
from gateway.protocol.catalog import LISTINGS, Kind
from gateway.protocol.jsonrpc import RpcError
from gateway.protocol.jsontext import JSONObject, member
from gateway.reasons import Refusal
from gateway.upstream.backoff import Backoff
from gateway.upstream.connection import Notify
from gateway.upstream.failures import UpstreamError

MOST_SUBSCRIPTIONS = 100
LIST_KINDS = (Kind.TOOL, Kind.PROMPT, Kind.RESOURCE)
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
_ACKNOWLEDGE_SECONDS = 5


def subscription(host: Host, uri: str) -> Call:
    return Call(host, "resources/subscribe", {"uri": uri}, Kind.RESOURCE, uri)


class Feed:
    """Notifies through the host's origin until it is closed."""

    def __init__(self, services: Services, host: Host, kinds: Collection[Kind]) -> None:
        self._services = services
        self._host = host
        self._lists = {kind: self._names(kind) for kind in kinds}
        self._following: dict[str, asyncio.Task[None]] = {}
        self._is_closed = False
        services.holds.watchers.add(self._on_drift)

    def close(self) -> None:
        self._is_closed = True
        self._services.holds.watchers.discard(self._on_drift)
        for key in list(self._following):
            self.unfollow(key)

    def _names(self, kind: Kind) -> list[str]:
        offers = lists.served(self._services, self._host, kind, self._host.app.offers[kind])
        return [offer.name for offer in offers]

    def _on_drift(self, server: str, kinds: set[str]) -> None:
        """A host hears of a change only when the list that it is served has changed."""
        if server not in self._host.app.servers:
            return
        is_routed = any(route.server == server for route in self._host.app.routes)
        for kind in self._lists.keys() & kinds:
            before, self._lists[kind] = self._lists[kind], self._names(kind)
            if before != self._lists[kind] or (kind is Kind.RESOURCE and is_routed):
                method = f"notifications/{LISTINGS[kind].capability}/list_changed"
                self._host.origin.notify(method, {})

    async def follow_resource(self, uri: str) -> bool:
        """Whether the server will tell of updates. Raises RpcError when the policy refuses."""
        call = subscription(self._host, uri)

        def relay(method: str, params: JSONObject) -> None:
            # A server may name a part of the resource, which the app must list too.
            named = lists.served(
                self._services, self._host, Kind.RESOURCE, [str(params.get("uri"))]
            )
            is_its_own = named and named[0].server == call.target.server
            if method == "notifications/resources/updated" and is_its_own:
                guarding.relay(self._services, call, self._host.origin.notify, method, params)

        return await self._follow(uri, call, {"resourceSubscriptions": [uri]}, relay)

    async def follow_task(self, handle: str) -> bool:
        services, host = self._services, self._host
        call = tasks.follow_up(services, host, "subscriptions/listen", {"taskId": handle})
        task_id = call.params["taskId"]

        def relay(method: str, params: JSONObject) -> None:
            is_served = lists.served(services, host, Kind.TOOL, [call.name])
            if method == "notifications/tasks" and params.get("taskId") == task_id and is_served:
                with suppress(Refusal, RpcError, UpstreamError):
                    state = guarding.clean(services, call, params)
                    host.origin.notify(method, tasks.screen(services, call, state, handle))

        return await self._follow(handle, call, {"taskIds": [task_id]}, relay)

    def unfollow(self, key: str) -> None:
        if following := self._following.pop(key, None):
            following.cancel()

    async def _follow(self, key: str, call: Call, wanted: JSONObject, relay: Notify) -> bool:
        await way.admit(self._services, call)
        if key in self._following or self._is_closed:
            return True
        granted: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def hear(method: str, params: JSONObject) -> None:
            if method != _ACKNOWLEDGED:
                relay(method, params)
            elif not granted.done():
                granted.set_result(any(map(member(params, "notifications").get, wanted)))

        self._following[key] = asyncio.create_task(self._keep_listening(call, wanted, hear))
        await asyncio.wait([granted], timeout=_ACKNOWLEDGE_SECONDS)
        # A server that is slow or down is asked until it answers.
        if granted.done() and not granted.result():
            self.unfollow(key)
        return key in self._following

    async def _keep_listening(self, call: Call, wanted: JSONObject, hear: Notify) -> None:
        backoff = Backoff()
        while True:
            try:
                async with self._services.lease(call.target.server, self._host) as instance:
                    call.tokens = instance.tokens
                    await instance.connection.listen(wanted, hear)
            except RpcError:
                hear(_ACKNOWLEDGED, {})
                return
            except UpstreamError:
                pass
            await asyncio.sleep(backoff.next())
