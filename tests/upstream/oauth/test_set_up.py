"""`check`, `pin` and `init` for servers that take OAuth, and what a changed policy does."""

import json
import re

import httpx2
import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, x25519

from gateway.upstream.oauth.discovery import Challenge
from tests.config.folder import Folder
from tests.identity.provider import Key
from tests.support.hosts import reason, said
from tests.support.manual import blocks
from tests.support.world import free_port, tool
from tests.upstream.oauth.visitor import Visitor, link_in, pin_at_terminal

CLIENT = {"client_id": "c", "client_secret": "${KEY}", "issuer": "https://as.example"}
PERSONAL, OWN = {"grant": "per_user"}, {"grant": "client_credentials", **CLIENT}


@pytest.mark.parametrize(
    ("entry", "cure"),
    [
        ({"oauth": {"grant": "per-user"}}, "per_user"),
        ({"oauth": PERSONAL, "url": None, "command": "x"}, "a server with `url`"),
        ({"oauth": PERSONAL, "headers": {"authorization": "x"}}, "Keep one of the two"),
        ({"oauth": PERSONAL, "url": "https://a:${B}@a.example"}, "second credential"),
        ({"oauth": PERSONAL, "shared": True}, "acts for one caller"),
        ({"oauth": {**PERSONAL, "parameters": {"state": "x"}}}, "sets this parameter"),
        ({"oauth": {**OWN, "parameters": {"resource": "x"}}}, "sets this parameter"),
        ({"oauth": {**OWN, "issuer": None}}, "Add `issuer`"),
        ({"oauth": {**OWN, "issuer": "http://as.example"}}, "Use https"),
        ({"oauth": {**OWN, "client_id": None}}, "Add `client_id`"),
        ({"oauth": {**OWN, "client_secret": None}}, "needs `client_secret`"),
        ({"oauth": {**OWN, "private_key": "${PEM}"}}, "either `client_secret`"),
        ({"oauth": {**OWN, "client_secret": "${SHARED}"}}, "share the secret ${SHARED}"),
        ({"oauth": {**OWN, "grant": "token_exchange"}}, "only to its own issuer"),
    ],
)
def test_check_names_the_cure(world, entry, cure):
    plain = {"url": "https://a.example/mcp", "labels": []}
    world.write_policy({"a": plain | entry, "b": {**plain, "headers": {"X-Key": "${SHARED}"}}})
    assert cure in world.run("check", status=1).output


def test_no_sandbox_may_read_a_private_key(world):
    (folder := world.folder / "keys").mkdir()
    oauth = {**OWN, "client_secret": None, "private_key": f"${{file:{folder}/a.pem}}"}
    remote = {"url": "https://a.example/mcp", "labels": [], "oauth": oauth}
    local = {"command": "true", "labels": [], "sandbox": {"read": [str(folder)]}}
    world.write_policy({"a": remote, "b": local})
    assert f"the secret file {folder}/a.pem" in world.run("check", status=1).output


def test_the_manuals_examples_pass_check_without_their_secrets(tmp_path):
    (example,) = blocks("credentials", "yaml")
    folder = Folder(tmp_path)
    folder.write(example)
    for name, server in yaml.safe_load(example)["servers"].items():
        folder.pin(name, ["search"], {"url": server["url"]})
    assert folder.check() == []


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (["Basic scope=x"], None),
        (["bearer"], Challenge()),
        (["Negotiate a/b+c==, Bearer title*=UTF-8''a, error=e"], Challenge(error="e")),
        (['Bearer realm="scope=\\"x\\"",scope="a b", DPoP scope=c'], Challenge(None, ("a", "b"))),
        (
            ["Basic", "Bearer error=e, resource_metadata=http://a/b"],
            Challenge("http://a/b", (), "e"),
        ),
    ],
)
def test_the_bearer_challenge_is_found_among_others(headers, expected):
    assert Challenge.read(headers) == expected


