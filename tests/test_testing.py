"""`tracedsl.testing` generates what it says, passes right functions untuned, and finds planted bugs."""

import dataclasses
import functools
import math

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import tracedsl
from tracedsl.graph.signature import Signature
from tracedsl.graph.types import DTYPES
from tracedsl.testing import Layout, arguments, arrays, assert_same, check, check_call, difference, lay_out, sizes
from tracedsl.testing.layout import as_code, clone

DERIVED = "i32[xa, (ya + yb) // yc], i32[xa, ya], u8[yb], f32[yc, 4 * k], f64[]"
ANY_DTYPE = st.sampled_from(list(DTYPES.values()))


def examples(strategy):
    drawn = []
    settings(max_examples=150, derandomize=True, database=None)(given(strategy)(lambda value: drawn.append(value)))()
    return drawn


@pytest.mark.parametrize(
    "text",
    [DERIVED, "", "int, float, bool, c64[?, ?]", "f16[n - 100]", "i8[n, m, n - m - 30]", "u8[n, m, n // (m // 9)]"]
    + ["bool[a, b, c, d, e]", "i8[5 - k] -> i8[10 // k]", "i8[n, m], i8[n * m]"],
)
def test_arguments_fit_their_signature_and_stay_small(text):
    for values in examples(arguments(text)):
        Signature.parse(text).check_arguments([], values)
        assert all(np.size(value) <= 10_000 for value in values)


def test_arguments_reach_the_edges_quickly():
    drawn = [x for (x,) in examples(arguments("f32[n, m]"))]
    assert {0, 1} <= {x.shape[0] for x in drawn} and {0, 1} <= {x.shape[1] for x in drawn}
    assert len({size for x in drawn for size in x.shape} & {7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65}) >= 8
    full = [x for x in drawn if min(x.shape) > 1]
    assert any(x.flags.c_contiguous for x in full) and any(x.flags.f_contiguous for x in full)
    assert any(min(x.strides) < 0 for x in full) and any(min(map(abs, x.strides)) > 4 for x in full)


def test_arguments_shrink_to_the_smallest_shapes():
    values = find(arguments(DERIVED), lambda values: values[3].size > 0, settings=settings(database=None))
    assert [value.shape for value in values] == [(0, 0), (0, 0), (0,), (1, 4), ()]


def test_sizes_and_elements_can_be_bounded():
    bounds = {"sizes": {"n": 3, "m": (100, 200)}, "min_size": 1, "max_size": 2, "layouts": False}
    elements = {0: (0.1, 0.3), 1: st.sampled_from([5, 7]), 2: (-3, -1)}
    for x, y, k in examples(arguments("f16[n, m], u64[j], int", elements=elements, **bounds)):
        assert x.shape[0] == 3 and 100 <= x.shape[1] <= 200 and 1 <= len(y) <= 2 and x.flags.c_contiguous
        assert float(x.min()) >= 0.1 and float(x.max()) <= 0.3 and set(y) <= {5, 7} and -3 <= k <= -1


@given(st.data(), ANY_DTYPE, st.sampled_from([(0, 1), (1, math.inf), (-math.inf, 0), (1, 1), (-1e300, 1e300)]))
def test_elements_of_every_dtype_keep_their_bounds(data, dtype, bounds):
    x = data.draw(arrays(dtype, sizes(), elements=bounds, extreme=True))
    assert x.dtype == dtype and all(bounds[0] <= value <= bounds[1] for value in x.real.tolist())


def test_extreme_values_come_only_on_request():
    for extreme in (False, True):
        drawn = examples(arguments("f32[9], i64[9], u32[9]", extreme=extreme))
        assert any(np.isnan(x).any() for x, _, _ in drawn) == any(y.max() > 1000 for _, y, _ in drawn) == extreme
        assert any(z.max() == 2**32 - 1 for _, _, z in drawn)


@pytest.mark.parametrize(
    ("source", "bounds", "message"),
    [
        (len, {}, "len has no signature"),
        ("f32[n]", {"sizes": {"m": 1}}, "does not name"),
        ("f32[n]", {"sizes": {"n": (3, 2)}}, "low <= high"),
        ("f32[n, 1 // n]", {"max_size": 0}, "found no sizes"),
        ("u8[n]", {"elements": (-5, -1)}, "no uint8 lies"),
        ("u8[n]", {"elements": {"y": (0, 1)}}, "neither a position"),
        ("u8[n]", {"elements": 3}, "must be a pair"),
    ],
)
def test_impossible_requests_are_refused_at_once(source, bounds, message):
    with pytest.raises((TypeError, ValueError), match=message):
        arguments(source, **bounds)


