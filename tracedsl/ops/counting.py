"""Counting values into bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.facts import at_least, equal
from ..graph.sizes import Size
from ..graph.types import BOOL, DTYPES, F32, F64, I64, U64
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import as_length, asarray
from ..trace.number import check, kind_of, of_condition, of_size
from ..trace.primitives import apply, cast, copy, iota, literal, reduce, scatter, search
from ..trace.registry import Unfused, implements
from .creation import filled
from .joining import check_cast
from .keys import clamped, evident_range, extremes, flattened, taken
from .ranges import linspace
from .searching import comparable
from .shapes import flip


def _tally(bins: Array, length: Size, weights: Array) -> Array:
    totals = filled((length,), 0, weights.dtype)
    scatter(totals, [bins], weights, bins.dims, "add")
    return totals


def _is_empty(values: Array) -> Array:
    return asarray(of_condition(equal(values.dims[0], 0)))


def _bin_count(values: Array, least: Size) -> Size:
    trace, known = current(), evident_range(values)
    if known and trace.facts.nonnegative(known[0]) and trace.facts.nonnegative(least - known[1] - 1):
        return least
    low, high = extremes(values)
    valid = ((low >= 0) & (high < 2**62)) | _is_empty(values)
    check(valid, lambda: ValueError("'list' argument must have no negative elements"))
    found = apply("where", _is_empty(values), literal(0, I64), high + 1)
    return trace.bind(apply("maximum", found, iota((), least)).read(), "bins", least)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    values, amounts = asarray(x), literal(1, I64) if weights is None else asarray(weights)
    if values.ndim != 1 or values.dtype.kind not in "biu" or minlength is None:
        raise Unfused
    values, trace = cast(values, DTYPES["u8"]) if values.dtype == BOOL else values, current()
    # With no values, NumPy gives integers whatever the weights are.
    if weights is not None and trace.facts.decide(equal(values.dims[0], 0)):
        amounts = literal(1, I64)
    elif weights is not None:
        problem = "The weights and list don't have the same length."
        if amounts.ndim != 1:
            raise ValueError(problem)
        check_cast(amounts.dtype, F64, "safe")
        sizes = values.dims[0], amounts.dims[0]
        trace.require(equal(*sizes), lambda *_: ValueError(problem), *sizes)
        amounts = cast(amounts, F64)
    return _tally(cast(values, I64), _bin_count(values, as_length(minlength)), amounts)


def _falls(edges: Array) -> Array:
    return (edges[1:] < edges[:-1]).any()


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Array:
    edges, values = comparable(asarray(bins), asarray(x))
    if edges.ndim != 1:
        raise Unfused
    falls = _falls(edges)
    check(~(falls & _falls(flip(edges))), lambda: ValueError("bins must be monotonically increasing or decreasing"))
    found = search(apply("where", falls, flip(edges), edges), values, not right)
    return as_result(apply("where", falls, of_size(edges.dims[0]) - found, found))


def _even_edges(values: Array, count: Size, limits: Any) -> tuple[Array, Array, Array]:
    """The edges of equal bins, and the least and greatest value that they count."""
    dtype = values.dtype if values.dtype.kind == "f" else F64
    if limits is None:
        first, last = (as_result(reduce(op, values, [0])) for op in ("minimum", "maximum"))
        margin = cast(first == last, dtype) * 0.5
        first = apply("where", _is_empty(values), literal(0, dtype), cast(first, dtype))
        last = apply("where", _is_empty(values), literal(1, dtype), cast(last, dtype))
    else:
        first, last = (asarray(limit, F64) for limit in limits)
        margin = cast(first == last, F64) * 0.5
    valid = np.isfinite(first) & np.isfinite(last) & (first <= last)
    check(valid, lambda low, high: ValueError(f"range of [{low}, {high}] is not finite and rising"), first, last)
    first, last = first - margin, last + margin
    edges = linspace(first, last, of_size(count + 1), dtype=dtype)
    if limits is None and dtype != F64:
        # Without values the limits are Python's 0 and 1, which are not rounded until the end.
        edges = apply("where", _is_empty(values), linspace(0, 1, of_size(count + 1), dtype=dtype), edges)
    check(np.all(edges[:-1] < edges[1:]), lambda: ValueError("Too many bins for data range."))
    return edges, cast(first, dtype), cast(last, dtype)


def _even_bins(values: Array, edges: Array, first: Array, last: Array, count: Size) -> Array:
    """Each value's bin, or `count` for none. The estimate may be one off, so it is corrected by the edges."""
    values, top = cast(values, edges.dtype), iota((), count - 1)
    estimate = cast((values - first) / (last - first) * of_size(count), I64)
    bins = apply("maximum", apply("minimum", estimate, top), literal(0, I64))
    bins = bins - (values < taken(edges, bins, 0)) + ((values >= taken(edges, bins + 1, 0)) & (bins != top))
    return apply("where", (values >= first) & (values <= last) & (bins >= 0), bins, top + 1)


def _uneven_bins(values: Array, edges: Array, count: Size) -> Array:
    edges, values = comparable(edges, values)
    check(~_falls(edges), lambda: ValueError("`bins` must increase monotonically, when an array"))
    bins = search(edges, values, True) - 1 - (values == edges[-1])
    return apply("where", bins < 0, iota((), count), bins)


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    values, trace = flattened(asarray(a)), current()
    if weights is not None or isinstance(bins, str) or not (values.dtype.kind in "iu" or values.dtype in (F32, F64)):
        raise Unfused
    if asarray(bins).ndim == 1 and trace.facts.decide(at_least(asarray(bins).dims[0], 1)):
        edges = asarray(bins)
        count = clamped(edges.dims[0] - 1)
        found = _uneven_bins(values, edges, count)
    else:
        # NumPy compares 64-bit integers with the limits exactly, and NumPy scalars as limits change the dtype.
        plain_limits = range is None or all(kind_of(limit) in (int, float) for limit in range)
        if asarray(bins).ndim or not plain_limits or (range is not None and values.dtype in (I64, U64)):
            raise Unfused
        count = as_length(bins)
        trace.require(at_least(count, 1), lambda: ValueError("`bins` must be positive, when an integer"))
        edges, first, last = _even_edges(values, count, range)
        found = _even_bins(values, edges, first, last, count)
    counts = copy(_tally(found, count + 1, literal(1, I64))[:-1])
    return counts / asarray(np.diff(edges), F64) / counts.sum() if density else counts, edges