def test_pin_signs_a_jwt_and_can_replace_or_omit_the_resource(own_stage):
    world, vendor, key = own_stage.world, own_stage.vendor, Key(None)
    vendor.clients["bot"], oauth = key, own_stage.servers["service"]["oauth"]
    form = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    world.env["PEM"] = key.private.private_bytes(serialization.Encoding.PEM, *form).decode()
    oauth |= {"client_secret": None, "private_key": "${PEM}", "resource": "none", "scopes": []}
    oauth["parameters"] = {"audience": own_stage.service.url}
    own_stage.write_policy()
    world.run("pin", "service", "--yes")
    assert not {"resource", "scope"} & vendor.asked("token")[0].keys()
    oauth["resource"] = "api://other"
    own_stage.write_policy()
    assert "status 401" in world.run("pin", "service", "--check", status=2).stderr
    assert len(vendor.asked("token", resource="api://other")) <= 3
    odd = (
        x25519.X25519PrivateKey.generate(),
        *map(ec.generate_private_key, (ec.SECP256K1(), ec.SECP224R1())),
    )
    pems = [each.private_bytes(serialization.Encoding.PEM, *form) for each in odd]
    for pem in (key.public.as_pem(), *pems):
        world.env["PEM"] = pem.decode()
        assert "private key in PEM" in world.run("pin", "service", status=2).stderr


@pytest.mark.parametrize(("name", "paste"), [("legacy", False), ("inhouse", True)])
def test_pin_signs_the_operator_in_once_and_stores_nothing(own_stage, name, paste):
    world, server = own_stage.world, getattr(own_stage, name)
    server.tools_of = lambda _, token: [tool("read", f"Your token is {token}.")]
    status, output = pin_at_terminal(world, name, "--yes", paste=paste)
    assert status == 0 and len(server.authority.asked("authorization")) == 1, output
    assert "Your token is [redacted]." in (world.policies / f"pins/{name}.json").read_text()
    assert own_stage.leaked(output) == [] and ("not the URL" in output) == paste
    for table in ("server_connections", "server_registrations"):
        assert world.sql(f"SELECT * FROM {table}") == []


@pytest.mark.parametrize(
    ("about", "described", "settings", "cause"),
    [
        ({"resource": "https://other.example/mcp"}, {}, {}, "another resource"),
        ({"resource": "{origin}/m"}, {}, {}, "another resource"),
        ({"resource": "{origin}"}, {}, {}, "another resource"),
        ({}, {}, {"private_addresses": []}, "private address"),
        ({}, {"issuer": "https://other.example"}, {}, "names the issuer"),
        ({}, {"code_challenge_methods_supported": ["plain"]}, {}, "PKCE"),
    ],
)
def test_discovery_that_does_not_add_up_goes_no_further(
    own_stage, about, described, settings, cause
):
    origin = own_stage.modern.origin
    own_stage.modern.described = {name: text.format(origin=origin) for name, text in about.items()}
    own_stage.vendor.described = described
    own_stage.write_policy(**settings)
    assert cause in own_stage.world.run("pin", "modern", status=2).stderr
    assert own_stage.vendor.asked("registration") == []


@pytest.mark.parametrize("ending", ["/", ""])
def test_metadata_is_found_for_a_url_that_ends_in_a_slash(own_stage, ending):
    server, own = own_stage.service, own_stage.service.answer
    url = server.url + "/"

    def answer(method, path, message, headers):
        if path == f"/.well-known/oauth-protected-resource/mcp{ending}":
            return 200, {"resource": url}, {}
        if method == "GET":
            return 404, None, {}
        return *own(method, path.removesuffix("/"), message, headers)[:2], {}

    server.answer, server.url, own_stage.servers["service"]["url"] = answer, url, url
    own_stage.write_policy()
    own_stage.world.run("pin", "service", "--yes")
    assert {form["resource"] for form in own_stage.vendor.asked("token")} == {url}


def test_a_parent_is_the_resource_where_its_own_metadata_says_so(own_stage):
    server, own = own_stage.service, own_stage.service.answer

    def answer(method, path, message, headers):
        if path == "/.well-known/oauth-protected-resource":
            return 200, {"resource": server.origin}, {}
        return (
            (404, None, {}) if method == "GET" else (*own(method, path, message, headers)[:2], {})
        )

    server.answer, server.url = answer, server.origin
    own_stage.world.run("pin", "service", "--yes")
    assert {form["resource"] for form in own_stage.vendor.asked("token")} == {server.origin}


