"""The authorization endpoint. Every code needs a person's consent, given in their own browser.

Consent is never remembered, so no client can ride on one that was given to another.
"""

from collections.abc import Sequence
from urllib.parse import urlsplit

from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc6749 import AccessDeniedError, InvalidClientError
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from gateway.authserver import flows, pages
from gateway.authserver.authority import Authority
from gateway.authserver.browsers import Browsers, Person
from gateway.authserver.clients import BadClient, Client, is_described, is_local
from gateway.authserver.issuance import app_named, scopes_for
from gateway.policy.snapshot import App
from gateway.protocol.catalog import Kind

AUTHORIZE_PATH = "/oauth/authorize"
CONSENT_PATH = "/oauth/consent"
_REFUSED = "This connection was refused"
_DECLINED = ("Nothing was connected", "You can close this page.")
_REGISTER_AGAIN = "Remove the app from your host and add it again."


class Consent:
    def __init__(self, authority: Authority, browsers: Browsers) -> None:
        self._authority = authority
        self._policy = authority.policy
        self._browsers = browsers

    async def ask(self, request: Request) -> Response:
        person = await self._browsers.person(request)
        page = await self._step(flows.given(request.query_params), person, None)
        return page or await self._browsers.send_to_sign_in(request)

    async def answer(self, request: Request) -> Response:
        form, person = await pages.form_of(request), await self._browsers.person(request)
        asked = person and self._browsers.form_value(person, "consent", form.get("request", ""))
        page = asked and await self._step(
            QueryParams(asked), person, form.get("decision") == "allow"
        )
        if page:
            return page
        why = "This form has expired, or is not this browser's."
        self._note_refusal(person, why)
        return pages.render(_REFUSED, f"{why} Start again from your MCP host.", status=403)

    def _note_refusal(self, person: Person | None, cause: str, app: str | None = None) -> None:
        self._browsers.note_refusal("consent", cause, person.caller if person else None, app)

    async def _step(
        self, asked: QueryParams, person: Person | None, is_allowed: bool | None
    ) -> Response | None:
        """Checks the request anew each time. None when somebody has to sign in first."""
        if is_described(id_ := asked.get("client_id", "")):
            if person is None:
                return None
            try:
                await self._authority.clients.prefetch(id_)
            except BadClient as error:
                self._note_refusal(person, error.error)
                return pages.render(_REFUSED, str(error), status=400)
        # The step runs on another thread than the one that counts refusals.
        cause: str | None = None
        app_name: str | None = None

        def step(server: flows.Server) -> Response | None:
            nonlocal cause, app_name
            request = flows.Request(self._policy.public_url, asked)
            try:
                grant = server.get_consent_grant(request, person.login if person else None)
                if person is None:
                    return None
                app, destination = (
                    app_named(self._policy, asked.getlist("resource")),
                    grant.redirect_uri,
                )
                app_name = app.name
                if not app.admits(person.caller):
                    why = f"You are not among the callers of {app.name}."
                    raise AccessDeniedError(why, state=asked.get("state"), redirect_uri=destination)
            except OAuth2Error as error:
                cause = error.error
                status = 403 if isinstance(error, AccessDeniedError) else 400
                cure = [_REGISTER_AGAIN] if isinstance(error, InvalidClientError) else []
                words = (_REFUSED, f"{error.error}: {error.description}", *cure)
                answer = server.handle_error_response(request, error)
                return _without_access(answer, request.client, person, words, status)
            if is_allowed is None:
                return self._page(asked, person, request.client, app, destination or "")
            if is_allowed:
                return server.create_authorization_response(request, person.login, grant)
            cause = "The person declined."
            answer = server.create_authorization_response(request, None, grant)
            return _without_access(answer, request.client, person, _DECLINED, 200)

        response = await self._authority.run(step)
        if cause is not None:
            self._note_refusal(person, cause, app_name)
        return response

    def _page(
        self, asked: QueryParams, person: Person, client: Client, app: App, destination: str
    ) -> Response:
        # Writes come first, since a long list scrolls.
        tools = sorted(app.offers[Kind.TOOL].items(), key=lambda item: item[1].read_only)
        offered = [
            *(
                (name, "reads" if tool.read_only else "writes, after approval")
                for name, tool in tools
            ),
            *((name, "prompt") for name in app.offers[Kind.PROMPT]),
            *((route.pattern, "resources") for route in app.routes),
        ]
        return pages.render(
            f"Connect to {app.name}?",
            template="consent.html",
            client=client,
            destination=_place(destination),
            is_local=is_local(destination),
            person=person.login.display_name,
            scopes=sorted(scopes_for(app, asked.get("scope"))),
            offered=offered,
            action=self._policy.public_url + CONSENT_PATH,
            sealed=self._browsers.form_token(person, "consent", str(asked)),
        )


def _place(uri: str) -> str:
    url = urlsplit(uri)
    return url.netloc if url.scheme in ("http", "https") else f"{url.scheme}://{url.netloc}"


def _without_access(
    answer: Response,
    client: Client | None,
    person: Person | None,
    words: Sequence[str],
    status: int,
) -> Response:
    """Anyone can register any site. Sending a browser there without consent is an open redirect.

    So a person must have signed in, and beyond loopback they choose (RFC 9700, section 4.11.2).
    """
    link = answer.headers.get("location")
    if link and client and client.is_configured:
        return answer
    if link is None or client is None or person is None:
        return pages.render(*words, status=status)
    if link.startswith("http://"):
        return answer
    return pages.render(*words, status=status, template="tell.html", link=link, place=_place(link))
