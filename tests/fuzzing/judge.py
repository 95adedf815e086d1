"""Runs one program under NumPy and compiled, on several shapes and layouts, and says how the two differ."""

from __future__ import annotations

import collections
import contextlib
import itertools
import linecache
import random
import traceback
import warnings
from collections.abc import Iterator
from unittest import mock

import numpy as np
from guard_pages import guarded

import tracedsl as td
from tracedsl.graph.parse import parse_graph, same_graph
from tracedsl.graph.text import format_graph_and_objects
from tracedsl.lower import products, schedule, variants
from tracedsl.runtime import threads
from tracedsl.testing import Layout, difference, lay_out

from .exact import NUMPY, Inexact
from .writer import Program, random_array

_SIZES = [2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 20, 31, 32, 33, 40, 63, 64, 65, 70, 129, 140, 257, 1000, 2049, 4200]
CALLS: collections.Counter[str] = collections.Counter()  # How many calls ended in each way under NumPy.


@contextlib.contextmanager
def lowered_thresholds(tile: int = 32, rows: int = 12) -> Iterator[None]:
    """Sends small arrays down the paths of large ones: threads, tiles, split folds, packing and fixed short axes."""
    usual, threads.THRESHOLD.values[0] = threads.THRESHOLD.values[0], 1
    try:
        with (
            mock.patch.multiple(schedule, _TILE=tile, _SHORTEST_PART=4, _INLINE=0, _WIDE=3, _STREAMS=1, MANY_ROWS=2),
            mock.patch.object(variants, "MANY_ROWS", rows),
            mock.patch.object(products, "MANY_ROWS", 2),
        ):
            yield
    finally:
        threads.THRESHOLD.values[0] = usual


def _function(source: str, numpy):
    filename = "<fuzzed program>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    namespace = {"np": numpy, "__name__": "fuzzed"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace["f"]


def _layout(choices: random.Random, rank: int) -> Layout:
    order = tuple(choices.sample(range(rank), rank))
    steps = tuple(choices.choice([1, 1, -1, 2, -3]) for _ in range(rank))
    return choices.choice([Layout()] * 5 + [Layout(order), Layout(order), Layout(margin=1), Layout(order, steps)])


def _calls(program: Program, choices: random.Random) -> Iterator[tuple[list[np.ndarray], int, str]]:
    """Each new layout, and many a size of 0 or 1, costs a compilation, so only some programs get them."""
    generator, sizes = np.random.default_rng(program.seed), [x for x in _SIZES if x <= program.longest]
    for call in range(3):
        if call == 0 or choices.random() < 0.06:
            layouts = [_layout(choices, len(shape)) for _, shape in program.parameters]
        size = {letter: choices.choice(sizes) for letter in "nmk"} | {"2": 2, "3": 3}
        if call == 2 and choices.random() < 0.3:
            size[choices.choice(program.parameters[0][1].strip("23"))] = choices.randrange(2)
        shapes = [(dtype, tuple(size[letter] for letter in shape)) for dtype, shape in program.parameters]
        extremes = choices.choice([0, 0, 1, 5]) if call else 0
        arrays = [lay_out(random_array(generator, *kind, extremes), layout) for kind, layout in zip(shapes, layouts)]
        p = choices.choice([0, 1, 2, 3, 4, 5])
        yield arrays, p, ", ".join(f"{d}{list(s)} {layout}" for (d, s), layout in zip(shapes, layouts)) + f", p={p}"


def _outcome(function, arrays, p):
    try:
        result = function(*arrays, p)
    except Exception as error:
        return (), error
    return result if isinstance(result, tuple) else (result,), None


def _sharing(results, arrays) -> list[bool]:
    """Which results share memory with each other or with an argument, and which are an argument."""
    values = [value if np.ndim(value) else np.zeros(0) for value in (*results, *arrays)]
    shared = [np.shares_memory(a, b) for a, b in itertools.combinations(values, 2)]
    return shared + [result is array for result in results for array in arrays]


def _compare(compiled, reference, arrays, p, at_end: bool, program: Program) -> str | None:
    # NumPy's own `copyto` with a mask reads an element of an empty array. It runs on ours too, to word an error.
    overreads, has_ties = "np.select" in program.source or "np.copyto" in program.source, program.has_ties
    ours = [guarded(array, at_end, protects=array.size > 0 or not overreads) for array in arrays]
    theirs = [guarded(array, at_end, protects=False) for array in arrays]
    expected, refusal = _outcome(reference, theirs, p)
    CALLS["inexact" if isinstance(refusal, Inexact) else "raised" if refusal else "returned"] += 1
    if type(refusal) in (Inexact, NameError):
        return None
    actual, error = _outcome(compiled, ours, p)
    if has_ties and isinstance(error, td.TraceError) and "`.copy()`" in str(error):
        CALLS["refused"] += 1
        return None
    if type(error) is not type(refusal):
        said = "".join(traceback.format_exception(error, limit=-3)) if error else ""
        return f"{type(error).__name__} {str(error)[:20]!r}: expected {refusal!r}\n{said}"
    if problem := difference({"results": actual, "arguments": ours}, {"results": expected, "arguments": theirs}):
        return f"value: {problem}"
    pairs = zip(_sharing(actual, ours), _sharing(expected, theirs), strict=True)
    if any(shared > wanted if has_ties else shared != wanted for shared, wanted in pairs):  # A tie may end as a copy.
        return "aliasing: the results share memory otherwise than NumPy's"
    for array in ours + theirs:
        array[...] = 0
    if not all(np.array_equal(a.base, b.base) for a, b in zip(ours, theirs)):
        return "stray write: memory between or around an argument's elements has changed"
    return None


def problem_with(program: Program) -> str | None:
    """What is wrong, after its kind and a colon; None if the compiled program does what NumPy does."""
    choices = random.Random(program.seed + 0.5)
    reference, compiled = _function(program.source, NUMPY), td.jit(_function(program.source, np))
    is_lowered = choices.random() < 0.5
    tile, rows = choices.choice([1, 32, 256]), choices.choice([2, 256, 256])
    thresholds = lowered_thresholds(tile, rows) if is_lowered else contextlib.nullcontext()
    with thresholds, np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        warnings.simplefilter("error", td.FallbackWarning)
        for arrays, p, call in _calls(program, choices):
            if problem := _compare(compiled, reference, arrays, p, choices.random() < 0.7, program):
                return f"{problem}\non {call}" + ", with lowered thresholds" * is_lowered
            if compiled.cache_info().variants > 1:
                break
    for graph in (traced.recording.graph for traced in compiled.traced):
        text, objects = format_graph_and_objects(graph)
        if not same_graph(parse_graph(text, objects), graph):
            return f"round trip: this graph parses as another\n{text}"
    return None
