"""What one server's processes have been let read. A sandbox cannot be narrowed once it runs."""

from pathlib import Path

from gateway.upstream.launch.grants import Grants
from gateway.upstream.launch.protection import Protected, real
from gateway.upstream.sandbox.plan import Plan


class Reach:
    def __init__(self, protected: Protected) -> None:
        # What the next process must be kept from. A reload replaces it.
        self.protected = protected
        self._read: set[Path] = set()
        # As it was at the first start, since a secret's link can come to lead elsewhere.
        self._allowed_for: set[Path] | None = None

    def add(self, plan: Plan | None) -> None:
        if plan is not None:
            self._read.update(plan.read)
            self._allowed_for = self._allowed_for or _guarded(self.protected)

    def is_too_wide_for(self, protected: Protected) -> bool:
        """Whether a new policy puts a secret, or another server's writing, within it."""
        if self._allowed_for is None:
            # Its first process may be on its way, with a sandbox that nobody knows yet.
            return protected != self.protected
        return any(
            new.is_relative_to(path) or path.is_relative_to(new)
            for new in _guarded(protected) - self._allowed_for
            for path in self._read
        )


def _guarded(protected: Protected) -> set[Path]:
    return {real(place.path) for place in protected.places} | protected.writable(Grants())
