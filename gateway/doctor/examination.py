"""The checks, in the order of the report."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from gateway import egress
from gateway.config.loader import Loaded
from gateway.config.secrets import Secrets
from gateway.doctor import issuers, sandbox, secrets, servers, storage
from gateway.doctor.policy import Reading
from gateway.doctor.results import Check, Result, run
from gateway.state import State
from gateway.storage import Storage


async def examine(
    reading: Reading, state: State, find_storage: Callable[[], Storage], seconds: float
) -> list[Result]:
    loaded = reading.loaded
    resolved = loaded.secrets() if loaded else None
    launches = loaded.launches.values() if loaded else ()
    async with egress.Web(loaded.policy.private_addresses if loaded else ()) as web:
        checks = [
            Check("policy", "", reading.findings()),
            Check("state", "", storage.folder_findings(state)),
            Check("database", "", storage.database_findings(find_storage)),
            Check("key", "", storage.key_findings(find_storage)),
            Check("secret", state.secrets_file.name, secrets.file_findings(state)),
            *(_secrets(resolved) if resolved else ()),
            Check("sandbox", "", sandbox.findings(any(each.is_confined for each in launches))),
            *(_peers(reading, loaded, web) if loaded else ()),
        ]
        results = await run(checks, seconds)
    hidden = secrets.hider(resolved, find_storage)
    return [replace(result, message=hidden(result.message)) for result in results]


def _secrets(resolved: Secrets) -> Iterator[Check]:
    for section in resolved.by_section():
        yield Check("secret", ".".join(map(str, section)), secrets.findings(resolved, section))


def _peers(reading: Reading, loaded: Loaded, web: egress.Web) -> Iterator[Check]:
    yield Check("secret", "auth.clients", issuers.client_findings(loaded, web))
    for name in loaded.policy.auth.issuers:
        yield Check("issuer", name, issuers.findings(name, reading, loaded, web))
    for name in loaded.policy.servers:
        yield Check("server", name, servers.findings(name, reading, loaded, web))
