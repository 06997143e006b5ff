"""A modern HTTP server that keeps connections open and costs little: `quick.py FOLDER PORT`.

It shares its folder's format with tests/support/scripted.py, and can only echo.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import uvloop
from aiohttp import web

DISCOVERY = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}


async def serve(folder, port):
    tools = json.loads((folder / "script.json").read_text())["tools"]
    log = os.open(folder / "heard.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    async def answer(request):
        message = json.loads(await request.read())
        os.write(log, json.dumps({"pid": os.getpid(), "message": message}).encode() + b"\n")
        if "id" not in message:
            return web.Response(status=202)
        if message["method"] == "tools/call":
            echo = json.dumps(message["params"]["arguments"])
            result = {"content": [{"type": "text", "text": echo}]}
        else:
            result = {"tools": tools} if message["method"] == "tools/list" else DISCOVERY
        result = {"resultType": "complete", **result}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})

    server = web.Server(answer, access_log=None)
    listening = await asyncio.get_running_loop().create_server(server, "127.0.0.1", port)
    await listening.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(Path(sys.argv[1]), int(sys.argv[2])))
