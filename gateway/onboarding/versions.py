"""Asks the user's own npm, uv and docker what a command would run, so their settings apply."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import msgspec

from gateway.onboarding.draft import Draft, Unusable, literal
from gateway.redaction import Redactor
from gateway.upstream.child import environment
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.launchers import calls, images
from gateway.upstream.launchers.specs import Package, is_version

_PATIENCE_SECONDS = 120
# The launcher's options that bear on which version it picks.
_CHOOSING = {
    "npm": re.compile(r"--((@.+:)?registry|(user|global)config|cafile|(https-|no)?proxy)"),
    "pypi": re.compile(
        r"-[ifcp]|--((default-)?index|(extra-)?index-url|find-links|constraints?|exclude-newer"
        r"|prerelease|python|resolution|index-strategy|config-file|(allow-insecure|trusted)-host)"
    ),
}
_NO_ANSWER = (OSError, ValueError, subprocess.TimeoutExpired)


class _Held(msgspec.Struct, rename="pascal"):
    id: str
    repo_digests: list[str] | None = None


def make_exact(draft: Draft, credentials: Credentials) -> None:
    command, args = credentials.launch.command or "", list(credentials.launch.args)

    def hold(index: int, offset: int, loose: str, exact: str) -> None:
        args[index] = args[index][:offset] + exact + args[index][offset + len(loose) :]
        if any(secret and secret in args[index] for secret in credentials.secrets):
            raise Unusable("A secret stands in its package's argument. Give the version yourself.")
        draft.settings["args"][index] = literal(args[index])
        draft.held_to.insert(0, exact)

    for _, cure in calls.doubts(command, args):
        raise Unusable(Redactor(credentials.secrets).text(cure))
    image = images.image(command, args)
    if image and not image.is_exact and image.tool == calls.program_name(command):
        try:
            hold(image.index, 0, image.name, _digest(image, credentials))
        except _NO_ANSWER:
            cure = Redactor(credentials.secrets).text(image.cure)
            raise Unusable(f"`{image.tool}` did not tell its image's digest. {cure}") from None
    # From the last, so that none moves another in the same argument.
    for package in reversed(calls.packages(command, args)):
        if not package.is_exact:
            hold(package.index, package.offset, package.spec, _exact(package, credentials))


def _digest(image: images.Image, credentials: Credentials) -> str:
    """As `run` picks: the image that the engine holds, or else the one that it pulls."""
    args = credentials.launch.args
    engine = [word for word in args[: image.run] if word != "container"]
    own = " ".join(args[image.run : image.index])

    def ask(*words: str) -> str:
        return _run(image.tool, [*engine, "image", *words, "--", image.name], "", credentials)

    try:
        answer = ask("inspect")
    except ValueError:
        # Under the name of an image that is built here, a registry may hold a stranger's.
        if re.search(r" --pull[ =]never\b", own):
            raise
        ask("pull", *(f"--platform={each}" for each in re.findall(r" --platform[ =](\S+)", own)))
        answer = ask("inspect")
    [held] = msgspec.json.decode(answer, type=list[_Held])
    repository = re.sub(r":[^/]*$", "", image.name)
    # One that was built here has only its ID.
    names = held.repo_digests or [f"sha256:{held.id.removeprefix('sha256:')}"]
    return min(names, key=lambda name: (f"{repository}@" not in name, len(name)))


def _exact(package: Package, credentials: Credentials) -> str:
    if package.name is None:
        raise Unusable("Its package is not from a registry. Give it a full commit hash.")
    ask = _from_npm if package.registry == "npm" else _from_uv
    chooses = _CHOOSING[package.registry].fullmatch
    choosing = (option for option in package.options if chooses(option[0].partition("=")[0]))
    options = [word for option in choosing for word in option]
    try:
        if not is_version(package.registry, version := ask(package, options, credentials)):
            raise ValueError("no release matches")
    except _NO_ANSWER as error:
        cause = "no answer in time" if isinstance(error, subprocess.TimeoutExpired) else error
        raise Unusable(
            f"No version of `{package.name}` was found: "
            f"{Redactor(credentials.secrets).text(str(cause)).rstrip('.')}. "
            f"Give it one, as in `{package.at('1.2.3')}`."
        ) from None
    return package.at(version)


def _from_npm(package: Package, options: list[str], credentials: Credentials) -> str:
    """As npm picks: the one tagged `latest` if the range has it, or else the highest."""

    def versions(spec: str) -> list[str]:
        question = ["view", "--json", *options, "--", spec.rpartition("@npm:")[2], "version"]
        found = json.loads(_run("npm", question, "", credentials) or "[]")
        return list(map(str, found if isinstance(found, list) else [found]))

    def rank(version: str) -> tuple[bool, list[int], bool, list[int]]:
        numbers = [int(part) for part in re.findall("[0-9]+", version)]
        return version in latest, numbers[:3], "-" not in version, numbers[3:]

    matching = versions(package.spec)
    latest = versions(package.name or "") if len(matching) > 1 else []
    return max(matching, key=rank, default="")


def _from_uv(package: Package, options: list[str], credentials: Credentials) -> str:
    requirement = package.spec.removesuffix("@latest").replace("@", "==")
    # Building a package would run its code, and this is outside the sandbox.
    options = [*options, "--no-build", "--no-deps", "--no-header", "--quiet"]
    answer = _run("uv", ["pip", "compile", "-", *options], requirement, credentials)
    found = re.search(r"^[\w.-]+==(\S+)", answer, re.MULTILINE)
    return found[1] if found else ""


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
