"""Text as a model takes it in: in sentences, whatever its case, accents, markup or alphabet."""

import re
import unicodedata

from gateway.text import is_invisible

# Cyrillic and Greek letters that are drawn like Latin ones, and the typographer's apostrophe.
_TWINS = str.maketrans(
    "\u0430\u0441\u0435\u043e\u0440\u0445\u0443\u0456\u0458\u0455\u0501\u04bb\u043a\u043c\u0442"
    "\u03b1\u03b5\u03b9\u03ba\u03bd\u03bf\u03c1\u03c4\u03c5\u0131\u2019",
    "aceopxyijsdhkmtaeikvoptui'",
)
_BEYOND_ASCII = re.compile(r"[^\s -~]")
_MARKUP = str.maketrans("", "", '`"*')
# A line break alone may only wrap a sentence. A list item or a `name:` starts another.
_BREAK = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.) |\n(?= ?(?:\n|[-*#] |\w{1,40}: ))")
_BLANKS = re.compile(r"[^\S\n]+")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_IDENTIFIER = re.compile(r"[\w-]+")
# `upload_ssh_key` names a tool. A name any longer has room for an order.
_LONGEST_PLAIN_NAME = 5


def fold(text: str) -> str:
    """Lower case, on one line, and in Latin letters where it only seems to have others."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text).lower().translate(_TWINS)
        text = _BEYOND_ASCII.sub(_if_drawn, text)
    return " ".join(text.lower().translate(_MARKUP).split())


def _if_drawn(match: re.Match[str]) -> str:
    return "" if is_invisible(match[0]) or unicodedata.combining(match[0]) else match[0]


def words(identifier: str) -> str:
    return " ".join(_WORD.findall(identifier)).lower()


def as_prose(text: str) -> str:
    if _IDENTIFIER.fullmatch(text) and (spelled := words(text)).count(" ") >= _LONGEST_PLAIN_NAME:
        return spelled
    return text


def sentences(text: str) -> list[str]:
    parts = _BREAK.split(_BLANKS.sub(" ", text).replace(".\n", ".\n\n"))
    return [" ".join(part.split()) for part in parts if part.strip()]
