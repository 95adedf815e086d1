"""Means, variances, covariances and norms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph.facts import equal
from ..graph.sizes import ONE, product
from ..graph.types import F16, F32, F64, I64
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import asarray
from ..trace.number import check, pinned
from ..trace.primitives import axes, broadcast_to, cast, concat, copy, iota, view
from ..trace.registry import Unfused, implements
from .contraction import Factor, arranged, conjugated
from .folds import ufunc_reduce, with_kept_axes
from .promotion import NOT_GIVEN, as_mask, as_output, axes_of, choose, deliver, parts, require_shape


def _count(a: Array, along: tuple[int, ...], keepdims: Any, mask: Array | None) -> Array:
    if mask is None:
        return iota((), product(a.dims[axis] for axis in along))
    return ufunc_reduce(np.add, broadcast_to(mask, a.dims), along, I64, keepdims=keepdims)


def _divided(total: Array, count: Array) -> Array:
    """The quotient in the total's dtype. Only f32 and f64 hold a count well enough to divide by it themselves."""
    return as_result(cast(total / (cast(count, total.dtype) if total.dtype in (F32, F64) else count), total.dtype))


def _average(values: Array, along: tuple[int, ...], dtype: Any, keepdims: Any, mask: Array | None) -> Array:
    total = ufunc_reduce(np.add, values, along, dtype, keepdims=keepdims, where=True if mask is None else mask)
    return _divided(total, _count(values, along, keepdims, mask))


def squared_magnitude(x: Array) -> Array:
    if x.dtype.kind != "c":
        return x * x
    real, imag = parts(x)
    return real * real + imag * imag


def _as_float(value: Any) -> Array:
    array = asarray(value)
    return array if array.dtype.kind in "fc" else cast(array, F64)


def _numbers_only(a: Array, dtype: Any, where: Any) -> Array | None:
    mask = as_mask(where)
    if a.dtype.kind not in "fc":
        return mask
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        raise TypeError("If a is inexact, then dtype must be inexact")
    return a == a if mask is None else (a == a) & broadcast_to(mask, a.dims)


def _mean(skips_nans: bool) -> Callable[..., Array]:
    def mean(
        a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
    ) -> Array:
        a = asarray(a)
        mask = _numbers_only(a, dtype, where) if skips_nans else as_mask(where)
        if dtype is None and a.dtype == F16 and not skips_nans:
            return _into(out, cast(_average(a, axes_of(axis, a.ndim), F32, keepdims, mask), F16))
        return _into(out, _average(_as_float(a) if dtype is None else a, axes_of(axis, a.ndim), dtype, keepdims, mask))

    return mean


def _into(out: Any, result: Any) -> Array:
    target = as_output(out)
    if target is not None and target.dtype != result.dtype:
        raise Unfused  # NumPy would hold each intermediate result in that dtype.
    return deliver(result, target)


def _spread(skips_nans: bool, root: bool) -> Callable[..., Array]:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = NOT_GIVEN,
    ) -> Array:
        a = asarray(a)
        if correction is not NOT_GIVEN:
            if ddof != 0:
                raise ValueError("ddof and correction can't be provided simultaneously.")
            ddof = correction
        if dtype is not None and np.dtype(dtype).kind != "f":
            raise Unfused
        along, mask = axes_of(axis, a.ndim), _numbers_only(a, dtype, where) if skips_nans else as_mask(where)
        inexact_with_nans = skips_nans and a.dtype.kind in "fc"
        if mean is None:
            mean = _average(_as_float(a) if dtype is None else a, along, dtype, True, mask)
        squares = squared_magnitude(cast(a - mean, a.dtype) if inexact_with_nans else a - mean)
        squares = _as_float(squares) if dtype is None else squares
        total = ufunc_reduce(np.add, squares, along, dtype, keepdims=keepdims, where=True if mask is None else mask)
        freedom = _count(a, along, keepdims, mask) - ddof
        result = _divided(total, np.maximum(freedom, 0))
        result = choose(freedom <= 0, np.nan, result) if inexact_with_nans else result
        return _into(out, np.sqrt(result) if root else result)

    return spread


implements(np.mean, method="mean")(_mean(skips_nans=False))
implements(np.var, method="var")(_spread(skips_nans=False, root=False))
implements(np.std, method="std")(_spread(skips_nans=False, root=True))
implements(np.nanmean)(_mean(skips_nans=True))
implements(np.nanvar)(_spread(skips_nans=True, root=False))
implements(np.nanstd)(_spread(skips_nans=True, root=True))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False) -> Any:
    a = asarray(a)
    along = axes_of(axis, a.ndim)
    if weights is None:
        result = np.mean(a, along, keepdims=keepdims)
        scale = cast(_count(a, along, keepdims, None), result.dtype)
    else:
        weights = _aligned_weights(asarray(weights), a, None if axis is None else along)
        dtype = np.result_type(a.dtype, weights.dtype, *([F64] if a.dtype.kind in "biu" else []))
        scale = ufunc_reduce(np.add, weights, along, dtype, keepdims=keepdims)
        check(np.all(scale != 0), lambda: ZeroDivisionError("Weights sum to zero, can't be normalized"))
        result = ufunc_reduce(np.add, cast(a, dtype) * weights, along, keepdims=keepdims) / scale
    return (result, as_result(copy(broadcast_to(scale, result.dims)))) if returned else result


