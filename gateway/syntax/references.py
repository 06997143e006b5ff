"""`${VAR}`, `${VAR:-default}` and `${file:/path}`. They expand once, after parsing."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from gateway.errors import GatewayError

_REFERENCE = re.compile(
    r"\$\$\{"
    r"|\$\{(?:file:(?P<file>[^}\0]+)|(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>[^}]*))?)\}"
    r"|(?P<malformed>\$\{)"
)
_MALFORMED = "A reference is `${NAME}`, `${NAME:-default}` or `${file:/path}`; `$${` is a `${`."
# Every reference counts as a secret, unless its name ends in one of these words.
_NOT_SECRET = re.compile(
    r"(^|_)(HOME|PATH|DIR|FOLDER|ROOT|FILE|BUNDLE|CERTS|HOST|HOSTNAME|PORT|SITE|DOMAIN|REGION|ZONE"
    r"|USER|USERNAME|EMAIL|TZ|LANG|LEVEL|MODE|ENV|VERSION|PROXY|TMPDIR|BASE_URL|ENDPOINT)$|^PWD$",
    re.IGNORECASE,
)
_LARGEST_FILE = 2**20


class BadReference(GatewayError):
    pass


class NotText(BadReference):
    pass


def _references(text: str) -> Iterator[re.Match[str]]:
    for match in _REFERENCE.finditer(text):
        if match["malformed"]:
            raise BadReference(_MALFORMED)
        if match["file"] or match["name"]:
            yield match


def has_references(text: str) -> bool:
    """Raises BadReference on a malformed one."""
    return bool(list(_references(text)))


def secret_references(text: str) -> Iterator[str]:
    """The references in `text` that stand for secrets, without their defaults. Resolves none."""
    for match in _references(text):
        if match["file"]:
            yield f"${{file:{Path(match['file'])}}}"
        elif not _NOT_SECRET.search(match["name"]):
            yield f"${{{match['name']}}}"


def files_in(value: object) -> Iterator[str]:
    """The files that references name, anywhere in a parsed document. Reads none."""
    if isinstance(value, str):
        yield from (match["file"] for match in _REFERENCE.finditer(value) if match["file"])
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from files_in(each)


def secret_values(text: str, variables: Mapping[str, str]) -> Iterator[str]:
    for reference in secret_references(text):
        # A default stands in the policy for all to read, so it is no secret.
        if reference.startswith("${file:") or variables.get(reference[2:-1]):
            yield expand(reference, variables)


def expand(text: str, variables: Mapping[str, str]) -> str:
    def replace(match: re.Match[str]) -> str:
        if match["malformed"]:
            raise BadReference(_MALFORMED)
        if match["file"]:
            if not (value := read_file(match["file"])):
                raise BadReference(f"The file {match['file']} is empty. Put the secret in it.")
            return value
        if match["name"]:
            return _look_up(match["name"], match["default"], variables)
        return "${"

    return _REFERENCE.sub(replace, text)


def _look_up(name: str, default: str | None, variables: Mapping[str, str]) -> str:
    value = variables.get(name) or default
    if value is None:
        # An empty value is refused too: it is how a missing secret usually arrives.
        raise BadReference(
            f"`{name}` is not set. Export it, or add it to secrets.env in the state folder."
        )
    return value


def read_file(path: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise BadReference(f"The file {path} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise NotText(f"The file {path} is not text. Save it as UTF-8.") from None
    if len(text) > _LARGEST_FILE:
        raise BadReference(f"The file {path} is larger than 1 MiB.")
    # A server would trim the value too, and what it then echoed would escape redaction.
    return text.rstrip(" \t\n")
