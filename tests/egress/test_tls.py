"""A server's private CA and client certificate, against listeners that note whom they meet."""

import json
import re
import ssl
import subprocess
from contextlib import closing, contextmanager

import pytest
import yaml

from tests.support.certificates import authority, mount
from tests.support.hosts import LEGACY, reason, said
from tests.support.manual import DOCS, blocks
from tests.support.relay import relay
from tests.support.world import WAIVER, eventually
from tests.upstream.oauth.peers import Authority, Protected

PAGE = (DOCS / "tls.md").read_text()
CA, CLIENTS, STRANGER = authority(), authority("clients"), authority("stranger")


class Noted:
    """A connection that notes each `tag` that passes, beside the name of its client."""

    def __init__(self, connection, met):
        self._connection, self._met = connection, met
        subject = (connection.getpeercert() or {}).get("subject")
        self._client = subject and subject[0][0][1]
        self.fileno, self.sendall = connection.fileno, connection.sendall
        met.add((self._client, None))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._connection.close()

    def recv(self, size):
        data = self._connection.recv(size)
        self._met.update((self._client, tag.decode()) for tag in re.findall(rb"tag-\w+", data))
        return data


@contextmanager
def front(world, port, own=None, demand=ssl.CERT_REQUIRED, version=ssl.TLSVersion.TLSv1_3):
    """Ends TLS before a port. Gives its origin, and the pairs of client and tag that it has met."""
    context, met = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), set()
    context.load_cert_chain(*mount(world.folder / "front", own or CA.issue()).values())
    context.load_verify_locations(cadata=CLIENTS.cert)
    context.verify_mode, context.maximum_version = demand, version

    def shake_hands(plain):
        with plain.dup() as rest:
            try:
                return Noted(context.wrap_socket(plain, server_side=True), met), port
            except ssl.SSLError:
                # To close with a request unread would be a reset, which can overtake the alert.
                while rest.recv(65536):
                    pass
                raise

    with relay(shake_hands) as outer:
        yield f"https://localhost:{outer}", met


def tls_of(world, name, ca=CA):
    files = mount(world.folder / name, CLIENTS.issue(name), ca=ca.cert)
    return {part: f"${{file:{path}}}" for part, path in files.items()}


@pytest.mark.slow
def test_servers_on_one_port_keep_their_certificates_and_rotate_alone(world):
    server = world.scripted(transport="http", era=LEGACY)
    with front(world, server.port, demand=ssl.CERT_OPTIONAL) as (origin, met):
        settings = {
            "one": tls_of(world, "one"),
            "two": tls_of(world, "two"),
            "bare": {"ca": CA.cert},
        }
        servers = {
            name: server.entry(
                url=f"{origin}/mcp", tls=tls, prefix=f"{name}_", headers={"X-Of": f"tag-{name}"}
            )
            for name, tls in settings.items()
        }
        world.start(servers)
        host = world.host()

        def counts():
            return [said(host.call(f"{name}_read", do="count"))["count"] for name in servers]

        assert [counts(), counts()] == [[1, 1, 1], [2, 2, 2]]
        expected = {("one", "tag-one"), ("two", "tag-two"), (None, "tag-bare")}
        assert {pair for pair in met if pair[1]} == expected

        mount(world.folder / "one", rotated := CLIENTS.issue("rotated"), ca=CA.cert)
        eventually(lambda: world.logged("reloaded"))
        # A count belongs to a session, so only the first server has a new one.
        assert counts() == [1, 3, 3]
        assert {pair for pair in met if pair[1]} == expected | {("rotated", "tag-one")}

        mount(world.folder / "one", rotated, key=CA.key, ca=CA.cert)
        assert (
            "servers.one.tls.key" in eventually(lambda: world.logged("reload_failed"))[0]["cause"]
        )
        assert counts() == [2, 4, 4]

        # The key is a secret. A certificate is text that results may well hold.
        line = rotated.key.splitlines()[2]
        assert "redacted" in said(host.call("two_read", text=line))["text"]
        assert json.dumps(rotated.cert) in json.dumps(
            said(host.call("two_read", text=rotated.cert))
        )
        world.stop()
    pins = b"".join(path.read_bytes() for path in world.policies.glob("pins/*"))
    assert line.encode() not in world.stored() + pins + world.log().encode()
    assert b"tls" not in pins


