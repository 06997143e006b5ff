"""Ranking by meaning. Everything here needs the `search` extra."""

import os

# The libraries read these as they are imported. onnxruntime reports to its maker by default.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# A query runs beside live calls, and must not take their cores.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
