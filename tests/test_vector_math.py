"""The vector math is within 4 ULP everywhere, and exact where people look."""

import functools
import math

import mpmath
import numpy as np
import pytest
import ulp
from numpy.testing import assert_array_equal
from op_loops import Loop, compile_loops, register_lanes

from tracedsl.codegen.math import FUNCTIONS
from tracedsl.graph.scalar_ops import SCALAR_OPS

each_dtype = pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
each_function = pytest.mark.parametrize("name", FUNCTIONS)
COUNT = 4000 if ulp.HAS_LONG_DOUBLE else 200


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@functools.cache
def compiled(name, dtype, lanes=None, operands=None):
    loop = Loop(name, dtype, dtype, lanes or register_lanes(dtype), operands or ("array",) * SCALAR_OPS[name].arity)
    return compile_loops([loop])[0]


def apply(name, dtype, *operands):
    return compiled(name, dtype)(*(x.astype(dtype) for x in np.broadcast_arrays(*operands)))


def assert_within_4_ulp(name, operands, actual, **options):
    errors = ulp.errors(name, operands, actual, **options)
    worst = errors.argmax()
    assert errors[worst] <= 4, f"{name}{tuple(x[worst] for x in operands)} gave {actual[worst]!r}"


def edges(dtype):
    info = np.finfo(dtype)
    largest, least = math.log(info.max), math.log(info.smallest_subnormal)
    sizes = [
        0,
        0.5,
        0.75,
        1,
        1.5,
        2,
        3,
        4,
        1e6,
        1e30,
        2.0**info.nmant + 1,
        info.smallest_subnormal,
        info.tiny,
        info.max,
    ]
    sizes += [largest, largest + math.log(2), least, least - math.log(2), info.maxexp, info.minexp - info.nmant]
    sizes = np.abs(np.array([*sizes, math.sqrt(info.max), math.sqrt(info.tiny), np.inf, np.nan], dtype))
    sizes = np.concatenate([sizes, np.nextafter(sizes, 0), np.nextafter(sizes, np.inf)])
    return np.concatenate([sizes, -sizes])


@each_dtype
@each_function
def test_the_error_is_at_most_4_ulp_over_the_whole_range(name, dtype):
    operands = ulp.inputs(name, dtype, np.random.default_rng(0), COUNT)
    assert_within_4_ulp(name, operands, compiled(name, dtype)(*operands))


@each_function
def test_mpmath_agrees_about_f64(name):
    operands = ulp.inputs(name, np.dtype("f8"), np.random.default_rng(1), 30)
    assert_within_4_ulp(name, operands, compiled(name, np.dtype("f8"))(*operands), portable=True)


@each_dtype
@each_function
def test_zeros_infinities_nans_and_the_ends_of_the_range_are_right(name, dtype):
    operands = [grid.ravel() for grid in np.meshgrid(*[edges(dtype)] * SCALAR_OPS[name].arity)]
    actual, wanted = compiled(name, dtype)(*operands), ulp.numpy_function(name)(*operands)
    assert_within_4_ulp(name, operands, actual)
    assert_array_equal(np.signbit(actual)[~np.isnan(wanted)], np.signbit(wanted)[~np.isnan(wanted)])


@each_dtype
@each_function
def test_a_result_depends_neither_on_its_neighbours_nor_on_the_lane_count(name, dtype):
    rng = np.random.default_rng(2)
    operands = ulp.inputs(name, dtype, rng, 300)
    order = rng.permutation(operands[0].size)
    wanted = compiled(name, dtype)(*operands)[order]
    for lanes in (1, 2, 2 * register_lanes(dtype)):
        assert_array_equal(compiled(name, dtype, lanes)(*(x[order] for x in operands)), wanted)


@each_dtype
@pytest.mark.parametrize("name", ["power", "hypot", "arctan2"])
def test_either_operand_may_have_one_lane(name, dtype):
    x = edges(dtype)
    for scalar in x:
        assert_array_equal(compiled(name, dtype, None, ("array", "scalar"))(x, scalar), apply(name, dtype, x, scalar))
        assert_array_equal(compiled(name, dtype, None, ("scalar", "array"))(scalar, x), apply(name, dtype, scalar, x))


