"""What comes in beside MCP: the console's pages, and signing in."""

import html
import json
import re
from base64 import urlsafe_b64encode
from functools import partial
from hashlib import sha256
from urllib.parse import parse_qs, urlencode, urlsplit

from benchmarks.client import Client
from benchmarks.wide import hosts
from benchmarks.wide.hosts import Feature
from benchmarks.wide.site import CALLBACK, CLIENT, CLIENT_SECRET, Site
from gateway.demo.stage import expect
from gateway.protocol.jsontext import JSONObject

_VERIFIER = "v" * 43
_CHALLENGE = urlsafe_b64encode(sha256(_VERIFIER.encode()).digest()).rstrip(b"=").decode()


async def _get(site: Site, client: Client, path: str, showing: str) -> str:
    page = (await client.fetch("GET", path, f"cookie: {site.cookie}\r\n")).decode()
    is_right = client.last_status == 200 and showing in page
    expect(is_right, f"{path} does not show {showing}: {client.last_status}, {page[-600:]}")
    return page


async def _post(client: Client, path: str, form: JSONObject, status: int, more: str = "") -> bytes:
    headers = f"content-type: application/x-www-form-urlencoded\r\n{more}"
    body = await client.fetch("POST", path, headers, urlencode(form).encode())
    expect(client.last_status == status, f"{path} gave {client.last_status}: {body[-600:]!r}")
    return body


async def _submit(
    site: Site, client: Client, path: str, action: str, status: int, **fields: str
) -> bytes:
    """Opens a page, and posts its first form that goes to `action`."""
    page = await _get(site, client, path, action)
    form = rf'action="{site.stage.url}({action}[^"]*)">\s*<input[^>]* value="(.*?)"'
    (target, token), *_ = re.findall(form, page)
    sent = {"request": token, **fields}
    return await _post(client, html.unescape(target), sent, status, f"cookie: {site.cookie}\r\n")


async def _open(path: str, showing: str, site: Site, client: Client) -> None:
    names = {"ticket": next(iter(site.pending)), "record": site.record}
    await _get(site, client, f"/console{path}".format(**names), showing)


async def _explain(site: Site, client: Client) -> None:
    path, arguments = "/console/apps/bench/explain", '{"value": "no-0", "size": 1}'
    page = await _submit(site, client, path, path, 200, tool="echo", arguments=arguments)
    expect(b"bench-0" in page, "the explanation does not name the rule.")


async def _export(site: Site, client: Client) -> None:
    path = "/console/audit?subject=caller-1"
    lines = await _submit(site, client, path, "/console/audit/export", 200, format="jsonl")
    expect(lines.count(b"\n") >= 10, "the export lacks records.")


async def _approve(site: Site, client: Client) -> None:
    ticket, site.approved[ticket] = site.pending.popitem()
    path = f"/console/approvals/{ticket}"
    await _submit(site, client, path, path, 303, decision="approve")


async def _token(site: Site, client: Client, **form: str) -> JSONObject:
    body = await _post(client, "/oauth/token", form | {"resource": site.ours.url}, 200)
    expect("access_token" in (tokens := json.loads(body)), "no token was issued.")
    return tokens


async def _sign_in_as_service(site: Site, client: Client) -> None:
    proof = {"client_id": CLIENT, "client_secret": CLIENT_SECRET}
    await _token(site, client, grant_type="client_credentials", **proof)


async def _sign_in_as_person(site: Site, client: Client) -> None:
    host = {"client_id": "desk", "redirect_uri": CALLBACK}
    asked = {"response_type": "code", "resource": site.ours.url, "code_challenge": _CHALLENGE}
    link = f"/oauth/authorize?{urlencode(host | asked)}&code_challenge_method=S256"
    await _submit(site, client, link, "/oauth/", 303, decision="allow")
    (code,) = parse_qs(urlsplit(client.last_location).query)["code"]
    redeem = partial(_token, site, client, **host)
    tokens = await redeem(grant_type="authorization_code", code=code, code_verifier=_VERIFIER)
    await redeem(grant_type="refresh_token", refresh_token=tokens["refresh_token"])


_SERVER = "a server with 20 tools"
# In this order, since each uses up what the one before it left.
ONE_AT_A_TIME = {
    "A write, held": Feature(_SERVER, hosts.hold),
    "A write, opened and approved in the console": Feature("the site", _approve),
    "An approved write": Feature(_SERVER, hosts.run_approved),
    "Sign-in by client credentials": Feature("10 clients", _sign_in_as_service),
    "Sign-in by consent and code, and a refresh": Feature("the site", _sign_in_as_person),
}

# What each must show.
_PAGES = {
    "": "Overview",
    "/approvals": "echo_1",
    "/queue": "echo_1",
    "/approvals/{ticket}": "Approve this call?",
    "/drift": "history",
    "/apps": "finder",
    "/apps/bench": "echo",
    "/apps/bench/connect": "/mcp/bench",
    "/audit": "/audit/records/",
    "/audit?text=call": "/audit/records/",
    "/audit/records/{record}": "Call record",
    "/audit/timeline?subject=caller-1": "echo",
    "/exposure": "caller-",
    "/me": "boss",
}
PAGES = {
    **{f"`/console{p}`": Feature("the site", partial(_open, p, s)) for p, s in _PAGES.items()},
    "`/console/apps/bench/explain`, opened and posted": Feature("the site", _explain),
    "`/console/audit`, and one caller's export": Feature("the site", _export),
}
