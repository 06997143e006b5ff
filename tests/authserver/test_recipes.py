"""Each recipe in docs/providers.md, as printed, against an imitation of that provider's quirks."""

import re
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from tests.authserver.imitation import CLIENT, SECRET, Imitation
from tests.authserver.parties import Browser, Client, granted, refusal
from tests.identity.provider import knock
from tests.support.hosts import ticket

PAGE = (Path(__file__).parents[2] / "docs/providers.md").read_text()
RECIPES = dict(re.findall(r"## ([^\n]+)\n\n```yaml\n(.*?)```", PAGE, re.DOTALL))


class Entra(Imitation):
    path = "/tenant/v2.0"

    def metadata(self):
        return {**super().metadata(), "subject_types_supported": ["pairwise"]}

    def subject(self, user):
        return f"pairwise-{user}"

    def userinfo_claims(self, user):
        return {"name": user}

    def id_claims(self, user):
        return {"oid": f"oid-{user}", **({"roles": roles} if (roles := self.people[user]) else {})}

    def access_token(self, user):
        claims = {"sub": "another pairwise id", "aud": "api", "azp": "a-host", "scp": "docs.use"}
        return self.signed(**claims, **self.id_claims(user))


class Okta(Imitation):
    path, rotates = "/oauth2/default", False

    def documents(self):
        plain = {k: v for k, v in self.metadata().items() if k != "userinfo_endpoint"}
        return {**super().documents(), f"/.well-known/oauth-authorization-server{self.path}": plain}

    def id_claims(self, user):
        return {"at_hash": "x"}

    def access_token(self, user):
        claims = {"sub": user, "aud": "api://default", "cid": "a-host", "scp": ["openid"]}
        return self.signed(**claims, **self.userinfo_claims(user))


class Auth0(Imitation):
    path = "/"

    def subject(self, user):
        return f"auth0|{user}"

    def userinfo_claims(self, user):
        return {"https://example.com/groups": self.people[user]}

    def do_token(self, form, authorization):
        status, body = super().do_token(form, authorization)
        return 403 if status == 400 else status, body

    def access_token(self, user):
        audiences = ["https://docs.example.com", f"{self.url}userinfo"]
        claims = {"sub": self.subject(user), "aud": audiences, "azp": "a-host", "scope": "openid"}
        return self.signed(**claims, **self.userinfo_claims(user))


class Keycloak(Imitation):
    path = "/realms/eng"

    def metadata(self):
        return {**super().metadata(), "authorization_response_iss_parameter_supported": True}

    def userinfo_claims(self, user):
        return {"groups": [f"/{group}" for group in self.people[user]]}

    def id_claims(self, user):
        return {"typ": "ID", "azp": CLIENT, **self.userinfo_claims(user)}

    def access_token(self, user):
        claims = {"sub": user, "aud": ["docs", "account"], "typ": "Bearer", "nonce": "x"}
        return self.signed(**claims, **self.userinfo_claims(user))


class Google(Imitation):
    path, rotates, access_token = "", False, None
    scopes = Imitation.scopes - {"offline_access"}

    def is_offline(self, asked):
        return (asked.get("access_type"), asked.get("prompt")) == ("offline", "consent")

    def userinfo_claims(self, user):
        domain = {"hd": "example.com"} if self.people[user] else {}
        return {"email": f"{user}@example.com", "email_verified": True, **domain}

    def id_claims(self, user):
        return {"azp": CLIENT, **self.userinfo_claims(user)}


QUIRKS = {"Entra ID": Entra, "Okta": Okta, "Auth0": Auth0, "Keycloak": Keycloak, "Google": Google}


@pytest.mark.parametrize("name", RECIPES | QUIRKS)
@pytest.mark.slow
def test_the_recipe_works_with_only_its_origin_changed(world, name):
    with closing(QUIRKS[name]()) as provider:
        recipe = re.sub(r'(url: "?)https://[a-z0-9.]+', rf"\1{provider.origin}", RECIPES[name])
        world.env |= {"LOGIN_ID": CLIENT, "LOGIN_SECRET": SECRET}
        world.env |= {"TENANT_ID": "tenant", "API_ID": "api"}
        world.start({"wiki": world.scripted().entry()}, **yaml.safe_load(recipe))
        provider.people |= {"ana": ["staff"], "guest": []}
        client = Client.registered(world.url, app="docs")
        assert Browser(world.url, provider, "guest").open(client.link()).status_code == 403

        tokens = client.sign_in(Browser(world.url, provider, "ana"))
        for _ in range(2):
            provider.expire_access_tokens()
            tokens = granted(client.refresh(tokens))
        held = ticket(world.host("docs", token=tokens["access_token"]).call("write"))
        if provider.access_token:
            theirs = provider.access_token("ana")
            assert ticket(world.host("docs", token=theirs).call("write")) == held
        assert knock(world, provider.id_token("ana"), "docs").status_code == 401

        del provider.people["ana"]
        assert refusal(client.refresh(tokens)) == (400, "invalid_grant")


@pytest.mark.slow
def test_userinfo_verifies_only_the_address_that_it_names(world):
    with closing(Google()) as provider:
        provider.id_claims = lambda user: {"email": "ana@example.com"}
        provider.people |= {"ana": ["staff"], "bo": ["staff"]}
        world.env |= {"LOGIN_SECRET": SECRET, "no_proxy": "*"}
        login = {"issuer": "corp", "allow": ["authenticated"], "scopes": ["openid", "email"]}
        login |= {"client_id": CLIENT, "client_secret": "${LOGIN_SECRET}"}
        issuers = {"corp": {"url": provider.url, "subject_claim": "email"}}
        world.start({}, {}, auth={"issuers": issuers, "login": login})
        page = f"{world.url}/console/me"
        assert "not verified" in Browser(world.url, provider, "bo").open(page).text
        assert "ana@example.com" in Browser(world.url, provider, "ana").open(page).text


@pytest.mark.slow
def test_a_sub_that_differs_for_each_client_names_no_person(world):
    with closing(Entra()) as provider:
        world.env["no_proxy"] = "*"
        apps = {"main": {"tools": {"one": ["*"]}, "audiences": ["api"]}}
        auth = {"issuers": {"entra": {"url": provider.url}}}
        world.start({"one": world.scripted().entry()}, apps, auth=auth)
        provider.people["ana"] = []
        refused = knock(world, provider.access_token("ana"))
        assert refused.status_code == 401 and "subject_claim" in refused.text
        assert knock(world, provider.signed(sub="bot", aud="api", idtyp="app")).status_code == 200
