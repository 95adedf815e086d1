"""Whole programs, unmodified, give NumPy's answer on every size from few traces."""

import numpy as np
import pytest
from samples import kernels, more_programs, pitfalls, programs, workloads

import tracedsl as td
from tracedsl.testing import assert_same, compare
from tracedsl.trace.trees import leaves


def assert_close(found, expected):
    """The samples promise 1e-4 in f32 and 1e-8 in f64, relative to each array's largest magnitude."""
    for (_, got), (_, wanted) in zip(compare.leaves(found), compare.leaves(expected), strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        if wanted.dtype.kind not in "fc":
            np.testing.assert_array_equal(got, wanted, strict=True)
            continue
        tolerance = 1e-4 if np.finfo(wanted.dtype).bits == 32 else 1e-8
        scale = np.max(np.abs(wanted), initial=0, where=np.isfinite(wanted))
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale, strict=True)


def traces_over(function, make_args, sizes):
    compiled = td.jit(function)
    for size in sizes:
        ours, theirs = (make_args(np.random.default_rng(size), size) for _ in range(2))
        result, expected = compiled(*ours), function(*theirs)
        assert type(result) is type(expected) or np.ndim(expected) == 0
        assert_close((result, ours), (expected, theirs))
    return compiled.cache_info().traces


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_a_workload_takes_one_trace_for_all_sizes(name):
    assert traces_over(*workloads.WORKLOADS[name], workloads.SIZES.values()) == 1


PROGRAMS = programs.WORKLOADS | more_programs.WORKLOADS


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_takes_at_most_two_traces_for_six_sizes(name):
    assert traces_over(*PROGRAMS[name], (200, 333, 1000, 4097, 30_000, 100_000)) <= 2


@pytest.mark.parametrize("name", kernels.WORKLOADS)
def test_a_loop_kernel_takes_one_trace_for_all_sizes_and_step_counts(name):
    assert traces_over(*kernels.WORKLOADS[name], (200, 333, 1000, 4097, 10_000)) == 1


def outcome(function, make_args):
    arguments = make_args()
    try:
        with np.errstate(all="ignore"):
            return function(*arguments), arguments
    except Exception as error:
        return type(error), arguments


# These calls are the documented fallbacks: odd memory, overlapping arguments and an int beyond 64 bits.
FALLING_BACK = {
    "byte_swapped_input_is_read_and_written",
    "unaligned_input_is_read_and_written",
    "arguments_may_start_to_alias_on_a_later_call",
    "comparison_accepts_a_python_int_of_any_size",
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", pitfalls.CASES)
def test_a_known_pitfall_gives_numpys_answer(name):
    function, calls = pitfalls.CASES[name]
    compiled = td.jit(function)

    def compare_calls():
        for make_args in calls:
            (found, written), (expected, wanted) = outcome(compiled, make_args), outcome(function, make_args)
            if isinstance(expected, type) or isinstance(found, type):
                assert found is expected
            else:
                assert_same(found, expected, rtol=0 if name in pitfalls.EXACT else 1e-6)
                if name in pitfalls.EXACT:
                    assert [x.tobytes() for x in leaves(found)] == [x.tobytes() for x in leaves(expected)]
            assert_same(written, wanted)

    if name in FALLING_BACK:
        with pytest.warns(td.FallbackWarning):
            compare_calls()
    else:
        compare_calls()
