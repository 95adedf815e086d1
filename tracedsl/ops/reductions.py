"""Sums, extrema and their positions, running totals, and the versions of each that skip NaNs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph.sizes import ONE, product
from ..graph.types import BOOL, I64
from ..trace.array import Array, as_result
from ..trace.convert import asarray
from ..trace.number import check
from ..trace.primitives import apply, axes, broadcast_to, concat, iota, literal, reduce
from ..trace.registry import Unfused, implements
from ..trace.reshape import flat_position
from .folds import reduced_axes, require_elements, ufunc_accumulate, ufunc_reduce, with_kept_axes
from .joining import flat_or_axis
from .promotion import NOT_GIVEN, as_output, axes_of, choose, deliver

Implementation = Callable[..., Array]


def without_nans(a: Any, replacement: Any) -> Array:
    a = asarray(a)
    return choose(np.isnan(a), replacement, a) if a.dtype.kind in "fc" else a


def _total(ufunc: np.ufunc) -> Implementation:
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = NOT_GIVEN,
        where: Any = True,
    ) -> Array:
        return ufunc_reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)

    return total


def _extremum(ufunc: np.ufunc) -> Implementation:
    def extremum(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = NOT_GIVEN, where: Any = True
    ) -> Array:
        return ufunc_reduce(ufunc, a, axis, None, out, keepdims, initial, where)

    return extremum


def _quantifier(ufunc: np.ufunc) -> Implementation:
    def quantifier(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True) -> Array:
        return ufunc_reduce(ufunc, a, axis, BOOL, out, keepdims, where=where)

    return quantifier


def _running(ufunc: np.ufunc) -> Implementation:
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
        return ufunc_accumulate(ufunc, *flat_or_axis(a, axis), dtype, out)

    return running


def _cumulative(ufunc: np.ufunc) -> Implementation:
    def cumulative(x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Array:
        if axis is None and asarray(x).ndim > 1:
            raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
        result = _running(ufunc)(x, axis, dtype)
        if not include_initial:
            return result
        (axis,) = axes_of(axis, result.ndim)
        dims = (*result.dims[:axis], ONE, *result.dims[axis + 1 :])
        return concat([broadcast_to(literal(ufunc.identity, result.dtype), dims), result], axis)

    return cumulative


def _skipping_nans(implementation: Implementation, neutral: int) -> Implementation:
    def skipping(a: Any, *arguments: Any, out: Any = None, **keywords: Any) -> Array:
        return implementation(without_nans(a, neutral), *arguments, **keywords, **({} if out is None else {"out": out}))

    return skipping


def _position(ufunc: np.ufunc) -> Implementation:
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Array:
        a = asarray(a)
        if a.dtype.kind == "c":
            raise Unfused
        if isinstance(axis, tuple):
            raise TypeError("'tuple' object cannot be interpreted as an integer")
        along = reduced_axes(axis, a.ndim)
        require_elements(a.dims, along, f"attempt to get arg{ufunc.__name__[:3]} of an empty sequence")
        # The extremum is NaN if any element is, and then only the NaNs match.
        matches = a == ufunc_reduce(ufunc, a, along, keepdims=True)
        matches = matches | (a != a) if a.dtype.kind == "f" else matches
        lengths = tuple(a.dims[axis] for axis in along)
        places = iota(a.dims, flat_position([axes(a.ndim)[axis] for axis in along], lengths))
        first = reduce("minimum", apply("where", matches, places, iota((), product(lengths) - 1)), along)
        return deliver(with_kept_axes(first, along) if keepdims else first, as_output(out))

    return position


def _position_skipping_nans(ufunc: np.ufunc, worst: float) -> Implementation:
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Array:
        a = asarray(a)
        if a.dtype.kind in "fc":
            check(np.all(np.any(a == a, axis)), lambda: ValueError("All-NaN slice encountered"))
        return _position(ufunc)(without_nans(a, worst), axis, out, keepdims=keepdims)

    return position


for _name, _ufunc in (("sum", np.add), ("prod", np.multiply)):
    for _prefix, _implementation in (("", _total(_ufunc)), ("cum", _running(_ufunc))):
        implements(getattr(np, _prefix + _name), method=_prefix + _name)(_implementation)
        implements(getattr(np, f"nan{_prefix}{_name}"))(_skipping_nans(_implementation, _ufunc.identity))
    implements(getattr(np, f"cumulative_{_name}"))(_cumulative(_ufunc))
implements(np.max, np.amax, method="max")(_extremum(np.maximum))
implements(np.min, np.amin, method="min")(_extremum(np.minimum))
implements(np.nanmax)(_extremum(np.fmax))
implements(np.nanmin)(_extremum(np.fmin))
implements(np.any, method="any")(_quantifier(np.logical_or))
implements(np.all, method="all")(_quantifier(np.logical_and))
implements(np.argmax, method="argmax")(_position(np.maximum))
implements(np.argmin, method="argmin")(_position(np.minimum))
implements(np.nanargmax)(_position_skipping_nans(np.maximum, -np.inf))
implements(np.nanargmin)(_position_skipping_nans(np.minimum, np.inf))


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    high, low = (ufunc_reduce(ufunc, a, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum))
    return deliver(high - low, as_output(out))


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return ufunc_reduce(np.add, asarray(a, BOOL), axis, I64, keepdims=keepdims)


@implements(np.trace, method="trace")
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None) -> Array:
    return ufunc_reduce(np.add, np.diagonal(asarray(a), offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.trace)
def matrix_trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Array:
    return as_result(trace(x, offset, -2, -1, dtype))
