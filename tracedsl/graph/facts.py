"""What a trace knows about sizes, and the guards under which it knows it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Literal, NamedTuple

from .sizes import Size, SizeLike, Symbol, Term, nonnegative


class Condition(NamedTuple):
    """`size == 0`, `size != 0` or `size >= 0`; or `fits`: that no step of computing the size overflows an i64."""

    size: Size
    relation: Literal["==", "!=", ">=", "fits"]

    def negated(self) -> Condition:
        assert self.relation != "fits"
        if self.relation == ">=":
            return Condition(-self.size - 1, ">=")
        return Condition(self.size, "!=" if self.relation == "==" else "==")

    def holds(self, values: Mapping[Symbol, int]) -> bool:
        if self.relation == "fits":
            inner = (operand for term in self.size.walk() for operand in term.operands)
            return all(_magnitude(size, values) < 2**62 for size in (self.size, *inner))
        value = self.size.evaluate(values)
        return value >= 0 if self.relation == ">=" else (value == 0) == (self.relation == "==")

    def __str__(self) -> str:
        if self.relation == "fits":
            return f"{self.size.text(lambda symbol: symbol.label)} fits in 64 bits"
        left = Size({monomial: c for monomial, c in self.size.terms.items() if monomial and c > 0})
        sides = [side.text(lambda symbol: symbol.label) for side in (left, left - self.size)]
        return f" {self.relation} ".join(sides)


def _magnitude(size: Size, values: Mapping[Symbol, int]) -> int:
    return sum(abs(Size({monomial: c}).evaluate(values)) for monomial, c in size.terms.items())


def _divisors(size: Size) -> set[int]:
    terms = (atom for atom in size.atoms if isinstance(atom, Term) and atom.kind == "//")
    return {divisor for term in terms if (divisor := term.operands[1].value)}


def equal(a: SizeLike, b: SizeLike) -> Condition:
    return Condition(Size.of(a) - b, "==")


def at_least(a: SizeLike, b: SizeLike) -> Condition:
    return Condition(Size.of(a) - b, ">=")


class Definition(NamedTuple):
    """A symbol that is computed from others, as `k` once `n` is known to be `4 * k`."""

    symbol: Symbol
    size: Size


Guard = Condition | Definition


def passes(guards: list[Guard], values: dict[Symbol, int]) -> Condition | None:
    """Runs the guards in order, adding defined symbols to `values`. Returns the first that fails, or None."""
    for guard in guards:
        if isinstance(guard, Definition):
            values[guard.symbol] = guard.size.evaluate(values)
        elif not guard.holds(values):
            return guard
    return None


class Facts:
    """A symbol with an example is *static*: the arguments fix it, so a guard can test it before anything runs."""

    def __init__(self) -> None:
        self.examples: dict[Symbol, int] = {}
        self.guards: list[Guard] = []
        self.dynamic: list[Symbol] = []
        # What holds at this point of the program, from checks and from the branches that lead here.
        self.local: list[Condition] = []
        self._guarded: list[Condition] = []
        self._replaced: dict[Symbol, Size] = {}
        self._simplified: dict[Size, Size] = {}  # Good until the next guard.

    def is_static(self, size: Size) -> bool:
        return size.symbols <= self.examples.keys()

    def example(self, size: Size) -> int:
        return size.evaluate(self.examples)

    def simplify(self, size: Size) -> Size:
        """An equal size, wherever in the program it stands."""
        if (simple := self._simplified.get(size)) is None:
            simple = size
            if not size.symbols.isdisjoint(self._replaced) or any(isinstance(atom, Term) for atom in size.atoms):
                simple = size.rebuild(lambda x: self._replaced.get(x, x.size), self._always_nonnegative)
            self._simplified[size] = simple
        return simple

    def _always_nonnegative(self, size: Size) -> bool:
        return self._follows(size, self._guarded)

    def nonnegative(self, size: Size) -> bool:
        return self._follows(self.simplify(size), self._guarded + self.local)

    def _follows(self, size: Size, known: list[Condition]) -> bool:
        if size.value is not None or nonnegative(size):
            return size.value is None or size.value >= 0
        for fact, relation in known[-32:]:
            if relation == "fits" or fact.symbols.isdisjoint(size.symbols):
                continue
            if relation == "!=":
                # Not zero and not negative is at least one.
                if size + 1 in (fact, -fact) and nonnegative(size + 1):
                    return True
                continue
            if nonnegative(size - fact) or (relation == "==" and nonnegative(size + fact)):
                return True
            # An integer is not negative if d times it is above -d. So low < high bounds (low + high) // 2.
            if any(nonnegative(size * d + d - 1 - fact) for d in _divisors(size)):
                return True
        return False

    def prove(self, condition: Condition) -> bool | None:
        """True or False if the condition is that for all values, None if that is not evident."""
        size, relation = self.simplify(condition.size), condition.relation
        if size.value is not None:
            return Condition(size, relation).holds({})
        known = self._guarded + self.local
        if (size, relation) in known:
            return True
        if relation == "fits":
            return None
        if relation == ">=":
            return True if self._follows(size, known) else False if self._follows(-size - 1, known) else None
        if (size, "!=") in known or (-size, "!=") in known or any(self._follows(s - 1, known) for s in (size, -size)):
            return relation == "!="
        return relation == "==" if self._follows(size, known) and self._follows(-size, known) else None

    def decide(self, condition: Condition) -> bool | None:
        """The answer, proved or else guarded as it is on this call. None if it depends on data."""
        answer = self.prove(condition)
        if answer is not None:
            return answer
        condition = Condition(self.simplify(condition.size), condition.relation)
        if condition.relation in ("==", "!=") and self._equal_by_coincidence(condition.size):
            return condition.relation == "=="
        if not self.is_static(condition.size):
            return self._decide_by_bounds(condition)
        answer = condition.holds(self.examples)
        if answer or condition.relation != "fits":
            self.guard(condition if answer else condition.negated())
        return answer

    def _equal_by_coincidence(self, difference: Size) -> bool:
        """Guards that two symbols are equal if they are now and that makes `difference` zero, as in x[1:] + y[1:]."""
        symbols = sorted(difference.symbols & self.examples.keys(), key=lambda symbol: symbol.key)
        for a, b in itertools.combinations(symbols, 2):
            if self.examples[a] == self.examples[b] and difference.substitute({b: a.size}) == 0:
                self.guard(equal(b.size, a.size))
                return True
        return False

    def _decide_by_bounds(self, condition: Condition) -> bool | None:
        """Guards a static condition that implies this one, as len(x) >= n does x[i] for each i < n."""
        size = self._extreme(condition.size, lowest=True)
        if condition.relation == "fits":
            ends = [size, self._extreme(condition.size, lowest=False)]
            return all(end is not None and self.decide(Condition(end, "fits")) for end in ends) or None
        # Under `if i < n`, it is len(x) >= n that implies x[i].
        margins = [condition.size - fact for fact, relation in self.local[-32:] if relation == ">="]
        for margin in (size, *margins) if condition.relation == ">=" else ():
            if margin is not None and self.is_static(margin) and self.example(margin) >= 0:
                return self.decide(Condition(margin, ">="))
        return None

    def _extreme(self, size: Size, lowest: bool) -> Size | None:
        """A static bound on the size, from the bounds of its other symbols."""
        while not self.is_static(size):
            symbol = max(size.symbols - self.examples.keys(), key=lambda symbol: symbol.key)
            line = size.linear_in(symbol)
            if line is None or not (nonnegative(line[0]) or nonnegative(-line[0])):
                return None
            bound = symbol.low if nonnegative(line[0]) == lowest else symbol.high
            if bound is None:
                return None
            size = self.simplify(line[0] * bound + line[1])
        return size

    def guard(self, condition: Condition) -> None:
        """Records a static condition that holds on this call, and learns from it."""
        if condition.relation == ">=" and self.example(condition.size) >= 2**63:
            # Native code would see it wrap and fail, so the symbols are pinned instead.
            for symbol in sorted(condition.size.symbols, key=lambda symbol: symbol.key):
                self.decide(equal(symbol.size, self.examples[symbol]))
            return
        self.guards.append(condition)
        self._learn(condition)
        self._simplified.clear()

    def _learn(self, condition: Condition) -> None:
        size, relation = condition
        symbols = sorted(size.symbols, key=lambda symbol: symbol.key, reverse=True)
        lines = [(symbol, *line) for symbol in symbols if (line := size.linear_in(symbol)) and line[0] in (1, -1)]
        if relation == "==" and lines:
            symbol, slope, rest = lines[0]
            return self._replace(symbol, -slope * rest)
        if relation == "==" and self._learn_multiple(size):
            return None
        if len(symbols) == len(lines) == 1 and lines[0][2].value is not None:
            symbol, slope, rest = lines[0]
            if relation == ">=":
                setattr(symbol, "low" if slope == 1 else "high", -slope * rest)
                return None
            if relation == "!=" and symbol.low == -slope * rest:
                symbol.low = -slope * rest + 1
                return None
        if relation == ">=" and nonnegative(size + 1):
            # A product of sizes is not zero only if no factor is.
            return self._learn(Condition(size + 1, "!="))
        if relation == "!=" and len(size.terms) == 1 and not size.symbol:
            for atom in size.atoms:
                if isinstance(atom, Symbol):
                    self._learn(Condition(atom.size, "!="))
                elif atom.kind == "pos":
                    self._learn(at_least(atom.operands[0], 1))
        return self._guarded.append(condition)

    def _learn_multiple(self, size: Size) -> bool:
        """If `size` is n % d, rewrites n as d * k."""
        for term in size.atoms:
            if isinstance(term, Term) and term.kind == "//":
                (whole, divisor), symbol = term.operands, term.operands[0].symbol
                if symbol and symbol not in divisor.symbols and whole % divisor in (size, -size):
                    low = 0 if nonnegative(whole) and nonnegative(divisor) else None
                    label = (whole // divisor).text(lambda symbol: symbol.label)
                    part = Symbol(f"{symbol.name}_part", low, label=f"({label})")
                    self.examples[part] = self.example(whole // divisor)
                    self.guards.append(Definition(part, whole // divisor))
                    self._replace(symbol, part.size * divisor)
                    return True
        return False

    def _replace(self, symbol: Symbol, size: Size) -> None:
        change = {symbol: size}
        self._replaced = {old: new.substitute(change) for old, new in self._replaced.items()} | change
        for known in (self._guarded, self.local):
            known[:] = [Condition(fact.substitute(change), relation) for fact, relation in known]
        for other in self.dynamic:
            other.low, other.high = (bound and bound.substitute(change) for bound in (other.low, other.high))
        for slack in (symbol.low and size - symbol.low, symbol.high and symbol.high - size):
            if slack and not nonnegative(slack):
                self._learn(Condition(slack, ">="))
