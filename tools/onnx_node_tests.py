"""Runs ONNX's own node tests on plain numeric tensors: `python -m tools.onnx_node_tests [pattern]`.

Prints each test that is refused or wrong, and the counts. Exits with 1 if any is wrong.
"""

from __future__ import annotations

import argparse
import collections
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import tracedsl as td
from tracedsl.onnx import Backend
from tracedsl.onnx.registry import DTYPES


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


def run_case(case: Any, undecorated: bool = False) -> None:
    """Compares as ONNX's runner does. Raises `td.TraceError` for a test that is refused."""
    prepared = Backend.prepare(model_of(case))
    for inputs, expected in data_sets(case):
        with warnings.catch_warnings(action="error", category=td.FallbackWarning):
            actual = prepared.function.__wrapped__(*inputs) if undecorated else prepared.run(inputs)
        for found, wanted in zip(actual, expected, strict=True):
            np.testing.assert_allclose(found, np.asarray(wanted), case.rtol, case.atol, strict=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the tests' names")
    parser.add_argument("--undecorated", action="store_true", help="run the operators on NumPy, as constants are")
    options = parser.parse_args()
    counts = collections.Counter({"passed": 0, "refused": 0, "wrong": 0})
    for case in (case for case in plain_cases() if re.search(options.pattern, case.name)):
        try:
            run_case(case, options.undecorated)
            counts["passed"] += 1
        except Exception as error:
            verdict = "refused" if isinstance(error, td.TraceError) else "wrong"
            counts[verdict] += 1
            text = " ".join([type(error).__name__, *str(error).split(), *getattr(error, "__notes__", ())])
            print(f"{verdict} {case.name}: {text[:300]}", flush=True)
    print(f"onnx {onnx.__version__}: " + ", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
