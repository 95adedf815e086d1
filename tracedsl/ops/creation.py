"""New arrays of a shape, copies, and conversions between dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.sizes import ONE, Size
from ..graph.types import BOOL, DTYPES, F16, Shape
from ..trace import primitives
from ..trace.array import Array, as_result
from ..trace.convert import as_shape, asarray
from ..trace.number import kind_of
from ..trace.primitives import apply, broadcast_to, cast, copy, supported, write
from ..trace.registry import HANDLERS, METHODS, Unfused, implements, registers
from ..trace.reshape import element_strides, is_surely_contiguous, reshape
from .indexing import without_leading_ones
from .joining import check_cast
from .shapes import as_ndarray, is_fortran, transpose, with_rank


def _keeps_layout(order: Any) -> bool:
    return order in ("K", "k")


def copied(array: Array, order: Any) -> Array:
    """A new array in the given order. Fortran's is the transpose of a cell in C's."""
    if _keeps_layout(order):
        return copy(array, is_surely_contiguous(array))
    return transpose(copy(transpose(array), True)) if is_fortran(order, array) else copy(array, True)


def _in_order(array: Array, order: Any) -> Array:
    """The array itself if NumPy's has the order already, and otherwise a copy."""
    if order is None or order in ("K", "k", "A", "a"):
        return array
    oriented = transpose(array) if is_fortran(order) else array
    result = reshape(oriented, oriented.dims, contiguous=True)
    return array if result.cell is array.cell else transpose(result) if is_fortran(order) else result


def _only_cpu(device: Any, like: Any = None) -> None:
    if device not in (None, "cpu") or not (like is None or isinstance(like, np.ndarray)):
        raise Unfused


def _converted(value: Any, dtype: Any, must_copy: bool | None, order: Any) -> Array:
    array = as_ndarray(value, dtype)
    if must_copy or (array is not value and must_copy is None):
        return copied(array, order or "K")
    result = _in_order(array, order)
    if must_copy is not None and result is not value:
        if result.cell.twins and array is value:
            result.cell.need_exact_aliasing()
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return result


@implements(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: Any = 0,
    like: Any = None,
) -> Array:
    _only_cpu(None, like)
    return with_rank(_converted(object, dtype, copy, order), int(ndmin))


