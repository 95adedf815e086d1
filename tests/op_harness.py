"""Makes seeded arguments for an `Example`, and judges a compiled call of it against a plain one.

A *variant* fixes dtypes, ranks and layouts, and so costs a compilation. Sizes and values then vary for nothing.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from examples import KINDS, Example

from tracedsl.graph.types import DTYPES
from tracedsl.testing.compare import Excuses, Outcome, Tolerance, outcome_difference, run
from tracedsl.testing.layout import Layout, clone, lay_out
from tracedsl.testing.rounding import Rounding
from tracedsl.testing.values import STYLES, Fill

PYTHON = {"bool": "bool", "int": "i64", "float": "f64", "complex": "c128"}
MAX_ELEMENTS = 20_000
_ARGUMENT = re.compile(r"(\w+)(?:\[(.*?)\])?(?:\s+in\s+(.+?):(.+?))?(\s+sorted)?")


class Argument(NamedTuple):
    word: str
    sizes: list[str] | None  # None for a scalar.
    bounds: tuple[str, str] | None
    is_sorted: bool


def _split(text: str) -> list[str]:
    return [part.strip() for part in re.split(r",(?![^\[(]*[\])])", text) if part.strip()]


def parse(text: str) -> list[Argument]:
    depths = list(itertools.accumulate((c in "[(") - (c in "])") for c in text))
    parts = "".join(";" if c == "," and not depth else c for c, depth in zip(text, depths)).split(";")
    arguments = []
    for part in filter(None, map(str.strip, parts)):
        match = _ARGUMENT.fullmatch(re.sub(r"(\s+sorted)(\s+in\s.*)", r"\2\1", part))
        assert match, f"cannot read {part!r}"
        word, sizes, low, high, is_sorted = match.groups()
        arguments.append(
            Argument(word, sizes if sizes is None else _split(sizes), low and (low, high), bool(is_sorted))
        )
    return arguments


def dtypes_of(word: str) -> list[np.dtype]:
    if word in PYTHON or word in DTYPES:
        return [DTYPES[PYTHON.get(word, word)]]
    word = word.rstrip("0123456789")
    return [dtype for dtype in DTYPES.values() if dtype.kind in KINDS[word] and (word, dtype) != ("wide", np.float16)]


class Variant:
    def __init__(self, example: Example, random: np.random.Generator, dtypes: dict[str, np.dtype], plain: bool) -> None:
        self.example, self.random, self.dtypes = example, random, dtypes
        self.arguments = parse(example.arguments)
        stack = [f"stack{axis}" for axis in range(random.integers(3))]
        self.shapes = [
            [size for text in argument.sizes or () for size in (stack if text == "..." else [text])]
            for argument in self.arguments
        ]
        texts = [*itertools.chain(*self.shapes), *(text for a in self.arguments for text in a.bounds or ())]
        self.names = sorted({name for text in texts for name in re.findall(r"\b[a-z]\w*\b(?!\()", text)})
        self.layouts = [Layout() if plain else self._layout(len(shape)) for shape in self.shapes]

    def _layout(self, rank: int) -> Layout:
        style, order = self.random.integers(4), tuple(map(int, self.random.permutation(rank)))
        steps = tuple(map(int, self.random.choice([1, 2, -1, -3], rank)))
        return (Layout(), Layout(tuple(range(rank))[::-1]), Layout(order, steps), Layout(margin=1))[style]

    def _sizes(self, turn: int) -> dict[str, int]:
        """First sizes that all differ, so that no trace rests on a coincidence; then all 0, all 1, and a mix."""
        largest, count = self.example.largest, len(self.names)
        if turn < 3:
            values = [self.random.permutation(count) + 5, [0] * count, [1] * count][turn]
        else:
            values = self.random.choice([0, 1, 2, 3, 4, 8, 17, 33, largest - 3, largest], count)
            values[self.random.integers(max(count, 1)) :][: turn % 2] = largest - turn // 4
        sizes = {name: max(min(int(value), largest), 0) for name, value in zip(self.names, values)}
        while any(math.prod(max(1, eval(size, dict(sizes))) for size in shape) > MAX_ELEMENTS for shape in self.shapes):
            name = max(sizes, key=lambda name: sizes[name] * self.random.uniform(1, 3), default=None)
            if name is None or max(sizes.values()) < 2:
                break
            sizes[name] //= 2
        return sizes

    def _value(self, position: int, sizes: dict[str, int], turn: int) -> Any:
        argument = self.arguments[position]
        dtype, bounds = self.dtypes[argument.word], None
        if argument.bounds:
            low, high = (eval(text, dict(sizes)) for text in argument.bounds)
            if dtype.kind in "fc":
                bounds = low, max(low, np.nextafter(high, -np.inf))
            else:
                least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
                bounds = tuple(min(max(math.ceil(end), least), most) for end in (low, max(low, math.ceil(high) - 1)))
        style = "mixed" if turn == 0 else str(self.random.choice(STYLES))
        extreme = self.example.exact and not bounds and (argument.word, argument.sizes) != ("int", None)
        shape = tuple(max(eval(size, dict(sizes)), 0) for size in self.shapes[position])
        values = Fill(style, int(self.random.integers(2**16)), bounds, extreme).array(dtype, shape)
        if argument.sizes is None:
            return values.item() if argument.word in PYTHON else values[()]
        return lay_out(np.sort(values) if argument.is_sorted else values, self.layouts[position])

    def calls(self, count: int) -> list[tuple[Any, ...]]:
        sizes = [self._sizes(turn) for turn in range(count if self.arguments else 2)]
        return [tuple(self._value(k, now, turn) for k in range(len(self.arguments))) for turn, now in enumerate(sizes)]


def variants(example: Example, random: np.random.Generator) -> Iterator[Variant]:
    """Endlessly many. Each word takes each of its dtypes in turn, and every other variant has unusual layouts."""
    choices = {argument.word: dtypes_of(argument.word) for argument in parse(example.arguments)}
    turns = {word: random.permutation(len(dtypes)) for word, dtypes in choices.items()}
    for number in itertools.count():
        dtypes = {word: choices[word][order[number % len(order)]] for word, order in turns.items()}
        yield Variant(example, random, dtypes, plain=number % 2 == 0)


def _largest(values: Any) -> float:
    floats = [np.abs(x) for x in map(np.asarray, values) if x.dtype.kind in "fc"]
    return max((float(x[np.isfinite(x)].max(initial=0)) for x in floats), default=0)


class _Inexact(Rounding):
    def __init__(self, example: Example, arguments: Any, names: list[str]) -> None:
        super().__init__(example.function, arguments, names)
        self.ulps = example.ulps

    def elements(self, path: str, actual: np.ndarray, expected: np.ndarray, wrong: np.ndarray) -> np.ndarray:
        if expected.dtype.kind in "fc":
            with np.errstate(all="ignore"):
                allowed = self.ulps * float(np.finfo(expected.dtype).eps) * _largest([expected, *self.arguments])
                wrong = wrong & ~(np.abs(actual.astype(complex) - expected) <= allowed)
        return super().elements(path, actual, expected, wrong) if wrong.any() else wrong


def _identity_difference(actual: Outcome, expected: Outcome) -> str | None:
    arrays = [path for path, leaf in expected.parts.items() if type(leaf) is np.ndarray]
    for path, leaf in actual.parts.items():
        if path.startswith("result") and isinstance(leaf, np.generic | int | float | complex):
            return f"{path} is a {type(leaf).__name__}, not a 0-d array"
    for a, b in itertools.combinations(arrays, 2):
        found, wanted = (
            "are one object" if x is y else "share memory" if np.shares_memory(x, y) else "are apart"
            for x, y in ((outcome.parts[a], outcome.parts[b]) for outcome in (actual, expected))
        )
        if found != wanted:
            return f"{a} and {b} {found}, but in NumPy they {wanted}"
        if wanted == "share memory" and actual.parts[a].flags.writeable and not _may_write(expected.parts[a]):
            return f"{a} is writeable, but in NumPy it is a read-only view"
    return None


def _may_write(array: np.ndarray) -> bool:
    """The `writeable` flag, which `np.broadcast_arrays` makes warn when it is read by name."""
    return bool(array.flags.num & 0x400)


def _zero_difference(actual: Outcome, expected: Outcome) -> str | None:
    for path, leaf in expected.parts.items():
        if isinstance(leaf, np.ndarray | np.generic | float | complex) and np.asarray(leaf).dtype.kind in "fc":
            for part in (np.real, np.imag):
                found, wanted = part(actual.parts[path]), part(leaf)
                if np.any((wanted == 0) & (np.signbit(found) != np.signbit(wanted))):
                    return f"{path} has a zero of the wrong sign: {actual.parts[path]!r}, expected {leaf!r}"
    return None


def outcome(function: Any, arguments: tuple[Any, ...]) -> Outcome:
    return run(function, clone(arguments), _names(arguments))


def _names(arguments: tuple[Any, ...]) -> list[str]:
    return [f"argument {position}" for position in range(len(arguments))]


def problem(example: Example, arguments: tuple[Any, ...], actual: Outcome, expected: Outcome) -> str | None:
    excuses = Excuses() if example.exact else _Inexact(example, arguments, _names(arguments))
    found = outcome_difference(actual, expected, Tolerance(0 if example.exact else example.ulps), excuses)
    found = found or _identity_difference(actual, expected)
    return found or (_zero_difference(actual, expected) if example.exact and example.zero_signs else None)
