"""The kinds of value that a policy holds, each with the message that its misuse earns."""

import ipaddress
import re
from collections.abc import Callable, Collection
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, PlainValidator, WithJsonSchema

from gateway.policy.snapshot import Rate
from gateway.protocol.mirrors import HTTP_TOKEN
from gateway.syntax.quantities import quantity, seconds
from gateway.urls import redirect_uri, secure_url, split_url

_PERIODS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
}
_BYTES = {"B": 1, "KB": 10**3, "MB": 10**6, "KiB": 2**10, "MiB": 2**20}
# The gateway sets these in an authorization request, and its defences rest on them.
_OWN_PARAMETERS = frozenset(
    {"response_type", "response_mode", "client_id", "redirect_uri", "scope", "state", "nonce"}
    | {"code_challenge", "code_challenge_method"}
)


def _duration(value: Any) -> float:
    """A longer one, taken from or added to the present, could leave the calendar."""
    if (length := seconds(value)) > 36_500 * _PERIODS["d"]:
        raise ValueError("The longest duration is `36500d`.")
    return length


def _pause(value: Any) -> float:
    return 0 if re.fullmatch(r"0+ ?(ms|s|m|h)?", str(value)) else _duration(value)


def _rate(value: Any) -> Rate:
    match = re.fullmatch(r"([1-9][0-9]{0,8}) ?/ ?([0-9]{0,5})([a-z]+)", str(value).strip())
    unit = match and _PERIODS.get(match[3])
    if not match or not unit or match[2].startswith("0"):
        raise ValueError("Write calls and a period, as in `600/min`, `5/s` or `100/10m`.")
    return Rate(int(match[1]), int(match[2] or 1) * unit)


def _size(value: Any) -> int:
    return int(quantity(value, _BYTES, "`4MiB`"))


def _moment(value: Any) -> Any:
    """Left to itself, pydantic reads `20260728` as seconds since 1970."""
    if not re.fullmatch(r"[12][0-9]{3}-.*[Tt ].*([Zz]|[+-][0-9:]{4,5})", str(value)):
        raise ValueError("Write a date, a time and a timezone, as in `2026-07-28T09:00:00Z`.")
    return value


def _ports(value: Any) -> tuple[int, ...] | bool:
    if str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    if isinstance(value, list) and all(re.fullmatch(r"[1-9][0-9]{0,4}", str(v)) for v in value):
        ports = tuple(map(int, value))
        if max(ports, default=0) < 2**16:
            return ports
    raise ValueError("Write `true`, or a list of TCP ports from 1 to 65535, as in `[443]`.")


def _shaped(pattern: str, cure: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(cure)
        return text

    return check


def none_of(own: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name in own:
            raise ValueError("The gateway sets this parameter itself. Remove it.")
        return name

    return AfterValidator(check)


def _public_url(text: str) -> str:
    url = split_url(text)
    if url.query or url.fragment or "@" in url.netloc or not re.fullmatch(r"[!#-\[\]-~]+", text):
        raise ValueError("Give only a scheme, a host, and optionally a port and a path, in ASCII.")
    # Hosts send the audience in this form, and audiences are compared exactly.
    host = url.netloc.lower().removesuffix(":443" if url.scheme == "https" else ":80")
    return f"{url.scheme}://{host}{url.path.rstrip('/')}"


def _address(text: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9.-]*[A-Za-z][A-Za-z0-9-]*", text):
        return text.lower()
    try:
        return str(ipaddress.ip_network(text))
    except ValueError:
        raise ValueError(
            "Write a host's name, an address, or a network as in 10.0.0.0/8."
        ) from None


_TEXT = WithJsonSchema({"type": "string"})

Duration = Annotated[float, BeforeValidator(_duration), _TEXT]
Pause = Annotated[float, BeforeValidator(_pause), _TEXT]
Moment = Annotated[AwareDatetime, BeforeValidator(_moment)]
RateLimit = Annotated[Rate, PlainValidator(_rate), _TEXT]
Deciders = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]
HeaderName = Annotated[
    str, AfterValidator(_shaped(HTTP_TOKEN.pattern, "A header's name is one word."))
]
Size = Annotated[int, BeforeValidator(_size), _TEXT]
# An editor sees a number in `PORT: 8080`; the gateway sees the text.
Scalar = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
AbsolutePath = Annotated[
    str, AfterValidator(_shaped(r"/[^\x00]*", "Write a full path, as in `${HOME}/docs`."))
]
Ports = Annotated[
    tuple[int, ...] | bool, PlainValidator(_ports, json_schema_input_type=list[int] | bool)
]
PublicUrl = Annotated[str, AfterValidator(_public_url)]
SecureUrl = Annotated[str, AfterValidator(secure_url)]
RedirectUri = Annotated[str, AfterValidator(redirect_uri)]
Address = Annotated[str, AfterValidator(_address)]
Parameter = Annotated[str, none_of(_OWN_PARAMETERS)]
Scope = Annotated[
    str, AfterValidator(_shaped(r"[!#-\[\]-~]+", "A scope is one word, without quotes."))
]
Name = Annotated[
    str,
    AfterValidator(
        _shaped(
            r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}",
            "A name has up to 64 letters, digits, `-` and `_`, and starts with a letter or digit.",
        )
    ),
]
Pointer = Annotated[
    str,
    AfterValidator(
        _shaped(r"/.+", "Write a JSON pointer, as in `/inputSchema/properties/fields/default`.")
    ),
]
Prose = Annotated[
    str, AfterValidator(_shaped(r"(?s)\s*\S.*", "Write some text, or leave the key out."))
]
