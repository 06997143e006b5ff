"""Loads a policy. It either passes every check, or raises with every problem in it."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from gateway.config import (
    auth,
    database,
    forbidden,
    notify,
    pinfile,
    rules,
    secrets,
    servers,
    streams,
    tests,
)
from gateway.config import document as documents
from gateway.config.apps import AppCompiler
from gateway.config.secrets import Secrets
from gateway.config.settings import Settings
from gateway.policy.resolved import AuthSecrets
from gateway.policy.snapshot import Limits, Offer, Pin, Policy, Server
from gateway.syntax.problems import KeyPath, PolicyError, Problem, Report
from gateway.upstream.launch import checks, sandbox
from gateway.upstream.launch.credentials import (
    Credentials,
    check_shared_keys,
    check_shared_secrets,
    resolve,
)
from gateway.upstream.launch.model import Launch
from gateway.upstream.launch.protection import Protected


@dataclass(frozen=True, repr=False)
class Loaded:
    policy: Policy
    has_public_url: bool
    secret_files: frozenset[str]
    launches: Mapping[str, Launch]
    _settings: Settings
    _supplies: Mapping[str, servers.Supply]
    _report: Report
    _variables: Mapping[str, str]
    _protected: Protected

    @property
    def warnings(self) -> list[Problem]:
        return sorted(self._report.problems)

    def credentials(self, names: Iterable[str]) -> dict[str, Credentials]:
        """Resolves these servers' secrets, and no others. Raises PolicyError on any unset."""
        report = Report(self._report.places)
        found = self._credentials(names, report)
        if report.problems:
            raise PolicyError(report.problems)
        return found

    def secrets(self) -> Secrets:
        """Resolves all that can be, and keeps what cannot among its `problems`."""
        report = Report(self._report.places)
        credentials = self._credentials(self.policy.servers, report)
        return secrets.resolve(self._settings, credentials, self._variables, report)

    def _credentials(self, names: Iterable[str], report: Report) -> dict[str, Credentials]:
        found = {
            name: resolve(
                name,
                self.launches[name],
                self._variables,
                report,
                replace(self._protected, server=name),
            )
            for name in names
        }
        check_shared_keys(found, report)
        return found

    def pinned_tool(self, title: str) -> Offer:
        """Reads SERVER.TOOL. Raises ValueError with the nearest name."""
        return tests.pinned_tool(self._supplies, title)

    def place_of(self, *path: str) -> str:
        return str(self._report.place_of(path))

    def problem(self, path: KeyPath, message: str) -> Problem:
        """An error that a later check has found, with its file and line."""
        return self._report.problem(path, message)

    def auth_secrets(self) -> AuthSecrets:
        report = Report(self._report.places)
        found = auth.resolve(self._settings.auth, self._variables, report)
        if report.problems:
            raise PolicyError(report.problems)
        return found


def load(
    folder: Path,
    variables: Mapping[str, str],
    *,
    with_pins: bool = True,
    with_tests: bool = True,
    state: Path | None = None,
    no_sandbox: bool = False,
    tolerant: bool = False,
    own_files: Collection[str] = (),
) -> Loaded:
    """Without pins, apps offer nothing and only what `pin` and `token` rely on is checked.

    A tolerant load keeps errors among its `warnings`. It is for advice, and never for serving.
    """
    document = documents.read(folder, variables)
    settings, report = document.settings, document.report
    launches = {name: Launch.of(entry) for name, entry in settings.servers.items()}
    protected = Protected.of(folder, state, [*document.secret_files, *own_files])
    protected = sandbox.with_servers(protected, launches, variables)
    checks.check(launches, _surroundings(settings, protected, variables), report)
    if no_sandbox:
        launches = {name: launch.without_sandbox() for name, launch in launches.items()}
    supplies: dict[str, servers.Supply] = {}
    for name, entry in settings.servers.items():
        pin = _read_pin(folder, name, report) if with_pins else None
        server = servers.compile_server(name, entry, launches[name], pin)
        supplies[name] = servers.Supply(server, entry, report)
    compiled = {name: supply.server for name, supply in supplies.items()}
    book, sets = rules.compile_rules(document, supplies), forbidden.compile_sets(document)
    apps = {name: AppCompiler(name, document, supplies, book).compile() for name in settings.apps}
    apps = forbidden.with_sets(apps, sets)
    notify.check(document)
    streams.check(document)
    database.check(document)
    compiled_auth = auth.compile_auth(document)
    auth.check_audiences(document, apps.values())
    forbidden.check_sets(document)
    forbidden.check_labels(document)
    if with_pins:
        for name, supply in supplies.items():
            checks.check_version(name, launches[name], report)
            supply.check()
        own = secrets.gateways_own(settings)
        own.update(f"${{file:{Path(file).absolute()}}}" for file in own_files)
        check_shared_secrets(launches, own, report)
        forbidden.check_apps(document, apps.values())
    if with_pins and with_tests:
        tests.run_tests(document, supplies, compiled_auth, apps)
    if report.has_errors and not tolerant:
        raise PolicyError(report.problems)
    policy = Policy(
        version=_version(document, compiled),
        public_url=settings.public_url,
        limits=Limits(
            settings.limits.request,
            settings.limits.result,
            settings.limits.rate,
            settings.limits.pending_approvals,
        ),
        private_addresses=tuple(settings.private_addresses),
        auth=compiled_auth,
        servers=compiled,
        apps=apps,
        sets=sets,
        search_model=settings.search_model,
        audit_retention=settings.audit.retention,
    )
    return Loaded(
        policy,
        "public_url" in settings.model_fields_set,
        document.secret_files,
        launches,
        settings,
        supplies,
        report,
        variables,
        protected,
    )


def _surroundings(
    settings: Settings, protected: Protected, variables: Mapping[str, str]
) -> checks.Surroundings:
    issuers = [issuer.url for issuer in settings.auth.issuers.values()]
    shared = {name for name, entry in settings.servers.items() if entry.shared}
    return checks.Surroundings(settings.public_url, issuers, shared, protected, variables)


def _read_pin(folder: Path, name: str, report: Report) -> Pin | None:
    try:
        pin = pinfile.read(folder, name)
    except pinfile.Damaged as error:
        report.add(("servers", name), str(error))
        return None
    if pin is None:
        report.add(("servers", name), f"It is not pinned yet. Run `gateway pin {name}`.")
    return pin


def _version(document: documents.Document, compiled: Mapping[str, Server]) -> str:
    """Of the very bytes that were loaded, which the files may no longer hold."""
    pins = (server.pin.fingerprint for _, server in sorted(compiled.items()) if server.pin)
    return hashlib.sha256("".join((*document.fingerprints, *pins)).encode()).hexdigest()[:16]
