"""No kernel reads or writes outside its arguments: each runs on arrays that touch a protected page."""

import contextlib
import mmap
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fuzzing.judge import lowered_thresholds
from fuzzing.writer import random_array
from guard_pages import guarded

import tracedsl as td
from tracedsl.testing import assert_same


def stores(x, y):
    x[::2] = y[::2]
    x[::-3] += y[::-3]
    x[::7] = y[::-7]
    y[::-1] = x


def scatters(x, y):
    x[y > 0] = 1
    np.add.at(x, np.arange(len(x))[::-1], y)


def rows_in_a_loop(x, y):
    for i in range(len(x)):
        x[i, i:] += y[i, i:]


# With the rank of both arguments.
KERNELS = {
    "contiguous": (1, lambda x, y: (x + y, x[1:] - y[:-1])),
    "reversed_and_strided": (1, lambda x, y: (x[::-1] + y, x[::2] + y[::-2], x[::3] + y[::-3], x[::7] + y[::-7])),
    "stores": (1, stores),
    "folds_and_scans": (1, lambda x, y: ((x * y).sum(), x[::-2].max(initial=0), np.cumsum(y))),
    "rolled_and_joined": (1, lambda x, y: (np.roll(x, 3) + y, np.concatenate([x, y[::-1]]), np.pad(x, 2))),
    "gathers_and_searches": (1, lambda x, y: (x[np.arange(len(x))[::-1]], np.searchsorted(x[-1:], y))),
    "compress": (1, lambda x, y: x[y > 0]),
    "scatters": (1, scatters),
    "rows_and_columns": (2, lambda x, y: (x - x.sum(axis=1, keepdims=True), y.sum(axis=0), np.cumsum(y, axis=0))),
    "transposed_and_broadcast": (2, lambda x, y: (x.T.copy(), x + y.sum(axis=0), x[:, ::-1] * y[::-1])),
    "half_transposed": (2, lambda x, y: x.reshape(x.shape[::-1]) + y.T),
    "products": (2, lambda x, y: (x @ y.T, x.T @ y)),
    "rows_in_a_loop": (2, rows_in_a_loop),
}


def shapes(rank, dtype):
    """The last fills a page exactly, and so begins and ends at a protected one."""
    page = mmap.PAGESIZE // np.dtype(dtype).itemsize
    if rank == 1:
        return [(n,) for n in (1, 0, 2, 3, 7, 15, 16, 17, 31, 33, 56, 63, 65, 112, 127, 129, 255, 257, page)]
    return [(13, 3), (9, 17), (17, 33), (11, 65), (0, 20), (20, 0), (page // 32, 32)]


@pytest.mark.parametrize(("dtype", "is_lowered"), [("float32", False), ("uint8", True)])
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_stays_inside_its_arguments(name, dtype, is_lowered):
    (rank, function), generator = KERNELS[name], np.random.default_rng(0)
    compiled = td.jit(function)
    with lowered_thresholds() if is_lowered else contextlib.nullcontext():
        for shape in shapes(rank, dtype):
            for at_end in (False, True):
                theirs = [random_array(generator, dtype, shape) for _ in range(2)]
                ours = [guarded(array, at_end) for array in theirs]
                assert_same((compiled(*ours), ours), (function(*theirs), theirs))


@pytest.mark.parametrize(("at_end", "offset"), [(True, 5), (False, -1)])
def test_one_byte_outside_a_guarded_array_ends_the_process(at_end, offset):
    script = f"""if True:
        import ctypes, resource, numpy, guard_pages
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        array = guard_pages.guarded(numpy.zeros(5, numpy.uint8), {at_end})
        ctypes.string_at(array.ctypes.data + {offset}, 1)
    """
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent).returncode < 0
