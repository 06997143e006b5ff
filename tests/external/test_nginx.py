"""The nginx configuration in docs/tls.md, before a gateway at a sub-path and before a server."""

import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.certificates import authority, mount
from tests.support.manual import blocks
from tests.support.world import await_port, free_port

CA = authority()
# One process, which keeps all its files in its own folder.
FRAME = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; {folders} {server} }}"""


def nginx(world, port, upstream, edit):
    """Only addresses and paths are changed, and what `edit` says."""
    folder = world.folder / "nginx"
    mount(folder, CA.issue())
    server = blocks("tls", "nginx")[0]
    assert edit[0] in server
    server = server.replace(*edit, 1).replace("listen 443", f"listen 127.0.0.1:{port}")
    server = server.replace(":8080", f":{upstream}").replace("/run/tls", str(folder))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(FRAME.format(folders=folders, server=server))
    await_port(port, world.spawn(["nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"]))


async def converse(url, token, pause, mode):
    heard, headers = [], {"Authorization": f"Bearer {token}"}

    async def on_progress(progress, total, message):
        # The server goes no further until its first report has come all the way here.
        heard.append(progress)
        pause.unlink(missing_ok=True)

    async with (
        asyncio.timeout(30),
        httpx2.AsyncClient(
            headers=headers, verify=CA.trusted(), trust_env=False, timeout=30
        ) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        assert [each.name for each in (await client.list_tools()).tools] == [
            "read",
            "write",
            "run_approved",
        ]
        # More than nginx takes by default.
        large = await client.call_tool("read", {"text": "a " * 600_000})
        assert len(large.content[0].text) > 1_200_000
        pause.touch()
        result = await client.call_tool("read", {"do": "progress"}, progress_callback=on_progress)
        assert (result.content[0].text, heard) == ('"done"', [1, 2, 3])


@pytest.mark.parametrize("ending", [":8080;", ":8080/;"], ids=["kept", "stripped"])
def test_the_official_client_works_through_nginx_at_a_sub_path(world, ending):
    server, port = world.scripted(), free_port()
    origin = f"https://localhost:{port}"
    public, url = f"{origin}/gateway", f"{origin}/gateway/mcp/main"
    world.start({"one": server.entry()}, public_url=public)
    nginx(world, port, world.port, (":8080;", ending))

    for mode in ("auto", "legacy"):
        asyncio.run(converse(url, world.token(), server.folder / "pause", mode))

    with httpx2.Client(verify=CA.trusted(), trust_env=False) as http:
        named = http.post(url).headers["www-authenticate"].split('"')[1]
        for place in (named, f"{origin}/.well-known/oauth-protected-resource/gateway/mcp/main"):
            assert http.get(place).json()["resource"] == url
        issuer = http.get(f"{origin}/.well-known/oauth-authorization-server/gateway").json()
        assert issuer["issuer"] == public
        assert "error" in http.post(issuer["token_endpoint"], data={"grant_type": "x"}).json()


def test_a_server_behind_nginx_that_asks_for_a_client_certificate(world):
    server, port, own = world.scripted(transport="http"), free_port(), CA.issue("gateway")
    files = mount(world.folder / "client", own, ca=CA.cert)
    asks = f"ssl_verify_client on; ssl_client_certificate {files['ca']};"
    route = "location /mcp { proxy_pass http://127.0.0.1:8080; }"
    nginx(world, port, server.port, ("server {", f"server {{ {asks} {route}"))
    tls = {part: f"${{file:{path}}}" for part, path in files.items()}
    entry = server.entry(url=f"https://localhost:{port}/mcp")

    world.write_policy({"one": entry | {"tls": {"ca": tls["ca"]}}})
    assert "check `tls.cert` and `tls.key`" in world.run("pin", "--yes", status=2).stderr
    assert not server.heard()
    world.start({"one": entry | {"tls": tls}})
    assert not world.host().call("read").get("isError")
