"""Reads a call's audit record back into what the decision function takes."""

from functools import lru_cache

from gateway.audit import hashing
from gateway.audit.records import Record
from gateway.policy.callers import Caller
from gateway.policy.snapshot import App, Policy
from gateway.policy.verdicts import Effect, Verdict
from gateway.protocol.catalog import Kind
from gateway.reasons import Reason

# A completion's record does not say which kind of thing it names.
_KINDS = {
    "prompts/get": (Kind.PROMPT,),
    "resources/read": (Kind.RESOURCE,),
    "resources/subscribe": (Kind.RESOURCE,),
    "completion/complete": (Kind.PROMPT, Kind.TEMPLATE, Kind.RESOURCE),
}
_BY_POLICY = {
    Reason.UNKNOWN_TOOL,
    Reason.RULE_DENIED,
    Reason.FORBIDDEN_COMBINATION,
    Reason.SECRET_IN_ARGUMENTS,
}
_caller = lru_cache(4096)(Caller.by_key)


def caller_of(record: Record) -> Caller:
    key = record.caller or f"user:{record.issuer}/{record.subject}"
    return _caller(key, tuple(record.groups or ()))


def ticket_of(record: Record) -> str:
    """Calls under a grant bear the id of the ticket that it came from, but are not its call."""
    if record.approval is None or (record.detail or {}).get("granted"):
        return ""
    return record.approval


def verdict_of(record: Record) -> Verdict | None:
    """What the policy said then. None for a refusal that was not its own, such as a rate limit."""
    if record.decision == Verdict.ALLOW:
        return Verdict.ASK if record.approver else Verdict.ALLOW
    if record.reason in (Reason.APPROVAL_PENDING, Reason.APPROVAL_DENIED):
        return Verdict.ASK
    if record.reason == Reason.CHECK_FAILED:
        findings = (record.detail or {}).get("findings", ())
        by_rule = any(f["effect"] == Effect.ERROR and not f.get("shadow") for f in findings)
        return Verdict.DENY if by_rule else None
    return Verdict.DENY if record.reason in _BY_POLICY else None


class Names:
    """A record has the server's own name for a thing, and so outlives a new `prefix` or `name`."""

    def __init__(self, policy: Policy) -> None:
        self._served = {
            (app.name, kind, offer.server, offer.name): name
            for app in policy.apps.values()
            for kind in (Kind.TOOL, Kind.PROMPT, Kind.TEMPLATE)
            for name, offer in app.offers[kind].items()
        }

    def served(self, app: App, record: Record) -> tuple[Kind, str] | None:
        """What a host would ask this app for. None when the app has no name for it."""
        name = record.tool or ""
        if hashing.hides_name(record):
            # Any resource of that server has its labels, and so stands in for this one.
            patterns = (route.pattern for route in app.routes if route.server == record.server)
            return next(((Kind.RESOURCE, pattern) for pattern in patterns), None)
        for kind in _KINDS.get(record.method or "", (Kind.TOOL,)):
            # What was unknown then is recorded as the host spelt it.
            if record.server is None or kind is Kind.RESOURCE:
                if app.find(kind, name):
                    return kind, name
            elif served := self._served.get((app.name, kind, record.server, name)):
                return kind, served
        return None
