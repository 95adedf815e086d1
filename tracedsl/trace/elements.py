"""Reads an element of an integer array as a size, where the array was computed from sizes and constants alone."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

import numpy as np

from ..graph import nodes
from ..graph.nodes import AXES, Node
from ..graph.sizes import ONE, ZERO, Size, larger, neg, nonnegative, smaller
from ..graph.types import BOOL, I64

_SHORT = 32


def _differs(a: Size, b: Size) -> Size:
    return neg(a - b) + neg(b - a)


_ARITHMETIC: dict[str, Callable[..., Size | None]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "negative": lambda a: -a,
    "absolute": lambda a: larger(a, -a),
    "maximum": larger,
    "minimum": smaller,
    # NumPy divides by zero without complaint, and a size must not.
    "floor_divide": lambda a, b: a // b if nonnegative(b - 1) or nonnegative(-b - 1) else None,
    "remainder": lambda a, b: a % b if nonnegative(b - 1) or nonnegative(-b - 1) else None,
    "less": lambda a, b: neg(a - b),
    "less_equal": lambda a, b: 1 - neg(b - a),
    "equal": lambda a, b: 1 - _differs(a, b),
    "not_equal": _differs,
    "where": lambda c, a, b: b + c * (a - b),
}
_LOGIC: dict[str, Callable[..., Size | None]] = {
    "bitwise_and": lambda a, b: a * b,
    "bitwise_or": lambda a, b: a + b - a * b,
    "invert": lambda a: 1 - a,
}


def element(
    node: Node, index: tuple[Size, ...] = (), fits: Callable[[Size, np.dtype], bool] | None = None
) -> Size | None:
    """`node[index]` as a size, with 0 and 1 for a bool; None if it depends on data or is too involved.

    Results in integer dtypes other than i64 may wrap, and are followed only where `fits` vouches for them.
    """
    budget = itertools.count(-400)

    def at(node: Node, index: tuple[Size, ...]) -> Size | None:
        if node.dtype.kind not in "biu" or next(budget) > 0:
            return None
        index = index if node.shape else ()
        fixed = tuple(position.value for position in index if position.value is not None)
        match node:
            case nodes.Constant() if len(fixed) == len(index):
                inside = all(0 <= position < size for position, size in zip(fixed, node.value.shape))
                return Size.of(int(node.value[fixed])) if inside and abs(int(node.value[fixed])) < 2**63 else None
            case nodes.Index():
                return node.size.substitute(dict(zip(AXES, index)))
            case nodes.View():
                return at(node.operands[0], tuple(size.substitute(dict(zip(AXES, index))) for size in node.index))
            case nodes.Concat(axis=axis):
                for part in node.operands:
                    length, position = part.shape[axis].value, index[axis].value
                    if length is None or position is None:
                        return None
                    if position < length:
                        return at(part, index)
                    index = (*index[:axis], index[axis] - length, *index[axis + 1 :])
            case nodes.Gather():
                positions = every(node.operands[1:], index)
                return None if positions is None else at(node.operands[0], tuple(positions))
            case nodes.Map():
                return mapped(node, index)
            case nodes.Reduce(axes=(axis,)) if (length := node.operands[0].shape[axis].value) in range(_SHORT):
                places = [(*index[:axis], Size.of(k), *index[axis:]) for k in range(length or 0)]
                items = [at(node.operands[0], place) for place in places]
                fold = (_LOGIC if node.dtype == BOOL else _ARITHMETIC if node.dtype == I64 else {}).get(node.op)
                if fold and all(item is not None for item in items):
                    identity = ONE if node.op in ("multiply", "bitwise_and") else ZERO
                    return functools.reduce(fold, items) if items else identity
        return None

    def every(operands: tuple[Node, ...], index: tuple[Size, ...]) -> list[Size] | None:
        sizes = []
        for operand in operands:
            if (size := at(operand, index)) is None:
                return None
            sizes.append(size)
        return sizes

    def mapped(node: nodes.Map, index: tuple[Size, ...]) -> Size | None:
        given = node.operands[-1].dtype
        if (operands := every(node.operands, index)) is None:
            return None
        if node.op == "cast":
            size: Size | None = _differs(operands[0], ZERO) if node.dtype == BOOL else operands[0]
        else:
            rule = (_LOGIC if given == BOOL else _ARITHMETIC).get(node.op)
            size = rule(*operands) if rule else None
        if size is None or not (node.dtype in (BOOL, I64) or (fits and fits(size, node.dtype))):
            return None
        # An i64 wraps where a size would not, so only modest coefficients are trusted.
        modest = all(abs(c) < (2**20 if monomial else 2**62) for monomial, c in size.terms.items())
        return size if node.op == "cast" or (modest and len(size.terms) <= 8) else None

    return at(node, index)
