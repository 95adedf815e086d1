"""Ufuncs, their keywords and methods, and the operators."""

import operator

import numpy as np
import scipy.special

from . import Example


def each(ufuncs, arguments, **options):
    """One example that applies all the ufuncs, which must take the same dtypes."""
    ufuncs = [getattr(np, name) for name in ufuncs.split()] if isinstance(ufuncs, str) else ufuncs
    if ufuncs[0].nin == 1:
        return Example(ufuncs, lambda x: [ufunc(x) for ufunc in ufuncs], arguments, **options)
    return Example(ufuncs, lambda x, y: [ufunc(x, y) for ufunc in ufuncs], arguments, **options)


def compared(x, y):
    return x < y, x <= y, x == y, x != y, x > y, x >= y, y < x


def with_outputs(x, y, out):
    return np.add(x, y, out), np.multiply(out, 2, out=out), np.less(x, y, out=out)


def with_masked_output(x, mask, out):
    return np.sqrt(x, out=out, where=mask)


def with_two_outputs(x, y):
    return np.divmod(x, y, out=(y, x))


def in_place(x, y):
    x += y
    x[1:] *= x[:-1]
    return x


def squared_in_place(x):
    x **= 2
    return x


def at(ufunc):
    return lambda x, i, *values: ufunc.at(x, i, *values)


def counted_at(counts, i, j):
    np.add.at(counts, (i, j), 1)
    np.subtract.at(counts, (slice(None), j), 2)


