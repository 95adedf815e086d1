"""Diagonals and triangles."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.facts import equal
from ..graph.sizes import Size
from ..trace.array import Array
from ..trace.context import current
from ..trace.convert import as_length, as_size, asarray
from ..trace.primitives import apply, axes, cast, copy, iota, literal, supported, view, write
from ..trace.registry import Unfused, implements
from .creation import copied, filled
from .keys import as_offset, clamped, flattened, lesser, placed, true_positions
from .ranges import counting
from .shapes import flip, moveaxis, some_axes


def _against_diagonal(op: str, rows: Size, columns: Size, k: Any, above: bool = False) -> Array:
    """Compares each element's diagonal with the k-th."""
    if not isinstance(k, int | np.integer):
        raise Unfused
    row, column = axes(2)
    sides = [iota((rows, columns), column - row), iota((), as_offset(k))]
    return apply(op, *(sides[::-1] if above else sides))


@implements(np.eye, always=True)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C") -> Array:
    mask = _against_diagonal("equal", as_length(N), as_length(N if M is None else M), k)
    return copied(cast(mask, supported(dtype)), order)


@implements(np.identity, always=True)
def identity(n: Any, dtype: Any = None) -> Array:
    return eye(n, dtype=dtype)


def _triangle(rows: Any, columns: Any, k: Any, above: bool) -> Array:
    height, width = (clamped(as_size(size)) for size in (rows, rows if columns is None else columns))
    return _against_diagonal("less_equal", height, width, k, above)


@implements(np.tri, always=True)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    return copy(cast(_triangle(N, M, k, above=False), supported(dtype)), c_order=True)


def _register_triangle(keep: Any, indices: Any, indices_from: Any, above: bool) -> None:
    @implements(keep)
    def keep_triangle(m: Any, k: Any = 0) -> Array:
        array = asarray(m)
        if not array.ndim:
            raise Unfused
        mask = _against_diagonal("less_equal", array.dims[-2:][0], array.dims[-1], k, above)
        return apply("where", mask, array, literal(0, array.dtype))

    @implements(indices, always=True)
    def triangle_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
        return tuple(true_positions(_triangle(n, m, k, above)))

    @implements(indices_from)
    def triangle_indices_from(arr: Array, k: Any = 0) -> tuple[Array, ...]:
        if arr.ndim != 2:
            raise ValueError("input array must be 2-d")
        return triangle_indices(arr.shape[0], k, arr.shape[1])


_register_triangle(np.tril, np.tril_indices, np.tril_indices_from, above=False)
_register_triangle(np.triu, np.triu_indices, np.triu_indices_from, above=True)


@implements(np.diag_indices, always=True)
def diag_indices(n: Any, ndim: Any = 2) -> tuple[Array, ...]:
    return (counting(clamped(as_size(n))),) * int(ndim)


@implements(np.diag_indices_from)
def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    return (counting(common_size(arr)),) * arr.ndim


def common_size(array: Array) -> Size:
    """The size that all axes must have, of which there must be two or more."""
    if array.ndim < 2:
        raise ValueError("input array must be at least 2-d")
    for size in array.dims[1:]:
        sizes = array.dims[0], size
        current().require(equal(*sizes), lambda *_: ValueError("All dimensions must be of equal length"), *sizes)
    return array.dims[0]


def last_diagonal(array: Array, offset: Size, read_only: bool = False) -> Array:
    """A view of a diagonal of the last two axes."""
    *outer, position = axes(array.ndim - 1)
    row, column = clamped(-offset), clamped(offset)
    length = clamped(lesser(array.dims[-2] - row, array.dims[-1] - column))
    return view(array, [*array.dims[:-2], length], [*outer, position + row, position + column], read_only)


@implements(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    array = asarray(a)
    if array.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    plane = some_axes((axis1, axis2), array.ndim)
    return last_diagonal(moveaxis(array, plane, (-2, -1)), as_offset(offset), read_only=True)


@implements(np.linalg.diagonal)
def _linalg_diagonal(x: Any, /, *, offset: Any = 0) -> Array:
    return diagonal(x, offset, -2, -1)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Array:
    values, offset, position = flattened(asarray(v)), as_offset(k), axes(1)[0]
    row, column = clamped(-offset), clamped(offset)
    result = filled((values.dims[0] + row + column,) * 2, 0, values.dtype)
    write(view(result, values.dims, [position + row, position + column]), values)
    return result


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Array:
    array = asarray(v)
    if array.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagflat(array, k) if array.ndim == 1 else diagonal(array, k)


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Array:
    array = asarray(x)
    if array.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    dtype, count = np.promote_types(array.dtype, int), array.dims[0] if N is None else as_length(N)
    factors = apply("where", counting(count) == 0, literal(1, dtype), placed(cast(array, dtype), 0, 2))
    powers = factors.cumprod(axis=1)
    return copy(powers if increasing else flip(powers, 1), c_order=True)
