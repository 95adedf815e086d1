"""`load`: a model as a compiled function, whose parameters and signature are those of the model's inputs."""

from __future__ import annotations

import functools
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy
from onnx import TensorShapeProto, ValueInfoProto

from ..errors import PACKAGE
from ..function import Function
from ..graph.signature import Declared, Expression, Signature
from ..graph.sizes import Size, Symbol
from .graphs import Graph, initializers, opset_of
from .reading import ModelLike, read
from .registry import DTYPES, OLDEST_OPSET, InvalidModel
from .values import Tensor, brought_in, lifted, np


def load(path_or_model: ModelLike) -> Function[..., tuple[numpy.ndarray, ...]]:
    """Compiles an ONNX model, given as a path, bytes or an `onnx.ModelProto`, on its first call.

    The function takes the graph's inputs by position or by name, and returns a tuple of its outputs. An input with an
    initializer is optional and comes last. `input_names` and `output_names` list them. Raises `InvalidModel`, or
    `UnsupportedModel` with all that cannot be compiled.
    """
    model = read(path_or_model)
    try:
        weights = initializers(model.graph)
        # Before IR version 4 every weight had to be listed as an input.
        inputs = [x for x in model.graph.input if x.name not in weights or model.ir_version >= 4]
        inputs.sort(key=lambda x: x.name in weights)
        names, outputs = [x.name for x in inputs], [x.name for x in model.graph.output]
        defaults = {name: weights.pop(name) for name in names if name in weights}
        graph = Graph(names, model.graph.node, outputs, opset_of(model) or OLDEST_OPSET, weights, {})
    except ValueError as error:
        raise InvalidModel(f"The model has a tensor that cannot be read: {error}") from None
    function = _with_parameters(functools.partial(_run, graph, defaults), _identifiers(names))
    function.__defaults__ = tuple(defaults.values())
    function.__name__ = function.__qualname__ = _identifiers([model.graph.name])[0]
    compiled: Any = Function(function, _signature(inputs))
    compiled._parameters.call_by(names)
    compiled.input_names, compiled.output_names = tuple(names), tuple(outputs)
    return compiled


def _run(graph: Graph, defaults: Mapping[str, numpy.ndarray], *inputs: Tensor) -> tuple[Tensor, ...]:
    given = (brought_in(x, defaults.get(name)) for name, x in zip(graph.inputs, inputs))
    # An output is the caller's to change, so it is never a weight, an input or a view of one.
    return tuple(np.array(lifted(x), order="C") for x in graph({}, *given))


def _identifiers(names: Sequence[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        word = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
        word = word if word.isidentifier() and not keyword.iskeyword(word) and word != "self" else f"input_{word}"
        while word in found:
            word += "_"
        found.append(word)
    return found


def _with_parameters(run: Callable[..., Any], parameters: Sequence[str]) -> Any:
    # The function belongs to this module, so the tracer runs it as it is and guards nothing that it reads.
    namespace: dict[str, Any] = {"__name__": __name__, "_run": run}
    listed = ", ".join(parameters)
    exec(compile(f"def model({listed}): return _run({listed})", f"{PACKAGE}<ONNX model>", "exec"), namespace)
    return namespace["model"]


def _signature(inputs: Sequence[ValueInfoProto]) -> Signature:
    symbol = functools.cache(Symbol)

    def axis(dim: TensorShapeProto.Dimension) -> Expression | None:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return Expression(Size.of(dim.dim_value), str(dim.dim_value), ())
        name = dim.dim_param
        # Exporters also write "?", "None" and formulas here, which promise nothing about other axes.
        is_name = name.isidentifier() and not keyword.iskeyword(name)
        return Expression(symbol(name).size, name, (symbol(name),)) if is_name else None

    if untyped := [x.name for x in inputs if x.type.tensor_type.elem_type not in DTYPES]:
        raise InvalidModel(f"The model gives no element type for its input {untyped[0]!r}")
    types = (x.type.tensor_type for x in inputs)
    return Signature(tuple(Declared(DTYPES[x.elem_type], tuple(map(axis, x.shape.dim))) for x in types), None, ())
