"""Runs a graph's operators in order, which on traced values traces it. Nodes on constants alone run once, at load."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, SparseTensorProto, defs, helper, numpy_helper

from ..graph.nodes import SourceLine
from ..graph.types import F16, F32, NAMES
from ..trace.context import ACTIVE, NeedsUnrolling
from . import operators  # noqa: F401  # Fills the table.
from .registry import OPERATORS, InvalidModel, UnsupportedModel
from .values import Tensor, converted, fix_inputs_behind, frozen, is_traced, lifted, settled, untraced

Scope = MutableMapping[str, Tensor]
Attributes = Mapping[str, AttributeProto]
schema_of = functools.cache(defs.get_schema)


def opset_of(holder: Any) -> int | None:
    """The version of the standard operators that a model or a function imports."""
    return next((entry.version for entry in holder.opset_import if entry.domain in ("", "ai.onnx")), None)


def _dense(sparse: SparseTensorProto) -> np.ndarray:
    values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
    return frozen(dense)


def initializers(graph: GraphProto) -> dict[str, np.ndarray]:
    dense = {tensor.name: frozen(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    return dense | {sparse.values.name: _dense(sparse) for sparse in graph.sparse_initializer}


def attribute_value(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    match attribute.type:
        case AttributeProto.TENSOR:
            return frozen(numpy_helper.to_array(value))
        case AttributeProto.SPARSE_TENSOR:
            return _dense(value)
        case AttributeProto.STRING:
            return value.decode(errors="replace")
        case AttributeProto.STRINGS:
            return [item.decode(errors="replace") for item in value]
    return value


@functools.cache
def _defaults(kind: str, opset: int) -> Attributes:
    declared = schema_of(kind, opset).attributes.items()
    return {name: attribute.default_value for name, attribute in declared if attribute.default_value.type}


@functools.cache
def _input_types(kind: str, opset: int) -> list[str | None]:
    """The type variable of each input. The last one may repeat."""
    return [formal.type_str if formal.is_homogeneous else None for formal in schema_of(kind, opset).inputs]


class Step:
    """One node. It keeps no part of the model's protobuf, any of which would keep all the weights' bytes alive."""

    def __init__(self, node: NodeProto, number: int, opset: int, known: Scope, outer: Attributes) -> None:
        self.kind, self.opset, self.inputs, self.outputs = node.op_type, opset, list(node.input), list(node.output)
        self.label = f"the {self.kind} node {node.name or next(iter(self.outputs), '')!r}"
        self.place = SourceLine(f"<{self.kind}>", number, self.label)
        given = {x.name: outer.get(x.ref_attr_name) if x.ref_attr_name else x for x in node.attribute}
        attributes = {**_defaults(self.kind, opset), **{name: x for name, x in given.items() if x is not None}}
        self.bodies = {name: Graph.of(x.g, opset, known, outer) for name, x in attributes.items() if x.HasField("g")}
        self.operator = OPERATORS.get(self.kind)
        if self.operator:
            context = {"version": schema_of(self.kind, opset).since_version, "outputs": len(self.outputs)}
            self.keywords = {name: attribute_value(x) for name, x in attributes.items() if name not in self.bodies}
            self.keywords |= {name: value for name, value in context.items() if name in self.operator.parameters}
        else:
            self.node = helper.make_node(self.kind, self.inputs, self.outputs)
            for name, attribute in attributes.items():
                self.node.attribute.append(attribute)
                self.node.attribute[-1].name = name
            self.expansions: dict[tuple[bytes, ...], Graph] = {}

    def __call__(self, scope: Scope) -> dict[str, Tensor]:
        inputs: list[Tensor] = [scope[name] if name else None for name in self.inputs]
        results: Sequence[Tensor]
        with self._blamed(inputs):
            self._check_types(inputs)
            if self.operator is None:
                results = self._expansion(inputs)({}, *inputs)
            elif self.bodies or any(map(is_traced, inputs)) or ACTIVE.get() is None:
                results = self._run([lifted(x) for x in inputs], scope)
            else:
                results = [frozen(x) for x in untraced(self._run, inputs, scope)]
        if any(self.outputs[len(results) :]):
            raise UnsupportedModel(f"Only the first {len(results)} outputs of {self.label} can be computed.")
        return {name: settled(result) for name, result in zip(self.outputs, results) if name}

    @contextlib.contextmanager
    def _blamed(self, inputs: Sequence[Tensor]) -> Iterator[None]:
        """Names this node in errors and in the printed stages."""
        trace = ACTIVE.get()
        outer = trace.place if trace else None
        try:
            if trace:
                trace.place = self.place
            yield
        except NeedsUnrolling as error:
            fix_inputs_behind(*(size for x in inputs if is_traced(x) for size in x.dims))
            raise UnsupportedModel(f"In {self.label}: {error}") from None
        except Exception as error:
            error.add_note(f"  in {self.label}")
            raise
        finally:
            if trace:
                trace.place = outer

    def _check_types(self, inputs: Sequence[Tensor]) -> None:
        """NumPy would promote operands that ONNX wants alike."""
        variables, bound = _input_types(self.kind, self.opset), dict[str, np.dtype]()
        for position, x in enumerate(inputs):
            variable = variables[min(position, len(variables) - 1)]
            if x is not None and variable and bound.setdefault(variable, x.dtype) != x.dtype:
                raise InvalidModel(f"{self.kind} is given both {NAMES[bound[variable]]} and {NAMES[x.dtype]}")

    def _run(self, inputs: Sequence[Tensor], scope: Scope) -> Sequence[Tensor]:
        assert self.operator
        narrow = self.operator.widens and inputs[0].dtype == F16
        if narrow:
            inputs = [x if x is None or x.dtype != F16 else x.astype(F32) for x in inputs]
        bodies = {name: functools.partial(body, scope) for name, body in self.bodies.items()}
        with np.errstate(all="ignore"):
            result = self.operator.run(*inputs, **self.keywords, **bodies)
            results = result if type(result) in (list, tuple) else [result]
            return [converted(x, F16) if narrow and x.dtype == F32 else x for x in results]

    def _expansion(self, inputs: Sequence[Tensor], with_sizes: bool = False) -> Graph:
        """The standard's definition of the operator, which may depend on the types of its inputs."""
        types = tuple(b"" if x is None else _type_of(x, with_sizes) for x in inputs)
        if types not in self.expansions:
            schema = schema_of(self.kind, self.opset)
            dependent = schema.context_dependent_function_opset_versions  # type: ignore[attr-defined]
            versions = [*dependent, *schema.function_opset_versions]  # type: ignore[attr-defined]
            version = max((version for version in versions if version <= self.opset), default=min(versions))
            if version in dependent:
                node = self.node.SerializeToString()
                text = schema.get_context_dependent_function_with_opset_version(version, node, list(types))  # type: ignore[attr-defined]
            else:
                text = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
            body = FunctionProto.FromString(text)
            if not body.node and not with_sizes:
                return self._expansion(inputs, with_sizes=True)
            if not body.node:
                raise InvalidModel(f"{self.kind} is not defined for these attributes and inputs")
            outputs = [inner if outer else "" for inner, outer in zip(body.output, self.outputs)]
            attributes = {attribute.name: attribute for attribute in self.node.attribute}
            self.expansions[types] = Graph(body.input, body.node, outputs, opset_of(body) or version, {}, attributes)
        return self.expansions[types]


