"""What a receiver of signed webhooks knows and checks."""

import base64
import hmac
import time

KEY = bytes(range(32))
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def verify_signature(headers, body, key=KEY):
    """Written from the Standard Webhooks specification."""
    assert "." not in headers["webhook-id"]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    version, signature = headers["webhook-signature"].split(",")
    assert (version, base64.b64decode(signature)) == ("v1", hmac.digest(key, signed, "sha256"))
    assert abs(int(headers["webhook-timestamp"]) - time.time()) < 300
