"""What callers have touched. A person clears their own for sets that ask, and an admin anyone's."""

from urllib.parse import unquote

from starlette.responses import Response

from gateway.authserver import pages
from gateway.console.frame import Refusal, View
from gateway.exposure import store
from gateway.policy.callers import Caller

_MOST_CALLERS = 100


async def show(view: View) -> Response:
    window, sought = view.services.policy.longest_window, view.query.get("caller", "").strip()
    everyone = await view.read(lambda connection: store.by_caller(connection, window))
    found = [(key, touched) for key, touched in everyone.items() if sought.lower() in key.lower()]
    return await view.render(
        "Exposure",
        template="exposure.html",
        callers=found[:_MOST_CALLERS],
        total=len(found),
        sought=sought,
    )


async def clear(view: View) -> Response:
    # Quoted, since a page spells out any invisible character in a name.
    if not (key := unquote(view.form.get("caller", ""))):
        raise Refusal(400, "Nothing was changed", "Choose a caller on the page.")
    await view.services.recorder.transact(
        lambda ledger: store.clear(ledger, Caller.by_key(key), view.caller.key)
    )
    return pages.redirect(view.url("/exposure"))


async def clear_own(view: View) -> Response:
    await view.services.recorder.transact(
        lambda ledger: store.clear(ledger, view.caller, view.caller.key, for_ask_only=True)
    )
    return pages.redirect(view.url("/me"))