def test_the_example_is_pinned_and_examined_and_its_ca_is_its_own(world):
    server = world.scripted(transport="sse", era=LEGACY)
    tls_of(world, "ledger")
    with front(world, server.port) as (origin, met):
        example = blocks("tls", "yaml")[0].replace("/run", str(world.folder))
        servers = yaml.safe_load(example.replace("https://ledger.internal/mcp", f"{origin}/sse"))[
            "servers"
        ]
        world.write_policy(servers)
        world.run("pin", "--yes")
        assert "matches its pin" in world.run("doctor").stdout
        assert met == {("ledger", None)}

        world.write_policy(servers | {"other": {"url": f"{origin}/sse", "labels": []}})
        complaint = world.run("pin", "--yes", status=2).stderr
        assert re.search(r"other.*Give its CA in `tls.ca`", complaint)
        assert "ledger" not in complaint


def pair(issued):
    return {"ca": CA.cert, "cert": issued.cert, "key": issued.key}


GOOD = pair(CLIENTS.issue("good"))
OLD = {"version": ssl.TLSVersion.TLSv1_2}
FAILURES = {
    "another CA": ({}, GOOD | {"ca": STRANGER.cert}, "Give its CA in `tls.ca`"),
    "another name": ({"own": CA.issue("elsewhere")}, GOOD, "Use a name in the URL"),
    "it has expired": ({"own": CA.issue(days=(-2, -1))}, GOOD, "Have its certificate renewed"),
    "no certificate": ({}, {"ca": CA.cert}, "set `tls.cert` and `tls.key`"),
    "no certificate, TLS 1.2": (OLD, {"ca": CA.cert}, "check `tls.cert` and `tls.key`"),
    "a stranger's": ({}, pair(STRANGER.issue()), "must come from a CA that it trusts"),
    "ours has expired": ({}, pair(CLIENTS.issue(days=(-2, -1))), "renew `tls.cert`"),
}


@pytest.fixture(scope="module")
def server(module_world):
    return module_world.scripted(transport="http")


@pytest.mark.parametrize(("listener", "tls", "cure"), FAILURES.values(), ids=FAILURES)
def test_a_failed_handshake_says_what_to_mend(world, server, listener, tls, cure):
    with front(world, server.port, **listener) as (origin, met):
        world.write_policy({"one": server.entry(url=f"{origin}/mcp", tls=tls)})
        assert cure in world.run("pin", "--yes", status=2).stderr
    assert not met


def test_an_issuing_ca_or_the_servers_own_certificate_will_do(world, server):
    issuing = CA.issue("issuing", is_ca=True)
    with front(world, server.port, own := issuing.issue()) as (origin, _):
        for ca in (STRANGER.cert + issuing.cert, own.cert):
            world.write_policy({"one": server.entry(url=f"{origin}/mcp", tls=GOOD | {"ca": ca})})
            world.run("pin", "--yes")


def test_a_proxy_is_never_shown_the_certificate(world, server):
    def tunnel(connection):
        tunnels.append(connection.recv(65536))
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return connection, int(origin.rpartition(":")[2])

    tunnels = []
    with front(world, server.port) as (origin, met), relay(tunnel) as proxy:
        world.write_policy({"one": server.entry(url=f"{origin}/mcp", tls=GOOD)})
        world.env |= {"https_proxy": origin, "no_proxy": "elsewhere.example"}
        assert "use an http:// proxy" in world.run("pin", "--yes", status=2).stderr
        assert not met
        world.env["https_proxy"] = f"http://127.0.0.1:{proxy}"
        world.run("pin", "--yes")
        assert tunnels[0].startswith(b"CONNECT")


def port(peer):
    return int(peer.origin.rpartition(":")[2])


