"""Runs ONNX's own node tests on plain numeric tensors: `python -m tools.onnx_node_tests [pattern]`.

Prints each test that does not pass, and the counts. Exits with 1 if any is wrong.
"""

from __future__ import annotations

import argparse
import copy
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

import tracedsl as td
from tracedsl.onnx import Backend
from tracedsl.onnx.registry import DTYPES

MODES = ("as given", "dynamic", "undecorated")


def model_of(case: Any) -> onnx.ModelProto:
    return case.model or onnx.load(Path(case.model_dir) / "model.onnx")


def plain_cases() -> list[Any]:
    """The tests whose inputs and outputs are all tensors with one of NumPy's dtypes."""
    with warnings.catch_warnings(action="ignore"):
        cases = sorted(load_model_tests(kind="node"), key=lambda case: case.name)
    graphs = (model_of(case).graph for case in cases)
    return [
        case
        for case, graph in zip(cases, graphs)
        if all(value.type.tensor_type.elem_type in DTYPES for value in (*graph.input, *graph.output))
    ]


def data_sets(case: Any) -> list[list[list[np.ndarray]]]:
    """The inputs and outputs of each run. Older versions of `onnx` keep them in files."""
    stored = case.data_sets or [
        [[onnx.load_tensor(path) for path in sorted(folder.glob(f"{side}_*.pb"))] for side in ("input", "output")]
        for folder in sorted(Path(case.model_dir).glob("test_data_set_*"))
    ]
    return [
        [[onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in side] for side in sides]
        for sides in stored
    ]


def _with_dynamic_sizes(model: onnx.ModelProto) -> onnx.ModelProto:
    model = copy.deepcopy(model)
    for dim in (dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim):
        dim.Clear()
    return model


def _compare(case: Any, actual: Sequence[Any], expected: Sequence[Any]) -> None:
    for found, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(found, np.asarray(wanted), case.rtol, case.atol, strict=True)


def run_case(case: Any, mode: str = "as given") -> str:
    """Compares as ONNX's runner does, and raises `td.TraceError` if the test is refused.

    Returns "passed", or "disputed" if the test expects what its own graph does not compute: ONNX's reference
    evaluator fails it too, with the result that we get.
    """
    model, verdict = model_of(case), "passed"
    prepared = Backend.prepare(_with_dynamic_sizes(model) if mode == "dynamic" else model)
    for inputs, expected in data_sets(case):
        with warnings.catch_warnings(action="error", category=td.FallbackWarning):
            actual = prepared.function.__wrapped__(*inputs) if mode == "undecorated" else prepared.run(inputs)
        try:
            _compare(case, actual, expected)
        except AssertionError:
            reference = ReferenceEvaluator(model).run(None, dict(zip(prepared.function.input_names, inputs)))
            try:
                _compare(case, reference, expected)
            except AssertionError:
                _compare(case, actual, reference)
                verdict = "disputed"
            else:
                raise
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the tests' names")
    parser.add_argument("--mode", choices=MODES, default=MODES[0], help="dynamic leaves every input's sizes open")
    options = parser.parse_args()
    counts = dict.fromkeys(("passed", "refused", "disputed", "wrong"), 0)
    for case in (case for case in plain_cases() if re.search(options.pattern, case.name)):
        try:
            verdict, words = run_case(case, options.mode), []
        except Exception as error:
            verdict = "refused" if isinstance(error, td.TraceError) else "wrong"
            words = [f"{type(error).__name__}:", *str(error).split(), *getattr(error, "__notes__", ())]
        counts[verdict] += 1
        if verdict != "passed":
            print(verdict, case.name, " ".join(words)[:300], flush=True)
    print(f"onnx {onnx.__version__}: " + ", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
