"""Every way by which a host's request reaches a server.

A way takes a `Visitor`, does whatever has to come first, and returns its last step. So a test can
put an obstacle between the two. The step returns the reason of its refusal, or None.
"""

from functools import partial

from tests.support.calls import CAN_ANSWER, FORM, YES
from tests.support.hosts import LEGACY, META, MODERN, messages, reason, ticket

UNAUTHORIZED, LEFT_OUT = "401", "left out of the acknowledgement"
# Each request carries this, and no revision knows of it.
INVENTED = {"invented": [None]}
_BATCHING = "2025-03-26"
_CAPABILITIES = {**CAN_ANSWER, "extensions": {META + "tasks": {}}}


class Visitor:
    """One caller, who uses the tool, the prompt and the resource called `name`."""

    def __init__(self, world, replica, app, subject, name):
        self.world, self._replica, self.app, self.name = world, replica, app, name
        self.uri = f"note://{name}/1"
        self.tokens = {each: world.token(each, subject) for each in (app, f"{app}-search")}
        self.hosts = []

    def host(self, revision=MODERN, searches=False, relayed=False):
        app = f"{self.app}-search" if searches else self.app
        place = self._replica if relayed else self.world
        self.hosts.append(
            place.host(app, revision=revision, token=self.tokens[app], capabilities=_CAPABILITIES)
        )
        return self.hosts[-1]

    def call(self, **arguments):
        return {"name": self.name, "arguments": arguments}

    def approve(self, id_):
        self.world.run("approvals", "approve", id_, "--yes")


def _first_reply(host, body):
    with host.http.stream("POST", host.url, json=body, headers=host.headers(body)) as response:
        return UNAUTHORIZED if response.status_code == 401 else next(messages(response))


def _reason_of(reply):
    if reply == UNAUTHORIZED:
        return reply
    if isinstance(reply, list):
        (reply,) = reply
    if "method" in reply:
        return None if reply["params"]["notifications"] else LEFT_OUT
    if "result" in reply:
        return reason(reply["result"])
    error = reply["error"]
    if error["message"].startswith("Unknown tool"):
        return "unknown_tool"
    return error["data"]["reason"] if "data" in error else error["message"]


def _step(host, method, params):
    return lambda: _reason_of(_first_reply(host, host.message(method, params | INVENTED)))


def _call(revision, visitor):
    return _step(visitor.host(revision), "tools/call", visitor.call(way=revision))


def _batch(visitor):
    host, params = visitor.host(_BATCHING), visitor.call(way="batch") | INVENTED
    return lambda: _reason_of(_first_reply(host, [host.message("tools/call", params)]))


def _call_tool(revision, visitor):
    params = {"name": "call_tool", "arguments": visitor.call(way=revision)}
    return _step(visitor.host(revision, searches=True), "tools/call", params)


def _legacy_task(visitor):
    host, params = visitor.host(LEGACY), {**visitor.call(way="task"), "task": {}, **INVENTED}

    def step():
        reply = _first_reply(host, host.message("tools/call", params))
        if reply == UNAUTHORIZED or "error" in reply:
            return _reason_of(reply)
        return _step(host, "tasks/result", {"taskId": reply["result"]["task"]["taskId"]})()

    return step


def _kept_result(visitor):
    host = visitor.host(LEGACY)
    task = host.result("tools/call", {**visitor.call(way="kept"), "task": {}})["task"]
    step = _step(host, "tasks/result", {"taskId": task["taskId"]})
    assert step() is None
    return step


def _run_approved(revision, visitor):
    host = visitor.host(revision)
    visitor.approve(id_ := ticket(host.call(f"{visitor.name}_write", way=revision)))
    return _step(host, "tools/call", {"name": "run_approved", "arguments": {"id": id_}})


def _round(visitor, relayed=False):
    params = visitor.call(do="ask", question=FORM, relayed=relayed)
    asked = visitor.host().result("tools/call", params | INVENTED)
    answers = dict.fromkeys(asked["inputRequests"], YES)
    params |= {"requestState": asked["requestState"], "inputResponses": answers}
    return _step(visitor.host(relayed=relayed), "tools/call", params)


def _task_of(visitor):
    created = {"resultType": "task", "taskId": "theirs", "status": "working"}
    return visitor.host().result("tools/call", visitor.call(do="return", result=created))["taskId"]


def _follow_up(method, visitor):
    return _step(visitor.host(), method, {"taskId": _task_of(visitor)})


def _listen(key, name_of, visitor):
    wanted = {"notifications": {key: [name_of(visitor)]}}
    return _step(visitor.host(), "subscriptions/listen", wanted)


def _other(method, revision, visitor):
    params = {
        "prompts/get": {"name": visitor.name},
        "completion/complete": {"ref": {"type": "ref/prompt", "name": visitor.name}},
    }.get(method, {"uri": visitor.uri})
    return _step(visitor.host(revision), method, params)


def _in_both_eras(name, way):
    return {f"{name}, {revision}": partial(way, revision) for revision in (MODERN, LEGACY)}


# These begin a call of a tool.
CALLS = {
    **{f"tools/call, {r}": partial(_call, r) for r in (MODERN, LEGACY, "2025-06-18", _BATCHING)},
    "batch": _batch,
    **_in_both_eras("call_tool", _call_tool),
    "legacy task": _legacy_task,
}
# These go on with one, and bring its arguments.
RETRIES = {
    **_in_both_eras("run_approved", _run_approved),
    "round": _round,
    "relayed round": partial(_round, relayed=True),
}
TASKS = {
    **{m: partial(_follow_up, m) for m in ("tasks/get", "tasks/update", "tasks/cancel")},
    "listen to a task": partial(_listen, "taskIds", _task_of),
}
# It reaches no server again, but the model reads the server's data again.
KEPT = {"tasks/result": _kept_result}
PROMPTS = {
    **_in_both_eras("prompts/get", partial(_other, "prompts/get")),
    **_in_both_eras("completion/complete", partial(_other, "completion/complete")),
}
RESOURCES = {
    **_in_both_eras("resources/read", partial(_other, "resources/read")),
    "resources/subscribe": partial(_other, "resources/subscribe", LEGACY),
    "listen to a resource": partial(_listen, "resourceSubscriptions", lambda each: each.uri),
}
EVERY = CALLS | RETRIES | TASKS | KEPT | PROMPTS | RESOURCES
