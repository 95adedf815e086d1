"""NumPy's functions that write into their argument, and `array.flat`. None may fall back to a call."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.facts import at_least, equal
from ..graph.sizes import Size, neg, product
from ..graph.types import BOOL
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import asarray
from ..trace.loops import Counted
from ..trace.number import kind_of
from ..trace.primitives import apply, axes, copy, iota, scatter, view, write
from ..trace.registry import METHODS, PROPERTIES, implements, registers
from ..trace.reshape import reshaped, unflatten
from .creation import cast_unsafely
from .indexing import without_leading_ones, write_where
from .joining import check_cast
from .keys import flattened, lesser, taken, unravelled
from .matrices import common_size
from .ranges import counting
from .repeating import cycled
from .searching import flatnonzero, integers, key_along_axis, positions_by_mode
from .shapes import along


def _target(value: Any) -> Array:
    if type(value) is not Array or value.is_scalar:
        raise TypeError(f"the destination must be a numpy.ndarray, not {value.__class__.__name__}")
    return value


def _apart(values: Array, target: Array) -> Array:
    if values.cell is target.cell:
        raise TraceError(
            "NumPy reads these values while it writes to the array that they are a view of. Call `.copy()` on them."
        )
    return values


def _first(array: Array, count: Size) -> Array:
    return along(array, 0, count, axes(1)[0])


def _if_any(indices: Array, values: Array) -> Array:
    """The flattened indices, or none if there are no values: NumPy then neither writes nor checks."""
    indices = flattened(indices)
    return _first(indices, indices.dims[0] * neg(-product(values.dims)))


def _put_cycled(target: Array, positions: Array, values: Array) -> None:
    """Writes at flat positions in bounds, going through the values as often as needed."""
    positions = flattened(positions)
    values = cycled(values, positions.dims[0])
    target = target if target.ndim else target[None]
    scatter(target, unravelled(copy(_first(positions, values.dims[0])), target.dims), values, values.dims)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, kind = _target(dst), kind_of(src)
    if kind:
        np.copyto(np.empty((), target.dtype), kind(0), casting)
    else:
        check_cast(asarray(src).dtype, target.dtype, casting)
    source = without_leading_ones(cast_unsafely(src, target.dtype), target.ndim)
    if where is True:
        return write(target, source)
    if type(where) is Array:
        check_cast(where.dtype, BOOL, "safe")
    return write_where(target, source, asarray(where, BOOL))


def _mask_for(target: Array, mask: Any) -> Array:
    mask = asarray(mask, BOOL)
    sizes = product(target.dims), product(mask.dims)
    current().require(equal(*sizes), lambda *_: ValueError("mask and data must be the same size"), *sizes)
    return mask if mask.dims == target.dims else reshaped(mask, target.dims)


def _safely(values: Any, dtype: np.dtype) -> Array:
    if type(values) is Array and not values.is_scalar:
        check_cast(values.dtype, dtype, "safe")
    return asarray(values, dtype)


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    target = _target(a)
    mask, values = _mask_for(target, mask), _safely(values, target.dtype)
    if not values.ndim:
        return write_where(target, values, mask)
    positions, flat = _if_any(flatnonzero(mask), values), flattened(values)
    return _put_cycled(target, positions, taken(flat, apply("remainder", positions, iota((), flat.dims[0])), 0))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    target = _target(arr)
    mask, values = _mask_for(target, mask), _safely(vals, target.dtype)
    if not values.ndim:
        return write_where(target, values, mask)
    positions, count = flatnonzero(mask), product(values.dims)
    if not current().facts.nonnegative(count - 1):
        enough = at_least(count, neg(-positions.dims[0]))
        current().require(enough, lambda: ValueError("Cannot insert from an empty array!"))
    return _put_cycled(target, positions, _apart(values, target))


@implements(np.put, method="put")
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    target = _target(a)
    values = asarray(v, target.dtype)
    _put_cycled(target, positions_by_mode(_if_any(integers(ind), values), (product(target.dims),), 0, mode), values)


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        raise TraceError("`put_along_axis` with axis=None cannot be compiled. Use `np.put`.")
    _target(arr)[key_along_axis(arr, asarray(indices), axis)] = values


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    target = _target(a)
    if wrap and target.ndim == 2:
        Flat(target)[:: target.shape[1] + 1] = val
        return
    length = lesser(*target.dims) if target.ndim == 2 else common_size(target)
    values = cycled(_apart(asarray(val, target.dtype), target), length)
    write(view(target, values.dims, axes(1) * target.ndim), values)


@registers(PROPERTIES, "flat")
class Flat:
    """`array.flat`, which indexes the elements in C order."""

    __slots__ = ("base",)

    def __init__(self, base: Array) -> None:
        self.base = base

    def copy(self) -> Array:
        return copy(flattened(self.base))

    __td_array__ = copy

    def __array__(self, *arguments: Any, **keywords: Any) -> np.ndarray:
        raise TraceError("`.flat` can be indexed, assigned to and iterated over. For anything else use `.ravel()`.")

    __eq__ = __ne__ = __next__ = __array__  # type: ignore[assignment]

    def __len__(self) -> int:
        return len(flattened(self.base))

    def __iter__(self) -> Iterator[Array]:
        return (self[position] for position in range(len(self)))

    def __td_counted__(self) -> Counted:
        dims = self.base.dims
        return Counted(product(dims), lambda position: as_result(view(self.base, (), unflatten(position, dims))))

    def __getitem__(self, key: Any) -> Array:
        found = self.copy()[key]
        return found if found.is_scalar else copy(found)

    def __setitem__(self, key: Any, value: Any) -> None:
        total, values = product(self.base.dims), _apart(asarray(value, self.base.dtype), self.base)
        if type(key) is Array and key.ndim and key.dtype.kind in "iu":
            positions = positions_by_mode(_if_any(key, values), (total,), 0, "raise")
        else:
            positions = counting(total)[key]
        _put_cycled(self.base, positions, values)


@registers(METHODS, "set flat")
def _set_flat(array: Array, value: Any) -> None:
    Flat(array)[:] = value


@registers(METHODS, "set real")
def _set_real(array: Array, value: Any) -> None:
    if array.dtype.kind != "c":
        array[...] = value
    else:
        imaginary = apply("imag", array)
        array[...] = apply("complex", asarray(value, imaginary.dtype), imaginary)


@registers(METHODS, "set imag")
def _set_imag(array: Array, value: Any) -> None:
    if array.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    real = apply("real", array)
    array[...] = apply("complex", real, asarray(value, real.dtype))
