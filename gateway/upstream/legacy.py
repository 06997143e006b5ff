"""A server of a handshake revision, made to look like a modern one."""

import asyncio
from collections import Counter
from contextlib import suppress

from gateway.policy.snapshot import Offer
from gateway.protocol import jsonrpc, questions, revisions
from gateway.protocol.jsonrpc import Notification, Request, RpcError
from gateway.protocol.jsontext import JSONObject, member, without
from gateway.upstream import parking
from gateway.upstream.channels.base import Channel
from gateway.upstream.connection import Connection, Flight, Notify, Origin
from gateway.upstream.failures import NoAnswer, NotSent, UpstreamError

_SET_LEVEL_SECONDS = 0.5


class LegacyConnection(Connection):
    parks_calls = True

    def __init__(self, channel: Channel, standing_capabilities: JSONObject) -> None:
        super().__init__(channel, standing_capabilities)
        self._lot = parking.Lot(self._answer)
        self._log_level: str | None = None
        self._listeners: dict[Notify, list[str]] = {}
        self._subscribers: Counter[str] = Counter()

    async def handshake(self, capabilities: JSONObject) -> None:
        self.description = await self.ask(
            "initialize",
            {
                "protocolVersion": revisions.NEWEST_LEGACY,
                "capabilities": capabilities,
                "clientInfo": revisions.IDENTITY,
            },
        )
        revision = self.description.get("protocolVersion")
        if revision not in revisions.LEGACY_SERVERS:
            raise NotSent(f"It speaks the unknown revision {str(revision)[:20]}.")
        self.channel.handshake_done(str(revision))
        await self.channel.post({"jsonrpc": "2.0", "method": "notifications/initialized"})

    async def ask(self, method: str, params: JSONObject, tag: object = None) -> JSONObject:
        message = jsonrpc.request(next(self.channel.ids), method, params)
        return await self._exchange(message, {}, tag)

    @property
    def is_busy(self) -> bool:
        return super().is_busy or self._lot.is_occupied

    async def call(
        self, method: str, params: JSONObject, origin: Origin, offer: Offer
    ) -> JSONObject:
        state, answers = params.get("requestState"), member(params, "inputResponses")
        if state == parking.VISIT_FIRST:
            parking.require_consent(answers)
        elif state is not None:
            return await self._lot.resume(state, answers, origin)
        await self._lower_log_level(origin.log_level)
        flight = Flight(next(self.channel.ids), origin)
        work = self._fly(flight, method, without(params, questions.ROUND_PARAMS), offer)
        if origin.capabilities.keys().isdisjoint(questions.CAPABILITY_OF.values()):
            return await work
        return await self._lot.attend(flight, work)

    def abandon(self, state: str | None) -> None:
        self._lot.abandon(state)

    async def until_moot(self, state: str) -> None:
        await self._lot.until_moot(state)

    async def _fly(
        self, flight: Flight, method: str, params: JSONObject, offer: Offer
    ) -> JSONObject:
        if flight.origin.progress_token is not None:
            params = revisions.with_meta(params, {revisions.PROGRESS_TOKEN: flight.id})
        is_required = member(offer.definition, "execution").get("taskSupport") == "required"
        as_task = is_required and self.offers("tasks")
        message = jsonrpc.request(flight.id, method, {**params, "task": {}} if as_task else params)
        return await self._flying(flight, self._see_through(flight, message, as_task))

    async def _see_through(self, flight: Flight, message: JSONObject, as_task: bool) -> JSONObject:
        try:
            result = await self._exchange(message, {}, flight)
        except RpcError as error:
            if flight.lacks and error.code == jsonrpc.METHOD_NOT_FOUND:
                # It gave up with the very error that its question got.
                raise questions.undeclared(flight.lacks) from None
            return parking.visits_demanded_by(error, flight.origin)
        if as_task and "taskId" in (task := member(result, "task")):
            result = await self._await_task(task["taskId"], flight)
        # Here `resultType` is no protocol field, and must not be mistaken for one above.
        return {**result, "resultType": "complete"}

    async def _await_task(self, task_id: str, flight: Flight) -> JSONObject:
        """Runs a 2025-11-25 task to its end, so that to hosts it is an ordinary call."""
        try:
            return await self.ask("tasks/result", {"taskId": task_id}, flight)
        except NotSent as error:
            raise NoAnswer(f"Its task began, but the result is out of reach. {error}") from None
        except asyncio.CancelledError:
            self._tell("tasks/cancel", {"taskId": task_id})
            raise

    def _tell(self, method: str, params: JSONObject) -> None:
        """A request whose answer nobody waits for."""
        self.channel.post_soon(jsonrpc.request(next(self.channel.ids), method, params))

    async def _lower_log_level(self, level: str | None) -> None:
        """The server has one level for all: the lowest that a host has wanted."""
        levels = revisions.LOG_LEVELS
        if level is None or not self.offers("logging"):
            return
        if self._log_level is None or levels.index(level) < levels.index(self._log_level):
            self._log_level = level
            with suppress(RpcError, UpstreamError, TimeoutError):
                async with asyncio.timeout(_SET_LEVEL_SECONDS):
                    await self.ask("logging/setLevel", {"level": level})

    def _on_request(self, request: Request, flight: Flight | None) -> None:
        if request.method == "ping":
            self._answer(request, {})
            return
        suspects = self._suspects(flight)
        if self._lot.pose(request, suspects):
            return
        why = "No host that is allowed and able to answer this is waiting for a call."
        if flight is None and self._has_many_callers:
            why = "Callers share this process, and the question does not say whose it is."
        self._answer(request, RpcError(jsonrpc.METHOD_NOT_FOUND, why))
        question = parking.as_input(request.method, request.params)
        if len(suspects) == 1 and questions.can_answer(self._standing_capabilities, question):
            suspects[0].lacks = questions.required_capability(question)

    def _answer(self, request: Request, outcome: JSONObject | RpcError) -> None:
        """The answer to a task's question names that task."""
        task = member(request.params, "_meta").get(revisions.RELATED_TASK)
        if task is not None and isinstance(outcome, dict):
            outcome = revisions.with_meta(outcome, {revisions.RELATED_TASK: task})
        super()._answer(request, outcome)

    def _on_notification(self, notification: Notification, tag: object) -> None:
        method, params = notification.method, notification.params
        if method == "notifications/cancelled":
            self._lot.withdraw(params.get("requestId"))
        elif method == "notifications/resources/updated":
            for notify, uris in self._listeners.items():
                if str(params.get("uri")).startswith(tuple(uris)):
                    notify(method, params)

    async def listen(self, wanted: JSONObject, notify: Notify) -> None:
        uris: list[str] = wanted.get("resourceSubscriptions", [])
        granted = self._listeners[notify] = []
        self._subscribers.update(uris)
        try:
            for uri in uris:
                with suppress(RpcError):
                    await self.ask("resources/subscribe", {"uri": uri})
                    granted.append(uri)
            acknowledged = {"notifications": {"resourceSubscriptions": granted}}
            notify("notifications/subscriptions/acknowledged", acknowledged)
            await self.channel.over.wait()
        finally:
            del self._listeners[notify]
            self._subscribers -= Counter(uris)
            for uri in set(granted) - self._subscribers.keys():
                self._tell("resources/unsubscribe", {"uri": uri})
