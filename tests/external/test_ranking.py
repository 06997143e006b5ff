"""Ranking with the real default model. Needs the `search` extra, and the hub for one download."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from benchmarks.selection import accuracy
from gateway.errors import GatewayError
from gateway.search.ranker import DEFAULT_MODEL, DEFAULT_REVISION, Ranker, open_ranker
from tests.support.world import eventually, tool

TOOLS = [
    {"name": "get_forecast", "description": "Returns the weather for a city."},
    {"name": "send_mail", "description": "Sends an email to one address."},
    {"name": "list_pods", "description": "Lists what runs in a Kubernetes cluster."},
    {"name": "bare"},
]
# It has no word in common with any tool.
RAIN = "will I need an umbrella tomorrow?"


@pytest.fixture(scope="module")
def ranker(tmp_path_factory):
    return open_ranker(None, tmp_path_factory.mktemp("embeddings"))


@pytest.fixture
def folder(ranker, tmp_path):
    """A copy of the default model."""
    from huggingface_hub import try_to_load_from_cache

    (tmp_path / "model/onnx").mkdir(parents=True)
    for file in ("tokenizer.json", "onnx/model.onnx"):
        source = try_to_load_from_cache(DEFAULT_MODEL, file, revision=DEFAULT_REVISION)
        shutil.copy(source, tmp_path / "model" / file)
    return tmp_path / "model"


@pytest.fixture
def empty_hub():
    heard = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            heard.append(self.path)
            self.send_error(404)

        do_GET = do_POST = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}, heard
        server.shutdown()


def opened_elsewhere(model, cache, environment):
    """The ranker's name, or the error, from a new process: the libraries read settings once."""
    code = f"""
from pathlib import Path
from gateway.search.ranker import GatewayError, open_ranker
try:
    print(open_ranker({model!r}, Path({str(cache)!r})).name)
except GatewayError as error:
    print(error)
"""
    inherited = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=inherited | environment, text=True).strip()


# The measured figures, rounded down. The aim for metatool's top-1 is 60, and it is not met.
@pytest.mark.parametrize(("name", "top1", "top5"), [("metatool", 58, 82), ("bfcl-live", 78, 95)])
def test_accuracy_with_embeddings_on_the_unseen_half(ranker, data, name, top1, top5):
    first, listed = accuracy(ranker, data, name, "unseen")
    assert first >= top1
    assert listed >= top5


@pytest.mark.parametrize(
    ("name", "top1", "top5"), [("metatool", 41.6, 61.7), ("bfcl-live", 59.7, 84.4)]
)
def test_words_beat_plain_stemmed_bm25_on_the_unseen_half(data, name, top1, top5):
    first, listed = accuracy(Ranker(), data, name, "unseen")
    assert first > top1
    assert listed > top5


def test_meaning_finds_what_words_cannot(ranker):
    assert ranker.name == f"words + {DEFAULT_MODEL}"
    assert ranker.index(TOOLS).rank(RAIN, 1) == ["get_forecast"]
    assert Ranker().index(TOOLS).rank(RAIN, 1) == []


def test_a_stop_does_not_wait_for_the_first_index(ranker, world):
    tools = [tool(f"tool_{n}", f"Reads page {n} of the wiki. " * 9) for n in range(1000)]
    app = {"tools": {"one": ["*"]}, "search": True}
    world.start({"one": world.scripted(tools=tools).entry()}, {"main": app})
    embedded = world.state / "cache" / "embeddings"
    eventually(lambda: '"serving"' in world.log() and embedded.exists(), 60)
    world.stop()
    assert len(list(embedded.iterdir())) < len(tools)


def test_among_limits_the_answer(ranker):
    assert ranker.index(TOOLS).rank(RAIN, 5, among={"bare"}) == ["bare"]


@pytest.mark.parametrize("size", [0, 1, 2])
def test_the_smallest_catalogues(ranker, size):
    assert ranker.index(TOOLS[:size]).rank(RAIN, 5) == [each["name"] for each in TOOLS[:size]]


@pytest.mark.parametrize(
    "text", ["\ud800", "\0", "[SEP] [PAD]", ", . ", "天" * 10**5, "x" * 10**5], ids=range(6)
)
def test_any_text_can_be_a_query_or_a_description(ranker, text):
    index = ranker.index([*TOOLS, {"name": "odd", "description": text}])
    assert len(index.rank(text, 9)) == len(TOOLS) + 1
    assert index.rank(RAIN, 1) == ["get_forecast"]


def test_neither_threads_nor_the_catalogues_order_change_a_ranking(ranker):
    queries = [RAIN, "write to my boss", "which containers are up?"] * 10
    index, backwards = ranker.index(TOOLS), ranker.index(TOOLS[::-1])
    with ThreadPoolExecutor(4) as pool:
        ranked = list(pool.map(lambda query: index.rank(query, 5), queries))
    assert ranked == [backwards.rank(query, 5) for query in queries]


def test_the_cache_is_by_text_and_by_the_models_content(folder, tmp_path):
    cache = tmp_path / "cache"

    def entries_after(tools):
        assert open_ranker(str(folder), cache).index(tools).rank(RAIN, 1) == ["get_forecast"]
        return {(entry.name, entry.stat().st_mtime_ns) for entry in cache.iterdir()}

    first = entries_after(TOOLS)
    assert len(first) == len(TOOLS)
    assert entries_after(TOOLS) == first
    assert len(entries_after([*TOOLS[:-1], {"name": "bare", "description": "New."}]) - first) == 1
    with (folder / "tokenizer.json").open("a") as file:
        file.write("\n")
    assert len(entries_after(TOOLS) - first) == 1 + len(TOOLS)


@pytest.mark.parametrize("file", ["tokenizer.json", "onnx/model.onnx"])
@pytest.mark.parametrize("is_missing", [True, False])
def test_a_broken_folder_is_an_error_with_the_cure(folder, tmp_path, file, is_missing):
    (folder / file).unlink()
    if not is_missing:
        (folder / file).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(GatewayError, match=r"cannot be loaded: .+ or to `none`"):
        open_ranker(str(folder), tmp_path)


def test_only_a_hub_model_that_is_not_on_disk_asks_the_hub(ranker, empty_hub, tmp_path):
    from huggingface_hub.constants import HF_HUB_CACHE

    environment, heard = empty_hub
    environment["HF_HUB_CACHE"] = HF_HUB_CACHE
    assert opened_elsewhere(None, tmp_path, environment) == ranker.name
    assert "cannot be loaded" in opened_elsewhere("./mistyped", tmp_path, environment)
    assert heard == []
    assert "`no/such@v1` cannot be loaded" in opened_elsewhere("no/such@v1", tmp_path, environment)
    assert set(heard) == {"/no/such/resolve/v1/tokenizer.json"}


def test_the_runtime_keeps_no_telemetry(folder, tmp_path):
    """With telemetry on, onnxruntime writes a device id and a queue of events under the home."""
    home = tmp_path / "home"
    home.mkdir()
    environment = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    assert opened_elsewhere(str(folder), tmp_path, environment) == f"words + {folder}"
    assert list(home.iterdir()) == []
