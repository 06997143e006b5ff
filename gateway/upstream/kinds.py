"""The kinds of credential, and which one a server's entry asks for."""

from gateway.upstream.access import Access, Means
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.oauth.client_credentials import ClientCredentials
from gateway.upstream.oauth.grant import Grant
from gateway.upstream.oauth.per_user import PerUser
from gateway.upstream.oauth.token_exchange import TokenExchange

# One for all servers and policies, so that a reload finds nothing changed in it.
_FIXED = Access()
_GRANTS: dict[str, type[Grant]] = {
    "client_credentials": ClientCredentials,
    "token_exchange": TokenExchange,
    "per_user": PerUser,
}


def access_to(server: str, credentials: Credentials, means: Means) -> Access:
    """Contacts nobody. Raises GatewayError on a credential that cannot be used."""
    oauth = credentials.launch.oauth
    return _GRANTS[oauth.grant](server, credentials, means) if oauth else _FIXED
