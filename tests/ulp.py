"""Measures the vector math against results with more bits: the inputs to try, the reference, and the error in ULP."""

import math

import mpmath
import numpy as np
import scipy.special

from tracedsl.graph.scalar_ops import SCALAR_OPS

# x86 Linux has 11 more bits in a long double. Elsewhere it may be a plain double, and mpmath steps in.
HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant >= 63


def numpy_function(name):
    return scipy.special.erf if name == "erf" else getattr(np, name)


def spread(dtype, rng, count):
    """Six kinds of number, `count` of each, in both signs."""
    info = np.finfo(dtype)
    anything = np.abs(np.frombuffer(rng.bytes(count * dtype.itemsize), dtype))
    kinds = [
        np.where(np.isfinite(anything), anything, 1),
        2.0 ** rng.uniform(-12, 6, count),
        rng.uniform(0, 2, count),
        rng.uniform(0, 1.1 * math.log(info.max), count),
        1 + rng.choice([-1, 1], count) * 2.0 ** rng.uniform(-info.nmant, 0, count),
        np.where(
            rng.random(count) < 0.9,
            np.rint(2.0 ** rng.uniform(0, 42, count)) * (math.pi / 2),
            float(info.tiny) * 2.0 ** rng.uniform(-info.nmant, 3, count),
        ),
    ]
    return np.concatenate([(kind * rng.choice([-1, 1], count)).astype(dtype) for kind in kinds])


def inputs(name, dtype, rng, count):
    x = spread(dtype, rng, count)
    if SCALAR_OPS[name].arity == 1:
        return [x]
    if name == "power":
        # Exponents that take the result anywhere in the type's range, whole ones among them.
        reach = 1.05 * math.log(np.finfo(dtype).max)
        related = rng.uniform(-reach, reach, x.size) / np.log(np.abs(x))
        whole = rng.random(x.size) < 0.2
        x, related = np.where(whole, x, np.abs(x)), np.where(whole, np.rint(related), related)
    else:
        related = x * rng.uniform(-2, 2, x.size)
    return [x, np.where(rng.random(x.size) < 0.8, related.astype(dtype), rng.permutation(x))]


def _long_erf(x):
    """By the series whose terms are all positive, so that nothing cancels."""
    size = np.minimum(np.abs(x), 7)
    total = np.ones_like(size)
    for k in range(160, 0, -1):
        total = 1 + total * (2 * size * size) / (2 * k + 1)
    return np.copysign(total * size * np.exp(-size * size) / np.sqrt(np.arctan(np.longdouble(1))), x)


def _by_mpmath(name, operands):
    """The result as an f64 and what that leaves over. NumPy supplies the results that are not finite, or zero."""
    special = {
        "exp2": lambda x: 2**x,
        "log2": lambda x: mpmath.log(x, 2),
        "cbrt": lambda x: mpmath.cbrt(abs(x)) * np.sign(x),
    }
    function = special.get(name) or getattr(mpmath, name.replace("arc", "a"))
    head = numpy_function(name)(*operands)
    tail = np.zeros_like(head)
    with mpmath.workprec(100):
        for k in np.flatnonzero(np.isfinite(head) & (head != 0) & np.isfinite(operands).all(axis=0)):
            tail[k] = mpmath.re(function(*(mpmath.mpf(float(x[k])) for x in operands))) - float(head[k])
    return head, tail


def errors(name, operands, actual, portable=not HAS_LONG_DOUBLE):
    """How far each result is from the exact one, in ULP. A wrong NaN or infinity is infinitely far."""
    info, tail = np.finfo(actual.dtype), 0
    if actual.dtype == np.float32:
        exact = numpy_function(name)(*(x.astype(np.float64) for x in operands))
    elif portable:
        exact, tail = _by_mpmath(name, operands)
    else:
        exact = (_long_erf if name == "erf" else getattr(np, name))(*(x.astype(np.longdouble) for x in operands))
    exponent = np.frexp(np.clip(np.abs(exact), info.tiny, info.max))[1]
    error = np.abs(actual - exact - tail) / np.ldexp(np.ones_like(exact), exponent - 1 - info.nmant)
    nearest = exact.astype(actual.dtype)
    agrees = (np.isnan(actual) & np.isnan(exact)) | (np.isinf(actual) & (actual == nearest))
    return np.where(agrees, 0, np.where(np.isnan(error), np.inf, error)).astype(np.float64)
