"""Who is at a browser: the way to the provider and back, the operator's link, and the cookie."""

import hmac
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway import telemetry
from gateway.audit.recorder import Recorder
from gateway.authserver import grants, pages
from gateway.authserver.lobby import Lobby
from gateway.identity import people as sign_in
from gateway.identity.claims import InvalidToken
from gateway.identity.logins import BROWSER_SECONDS, LINK_PATH, Login, Logins
from gateway.identity.people import People
from gateway.keys import BrokenSeal, Keys
from gateway.oauth.fetching import Unreachable
from gateway.oauth.provider import Denied
from gateway.policy.callers import Caller
from gateway.policy.snapshot import Policy
from gateway.policy.verdicts import Verdict

T = TypeVar("T")

# Anyone can begin a sign-in and come back with a made-up code, which costs the provider a request.
SIGN_INS_PER_MINUTE = 300
# A browser that has signed in this recently has a rate that strangers cannot use up.
_FAMILIAR_SECONDS = 90 * 24 * 3600
_FLOW_SECONDS = 600
# A cookie vouches for this long. After that, the provider is asked again.
_TRUSTED_SECONDS = 60
# With more, the cookie that holds it would pass the 4,096 bytes that browsers keep.
_LONGEST_URL = 2700
# Of all unfinished sign-ins together. Many proxies refuse a request with over 8 KiB of cookies.
_MOST_FLOW_BYTES = 7000
# Not all of /oauth, where many hosts have their own callback, on another port.
_SIGNED_IN_PATHS = ("/oauth/authorize", "/oauth/consent", "/oauth/connections", "/console")
_START_AGAIN = "Start again from your MCP host."


@dataclass(frozen=True, slots=True)
class Person:
    login: Login
    caller: Caller


