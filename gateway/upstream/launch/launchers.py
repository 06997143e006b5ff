"""Finds what a command such as `npx` or `docker` fetches, since that may be whatever is newest."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import PurePath

CONTAINER_TOOLS = ("docker", "podman", "nerdctl")
_LAUNCHERS = {
    ("npx",): "npm",
    ("pnpx",): "npm",
    ("bunx",): "npm",
    ("bun", "x"): "npm",
    ("npm", "exec"): "npm",
    ("npm", "x"): "npm",
    ("pnpm", "dlx"): "npm",
    ("yarn", "dlx"): "npm",
    ("uvx",): "pypi",
    ("uv", "tool", "run"): "pypi",
    ("pipx", "run"): "pypi",
}
_NAMES_THE_PACKAGE = {"npm": {"-p", "--package"}, "pypi": {"--from", "--spec"}}
_ADDS_A_PACKAGE = {"npm": set(), "pypi": {"-w", "--with"}}
_TAKES_A_VALUE = {
    "npm": {
        *("--registry", "--cache", "--prefix", "--userconfig", "--globalconfig", "--loglevel"),
        *("-c", "--call", "--cafile", "--script-shell", "--logs-dir", "-w", "--workspace"),
    },
    "pypi": {
        *("-p", "--python", "-w", "--with", "--with-requirements", "--with-editable"),
        *("-i", "--index", "--index-url", "--default-index", "--extra-index-url", "-f"),
        *("--find-links", "-c", "--constraints", "--overrides", "--env-file", "--directory"),
        *("--project", "--cache-dir", "--exclude-newer", "--prerelease", "--resolution"),
        *("--index-strategy", "--refresh-package", "--config-file", "--pip-args", "--color"),
        *("-b", "--build-constraints", "--python-platform", "--torch-backend", "--link-mode"),
        *("--keyring-provider", "-P", "--upgrade-package", "--reinstall-package", "-C"),
        *("--config-setting", "--fork-strategy", "--allow-insecure-host", "--extra", "--group"),
        *("--package", "--no-extra", "--no-group", "--only-group"),
    },
}
_SPEC = {
    "npm": re.compile(r"(?P<name>(?:@[\w.-]+/)?[\w.-]+)(?:@(?P<version>.*))?"),
    "pypi": re.compile(r"(?P<name>[\w.-]+(?:\[[\w, .-]*\])?) *(?:(?:==|@)?(?P<version>[^/:]*))"),
}
_EXACT = {
    "npm": re.compile(r"\d+\.\d+\.\d+([-+][\w.+-]+)?"),
    "pypi": re.compile(r"\d[\w.!+-]*"),
}
_LOCAL_OR_COMMIT = re.compile(r"^(\.|/|~|file:)|[@#][0-9a-f]{40}\b")
# The commas between packages, and not those among one's extras.
_BETWEEN_PACKAGES = re.compile(r",(?![^\[]*\])")
_IMAGE_BY_DIGEST = re.compile(r"([^=]+@)?sha256:[0-9a-f]{64}")
_LATEST = re.compile(r"(?P<name>[^\s=]+)@latest")
_BY_VERSION = "Use `{}` or the like."
_BY_COMMIT = "Use a full commit hash."
_BY_DIGEST = "Name the image as `IMAGE@sha256:DIGEST`. `docker images --digests` shows its digest."


@dataclass(frozen=True, slots=True)
class Package:
    registry: str
    # Which argument holds it, and what precedes it there, as `--from=` does.
    index: int
    lead: str
    spec: str

    @property
    def name(self) -> str | None:
        """None for a package that does not come from the registry, such as a git URL."""
        match = _SPEC[self.registry].fullmatch(self.spec)
        return match["name"] if match else None

    @property
    def is_exact(self) -> bool:
        return all(map(self._is_exact, _BETWEEN_PACKAGES.split(self.spec)))

    def _is_exact(self, spec: str) -> bool:
        if _LOCAL_OR_COMMIT.search(spec):
            return True
        match = _SPEC[self.registry].fullmatch(spec.strip())
        return bool(match and _EXACT[self.registry].fullmatch(match["version"] or ""))

    def at(self, version: str) -> str:
        """The argument that asks for exactly this version."""
        return f"{self.lead}{self.name}{'@' if self.registry == 'npm' else '=='}{version}"


@dataclass(frozen=True, slots=True)
class Call:
    """A launcher's arguments, taken apart."""

    registry: str
    packages: list[Package]
    # Those that are installed beside them, as by `--with`.
    extras: list[Package]
    # Each with its value, if it takes one.
    options: list[tuple[str, ...]]
    # Which argument names what is run. Those after it are that program's own.
    program: int | None


