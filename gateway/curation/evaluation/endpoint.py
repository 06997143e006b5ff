"""Asks a model which tool it would call. Nothing that it asks for is ever run."""

import asyncio
import re
from collections.abc import Sequence

import aiohttp

from gateway import egress
from gateway.backoff import Backoff, retry_after
from gateway.curation.evaluation.answers import Answers, key_of
from gateway.curation.evaluation.dialects import DIALECTS
from gateway.curation.evaluation.scores import Method
from gateway.errors import GatewayError
from gateway.protocol import jsontext
from gateway.protocol.jsontext import JSONObject
from gateway.redaction import Redactor
from gateway.state import State
from gateway.urls import is_loopback, split_url

# A name of its own: a provider's usual variable would go to whichever endpoint is named.
KEY_VARIABLE = "GATEWAY_EVAL_API_KEY"
_ATTEMPTS = 6
_ATTEMPT_SECONDS = 300
_LONGEST_WAIT = 60
_LARGEST_ANSWER = 2**22
_KEPT = "The answers so far are kept, so run it again to go on."
_CURES = {
    400: "To change or drop a part of the request, pass --parameter NAME=VALUE or NAME=null.",
    401: f"Set {KEY_VARIABLE} to a key for this endpoint.",
    403: f"Set {KEY_VARIABLE} to a key that may use this model.",
}
_ADDRESS_CURE = "Check --model, --api and --endpoint, which usually ends in /v1."


class _Passing(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Endpoint:
    def __init__(
        self, base: str, api: str, model: str, parameters: JSONObject, state: State
    ) -> None:
        self._dialect = DIALECTS[api]
        key = state.variables().get(KEY_VARIABLE, "").strip()
        self._is_local = _check(base, key)
        base = base.rstrip("/").removesuffix(f"/{self._dialect.path}")
        self._url = f"{base}/{self._dialect.path}"
        self._headers = {"Content-Type": "application/json", **self._dialect.headers(key)}
        self._redactor = Redactor([key])
        self._settings = {**dict(sorted(parameters.items())), "model": model}
        self._answers = Answers(state)
        self.method = Method("model", model, api, base, parameters)
        self.asked = self.remembered = 0

    async def __aenter__(self) -> None:
        self._connector = egress.new_connector()
        self._target = egress.Target(self._connector, self._url)
        if self._is_local:
            # A proxy would read the key in the clear, and has a loopback of its own.
            self._target.proxy = None

    async def __aexit__(self, *_: object) -> None:
        await self._connector.close()

    async def ask(self, system: str, tools: Sequence[JSONObject], query: str) -> str | None:
        """The tool that the model calls first. None if it calls none of these."""
        request = self._dialect.request(system, tools, query) | self._settings
        body = jsontext.encode({key: value for key, value in request.items() if value is not None})
        key = key_of(self._url, body)
        if (name := self._answers.get(key)) is not None:
            self.remembered += 1
            return name or None
        first = self._called(await self._insist(body))[:1]
        self.asked += 1
        # Only our own names are kept and shown, never the endpoint's text.
        name = next((tool["name"] for tool in tools if tool["name"] in first), "")
        return self._answers.keep(key, name) or None

    def _called(self, content: bytes) -> list[object]:
        try:
            return self._dialect.called(jsontext.parse(content))
        except (ValueError, LookupError, TypeError):
            fault = f"gave no answer of the {self.method.api} API: {self._quote(content)}"
            raise GatewayError(f"{self._url} {fault}\n{_ADDRESS_CURE}") from None

    async def _insist(self, body: bytes) -> bytes:
        backoff, attempts = Backoff(), 0
        while True:
            try:
                return await self._post(body)
            except _Passing as failure:
                if (attempts := attempts + 1) == _ATTEMPTS:
                    fault = f"failed {attempts} times, last with {failure}"
                    raise GatewayError(f"{self._url} {fault}\n{_KEPT}") from None
                await asyncio.sleep(min(failure.wait, _LONGEST_WAIT) or backoff.next())

    async def _post(self, body: bytes) -> bytes:
        try:
            async with asyncio.timeout(_ATTEMPT_SECONDS):
                with await self._target.send("POST", self._headers, body) as response:
                    content = await response.read(_LARGEST_ANSWER)
        except aiohttp.ClientConnectorError as error:
            fault = f"cannot be reached: {error.os_error}"
            raise GatewayError(f"{self._url} {fault}. Check --endpoint.\n{_KEPT}") from None
        except (egress.TooLarge, ValueError) as error:
            fault = f"cannot be used: {type(error).__name__}"
            raise GatewayError(f"{self._url} {fault}.\n{_ADDRESS_CURE}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise _Passing(f"{type(error).__name__}.") from None
        if response.status == 200:
            return content
        said = f"{response.status}: {self._quote(content)}"
        if response.status in (408, 429) or response.status >= 500:
            raise _Passing(said, retry_after(response.headers.get("Retry-After", "")))
        cure = _CURES.get(response.status, _ADDRESS_CURE)
        raise GatewayError(f"{self._url} answered {said}\n{cure}")

    def _quote(self, content: bytes) -> str:
        """Redacted before it is cut, so that no part of an echoed key is left."""
        return " ".join(self._redactor.text(content.decode(errors="replace")).split())[:400]


def _check(base: str, key: str) -> bool:
    """Whether the endpoint is on loopback. Its URL goes into git, so it must hold no secret."""
    try:
        url = split_url(base)
    except ValueError as error:
        raise GatewayError(f"--endpoint: {error}") from None
    if "@" in url.netloc or "?" in base or "#" in base:
        raise GatewayError(f"--endpoint takes no user or query. A key goes in {KEY_VARIABLE}.")
    if not re.fullmatch(r"[!-~]*", key):
        raise GatewayError(f"{KEY_VARIABLE} holds a space or a character that no key has.")
    is_local = is_loopback(url.hostname or "")
    if key and url.scheme == "http" and not is_local:
        raise GatewayError(f"Plain http would expose the key. Use https, or unset {KEY_VARIABLE}.")
    return is_local
