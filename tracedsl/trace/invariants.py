"""What the prover learns from control flow: the meaning of a condition, and bounds on the ints that paths hand on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..graph.facts import Condition, at_least, equal
from ..graph.nodes import Map, Node
from ..graph.sizes import ZERO, Size, Symbol, pos
from .array import fresh
from .context import current
from .number import SMALL, Number, kind_of, python_number, size_of

IsOuter = Callable[[Size], bool]
_COMPARISONS: dict[str, Callable[[Size, Size], Condition]] = {
    "less": lambda a, b: at_least(b, a + 1),
    "less_equal": lambda a, b: at_least(b, a),
    "equal": equal,
    "not_equal": lambda a, b: equal(a, b).negated(),
}


def outer_sizes() -> IsOuter:
    """Tells the sizes that are known at this point from those that a body about to be traced will define."""
    facts, now = current().facts, Symbol("").key
    return lambda size: all(symbol.key < now or symbol in facts.examples for symbol in size.symbols)


def note_implications(condition: Any, if_false: list[Condition], if_true: list[Condition]) -> None:
    if type(condition) is Number and isinstance(condition.held, Node):
        current().remember(("implies", condition.held), lambda: (if_false, if_true))


def implications(condition: Any) -> tuple[list[Condition], list[Condition]]:
    """What holds where a plain or traced bool is false, and where it is true."""
    if type(condition) is Number and isinstance(condition.held, Condition):
        return [condition.held.negated()], [condition.held]
    if type(condition) is Number and isinstance(condition.held, Node):
        return _meaning(condition.held)
    return [], []


def _meaning(node: Node, depth: int = 4) -> tuple[list[Condition], list[Condition]]:
    def derive() -> tuple[list[Condition], list[Condition]]:
        match node:
            case Map(op="invert", operands=(inner,)):
                if_false, if_true = _meaning(inner, depth - 1)
                return if_true, if_false
            case Map(op="bitwise_and", operands=(a, b)):
                return [], _meaning(a, depth - 1)[True] + _meaning(b, depth - 1)[True]
            case Map(op="bitwise_or", operands=(a, b)):
                return _meaning(a, depth - 1)[False] + _meaning(b, depth - 1)[False], []
            case Map(op=op, operands=(a, b)) if op in _COMPARISONS and a.dtype.kind in "iu":
                x, y = (integer_size(python_number(fresh(operand))) for operand in (a, b))
                if x is not None and y is not None:
                    return [_COMPARISONS[op](x, y).negated()], [_COMPARISONS[op](x, y)]
        return [], []

    return current().remember(("implies", node), derive) if depth else ([], [])


def integer_size(value: Any) -> Size | None:
    """The size that equals a Python int, unless the int may be too large to reason about."""
    if kind_of(value) is not int:
        return None
    is_huge = value.is_unsigned or value.is_huge if type(value) is Number else abs(value) > SMALL
    return None if is_huge else size_of(value)


@contextmanager
def assuming(conditions: Sequence[Condition]) -> Iterator[None]:
    local = current().facts.local
    known = len(local)
    local += conditions
    try:
        yield
    finally:
        del local[known:]


class Path(NamedTuple):
    """The end of a block: the variables' values, the sizes of those that are ints, and what was learnt on the way."""

    values: dict[str, Any]
    sizes: dict[str, Size]
    facts: list[Condition]
    meanings: dict[str, tuple[list[Condition], list[Condition]]]  # The implications of those that are bools.

    @staticmethod
    def here(values: dict[str, Any], known: int) -> Path:
        """`known` is how many local facts there were before the block."""
        sizes = {name: size for name, value in values.items() if (size := integer_size(value)) is not None}
        meanings = {name: implications(value) for name, value in values.items() if kind_of(value) is bool}
        return Path(values, sizes, current().facts.local[known:], meanings)

    def proves(self, condition: Condition) -> bool:
        with assuming(self.facts):
            return current().facts.prove(condition) is True


def is_signed_int(value: Any) -> bool:
    return type(value) is Number and value.kind is int and isinstance(value.held, Node) and not value.is_unsigned


def bound_between(number: Number, name: str, start: Size | None, paths: Sequence[Path], is_outer: IsOuter) -> None:
    """Gives the int that a branch hands on the tightest bounds among its value before and those of the paths."""
    if not isinstance(number.held, Node) or any(name not in path.sizes for path in paths):
        return
    candidates = [size for size in (*(path.sizes[name] for path in paths), start, ZERO) if size and is_outer(size)]

    def first_bound(sign: int) -> Size | None:
        for bound in candidates:
            if all(path.proves(at_least(sign * (path.sizes[name] - bound), 0)) for path in paths):
                return bound
        return None

    number.size = current().bind(number.held, name, first_bound(1), first_bound(-1))


class Claim(NamedTuple):
    """`sign * (variable - base - slope * trip) >= 0` at the start of each trip, and after the last."""

    name: str
    sign: int
    base: Size
    slope: int


