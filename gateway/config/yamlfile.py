"""Reads one YAML file into plain values, and remembers the line of each.

Every scalar stays the text that was typed, so `NO`, `1.10` and `2026-07-28` mean what they say.
The settings' own types turn text into numbers and booleans where those are expected.
"""

import codecs
import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from gateway.protocol import jsontext
from gateway.syntax.problems import KeyPath, Place, Problem
from gateway.text import first_unseen

LARGEST_FILE = 8 * 2**20
DEEPEST = 32
MOST_VALUES = 500_000
_NULLS = ("", "~", "null", "Null", "NULL")
_QUOTE_IT = "Indent with spaces, and quote a value that has `${`, `*`, `#` or `: ` in it."
_PASTED = "The file has no-break spaces (U+00A0), as pasted text does. Type plain ones instead."
_NOT_TEXT = "The file has bytes that are not text. Save it as UTF-8."
_NO_TAGS = "Tags are not supported. Quote a value with a `!`."
_OLD_MAC = "This line ends in a lone CR, which a diff does not show. Save the file with LF or CRLF."
_COMMENT = re.compile(r"(?<!\S)#.*")
# Typed and pasted prose has these. They neither end a comment nor move anything out of it.
_IDLE_IN_A_COMMENT = re.compile(r"[\xad\u061c\u200b-\u200f\u2060]")
# YAML takes only ASCII's spaces for such. Any other stays in the value, as does a comment after it.
_FALSE_SPACE = re.compile(r"\A\s|\s(?=#|\Z)")


class _Bare(str):
    """A scalar without quotes. What it means depends on where it, or an alias of it, ends up."""


