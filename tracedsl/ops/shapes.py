"""Functions that rearrange an array's axes. Most of them give views."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib import stride_tricks
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..errors import TraceError
from ..graph.facts import at_least, equal
from ..graph.sizes import ONE, ZERO, Size, larger, neg, nonnegative, pos, product
from ..graph.types import Shape
from ..trace import primitives
from ..trace import reshape as reshaping
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import as_sequence, as_shape, as_size, asarray
from ..trace.primitives import axes, copy, view
from ..trace.registry import METHODS, PROPERTIES, implements, registers
from ..trace.reshape import is_contiguous
from .keys import clamped, lesser, placed


def one_axis(axis: Any, rank: int) -> int:
    return normalize_axis_index(operator.index(axis), rank)


def some_axes(axis: Any, rank: int, allow_duplicate: bool = False) -> tuple[int, ...]:
    return normalize_axis_tuple([operator.index(k) for k in as_sequence(axis)], rank, None, allow_duplicate)


def as_ndarray(value: Any, dtype: Any = None) -> Array:
    """`np.asarray`: a NumPy scalar becomes a 0-d array."""
    array = asarray(value, dtype)
    return copy(array) if array.is_scalar else array


def _like(given: Any, result: Array) -> Array:
    """A NumPy scalar's methods give scalars."""
    return as_result(result) if isinstance(given, np.generic) else result


def permuted(array: Array, order: Sequence[int]) -> Array:
    positions, dims = axes(array.ndim), array.dims
    return view(array, [dims[axis] for axis in order], [positions[order.index(axis)] for axis in range(array.ndim)])


def along(array: Array, axis: int, size: Size, position: Size) -> Array:
    """The view that differs on one axis: that has `size`, and reads at `position`, an expression in `axes`."""
    dims, index = list(array.dims), axes(array.ndim)
    dims[axis], index[axis] = size, position
    return view(array, dims, index)


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Array:
    array = asarray(a)
    if axes is not None and len(as_sequence(axes)) != array.ndim:
        raise ValueError("axes don't match array")
    return _like(a, permuted(array, range(array.ndim)[::-1] if axes is None else some_axes(axes, array.ndim)))


PROPERTIES["T"] = transpose


@registers(METHODS, "transpose")
def _transpose_method(array: Array, *order: Any) -> Array:
    return transpose(array, order[0] if len(order) == 1 else order or None)


