"""What a host carries from one request to the next: sealed, and addressed to whoever holds it.

A handle is `<replica><pool>.<seal>`. A stateless server holds nothing, so there the address is
empty, and any replica serves the next request itself.
"""

from typing import Any

from gateway.pipeline.context import Call, Holder, Services


def seal(services: Services, call: Call, value: Any, *context: str) -> str:
    address = call.holder.pool and services.peers.address(call.holder.pool)
    return f"{address}.{services.keys.seal([call.holder.instance, value], address, *context)}"


def unseal(services: Services, handle: str, *context: str) -> tuple[Holder, Any]:
    """Its holder, and what was sealed. Another replica's pool matches none here."""
    address, _, sealed = handle.partition(".")
    instance, value = services.keys.unseal(sealed, address, *context)
    return Holder(address.removeprefix(services.peers.id), instance), value
