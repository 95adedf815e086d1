"""`math`, `cmath`, `round` and `pow` on traced numbers, with Python's result types and exceptions."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph.types import DTYPES, F64, I64
from ..trace.array import Array, as_result
from ..trace.calls import Expected, call
from ..trace.convert import asarray, to_int
from ..trace.number import DEFAULT_DTYPES, Number, check, check_domain, derived, kind_of, pinned, python_number
from ..trace.primitives import apply
from ..trace.registry import Unfused, implements
from ..trace.trees import has_traced
from .powers import c_power
from .promotion import choose
from .real_ufuncs import REAL

C128 = DTYPES["c128"]


def _scalar(value: Any, dtype: np.dtype = F64) -> Array:
    """The value as C code that takes a double, or a complex one, gets it."""
    if not (kind_of(value) or type(value) is Array or isinstance(value, np.generic)):
        raise TypeError(f"must be real number, not {value.__class__.__name__}")
    if type(value) is Array and (value.ndim or (value.dtype.kind == "c" and dtype == F64)):
        raise Unfused
    return as_result(asarray(value, dtype))


def _integer(value: Any) -> Any:
    if isinstance(value, int | np.integer) or (type(value) is Array and not value.ndim and value.dtype.kind in "iu"):
        return to_int(value)
    raise TypeError(f"'{value.__class__.__name__}' object cannot be interpreted as an integer")


def _is_static(value: Any) -> bool:
    return value.is_static if type(value) is Number else not has_traced(value)


def _call(function: Any, kind: type, *arguments: Any) -> Any:
    result = call(function, arguments, {}, Expected(kind, DEFAULT_DTYPES[kind]))
    return derived(result.array(), function, *arguments) if all(map(_is_static, arguments)) else result


def _fused(function: Any, compute: Callable[..., Any], arity: int = 1, raises: bool = False, dtype: Any = F64) -> None:
    """Registers `function`. With `raises`, Python raises where `compute` leaves the finite numbers."""

    @implements(function)
    def implementation(*arguments: Any) -> Any:
        if len(arguments) != arity:
            raise Unfused
        operands = [_scalar(x, dtype) for x in arguments]
        result = as_result(compute(*operands))
        if raises:
            check_domain(
                result, function, *(x if type(given) is not Number else given for x, given in zip(operands, arguments))
            )
        return derived(result, function, *arguments)


for _name in ("sqrt", "exp", "exp2", "expm1", "log1p", "sin", "cos", "tan", "sinh", "cosh"):
    _fused(getattr(math, _name), getattr(np, _name), raises=True)
for _name in ("sin", "cos", "cosh", "tanh"):
    _fused(getattr(math, "a" + _name), getattr(np, "arc" + _name), raises=True)
for _name in ("tanh", "cbrt", "fabs", "degrees", "radians", "isnan", "isinf", "isfinite"):
    _fused(getattr(math, _name), getattr(np, _name))
for _name in ("isnan", "isinf", "isfinite"):
    _fused(getattr(cmath, _name), getattr(np, _name), dtype=C128)
_fused(math.atan, np.arctan)
_fused(math.asinh, np.arcsinh)
_fused(math.erf, functools.partial(apply, "erf"))
_fused(math.atan2, np.arctan2, arity=2)
_fused(math.copysign, np.copysign, arity=2)
_fused(math.fmod, np.fmod, arity=2, raises=True)
_fused(math.pow, c_power, arity=2, raises=True)
_fused(cmath.phase, np.angle, dtype=C128)
_fused(cmath.sqrt, np.sqrt, dtype=C128)
_fused(cmath.exp, np.exp, raises=True, dtype=C128)


def _logarithm(function: Any, ufunc: np.ufunc, x: Any, *base: Any) -> Any:
    if len(base) > (function is math.log):
        raise Unfused
    # A logarithm of a size is usually rounded to another size, so its last bit must be Python's.
    if kind_of(x) is int and all(map(_is_static, (x, *base))):
        return _call(function, float, x, *base)
    operands = [_scalar(value) for value in (x, *base)]
    logarithms = [ufunc(value) for value in operands]
    valid = functools.reduce(operator.and_, (~(value <= 0) for value in operands))
    check(valid & (logarithms[1] != 0) if base else valid, function, *operands)
    return derived(functools.reduce(operator.truediv, logarithms), function, x, *base)


for _name in ("log", "log2", "log10"):
    implements(getattr(math, _name))(functools.partial(_logarithm, getattr(math, _name), getattr(np, _name)))


def _to_whole(function: Any, ufunc: np.ufunc, x: Any, /) -> Any:
    if kind_of(x) in (bool, int):
        return +x
    if type(x) is Array and not x.ndim:
        function(x.dtype.type(0) if x.is_scalar else np.zeros((), x.dtype))  # Not every scalar has `__trunc__`.
    value = _scalar(x)
    return to_int(derived(ufunc(value), lambda number: float(function(number)), x))


for _name in ("floor", "ceil", "trunc"):
    implements(getattr(math, _name))(functools.partial(_to_whole, getattr(math, _name), getattr(np, _name)))


@implements(round)
def round_number(number: Any, ndigits: Any = None) -> Any:
    if type(number) is Array or isinstance(number, np.generic):
        return round(number if type(number) is Array else as_result(asarray(number)), ndigits)
    kind = kind_of(number)
    if kind not in (bool, int, float):
        raise TypeError(f"type {number.__class__.__name__} doesn't define __round__ method")
    if ndigits is None:
        return _to_whole(round, np.rint, number)
    # Python rounds the exact decimal value, which no scaling by a power of ten does.
    return _call(round, float if kind is float else int, number, ndigits)


@implements(pow)
def power(base: Any, exp: Any, mod: Any = None) -> Any:
    return base**exp if mod is None else _call(pow, int, base, exp, mod)


@implements(math.hypot)
def hypot(*coordinates: Any) -> Any:
    length = functools.reduce(functools.partial(apply, "hypot"), map(_scalar, coordinates))
    return derived(abs(length), math.hypot, *coordinates)


@implements(math.dist)
def dist(p: Any, q: Any, /) -> Any:
    if type(p) is Array or type(q) is Array:
        return _call(math.dist, float, p, q)
    return hypot(*(python_number(_scalar(a) - _scalar(b)) for a, b in zip(p, q, strict=True)))


@implements(math.modf)
def modf(x: Any, /) -> Any:
    return tuple(derived(part, lambda x, k=k: math.modf(x)[k], x) for k, part in enumerate(REAL[np.modf](_scalar(x))))


@implements(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> Any:
    x, y, relative, absolute = map(_scalar, (a, b, rel_tol, abs_tol))
    if not all(kind_of(t) and type(t) is not Number and t >= 0 for t in (rel_tol, abs_tol)):
        check(~((relative < 0) | (absolute < 0)), lambda: ValueError("tolerances must be non-negative"))
    gap = abs(x - y)
    near = (gap <= abs(relative * x)) | (gap <= abs(relative * y)) | (gap <= absolute)
    return python_number((x == y) | (near & np.isfinite(x) & np.isfinite(y)))


@implements(math.isqrt)
def isqrt(n: Any, /) -> Any:
    n = _integer(n)
    check(n >= 0, math.isqrt, n)
    exact = asarray(n, I64)
    # The float's root is never too small, and at most one too large.
    root = asarray(np.sqrt(asarray(exact, F64)), I64)
    return derived(choose(root * root > exact, root - 1, root), math.isqrt, n)


@implements(math.prod)
def prod(iterable: Any, /, *, start: Any = 1) -> Any:
    return functools.reduce(operator.mul, iterable, start)


@implements(math.fsum, kind="called", always=True)
def fsum(seq: Any, /) -> Any:
    items = seq if type(seq) is Array else list(seq)
    return _call(math.fsum, float, items) if has_traced(items) else math.fsum(items)


@implements(math.frexp, kind="called")
def frexp(x: Any, /) -> Any:
    return call(math.frexp, (x,), {}, (Expected(float, F64), Expected(int, I64)))


@implements(cmath.polar, kind="called")
def polar(z: Any, /) -> Any:
    return call(cmath.polar, (z,), {}, (Expected(float, F64), Expected(float, F64)))


def _counting(function: Any, *arguments: Any) -> Any:
    """These soon outgrow 64 bits, so where the arguments fix them they are Python's own."""
    if all(map(_is_static, arguments)):
        return function(*map(pinned, arguments))
    return _call(function, int, *arguments)


for _name in ("factorial", "comb", "perm"):
    implements(getattr(math, _name), kind="called")(functools.partial(_counting, getattr(math, _name)))
for _kind, _functions in (
    (int, [math.gcd, math.lcm]),
    (float, [math.erfc, math.gamma, math.lgamma, math.ldexp, math.nextafter, math.remainder, math.ulp]),
    (complex, [cmath.log, cmath.log10, cmath.rect, cmath.sin, cmath.cos, cmath.tan, cmath.sinh, cmath.cosh]),
    (complex, [cmath.tanh, cmath.asin, cmath.acos, cmath.atan, cmath.asinh, cmath.acosh, cmath.atanh]),
):
    for _function in _functions:
        implements(_function, kind="called")(functools.partial(_call, _function, _kind))
