"""What a host carries from one request to the next: sealed, and addressed to whoever holds it.

A handle is `<replica><pool>.<seal>`. A stateless server holds nothing, so there the address is
empty, and any replica serves the next request itself.
"""

from typing import Any

from gateway.pipeline.context import Call, Services


def seal(services: Services, call: Call, value: Any, *context: str) -> str:
    address = call.holder and services.peers.address(call.holder)
    return f"{address}.{services.keys.seal(value, address, *context)}"


def unseal(services: Services, handle: str, *context: str) -> tuple[str, Any]:
    """The id of its pool, and what was sealed. Another replica's id matches none."""
    address, _, sealed = handle.partition(".")
    value = services.keys.unseal(sealed, address, *context)
    return address.removeprefix(services.peers.id), value
