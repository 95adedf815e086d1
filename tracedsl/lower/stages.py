"""Walks a graph in program order, and gives each value that must be stored a buffer and a nest of its own.

Every other value is inlined into its readers. It stays *pending* until they have run, and is stored after all if
something is about to write what it reads.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph import nodes
from ..graph.nodes import AXES, Block, Graph, Input, Node, SourceLine, View, base_of
from ..graph.scalar_ops import SCALAR_OPS
from ..graph.sizes import ZERO, Size
from ..graph.types import I64, OBJECT, Shape
from .expressions import Index, applied, as_size, from_parts, loops_over, parts_of, through_views
from .fuse import reads_safely
from .nests import (
    LOOPS,
    Allocate,
    Apply,
    Axis,
    Buffer,
    Choose,
    Define,
    Element,
    Expression,
    Immediate,
    Invoke,
    Lookup,
    Move,
    Nest,
    Passed,
    Program,
    Reference,
    Repeat,
    Step,
    Store,
    dense_strides,
    elements_of,
    position,
    walk,
)
from .order import UNROLLED, memory_order, renumbered, split_loops, unroll_short
from .uses import Uses, is_affine, why_stored
from .variants import C_ORDER, Variant, layout_strides


def _is_short(node: Node) -> bool:
    """Whether a reduction is so short that it is written out as an expression."""
    if not isinstance(node, nodes.Reduce) or node.op == "count" or len(node.axes) > 1:
        return False
    return node.operands[0].shape[node.axes[0]].value in range(1, UNROLLED + 1)


class Stager:
    def __init__(self, graph: Graph, variant: Variant) -> None:
        self.uses, self.variant = Uses(graph), variant
        self.dense = {node for node in graph.inputs if variant.layouts.get(node, C_ORDER) == C_ORDER}
        self.buffers: dict[Node, Buffer] = {}
        self.steps: list[Step] = []
        self.pending: dict[Node, set[Buffer]] = {}  # With the buffers that each reads.
        self.weights: dict[Node, tuple[int, int]] = {}  # The cost and depth of each inlined node.
        self.takeable: set[Buffer] = set()  # Buffers of this block that a copy may take over.
        self.storages: list[Node] = []
        self.tables: dict[Node, Buffer] = {}  # What each search looks in.
        self._values: dict[tuple[Node, Index], Expression] = {}
        self._count = 0

    # Buffers

    def new_buffer(self, dtype: np.dtype, shape: Shape, order: tuple[int, ...] | None = None) -> Buffer:
        self._count += 1
        return Buffer(f"t{self._count}", dtype, shape, dense_strides(shape, order), "heap" if shape else "stack")

    def layout(self, node: Node, index: Index, value: Expression | None = None) -> tuple[int, ...]:
        """The axes of the node's buffer from outermost to innermost, as they lie in what its value reads."""
        if self.uses.of[node].c_order or len(index) < 2:
            return tuple(range(len(index)))
        is_free = isinstance(node, nodes.Copy) and node.any_order
        usual = self.variant.prevailing_order(len(index)) if is_free else range(len(index))
        loads = [x for x in walk(value) if isinstance(x, Element)] if value else []
        order = memory_order([symbol for axis in usual if (symbol := index[axis].symbol)], loads)
        places = (index.index(symbol.size) for symbol in order)
        return tuple(next(places) if x.symbol else k for k, x in enumerate(index))

    def given(self, node: Input, layout: int) -> Buffer:
        buffer = self.new_buffer(node.dtype, node.shape)
        buffer.name = node.name if node not in self.uses.owner else f"{node.name}_{buffer.name}".lstrip("_")
        if node.shape or node.by_reference or node.dtype == OBJECT:
            buffer.home, buffer.strides = "given", layout_strides(buffer.name, node.shape, layout)
        return self.register(node, buffer)

    def register(self, node: Node, buffer: Buffer) -> Buffer:
        self.buffers[node] = buffer
        if self.uses.of[node].changes or buffer.home == "given":
            for other in self.storages if self.uses.incoming else ():
                if self.uses.may_alias(node, other):
                    buffer.aliases.add(self.buffers[other])
                    self.buffers[other].aliases.add(buffer)
            self.storages.append(node)
        return buffer

    # Expressions

    def value(self, node: Node, index: Index) -> Expression:
        node, index = through_views(node, index)
        if (node, index) not in self._values:
            buffer = self.buffers.get(node)
            self._values[node, index] = (
                from_parts(node.dtype, elements_of(buffer, index)) if buffer else self._computed(node, index)
            )
        return self._values[node, index]

    def _computed(self, node: Node, index: Index) -> Expression:
        match node:
            case nodes.Constant():
                parts = [node.value.real, node.value.imag][: 1 + (node.dtype.kind == "c")]
                return from_parts(node.dtype, [Immediate(part.dtype, part[()]) for part in parts])
            case nodes.Index():
                return position(node.size.substitute(dict(zip(AXES, index))))
            case nodes.Map():
                return applied(node.dtype, node.op, tuple(self.value(operand, index) for operand in node.operands))
            case nodes.Gather():
                return self.value(node.operands[0], tuple(as_size(self.value(x, index)) for x in node.operands[1:]))
            case nodes.Search():
                first = elements_of(self.tables[node], (ZERO,))[0]
                return Lookup(I64, first, self.value(node.operands[1], index), node.right)
            case nodes.Reduce(axes=(axis,)):
                places = [
                    (*index[:axis], Size.of(k), *index[axis:]) for k in range(node.operands[0].shape[axis].value or 0)
                ]
                op = "add" if node.op == "dot" else node.op
                terms = [self.value(node.operands[0], place) for place in places]
                # A sum starts from +0.0, so it is never -0.0.
                terms += [Immediate(node.dtype, 0)] * (op == "add" and node.dtype.kind == "f")
                return functools.reduce(lambda a, b: Apply(node.dtype, op, (a, b)), terms)
        return self.value(node.operands[0], index)

    # Nests

    def emit(self, axes: list[Axis], folded: int, stores: list[Store]) -> None:
        """Adds a nest, with its loops in the order of its target and the folded ones in that of its loads."""
        nest = split_loops(Nest(axes, stores, folded))
        order, count = [axis.symbol for axis in nest.axes], len(nest.outputs)
        if stores[0].mode != "scatter":
            order = memory_order(order[:count], nest.targets()) + memory_order(order[count:], nest.loads())
        self.steps.append(unroll_short(renumbered(nest, order)))
        self._values = {}

    def stores(
        self, buffer: Buffer, index: Index, value: Expression, origin: SourceLine | None, **how: Any
    ) -> list[Store]:
        return [Store(*pair, origin=origin, **how) for pair in zip(elements_of(buffer, index), parts_of(value))]

    def stored(self, node: Node, reason: str) -> Buffer:
        """Computes the node into a new buffer, which is laid out as what it reads is."""
        axes, index = loops_over(node.shape)
        folds: list[Axis] = []
        how: dict[str, Any] = {}
        if isinstance(node, nodes.Reduce) and not _is_short(node) and node not in self.buffers:
            shape = node.operands[0].shape
            folds, along = loops_over(tuple(shape[axis] for axis in node.axes), len(axes))
            folds = folds or [Axis(LOOPS[len(axes)], Size.of(1))]
            outer, inner = iter(index), iter(along)
            value = self.value(
                node.operands[0], tuple(next(inner if k in node.axes else outer) for k in range(len(shape)))
            )
            how = {"mode": "fold", "op": node.op}
        elif isinstance(node, nodes.Scan) and node not in self.buffers:
            value = self.value(node.operands[0], index)
            folds = [axis for axis in axes if axis.symbol.size == index[node.axis]]
            how = {"mode": "scan", "op": node.op} if folds else {}
        else:
            value = self.value(node, index)
        buffer = self.new_buffer(node.dtype, node.shape, self.layout(node, index, value))
        buffer.reason = reason
        self.emit(
            [axis for axis in axes if axis not in folds] + folds,
            len(folds),
            self.stores(buffer, index, value, node.origin, **how),
        )
        return buffer

    def store(self, node: Node, reason: str) -> None:
        self.pending.pop(node, None)
        self.weights.pop(node, None)
        buffer = self.register(node, self.stored(node, reason))
        self.takeable |= {buffer} if not isinstance(node, nodes.Copy) else set()

    def flush(self, written: list[Buffer], place: int) -> None:
        """Stores the pending values that read any of these buffers and are needed after this place."""
        for node, read in list(self.pending.items()):
            if self.uses.of[node].last <= place:
                del self.pending[node]
            elif any(buffer.overlaps(other) for buffer in written for other in read):
                self.store(node, "what it reads is overwritten before its last use")

    def place_value(self, node: Node) -> None:
        """Inlines the node if computing it for each reader is cheaper than storing it."""
        use, bases = self.uses.of[node], list(dict.fromkeys(map(base_of, node.operands)))
        weights = [self.weights.get(base, (int(bool(base.shape)), 0)) for base in bases]
        own = SCALAR_OPS[node.op].cost if isinstance(node, nodes.Map) else 60 if isinstance(node, nodes.Search) else 4
        own = 0 if isinstance(node, nodes.Map) and node.op == "cast" and node.dtype == bases[0].dtype else own
        cost = (
            1
            if isinstance(node, nodes.Index)
            else own + sum(cost for cost, _ in weights) * (3 if _is_short(node) else 1)
        )
        depth = 1 + max((depth for _, depth in weights), default=0)
        read = set().union(
            *(
                self.pending.get(base) or [self.buffers[base]]
                for base in bases
                if base in self.buffers or self.pending.get(base)
            )
        )
        read |= {self.tables[node]} if node in self.tables else set()
        if reason := "it is a single number" if not node.shape else why_stored(use, cost, depth, bool(read)):
            return self.store(node, reason)
        self.pending[node], self.weights[node] = read, (cost, depth)
        return None

    def copy(self, node: nodes.Copy) -> None:
        use = self.uses.of[node]
        if not node.operands:
            order = self.layout(node, loops_over(node.shape)[1])
            buffer = self.register(node, self.new_buffer(node.dtype, node.shape, order))
            # Stack memory that is never set would be undefined to LLVM, which is worse than arbitrary.
            buffer.home = "heap"
            self.steps.append(Allocate(buffer))
            return None
        source = self.buffers.get(node.operands[0])
        is_free = not use.changes or self.uses.of[node.operands[0]].last <= self.uses.place[node]
        if source in self.takeable and is_free and (not use.c_order or source.strides == dense_strides(node.shape)):
            self.takeable.remove(source)
            self.register(node, source)
            return None
        return self.store(node, "it is written, returned or carried through a loop or branch")

    def write(self, node: nodes.Update | nodes.Scatter) -> None:
        target, source = node.operands[:2]
        buffer = self.buffers[base_of(target)]
        self.flush([buffer], self.uses.place[node])
        axes, index = loops_over(source.shape if isinstance(node, nodes.Scatter) else target.shape)

        def read(operand: Node) -> Expression:
            value = self.value(operand, index)
            loads = [x for x in walk(value) if isinstance(x, Element) and x.buffer.overlaps(buffer)]
            if loads and (
                isinstance(node, nodes.Scatter) or not all(reads_safely(x, buffer, written, axes) for x in loads)
            ):
                held = self.stored(operand, "it reads other elements of the array that it is written to")
                return from_parts(operand.dtype, elements_of(held, index if operand.shape else ()))
            return value

        written = through_views(target, index)[1] if isinstance(node, nodes.Update) else ()
        value, how = read(source), {}
        if isinstance(node, nodes.Scatter):
            written = through_views(target, tuple(as_size(read(operand)) for operand in node.operands[2:]))[1]
            how = {"mode": "scatter", "op": node.op}
        self.emit(axes, 0, self.stores(buffer, written, value, node.origin, **how))

    def concat(self, node: nodes.Concat) -> None:
        first = loops_over(node.operands[0].shape)[1]
        order = self.layout(node, first, self.value(node.operands[0], first))
        buffer, start = self.new_buffer(node.dtype, node.shape, order), ZERO
        buffer.reason = "it joins several arrays"
        for part in node.operands:
            axes, index = loops_over(part.shape)
            shifted = tuple(size + start if axis == node.axis else size for axis, size in enumerate(index))
            self.emit(axes, 0, self.stores(buffer, shifted, self.value(part, index), node.origin))
            start += part.shape[node.axis]
        self.takeable.add(self.register(node, buffer))

    def compress(self, node: nodes.Compress) -> None:
        values, mask, count = node.operands
        buffer, index = self.new_buffer(node.dtype, node.shape), (LOOPS[0].size,)
        buffer.reason = "a mask selects its elements"
        how = {"mode": "compress", "mask": self.value(mask, index), "counts": self.value(count, ())}
        self.emit(
            [Axis(LOOPS[0], mask.shape[0])],
            0,
            self.stores(buffer, (ZERO,), self.value(values, index), node.origin, **how),
        )
        self.takeable.add(self.register(node, buffer))

    # Steps on the caller

    def reference(self, node: Node, is_view: bool = True) -> Reference:
        """With `is_view`, strides are known to express the node. Otherwise a copy serves as well."""
        base, index = through_views(node, tuple(axis.size for axis in AXES[: len(node.shape)]))
        if node.dtype == OBJECT and isinstance(node, nodes.Constant):
            return Reference(Buffer("None", OBJECT, (), (), "constant"))
        is_number = isinstance(base, Input) and self.buffers[base].home != "given"  # It has no array to be a view of.
        if base in self.buffers and not is_number and (is_view or is_affine(node)):
            reference = Reference(self.buffers[base], node.shape, None if base is node else index)
        else:
            reference = Reference(self.stored(node, "it is passed on as an array"), node.shape)
        if reference.buffer.home in ("heap", "stack"):
            reference.buffer.home = "object"
        return reference

    def passed(self, node: Node, by_reference: bool = False) -> Passed:
        if by_reference or node.shape or node.dtype == OBJECT:
            return self.reference(node, by_reference)
        return parts_of(self.value(node, ()))

    def move(self, variables: tuple[Input, ...], values: tuple[Node, ...]) -> None:
        pairs = [
            (self.buffers[x], self.passed(value, x.by_reference))
            for x, value in zip(variables, values)
            if x is not value
        ]
        self.steps += [Move(pairs)] if pairs else []

    def control(self, node: nodes.Branch | nodes.Loop) -> None:
        written = [self.buffers[storage] for storage in self.uses.written_in(node) if storage in self.buffers]
        if any(storage in self.uses.incoming for storage in self.uses.written_in(node)):
            written += [self.buffers[storage] for storage in self.storages if self.uses.of[storage].changes]
        self.flush(written, self.uses.place[node] - 1)
        variables = [self.given(x, C_ORDER if self.uses.is_dense(x, self.dense) else -1) for x in node.results]
        if isinstance(node, nodes.Loop):
            self.move(node.results, node.operands)
        blocks = tuple(
            self.block(block, functools.partial(self.move, node.results, block.yields)) for block in node.blocks
        )
        if isinstance(node, nodes.Branch):
            self.steps.append(Choose(self.value(node.operands[0], ()), blocks, variables))
            return
        goes = self.uses.incoming[node.results[0]]
        always = all(isinstance(go, nodes.Constant) and go.value for go in goes)
        self.steps.append(
            Repeat(node.index, node.trips, None if always else self.value(node.results[0], ()), blocks, variables)
        )

    def block(self, block: Block, finish: Callable[[], Any]) -> list[Step]:
        outer = self.steps, self.pending, self.takeable
        self.steps, self.pending, self.takeable = [], {}, set()
        for node in block.nodes:
            self._values = {}
            self.node(node)
        self._values = {}
        finish()
        steps = self.steps
        self.steps, self.pending, self.takeable = outer
        return steps

    def node(self, node: Node) -> None:
        match node:
            case View():
                pass
            case nodes.Constant() if node.shape:
                buffer = self.register(node, self.new_buffer(node.dtype, node.shape))
                buffer.home, buffer.value = "constant", node.value
            case nodes.Constant() | nodes.Index() if not node.shape:
                pass
            case nodes.Search(operands=(table, _)):
                self.tables[node] = self.buffers.get(table) or self.stored(table, "it is searched")
                self.place_value(node)
            case nodes.Map() | nodes.Index() | nodes.Gather():
                self.place_value(node)
            case nodes.Reduce() | nodes.Scan():
                self.place_value(node) if _is_short(node) else self.store(node, "it is a reduction or a scan")
            case nodes.Copy():
                self.copy(node)
            case nodes.Concat():
                self.concat(node)
            case nodes.Compress():
                self.compress(node)
            case nodes.Update() | nodes.Scatter():
                self.write(node)
            case nodes.Bind():
                self.steps.append(Define(node.symbol, self.value(node.operands[0], ())))
            case nodes.Check():
                arguments = list(map(self.passed, node.operands[1:]))
                self.steps.append(Invoke(node.function, arguments, [], node.origin, self.value(node.operands[0], ())))
            case nodes.Call():
                arguments = list(map(self.passed, node.operands))
                results = [self.given(x, C_ORDER) for x in node.results]
                self.steps.append(Invoke(node.callee, arguments, results, node.origin))
            case nodes.Branch() | nodes.Loop():
                self.control(node)


def stage(graph: Graph, variant: Variant, read_only: list[bool]) -> Program:
    stager = Stager(graph, variant)
    inputs = [stager.given(node, variant.layouts.get(node, C_ORDER)) for node in graph.inputs]
    results: dict[Node, Passed] = {}

    def finish() -> None:
        for node, is_read_only in zip(graph.body.yields, read_only):
            reference = results[node] = stager.reference(node)
            if is_read_only:
                reference.read_only, reference.index = (
                    True,
                    reference.index or tuple(x.size for x in AXES[: len(node.shape)]),
                )

    steps = stager.block(graph.body, finish)
    return Program(inputs, steps, [results[node] for node in graph.body.yields])
