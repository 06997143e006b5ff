"""Certificate authorities of the tests' own, and folders that change as Kubernetes' do."""

import secrets
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Issued:
    """Without an issuer it signs itself. `days` are the ends of its validity, from now."""

    def __init__(self, name, issuer=None, *, is_ca=False, days=(-1, 1), private=None):
        self.private = private or ec.generate_private_key(ec.SECP256R1())
        self.subject, signer = x509.Name.from_rfc4514_string(f"CN={name}"), issuer or self
        self.serial, public = x509.random_serial_number(), self.private.public_key()
        span = (datetime.now(UTC) + timedelta(each) for each in days)
        builder = x509.CertificateBuilder(signer.subject, self.subject, public, self.serial, *span)
        for extension, is_critical in (
            (x509.BasicConstraints(is_ca, None), True),
            (x509.KeyUsage(True, *[False] * 4, is_ca, *[False] * 3), True),
            (x509.SubjectAlternativeName([x509.DNSName(name)]), False),
            (x509.SubjectKeyIdentifier.from_public_key(public), False),
            (
                x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.private.public_key()),
                False,
            ),
        ):
            builder = builder.add_extension(extension, is_critical)
        self.cert = (
            builder.sign(signer.private, hashes.SHA256()).public_bytes(Encoding.PEM).decode()
        )
        self.key = self.key_as(PrivateFormat.PKCS8)

    def key_as(self, form, encryption=None):
        return self.private.private_bytes(Encoding.PEM, form, encryption or NoEncryption()).decode()

    def issue(self, name="localhost", **options):
        return Issued(name, self, **options)

    def trusted(self):
        return ssl.create_default_context(cadata=self.cert)


def authority(name="root"):
    return Issued(name, is_ca=True)


def certificate(path):
    """One file with a self-signed certificate for localhost and its key: to serve, and to trust."""
    issued = Issued("localhost")
    path.write_text(issued.cert + issued.key)
    return str(path)


def mount(folder, issued, **instead):
    """Writes tls.crt and tls.key, and ca.crt if given, by swapping one link. Gives the paths."""
    texts = {"cert": issued.cert, "key": issued.key, **instead}
    paths = {
        part: folder / {"cert": "tls.crt", "key": "tls.key", "ca": "ca.crt"}[part] for part in texts
    }
    (version := folder / f"..{secrets.token_hex(4)}").mkdir(parents=True)
    for part, path in paths.items():
        (version / path.name).write_text(texts[part])
        if not path.is_symlink():
            path.symlink_to(f"..data/{path.name}")
    (folder / "..draft").symlink_to(version.name)
    (folder / "..draft").replace(folder / "..data")
    return {part: str(path) for part, path in paths.items()}
