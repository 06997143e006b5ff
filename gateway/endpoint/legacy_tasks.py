"""The tasks of revision 2025-11-25. Each is an ordinary call that the gateway keeps running."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from msgspec.structs import replace

from gateway.endpoint.edition import Edition
from gateway.endpoint.exchange import Exchange
from gateway.endpoint.live import Live
from gateway.endpoint.visit import Visit
from gateway.pipeline import methods, results, tasks, way
from gateway.pipeline.context import Call, Host, Services
from gateway.policy import own_tools
from gateway.policy.snapshot import App
from gateway.protocol import downgrade, jsonrpc, questions, revisions
from gateway.protocol.catalog import Kind
from gateway.protocol.jsonrpc import RpcError
from gateway.protocol.jsontext import JSONObject, member
from gateway.replicas.peers import Peers
from gateway.telemetry import timestamp

_MOST_PER_CALLER = 100
_TTL_MS = 3_600_000
_LISTING = "tasks"
CAPABILITY: JSONObject = {"tasks": {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}}
# A status is read without a decision or a record, so it quotes nothing of the server's.
_FAILED = {"statusMessage": "The call failed or was refused. `tasks/result` says why."}


@dataclass(eq=False)
class _Job:
    id: str
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    status: str = "working"
    outcome: JSONObject | RpcError = field(default_factory=dict)
    # The call, once the outcome is its server's and no refusal of the gateway's.
    source: Call | None = None
    work: asyncio.Task[None] = field(init=False)
    expiry: asyncio.TimerHandle = field(init=False)
    # The `tasks/result` request that is waiting, on whose stream questions are asked.
    reader: tuple[Live, Exchange] | None = None
    has_reader: asyncio.Event = field(default_factory=asyncio.Event)
    is_read: bool = False

    @property
    def has_ended(self) -> bool:
        return self.status not in ("working", "input_required")

    @property
    def is_spare(self) -> bool:
        """Whether it can be forgotten early, and no result with it that the host has yet to get."""
        return self.status == "cancelled" or self.is_read

    def become(self, status: str, outcome: JSONObject | RpcError | None = None) -> None:
        """An end is final, whatever the call still does as it winds down."""
        if not self.has_ended:
            self.status, self.updated = status, time.time()
            self.outcome = self.outcome if outcome is None else outcome

    def view(self) -> JSONObject:
        return {
            "taskId": self.id,
            "status": self.status,
            "createdAt": timestamp(self.created),
            "lastUpdatedAt": timestamp(self.updated),
            "ttl": _TTL_MS,
            "pollInterval": 500,
            **(_FAILED if self.status == "failed" else {}),
        }

    def marked(self, value: JSONObject) -> JSONObject:
        return revisions.with_meta(value, {revisions.RELATED_TASK: {"taskId": self.id}})

    def send(self, live: Live, message: JSONObject) -> bool:
        """The request that began the task is over, so it goes with a waiting `tasks/result`."""
        waiting = self.reader[1] if self.reader and self.reader[0] is live else None
        return live.send({**message, "params": self.marked(message["params"])}, waiting)

    def notify(self, live: Live, method: str, params: JSONObject) -> None:
        if not self.has_ended:
            self.send(live, jsonrpc.notification(method, params))

    async def ask(self, asked: JSONObject) -> JSONObject:
        self.become("input_required")
        try:
            async with asyncio.timeout(questions.ROUND_SECONDS):
                while self.reader is None or self.reader[1].is_over:
                    self.has_reader.clear()
                    await self.has_reader.wait()
            live = self.reader[0]
            answers = await live.ask(asked, partial(self.send, live))
        finally:
            self.become("working")
        return {k: revisions.strip_hop(a) if isinstance(a, dict) else a for k, a in answers.items()}


def are_offered(app: App, revision: str) -> bool:
    """Where a tool's definition tells hosts that it can be called as a task."""
    tools = (offer.definition for offer in app.offers[Kind.TOOL].values())
    return revision == revisions.NEWEST_LEGACY and any(_support(t) != "forbidden" for t in tools)


def concerns(app: App, method: str, params: JSONObject) -> bool:
    """Whether a request begins a task or is about one. Raises if its tool demands the opposite."""
    if method != "tools/call":
        return method.startswith("tasks/")
    name, is_task = methods.text(params, "name"), params.get("task") is not None
    if is_task and not isinstance(params["task"], dict):
        raise RpcError(jsonrpc.INVALID_PARAMS, "`task` must be an object.")
    if offer := app.find(Kind.TOOL, name):
        support = _support(offer.definition)
    elif is_task and any(tool["name"] == name for tool in own_tools.listed(app, ())):
        support = "forbidden"
    else:
        # An unknown tool is refused and recorded on the call's way.
        return False
    if support == ("forbidden" if is_task else "required"):
        cure = "Call this tool without `task`." if is_task else "Call this tool with `task`."
        raise RpcError(jsonrpc.METHOD_NOT_FOUND, f"Its `taskSupport` is `{support}`. {cure}")
    return is_task


