"""A server's `oauth` key, and the checks that its secrets can only go where they belong."""

from collections.abc import Collection, Iterator
from typing import Annotated, Literal

from gateway.syntax.problems import KeyPath
from gateway.syntax.section import Deferred, Section, key
from gateway.syntax.values import Parameter, Scalar, Scope, SecureUrl, none_of
from gateway.urls import secure_url

_OWN_IN_TOKEN_REQUESTS = frozenset(
    {"grant_type", "resource", "client_secret", "client_assertion", "client_assertion_type"}
    | {"subject_token", "subject_token_type", "requested_token_type"}
)
_Parameter = Annotated[Parameter, none_of(_OWN_IN_TOKEN_REQUESTS)]


class OAuth(Section):
    grant: Literal["client_credentials", "token_exchange", "per_user"] = key(
        ..., "Whose token it gets: the gateway's, the caller's exchanged, or one for each person."
    )
    scopes: list[Scope] | None = key(None, "All that is ever asked for. Unset, the server says.")
    client_id: str | None = key(None, "The gateway's client at the authorization server.")
    client_secret: Deferred[str | None] = key(None, "Its secret, as a reference.")
    private_key: Deferred[str | None] = key(
        None, "Or the PEM key that signs its JWTs, as a reference."
    )
    issuer: SecureUrl | None = key(None, "The only authorization server that is asked.")
    metadata_url: SecureUrl | None = key(None, "Its metadata, when that is in no standard place.")
    resource: str | None = key(None, "Replaces the server's URL as `resource`; `none` omits it.")
    parameters: dict[_Parameter, Scalar] = key({}, "Added to the request that asks for access.")

    @property
    def sends_resource(self) -> bool:
        return self.resource != "none"

    @property
    def is_personal(self) -> bool:
        return self.grant != "client_credentials"


def faults(
    oauth: OAuth, public_url: str, issuers: Collection[str]
) -> Iterator[tuple[KeyPath, str]]:
    if oauth.grant == "per_user":
        try:
            secure_url(public_url)
        except ValueError:
            yield ("oauth",), "Signing in needs an https `public_url`, except on loopback."
    if oauth.client_secret and oauth.private_key:
        yield ("oauth",), "Give either `client_secret` or `private_key`."
    is_confidential = bool(oauth.client_secret or oauth.private_key)
    if oauth.grant == "client_credentials" and not is_confidential:
        yield ("oauth",), "This grant needs `client_secret` or `private_key`."
    if not oauth.client_id and (is_confidential or oauth.grant != "per_user"):
        yield ("oauth",), "Add `client_id`, the gateway's client at the authorization server."
    if not oauth.issuer and (oauth.client_id or oauth.metadata_url):
        cure = "Add `issuer`. Without it, the server could have the client's secret sent anywhere."
        yield ("oauth",), cure
    if oauth.grant == "token_exchange" and oauth.issuer and oauth.issuer not in issuers:
        cure = "A caller's token goes only to its own issuer. Name one from `auth.issuers`."
        yield ("oauth", "issuer"), cure
