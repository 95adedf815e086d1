"""Functions of neighbouring samples: differences, integrals, convolutions, polynomials and windows."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph.facts import at_least
from ..graph.sizes import ONE, ZERO, Size, SizeLike, neg, pos, smaller
from ..graph.types import BOOL, DTYPES, F64
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import as_size, asarray
from ..trace.number import kind_of
from ..trace.primitives import axes, broadcast_to, cast, concat, copy, iota, view
from ..trace.registry import Unfused, implements
from .contraction import Factor, conjugated, contract
from .folds import require_elements
from .joining import at_axis
from .keys import flattened, placed
from .promotion import NOT_GIVEN, axes_of, call_for, choose, filled, operand, promoted, widened
from .shapes import along, one_axis, with_rank

_LONGEST_UNROLLED_POLYNOMIAL = 24


def _neighbours(a: Array, axis: int) -> tuple[Array, Array]:
    """All but the first along the axis, and all but the last."""
    return a[at_axis(axis, slice(1, None))], a[at_axis(axis, slice(None, -1))]


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = NOT_GIVEN, append: Any = NOT_GIVEN) -> Any:
    order = operator.index(n)
    if order == 0:
        return a
    a = asarray(a)
    if order < 0 or not a.ndim:
        raise ValueError("diff requires a non-negative order and input that is at least one dimensional")
    axis = one_axis(axis, a.ndim)
    pieces = [asarray(x) for x in (prepend, a, append) if x is not NOT_GIVEN]
    if len(pieces) > 1:
        edge = (*a.dims[:axis], ONE, *a.dims[axis + 1 :])
        a = np.concatenate([x if x.ndim else broadcast_to(x, edge) for x in pieces], axis)
    for _ in range(order):
        a = (np.not_equal if a.dtype == BOOL else np.subtract)(*_neighbours(a, axis))
    return a


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = np.subtract(*_neighbours(flattened(asarray(ary)), 0))
    pieces = [flattened(asarray(x)) for x in (to_begin, steps, to_end) if x is not None]
    return steps if len(pieces) == 1 else np.concatenate(pieces, dtype=steps.dtype)


def _slope(f: Array, axis: int, spacing: Any) -> Array:
    length, position = f.dims[axis], axes(f.ndim)[axis]
    too_small = "Shape of array too small to calculate a numerical gradient, at least 2 elements are required."
    current().require(at_least(length, 2), lambda _: ValueError(too_small), length)
    is_first, is_last = neg(position - 1), neg(length - 2 - position)
    rise = along(f, axis, length, position + 1 - is_last) - along(f, axis, length, position - 1 + is_first)
    dtype = promoted(f, spacing)
    run = choose(iota(f.dims, is_first + is_last) > 0, asarray(spacing, dtype), asarray(2.0 * spacing, dtype))
    return cast(rise / run, f.dtype)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f = asarray(f)
    chosen = axes_of(axis, f.ndim)
    spacings = [operand(x) for x in varargs or (1.0,)]
    spacings *= len(chosen) if len(spacings) == 1 else 1
    uneven = any(not kind_of(x) and x.ndim for x in spacings)
    if uneven or edge_order != 1 or f.dtype == BOOL or len(spacings) != len(chosen):
        raise Unfused
    f = f if f.dtype.kind in "fc" else cast(f, F64)
    slopes = tuple(_slope(f, axis, spacing) for axis, spacing in zip(chosen, spacings))
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = asarray(y)
    if not y.ndim:
        raise Unfused
    chosen = one_axis(axis, y.ndim)
    if x is not None:
        x = asarray(x)
        dx = placed(diff(x), chosen, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    return np.sum(operand(dx) * np.add(*_neighbours(y, chosen)) / 2.0, axis)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Array:
    p = asarray(p)
    steps, dtype = diff(p, axis=axis), promoted(p, period)
    if dtype.kind != "f":
        raise Unfused
    axis, half = one_axis(axis, p.ndim), period / 2
    wrapped = (steps + half) % period - half
    wrapped = choose((wrapped == -half) & (steps > 0), asarray(half, dtype), wrapped)
    jumps = choose(abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    later = _neighbours(p, axis)[0] + np.cumsum(jumps, axis)
    return concat([cast(p[at_axis(axis, slice(1))], dtype), later], axis)


def _convolution(long: Array, short: Array, first: SizeLike, count: Size, overhangs: bool) -> Array:
    """`count` elements of the full convolution, from `first` on."""
    (t, k), dims = axes(2), (count, short.dims[0])
    source = first + t - k
    if not overhangs:
        return contract([Factor(view(long, dims, [source]), "tk"), Factor(short, "k")], "t")
    # Products that fall outside are dropped: padding with zeros would spread the kernel's infinities and NaNs.
    nearest = smaller(pos(source), long.dims[0] - 1)
    terms = widened(view(long, dims, [nearest])) * widened(short)
    inside = iota(dims, neg(source) + neg(long.dims[0] - 1 - source)) == 0
    return cast(np.add.reduce(choose(inside, terms, 0), 1, terms.dtype), long.dtype)


def _convolve(a: Any, v: Any, mode: Any, correlating: bool) -> Array:
    a, v, dtype = asarray(a), asarray(v), promoted(asarray(a), asarray(v))
    if a.ndim != 1 or v.ndim != 1 or mode not in ("full", "same", "valid"):
        raise Unfused
    for name, x in (("a", a), ("v", v)):
        require_elements(x.dims, [0], f"{name} cannot be empty")
    in_order = current().facts.decide(at_least(a.dims[0], v.dims[0]))
    if in_order is None:
        (n,), (m,) = a.dims, v.dims
        length = {"full": n + m - 1, "same": m + pos(n - m), "valid": pos(n - m) + pos(m - n) + 1}[mode]
        return call_for(np.correlate if correlating else np.convolve, (a, v, mode), dtype, (pos(length),))
    a, v = cast(a, dtype), cast(conjugated(v)[::-1] if correlating else v, dtype)
    long, short = (a, v) if in_order else (v, a)
    n, reach = long.dims[0], pos(short.dims[0] - 1)
    middle = _convolution(long, short, reach, pos(n - reach), overhangs=False)
    if mode == "valid":
        return middle
    skipped = ZERO if mode == "full" else (reach + (correlating and not in_order)) // 2
    left = _convolution(long, short, skipped, pos(reach - skipped), overhangs=True)
    right = _convolution(long, short, n, reach if mode == "full" else skipped, overhangs=True)
    whole = concat([left, middle, right], 0)
    return copy(view(whole, [n + reach if mode == "full" else n], axes(1)))


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Array:
    return _convolve(with_rank(a, 1), with_rank(v, 1), mode, correlating=False)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Array:
    return _convolve(a, v, mode, correlating=True)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    coefficients, points = asarray(p), asarray(x)
    if coefficients.ndim != 1:
        raise Unfused
    facts, (length,) = current().facts, coefficients.dims
    if facts.is_static(length) and facts.decide(at_least(_LONGEST_UNROLLED_POLYNOMIAL, length)):
        result = filled(points, 0, points.dtype)
        for coefficient in coefficients:
            result = result * points + coefficient
        return result
    if not (points.ndim and promoted(coefficients, points) == points.dtype):
        raise Unfused  # The result's type depends on whether there is any coefficient.
    return call_for(np.polyval, (coefficients, points), points.dtype, points.dims)


@implements(np.interp, kind="called")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    dtype = DTYPES["c128"] if asarray(fp).dtype.kind == "c" else F64
    return call_for(np.interp, (x, xp, fp, left, right, period), dtype, asarray(x).dims)


def _window(shape: Callable[[Array, Array], Any]) -> Callable[[Any], Array]:
    """`shape` takes positions from `-half` to `half`, and `half`."""

    def window(M: Any) -> Array:
        if not isinstance(M, int | np.integer):
            raise Unfused
        length = pos(as_size(M))
        positions, half = iota((length,), 2 * axes(1)[0] + 1 - length), as_result(iota((), length - 1))
        return choose(half == 0, 1, shape(positions, half))

    return window


implements(np.hanning)(_window(lambda n, half: 0.5 + 0.5 * np.cos(np.pi * n / half)))
implements(np.hamming)(_window(lambda n, half: 0.54 + 0.46 * np.cos(np.pi * n / half)))
implements(np.bartlett)(_window(lambda n, half: 1 - abs(n) / half))
implements(np.blackman)(
    _window(lambda n, half: 0.42 + 0.5 * np.cos(np.pi * n / half) + 0.08 * np.cos(2 * np.pi * n / half))
)
