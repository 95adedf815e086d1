"""Times an ONNX model against ONNX Runtime: `python benchmarks/onnx_models.py`. Downloads 90 MB on the first run."""

from __future__ import annotations

import functools
import importlib
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import duration, in_new_process, print_header, print_row, seconds_per_call
from huggingface_hub import hf_hub_download

MODEL = "Xenova/all-MiniLM-L6-v2"
SHAPES = [(1, 9), (3, 40), (8, 128)]
ROUNDS = 3


def tokens(batch: int, length: int) -> dict[str, np.ndarray]:
    ids = np.random.default_rng(0).integers(0, 30_000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def with_onnxruntime(module: Any, path: str) -> Callable[..., Any]:
    options = module.SessionOptions()
    # It would otherwise count the machine's cores, not those that this process may use.
    options.intra_op_num_threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    session = module.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda **inputs: session.run(None, inputs)


LOADERS = {"tracedsl.onnx": lambda module, path: module.load(path), "onnxruntime": with_onnxruntime}


def measure(runtime: str, path: str) -> tuple[list[float], list[np.ndarray]]:
    """The time from loading to the first result and that of a call at each shape, and the result at each shape."""
    module, start = importlib.import_module(runtime), time.perf_counter()
    model = LOADERS[runtime](module, path)
    model(**tokens(*SHAPES[0]))
    first = time.perf_counter() - start
    calls = [functools.partial(model, **tokens(*shape)) for shape in SHAPES]
    results = [call()[0] for call in calls]
    return [first, *(seconds_per_call(call, budget=1.0) for call in calls)], results


def main() -> None:
    path = hf_hub_download(MODEL, "onnx/model.onnx")
    rounds = [[in_new_process(measure, runtime, path) for runtime in LOADERS] for _ in range(ROUNDS)]
    for (_, ours), (_, theirs) in rounds:
        for found, expected in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4, strict=True)
    best = np.min([[times for times, _ in both] for both in rounds], axis=0)
    print_header(MODEL, "tracedsl", "ONNX Runtime", "speed-up")
    for label, ours, theirs in zip(["load to first result", *(f"{b} × {n}" for b, n in SHAPES)], *best.tolist()):
        print_row([label, duration(ours), duration(theirs), theirs / ours])


if __name__ == "__main__":
    main()
