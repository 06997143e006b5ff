"""A policy with its secrets resolved: all that serving it takes from files and the environment."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.config.loader import Loaded
from gateway.config.secrets import Secrets
from gateway.config.yamlfile import policy_files
from gateway.policy.snapshot import Policy
from gateway.storage import Storage
from gateway.syntax.problems import PolicyError, Problem

# How each file stood at some moment. One that was missing has no entry.
Marks = Mapping[Path, tuple[int, ...]]


@dataclass(frozen=True, repr=False)
class Plan:
    policy: Policy
    warnings: Sequence[Problem]
    storage: Storage
    secrets: Secrets
    secret_files: frozenset[Path]
    # Taken before the files were read, so that no change can slip in between.
    marks: Marks

    @property
    def to_redact(self) -> list[str]:
        return [*self.secrets.values(), *self.storage.secrets]


@dataclass(frozen=True)
class Source:
    """Where plans come from. Its methods read the disk."""

    policies: Path
    secrets_file: Path
    load: Callable[[], Loaded]
    storage: Callable[[], Storage]

    def read(self) -> Plan:
        """Raises GatewayError or OSError."""
        marks, loaded = self.marks(), self.load()
        secret_files = frozenset(map(Path, loaded.secret_files))
        marks = {**marks_of(secret_files), **marks}
        storage, secrets = self.storage(), loaded.secrets()
        if secrets.problems:
            raise PolicyError(secrets.problems)
        return Plan(loaded.policy, loaded.warnings, storage, secrets, secret_files, marks)

    def marks(self, secret_files: Iterable[Path] = ()) -> Marks:
        pins = self.policies.glob("pins/*.json")
        return marks_of([*policy_files(self.policies), *pins, self.secrets_file, *secret_files])


def marks_of(paths: Iterable[Path]) -> Marks:
    """Links are followed, since Kubernetes changes a mounted file by swapping a link above it."""
    marks = {}
    for path in paths:
        with suppress(OSError):
            found = path.stat()
            marks[path] = (found.st_dev, found.st_ino, found.st_size, found.st_ctime_ns)
    return marks
