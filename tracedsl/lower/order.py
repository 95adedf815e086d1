"""Puts a nest's loops in the order of its memory, and reshapes them: short ones unrolled, contiguous ones joined."""

from __future__ import annotations

import collections
import itertools

from ..graph.sizes import ZERO, Size, Symbol
from .nests import LOOPS, Axis, Element, Nest, Position, Rewriter, free_symbols

UNROLLED = 4  # A constant innermost axis up to this long is unrolled.
_TYPICAL = 500


class _Typical(collections.UserDict[Symbol, int]):
    def __missing__(self, symbol: Symbol) -> int:
        # The strides of an unknown layout are taken to fall from the first axis to the last.
        axis = symbol.name.partition(".strides[")[2].rstrip("]")
        return 2 ** (40 - int(axis)) if axis else 1 if symbol.high == 1 else _TYPICAL


def typical(size: Size) -> int:
    """The size's value for sizes that are neither tiny nor huge, to compare strides and costs by."""
    return size.evaluate(_Typical()) if size.value is None else size.value


def slope(element: Element, symbol: Symbol) -> Size | None:
    """How far the address moves with each step of the loop, or None if that varies."""
    if symbol not in element.symbols:
        return ZERO
    line = element.offset.linear_in(symbol)
    return None if line is None or any(symbol in x.symbols for x in element.operands()) else line[0]


def distance(element: Element, symbol: Symbol) -> int:
    """The typical step in memory, also where a few steps differ, as in a roll."""
    step = slope(element, symbol)
    if step is None and any(symbol in x.symbols for x in element.operands()):
        return 2**50
    here = _TYPICAL // 3
    return abs(
        typical(
            element.offset.substitute({symbol: Size.of(here + 1)}) - element.offset.substitute({symbol: Size.of(here)})
            if step is None
            else step
        )
    )


def lies_across(load: Element, vector: Symbol, outer: Symbol) -> bool:
    """Whether the load is contiguous along the outer loop, and takes long, even strides along the vector."""
    step = slope(load, vector)
    return step is not None and abs(typical(step)) > UNROLLED and slope(load, outer) == 1 and outer not in step.symbols


def memory_order(symbols: list[Symbol], elements: list[Element]) -> list[Symbol]:
    """The loops from outermost to innermost, as the first of the elements that moves with all of them lies."""
    leader = next((element for element in elements if element.symbols.issuperset(symbols)), None)
    return sorted(symbols, key=lambda symbol: -distance(leader, symbol)) if leader and len(symbols) > 1 else symbols


def renumbered(nest: Nest, order: list[Symbol]) -> Nest:
    """The nest with its loops in this order, named as `LOOPS` are."""
    stops = {axis.symbol: axis.stop for axis in nest.axes}
    axes = [Axis(new, stops[old]) for old, new in zip(order, LOOPS)]
    names = {old: new.size for old, new in zip(order, LOOPS) if old is not new}
    return nest.rewritten(Rewriter(names), axes) if names else Nest(axes, nest.stores, nest.folded)


def can_join(nest: Nest, depth: int) -> bool:
    """Whether the loops at `depth` and inside it could be one loop, with every address still affine."""
    outer, inner = nest.axes[depth : depth + 2]
    if depth + 1 == len(nest.outputs) or nest.modes - {"assign", "fold"}:
        return False
    sizes = [x.size for x in nest.expressions() if isinstance(x, Position)]
    for size in sizes + [x.offset for x in nest.accesses() if x.buffer.home != "register"]:
        lines = [size.linear_in(axis.symbol) for axis in (outer, inner)]
        if lines[0] is None or lines[1] is None or lines[0][0] != lines[1][0] * inner.stop:
            return False
    return True


def joined(nest: Nest, depth: int) -> Nest:
    outer, inner = nest.axes[depth : depth + 2]
    flat = outer.symbol.size
    names = {outer.symbol: flat // inner.stop, inner.symbol: flat % inner.stop}
    names |= {axis.symbol: new.size for axis, new in zip(nest.axes[depth + 2 :], LOOPS[depth + 1 :])}
    stops = [axis.stop for axis in nest.axes]
    stops[depth : depth + 2] = [outer.stop * inner.stop]
    folded = nest.folded - (depth >= len(nest.outputs))
    return nest.rewritten(Rewriter(names), [Axis(*pair) for pair in zip(LOOPS, stops)], folded)


def join_loops(nest: Nest, first: int = 0) -> Nest:
    """Joins all that can be joined of the loops from `first` inward."""
    for depth in reversed(range(first, len(nest.axes) - 1)):
        if can_join(nest, depth):
            nest = joined(nest, depth)
    return nest


def split_loops(nest: Nest) -> Nest:
    """Makes two loops of one whose addresses divide it, as in a reshape of memory that is not contiguous."""
    if nest.modes & {"scan", "compress"} or any(store.op == "count" for store in nest.stores):
        return nest
    terms = [term for element in nest.accesses() for term in element.offset.walk() if term.kind == "//"]
    for term, (depth, axis) in itertools.product(sorted(terms, key=lambda term: term.key), enumerate(nest.axes)):
        length = term.operands[1]
        if term.operands[0].symbol is axis.symbol and free_symbols(length).isdisjoint(LOOPS):
            count, rest = axis.stop.divide(length)
            if rest == 0:
                outer, inner = Axis(Symbol("outer"), count), Axis(Symbol("inner", 0, length - 1), length)
                axes = [*nest.axes[:depth], outer, inner, *nest.axes[depth + 1 :]]
                rewrite = Rewriter({axis.symbol: outer.symbol.size * length + inner.symbol.size})
                nest = nest.rewritten(rewrite, axes, nest.folded + (depth >= len(nest.outputs)))
                return split_loops(renumbered(nest, [axis.symbol for axis in axes]))
    return nest


def unroll_short(nest: Nest) -> Nest:
    """Unrolls short innermost output axes, unless one flat loop serves."""
    while nest.outputs and len(nest.stores) <= UNROLLED and not nest.modes & {"compress", "scatter"}:
        depth = len(nest.outputs) - 1
        last = nest.axes[depth]
        if last.stop.value not in range(1, UNROLLED + 1):
            break
        if depth and can_join(nest, depth - 1) and all(slope(x, last.symbol) == 1 for x in nest.targets()):
            break
        copies = [nest.rewritten(Rewriter({last.symbol: Size.of(k)})) for k in range(last.stop.value or 0)]
        axes = [axis for axis in nest.axes if axis is not last]
        nest = Nest(axes, [store for copy in copies for store in copy.stores], nest.folded)
        nest = renumbered(nest, [axis.symbol for axis in axes])
    return nest
