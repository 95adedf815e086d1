"""Functions built on x = n log(2) + r, with n whole and r small: exp and its kin, the hyperbolic ones, and erf."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ..builder import Value
from ..floats import FORMATS, absolute, at_most, copysign, except_where, from_bits, to_bits
from . import avx512, coefficients
from .parts import (
    LN2,
    by_width,
    clamped,
    head_and_tail,
    horner,
    minus_multiple,
    multiply_add,
    nearest,
    polynomial,
    power_of_two,
)

Fit = Mapping[str, Sequence[float]]
_LN2, _LOG2_E = float(LN2), float(1 / LN2)


def exponential(x: Value, factor: float, fit: Fit, remainder: Callable[[Value, Value], Value]) -> Value:
    """2**n * (1 + r * fit(r)), where n is nearest x * factor and r is `remainder(x, n)`. Right for any x."""
    form = FORMATS[x.element]
    if avx512.available(x):
        # However far out x is, n alone gives 0, infinity or NaN as long as the polynomial stays positive.
        count, _ = nearest(x, factor)
        return avx512.scaled(polynomial(avx512.limited(remainder(x, count), 0.5), fit, 1), count)
    x = clamped(x, -exponent_limit(x) / factor, exponent_limit(x) / factor)
    count, biased = nearest(x, factor, 2 * form.bias)
    # 2**n may be out of range when the result is not, so it is applied in two halves.
    half = x.builder.binary("lshr", biased, 1)
    return polynomial(remainder(x, count), fit, 1) * power_of_two(half) * power_of_two(biased - half)


def exponent_limit(x: Value) -> float:
    """Beyond 2 to plus or minus this, a result is infinite or zero."""
    return by_width(x, 160, 1100)


def _remainder(x: Value, count: Value) -> Value:
    return minus_multiple(x, count, head_and_tail(x, LN2))


def exp(x: Value) -> Value:
    return exponential(x, _LOG2_E, coefficients.EXP, _remainder)


def exp2(x: Value, fit: Fit = coefficients.EXP2) -> Value:
    return exponential(x, 1, fit, lambda x, count: x - count)


def _small_expm1(r: Value) -> Value:
    return multiply_add(r * r, polynomial(r, coefficients.EXPM1), r)


def expm1(x: Value) -> Value:
    form = FORMATS[x.element]
    bounded = clamped(x, -40, by_width(x, 89, 710))
    count, biased = nearest(bounded, _LOG2_E, form.bias - 1)
    # Half of 2**n, as the whole of it overflows before the result does.
    scale = power_of_two(biased)
    half = multiply_add(scale, _small_expm1(_remainder(bounded, count)), scale - 0.5)
    return x.builder.select(absolute(x) < 2.0**-60, x, half + half)


def _hyperbolic(name: str, x: Value) -> Value:
    """By the addition theorems, from the sinh and cosh of n log(2) and of r."""
    form, size = FORMATS[x.element], absolute(x)
    count, biased = nearest(size, _LOG2_E, form.bias - 1)
    r = _remainder(size, count)
    z = r * r
    rising = power_of_two(biased)
    falling = from_bits((2 * (form.bias - 1) << form.fraction) - to_bits(rising))
    same, other = rising - falling, rising + falling
    if name == "cosh":
        same, other = other, same
    sinh_r = multiply_add(r * z, polynomial(z, coefficients.SINH), r)
    result = same + multiply_add(other, sinh_r, same * z * polynomial(z, coefficients.COSH))
    # Further out, 2**(-n - 1) is no longer a normal number.
    return except_where(size > by_width(x, 86, 707), name, copysign(result, x) if name == "sinh" else result, x)


def sinh(x: Value) -> Value:
    return _hyperbolic("sinh", x)


def cosh(x: Value) -> Value:
    return _hyperbolic("cosh", x)


def tanh(x: Value) -> Value:
    """With 2|x| = n log(2) + 2r and c = r / tanh(r), this is (k + r) / (k + c) for k = (2**n - 1) (c + r) / 2."""
    size = at_most(absolute(x), by_width(x, 10, 20))
    count, biased = nearest(size, 2 * _LOG2_E, FORMATS[x.element].bias - 1)
    # One piece of log(2) is enough, because tanh flattens faster than the error grows with n.
    r = multiply_add(count, -_LN2 / 2, size)
    c = polynomial(r * r, coefficients.COTH, 1)
    scale = power_of_two(biased) - 0.5
    return copysign(multiply_add(scale, c + r, r) / multiply_add(scale, c + r, c), x)


def erf(x: Value) -> Value:
    if avx512.available(x):
        # Sixteen short polynomials, whose coefficients each lane picks out of registers.
        width = coefficients.ERF_PIECE_WIDTH[x.element]
        size = at_most(absolute(x), 15 * width)
        count, piece = nearest(size, 1 / width)
        terms = [avx512.lookup(row, piece) for row in coefficients.ERF_PIECES[x.element]]
        return copysign(horner(multiply_add(count, -width, size), terms), x)
    # erf(x) = -expm1(log(erfc(x))), which needs no second formula for small x.
    size = at_most(absolute(x), by_width(x, 4, 6))
    logarithm = multiply_add(-size, polynomial(size, coefficients.ERF), -size)
    count, biased = nearest(logarithm, _LOG2_E, FORMATS[x.element].bias)
    scale = power_of_two(biased)
    return copysign(multiply_add(scale, _small_expm1(multiply_add(count, -_LN2, logarithm)), scale - 1), x)
