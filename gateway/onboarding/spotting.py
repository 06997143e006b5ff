"""Finds the secrets in a launch's texts. When unsure, it is a secret."""

import re
from pathlib import Path

from gateway.syntax.references import secret_references

Span = tuple[int, int]

_TELLING = (
    r"(?:pass|pwd|secret|token|key|auth|credential|cookie|bearer|session|signature|dsn|webhook"
    r"|(?<![a-z])(?:pat|sig|pin|pw|jwt)(?![a-z]))"
)
_TELLING_NAME = re.compile(_TELLING, re.IGNORECASE)
# A secret is redacted wherever it stands, so a word such as `default` must not become one lightly.
_PLAIN_NAME = re.compile(
    r"(PROFILE|TRANSPORT|ENVIRONMENT|NAMESPACE|TOOLSETS|SCHEMA|DATABASE|_NAME|FORMAT|MODEL"
    r"|^PG(USER|HOST)|^PYTHONPATH)$"
)
_TRIVIAL = re.compile(r"(?i:true|false|yes|no|on|off)|\d{0,5}|https?://[\w.-]+(:\d+)?/?")
_SCHEME = re.compile(r"(?i:bearer|basic|token) +")
# Group 1 of each is the secret.
_CREDENTIALS = (
    re.compile(r"(?:://|^)[^\s:/@]*:(?!//)(\S+|[^/@]+)@(?!sha256:|[0-9a-f]{40}\b)"),
    re.compile(r"https?://([^\s:/@]+)@"),
    re.compile(r"[?&][\w.-]+=(?![a-z,]{0,11}(?:[&#]|$)|\d{1,4}(?:[&#]|$))([^&#\s]+)"),
    re.compile(
        rf"""{_TELLING}[\w-]{{0,40}}["']?\s*(?:=(?!=\d)|:(?=[\s"']))\s*"""
        r"""("[^"]*"|'[^']*'|\{[^}]*\}|[^;&]+)""",
        re.IGNORECASE,
    ),
    # An option within a shell's command line.
    re.compile(rf"""\s--?[\w-]*{_TELLING}[\w-]*\s+("[^"]*"|'[^']*'|\S+)""", re.IGNORECASE),
    re.compile(r"(?i:bearer) +([^\s\"']+)"),
)
_WORD = re.compile(r"[\w+~-]+(?:\.[\w-]{16,})*=*")
_RANDOM = re.compile(
    r"^(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z])[-_].{8}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}"
    r"|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{14}|[A-Za-z0-9]{24}"
)
# A commit or an image digest says which code runs, so a reviewer must see it.
_REVISION = re.compile(r"(?:[@#]|sha256:)$")


def counts_as_secret(variable: str) -> bool:
    return any(secret_references(f"${{{variable}}}"))


def identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_").upper()
    return name if name[:1].isalpha() else f"_{name}"


def is_telling(name: str) -> bool:
    """True of `--api-key`, and not of `--key-file`."""
    return bool(_TELLING_NAME.search(name)) and counts_as_secret(identifier(name))


def whole(value: str) -> list[Span]:
    """All of a value but a leading `Bearer`."""
    scheme = _SCHEME.match(value)
    return [(scheme.end() if scheme else 0, len(value))]


def in_setting(name: str, value: str, *, has_references: bool) -> list[Span]:
    """A variable's or a header's value is a secret, unless it or its name shows that it is none."""
    if is_telling(name) and value.lower() not in ("true", "false"):
        return whole(value)
    variable = identifier(name)
    is_plain_name = _PLAIN_NAME.search(variable) or not counts_as_secret(variable)
    # An address built from variables has its secrets in them, or in the usual places.
    is_plain_value = (
        _TRIVIAL.fullmatch(value) or _is_path(value) or (has_references and "/" in value)
    )
    return within(value) if is_plain_name or is_plain_value else whole(value)


def within(text: str) -> list[Span]:
    """The passwords and tokens in a URL, a connection string or an argument, in order."""
    spans = [match.span(1) for pattern in _CREDENTIALS for match in pattern.finditer(text)]
    if not _is_path(text):
        spans += [
            word.span()
            for word in _WORD.finditer(text)
            if _RANDOM.search(word[0]) and not _REVISION.search(text[: word.start()][-7:])
        ]
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def _is_path(text: str) -> bool:
    """A Base64 key may start with a slash too, but not with a folder of this machine."""
    top = re.match(r"/[\w.-]{1,64}(?=/|$)", text)
    return text.startswith(("./", "../", "~/")) or bool(top and Path(top[0]).is_dir())
