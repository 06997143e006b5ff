from contextlib import ExitStack

from tests.external.deploy.image import POLICIES, ROOT, Container
from tests.support.certificates import authority, mount
from tests.support.waiting import free_port


def test_the_health_check_follows_the_gateway_to_tls(tmp_path):
    port = free_port()
    env = {
        "GATEWAY_TLS_CERT": "/run/secrets/tls/tls.crt",
        "GATEWAY_TLS_KEY": "/run/secrets/tls/tls.key",
    }
    env |= {"PUBLIC_URL": "https://tools.example.com", "WIKI_KEY": "anything"}
    container = Container(tmp_path / "root", {}, env)
    mount(tmp_path / "tls", authority().issue("tools.example.com"))
    container.mount(tmp_path / "tls", "/run/secrets/tls")
    container.mount(ROOT / "policies", POLICIES)
    with ExitStack() as stack:
        container.serve(stack, container.command(), port)
        del container.env["GATEWAY_TLS_CERT"]
        assert not container.is_healthy(port)
