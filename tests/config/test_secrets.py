"""What holds for every key that may hold a secret, those that are added later included."""

import json
import re
from typing import get_args, get_origin

import pytest

from gateway.config import database, loader
from gateway.config.settings import Settings
from gateway.syntax.section import Section, is_deferred

SECRET_NAME = re.compile(
    r"(^|_)(secret|token|key|password|passphrase|credential|cert|header|webhook|dsn|env)s?$"
)
SECRET_MEANING = re.compile(r"(?i)secret|password|bearer|as a reference|PEM|webhook's")
# It only names a header.
NO_SECRET = {"apps.*.conversation_header"}
# These are resolved late like the rest, though anyone may read them.
PUBLIC = {
    "auth.clients.*.public_key",
    "servers.*.command",
    "servers.*.cwd",
    "servers.*.tls.ca",
}
ISSUER, KEY = "https://login.example", "0123456789abcdef" + "9e3779b97f4a7c15f39cc0605cedc834" * 2
CLIENT = {"grant": "client_credentials", "client_id": "id", "issuer": ISSUER}
HOOK = "https://hook.example/${S}"
LOGIN = {"issuer": "a", "allow": [], "client_id": "id"}
INTROSPECTION = {"client_id": "id", "client_secret": "${S}"}


def server(**keys):
    return {"servers": {"wiki": {"labels": [], **keys}}}


def auth(issuer=(), **keys):
    return {"auth": {"issuers": {"a": {"url": ISSUER, **dict(issuer)}}, **keys}}


def stream(**keys):
    return {"audit": {"streams": {"a": {"webhook": ISSUER, **keys}}}}


# For each key, a sound policy that gives it the secret `${S}`.
USES = {
    "database": {"database": "postgresql://a:${S}@db/a", "database_key": "${OTHER}"},
    "database_key": {"database": "postgresql://db/a", "database_key": "${S}"},
    "auth.issuers.*.introspection.client_secret": auth({"introspection": INTROSPECTION}),
    "auth.login.client_secret": auth(login=LOGIN | {"client_secret": "${S}"}),
    "auth.clients.*.secret": auth(clients={"a": {"secret": "${S}"}}),
    "servers.*.args": server(command="wiki", args=["${S}"]),
    "servers.*.env": server(command="wiki", env={"A": "${S}"}),
    "servers.*.url": server(url=HOOK),
    "servers.*.headers": server(url=ISSUER, headers={"A": "${S}"}),
    "servers.*.oauth.client_secret": server(url=ISSUER, oauth=CLIENT | {"client_secret": "${S}"}),
    "servers.*.oauth.private_key": server(url=ISSUER, oauth=CLIENT | {"private_key": "${S}"}),
    "servers.*.tls.cert": server(url=ISSUER, tls={"cert": "${S}", "key": "${OTHER}"}),
    "servers.*.tls.key": server(url=ISSUER, tls={"cert": "${OTHER}", "key": "${S}"}),
    "notify.*.slack": {"notify": [{"slack": "${S}"}]},
    "notify.*.webhook": {"notify": [{"webhook": "${S}", "secret": "${OTHER}"}]},
    "notify.*.secret": {"notify": [{"webhook": ISSUER, "secret": "${S}"}]},
    "audit.streams.*.webhook": stream(webhook=HOOK),
    "audit.streams.*.headers": stream(headers={"A": "${S}"}),
    "audit.streams.*.secret": stream(secret="${S}"),
    "metrics.secret": {"metrics": {"secret": "${S}"}},
}


def keys(kind, prefix=""):
    """Each key within an annotation: its dotted path, its section and its name."""
    if isinstance(kind, type) and issubclass(kind, Section):
        for name, field in kind.model_fields.items():
            inner = list(keys(field.annotation, f"{prefix}{name}."))
            yield from inner or [(prefix + name, kind, name)]
    for part in get_args(kind):
        yield from keys(part, f"{prefix}*." if get_origin(kind) in (dict, list) else prefix)


def test_a_key_that_looks_secret_is_deferred():
    suspects = {
        path: is_deferred(section, name)
        for path, section, name in keys(Settings)
        if SECRET_NAME.search(name) or SECRET_MEANING.search(section.model_fields[name].description)
    }
    assert {path for path, deferred in suspects.items() if not deferred} == NO_SECRET


def test_each_deferred_key_is_tried_below():
    deferred = {path for path, section, name in keys(Settings) if is_deferred(section, name)}
    assert deferred == USES.keys() | PUBLIC


@pytest.mark.parametrize("key", USES)
def test_check_leaves_it_unresolved_and_refuses_it_to_another_server(folder, key):
    policy = USES[key]
    folder.write(json.dumps(policy))
    for name, each in loader.load(folder.path, {}, with_pins=False).policy.servers.items():
        folder.pin(name, launch=each.launch)
    assert folder.check() == []
    web = {"command": "web", "labels": [], "env": {"A": "${S}"}}
    folder.write(json.dumps({"servers": {"web": web}}), "second.yaml")
    assert "secret ${S}" in folder.problem()


# A certificate is no secret, and its key is redacted without its PEM labels, as the TLS tests show.
@pytest.mark.parametrize("key", [key for key in USES if ".tls." not in key])
def test_its_value_is_among_those_to_redact(folder, key):
    value = f"{ISSUER}/{KEY}" if key in ("notify.*.slack", "notify.*.webhook") else KEY
    folder.write(json.dumps(USES[key]))
    variables = {"S": value, "OTHER": KEY[::-1]}
    secrets = loader.load(folder.path, variables, with_pins=False).secrets()
    shared = database.find(folder.path, variables)
    assert not secrets.problems
    assert value in [*secrets.values(), *(shared.secrets if shared else ())]


def test_an_empty_secret_is_refused_only_where_it_would_sign(folder):
    folder.write(json.dumps({"notify": [{"slack": ISSUER, "secret": ""}]}))
    assert not loader.load(folder.path, {}).secrets().problems
    folder.write(json.dumps({"notify": [{"webhook": ISSUER, "secret": "${S:-}"}]}))
    [problem] = loader.load(folder.path, {}).secrets().problems
    assert "could be guessed" in problem.message
