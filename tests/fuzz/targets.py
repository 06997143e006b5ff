"""For each parser, a function of bytes that raises only if the parser is wrong, and its seeds.

A parser is wrong when it raises anything but its own refusal, or breaks the property given here.
An input that names a file to read is skipped, so that a run reads only its own folder.
"""

import base64
import json
import posixpath
import re
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

from gateway import canonical
from gateway.audit import checkpoints, entries
from gateway.audit.head import Head
from gateway.audit.records import Record, link
from gateway.audit.verification import Verifier
from gateway.config import loader, pinfile
from gateway.config.yamlfile import YamlFile
from gateway.errors import GatewayError
from gateway.identity import claims, tokens
from gateway.keys import Keys
from gateway.oauth.signatures import UnverifiedJwt
from gateway.onboarding import hostfile
from gateway.onboarding.entries import drafts
from gateway.onboarding.rendering import render
from gateway.onboarding.secrets_file import SecretsFile
from gateway.policy import helpers, uris
from gateway.policy.snapshot import Issuer
from gateway.protocol import framing, jsonrpc, jsontext, mirrors
from gateway.state import State
from gateway.syntax import references

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "policies"
KEYS = Keys(bytes(32))
TARGETS = {}


def target(*seeds):
    """A seed is bytes, text, or a value to be written as JSON."""

    def register(function):
        texts = (s if isinstance(s, bytes | str) else json.dumps(s) for s in seeds)
        TARGETS[function.__name__] = (
            function,
            [t if type(t) is bytes else t.encode() for t in texts],
        )
        return function

    return register


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="fuzz-")


def _folder_with(name, content):
    """The example policy's folder, in which this one file is replaced."""
    folder = Path(_scratch().name, name.replace("/", "-"))
    if not folder.exists():
        shutil.copytree(EXAMPLE / "pins", folder / "pins")
        shutil.copy(EXAMPLE / "policy.yaml", folder)
    (folder / name).write_bytes(content)
    return folder


def _json(data):
    with suppress(ValueError):
        return jsontext.parse(data)
    return None


def _two_texts(data):
    return data.decode(errors="replace").partition("\n")[::2]


def _chunks(data):
    """The first byte chooses their size."""
    size = data[0] % 9 + 1 if data else 1
    return [data[start : start + size] for start in range(1, len(data), size)]


@target(b'\x03{"id":1}\n\n' + b"x" * 500 + b"\nrest")
def lines(data):
    """However the stream is cut, it splits as `split` does."""
    splitter = framing.LineSplitter(40)
    found = [line for chunk in _chunks(data) for line in splitter.feed(chunk)]
    for line, expected in zip(found, data[1:].split(b"\n")[:-1], strict=True):
        if len(expected) <= 40:
            assert line == expected
        else:
            assert (line.ends[:200], line.ends[-200:]) == (expected[:200], expected[-200:])


@target(b"\x02\xef\xbb\xbfevent: a\r\nid: 1\rretry: 5\n: note\ndata: x\ndata:y\r\n\r\ndata\n\n")
def events(data):
    """However the stream is cut, it gives the same events."""

    def read(chunks):
        splitter, found = framing.EventSplitter(40), []
        try:
            for chunk in chunks:
                found += splitter.feed(chunk)
        except framing.EventTooLarge:
            return "too large"
        return found, splitter.last_id, splitter.retry_ms

    assert read(_chunks(data)) == read([data[1:]])


@target(
    {"jsonrpc": "2.0", "id": 1, "method": "a", "params": {"_meta": {}, "arguments": [1.5, 10**30]}},
    {"jsonrpc": "2.0", "id": "a", "error": {"code": 1, "message": "é", "data": None}},
    {"jsonrpc": "2.0", "id": 2, "result": {}},
)
def messages(data):
    """What is accepted means the same to another parser, also after it was encoded again."""
    if (value := _json(data)) is None:
        return
    assert value == json.loads(data) == jsontext.parse(jsontext.encode(value))
    assert canonical.digest(value) == canonical.digest(json.loads(canonical.encode(value)))
    try:
        message = jsonrpc.read(value)
    except jsonrpc.RpcError as error:
        jsontext.encode(jsonrpc.response(jsonrpc.id_of(value), error))
        return
    if isinstance(message, jsonrpc.Response):
        jsontext.encode(jsonrpc.response(message.id, message.outcome))


