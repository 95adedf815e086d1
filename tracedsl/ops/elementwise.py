"""Functions of each element that are not ufuncs: selecting, clipping, rounding, complex parts and closeness."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph.facts import equal
from ..graph.sizes import smaller
from ..graph.types import BOOL, F16, F64, I64, part_dtype
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import asarray, to_int
from ..trace.number import Number, kind_of, of_condition, python_number
from ..trace.primitives import apply, axes, broadcast_to, cast, constant, copy, gather, literal, view, write
from ..trace.registry import METHODS, PROPERTIES, Unfused, implements, registers
from ..trace.reshape import element_strides
from .contraction import conjugated
from .joining import check_cast
from .promotion import NOT_GIVEN, as_output, choose, deliver, filled, inexact, is_weak, operand, parts, promoted


def _where_wraps_python_ints() -> bool:
    try:
        np.where(True, np.uint8(0), -1)
    except OverflowError:
        return False
    return True


_WRAPS = _where_wraps_python_ints()


@implements(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(asarray(condition))
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    dtype = promoted(*choices)
    arrays = [cast(asarray(x), dtype) if _WRAPS and dtype.kind in "iu" else asarray(x, dtype) for x in choices]
    return apply("where", asarray(condition, BOOL), *arrays)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    conditions, choices = [asarray(x) for x in condlist], list(choicelist)
    if len(conditions) != len(choices) or not conditions:
        raise ValueError("list of cases must be same length as list of conditions, and not empty")
    if any(x.dtype != BOOL for x in conditions):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    dtype = promoted(*choices, default)
    result = cast(asarray(default), dtype)
    for condition, choice in zip(conditions[::-1], choices[::-1]):
        check_cast(asarray(choice).dtype, dtype, "same_kind")
        result = choose(condition, cast(asarray(choice), dtype), result)
    return result


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *arguments: Any, **keywords: Any) -> Array:
    x, pieces = asarray(x), list(funclist)
    single = isinstance(condlist, int | np.generic) or (x.ndim > 0 and not isinstance(condlist[0], list | np.ndarray))
    conditions = [asarray(c, BOOL) for c in ([condlist] if single else condlist)]
    if len(pieces) == len(conditions) + 1:
        conditions.append(~functools.reduce(operator.or_, conditions))
    if len(pieces) != len(conditions):
        raise ValueError(f"with {len(conditions)} condition(s), as many functions or one more are expected")
    x, result = copy(x), filled(x, 0, x.dtype)
    for condition, piece in zip(conditions, pieces):
        result[condition] = piece(x[condition], *arguments, **keywords) if callable(piece) else piece
    return result


def _within_range(bound: Any, dtype: np.dtype, ufunc: np.ufunc) -> Any:
    """A Python int that clips nothing need not fit the array's dtype."""
    if kind_of(bound) is not int or dtype.kind not in "iu":
        return bound
    limit = np.iinfo(dtype).min if ufunc is np.maximum else np.iinfo(dtype).max
    if type(bound) is not Number:
        return max(bound, limit) if ufunc is np.maximum else min(bound, limit)
    return bound if abs(limit) >= 2**63 - 1 else python_number(ufunc(bound.array(), limit))


@registers(METHODS, "clip")
def _clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None, **keywords: Any) -> Any:
    a = asarray(a)
    given = [(ufunc, x) for ufunc, x in ((np.maximum, min), (np.minimum, max)) if x is not None]
    steps = [(ufunc, operand(_within_range(x, a.dtype, ufunc))) for ufunc, x in given]
    if not steps:
        return np.positive(a, out=out, **keywords)
    if len(steps) == 2:
        if keywords.keys() - {"casting", "where"}:
            raise Unfused
        a = np.maximum(cast(a, promoted(a, *(x for _, x in steps))), steps[0][1])
    return steps[-1][0](a, steps[-1][1], out=out, **keywords)


@implements(np.clip)
def clip(a: Any, a_min: Any = NOT_GIVEN, a_max: Any = NOT_GIVEN, out: Any = None, **keywords: Any) -> Any:
    bounds = [x for x in (a_min, a_max) if x is not NOT_GIVEN]
    if len(bounds) == 1 or (bounds and keywords.keys() & {"min", "max"}):
        raise Unfused
    return _clip_method(a, out=out, **dict(zip(("min", "max"), bounds)), **keywords)


# NumPy finds a power of ten by multiplying, and so must we to get its roundings.
_POWERS_OF_TEN = np.array(list(itertools.accumulate([1.0] + [10.0] * 309, operator.mul)))


def _rounded(x: Array, decimals: Any) -> Any:
    if type(decimals) is int:
        scale = asarray(float(_POWERS_OF_TEN[min(abs(decimals), 309)]), x.dtype)
        return (
            np.rint(x) if decimals == 0 else np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale
        )
    places = asarray(decimals, I64)
    scale = cast(gather(constant(_POWERS_OF_TEN), [abs(clip(places, -309, 309))], ()), x.dtype)
    whole = np.rint(choose(places >= 0, x * scale, x / scale))
    return choose(places >= 0, whole / scale, whole * scale)


