"""Joining arrays, splitting them, and inserting or deleting parts."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ..graph.facts import equal
from ..graph.sizes import ONE, Size, neg
from ..graph.types import BOOL
from ..trace.array import Array
from ..trace.context import current
from ..trace.convert import as_size, asarray
from ..trace.number import kind_of, of_size
from ..trace.primitives import axes, broadcast_to, cast, concat, copy, literal, supported
from ..trace.registry import Unfused, implements
from .indexing import without_leading_ones
from .keys import checked_index, clamped, flattened, lesser
from .shapes import along, atleast_3d, expand_dims, moveaxis, one_axis, transpose, with_rank


def check_cast(given: np.dtype, wanted: np.dtype, casting: Any) -> None:
    if not np.can_cast(given, wanted, casting):
        raise TypeError(f"Cannot cast array data from {given!r} to {wanted!r} according to the rule {casting!r}")


def _arrays(values: Any) -> list[Array]:
    if not hasattr(type(values), "__getitem__"):
        raise TypeError('arrays to stack must be passed as a "sequence" type such as list or tuple.')
    arrays = [asarray(value) for value in values]
    if not arrays:
        raise ValueError("need at least one array to concatenate")
    return arrays


def at_axis(axis: int, item: Any) -> tuple[Any, ...]:
    """The key that applies `item` to one axis."""
    return (*[slice(None)] * axis, item)


def flat_or_axis(value: Any, axis: Any) -> tuple[Array, int]:
    """The array and the axis, where None stands for the only axis of the flattened array."""
    array = asarray(value)
    if axis is None or not array.ndim:
        return flattened(array), one_axis(0 if axis is None else axis, 1)
    return array, one_axis(axis, array.ndim)


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    if axis is None and any(map(kind_of, arrays)):
        raise Unfused  # Whether a Python number is weak here depends on NumPy's version.
    parts = [flattened(part) if axis is None else part for part in _arrays(arrays)]
    if any(part.ndim != parts[0].ndim or not part.ndim for part in parts):
        raise ValueError("all the input arrays must have same number of dimensions, and at least one")
    axis = 0 if axis is None else one_axis(axis, parts[0].ndim)
    dtype = np.result_type(*(part.dtype for part in parts)) if dtype is None else supported(dtype)
    for part in parts:
        check_cast(part.dtype, dtype, casting)
    return concat([cast(part, dtype) for part in parts], axis)


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    parts = _arrays(arrays)
    if any(part.ndim != parts[0].ndim for part in parts):
        raise ValueError("all input arrays must have the same shape")
    return concatenate([expand_dims(part, axis) for part in parts], axis, dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    parts = [with_rank(part, 1) for part in _arrays(tup)]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    return concatenate([with_rank(part, 2) for part in _arrays(tup)], dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Any) -> Array:
    return concatenate([atleast_3d(part) for part in _arrays(tup)], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Array:
    return concatenate([part if part.ndim > 1 else transpose(with_rank(part, 2)) for part in _arrays(tup)], 1)


@implements(np.block)
def block(arrays: Any) -> Array:
    def blocks(nest: Any, depth: int) -> list[tuple[Array, int]]:
        if isinstance(nest, tuple):
            raise TypeError("Only lists can be used to arrange blocks, not tuples.")
        if type(nest) is not list:
            return [(asarray(nest), depth)]
        if not nest:
            raise ValueError("Lists of blocks cannot be empty")
        return [found for item in nest for found in blocks(item, depth + 1)]

    parts, depths = zip(*blocks(arrays, 0))
    if len(set(depths)) > 1:
        raise ValueError("List depths are mismatched.")
    rank = max(depths[0], *(part.ndim for part in parts))

    def joined(nest: Any, depth: int) -> Array:
        return concatenate([joined(item, depth - 1) for item in nest], -depth) if depth else with_rank(nest, rank)

    return copy(joined(arrays, depths[0]))


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Array:
    return concatenate([asarray(arr), asarray(values)], axis)


def _is_count(value: Any) -> bool:
    return value.ndim == 0 if type(value) is Array else not hasattr(type(value), "__len__")


def _split(value: Any, cuts: Any, axis: Any, evenly: bool) -> list[Array]:
    array = asarray(value)
    axis = range(array.ndim)[axis]
    if not _is_count(cuts):
        return [array[at_axis(axis, slice(*ends))] for ends in itertools.pairwise([None, *cuts, None])]
    count, position = int(cuts), axes(axis + 1)[axis]
    if count <= 0:
        raise (ZeroDivisionError if evenly and not count else ValueError)("number sections must be larger than 0.")
    if evenly:
        problem = "array split does not result in an equal division"
        current().require(equal(array.dims[axis] % count, 0), lambda _: ValueError(problem), array.dims[axis])
    each, extra = array.dims[axis] // count, Size.of(0) if evenly else array.dims[axis] % count
    starts = [each * k + lesser(Size.of(k), extra) for k in range(count)]
    return [along(array, axis, each + neg(k - extra), position + start) for k, start in enumerate(starts)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    return _split(ary, indices_or_sections, axis, evenly=True)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    return _split(ary, indices_or_sections, axis, evenly=False)


def _split_with_rank(value: Any, cuts: Any, rank: int, axis: int) -> list[Array]:
    if asarray(value).ndim < rank:
        raise ValueError(f"this split only works on arrays of {rank} or more dimensions")
    return split(value, cuts, axis)


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return _split_with_rank(ary, indices_or_sections, 1, int(asarray(ary).ndim > 1))


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return _split_with_rank(ary, indices_or_sections, 2, 0)


@implements(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return _split_with_rank(ary, indices_or_sections, 3, 2)


@implements(np.unstack)
def unstack(x: Array, /, *, axis: Any = 0) -> tuple[Array, ...]:
    if not x.ndim:
        raise ValueError("Input array must be at least 1-d.")
    return tuple(moveaxis(x, axis, 0))


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Array:
    if not _is_integer(obj):
        raise Unfused
    array, axis = flat_or_axis(arr, axis)
    index, length = as_size(obj), array.dims[axis]
    cut = of_size(clamped(checked_index(index, length + 1 - neg(index), axis)))
    new = moveaxis(with_rank(asarray(values, array.dtype), array.ndim), 0, axis)
    dims = (*array.dims[:axis], new.dims[axis], *array.dims[axis + 1 :])
    middle = broadcast_to(without_leading_ones(new, array.ndim), dims)
    return concat([array[at_axis(axis, slice(cut))], middle, array[at_axis(axis, slice(cut, None))]], axis)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Array:
    array, axis = flat_or_axis(arr, axis)
    length, position = array.dims[axis], axes(axis + 1)[axis]
    if _is_integer(obj):
        gone = checked_index(as_size(obj), length, axis)
        return copy(along(array, axis, clamped(length - ONE), position + 1 - neg(position - gone)))
    if type(obj) is not slice and asarray(obj).dtype == BOOL:
        mask, problem = asarray(obj), "boolean array argument obj to delete must match the length of the axis"
        if mask.ndim != 1:
            raise ValueError(problem)
        current().require(equal(mask.dims[0], length), lambda *_: ValueError(problem), mask.dims[0], length)
        return array[at_axis(axis, ~mask)]
    keep = copy(broadcast_to(literal(True, BOOL), (length,)))
    keep[obj,] = False
    return array[at_axis(axis, keep)]
