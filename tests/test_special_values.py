"""Inexact ops agree with NumPy at zeros, infinities, NaNs and the ends of the range, where examples do not go."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tracedsl as td


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def special(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.3, 1, 2.5, np.log(limits.max) + 0.2, np.sqrt(limits.max) * 9]
    sizes = np.array([*sizes, limits.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def special_complex(dtype):
    values = special(dtype)
    return np.stack(np.meshgrid(values, values), -1).view(np.result_type(dtype, 1j)).ravel()


def assert_within_ulps(actual, wanted, ulps):
    limits = np.finfo(wanted.dtype)
    for part in (np.real, np.imag):
        assert_allclose(part(actual), part(wanted), rtol=ulps * limits.eps, atol=ulps * limits.smallest_subnormal)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_power_has_the_special_values_of_pow(dtype):
    def powers(x):
        return [x**p for p in (0, 1, 2, 3, 4, 5, 12, -1, -2, -7, 0.5, 1.5, 2.5, -0.5, -1.5)]

    for actual, wanted in zip(td.jit(powers)(special(dtype)), powers(special(dtype))):
        assert_within_ulps(actual, wanted, 4)
        assert_array_equal(np.signbit(actual) & (wanted == wanted), np.signbit(wanted) & (wanted == wanted))


def test_a_traced_exponent_takes_numpys_shortcuts_without_a_retrace():
    compiled, x = td.jit(lambda x, p: x**p), special(np.float64)
    for exponent in (2.0, 0.5, -1.0, 1.0, 0.0):
        assert_array_equal(compiled(x, exponent), x**exponent)
    assert compiled.cache_info().traces == 1


def test_the_root_of_a_scalar_by_the_operator_is_pow():
    assert td.jit(lambda x: x**0.5)(np.float64(-np.inf)) == np.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ufunc", [np.sqrt, np.exp, np.absolute, np.reciprocal])
def test_a_complex_function_has_numpys_special_values(ufunc, dtype):
    z = special_complex(dtype)
    actual, wanted = td.jit(lambda z: ufunc(z))(z), ufunc(z)
    if ufunc is np.exp:
        # Where the magnitude overflows, so may a part that is tiny beside it.
        overflows = z.real > 2 * np.log(np.finfo(dtype).max)
        actual, wanted = (np.where(overflows & np.isfinite(z.imag), abs(x), x) for x in (actual, wanted))
    assert_within_ulps(actual, wanted, 8)


def test_complex_division_neither_overflows_nor_underflows():
    z = special_complex(np.float64)
    assert_array_equal(td.jit(lambda z: (z[:, None] / z).view(np.float64))(z), (z[:, None] / z).view(np.float64))


def test_logaddexp_takes_equal_infinities():
    x = special(np.float64)
    assert_within_ulps(td.jit(lambda x: np.logaddexp(x[:, None], x))(x), np.logaddexp(x[:, None], x), 8)


def test_an_infinite_tap_spoils_only_the_outputs_that_use_it():
    x, taps = np.arange(1.0, 9.0), np.array([np.inf, 1, 2])
    assert_array_equal(td.jit(lambda x, taps: np.convolve(x, taps))(x, taps), np.convolve(x, taps))


def test_logarithms_of_exact_powers_are_whole():
    compiled = td.jit(lambda x, y: (math.log10(x), math.log2(y)))
    for exponent in range(23):
        assert compiled(float(10**exponent), 2.0**exponent) == (exponent, exponent)


def test_isqrt_is_exact_beyond_the_precision_of_a_float():
    compiled = td.jit(lambda n: math.isqrt(n))
    for n in (root * root + step for root in (94906267, 2**31 + 1, 3037000499) for step in (-1, 0, 1)):
        assert compiled(n) == math.isqrt(n)
