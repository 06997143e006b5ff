#!/bin/sh
# Install the conformance suite and the real clients. Does nothing for parts that are up to date.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
uv=$root/.venv/bin/uv
[ -x "$uv" ] || uv=uv

# Each stamp is written last, so an interrupted install starts again.
stamp=$here/node_modules/.installed-lock.json
if ! cmp -s "$here/package-lock.json" "$stamp"; then
    (cd "$here" && npm ci --ignore-scripts --no-audit --no-fund)
    cp "$here/package-lock.json" "$stamp"
fi

# The Python clients need different versions of `mcp`, so each has its own environment.
environment() {
    venv=$root/.cache/clients/$1
    shift
    if [ -x "$venv/bin/python" ] && [ "$(cat "$venv/.installed" 2>/dev/null)" = "$*" ]; then
        return
    fi
    "$uv" venv --quiet --no-project --clear "$venv"
    "$uv" pip install --quiet --compile-bytecode --python "$venv/bin/python" "$@"
    echo "$*" >"$venv/.installed"
}

environment mcp-1 mcp==1.30.0
environment openai-agents openai-agents==0.30.0 mcp==2.4.1
environment langchain langchain-mcp-adapters==0.3.2 mcp==1.30.0

# `eval` is tested against a real model: llama.cpp serves a small one, at 8 bits for speed.
model=$root/.cache/model
llama=llama.cpp=9222=cpu*
wanted="$llama $(cksum <"$here/model/fetch.py")"
if [ "$(cat "$model/.installed" 2>/dev/null)" != "$wanted" ]; then
    rm -rf "$model"
    micromamba create -q -y -p "$model/llama" -c conda-forge "$llama"
    "$uv" run --quiet --no-project --isolated --with gguf==0.19.0 --with huggingface-hub==2.9.0 \
        --with ml-dtypes==0.7.0 --with safetensors==0.8.0 \
        python "$here/model/fetch.py" "$model/whole.gguf"
    "$model/llama/bin/llama-quantize" "$model/whole.gguf" "$model/model.gguf" Q8_0 \
        >"$model/quantize.log" 2>&1 || { cat "$model/quantize.log" >&2; exit 1; }
    rm "$model/whole.gguf"
    echo "$wanted" >"$model/.installed"
fi
