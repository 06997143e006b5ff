"""Downloads a small instruct model, and writes it to the path given as GGUF, for llama-server.

llama.cpp's own converter needs PyTorch, which is ten times the size of the model.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import ml_dtypes  # noqa: F401  Teaches numpy the bfloat16 in which the weights are kept.
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"


def add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer, config, tokenizer):
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, config, weights):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in weights.items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # The hub's layout rotates a head's two halves, and llama.cpp's rotates neighbours.
            halves = tensor.reshape(-1, 2, head // 2, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        precision = "float16" if tensor.ndim > 1 else "float32"
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), tensor.astype(precision))


with TemporaryDirectory() as name:
    folder, files = Path(name), ["config.json", "tokenizer.json", "model.safetensors"]
    snapshot_download(MODEL, revision=REVISION, allow_patterns=files, local_dir=folder)
    config, tokenizer = (json.loads((folder / file).read_bytes()) for file in files[:2])
    writer = gguf.GGUFWriter(sys.argv[1], "llama")
    add_shape(writer, config)
    add_vocabulary(writer, config, tokenizer)
    add_weights(writer, config, load_file(folder / "model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