def _support(tool: JSONObject) -> str:
    stated = member(tool, "execution").get("taskSupport")
    return stated if stated in ("optional", "required") else "forbidden"


class LegacyTasks:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        peers.answer(_LISTING, self._views)
        self._owned: dict[tuple[str, str], dict[str, _Job]] = {}

    async def serve(
        self, visit: Visit, live: Live, host: Host, method: str, params: JSONObject
    ) -> JSONObject:
        owner = (host.caller.key, host.app.name)
        jobs = self._owned.get(owner, {})
        if method == "tools/call":
            begun = self._start(visit.edition, owner, live, host, params)
            return begun.marked({"task": begun.view()})
        if method == "tasks/list":
            methods.refuse_cursor(params)
            lists = [await self._views(owner), *await self._peers.ask_all(_LISTING, owner)]
            return {"tasks": sorted(chain(*lists), key=lambda view: view["createdAt"])}
        if method not in ("tasks/get", "tasks/result", "tasks/cancel"):
            raise RpcError(jsonrpc.METHOD_NOT_FOUND, "Method not found")
        job = jobs.get(methods.text(params, "taskId"))
        if job is None:
            raise RpcError(jsonrpc.INVALID_PARAMS, "There is no such task.")
        if method == "tasks/result":
            return await _await_result(job, live, visit, host)
        if method == "tasks/cancel":
            if job.has_ended:
                raise RpcError(jsonrpc.INVALID_PARAMS, f"The task is {job.status} already.")
            job.work.cancel()
            job.become("cancelled", RpcError(jsonrpc.INTERNAL_ERROR, "The task was cancelled."))
        return job.view()

    async def _views(self, owner: Sequence[str]) -> list[JSONObject]:
        return [job.view() for job in self._owned.get((owner[0], owner[1]), {}).values()]

    def _start(
        self, edition: Edition, owner: tuple[str, str], live: Live, host: Host, params: JSONObject
    ) -> _Job:
        job = _Job(self._peers.address(secrets.token_hex(16)))
        origin = replace(host.origin, notify=partial(job.notify, live))
        host = replace(host, origin=origin, ask=job.ask, is_gone=lambda: False)
        call = methods.named(host, "tools/call", params)
        if len(jobs := self._owned.get(owner, {})) >= _MOST_PER_CALLER:
            spare = next((each for each in jobs.values() if each.is_spare), None)
            if spare is None:
                message = f"A caller has at most {_MOST_PER_CALLER} tasks. Read a task's result."
                raise RpcError(jsonrpc.INTERNAL_ERROR, message)
            self._remove(owner, spare)
        self._owned.setdefault(owner, {})[job.id] = job
        job.work = asyncio.create_task(self._run(edition.services, job, call))
        edition.guests.add(job.work)
        job.work.add_done_callback(edition.guests.discard)
        job.expiry = asyncio.get_running_loop().call_later(_TTL_MS / 1000, self._remove, owner, job)
        return job

    def _remove(self, owner: tuple[str, str], job: _Job) -> None:
        job.expiry.cancel()
        job.work.cancel()
        job.become("cancelled", RpcError(jsonrpc.INVALID_PARAMS, "The task has expired."))
        del self._owned[owner][job.id]
        if not self._owned[owner]:
            del self._owned[owner]

    async def _run(self, services: Services, job: _Job, call: Call) -> None:
        try:
            result = await methods.run(services, call)
        except RpcError as error:
            job.become("failed", error)
        else:
            result = downgrade.result(revisions.NEWEST_LEGACY, "tools/call", result)
            job.become("failed" if result.get("isError") else "completed", result)
        if call.offer is not None and results.DECISION not in member(job.outcome, "_meta"):
            job.source = call


async def _await_result(job: _Job, live: Live, visit: Visit, host: Host) -> JSONObject:
    job.reader = live, visit.exchange
    job.has_reader.set()
    await asyncio.wait([job.work])
    job.is_read = job.is_read or not visit.exchange.is_over
    if job.source is not None:
        await way.admit(visit.services, tasks.reading(host, job.id, job.source))
    if isinstance(job.outcome, RpcError):
        raise job.outcome
    return job.marked(job.outcome)
