"""From a path, bytes or a protobuf to a model that is valid and has only what can be compiled."""

from __future__ import annotations

import os
from collections.abc import Iterator

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, checker, defs

from .graphs import attribute_value, opset_of, schema_of
from .registry import DTYPES, EXPANDED, OLDEST_OPSET, OPERATORS, InvalidModel, UnsupportedModel, type_name

ModelLike = ModelProto | bytes | str | os.PathLike[str]
_TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "output_datatype", "output_type", "precision", "softmax_precision"}


def read(source: ModelLike) -> ModelProto:
    if not isinstance(source, ModelProto | bytes | str | os.PathLike):
        raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")
    name = "The model" if isinstance(source, ModelProto | bytes) else repr(os.fspath(source))
    try:
        if isinstance(source, ModelProto | bytes):
            model = source if isinstance(source, ModelProto) else ModelProto.FromString(source)
        else:
            model = onnx.load(source, format="protobuf")
        if not model.HasField("graph"):
            raise ValueError("it has no graph")
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        # The checker would stop at the first operator that it does not know.
        if problems := sorted(set(_unsupported(model.graph, opset_of(model)))):
            raise UnsupportedModel(f"{name} cannot be compiled, because it uses:\n  " + "\n  ".join(problems))
        checker.check_model(source if isinstance(source, str | os.PathLike) else model)
    except (DecodeError, checker.ValidationError, ValueError, RuntimeError) as error:
        raise InvalidModel(f"{name} is not a valid ONNX model: {error}") from None
    return model


def _unsupported(graph: GraphProto, opset: int | None) -> Iterator[str]:
    for value in (*graph.input, *graph.output, *graph.value_info):
        yield from _unsupported_kind(value)
    for tensor in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)):
        yield from _unsupported_type(tensor.data_type)
    for node in graph.node:
        yield from _unsupported_operator(node, opset)
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from _unsupported(attribute.g, opset)
            elif attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
                yield from _unsupported_type(attribute.t.data_type or attribute.sparse_tensor.values.data_type)
            elif attribute.name in _TYPE_ATTRIBUTES or attribute.name == "stash_type":
                yield from _unsupported_type(attribute.i)


def _unsupported_kind(value: ValueInfoProto) -> Iterator[str]:
    kind = value.type.WhichOneof("value")
    if kind not in ("tensor_type", None):
        yield f"the type {kind.removesuffix('_type')}"
    yield from _unsupported_type(value.type.tensor_type.elem_type)


def _unsupported_type(code: int) -> Iterator[str]:
    if code and code not in DTYPES:
        yield f"the type {type_name(code)}"


def _unsupported_operator(node: NodeProto, opset: int | None) -> Iterator[str]:
    kind = node.op_type
    if node.domain not in ("", "ai.onnx") or not (kind in OPERATORS or kind in EXPANDED):
        yield f"the operator {node.domain}{'.' * bool(node.domain)}{kind}"
    elif opset is not None and opset > defs.onnx_opset_version():
        yield f"opset {opset}, which needs a newer `onnx` package"
    elif opset is not None and defs.has(kind, opset):
        # An older model is fine as long as its operators mean what they do in the oldest supported opset.
        if opset < OLDEST_OPSET and schema_of(kind, opset).since_version < schema_of(kind, OLDEST_OPSET).since_version:
            yield f"the operator {kind} of opset {opset} (`onnx.version_converter` updates a model to {OLDEST_OPSET})"
        elif operator := OPERATORS.get(kind):
            for attribute in (x for x in node.attribute if x.name in schema_of(kind, opset).attributes):
                allowed = operator.choices.get(attribute.name)
                if not operator.takes(attribute.name):
                    yield f"the operator {kind} with {attribute.name}"
                elif allowed is not None:
                    value = attribute_value(attribute)
                    items = value if isinstance(value, list) else [value]
                    yield from (f"the operator {kind} with {attribute.name}={x!r}" for x in items if x not in allowed)
