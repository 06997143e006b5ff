"""Takes a launcher's arguments apart, as the launcher itself does."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from gateway.upstream.launchers.grammars import LAUNCHERS, Grammar
from gateway.upstream.launchers.specs import Package

# One of the packages in `--with a[x,y],b>=1,<2`.
_LISTED = re.compile(r"[^,\s](?:\[[^\[\]]*\]|,(?= *[<>=!~])|[^,])*")


@dataclass(slots=True)
class Call:
    registry: str
    packages: list[Package] = field(default_factory=list)
    # Those that are installed beside them, as by `--with`.
    extras: list[Package] = field(default_factory=list)
    # Each with its value, if it takes one.
    options: list[tuple[str, ...]] = field(default_factory=list)
    # Which argument names what is run, and what that is given.
    program: int | None = None
    args: list[str] = field(default_factory=list)
    # The first option that cannot be followed, and why. It leaves the packages unknown.
    doubt: tuple[int, str] | None = None


def program_name(command: str) -> str:
    return PurePath(command).name.removesuffix(".cmd").removesuffix(".exe")


def parse(command: str, args: Sequence[str]) -> Call | None:
    """None unless the command itself is a launcher."""
    name = program_name(command)
    for (program, *verbs), grammar in LAUNCHERS.items():
        if program == name and (call := _parse(name, grammar, args, verbs)):
            return call
    return None


def _calls(command: str, args: Sequence[str]) -> Iterator[tuple[int, Call]]:
    """Each launcher among these words, also behind `env`, or as in `npx pnpm@9.0.0 dlx`."""
    for start, word in enumerate((command, *args)):
        name = re.sub(r"(@|==)\d[\w.-]*$", "", word)
        if call := parse(name, args[start:]):
            yield start, call
        elif program_name(name) == "uv" and (
            call := _parse("uv", LAUNCHERS["uvx",], args[start:], ["run"])
        ):
            yield start, replace(call, packages=[])


def packages(command: str, args: Sequence[str]) -> list[Package]:
    """All that the launchers among these words fetch."""
    return [
        replace(package, index=package.index + start, options=call.options)
        for start, call in _calls(command, args)
        for package in (*call.packages, *call.extras)
    ]


def doubts(command: str, args: Sequence[str]) -> list[tuple[int, str]]:
    calls = _calls(command, args)
    return [(start + call.doubt[0], call.doubt[1]) for start, call in calls if call.doubt]


def _parse(name: str, grammar: Grammar, args: Sequence[str], verbs: list[str]) -> Call | None:
    """Options may stand before the verbs too, as in `uv --quiet tool run`."""
    call, remaining, has_options = Call(grammar.registry), iter(enumerate(args)), True
    for index, word in remaining:
        if has_options and word == "--":
            has_options = False
        elif has_options and word.startswith("-"):
            if not _take_option(call, grammar, index, word, remaining):
                is_launcher = set(verbs) <= set(args[index:])
                return (
                    Call(call.registry, doubt=(index, _cure(call, word))) if is_launcher else None
                )
        elif verbs:
            if word != verbs.pop(0):
                return None
        else:
            if call.program is None:
                call.program = index
            else:
                call.args.append(word)
            if not (has_options and _reads_on(name, args[index - 1] if index else "")):
                call.args += args[index + 1 :]
                break
    if call.program is not None and not call.packages:
        call.packages.append(Package(call.registry, call.program, 0, args[call.program]))
    return None if verbs else call


def _reads_on(name: str, before: str) -> bool:
    """`npm exec` takes options from behind any word. npx does, from behind one after a `--no-`."""
    is_negation = before == "--no" or (before.startswith("--no-") and before != "--no-install")
    return name == "npm" or (name == "npx" and is_negation)


def _take_option(
    call: Call, grammar: Grammar, index: int, word: str, remaining: Iterator[tuple[int, str]]
) -> bool:
    if grammar.switches.fullmatch(word):
        call.options.append((word,))
        return True
    option, equals, value = word.partition("=")
    if call.registry == "pypi" and not word.startswith("--") and len(option) > 2:
        option, value = word[:2], word[2:]
    elif not equals:
        index, word = next(remaining, (index, ""))
        value = word
    offset = len(word) - len(value)
    if value.startswith("-"):
        return False
    if option in grammar.names_the_package:
        call.packages.append(Package(call.registry, index, offset, value))
    elif option in grammar.adds_packages:
        call.extras += (
            Package(call.registry, index, offset + listed.start(), listed[0].rstrip())
            for listed in _LISTED.finditer(value)
        )
    elif not grammar.takes_a_value.fullmatch(option):
        return False
    call.options.append((option, value))
    return True


def _cure(call: Call, word: str) -> str:
    option = word.partition("=")[0]
    if call.program is not None:
        return f"npm would take `{option}` for itself. Put `--` before the package."
    return (
        f"The gateway cannot tell what `{option}` makes it fetch. Remove that, "
        "or install the server yourself and give its program as `command`."
    )
