"""Python's own `if`, `for` and `while` do what they do undecorated, from one trace, or say why they cannot."""

import copy
import dataclasses
import functools
import itertools
import math
import operator
import re
import signal
import time

import numpy as np
import pytest
from samples import kernels

import tracedsl as td
from tracedsl.testing import assert_same

RNG = np.random.default_rng(0)
VECTORS = [(RNG.standard_normal(n),) for n in (7, 40, 2, 1, 0)] + [(-np.ones(5),), (np.ones(5),)]
MATRICES = [(RNG.standard_normal(shape),) for shape in ((5, 6), (9, 7), (1, 6), (0, 6))]
COUNTS = [(n,) for n in (9, 27, 2, 1, 0, -3)]
STEPS = [(RNG.standard_normal(6), n) for n in (5, 8, 1, 0, -1)]
BYTES = [(RNG.integers(0, 256, n, dtype=np.uint8),) for n in (9, 30, 31, 32, 1, 0)]
SEEDS = [(seed, 20) for seed in (42, 7, 2**63 - 1, 2**40, 0)]
MASK = 0xFFFFFFFFFFFFFFFF
FNV_PRIME = 0x100000001B3
MODULUS = 2**32
CASES = {}


def on(calls, traces=2):
    """Registers a function that must agree with its undecorated self on these calls, in so many traces at most."""

    def register(function):
        CASES[function.__name__] = function, calls, traces
        return function

    return register


def outcome(function, arguments):
    arguments = copy.deepcopy(arguments)
    try:
        with np.errstate(all="ignore"):
            return function(*arguments), arguments
    except td.TraceError:
        raise
    except Exception as error:
        # Python words some of its own messages by version, but the user's are exact.
        return (type(error), str(error) if isinstance(error, AssertionError | Rejected) else ""), arguments


def traces_to_agree(function, calls):
    compiled = td.jit(function)
    for arguments in calls:
        assert_same(outcome(compiled, arguments), outcome(function, arguments))
    return compiled.cache_info().traces


class Rejected(Exception):
    def __init__(self, position, value):
        super().__init__(f"item {position} is {value:.3f}")


# Branches