EXAMPLES = [
    each("add multiply", "real[..., n], real2[n]"),
    each("subtract divide", "ordered[n, 1], real2[m]"),
    each("floor_divide remainder fmod divmod", "real[n], real[n]"),
    each("maximum minimum fmax fmin", "any[n], any[n]", zero_signs=False),
    each("less less_equal greater greater_equal equal not_equal", "any[n], any2[n]"),
    each("logical_and logical_or logical_xor", "any[n], any2[n]"),
    each("bitwise_and bitwise_or bitwise_xor left_shift right_shift", "bits[n], bits[n]"),
    each("gcd lcm", "integer[n, m], integer[m]"),
    each("copysign nextafter heaviside", "floating[n], floating[n]"),
    each("ldexp", "floating[n], i32[n] in -40:40"),
    each("invert bitwise_count", "bits[n]"),
    each("negative positive conjugate rint", "number[n]"),
    each("sign", "ordered[n]"),
    each("absolute fabs square sqrt floor ceil trunc signbit", "real[n]"),
    each("isnan isinf isfinite logical_not", "any[..., n]"),
    each("modf frexp spacing reciprocal", "floating[n]"),
    each("reciprocal", "integer[n] in 1:9"),
    each("degrees rad2deg radians deg2rad", "real[n]"),
    each("isnat", "real[n]"),
    each("exp exp2 expm1 sinh cosh tanh", "real[n] in -8:8", exact=False),
    each("log log2 log10 log1p cbrt arcsinh arccosh", "real[n]", exact=False),
    each("sin cos tan arctan", "real[n]", exact=False),
    each("arcsin arccos arctanh", "floating[n] in -1.1:1.1", exact=False),
    each("hypot arctan2 logaddexp logaddexp2", "real[n], real[n]", exact=False),
    each("power float_power", "floating[n] in 0:9, floating[n] in -3:3", exact=False),
    each("add subtract", "cfloat[n], any[n]"),
    each("multiply divide", "cfloat[n], any[n]", exact=False),
    each("absolute square reciprocal sqrt exp log sign", "cfloat[n] in -9:9", exact=False),
    each([scipy.special.erf, scipy.special.erfc, scipy.special.expit], "real[n]", exact=False),
    each([scipy.special.xlogy, scipy.special.xlog1py, scipy.special.beta], "floating[n], floating[n]", exact=False),
    # Python numbers are weak, and NumPy's are not.
    Example([], lambda x, s: (x + s, s * x, x // s), "real[n], int in -300:300"),
    Example([], lambda x, s: (x - s, s / x), "ordered[n], float"),
    Example([], lambda x, s: (x + s, x * s), "real[n], real2"),
    Example([], lambda x, s, b: (x + s, x + b, x + 1j), "any[n], complex, bool", traces=2),
    Example([], lambda a, b: (np.add(a, b), np.sqrt(a), np.less(a, 3), np.maximum(a, 2)), "int, float"),
    Example([], lambda x: (x + 2**63, x * 2**70), "f32[n]"),
    Example([], compared, "real[n], int in -70000:70000"),
    Example([], compared, "u64[n], signed[n]"),
    Example([], lambda x: [compared(x, y) for y in (-1, 256, 2**63, -(2**70))], "integer[n]"),
    Example([], lambda x: (operator.eq(x, None), x != "auto"), "any[...]"),
    Example([], lambda x, y: (x - y, -x), "bool[n], bool[n]"),
    # Powers.
    Example([], lambda x: (x**2, x**0.5, x**-1, x**0, x**1, np.power(x, 0.5), np.power(x, 2)), "floating[n]"),
    Example([], lambda x: (x**2, np.power(x, 2), x**3, x**0), "bits[n]"),
    Example([], lambda x: [x**p for p in (3, 4, -2, 7, 1.5, -0.5, -1.5, 0.3)], "floating[n] in -3:3", exact=False),
    Example([], lambda x: (x**2, x**3, x**-1, x**0.5, x**2.5), "cfloat[n] in -3:3", exact=False),
    Example([], lambda x, p: x**p, "floating[n] in -2:2, int in -9:9", exact=False),
    Example([], lambda x, p: (x**p, p**x), "floating[n] in -2:2, float in -3:3", exact=False),
    Example([], lambda x, p: x**p, "integer[n], int in -1:9"),
    Example([], lambda x, p: x**p, "integer[n], integer[n] in -1:40"),
    Example([], lambda x, p: np.power(x, p, out=x, where=p >= 0), "signed[n], signed[n] in -3:5"),
    Example([], squared_in_place, "real[n]"),
    # Keywords.
    Example([], with_outputs, "real[n], real[n], floating[m, n]"),
    Example([], with_masked_output, "floating[n], bool[m, n], floating2[m, n]"),
    Example([], with_two_outputs, "ordered[n], ordered[n]"),
    Example([], in_place, "real[n], real2[n]"),
    Example([], lambda x, y: np.add(x, y, dtype=np.float32), "any[n], real2[n]"),
    Example([], lambda x: np.multiply(x, 2.5, dtype=np.int16, casting="unsafe"), "real[n] in 0:99"),
    Example([], lambda x, y: np.add(x, y, casting="no"), "floating[n], floating2[n]"),
    Example([], lambda x: np.add(x, 1, out=...), "real[...]"),
    # Methods.
    Example([], lambda x, y: (np.subtract.outer(x, y), np.less.outer(y, 2)), "ordered[n, 2], ordered2[m]"),
    Example(
        [], lambda x: (np.bitwise_xor.reduce(x), np.bitwise_and.reduce(x, None), np.add.reduce(x, 1)), "bits[n, m]"
    ),
    Example([], lambda x: (np.logical_xor.reduce(x, 1), np.logical_or.accumulate(x)), "any[n, m]"),
    Example([], lambda x: (np.subtract.reduce(x, keepdims=True), np.subtract.accumulate(x)), "number[n, m]"),
    Example([], lambda x: np.logaddexp.reduce(x, axis=1), "floating[n, m]"),
    Example([], lambda x: (np.maximum.accumulate(x, 1), np.fmin.accumulate(x)), "any[n, m]", zero_signs=False),
    Example([], lambda x, i: np.add.reduceat(x, i, axis=1), "any[m, n], i64[k] in 0:n + 1"),
    Example([], at(np.add), "real[n + 1], i64[k] in -n:n + 1, real[k]"),
    Example([], at(np.add), "real[n + 1, m], i32[k] in 0:n + 2, real2[m] in 0:9"),
    Example([], at(np.maximum), "any[n + 1], i64[k] in 0:n, any[k]", zero_signs=False),
    Example([], at(np.negative), "number[n + 1], i64[k] in 0:n"),
    Example([], counted_at, "ordered[n + 1, m + 1], i64[k] in 0:n, i64[k] in 0:m"),
]
