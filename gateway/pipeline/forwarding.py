"""Sends a call that has passed every check, and sees it through its rounds."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from gateway.pipeline import guarding, results, rounds, tasks
from gateway.pipeline.context import Call, Services
from gateway.protocol import jsonrpc, questions, revisions
from gateway.protocol.catalog import Kind
from gateway.protocol.jsonrpc import RpcError
from gateway.protocol.jsontext import JSONObject, member, without
from gateway.upstream.connection import Connection, Origin
from gateway.upstream.failures import NoAnswer, NotSent

_REBUILT = questions.ROUND_PARAMS | {"task"}
_SEALED = {"input_required": "requestState", "task": "taskId"}
# A host would take these codes to be about its own hop.
_ABOUT_THE_HOP = (jsonrpc.HEADER_MISMATCH, jsonrpc.UNSUPPORTED_VERSION)


async def forward(
    services: Services,
    call: Call,
    connection: Connection,
    deadline: asyncio.Timeout,
    check_round: Callable[[JSONObject], Awaitable[None]],
) -> JSONObject:
    origin = _origin(services, call)
    params = _own_params(call)
    number = call.resumes.number if call.resumes else 0
    result = await _exchange(services, call, connection, params | _first_answers(call), origin)
    while result.get("resultType") == "input_required" and call.method in rounds.METHODS:
        number, state = number + 1, result.get("requestState")
        try:
            if number > rounds.MOST_ROUNDS:
                raise NoAnswer(f"It asked more than {rounds.MOST_ROUNDS} rounds of questions.")
            result = rounds.screen(services, call, revisions.strip_hop(result))
            if call.host.ask is None:
                return rounds.pause(services, call, result, number)
            answers = {}
            if asked := member(result, "inputRequests"):
                # The deadline is the server's. It stands still while a person thinks.
                deadline.reschedule(None)
                answers = await _unless_moot(call.host.ask(asked), connection.until_moot(state))
                deadline.reschedule(asyncio.get_running_loop().time() + call.target.timeout)
            await check_round(answers)
            result = await _exchange(
                services, call, connection, params | _retry(answers, state), origin
            )
        except BaseException as error:
            connection.abandon(state)
            if isinstance(error, NotSent):
                raise NoAnswer(
                    f"An earlier round ran, and this one was not sent. {error}"
                ) from None
            raise
    return _finished(services, call, result)


async def _exchange(
    services: Services, call: Call, connection: Connection, params: JSONObject, origin: Origin
) -> JSONObject:
    """Every result and every error of a call passes here."""
    try:
        if call.trace is None:
            result = await connection.call(call.method, params, origin, call.target)
        else:
            send = partial(connection.call, call.method, origin=origin, offer=call.target)
            result = await call.trace.send(send, params, connection.channel.network)
    except RpcError as error:
        body = guarding.clean(services, call, error.body)
        code = jsonrpc.INTERNAL_ERROR if error.code in _ABOUT_THE_HOP else error.code
        raise RpcError(code, body["message"], **body) from None
    safe: JSONObject = await guarding.clean_result(services, call, result)
    # These two are sealed before a host sees them, and the server needs them back as they were.
    sealed = _SEALED.get(str(result.get("resultType")))
    return safe | {sealed: result[sealed]} if sealed and sealed in result else safe


async def _unless_moot(answers: Awaitable[JSONObject], moot: Awaitable[None]) -> JSONObject:
    """No answers, if the server dies or withdraws its questions before they come."""
    asking, watching = asyncio.ensure_future(answers), asyncio.ensure_future(moot)
    try:
        await asyncio.wait([asking, watching], return_when=asyncio.FIRST_COMPLETED)
        return asking.result() if asking.done() else {}
    finally:
        asking.cancel()
        watching.cancel()


def _origin(services: Services, call: Call) -> Origin:
    """A server learns only of what it may use and the gateway mediates."""
    origin, may_ask = call.host.origin, services.policy.servers[call.target.server].may_ask
    declared = origin.capabilities
    capabilities = without(declared, frozenset(declared).difference(may_ask))
    if extensions := member(declared, "extensions"):
        mediated = {e: extensions[e] for e in (revisions.TASKS, revisions.UI) if e in extensions}
        capabilities |= {"extensions": mediated} if mediated else {}
    notify = partial(guarding.relay, services, call, origin.notify)
    return replace(origin, capabilities=capabilities, notify=notify)


def _own_params(call: Call) -> JSONObject:
    """The host's params, with the server's own name for the tool or prompt."""
    params, offer = without(call.params, _REBUILT), call.target
    if call.method in ("tools/call", "prompts/get"):
        params["name"] = offer.name
    elif call.method == "completion/complete" and offer.kind is Kind.PROMPT:
        params["ref"] = {**params["ref"], "name": offer.name}
    if call.ticket is not None and (call.arguments or "arguments" in params):
        params["arguments"] = call.arguments
    return params


def _first_answers(call: Call) -> JSONObject:
    if call.resumes is not None:
        answers = member(call.params, "inputResponses")
        asked = {key: answers[key] for key in call.resumes.asked if key in answers}
        return _retry(asked, call.resumes.state)
    is_given = "inputResponses" in call.params
    return {"inputResponses": call.params["inputResponses"]} if is_given else {}


def _retry(answers: JSONObject, state: Any) -> JSONObject:
    given = {"inputResponses": answers} if answers else {}
    return given if state is None else {**given, "requestState": state}


def _finished(services: Services, call: Call, result: JSONObject) -> JSONObject:
    kind = result.get("resultType", "complete")
    if kind == "task" and call.method == "tools/call":
        return tasks.hand_over(services, call, revisions.strip_hop(result))
    if kind != "complete":
        raise NoAnswer("Its result is of a type that the request does not allow.")
    if call.task_handle is not None:
        result = tasks.screen(services, call, result, call.task_handle)
    return results.checked(call.method, result)