class Invariants:
    """Guesses what holds of a loop's ints from one pass over its body, and keeps what the next pass proves.

    `claims` hold always. `tests` hold only on the trips that are made, and name the variables by their `places`.
    """

    def __init__(self, before: Mapping[str, Any], go: Any) -> None:
        self.entry = Path.here(dict(before), 0)._replace(facts=implications(go)[True])
        self.is_outer = outer_sizes()
        self.places = {name: Symbol(name, None) for name in self.entry.sizes}
        self.claims: list[Claim] = []
        self.tests: list[Condition] = []
        self.heads: dict[str, Size] = {}
        self._guesses = 2  # Some claims can be proved only once the tests are known.

    def _bind(self, values: Mapping[str, Any], bound: Callable[[Claim], Size]) -> dict[str, Size]:
        sizes = {}
        for name in self.places:
            number = values[name]
            if is_signed_int(number) and number is not self.entry.values[name]:
                claims = ([x for x in self.claims if (x.name, x.sign) == (name, sign)] for sign in (1, -1))
                low, high = (bound(some[0]) if some else None for some in claims)
                sizes[name] = number.size = current().bind(number.held, name, low, high)
        return sizes

    def enter(self, values: Mapping[str, Any], trip: Size) -> None:
        """Tells the prover all that is claimed, at the start of the body."""
        self.heads = self._bind(values, lambda claim: claim.base + claim.slope * trip)
        tests = [self._about(test, self.heads) for test in self.tests]
        current().facts.local += [test for test in tests if test is not None]

    def leave(self, values: Mapping[str, Any], span: Size | None) -> None:
        trips = Size.of(SMALL) if span is None else pos(span)
        self._bind(values, lambda claim: claim.base + (claim.slope * trips if claim.sign * claim.slope < 0 else 0))

    def _about(self, test: Condition, sizes: Mapping[str, Size]) -> Condition | None:
        names = [name for name, place in self.places.items() if place in test.size.symbols]
        if any(name not in sizes for name in names):
            return None
        return Condition(test.size.substitute({self.places[name]: sizes[name] for name in names}), test.relation)

    def _holds(self, claim: Claim, end: Path) -> bool:
        if claim.name not in self.heads or claim.name not in end.sizes:
            return False
        start, after = self.entry.sizes[claim.name], end.sizes[claim.name]
        if claim == (claim.name, 1, ZERO, 0) and end.proves(at_least(after, 0)):
            return current().facts.nonnegative(start)
        if claim.base != start:
            return False
        margin = claim.sign * (after - self.heads[claim.name] - claim.slope)
        facts = current().facts
        if claim.sign == 1 and facts.is_static(margin) and facts.example(margin) >= 0:
            return bool(facts.decide(at_least(margin, 0)))
        return end.proves(at_least(margin, 0))

    def _guess_claims(self, end: Path) -> Iterator[Claim]:
        """The tightest first."""
        for name in sorted(self.heads.keys() & end.sizes.keys()):
            start, step = self.entry.sizes[name], (end.sizes[name] - self.heads[name]).value
            if step is not None:
                yield from (Claim(name, sign, start, step) for sign in (1, -1))
                continue
            yield from (Claim(name, 1, start, 0), Claim(name, 1, ZERO, 0), Claim(name, 1, start, -1))
            yield from (Claim(name, -1, start, 0), Claim(name, -1, start, 1))

    def _guess_tests(self, end: Path, again: list[Condition]) -> Iterator[Condition]:
        """What going on implies, with the body's own symbols solved for the variables."""
        solved, places = {}, dict.fromkeys(self.places.values(), ZERO)
        for name in sorted(self.heads.keys() & end.sizes.keys()):
            for symbol in end.sizes[name].symbols:
                rest = end.sizes[name] - symbol.size
                if not self.is_outer(symbol.size) and self.is_outer(rest):
                    solved[symbol] = self.places[name].size - rest
        for size, relation in again:
            size = size.substitute(solved)
            if not size.symbols.isdisjoint(places) and self.is_outer(size.substitute(places)):
                yield Condition(size, relation)

    def _is_tested(self, test: Condition, paths: Sequence[Path]) -> bool:
        conditions = [self._about(test, path.sizes) for path in paths]
        return all(condition is not None and path.proves(condition) for condition, path in zip(conditions, paths))

    def revise(self, end: Path, again: list[Condition], may_guess: bool) -> bool:
        """Returns whether the claims stand as they were, so that the pass which ended at `end` was sound."""
        claims, tests = self.claims, self.tests
        if may_guess or self._guesses > 0:
            claims, tests = list(self._guess_claims(end)), list(self._guess_tests(end, again))
        self._guesses -= 1
        earlier = self.claims, self.tests
        self.claims = [claim for claim in claims if self._holds(claim, end)]
        paths = self.entry, end._replace(facts=end.facts + again)
        self.tests = [test for test in tests if self._is_tested(test, paths)]
        return earlier == (self.claims, self.tests)
