"""Elementwise functions that are not ufuncs, and functions of neighbouring samples."""

import numpy as np

from . import Example


def set_parts(z, x):
    z.real = x
    z.imag = 2


def write_through_real(z):
    z.real[0] = 1
    return z


def in_pieces(x):
    return np.piecewise(x, [x < 0, x > 2], [lambda v: -v, 7, lambda v: v * 2]), np.piecewise(x, x < 0, [1, 2])


def in_each_mode(function):
    return lambda a, v: [function(a, v, mode) for mode in ("full", "same", "valid")]


WINDOWS = [np.hanning, np.hamming, np.blackman, np.bartlett]

EXAMPLES = [
    Example(np.where, lambda c, x, y: np.where(c, x, y), "any[..., n], any2[n], any3[]"),
    Example(
        np.where, lambda x, s: (np.where(x > 1, x, s), np.where(x, -1, 2.5), np.where(x)), "real[n], int in -9:300"
    ),
    Example(np.select, lambda x, y: np.select([x < 0, x < y], [x, 2], default=y), "real[n], real2[n]"),
    Example(np.piecewise, in_pieces, "ordered[n]"),
    Example(
        [np.clip, ".clip"],
        lambda x, a, b: (np.clip(x, a, b), x.clip(max=b)),
        "real[n], real2[n], real[]",
        zero_signs=False,
    ),
    Example(
        np.clip, lambda x, a: (np.clip(x, -a, a), np.clip(x, -300, None)), "real[n], int in 0:300", zero_signs=False
    ),
    Example(np.clip, lambda x: np.clip(x, 0.5, 2, out=x), "real[n]"),
    Example([np.round, np.around, ".round"], lambda x: (np.round(x), np.around(x, 2), x.round(-1)), "inexact[n]"),
    Example(np.round, lambda x, d: (np.round(x, d), np.round(x, 1)), "ordered[n] in 0:99, int in -3:6"),
    Example(".__round__", lambda x: (round(x), round(x, 1)), "ordered in -99:99"),
    Example(np.fix, lambda x: np.fix(x), "real[n]"),
    Example([np.real, np.imag, ".real", ".imag"], lambda z: (np.real(z) + 0, np.imag(z) + 0, z.real * 2), "any[...]"),
    Example([".conj", ".conjugate"], lambda z: (z.conj(), z.conjugate()), "any[n]"),
    Example([".set real", ".set imag"], set_parts, "inexact[n], real[n]"),
    Example([], write_through_real, "cfloat[n + 1]"),
    Example([], lambda z: (z.real, z.imag, z.conjugate(), np.real(z)), "complex"),
    Example(np.angle, lambda z: (np.angle(z), np.angle(z, deg=True)), "any[n]", exact=False),
    Example([np.isreal, np.iscomplex], lambda z: (np.isreal(z), np.iscomplex(z)), "any[...]"),
    Example([np.isposinf, np.isneginf], lambda x: (np.isposinf(x), np.isneginf(x)), "any[n]"),
    Example(np.nan_to_num, lambda x: (np.nan_to_num(x), np.nan_to_num(x, nan=1, posinf=2, neginf=-3)), "any[...]"),
    Example(np.nan_to_num, lambda x: np.nan_to_num(x, copy=False), "any[n]"),
    Example(np.sinc, lambda x: np.sinc(x), "real[n]", exact=False),
    Example(np.isclose, lambda x, y: (np.isclose(x, y), np.isclose(x, 1, 0.5, equal_nan=True)), "real[n], real2[n]"),
    Example(np.allclose, lambda x: (np.allclose(x, x), np.allclose(x, x * 1.001, equal_nan=True)), "real[n]"),
    Example(np.array_equal, lambda x, y: (np.array_equal(x, y), np.array_equal(x, x, True)), "any[n], any[n]"),
    Example(np.array_equal, lambda x: np.array_equal(x[x > 0], x[x >= 0]), "real[n]"),
    Example(np.diff, lambda x: (np.diff(x), np.diff(x, 2, 0), np.diff(x, prepend=0, append=x)), "any[n, m]"),
    Example(np.ediff1d, lambda x: (np.ediff1d(x), np.ediff1d(x, x[:1], to_begin=True)), "number[n, m]"),
    Example(np.gradient, lambda f, h: (np.gradient(f), np.gradient(f, h, axis=1)), "ordered[n + 1, m + 2], float"),
    Example(np.gradient, lambda f, x: np.gradient(f, x, edge_order=2), "floating[n + 3], f64[n + 3] sorted"),
    Example(
        np.trapezoid,
        lambda y, x: (np.trapezoid(y, x, axis=0), np.trapezoid(y, dx=2)),
        "number[n, m], ordered[n]",
        exact=False,
    ),
    Example(np.unwrap, lambda p: (np.unwrap(p), np.unwrap(p, axis=0, period=4)), "ordered[n, m] in -20:20"),
    Example(np.convolve, in_each_mode(np.convolve), "any[n + 1], any[m + 1]", exact=False, traces=2),
    Example(np.correlate, in_each_mode(np.correlate), "any[n + 1], any[m + 1]", exact=False, traces=2),
    Example(np.convolve, lambda x: np.convolve(x[x > 0], [1, 2, 1], "same"), "integer[n]"),
    Example(np.polyval, lambda p, x: (np.polyval(p, x), np.polyval([1, 2.5], x)), "real[4], real2[...]"),
    Example(np.polyval, lambda p, x: np.polyval(p, x), "f64[n + 30] in -1:1, f64[m] in -1:1"),
    Example(np.interp, lambda x, xp, fp: np.interp(x, xp, fp, left=0), "real[...], f64[n] sorted, any[n]"),
    Example(WINDOWS, lambda m: [window(m) for window in WINDOWS], "int in -1:20", exact=False),
]
