"""Connections to servers honour the proxy, the no-proxy list and the CA bundle.

URLs from outside reach no private address. Every listener here is the test's own, on loopback.
"""

import asyncio
import gzip
import select
import socket
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager, closing, suppress

import aiohttp
import pytest

from gateway import egress
from gateway.oauth.fetching import Unreachable, fetch
from tests.identity.provider import Provider
from tests.support.certificates import certificate
from tests.support.relay import relay

# Only ever judged as text.
PUBLIC = "1.1.1.1 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101"
PRIVATE = """
0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.2 169.254.169.254 168.63.129.16 172.16.0.1 192.0.0.8
192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1
64:ff9b::a00:1 64:ff9b:1::1 2001::1 2002:7f00:1:: fd00::1 fe80::1%eth0 fec0::1 ff02::1
"""


def pin(world):
    command = [sys.executable, "-m", "gateway", "pin", "--yes"]
    process = world.spawn(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    return process.communicate()[1], process.returncode


@pytest.mark.slow
def test_tls_is_verified_and_goes_through_the_proxy_unless_exempt(world):
    server, bundle, tunnels = world.scripted(transport="http"), certificate(world.folder / "ca"), []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(bundle)

    def tunnel(connection):
        tunnels.append(connection.recv(65536).split()[:2])
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return connection, secure

    with (
        relay(lambda c: (context.wrap_socket(c, server_side=True), server.port)) as secure,
        relay(tunnel) as proxy,
    ):
        world.write_policy({"one": server.entry(url=f"https://localhost:{secure}/mcp")})
        complaint, status = pin(world)
        assert (status, server.heard()) == (2, [])
        assert "certificate verify failed" in complaint

        world.env |= {"SSL_CERT_FILE": bundle, "https_proxy": f"http://127.0.0.1:{proxy}"}
        world.env["no_proxy"] = "localhost"
        assert (pin(world), tunnels) == (("", 0), [])

        world.env["no_proxy"] = "elsewhere.example"
        assert pin(world) == ("", 0)
        assert tunnels[0] == [b"CONNECT", f"localhost:{secure}".encode()]


def test_an_address_is_judged_by_what_it_stands_for():
    assert [text for text in (PRIVATE + PUBLIC).split() if egress.is_public(text)] == PUBLIC.split()


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with closing(Provider()) as site:
        site.pages["/"] = {"reached": True}
        yield site


@pytest.mark.anyio
@pytest.mark.parametrize("is_proxied", [False, True])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_private_address_is_reached_only_when_allowed(site, monkeypatch, host, is_proxied):
    url = site.url.replace("127.0.0.1", host) + "/"
    if is_proxied:
        # The site is its own proxy, which is asked for the whole URL.
        site.pages[url] = site.pages["/"]
        monkeypatch.setenv("http_proxy", site.url)
        monkeypatch.setenv("no_proxy", "elsewhere.example")
    async with egress.Web(["10.0.0.0/8", "elsewhere.example"]) as web:
        assert await fetch(web, url, [url]) == (200, {"reached": True})
        # The connection that was just allowed opens nothing for the next request.
        for named in ([], [f"http://{host}:1/"]):
            with pytest.raises(Unreachable, match="add it to `private_addresses`"):
                await fetch(web, url, named)
    for allowed in ([host], ["127.0.0.0/8", "::1"]):
        async with egress.Web(allowed) as web:
            assert await fetch(web, url) == (200, {"reached": True})
    assert site.asked == [url if is_proxied else "/"] * 3


@pytest.mark.anyio
@pytest.mark.parametrize("host", ["[::ffff:127.0.0.1]", "2130706433", "127.1", "0x7f.0.0.1"])
async def test_no_other_spelling_reaches_it(site, host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with egress.Web([]) as web:
            with pytest.raises(Unreachable):
                await fetch(web, f"https://{host}:{listener.getsockname()[1]}/")
        assert select.select([listener], [], [], 0)[0] == []


OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
ZIPPED = gzip.compress(bytes(2**20))


@asynccontextmanager
async def answering(*replies):
    """A server that gives each head its reply, and hangs up for None. It reads no body."""
    heads, left = [], list(replies)

    async def serve(reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError):
            while left:
                heads.append((writer, await reader.readuntil(b"\r\n\r\n")))
                if (reply := left.pop(0)) is None:
                    return
                writer.write(reply)
                if b"413" in reply:
                    await asyncio.sleep(0.2)
                    return

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    async with server, egress.new_connector() as connector:
        port = server.sockets[0].getsockname()[1]
        yield egress.Target(connector, f"http://ana:pw@127.0.0.1:{port}/a?b#c"), heads


async def ask(target, method="GET", headers=(), body=b""):
    with await target.send(method, dict(headers), body) as response:
        return response.status, await response.read(1000)


@pytest.mark.anyio
async def test_a_connection_is_used_again_and_no_cookie_or_redirect_is_followed(site):
    moved = b"HTTP/1.1 307 X\r\nlocation: /b\r\nset-cookie: a=b\r\ncontent-length: 0\r\n\r\n"
    async with answering(moved, b"HTTP/1.1 103 Hints\r\n\r\n" + OK) as (target, heads):
        assert [await ask(target), await ask(target)] == [(307, b""), (200, b"ok")]
    assert heads[0] == heads[1] and heads[0][1].startswith(b"GET /a?b HTTP/1.1\r\n")
    assert b"Authorization: Basic YW5hOnB3\r\n" in heads[0][1]


@pytest.mark.anyio
async def test_neither_an_interim_nor_an_unasked_response_passes_for_an_answer(site):
    async with answering(b"HTTP/1.1 104 New\r\n\r\n" + OK, OK) as (target, heads):
        assert await ask(target) == (200, b"ok")
        heads[0][0].write(OK.replace(b"200", b"401"))
        await asyncio.sleep(0.05)
        assert await ask(target, "POST") == (200, b"ok")
    assert heads[0][0] is not heads[1][0]


@pytest.mark.anyio
async def test_a_plain_proxy_gets_its_own_credentials_and_a_url_without_any(monkeypatch):
    async with answering(OK, OK) as (proxy, heads), egress.new_connector() as connector:
        port = proxy._url.port
        monkeypatch.setenv("no_proxy", "elsewhere.example")
        monkeypatch.setenv("http_proxy", f"http://bo:pw@127.0.0.1:{port}")
        target = egress.Target(connector, f"http://ana:pw@localhost:{port}/a#c")
        assert [await ask(target), await ask(target)] == [(200, b"ok")] * 2
        monkeypatch.setenv("http_proxy", "http://bo:pw@127.0.0.1:port")
        with pytest.raises(aiohttp.ClientError):
            await ask(egress.Target(connector, f"http://localhost:{port}/"))
    for _, head in heads:
        assert head.startswith(b"GET http://localhost:%d/a HTTP/1.1\r\n" % port)
        assert b"\nProxy-Authorization: Basic Ym86cHc=\r\n" in head
        assert b"\nAuthorization: Basic YW5hOnB3\r\n" in head


@pytest.mark.anyio
async def test_only_a_request_without_effects_goes_again_after_a_hang_up(site):
    async with answering(None, OK, None, OK) as (target, heads):
        assert await ask(target) == (200, b"ok")
        with pytest.raises(aiohttp.ServerDisconnectedError):
            await ask(target, "POST")
    assert len(heads) == 3


@pytest.mark.anyio
async def test_an_answer_is_heard_though_the_body_was_never_read(site):
    async with answering(OK.replace(b"200", b"413"), OK) as (target, heads):
        assert await ask(target, "POST", body=bytes(32 * 2**20)) == (413, b"ok")
        assert await ask(target) == (200, b"ok")
    assert heads[0][0] is not heads[1][0]


@pytest.mark.anyio
async def test_what_is_not_http_too_large_or_would_split_a_header_fails(site):
    bomb = b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: %d\r\n\r\n" % len(ZIPPED)
    for reply, failure in (
        (b"hello\r\n\r\n", aiohttp.ClientError),
        (bomb + ZIPPED, egress.TooLarge),
    ):
        async with answering(reply) as (target, _):
            with pytest.raises(failure):
                await ask(target)
    async with answering() as (target, heads):
        with pytest.raises(ValueError):
            await ask(target, headers={"x": "a\r\ny: b"})
    assert not heads