@given(arrays(ANY_DTYPE, st.lists(sizes(0, 4), max_size=3), extreme=True))
def test_an_array_can_be_cloned_and_written_as_code(x):
    (twin,) = clone([x])
    assert twin.tobytes() == x.tobytes() and (twin.strides == x.strides or x.size == 0)
    assert not np.shares_memory(twin, x)
    assert_same(eval(as_code(x, Layout())), x)


def test_a_layout_sets_the_strides():
    x = np.arange(6, dtype=np.int8).reshape(2, 3)
    assert lay_out(x, Layout(order=(1, 0), steps=(-2, 1), margin=1)).strides == (-2, 6)


def test_clones_overlap_as_their_originals_do():
    x = np.arange(6)
    a, nested, same = clone([x, {"tail": x[:2:-1]}, x])
    a[5] = 9
    assert nested["tail"][0] == 9 and same is a and x[5] == 5


@dataclasses.dataclass
class Pair:
    first: object
    second: object


@pytest.mark.parametrize(
    ("actual", "expected", "problem"),
    [
        (Pair({"a": [np.array(3)]}, np.array(np.nan)), Pair({"a": [3]}, np.float64("nan")), None),
        (Pair(0, {"a": np.eye(2)}), Pair(0, {"a": np.ones((2, 2))}), "result.second['a'][0, 1] is 0.0, expected 1.0"),
        (np.zeros(1), 0.0, "result is f64[1], expected f64[]"),
        (np.int32(1), 1, "result is i32[], expected i64[]"),
        ([1], (1,), "result is a list of 1, expected a tuple of 1"),
        ({"a": 1, "b": 1}, {"a": 1}, "result is a dict of ['a', 'b'], expected a dict of ['a']"),
        (None, np.zeros(2), "result is None, expected f64[2]"),
        (2**62 + 1, 2**62, "result is 4611686018427387905"),
        (1e308, np.inf, "result is 1e+308, expected inf"),
    ],
)
def test_a_difference_names_its_place(actual, expected, problem):
    found = difference(actual, expected, ulps=4)
    assert found is None if problem is None else found.startswith(problem)


def off(function, ulps=3):
    """The function as another library might round it."""

    def rounded(x):
        y = function(x)
        return y + np.where(np.isfinite(y), np.spacing(y) * np.where(np.sin(1e3 * x) > 0, ulps, -ulps), 0).astype(
            y.dtype
        )

    return rounded


def backward_sum(x, axis=-1):
    return np.sum(np.cumsum(np.flip(x, axis), axis).take(range(x.shape[axis])[-1:], axis), axis)


def backward_mean(x):
    return backward_sum(x) / len(x)


def zscore(x, mean):
    centred = x - mean(x)
    return centred / np.sqrt(mean(centred * centred))


def store_sum(x, total):
    x[...] = total(x)


# A formula, and two roundings of the function that it is written in.
RIGHT = {
    "sum": ("f32[n]", lambda x, total: total(x), backward_sum, np.sum),
    "half sum": ("f16[n, m]", lambda x, total: total(x, 0), backward_sum, np.sum),
    "complex sum": ("c64[n]", lambda x, total: total(x), backward_sum, np.sum),
    "written sum": ("f32[n]", store_sum, backward_sum, np.sum),
    "sum in Python": ("f64[n]", lambda x, total: total(x), backward_sum, lambda x: math.fsum(x.tolist())),
    "cancelling sum": ("f64[n]", lambda x, total: total(x - x.mean()), backward_sum, np.sum),
    "product": ("f32[n, m]", lambda x, dot: dot(x, x.T), lambda a, b: backward_sum(a[:, None] * b.T), np.matmul),
    "gelu": ("f32[n]", lambda x, tanh: x * (1 + tanh(x + 0.04 * x**3)), off(np.tanh), np.tanh),
    "cosine": ("f64[n]", lambda x, cos: 1 - cos(x * 1e-6), off(np.cos), np.cos),
    "edge of a domain": ("f32[n]", lambda x, cos: np.arccos(cos(x)), off(np.cos), np.cos),
    "pole": ("f32[n]", zscore, backward_mean, lambda x: np.sum(x) / len(x)),
    "floor": ("f32[n]", lambda x, exp: np.floor(exp(np.log(abs(x) + 1))), off(np.exp), np.exp),
    "threshold": ("f32[n]", lambda x, mean: x > mean(x), backward_mean, np.mean),
    "mask": ("f32[n]", lambda x, mean: x[x > mean(x)], backward_mean, np.mean),
    "argmin": ("f32[n, m]", lambda x, total: np.argmin(total(x * 0.1, -1)), backward_sum, np.sum),
}


