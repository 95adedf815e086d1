"""Every exact scalar op gives NumPy's bits, at one lane and at vector widths."""

import itertools
import operator
import re

import numpy as np
import pytest
from op_loops import Loop, compile_loops, module_of, register_lanes

from tracedsl.codegen.math import FUNCTIONS
from tracedsl.codegen.scalar import EMITTERS
from tracedsl.codegen.target import host_target, named_target
from tracedsl.graph.scalar_ops import SCALAR_OPS
from tracedsl.runtime.backend import assembly

BOOL, F16, F32, F64 = map(np.dtype, ("?", "f2", "f4", "f8"))
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
DTYPES = [BOOL, *INTEGERS, F32, F64]
DIVISIONS = ("floor_divide", "remainder", "fmod")
OVERFLOWS = {"add_overflows": operator.add, "subtract_overflows": operator.sub, "multiply_overflows": operator.mul}
PREDICATES = {"less", "less_equal", "equal", "not_equal", "signbit", *OVERFLOWS}


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        whole = 2.0**info.nmant
        sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 3, 7, 1e4, whole - 0.5, whole, whole + 1, 2 * whole, np.inf, np.nan]
        sizes += [info.smallest_subnormal, info.tiny, info.max, info.max / 3, 0.5 - info.epsneg / 2]
        return np.concatenate([np.array(sizes, dtype), -np.array(sizes, dtype)])
    sizes = [0, 1, 2, 3, 5, 7, 10, 63, 100, *(2**k + d for k in (3, 4, 5, 6, 7, 15, 31, 52, 63) for d in (-1, 0, 1))]
    return np.unique(np.array([sign * size % 2**64 for size in sizes for sign in (1, -1)], np.uint64).astype(dtype))


def samples(dtype, rng, count=3000):
    """Of all magnitudes, half of them moderate and in one run, so that whole vectors take the fast paths."""
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    anything = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    if dtype.kind == "f":
        moderate = (rng.normal(size=count) * 2.0 ** rng.integers(-12, 30, count)).astype(dtype)
        return np.concatenate([np.where(np.isnan(anything), dtype.type("nan"), anything), moderate])
    spread = anything >> rng.integers(0, 8 * dtype.itemsize, count).astype(dtype)
    return np.concatenate([spread, spread >> dtype.type(2 * dtype.itemsize)])


def operands_for(dtype, arity):
    rng = np.random.default_rng(0)
    grids = np.meshgrid(*[edges(dtype)] * arity)
    arrays = [np.concatenate([grid.ravel(), samples(dtype, rng)]) for grid in grids]
    if arity == 2 and dtype.kind != "b":
        # Near multiples are where a quotient is most easily off by one.
        a, b = arrays
        multiple = b * rng.integers(-100, 100, b.size).astype(dtype) if dtype.kind == "f" else a // b * b
        arrays = [np.concatenate([a, multiple, multiple - 1]), np.tile(b, 3)]
    return arrays


def expected(name, *operands):
    if name in OVERFLOWS:
        exact, limits = OVERFLOWS[name](*(x.astype(object) for x in operands)), np.iinfo(operands[0].dtype)
        return (exact < limits.min) | (exact > limits.max)
    if name == "from_end":
        return np.where(operands[0] < 0, operands[0] + operands[1], operands[0])
    if name == "power":
        unsigned = f"u{operands[0].itemsize}"
        return np.power(*(x.view(unsigned) for x in operands)).view(operands[0].dtype)
    return getattr(np, name)(*operands)


def assert_same(actual, wanted, context, signed_zeros=True):
    np.testing.assert_array_equal(actual, wanted, err_msg=str(context))
    if actual.dtype.kind == "f" and signed_zeros:
        assert np.all((np.signbit(actual) == np.signbit(wanted)) | np.isnan(wanted)), context


