"""Shapes that break other compilers: each works from one trace for all sizes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracedsl as td
from tracedsl.graph.parse import parse_graph, same_graph
from tracedsl.graph.text import format_graph_and_objects
from tracedsl.testing import arguments, assert_same, check_call


@td.jit
def ramp(limit):
    return np.arange(limit, dtype=np.float32)


@given(st.floats(-70, 70, width=32))
def test_a_length_may_come_from_a_value(limit):
    check_call(ramp, np.array(limit, np.float32), exact=True)
    assert ramp.cache_info().traces == 1


@pytest.mark.parametrize(("limit", "length"), [(4.5, 5), (0, 0), (-3, 0)])
def test_arange_has_the_ceiling_of_its_limit_in_elements(limit, length):
    assert ramp(np.array(limit, np.float32)).shape == (length,)


@td.jit
def padding_mask(lengths):
    return np.arange(np.max(lengths))[None, :] >= lengths[:, None]


@given(st.lists(st.integers(-2, 80), max_size=20))
def test_a_length_from_a_value_can_be_used_further(lengths):
    check_call(padding_mask, np.array(lengths, np.int64), exact=True)
    assert padding_mask.cache_info().traces <= 1


@td.jit
def element_count(x):
    return x.size


@given(arguments("f32[a, b, c]"))
def test_a_size_is_returned_as_a_0d_array(given_arguments):
    result = element_count(*given_arguments)
    assert type(result) is np.ndarray
    assert (result.shape, result.dtype, result) == ((), np.int64, given_arguments[0].size)
    assert element_count.cache_info().traces == 1


def test_a_rank_0_buffer_keeps_its_rank_in_the_loop_nests():
    loops = element_count.inspect(np.zeros((5, 7, 11), np.float32)).loops
    assert "i64[]" in loops
    assert "i64[1]" not in loops


OUTPUT_FIRST = "i32[xa, (ya + yb) // yc], i32[xa, ya], i32[xb, yb], i32[xc, yc]"


@td.jit(OUTPUT_FIRST)
def fill(o, a, b, c):
    o[...] = td.compute((a.shape[0], (a.shape[1] + b.shape[1]) // c.shape[1]), lambda i, j: 0)


@given(arguments(OUTPUT_FIRST))
def test_an_output_passed_first_is_sized_by_later_arguments(given_arguments):
    fill(*given_arguments)
    assert not given_arguments[0].any()
    assert fill.cache_info().traces == 1


def test_a_wrong_output_shows_the_expression_and_its_values():
    o, a, b, c = (np.ones(shape, np.int32) for shape in [(2, 3), (2, 5), (1, 4), (1, 3)])
    fill(o, a, b, c)
    with pytest.raises(ValueError, match=r"\(ya \+ yb\) // yc.*ya = 5"):
        fill(np.ones((2, 4), np.int32), a, b, c)
    with pytest.raises(ZeroDivisionError):
        fill(o, a, b, np.ones((1, 0), np.int32))


@td.jit
def first_two_quarters(data, other):
    parts = np.split(data, 4, axis=2)
    return parts[0] * other, parts[1] * other


@given(arguments("f32[a, b, 4 * k], f32[a, b, k]"))
def test_a_dynamic_axis_splits(given_arguments):
    check_call(first_two_quarters, *given_arguments, exact=True)
    assert first_two_quarters.cache_info().traces == 1


def test_the_parts_of_a_split_share_one_loop_nest():
    loops = first_two_quarters.inspect(np.ones((1, 1, 256), np.float32), np.ones((1, 1, 64), np.float32)).loops
    assert loops.count("lanes") == 1


def test_a_split_that_does_not_divide_raises_as_numpy_does():
    with pytest.raises(ValueError, match="does not result in an equal division"):
        first_two_quarters(np.ones((1, 1, 10), np.float32), np.ones((1, 1, 2), np.float32))


@td.jit
def uneven_thirds(x):
    return [part + 1 for part in np.array_split(x, 3)]


@given(arguments("i16[n]"))
def test_array_split_gives_uneven_parts(given_arguments):
    check_call(uneven_thirds, *given_arguments, exact=True)
    assert uneven_thirds.cache_info().traces == 1


@td.jit
def unsigned_quotients(x):
    return x // np.uint32(9), x // np.uint32(x.shape[0]), x.astype(np.int64)


@given(arguments("u32[n]"))
def test_unsigned_division_and_widening_are_unsigned(given_arguments):
    check_call(unsigned_quotients, *given_arguments, exact=True)
    check_call(unsigned_quotients, np.full_like(given_arguments[0], 2**32 - 1), exact=True)
    assert unsigned_quotients.cache_info().traces == 1


def test_the_printed_graph_shows_an_unsigned_constant_and_parses_back():
    stages = unsigned_quotients.inspect(np.ones(3, np.uint32))
    assert any("u32[]" in line and "9" in line for line in stages.graph.splitlines())
    graph = unsigned_quotients.traced[0].recording.graph
    assert same_graph(parse_graph(*format_graph_and_objects(graph)), graph)


@td.jit
def checkerboard(x):
    return td.compute(x.shape, lambda i, j: np.where((i + j) % 2 == 0, x[i, j], j - i))


@given(arguments("f64[n, m]"))
def test_compute_gives_the_same_inside_and_outside_jit(given_arguments):
    assert_same(checkerboard(*given_arguments), checkerboard.__wrapped__(*given_arguments))


@pytest.mark.parametrize("kind", [int, np.int64])
def test_slices_take_bounds_and_steps_at_the_ends_of_64_bits(kind):
    def sliced(x, k):
        return x[k:] + 0, x[:k] + 0, x[::k] + 0, x[k::-1] + 0, x[:k:-1] + 0, x[2:k:2] + 0, x[5:k] + 0

    compiled, x = td.jit(sliced), np.arange(4.0)
    for k in (1, 2**63 - 1, -(2**63), -2):
        assert_same(compiled(x, kind(k)), sliced(x, kind(k)))


def test_tiling_makes_one_pass():
    assert str(td.jit(lambda a: np.tile(a, (2, 3))).inspect(np.ones((40, 50))).loops).count("= a[") == 1
    assert "# heap" not in str(td.jit(lambda a: np.tile(a, 2)).inspect(np.ones((40, 50))).loops)


@pytest.mark.parametrize("make", [np.zeros_like, lambda a: np.pad(a, 1), lambda a: np.zeros(a.shape)])
@pytest.mark.parametrize("order", "CF")
def test_a_new_array_is_laid_out_as_numpys_is(make, order):
    def function(a):
        result = make(a)
        result[1:4, :2] = a[:3, 1:3]
        return result

    a = np.arange(30.0).reshape(5, 6).copy(order)
    found, expected = td.jit(function)(a), function(a)
    assert (found.tolist(), found.strides) == (expected.tolist(), expected.strides)


@pytest.mark.parametrize("dtype", ["f4", "i2", "bool"])
@pytest.mark.parametrize("shape", [(17, 1024), (300, 4200), (9000, 1030), (40, 3, 1100)])
def test_folds_down_wide_columns(dtype, shape):
    def folds(a):
        rows = tuple(range(a.ndim - 1))
        return a.sum(rows), a.max(rows), a.argmin(0), (a > 1).sum(0)

    a = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    for found, expected in zip(td.jit(folds)(a), folds(a)):
        np.testing.assert_array_equal(found, expected, strict=True)


def _last_after_a_guard_makes_it_empty(x, k):
    rest, i = x[1:-1] * 2, 0
    while i < k and rest.sum() < 2:
        i += 1
        rest[:-1] += rest[1:]
        rest[-1]


def _fill_the_empty(x, k):
    for i in range(k):
        x[:0][i] = 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x[:0][0],
        lambda x, k: np.zeros(0)[-1] + x,
        lambda x, k: np.zeros((2, 0))[1, k],
        lambda x, k: x[:0][-k],
        lambda x, k: x[:0][x.argmax()],
        lambda x, k: x[:0][int(x[0])],
        lambda x, k: x[:0][x.astype(int)],
        _last_after_a_guard_makes_it_empty,
        _fill_the_empty,
    ],
)
def test_no_index_fits_an_axis_that_is_known_to_be_empty(function):
    for version in (function, td.jit(function)):
        with pytest.raises(IndexError):
            version(np.zeros(2), 1)
