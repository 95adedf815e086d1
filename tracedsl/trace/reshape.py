"""Reshaping, and whether NumPy's result shares memory with its operand."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..errors import TraceError
from ..graph.facts import equal
from ..graph.nodes import AXES
from ..graph.sizes import ONE, ZERO, Size, product
from ..graph.types import Shape
from .array import Array
from .cell import Cell, is_exact_here
from .context import current, origin
from .primitives import axes, copy, view


def flat_position(index: Sequence[Size], dims: Shape) -> Size:
    position = ZERO
    for along, size in zip(index, dims):
        position = position * size + along
    return position


def unflatten(position: Size, dims: Shape) -> list[Size]:
    index = []
    for size in dims[:0:-1]:
        index.append(position % size)
        position //= size
    return [position, *index[::-1]] if dims else []


def _groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Runs of old and of new axes that hold equally many elements, as short as can be proved."""
    sides = [[axis for axis, size in enumerate(dims) if size != 1] for dims in (old, new)]
    groups = []
    while sides[0] or sides[1]:
        cuts = (
            (i, j)
            for i in range(1, len(sides[0]) + 1)
            for j in range(1, len(sides[1]) + 1)
            if product(old[axis] for axis in sides[0][:i]) == product(new[axis] for axis in sides[1][:j])
        )
        i, j = next(cuts, (len(old), len(new)))
        groups.append((sides[0][:i], sides[1][:j]))
        sides = [sides[0][i:], sides[1][j:]]
    return groups


def reshaped_view(array: Array, dims: Shape) -> tuple[Array, bool]:
    """The view, and whether it merges axes, which strides can do only for some layouts."""
    old, positions = array.dims, axes(len(dims))
    index, merges = [ZERO] * array.ndim, False
    for old_axes, new_axes in _groups(old, dims):
        position = flat_position([positions[axis] for axis in new_axes], tuple(dims[axis] for axis in new_axes))
        for axis, along in zip(old_axes, unflatten(position, tuple(old[axis] for axis in old_axes))):
            index[axis] = along
        merges |= len(old_axes) > 1
    return view(array, dims, index), merges


def _is_contiguous_part(array: Array) -> bool:
    """Whether the array's elements are consecutive, in order, in its cell laid out in C order."""
    if array.index is None:
        return True
    offset = flat_position(array.index, Array(array.cell).dims) - flat_position(axes(array.ndim), array.dims)
    return current().facts.simplify(offset).symbols.isdisjoint(a for a, n in zip(AXES, array.dims) if n != 1)


def reshaped(array: Array, dims: Shape) -> Array:
    """A new array with the elements in C order. The caller knows that `dims` holds as many."""
    dims = tuple(map(current().facts.simplify, dims))
    result, merges = reshaped_view(array, dims)
    if merges and not _is_contiguous_part(array):
        # Copying first keeps divisions out of the addresses.
        whole = copy(array, c_order=True)
        whole.cell.own()
        return reshaped_view(whole, dims)[0]
    return copy(result, c_order=True)


def reshape(array: Array, dims: Shape, contiguous: bool = False) -> Array:
    """`ndarray.reshape`, or with `contiguous`, as for `ravel`, a result that is a view only of contiguous memory."""
    trace = current()
    dims = tuple(map(trace.facts.simplify, dims))
    result, merges = reshaped_view(array, dims)
    if not (merges or contiguous) or is_surely_contiguous(array):
        return result
    if is_exact_here():
        if not _numpy_makes_view(array, dims, contiguous):
            return reshaped(array, dims)
        if array.cell.may_have_gaps and merges and not _is_contiguous_part(array):
            array.cell.need_exact_aliasing()  # Our copy's strides, unlike NumPy's, may not express the result.
        return result
    cell, twin = array.cell, reshaped(array, dims)
    twin.cell.pair_with(cell)
    is_dense = array.index is None and not (cell.source or cell.is_variable or cell.may_have_gaps)
    twin.cell.may_have_gaps = not (contiguous or is_dense)
    return Array(twin.cell, twin.dims, twin.index, read_only=array.read_only)


