"""A gateway whose people sign in at a provider, with a host and a browser for each."""

import html
import itertools
import re

from tests.authserver.imitation import CLIENT, SECRET, Imitation
from tests.authserver.parties import CALLBACK, Browser, Client
from tests.support.world import tool

HOSTILE = "</pre></textarea></title>'><img id=hostile src=x onerror=alert(1)>{{7*7}}"


def text_of(page):
    markup = r"<style>.*</style>|<script.*</script>|<[^>]*>"
    return " ".join(html.unescape(re.sub(markup, "", page.text, flags=re.DOTALL)).split())


def sections(page):
    return re.findall(r"</svg>([^<]+)</a>", page.text)


def press(person, page, action, **fields):
    """Posts the first form whose action has this in it."""
    pattern = rf'action="([^"]*{re.escape(action)}[^"]*)">\s*<input[^>]* value="(.*?)"'
    url, token = re.search(pattern, page.text).groups()
    return person.http.post(html.unescape(url), data={"request": token, **fields})


class Office:
    def __init__(self, world, provider=Imitation):
        self.world, self.provider, self._numbers = world, provider(), itertools.count()
        self.console = f"{world.url}/console"
        world.env |= {"LOGIN": SECRET, "no_proxy": "*"}
        login = {"issuer": "corp", "allow": ["group:staff"], "client_id": CLIENT}
        one = {"one": ["*"]}
        self.servers = {name: world.scripted(name) for name in ("one", "web", "bank", "fickle")}
        self.servers["bank"].change(tools=[tool("read", HOSTILE)])
        entries = {name: server.entry() for name, server in self.servers.items()}
        entries["fickle"] |= {"recheck": "0.2s", "labels": ["untrusted"]}
        world.start(
            entries,
            {
                "main": {"tools": one, "token_budget": 4000},
                "own": {"tools": one, "approval": {"by": "caller"}},
                "ops": {"tools": one, "approval": {"by": ["group:sre"]}},
                **{name: {"tools": {name: ["read"]}} for name in ("web", "bank", "fickle")},
            },
            auth={
                "issuers": {"corp": {"url": self.provider.url}},
                "login": {**login, "client_secret": "${LOGIN}"},
                "clients": {"desk": {"redirect_uris": [CALLBACK]}},
                "roles": {
                    "approver": ["group:leads"],
                    "auditor": ["group:auditors"],
                    "admin": ["group:admins"],
                },
            },
            rules={
                "no-secrets": {
                    "tools": {"one": ["read"]},
                    "when": 'has(args.path) && args.path == "secret"',
                    "then": "deny",
                    "reason": "Not that one.",
                }
            },
            forbid={
                "asks": {"servers": ["one", "web"], "then": "ask"},
                "denies": {"servers": ["one", "bank"]},
            },
        )

    def person(self, *groups):
        user = f"user{next(self._numbers):03}"
        self.provider.people[user] = ["staff", *groups]
        return Browser(self.world.url, self.provider, user)

    def host(self, person, app="main"):
        tokens = Client(self.world.url, "desk", app=app).sign_in(person)
        return self.world.host(app, token=tokens["access_token"])

    def link(self, id_):
        return f"{self.console}/approvals/{id_}"

    def close(self):
        self.provider.close()
