"""Each app as a model sees it, what that costs, and how a host reaches it."""

import asyncio
from functools import cached_property

from starlette.responses import Response

from gateway.console import reach, threads
from gateway.console.frame import Refusal, View
from gateway.curation import cost
from gateway.curation.hosts import HOSTS, Link
from gateway.policy import own_tools
from gateway.policy.callers import AUTHENTICATED
from gateway.policy.snapshot import App, Policy
from gateway.protocol.catalog import Kind

_TOOLS_PER_PAGE = 100


def named(view: View) -> App:
    app = view.services.policy.apps.get(view.request.path_params["name"])
    if app is None:
        raise Refusal(404, "There is no such app", "The policy in force has none by this name.")
    return app


class AppPages:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._counting = asyncio.Lock()

    @cached_property
    def _counted(self) -> dict[str, cost.AppCost]:
        servers = cost.of_servers(self._policy)
        return {name: cost.of_app(app, servers) for name, app in self._policy.apps.items()}

    async def _costs(self) -> dict[str, cost.AppCost]:
        """Counting loads a vocabulary, so it waits until somebody looks."""
        async with self._counting:
            return await threads.run(lambda: self._counted)

    async def index(self, view: View) -> Response:
        picture = await threads.run(reach.picture, list(self._policy.apps.values()))
        costs = await self._costs()
        return await view.render("Apps", template="apps.html", costs=costs, picture=picture)

    async def show(self, view: View) -> Response:
        app, sought = named(view), view.query.get("tool", "").strip()
        costs, offers = (await self._costs())[app.name], app.offers[Kind.TOOL]
        definitions = {name: offer.definition for name, offer in offers.items()}
        definitions |= {each["name"]: each for each in own_tools.listed(app)}
        found = [tool for tool in costs.by_tool if sought.lower() in tool.name.lower()]
        others = (o for kind in Kind if kind is not Kind.TOOL for o in app.offers[kind].values())
        callers = {f"{p.kind}:{p.name}" if p != AUTHENTICATED else p.kind for p in app.callers}
        return await view.render(
            app.name,
            template="app.html",
            app=app,
            callers=sorted(callers),
            cost=costs,
            tools=[(t, offers.get(t.name), definitions[t.name]) for t in found[:_TOOLS_PER_PAGE]],
            total=len(found),
            sought=sought,
            held={name for name, offer in offers.items() if view.services.holds.covers(offer)},
            others=list(others),
        )

    async def connect(self, view: View) -> Response:
        app, chosen = named(view), view.query.get("host", next(iter(HOSTS)))
        if chosen not in HOSTS:
            raise Refusal(404, "There is no such host", f"Choose one of {', '.join(HOSTS)}.")
        return await view.render(
            app.name,
            template="app_connect.html",
            app=app,
            hosts=HOSTS,
            chosen=chosen,
            configuration=HOSTS[chosen].configure([Link(app.name, app.url, None)]),
        )