class Browsers:
    def __init__(self, policy: Policy, keys: Keys, recorder: Recorder, people: People) -> None:
        self.people = people
        self._policy = policy
        self._keys = keys
        self._recorder = recorder
        self._lobby = Lobby(recorder)
        self._strangers, self._familiar = (telemetry.Budget(SIGN_INS_PER_MINUTE) for _ in range(2))
        url = urlsplit(policy.public_url)
        self._is_secure = url.scheme == "https"
        # Cookies ignore ports, so on loopback a wider path would reach every host's callback.
        self._flow_paths = ["/" if self._is_secure else f"{url.path}/oauth"]
        self._session_paths = ["/"] if self._is_secure else [url.path + p for p in _SIGNED_IN_PATHS]
        self._prefix = "__Host-gateway-" if self._is_secure else f"gateway-{url.port}-"

    @property
    def routes(self) -> list[Route]:
        link = page_route(LINK_PATH, self._link)
        # Starlette adds HEAD, with which a link checker would spend the link.
        link.methods = {"GET"}
        return [page_route(sign_in.CALLBACK_PATH, self._callback), link]

    async def person(self, request: Request) -> Person | None:
        """For a page under `_SIGNED_IN_PATHS`. A bearer token never counts. Raises Unreachable."""
        cookie = pages.cookies_of(request).get(self._prefix + "session")
        if not cookie:
            return None
        known = await self._with_logins(lambda logins: logins.by_secret("cookie", cookie))
        login = await self.people.recheck(known.id, _TRUSTED_SECONDS) if known else None
        if login is None:
            return None
        caller = login.holder.caller(self._policy.auth)
        return Person(login, replace(caller, aliases=tuple(login.aliases)))

    async def send_to_sign_in(self, request: Request) -> Response:
        """Brings the browser back to this very request afterwards. Raises Unreachable."""
        here = f"{self._policy.public_url}{request.scope['path']}?{request.url.query}"
        if len(here) > _LONGEST_URL:
            why = f"The link from your MCP host has over {_LONGEST_URL:,} characters."
            self.note_refusal("sign-in", why)
            return pages.render("Sign-in failed", why, status=414)
        if self._policy.auth.login is None:
            response = pages.render(
                "Sign in from the command line",
                "This gateway has no identity provider. On its machine, run `gateway login` and "
                "open the link that it prints in this browser.",
                status=403,
            )
            self.remember(response, "return", here)
            return response
        state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
        with self._noting_outage():
            response = pages.redirect(await self.people.sign_in_url(state, nonce, verifier))
        # One cookie for each attempt, since a host may open a tab for each of its apps at once.
        self.remember(response, f"flow-{state[:8]}", [state, nonce, verifier, here])
        self._forget_oldest_flows(request, response)
        return response

    def _forget_oldest_flows(self, request: Request, response: Response) -> None:
        """Or any page could begin sign-ins until this browser's requests are too large to pass."""
        size = len(response.headers["set-cookie"])
        # Browsers send the oldest first.
        for full_name, value in reversed(pages.cookies_of(request).items()):
            name = full_name.removeprefix(self._prefix)
            if name.startswith("flow-") and self._unseal(value, "cookie", name):
                size += len(f"{full_name}={value}; ")
                if size > _MOST_FLOW_BYTES:
                    self.forget(response, name)

    def note_refusal(
        self, event: str, cause: str, caller: Caller | None = None, app: str | None = None
    ) -> None:
        record = sign_in.record(caller, Verdict.DENY, event, cause=cause)
        record.app = app
        self._recorder.floods.note(record)

    @contextmanager
    def _noting_outage(self) -> Iterator[None]:
        try:
            yield
        except Unreachable:
            self.note_refusal("sign-in", "The identity provider cannot be reached.")
            raise

    def remember(
        self, response: Response, name: str, value: Any, seconds: int = _FLOW_SECONDS
    ) -> None:
        """Leaves a value with this browser, which can neither read nor change it."""
        self._set_cookie(response, name, self._seal(value, seconds, "cookie", name), seconds)

    def recall(self, request: Request, name: str) -> Any:
        return self._unseal(pages.cookies_of(request).get(self._prefix + name, ""), "cookie", name)

    def recall_flow(self, request: Request, name: str) -> Any:
        """What was remembered after a `state`, if the provider's answer brings that very state."""
        flow, state = self.recall(request, name), request.query_params.get("state", "")
        return flow[1:] if flow and hmac.compare_digest(flow[0].encode(), state.encode()) else None

    def forget(self, response: Response, name: str) -> None:
        self._set_cookie(response, name, "", 0)

    def form_token(self, person: Person, purpose: str, value: Any) -> str:
        """For a hidden field. Another site cannot read it, and another sign-in cannot use it."""
        return self._seal(value, _FLOW_SECONDS, "form", purpose, person.login.id)

    def form_value(self, person: Person, purpose: str, token: str) -> Any:
        return self._unseal(token, "form", purpose, person.login.id)

    def _with_logins(self, work: Callable[[Logins], T]) -> Awaitable[T]:
        return self._lobby.transact(lambda ledger: work(Logins(ledger.connection, self._keys)))

    def _spend(self, state: str) -> Awaitable[bool]:
        """Deleting the cookie is not enough, since its holder can keep a copy."""
        until = time.time() + _FLOW_SECONDS
        return self._lobby.transact(
            lambda ledger: grants.spend(ledger.connection, "state", state, until)
        )

    def _seal(self, value: Any, seconds: int, *context: str) -> str:
        return self._keys.seal([time.time() + seconds, value], *context)

    def _unseal(self, sealed: str, *context: str) -> Any:
        """None for what was altered, has expired, or was sealed for something else."""
        try:
            until, value = self._keys.unseal(sealed, *context)
        except BrokenSeal:
            return None
        return value if until > time.time() else None

    def _set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        for path in self._session_paths if name == "session" else self._flow_paths:
            response.set_cookie(
                self._prefix + name,
                value,
                seconds,
                path=path,
                secure=self._is_secure,
                httponly=True,
                samesite="lax",
            )

    async def _callback(self, request: Request) -> Response:
        state = request.query_params.get("state", "")
        name = f"flow-{state[:8]}"
        flow = self.recall_flow(request, name)
        rate = self._familiar if self.recall(request, "familiar") else self._strangers
        if flow is not None and not rate.allows():
            why = "Too many people have just signed in. Reload this page in a minute."
            self.note_refusal("sign-in", "Too many people have just signed in.")
            return pages.render("Sign-in is unavailable", why, status=429)
        if flow is None or not await self._spend(state):
            why = "This sign-in has expired, or was begun in another browser."
            self.note_refusal("sign-in", why)
            return pages.render("Sign-in failed", why, _START_AGAIN, status=400)
        nonce, verifier, here = flow
        try:
            with self._noting_outage():
                cookie = await self.people.finish_sign_in(request.query_params, nonce, verifier)
        except (Denied, InvalidToken) as error:
            caller = error.caller if isinstance(error, InvalidToken) else None
            self.note_refusal("sign-in", str(error), caller)
            response = pages.render("Sign-in failed", str(error), status=403)
        else:
            response = pages.redirect(here)
            self._set_cookie(response, "session", cookie, BROWSER_SECONDS)
            self.remember(response, "familiar", True, _FAMILIAR_SECONDS)
        self.forget(response, name)
        return response

    async def _link(self, request: Request) -> Response:
        link = request.query_params.get("link", "")
        found = await self._with_logins(lambda logins: logins.exchange_link(link))
        if found is None or self._policy.auth.login is not None:
            why = "A link works once, and for ten minutes. Run `gateway login` for a new one."
            self.note_refusal("sign-in", "The link is unknown, used or expired.")
            return pages.render("This link no longer works", why, status=400)
        login, cookie = found
        caller = login.holder.caller(self._policy.auth)
        await self._recorder.commit(sign_in.record(caller, Verdict.ALLOW, "signed in"))
        if here := self.recall(request, "return"):
            response = pages.redirect(here)
        else:
            title, console = f"Signed in as {login.subject}", f"{self._policy.public_url}/console"
            response = pages.render(title, template="signed_in.html", console=console)
        self._set_cookie(response, "session", cookie, BROWSER_SECONDS)
        self.forget(response, "return")
        return response


def page_route(
    path: str, endpoint: Callable[[Request], Awaitable[Response]], method: str = "GET"
) -> Route:
    """A page that may have to ask the provider. Why that failed goes to the log alone."""
    logged_outages = telemetry.Budget(10)

    async def page(request: Request) -> Response:
        try:
            return await endpoint(request)
        except Unreachable as error:
            if logged_outages.allows():
                telemetry.warning("provider_unavailable", cause=str(error))
            why = "The identity provider cannot be reached. Try again in a moment."
            return pages.render("Sign-in is unavailable", why, status=503)

    return Route(path, page, methods=[method])
