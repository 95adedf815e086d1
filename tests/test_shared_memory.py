"""Views that compiled code holds as copies (reshapes, `.real`, `.view`) share memory as NumPy's do, or are refused."""

import numpy as np
import pytest

import tracedsl as td
from tracedsl.testing import assert_same


def grids():
    return [(np.arange(15) * (k + 1j) + 1).reshape(5, 3) for k in (1, 2)]


def written_under_its_first_name(a, b):
    flat = (a if a[0, 0].real > 0 else b).ravel()
    a[0, 1] = 50
    return flat.sum()


def written_under_another_choice(a, b):
    flat = (a if a[0, 0].real > 0 else b).ravel()
    (b if a[0, 0].real < 0 else a)[0, 1] = 50
    return flat.sum()


def written_through_a_choice(a, b):
    (a if a[0, 0].real > 0 else b).reshape(-1)[4] = 50


def written_as_a_loop_variable(a, b):
    total, current = 0j, a
    for i in range(len(a)):
        flat = a.ravel()
        current[i, 0] += 5
        total += flat.sum()
        current = b
    return total


def temporary_written_as_a_loop_variable(a, b):
    first = a + 0
    total, current = 0j, first
    for i in range(len(a)):
        flat = first.ravel()
        current[i, 0] += 5
        total += flat.sum() + first.sum()
        current = b
    return total


def real_temporary_written_as_a_loop_variable(a, b):
    first = a.T + 0
    total, current = 0j, first
    for i in range(len(a)):
        flat = first.real
        current[0, i] += 5
        total += flat.sum()
        current = b.T
    return total


def temporary_read_while_a_swapped_name_writes_it(a, b):
    first = a + 0
    total, current, following = 0j, b, first
    for _ in range(len(a)):
        current[0] += 1
        total += first.sum()
        current, following = following, current
    return total


def carried_to_the_next_trip(a, b):
    row, total = b[0], b[0, 0]
    for i in range(len(a)):
        a[i, 0] += 5
        total += row.sum()
        row = a.ravel()
    return total


def swapped_buffers(a, b):
    for _ in range(len(a)):
        flat = b.ravel()
        flat[1:] = a.ravel()[:-1] + 1
        a, b = b, a
    return a + 0


def reshape_of_a_choice(a, b):
    return (a if a[0, 0].real > 0 else b).ravel()


def choice_of_reshapes(a, b):
    return a.ravel() if a[0, 0].real > 0 else b.ravel()


def real_part_is_not_contiguous(a, b):
    a.real.ravel()[-1] = 50
    np.ascontiguousarray(b.imag)[0] = 50
    return a.real.flags.c_contiguous, a.real.strides, b.imag.ravel("K")


def real_part_reshapes_as_a_view(a, b):
    a.real.reshape(-1)[-1] = 50


def other_dtype_has_the_gaps_of_its_array(a, b):
    whole = np.arange(len(a) * 2)
    whole[::2].view(np.uint64).ravel()[0] = 50
    return whole


def reshape_of_a_mirror(a, b):
    part = a.real
    part[0] = 7
    flat = part.reshape(-1)
    del part
    a[1] = 9
    return flat + 0


def unrelated_reshape_of_unknown_layout(a, b):
    total = (b.T + 1).ravel()[1]
    a.ravel()[0] = total


def real_part_that_is_gone(a, b):
    if (a.real > 99).any():
        a = a + 1
    a.real[0] = 50


def swapped_buffers_with_a_real_part(a, b):
    for i in range(len(a)):
        part = a.real
        b[i] = part[0]
        b[0] = part[i]
        a, b = b, a


@pytest.mark.parametrize(
    "function",
    [
        written_under_its_first_name,
        written_under_another_choice,
        written_through_a_choice,
        written_as_a_loop_variable,
        temporary_written_as_a_loop_variable,
        temporary_read_while_a_swapped_name_writes_it,
        carried_to_the_next_trip,
        swapped_buffers,
        reshape_of_a_choice,
        choice_of_reshapes,
        real_part_is_not_contiguous,
        real_part_reshapes_as_a_view,
        other_dtype_has_the_gaps_of_its_array,
        reshape_of_a_mirror,
        unrelated_reshape_of_unknown_layout,
        real_part_that_is_gone,
        swapped_buffers_with_a_real_part,
    ],
)
def test_memory_is_shared_as_in_numpy(function):
    ours, theirs = grids(), grids()
    actual, expected = td.jit(function)(*ours), function(*theirs)
    assert_same((actual, ours), (expected, theirs))
    if isinstance(expected, np.ndarray):
        assert np.shares_memory(actual, ours[0]) == np.shares_memory(expected, theirs[0])


def real_part_of_a_choice(a, b):
    part = (a if a[0, 0].real > 0 else b).real
    a[0, 1] = 50
    return part.sum()


def real_part_carried_to_the_next_trip(a, b):
    column, total = b[0].real, b[0, 0].real
    for i in range(len(a)):
        a[i, 0] += 5
        total += column.sum()
        column = a.real[:, 0]
    return total


def real_part_written_as_a_loop_variable(a, b):
    part, other = a.real, b.real + 1
    for _ in range(len(a)):
        part, other = other, part
        part[...] = 6


def transposed_on_the_next_trip(a, b):
    for _ in range(len(a)):
        b = a + 1
        b.ravel()[0] = 0
        a = b.T


@pytest.mark.parametrize(
    "function",
    [
        real_part_of_a_choice,
        real_part_carried_to_the_next_trip,
        real_part_written_as_a_loop_variable,
        real_temporary_written_as_a_loop_variable,
        transposed_on_the_next_trip,
    ],
)
def test_sharing_that_cannot_be_followed_is_refused_at_its_line(function):
    with pytest.raises(td.TraceError, match=r"(?s)(at line |\.py:)\d+.*`\.copy\(\)`"):
        td.jit(function)(*grids())


def test_a_choice_of_unknown_layout_may_be_read_and_returned():
    a, b = (grid.T for grid in grids())
    assert_same(td.jit(reshape_of_a_choice)(a, b), reshape_of_a_choice(a, b))
    with pytest.raises(td.TraceError, match="gives a view or a copy"):
        td.jit(written_through_a_choice)(a, b)
