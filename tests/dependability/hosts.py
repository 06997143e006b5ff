"""A host of either era that writes down whose words it was sent.

Every call carries a tag, `<subject#number>`, which servers echo in questions and results.
"""

import asyncio
import itertools
import json
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp

from tests.support.calls import CAN_ANSWER
from tests.support.hosts import META, MODERN, reason

OK, NO_REPLY, HUNG = "ok", "no reply", "hung"

_TAG = re.compile(r"<[\w-]+#\d+>")
_numbers = itertools.count(1)


def tags_in(text):
    return set(_TAG.findall(text))


def subject_of(tag):
    return tag[1:].partition("#")[0]


@dataclass(slots=True)
class Call:
    """One line of the hosts' log: a call with all its rounds, or a stream."""

    tag: str
    id: int = field(default_factory=lambda: next(_numbers))
    # OK, the gateway's reason, or how the transport failed.
    outcome: str = NO_REPLY
    ticket: str | None = None
    # The tags in all that came, and in the result alone.
    heard: set[str] = field(default_factory=set)
    replied: set[str] = field(default_factory=set)
    has_foreign_id: bool = False
    # Whether an answer or a cancellation went to another replica than the call.
    has_crossed: bool = False
    replica: str | None = None


class Broken(Exception):
    pass


class Host:
    def __init__(self, http, urls, subject, token, revision, log):
        """Its requests go to each of the URLs in turn."""
        self._http, self._urls, self._log = http, itertools.cycle(urls), log
        self.subject, self.revision, self._session = subject, revision, None
        self._headers = {
            "authorization": f"Bearer {token}",
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": revision,
        }

    def new_tag(self):
        return f"<{self.subject}#{next(_numbers)}>"

    async def call(self, name, arguments, call=None):
        """Answers each question with the call's tag."""
        call, params = call or Call(arguments["tag"]), {"name": name, "arguments": arguments}
        async with self._logging(call):
            result = await self._request(call, "tools/call", params)
            while result.get("resultType") == "input_required":
                answers = dict.fromkeys(result["inputRequests"], _answer(call))
                retry = {"inputResponses": answers, "requestState": result["requestState"]}
                result = await self._request(call, "tools/call", params | retry)
            call.outcome, call.replied = reason(result) or OK, tags_in(json.dumps(result))
            call.ticket = result.get("_meta", {}).get("gateway/decision", {}).get("approval")
        return call

    async def describe(self, name):
        """The tool's description, or None."""
        async with self._logging(call := Call(self.new_tag()), is_kept=False):
            tools = (await self._request(call, "tools/list", {}))["tools"]
            return next(tool["description"] for tool in tools if tool["name"] == name)
        return None

    async def cancel(self, call):
        told = {"method": "notifications/cancelled", "params": {"requestId": call.id}}
        async with self._logging(sent := Call(call.tag), is_kept=False):
            await self._tell(call, told)
            sent.outcome = OK
        return sent.outcome

    async def listen(self, seconds):
        """Holds a stream open so long, or until the gateway ends it."""
        async with self._logging(call := Call(self.new_tag()), is_kept=True):
            await self._shake_hands()
            wanted = {"notifications": {"toolsListChanged": True}}
            opening = self._message(call.id, "subscriptions/listen", wanted)
            async with self._send(opening if self.revision == MODERN else None) as response:
                try:
                    async with asyncio.timeout(seconds):
                        async for _ in _messages(response, call):
                            pass
                except TimeoutError:
                    pass
            call.outcome = "streamed"
        return call

    async def leave(self, *, politely):
        """The next call begins a new session."""
        if self._session and politely:
            async with (
                self._logging(Call(""), is_kept=False),
                self._send(None, "DELETE"),
            ):
                pass
        self._session = None

    @asynccontextmanager
    async def _logging(self, call, is_kept=True):
        if is_kept:
            self._log.append(call)
        try:
            yield
        except Broken as error:
            call.outcome = str(error)
        except TimeoutError:
            call.outcome = HUNG
        except aiohttp.ClientError as error:
            call.outcome = type(error).__name__

    def _message(self, id_, method, params):
        if self.revision == MODERN:
            meta = {META + "protocolVersion": MODERN, META + "clientCapabilities": CAN_ANSWER}
            params = {**params, "_meta": meta}
        return {"id": id_, "method": method, "params": params}

    @asynccontextmanager
    async def _send(self, message, verb="GET"):
        headers = dict(self._headers)
        if self._session:
            headers["mcp-session-id"] = self._session
        if self.revision == MODERN:
            headers["mcp-method"] = message["method"]
            if "name" in message["params"]:
                headers["mcp-name"] = message["params"]["name"]
        body = message and json.dumps({"jsonrpc": "2.0", **message}).encode()
        verb, url = "POST" if message else verb, next(self._urls)
        async with self._http.request(verb, url, data=body, headers=headers) as response:
            if response.status >= 300:
                raise Broken(f"HTTP {response.status}")
            yield response

    async def _tell(self, call, message):
        async with self._send(message) as response:
            _note_replica(response, call)

    async def _shake_hands(self):
        if self.revision == MODERN or self._session:
            return
        info = {"name": "dependability", "version": "1"}
        params = {"protocolVersion": self.revision, "capabilities": CAN_ANSWER, "clientInfo": info}
        async with self._send(self._message(0, "initialize", params)) as response:
            await response.read()
            self._session = response.headers["mcp-session-id"]
        async with self._send({"method": "notifications/initialized"}):
            pass

    async def _request(self, call, method, params):
        await self._shake_hands()
        reply = None
        async with self._send(self._message(call.id, method, params)) as response:
            _note_replica(response, call)
            async for message in _messages(response, call):
                if "method" not in message:
                    reply = message
                    call.has_foreign_id |= message["id"] != call.id
                elif "id" in message:
                    await self._tell(call, {"id": message["id"], "result": _answer(call)})
        if reply is None:
            raise Broken(NO_REPLY)
        if error := reply.get("error"):
            raise Broken((error.get("data") or {}).get("reason") or f"error {error['code']}")
        return reply["result"]


def _answer(call):
    return {"action": "accept", "content": {"tag": call.tag}}


def _note_replica(response, call):
    """nginx lists each replica that it tried."""
    replica = response.headers.get("x-replica", response.url.authority).rpartition(" ")[2]
    call.replica = call.replica or replica
    call.has_crossed |= replica != call.replica


async def _messages(response, call):
    if response.content_type != "text/event-stream":
        if text := await response.text():
            call.heard |= tags_in(text)
            yield json.loads(text)
        return
    async for line in response.content:
        if line.startswith(b"data: "):
            call.heard |= tags_in(line.decode())
            yield json.loads(line[6:])
