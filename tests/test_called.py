"""What holds for every function that runs in a `call` node, whether or not it has a rule."""

import contextlib
import gc
import sys

import numpy as np
import pytest

import tracedsl as td
from tracedsl.testing import assert_same, check_call

ROTATION, SYMMETRIC = np.array([[0.0, -1], [1, 0]]), np.array([[2.0, 1], [1, 3]])


def test_a_dtype_that_depends_on_data_follows_it_without_tracing_each_time():
    compiled = td.jit(lambda a: np.linalg.eigvals(a) * 2)
    for a in (ROTATION, SYMMETRIC) * 3:
        assert_same(compiled(a), np.linalg.eigvals(a) * 2)
    assert compiled.cache_info().traces <= 2


def test_a_dtype_that_changes_after_a_write_is_refused_and_the_write_is_not_repeated():
    def bump_then_solve(count, a):
        count += 1
        return np.emath.sqrt(a)

    count = np.zeros(1)
    with pytest.raises(td.TraceError, match="depends on its data"):
        td.jit(bump_then_solve)(count, ROTATION)
    assert count[0] <= 1


def test_a_dtype_that_changes_between_trips_is_refused():
    def total(matrices):
        result = 0.0
        for i in range(len(matrices)):
            result += abs(np.emath.sqrt(matrices[i])).sum()
        return result

    check_call(total, np.array([ROTATION] * 3))
    with pytest.raises(td.TraceError, match="`sqrt` returns changes from one trip"):
        td.jit(total)(np.array([ROTATION, np.abs(ROTATION)]))


def test_an_unused_call_still_raises_between_the_writes():
    def validates(a):
        a[0, 1] = 0
        np.linalg.cholesky(a)
        a[1, 0] = 0

    for a in (ROTATION, SYMMETRIC):
        check_call(validates, a)


def test_a_call_reports_no_floating_point_flags():
    with np.errstate(all="raise"):
        assert np.isnan(td.jit(lambda x: np.polydiv(x, x * 0)[0])(np.zeros(1))).all()


def test_the_users_function_is_never_run_by_a_call():
    with pytest.raises(td.TraceError, match="function or object of yours"):
        td.jit(lambda n: np.mask_indices(n, lambda m, k: m))(3)


def test_scipy_functions_and_the_objects_that_they_make_are_called():
    pytest.importorskip("scipy")

    def analyse(x, a):
        from scipy import interpolate, linalg, ndimage, signal, spatial, stats

        spline = interpolate.CubicSpline(np.arange(len(x)), x)
        smooth = np.empty_like(x)
        ndimage.gaussian_filter1d(x, 1.0, output=smooth)
        solved = linalg.cho_solve(linalg.cho_factor(a, overwrite_a=False), x[:2])
        filtered = signal.lfilter(*signal.butter(2, 0.3), x) - x
        fit = stats.linregress(x, smooth)
        tree = spatial.KDTree(x[:, None] * 1)
        return (
            spline(x, 1) + smooth,
            spline.c,
            solved,
            filtered,
            fit.intercept_stderr,
            stats.norm.cdf(x),
            tree.query(x[:3, None]),
        )

    compiled = td.jit(analyse)
    for length in (9, 20):
        check_call(compiled, np.sin(np.arange(length)), SYMMETRIC)


def test_writing_to_an_array_that_an_object_holds_is_refused():
    def changes_coefficients(c):
        p = np.poly1d(c)
        c[0] = 5
        return p(2.0)

    with pytest.raises(td.TraceError, match="shares memory"):
        td.jit(changes_coefficients)(np.ones(3))


def test_a_file_is_not_read_once_while_tracing():
    io = pytest.importorskip("scipy.io")
    with pytest.raises(td.TraceError, match="uses files"):
        td.jit(lambda x: x + io.loadmat("table.mat")["table"])(np.ones(3))


@pytest.mark.parametrize(
    "function",
    [
        np.sort,
        np.linalg.qr,
        np.linalg.det,
        np.linalg.cholesky,
        np.linalg.eig,
        lambda a: np.unique(a, return_index=True),
    ],
)
def test_a_call_leaks_no_objects_whether_it_returns_or_raises(function):
    compiled, operands = td.jit(lambda a: function(a)), [SYMMETRIC, -SYMMETRIC, np.full((2, 2), np.nan)]

    def blocks_after(calls):
        for a in operands * calls:
            with contextlib.suppress(np.linalg.LinAlgError):
                compiled(a)
        gc.collect()
        return sys.getallocatedblocks(), [sys.getrefcount(a) for a in operands]

    (before, references), (after, references_after) = blocks_after(100), blocks_after(600)
    assert after - before < 200
    assert references == references_after