def loops_for(name, dtypes, lane_counts):
    op = SCALAR_OPS[name]
    return [
        Loop(name, dtype, BOOL if name in PREDICATES else dtype, lanes, ("array",) * op.arity)
        for dtype in dtypes
        if dtype.kind in op.kinds
        for lanes in lane_counts(dtype)
    ]


def test_every_real_op_has_a_row():
    assert set(EMITTERS) == set(SCALAR_OPS) - {"cast", "bitcast", "complex", "real", "imag"}


@pytest.mark.parametrize("name", sorted(set(EMITTERS) - set(FUNCTIONS) - {"where", "power_by_scalar"} | {"power"}))
def test_an_op_gives_what_numpy_gives(name):
    loops = loops_for(name, INTEGERS if name == "power" else DTYPES, lambda dtype: (1, register_lanes(dtype)))
    for loop, run in zip(loops, compile_loops(loops)):
        operands = operands_for(loop.dtype, len(loop.operands))
        signed_zeros = name not in ("maximum", "minimum", "fmax", "fmin")
        assert_same(run(*operands), expected(name, *operands), loop, signed_zeros)


@pytest.mark.parametrize("name", [*DIVISIONS, "power", "left_shift", "right_shift"])
def test_either_operand_may_have_one_lane(name):
    dtypes = [*INTEGERS, F32, F64] if name in DIVISIONS else INTEGERS
    forms = [("array", "scalar"), ("scalar", "array")]
    loops = [Loop(name, dtype, dtype, 8, form) for dtype in dtypes for form in forms]
    for loop, run in zip(loops, compile_loops(loops)):
        array = np.concatenate([edges(loop.dtype), samples(loop.dtype, np.random.default_rng(1), 100)])
        for scalar in array[:: 1 + len(array) // 100]:
            near = np.concatenate([array, array // scalar * scalar])
            operands = (near, scalar) if loop.operands[0] == "array" else (scalar, near)
            assert_same(run(*operands), expected(name, *operands), (loop, scalar))


@pytest.mark.parametrize("name", [*DIVISIONS, "power", "left_shift", "right_shift"])
@pytest.mark.parametrize("dtype", [np.dtype(code) for code in ("i1", "u2", "i4", "i8", "u8")], ids=str)
def test_a_constant_operand_gives_the_same_result(name, dtype):
    limits = np.iinfo(dtype)
    constants = {0, 1, 7, 8, 64, limits.max} | ({-1, -4, -7, limits.min} if limits.min and name != "power" else set())
    loops = [Loop(name, dtype, dtype, 4, ("array", constant)) for constant in sorted(constants)]
    x = operands_for(dtype, 1)[0]
    for loop, run in zip(loops, compile_loops(loops)):
        constant = dtype.type(loop.operands[1])
        assert_same(run(x, constant), expected(name, x, constant), loop)


@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_a_constant_bound_lets_nan_through(name):
    forms = [("array", 0.0), (1.0, "array"), ("array", np.nan), (np.nan, "array")]
    for form, run in zip(forms, compile_loops([Loop(name, F64, F64, 4, form) for form in forms])):
        operands = [edges(F64) if operand == "array" else operand for operand in form]
        assert_same(run(*operands), expected(name, *operands), form, signed_zeros=False)


@pytest.mark.parametrize("lanes", [2, 256])
def test_vectors_may_be_narrower_or_wider_than_a_register(lanes):
    loops = loops_for("remainder", [np.dtype("i2"), F32], lambda dtype: [lanes])
    for loop, run in zip(loops, compile_loops(loops)):
        operands = operands_for(loop.dtype, 2)
        assert_same(run(*operands), np.remainder(*operands), loop)


def test_where_picks_lane_by_lane():
    loops = loops_for("where", [BOOL, np.dtype("i1"), F16, F64], lambda dtype: (1, 16))
    for loop, run in zip(loops, compile_loops(loops)):
        a, b = operands_for(loop.dtype, 2)
        condition = np.random.default_rng(2).random(a.size) < 0.5
        assert_same(run(condition, a, b), np.where(condition, a, b), loop)


def test_bitcast_keeps_the_bits():
    pairs = [("f2", "u2"), ("i4", "f4"), ("f8", "u8"), ("i1", "u1")]
    loops = [Loop("bitcast", np.dtype(source), np.dtype(result), 4) for source, result in pairs]
    for loop, run in zip(loops, compile_loops(loops)):
        assert run(edges(loop.dtype)).tobytes() == edges(loop.dtype).tobytes()


@pytest.mark.parametrize("source", [*DTYPES, F16], ids=str)
def test_a_cast_in_range_gives_what_astype_gives(source):
    loops = [Loop("cast", source, result, lanes) for result in [*DTYPES, F16] for lanes in (1, 16)]
    values = np.arange(2**16, dtype="u2").view(F16) if source == F16 else operands_for(source, 1)[0]
    for loop, run in zip(loops, compile_loops(loops)):
        keep = np.full(values.shape, True)
        if source.kind == "f" and loop.result.kind in "iu":
            limits, whole = np.iinfo(loop.result), np.trunc(values.astype(F64))
            keep = (whole >= limits.min) & (whole < float(limits.max + 1))
        assert_same(run(values)[keep], values[keep].astype(loop.result), loop)


def test_a_negative_float_wraps_in_an_unsigned_dtype():
    loops = [Loop("cast", F64, result, lanes) for result in INTEGERS[4:] for lanes in (1, 8)]
    values = np.array([-0.5, -1, -2.5, -300, -70000])
    for loop, run in zip(loops, compile_loops(loops)):
        assert_same(run(values), values.astype(np.int64).astype(loop.result), loop)


@pytest.mark.parametrize("source", [F32, F64], ids=str)
def test_f16_is_rounded_once_at_and_beside_every_tie(source):
    halves = np.arange(0x7C01, dtype="u2").view(F16).astype(source)
    halves[-1] = 2**16
    ties = (halves[:-1] + halves[1:]) / 2
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), -ties])
    for run in compile_loops([Loop("cast", source, F16, lanes) for lanes in (1, 8)]):
        assert_same(run(values), values.astype(F16), source)


