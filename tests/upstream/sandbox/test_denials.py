"""The advice that a server's last words lead to."""

import sys
from pathlib import Path

import pytest

from gateway.upstream.launch.protection import packages
from gateway.upstream.sandbox.denials import advice
from gateway.upstream.sandbox.plan import Plan

PYTHON = Path(sys.executable).resolve()
RUNS_PYTHON = Plan((PYTHON.parent,), (), (), network=False)


@pytest.mark.parametrize("error", ["ModuleNotFoundError", "FileNotFoundError", "PagePermalink"])
def test_an_error_that_only_has_a_code_in_its_name_is_no_denial(error):
    assert advice(f"{PYTHON}: {error}: gateway", RUNS_PYTHON, with_paths=True) is None


def test_a_code_on_its_own_is_one():
    assert "the network" in advice("getaddrinfo ENOTFOUND wiki", RUNS_PYTHON, with_paths=True)


def test_write_access_to_a_program_is_never_advised():
    said = f"{PYTHON}: Permission denied"
    assert str(PYTHON) not in advice(said, RUNS_PYTHON, with_paths=True)
    unreadable = advice(said, Plan((), (), (), network=False), with_paths=True)
    assert unreadable.endswith(f"{PYTHON}. Add that, or its folder, to `sandbox.read`.")


def test_a_server_that_writes_into_its_package_is_not_told_to_grant_that():
    plan = Plan((packages() / "memory",), (), (), network=False)
    said = f"EACCES: permission denied, open '{packages()}/memory/data.tmp'"
    assert "beside its code" in advice(said, plan, with_paths=False)
