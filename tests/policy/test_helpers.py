import posixpath
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.policy.helpers import host, inside

REFUSED = None


def outcome(helper, *arguments):
    try:
        return helper(*arguments)
    except ValueError:
        return REFUSED


@pytest.mark.parametrize(
    ("path", "folder", "expected"),
    [
        ("/srv/docs", "/srv/docs", True),
        ("/srv/docs/a", "/srv/docs/", True),
        ("//srv/./docs//a/../b", "/srv/docs", True),
        ("/../srv/docs/a", "/srv/docs", True),
        ("/srv/docs/..a", "/srv/docs", True),
        ("/etc", "/", True),
        ("docs/a", "./docs", True),
        ("/srv/docs-private/a", "/srv/docs", False),
        ("/srv/docs/../keys", "/srv/docs", False),
        ("/srv/docs/..", "/srv/docs", False),
        ("/home/srv/docs", "/srv/docs", False),
        ("/srv/DOCS/a", "/srv/docs", False),
        ("docs/../keys", "docs", False),
        ("docs/../../docs/a", "docs", REFUSED),
        ("a", "/srv/docs", REFUSED),
        ("/srv/docs", ".", REFUSED),
        ("file:///srv/docs/a", "/srv/docs", REFUSED),
        ("/srv/docs/..\\keys", "/srv/docs", REFUSED),
        ("/srv/docs/.. ", "/srv/docs", REFUSED),
        ("~/.ssh", ".", REFUSED),
        ("", ".", REFUSED),
        ("a", "", REFUSED),
    ],
)
def test_inside(path, folder, expected):
    assert outcome(inside, path, folder) is expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://good.example", "good.example"),
        ("HTTPS://GOOD.Example.:8443/a?b#c", "good.example"),
        ("wss://good.example?q=a b", "good.example"),
        ("https://good.example/@bad.example", "good.example"),
        ("https://good.example@bad.example/", "bad.example"),
        ("https://good.example:1@bad.example/", "bad.example"),
        ("https://good.example.bad.example/", "good.example.bad.example"),
        ("https://bad.example/good.example", "bad.example"),
        ("https://\uff47ood\u3002example/", "good.example"),
        ("https://bücher.example/", "xn--bcher-kva.example"),
        ("http://[0:0::1]:80/", "::1"),
        ("http://[::ffff:127.0.0.1]/", "127.0.0.1"),
        ("http://[::1]@/", REFUSED),
        ("good.example/a", REFUSED),
        ("//good.example/", REFUSED),
        ("https:///good.example", REFUSED),
        (" https://good.example", REFUSED),
        ("file://good.example/etc/passwd", REFUSED),
        ("https://bad.example\\@good.example/", REFUSED),
        ("https://good.example#@bad.example/", REFUSED),
        ("https://good.example?@bad.example/", REFUSED),
        ("https://a@bad.example@good.example/", REFUSED),
        ("https://good.exa\tmple/", REFUSED),
        ("https://good.example\n", REFUSED),
        ("https://%67ood.example/", REFUSED),
        ("https://good.example../", REFUSED),
        ("https://good.example:80:80/", REFUSED),
        ("https://[v1.good.example]/", REFUSED),
        ("https://straße.example/", REFUSED),
        ("http://2130706433/", REFUSED),
        ("http://0x7f.1/", REFUSED),
        ("http://0177.0.0.1/", REFUSED),
        ("http://127.1/", REFUSED),
    ],
)
def test_host(url, expected):
    assert outcome(host, url) == expected


@given(st.lists(st.sampled_from(["srv", "docs", "docs2", "..", ".", "", "..."]), max_size=7))
def test_inside_agrees_with_a_walk_through_the_path(steps):
    at = []
    for step in steps:
        at = at[:-1] if step == ".." else at if step in ("", ".") else [*at, step]
    for start in ("/", "/srv/docs/../.."):
        path = posixpath.join(start, "./" + "/".join(steps))
        assert inside(path, "/srv/docs") == (at[:2] == ["srv", "docs"])


@given(st.lists(st.sampled_from(["a.example", "B", "80", *"@:/\\?#.[]% \t"]), max_size=7))
def test_a_host_is_given_only_where_a_browser_and_python_would_agree(pieces):
    url = "https://" + "".join(pieces)
    if (found := outcome(host, url)) is not REFUSED:
        for reading in (url, url.replace("\\", "/")):
            assert urlsplit(reading).hostname.removesuffix(".") == found