@implements(np.round, np.around, method="round")
def round_array(a: Any, decimals: Any = 0, out: Any = None) -> Array:
    a, target = asarray(a), as_output(out)
    integral = kind_of(decimals) is int or isinstance(decimals, np.integer)
    if a.dtype == BOOL or not integral or (target is not None and target.dtype != a.dtype):
        raise Unfused
    if a.dtype.kind == "c":
        result = apply("complex", *(_rounded(part, decimals) for part in parts(a)))
    elif a.dtype.kind == "f":
        result = _rounded(a, decimals)
    elif type(decimals) is int and decimals >= 0:
        result = copy(a)
    else:
        result = choose(asarray(decimals) >= 0, a, cast(_rounded(cast(a, F64), decimals), a.dtype))
    return deliver(result, target)


@registers(METHODS, "__round__")
def round_scalar(a: Array, ndigits: Any = None) -> Any:
    if not a.is_scalar or a.dtype.kind in "bc":
        raise TypeError(f"type numpy.{a.__class__.__name__} doesn't define __round__ method")
    return to_int(round_array(a)) if ndigits is None else round_array(a, ndigits)


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return np.trunc(asarray(x), out=out)


def _part(name: str, array: Array) -> Array:
    if array.dtype.kind != "c":
        if name == "real":
            return array
        zeros = broadcast_to(literal(0, array.dtype), array.dims)
        return as_result(zeros) if array.is_scalar else zeros
    part = apply(name, array)
    if array.is_scalar:
        return as_result(part)
    part.cell.mirror(
        array.cell,
        refresh=lambda _, cell: write(Array(cell), apply(name, array)),
        write_back=lambda cell, _: _set_part(name, array, Array(cell)),
        strides=lambda: [2 * step for step in element_strides(array)],
    )
    return Array(part.cell, read_only=array.read_only)


def _set_part(name: str, array: Array, value: Any) -> None:
    if array.is_scalar:
        raise AttributeError(f"attribute '{name}' of 'numpy.generic' objects is not writable")
    new = asarray(value, part_dtype(array.dtype))
    if array.dtype.kind == "c":
        new = apply("complex", *(new if part == name else apply(part, array) for part in ("real", "imag")))
    elif name == "imag":
        raise TypeError("array does not have imaginary part to set")
    write(array, new)


def _part_of_anything(name: str) -> Callable[[Any], Any]:
    return lambda val: getattr(val if type(val) is Number else asarray(val), name)


for _name in ("real", "imag"):
    PROPERTIES[_name] = functools.partial(_part, _name)
    METHODS[f"set {_name}"] = functools.partial(_set_part, _name)
    implements(getattr(np, _name))(_part_of_anything(_name))


@registers(METHODS, "conj")
@registers(METHODS, "conjugate")
def _conjugate_method(array: Array) -> Array:
    return conjugated(array)


@implements(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    z = asarray(z)
    radians = np.arctan2(*parts(z)[::-1]) if z.dtype.kind == "c" else np.arctan2(0, z)
    return radians * (180 / np.pi) if deg else radians


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    x = asarray(x)
    return parts(x)[1] != 0 if x.dtype.kind == "c" else as_result(filled(x, False, BOOL))


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return x.imag == 0 if type(x) is Number else ~iscomplex(x)


def _is_infinity(negative: bool) -> Callable[..., Any]:
    def is_infinity(x: Any, out: Any = None) -> Any:
        x = asarray(x)
        return np.logical_and(np.isinf(x), np.signbit(x) == negative, out=out)

    return is_infinity


implements(np.isposinf)(_is_infinity(negative=False))
implements(np.isneginf)(_is_infinity(negative=True))


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    array = asarray(x)

    def replaced(part: Array) -> Array:
        largest = np.finfo(part.dtype).max
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        finite = choose(
            part == np.inf, asarray(high, part.dtype), choose(part == -np.inf, asarray(low, part.dtype), part)
        )
        return choose(part != part, asarray(nan, part.dtype), finite)

    if not copy and (type(x) is not Array or x.is_scalar):
        raise Unfused
    if array.dtype.kind not in "fc":
        return as_result(array.copy() if copy else array)
    result = apply("complex", *map(replaced, parts(array))) if array.dtype.kind == "c" else replaced(array)
    return as_result(deliver(result, None if copy else array))


@implements(np.sinc)
def sinc(x: Any) -> Any:
    turn = np.pi * asarray(x)
    if turn.dtype == F16:
        raise Unfused  # NumPy's versions differ at 0.
    return as_result(choose(turn == 0, 1, np.sin(turn) / turn))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    x, rtol, atol = map(operand, (a, rtol, atol))
    y = b * 1.0 if is_weak(b) and kind_of(b) is not complex else b if is_weak(b) else inexact(b)
    x = asarray(x) if is_weak(x) and is_weak(y) else x
    close = (np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    return python_number(isclose(a, b, rtol, atol, equal_nan).all())


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    a, b, facts = asarray(a1), asarray(a2), current().facts
    sizes = list(zip(a.dims, b.dims))
    if a.ndim != b.ndim or any(facts.decide(equal(*pair)) is False for pair in sizes):
        return False
    # Sizes that depend on data may still differ, so only the common part is read.
    common = [smaller(facts.simplify(m), facts.simplify(n)) for m, n in sizes]
    a, b = (view(x, common, axes(x.ndim)) for x in (a, b))
    same = python_number(((a == b) | ((a != a) & (b != b)) if equal_nan else a == b).all())
    return functools.reduce(operator.and_, (of_condition(equal(*pair)) for pair in sizes), same)
