"""Compiles `auth`: issuers, sign-in and clients, and the names by which a policy knows callers."""

from collections.abc import Iterable, Mapping

from gateway.config.document import Document
from gateway.config.settings import AuthSettings, IssuerSettings
from gateway.errors import nearest
from gateway.policy.callers import (
    OWN_ISSUER,
    PRINCIPAL_KINDS,
    RESERVED_ISSUERS,
    Principal,
    principals_named,
)
from gateway.policy.resolved import AuthSecrets
from gateway.policy.snapshot import App, Auth, ConfiguredClient, Introspection, Issuer, Login
from gateway.syntax import references
from gateway.syntax.problems import KeyPath, Report
from gateway.syntax.section import deferred_texts
from gateway.urls import secure_url


def compile_auth(document: Document) -> Auth:
    settings = document.settings.auth
    issuers = {name: _issuer(name, entry) for name, entry in settings.issuers.items()}
    _check_issuers(document, issuers.values())
    for name, client in settings.clients.items():
        ways = [way for way in (client.secret, client.public_key) if way]
        if len(ways) > 1 or not (ways or client.redirect_uris):
            cure = "Give a service `secret` or `public_key`, and a host `redirect_uris`."
            document.report.add(("auth", "clients", name), cure)
    clients = {
        name: ConfiguredClient(tuple(client.groups), tuple(client.redirect_uris))
        for name, client in settings.clients.items()
    }
    login = _login(document, issuers)
    if settings.login or settings.clients:
        try:
            secure_url(document.settings.public_url)
        except ValueError:
            document.report.add(("public_url",), "OAuth needs https, except on loopback.")
    roles = (role(document, name) for name in ("admin", "auditor", "approver"))
    return Auth(issuers, login, clients, settings.access_ttl, settings.refresh_ttl, *roles)


def role(document: Document, name: str) -> frozenset[Principal]:
    holders = getattr(document.settings.auth.roles, name)
    return principals(document, ("auth", "roles", name), holders)


def _issuer(name: str, entry: IssuerSettings) -> Issuer:
    asks = entry.introspection
    introspection = Introspection(asks.client_id, asks.url, asks.cache) if asks else None
    claims = (entry.subject_claim, entry.groups_claim)
    return Issuer(name, entry.url, entry.metadata_url, *claims, introspection)


def _check_issuers(document: Document, issuers: Iterable[Issuer]) -> None:
    """A token must lead to one issuer, and be shown to no other."""
    names, introspecting = {document.settings.public_url: OWN_ISSUER}, None
    for issuer in issuers:
        path = ("auth", "issuers", issuer.name)
        if issuer.name in RESERVED_ISSUERS:
            document.report.add(path, "The gateway has this name. Choose another.")
        elif (first := names.setdefault(issuer.url, issuer.name)) != issuer.name:
            document.report.add((*path, "url"), f"`{first}` has the same URL.")
        if issuer.introspection and (introspecting := introspecting or issuer.name) != issuer.name:
            document.report.add(
                (*path, "introspection"),
                f"An opaque token does not name its issuer, so `{introspecting}` would be "
                "shown this one's tokens. Keep introspection for one of them.",
            )


def _login(document: Document, issuers: Mapping[str, Issuer]) -> Login | None:
    login, path, report = document.settings.auth.login, ("auth", "login"), document.report
    if login is None:
        return None
    allow = principals(document, (*path, "allow"), login.allow)
    if "openid" not in login.scopes:
        report.add((*path, "scopes"), "Signing in needs the scope `openid`. Add it.")
    if login.issuer in issuers:
        issuer = issuers[login.issuer]
        return Login(issuer, allow, login.client_id, tuple(login.scopes), login.parameters)
    if not report.is_dropped(("auth", "issuers", login.issuer)):
        hint = nearest(login.issuer, issuers) or " Add it under `auth.issuers`."
        report.add((*path, "issuer"), f"There is no issuer `{login.issuer}`.{hint}")
    return None


def principals(document: Document, path: KeyPath, texts: list[str]) -> frozenset[Principal]:
    settings, found = document.settings.auth, set()
    login = settings.login.issuer if settings.login else None
    for index, text in enumerate(texts):
        named = principals_named(text, settings.issuers, login)
        kind, _, name = text.rpartition(":")
        if not named:
            forms = ["authenticated", *(f"{each}:{name}" for each in PRINCIPAL_KINDS)]
            cure = "A caller is `user:NAME`, `group:NAME`, `client:ID` or `authenticated`."
            document.report.add((*path, index), cure + nearest(text, forms))
        elif _names_no_provider(named, settings):
            document.report.add(
                (*path, index),
                f"`{text}` names none of the issuers, so only tokens from the command line match. "
                f"Name one, as in `{kind}:{next(iter(settings.issuers))}/{name}`.",
                "warning",
            )
        found |= named
    return frozenset(found)


def _names_no_provider(named: set[Principal], settings: AuthSettings) -> bool:
    kind, _, name = next(iter(named))
    if kind == "client" and name in settings.clients:
        return False
    is_bare = {principal.issuer for principal in named} == set(RESERVED_ISSUERS)
    return is_bare and bool(settings.issuers)


def check_audiences(document: Document, apps: Iterable[App]) -> None:
    owners: dict[str, str] = {}
    for app in apps:
        for audience in app.audiences:
            if (first := owners.setdefault(audience, app.name)) != app.name:
                document.report.add(
                    ("apps", app.name, "audiences"),
                    f"A token for `{audience}` would open `{first}` too. Give each app its own.",
                )


def resolve(settings: AuthSettings, variables: Mapping[str, str], report: Report) -> AuthSecrets:
    values = {}
    for path, text in deferred_texts(settings).items():
        try:
            values[path] = references.expand(text, variables)
        except references.BadReference as error:
            report.add(("auth", *path), str(error))
    return AuthSecrets(values)
