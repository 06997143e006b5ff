"""Who may open which page. `Frame` asks on every request, and an unlisted path opens to none."""

from enum import Enum, auto

from gateway.policy.callers import Caller
from gateway.policy.snapshot import Policy


class Role(Enum):
    ANYONE = auto()
    # Of any app. Which tickets they see is for `deciding.may_decide` to say.
    APPROVER = auto()
    # An auditor or an admin.
    OVERSEER = auto()
    ADMIN = auto()


PAGES = {
    "": Role.OVERSEER,
    "/approvals": Role.APPROVER,
    "/queue": Role.APPROVER,
    # A caller follows their own ticket here, and decides it under `by: caller`.
    "/approvals/{id}": Role.ANYONE,
    "/drift": Role.OVERSEER,
    "/apps": Role.OVERSEER,
    "/apps/{name}": Role.OVERSEER,
    "/apps/{name}/connect": Role.OVERSEER,
    "/apps/{name}/explain": Role.OVERSEER,
    "/audit": Role.OVERSEER,
    "/audit/export": Role.OVERSEER,
    "/audit/records/{id}": Role.OVERSEER,
    "/audit/timeline": Role.OVERSEER,
    "/exposure": Role.ADMIN,
    "/me": Role.ANYONE,
    "/me/exposure": Role.ANYONE,
    "/me/servers/{name}": Role.ANYONE,
    "/me/tokens/{id}": Role.ANYONE,
    "/sign-out": Role.ANYONE,
}
SECTIONS = {
    "": "Overview",
    "/approvals": "Approvals",
    "/drift": "Drift",
    "/apps": "Apps",
    "/audit": "Audit",
    "/exposure": "Exposure",
    "/me": "Your access",
}


def open_to(policy: Policy, person: Caller) -> frozenset[str]:
    auth = policy.auth
    deciders = (auth.approvers, *(app.approval.by for app in policy.apps.values()))
    holds = {
        Role.ANYONE: True,
        Role.APPROVER: any(map(person.holds, deciders)),
        # As one set: naming only an admin must not leave the trail to every `gateway login` link.
        Role.OVERSEER: person.holds(auth.auditors | auth.admins),
        Role.ADMIN: person.holds(auth.admins),
    }
    return frozenset(path for path, role in PAGES.items() if holds[role])
