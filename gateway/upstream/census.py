"""Asks many servers for all of their definitions, each with the gateway's own credential."""

import asyncio
from collections.abc import Mapping

from gateway import egress
from gateway.errors import GatewayError
from gateway.policy.snapshot import Policy
from gateway.protocol.catalog import Catalog
from gateway.upstream.access import Means
from gateway.upstream.dialer import Dialer
from gateway.upstream.failures import UpstreamError
from gateway.upstream.kinds import access_to
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.survey import survey_once

_STARTS_AT_ONCE = 4


async def survey_each(
    policy: Policy, credentials: Mapping[str, Credentials]
) -> dict[str, Catalog | UpstreamError]:
    """The catalogue of each server in `credentials`, or why there is none."""
    turns, limit = asyncio.Semaphore(_STARTS_AT_ONCE), policy.limits.result_bytes

    async def one(name: str) -> Catalog | UpstreamError:
        dialer = Dialer(policy.servers[name], credentials[name], limit, web.connector)
        try:
            dialer = access_to(name, credentials[name], means).as_gateway(dialer)
            async with turns:
                return await survey_once(dialer)
        except (UpstreamError, GatewayError) as error:
            return UpstreamError(dialer.redactor.text(str(error)))

    async with egress.Web(policy.private_addresses) as web:
        means = Means(policy.public_url, policy.auth.issuers, web)
        return dict(zip(credentials, await asyncio.gather(*map(one, credentials)), strict=True))