def is_c_ordered(cell: Cell) -> bool:
    """Whether all of NumPy's arrays that the cell may stand for are C-contiguous, under guards that keep them so."""
    trace = current()

    def holds_for(alias: Cell) -> bool:
        if alias.source is not None:
            return trace.outside.is_c_ordered(alias.source)
        if alias.is_variable:
            return not alias.holds_views
        is_in_order = alias.c_order or (not trace.may_reorder and trace.outside.all_c_ordered())
        return is_in_order and not alias.may_have_gaps

    return all(map(holds_for, cell.with_aliases()))


def _assume_c_order(cell: Cell) -> None:
    trace, line = current(), origin()

    def verify() -> None:
        if not is_c_ordered(cell):
            raise TraceError(
                f"Whether the reshape{f' at line {line.line}' if line else ''} gives a view or a copy depends on a "
                "memory layout that NumPy chooses, and one side is written or both are returned. Call `.copy()` "
                "before the reshape, or after it."
            )

    verify()
    if not cell.c_order and len(trace.blocks) > 1:
        trace.last_checks.append(verify)  # In a loop, later lines decide what comes round again.


def cell_strides(array: Array) -> list[Size]:
    """The strides of NumPy's array for the cell, in elements, under guards that keep them so."""
    cell, outside = array.cell, current().outside
    dims = Array(cell).dims
    if cell.strides:
        return cell.strides()
    if cell.may_have_gaps:
        cell.need_exact_aliasing()
    if cell.source is not None:
        strides = outside.pin_strides(cell.source)
        if strides is not None:
            return [Size.of(stride) for stride in strides]
    else:
        _assume_c_order(cell)
    return [product(dims[axis + 1 :]) if axis + 1 < len(dims) else ONE for axis in range(len(dims))]


def element_strides(array: Array) -> list[Size]:
    """The strides of NumPy's array, in elements."""
    offset = sum((along * stride for along, stride in zip(array.index or axes(array.ndim), cell_strides(array))), ZERO)
    start = dict.fromkeys(AXES[: array.ndim], ZERO)
    return [offset.substitute(start | {axis: ONE}) - offset.substitute(start) for axis in AXES[: array.ndim]]


def is_surely_contiguous(array: Array) -> bool:
    """Whether NumPy's array is C-contiguous whatever the layout of the arguments."""
    return array.cell.c_order and not array.cell.may_have_gaps and _is_contiguous_part(array)


def is_contiguous(array: Array) -> bool:
    """`array.flags.c_contiguous`, under guards that keep it so."""
    return is_surely_contiguous(array) or _numpy_makes_view(array, array.dims, contiguous=True)


def _numpy_makes_view(array: Array, dims: Shape, contiguous: bool) -> bool:
    trace, steps = current(), element_strides(array)
    if all(size == 1 or steps[axis] == product(array.dims[axis + 1 :]) for axis, size in enumerate(array.dims)):
        return True
    groups = [(list(range(array.ndim)), [0])] if contiguous else _groups(array.dims, dims)
    if all(min(map(len, group)) <= 1 for group in groups):
        # No sizes could cut these groups finer, so the answer needs few guards.
        sizes = array.dims
        if any(trace.decide(equal(size, 0), "This reshape") for size in sizes):
            return True
        runs = ([a for a in run if not trace.decide(equal(sizes[a], 1), "This reshape")] for run, _ in groups)
        for run in runs:
            wanted = [steps[b] * sizes[b] for b in run[1:]] + [ONE] * contiguous
            if not all(trace.decide(equal(steps[a], step), "This reshape") for a, step in zip(run, wanted)):
                return False
        return True
    old, new, steps_now = ([trace.pin(size, "This reshape") for size in sizes] for sizes in (array.dims, dims, steps))
    model = as_strided(np.empty(1, np.uint8), old, steps_now)  # Never read: only its layout is asked about.
    if contiguous or model.flags.c_contiguous:
        return model.flags.c_contiguous
    for old_axes, _ in _groups(tuple(map(Size.of, old)), tuple(map(Size.of, new))):
        if any(steps_now[a] != steps_now[b] * old[b] for a, b in itertools.pairwise(old_axes)):
            return False
    return True
