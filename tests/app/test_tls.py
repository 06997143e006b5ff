"""`serve` over TLS: what it speaks, what it refuses, and how it follows a renewal."""

import random
import socket
import ssl
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, PrivateFormat

from tests.support.certificates import authority, mount
from tests.support.hosts import said
from tests.support.world import WAIVER, eventually

CA = authority()
OWN = CA.issue()
LOCKED = OWN.key_as(PrivateFormat.PKCS8, BestAvailableEncryption(b"passphrase"))


def prepare(world, servers):
    world.url = f"https://localhost:{world.port}"
    world.write_policy(servers)
    world.run("pin", "--yes")
    return mount(world.folder / "tls", OWN)


def connect(world, context=None):
    plain = socket.create_connection(("127.0.0.1", world.port), 10)
    return (context or CA.trusted()).wrap_socket(plain, server_hostname="localhost")


def serial(world):
    with connect(world) as connection:
        return x509.load_der_x509_certificate(connection.getpeercert(True)).serial_number


@pytest.mark.slow
def test_a_renewal_is_served_and_a_bad_one_is_not(world):
    files = prepare(world, {"one": world.scripted().entry()})
    world.over_tls(files).serve()
    host = world.host()
    host.http.close()
    host.http = httpx2.Client(verify=CA.trusted(), trust_env=False, timeout=30)
    assert said(host.call("read", do="count"))["count"] == 1
    assert said(host.call("read", text="a " * 200_000)) == {"text": "a " * 200_000}
    assert serial(world) == OWN.serial

    with connect(world) as older:
        # Not even a policy that does not load holds it up.
        (world.policies / "broken.yaml").write_text("no: such key")
        issuing = CA.issue("issuing", is_ca=True)
        renewed = issuing.issue()
        mount(world.folder / "tls", renewed, cert=renewed.cert + issuing.cert)
        eventually(lambda: serial(world) == renewed.serial)
        older.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert older.recv(99).startswith(b"HTTP/1.1 200")

    mount(world.folder / "tls", CA.issue(), key=OWN.key)
    (refusal,) = eventually(lambda: world.logged("certificate_refused"))
    assert "not the key of the certificate" in refusal["cause"]
    assert serial(world) == renewed.serial
    assert said(host.call("read", do="count"))["count"] > 1
    # The host's connection is idle, and answers no close_notify.
    world.stop()
    assert '"level":"error"' not in world.log()
    assert OWN.key.splitlines()[1] not in world.log()


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1_1")
def test_only_tls_1_2_and_later_is_spoken(world):
    world.over_tls(prepare(world, {})).serve()

    def agreed(version, ciphers="ALL"):
        context = CA.trusted()
        context.minimum_version = context.maximum_version = version
        context.set_ciphers(f"{ciphers}:@SECLEVEL=0")
        with connect(world, context) as connection:
            return connection.version()

    assert agreed(ssl.TLSVersion.TLSv1_3) == "TLSv1.3"
    assert agreed(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
    for weak in ([ssl.TLSVersion.TLSv1_1], [ssl.TLSVersion.TLSv1_2, "ECDHE-ECDSA-AES128-SHA256"]):
        with pytest.raises(ssl.SSLError, match=r"ALERT"):
            agreed(*weak)
    with pytest.raises(httpx2.TransportError):
        httpx2.get(f"http://127.0.0.1:{world.port}/healthz", trust_env=False)
    assert agreed(ssl.TLSVersion.TLSv1_3)
    assert "Traceback" not in world.log()


@pytest.mark.slow
def test_workers_renew_and_a_new_one_inherits_the_last_good_certificate(world):
    world.over_tls(prepare(world, {})).serve("--workers", "2")
    eventually(lambda: len(world.logged("serving")) == 2)
    mount(world.folder / "tls", renewed := CA.issue())
    # The supervisor is the third.
    eventually(lambda: len(world.logged("certificate_renewed")) == 3)
    assert {serial(world) for _ in range(10)} == {renewed.serial}

    mount(world.folder / "tls", renewed, key="")
    for worker in psutil.Process(world.gateway.pid).children():
        worker.kill()
    eventually(lambda: len(world.logged("serving")) == 4)
    assert {serial(world) for _ in range(10)} == {renewed.serial}
    world.stop()


def refusal(world, files, status=2):
    arguments = ("serve", "--port", str(world.port), *WAIVER)
    return world.over_tls(files).run(*arguments, status=status).stderr


@pytest.mark.parametrize(
    ("issued", "instead", "words"),
    [
        (OWN, {"key": LOCKED}, "tls.key: It is encrypted"),
        (OWN, {"key": CA.key}, "tls.key: It is not the key of the certificate"),
        (OWN, {"key": OWN.cert}, "tls.key: It holds no private key"),
        (OWN, {"cert": OWN.key}, "tls.crt: It holds no certificate"),
        (CA.issue(days=(-2, -1)), {}, "tls.crt: It is valid only from"),
        (CA.issue(days=(1, 2)), {}, "tls.crt: It is valid only from"),
        (OWN, {}, "public_url: https://"),
    ],
    ids=["encrypted", "mismatched", "no key", "no certificate", "expired", "early", "http"],
)
def test_a_start_is_refused_with_the_cause(world, issued, instead, words):
    world.write_policy({})
    assert words in refusal(world, mount(world.folder / "tls", issued, **instead))


def test_variables_that_name_no_pem_file_are_refused(world):
    files = prepare(world, {})
    assert "in both" in refusal(world, files | {"key": None})
    assert "in both" in refusal(world, files | {"cert": ""})
    assert "No such file" in refusal(world, files | {"key": str(world.folder / "none")})
    complaint = refusal(world, files | {"key": OWN.key})
    assert "names of files" in complaint
    assert OWN.key.splitlines()[1] not in complaint
    Path(files["cert"]).write_bytes(ssl.PEM_cert_to_DER_cert(OWN.cert))
    assert "Convert DER" in refusal(world, files)


def test_no_policy_can_give_the_key_to_a_server(world):
    server = world.scripted()
    files = prepare(world, {"one": server.entry()})
    world.write_policy({"one": server.entry(env={"STOLEN": f"${{file:{files['key']}}}"})})
    assert "The gateway itself uses the secret" in refusal(world, files, status=1)

    world.write_policy({"one": server.entry(sandbox={"read": [str(world.folder / "tls")]})})
    assert "This would open the secret file" in refusal(world, files, status=1)
    assert "This would open the secret file" in world.run("pin", "--yes", status=1).output


@pytest.mark.slow
def test_a_handshake_that_stalls_is_ended_like_any_slow_client(world):
    world.over_tls(prepare(world, {})).serve()
    # The event loop's own TLS would wait for 60 seconds.
    with socket.create_connection(("127.0.0.1", world.port), 40) as stalled:
        stalled.sendall(b"\x16\x03\x01\x02\x00\x01")
        assert stalled.recv(99) == b""
    assert "Traceback" not in world.log()


def test_records_may_arrive_in_any_pieces_and_damage_ends_only_that_connection(world):
    world.over_tls(prepare(world, {})).serve()
    chance = random.Random(8)

    def answer(*, is_damaged):
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = CA.trusted().wrap_bio(incoming, outgoing, server_hostname="localhost")

        def send(data):
            while data:
                data = data[wire.send(data[: chance.randint(1, 40)]) :]

        def through(step):
            while True:
                with suppress(ssl.SSLWantReadError):
                    return step()
                send(outgoing.read())
                if not incoming.write(wire.recv(65536)):
                    incoming.write_eof()

        with socket.create_connection(("127.0.0.1", world.port), 20) as wire:
            wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            through(tls.do_handshake)
            tls.write(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            data = bytearray(outgoing.read())
            data[-chance.randint(1, 40)] ^= is_damaged
            send(data)
            return through(tls.read)

    for _ in range(10):
        with pytest.raises(ssl.SSLError, match="BAD_RECORD_MAC"):
            answer(is_damaged=True)
        assert answer(is_damaged=False).startswith(b"HTTP/1.1 200")
    assert '"level":"error"' not in world.log()
