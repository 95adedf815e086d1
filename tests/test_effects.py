"""Random draws, printing, warnings, logging and clocks happen on every call, in order, and never while tracing."""

import logging
import random
import time
import warnings

import numpy as np
import pytest

import tracedsl as td
from tracedsl.testing import assert_same

log = logging.getLogger(__name__)
LONG_LIST = list(range(100))


def shaped(*draws):
    """Each draw with its traced shape and a copy that generated code makes by that shape."""
    return [(np.shape(x), np.where(True, x, x)) for x in draws]


def assert_same_stream(function, make_generator, traces=1):
    compiled, mine, theirs = td.jit(function), make_generator(7), make_generator(7)
    for length in (5, 5, 1, 40):
        x = np.linspace(0.1, 0.9, length)
        assert_same(compiled(mine, x.copy()), function(theirs, x.copy()))
    assert mine.random() == theirs.random()
    assert compiled.cache_info().traces <= traces


PARAMETERS = {
    **dict.fromkeys(["random", "standard_cauchy", "standard_exponential", "standard_normal"], ()),
    **dict.fromkeys(["chisquare", "exponential", "pareto", "poisson", "power", "rayleigh", "standard_gamma"], (2,)),
    **dict.fromkeys(["standard_t", "weibull", "zipf"], (2,)),
    **dict.fromkeys(["geometric", "logseries"], (0.3,)),
    **dict.fromkeys(["beta", "f", "gamma", "gumbel", "laplace", "logistic", "lognormal", "normal"], (2, 3)),
    **dict.fromkeys(["noncentral_chisquare", "uniform", "vonmises", "wald"], (2, 3)),
    **dict.fromkeys(["binomial", "negative_binomial"], (9, 0.3)),
    **dict.fromkeys(["hypergeometric", "noncentral_f", "triangular"], (3, 4, 5)),
}