@each_dtype
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_the_floats_nearest_to_multiples_of_half_pi_lose_no_accuracy(name, dtype):
    # In each binade, the best rational approximations to pi / 2 give the floats where most digits cancel.
    digits, hardest = np.finfo(dtype).nmant + 1, []
    with mpmath.workprec(1500):
        for exponent in range(-digits, np.finfo(dtype).maxexp - digits):
            above, below = 2**400, int(mpmath.ldexp(2 / mpmath.pi, exponent + 400)) % 2**400
            previous, significand = 0, 1
            while significand < 2**digits:
                hardest.append(math.ldexp(significand, exponent))
                previous, significand = significand, above // below * significand + previous
                above, below = below, above % below
    x = np.unique(np.array(hardest, dtype))[:: 1 if ulp.HAS_LONG_DOUBLE else 20]
    assert_within_4_ulp(name, [x], apply(name, dtype, x))


@each_dtype
def test_familiar_values_are_exact(dtype):
    half_pi, pi = math.pi / 2, math.pi
    cases = {
        "exp": [(0, 1), (-np.inf, 0), (-1e30, 0)],
        "log": [(1, 0)],
        "sin": [(half_pi, 1), (-half_pi, -1), (3 * half_pi, -1), (1e-20, 1e-20)],
        "cos": [(0, 1), (1e-20, 1), (pi, -1), (-pi, -1), (2 * pi, 1)],
        "cosh": [(0, 1)],
        "tanh": [(25, 1), (-1e30, -1), (np.inf, 1), (1e-20, 1e-20)],
        "erf": [(6, 1), (-1e30, -1), (np.inf, 1)],
        "arcsin": [(1, half_pi), (-1, -half_pi)],
        "arccos": [(1, 0), (0, half_pi), (-1, pi)],
        "arctan": [(1, pi / 4), (np.inf, half_pi)],
        "arctan2": [(2, 2, pi / 4), (1, 0, half_pi), (0, -1, pi), (1, -1, 3 * pi / 4)],
        "arccosh": [(1, 0)],
        "hypot": [(3, 4, 5), (-5, 12, 13), (0.1, 0, 0.1), (3 * 2.0**100, 4 * 2.0**100, 5 * 2.0**100)],
    }
    for name, rows in cases.items():
        *operands, wanted = np.array(rows, dtype).T
        assert_array_equal(apply(name, dtype, *operands), wanted, err_msg=name)


@each_dtype
def test_powers_of_two_and_ten_are_exact(dtype):
    info = np.finfo(dtype)
    k = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_array_equal(apply("exp2", dtype, k), np.ldexp(1.0, k))
    assert_array_equal(apply("power", dtype, 2, k), np.ldexp(1.0, k))
    assert_array_equal(apply("log2", dtype, np.ldexp(1.0, k)), k)
    k = np.arange(math.ceil(math.log10(info.tiny)), int(math.log10(info.max)) + 1)
    assert_array_equal(apply("log10", dtype, [float(f"1e{exponent}") for exponent in k]), k)


@each_dtype
def test_a_power_or_cube_root_that_the_type_can_hold_is_exact(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    rows = [(base, k, base**k) for base in range(-3000, 3000) for k in range(40) if abs(base) ** k < limit]
    base, k, wanted = np.array(rows, dtype).T
    assert_array_equal(apply("power", dtype, base, k), wanted)
    roots = np.arange(min(math.isqrt(limit), 100_000))
    assert_array_equal(apply("power", dtype, roots**2, 0.5), roots)
    roots = np.arange(int(limit ** (1 / 3)))
    for scale in (1, -(2.0**-40), 2.0**30):
        assert_array_equal(apply("cbrt", dtype, roots**3 * scale**3), roots * scale)
    x = np.concatenate([edges(dtype), ulp.spread(dtype, np.random.default_rng(3), 20_000)])
    assert_array_equal(apply("power", dtype, x, 1), x)
    assert_array_equal(apply("power", dtype, x, 0), 1)


@each_dtype
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf"])
def test_a_bounded_function_stays_within_its_bounds(name, dtype):
    rng = np.random.default_rng(4)
    peaks = rng.integers(-50, 50, 100_000) * (math.pi / 2) + rng.normal(size=100_000) * math.sqrt(np.finfo(dtype).eps)
    assert np.abs(apply(name, dtype, np.concatenate([peaks, rng.uniform(-25, 25, 200_000)]))).max() == 1


@each_dtype
def test_cosh_is_never_below_one(dtype):
    assert apply("cosh", dtype, ulp.spread(dtype, np.random.default_rng(5), COUNT)).min() == 1