def _type_of(x: Tensor, with_sizes: bool) -> bytes:
    """The tensor's type. Asking for its dynamic sizes too ties the trace to their values."""
    shape = [int(size) if with_sizes or type(size) is int else None for size in x.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), shape).SerializeToString()


class Graph:
    """A model's graph, a subgraph or the body of a function. `known` holds the constants that it can see."""

    def __init__(
        self,
        inputs: Sequence[str],
        nodes: Sequence[NodeProto],
        outputs: Sequence[str],
        opset: int,
        known: Scope,
        attributes: Attributes,
    ) -> None:
        self.inputs, self.outputs, self.steps = list(inputs), list(outputs), list[Step]()
        for number, node in enumerate(nodes, 1):
            step = Step(node, number, opset, known, attributes)
            if not step.bodies and all(name in known for name in step.inputs if name):
                # A node that fails may be in a branch that is never taken, so it fails when it is reached.
                with contextlib.suppress(ValueError, IndexError, TypeError):
                    known.update({name: frozen(x) for name, x in untraced(step, known).items()})
                    continue
            self.steps.append(step)
        self.constants = {name: known[name] for name in self._names_read() if name in known}

    @staticmethod
    def of(graph: GraphProto, opset: int, outer: Scope, attributes: Attributes) -> Graph:
        inputs, outputs = ([value.name for value in values] for values in (graph.input, graph.output))
        known = {name: x for name, x in {**outer, **initializers(graph)}.items() if name not in inputs}
        return Graph(inputs, graph.node, outputs, opset, known, attributes)

    def _names_read(self) -> Iterator[str]:
        yield from self.outputs
        yield from (name for step in self.steps for name in step.inputs)

    def __call__(self, outer: Scope, *inputs: Tensor) -> list[Tensor]:
        given = {name: inputs[k] if k < len(inputs) else None for k, name in enumerate(self.inputs)}
        scope = collections.ChainMap(self.constants | given, outer)
        for step in self.steps:
            scope.update(step(scope))
        return [scope[name] if name else None for name in self.outputs]
