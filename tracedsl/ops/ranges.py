"""Evenly spaced numbers, and grids of them. Each follows NumPy's own arithmetic, to give the same bits."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph.facts import at_least, equal
from ..graph.sizes import ZERO, Size, larger, neg
from ..graph.types import BOOL, F16, F32, F64, I64, U64, Shape
from ..trace import primitives
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import as_length, as_shape, as_size, asarray, assignable, to_int
from ..trace.elements import element
from ..trace.number import check, kind_of, of_size
from ..trace.primitives import apply, axes, broadcast_to, cast, iota, literal, supported
from ..trace.registry import HANDLERS, Unfused, implements
from ..trace.trees import has_traced
from .joining import concatenate
from .keys import clamped, placed, true_positions
from .shapes import moveaxis, ravel, transpose, with_rank

# With a step below this, NumPy's division in floating point counts the elements of any range that fits in memory.
_EXACT_STEP = 2**20


def counting(length: Size) -> Array:
    """0, 1, ... as i64."""
    return iota((length,), axes(1)[0])


def _is_integral(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "iu")


def _is_plain(value: Any, number: int) -> bool:
    return type(value) is int and value == number


def _is_exact_step(step: Any) -> bool:
    if not _is_integral(step):
        return False
    size = as_size(step)
    facts = current().facts
    return facts.is_static(size) and all(facts.decide(at_least(_EXACT_STEP, side)) for side in (size, -size))


def _range_length(start: Any, stop: Any, step: Any) -> Size:
    """ceil((stop - start) / step), which may be negative."""
    delta = stop if _is_plain(start, 0) else stop - start
    # A narrow NumPy integer would be divided in f64 too, so exactly; a u64 may not fit a size.
    if _is_integral(delta) and asarray(delta).dtype != U64 and _is_exact_step(step):
        distance, stride = as_size(delta), as_size(step)
        problem = ZeroDivisionError if kind_of(delta) and kind_of(step) else ValueError
        current().require(equal(stride, 0).negated(), lambda: problem("division by zero"))
        sign = 1 if current().decide(at_least(stride, 0)) else -1
        return (distance * sign - 1) // (stride * sign) + 1
    with np.errstate(all="ignore"):
        ratio = delta if _is_plain(step, 1) else delta / step
        ratio = as_result(asarray(ratio, F64)) if has_traced(ratio) else np.float64(ratio)
        check(abs(ratio) < 2.0**63, lambda: ValueError("arange: cannot compute length"))
        # A quotient that underflows to +0 still leaves room for the start.
        count = np.ceil(ratio) + ((ratio == 0) & (delta != 0) & ~np.signbit(ratio))
    return as_size(count.astype(I64))


def _stored(value: Any, dtype: np.dtype, place: int, length: Size) -> Array:
    """`value` in `dtype`. It must fit only if the range is long enough to have that place."""
    if dtype.kind in "iu" and not (_is_integral(value) and np.can_cast(asarray(value).dtype, dtype)):
        bounds = np.iinfo(dtype)
        if has_traced(value) or not bounds.min <= value <= bounds.max:
            value = value * (of_size(length) > place)
    return assignable(value, dtype)


@implements(np.arange, always=True)
def arange(first: Any = None, /, stop: Any = None, step: Any = None, dtype: Any = None, *, start: Any = None) -> Array:
    if start is None:
        start, stop = (None, first) if stop is None else (first, stop)
    elif first is not None:
        raise Unfused
    bounds = (0 if start is None else start, stop, 1 if step is None else step)
    if not all(kind_of(x) or isinstance(x, np.generic | np.ndarray) for x in bounds):
        raise Unfused
    arrays = [asarray(x) for x in bounds]
    given = np.result_type(np.intp, *(array.dtype for array in arrays))
    dtype = given if dtype is None else supported(dtype)
    if given.kind == "c" or dtype.kind in "bc" or any(x.ndim or x.dtype == BOOL for x in arrays):
        raise Unfused
    start, stop, step = bounds
    length = clamped(_range_length(start, stop, step))
    if dtype == I64 and all(kind_of(x) is int for x in (start, step)):
        return iota((length,), as_size(start) + as_size(step) * axes(1)[0])
    # NumPy stores two elements, and goes on from their difference.
    work, index = F32 if dtype == F16 else dtype, counting(length)
    if _is_plain(start, 0) and _is_plain(step, 1):
        return cast(cast(index, work), dtype)
    with np.errstate(all="ignore"):
        first, second = (cast(_stored(x, dtype, k, length), work) for k, x in enumerate((start, start + step)))
    values = apply("add", first, apply("multiply", cast(index, work), apply("subtract", second, first)))
    if dtype.kind == "f":
        values = apply("where", index < 2, apply("where", index < 1, first, second), values)
    return cast(values, dtype)


def _sample_count(num: Any) -> Size:
    size = as_size(num)
    current().require(at_least(size, 0), lambda n: ValueError(f"Number of samples, {n}, must be non-negative."), size)
    return clamped(size)


def _with_ends(values: Array, first: Array | None, last: Array | None) -> Array:
    """Sets the first and the last row. Of one row alone, `first` has it."""
    index = placed(counting(values.dims[0]), 0, values.ndim)
    if last is not None:
        values = apply("where", index == iota((), larger(values.dims[0] - 1, 1)), last, values)
    return values if first is None else apply("where", index == 0, first, values)


@implements(np.linspace, always=True)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None, axis: Any = 0
) -> Any:
    count, closed = _sample_count(num), bool(endpoint)
    work = np.result_type(*(kind(0) if (kind := kind_of(x)) else asarray(x).dtype for x in (start, stop)), 0.0)
    start, stop = asarray(start, work), asarray(stop, work)
    delta = stop - start
    divisor = cast(iota((), larger(count - closed, 1)), work)
    step = delta / divisor
    values = cast(placed(counting(count), 0, delta.ndim + 1), work)
    values = apply("where", (step == 0).any(), values / divisor * delta, values * step) + start
    values = moveaxis(_with_ends(values, None, stop if closed else None), 0, axis)
    if dtype is not None:
        values = asarray(np.floor(values) if supported(dtype).kind in "iu" else values, dtype)
    values = primitives.copy(values)
    if not retstep:
        return values
    return values, step if current().decide(at_least(count - closed, 1), "The type of the step") else math.nan


def _inexact_only(dtype: Any) -> None:
    """Truncation would turn a last-bit difference in a power into a whole one."""
    if dtype is not None and supported(dtype).kind != "f":
        raise Unfused


@implements(np.logspace, always=True)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None, axis: Any = 0
) -> Array:
    _inexact_only(dtype)
    if asarray(base).ndim:
        raise Unfused
    return asarray(np.power(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


@implements(np.geomspace, always=True)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, dtype: Any = None, axis: Any = 0) -> Array:
    work = np.result_type(asarray(start).dtype, asarray(stop).dtype, np.dtype(dtype), 0.0)
    _inexact_only(dtype)
    _inexact_only(work)
    start, stop = asarray(start, work), asarray(stop, work)
    check(np.all(start != 0) & np.all(stop != 0), lambda: ValueError("Geometric sequence cannot include zero"))
    sign = np.sign(start)
    start, stop = start / sign, stop / sign
    values = _with_ends(logspace(np.log10(start), np.log10(stop), num, endpoint), start, stop if endpoint else None)
    return asarray(moveaxis(values * sign, 0, axis), dtype)


def _frequency_count(n: Any) -> Size:
    if not isinstance(n, int | np.integer):
        raise ValueError("n should be an integer")
    return as_size(n)


@implements(np.fft.fftfreq, always=True)
def fftfreq(n: Any, d: Any = 1.0) -> Array:
    count, scale, position = _frequency_count(n), 1.0 / (n * d), axes(1)[0]
    return iota((as_length(n),), position - count * neg((count - 1) // 2 - position)) * scale


@implements(np.fft.rfftfreq, always=True)
def rfftfreq(n: Any, d: Any = 1.0) -> Array:
    return counting(clamped(_frequency_count(n) // 2 + 1)) * (1.0 / (n * d))


def _sparse(lines: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(placed(line, axis, len(lines)) for axis, line in enumerate(lines))


def _dense(lines: Sequence[Array], dtype: np.dtype) -> Array:
    """The lines spread over a grid and stacked. It selects among them, because a concatenation is stored."""
    dims: Shape = (Size.of(len(lines)), *(line.dims[0] for line in lines))
    layer_number, *positions = axes(len(dims))
    sizes = [element(line.read(), (position,)) for line, position in zip(lines, positions)]
    if dtype == I64 and all(size is not None for size in sizes):
        # As one size, a layer simplifies to its own line wherever it is read.
        picked = [(neg(layer_number - k - 1) - neg(layer_number - k)) * size for k, size in enumerate(sizes) if size]
        return primitives.copy(iota(dims, sum(picked, ZERO)), c_order=True)
    result = literal(0, dtype)
    for axis, line in enumerate(lines):
        layer = placed(line, axis + 1, len(dims))
        result = apply("where", iota(dims, layer_number) == axis, layer, result) if axis else layer
    return primitives.copy(broadcast_to(result, dims), c_order=True)


@implements(np.indices, always=True)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    lines = [cast(counting(size), supported(dtype)) for size in as_shape(tuple(dimensions))]
    return _sparse(lines) if sparse else _dense(lines, supported(dtype))


@implements(np.fromfunction, always=True)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **keywords: Any) -> Any:
    return function(*indices(shape, dtype), **keywords)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    order = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [asarray(x) for x in xi]
    lines = [line if line.ndim == 1 else ravel(line) for line in lines]
    grids = [placed(line, axis, len(xi)) for axis, line in zip(order, lines)]
    if not sparse:
        grids = [broadcast_to(grid, tuple(lines[k].dims[0] for k in order)) for grid in grids]
    return tuple(primitives.copy(grid, c_order=True) if copy else grid for grid in grids)


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Array, ...]:
    lines = [asarray(x, np.intp if type(x) in (list, tuple) and not x else None) for x in args]
    if any(line.ndim != 1 for line in lines):
        raise ValueError("Cross index must be 1 dimensional")
    return _sparse([true_positions(line)[0] if line.dtype == BOOL else line for line in lines])


def _bounds(part: slice) -> tuple[Any, Any, Any]:
    return 0 if part.start is None else part.start, part.stop, 1 if part.step is None else part.step


def _is_count(step: Any) -> bool:
    """An imaginary step is a number of points."""
    return isinstance(step, complex | np.complexfloating)


def _grid_lines(parts: Sequence[slice], sparse: bool) -> list[Array]:
    ranges = [_bounds(part) for part in parts]
    numbers = [abs(x) if _is_count(x) else x for bounds in ranges for x in bounds]
    dtype, lines = supported(np.result_type(0, *numbers)), []
    for start, stop, step in ranges:
        if _is_count(step):
            count = as_size(to_int(abs(step)))
            step = (stop - start) / (of_size(larger(count - 1, 1)) * 1.0)
        else:
            count = _range_length(start, stop, step)
        length = clamped(count) if sparse else as_length(of_size(count))
        lines.append(cast(counting(length), dtype) * step + start)
    return lines


def _grid(key: Any, sparse: bool) -> Any:
    if type(key) is slice:
        return _grid_lines([key], sparse)[0] if _is_count(key.step) else arange(*_bounds(key))
    lines = _grid_lines(key, sparse)
    return _sparse(lines) if sparse else _dense(lines, lines[0].dtype)


@implements(np.mgrid, always=True)
def mgrid(key: Any) -> Any:
    return _grid(key, sparse=False)


@implements(np.ogrid, always=True)
def ogrid(key: Any) -> Any:
    return _grid(key, sparse=True)


def _joined(joiner: Any, key: Any, rank: int) -> Array:
    items = list(key) if isinstance(key, tuple) else [key]
    if any(isinstance(item, str) for item in items):
        return HANDLERS["function"](operator.getitem, (joiner, key), {})
    for place, item in enumerate(items):
        if type(item) is slice:
            start, stop, step = _bounds(item)
            items[place] = linspace(start, stop, to_int(abs(step))) if _is_count(step) else arange(start, stop, step)
    dtype = np.result_type(*(kind(0) if (kind := kind_of(x)) else asarray(x).dtype for x in items))
    parts = [asarray(item, dtype) for item in items]
    columns = [part if part.ndim >= rank else transpose(with_rank(part, rank)) for part in parts]
    return concatenate(columns, 1 - rank)


@implements(np.r_, always=True)
def r_(key: Any) -> Array:
    return _joined(np.r_, key, 1)


@implements(np.c_, always=True)
def c_(key: Any) -> Array:
    return _joined(np.c_, key, 2)
