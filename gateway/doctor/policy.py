"""The policy as far as it loads, and which of its parts can be tried in spite of its errors."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from gateway.config.loader import Loaded
from gateway.doctor.results import Findings, Status
from gateway.errors import GatewayError
from gateway.state import State
from gateway.syntax.problems import PolicyError, Problem
from gateway.text import counted

NOT_TRIED = Status.UNKNOWN, "It was not tried. Mend the errors that concern it first."


@dataclass(frozen=True)
class Reading:
    # None when a file cannot be parsed: it may name the database, or secrets to keep from servers.
    loaded: Loaded | None
    problems: list[Problem]

    @classmethod
    def of(cls, load_tolerantly: Callable[[], Loaded], state: State) -> "Reading":
        try:
            state.secrets()
        except (GatewayError, OSError):
            # The check of that file says why.
            return cls(None, [])
        try:
            loaded = load_tolerantly()
        except PolicyError as error:
            return cls(None, error.problems)
        return cls(loaded, loaded.warnings)

    def has_error_in(self, *path: str, apart_from: Collection[str] = ()) -> bool:
        """A value with an error is left out of the policy, so what remains may mean otherwise."""
        errors = (problem.path for problem in self.problems if problem.severity == "error")
        inside = (each[len(path) :] for each in errors if each[: len(path)] == path)
        return any(rest and rest[0] not in apart_from for rest in inside)

    async def findings(self) -> Findings:
        for problem in self.problems:
            status = Status.FAILED if problem.severity == "error" else Status.WARNING
            yield status, f"{problem.place}: {problem.message}"
        if self.loaded is None:
            yield Status.UNKNOWN, "Servers and issuers are tried once every file can be read."
        elif all(problem.severity != "error" for problem in self.problems):
            servers, apps = len(self.loaded.policy.servers), len(self.loaded.policy.apps)
            yield (
                Status.OK,
                f"It loads, with {counted(servers, 'server')} and {counted(apps, 'app')}.",
            )
