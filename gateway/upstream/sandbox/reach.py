"""What one server's processes have been let read. A sandbox cannot be narrowed once it runs."""

from pathlib import Path

from gateway.config.protection import Protected, real
from gateway.policy.snapshot import Grants
from gateway.upstream.sandbox.plan import Plan


class Reach:
    def __init__(self, protected: Protected) -> None:
        # What the next process must be kept from. A reload replaces it.
        self.protected = protected
        self._read: set[Path] = set()

    def add(self, plan: Plan | None) -> None:
        self._read.update(plan.read if plan else ())

    def is_too_wide_for(self, protected: Protected) -> bool:
        """Whether a new policy puts a secret, or another server's writing, within it."""
        added = _guarded(protected) - _guarded(self.protected) if self._read else ()
        return any(
            new.is_relative_to(path) or path.is_relative_to(new)
            for new in added
            for path in self._read
        )


def _guarded(protected: Protected) -> set[Path]:
    return {real(place.path) for place in protected.places} | protected.writable(Grants())
