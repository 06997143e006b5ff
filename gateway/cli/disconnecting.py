"""Ends people's sign-ins to servers, here and at their providers."""

from contextlib import suppress
from functools import partial

from gateway.cli.access import stored_means
from gateway.cli.books import Books, operator
from gateway.cli.common import say
from gateway.config.loader import Loaded
from gateway.policy.callers import Caller
from gateway.syntax.problems import PolicyError
from gateway.upstream.kinds import access_to
from gateway.upstream.oauth.per_user import PerUser
from gateway.upstream.oauth.stored import Slot


async def end(loaded: Loaded, books: Books, chosen: list[tuple[str, Caller]]) -> None:
    async with stored_means(loaded, books) as means:
        for server, caller in chosen:
            grant, is_revoked = None, False
            # Tokens are deleted even if their server has left the policy, or its secret is unset.
            with suppress(PolicyError):
                if server in loaded.policy.servers:
                    grant = access_to(server, loaded.credentials([server])[server], means)
            if isinstance(grant, PerUser):
                is_revoked = await grant.disconnect(caller, operator())
            else:
                slot = Slot(server, caller, "")
                await means.vault.use(partial(slot.disconnect, {"by": operator()}))
            outcome = "revoked" if is_revoked else "not revoked"
            say(f"Disconnected {caller.key} from {server}; {outcome} at the provider.")
