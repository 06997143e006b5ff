"""Proposes a `prefix` or a `name`, so that hosts accept every name and any servers can meet."""

import re
from collections.abc import Sequence

from gateway.config.apps import TIGHTEST_HOST
from gateway.onboarding.draft import Draft, unique
from gateway.policy.own_tools import RUN_APPROVED
from gateway.protocol.catalog import Kind
from gateway.scanning.definitions import skeleton

_LEAST_ROOM = 24
_NAMED = (Kind.TOOL, Kind.PROMPT)


def propose(drafts: Sequence[Draft]) -> None:
    for kind in _NAMED:
        _prefix_clashes(drafts, kind)
    for kind in _NAMED:
        _rename(drafts, kind)


def _prefix_clashes(drafts: Sequence[Draft], kind: Kind) -> None:
    first: dict[str, tuple[Draft, str]] = {}
    for draft in drafts:
        for name in draft.catalog.of(kind):
            other, twin = first.setdefault(skeleton(name), (draft, name))
            if other is draft:
                continue
            for one, why in (
                (draft, f"{other.name} has {twin}"),
                (other, f"{draft.name} has {name}"),
            ):
                if "prefix" not in one.settings:
                    one.propose(("prefix",), f"{one.name[:16]}_", f"{why} too")


def _rename(drafts: Sequence[Draft], kind: Kind) -> None:
    """Names that are fine as they are go first, so that no new name displaces one."""
    owners: dict[str, Draft | None] = {skeleton(RUN_APPROVED): None}
    refused = []
    for draft in drafts:
        room = max(TIGHTEST_HOST - len(draft.name), _LEAST_ROOM)
        for name in draft.catalog.of(kind):
            served = draft.settings.get("prefix", "") + name
            valid = re.sub(r"[^A-Za-z0-9_-]+", "_", served) or kind.value
            if valid != served or len(served) > room:
                shortened = valid if len(valid) <= room else valid[: room - 3]
                refused.append((draft, name, shortened, "some hosts refuse its own name"))
            elif owners.setdefault(skeleton(served), draft) is not draft:
                refused.append((draft, name, served, "its own name is taken"))
    for draft, name, wanted, why in refused:
        served = unique(wanted, lambda candidate: skeleton(candidate) in owners)
        owners[skeleton(served)] = draft
        draft.propose((f"{kind}s", name, "name"), served, why)