_MARKED = {"type": "string", "x-mcp-header": "Region"}


@target(
    {
        "schema": {"properties": {"a": _MARKED, "n": {"type": "integer", "x-mcp-header": "N"}}},
        "params": {"name": " é", "arguments": {"a": "=?base64?eA==?=", "n": 1.0}},
        "sent": "=?base64?IMOp?=",
    }
)
def header_mirrors(data):
    """Headers that are built are safe to send, and pass the check."""
    value = _json(data)
    params, declared = jsontext.member(value, "params"), ()
    with suppress(ValueError):
        declared = mirrors.declared(jsontext.member(value, "schema"))
    built = mirrors.build("tools/call", params, declared)
    assert all(re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", each) for each in built.values())
    mirrors.check_routing(built, "tools/call", params)
    mirrors.check_arguments(built, params, declared)
    if isinstance(value, dict):
        for header in built:
            with suppress(jsonrpc.RpcError):
                forged = built | {header: str(value.get("sent"))}
                mirrors.check_routing(forged, "tools/call", params)
                mirrors.check_arguments(forged, params, declared)


@target("file:///a/*.md\nfile:///a/b%2e/%252e./c.md?d#e", "n://{a}/*\nn://x/../y")
def resource_uris(data):
    """A match is one for a regular expression too, and climbs out of nothing when decoded."""
    pattern, uri = _two_texts(data)
    assert uris.overlap(pattern, uri) == uris.overlap(uri, pattern)
    uris.covers_template(pattern, uri)
    if 0 < pattern.count("*") < 4 and uris.matches(pattern, uri):
        assert re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), uri, re.DOTALL)
        assert ".." not in re.split(r"[/\\]", unquote(unquote(uri)))


@target("a ${A} $${B} ${C:-d} ${API_KEY} ${file:/x}")
def policy_references(data):
    """The check and the expansion agree, and escaping makes any text literal."""
    text = data.decode(errors="replace")
    assert references.expand(text.replace("${", "$${"), {}) == text
    try:
        references.has_references(text)
    except references.BadReference:
        return
    list(references.secret_references(text))
    if not any(references.files_in(text)):
        references.expand(text, dict.fromkeys(re.findall(r"\$\{(\w+)", text), "${"))


@target(
    "/srv/a/../b//c\n/srv/b",
    "https://user@Docs.Example.com.:443/a?b#c\n",
    "ws://[::ffff:1.2.3.4]/\n",
    "http://bücher.example\n",
)
def rule_helpers(data):
    """Each agrees with the standard library, wherever it answers."""
    text, folder = _two_texts(data)
    with suppress(ValueError):
        if helpers.inside(text, folder):
            assert posixpath.relpath(text, folder).split("/")[0] != ".."
    try:
        host = helpers.host(text)
    except ValueError:
        return
    plain = urlsplit(text).hostname
    if plain.isascii() and "[" not in text:
        assert host == plain.removesuffix(".")


_IN_MANUAL = [
    block
    for page in sorted(ROOT.glob("docs/*.md"))
    for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
]


@target((EXAMPLE / "policy.yaml").read_text(), "a: &a {b: [1]}\nc: {<<: *a}", *_IN_MANUAL)
def policy(data):
    if not any(references.files_in(YamlFile(Path("policy.yaml"), data).value)):
        with suppress(GatewayError):
            loader.load(_folder_with("policy.yaml", data), {})


@target((EXAMPLE / "pins/wiki.json").read_text())
def pins(data):
    """The hashes are put right, as they are when a hostile server is pinned."""
    value = _json(data)
    for entry in (jsontext.member(value, "server"), *jsontext.member(value, "tools").values()):
        if isinstance(entry, dict) and "definition" in entry:
            entry["sha256"] = canonical.digest(entry["definition"])
            data = jsontext.encode(value)
    folder = _folder_with("pins/wiki.json", data)
    with suppress(GatewayError):
        pinfile.read(folder, "wiki")
        loader.load(folder, {})


