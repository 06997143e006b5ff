"""Makes text from servers and callers safe to show to a reviewer."""

import re
import unicodedata

_BEYOND_PLAIN_ASCII = re.compile(r"[^ -~\n]")
# Unicode calls these letters, marks or symbols, yet they draw nothing.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    r"\U000e0100-\U000e01ef]"
)
# Joiners, marks of direction and variation selectors: emoji and many scripts are written with them.
_SHAPING = re.compile(r"[\u061c\u180b-\u180f\u200b-\u200f\ufe00-\ufe0f\U000e0100-\U000e01ef]")
# All but Latin, Greek, Cyrillic and Armenian, in which those would only disguise a name.
_SHAPED = re.compile(r"[\xa9\xae\u0590-\u1dff\u2030-\U0010ffff]")
_ODD_IN_A_FILE = re.compile(r"[^ -~\t\r\n]|\r(?!\n)")


def is_invisible(character: str) -> bool:
    return unicodedata.category(character)[0] in "CZ" or bool(_BLANK.match(character))


def first_unseen(file_text: str) -> int | None:
    """Where a file has a character that a diff would not show, or that would reorder its line."""
    for match in _ODD_IN_A_FILE.finditer(file_text):
        is_control = unicodedata.category(match[0]) in ("Cc", "Cf", "Zl", "Zp")
        if (is_control or _BLANK.match(match[0])) and not _shapes(file_text, match.start()):
            return match.start()
    return None


def _shapes(text: str, at: int) -> bool:
    """It must touch what it shapes, so that no run of them can spell a message."""
    neighbours = _SHAPED.findall(text, max(at - 1, 0), at + 2)
    return bool(_SHAPING.match(text, at)) and not all(map(is_invisible, neighbours))


def visible(text: str) -> str:
    """One line of text, with each control or invisible character spelled out as <U+XXXX>."""
    return _BEYOND_PLAIN_ASCII.sub(_spell, text).replace("\n", "\\n")


def _spell(match: re.Match[str]) -> str:
    return f"<U+{ord(match[0]):04X}>" if is_invisible(match[0]) else match[0]


def escape_invisible(json_text: str) -> str:
    """The same JSON, with invisible characters as \\u escapes that show in a pull request."""
    odd = filter(_BEYOND_PLAIN_ASCII.match, set(json_text))
    return json_text.translate({ord(each): _escape(each) for each in odd if is_invisible(each)})


def _escape(character: str) -> str:
    return "\\u" + character.encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(" ", "\\u")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
