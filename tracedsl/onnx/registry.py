"""The table of ONNX's operators, which `operators` fills, and the errors for models that fall outside it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from onnx import TensorProto, helper

from ..errors import TraceError
from ..graph.types import NAMES

F = TypeVar("F", bound=Callable[..., Any])
OLDEST_OPSET = 11
DTYPES: dict[int, np.dtype] = {
    helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in NAMES if dtype.kind in "biufc"
}


class InvalidModel(ValueError):
    """The file is not an ONNX model, or the model breaks the specification."""

    __module__ = "tracedsl.onnx"


class UnsupportedModel(TraceError):
    """The model is valid, but uses operators or types that cannot be compiled. The message lists them."""

    __module__ = "tracedsl.onnx"


@dataclass(frozen=True)
class Operator:
    """`run` takes a node's inputs by position, None for an omitted one, and its attributes by name.

    It is also given `version`, the opset that defined the operator, and the number of `outputs`, if it names them.
    With `**options` it passes attributes on to another function.
    """

    run: Callable[..., Any]
    widens: bool  # Whether f16 is computed in f32, and rounded once at the end.
    choices: Mapping[str, Collection[Any]]  # The values that each of these attributes may have.

    @functools.cached_property
    def parameters(self) -> Collection[str]:
        return inspect.signature(self.run).parameters

    def takes(self, attribute: str) -> bool:
        return attribute in self.parameters or "options" in self.parameters


OPERATORS: dict[str, Operator] = {}
# The standard defines these by other operators, all of which are in the table.
EXPANDED = {"AffineGrid", "Attention", "BlackmanWindow", "CausalConvWithState", "CenterCropPad"}
EXPANDED |= {"DynamicQuantizeLinear", "GeGLU", "GroupedMatMul", "GroupNormalization", "HammingWindow", "HannWindow"}
EXPANDED |= {"LinearAttention", "LogCumSumExp", "NegativeLogLikelihoodLoss", "Pack", "RotaryEmbedding"}
EXPANDED |= {"SoftmaxCrossEntropyLoss", "SwiGLU", "Unpack"}


def operator(name: str, widens: bool = False, **choices: Collection[Any]) -> Callable[[F], F]:
    def register(run: F) -> F:
        OPERATORS[name] = Operator(run, widens, choices)
        return run

    return register


def type_name(code: int) -> str:
    return TensorProto.DataType.Name(code).lower() if code in TensorProto.DataType.values() else f"number {code}"


def dtype_of(code: int) -> np.dtype:
    if code not in DTYPES:
        raise UnsupportedModel(f"The element type {type_name(code)} cannot be compiled. Convert the model to float.")
    return DTYPES[code]
