"""Asks the user's own npm and uv what a launcher would run, so their registry settings apply."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from gateway.onboarding.draft import Draft, Unusable
from gateway.redaction import Redactor
from gateway.upstream.child import environment
from gateway.upstream.launch import launchers
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.launch.launchers import Package

_PATIENCE_SECONDS = 120
# The launcher's options that bear on which version it picks.
_CHOOSING = {
    "npm": {"--registry", "--userconfig"},
    "pypi": {
        *("-i", "--index", "--index-url", "--default-index", "--extra-index-url", "-f"),
        *("--find-links", "-c", "--constraints", "--exclude-newer", "--prerelease", "-p"),
        *("--python", "--resolution", "--index-strategy", "--config-file"),
    },
}


def make_exact(draft: Draft, credentials: Credentials) -> None:
    launch = credentials.launch
    for package in launchers.packages(launch.command or "", launch.args):
        if package.is_exact:
            continue
        if package.name is None:
            raise Unusable("Its package is not from a registry. Give it a full commit hash.")
        try:
            exact = package.at(_newest(package, credentials))
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            cause = "no answer in time" if isinstance(error, subprocess.TimeoutExpired) else error
            raise Unusable(
                f"No version of `{package.name}` was found: "
                f"{Redactor(credentials.secrets).text(str(cause)).rstrip('.')}. "
                f"Give it one, as in `{package.at('1.2.3')}`."
            ) from None
        draft.settings["args"][package.index] = exact
        draft.held_to.append(exact.removeprefix(package.lead))


def _newest(package: Package, credentials: Credentials) -> str:
    options = list(_options(credentials.launch.args[: package.index], package.registry))
    if package.registry == "npm":
        question = ["view", "--json", *options, "--", package.spec, "version"]
        found = json.loads(_run("npm", question, "", credentials) or "[]")
        versions = found if isinstance(found, list) else [found]
    else:
        requirement = package.spec.removesuffix("@latest").replace("@", "==")
        # Building a package would run its code, and this is outside the sandbox.
        options += ["--no-build", "--no-deps", "--no-header", "--quiet"]
        question = ["pip", "compile", "-", *options]
        answer = _run("uv", question, requirement, credentials)
        versions = re.findall(r"^[\w.-]+==(\S+)", answer, re.MULTILINE)
    exact = [v for v in versions if isinstance(v, str) and re.fullmatch(r"\d[\w.!+-]*", v)]
    if not exact:
        raise ValueError("no release matches")
    return max(exact, key=lambda version: [int(part) for part in re.findall(r"\d+", version)])


def _options(args: Sequence[str], registry: str) -> Iterator[str]:
    for word, following in zip(args, [*args[1:], ""], strict=False):
        if word in _CHOOSING[registry]:
            yield from (word, following)
        elif word.partition("=")[0] in _CHOOSING[registry]:
            yield word


def _run(tool: str, args: list[str], stdin: str, credentials: Credentials) -> str:
    """Runs in the environment that the launcher itself gets, and so sees the same registry."""
    launch = credentials.launch
    env = environment(launch)
    folders = [env.get("PATH", os.defpath)]
    if launcher := shutil.which(launch.command or "", path=folders[0]):
        folders.insert(0, str(Path(launcher).absolute().parent))
    env["PATH"] = os.pathsep.join(folders)
    if not (program := shutil.which(tool, path=env["PATH"])):
        raise ValueError(f"`{tool}` is not installed")
    done = subprocess.run(
        [program, *args],
        input=stdin,
        env=env,
        cwd=launch.cwd,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_PATIENCE_SECONDS,
    )
    if done.returncode:
        raise ValueError(
            " ".join(" ".join(done.stderr.splitlines()[:2]).split()) or f"{tool} failed"
        )
    return done.stdout.strip()
