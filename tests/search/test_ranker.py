"""Ranking by words, which every install has. Embeddings are in external/test_ranking.py."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.errors import GatewayError
from gateway.search.ranker import LONGEST_QUERY, Ranker, open_ranker

TOOLS = [
    {"name": "list_issues", "description": "Lists the issues of a repository."},
    {"name": "close_issue", "description": "Closes one issue."},
    {"name": "getHTTPStatus", "description": "Probes a site."},
    {"name": "page", "description": "Wakes someone through PagerDuty."},
    {"name": "tianqi", "description": "查询城市的天气"},
    {"name": "order", "title": "Café", "description": "Buys a drink."},
    {"name": "do_it"},
]
INDEX = Ranker().index(TOOLS)


def rank(query, **descriptions):
    tools = [{"name": name, "description": text} for name, text in descriptions.items()]
    return Ranker().index(tools).rank(query, 5)


@pytest.mark.parametrize(
    ("query", "tool"),
    [
        ("closing issues", "close_issue"),
        ("which REPOSITORIES?", "list_issues"),
        ("http status", "getHTTPStatus"),
        ("pagerduty", "page"),
        ("pager duty", "page"),
        ("北京天气", "tianqi"),
        ("cafe\u0301", "order"),
        (" do_it\n", "do_it"),
    ],
)
def test_a_tool_is_found_however_its_words_are_written(query, tool):
    assert INDEX.rank(query, 1) == [tool]


@pytest.mark.parametrize("query", ["", " ", "the of a", "zebra", "reposit", "\ud800\0"])
def test_no_word_in_common_finds_nothing(query):
    assert INDEX.rank(query, 5) == []


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"podName": {}}},
        {"properties": {"x": {"description": "A pod."}}},
        {"properties": {"x": {"enum": [1, None, "pod"]}}},
        {"properties": {"x": {"items": {"properties": {"pod": True}}}}},
        {"properties": {"x": {"anyOf": [{"const": "pod"}]}}},
        {"$defs": {"x": {"description": "A pod.", "items": {"$ref": "#/$defs/x"}}}},
    ],
)
def test_parameters_count_at_any_depth(schema):
    assert Ranker().index([*TOOLS, {"name": "k", "inputSchema": schema}]).rank("pods", 5) == ["k"]


def test_a_name_outweighs_a_description_and_that_a_parameter():
    tools = [
        {"name": "b", "description": "xx", "inputSchema": {"properties": {"pod": {}}}},
        {"name": "c", "description": "pod", "inputSchema": {"properties": {"xx": {}}}},
        {"name": "pod", "description": "xx", "inputSchema": {"properties": {"xx": {}}}},
    ]
    assert Ranker().index(tools).rank("pods", 5) == ["pod", "c", "b"]


def test_a_rare_word_outweighs_a_common_one():
    assert rank("red fox", x="red hen", y="red cow", z="tan fox")[0] == "z"


def test_part_of_a_compound_decides_between_equals():
    assert rank("get quality", x="get sunsettimes", y="get airquality") == ["y", "x"]


def test_an_exact_name_comes_first():
    assert rank("pods", list_pods="Pods, pods, pods.", pods="Something else.")[0] == "pods"


def test_ties_go_by_name():
    assert rank("same", z="same", x="same", y="same") == ["x", "y", "z"]


def test_tools_outside_among_take_no_place_even_when_named():
    assert INDEX.rank("close_issue", 1, among={"list_issues"}) == ["list_issues"]
    assert INDEX.rank("close_issue", 1, among=set()) == []


def test_only_the_start_of_a_long_query_counts():
    assert INDEX.rank("drink " + "." * LONGEST_QUERY + " issue", 5) == ["order"]


def test_a_rare_word_still_counts_among_many_common_ones():
    common = " ".join(f"w{number}" for number in range(200))
    assert rank(f"{common} fox", x=common, y=common, z=f"{common} fox")[0] == "z"


def test_an_empty_catalogue_finds_nothing():
    assert Ranker().index([]).rank("anything", 5) == []


def test_threads_share_an_index():
    queries = ["closing issues", "probing sites", "waking someone"] * 100
    with ThreadPoolExecutor(4) as pool:
        ranked = list(pool.map(lambda query: INDEX.rank(query, 5), queries))
    assert ranked == [INDEX.rank(query, 5) for query in queries]


KEYS = st.sampled_from(["properties", "items", "anyOf", "enum", "description", "$defs"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=50)
@given(VALUES, VALUES)
def test_a_malformed_definition_is_still_found_by_its_name(description, schema):
    tool = {"name": "odd_one", "description": description, "inputSchema": schema}
    assert Ranker().index([tool]).rank("odd", 5) == ["odd_one"]


def test_without_the_extra_the_default_is_words_and_a_model_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert open_ranker(None, tmp_path).name == "words"
    with pytest.raises(GatewayError, match=r"pip install 'mcp-portcullis\[search\]'"):
        open_ranker("some/model", tmp_path)


def test_ranking_by_words_imports_nothing_of_the_extra():
    code = "import sys, gateway.search.ranker as r; r.open_ranker('none', ''); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gateway.search.words" in modules
    assert {"numpy", "onnxruntime", "tokenizers", "huggingface_hub"}.isdisjoint(modules)