def floating(command: str, args: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Each argument by which other code could run tomorrow, and what to write in its place."""
    found = packages(command, args)
    for package in (package for package in found if not package.is_exact):
        yield package.index, _BY_VERSION.format(package.at("1.2.3")) if package.name else _BY_COMMIT
    run = _container_run(command, args)
    # Its publisher can move any tag, even one that reads like a version.
    if run is not None and not any(map(_IMAGE_BY_DIGEST.fullmatch, args)):
        yield run, _BY_DIGEST
    known = {package.index for package in found}
    for index, word in enumerate(args):
        if index in known:
            continue
        if latest := _LATEST.fullmatch(word):
            yield index, _BY_VERSION.format(f"{latest['name']}@1.2.3")
        for inner in _commands_in(word):
            yield from ((index, cure) for _, cure in floating(inner[0], inner[1:]))


def _container_run(command: str, args: Sequence[str]) -> int | None:
    """Where the `run` of `docker run` stands. That of `docker exec box npm run` names no image."""
    is_container = False
    for index, (before, word) in enumerate(pairwise(("", command, *args)), -1):
        if before in ("--directory", "--project", "--context"):
            continue
        if is_container and word == "run":
            return index
        if _program(word) in CONTAINER_TOOLS:
            is_container = True
        elif word in ("compose", "exec", "mcp"):
            is_container = False
    return None


def _commands_in(script: str) -> Iterator[list[str]]:
    """As a shell would read the argument of `sh -c`. Nothing for a single word."""
    if len(script.split()) < 2:
        return
    lexer = shlex.shlex(script, posix=True, punctuation_chars="();|&`\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        words = list(lexer)
    except ValueError:
        words = script.split()
    for is_operator, inner in groupby(words, lambda word: not word.strip("();|&`\n")):
        if not is_operator and (command := list(inner)) != [script]:
            yield command


def packages(command: str, args: Sequence[str]) -> list[Package]:
    """All that a launcher among these words fetches, also behind a wrapper such as `env`."""
    words, found = (command, *args), []
    for start, word in enumerate(words):
        if call := parse(word, args[start:]):
            fetched = [*call.packages, *call.extras]
        elif _program(word) == "uv" and (call := _parse("pypi", args[start:], ["run"])):
            fetched = call.extras
        else:
            continue
        found += [replace(package, index=package.index + start) for package in fetched]
    return found


def parse(command: str, args: Sequence[str]) -> Call | None:
    """None unless the command itself is a launcher."""
    name = _program(command)
    for (program, *verbs), registry in _LAUNCHERS.items():
        if program == name and (call := _parse(registry, args, verbs)):
            return call
    return None


def _program(command: str) -> str:
    return PurePath(command).name.removesuffix(".cmd").removesuffix(".exe")


def _parse(registry: str, args: Sequence[str], verbs: list[str]) -> Call | None:
    """Options may stand before the verbs too, as in `uv --quiet tool run`."""
    named: list[Package] = []
    extras: list[Package] = []
    options: list[tuple[str, ...]] = []
    remaining = iter(enumerate(args))
    for index, word in remaining:
        if word.startswith("-"):
            option, equals, value = word.partition("=")
            names_package = option in _NAMES_THE_PACKAGE[registry]
            takes_value = names_package or option in _TAKES_A_VALUE[registry]
            if takes_value and not equals:
                index, value = next(remaining, (index, ""))
            options.append((option, value) if takes_value else (word,))
            if names_package or option in _ADDS_A_PACKAGE[registry]:
                package = Package(registry, index, f"{option}=" if equals else "", value)
                (named if names_package else extras).append(package)
        elif not verbs:
            named = named or [Package(registry, index, "", word)]
            return Call(registry, named, extras, options, index)
        elif word != verbs.pop(0):
            return None
    return None if verbs else Call(registry, named, extras, options, None)
