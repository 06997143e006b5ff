"""Pages for people, and the cookies and bodies that browsers and clients send."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from gateway.text import visible

_SHARED = "gateway.authserver"
_LARGEST_BODY = 65_536
_HEADERS = {
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    # With `no-referrer`, a browser would post our own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Look:
    """A package's templates, style and script, under a policy that lets nothing else load."""

    def __init__(self, package: str, style: str, *directives: str, script: str = "") -> None:
        inline = {"style": _read(_SHARED, "base.css") + _read(package, style)}
        if script:
            inline["script"] = _read(package, script)
        closed = (f"{name} 'none'" for name in ("default-src", "frame-ancestors", "base-uri"))
        hashed = (f"{name}-src 'sha256-{_digest(text)}'" for name, text in inline.items())
        # The only image is the tab's icon.
        policy = "; ".join((*closed, *hashed, "img-src data:", *directives))
        self.headers = {**_HEADERS, "Content-Security-Policy": policy}
        self.templates = jinja2.Environment(
            loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in (package, _SHARED)]),
            autoescape=True,
            auto_reload=False,
            undefined=jinja2.StrictUndefined,
            # A name cannot hide text or turn it round.
            finalize=lambda value: value if isinstance(value, Markup) else visible(str(value)),
        )
        self.templates.globals.update({name: Markup(text) for name, text in inline.items()})

    def render(
        self,
        title: str,
        *paragraphs: str,
        status: int = 200,
        template: str = "page.html",
        **values: Any,
    ) -> Response:
        values |= {"title": title, "paragraphs": paragraphs}
        return HTMLResponse(
            self.templates.get_template(template).render(values), status, self.headers
        )


def _read(package: str, name: str) -> str:
    return (files(package) / "templates" / name).read_text("utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


# No `form-action`: browsers apply it to the redirect that takes the answer to the client.
_SIGN_IN = Look(_SHARED, "page.css")
render = _SIGN_IN.render


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303, _SIGN_IN.headers)


def cookies_of(request: Request) -> dict[str, str]:
    """Names count byte for byte, and one that comes with two values has none.

    Starlette's parser strips U+00A0 from a name and keeps the last value. A browser lets a sibling
    domain set such a name, which would then pass for a `__Host-` cookie and replace the real one.
    """
    cookies: dict[str, str] = {}
    for pair in ";".join(request.headers.getlist("cookie")).split(";"):
        name, _, value = pair.strip(" \t").partition("=")
        cookies[name] = value if cookies.get(name, value) == value else ""
    return cookies


async def body_of(request: Request) -> bytes:
    """Empty when it is too large or cut short, which every reader then refuses."""
    body = b""
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > _LARGEST_BODY:
                return b""
    except ClientDisconnect:
        return b""
    return body


async def form_of(request: Request) -> QueryParams:
    return QueryParams(await body_of(request))
