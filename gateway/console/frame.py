"""What every page has: a person who may open it, and forms that only they can post."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlencode

import sqlalchemy as sql
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway import telemetry
from gateway.authserver import pages
from gateway.authserver.browsers import Browsers, Person, page_route
from gateway.console import access, threads
from gateway.console.backlog import Backlog
from gateway.console.look import LOOK
from gateway.keys import BrokenSeal
from gateway.pipeline.context import Services
from gateway.policy.callers import Caller
from gateway.store.database import StoreError

T = TypeVar("T")


class Refusal(Exception):
    """Ends a request with a page that says why."""

    def __init__(self, status: int, title: str, why: str) -> None:
        self.status, self.title, self.why = status, title, why


@dataclass(frozen=True, slots=True)
class View:
    """One request of a signed-in person."""

    services: Services
    backlog: Backlog
    request: Request
    person: Person
    # Keys of `access.PAGES`: this page, and all that they may open.
    path: str
    pages: frozenset[str]
    # What they posted.
    form: QueryParams

    @property
    def caller(self) -> Caller:
        return self.person.caller

    @property
    def query(self) -> QueryParams:
        return self.request.query_params

    @property
    def sections(self) -> dict[str, str]:
        return {path: name for path, name in access.SECTIONS.items() if path in self.pages}

    def url(self, path: str, /, **query: object) -> str:
        given = urlencode({name: value for name, value in query.items() if value}, doseq=True)
        return f"{self.services.policy.public_url}/console{path}{'?' * bool(given)}{given}"

    def token(self, path: str) -> str:
        """For a form. It is good for that path alone, and for as long as this sign-in."""
        return self.services.keys.seal(True, "console", f"/console{path}", self.person.login.id)

    def has_token(self) -> bool:
        context = ("console", self.request.scope["path"], self.person.login.id)
        with suppress(BrokenSeal):
            return bool(self.services.keys.unseal(self.form.get("request", ""), *context))
        return False

    async def read(self, work: Callable[[sql.Connection], T]) -> T:
        """Off the loop and the audit writer's thread, so that no call waits for a page."""

        def run() -> T:
            with self.services.database.snapshot() as connection:
                return work(connection)

        return await threads.run(run)

    async def render(
        self, title: str, *paragraphs: str, template: str = "console.html", **values: Any
    ) -> Response:
        values |= {"view": self, "policy": self.services.policy}
        return await threads.run(LOOK.render, title, *paragraphs, template=template, **values)


Handler = Callable[[View], Awaitable[Response]]


class Frame:
    def __init__(self, services: Services, browsers: Browsers) -> None:
        self._services = services
        self._policy = services.policy
        self._browsers = browsers
        self._backlog = Backlog(services.database, services.keys)

    def route(
        self, path: str, page: Handler, method: str = "GET", *, polled: bool = False
    ) -> Route:
        """A polled page never signs anyone in, or an open tab would keep its session for ever."""

        async def endpoint(request: Request) -> Response:
            try:
                if person := await self._browsers.person(request):
                    return await self._serve(request, person, path, page)
            except StoreError as error:
                telemetry.error("console_failed", error)
                why = "The database cannot be used. The gateway's log says why."
                return pages.render("The console is unavailable", why, status=503)
            if method == "GET" and not polled:
                return await self._ask_to_sign_in(request)
            why = "Your sign-in has ended. Open the page again."
            return pages.render("Nothing was changed", why, status=403)

        return page_route(f"/console{path}", endpoint, method)

    async def _serve(self, request: Request, person: Person, path: str, page: Handler) -> Response:
        is_post = request.method == "POST"
        form = await pages.form_of(request) if is_post else QueryParams()
        opened = access.open_to(self._policy, person.caller)
        view = View(self._services, self._backlog, request, person, path, opened, form)
        try:
            if path in view.pages:
                if is_post and not view.has_token():
                    why = "This form is not of this browser's sign-in. Open the page again."
                    raise Refusal(403, "Nothing was changed", why)
                return await page(view)
            if path == "":
                return pages.redirect(view.url(next(iter(view.sections))))
            why = "It takes a role that you do not have. The gateway's team can give you one."
            raise Refusal(403, "This page is not open to you", why)
        except Refusal as refusal:
            return await view.render(refusal.title, refusal.why, status=refusal.status)

    async def _ask_to_sign_in(self, request: Request) -> Response:
        if self._policy.auth.login is not None:
            response = await self._browsers.send_to_sign_in(request)
            if request.url.query and response.status_code == 303:
                # This may be a search form's request, which `form-action` keeps from redirecting.
                response.status_code = 200
                response.headers["Content-Type"] = "text/html"
                response.headers["Refresh"] = f"0; url={response.headers['Location']}"
            return response
        # A model may fetch the link that it was given, so this does not name `gateway login`.
        response = pages.render(
            "This browser is not signed in",
            "If you run this gateway, sign in as its manual describes under Console, and you "
            "will be brought back here. If not, send this link to the team that does.",
            status=403,
        )
        self._browsers.remember(response, "return", self._policy.public_url + request.scope["path"])
        return response