@pytest.mark.parametrize("name", RIGHT)
def test_another_rounding_passes_without_tuning(name):
    signature, formula, ours, theirs = RIGHT[name]
    check(lambda x: formula(x, ours), signature, reference=lambda x: formula(x, theirs))


def blocked_sum(x):
    return x[: len(x) // 8 * 8].sum() if len(x) > 8 else x.sum()


def raise_key_error_if_empty(x):
    return x.max() if len(x) else {}[0]


def double_in_place(x):
    x *= 2
    return x


WRONG = {
    "remainder": ("f32[n]", blocked_sum, np.sum, r"x: f32\[9\] \(n = 9\)"),
    "half remainder": ("f16[n]", blocked_sum, np.sum, r"x: f16\[9\]"),
    "squeeze": ("f32[n, m]", lambda x: x.sum(1, keepdims=True).squeeze(), lambda x: x.sum(1), r"f32\[1, 0\]"),
    "layout": ("i8[n, m]", lambda x: x.ravel("K"), np.ravel, r"i8\[2, 2\](.|\n)*order=\(1, 0\)"),
    "dtype": ("f32[n]", lambda x: x * np.float64(2), lambda x: x * 2, r"is f64\[0\], expected f32\[0\]"),
    "exception": ("f32[n]", raise_key_error_if_empty, np.max, "raised KeyError.*raised ValueError"),
    "write": ("f32[n]", double_in_place, lambda x: x * 2, r"after the call, x\[0\] is 2.0, expected 1.0"),
    "declared": ("f32[n] -> f32[n]", np.diff, np.diff, r"f32\[0\], but the signature declares f32\[n\], where n = 1"),
    "constant": ("f32[n]", lambda x: np.exp(x) * 1.0001, np.exp, r"f32\[1\]"),
    "precision": ("f64[n]", lambda x: np.float64(x.astype("f4").sum()), np.sum, r"f64\[1\]"),
    "tie": ("f32[n], f32[n]", lambda x, y: np.where(x >= y, x, 0), lambda x, y: np.where(x > y, x, 0), r"n = 1\)"),
    "last maximum": ("f32[n]", lambda x: len(x) - 1 - x[::-1].argmax(), np.argmax, r"f32\[2\]"),
    "NaN": ("f32[n]", lambda x: x.var() if len(x) != 1 else np.float32("nan"), np.var, r"f32\[1\]"),
    "sign": ("u32[n]", lambda x: (x.view("i4") // 9).view("u4"), lambda x: x // 9, r"u32\[1\]"),
    "scalar": ("i64[], int", lambda x, k: x + abs(k), lambda x, k: x + k, "k: -"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_bug_is_found_at_its_smallest_with_a_line_that_reproduces_it(name):
    signature, function, reference, message = WRONG[name]
    with pytest.raises(AssertionError, match=message) as failure:
        check(function, signature, reference=reference)
    _, problem, _, line = str(failure.value).splitlines()
    with pytest.raises(AssertionError) as again:
        exec(line.strip(), globals() | {"f": function, "reference": reference})
    assert str(again.value) == problem.strip()


def test_the_tolerance_can_be_tightened_and_loosened():
    x = np.float32([1, 2])
    check_call(off(np.exp), x, reference=np.exp)
    check_call(lambda x: np.exp(x) * 1.001, x, reference=np.exp, rtol=0.01)
    with pytest.raises(AssertionError):
        check_call(off(np.exp), x, reference=np.exp, exact=True)


def test_a_check_that_compares_nothing_says_so():
    with pytest.warns(UserWarning, match="every call of f raised"):
        check(lambda x: x[0, 0], "f32[n]", reference=lambda x: x[0, 0])
    with pytest.raises(TypeError, match="cannot be called with"):
        check(blocked_sum, "f32[n], f32[n]", reference=blocked_sum)


def test_hypothesis_settings_are_honoured():
    calls = []
    check(lambda x: calls.append(x), "f32[n]", reference=lambda x: None, settings=settings(max_examples=7))
    assert len(calls) == 7
    check(lambda x: calls.append(x), "f32[n]", reference=lambda x: None)
    assert len(calls) == 7 + settings().max_examples


def test_a_plain_function_is_compiled_and_a_compiled_one_is_judged_by_its_original(monkeypatch):
    def faulty_jit(function):
        compiled = functools.wraps(function)(lambda x: np.asarray(function(x[:4])))
        compiled.signature = Signature.parse("f32[n] -> f32[]")
        return compiled

    monkeypatch.setattr(tracedsl, "jit", faulty_jit, raising=False)
    for call in ((faulty_jit(blocked_sum),), (blocked_sum, "f32[n]")):
        with pytest.raises(AssertionError, match=r"blocked_sum fails on x: f32\[5\]"):
            check(*call)
