"""Every key of a policy file, apart from those of a server's `Launch`."""

import json
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    create_model,
)

from gateway.reasons import Reason
from gateway.syntax.section import Deferred, Section, key
from gateway.syntax.values import (
    Address,
    Deciders,
    Duration,
    HeaderName,
    Moment,
    Name,
    Parameter,
    Pause,
    Pointer,
    Prose,
    PublicUrl,
    RateLimit,
    RedirectUri,
    Scalar,
    Scope,
    SecureUrl,
    Size,
)
from gateway.upstream.launch.model import Launch

DEFAULT_PUBLIC_URL = "http://127.0.0.1:8080"


class IntrospectionSettings(Section):
    client_id: str = key(..., "The gateway's client at the issuer.")
    client_secret: Deferred[str] = key(..., "Its secret, as a reference.")
    url: SecureUrl | None = key(None, "The endpoint, when the issuer's metadata names none.")
    cache: Duration = key("2s", "How long an answer is trusted.")


class IssuerSettings(Section):
    url: SecureUrl = key(..., "The issuer, exactly as its tokens spell `iss`.")
    metadata_url: SecureUrl | None = key(None, "Its metadata, when that is in no standard place.")
    subject_claim: str = key("sub", "The claim that names the caller.")
    groups_claim: str = key("groups", "The claim that lists the caller's groups.")
    introspection: IntrospectionSettings | None = key(None, "Asks it about opaque tokens.")


class LoginSettings(Section):
    issuer: str = key(..., "The name of the issuer where people sign in.")
    allow: list[str] = key(..., "Who may sign in, since a public provider vouches for anyone.")
    client_id: str = key(..., "The gateway's client at the issuer.")
    client_secret: Deferred[str | None] = key(None, "Its secret, as a reference.")
    scopes: list[Scope] = key(["openid", "profile", "offline_access"], "What is asked for.")
    parameters: dict[Parameter, Scalar] = key({}, "Added to the authorization request.")


class ClientSettings(Section):
    secret: Deferred[str | None] = key(None, "Its secret, as a reference.")
    public_key: Deferred[str | None] = key(None, "Or the PEM key that verifies its signed JWTs.")
    groups: list[str] = key([], "Its groups, when it acts for itself.")
    redirect_uris: list[RedirectUri] = key([], "With these it is a host that signs people in.")


class RoleSettings(Section):
    approver: list[str] = key([], "Who decides tickets, unless an app names others.")
    auditor: list[str] = key([], "Who reads the audit trail, drift and apps in the console.")
    admin: list[str] = key([], "Who sees all that an auditor does, and clears any exposure.")


class AuthSettings(Section):
    issuers: dict[Name, IssuerSettings] = key({}, "Identity providers whose tokens are accepted.")
    login: LoginSettings | None = key(None, "Where people sign in.")
    clients: dict[Name, ClientSettings] = key({}, "Services and hosts, by client id.")
    roles: RoleSettings = key({}, "Who may do what in the console.")
    access_ttl: Duration = key("10m", "How long an access token from a sign-in lasts.")
    refresh_ttl: Duration = key("30d", "How long a sign-in lasts without being used.")


class LimitSettings(Section):
    request: Size = key("8MiB", "The largest request from a host.")
    result: Size = key("32MiB", "The largest message from a server.")
    name_length: Annotated[int, Field(ge=16, le=128)] = key(64, "The longest tool or prompt name.")
    rate: RateLimit | None = key(None, "Calls of each caller, over all apps.")
    pending_approvals: Annotated[int, Field(ge=1)] = key(50, "Undecided tickets of each caller.")


class PromptSettings(Section):
    name: str | None = key(None, "The name that hosts see, in place of prefix and own name.")
    ignore_drift: list[Pointer] = key([], "Values that may vary. The pinned ones are served.")


