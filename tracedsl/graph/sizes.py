"""Symbolic integers: polynomials in normal form over symbols, `a // b`, `pos(a)` and `neg(a)`, and their prover.

Equal polynomials are equal objects under `==`, which is structural. The prover is sound and incomplete: `True`
means true for all values within the symbols' bounds, and `False` means only that it found no proof.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

_serials = itertools.count()


class Symbol:
    """An unknown integer within inclusive bounds. `label` is how error messages spell it, as `x.shape[0]`."""

    __slots__ = ("high", "key", "label", "low", "name", "size", "symbols")

    def __init__(self, name: str, low: SizeLike | None = 0, high: SizeLike | None = None, label: str = "") -> None:
        self.name = name
        self.label = label or name
        self.low = None if low is None else Size.of(low)
        self.high = None if high is None else Size.of(high)
        self.key: tuple[Any, ...] = (next(_serials), "")
        self.symbols = frozenset([self])
        self.size = Size({(self,): 1})

    def __repr__(self) -> str:
        return self.name


class Term:
    """An atom that is not a symbol: `//` of two sizes, `pos` = max(a, 0), or `neg` = 1 if a < 0 else 0."""

    __slots__ = ("_hash", "key", "kind", "operands", "symbols")

    def __init__(self, kind: str, *operands: Size) -> None:
        self.kind = kind
        self.operands = operands
        self.symbols: frozenset[Symbol] = frozenset().union(*(operand.symbols for operand in operands))
        # An atom sorts after all that it contains, so the prover can eliminate atoms from the last to the first.
        inner = max(atom.key[:2] for operand in operands for atom in operand.atoms)
        self.key: tuple[Any, ...] = (inner[0], inner[1] + "+", kind, *(operand.key() for operand in operands))
        self._hash = hash((kind, operands))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.kind == other.kind and self.operands == other.operands


Atom = Symbol | Term
Monomial = tuple[Atom, ...]


def _product(a: Monomial, b: Monomial) -> Monomial:
    return tuple(sorted(a + b, key=lambda atom: atom.key)) if a and b else a or b


def _quotient(a: Monomial, b: Monomial) -> Monomial | None:
    rest = list(a)
    for atom in b:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


class Size:
    """An integer polynomial. `value` is its value if it is constant, and None otherwise."""

    __slots__ = ("_hash", "_symbols", "terms", "value")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms if all(terms.values()) else {monomial: c for monomial, c in terms.items() if c}
        self.value = self.terms.get((), 0) if len(self.terms) == (() in self.terms) else None
        self._hash: int | None = None
        self._symbols: frozenset[Symbol] | None = None

    @staticmethod
    def of(value: SizeLike) -> Size:
        return value if isinstance(value, Size) else Size({(): int(value)})

    @property
    def atoms(self) -> set[Atom]:
        return {atom for monomial in self.terms for atom in monomial}

    @property
    def symbols(self) -> frozenset[Symbol]:
        if self._symbols is None:
            self._symbols = frozenset().union(*(atom.symbols for monomial in self.terms for atom in monomial))
        return self._symbols

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if this size is one symbol and nothing else."""
        if len(self.terms) != 1:
            return None
        ((monomial, c),) = self.terms.items()
        return monomial[0] if c == len(monomial) == 1 and isinstance(monomial[0], Symbol) else None

    def key(self) -> tuple[Any, ...]:
        return tuple(sorted((tuple(atom.key for atom in monomial), c) for monomial, c in self.terms.items()))

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()) if self.value is None else self.value)
        return self._hash

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Size):
            return self.terms == other.terms
        return isinstance(other, int) and self.value == other

    def __add__(self, other: SizeLike) -> Size:
        terms = dict(self.terms)
        for monomial, c in other.terms.items() if isinstance(other, Size) else [((), other)]:
            terms[monomial] = terms.get(monomial, 0) + c
        return Size(terms)

    def __mul__(self, other: SizeLike) -> Size:
        if isinstance(other, Size) and other.value is not None:
            other = other.value
        if not isinstance(other, Size):
            return self if other == 1 else Size({monomial: c * other for monomial, c in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for (a, c), (b, d) in itertools.product(self.terms.items(), other.terms.items()):
            monomial = _product(a, b)
            terms[monomial] = terms.get(monomial, 0) + c * d
        return Size(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: SizeLike) -> Size:
        return self + -other

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __floordiv__(self, other: SizeLike) -> Size:
        """Python's floor division. The result means nothing where the divisor is zero: guard it first."""
        divisor = Size.of(other)
        if divisor == 0:
            return ZERO
        if divisor.value is not None and divisor.value < 0:
            return -self // -divisor
        whole, rest = self.divide(divisor)
        if rest == 0 or (nonnegative(rest) and nonnegative(divisor - rest - 1)):
            return whole
        if common := math.gcd(*rest.terms.values(), *divisor.terms.values()):
            rest, divisor = (Size({m: c // common for m, c in size.terms.items()}) for size in (rest, divisor))
        return whole + Size({(Term("//", rest, divisor),): 1})

    def __mod__(self, other: SizeLike) -> Size:
        return self - self // other * other

    def divide(self, divisor: Size) -> tuple[Size, Size]:
        """`whole` and `rest` such that self == whole * divisor + rest, with the evident multiples in `whole`."""
        lead = max(divisor.terms, key=lambda monomial: (len(monomial), [atom.key for atom in monomial]))
        scale, terms = divisor.terms[lead], {}
        for monomial, c in self.terms.items():
            left = _quotient(monomial, lead)
            if left is not None and (c % scale == 0 or not monomial):
                terms[left] = c // scale
        whole = Size(terms)
        rest = self - whole * divisor
        return (whole, rest) if len(rest.terms) <= len(self.terms) else (ZERO, self)

    def linear_in(self, atom: Atom) -> tuple[Size, Size] | None:
        """`slope` and `rest`, both free of `atom`, such that self == slope * atom + rest; None if there are none."""
        slope, rest = {}, {}
        for monomial, c in self.terms.items():
            left = _quotient(monomial, (atom,))
            others = monomial if left is None else left
            if any(other == atom or atom in other.symbols for other in others):
                return None
            if left is None:
                rest[monomial] = c
            else:
                slope[left] = c
        return Size(slope), Size(rest)

    def substitute(self, values: Mapping[Symbol, Size]) -> Size:
        if self.symbols.isdisjoint(values):
            return self
        return self.rebuild(lambda symbol: values.get(symbol, symbol.size))

    def rebuild(self, replace: Callable[[Symbol], Size], prove: Prover | None = None) -> Size:
        """This size with each symbol replaced, and each atom simplified anew."""

        def atom_size(atom: Atom) -> Size:
            if isinstance(atom, Symbol):
                return replace(atom)
            operands = [operand.rebuild(replace, prove) for operand in atom.operands]
            if atom.kind == "//":
                return operands[0] // operands[1]
            return (pos if atom.kind == "pos" else neg)(operands[0], prove or nonnegative)

        return sum((product(map(atom_size, monomial)) * c for monomial, c in self.terms.items()), ZERO)

    def evaluate(self, values: Mapping[Symbol, int]) -> int:
        def atom_value(atom: Atom) -> int:
            if isinstance(atom, Symbol):
                return values[atom]
            a = atom.operands[0].evaluate(values)
            if atom.kind == "//":
                b = atom.operands[1].evaluate(values)
                return a // b if b else 0
            return max(a, 0) if atom.kind == "pos" else int(a < 0)

        return sum(c * math.prod(map(atom_value, monomial)) for monomial, c in self.terms.items())

    def walk(self) -> Iterator[Term]:
        """Every compound atom, nested ones too."""
        for atom in self.atoms:
            if isinstance(atom, Term):
                yield atom
                for operand in atom.operands:
                    yield from operand.walk()

    def text(self, spell: Callable[[Symbol], str] = lambda symbol: symbol.name) -> str:
        """A Python expression. Terms are sorted by their text, so it is the same on every run."""

        def grouped(size: Size) -> str:
            return size.text(spell) if size.symbol or (size.value or -1) > 0 else f"({size.text(spell)})"

        def atom_text(atom: Atom, alone: bool) -> str:
            if isinstance(atom, Symbol):
                return spell(atom)
            if atom.kind != "//":
                return f"{atom.kind}({atom.operands[0].text(spell)})"
            quotient = " // ".join(map(grouped, atom.operands))
            return quotient if alone else f"({quotient})"

        parts = []
        for monomial, c in self.terms.items():
            factors = sorted(atom_text(atom, c == 1 and len(monomial) == 1) for atom in monomial)
            scale = [str(abs(c))] if abs(c) != 1 or not factors else []
            parts.append((c < 0, not monomial, " * ".join(scale + factors)))
        text = "".join(f" {'-' if negative else '+'} {part}" for negative, _, part in sorted(parts))
        return "0" if not text else text[3:] if text[1] == "+" else "-" + text[3:]

    __repr__ = text


SizeLike = Size | int
Prover = Callable[[Size], bool]
ZERO, ONE = Size.of(0), Size.of(1)


def product(sizes: Iterable[SizeLike]) -> Size:
    result = ONE
    for size in sizes:
        result = size if result is ONE and isinstance(size, Size) else result * size
    return result


def _plainly_nonnegative(atom: Atom) -> bool:
    if isinstance(atom, Symbol):
        return atom.low is not None and nonnegative(atom.low)
    return atom.kind != "//" or all(map(nonnegative, atom.operands))


def nonnegative(size: Size, effort: int = 6) -> bool:
    """Whether size >= 0 is provable. It replaces the last atom by each of its bounds, `effort` atoms deep."""
    if size.value is not None:
        return size.value >= 0
    if all(c > 0 and all(map(_plainly_nonnegative, monomial)) for monomial, c in size.terms.items()):
        return True
    atom = max(size.atoms, key=lambda atom: atom.key)
    if effort == 0 or (line := size.linear_in(atom)) is None:
        return False
    slope, rest = line

    def holds(smaller: Size) -> bool:
        return nonnegative(smaller, effort - 1)

    if isinstance(atom, Symbol):
        rising = atom.low is not None and holds(slope) and holds(slope * atom.low + rest)
        return rising or (atom.high is not None and holds(-slope) and holds(slope * atom.high + rest))
    a = atom.operands[0]
    if atom.kind == "neg":
        return holds(rest) and holds(rest + slope)
    if atom.kind == "pos":
        # pos(a) is 0 or a, and at least either.
        return (any if holds(slope) else all)(holds(rest + slope * bound) for bound in (ZERO, a))
    b = atom.operands[1]
    if not holds(b - 1):
        return False
    # a - b + 1 <= b * (a // b) <= a
    if holds(slope):
        if holds(a) and holds(rest):
            return True
        bound = a - b + 1
    elif holds(-slope):
        bound = a
    else:
        return False
    times, remainder = slope.divide(b)
    # The second form is strict, because an integer above -1 is at least 0.
    return holds(times * bound + rest) if remainder == 0 else holds(slope * bound + (rest + 1) * b - 1)


def pos(size: SizeLike, prove: Prover = nonnegative) -> Size:
    """max(size, 0)."""
    size = Size.of(size)
    if prove(size):
        return size
    if prove(-size):
        return ZERO
    for atom in size.atoms:
        # pos(pos(a) - c) is pos(a - c) for c >= 0, so that x[1:][1:] is as long as x[2:].
        if isinstance(atom, Term) and atom.kind == "pos" and size.terms.get((atom,)) == 1:
            rest = size - Size({(atom,): 1})
            if prove(-rest):
                return pos(atom.operands[0] + rest, prove)
    return Size({(Term("pos", size),): 1})


def neg(size: SizeLike, prove: Prover = nonnegative) -> Size:
    """1 if size < 0 else 0."""
    size = Size.of(size)
    return ZERO if prove(size) else ONE if prove(-size - 1) else Size({(Term("neg", size),): 1})


def smaller(a: SizeLike, b: SizeLike, prove: Prover = nonnegative) -> Size:
    return a - pos(Size.of(a) - b, prove)


def larger(a: SizeLike, b: SizeLike, prove: Prover = nonnegative) -> Size:
    return b + pos(Size.of(a) - b, prove)


def as_extreme(size: Size) -> tuple[str, Size, Size] | None:
    """`("min", a, b)` or `("max", a, b)`, if the size is as `smaller` or `larger` gives it and that is shorter."""
    for monomial, scale in size.terms.items():
        if len(monomial) == abs(scale) == 1 and isinstance(atom := monomial[0], Term) and atom.kind == "pos":
            rest = size - Size({monomial: scale})
            other = rest + atom.operands[0] * scale
            if len(other.terms) < len(atom.operands[0].terms):
                return "max" if scale == 1 else "min", rest, other
    return None


def ceil_divide(a: SizeLike, b: SizeLike) -> Size:
    """a / b rounded up, for b > 0."""
    return (Size.of(a) + b - 1) // b
