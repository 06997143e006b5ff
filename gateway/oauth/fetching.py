"""Small JSON documents from other parties, within a size and a time."""

import asyncio
from collections.abc import Collection, Mapping
from urllib.parse import urlencode

import aiohttp

from gateway import egress
from gateway.protocol import jsontext
from gateway.protocol.jsontext import JSONObject
from gateway.urls import secure_url

_LARGEST_DOCUMENT = 2**20
_SECONDS = 5


class Unreachable(Exception):
    """The other party gave no usable answer. The message is for the operator."""


async def fetch(
    web: egress.Web,
    url: str,
    named: Collection[str] = (),
    *,
    form: Mapping[str, str] | None = None,
    json: JSONObject | None = None,
    headers: Mapping[str, str] | None = None,
    limit: int = _LARGEST_DOCUMENT,
) -> tuple[int, JSONObject | None]:
    """The status, and the body if it is a JSON object. A GET, unless there is a form or JSON.

    Off the origins of the `named` URLs, which come from the policy, it goes under guard.
    """
    sent, body = {"Accept": "application/json", **(headers or {})}, b""
    if form is not None:
        sent["Content-Type"], body = "application/x-www-form-urlencoded", urlencode(form).encode()
    elif json is not None:
        sent["Content-Type"], body = "application/json", jsontext.encode(json)
    try:
        async with asyncio.timeout(_SECONDS):
            target = await web.target(url if url in named else secure_url(url), named)
            with await target.send("POST" if body else "GET", sent, body) as response:
                content = await response.read(limit)
    except aiohttp.ClientConnectorError as error:
        advice = egress.tls_advice(error, "the bundle that SSL_CERT_FILE names")
        raise Unreachable(f"{error.host} cannot be reached: {error.os_error}{advice}") from None
    except (egress.PrivateAddress, ValueError) as error:
        raise Unreachable(f"A URL cannot be used: {error}") from None
    except (aiohttp.ClientError, OSError, egress.TooLarge) as error:
        raise Unreachable(f"The request failed: {type(error).__name__}") from None
    try:
        document = jsontext.parse(content)
    except ValueError:
        document = None
    return response.status, document if isinstance(document, dict) else None
