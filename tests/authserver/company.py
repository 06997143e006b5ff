"""A gateway with everything that `auth` offers, and the parties around it."""

import itertools
import ssl
from contextlib import ExitStack, closing
from urllib.parse import parse_qsl, urlsplit

from tests.authserver.imitation import CLIENT, SECRET, Imitation
from tests.authserver.parties import CALLBACK, Browser, Client
from tests.identity.provider import Key, Provider, knock
from tests.support.certificates import certificate
from tests.support.relay import relay

BOT_SECRET = "a service's secret, with + and %41"


class Company(ExitStack):
    def __init__(self, world):
        super().__init__()
        self.world, self.url, self._numbers = world, world.url, itertools.count()
        self.provider = self.enter_context(closing(Imitation()))
        self.site = self.enter_context(closing(Provider()))
        self.key, self.server = Key(None), world.scripted(transport="http")
        world.env |= {"LOGIN": SECRET, "BOT": BOT_SECRET, "PEM": self.key.public.as_pem().decode()}
        world.env["SSL_CERT_FILE"] = certificate(world.folder / "ca")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(world.env["SSL_CERT_FILE"])
        port = int(self.site.url.rpartition(":")[2])
        secure = self.enter_context(relay(lambda c: (tls.wrap_socket(c, server_side=True), port)))
        self.site_url = f"https://localhost:{secure}"
        world.env["no_proxy"] = "*"

    def start(self, **more):
        own = {"client_id": CLIENT, "client_secret": "${LOGIN}"}
        auth = {
            "issuers": {"corp": {"url": self.provider.url, "introspection": own}},
            "login": {"issuer": "corp", "allow": ["group:staff"], **own},
            "clients": {
                "bot": {"secret": "${BOT}", "groups": ["bots"]},
                "signer": {"public_key": "${PEM}"},
                "desk": {"redirect_uris": [CALLBACK]},
                "portal": {"redirect_uris": ["https://portal.example/back"], "secret": "${BOT}"},
            },
        }
        apps = {
            "main": {},
            "ops": {"callers": ["group:sre", "group:bots"]},
            "scoped": {"scopes": ["files:read", "files:write"]},
        }
        apps = {name: {"tools": {"one": ["*"]}, **app} for name, app in apps.items()}
        more = {"auth": auth, "private_addresses": ["127.0.0.1", "::1"], **more}
        self.world.start({"one": self.server.entry()}, apps, **more)
        return self

    def person(self, *groups):
        """The browser of someone new."""
        user = f"user{next(self._numbers)}"
        self.provider.people[user] = list(groups or ["staff"])
        return Browser(self.url, self.provider, user)

    def client(self, id_="desk", **options):
        return Client(self.url, id_, **options)

    def described(self, redirect=CALLBACK, key=None, **changed):
        """A client whose id is the URL of its document."""
        path = f"/client{next(self._numbers)}.json"
        document = {"client_id": self.site_url + path, "client_name": "Described"}
        self.site.pages[path] = {**document, "redirect_uris": [redirect], **changed}
        return self.client(self.site_url + path, redirect=redirect, key=key)

    def status(self, tokens, app="main"):
        return knock(self.world, tokens["access_token"], app).status_code


def begun(company, web, link):
    """Sends the callback of a new sign-in, with a made-up code, each time that it is called."""
    onward = web.get(link)
    web.cookies.clear()
    state = dict(parse_qsl(urlsplit(onward.headers["location"]).query))["state"]
    cookie = {"Cookie": onward.headers["set-cookie"].partition(";")[0]}
    url = f"{company.url}/oauth/callback?state={state}&code=x"
    return lambda: web.get(url, headers=cookie).status_code
