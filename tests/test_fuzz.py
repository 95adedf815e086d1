"""Generated programs do what NumPy does. `tools/fuzz.py` runs many more; what it has found is pinned here."""

import ast
import re

import numpy as np
import pytest
from fuzzing.judge import CALLS, lowered_thresholds, problem_with
from fuzzing.writer import programs, write_program
from hypothesis import given

import tracedsl as td
from tracedsl.codegen.target import host_target
from tracedsl.lower import stages
from tracedsl.testing import assert_same
from tracedsl.testing.compare import run


@given(programs())
def test_a_generated_program_does_what_numpy_does(program):
    problem = problem_with(program)
    assert problem is None, problem


def test_programs_use_every_kind_of_statement():
    kinds = {type(node) for seed in range(300) for node in ast.walk(ast.parse(write_program(seed).source))}
    assert {ast.If, ast.For, ast.While, ast.Break, ast.Continue, ast.AugAssign} <= kinds


def test_most_calls_return_and_are_compared():
    CALLS.clear()
    assert [problem_with(write_program(seed)) for seed in range(30)] == [None] * 30
    assert CALLS["returned"] > 0.8 * CALLS.total()


def test_the_fuzzer_notices_a_write_that_is_fused_with_what_it_overlaps(monkeypatch):
    monkeypatch.setattr(stages, "reads_safely", lambda *arguments: True)
    overlap = r"(\w+)\[\.\.\.\] = \1\[::-1\]"
    reversing = (program for program in map(write_program, range(400)) if re.search(overlap, program.source))
    assert any(map(problem_with, reversing))


@pytest.mark.parametrize("length", [70, 300_000])
def test_a_compress_is_cut_where_the_count_of_its_mask_was(length):
    x = np.arange(length * 2 + 1) % 7
    with lowered_thresholds():
        assert_same(td.jit(lambda x: x[x > 2])(x), x[x > 2])


def test_a_whole_view_that_a_loop_carries_is_not_the_argument_itself():
    @td.jit
    def last_view(x, trips):
        for _ in range(trips):
            x = x[:]
        return x

    x = np.arange(3.0)
    assert last_view(x, 2).base is x


def test_a_whole_view_of_what_a_branch_chose_is_not_the_argument_itself():
    x = np.arange(3.0)
    assert td.jit(lambda x: (x if x[0] == 0 else x + 1)[:])(x).base is x


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.float32, np.float64])
def test_a_mask_selects_from_a_constant_of_any_width(dtype):
    def select(mask, x):
        return np.ones(len(mask), dtype)[mask], x[mask]

    arguments = np.arange(500) % 3 > 0, np.arange(500).astype(dtype)
    assert_same(td.jit(select)(*arguments), select(*arguments))


def test_eight_masked_bytes_are_stored_under_a_mask_of_a_whole_register():
    """LLVM's own widening of such a mask stored past the end of the array."""

    def select(y):
        return y[y != y[::-1] - 6].sum()

    y, compiled = np.arange(21, dtype=np.float32).reshape(7, 3), td.jit(select)
    with lowered_thresholds(256, 2):
        assert compiled(y) == select(y)
        assert not (host_target().has_masks and "masked.store.v8i8" in str(compiled.inspect(y).llvm))


def test_a_called_write_after_another_write_needs_no_guess_at_its_result():
    def scatter(x, y):
        total = x[None] @ x[:, None]
        x += 1
        np.add.at(total, x.astype(np.int64) % len(total), y[-1])
        return total

    x, y = np.arange(5, dtype=np.float16), np.ones(3, np.float16)
    assert_same(td.jit(scatter)(x.copy(), y), scatter(x, y))


@pytest.mark.parametrize("mode", ["raise", "clip"])
@pytest.mark.parametrize("shape", [(0, 0, 2), (0, 3, 2), (2, 0, 0), (2, 3, 0), (2, 0, 2)])
def test_take_checks_the_indices_of_an_empty_result_only_where_numpy_does(shape, mode):
    def take(x, indices):
        stretched = np.broadcast_to(x[:1, :, :1].sum(0), x.shape)
        return np.take(x, indices, 1, mode=mode), np.take(stretched, indices, 1, mode=mode)

    arguments = np.ones(shape), np.array([2**40, 1] * 20)
    actual, expected = (run(f, arguments, "xi") for f in (td.jit(take), take))
    assert type(actual.error) is type(expected.error)
    assert_same(actual.result, expected.result)


def flag_that_only_the_test_reads(x):
    done, i = False, 0
    while not done:
        i += 1
        if x[i] > 3:
            done = True
    return i


def error_that_a_continue_leaves_as_it_was(x):
    error, i = 1.0, 0
    while error > 0.3:
        i += 1
        if i % 2:
            continue
        error = 1 / x[i]
    return i


def constant_among_traced_numbers(x):
    return 3 in (int(x[2]), x[3]), 7.5 not in [x[0], 1]


def assignment_in_a_first_operand(x):
    i = 0
    while (i := i + 1) < len(x) and x[i] < 5:
        pass
    return i


def builtins_of_a_growing_list(x):
    odd = []
    for value in x:
        if value % 2:
            odd.append(int(value))
    return sum(odd), min(odd), max(odd)


def list_whose_first_append_is_skipped(x):
    kept = []
    if x[0] > 0:
        kept.append(x[0])
    if x[1] > 0:
        kept.append(x[1])
    return np.array(kept)


def nonlocal_that_is_only_set(x):
    last = x[0]

    def note(value):
        nonlocal last
        last = value

    if x[1] > 0:
        last = x[1]
    if x[2] > 0:
        note(x[2])


@pytest.mark.parametrize(
    "function",
    [
        flag_that_only_the_test_reads,
        error_that_a_continue_leaves_as_it_was,
        constant_among_traced_numbers,
        assignment_in_a_first_operand,
        builtins_of_a_growing_list,
        list_whose_first_append_is_skipped,
        nonlocal_that_is_only_set,
    ],
)
def test_scalar_programs(function):
    assert_same(td.jit(function)(np.arange(10.0)), function(np.arange(10.0)))


def test_a_variable_that_a_branch_reads_unset_is_an_unbound_local():
    @td.jit
    def late(x, p):
        if p:
            y = x
        if x[0] > 0:
            return y
        return x

    with pytest.raises(UnboundLocalError, match="'y'"):
        late(np.ones(3), 0)
