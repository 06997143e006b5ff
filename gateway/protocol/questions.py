"""What a server may ask of a host in the middle of a call."""

from collections.abc import Collection
from typing import Any

from gateway.protocol.jsonrpc import MISSING_CAPABILITY, RpcError
from gateway.protocol.jsontext import JSONObject, member
from gateway.protocol.revisions import UI

# How long a host may take over one round of questions.
ROUND_SECONDS = 600
ROUND_PARAMS = frozenset({"inputResponses", "requestState"})
CAPABILITY_OF = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
_IN_FULL: JSONObject = {
    "elicitation": {"form": {}, "url": {}},
    "sampling": {"tools": {}},
    "roots": {},
}


def standing_capabilities(may_ask: Collection[str]) -> JSONObject:
    """What the gateway declares where no host is involved.

    Some servers list more tools to a client that can do more. This depends on the policy alone,
    so that a server is asked in the same way when it is pinned and when it is served.
    """
    extensions = {UI: {"mimeTypes": ["text/html;profile=mcp-app"]}}
    return {**{name: _IN_FULL[name] for name in sorted(may_ask)}, "extensions": extensions}


def answerable(may_ask: Collection[str], declared: JSONObject) -> JSONObject:
    """The standing capabilities, less what this host cannot answer, in one spelling."""
    shared: JSONObject = {
        name: {feature: {} for feature in _IN_FULL[name] if feature in _features(name, declared)}
        for name in sorted(may_ask)
        if isinstance(declared.get(name), dict)
    }
    return shared | standing_capabilities(())


def _features(name: str, capabilities: JSONObject) -> Collection[str]:
    """Elicitation that names no mode is by form."""
    declared = member(capabilities, name)
    return ("form",) if name == "elicitation" and "url" not in declared else declared


def required_capability(question: Any) -> JSONObject | None:
    """What a host must have declared to be asked this. None when it is no known question."""
    method = question.get("method") if isinstance(question, dict) else None
    if not isinstance(method, str) or method not in CAPABILITY_OF:
        return None
    name, params = CAPABILITY_OF[method], member(question, "params")
    if name == "elicitation":
        return {name: {"url" if params.get("mode") == "url" else "form": {}}}
    if name == "sampling" and ("tools" in params or "toolChoice" in params):
        return {name: {"tools": {}}}
    return {name: {}}


def can_answer(capabilities: JSONObject, question: Any) -> bool:
    required = required_capability(question)
    if required is None:
        return False
    ((name, features),) = required.items()
    is_declared = isinstance(capabilities.get(name), dict)
    return is_declared and all(feature in _features(name, capabilities) for feature in features)


def undeclared(required: JSONObject) -> RpcError:
    message = "This needs a capability that the host has not declared."
    return RpcError(MISSING_CAPABILITY, message, data={"requiredCapabilities": required})
