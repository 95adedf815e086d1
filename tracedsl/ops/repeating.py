"""Padding, rolling and repeating. Most are one view with a piecewise affine index, so they fuse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph.facts import at_least, equal
from ..graph.sizes import ONE, ZERO, Size, larger, neg, pos, product
from ..graph.types import I64
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import as_length, as_sequence, as_shape, as_size, asarray, assignable
from ..trace.number import check, of_size, python_number
from ..trace.primitives import axes, broadcast_to, cast, copy, empty, literal, reduce, scan, scatter, view, write
from ..trace.registry import Unfused, implements
from ..trace.reshape import is_surely_contiguous, reshaped
from .creation import filled
from .joining import flat_or_axis
from .keys import clamped, extremes, flattened, taken
from .shapes import along, some_axes, with_rank


def _modulo(position: Size, period: Size) -> Size:
    """A period of 0 comes only with no positions at all, but must not be divided by."""
    return position % larger(period, 1)


def _edge(position: Size, length: Size, near: bool) -> Size:
    return pos(position) - pos(position - length + 1)


def _wrap(position: Size, length: Size, near: bool) -> Size:
    if near:
        return position + length * (neg(position) - neg(length - 1 - position))
    return _modulo(position, length)


def _reflect(position: Size, length: Size, near: bool) -> Size:
    position = position + 2 * pos(-position) if near else _modulo(position, 2 * length - 2)
    return pos(position - 2 * pos(position - length + 1))


def _symmetric(position: Size, length: Size, near: bool) -> Size:
    position = pos(position) + pos(-position - 1) if near else _modulo(position, 2 * length)
    return position - pos(2 * (position - length) + 1)


# Each gives the element for a position that may lie outside the axis. `near` promises that it is less than one
# length outside, or at most one element, which saves a division.
_EXTENSIONS: dict[str, Callable[[Size, Size, bool], Size]] = {
    "edge": _edge,
    "wrap": _wrap,
    "reflect": _reflect,
    "symmetric": _symmetric,
}


def _pairs(value: Any, rank: int) -> list[list[Any]]:
    """Broadcasts to a (before, after) pair for each axis."""
    rows = [as_sequence(row) for row in as_sequence(value)]
    if asarray(value).ndim < 2:
        rows = [[row[0] for row in rows]]
    if asarray(value).ndim > 2 or len(rows) not in (1, rank) or len(rows[0]) not in (1, 2):
        raise Unfused
    return [[row[0], row[-1]] for row in rows] * (rank if len(rows) == 1 else 1)


def _bordered(array: Array, widths: list[list[Size]], values: list[list[Any]]) -> Array:
    dims = tuple(size + sum(pair) for size, pair in zip(array.dims, widths))
    result = empty(dims, array.dtype, is_surely_contiguous(array))
    positions = axes(array.ndim)
    for axis, ((before, after), pair) in enumerate(zip(widths, values)):
        for width, start, value in zip((before, after), (ZERO, before + array.dims[axis]), pair):
            if width != 0:
                write(along(result, axis, width, positions[axis] + start), value)
    write(view(result, array.dims, [position + pair[0] for position, pair in zip(positions, widths)]), array)
    return result


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    array, trace = asarray(array), current()
    allowed = {"constant": {"constant_values"}, "empty": set()}.get(mode, set())
    if mode not in ("constant", "empty", *_EXTENSIONS) or kwargs.keys() - allowed or isinstance(pad_width, dict):
        raise Unfused
    if asarray(pad_width).dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    widths = [list(map(as_length, pair)) for pair in _pairs(pad_width, array.ndim)]
    if mode not in _EXTENSIONS:
        return _bordered(array, widths, _borders(kwargs.get("constant_values", 0), array))
    for axis, (before, after) in enumerate(widths):
        if before + after != 0:
            length, problem = array.dims[axis], f"can't extend empty axis {axis} using mode {mode!r}"
            trace.require(at_least(length, neg(-before - after)), lambda problem=problem: ValueError(problem))
            near = all(width == 1 or trace.facts.prove(at_least(length, width + 1)) for width in (before, after))
            position = _EXTENSIONS[mode](axes(axis + 1)[axis] - before, length, near)
            array = along(array, axis, before + length + after, position)
    return copy(array)


def _borders(given: Any, array: Array) -> list[list[Array]]:
    """NumPy assigns one or two values as its own scalars, which may wrap around, and more as Python's numbers."""
    values = asarray(given)
    convert = python_number if values.dims[:-1] not in ((), (ONE,)) else as_result
    pairs = _pairs(given, array.ndim)
    return [[assignable(convert(asarray(x, values.dtype)), array.dtype) for x in pair] for pair in pairs]


