"""PEM as people save it reads like a clean file, and damage is named."""

import random
import ssl
import textwrap

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, PrivateFormat

from gateway import pem
from tests.support.certificates import authority

CA = authority()
OWN = CA.issue()
PARAMETERS = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
FORMS = {
    "clean": lambda blocks: "".join(blocks),
    "crlf": lambda blocks: "".join(blocks).replace("\n", "\r\n"),
    "a BOM each": lambda blocks: "".join(f"\ufeff{each}" for each in blocks),
    "no last line end": lambda blocks: "".join(map(str.strip, blocks)),
    "attributes": lambda blocks: "".join(f"Bag Attributes\n  name: Zoë\n{b}" for b in blocks),
    "indented": lambda blocks: textwrap.indent("".join(blocks), "\t "),
    "folded": lambda blocks: "".join(blocks).replace("\n", " "),
    "escaped": lambda blocks: "".join(blocks).replace("\n", "\\n"),
    "reversed": lambda blocks: "".join(reversed(blocks)),
    "twice": lambda blocks: "".join(blocks) * 2,
    "parameters": lambda blocks: PARAMETERS + "".join(blocks),
}


def load(cert, key):
    identity = pem.Identity(cert, key)
    identity.load_into(pem.new_context(ssl.PROTOCOL_TLS_SERVER))
    return identity


@pytest.mark.parametrize("form", FORMS)
def test_a_file_reads_like_a_clean_one(form):
    text = FORMS[form]([OWN.cert, CA.cert, OWN.key])
    identity = load(text, text)
    assert identity.certificate.serial_number == OWN.serial
    assert identity.secret.splitlines() == OWN.key.splitlines()[1:-1]
    assert pem.client_context(text, None).cert_store_stats()["x509"] == 2


def test_each_kind_of_key_loads_and_a_weak_or_locked_one_is_named():
    old, locked = PrivateFormat.TraditionalOpenSSL, BestAvailableEncryption(b"passphrase")
    long = CA.issue(private=rsa.generate_private_key(65537, 2048))
    edwards = CA.issue(private=ed25519.Ed25519PrivateKey.generate())
    for issued, key in (
        (long, long.key),
        (long, long.key_as(old)),
        (OWN, OWN.key_as(old)),
        (edwards, edwards.key),
    ):
        assert load(issued.cert, key).certificate.serial_number == issued.serial
    short = CA.issue(private=rsa.generate_private_key(65537, 1024))
    for cert, key, words in (
        (short.cert, short.key, "2,048 bits"),
        (OWN.cert, OWN.key_as(old, locked), "encrypted"),
        (OWN.cert, OWN.key_as(PrivateFormat.OpenSSH), "as `openssl` writes it"),
        (OWN.cert, OWN.key + CA.key, "several private keys"),
        (OWN.cert + CA.cert[:200], OWN.key, "cut short"),
    ):
        with pytest.raises(pem.BadPem, match=words):
            load(cert, key)


def test_a_chain_larger_than_a_pipe_loads():
    chain = OWN.cert + "".join(authority().cert for _ in range(130))
    assert len(chain) > 2**16
    assert load(chain, OWN.key).certificate.serial_number == OWN.serial


def test_damage_raises_only_bad_pem_and_never_quotes_the_key():
    chance, whole, complaints = random.Random(8), OWN.cert + CA.cert + OWN.key, []
    for _ in range(300):
        at = chance.randrange(len(whole))
        text = (
            whole[:at]
            + chance.choice(["", "A", "/", "-", "é", "\0"])
            + whole[at + chance.choice([1, 1, 4, 65]) :]
        )
        try:
            pem.client_context(text, pem.Identity(text, text))
        except pem.BadPem as error:
            complaints.append(str(error))
    assert len(complaints) > 150
    assert not any(line[:12] in "".join(complaints) for line in OWN.key.splitlines()[1:-1])
