"""Each place in a launch by which other code could run tomorrow."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from gateway.syntax.problems import KeyPath
from gateway.upstream.launchers import calls, images

_LATEST = re.compile(r"(?P<name>[^\s=]+)@latest")
# These choose what a launcher runs, whatever its arguments say.
_CHOOSES = re.compile(r"(?i:npm_config_(package|call))=|UV_OVERRIDE=|BUN_OPTIONS=.*-p(ackage)?\b")
_BY_VERSION = "Use `{}` or the like."
_BY_COMMIT = "Use a full commit hash."
_BY_ARGUMENT = "Name the package in `args`, and not in a variable."


def floating(
    command: str, args: Sequence[str], env: Mapping[str, str]
) -> Iterator[tuple[KeyPath, str]]:
    """Each with what to write in its place."""
    for index, cure in _in_arguments(command, args):
        yield ("args", index), cure
    for name, value in env.items():
        if _CHOOSES.match(f"{name}={value}"):
            yield ("env", name), _BY_ARGUMENT


def _in_arguments(command: str, args: Sequence[str]) -> Iterator[tuple[int, str]]:
    yield from calls.doubts(command, args)
    found = calls.packages(command, args)
    for package in (package for package in found if not package.is_exact):
        yield package.index, _BY_VERSION.format(package.at("1.2.3")) if package.name else _BY_COMMIT
    if (image := images.image(command, args)) and not image.is_exact:
        yield image.index, image.cure
    known = {package.index for package in found}
    for index, word in enumerate(args):
        if index in known:
            continue
        if latest := _LATEST.fullmatch(word):
            yield index, _BY_VERSION.format(f"{latest['name']}@1.2.3")
        if _CHOOSES.match(word):
            yield index, _BY_ARGUMENT
        for inner in _commands_in(re.sub(r"^--[\w-]+=", "", word)):
            yield from ((index, cure) for _, cure in _in_arguments("", inner))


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