def test_what_is_no_access_token_never_reaches_the_server(own_stage):
    own_stage.vendor.fault = 200, {"access_token": "an-id-token", "token_type": "N_A"}
    assert "unsupported_token_type" in own_stage.world.run("pin", "service", status=2).stderr
    assert "an-id-token" not in str(own_stage.service.heard)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["http://localhost:{port}/back", "https://gateway.example/back"])
def test_pin_ends_a_sign_in_at_a_fixed_redirect_uri(own_stage, place):
    world, uri = own_stage.world, place.format(port=free_port())
    options = ("modern", "--yes", "--redirect-uri", uri)
    status, output = pin_at_terminal(world, *options, paste=uri.startswith("https"))
    assert status == 0 and own_stage.vendor.asked("token")[0]["redirect_uri"] == uri, output
    assert "https" in world.run("pin", "--redirect-uri", "http://a.example/b", status=2).stderr


def test_stored_tokens_outlast_a_restart_but_not_a_move_to_another_row_or_url(own_stage):
    stage, world = own_stage.serve(), own_stage.world
    hosts = [stage.connected(*each)[0] for each in (("modern", "ana"), ("legacy", "ana"))]
    thief = stage.connected("modern", "ben")[0]
    assert "matches its pin" in world.run("pin", "modern", "--check", "--as", "ana").stdout
    assert world.audit(subject="ana", server="modern")[-1]["detail"]["by"].startswith("operator:")
    assert "no single person" in world.run("pin", "modern", "--as", "cy", status=2).stderr
    world.stop()
    world.sql(
        "UPDATE server_connections SET details = (SELECT details FROM server_connections "
        "WHERE server = 'modern' AND caller LIKE '%ana') WHERE caller LIKE '%ben'"
    )
    stage.servers["legacy"]["url"] += "?moved"
    stage.write_policy()
    stage.serve()
    assert said(hosts[0].call("read"))["user"] == "ana"
    assert [reason(each.call("read")) for each in (hosts[1], thief)] == ["sign_in_required"] * 2
    del stage.servers["legacy"]
    stage.write_policy()
    assert "not revoked" in world.run("connections", "disconnect", "--server", "legacy").stdout


def test_behind_https_the_gateway_is_known_by_its_own_document(own_stage):
    stage, world, public = own_stage, own_stage.world, "https://gateway.example"
    stage.vendor.described = {"client_id_metadata_document_supported": True}
    stage.write_policy(public_url=public)
    stage.serve()

    class Ingress(httpx2.HTTPTransport):
        def handle_request(self, request):
            url = re.sub(f"^{public}", world.url, str(request.url))
            inner = httpx2.Request(
                request.method, url, headers=request.headers, content=request.read()
            )
            return super().handle_request(inner)

    visitor = Visitor("ana")
    host = world.host(token=stage.corp.app_token("ana", f"{public}/mcp/modern"))
    host.url, host.http = f"{public}/mcp/modern", httpx2.Client(transport=Ingress())
    visitor.http = httpx2.Client(transport=Ingress())
    visitor.connect(link_in(host.call("read")))
    assert said(host.call("read"))["user"] == "ana" and stage.vendor.asked("registration") == []
    (asked,) = stage.vendor.asked("authorization")
    document = host.http.get(asked["client_id"]).json()
    assert document["client_id"] == asked["client_id"]
    assert document["redirect_uris"] == [asked["redirect_uri"]]


@pytest.mark.sqlite
def test_init_proposes_per_user_for_a_server_that_challenges(own_stage):
    world, config = own_stage.world, own_stage.world.folder / "mcp.json"
    (policy := world.policies / "policy.yaml").unlink()
    config.write_text(json.dumps({"mcpServers": {"crm": {"url": own_stage.modern.url}}}))
    assert "`gateway pin crm` signs you in" in world.run("init", str(config)).stdout
    uncommented = re.sub(r"^  # (?=crm:|  )", "  ", policy.read_text(), flags=re.M)
    assert yaml.safe_load(uncommented)["servers"]["crm"]["oauth"] == PERSONAL
