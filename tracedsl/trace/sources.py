"""Paths to what a trace reads from outside, such as `model.layers[0].w`. Every call walks and tests them again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, Literal

import numpy as np

from ..graph.nodes import Input
from ..graph.sizes import Symbol
from ..graph.types import NAMES

MISSING = object()  # What a path gives that ends at no global or attribute.
ARRAY_CLASSES = (np.ndarray, np.memmap)
Step = Literal["argument", "constant", "global", "attribute", "item", "apply"]
Test = Literal["any", "is", "same", "type", "equals", "int", "array"]


class Unusual(BaseException):
    """This call has a value that compiled code does not take, so it runs undecorated. The argument says why."""


@dataclass(slots=True, eq=False)
class Source:
    """One step from `parent`, and what the trace assumes of the value there.

    `expected` is the object, the other source, the class, the equal value or the (dtype, rank), as `test` needs.
    """

    position: int
    label: str
    step: Step
    parent: Source | None
    key: Any
    test: Test = "any"
    expected: Any = None
    node: Input | None = None
    symbols: tuple[Symbol, ...] = ()  # An array's sizes, or an int's value.
    written: bool = False

    def fetch(self, arguments: Sequence[Any], values: Sequence[Any]) -> Any:
        parent: Any = self.parent and values[self.parent.position]
        match self.step:
            case "argument":
                return arguments[self.key]
            case "global":
                return parent.get(self.key, MISSING)
            case "attribute":
                try:
                    return getattr(parent, self.key, MISSING)
                except ValueError:  # An empty closure cell.
                    return MISSING
            case "item":
                return parent[self.key]
            case "apply":
                return self.key(parent)
        return self.key

    def accepts(self, value: Any, values: Sequence[Any]) -> bool:
        match self.test:
            case "is":
                return value is self.expected
            case "same":
                return value is values[self.expected.position]
            case "type":
                return type(value) is self.expected
            case "equals":
                return type(value) is type(self.expected) and bool(value == self.expected)
            case "int":
                return type(value) is int and -(2**63) <= value < 2**63
            case "array":
                return type(value) in ARRAY_CLASSES and (value.dtype, value.ndim) == self.expected and is_plain(value)
        return True

    def __str__(self) -> str:
        match self.test:
            case "array":
                return f"{self.label} is {NAMES[self.expected[0]]}[{', '.join(map(str, self.symbols))}]"
            case "type" | "int":
                return f"type({self.label}) is {getattr(self.expected, '__name__', 'int')}"
            case "same":
                return f"{self.label} is {self.expected.label}"
        plain = self.test == "equals" or self.expected is None or isinstance(self.expected, bool)
        plain = plain and not isinstance(self.expected, CodeType)
        return f"{self.label} == {self.expected!r}" if plain else f"{self.label} is unchanged"


def is_plain(array: np.ndarray) -> bool:
    """Whether the elements are native, and aligned and spaced by whole elements."""
    spaced = all(stride % array.itemsize == 0 for stride, size in zip(array.strides, array.shape) if size > 1)
    return array.dtype.isnative and array.flags.aligned and (spaced or array.size == 0)


def resolve(sources: Sequence[Source], arguments: Sequence[Any]) -> list[Any] | Source:
    """The value of each source on this call, or the first source whose test fails."""
    values: list[Any] = []
    for source in sources:
        values.append(source.fetch(arguments, values))
        if not source.accepts(values[-1], values):
            return source
    return values


def symbol_values(sources: Sequence[Source], values: Sequence[Any]) -> dict[Symbol, int]:
    bound: dict[Symbol, int] = {}
    for source, value in zip(sources, values):
        if source.symbols:
            bound.update(zip(source.symbols, value.shape if source.test == "array" else [value]))
    return bound
