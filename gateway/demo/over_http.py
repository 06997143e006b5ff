"""The stand-in servers over HTTP, for the compose stack and the Kubernetes sample.

Each asks for its own bearer token, so reaching its port is not enough to call it.
"""

import hmac
from pathlib import Path

import click
from aiohttp import web

from gateway.demo.servers import SERVERS, behaviour
from gateway.demo.standins.stdio import reply


@click.command()
@click.argument("server", type=click.Choice(list(SERVERS)))
@click.argument("token_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--host", default="127.0.0.1")
@click.option("--port", default=8080)
def main(server: str, token_file: Path, host: str, port: int) -> None:
    if not (token := token_file.read_bytes().strip()):
        raise click.BadParameter("The token's file is empty.")

    async def answer(request: web.Request) -> web.Response:
        shown = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(shown, b"Bearer " + token):
            raise web.HTTPUnauthorized
        text = reply(server, *behaviour(server), await request.json())
        return web.json_response(text=text) if text else web.Response(status=202)

    async def ready(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes([web.post("/mcp", answer), web.get("/readyz", ready)])
    web.run_app(app, host=host, port=port)


if __name__ == "__main__":
    main()
