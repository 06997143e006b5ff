import pytest

from gateway.endpoint.client import KEEP_ALIVE_SECONDS


@pytest.mark.slow
def test_a_silent_call_becomes_a_stream_with_comments_and_still_completes(world):
    world.start({"one": world.scripted().entry()})
    host = world.host()
    arguments = {"seconds": KEEP_ALIVE_SECONDS + 2}
    response = host.post(host.message("tools/call", {"name": "read", "arguments": arguments}))
    assert KEEP_ALIVE_SECONDS < 15
    assert response.headers["x-accel-buffering"] == "no"
    assert response.text.startswith(": keep-alive\n\n")
    assert '"result"' in response.text
