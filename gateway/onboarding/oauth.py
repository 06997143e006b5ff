"""What to propose for a server that turned the gateway away for want of a token."""

import asyncio
from contextlib import suppress

from gateway import egress
from gateway.oauth.fetching import Unreachable
from gateway.onboarding.draft import Draft
from gateway.upstream.failures import UpstreamError
from gateway.upstream.launch.model import Launch
from gateway.upstream.oauth.discovery import probe


def propose(draft: Draft, launch: Launch) -> None:
    has_token = any(name.lower() == "authorization" for name in launch.headers)
    if not has_token and asyncio.run(_is_challenged(launch)):
        draft.propose(("oauth", "grant"), "per_user", "each person signs in to it once")
        draft.obstacle = (
            f"It takes OAuth, so its tools are not known yet. `gateway pin {draft.name}` signs you "
            "in and shows them; then set its `labels` and `read_only`."
        )


async def _is_challenged(launch: Launch) -> bool:
    async with egress.Web(()) as web:
        with suppress(Unreachable, UpstreamError):
            return await probe(web, launch.url or "", launch.headers) is not None
    return False
