"""What turns nodes into expressions: positions through views, and complex values as their two parts."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.nodes import AXES, Node, View
from ..graph.sizes import ZERO, Size
from ..graph.types import Shape, part_dtype
from .nests import LOOPS, Apply, Axis, Expression, Immediate, Indirect, Position

Index = tuple[Size, ...]


def parts_of(value: Expression) -> tuple[Expression, ...]:
    return value.arguments if isinstance(value, Apply) and value.op == "complex" else (value,)


def from_parts(dtype: np.dtype, parts: list[Any]) -> Expression:
    return Apply(dtype, "complex", tuple(parts)) if dtype.kind == "c" else parts[0]


def applied(dtype: np.dtype, op: str, arguments: tuple[Expression, ...]) -> Expression:
    if op in ("real", "imag"):
        return parts_of(arguments[0])[op == "imag"]
    if op == "cast" and arguments[0].dtype == dtype:
        return arguments[0]
    if op == "where" and dtype.kind == "c":
        pairs = zip(parts_of(arguments[1]), parts_of(arguments[2]))
        return from_parts(dtype, [Apply(part_dtype(dtype), op, (arguments[0], *pair)) for pair in pairs])
    return Apply(dtype, op, arguments)


def as_size(value: Expression) -> Size:
    return (
        value.size
        if isinstance(value, Position)
        else Size.of(value.value)
        if isinstance(value, Immediate)
        else Indirect(value).size
    )


def through_views(node: Node, index: Index) -> tuple[Node, Index]:
    """The base of a view, and the position in it."""
    while isinstance(node, View):
        values = dict(zip(AXES, index))
        index = tuple(size.substitute(values) for size in node.index)
        node = node.operands[0]
    return node, index if node.shape else ()


def loops_over(shape: Shape, first: int = 0) -> tuple[list[Axis], Index]:
    """A loop for each axis that is not of size 1, and the position that they run over."""
    symbols = iter(LOOPS[first:])
    axes = [None if size == 1 else Axis(next(symbols), size) for size in shape]
    return [axis for axis in axes if axis], tuple(axis.symbol.size if axis else ZERO for axis in axes)