@implements(np.asarray, np.asanyarray)
def as_array(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None, like: Any = None
) -> Array:
    _only_cpu(device, like)
    return _converted(a, dtype, copy, order)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return with_rank(_converted(a, dtype, None, "C"), 1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return with_rank(_converted(a, dtype, None, "F"), 1)


@implements(np.copy)
def copy_function(a: Any, order: Any = "K", subok: bool = False) -> Array:
    return copied(asarray(a), order)


@registers(METHODS, "copy")
def _copy_method(array: Array, order: Any = "C") -> Array:
    return array if array.is_scalar else copied(array, order)


@registers(METHODS, "astype")
def astype(
    array: Array, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Array:
    if casting == "same_value":
        raise Unfused
    check_cast(array.dtype, supported(dtype), casting)
    result = _converted(array, dtype, copy or None, order)
    return as_result(result) if array.is_scalar else result


@implements(np.astype)
def _astype_function(x: Array, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    _only_cpu(device)
    return astype(x, dtype, copy=copy)


def _viewed_as(array: Array, dtype: np.dtype) -> Array:
    pair = {dtype, array.dtype}
    if dtype.itemsize != array.dtype.itemsize or dtype == BOOL or F16 in pair or any(x.kind == "c" for x in pair):
        return HANDLERS["function"](_reinterpret, (array, dtype), {})
    if array.dtype == BOOL or {x.kind for x in pair} == {"i", "u"}:
        return cast(array, dtype)
    return apply("bitcast", array, dtype=dtype)


def _strides_as(array: Array, dtype: np.dtype) -> list[Size]:
    """The strides of a view in another dtype, in its elements. One of another width is contiguous in its last axis."""
    steps = [step * array.dtype.itemsize // dtype.itemsize for step in element_strides(array)]
    return steps if dtype.itemsize == array.dtype.itemsize else [*steps[:-1], ONE]


@registers(METHODS, "view")
def _view_method(array: Array, dtype: Any = None, type: Any = np.ndarray) -> Array:
    if dtype is np.ndarray:
        dtype = None
    if type is not np.ndarray:
        supported(type)  # Raises: subclasses have meanings of their own.
    dtype = array.dtype if dtype is None else supported(dtype)
    if dtype == array.dtype:
        return array if array.is_scalar else array[...]
    result = _viewed_as(array, dtype)
    if array.is_scalar:
        return as_result(result)
    result.cell.mirror(
        array.cell,
        refresh=lambda _, cell: write(Array(cell), _viewed_as(array, dtype)),
        write_back=lambda cell, _: write(array, _viewed_as(Array(cell), array.dtype)),
        strides=lambda: _strides_as(array, dtype),
    )
    return Array(result.cell, read_only=array.read_only)


def _reinterpret(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    # A temporary of ours need not have the layout that let NumPy change the item size.
    return np.asarray(array, order="C").view(dtype)


def _register_scalar_type(kind: type[np.generic]) -> None:
    @implements(kind)
    def construct(value: Any, /) -> Array:
        return as_result(asarray(value, kind))


SCALAR_TYPES = {dtype.type for dtype in DTYPES.values()} | {np.longlong, np.ulonglong}
for _kind in SCALAR_TYPES:
    _register_scalar_type(_kind)


def cast_unsafely(value: Any, dtype: np.dtype) -> Array:
    """The value as `np.copyto` converts it: only a Python int must fit."""
    return asarray(value, dtype) if kind_of(value) is int else cast(asarray(value), dtype)


def filled(dims: Shape, value: Any, dtype: Any, order: Any = "C") -> Array:
    """A new array. With None for `value` its elements are anything."""
    dtype = supported(dtype)
    if value is not None:
        return copied(broadcast_to(without_leading_ones(cast_unsafely(value, dtype), len(dims)), dims), order)
    if _keeps_layout(order):
        return primitives.empty(dims, dtype, c_order=False)
    return transpose(primitives.empty(dims[::-1], dtype)) if is_fortran(order) else primitives.empty(dims, dtype)


def _new(shape: Any, value: Any, dtype: Any, order: Any) -> Array:
    return filled(as_shape(shape), value, dtype, "F" if is_fortran(order) else "C")


def _new_like(model: Any, value: Any, dtype: Any, order: Any, shape: Any) -> Array:
    model = asarray(model)
    dims = model.dims if shape is None else as_shape(shape)
    if order in ("A", "a"):
        order = "F" if is_fortran(order, model) else "C"
    keeps = order is None or _keeps_layout(order)
    result = filled(dims, value, model.dtype if dtype is None else dtype, "K" if keeps else order)
    result.cell.c_order |= keeps and is_surely_contiguous(model)
    return result


def _register_filler(new: Any, like_function: Any, value: int | None) -> None:
    @implements(new, always=True)
    def create(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None) -> Array:
        _only_cpu(device, like)
        return _new(shape, value, dtype, order)

    @implements(like_function, always=True)
    def create_like(
        a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
    ) -> Array:
        _only_cpu(device)
        return _new_like(a, value, dtype, order, shape)


_register_filler(np.zeros, np.zeros_like, 0)
_register_filler(np.ones, np.ones_like, 1)
_register_filler(np.empty, np.empty_like, None)


@implements(np.full, always=True)
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Array:
    _only_cpu(device, like)
    value = asarray(fill_value) if dtype is None or fill_value is None else fill_value
    return _new(shape, value, value.dtype if dtype is None else dtype, order)


@implements(np.full_like, always=True)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    _only_cpu(device)
    return _new_like(a, asarray(None) if fill_value is None else fill_value, dtype, order, shape)