@target(
    '{// note\n"servers": {"a": {"command": "npx", "args": ["a@1", "--key=${input:k}",],},},}',
    {"mcpServers": {"a": {"command": "x", "cwd": "~/a", "env": {"API_KEY": "${env:A}"}}}},
    {"mcpServers": {"a": {"url": "https://u:p@a.example/?key=b", "headers": {"A": "Bearer b"}}}},
    {"servers": {"a": {"command": "npx", "args": ["mcp-remote", "http://a", "--header", "A:b"]}}},
    {"projects": {"/a": {"mcpServers": {"b": {"url": "a", "includeTools": ["c"]}}}}},
)
def host_configs(data):
    """What `init` makes of one is readable YAML. No server is started."""
    folder = _folder_with("mcp.json", data)
    with suppress(GatewayError):
        found = hostfile.read(folder / "mcp.json")
        if "envFile" not in str([each.fields for each in found]):
            text = render(drafts(found, SecretsFile(State(folder / "state"))))
            assert not YamlFile(Path("policy.yaml"), text.encode()).problems


def _trail():
    """Its lines, and a checkpoint of its end."""
    head, lines = Head(), []
    for seq, kind in enumerate(("call", "checkpoint", "call"), 1):
        detail = checkpoints.Checkpoint.sign(head, KEYS).detail() if kind == "checkpoint" else None
        record = Record(id=f"r{seq}", time="2020-01-01", kind=kind, detail=detail, seq=seq)
        body = jsontext.encode(record)
        head = Head(seq, record.time, link(head.hash, body))
        lines.append(f'{body[:-1].decode()},"hash":"{head.hash}"}}')
    return lines, checkpoints.Checkpoint.sign(head, KEYS)


_LINES, _END = _trail()


@target("\n".join(_LINES), _LINES[0], _LINES[1])
def audit_export(data):
    """Only the records that were signed verify."""
    read = list(entries.exported(data.decode(errors="replace").split("\n")))
    with suppress(GatewayError):
        if not Verifier(KEYS.audit.public_key(), [_END]).run(read).unsigned:
            assert read[: len(_LINES)] == list(entries.exported(_LINES))


@target(f"# kept\n{_END.line()}", f"[{_LINES[1]}]", _END.line())
def audit_checkpoints(data):
    """Only what was signed passes as signed."""
    with suppress(GatewayError):
        for each in checkpoints.read(data.decode(errors="replace"), "kept"):
            if each.is_signed_by(KEYS.audit.public_key()):
                assert each.head in (_END.head, checkpoints.read(_LINES[1], "")[0].head)


_HEADER = {"alg": tokens.ALGORITHM, "typ": "at+jwt"}
_CLAIMS = {"sub": "ana", "aud": ["a"], "azp": "b", "exp": 2**33, "groups": ["c"], "scope": "d e"}
_TOKEN = jwt.encode(_HEADER, _CLAIMS, ECKey.import_key(KEYS.tokens))
_ISSUER = Issuer("corp", "https://login.example.com", None, "sub", "groups")


@target(_TOKEN, [_HEADER, _CLAIMS], [{**_HEADER, "crit": ["b64"], "b64": True, "kid": "a"}, {}])
def access_tokens(data):
    """A token, or a header and claims to put before a real signature. No forgery verifies."""
    text = data.decode("latin-1")
    if isinstance(parts := _json(data), list):
        encoded = (base64.urlsafe_b64encode(jsontext.encode(p)).rstrip(b"=") for p in parts)
        text = f"{b'.'.join(encoded).decode()}.{_TOKEN.rpartition('.')[2]}"
    if (token := UnverifiedJwt.read(text)) is None:
        return
    with suppress(claims.InvalidToken):
        tokens.verified_until(token, KEYS)
        assert (token.header, token.claims) == (_HEADER, _CLAIMS)
    # An issuer may sign any claims.
    claims.is_access_token(token.header, token.claims, "b")
    with suppress(claims.InvalidToken):
        claims.expiry(token.claims, claims.caller(token.claims, _ISSUER))
