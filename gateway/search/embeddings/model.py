"""A sentence encoder: an ONNX graph and a tokenizer. Both are data, so a model brings no code."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from gateway.errors import GatewayError
from gateway.text import visible

Vectors: TypeAlias = NDArray[np.float32]

_FILES = ("tokenizer.json", "onnx/model.onnx")
_MOST_TOKENS = 128
_ONLY_FATAL = 4


class Model:
    def __init__(self, tokenizer: Path, graph: Path) -> None:
        self.fingerprint = _digest(tokenizer) + _digest(graph)
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        options = onnxruntime.SessionOptions()
        # With one thread there is no pool to spin: the caller's thread works, without the GIL.
        options.intra_op_num_threads = 1
        options.log_severity_level = _ONLY_FATAL
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]
        # A graph of another kind fails here, and not on somebody's query.
        trial = self.tokens("word " * _MOST_TOKENS)
        if trial.shape[:-1] != (_MOST_TOKENS,):
            raise ValueError("its first output is not a vector for each token")
        self.width: int = trial.shape[1]

    def tokens(self, text: str) -> Vectors:
        """A vector for each token, in the context of the others. Their mean is the text's."""
        encoding = self._tokenizer.encode(
            # JSON can carry half a surrogate pair, which the tokenizer refuses.
            text.encode(errors="replace").decode(),
            encode_special_tokens=True,
            padding=None,
            truncation=Truncation(max_length=_MOST_TOKENS),
        )
        ids = np.array([encoding.ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        outputs = self._session.run(None, {name: inputs[name] for name in self._inputs})
        vectors: Vectors = np.asarray(outputs[0][0], np.float32)
        return vectors


def load(model: str) -> Model:
    """From a folder, or from the hub as `name` or `name@revision`."""
    try:
        return Model(*(_locate(model, file) for file in _FILES))
    except Exception as error:  # onnxruntime's errors have no other base in common.
        cause = visible(str(error).strip().partition("\n")[0].rstrip("."))
        raise GatewayError(
            f"The search model `{visible(model)}` cannot be loaded: {cause}. Set `search_model` to "
            f"a hub model or a folder that has {' and '.join(_FILES)}, or to `none` to rank by "
            "words alone."
        ) from None


def _locate(model: str, file: str) -> Path:
    # The name of a mistyped folder is not sent to the hub.
    if model.startswith(("/", ".", "~")) or Path(model).is_dir():
        return Path(model, file).expanduser()
    name, _, revision = model.partition("@")
    # What is on disk wins, so a restart needs no network and brings no other weights.
    with suppress(FileNotFoundError):
        return Path(hf_hub_download(name, file, revision=revision or None, local_files_only=True))
    return Path(hf_hub_download(name, file, revision=revision or None))


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
