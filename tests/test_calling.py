"""How a compiled function is called, what it gives back, when it runs undecorated, and how it fails."""

import os
import subprocess
import sys
import traceback
import warnings

import numpy as np
import pytest

import tracedsl as td
from tracedsl.errors import PACKAGE
from tracedsl.function import MAX_TRACES
from tracedsl.testing import assert_same

X = np.arange(1.0, 7.0)


def test_every_form_of_call_shares_one_trace_and_one_variant():
    f = td.jit(lambda a, b, c=2.0: a * b + c)
    for result in (f(X, X), f(X, X, 2.0), f(X, b=X), f(c=2.0, b=X, a=X)):
        assert_same(result, X * X + 2)
    assert f.cache_info() == (1, 1)


def test_every_kind_of_parameter_works():
    @td.jit
    def f(a, /, b=1, *rest, scale=2.0, **named):
        return (a + b + sum(rest)) * scale - named.get("a", 0)

    for arguments, keywords in [((X,), {}), ((X, 2, X, 3), {"scale": 0.5}), ((X,), {"a": X, "b": 4})]:
        assert_same(f(*arguments, **keywords), f.__wrapped__(*arguments, **keywords))


def test_wrong_arguments_get_pythons_own_error():
    @td.jit
    def scale(x, factor):
        return x * factor

    for _ in range(2):
        with pytest.raises(TypeError, match=r"scale\(\) missing 1 required positional argument: 'factor'"):
            scale(X)
        scale(X, 2)


def test_any_callable_compiles():
    assert_same(td.jit(np.sum)(X, axis=0), X.sum())
    with pytest.raises(TypeError, match="function or a signature"):
        td.jit(3)


def test_python_numbers_and_layouts_do_not_retrace():
    f = td.jit(lambda x, k, s: x[:k] * s + k)
    matrix = np.arange(24.0).reshape(4, 6)
    for x, k, s in [(matrix, 2, 0.5), (matrix.T, -1, 3.0), (matrix[::-1, ::2], 0, -0.0), (matrix[:0], 99, 1e300)]:
        assert_same(f(x, k, s), x[:k] * s + k)
    assert f.cache_info().traces == 1


def test_python_numbers_follow_pythons_rules():
    divide, cube = td.jit(lambda a, b: a / b), td.jit(lambda n: n**3 / 2)
    assert divide(1.0, 4.0) == 0.25
    with pytest.raises(ZeroDivisionError):
        divide(1.0, 0.0)
    assert (cube(3), cube(2**40)) == (13.5, 2.0**119)


def test_results_keep_identity_and_bases():
    same, view, first, second, again = td.jit(lambda x: (x, x[::-2], (y := x + 1), x + 1, y))(X)
    assert same is X
    assert view.base is X
    assert first is again
    assert not np.shares_memory(first, second)


def test_a_returned_reshape_is_a_view_where_numpys_is():
    f, matrix = td.jit(lambda x: x.reshape(-1)), np.ones((4, 6))
    for x in (matrix, matrix.T, matrix[:, ::2], matrix[:, :4]):
        assert np.shares_memory(f(x), x) == np.shares_memory(x.reshape(-1), x)


def test_a_returned_view_is_as_writable_as_numpys():
    frozen = X.copy()
    frozen.flags.writeable = False
    assert not td.jit(lambda x: x[1:])(frozen).flags.writeable
    assert not td.jit(lambda x: np.broadcast_to(x + 1, (2, 6)))(X).flags.writeable


def test_a_large_result_is_an_ordinary_array():
    result = td.jit(lambda x: x + 1)(np.zeros(100_000))
    assert result.flags.owndata
    result.resize(200_000, refcheck=False)
    assert result.sum() == 100_000


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: (np.ma.array(X.copy(), mask=X > 3), 1), "MaskedArray"),
        (lambda: (np.matrix(X), 1), "matrix"),
        (lambda: (X.astype(">f8"), 1), "byte-swapped"),
        (lambda: (X.copy(), 2**70), "beyond 64 bits"),
        (lambda: ((y := X.copy())[1:], y[:-1]), "may overlap `b`"),
        (lambda: (np.lib.stride_tricks.as_strided(X.copy(), (3, 2), (8, 8)), 1), "may overlap itself"),
    ],
)
def test_an_unusual_call_runs_undecorated_with_one_warning(make, reason):
    @td.jit
    def add_into(a, b):
        a += b
        return a.sum()

    add_into(X.copy(), X)
    with warnings.catch_warnings(record=True, action="always") as caught:
        results = [add_into(*make()) for _ in range(2)]
    (warning,) = [item for item in caught if item.category is td.FallbackWarning]
    assert reason in str(warning.message)
    assert warning.filename == __file__
    assert type(results[0]) is np.ndarray
    assert results == [add_into.__wrapped__(*make())] * 2