@pytest.mark.parametrize("make_generator", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("name", PARAMETERS)
def test_each_distribution_gives_numpys_stream(name, make_generator):
    def draws(rng, x):
        method, parameters = getattr(rng, name), PARAMETERS[name]
        arrays = [np.full(x.shape, parameter) for parameter in parameters]
        return shaped(method(*parameters), method(*arrays), method(*parameters, size=(2, len(x))))

    assert_same_stream(draws, make_generator)


def shuffled(rng, x):
    tail = x[1:]
    rng.shuffle(x)
    rng.shuffle(x[::2])
    return tail + 0


def into_out(rng, x):
    rng.random(out=x)
    y = rng.standard_normal(out=np.empty((2, len(x)), np.float32), dtype=np.float32)
    return x + y, rng.permuted(y, axis=1, out=y) * 2


def in_a_loop(rng, x):
    for i in range(len(x)):
        if rng.random() < x[i]:
            x[i] += rng.normal()
    return x + 0


@pytest.mark.parametrize(
    "function",
    [
        lambda rng, x: shaped(rng.integers(5), rng.integers(len(x), size=3), rng.integers(-9, [1, 9], dtype=np.int8)),
        lambda rng, x: shaped(rng.integers(0, 1, x.shape, bool, endpoint=True), rng.random(dtype=np.float32)),
        lambda rng, x: shaped(rng.choice(x), rng.choice(len(x), 3, p=x / x.max() * 0 + 1 / len(x)), rng.choice([1, 5])),
        lambda rng, x: shaped(rng.choice(np.outer(x, x), (2, 3), axis=1), rng.choice(x, x.shape, replace=False)),
        lambda rng, x: shaped(rng.permutation(len(x)), rng.permutation(x), rng.permuted(np.outer(x, x), axis=0)),
        lambda rng, x: shaped(rng.dirichlet(x), rng.dirichlet(x, 2), rng.multinomial([3, 4], x / 99)),
        lambda rng, x: shaped(rng.multivariate_normal(x, np.diag(x), 3), rng.multivariate_hypergeometric([3, 4], 2)),
        lambda rng, x: shaped(*[child.normal(x) for child in rng.spawn(2)], rng.normal(size=(x > 0.5).sum())),
        lambda rng, x: (rng.normal(), rng.bytes(3), x * rng.normal())[1:],
        shuffled,
        into_out,
        in_a_loop,
    ],
)
def test_a_generator_gives_numpys_stream(function):
    assert_same_stream(function, np.random.default_rng)


def test_the_global_generator_gives_numpys_stream():
    def draws(x):
        np.random.shuffle(x)
        counts = np.random.randint(3), np.random.randint(1, 9, len(x)), np.random.choice(4), np.random.permutation(3)
        return shaped(np.random.rand(), np.random.randn(*x.shape, 2), np.random.sample(2), np.random.normal(x), *counts)

    results = []
    for function in (td.jit(draws), draws):
        np.random.seed(3)
        results.append([function(np.arange(float(length))) for length in (4, 4, 0, 9)])
    assert_same(*results)


def test_a_generator_seeded_in_the_body_starts_afresh_on_each_call():
    def draws(seed):
        np.random.seed(seed)
        random.seed(seed)
        made = np.random.default_rng(seed), np.random.RandomState(seed), np.random.Generator(np.random.Philox(seed))
        return [rng.random() for rng in (*made, np.random, random, random.Random(seed))]

    compiled = td.jit(draws)
    for seed in (1, 1, 2):
        assert_same(compiled(seed), draws(seed))
    assert compiled.cache_info().traces == 1


def test_pythons_generator_gives_its_stream():
    def draws(rng, x):
        picks = rng.choice(x), rng.choice([1, 5, 7]), rng.sample(range(len(x) + 2), 2), rng.choices((0.5, 1.5), k=3)
        rng.shuffle(x)
        return x * rng.gauss(0, 1), rng.uniform(x[0], 2), x[rng.randrange(len(x))], rng.randint(5, 9), picks

    assert_same_stream(draws, random.Random)


def test_scipy_draws_on_every_call():
    stats = pytest.importorskip("scipy.stats")
    assert_same_stream(lambda rng, x: stats.norm.rvs(x, size=(2, len(x)), random_state=rng) * 2, np.random.default_rng)
    compiled = td.jit(lambda x: x + stats.norm.rvs(size=3))
    np.random.seed(0)
    found = [compiled(np.zeros(3)) for _ in range(2)]
    np.random.seed(0)
    assert_same(found, [stats.norm.rvs(size=3) for _ in range(2)])


def test_shuffling_a_list_is_refused():
    with pytest.raises(td.TraceError, match="permutation"):
        td.jit(lambda rng: rng.shuffle([1, 2, 3]))(np.random.default_rng())


def test_print_shows_each_call_between_its_writes(capsys):
    def noisy(x, k):
        print("before", x, len(x), k, range(len(x)), LONG_LIST, sep=" | ")
        x += k
        for value in x:
            print(f"{value:.1f}", value > 2, end=";")

    outputs = []
    for function in (td.jit(noisy), noisy):
        for length in (3, 3, 0):
            function(np.arange(float(length)), 1.5)
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]


def test_a_warning_comes_from_the_users_line():
    def warns(x):
        if x.min() < 0:
            warnings.warn(f"{x.min()} is negative", DeprecationWarning, stacklevel=1)
        warnings.warn("about the caller", stacklevel=2)

    records = []
    for function in (td.jit(warns), warns):
        with warnings.catch_warnings(record=True, action="always") as caught:
            for least in (-1, 1, -2):
                function(np.array([least, 5]))
        records.append([(str(w.message), w.category, w.filename, w.lineno) for w in caught])
    assert records[0] == records[1]


def test_log_records_name_the_users_function(caplog):
    def logs(x):
        log.debug("hidden %s", x)
        log.warning("sum %.1f of %s", x.sum(), x * 2)
        logging.getLogger("other").error("size %d", x.size)
        return log.isEnabledFor(logging.ERROR)

    records = []
    for function in (td.jit(logs), logs):
        caplog.clear()
        assert all(function(np.ones(length)) for length in (2, 3))
        records.append([(r.name, r.getMessage(), r.funcName, r.lineno, r.pathname) for r in caplog.records])
    assert records[0] == records[1]


def test_clocks_are_read_on_every_call():
    compiled = td.jit(lambda: (time.monotonic_ns(), time.perf_counter()))
    for _ in range(2):
        before = time.monotonic_ns(), time.perf_counter()
        assert all(a <= b for a, b in zip(before, compiled()))


def test_numpys_assertions_run_on_every_call():
    compiled = td.jit(lambda x, y: np.testing.assert_allclose(x, y))
    compiled(np.ones(3), np.ones(3))
    with pytest.raises(AssertionError, match="Not equal"):
        compiled(np.ones(3), np.zeros(3))
