"""Holds each app to its `token_budget`. Without one, no vocabulary is loaded."""

from collections import Counter

from gateway.config.loader import Loaded
from gateway.curation.cost import listed_tokens
from gateway.policy.snapshot import App
from gateway.syntax.problems import Problem
from gateway.text import counted

_LARGEST_SHOWN = 3


def problems(loaded: Loaded) -> list[Problem]:
    return [
        loaded.problem(("apps", app.name, "token_budget"), message)
        for app in loaded.policy.apps.values()
        if (message := _excess(app))
    ]


def _excess(app: App) -> str | None:
    if app.token_budget is None:
        return None
    counts = Counter(listed_tokens(app))
    if (total := counts.total()) <= app.token_budget:
        return None
    largest = ", ".join(f"`{name}` ({n:,})" for name, n in counts.most_common(_LARGEST_SHOWN))
    cures = "Allow fewer tools, rewrite long descriptions, set `search: true`, or raise the budget."
    return (
        f"It lists {counted(total, 'token')} in {counted(len(counts), 'tool')}, "
        f"{total - app.token_budget:,} over its budget of {app.token_budget:,}. "
        f"The largest: {largest}. {'Raise the budget.' if app.search else cures} "
        f"`gateway cost {app.name}` shows every tool."
    )
