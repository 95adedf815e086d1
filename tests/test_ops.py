"""Every example in `examples/` does what NumPy does, and every op has an example.

By default each example is compiled for two choices of dtypes, ranks and layouts, the same ones on every run.
`TRACEDSL_TEST_VARIANTS=28` makes that each dtype twice, and `TRACEDSL_TEST_SEED=1` makes other choices.
"""

import itertools
import os
import zlib

import numpy as np
import pytest
from examples import by_topic
from op_harness import outcome, problem, variants

import tracedsl as td
from tracedsl.graph.signature import describe
from tracedsl.ops.called import RULES
from tracedsl.trace.registry import FUNCTIONS, METHODS, PROPERTIES

VARIANTS = int(os.environ.get("TRACEDSL_TEST_VARIANTS", 2))
SEED = int(os.environ.get("TRACEDSL_TEST_SEED", 0))
CALLS = 7 if VARIANTS <= 2 else 12
EXAMPLES = by_topic()


def name(entry):
    return entry if isinstance(entry, str) else getattr(entry, "__name__", type(entry).__name__)


def title(example):
    return name(example.entries[0]).lstrip(".") if example.entries else "regression"


def chosen_variants(example):
    """Variants on which NumPy raises from the start show little, so they do not count."""
    random = np.random.default_rng([SEED, zlib.crc32(f"{title(example)} {example.arguments}".encode())])
    wanted = VARIANTS if example.arguments else 1
    for variant in itertools.islice(variants(example, random), wanted + 4):
        calls = variant.calls(CALLS)
        expected = [outcome(example.function, arguments) for arguments in calls]
        yield variant, calls, expected
        if not (wanted := wanted - any(call.error is None for call in expected)):
            return


def listed(keep):
    return [
        pytest.param(example, id=f"{topic}-{example.function.__code__.co_firstlineno}-{title(example)}")
        for topic, examples in EXAMPLES.items()
        for example in examples
        if keep(example)
    ]


@pytest.mark.parametrize("example", listed(lambda example: not example.refused))
def test_example_does_what_numpy_does(example):
    for variant, calls, expectations in chosen_variants(example):
        compiled, traces = td.jit(example.function), 0
        for arguments, expected in zip(calls, expectations):
            assert not isinstance(expected.error, NameError), expected.error
            before = compiled.cache_info().traces
            actual = outcome(compiled, arguments)
            traces += (compiled.cache_info().traces - before) * (expected.error is None)
            found = problem(example, arguments, actual, expected)
            if not found and example.traces is not None and traces > example.traces:
                found = f"it took {traces} traces, not {example.traces}"
            if found:
                shown = "\n".join(repr(x) if np.size(x) <= 40 else describe(x) for x in arguments)
                given = f"{', '.join(map(describe, arguments))} in {variant.layouts}"
                raise AssertionError(f"{found}\non {given}:\n{shown}") from actual.error


@pytest.mark.parametrize("example", listed(lambda example: example.refused))
def test_refusal_names_the_way_out(example):
    arguments = next(variants(example, np.random.default_rng(SEED))).calls(1)[0]
    with pytest.raises(td.TraceError, match=example.refused):
        td.jit(example.function)(*arguments)


def test_every_op_has_an_example():
    covered = {entry for examples in EXAMPLES.values() for example in examples for entry in example.entries}
    ufuncs = {value for value in vars(np).values() if isinstance(value, np.ufunc)}
    entries = {*FUNCTIONS, *RULES, *ufuncs, *(f".{key}" for key in (*METHODS, *PROPERTIES))}
    assert sorted(map(name, entries - covered)) == []