def test_oauth_uses_them_on_the_servers_origin_alone(world):
    with (
        closing(Authority()) as issuer,
        closing(Protected(issuer)) as server,
        front(world, port(server)) as (origin, _),
        front(world, port(issuer), demand=ssl.CERT_OPTIONAL) as (signed_by_its_ca, met),
    ):
        issuer.clients["bot"] = world.env["BOT_SECRET"] = "a-client-secret"
        server.url = server.url.replace(server.origin, origin)
        server.origin = origin
        server.reset()
        bot = {"grant": "client_credentials", "client_id": "bot", "client_secret": "${BOT_SECRET}"}
        world.write_policy({"one": server.entry(**bot, issuer=issuer.origin) | {"tls": GOOD}})
        world.run("pin", "--yes")
        assert "/about" in [path for _, path, _, _ in server.heard]

        world.write_policy({"one": server.entry(**bot, issuer=signed_by_its_ca) | {"tls": GOOD}})
        assert "SSL_CERT_FILE" in world.run("pin", "--yes", status=2).stderr
        assert not met


URL = {"url": "https://localhost:1/mcp", "labels": []}
FILES = {"cert": "${file:/run/a.crt}", "key": "${file:/run/a.key}"}
MISTAKES = {
    "starts with https://": [URL | {"url": "http://localhost:1", "tls": FILES}],
    "belongs to a server with `url`": [{"command": "x", "labels": [], "tls": FILES}],
    "Give both `cert` and `key`": [URL | {"tls": {"cert": FILES["cert"]}}],
    "name a PEM file as in": [URL | {"tls": {"ca": "/run/ca.crt"}}],
    "The keys here are ca, cert, key": [URL | {"tls": {"verify": False}}],
    "share the secret ${file:/run/a.key}": [URL | {"tls": FILES}] * 2,
}


@pytest.mark.parametrize("words", MISTAKES)
def test_check_finds_mistakes_without_reading_a_file(world, words):
    world.write_policy(dict(zip("ab", MISTAKES[words], strict=False)))
    complaint = world.run("check", status=1).output
    assert words in complaint
    assert "cannot be read" not in complaint


def test_a_ca_can_be_shared_and_a_copied_key_cannot(world, server):
    own = CLIENTS.issue()
    ca = f"${{file:{mount(world.folder / 'ca', own, ca=CA.cert)['ca']}}}"
    with front(world, server.port) as (origin, _):

        def write(*issued):
            entries = {
                name: server.entry(url=f"{origin}/mcp", tls=pair(each) | {"ca": ca}, prefix=name)
                for name, each in zip("ab", issued, strict=True)
            }
            world.write_policy(entries)

        write(own, CLIENTS.issue())
        world.run("pin", "--yes")
        world.run("check")
        write(own, CLIENTS.issue("reissued", private=own.private))
        refused = world.run("serve", "--port", str(world.port), *WAIVER, status=1)
        assert "`a` and `b` have the same key" in refused.stderr
        assert "have the same key" in world.run("doctor", status=1).stdout


@pytest.mark.slow
def test_the_manuals_bundle_lets_a_webhook_be_reached(world):
    (world.folder / "company-ca.pem").write_text(CA.cert)
    script = re.search(r"```sh\n(cat .*?)```", PAGE, re.DOTALL)[1] + "printenv SSL_CERT_FILE"
    bundle = subprocess.check_output(["sh", "-ec", script], cwd=world.folder, text=True).strip()
    with (
        closing(Authority()) as receiver,
        front(world, port(receiver), demand=ssl.CERT_OPTIONAL) as (origin, met),
    ):
        world.env |= {"SSL_CERT_FILE": bundle, "HOOK": f"{origin}/hook"}
        notify = [{"slack": "${HOOK}", "events": ["approval"]}]
        world.start({"one": world.scripted().entry()}, notify=notify)
        assert reason(world.host().call("write")) == "approval_pending"
        eventually(lambda: receiver.asked("hook"))
        assert met == {(None, None)}
