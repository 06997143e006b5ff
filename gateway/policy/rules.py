"""Rules in CEL: checked when the policy loads, and run on each call that they match."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from gateway.policy.callers import Caller
from gateway.policy.helpers import HELPERS
from gateway.policy.source import Source
from gateway.policy.verdicts import Effect
from gateway.protocol import jsontext
from gateway.protocol.jsontext import JSONObject

_TYPE = cel.Type
# Each field is a variable of its own, so that a misspelt one is an error at load.
VARIABLES = {
    "args": _TYPE.Map(_TYPE.STRING, _TYPE.DYN),
    **dict.fromkeys(("app", "server", "tool"), _TYPE.STRING),
    **dict.fromkeys(("caller.subject", "caller.issuer", "caller.kind"), _TYPE.STRING),
    "caller.groups": _TYPE.List(_TYPE.STRING),
    "now": _TYPE.TIMESTAMP,
}
_RECEIVERS = {"matches": "''.", "timestamp": "", "duration": ""}
_HAS_NUL = "a value holds a NUL, past which a rule cannot see"
_CASE_VARIANT = "a key differs only by case from one that the rule names"
_NO_BOOLEAN = "it gave no true or false"
_ERROR_KINDS = {
    _HAS_NUL: "nul",
    _CASE_VARIANT: "case_variant",
    _NO_BOOLEAN: "wrong_type",
    "NOT_FOUND: Key not found": "missing_key",
    "UNKNOWN: Index error": "missing_key",
    "UNKNOWN: No matching overloads": "wrong_type",
    "INVALID_ARGUMENT: Applying SELECT": "wrong_type",
    "INVALID_ARGUMENT: Integer value": "integer_too_large",
    "INTERNAL: Iteration budget": "too_many_steps",
    **{f"OUT_OF_RANGE: {helper.__name__}()": "helper_failed" for helper in HELPERS},
}
_NUL = re.compile(rb"(?<!\\)(\\\\)*\\u0000")


@cache
def _environment() -> cel.Env:
    types = {str: _TYPE.STRING, bool: _TYPE.BOOL}
    functions = []
    for helper in HELPERS:
        *parameters, returns = (types[kind] for kind in helper.__annotations__.values())
        overload = cel.Overload(helper.__name__, returns, parameters, impl=helper)
        functions.append(cel.FunctionDecl(helper.__name__, [overload]))
    return cel.NewEnv(
        variables=VARIABLES, functions=functions, extensions=[ext_strings.ExtStrings()]
    )


class Condition:
    def __init__(self, source: str) -> None:
        """Raises ValueError, with CEL's own words, on what does not parse or is not a boolean."""
        try:
            self._expression = _environment().compile(source)
        except RuntimeError as error:
            said = re.search(r"<input>:(\d+:\d+): (.*)", str(error))
            raise ValueError(f"{said[2]}, at {said[1]}" if said else str(error)) from None
        if self._expression.return_type() not in (_TYPE.BOOL, _TYPE.DYN):
            raise ValueError("it is neither true nor false")
        self._source = Source(source, lambda literal: _alone(literal).value())
        _try_literals(self._source)
        self.arguments = self._source.arguments
        self.reads_arguments = bool(self.arguments) or self._source.reads_all

    def reads(self, names: Collection[str]) -> bool:
        """Whether the result can depend on any of these arguments."""
        return bool(names) and (self._source.reads_all or not self.arguments.isdisjoint(names))

    def holds(self, facts: "Facts") -> bool:
        """Raises ValueError on an error. To CEL's library, false and errors are truthy objects."""
        if facts.caller_has_nul or self.reads(facts.with_nul):
            raise ValueError(_HAS_NUL)
        if self._source.meets_case_variant(facts.arguments):
            raise ValueError(_CASE_VARIANT)
        try:
            result = self._expression.eval(facts.activation)
        except RuntimeError as error:
            raise ValueError(str(error)) from None
        value = result.value()
        if type(value) is not bool:
            raise ValueError(value if result.type() == _TYPE.ERROR else _NO_BOOLEAN)
        return value


def kind_of_error(error: str) -> str:
    """One of a few fixed words, where the error itself may quote an argument."""
    return next((kind for start, kind in _ERROR_KINDS.items() if error.startswith(start)), "other")


def _alone(source: str) -> Any:
    return _environment().compile(source).eval(_environment().Activation({}))


def _try_literals(source: Source) -> None:
    """CEL reads a pattern, a zone or a time only when it runs."""
    for name, call in source.literal_calls():
        if (result := _alone(_RECEIVERS.get(name, "timestamp(0).") + call)).type() == _TYPE.ERROR:
            raise ValueError(f"{call} fails with {result.value().partition(': ')[2]}")


def _has_nul(value: Any) -> bool:
    encoded = jsontext.encode(value)
    return rb"\u0000" in encoded and bool(_NUL.search(encoded))


class Facts:
    """One call, as its rules see it."""

    def __init__(
        self, app: str, caller: Caller, server: str, tool: str, arguments: JSONObject, now: float
    ) -> None:
        self.arguments = arguments
        # The library cuts a string at its first NUL, where a server would read on.
        self.caller_has_nul = "\0" in "".join((caller.subject, *caller.groups))
        self.with_nul: Collection[str] = ()
        if _has_nul(arguments):
            self.with_nul = {
                name.partition("\0")[0] for name in arguments if _has_nul([name, arguments[name]])
            }
        data: dict[str, Any] = {"args": arguments, "app": app, "server": server, "tool": tool}
        data["caller.subject"], data["caller.issuer"] = caller.subject, caller.issuer
        data["caller.kind"], data["caller.groups"] = caller.kind, list(caller.groups)
        data["now"] = datetime.fromtimestamp(now, UTC)
        self.activation = _environment().Activation(data)


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    # None holds for every call.
    when: Condition | None
    then: Effect
    reason: str
    # It is recorded, and decides nothing.
    is_shadow: bool
    place: str

    @property
    def judges_arguments(self) -> bool:
        return self.when is not None and self.when.reads_arguments and not self.is_shadow