@on(VECTORS)
def elif_chains_take_one_arm(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        if x[i] < -1:
            out[i] = -1
        elif -1 <= x[i] < 0.5:
            out[i] = x[i] if x[i] > 0 else -x[i]
        elif not x[i] > 1 or (i > 3 and x[i - 1] > 0):
            out[i] = i
        else:
            out[i] = 2
    return out


@on([(1.5, 2.5), (0.0, 2.5), (1.5, 0.0), (math.nan, -0.0)], traces=1)
def and_and_or_give_an_operand(a, b):
    return a and b, a or b, not a, 0 < a < b


@on([(np.arange(4.0), np.int64(k)) for k in (2, 4, -1, 99)], traces=1)
def and_keeps_an_index_from_being_used(x, k):
    return x[k] if k >= 0 and k < len(x) and x[k] > 1 else -1.0


@on([(np.arange(4.0), 0.5), (np.arange(4.0), -0.5), (np.arange(4.0), 0.0)], traces=1)
def an_untaken_branch_writes_and_raises_nothing(x, level):
    if level > 0:
        x[0] = 7
    elif level < 0:
        x[1] = 1 / 0
    if level > 9:
        x[100] = x[:2] + x[:3]
    return x


@on(VECTORS)
def arms_may_give_arrays_of_different_sizes(x):
    y = x[x > 0] if x.sum() > 0 else np.concatenate([x, x])
    return y * 2


@on([(np.zeros(3), np.zeros(4), level) for level in (1.0, -1.0)], traces=1)
def a_chosen_array_is_written_in_place(a, b, level):
    before = a + 1
    chosen = a if level > 0 else b[1:]
    chosen += 1
    return before, a * 2, b * 2


@on([(np.ones(3),), (np.ones(0),), (np.ones(1),)], traces=3)
def an_array_has_no_truth_value(x):
    return 1 if x > 0 else 2


@on(BYTES)
def membership_in_a_tuple_is_traced(data):
    count = 0
    for byte in data:
        if byte % 8 in (1, 2, 5) and int(byte) not in [3, 4]:
            count += 1
    return count


@on(VECTORS)
def a_variable_set_on_one_path_is_unbound_on_the_other(x):
    if x.sum() > 0:
        y = x * 2
    return y


@on(VECTORS)
def assert_formats_its_message_at_run_time(x):
    for i, value in enumerate(x):
        x[i] = 0
        if value < 0:
            continue
        if value > 0.9:
            raise AssertionError(f"x[{i}] = {value:.2f} of {len(x)}")
    return x


@on(VECTORS)
def a_users_exception_is_raised_after_the_earlier_writes(x):
    for i in range(len(x)):
        if x[i] > 0.5:
            raise Rejected(3, 0.25)
        x[i] = i


# Loops


@on([(0, 10, 3), (10, 0, -3), (5, 5, 1), (3, 9, -1), (-7, 8, 4), (0, 5, 0), (9, -9, -1)], traces=3)
def range_takes_any_step(start, stop, step):
    total = 0
    for i in range(start, stop, step):
        total = total * 3 + i
    for i in reversed(range(start, stop, step)):
        total -= i * i
    return total


@on([(np.array(bounds),) for bounds in ((0, 10, 3), (10, 0, -3), (3, 9, -1), (0, 5, 0), (4, 4, 2))], traces=1)
def range_takes_its_bounds_from_data(bounds):
    total = 0
    for i in range(bounds[0], bounds[1], bounds[2]):
        total = total * 3 + i
    return total


@on(MATRICES)
def rows_pass_through_enumerate_zip_and_reversed(a):
    out = np.zeros_like(a)
    for k, (row, other, i) in enumerate(zip(a, reversed(a), range(7), strict=False), start=2):
        out[i] = row * k - other
        row += 1
    return out


@on(VECTORS)
def else_runs_unless_the_loop_breaks(x):
    for i in range(len(x)):
        if x[i] > 0.6:
            break
    else:
        i = -1
    k = 0
    while k < len(x):
        if x[k] < -0.5:
            break
        k += 1
    else:
        k = 100
    return i, k


def first_above(row, level):
    for j, value in enumerate(row):
        if value > level:
            return j, value
    return -1, np.float64(level)


@on(MATRICES)
def jumps_leave_the_right_loop_or_function(a):
    total = 0.0
    for i in range(len(a)):
        j, value = first_above(a[i], 0.5)
        if j < 0:
            continue
        while True:
            j += 1
            if j >= a.shape[1]:
                break
            if a[i, j] < -1.5:
                return i, j, total
            if a[i, j] < 0:
                continue
            total += a[i, j] * value
    return -1, -1, total


@on(COUNTS[:4], traces=1)
def a_while_over_an_int_argument_does_not_retrace(n):
    steps = 0
    while True:
        if n == 1:
            return steps
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1


@on([(48, 18), (17, 5), (5, 0), (-12, 8), (2**62 + 6, 2**61)])
def euclid_swaps_ints(a, b):
    while b:
        a, b = b, a % b
    return a


@on(COUNTS, traces=1)
def count_goes_on_until_a_break(n):
    for i in itertools.count(1):
        if i * i > n:
            break
    return i


@on(COUNTS, traces=1)
def a_walrus_in_a_test_sets_its_variable(n):
    total = 0
    while (half := n // 2) > 0:
        total += half
        n = half
    return total, half


@on(STEPS)
def variables_first_set_in_a_loop_are_read_after_it(x, n):
    for i in range(n):
        last = x * i
    return i, last


@on(VECTORS)
def none_marks_the_first_trip(x):
    previous, total = None, np.float64(0)
    for value in x:
        if previous is not None:
            total += abs(value - previous)
        previous = value
    return total


@on(MATRICES)
def a_number_grows_into_an_array(a):
    total = 0
    for row in a:
        total += row
    return total


@on([(RNG.random(n, dtype=np.float32),) for n in (9, 20, 1, 0)])
def a_python_number_stays_one_for_the_first_trip(x):
    total, level = 0, 0.1
    for value in x:
        total += value
        level = level * 3.3 + value
    return total, level


@on(BYTES)
def a_python_zero_does_not_wrap_on_the_first_trip(data):
    previous, out = 0, np.empty(len(data))
    for i, byte in enumerate(data):
        out[i] = previous - 1
        previous = byte
    return out


@on(STEPS, traces=1)
def carried_variables_may_start_as_one_array(x, n):
    a = b = x.copy()
    c = a[1:]
    for _ in range(n):
        a += 1
        b = b * 2
        c[0] -= b[0]
        a, b = b, a
    return a + 0, b + 0, c + 0


@on(STEPS, traces=1)
def a_value_from_before_a_loop_misses_its_writes(x, n):
    y = x * 2
    old, view = y + 1, y[::2]
    for _ in range(n):
        x += old + y
        view *= 0.5
    return old, y


@on(STEPS, traces=1)
def arrays_grow_and_shrink(x, n):
    rest = x
    for i in range(n):
        x = np.concatenate([x, x[-2:] + i])
        rest = rest[1:]
    while len(x) > 3:
        x = x[x > x.min()]
    return x, rest.copy()


@on(STEPS, traces=1)
def a_tuple_or_dict_is_carried(x, n):
    state = {"x": x, "pair": (0, 1.0)}
    for _ in range(n):
        count, scale = state["pair"]
        state = {"x": state["x"] * scale, "pair": (count + 1, scale / 2)}
    return state


@dataclasses.dataclass
class Particle:
    position: np.ndarray
    bounces: int = 0

    def move(self, step):
        self.position = self.position + step
        if self.position.max() > 2:
            self.position = -self.position
            self.bounces += 1


@on(STEPS, traces=1)
def items_of_dicts_lists_and_objects_are_carried(x, n):
    particle, seen, last = Particle(x), {"even": 0, "odd": 0}, [0, 1]
    for i in range(n):
        particle.move(0.7)
        if i % 2:
            seen["odd"] += i
        else:
            seen["even"] += 1
        last[0], last[1] = last[1], last[0] + last[1]
    return particle.position, particle.bounces, seen, last


@on(VECTORS)
def a_helper_changes_a_nonlocal_and_returns_early(x):
    count = 0

    def visit(value):
        nonlocal count
        if value > 0:
            count += 1
            return 1.0
        count += 10
        return 0.5

    total = 0.0
    for value in x:
        total += visit(value)
    return count, total


@on(VECTORS, traces=3)
def a_range_becomes_an_array_of_any_length(x):
    table = np.zeros((len(x), 2), np.int32)
    table[:, 0] = range(len(x))
    return table, np.array(range(len(x), 0, -2)), x * range(len(x))


@on([(n,) for n in (9, 100, 128, 129)])
def a_range_must_fit_the_dtype_of_its_array(n):
    return np.array(range(n), np.int8)


@on(VECTORS)
def a_list_grows_as_the_data_says(x):
    kept = []
    for value in x:
        if value > 0 and (len(kept) == 0 or value != kept[-1]):
            kept.append(value)
    return np.array(kept), np.array(kept[::-1]), len(kept)


@on([(RNG.standard_normal((n, 6)),) for n in (5, 70, 2000, 1, 0)], traces=3)
def a_list_collects_a_row_on_each_trip(x):
    level, levels, pairs = np.zeros(x.shape[1]), [], []
    first = [0]
    for k, row in enumerate(x):
        level = 0.5 * level + row
        levels.append(level)
        pairs.append((k, level.max()))
        first.append(first[-1] + k)
    return np.array(levels), np.asarray(pairs), np.vstack(first)


@on([(np.full(n, 3.0), 2.0) for n in (5, 9)])
def a_list_grows_in_a_loop_whose_first_trip_runs_apart(x, end):
    t, log = 0, []
    while t < end:
        t += min(1 / x.max(), end - t)
        log.append((t, x.min()))
    return np.array(log)


@on(MATRICES[:2])
def a_list_of_constants_stays_one(x):
    axes = []
    for k in range(6):
        axes.append(k % 2)
    return x.max(axis=axes[3])


@on([(np.ones(3), 6), (np.ones(5), 7)])
def a_list_holds_an_array_and_not_its_values(x, n):
    x = x.copy()
    history = []
    for _ in range(n):
        x += 1
        history.append(x)
    return np.stack(history)


@on(VECTORS[:3], traces=3)
def loops_over_containers_unroll_and_may_break(x):
    parts = []
    for k in range(6):
        parts.append(x * k)
    for part in parts:
        if part.max() > 1.5:
            break
    return part


@on([(np.arange(5.0), n) for n in (3, 5, 6, 0, 8)], traces=3)
def an_index_out_of_bounds_raises_after_the_earlier_trips(x, n):
    i = 0
    while i < n:
        x[i] += 1
        i += 1


@on([(np.arange(6.0), np.array(moves)) for moves in ([1, 0, 1], [0] * 6, [0] * 7, [1] * 5, [1] * 6, [0, 1] * 9)], 3)
def a_counter_may_turn_negative_or_run_off_the_end(x, moves):
    k = 0
    for move in moves:
        if move:
            k += 1
        else:
            k -= 1
        x[k] += 10


@on(VECTORS, traces=3)
def two_pointers_meet(x):
    low, high = 0, len(x) - 1
    while low < high:
        if x[low] < 0:
            low += 1
        else:
            x[low], x[high] = x[high], x[low]
            high -= 1
    return low, high, x[low]


@on(VECTORS)
def a_merge_sort_moves_three_indices(x):
    n, width = len(x), 1
    a, b = x.copy(), np.empty_like(x)
    while width < n:
        for low in range(0, n, 2 * width):
            middle, high = min(low + width, n), min(low + 2 * width, n)
            i, j = low, middle
            for k in range(low, high):
                if i < middle and (j >= high or a[i] <= a[j]):
                    b[k] = a[i]
                    i += 1
                else:
                    b[k] = a[j]
                    j += 1
        a, b = b, a
        width *= 2
    return a


@on(MATRICES)
def flat_and_membership_in_a_range_do_not_pin(a):
    total = 0.0
    for k, value in enumerate(a.T.flat):
        if k in range(2, len(a) * 3, 4) or k in range(20, 9, -5):
            total += value
    return total


@on([(np.arange(9.0), np.int64(k)) for k in (0, 3, 12)], traces=2)
def a_peeled_loop_may_leave_an_int_from_data_alone(x, start):
    k, previous = int(start), None
    for value in x:
        if previous is None:
            k = k + 0 if x.ndim == 2 else k
        previous = value
    return x[k]


@on([(2**62,), (2**63 - 1,), (-(2**63),), (5,)], traces=4)
def loops_run_at_the_ends_of_64_bits(n):
    for i in range(n - 3 if n > 0 else n, n if n > 0 else n + 3):
        last = i
    k = n
    while k > n - 2 and k > 1 - 2**63:
        k -= 1
    return last, k


# Comprehensions


@on(VECTORS)
def generators_are_folded_in_a_loop(x):
    n = len(x)
    pairs = sum(1 for i in range(n) for j in range(i) if x[i] > x[j])
    squares = sum([value * value for value in x], 0.0)
    nested = sum(sum(i * j for j in range(i)) for i in range(n))
    return pairs, squares, nested, any(value > 1 for value in x), all(x[i] < 1 for i in range(n))


@on(VECTORS)
def extremes_of_nothing_raise(x):
    return max(abs(a - b) for a, b in zip(x, x[1:], strict=False)), min(value for value in x if value > 0)


@on(COUNTS)
def python_floats_are_summed_as_this_python_does(n):
    return sum(1 / k for k in range(1, n + 2)) + 0.0, math.prod(k % 3 + 1 for k in range(n))


@on(VECTORS)
def any_stops_at_its_answer(x):
    return any(x[i] > 0 for i in range(len(x) + 5))


@on(MATRICES)
def list_comprehensions_fill_arrays(a):
    n, m = a.shape
    table = np.array([[a[i, j] * j for j in range(m)] for i in range(n)])
    return table, np.array([i * i for i in range(n)], dtype=np.int16), np.array([row[::2] for row in a])


@on(MATRICES[:3], traces=1)
def stack_and_max_take_a_comprehension(a):
    return np.stack([row * k for k, row in enumerate(a)]), np.max([row[0] for row in a])


# Python's ints and floats


@on(BYTES)
def fnv_hashes_exactly(data):
    h = 0xCBF29CE484222325
    for byte in data:
        h = ((h ^ int(byte)) * FNV_PRIME) & MASK
    return h, h >> 32, h % 1000, h > 2**63, h / 2**64, h / MASK, np.uint64(h)


@on(SEEDS, traces=3)
def congruential_generators_are_exact(seed, n):
    wide, narrow, out = seed, seed, np.empty((n, 2))
    for i in range(n):
        wide = (wide * 6364136223846793005 + 1442695040888963407) % 2**64
        narrow = (narrow * 2862933555777941757 + 12345) % MODULUS
        out[i, 0], out[i, 1] = (wide >> 11) * 2.0**-53, narrow
    return out


@on(SEEDS, traces=3)
def splitmix_and_xorshift_are_exact(seed, n):
    out = np.empty(n, np.uint64)
    for i in range(n):
        seed = (seed + 0x9E3779B97F4A7C15) & 0xFFFFFFFFFFFFFFFF
        z = ((seed ^ (seed >> 30)) * 0xBF58476D1CE4E5B9) & MASK
        z ^= (z << 13) & MASK
        z = ((z << 7) | (z >> 57)) & MASK
        out[i] = ~z & MASK
    return out


@on([(3,), (10**6,), (2**62,), (-(2**63),)], traces=4)
def an_int_argument_may_outgrow_64_bits_outside_loops(n):
    return n**5 % 1_000_003, (n * n * n) // (n * n), float(n << 70), 2 ** (n % 100) % 11, n < 2**70


@on([(np.array(pair),) for pair in ((2**53 + 1, 3), (7, 2), (2**63 - 1, 2**53 + 1), (1, 0), (-(2**62) - 1, 7))], 1)
def ints_divide_and_compare_with_floats_exactly(pair):
    a, b = int(pair[0]), int(pair[1])
    return a / b, a == float(a), a < float(a), a // b, a % b


@on([(2**63 - 1, -5), (-(2**63), 2**63 - 1), (3, 4), (-(2**62), 2**62 + 9)], traces=2)
def far_apart_ints_compare_without_overflow(a, b):
    return a < b, a >= b, min(a, b), max(a, b), 1 if a > 0 else 0


@on([(math.inf,), (-1.5,)], traces=1)
def a_float_has_no_imaginary_part(a):
    return a.real, math.copysign(1, a.imag), a.conjugate()


@pytest.mark.parametrize("name", CASES)
def test_python_and_the_compiled_function_agree_that(name):
    function, calls, traces = CASES[name]
    assert traces_to_agree(function, calls) <= traces


@pytest.mark.parametrize("name", ["lt", "eq", "add", "sub", "mul", "floordiv", "mod", "and", "or", "xor", "rshift"])
def test_an_operation_on_wide_ints_is_exact_or_refused(name):
    operation = getattr(operator, f"__{name}__")

    def apply(a, b):
        result = operation(int(a), int(b))
        return result & 0xFFFF_FFFF_FFFF, result % 1000

    edges = [0, 1, -1, 5, -7, 64, 2**32, 2**62, 2**63 - 1, -(2**63), 2**63, 2**64 - 1]
    numbers = [np.int64(x) for x in edges if x < 2**63] + [np.uint64(x) for x in edges if x >= 0]
    compiled = td.jit(apply)
    for pair in itertools.product(numbers, repeat=2):
        if name == "rshift" and pair[1] > 64:
            continue
        try:
            assert_same(outcome(compiled, pair), outcome(apply, pair))
        except td.TraceError as error:
            assert "64 bits" in str(error)
            assert max(abs(int(x)) for x in pair) >= 2**32 or min(map(int, pair)) < 0


def test_an_int_that_outgrows_64_bits_is_an_error_at_its_line():
    @td.jit
    def factorial(n):
        result = 1
        for k in range(1, n + 1):
            result *= k
        return result

    assert factorial(20) == math.factorial(20)
    with pytest.raises(td.TraceError, match="ints have 64 bits") as caught:
        factorial(21)
    assert "result *= k" in str(caught.traceback[-1].statement)


def test_a_failed_assert_raises_assertion_error():
    @td.jit
    def checked(x):
        for value in x:
            assert value >= 0, "negative"
        return x.sum()

    assert checked(np.ones(3)) == 3
    with pytest.raises(AssertionError, match="negative"):
        checked(-np.ones(3))


@pytest.mark.parametrize("steps", [0, 1, 2, 5])
def test_swapped_arguments_are_returned_as_themselves(steps):
    @td.jit
    def smooth(u, v, steps):
        for _ in range(steps):
            v[:] = u + 1
            u, v = v, u
        return u, v

    u, v = np.zeros(4), np.zeros(4)
    first, second = smooth(u, v, steps)
    assert (first is v and second is u) if steps % 2 else (first is u and second is v)
    assert_same(first, np.full(4, float(steps)))


def test_a_python_number_takes_the_type_that_it_has_on_the_other_path():
    @td.jit
    def clipped(x):
        return x[0] if x[0] > 0 else 0.1, 1 if x[0] < 0 else 0.5

    assert_same(clipped(np.float32([-1])), (np.float32(0.1), 1.0))


def test_draws_and_prints_happen_on_each_trip_that_reaches_them(capsys):
    def walk(rng, n):
        position = 0.0
        for i in range(n):
            position += rng.normal()
            while position > 1:
                position -= rng.random()
                print(f"trip {i}: {position:.3f}", i)
        return position

    found = td.jit(walk)(np.random.default_rng(3), 30), capsys.readouterr().out
    expected = walk(np.random.default_rng(3), 30), capsys.readouterr().out
    assert "trip" in expected[1]
    assert_same(found, expected)


def rank_differs(x):
    y = x
    if x.sum() > 0:
        y = x[None]
    return y


def dtype_differs(x):
    best = np.inf
    for k in x.astype(np.int32):
        best = k if k < best else best
    return best


def list_grows(x):
    kept = []
    while x.sum() > 1:
        x = x / 2
        kept.append(x)
    return kept


def result_may_be_none(x):
    for i in range(len(x)):
        if x[i] > 0:
            return i
    return None


def chosen_list_is_changed(x):
    left, right = [0], [0]
    side = left if x.sum() > 0 else right
    side[0] = 1
    return left


def generator_is_left(x):
    for value in (x[k] for k in (0, 1, 99)):
        if value > 0:
            break
    return value


def may_be_read_only(x):
    y = x if x.sum() > 0 else np.broadcast_to(0.0, x.shape)
    y[0] = 1


def start_does_not_fit(x):
    best = -1
    if x.sum() < 0:
        best = np.uint8(1)
    return best


def _lines(function, *offsets):
    return [function.__code__.co_firstlineno + offset for offset in offsets]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            rank_differs,
            r"`y` is f64\[1, \w+\] from line {} and f64\[\w+\] from line {}".format(*_lines(rank_differs, 3, 1)),
        ),
        (list_grows, "`kept` is changed by line {} in the statement at line {}".format(*_lines(list_grows, 4, 2))),
        (dtype_differs, r"is i32\[\] from line \d+ and a Python float"),
        (result_may_be_none, "The result is a Python int from line .* and None from line"),
        (chosen_list_is_changed, "A list is changed at line {}".format(*_lines(chosen_list_is_changed, 3))),
        (generator_is_left, "where this loop leaves its generator"),
        (may_be_read_only, "read-only on some of the paths"),
        (start_does_not_fit, "u8 on other paths, which cannot hold the Python int -1"),
    ],
)
def test_what_cannot_be_typed_is_refused_by_name_and_line(function, message):
    with pytest.raises(td.TraceError, match=message):
        td.jit(function)(np.ones(5000))


