"""Taking elements by position or by condition, and finding positions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.facts import at_least, equal
from ..graph.sizes import Size, neg, product
from ..graph.types import BOOL, DTYPES, F16, F32, I64, Shape
from ..trace import primitives
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import as_shape, asarray
from ..trace.number import check, kind_of, of_condition
from ..trace.primitives import apply, cast, copy, iota, literal
from ..trace.registry import Unfused, implements
from .joining import check_cast, flat_or_axis, stack
from .keys import checked_positions, extremes, flattened, placed, taken, true_positions, unravelled
from .ranges import counting
from .shapes import is_fortran, one_axis, with_rank


def integers(value: Any) -> Array:
    """Indices as NumPy's C functions take them: an array must hold integers, and anything else is converted."""
    array = asarray(value)
    if type(value) is Array and not value.is_scalar:
        check_cast(array.dtype, I64, "same_kind")
    return array if array.dtype.kind in "iu" else cast(array, I64)


def positions_by_mode(indices: Array, dims: Shape, axis: int, mode: Any) -> Array:
    """Indices made into positions along one of `dims` by raising, wrapping or clipping.

    NumPy checks them in a loop over the axes before that one, and so not at all if one of those is empty.
    """
    length, checked = dims[axis], (*dims[:axis], *indices.dims)
    if mode in ("raise", None):
        return checked_positions(indices, length, axis, checked)
    if mode not in ("wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    has_room = at_least(length, neg(-product((*checked, *dims[axis + 1 :]))))
    current().require(has_room, lambda: IndexError("cannot do a non-empty take from an empty axes."))
    indices = cast(indices, I64)
    if mode == "wrap":
        return apply("remainder", indices, iota((), length))
    return apply("maximum", apply("minimum", indices, iota((), length - 1)), literal(0, I64))


@implements(np.take, method="take")
def take(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Array:
    array, axis = flat_or_axis(a, axis)
    return as_result(taken(array, positions_by_mode(integers(indices), array.dims, axis, mode), axis))


def key_along_axis(array: Array, indices: Array, axis: Any) -> tuple[Array, ...]:
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != array.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    axis = one_axis(axis, array.ndim)
    return tuple(indices if k == axis else placed(counting(n), k, array.ndim) for k, n in enumerate(array.dims))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Array:
    array = asarray(arr) if axis is not None else flattened(asarray(arr))
    return array[key_along_axis(array, asarray(indices), 0 if axis is None else axis)]


def _inside(indices: Array, length: Size, problem: str) -> Array:
    """The indices as i64, which unlike those of a key may not be negative."""
    low, high = extremes(indices)
    empty = of_condition(equal(product(indices.dims), 0))
    check(((low >= 0) & (high < iota((), length))) | empty, lambda: ValueError(problem))
    return copy(cast(indices, I64))


def _strictly_by_mode(indices: Array, length: Size, mode: Any, problem: str) -> Array:
    return _inside(indices, length, problem) if mode == "raise" else positions_by_mode(indices, (length,), 0, mode)


@implements(np.choose, method="choose")
def choose(a: Any, choices: Any, *, mode: Any = "raise") -> Array:
    selector = asarray(a)
    if type(choices) not in (list, tuple) or not choices or not np.can_cast(selector.dtype, I64):
        raise Unfused
    dtype = np.result_type(*(kind(0) if (kind := kind_of(x)) else asarray(x).dtype for x in choices))
    selector = _strictly_by_mode(cast(selector, I64), Size.of(len(choices)), mode, "invalid entry in choice array")
    result = literal(0, dtype)
    for number, choice in enumerate(choices):
        result = apply("where", selector == number, cast(asarray(choice), dtype), result)
    return as_result(result)


@implements(np.nonzero, method="nonzero")
def nonzero(a: Any) -> tuple[Array, ...]:
    array = asarray(a)
    if not array.ndim:
        raise Unfused  # An error or a warning, by NumPy's version.
    return tuple(true_positions(cast(array, BOOL)))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Array:
    return true_positions(flattened(copy(asarray(a, BOOL))))[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Array:
    array = asarray(a)
    found = stack(nonzero(with_rank(array, 1)), axis=1)
    return found if array.ndim else found[:, :0]


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Array:
    if asarray(condition).ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis)


@implements(method="compress")
def _compress_method(array: Array, condition: Any, axis: Any = None) -> Array:
    return compress(condition, array, axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Array:
    return take(arr, flatnonzero(condition))


def _in_order(items: Any, order: Any) -> Any:
    return items[::-1] if is_fortran(order) else items


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Array, ...]:
    array, dims = asarray(indices), as_shape(shape)
    if array.dtype.kind not in "iu" or not dims:
        raise Unfused
    flat = _inside(array, product(dims), "index is out of bounds for an array of that shape")
    return tuple(map(as_result, _in_order(unravelled(flat, _in_order(dims, order)), order)))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Array:
    arrays, sizes = [asarray(x) for x in multi_index], as_shape(dims)
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not 0 < len(arrays) == len(sizes) == len(modes) or any(x.dtype.kind not in "iu" for x in arrays):
        raise Unfused
    flat = literal(0, I64)
    for array, size, how in _in_order(list(zip(arrays, sizes, modes)), order):
        position = _strictly_by_mode(array, size, how, "invalid entry in coordinates array")
        flat = apply("add", apply("multiply", flat, iota((), size)), position)
    return as_result(flat)


def comparable(*arrays: Array) -> list[Array]:
    dtype = np.result_type(*(array.dtype for array in arrays))
    if dtype.kind == "c":
        raise Unfused
    return [cast(cast(array, dtype), {F16: F32, BOOL: DTYPES["u8"]}.get(dtype, dtype)) for array in arrays]


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Array:
    if asarray(a).ndim != 1 or side not in ("left", "right") or sorter is not None:
        raise Unfused
    table, values = comparable(asarray(a), asarray(v))
    return as_result(primitives.search(table, values, side == "right"))
