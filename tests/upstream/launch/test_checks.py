import pytest

from tests.config.folder import servers


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"url": "ftp://wiki"}, "starts with http"),
        ({"url": "https://ana:hunter2@wiki/"}, "Use a reference"),
        ({"url": "https://${USER}:hunter2@wiki/"}, "Use a reference"),
        ({"url": "https://wiki/", "env": {"A": "b"}}, "belongs to a server with `command`"),
        ({"url": "https://wiki/", "headers": {"Mcp-Name": "b"}}, "sets this header itself"),
        ({"url": "https://wiki/", "headers": {"A": "hunter2\r\nB: c"}}, "one line"),
    ],
)
def test_a_bad_launch_is_named_without_its_values(folder, entry, message):
    folder.pin("wiki", launch={"url": entry["url"]})
    problem = folder.problem(servers(wiki={"command": None, **entry}))
    assert message in problem and "hunter2" not in problem
