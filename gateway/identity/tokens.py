"""The gateway's own access tokens (RFC 9068). Only their ids are stored, never the tokens.

All the tokens of one sign-in share an id, so revoking it ends them and their refresh token.
"""

import secrets
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sql
from joserfc import jwt
from joserfc.jwk import ECKey

from gateway.identity import claims as read
from gateway.identity.claims import InvalidToken
from gateway.keys import Keys
from gateway.oauth.signatures import UnverifiedJwt
from gateway.policy.callers import OPERATOR, OWN_ISSUER, Caller
from gateway.policy.snapshot import App, Auth
from gateway.protocol.jsontext import JSONObject
from gateway.store.database import metadata

ALGORITHM = "ES256"
# In the `idp` claim: a configured client that acts for itself.
SERVICE = "client"

tokens = sql.Table(
    "tokens",
    metadata,
    sql.Column("id", sql.Text, primary_key=True),
    sql.Column("subject", sql.Text, nullable=False),
    sql.Column("app", sql.Text, nullable=False),
    sql.Column("client", sql.Text),
    sql.Column("issued", sql.Double, nullable=False),
    sql.Column("expires", sql.Double, nullable=False, index=True),
    sql.Column("revoked", sql.Boolean, nullable=False, index=True),
)


@dataclass(frozen=True, slots=True)
class Holder:
    # Who vouched: a provider's URL, OPERATOR, SERVICE, or None for the command line.
    idp: str | None
    subject: str
    groups: Sequence[str]

    def caller(self, auth: Auth) -> Caller:
        """As today's policy sees it. A person is the caller that their provider's tokens name."""
        login = auth.login
        if self.idp is None:
            return Caller.of(OWN_ISSUER, self.subject, self.groups)
        if self.idp == SERVICE and self.subject in auth.clients:
            return Caller.of(OWN_ISSUER, self.subject, auth.clients[self.subject].groups, "client")
        if self.idp == OPERATOR and login is None:
            return Caller.of(OPERATOR, self.subject, self.groups)
        if login is None or self.idp != login.issuer.url:
            raise InvalidToken("The policy no longer has this way of signing in.")
        person = Caller.of(login.issuer.name, self.subject, self.groups)
        if login.allow.isdisjoint(person.principals):
            raise InvalidToken("You are not among those who may sign in here.", person)
        return person


def register(
    connection: sql.Connection, subject: str, app: App, client: str | None, lifetime: float
) -> str:
    id_, now = secrets.token_hex(8), time.time()
    connection.execute(tokens.delete().where(tokens.c.expires < now))
    row = {"id": id_, "subject": subject, "app": app.name, "client": client, "revoked": False}
    connection.execute(tokens.insert(), {**row, "issued": now, "expires": round(now + lifetime)})
    return id_


def extend(connection: sql.Connection, id_: str, lifetime: float) -> None:
    """Never shortens, or a revocation could be pruned while an earlier token still verifies."""
    expires = round(time.time() + lifetime) + 1
    update = tokens.update().where(tokens.c.id == id_, tokens.c.expires < expires)
    connection.execute(update.values(expires=expires))


def sign(
    keys: Keys,
    issuer_url: str,
    app: App,
    id_: str,
    holder: Holder,
    scopes: Collection[str],
    lifetime: float,
    client: str = "command-line",
) -> str:
    now, key = time.time(), ECKey.import_key(keys.tokens)
    claims = {
        "iss": issuer_url,
        "sub": holder.subject,
        "aud": app.url,
        "iat": int(now),
        "exp": round(now + lifetime),
        "jti": secrets.token_hex(8) if holder.idp else id_,
        "sid": id_,
        "client_id": client,
        "groups": list(holder.groups),
        **({"idp": holder.idp} if holder.idp else {}),
        **({"scope": " ".join(sorted(scopes))} if scopes else {}),
    }
    return jwt.encode({"alg": ALGORITHM, "typ": "at+jwt", "kid": key.thumbprint()}, claims, key)


def verified_until(token: UnverifiedJwt, keys: Keys) -> float:
    """Raises unless one of the gateway's keys signed this. Returns how long that key counts."""
    if token.header.get("typ") == "at+jwt":
        for key, until in keys.token_keys():
            if token.is_signed_by(ECKey.import_key(key)):
                return until
    raise InvalidToken("The token's signature is wrong.")


def holder_in(claims: JSONObject) -> Holder:
    return Holder(
        claims.get("idp"), read.subject(claims, "sub"), read.strings(claims.get("groups"))
    )


def key_set(keys: Keys) -> JSONObject:
    public = (ECKey.import_key(key.public_key()) for key, _ in keys.token_keys())
    about = {"use": "sig", "alg": ALGORITHM}
    return {"keys": [{**key.as_dict(), "kid": key.thumbprint(), **about} for key in public]}


def unexpired(connection: sql.Connection, *among: sql.ColumnElement[bool]) -> list[dict[str, Any]]:
    query = sql.select(tokens).where(tokens.c.expires > time.time(), *among)
    return [dict(row) for row in connection.execute(query.order_by(tokens.c.issued)).mappings()]


def of_person(connection: sql.Connection, subject: str) -> list[dict[str, Any]]:
    """Those that work. A service is its own client, and is not the person who has its name."""
    is_no_service = tokens.c.client.is_distinct_from(subject)
    return unexpired(connection, tokens.c.subject == subject, is_no_service, ~tokens.c.revoked)


def is_live(connection: sql.Connection, id_: str) -> bool:
    return connection.scalar(sql.select(tokens.c.revoked).where(tokens.c.id == id_)) is False


def revoke(connection: sql.Connection, id_: str) -> None:
    connection.execute(tokens.update().where(tokens.c.id == id_).values(revoked=True))


def revoked_ids(connection: sql.Connection) -> frozenset[str]:
    # Only what is revoked is read, however many tokens there are. `register` prunes the expired.
    return frozenset(
        connection.scalars(sql.select(tokens.c.id).where(tokens.c.revoked == sql.true()))
    )
