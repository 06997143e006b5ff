"""`database` and `database_key`: checked as references, and found in a policy that is broken."""

import base64
import random

import pytest

from gateway.config.database import find, key_fault
from gateway.errors import GatewayError
from gateway.policy.resolved import Shared
from tests.config.folder import SOUND

BOTH = "database: ${DATABASE_URL}\ndatabase_key: ${DATABASE_KEY}\n"
URL = "postgresql://gateway:p%40ssword@db.internal/gateway"
KEY = random.Random(1).randbytes(32).hex()
VARIABLES = {"DATABASE_URL": URL, "DATABASE_KEY": KEY}


@pytest.mark.parametrize(
    "url",
    [
        "${DATABASE_URL}",
        "${file:/nowhere/url}",
        "postgresql://gateway:${DB_PASSWORD}@${DB_HOST:-db}:5432/gateway",
        "postgresql://gateway@db:5432/gateway?sslcert=/run/client.pem",
    ],
)
def test_check_resolves_neither(folder, url):
    folder.write(SOUND + BOTH.replace("${DATABASE_URL}", url))
    assert folder.check() == []


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("database_key: ${DATABASE_KEY}\n", "", "openssl rand -hex 32"),
        ("database: ${DATABASE_URL}\n", "", "goes with `database`"),
        ("${DATABASE_KEY}", KEY, "one reference"),
        ("${DATABASE_KEY}", "${DATABASE_KEY:-x}", "one reference"),
        ("${DATABASE_KEY}", "${KEY_FILE}", "one reference"),
        ("${DATABASE_URL}", "${DATABASE_URL:-}", "a reference to a secret"),
        ("${DATABASE_URL}", "${DATABASE_ENDPOINT}", "a reference to a secret"),
        ("${DATABASE_URL}", "sqlite:///gateway.db", "postgresql://"),
        ("${DATABASE_URL}", URL, "the password as a reference"),
        ("${DATABASE_URL}", "postgresql://db/x?password=p%40ssword", "the password as a reference"),
        ("${DATABASE_URL}", "${DATABASE_URL", "A reference is"),
        ("${DATABASE_URL}", "", "or remove the key"),
        ("${DATABASE_URL}", "[a]", "Write text here"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_quoted(folder, tmp_path, right, wrong, words):
    said = folder.problem(SOUND + BOTH.replace(right, wrong))
    assert words in said and KEY not in said and "ssword@" not in said
    with pytest.raises(GatewayError):
        find(folder.path, VARIABLES)


@pytest.mark.parametrize("name", VARIABLES)
def test_no_server_gets_either(folder, name):
    folder.write(f'{BOTH}servers:\n  s: {{command: run, labels: [], env: {{X: "${{{name}}}"}}}}\n')
    assert any("The gateway itself uses the secret" in str(each) for each in folder.check())


@pytest.mark.parametrize(
    "text",
    [
        BOTH,
        "\ufeff" + BOTH.replace("\n", "  # note\r\n"),
        f"apps: [\n{BOTH}",
        "\ufeff" + f"{BOTH}apps: [\n".replace("\n", "\r\n"),
        'x: !!y\n"database":\n  ${DATABASE_URL}\ndatabase_key: "${DATABASE_KEY}"\n',
        f"{BOTH}unknown: ${{UNSET}}\nservers: 7\n",
    ],
)
def test_both_are_found_whatever_else_is_broken(tmp_path, text):
    (tmp_path / "a.yaml").write_bytes(b"servers: {\xff")
    (tmp_path / "b.yaml").write_bytes(text.encode())
    assert find(tmp_path, VARIABLES) == Shared(URL, KEY)


@pytest.mark.parametrize(
    "text",
    [
        '{database: "${DATABASE_URL}", apps: [',
        "database: {${DATABASE_URL}\n",
        BOTH + BOTH,
        "".join(f"  {line}\n" for line in (*BOTH.splitlines(), "apps: [")),
        "database:\n",
        "- database: ${DATABASE_URL}\n",
    ],
)
def test_a_doubt_is_never_taken_for_sqlite(tmp_path, text):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(GatewayError):
        find(tmp_path, VARIABLES)


def test_a_broken_policy_that_names_no_database_means_sqlite(tmp_path):
    (tmp_path / "policy.yaml").write_text("# database: ${DATABASE_URL}\nservers:\n  database: [\n")
    assert find(tmp_path, VARIABLES) is None


def test_the_password_is_a_secret_in_both_spellings():
    assert {URL, KEY, "p%40ssword", "p@ssword"} == set(Shared(URL, KEY).secrets)


def test_random_keys_pass_in_every_usual_spelling():
    source = random.Random(2)
    for raw in (source.randbytes(32) for _ in range(2000)):
        spelt = (base64.b64encode(raw), base64.urlsafe_b64encode(raw).rstrip(b"="))
        assert not any(map(key_fault, (raw.hex(), raw.hex().upper(), *map(bytes.decode, spelt))))


@pytest.mark.parametrize(
    "key",
    [
        *("", "changeme", KEY[:63], "0" * 64, "0123456789abcdef" * 4, KEY[:8] * 8),
        "correct-horse-battery-staple-and-some-more-words-after",
        "This is a long sentence that Somebody thought of as a key",
    ],
)
def test_a_key_that_someone_made_up_is_refused(key):
    assert "openssl rand -hex 32" in key_fault(key)
