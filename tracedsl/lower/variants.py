"""What one compiled variant of a trace assumes beyond the trace's own guards: layouts and a few facts about sizes."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..graph.facts import Condition, equal
from ..graph.nodes import Graph, Input, Reduce, walk
from ..graph.sizes import ZERO, Size, Symbol, pos, product
from ..graph.types import Shape
from .nests import dense_strides

SHORT = 16  # An innermost axis up to this long is worth a variant of its own,
MANY_ROWS = 256  # if there are this many rows of it.
C_ORDER, F_ORDER = 0, 1
STEPS = (1, -1, 2, 3, 4)  # The strides, in elements, that vectors load without a gather.


def layout_of(array: np.ndarray) -> int:
    """C order, F order, or else a number for the axis with the first of `STEPS` as its stride, and that; or -1."""
    if array.flags.c_contiguous or array.flags.f_contiguous:
        return C_ORDER if array.flags.c_contiguous else F_ORDER
    found = (
        layout_number(choice, axis)
        for choice, step in enumerate(STEPS)
        for axis in reversed(range(array.ndim))
        if array.strides[axis] == step * array.itemsize and array.shape[axis] > 1
    )
    return next(found, -1)


def layout_number(choice: Any, axis: Any) -> Any:
    """For numbers, and for the native code that must agree with `layout_of`."""
    return axis * len(STEPS) + choice + 2


def layout_strides(name: str, shape: Shape, layout: int) -> Shape:
    """Strides that are not implied are new symbols, which the array binds."""
    if layout in (C_ORDER, F_ORDER):
        return dense_strides(shape, None if layout == C_ORDER else tuple(reversed(range(len(shape)))))
    strides = [Symbol(f"{name}.strides[{axis}]", None).size for axis in range(len(shape))]
    for axis, choice in itertools.product(range(len(shape)), range(len(STEPS))):
        strides[axis] = Size.of(STEPS[choice]) if layout_number(choice, axis) == layout else strides[axis]
    return tuple(strides)


@dataclass(slots=True)
class Variant:
    layouts: Mapping[Input, int]
    examples: Mapping[Symbol, int]
    guards: list[Condition] = field(default_factory=list)

    def ask(self, condition: Condition, otherwise: bool) -> bool:
        """The answer on this call, guarded. It must matter to speed alone: where data decides, it is `otherwise`."""
        if not condition.size.symbols <= self.examples.keys():
            return otherwise
        answer = condition.holds(self.examples)
        guard = condition if answer else condition.negated()
        if condition.size.value is None and guard not in self.guards:
            self.guards.append(guard)
        return answer

    def prevailing_order(self, rank: int) -> tuple[int, ...]:
        """The axes from outermost to innermost, in Fortran order if all the inputs of this rank are."""
        layouts = {layout for node, layout in self.layouts.items() if len(node.shape) == rank}
        return tuple(range(rank))[:: -1 if layouts == {F_ORDER} else 1]

    def fix_short_axes(self, graph: Graph) -> None:
        """Makes constants of short innermost sizes, such as the 3 of xyz, so that vectors can run across rows."""
        rows: dict[Symbol, set[Size]] = {}
        for node in walk(graph.body):
            shape = node.operands[0].shape if isinstance(node, Reduce) else node.shape
            symbol = shape[-1].symbol if len(shape) > 1 else None
            if symbol in self.examples and (count := product(shape[:-1])).symbols <= self.examples.keys():
                rows.setdefault(symbol, set()).add(count)  # type: ignore[arg-type]
        fixed = {}
        for symbol, counts in rows.items():
            most = max(counts, key=lambda count: (max(map(len, count.terms), default=0), count.key()))
            is_worth_it = pos(SHORT + 1 - symbol.size) * pos(symbol.size) * pos(most - MANY_ROWS + 1)
            if not self.ask(equal(is_worth_it, ZERO), True):
                fixed[symbol] = Size.of(self.examples[symbol])
                self.guards.append(equal(symbol.size, fixed[symbol]))
        if fixed:
            graph.substitute(lambda size: size.substitute(fixed))
