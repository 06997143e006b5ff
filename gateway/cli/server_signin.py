"""Signs the operator in to a server: the browser comes back on loopback, or its URL is pasted."""

import asyncio
import os
import secrets
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from urllib.parse import urlsplit

from aiohttp import web
from starlette.datastructures import QueryParams

from gateway.cli.common import say
from gateway.policy.callers import Caller
from gateway.upstream.failures import UpstreamError
from gateway.upstream.oauth.per_user import PerUser
from gateway.urls import is_loopback

_WAIT_SECONDS = 300
# Takes a URL, and says whether it answers this sign-in.
_Offer = Callable[[str], bool]


async def sign_in(grant: PerUser, caller: Caller, redirect_uri: str | None) -> None:
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
    answer: asyncio.Future[QueryParams] = asyncio.get_running_loop().create_future()

    def offer(url: str) -> bool:
        query = QueryParams(url.strip().partition("#")[0].partition("?")[2])
        if is_ours := secrets.compare_digest(query.get("state", "").encode(), state.encode()):
            with suppress(asyncio.InvalidStateError):
                answer.set_result(query)
        return is_ours

    async with _listening(redirect_uri, offer) as destination:
        terms = await grant.flow.terms(destination, await grant.connection_of(caller))
        url = await grant.flow.url(terms, state, verifier)
        say(f"{grant.server}: open this URL and sign in. Nothing is stored.", err=True)
        say(f"  {url}", err=True)
        say("  If the browser ends on an error page, paste that page's URL here.", err=True)
        try:
            with _reading(offer):
                response = await asyncio.wait_for(answer, _WAIT_SECONDS)
        except TimeoutError:
            raise UpstreamError("Nobody signed in. In a script, pass --as NAME.") from None
    await grant.connect(caller, await grant.flow.redeem(terms, response, verifier))


@asynccontextmanager
async def _listening(redirect_uri: str | None, offer: _Offer) -> AsyncIterator[str]:
    async def handle(request: web.BaseRequest) -> web.Response:
        if offer(request.raw_path):
            return web.Response(text="Return to the terminal.\n")
        return web.Response(status=400, text="This is not the sign-in that the terminal began.\n")

    url = urlsplit(redirect_uri or "http://127.0.0.1:0/callback")
    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        if redirect_uri is None:
            listener = socket.create_server(("127.0.0.1", 0))
            await web.SockSite(runner, listener).start()
            redirect_uri = f"http://127.0.0.1:{listener.getsockname()[1]}{url.path}"
        elif url.scheme == "http" and is_loopback(url.hostname or ""):
            # A running gateway may have the port. Pasting works all the same.
            with suppress(OSError):
                await web.TCPSite(runner, url.hostname, url.port or 80).start()
        yield redirect_uri
    finally:
        await runner.cleanup()


@contextmanager
def _reading(offer: _Offer) -> Iterator[None]:
    """Reads by the byte, so that what is typed for the next question stays there."""
    loop, line = asyncio.get_running_loop(), bytearray()

    def read() -> None:
        byte = os.read(descriptor, 1)
        line.extend(byte)
        if not byte:
            loop.remove_reader(descriptor)
        if byte in (b"", b"\n") and line.strip():
            if not offer(line.decode(errors="replace")):
                say("  That is not the URL at which this sign-in ended.", err=True)
            line.clear()

    descriptor = -1
    # A file or /dev/null cannot be waited on, and nobody pastes into one.
    with suppress(OSError):
        loop.add_reader(descriptor := sys.stdin.fileno(), read)
    try:
        yield
    finally:
        if descriptor >= 0:
            loop.remove_reader(descriptor)
