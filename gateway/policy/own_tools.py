"""The tools that the gateway itself provides, and so what an app's list holds in the end."""

from collections.abc import Iterable

from gateway.policy.snapshot import App, Offer
from gateway.protocol.catalog import Kind
from gateway.protocol.jsontext import JSONObject, member

RUN_APPROVED = "run_approved"
SEARCH_TOOLS = "search_tools"
CALL_TOOL = "call_tool"
USUAL_MATCHES = 5


def _taking(properties: JSONObject, required: str) -> JSONObject:
    return {
        "type": "object",
        "properties": properties,
        "required": [required],
        "additionalProperties": False,
    }


RUN_APPROVED_TOOL: JSONObject = {
    "name": RUN_APPROVED,
    "description": (
        "Runs a call that was held for approval, exactly as it was approved, and returns its "
        "result. Use it once the user says that the call is approved. It runs only once: asked "
        "again, it returns the same result."
    ),
    "inputSchema": _taking(
        {"id": {"type": "string", "description": "The id of the approval."}}, "id"
    ),
    "annotations": {"readOnlyHint": False, "idempotentHint": True},
}
SEARCH_TOOL: JSONObject = {
    "name": SEARCH_TOOLS,
    "description": (
        "Finds tools for a task. Returns the best matches, each with its name, description and "
        f"input schema. Use it before you conclude that no tool fits. It runs nothing: {CALL_TOOL} "
        "does."
    ),
    "inputSchema": _taking(
        {
            "query": {
                "type": "string",
                "description": "One task, in plain words.",
                "minLength": 1,
                "maxLength": 2000,
            },
            "limit": {"type": "integer", "minimum": 1, "maximum": 20, "default": USUAL_MATCHES},
        },
        "query",
    ),
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}
CALLING_TOOL: JSONObject = {
    "name": CALL_TOOL,
    "description": f"Runs a tool that {SEARCH_TOOLS} found, and returns its result.",
    "inputSchema": _taking(
        {
            "name": {"type": "string", "description": "The tool's name."},
            "arguments": {"type": "object", "description": "As its input schema describes."},
        },
        "name",
    ),
}


def is_for_models(tool: Offer) -> bool:
    """A host keeps an MCP App's own tools from its model. Behind a search, only the gateway can."""
    viewers = member(member(tool.definition, "_meta"), "ui").get("visibility")
    return not isinstance(viewers, list) or "model" in viewers


def listed(app: App, offers: Iterable[Offer] | None = None) -> list[JSONObject]:
    """What `tools/list` answers: with all the app's tools, or with only these."""
    tools = app.offers[Kind.TOOL].values()
    if app.search:
        hints = {"readOnlyHint": all(tool.read_only for tool in tools)}
        definitions = [SEARCH_TOOL, {**CALLING_TOOL, "annotations": hints}]
    else:
        definitions = [offer.definition for offer in (tools if offers is None else offers)]
    return [*definitions, RUN_APPROVED_TOOL] if app.can_ask else definitions
