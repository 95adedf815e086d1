"""Writes a random program from a seed.

Each statement is tried on example arrays as it is written, and is kept only if NumPy runs it. The examples' sizes
are unrelated primes, so shapes that fit there nearly always fit for any sizes.
"""

from __future__ import annotations

import contextlib
import random
import re
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from . import grammar, languages
from .exact import NUMPY, Inexact
from .statements import write_source

EXAMPLE_SIZES = {"n": 17, "m": 23, "k": 31, "2": 2, "3": 3}
DTYPES = ["float32", "float64", "int32", "int64"] * 3 + ["bool", "int8", "uint8", "int16", "uint32", "uint64"]
DTYPES += ["float16", "complex64", "complex128"]
_SHAPES = ["n", "n", "n", "m", "nm", "nm", "nm", "nn", "mn", "mk", "n3", "n2", "nmk", "knm", "nm3"]
_SLICES = [":", ":", ":", "1:", ":-1", "1:-1", "2:", "::-1", "::-1", "::2", "1::2", "::-2", "::3", ":3"]
# None stands for the array programs of `grammar.py`.
KINDS = [None] * 33 + [languages.SCALARS] * 4 + [languages.NAMES] * 2 + [languages.TIES]
_MOST_ELEMENTS = 30_000
_REFUSED = (TypeError, ValueError, IndexError, OverflowError, AttributeError, Inexact)


@dataclass(frozen=True)
class Program:
    """`f` takes an array for each of `parameters`, a dtype and a letter for each size, and then an int, `p`."""

    seed: int
    source: str
    parameters: tuple[tuple[str, str], ...]
    longest: int  # The longest axis that keeps the program cheap to run.
    has_ties: bool = False  # As for a `Language`.

    def __repr__(self) -> str:
        return f"# Program {self.seed}\n{self.source}"


def random_array(generator: np.random.Generator, dtype: str, shape: tuple[int, ...], extremes: int = 0) -> np.ndarray:
    """Small whole numbers, and up to so many NaNs and infinities or ends of an integer dtype's range."""
    kind = np.dtype(dtype).kind
    values = generator.integers(0 if kind in "bu" else -4, 2 if kind == "b" else 6, shape)
    if extremes and values.size and kind in "fiu":
        ends = [np.nan, np.inf, -np.inf] if kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        values = values.astype(dtype)
        values.flat[generator.integers(values.size, size=extremes)] = generator.choice(np.array(ends, dtype), extremes)
    return (values + 1j * generator.integers(-2, 3, shape) if kind == "c" else values).astype(dtype)


def _type_of(value):
    return type(value), getattr(value, "dtype", None), np.shape(value)