def test_a_function_past_its_limit_of_traces_runs_undecorated():
    f = td.jit(lambda name: len(name))
    for length in range(MAX_TRACES):
        f("x" * length)
    with pytest.warns(td.FallbackWarning, match=f"traced {MAX_TRACES} times"):
        assert f("y" * 3) == 3
    assert f("x") == 1


def frames_of(error):
    return [(frame.name, frame.line) for frame in traceback.extract_tb(error.__traceback__)][1:]


def test_a_shape_error_is_numpys_own_with_the_line_and_the_sizes_by_name():
    @td.jit
    def rescale(x, gain):
        return x * gain

    with pytest.raises(ValueError, match="could not be broadcast") as caught:
        rescale(np.ones((2, 768)), np.ones(512))
    assert frames_of(caught.value) == [("rescale", "return x * gain")]
    assert "x.shape[1] = 768, gain.shape[0] = 512" in caught.value.__notes__[0]


def test_a_failed_check_points_at_its_line():
    @td.jit
    def pick(x, index):
        return x[index]

    for _ in range(2):
        with pytest.raises(IndexError, match="index 9 is out of bounds") as caught:
            pick(X, index=np.array([0, 9]))
        assert frames_of(caught.value) == [("pick", "return x[index]")]


def test_a_trace_error_names_the_line_and_the_way_out_with_no_frame_of_ours():
    @td.jit
    def listed(x):
        return x[x > 2].tolist()

    with pytest.raises(
        td.TraceError, match=r"test_calling.py:\d+, in listed: return x\[x > 2\].tolist\(\)\n."
    ) as caught:
        listed(X)
    assert not any(frame.filename.startswith(PACKAGE) for frame in traceback.extract_tb(caught.value.__traceback__))


def test_an_assert_on_shapes_is_checked_on_every_call():
    @td.jit
    def f(x):
        assert len(x) % 2 == 0, f"odd length {len(x)}"
        return x[::2] + x[1::2]

    assert_same(f(X), X[::2] + X[1::2])
    with pytest.raises(AssertionError, match="odd length 5"):
        f(X[1:])


def test_a_check_inside_try_is_refused_and_a_plain_try_works():
    @td.jit
    def lenient(x, index):
        try:
            return x[index]
        except Exception:
            return x

    @td.jit
    def defaulted(x, options):
        try:
            scale = options["scale"]
        except KeyError:
            scale = 3
        return x * scale

    with pytest.raises(td.TraceError, match="try"):
        lenient(X, np.array([9]))
    assert_same(defaulted(X, {}), X * 3)
    assert_same(defaulted(X, {"scale": 2}), X * 2)


def test_an_unsupported_dtype_is_a_trace_error():
    with pytest.raises(td.TraceError, match="dtype <U1"):
        td.jit(lambda x: x)(np.array(["a"]))


def test_a_signature_is_checked_against_the_trace():
    with pytest.raises(TypeError, match="signature"):
        td.jit("f32[n] -> f32[n]")(lambda x: x.sum())(np.ones(3, np.float32))
    tail = td.jit("f64[n] -> f64[3]")(lambda x: x[-3:] + 1)
    assert tail(X).shape == (3,)
    with pytest.raises(ValueError, match="signature"):
        tail(X[:2])


def run(script, **environment):
    command = [sys.executable, "-c", f"import numpy as np, tracedsl as td\n{script}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)


def test_a_disabled_function_runs_undecorated_and_still_gives_0d_arrays():
    script = "f = td.jit(lambda x: x.sum()); print(repr(f(np.ones(3))), f.cache_info().traces)"
    assert run(script, TRACEDSL_DISABLE="1").stdout == "array(3.) 0\n"


def test_results_are_the_same_bits_on_any_number_of_threads():
    script = (
        "x = np.random.default_rng(0).standard_normal((1500, 700), dtype=np.float32)\n"
        "f = td.jit(lambda x: (x.sum(), np.exp(x).sum(0), x.std(1), x.T @ x, x[x > 0].mean()))\n"
        "import zlib; print([zlib.crc32(np.ascontiguousarray(y)) for y in f(x)])"
    )
    (output,) = {run(script, TRACEDSL_NUM_THREADS=count).stdout for count in ("1", "2", "5")}
    assert output.startswith("[")


@pytest.mark.parametrize(("name", "value"), [("TRACEDSL_NUM_THREADS", "0"), ("TRACEDSL_CPU", "pentium-9")])
def test_a_bad_setting_is_a_clear_error(name, value):
    assert f"ValueError: {name}" in run("", **{name: value}).stderr
