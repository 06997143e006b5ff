"""Every method that is served in both eras. One that is not here is refused, never forwarded."""

from collections.abc import Awaitable
from typing import Any

from gateway.pipeline import lists, searching, spans, way
from gateway.pipeline.context import Call, Host, Services
from gateway.protocol import jsonrpc
from gateway.protocol.catalog import LISTINGS, Kind
from gateway.protocol.jsonrpc import RpcError
from gateway.protocol.jsontext import JSONObject, member

_LISTS = {listing.method: kind for kind, listing in LISTINGS.items()}
_NAMED = {"tools/call": Kind.TOOL, "prompts/get": Kind.PROMPT}


async def serve(services: Services, host: Host, method: str, params: JSONObject) -> JSONObject:
    if method in _NAMED:
        return await run(services, named(host, method, params))
    if method in _LISTS:
        refuse_cursor(params)
        return await lists.listing(services, host, _LISTS[method])
    if method == "resources/read":
        call = Call(host, method, params, Kind.RESOURCE, text(params, "uri"), {})
        return _with_cache_fields(await way.run(services, call))
    if method == "completion/complete":
        return await _complete(services, host, params)
    raise RpcError(jsonrpc.METHOD_NOT_FOUND, "Method not found")


def named(host: Host, method: str, params: JSONObject) -> Call:
    """A call of a tool or a prompt."""
    arguments = params.get("arguments")
    if not isinstance(arguments, dict | None):
        raise RpcError(jsonrpc.INVALID_PARAMS, "`arguments` must be an object.")
    return Call(host, method, params, _NAMED[method], text(params, "name"), arguments or {})


def run(services: Services, call: Call) -> Awaitable[JSONObject]:
    if searching.is_search(call):
        return spans.traced(services, call, searching.search(services, call))
    return way.run(services, call)


def text(params: JSONObject, key: str) -> str:
    value: Any = params.get(key)
    if not isinstance(value, str):
        raise RpcError(jsonrpc.INVALID_PARAMS, f"`{key}` must be a string.")
    return value


def refuse_cursor(params: JSONObject) -> None:
    if params.get("cursor") is not None:
        raise RpcError(jsonrpc.INVALID_PARAMS, "Lists come in one page. Send no cursor.")


def _with_cache_fields(result: JSONObject) -> JSONObject:
    """The server may say for how long. It cannot make public what needs a token here."""
    if result.get("resultType") == "input_required":
        return result
    lifetime = result.get("ttlMs")
    is_valid = type(lifetime) is int and lifetime >= 0
    return {**result, **lists.UNCACHED, "ttlMs": lifetime if is_valid else 0}


async def _complete(services: Services, host: Host, params: JSONObject) -> JSONObject:
    reference = member(params, "ref")
    jsonrpc.refuse_case_variants(reference)
    if reference.get("type") == "ref/prompt" and "uri" not in reference:
        kind, name = Kind.PROMPT, text(reference, "name")
    elif reference.get("type") == "ref/resource" and "name" not in reference:
        name = text(reference, "uri")
        kind = Kind.RESOURCE if name in host.app.offers[Kind.RESOURCE] else Kind.TEMPLATE
    else:
        raise RpcError(jsonrpc.INVALID_PARAMS, "`ref` names either a prompt or a resource.")
    try:
        return await way.run(services, Call(host, "completion/complete", params, kind, name))
    except RpcError as error:
        # The app advertises completion for all its servers, and this one has none.
        if error.code == jsonrpc.METHOD_NOT_FOUND:
            return {"completion": {"values": []}}
        raise
