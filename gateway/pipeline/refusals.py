"""Turns every failure into a reason, a record, and words that tell a model what to do next."""

from gateway import telemetry
from gateway.audit.records import Record
from gateway.pipeline import wording
from gateway.pipeline.context import Call, Services
from gateway.pipeline.results import DECISION
from gateway.policy.decision import Decision
from gateway.policy.verdicts import Effect, Verdict
from gateway.protocol import jsonrpc
from gateway.protocol.jsonrpc import RpcError
from gateway.protocol.jsontext import JSONObject
from gateway.reasons import Reason, Refusal
from gateway.store.database import StoreError
from gateway.telemetry import metrics
from gateway.upstream.failures import (
    AnswerTooLarge,
    NoAnswer,
    NotSent,
    SignInRequired,
    UpstreamError,
)

_WORDS = {
    Reason.UNKNOWN_TOOL: "There is nothing by that name here. Use one that was listed or found.",
    Reason.DEFINITION_CHANGED: (
        "The server's definition changed after it was reviewed, so this did not run. "
        "Tell the user that it needs a new review, and do not try to work around it."
    ),
    Reason.INVALID_ARGUMENTS: "The arguments are not valid: {}. Correct them and call again.",
    Reason.RULE_DENIED: "{} It did not run, so tell the user and do not try to work around it.",
    Reason.FORBIDDEN_COMBINATION: "{} It did not run, so tell the user and do not try another way.",
    Reason.SECRET_IN_ARGUMENTS: (
        "The arguments hold a secret ({}), and this tool sends data out, so it did not run. "
        "Leave the secret out."
    ),
    Reason.TOO_LARGE: "{}",
    Reason.UPSTREAM_UNAVAILABLE: "The server is unavailable, and nothing ran. Try again later.",
    Reason.OUTCOME_UNKNOWN: (
        "The server gave no usable answer, so this may or may not have run. "
        "Find out whether it took effect before you repeat it."
    ),
    Reason.AUDIT_UNAVAILABLE: "The audit log cannot be written, so nothing ran. Try again later.",
    Reason.CHECK_FAILED: "A check in the gateway failed, so nothing ran. {}Tell the user.",
}
_CALLERS_FAULT = (Reason.UNKNOWN_TOOL, Reason.INVALID_ARGUMENTS)


def because(reason: Reason, detail: str = "") -> Refusal:
    return Refusal(reason, _WORDS[reason].format(detail))


def withheld(why: str) -> Refusal:
    words = f"The request ran, but its result was withheld. {why} Ask for less at a time."
    return because(Reason.TOO_LARGE, words)


def of_decision(decision: Decision) -> Refusal:
    assert decision.reason is not None
    if (refusing := decision.refusing) is None:
        return because(decision.reason, decision.detail)
    gap = " " if refusing.effect is Effect.ERROR else ""
    return because(decision.reason, wording.sentence(refusing) + gap)


def refusal_for(error: BaseException, call: Call) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, SignInRequired):
        return Refusal(Reason.SIGN_IN_REQUIRED, str(error))
    if isinstance(error, AnswerTooLarge):
        return withheld(str(error))
    if isinstance(error, NotSent):
        return because(Reason.UPSTREAM_UNAVAILABLE)
    if isinstance(error, NoAnswer) or call.is_sent:
        return because(Reason.OUTCOME_UNKNOWN)
    if isinstance(error, RpcError):
        return Refusal(Reason.INVALID_ARGUMENTS, error.message)
    return because(
        Reason.AUDIT_UNAVAILABLE if isinstance(error, StoreError) else Reason.CHECK_FAILED
    )


async def answer(services: Services, call: Call, error: Exception) -> JSONObject:
    """Records the refusal. Returns it as a tool's result, or raises it as any other's error."""
    if isinstance(error, RpcError) and call.is_recorded:
        raise error
    refusal = refusal_for(error, call)
    if not isinstance(error, Refusal | RpcError | StoreError | UpstreamError):
        telemetry.error("check_failed", error, id=call.id)
    elif isinstance(error, UpstreamError):
        telemetry.warning(refusal.reason, id=call.id, server=call.target.server, cause=str(error))
    if not call.is_recorded and not await record(services, call, refusal):
        refusal = because(Reason.AUDIT_UNAVAILABLE)
    elif isinstance(error, RpcError):
        raise error
    _report(services, call, refusal.reason)
    return _render(call, refusal)


def _report(services: Services, call: Call, reason: Reason) -> None:
    if call.trace is not None:
        call.trace.refused(reason)
    # The trail cannot tell of this one now, so the log and the metrics do.
    if reason is Reason.AUDIT_UNAVAILABLE:
        app, server = call.host.app.name, call.offer.server if call.offer else ""
        telemetry.warning(reason, id=call.id, app=app, server=server)
        services.tally.add(metrics.CALLS, app, server, Verdict.DENY, reason)


def record_of(call: Call, reason: Reason) -> Record:
    verdict = Verdict.ASK if reason is Reason.APPROVAL_PENDING else Verdict.DENY
    return call.record("call", decision=verdict, reason=reason)


async def record(services: Services, call: Call, refusal: Refusal) -> bool:
    refused = record_of(call, refusal.reason)
    refused.approval = refusal.approval or refused.approval
    if refusal.reason is Reason.AUDIT_UNAVAILABLE:
        services.recorder.note(refused)
        return True
    try:
        await services.recorder.commit(refused)
    except StoreError:
        return False
    call.recorded_attempt = call.id
    return True


def _render(call: Call, refusal: Refusal) -> JSONObject:
    decision: JSONObject = {"reason": refusal.reason, "id": call.id}
    if refusal.approval is not None:
        decision["approval"] = refusal.approval
    if refusal.retry_after is not None:
        decision["retry_after"] = refusal.retry_after
    if call.method != "tools/call":
        code = (
            jsonrpc.INVALID_PARAMS if refusal.reason in _CALLERS_FAULT else jsonrpc.INTERNAL_ERROR
        )
        about = {"uri": call.name} if call.method.startswith("resources/") else {}
        raise RpcError(code, refusal.message, data=decision | about)
    if refusal.reason is Reason.UNKNOWN_TOOL and not call.is_wrapped:
        raise RpcError(jsonrpc.INVALID_PARAMS, "Unknown tool. Use one that tools/list names.")
    return as_result(refusal, decision)


def as_result(refusal: Refusal, decision: JSONObject) -> JSONObject:
    content = [{"type": "text", "text": refusal.message}]
    return {"content": content, "isError": True, "_meta": {DECISION: decision}}
