"""The least that a server of tools must say over stdio."""

import json
import sys
from collections.abc import Callable
from typing import Any

Definitions = Callable[[], list[dict[str, Any]]]
Run = Callable[[str, dict[str, Any]], str]


def serve(server: str, definitions: Definitions, run: Run) -> None:
    for line in sys.stdin.buffer:
        if text := reply(server, definitions, run, json.loads(line)):
            print(text, flush=True)


def reply(server: str, definitions: Definitions, run: Run, message: dict[str, Any]) -> str:
    """Empty for a message that is no request."""
    if "id" not in message or "method" not in message:
        return ""
    answer = _answer(server, definitions(), run, message)
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer})


def _answer(
    server: str, tools: list[dict[str, Any]], run: Run, request: dict[str, Any]
) -> dict[str, Any]:
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            info = {"name": f"stand-in {server}", "version": "1"}
            offer = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
            return {"result": {**offer, "serverInfo": info}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": tools}}
        case "tools/call" if any(tool["name"] == params["name"] for tool in tools):
            text = run(params["name"], params.get("arguments", {}))
            return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": "There is no such method or tool."}}
