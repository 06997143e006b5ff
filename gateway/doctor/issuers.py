"""Asks an identity provider for its keys, and whether it knows the gateway's clients."""

import secrets

from gateway import egress
from gateway.authserver.clients import Clients
from gateway.config.loader import Loaded
from gateway.doctor.policy import NOT_TRIED, Reading
from gateway.doctor.results import Findings, Status
from gateway.identity.issuers import OutsideIssuer
from gateway.identity.people import CALLBACK_PATH
from gateway.oauth.fetching import Unreachable
from gateway.oauth.provider import Denied, Provider, Registration
from gateway.policy.resolved import AuthSecrets
from gateway.policy.snapshot import Introspection
from gateway.syntax.problems import PolicyError
from gateway.text import counted

# RFC 6749, section 5.2, and what GitHub says instead.
_ABOUT_THE_CLIENT = ("invalid_client", "unauthorized_client", "incorrect_client_credentials")


async def findings(name: str, reading: Reading, loaded: Loaded, web: egress.Web) -> Findings:
    if reading.has_error_in("auth", "issuers", name):
        yield NOT_TRIED
        return
    auth = loaded.policy.auth
    outside, asks = OutsideIssuer(auth.issuers[name], web), auth.issuers[name].introspection
    login = auth.login if auth.login and auth.login.issuer.name == name else None
    try:
        yield Status.OK, f"It publishes {counted(len(await outside.fetch_keys()), 'signing key')}."
    except Unreachable as error:
        # An issuer of opaque tokens needs no keys, unless people sign in there.
        yield Status.WARNING if asks and not login else Status.FAILED, _with_cure(error)
        if not asks:
            return
    if not (asks or login):
        return
    if (known := _secrets(loaded)) is None:
        yield Status.UNKNOWN, "Its clients were not tried. Mend the secrets of `auth` first."
        return
    try:
        if asks:
            secret = known.get("issuers", name, "introspection", "client_secret")
            yield await _introspection(outside.provider, asks, secret)
        if login:
            client = Registration(login.client_id, known.get("login", "client_secret"))
            yield await _sign_in(outside.provider, client, loaded.policy.public_url + CALLBACK_PATH)
    except Unreachable as error:
        yield Status.FAILED, _with_cure(error)


def _with_cure(error: Unreachable) -> str:
    return f"{str(error).rstrip('.')}. Check its entry under `auth.issuers`, and the way to it."


def _secrets(loaded: Loaded) -> AuthSecrets | None:
    try:
        return loaded.auth_secrets()
    except PolicyError:
        return None


async def _introspection(
    provider: Provider, settings: Introspection, secret: str | None
) -> tuple[Status, str]:
    url = settings.url or await provider.endpoint("introspection_endpoint")
    made_up = {"token": secrets.token_urlsafe(), "token_type_hint": "access_token"}
    try:
        answer = await provider.post(url, Registration(settings.client_id, secret), made_up)
    except Denied as error:
        return Status.FAILED, f"It refuses the client of `introspection` ({error}). Check that."
    if answer.get("active") is not False:
        return Status.FAILED, "It does not call a made-up token inactive. Check `introspection`."
    return Status.OK, "It answers questions about tokens."


async def _sign_in(provider: Provider, client: Registration, callback: str) -> tuple[Status, str]:
    """Redeems a made-up code. A provider that knows the client complains of the code alone."""
    await provider.endpoint("authorization_endpoint")
    form = {"grant_type": "authorization_code", "redirect_uri": callback}
    form |= {"code": secrets.token_urlsafe(), "code_verifier": secrets.token_urlsafe()}
    try:
        await provider.token(client, form)
    except Denied as error:
        if error.error not in _ABOUT_THE_CLIENT:
            return Status.OK, f"It does not object to the sign-in client, which needs {callback}."
        return (
            Status.FAILED,
            f"It refuses the sign-in client ({error}). Check `client_id` and `client_secret` "
            "under `auth.login`.",
        )
    return Status.FAILED, "It gave a token for a made-up code. Do not sign people in there."


async def client_findings(loaded: Loaded, web: egress.Web) -> Findings:
    """Silent unless a configured client's public key is unusable."""
    if known := _secrets(loaded):
        Clients(loaded.policy, known, web)
        if any(path[-1] == "public_key" for path in known.values):
            yield Status.OK, "Every public key is usable."