class ToolSettings(PromptSettings):
    description: Prose | None = key(None, "Served in place of the server's description.")
    parameters: dict[str, Prose] = key({}, "Their descriptions. A nested one is `outer.inner`.")
    labels: list[str] | None = key(None, "Replace the server's labels for this tool.")
    timeout: Duration | None = key(None, "Replaces the server's timeout for this tool.")
    rate_limit: RateLimit | None = key(None, "Calls of this tool by each caller.")


class ServerSettings(Launch):
    labels: list[str] = key(..., "What it touches: private, untrusted, egress or your own words.")
    read_only: list[str] = key([], "Tools that run without approval. Any other is a write.")
    tools: dict[str, ToolSettings] = key({}, "Settings by the server's own tool name.")
    prompts: dict[str, PromptSettings] = key({}, "Settings by the server's own prompt name.")
    prefix: str = key("", "Put before each tool and prompt name that hosts see.")
    require_rewrite: bool = key(False, "Serve none of its prose. Each tool needs a `description`.")
    may_ask: list[Literal["elicitation", "sampling", "roots"]] = key(
        ["elicitation"], "What it may ask of a host during a call."
    )
    shared: bool = key(False, "Callers share one process or session, in place of one each.")
    pin_version: bool = key(False, "Hold the server when its version or instructions change.")
    recheck: Duration = key("60s", "How often live definitions are compared with the pins.")
    timeout: Duration = key("60s", "The deadline of a call.")
    start_timeout: Duration = key("60s", "The deadline for starting and listing.")
    idle_timeout: Duration = key("10m", "When a caller's unused process or session is ended.")
    max_concurrent: Annotated[int, Field(ge=1)] = key(1000, "The most calls at once.")
    max_instances: Annotated[int, Field(ge=1)] | None = key(
        None, "The most processes (32) or sessions (1000) at once, the spare included."
    )


class ApprovalSettings(Section):
    expires: Duration = key("15m", "How long after its approval a call may run.")
    by: Deciders | None = key(None, "Who decides: `caller`, or a list. By default, the approvers.")
    wait: Pause = key("0s", "How long a call is held open for the decision.")


class AppSettings(Section):
    callers: list[str] = key(..., "Who may use it: user:, group:, client: or authenticated.")
    tools: dict[str, list[str]] = key({}, "Tool names or patterns, by server.")
    prompts: dict[str, list[str]] = key({}, "Prompt names or patterns, by server.")
    resources: dict[str, list[str]] = key({}, "Resource URIs or patterns, by server.")
    instructions: list[str] = key([], "Servers whose pinned instructions are served.")
    audiences: list[str] = key([], "Audiences accepted beside the app's URL.")
    scopes: list[Scope] = key([], "Scopes that a token needs, all of them.")
    rate_limit: RateLimit | None = key(None, "Calls of each caller.")
    total_rate_limit: RateLimit | None = key(None, "Calls of all callers together.")
    conversation_header: HeaderName | None = key(None, "Tells a `client:` caller's people apart.")
    approval: ApprovalSettings = key({}, "How writes are approved.")
    token_budget: Annotated[int, Field(ge=1)] | None = key(None, "For its tool definitions.")
    audit_arguments: Literal["values", "hashes"] = key("values", "What the trail keeps of them.")
    search: bool = key(False, "Serve `search_tools` and `call_tool` in place of the list.")


class ForbidSettings(Section):
    servers: list[str] = key([], "Servers that must not meet.")
    labels: list[str] = key([], "Labels that must not meet.")
    then: Literal["deny", "ask"] = key("deny", "What follows when a call completes the set.")
    window: Duration = key("8h", "How long a touch is remembered.")
    reason: str = key("", "Told to the model and to the approver.")


class RuleSettings(Section):
    tools: dict[str, list[str]] = key(..., "Tool names or patterns, by server.")
    apps: list[str] = key([], "The apps in which it holds. By default, all.")
    when: str | None = key(None, "A condition in CEL. Without one, the rule always holds.")
    then: Literal["deny", "ask", "skip_approval"] = key(..., "What follows when it holds.")
    reason: str = key("", "Told to the model and to the approver.")
    shadow: bool = key(False, "Only record what it would have done.")