def test_a_type_clash_that_is_never_read_is_no_error():
    def scratch(x):
        if x.sum() > 0:
            y = x[None]
            x += y[0]
        else:
            y = "nothing"
        return x

    assert traces_to_agree(scratch, VECTORS) == 1


def test_the_graph_does_not_grow_with_a_constant_trip_count():
    def few(x):
        for _ in range(10):
            x = x * 0.5 + 1
        return x

    def many(x):
        for _ in range(1_000_000_000):
            x = x * 0.5 + 1
        return x

    short, long = (str(td.jit(function).inspect(np.ones(3)).graph).splitlines() for function in (few, many))
    assert len(short) == len(long)


def checks_in_loops(name):
    """The run-time checks of a kernel that stand in its innermost loop."""
    function, make_args = kernels.WORKLOADS[name]
    lines = str(td.jit(function).inspect(*make_args(np.random.default_rng(0), 200)).loops).splitlines()
    depth = max(len(line) - len(line.lstrip()) for line in lines if re.match(r" *for trip", line))
    return [line for line in lines if re.match(rf" {{{depth + 1},}}check", line)]


@pytest.mark.parametrize(
    "name",
    ["gauss_seidel", "edit_distance", "crc32", "mandelbrot", "insertion_sort", "binary_search", "floyd_warshall"],
)
def test_checks_that_can_be_proved_or_guarded_leave_the_inner_loop(name):
    assert checks_in_loops(name) == []


