"""FastMCP's proxy at its fastest: `python fastmcp_proxy.py UPSTREAM_URL PORT`.

One connected client serves every request, where the default opens one for each. It answers in plain
JSON, keeps no sessions, logs and traces nothing, and has uvloop and httptools, like the gateway.
"""

import sys

import uvicorn
import uvloop
from fastmcp import Client, settings
from fastmcp.server import create_proxy


async def serve(upstream_url: str, port: int) -> None:
    settings.telemetry_mode = "off"
    async with Client(upstream_url) as client:
        app = create_proxy(client).http_app(json_response=True, stateless_http=True)
        config = uvicorn.Config(
            app, port=port, http="httptools", log_level="warning", access_log=False
        )
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1], int(sys.argv[2])))