class NotifySettings(Section):
    slack: Deferred[str | None] = key(None, "An incoming webhook's URL, as a reference.")
    webhook: Deferred[str | None] = key(None, "Or any other URL.")
    secret: Deferred[str | None] = key(None, "Signs what is sent to `webhook`.")
    events: list[Literal["approval", "drift"]] = key(["approval", "drift"], "What is announced.")


class StreamSettings(Section):
    stdout: bool = key(False, "Print each record on standard output.")
    webhook: Deferred[str | None] = key(None, "Or post records to this URL.")
    headers: Deferred[dict[HeaderName, Scalar]] = key({}, "Sent with each request to `webhook`.")
    secret: Deferred[str | None] = key(None, "Signs what is sent to `webhook`.")


class AuditSettings(Section):
    retention: Duration | None = key(None, "How long records are kept. By default, for ever.")
    streams: dict[Name, StreamSettings] = key({}, "Where every record is sent, at least once.")


class MetricsSettings(Section):
    secret: Deferred[str | None] = key(
        None, "The bearer token that opens /metrics, as a reference."
    )


class CallerSettings(Section):
    user: str = key("someone", "The subject.")
    client: str | None = key(None, "Or a client's id.")
    groups: list[str] = key([], "Their groups.")


# `as` is a Python keyword, so a class statement cannot declare it.
_AS: dict[str, Any] = {"as": (CallerSettings, key({}, "Who calls."))}
_Called: Any = create_model("_Called", __base__=Section, **_AS)


class TestSettings(_Called):  # type: ignore[misc]
    name: str = key(..., "What it shows.")
    app: str = key(..., "The app that is called.")
    after: list[str] = key([], "Earlier calls, through any app, as server.tool.")
    call: str = key(..., "The tool, as server.tool.")
    args: dict[str, Any] = key({}, "Its arguments.")
    at: Moment | None = key(None, "The time of the call. By default, now.")
    expect: Literal["allow", "ask", "deny"] = key(..., "The verdict.")
    reason: Reason | None = key(None, "The reason of a refusal, if that matters.")


class Settings(Section):
    """A Portcullis policy file."""

    public_url: PublicUrl = key(DEFAULT_PUBLIC_URL, "Where hosts reach the gateway.")
    database: Deferred[str | None] = key(
        None, "A PostgreSQL URL, as a reference. By default, SQLite."
    )
    database_key: Deferred[str | None] = key(
        None, "The secret that all replicas share, as a reference."
    )
    private_addresses: list[Address] = key([], "Hosts and networks that outside URLs may name.")
    limits: LimitSettings = key({}, "Sizes past which input is refused.")
    search_model: str | None = key(None, "Embeddings for search: a hub name, a folder or `none`.")
    auth: AuthSettings = key({}, "Whose tokens are accepted.")
    servers: dict[Name, ServerSettings] = key({}, "The MCP servers behind the gateway.")
    apps: dict[Name, AppSettings] = key({}, "What is served at <public_url>/mcp/<name>.")
    forbid: dict[Name, ForbidSettings] = key({}, "Sets that must never meet.")
    rules: dict[Name, RuleSettings] = key({}, "Conditions on calls.")
    notify: list[NotifySettings] = key([], "Where tickets and drift are announced.")
    audit: AuditSettings = key({}, "How long the trail is kept, and where it is streamed.")
    metrics: MetricsSettings = key({}, "Who may read /metrics. By default, nobody.")
    tests: list[TestSettings] = key([], "Verdicts that the policy must give, or it does not load.")


def editor_schema() -> str:
    """The JSON Schema that lets an editor complete and check a policy file."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | Settings.model_json_schema(), indent=2) + "\n"