@implements(np.swapaxes, method="swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Array:
    array = asarray(a)
    order, first, second = list(range(array.ndim)), one_axis(axis1, array.ndim), one_axis(axis2, array.ndim)
    order[first], order[second] = second, first
    return permuted(array, order)


@registers(PROPERTIES, "mT")
@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Array:
    if asarray(x).ndim < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    array = asarray(a)
    sources, destinations = some_axes(source, array.ndim), some_axes(destination, array.ndim)
    if len(sources) != len(destinations):
        raise ValueError("`source` and `destination` arguments must have the same number of elements")
    moved, rest = dict(zip(destinations, sources)), (axis for axis in range(array.ndim) if axis not in sources)
    return permuted(array, [moved[axis] if axis in moved else next(rest) for axis in range(array.ndim)])


@implements(np.rollaxis)
def rollaxis(a: Array, axis: Any, start: Any = 0) -> Array:
    axis, start = one_axis(axis, a.ndim), operator.index(start)
    start = start if start == a.ndim else one_axis(start, a.ndim)
    return moveaxis(a, axis, start - (axis < start))


def _uncommon(old: Shape, new: Sequence[Size]) -> tuple[Size, Size]:
    """The products of both lists, less the sizes that they share."""
    left, right = list(old), []
    for size in new:
        if size in left:
            left.remove(size)
        else:
            right.append(size)
    return product(left), product(right)


def _cannot_reshape(size: int, *shape: int) -> Exception:
    return ValueError(f"cannot reshape array of size {size} into shape {shape}")


def _dims_from_data(total: Size, sizes: list[Size]) -> Shape:
    """The new shape where only the data tells which size, if any, is left open."""
    trace, open_sizes = current(), sum(map(neg, sizes), ZERO)

    def named(size: Size) -> Size:
        return trace.bind(trace.size_node(size), "length", 0)

    known = ONE
    for size in sizes:
        # All products beyond the total mean the same, and the cap keeps them from wrapping around.
        factor = named(lesser(total + 1, pos(size) + neg(size)))
        known = named(lesser(known, total // larger(factor, 1) + 1) * factor)
    missing = named(total // larger(known, 1))
    trace.require(at_least(lesser(known, ONE), open_sizes), _cannot_reshape, total, *sizes)
    trace.require(equal(known + open_sizes * known * (missing - 1), total), _cannot_reshape, total, *sizes)
    return tuple(size if nonnegative(size) else named(pos(size) + neg(size) * missing) for size in sizes)


def _new_dims(array: Array, shape: Any) -> Shape:
    trace, total = current(), product(array.dims)
    sizes = [as_size(item) for item in as_sequence(shape)]
    given = [trace.facts.decide(at_least(size, 0)) for size in sizes]
    if None in given:
        return _dims_from_data(total, sizes)
    unknown = [axis for axis, known in enumerate(given) if not known]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    dims = [clamped(size) for size, known in zip(sizes, given) if known]

    # Without the common factors, a guard is simple enough to learn from.
    have, want = _uncommon(array.dims, dims)
    if unknown:
        for size in dims:
            trace.require(at_least(size, 1), _cannot_reshape, total, *sizes)
        trace.require(equal(have % want, 0), _cannot_reshape, total, *sizes)
        dims.insert(unknown[0], clamped(have // want))
    elif not trace.facts.decide(equal(have, want)):
        trace.require(equal(total, product(dims)), _cannot_reshape, total, *sizes)
    return tuple(dims)


def is_fortran(order: Any, array: Array | None = None) -> bool:
    """Whether `order` asks for Fortran's order. "A" and "K" ask the array's layout."""
    letter = "C" if order is None else order.upper()
    if letter not in ("C", "F") and (array is None or letter not in ("A", "K")):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if letter in ("C", "F") or array is None or array.ndim < 2 or is_contiguous(array):
        return letter == "F"
    if is_contiguous(transpose(array)):
        return True
    steps = itertools.pairwise([*reshaping.element_strides(array), ONE])
    if letter == "K" and not all(current().decide(at_least(a, b), 'order="K"') for a, b in steps):
        raise TraceError('order="K" cannot be compiled for this layout. Use order="C" or "F".')
    return False


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Array:
    array = asarray(a)
    if order in ("K", "k"):
        raise ValueError("order 'K' is not permitted for reshaping")
    dims, fortran = _new_dims(array, shape), is_fortran(order, array)
    array, dims = (transpose(array), dims[::-1]) if fortran else (array, dims)
    result = reshaping.reshaped(array, dims) if copy else reshaping.reshape(array, dims)
    if copy is False and result.cell is not array.cell and not array.is_scalar:
        if result.cell.twins:
            result.cell.need_exact_aliasing()
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return _like(a, transpose(result) if fortran else result)


@registers(METHODS, "reshape")
def _reshape_method(array: Array, first: Any, *rest: Any, order: Any = "C", copy: bool | None = None) -> Array:
    return reshape(array, (first, *rest) if rest else first, order, copy=copy)


@registers(METHODS, "set shape")
def _set_shape(array: Array, shape: Any) -> None:
    if not array.cell.can_rebind:
        raise TraceError("The shape of an array from outside this block cannot be set. Use `reshape`.")
    result = reshape(array, shape, copy=False)
    for name in Array.__slots__:
        object.__setattr__(array, name, getattr(result, name))


@implements(np.ravel, method="ravel")
def ravel(a: Any, order: Any = "C") -> Array:
    array = asarray(a)
    array = transpose(array) if is_fortran(order, array) else array
    return reshaping.reshape(array, (product(array.dims),), contiguous=True)


@registers(METHODS, "flatten")
def flatten(array: Array, order: Any = "C") -> Array:
    return reshaping.reshaped(transpose(array) if is_fortran(order, array) else array, (product(array.dims),))


@implements(np.squeeze, method="squeeze")
def squeeze(a: Any, axis: Any = None) -> Array:
    array, trace = asarray(a), current()
    if axis is None:
        what = "Which axes `squeeze` removes, unless you name them,"
        dropped = tuple(k for k, size in enumerate(array.dims) if trace.decide(equal(size, 1), what))
    else:
        dropped = () if not array.ndim and axis in (0, -1) else some_axes(axis, array.ndim)
    for k in dropped:
        problem = "cannot select an axis to squeeze out which has size not equal to one"
        trace.require(equal(array.dims[k], 1), lambda _, problem=problem: ValueError(problem), array.dims[k])
    if not dropped:
        return array
    positions = iter(axes(array.ndim))
    index = [ZERO if k in dropped else next(positions) for k in range(array.ndim)]
    return view(array, [size for k, size in enumerate(array.dims) if k not in dropped], index)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    array = asarray(a)
    rank = array.ndim + len(as_sequence(axis))
    added, sizes = some_axes(axis, rank), iter(array.dims)
    dims = [ONE if k in added else next(sizes) for k in range(rank)]
    return view(array, dims, [position for k, position in enumerate(axes(rank)) if k not in added])


def with_rank(value: Any, rank: int) -> Array:
    """The array, with leading axes of size 1 if it has fewer than `rank`."""
    array = as_ndarray(value)
    return array if array.ndim >= rank else placed(array, rank - array.ndim, rank)


def _one_or_all(arrays: list[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


@implements(np.atleast_1d)
def atleast_1d(*arys: Any) -> Any:
    return _one_or_all([with_rank(value, 1) for value in arys])


@implements(np.atleast_2d)
def atleast_2d(*arys: Any) -> Any:
    return _one_or_all([with_rank(value, 2) for value in arys])


@implements(np.atleast_3d)
def atleast_3d(*arys: Any) -> Any:
    arrays = [with_rank(value, 2) for value in arys]
    return _one_or_all([array if array.ndim > 2 else placed(array, 0, 3) for array in arrays])


@implements(np.broadcast_to, always=True)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    return primitives.broadcast_to(asarray(array), as_shape(shape))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    arrays = [as_ndarray(value) for value in args]
    dims = primitives.broadcast_shapes(*(array.dims for array in arrays))
    return tuple(array if array.dims == dims else primitives.broadcast_to(array, dims) for array in arrays)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Array:
    array = asarray(m)
    for k in range(array.ndim) if axis is None else some_axes(axis, array.ndim):
        array = along(array, k, array.dims[k], array.dims[k] - 1 - axes(k + 1)[k])
    return as_result(array)


def _flip_existing(value: Any, axis: int) -> Array:
    if asarray(value).ndim <= axis:
        raise ValueError(f"Input must be >= {axis + 1}-d.")
    return flip(value, axis)


@implements(np.flipud)
def flipud(m: Any) -> Array:
    return _flip_existing(m, 0)


@implements(np.fliplr)
def fliplr(m: Any) -> Array:
    return _flip_existing(m, 1)


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Array:
    array = asarray(m)
    plane = [operator.index(axis) for axis in axes]
    if len(plane) != 2 or not all(-array.ndim <= axis < array.ndim for axis in plane):
        raise ValueError(f"Axes={tuple(plane)} are not two axes of an array of ndim={array.ndim}.")
    first, second = some_axes(plane, array.ndim)
    array = array[...]
    for _ in range(k % 4):
        array = swapaxes(flip(array, second), first, second)
    return array


@implements(stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    if writeable:
        raise TraceError("Writeable windows overlap, which cannot be compiled. Write to slices of the array instead.")
    array, windows = asarray(x), as_shape(window_shape)
    slid = range(array.ndim) if axis is None else some_axes(axis, array.ndim, allow_duplicate=True)
    if len(windows) != len(slid):
        raise ValueError("Must provide matching length window_shape and axis")
    dims, positions = list(array.dims), axes(array.ndim + len(windows))
    index = positions[: array.ndim]

    def too_large(window: int, size: int) -> Exception:
        return ValueError(f"window shape {window} cannot be larger than input array shape {size}")

    for k, window, offset in zip(slid, windows, positions[array.ndim :]):
        current().require(at_least(dims[k], window), too_large, window, dims[k])
        dims[k], index[k] = clamped(dims[k] - window + 1), index[k] + offset
    return view(array, [*dims, *windows], index, read_only=True)


@implements(stride_tricks.as_strided)
def as_strided(x: Any, shape: Any = None, strides: Any = None, subok: Any = False, writeable: Any = True) -> Array:
    """Read-only whatever `writeable` says, because the order of writes to overlapping elements is NumPy's secret."""
    array, trace = asarray(x), current()
    width, way_out = array.dtype.itemsize, "Use `sliding_window_view` with a slice, or `np.broadcast_to`."
    if not is_contiguous(array):
        raise TraceError(f"`as_strided` of an array that is not contiguous cannot be compiled. {way_out}")
    dims = array.dims if shape is None else as_shape(shape)
    given = [as_size(step) for step in (array.strides if strides is None else strides)]
    if len(given) != len(dims):
        raise ValueError("mismatch in length of strides and shape")
    flat = reshaping.reshaped_view(array, (product(array.dims),))[0]
    reach = sum(((size - 1) * (step // width) for size, step in zip(dims, given)), ZERO)
    is_used = ONE - neg(product(dims) - 1)
    inside = [at_least(is_used * (flat.dims[0] - 1 - reach), 0), *(at_least(step, 0) for step in given)]
    for condition in inside + [equal(step % width, 0) for step in given]:
        trace.require(condition, lambda: TraceError(f"`as_strided` reaches outside its array's elements. {way_out}"))
    position = sum((along * (step // width) for along, step in zip(axes(len(dims)), given)), ZERO)
    return view(flat, dims, [position], read_only=True)
