"""A policy as requests see it: immutable, with lists and validators already compiled."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from gateway.policy import combinations, uris
from gateway.policy.arguments import ArgumentSchema
from gateway.policy.callers import Caller, Principal
from gateway.policy.combinations import ForbiddenSet
from gateway.policy.rules import Rule
from gateway.protocol.catalog import Catalog, Kind, is_document
from gateway.protocol.jsontext import JSONObject

Patterns = tuple[str, ...]
_WILDCARDS = frozenset("*?[")


def selected(patterns: Iterable[str], names: Collection[str]) -> set[str]:
    """The names that equal or match a pattern. A plain name costs one look-up, not a search."""
    found: set[str] = set()
    for pattern in patterns:
        if not _WILDCARDS.isdisjoint(pattern):
            found.update(name for name in names if fnmatchcase(name, pattern))
        if pattern in names:
            found.add(pattern)
    return found


@dataclass(frozen=True, slots=True)
class Flagged:
    """One version of a definition that the scanner blocks, without its text."""

    sha256: str
    rules: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Pin:
    launch: JSONObject
    catalog: Catalog
    # By kind and name, or ("server", "instructions"): what was kept out, and what was let in.
    withheld: Mapping[tuple[str, str], Flagged] = field(default_factory=dict)
    accepted: Mapping[tuple[str, str], Flagged] = field(default_factory=dict)
    # Of the file that it was read from.
    fingerprint: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class Rewrite:
    """What the policy says of a tool in place of its server."""

    name: str | None
    description: str | None
    # By dotted path.
    parameters: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Server:
    name: str
    # What a pin holds of how it is started or reached, references unexpanded.
    launch: JSONObject = field(repr=False)
    # Why it runs without a sandbox, if it does.
    waiver: str | None
    # Whether each caller reaches it with a credential of their own.
    is_personal: bool
    pin: Pin | None
    read_only: Patterns
    may_ask: frozenset[str]
    ignore_drift: Mapping[tuple[Kind, str], tuple[str, ...]]
    # By the server's own name for the tool.
    rewrites: Mapping[str, Rewrite]
    require_rewrite: bool
    shared: bool
    pin_version: bool
    timeout: float
    start_timeout: float
    idle_timeout: float
    recheck: float
    max_instances: int
    max_concurrent: int


class Rate(NamedTuple):
    calls: int
    seconds: float


@dataclass(frozen=True, slots=True)
class Offer:
    """One thing that an app serves: a tool, a prompt, a resource, a template or a document."""

    kind: Kind
    server: str
    # The server's own name for it. Hosts know it by the name in `definition`.
    name: str
    definition: JSONObject
    labels: frozenset[str]
    timeout: float
    read_only: bool = True
    # Covers the definition and the launch, so that a ticket dies with a new pin.
    pin: str = ""
    schema: ArgumentSchema | None = None
    rate_limit: Rate | None = None
    # Of a tool: as it is pinned, before any rewrite.
    original: JSONObject = field(default_factory=dict)

    @property
    def members(self) -> frozenset[str]:
        """What using it brings to forbidden sets. A pinned document involves no server."""
        if self.kind is Kind.DOCUMENT:
            return frozenset()
        return combinations.members(self.server, self.labels)

    @property
    def title(self) -> str:
        """A resource's URI may be anyone's text, so it is not repeated to models."""
        is_named = self.kind in (Kind.TOOL, Kind.PROMPT)
        return f"{self.server}.{self.name}" if is_named else f"a resource of {self.server}"


@dataclass(frozen=True, slots=True)
class Approval:
    by: frozenset[Principal]
    by_caller: bool
    expires: float
    wait: float


@dataclass(frozen=True, slots=True)
class ResourceRoute:
    pattern: str
    server: str
    labels: frozenset[str]
    timeout: float


@dataclass(frozen=True, slots=True)
class App:
    name: str
    url: str
    audiences: frozenset[str]
    scopes: frozenset[str]
    callers: frozenset[Principal]
    tool_patterns: Mapping[str, Patterns]
    # By kind, then by the name or URI that hosts use, in the order in which they are listed.
    offers: Mapping[Kind, Mapping[str, Offer]]
    routes: tuple[ResourceRoute, ...]
    instructions: str | None
    servers: frozenset[str]
    approval: Approval
    rate_limit: Rate | None
    total_rate_limit: Rate | None
    conversation_header: str | None
    # By the name that hosts use for the tool.
    rules: Mapping[str, tuple[Rule, ...]]
    # Those to which this app can bring a member.
    sets: tuple[ForbiddenSet, ...] = ()
    # Whether a call of a tool can need approval, and so whether `run_approved` is served.
    can_ask: bool = False
    search: bool = False
    token_budget: int | None = None
    # Whether the trail keeps only hashes of its arguments.
    hashes_arguments: bool = False

    def members(self) -> set[str]:
        offers = (offer for table in self.offers.values() for offer in table.values())
        routed = (combinations.members(route.server, route.labels) for route in self.routes)
        return set().union(*(offer.members for offer in offers), *routed)

    def admits(self, caller: Caller) -> bool:
        return not self.callers.isdisjoint(caller.principals)

    def find(self, kind: Kind, name: str) -> Offer | None:
        if kind is Kind.RESOURCE and is_document(name):
            # A host runs this as code, so only a pinned one is ever served.
            return self.offers[Kind.DOCUMENT].get(name)
        offer = self.offers[kind].get(name)
        if offer is None and kind is Kind.RESOURCE:
            return next(self._routed(name), None)
        return offer

    def _routed(self, uri: str) -> Iterator[Offer]:
        for route in self.routes:
            if uris.matches(route.pattern, uri):
                unreviewed = {"uri": uri, "name": uri}
                yield Offer(
                    Kind.RESOURCE, route.server, uri, unreviewed, route.labels, route.timeout
                )


@dataclass(frozen=True, slots=True)
class Introspection:
    client_id: str
    url: str | None
    cache: float


@dataclass(frozen=True, slots=True)
class Issuer:
    name: str
    url: str
    metadata_url: str | None
    subject_claim: str
    groups_claim: str
    introspection: Introspection | None = None


@dataclass(frozen=True, slots=True)
class Login:
    issuer: Issuer
    allow: frozenset[Principal]
    client_id: str
    scopes: tuple[str, ...]
    parameters: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class ConfiguredClient:
    groups: tuple[str, ...]
    redirect_uris: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Auth:
    """It holds no secret. Those are resolved apart, and only by `serve`."""

    issuers: Mapping[str, Issuer]
    login: Login | None
    clients: Mapping[str, ConfiguredClient]
    access_ttl: float
    refresh_ttl: float
    admins: frozenset[Principal]
    auditors: frozenset[Principal] = frozenset()
    approvers: frozenset[Principal] = frozenset()


@dataclass(frozen=True, slots=True)
class Limits:
    request_bytes: int
    result_bytes: int
    rate: Rate | None
    pending_approvals: int


@dataclass(frozen=True, slots=True)
class Policy:
    # A hash of the policy and its pins. Every audit record names the one that decided it.
    version: str
    public_url: str
    limits: Limits
    private_addresses: tuple[str, ...]
    auth: Auth
    servers: Mapping[str, Server]
    apps: Mapping[str, App]
    sets: tuple[ForbiddenSet, ...]
    search_model: str | None = None
    audit_retention: float | None = None

    @property
    def longest_window(self) -> float:
        return max(forbidden.window for forbidden in self.sets)
