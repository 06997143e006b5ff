"""The image installs only what the lock files name. `make lock` writes them."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = PROJECT["project"]["optional-dependencies"]


@pytest.mark.parametrize(
    ("locks", "wanted"),
    [
        (["requirements.lock"], PROJECT["project"]["dependencies"]),
        (["requirements.lock", "docs/deploy/extras.lock"], EXTRAS["postgres"] + EXTRAS["otel"]),
        (["docs/deploy/tools.lock"], [*PROJECT["build-system"]["requires"], "uv"]),
    ],
    ids=["base", "extras", "tools"],
)
def test_each_requirement_is_locked_once_and_with_a_hash(locks, wanted):
    lines = "".join((ROOT / lock).read_text() for lock in locks).replace("\\\n", "").splitlines()
    locked = dict(re.match(r"(\S+)==(\S+) .*--hash=sha256:", line).groups() for line in lines)
    assert len(locked) == len(lines)
    for requirement in map(Requirement, wanted):
        assert locked[canonicalize_name(requirement.name)] in requirement.specifier
