"""A server with every feature: `python -m benchmarks.wide.server SCALE PORT`.

/modern and /legacy each speak one era. /fickle rewrites its descriptions after a POST to /revise.
"""

import asyncio
import itertools
import random
import sys
from copy import deepcopy
from functools import cache

import msgspec
import uvloop
from aiohttp import web

from benchmarks import upstream
from gateway.protocol.jsontext import JSONObject

# Of each kind, at the usual size.
ENTRIES = 20
# The first tools, which can be called.
WORKING = 5
ANSWER = "yes"

_VERBS = "list get create update delete search export archive merge compare"
_NOUNS = "invoice ticket branch dashboard contact alert backup channel release schedule"
_KINDS = "draft shared billing regional weekly customer internal signed pending audited"
_CAPABILITIES: JSONObject = {"tools": {}, "prompts": {}, "resources": {}}


def _tool(name: str, description: str, **types: str) -> JSONObject:
    properties = {n: {"type": type_, "description": f"The {n}."} for n, type_ in types.items()}
    schema = {"type": "object", "properties": properties}
    return {"name": name, "description": description, "inputSchema": schema}


@cache
def tools(scale: int) -> list[JSONObject]:
    """After those that work come others, which differ from each other, as a real catalogue's do."""
    working = [
        *upstream.tools(2),
        _tool("measure", "Counts the words that it is given.", words="array"),
        _tool("work", "Reports its progress through some steps.", steps="integer"),
        _tool("ask", "Has the user fill in a form.", fields="integer"),
    ]
    phrases = list(itertools.product(_VERBS.split(), _KINDS.split(), _NOUNS.split()))
    chosen = random.Random(0).sample(phrases, ENTRIES * scale - WORKING)
    return working + [
        _tool(
            f"{verb}_{kind}_{noun}",
            f"Use this to {verb} a {kind} {noun}. It returns the {noun}'s id, owner and state.",
            **{f"{noun}_id": "string", "limit": "integer"},
        )
        for verb, kind, noun in chosen
    ]


def text_result(text: object) -> JSONObject:
    return {"content": [{"type": "text", "text": str(text)}]}


def _question(fields: int) -> JSONObject:
    properties = {f"field_{n}": {"type": "string", "title": f"Field {n}"} for n in range(fields)}
    schema = {"type": "object", "properties": properties}
    params = {"message": "Please fill this in.", "requestedSchema": schema}
    return {"method": "elicitation/create", "params": params}


def _tally(answer: JSONObject) -> JSONObject:
    return text_result(list(answer["content"].values()).count(ANSWER))


class Server:
    def __init__(self, scale: int) -> None:
        numbers = range(ENTRIES * scale)
        self._tools, self._fickle = tools(scale), deepcopy(tools(scale))
        self._prompts = [{"name": f"prompt_{n}", "arguments": [{"name": "size"}]} for n in numbers]
        self._resources = [{"uri": f"notes://{n}", "name": f"Note {n}"} for n in numbers]
        self._open_questions: dict[str, asyncio.Future[JSONObject]] = {}
        self._numbers = itertools.count()

    async def revise(self, request: web.Request) -> web.Response:
        for tool in self._fickle[-len(self._fickle) // 10 :]:
            tool["description"] += " It now returns the history too."
        return web.Response()

    async def post(self, request: web.Request) -> web.StreamResponse:
        message, flavour = msgspec.json.decode(await request.read()), request.match_info["flavour"]
        if "method" not in message:
            self._open_questions.pop(message["id"]).set_result(message["result"])
        if "method" not in message or "id" not in message:
            return web.Response(status=202)
        method, params = message["method"], message.get("params", {})
        if params.get("name") == "work" or (params.get("name"), flavour) == ("ask", "legacy"):
            return await self._stream(request, message)
        if (method, flavour) == ("server/discover", "legacy"):
            message["method"] = "unknown"
        elif result := self._result(method, params):
            result = {"resultType": "complete", **upstream.CACHING, **result}
            return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})
        body = upstream.answer(message, self._fickle if flavour == "fickle" else self._tools)
        return web.Response(body=body, content_type="application/json")

    def _result(self, method: str, params: JSONObject) -> JSONObject | None:
        """None for what the plain server answers."""
        arguments = params.get("arguments", {})
        match method, params.get("name"):
            case "server/discover", _:
                return upstream.DISCOVERY | {"capabilities": _CAPABILITIES}
            case "initialize", _:
                return upstream.HANDSHAKE | {"capabilities": _CAPABILITIES}
            case "prompts/list", _:
                return {"prompts": self._prompts}
            case "prompts/get", name:
                (content,) = text_result(upstream.echo(name, int(arguments["size"])))["content"]
                return {"messages": [{"role": "user", "content": content}]}
            case "resources/list", _:
                return {"resources": self._resources}
            case "resources/templates/list", _:
                return {"resourceTemplates": []}
            case "resources/read", _:
                uri, size = params["uri"], 500 * len(self._resources)
                return {"contents": [{"uri": uri, "text": upstream.echo(uri, size)}]}
            case "tools/call", "measure":
                return text_result(len(arguments["words"]))
            case "tools/call", "ask" if "inputResponses" in params:
                return _tally(params["inputResponses"]["form"])
            case "tools/call", "ask":
                questions = {"form": _question(arguments["fields"])}
                return {"resultType": "input_required", "inputRequests": questions}
        return None

    async def _stream(self, request: web.Request, message: JSONObject) -> web.StreamResponse:
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)

        async def send(**event: object) -> None:
            await response.write(b"data: %b\n\n" % msgspec.json.encode({"jsonrpc": "2.0", **event}))

        params = message["params"]
        if steps := params["arguments"].get("steps"):
            progress = {"progressToken": params["_meta"]["progressToken"], "total": steps}
            for step in range(1, steps + 1):
                await send(method="notifications/progress", params=progress | {"progress": step})
            result = {"resultType": "complete", **text_result(steps)}
        else:
            id_ = f"question-{next(self._numbers)}"
            answer = self._open_questions[id_] = asyncio.get_running_loop().create_future()
            await send(id=id_, **_question(params["arguments"]["fields"]))
            result = _tally(await answer)
        await send(id=message["id"], result=result)
        return response


if __name__ == "__main__":
    scale, port = map(int, sys.argv[1:])
    server, app = Server(scale), web.Application()
    app.add_routes([web.post("/revise", server.revise), web.post("/{flavour}", server.post)])
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, loop=uvloop.new_event_loop())