class Holes(dict):
    """Fills one template. A name stands for the same text throughout it, and most are made to fit the array `a`."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self.random, self.pick, self.value = writer, writer.random, writer.random.choice, writer.value

    def __missing__(self, key: str) -> str:
        self[key] = text = getattr(self, key)()
        return text

    def _variable(self, test=np.ndim) -> str:
        """Recent and unread variables come first, which makes chains. The others make diamonds."""
        names = [name for name, value in self.writer.variables.items() if test(value)]
        return self.pick(names + names[-1:] * 2 + [name for name in names if name in self.writer.unread] * 2)

    def _changed(self) -> str:
        """Mostly an array that the last statement named, because order matters only between such statements."""
        named = [name for name in self.writer.named if np.ndim(self.writer.variables.get(name))]
        return self.pick(named) if named and self.random.random() < 0.7 else self._variable()

    def _position(self, size: int) -> str:
        indices = [name for name, stop in self.writer.indices.items() if stop <= size]
        return self.pick(indices * 6 + ["0", "-1"])

    def _key(self, size: int) -> str:
        roll, indices = self.random.random(), list(self.writer.indices)
        if roll < (0.35 if indices else 0.08):
            return self._position(size)
        if roll < 0.5 and indices:
            return self.pick([":{}", "{}:", "{} + 1:"]).format(self.pick(indices))
        return self.pick(_SLICES)

    def _view(self, name: str) -> str:
        shape, roll = self.value(name).shape, self.random.random()
        if roll < 0.25 and len(shape) > 1:
            return self.pick([f"{name}.T", f"np.swapaxes({name}, -1, -2)"])
        if roll < 0.32:
            return self.pick([f"{name}[..., None]", f"{name}[None]"])
        return f"{name}[{', '.join(self._key(size) for size in shape[: self.random.randint(1, len(shape))])}]"

    def _array(self, test=np.ndim, views: float = 0.3) -> str:
        for _ in range(12):
            name = self._variable()
            text = self._view(name) if self.random.random() < views else name
            # A shift gives the operand something to inline, and makes a lane that is wrongly read as zero count.
            if self.random.random() < 0.25 and self.value(name).dtype != bool:
                text = f"({text} {self.pick(['+ 5', '- 6'])})"
            if np.ndim(value := self.value(text)) and test(value):
                return text
        raise IndexError("no such array")

    def _broadcasting(self, shape, test=np.ndim) -> str:
        def fits(value):
            pairs = zip(value.shape[::-1], shape[::-1])
            return test(value) and value.ndim <= len(shape) and all(size in (1, other) for size, other in pairs)

        with contextlib.suppress(IndexError):
            return self._array(fits, 0.6) if self.random.random() < 0.9 else self.real_scalar()
        return self.real_scalar()

    def _cast(self, text: str, like: str) -> str:
        dtype = self.value(like).dtype
        return text if self.value(text).dtype == dtype else f"np.astype({text}, np.{dtype})"

    def _whole(self, text: str) -> str:
        return text if self.value(text).dtype.kind in "iu" else f"np.astype({text}, np.int32)"

    def _subject(self, text: str) -> str:
        self.setdefault("a", text)
        return text

    def _shape(self):
        return self.value(self["a"]).shape

    def _positions(self, axis: int) -> str:
        vector = self._array(lambda x: x.ndim == 1) if self.random.random() < 0.7 else f"{self._array()}.flatten()[:9]"
        return f"np.astype({vector}, np.int64) * 3 % {self['a']}.shape[{axis}]"

    def a(self):
        return self._array()

    def name(self):
        return self._subject(self._changed())

    def real_name(self):
        return self._subject(self._variable(lambda x: np.ndim(x) and np.isrealobj(x)))

    def real(self):
        return self._subject(self._array(np.isrealobj))

    def whole(self):
        return self._subject(self._whole(self._array(np.isrealobj)))

    def vector(self):
        return self._array(lambda x: x.ndim == 1)

    other_vector = vector

    def matrix(self):
        return self._array(lambda x: x.ndim == 2)

    def view(self):
        return self._view(self._variable())

    def b(self):
        return self._broadcasting(self._shape())

    def b_real(self):
        return self._broadcasting(self._shape(), np.isrealobj)

    def b_whole(self):
        return self._whole(self.b_real())

    def same(self):
        return self._array(lambda x: x.shape == self._shape())

    def factor(self):
        inner = self._shape()[-1]
        if inner <= 3:
            return f"np.array({[[self.random.randrange(4) for _ in range(5)] for _ in range(inner)]}, np.float32)"
        return self._array(lambda x: x.shape[-min(x.ndim, 2)] == inner, 0.6)

    def mask(self):
        return f"({self['same']}.real {self.pick(['>', '<', '!='])} {self.pick([self['c'], self.b_real()])})"

    def row_mask(self):
        return f"{self._array(lambda x: x.shape == self._shape()[:1])}.real > 0"

    def rows(self):
        return self._positions(0)

    def columns(self):
        return self._positions(-1)

    def c(self):
        return str(self.random.randint(1, 3))

    def bit(self):
        return self.pick("01")

    def integer(self):
        return self.pick(["p", *self.writer.indices, *self.writer.indices])

    def dtype(self):
        return f"np.{self.pick(DTYPES)}"

    def axis(self):
        return str(self.random.randrange(len(self._shape())))

    def axes(self):
        return str(tuple(self.random.sample(range(len(self._shape())), 2)))

    def padding(self):
        return repr(self.pick(["edge", "wrap", "reflect"]))

    def bounding(self):
        return repr(self.pick(["clip", "wrap"]))

    def overlap(self):
        return repr(self.pick(["full", "same", "valid"]))

    def element(self):
        return ", ".join(map(self._position, self._shape()))

    def scalar(self):
        name = self._variable(lambda value: True)
        shape = self.value(name).shape
        if shape and self.random.random() < 0.3:
            return f"np.sum({name})"
        return f"{name}[{', '.join(map(self._position, shape))}]" if shape else name

    def real_scalar(self):
        text = self.scalar()
        return text if np.isrealobj(self.value(text)) else f"{text}.imag"

    def whole_scalar(self):
        return self._whole(self.real_scalar())

    def item(self):
        return self._cast(self.scalar(), self["a"]) if self.random.random() < 0.6 else self["c"]

    def target(self):
        text = self._view(self._changed())
        return self._subject(text if text.endswith("]") else f"{text}[...]")

    def fitting(self):
        return self._cast(self._broadcasting(self._shape()), self["a"])

    other_fitting = fitting

    def twin(self):
        return self._cast(self["same"], self["a"])

    def alias(self):
        return self._array(lambda x: _type_of(x) == _type_of(self.value(self["name"])), 0.7)

    def relative(self):
        others = [name for name in self.writer.named if name in self.writer.variables and name != self["name"]]
        return self.pick([name for name in others if self.value(name).dtype == self.value(self["name"]).dtype])

    def _peer(self, name: str) -> str:
        own = self.value(name)
        return self._variable(lambda value: value is not own and _type_of(value) == _type_of(own))

    def peer(self):
        return self._peer(self["name"])

    def number(self):
        return self._variable(lambda value: not np.ndim(value))

    def number_peer(self):
        return self._peer(self["number"])

    def like_number(self):
        return self._cast(self.scalar(), self["number"])


class Writer:
    def __init__(self, seed: int) -> None:
        self.random, generator = random.Random(seed), np.random.default_rng(seed)
        pick = self.random.choice
        shape, dtype = pick(_SHAPES), pick(DTYPES)
        self.parameters = tuple(
            (pick([dtype, dtype, pick(DTYPES)]), pick([shape, shape, shape[-1], shape[::-1], pick(_SHAPES)]))
            if position
            else (dtype, shape)
            for position in range(pick([1, 2, 2, 3]))
        )
        self.variables = {
            name: random_array(generator, dtype, tuple(EXAMPLE_SIZES[size] for size in shape))
            for name, (dtype, shape) in zip("xyz", self.parameters)
        }
        self.lines = [f"def f({', '.join(self.variables)}, p):"]
        self.names = {"np": NUMPY, "p": 4}
        self.indices: dict[str, int] = {}  # Each open loop's index, and the size that it stays below.
        self.unread = list(self.variables)
        self.depth, self.largest = 1, max(value.size for value in self.variables.values())
        self.outermost = self.variables
        self.returned: list[str] = []  # What an early return gives, which fixes the types of the last one.
        self.named: list[str] = []  # The words of the last statement.
        self.has_loop = False

    def value(self, text: str):
        return self.variables[text] if text in self.variables else eval(text, self.names, self.variables)

    def line(self, text: str) -> None:
        self.named = re.findall(r"\w+", text)
        self.unread = [name for name in self.unread if name not in self.named]
        self.lines.append("    " * self.depth + text)

    def attempt(self, templates, use):
        """Fills templates until `use` takes one without an error."""
        for _ in range(10):
            with contextlib.suppress(*_REFUSED):
                return use(self.random.choice(templates).format_map(Holes(self)))
        return None

    def define(self, text: str) -> None:
        value, name = self.value(text), f"v{len(self.lines):02}"
        if not 0 < value.size <= _MOST_ELEMENTS or value.ndim > 4 or (type(value) is np.ndarray and not value.ndim):
            raise ValueError("an unhelpful example")
        self.line(f"{name} = {text}")
        self.variables[name], self.largest = value, max(self.largest, value.size)
        self.unread.append(name)

    def execute(self, text: str, among=None) -> None:
        """Adds a statement that changes a variable, which must be one `among` those, if they are given."""
        changed, after = next(word for word in re.findall(r"\w+", text) if word in self.variables), dict(self.variables)
        if changed not in (among or self.variables):
            raise ValueError("nothing would see the change")
        exec(text, self.names, after)
        if any(_type_of(after[name]) != _type_of(value) for name, value in self.variables.items()):
            raise TypeError("a variable changed its type")
        self.line(text)
        self.unread.append(changed)

    def recount(self, text: str) -> None:
        """Gives `p` another value. The examples go on with the old one, which makes no array empty."""
        self.value(text)
        self.line(f"p = {text}")

    def condition(self) -> str:
        return self.attempt(grammar.CONDITIONS, lambda text: [text, bool(self.value(text))][0]) or "p > 2"

    def block(self, head: str, statements: int, *first: str) -> None:
        """Variables that the block defines are not seen after it. So that they count, it ends by changing others."""
        outer = self.variables
        self.line(head)
        self.variables, self.depth = dict(outer), self.depth + 1
        length = len(self.lines)
        for text in first:
            self.line(text)
        self.statements(statements - 1)
        self.attempt(self.random.choice([grammar.WRITES, grammar.REBINDINGS]), lambda x: self.execute(x, outer))
        if len(self.lines) == length:
            self.line("pass")
        self.variables, self.depth = outer, self.depth - 1

    def loop(self, statements: int) -> None:
        index, self.has_loop = "ij"[len(self.indices)], True
        if self.random.random() < 0.3:
            self.line(f"{index} = -1")
            head, stop = f"while {index} < p{self.random.choice(['', f' and ({self.condition()})'])}:", _MOST_ELEMENTS
            first = [f"{index} += 1"]
        else:
            span, stop = self.attempt(grammar.LOOPS, lambda text: (text, max(self.value(text)) + 1)) or ("range(p)", 4)
            head, first, stop = f"for {index} in {span}:", [], _MOST_ELEMENTS if span == "range(p)" else stop
        self.indices[index], self.names[index] = stop, min(stop - 1, 5 + len(self.indices))
        self.block(head, statements, *first)
        del self.indices[index]

    def leave(self) -> None:
        word = self.random.choice(["break", "continue", "return"] if self.indices else ["return"])
        if word == "return":
            self.returned = self.returned or list(self.outermost)[-2:]
            word = f"return {', '.join(map(self.alike, self.returned))}"
        self.line(f"if {self.condition()}:")
        self.lines.append("    " * (self.depth + 1) + word)

    def alike(self, name: str) -> str:
        return [other for other, value in self.variables.items() if _type_of(value) == _type_of(self.value(name))][-1]

    def statements(self, count: int) -> None:
        while count > 0:
            roll, size = self.random.random(), 1
            if roll < 0.13 and self.depth < 3:
                size = self.random.randint(1, min(count + 1, 4))
                if roll < 0.07:
                    self.loop(size)
                else:
                    self.block(f"if {self.condition()}:", size)
                    if roll < 0.1:
                        self.block("else:", 1)
            elif roll > (0.75 if self.indices else 0.99):
                self.leave()
            elif roll < 0.16:
                self.attempt(grammar.COUNTS, self.recount)
                size = 0
            elif roll < 0.31:
                is_write = self.depth == 1 or self.random.random() < 0.5
                self.attempt(grammar.WRITES if is_write else grammar.REBINDINGS, self.execute)
            else:
                (group,) = self.random.choices(grammar.VALUES, [group[0] for group in grammar.VALUES])
                self.attempt(group[1:], self.define)
                if " else " in self.lines[-1]:
                    self.attempt(grammar.CROSS_WRITES, self.execute)
                elif self.random.random() < 0.15:
                    self.attempt(grammar.WRITES, self.execute)
            count -= size


def write_program(seed: int, statements: int | None = None) -> Program:
    if language := (choices := random.Random(seed + 0.25)).choice(KINDS):
        source = write_source(language, choices, statements or choices.randint(1, 5))
        return Program(seed, source, language.parameters, 9, language.has_ties)
    writer = Writer(seed)
    usual = writer.random.choice([1, 2, 2, 2, 3, 3, 3, 4, 6])
    with np.errstate(all="ignore"):
        writer.statements(statements or usual)
    last = [name for name in writer.variables if name in writer.unread] or list(writer.variables)[-1:]
    writer.line(f"return {', '.join(map(writer.alike, writer.returned) if writer.returned else last)}")
    longest = 40 if writer.has_loop or writer.largest > 2000 else 140 if writer.largest > 150 else 5000
    return Program(seed, "\n".join(writer.lines) + "\n", writer.parameters, longest)


def programs() -> st.SearchStrategy[Program]:
    """Whole programs. They shrink to their first statements."""
    return st.builds(write_program, st.integers(0, 2**48), st.integers(1, 8))
