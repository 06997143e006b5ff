"""A gateway whose people sign in at one provider, before a server for each grant."""

import secrets
from contextlib import ExitStack, closing

from gateway.config import loader, pinfile
from gateway.policy.snapshot import Pin
from gateway.protocol.catalog import Catalog, Kind
from tests.support.hosts import LEGACY, reason
from tests.support.world import tool
from tests.upstream.oauth.peers import Authority, OverOldSse, Protected
from tests.upstream.oauth.visitor import Visitor, link_in


class Stage(ExitStack):
    """Each server has an app of its own name. `corp` signs people in; `vendor` is the servers'."""

    def __init__(self, world):
        super().__init__()
        self.world, self.peers = world, []
        self.corp, self.vendor = self.add(Authority()), self.add(Authority())
        self.modern = self.add(Protected(self.vendor))
        self.legacy = self.add(Protected(self.vendor, LEGACY))
        self.old = self.add(OverOldSse(self.vendor))
        self.service = self.add(Protected(self.vendor))
        self.inhouse = self.add(Protected(self.corp))
        world.env |= {f"{name}_SECRET": secrets.token_hex() for name in ("LOGIN", "BOT", "SWAP")}
        self.corp.clients = {"login": world.env["LOGIN_SECRET"], "swap": world.env["SWAP_SECRET"]}
        self.vendor.clients = {"bot": world.env["BOT_SECRET"]}
        bot = {"client_id": "bot", "client_secret": "${BOT_SECRET}", "issuer": self.vendor.origin}
        swap = {"client_id": "swap", "client_secret": "${SWAP_SECRET}", "issuer": self.corp.origin}
        self.servers = {
            "modern": self.modern.entry(grant="per_user"),
            "legacy": self.legacy.entry(grant="per_user", scopes=["repo"]),
            "old": self.old.entry(grant="per_user"),
            "service": self.service.entry(grant="client_credentials", **bot),
            "inhouse": self.inhouse.entry(grant="token_exchange", scopes=["hr"], **swap),
        }
        self.write_policy()

    def add(self, peer):
        self.peers.append(self.enter_context(closing(peer)))
        return peer

    def write_policy(self, **more):
        login = {"issuer": "corp", "allow": ["authenticated"], "client_id": "login"}
        login["client_secret"] = "${LOGIN_SECRET}"
        auth = {"issuers": {"corp": {"url": self.corp.origin}}, "login": login}
        apps = {name: {"tools": {name: ["*"]}} for name in self.servers}
        settings = {"auth": auth, "private_addresses": ["127.0.0.1"], **more}
        self.world.write_policy(self.servers, apps, **settings)

    def serve(self):
        """Writes the pins directly. How `pin` comes by them has its own tests."""
        tools = {name: tool(name) for name in ("read", "write")}
        catalog = Catalog({"name": "p", "version": "1"}, None, {Kind.TOOL: tools})
        for name, server in loader.load(
            self.world.policies, {}, with_pins=False
        ).policy.servers.items():
            pinfile.write(self.world.policies, name, Pin(server.launch, catalog))
        self.world.serve()
        return self

    def host(self, app, user, **options):
        token = self.corp.app_token(user, f"{self.world.url}/mcp/{app}")
        return self.world.host(app, token=token, **options)

    def connected(self, app, user):
        host, visitor = self.host(app, user), Visitor(user)
        refused = host.call("read")
        assert reason(refused) == "sign_in_required"
        visitor.connect(link_in(refused))
        return host, visitor

    def gateways_token(self, app, user):
        return Visitor(user).sign_in_to_app(self.world.url, app)

    def leaked(self, *more):
        """The secrets that stand in the log, the database, a pin or any further text."""
        world = self.world
        files = [
            *world.folder.glob("*.log"),
            *world.state.glob("*.db*"),
            *world.policies.rglob("*.*"),
        ]
        written = b"".join([*(path.read_bytes() for path in files), *map(str.encode, more)])
        known = [*self.corp.issued, *self.vendor.issued, *self.corp.clients.values()]
        return [
            secret for secret in [*known, world.env["BOT_SECRET"]] if secret.encode() in written
        ]