def _aligned_weights(weights: Array, a: Array, along: tuple[int, ...] | None) -> Array:
    if weights.ndim == a.ndim:
        same = [current().facts.decide(equal(*sizes)) for sizes in zip(weights.dims, a.dims)]
        if False not in same:
            require_shape(weights.dims, a.dims, "Shapes of a and weights differ")
            return weights
    if along is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    wanted = tuple(a.dims[axis] for axis in along)
    require_shape(weights.dims, wanted, "Shape of weights must be consistent with shape of a along specified axis.")
    sizes: dict[Any, Any] = {axis: size if axis in along else ONE for axis, size in enumerate(a.dims)}
    return arranged(Factor(weights, along), range(a.ndim), sizes)


def _variables(x: Array, rowvar: Any) -> Array:
    """The matrix with a row for each variable."""
    if x.ndim > 2:
        raise ValueError("m has more than 2 dimensions")
    if x.ndim < 2:
        return broadcast_to(x, (ONE, *(x.dims or (ONE,))))
    if not rowvar and current().facts.decide(equal(x.dims[0], 1)):
        raise Unfused  # Whether a single row is transposed depends on the argument and on NumPy's version.
    return x if rowvar else view(x, x.dims[::-1], axes(2)[::-1])


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None, *, dtype: Any = None) -> Array:
    arrays = [asarray(x) for x in (m, y) if x is not None]
    dtype = np.result_type(*(x.dtype for x in arrays), F64) if dtype is None else np.dtype(dtype)
    if dtype.kind not in "fc" or not (ddof is None or isinstance(ddof, int)):
        raise Unfused
    rows = [_variables(cast(x, dtype), rowvar) for x in arrays]
    if y is not None and current().facts.decide(equal(rows[0].dims[0], 0)):
        raise Unfused
    data = rows[0] if y is None else concat(rows, 0)
    single = current().facts.decide(equal(data.dims[0], 1))
    if single is None:
        raise Unfused
    centred = data - np.mean(data, axis=1, keepdims=True)
    freedom = np.maximum(iota((), data.dims[1]) - (int(not bias) if ddof is None else ddof), 0)
    result = cast(centred @ conjugated(centred).T * (1 / freedom), dtype)
    return copy(view(result, (), (0, 0))) if single else result


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Array:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.dtype.kind == "c":
        raise Unfused
    if not c.ndim:
        return c / c
    deviation = np.sqrt(np.diagonal(c))
    return np.minimum(np.maximum(c / deviation[:, None] / deviation, -1), 1)


def _vector_norm(x: Array, order: Any, along: tuple[int, ...]) -> Any:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    if order is None or order == 2:
        return np.sqrt(ufunc_reduce(np.add, squared_magnitude(x), along))
    size = abs(x)
    if order == np.inf:
        return ufunc_reduce(np.maximum, size, along, initial=0)
    if order == -np.inf:
        return ufunc_reduce(np.minimum, size, along)
    if order == 0:
        return ufunc_reduce(np.add, x != 0, along, size.dtype)
    return ufunc_reduce(np.add, size ** float(order), along) ** (1 / float(order))


def _matrix_norm(x: Array, order: Any, along: tuple[int, ...]) -> Array:
    if order in (None, "fro", "f"):
        return _vector_norm(x, 2, along)
    if order not in (1, -1, np.inf, -np.inf):
        raise Unfused
    summed, compared = along if abs(order) == 1 else along[::-1]
    return _vector_norm(_vector_norm(x, 1, (summed,)), order * np.inf, (compared - (compared > summed),))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Array:
    x, order = _as_float(x), _plain_order(ord)
    along = axes_of(axis, x.ndim)
    if len(along) not in (1, 2) and not (axis is None and order is None):
        raise ValueError("Improper number of dimensions to norm.")
    result = (_matrix_norm if len(along) == 2 else _vector_norm)(x, order, along)
    return as_result(with_kept_axes(result, along) if keepdims else result)


def _plain_order(order: Any) -> Any:
    """The order picks the formula, so it is a constant of the trace."""
    if type(order) is Array or not getattr(order, "is_static", True):
        raise Unfused
    return pinned(order)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Array:
    x = _as_float(x)
    along = axes_of(axis, x.ndim)
    result = _vector_norm(x, _plain_order(ord), along)
    return as_result(with_kept_axes(result, along) if keepdims else result)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)
