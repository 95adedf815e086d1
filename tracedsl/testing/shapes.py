"""Chooses values for a signature's names. A choice that does not fit is repaired, so nothing is filtered out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from ..graph.facts import Condition, at_least
from ..graph.signature import Signature
from ..graph.sizes import Symbol

# Past four vectors of sixteen lanes, with a tail.
DEFAULT_SPAN = 70
MAX_STEPS = 20_000

SizeBounds = int | tuple[int, int]
Values = dict[Symbol, int]


def weighted_sizes(low: int, high: int) -> list[int]:
    """Sizes within the bounds in rising order, the edges repeated so that about half of all draws hit one."""
    if not 0 <= low <= high:
        raise ValueError(f"sizes need 0 <= low <= high, but the bounds are {low} and {high}")
    weights = dict.fromkeys(range(low, high + 1, max(1, (high - low) // DEFAULT_SPAN)), 1)
    weights |= {2**power + step: 3 for power in range(3, high.bit_length() + 1) for step in (-1, 0, 1)}
    weights |= {high: 3, low + 4: 6, low + 3: 10, low + 2: 12, low + 1: 20, low: 12}
    return [size for size in sorted(weights) if low <= size <= high for _ in range(weights[size])]


class ShapeSpace:
    """The shapes that a signature allows. Each `?` among the arguments is a name of its own."""

    def __init__(
        self, signature: Signature, sizes: Mapping[str, SizeBounds], low: int, high: int | None, max_elements: int
    ) -> None:
        self.shapes = [
            tuple(Symbol("?").size if size is None else size for size in declared.shape)
            for declared in signature.arguments
        ]
        axes = [size for shape in self.shapes for size in shape]
        self.names = sorted({name for size in axes for name in size.symbols}, key=lambda name: name.key)
        if unknown := sorted(set(sizes) - {name.name for name in self.names}):
            raise ValueError(f"sizes= bounds {', '.join(unknown)}, which the signature '{signature}' does not name")
        results = [size for declared in signature.results or () for size in declared.shape if size is not None]
        self.conditions = [Condition(divisor.size, "!=") for divisor in signature.divisors]
        self.conditions += [at_least(size, 0) for size in axes + results if size.symbols and not size.symbol]
        self.bounds = {}
        for name in self.names:
            least = max(low, self._least(name))
            given = sizes.get(name.name, (least, max(DEFAULT_SPAN, least + 20) if high is None else high))
            self.bounds[name] = (given[0], given[1]) if isinstance(given, tuple | list) else (given, given)
        self.choices = [weighted_sizes(*self.bounds[name]) for name in self.names]
        self.max_elements = max([max_elements, *(high for _, high in self.bounds.values())])
        smallest = self._repaired({name: self.bounds[name][0] for name in self.names})
        if smallest is None:
            raise ValueError(f"found no sizes that fit '{signature}' within the bounds; set others with sizes=")
        self.smallest = smallest

    def _least(self, name: Symbol) -> int:
        """The least value that axes such as `n - 100` allow."""
        lines = (size.linear_in(name) for size, relation in self.conditions if relation == ">=")
        constants = [(line[0].value, line[1].value) for line in lines if line]
        return max([0, *(-(offset // slope) for slope, offset in constants if slope and slope > 0 and offset)])

    def evaluate(self, values: Values) -> list[tuple[int, ...]]:
        return [tuple(size.evaluate(values) for size in shape) for shape in self.shapes]

    def fits(self, values: Values) -> bool:
        return all(condition.holds(values) for condition in self.conditions)

    def settle(self, drawn: Sequence[int], turn: int) -> Values:
        """Values near those drawn that fit. To keep arrays small, names give way in turn, from the given one."""
        values = self._fitted(dict(zip(self.names, drawn)))
        for name in self.names[turn:] + self.names[:turn]:
            counts = (math.prod(max(1, size) for size in shape) for shape in self.evaluate(values))
            crowded = [shape for shape, count in zip(self.shapes, counts) if count > self.max_elements]
            if any(name in size.symbols for shape in crowded for size in shape):
                low = self.bounds[name][0]
                values = self._fitted(values | {name: min(values[name], low + 1 + values[name] % 3)})
        return values

    def _fitted(self, values: Values) -> Values:
        return values if self.fits(values) else self._repaired(values) or self.smallest

    def _repaired(self, wanted: Values) -> Values | None:
        """A backtracking search that tries each name's wanted value first, and then those nearest to it."""
        values, steps = dict(wanted), itertools.count()
        constrained = [name for name in self.names if any(name in c.size.symbols for c in self.conditions)]

        def search(depth: int) -> bool:
            if depth == len(constrained):
                return True
            name, later = constrained[depth], constrained[depth + 1 :]
            hopes = (self._at_best(condition, later) for condition in self.conditions if name in condition.size.symbols)
            ready = [condition for condition in hopes if condition.size.symbols.isdisjoint(later)]
            for value in sorted(set(self.choices[self.names.index(name)]), key=lambda v: abs(v - wanted[name])):
                if next(steps) > MAX_STEPS:
                    break
                values[name] = value
                if all(condition.holds(values) for condition in ready) and search(depth + 1):
                    return True
            return False

        return values if search(0) else None

    def _at_best(self, condition: Condition, open_names: Sequence[Symbol]) -> Condition:
        """Puts each open name at its most helpful bound, where that is evident, so the search gives up early."""
        size = condition.size
        for name in open_names if condition.relation == ">=" else ():
            if (line := size.linear_in(name)) and line[0].value:
                size = line[0] * self.bounds[name][line[0].value > 0] + line[1]
        return Condition(size, condition.relation)

    def smaller(self, values: Values) -> Iterator[Values]:
        """Values that fit and in which one name is smaller, the smallest first."""
        for name, choices in zip(self.names, self.choices):
            candidates = (values | {name: value} for value in sorted(set(choices)) if value < values[name])
            yield from filter(self.fits, candidates)
