"""Schedules a fold over pairs, such as a matrix product or all distances, as a tile of results in registers."""

from __future__ import annotations

import weakref
from typing import Literal

import numpy as np

from ..graph.facts import at_least
from ..graph.sizes import Size, Symbol, ceil_divide, smaller
from .nests import Axis, Buffer, Element, Immediate, Nest, Rewriter, Store, dense_strides
from .order import slope
from .variants import Variant
from .vectors import Machine, fitted, native_lanes

MANY_ROWS = 48

_BLOCK = 512
Plan = Literal["alone", "grouped", "deep"]
_PACKED_CONSTANTS: dict[tuple[object, ...], np.ndarray] = {}


def _column_loads(nest: Nest) -> list[Element]:
    column, inner = (axis.symbol for axis in nest.axes[-2:])
    return [load for load in nest.loads() if {column, inner} <= load.symbols]


def is_worth_tiling(nest: Nest, variant: Variant) -> bool:
    """A few rows do not repay transposing the other operand. They are dot products along the fold instead."""
    row, column = nest.axes[-3:-1]
    if any(load.operands() for load in _column_loads(nest)):
        return False
    ready = all(slope(load, column.symbol) == 1 or load.buffer.home == "constant" for load in _column_loads(nest))
    return ready or variant.ask(at_least(row.stop, 8), True)


def tile_product(nest: Nest, machine: Machine, variant: Variant, plan: Plan) -> tuple[list[list[Nest]], Nest]:
    """The nests that pack each column operand into panels, and the product with a loop over panels around its rows.

    A product that is `alone` packs one panel at a time, into scratch memory. One that is `grouped` with other nests
    packs them all beforehand, and one that is `deep` only if it must, as its operands are the largest arrays there are.
    Except in that one, a dot product is summed a block at a time, which bounds its error.
    """
    *batch, row, column, inner = nest.axes
    lanes = native_lanes(nest, machine, column.symbol)
    wide = machine.vector_registers > 16 and variant.ask(at_least(column.stop, 2 * lanes + 1), True)
    width = fitted(lanes * (4 if wide else 2), column)
    vectors = -(-width // lanes)
    copies = min((machine.vector_registers * 3 // 4) // vectors, 8 if nest.cost() <= 5 else 4, row.stop.value or 8)
    panel = Axis(Symbol("panel"), ceil_divide(column.stop, width))
    first = panel.symbol.size * width
    within = Axis(column.symbol, smaller(width, column.stop - first) if panel.stop != 1 else column.stop)
    shift = {column.symbol: first + column.symbol.size}
    packs, packed = [], {}
    for load in _column_loads(nest):
        around = [*(axis for axis in batch if axis.symbol in load.symbols), panel]
        target = _panel_element(load, [*around, inner], column, width)
        source = Rewriter(shift)(load)
        if load.buffer.home == "constant" and len(around) == 1 and _pack_constant(load, target.buffer, inner, column):
            packed[source.buffer, source.offset] = target
            continue
        # Rows that are far apart get in each other's way in the cache.
        is_spread = plan != "deep" and (wide or machine.vector_registers <= 16)
        if slope(load, column.symbol) != 1 or (is_spread and variant.ask(at_least(row.stop, MANY_ROWS), True)):
            if plan == "alone":
                around, target = [], _panel_element(load, [inner], column, width)
                target.buffer.home = "scratch"
            packed[source.buffer, source.offset] = target
            fills = [(within, source), (Axis(column.symbol, Size.of(width), within.stop), Immediate(load.dtype, 0))]
            stores = [(axis, Store(target, value, origin=nest.stores[0].origin)) for axis, value in fills]
            packs.append(
                [Nest([*around, inner, axis], [store]) for axis, store in stores[: 1 + (within.stop != width)]]
            )
    rewrite = Rewriter(shift, lambda element: packed.get((element.buffer, element.offset), element))
    tiled = nest.rewritten(rewrite, [*batch, panel, row, within, inner])
    if plan != "deep" and nest.stores[0].op == "dot" and (inner.stop.value or _BLOCK + 1) > _BLOCK:
        tiled.fold_in_blocks(Size.of(_BLOCK), len(batch) + 1)
    tiled.vector, tiled.lanes, tiled.jammed, tiled.copies = column.symbol, width, row.symbol, copies
    return packs, tiled


def _panel_element(load: Element, axes: list[Axis], column: Axis, width: int) -> Element:
    shape = (*(axis.stop for axis in axes), Size.of(width))
    buffer = Buffer(f"{load.buffer.name}_packed", load.dtype, shape, dense_strides(shape), is_padded=True)
    return Element(load.dtype, buffer, tuple(axis.symbol.size for axis in (*axes, column)))


def _pack_constant(load: Element, buffer: Buffer, inner: Axis, column: Axis) -> bool:
    """Packs weights now, once for all variants. Returns whether the access is plain enough for that."""
    weights, steps = load.buffer.value, [slope(load, axis.symbol) for axis in (inner, column)]
    start = load.offset.substitute(dict.fromkeys((inner.symbol, column.symbol), Size.of(0)))
    numbers = [size and size.value for size in (start, inner.stop, column.stop, *steps, buffer.shape[-1])]
    if None in numbers or weights.dtype != load.dtype:
        return False
    first, depth, columns, down, across, width = map(int, numbers)  # type: ignore[arg-type]
    key = (id(weights), *numbers)
    if key not in _PACKED_CONSTANTS:
        places = np.minimum(np.arange(-(-columns // width) * width), columns - 1).reshape(-1, 1, width) * across
        _PACKED_CONSTANTS[key] = panels = _aligned_empty((len(places), depth, width), weights.dtype)
        np.take(weights.ravel(), first + places + np.arange(depth)[:, None] * down, out=panels, mode="clip")
        weakref.finalize(weights, _PACKED_CONSTANTS.pop, key, None)
    buffer.home, buffer.value = "constant", _PACKED_CONSTANTS[key]
    return True


def _aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    count = int(np.prod(shape))
    memory = np.empty(count + 64, dtype)
    return memory[-memory.ctypes.data % 64 // dtype.itemsize :][:count].reshape(shape)