def _rolled(array: Array, shifts: list[tuple[int, Size]]) -> Array:
    for axis in dict(shifts):
        length, shift = array.dims[axis], sum((by for other, by in shifts if other == axis), ZERO)
        position = axes(axis + 1)[axis] - (shift if shift in (-1, 0, 1) else _modulo(shift, length))
        turns = -neg(length - 1 - position) if shift == -1 else neg(position)
        array = along(array, axis, length, position + length * turns)
    return copy(array)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    array = asarray(a)
    if asarray(shift).dtype.kind not in "iu" or asarray(shift).ndim > 1:
        raise Unfused
    if axis is None:
        return reshaped(roll(flattened(array), shift, 0), array.dims)
    shifts, rolled = list(map(as_size, as_sequence(shift))), some_axes(axis, array.ndim, allow_duplicate=True)
    (count,) = np.broadcast_shapes(len(shifts), len(rolled))
    return _rolled(array, [(rolled[k % len(rolled)], shifts[k % len(shifts)]) for k in range(count)])


def _half_rolled(x: Any, chosen: Any, sign: int) -> Array:
    array = asarray(x)
    rolled = range(array.ndim) if chosen is None else [range(array.ndim)[axis] for axis in as_sequence(chosen)]
    return _rolled(array, [(axis, array.dims[axis] // 2 * sign) for axis in rolled])


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Array:
    return _half_rolled(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Array:
    return _half_rolled(x, axes, -1)


def _times(count: Any, length: Size) -> Size:
    """How often to repeat an axis. NumPy minds a negative count only if there is something to repeat."""
    size = as_size(count)
    problem = "negative dimensions are not allowed"
    current().require(at_least(0, neg(size) * neg(-length)), lambda: ValueError(problem))
    return clamped(size)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Array:
    counts = as_sequence(reps)
    array = with_rank(A, len(counts))
    times = {axis: _times(count, array.dims[axis]) for axis, count in enumerate(counts, array.ndim - len(counts))}
    return _with_copies(array, {axis: count for axis, count in times.items() if count != 1}, adjacent=False)


def _repeated_positions(counts: Array) -> Array:
    """Each position as often as its count says: a running sum over marks at the ends of the runs."""
    low, high = extremes(counts)
    fits = (low >= 0) & (high * 1.0 * of_size(counts.dims[0]) < 2.0**62)
    check(fits, lambda: ValueError("repeats may not contain negative values, or add up to more than memory holds."))
    total = current().bind(reduce("add", counts, [0]).read(), "total", 0)
    marks = filled((total + 1,), 0, I64)
    scatter(marks, [scan("add", counts, 0)], literal(1, I64), counts.dims, "add")
    return scan("add", along(marks, 0, total, axes(1)[0]), 0)


@implements(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    (array, axis), counts = flat_or_axis(a, axis), asarray(repeats)
    if counts.ndim > 1 or counts.dtype.kind not in "iu" or not np.can_cast(counts.dtype, I64):
        raise Unfused
    length = array.dims[axis]
    if counts.ndim:
        return taken(array, _repeated_positions(cast(broadcast_to(counts, (length,)), I64)), axis)
    return _with_copies(array, {axis: _times(repeats, length)}, adjacent=True)


def _with_copies(array: Array, counts: dict[int, Size], adjacent: bool) -> Array:
    """Broadcasts along a new axis beside each of these, and merges the two, so that no address needs a division."""
    dims: list[Size] = []
    places = []
    for axis, length in enumerate(array.dims):
        places.append(len(dims) + (axis in counts and not adjacent))
        dims += [length] if axis not in counts else [length, counts[axis]] if adjacent else [counts[axis], length]
    spread = view(array, dims, [axes(len(dims))[place] for place in places])
    return reshaped(spread, tuple(length * counts.get(axis, 1) for axis, length in enumerate(array.dims)))


def cycled(values: Array, count: Size) -> Array:
    """The flattened values, over and over: `count` of them, or none if there are no values."""
    flat = flattened(values)
    length = flat.dims[0]
    position = ZERO if length == 1 else _modulo(axes(1)[0], length)
    return copy(view(flat, [count * (ONE - neg(length - 1))], [position]))


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Array:
    array, dims = asarray(a), as_shape(new_shape)
    is_empty = current().facts.decide(equal(product(array.dims), 0))
    if is_empty is None:
        raise Unfused
    return filled(dims, 0, array.dtype) if is_empty else reshaped(cycled(array, product(dims)), dims)