def spin(x, level):
    while level > 0:
        level += 1.0


def spin_over_arrays(x, level):
    while level > 0:
        x[:] = np.sin(x)


def spin_over_slices(x, level):
    k = 0
    while level > 0:
        x[k % 2 :] += 1
        k += 1


def interrupt(when, *_):
    when.append(time.process_time())
    raise KeyboardInterrupt


@pytest.mark.parametrize("size", [3, 1_000_000])
@pytest.mark.parametrize("function", [spin, spin_over_arrays, spin_over_slices])
def test_ctrl_c_stops_an_endless_loop_and_the_function_works_afterwards(function, size):
    compiled, x, when = td.jit(function), np.zeros(size), []
    compiled(x, -1.0)
    before = signal.signal(signal.SIGALRM, functools.partial(interrupt, when))
    try:
        start = time.process_time()
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            compiled(x, 1.0)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert when[0] - start < 1  # In CPU time, which a busy machine does not stretch.
    assert compiled(x, -1.0) is None


def test_a_range_whose_length_would_wrap_is_refused():
    @td.jit
    def trips(low, high):
        count = 0
        for _ in range(low, high):
            count += 1
        return count

    for kind in (int, np.int64):
        assert trips(kind(2**63 - 3), kind(2**63 - 1)) == 2
        with pytest.raises(td.TraceError, match="64 bits"):
            trips(kind(2**62), kind(-(2**63)))


def test_an_overflow_counts_only_on_the_path_that_is_taken():
    def step(flags, start):
        value = start
        for i in range(len(flags)):
            outer, inner = flags[i] > 0, flags[i] > 1
            value = (value * 3 + 1 if inner else value * 2) if outer else value // 2
        return value

    compiled = td.jit(step)
    for flags, start in [([0, 0, 1], 2**62), ([1, 0], 2**62 - 1), ([2, 0, 1], 2**61), ([], 5)]:
        assert compiled(np.array(flags, int), start) == step(np.array(flags, int), start)
    for flags, start in [([1], 2**62), ([2], 2**62 - 1), ([0, 2, 2], 2**62)]:
        with pytest.raises(td.TraceError, match="64 bits"):
            compiled(np.array(flags), start)
