"""An MCP server that costs next to nothing: `python upstream.py TOOLS [PORT]`.

It lists TOOLS tools, over HTTP or, without a port, stdio. Each echoes `value`, padded to `size`,
and over HTTP waits `seconds` first. It speaks both eras.
"""

import asyncio
import sys
from typing import Any, cast

import httptools
import msgspec
import uvloop

_IDENTITY = {"name": "upstream", "version": "1"}
DISCOVERY = {
    "supportedVersions": ["2026-07-28"],
    "capabilities": {"tools": {}},
    "_meta": {"io.modelcontextprotocol/serverInfo": _IDENTITY},
}
HANDSHAKE = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": _IDENTITY,
}
CACHING = {"ttlMs": 300_000, "cacheScope": "public"}
# With what makes work for a parser and a guard: escapes, an address, numbers.
_PROSE = (
    "\nThe deploy of release 4.12 finished at 09:41, and the queue was empty six minutes later. "
    'The note at https://wiki.example.com/runbooks/queue says: "Raise the limit to 250 first."'
)
_HEAD = b"HTTP/1.1 %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


def tools(count: int) -> list[dict[str, Any]]:
    schema = {
        "type": "object",
        "properties": {
            "value": {"type": "string", "description": "The text to send back."},
            "size": {"type": "integer", "minimum": 1, "description": "The result's length."},
            "seconds": {"type": "number", "description": "How long to wait first."},
        },
        "required": ["value", "size"],
        "additionalProperties": False,
    }
    names = ["echo", *(f"echo_{number}" for number in range(1, count))]
    description = "Sends a value back, padded with prose to the length that is asked for."
    return [{"name": name, "description": description, "inputSchema": schema} for name in names]


def echo(value: str, size: int) -> str:
    return (value + _PROSE * (size // len(_PROSE) + 1))[:size]


def answer(message: dict[str, Any], listed: list[dict[str, Any]]) -> bytes:
    """Empty for a notification."""
    if "id" not in message:
        return b""
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    result: dict[str, Any]
    match message["method"]:
        case "tools/call":
            arguments = message["params"]["arguments"]
            text = echo(arguments["value"], arguments["size"])
            result = {"content": [{"type": "text", "text": text}]}
        case "tools/list":
            result = {"tools": listed, **CACHING}
        case "server/discover":
            result = DISCOVERY | CACHING
        case "initialize":
            result = HANDSHAKE
        case "ping":
            result = {}
        case _:
            return msgspec.json.encode(reply | {"error": {"code": -32601, "message": "Unknown."}})
    return msgspec.json.encode(reply | {"result": {"resultType": "complete", **result}})


class Http(asyncio.Protocol):
    def __init__(self, listed: list[dict[str, Any]]) -> None:
        self._listed = listed
        self._parser = httptools.HttpRequestParser(self)
        self._body = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        body, self._body = self._body, b""
        if self._parser.get_method() != b"POST":
            self._transport.write(_HEAD % (b"405 Method Not Allowed", 0))
            return
        message = msgspec.json.decode(body)
        if seconds := message.get("params", {}).get("arguments", {}).get("seconds"):
            asyncio.get_running_loop().call_later(seconds, self._reply, message)
        else:
            self._reply(message)

    def _reply(self, message: dict[str, Any]) -> None:
        reply = answer(message, self._listed)
        status = b"200 OK" if reply else b"202 Accepted"
        self._transport.writelines([_HEAD % (status, len(reply)), reply])


async def serve_http(listed: list[dict[str, Any]], port: int) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Http(listed), "127.0.0.1", port, backlog=2048)
    await server.serve_forever()


def serve_stdio(listed: list[dict[str, Any]]) -> None:
    for line in sys.stdin.buffer:
        if reply := answer(msgspec.json.decode(line), listed):
            sys.stdout.buffer.write(reply + b"\n")
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    if sys.argv[2:]:
        uvloop.run(serve_http(tools(int(sys.argv[1])), int(sys.argv[2])))
    else:
        serve_stdio(tools(int(sys.argv[1])))