@pytest.mark.parametrize("machine", ["host", "aarch64-unknown-linux-gnu"])
def test_generated_code_calls_only_functions_that_every_c_library_has(machine):
    target = host_target() if machine == "host" else named_target(machine, "generic")
    loops = [loop for name in EMITTERS for loop in loops_for(name, [np.dtype("i8"), F32, F64], lambda dtype: [4])]
    for other, lanes in itertools.product([np.dtype("u8"), F32, F64], (1, 4)):
        loops += [Loop("cast", F16, other, lanes), Loop("cast", other, F16, lanes)]
    called = re.findall(r"^\s(?:callq?|bl)\s+\*?_?([A-Za-z_][\w.]*)", assembly(module_of(loops, target), target), re.M)
    library = {name for name in called if not name.startswith("rare.")}
    assert "fmod" in library
    assert library <= {"fmod", "pow", "hypot", "sin", "cos", "tan", "sinh", "cosh"}


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_a_power_by_a_scalar_takes_numpys_shortcuts(dtype):
    (run,) = compile_loops([Loop("power_by_scalar", dtype, dtype, register_lanes(dtype), ("array", "scalar"))])
    (x,) = operands_for(dtype, 1)
    for exponent, wanted in ((2, x * x), (0.5, np.sqrt(x)), (1, x), (-1, 1 / x), (0, np.ones_like(x))):
        assert_same(run(x, dtype.type(exponent)), wanted, exponent)
    for exponent in (3, 4, -2, 1.25):
        exact = (x.astype(np.longdouble) ** exponent).astype(dtype)
        np.testing.assert_array_max_ulp(*(np.nan_to_num(y) for y in (run(x, dtype.type(exponent)), exact)), 4)
