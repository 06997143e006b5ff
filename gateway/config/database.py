"""The database that replicas share, and their key. Both are secrets, which `check` leaves alone."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.config.yamlfile import LARGEST_FILE, YamlFile, policy_files
from gateway.errors import GatewayError
from gateway.policy.resolved import Shared, passwords_in
from gateway.syntax import references
from gateway.syntax.problems import Place, PolicyError, Problem, Report

# `find` runs in every command that opens the database, and needs none of the policy's model.
if TYPE_CHECKING:
    from gateway.config.document import Document

DATABASE_KEYS = ("database", "database_key")
_MAKE_ONE = "Make one with `openssl rand -hex 32`."
_BLANK = "Write a reference here, or remove the key."
_URL_FORM = "Write postgresql://USER:PASSWORD@HOST:PORT/NAME"
_SCHEMES = ("postgresql://", "postgres://")
_ONE_REFERENCE = re.compile(r"\$\{(file:[^}]+|\w+)\}")
_ANY_REFERENCE = re.compile(r"\$\{(file:[^}]+|\w+(?::-[^}]*)?)\}")
# 256 bits in hex or in base64.
_RANDOM = re.compile(r"[0-9a-fA-F]{64,}|(?![0-9a-fA-F]+$)[\w+/-]{43,}={0,2}", re.ASCII)
_OWN_LINES = re.compile(r"""^["']?database(?:_key)?["']?[ \t]*:.*(?:\n +\S.*)*""", re.MULTILINE)
# An indented `database` alone is the name of a server or a parameter.
_MENTION = re.compile(
    r"""^((?!\s)[^#\n]*\bdatabase|[^#\n]*\bdatabase_key)["']?\s*:""", re.MULTILINE
)


class Unset(GatewayError):
    """The policy names a database, but this machine lacks its secrets."""


def check(document: "Document") -> None:
    # Elsewhere an empty key reads as absent. Here a template that came out blank would mean SQLite.
    blank = [
        key
        for key in DATABASE_KEYS
        if (key,) in document.report.places and getattr(document.settings, key) is None
    ]
    if not document.report.is_whole((), *DATABASE_KEYS):
        return
    for key in blank:
        document.report.add((key,), _BLANK)
    if not blank:
        for key, message in _faults(document.settings.database, document.settings.database_key):
            document.report.add((key,), message)


def _faults(url: str | None, key: str | None) -> Iterator[tuple[str, str]]:
    """What shows without resolving anything."""
    if url is None:
        if key is not None:
            yield "database_key", "This goes with `database`. Add that, or remove this."
        return
    if key is None:
        yield "database", f"Add `database_key`, a secret that all replicas share. {_MAKE_ONE}"
    elif not _is_secret(key):
        yield "database_key", "Write one reference to a secret, as in `${DATABASE_KEY}`."
    # A reference that counts as no secret could be given to a server.
    outline = _ANY_REFERENCE.sub(lambda found: "\0" if _is_secret(found[0]) else "x", url)
    if outline != "\0" and not outline.startswith(_SCHEMES):
        yield "database", f"{_URL_FORM}, or a reference to a secret, as in `${{DATABASE_URL}}`."
    elif any(password != "\0" for password in passwords_in(outline)):
        yield "database", "Write the password as a reference, as in `${DATABASE_PASSWORD}`."


def _is_secret(text: str) -> bool:
    with suppress(references.BadReference):
        return bool(_ONE_REFERENCE.fullmatch(text) and any(references.secret_references(text)))
    return False


def find(folder: Path, variables: Mapping[str, str]) -> Shared | None:
    """Reads only these two keys, so that a token can be revoked while the policy is broken."""
    texts, report = _written(folder)
    for name, message in () if report.problems else _faults(*map(texts.get, DATABASE_KEYS)):
        report.add((name,), message)
    if report.problems:
        raise PolicyError(report.problems)
    if not texts:
        return None
    values = {}
    for name, text in texts.items():
        try:
            values[name] = references.expand(text, variables).strip()
        except references.BadReference as error:
            raise Unset(str(report.problem((name,), str(error)))) from None
    shared = Shared(values["database"], values["database_key"])
    for name, fault in zip(
        DATABASE_KEYS, (_url_fault(shared.url), key_fault(shared.key)), strict=True
    ):
        if fault:
            raise GatewayError(str(report.problem((name,), fault)))
    return shared


def _url_fault(url: str) -> str | None:
    if not url.startswith(_SCHEMES) or not url.isprintable():
        return f"This is not a PostgreSQL URL. {_URL_FORM}."
    # libpq would take part of such a password for the host or the port, and errors name those.
    if re.search("[@/].*@", url.partition("://")[2]):
        return "Percent-encode each `@` and `/` in the user and the password, as %40 and %2F."
    return None


def key_fault(key: str) -> str | None:
    """Randomness cannot be proved. This refuses what is short, repeats itself or reads as words."""
    triples = {key[start : start + 3] for start in range(len(key) - 2)}
    is_varied = len(set(key)) >= 10 and len(triples) >= 36
    is_hex = re.fullmatch("[0-9a-fA-F]+", key)
    has_both_cases = min(sum(map(str.isupper, key)), sum(map(str.islower, key))) >= 2
    if _RANDOM.fullmatch(key) and is_varied and (is_hex or has_both_cases):
        return None
    return f"The key must be 32 random bytes, in hex or base64. {_MAKE_ONE}"


def _written(folder: Path) -> tuple[dict[str, str], Report]:
    texts: dict[str, str] = {}
    report, doubts = Report({}), list[Problem]()
    for path in policy_files(folder):
        file = YamlFile(path)
        if not file.is_readable or not isinstance(file.value, dict | None):
            file = _salvage(file, path, doubts)
        for name in DATABASE_KEYS if isinstance(file.value, dict) else ():
            if name not in file.value:
                continue
            text = file.value[name]
            report.places[name,] = file.places.get((name,), Place(str(path), 1))
            is_repeated = any(p.message.startswith(f"`{name}` is already") for p in file.problems)
            if name in texts or is_repeated:
                report.add((name,), "This is set twice. Keep one.")
            elif not isinstance(text, str):
                report.add((name,), _BLANK)
            texts[name] = text
    if len(texts) < len(DATABASE_KEYS):
        report.problems.update(doubts)
    return texts, report


def _salvage(broken: YamlFile, path: Path, doubts: list[Problem]) -> YamlFile:
    """The two keys by themselves, on their own lines. Notes if the rest may name a database."""
    problems = broken.problems or [Problem(Place(str(path), 1), "The file is not a mapping.")]
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(LARGEST_FILE + 1).replace("\0", "")
    except OSError:
        doubts += problems
        return broken
    if len(text) > LARGEST_FILE or _MENTION.search(text):
        doubts += problems
    kept = ""
    for found in _OWN_LINES.finditer(text):
        kept += "\n" * (text.count("\n", 0, found.start()) - kept.count("\n")) + found[0]
    return YamlFile(path, kept.encode())