class _Unreadable(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class YamlFile:
    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.value: Any = None
        self.places: dict[KeyPath, Place] = {}
        self.problems: list[Problem] = []
        self.is_readable = False
        self.fingerprint = ""
        self._name = str(path)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._count = self._deepest = 0
        text = ""
        try:
            content = _content(path) if content is None else content
            self.fingerprint = hashlib.sha256(content).hexdigest()
            self._read(text := _text(content))
            self.is_readable = True
        except _Unreadable as error:
            self._report(error.line, str(error))
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            cure = _PASTED if "\xa0" in text else _QUOTE_IT
            self._report(line, f"This is not valid YAML: {error.problem}. {cure}")
        except (yaml.YAMLError, UnicodeDecodeError):
            # U+FFFE, say, or a tag whose percent escapes spell no character.
            self._report(1, _NOT_TEXT)
        except OSError as error:
            self._report(1, f"The file cannot be read: {error.strerror}.")

    def shift(self, key: str, offset: int) -> None:
        """Renumbers a top-level list's items, which will follow those of earlier files."""
        self.places = {
            (key, p[1] + offset, *p[2:])
            if p[:1] == (key,) and p[1:] and type(p[1]) is int
            else p: place
            for p, place in self.places.items()
        }

    def _report(self, line: int, message: str) -> None:
        self.problems.append(Problem(Place(self._name, line), message))

    def _read(self, text: str) -> None:
        self._events = _events(text)
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(self._events)
                value = _settled(self._node(first, ()), ())
                if value is not None and self.value is not None:
                    raise _Unreadable(_line(first), "A file holds one document. Remove the `---`.")
                self.value = self.value if value is None else value

    def _node(self, event: Any, path: KeyPath) -> Any:
        self.places.setdefault(path, Place(self._name, _line(event)))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _Unreadable(_line(event), "This alias has no anchor before it. Quote a `*`.")
            value, size, height = self._anchors[event.anchor]
            self._spend(event, size, len(path) + height)
            return value
        count_before, deepest_before, self._deepest = self._count, self._deepest, 0
        self._spend(event, 1 + len(getattr(event, "value", "")) // 100, len(path))
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _Unreadable(_line(event), _NO_TAGS)
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(path)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = self._until(yaml.SequenceEndEvent)
            value = [self._node(item, (*path, index)) for index, item in enumerate(items)]
        else:
            value = _scalar(event)
        if event.anchor:
            height = self._deepest - len(path)
            self._anchors[event.anchor] = value, self._count - count_before, height
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _spend(self, event: Any, size: int, depth: int) -> None:
        """An alias counts as all that it stands for, so a small file cannot expand without end."""
        self._count += size
        self._deepest = max(self._deepest, depth)
        if depth > DEEPEST:
            raise _Unreadable(_line(event), f"Values nest more than {DEEPEST} levels deep.")
        if self._count > MOST_VALUES:
            raise _Unreadable(_line(event), f"The file expands past {MOST_VALUES:,} values.")

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merges: dict[str, Any] = {}
        for key in self._until(yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent) or key.tag or key.anchor:
                raise _Unreadable(_line(key), f"A key must be plain text. {_QUOTE_IT}")
            self._spend(key, len(key.value) // 100, len(path))
            here, is_bare = (*path, key.value), key.implicit[0]
            first = self.places.setdefault(here, Place(self._name, _line(key)))
            value = self._node(next(self._events), here)
            if is_bare and value is None and re.search("[:=]", key.value):
                # YAML reads `{TOKEN:secret}` as one key, which later messages would repeat.
                raise _Unreadable(_line(key), "Write `key: value`, with a space after the colon.")
            into = merges if is_bare and key.value == "<<" else own
            if key.value in into:
                self._report(_line(key), f"`{key.value}` is already set on line {first.line}.")
            into.setdefault(key.value, value)
        sources, merged = merges.get("<<", []), dict[str, Any]()
        for defaults in reversed(sources) if isinstance(sources, list) else [sources]:
            if not isinstance(defaults, dict):
                raise _Unreadable(self.places[*path, "<<"].line, "`<<` merges mappings only.")
            merged |= defaults
        return merged | own

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event


def policy_files(folder: Path) -> list[Path]:
    found = (*folder.glob("*.yaml"), *folder.glob("*.yml"))
    return sorted(path for path in found if not path.name.startswith("."))


def _content(path: Path) -> bytes:
    if path.stat().st_size > LARGEST_FILE:
        raise _Unreadable(1, "The file is larger than 8 MiB. Split it.")
    return path.read_bytes()


def _text(content: bytes) -> str:
    """The parser must read what a reviewer sees.

    To libyaml a lone CR, NEL, U+2028 and U+2029 end a comment. In a diff they do not.
    """
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise _Unreadable(error.object.count(b"\n", 0, error.start) + 1, _NOT_TEXT) from None
    if "\0" in text:
        raise _Unreadable(1, _NOT_TEXT)
    _refuse_unseen(_COMMENT.sub(lambda comment: _IDLE_IN_A_COMMENT.sub(" ", comment[0]), text), 1)
    # libyaml compares each of these with all before it.
    if directive := re.search(r"^%TAG\s", text, re.MULTILINE):
        raise _Unreadable(text.count("\n", 0, directive.start()) + 1, _NO_TAGS)
    return text


def _events(text: str) -> Iterator[Any]:
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent) and not event.value.isascii():
            _check_scalar(event, text)
        yield event


def _check_scalar(event: Any, text: str) -> None:
    # A `#` within it began no comment after all.
    _refuse_unseen(text[event.start_mark.index : event.end_mark.index], _line(event))
    if event.implicit[0] and (space := _FALSE_SPACE.search(event.value)):
        raise _Unreadable(
            _line(event),
            f"U+{ord(space[0]):04X} looks like a space, yet is read as part of this value. "
            "Type a plain space instead, or quote the value.",
        )


def _refuse_unseen(text: str, first_line: int) -> None:
    if (at := first_unseen(text)) is None:
        return
    code = ord(text[at])
    escape = f"\\u{code:04X}" if code < 2**16 else f"\\U{code:08X}"
    message = (
        f"This line has U+{code:04X}, which a reviewer cannot see. "
        f"Remove it, or write `{escape}` within double quotes."
    )
    line = first_line + text.count("\n", 0, at)
    raise _Unreadable(line, _OLD_MAC if text[at] == "\r" else message)


def is_test_argument(path: KeyPath) -> bool:
    return path[:1] == ("tests",) and path[2:3] == ("args",)


def _scalar(event: Any) -> str | None:
    if not event.implicit[0]:
        return str(event.value)
    return None if event.value in _NULLS else _Bare(event.value)


def _settled(value: Any, path: KeyPath) -> Any:
    """A test's arguments have no declared types, so there a bare `60` or `true` is JSON's."""
    if isinstance(value, dict):
        return {key: _settled(each, (*path, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [_settled(each, (*path, index)) for index, each in enumerate(value)]
    if isinstance(value, _Bare) and is_test_argument(path):
        with suppress(ValueError):
            return jsontext.parse(value.lower().encode())
    return None if value is None else str(value)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
