"""`ufunc.reduce` and `ufunc.accumulate`, on which all reductions and scans are written."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph.facts import at_least
from ..graph.sizes import ONE, ZERO
from ..graph.types import F16, Shape
from ..trace.array import Array
from ..trace.context import current
from ..trace.convert import asarray
from ..trace.primitives import apply, axes, broadcast_to, cast, copy, reduce, scan, supported, view
from .promotion import NOT_GIVEN, as_mask, as_output, axes_of, call_for, choose, deliver, parts, widened
from .real_ufuncs import REAL, scalar_op

_FOLDS = {"add", "multiply", "maximum", "minimum", "fmax", "fmin", "bitwise_and", "bitwise_or", "bitwise_xor"}


def fold_op(ufunc: np.ufunc, dtype: np.dtype) -> str | None:
    """The op of the `Reduce`, `Scan` or `Scatter` node that folds with the ufunc, if there is one."""
    op = scalar_op(ufunc.__name__, dtype)
    return op if ufunc in REAL and op in _FOLDS and (dtype.kind != "c" or op == "add") else None


def _loop_dtype(ufunc: np.ufunc, array: Array, dtype: Any, out: Array | None) -> np.dtype:
    given = (None if out is None else out.dtype, array.dtype, None)
    signature = (None if dtype is None else np.dtype(dtype), None, None)
    return supported(ufunc.resolve_dtypes(given, signature=signature, casting="unsafe", reduction=True)[0])


def _by_parts(fold: Any, op: str, array: Array, along: Any) -> Array:
    if array.dtype.kind == "c":
        return apply("complex", *(fold(op, part, along) for part in parts(array)))
    return cast(fold(op, widened(array), along), array.dtype)


def reduced_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """As `axes_of`, but a rank-0 array may be reduced along axis 0 or -1."""
    if isinstance(axis, list):
        raise TypeError("'list' object cannot be interpreted as an integer")
    if not ndim and axis is not None and not isinstance(axis, tuple) and operator.index(axis) in (0, -1):
        return ()
    return axes_of(axis, ndim)


def with_kept_axes(result: Array, along: Sequence[int]) -> Array:
    """The result of a reduction, with an axis of size 1 in place of each that was folded."""
    ndim, sizes = result.ndim + len(along), iter(result.dims)
    dims = [ONE if axis in along else next(sizes) for axis in range(ndim)]
    return copy(view(result, dims, [position for axis, position in enumerate(axes(ndim)) if axis not in along]))


def require_elements(dims: Shape, along: Sequence[int], message: str) -> None:
    for axis in along:
        current().require(at_least(dims[axis], ONE), lambda _: ValueError(message), dims[axis])


def ufunc_reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Array:
    array, out, mask = asarray(array), as_output(out), as_mask(where)
    along, loop = reduced_axes(axis, array.ndim), _loop_dtype(ufunc, array, dtype, out)
    start = None if initial is NOT_GIVEN or initial is None else asarray(initial, loop)
    if start is not None and start.ndim:
        raise ValueError("setting an array element with a sequence.")
    if start is None and (ufunc.identity is None or initial is None):
        name = f"reduction operation {ufunc.__name__}"
        if mask is not None:
            raise ValueError(f"{name} does not have an identity, so to use a where mask one has to specify 'initial'")
        require_elements(array.dims, along, f"zero-size array to {name} which has no identity")
    if op := fold_op(ufunc, loop):
        values = cast(array, loop)
        if mask is not None:
            neutral = start if ufunc.identity is None else np.array(ufunc.identity).astype(loop)
            values = choose(broadcast_to(mask, array.dims), values, neutral)
        result = _by_parts(reduce, op, values, along)
        if start is not None:
            result = ufunc(start, result)
        elif op == "add" and not along and initial is not None:
            result = result + 0  # A sum starts from +0.0.
    else:
        dims = tuple(size for axis, size in enumerate(array.dims) if axis not in along)
        named = {"axis": along, "dtype": loop, "where": True if mask is None else mask}
        named |= {} if initial is NOT_GIVEN else {"initial": start}
        result = call_for(ufunc.reduce, (array,), loop, dims, **named)
    return deliver(with_kept_axes(result, along) if keepdims else result, out)


def _one_axis(array: Array, axis: Any, method: str) -> int:
    if not array.ndim:
        raise TypeError(f"cannot {method} on a scalar")
    along = axes_of(axis, array.ndim)
    if len(along) != 1:
        raise ValueError(f"{method} does not allow multiple axes")
    return along[0]


def ufunc_accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Array:
    array, out = asarray(array), as_output(out)
    axis, loop = _one_axis(array, axis, "accumulate"), _loop_dtype(ufunc, array, dtype, out)
    op = fold_op(ufunc, loop)
    # A running f16 sum or product rounds at every step, which a scan in f32 would not.
    if op is None or (loop == F16 and op in ("add", "multiply")):
        return deliver(call_for(ufunc.accumulate, (array, axis, loop), loop, array.dims), out)
    return deliver(_by_parts(scan, op, cast(array, loop), axis), out)


def ufunc_reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Array:
    array, out, starts = asarray(array), as_output(out), asarray(indices)
    axis, loop = _one_axis(array, axis, "reduceat"), _loop_dtype(ufunc, array, dtype, out)
    dims = (*array.dims[:axis], starts.dims[0] if starts.ndim else ZERO, *array.dims[axis + 1 :])
    return deliver(call_for(ufunc.reduceat, (array, indices, axis, loop), loop, dims), out)
