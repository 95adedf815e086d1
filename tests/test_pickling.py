"""A compiled function passes for a plain one: with introspection, copying, picklers and other processes."""

import copy
import functools
import inspect
import json
import os
import pickle
import pydoc
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from dask.tokenize import tokenize
from numpy.testing import assert_array_equal

import tracedsl as td

ROOT = Path(td.__file__).parent.parent
X = np.arange(5.0)


@td.jit("f64[n], float -> f64[n]")
def scaled(x: np.ndarray, by: float = 2.0) -> np.ndarray:
    """Scales x."""
    return x * by


def plain(x):
    return x + 1


class Model:
    def __init__(self, weights):
        self.weights = weights

    @td.jit
    def forward(self, x):
        return x * self.weights


def sent(value):
    return pickle.loads(cloudpickle.dumps(value))


def test_help_and_signature_show_the_original():
    assert inspect.signature(scaled) == inspect.signature(scaled.__wrapped__)
    assert inspect.getfullargspec(scaled).args == ["x", "by"]
    assert "return x * by" in inspect.getsource(scaled)
    assert pydoc.plaintext.document(scaled) == pydoc.plaintext.document(scaled.__wrapped__)


def test_mypy_checks_calls_against_the_original_signature(tmp_path):
    api = pytest.importorskip("mypy.api")
    lines = ["import tracedsl as td", '@td.jit("int")', "def f(x: int) -> float: return x / 2", "@td.jit"]
    lines += ["def g(x: int) -> float: return x / 2", "f('')", "g(y=1)", "reveal_type(g(1))"]
    (tmp_path / "user.py").write_text("\n".join(lines))
    # Only the modules that define the callable are read, which spares checking all of NumPy.
    files = [ROOT / "tracedsl" / name for name in ("__init__.py", "function.py", "likeness.py")]
    options = ["--follow-imports=skip", f"--cache-dir={os.devnull}", f"--config-file={ROOT / 'pyproject.toml'}"]
    report = api.run([*options, *map(str, files), str(tmp_path / "user.py")])[0]
    assert "user.py:6: error: Argument 1" in report
    assert 'user.py:7: error: Unexpected keyword argument "y"' in report
    assert "user.py:8: note: Revealed type is" in report and 'float"' in report


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, sent, lambda f: pickle.loads(pickle.dumps(f, 2))])
def test_an_importable_function_is_its_own_copy(duplicate):
    scaled(X)
    assert duplicate(scaled) is scaled


def test_pickle_takes_a_compiled_form_of_an_importable_function():
    assert_array_equal(pickle.loads(pickle.dumps(td.jit(plain)))(X), X + 1)
    assert_array_equal(pickle.loads(pickle.dumps(td.jit(np.negative)))(X), -X)


def test_pickle_takes_a_bound_method():
    assert_array_equal(pickle.loads(pickle.dumps(Model(X).forward))(X), X * X)


def test_pickle_refuses_a_lambda_as_it_does_a_plain_one():
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(td.jit(lambda x: x))


def test_received_copies_share_a_trace_but_not_their_captured_values():
    def make(weights, offset):
        @td.jit
        def inner(x):
            return x * weights

        return td.jit(lambda x, *, power=offset: inner(x) + offset * power)

    copies = [sent(make(X + k, float(k))) for k in range(3)]
    for _ in range(2):
        for k, function in enumerate(copies):
            assert_array_equal(function(X), X * (X + k) + k * k)
    assert_array_equal(sent(copies[2])(X, power=5.0), X * (X + 2) + 10)
    assert copies[0].cache_info().traces == 1
    assert "def program(" in copies[0].inspect(X).loops


def test_a_received_function_keeps_the_array_that_came_with_it():
    total = np.zeros(5)

    @td.jit
    def accumulate(x):
        total[...] += x

    (first, first_total), (second, second_total) = sent((accumulate, total)), sent((accumulate, total))
    first(X), first(X), second(X)
    assert_array_equal([total, first_total, second_total], [0 * X, 2 * X, X])


def test_a_received_function_keeps_its_name_and_checks_its_signature():
    @td.jit("f64[n], f64[n]")
    def add(a, b):
        """Adds."""
        return a + b

    received = sent(add)
    assert (received.__name__, received.__doc__, str(inspect.signature(received))) == ("add", "Adds.", "(a, b)")
    assert_array_equal(received(X, b=X), 2 * X)
    with pytest.raises(ValueError, match=r"b\.shape\[0\]"):
        received(X, X[:1])


def test_a_function_that_calls_itself_goes_by_value():
    @td.jit
    def power(x, marks):
        return x * power(x, marks[1:]) if marks else x

    assert_array_equal(sent(power)(X, ".."), X**3)


def test_a_wrapper_around_a_compiled_function_goes_by_value():
    scaled(X)
    wrapper = functools.wraps(scaled)(lambda x: scaled(x) + 1)
    assert_array_equal(sent(wrapper)(X), 2 * X + 1)


def test_dask_tokens_follow_code_and_captured_values_but_not_compilation():
    def make(by):
        return td.jit(lambda x: x * by)

    functions = [make(2), make(2), make(3), td.jit(lambda x: x + 2), scaled]
    tokens = [tokenize(function, ensure_deterministic=True) for function in functions]
    for function in functions:
        function(X)
    assert tokens == [tokenize(function, ensure_deterministic=True) for function in functions]
    assert tokens[0] == tokens[1] and len(set(tokens)) == 4


@pytest.fixture(scope="module")
def workers():
    """What the script found. It runs apart, so that its functions are in `__main__` and Dask may set variables."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, str(Path(__file__).parent / "samples" / "on_workers.py")]
    done = subprocess.run(
        command, env=environment | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True, timeout=500
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("pool", ["fork", "spawn", "joblib", "dask", "client"])
def test_workers_give_numpys_results(workers, pool):
    if pool not in workers["errors"]:
        pytest.skip(f"this system has no {pool}")
    assert workers["errors"][pool] == 0


def test_a_dask_worker_traces_once_for_all_chunks_and_captured_values(workers):
    assert workers["dask traces"] == [1]


def test_workers_do_not_oversubscribe_the_cores(workers):
    assert workers["threads"] == {"joblib": [1], "dask": [1]}
