"""Signatures such as `f32[n, m], f32[m] -> f32[n]`: their syntax, and what they demand of a call.

`int`, `float` and a bare `bool` are Python scalars. A size is `?` (any size), or an expression of names and
integers in `+ - * // %`. A name is at least 0, and is bound by an axis where it stands alone or as `4 * k + 1`.
"""

from __future__ import annotations

import keyword
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .facts import Condition, at_least, equal
from .sizes import Size, Symbol, Term, nonnegative
from .types import BOOL, DTYPES, F64, I64, NAMES, Shape

SCALARS: dict[str, tuple[type, np.dtype]] = {"bool": (bool, BOOL), "int": (int, I64), "float": (float, F64)}

# Expanding a product of sums takes exponential time, so these bound the work. Real signatures are far below them.
MAX_LENGTH = 10_000
MAX_NESTING = 32
MAX_ATOMS = 64

_TOKEN = re.compile(r"->|//|\w+|\S")
_SUMS = {"+": operator.add, "-": operator.sub}
_PRODUCTS = {"*": operator.mul, "//": operator.floordiv, "%": operator.mod}


class ZeroDivisorError(ValueError, ZeroDivisionError):
    """A size in a signature divides by zero: a wrong size, and also what Python raises for that expression."""


class Expression(NamedTuple):
    """A size as the user wrote it. `names` includes those that cancel, as m in `n * m // m`."""

    size: Size
    text: str
    names: tuple[Symbol, ...]

    def values_text(self, values: Mapping[Symbol, int]) -> str:
        return ", ".join(f"{name} = {values[name]}" for name in self.names)


@dataclass(frozen=True, slots=True)
class Declared:
    """One declared type. An axis is None for `?`. For a Python scalar, `scalar` is its class."""

    dtype: np.dtype
    axes: tuple[Expression | None, ...] = ()
    scalar: type | None = None

    @property
    def shape(self) -> tuple[Size | None, ...]:
        return tuple(None if axis is None else axis.size for axis in self.axes)

    def __str__(self) -> str:
        if self.scalar:
            return self.scalar.__name__
        return f"{NAMES[self.dtype]}[{', '.join('?' if axis is None else axis.text for axis in self.axes)}]"


Place = tuple[int, int]  # The position of an argument, and one of its axes.


class _Rule(NamedTuple):
    """A condition on names and on the symbols of places. Without a place, it is that a divisor is not zero."""

    condition: Condition
    expression: Expression
    place: Place | None = None
    binds: bool = False


class Signature:
    """`arguments` and `results` are the declared types; `results` is None without `->`. Made by `parse`."""

    def __init__(
        self, arguments: tuple[Declared, ...], results: tuple[Declared, ...] | None, divisors: Sequence[Expression]
    ) -> None:
        self.arguments = arguments
        self.results = results
        self.divisors = tuple(divisors)  # Inner ones first.
        axes = {(i, k): axis for i, declared in enumerate(arguments) for k, axis in enumerate(declared.axes) if axis}
        self._places = {place: Symbol(f"shape{place}") for place in axes}
        self._binders = _choose_binders(axes)
        self._bindings: dict[Symbol, Size] = {}
        self._rules = [_Rule(Condition(divisor.size, "!="), divisor) for divisor in divisors]
        for name, (place, slope, offset) in self._binders.items():
            excess = self._places[place].size - offset
            self._bindings[name] = excess // slope
            self._rules.append(_Rule(at_least(excess if slope > 0 else -excess, 0), axes[place], place, binds=True))
            self._rules.append(_Rule(equal(excess % abs(slope), 0), axes[place], place, binds=True))
        binding = {place for place, _, _ in self._binders.values()}
        for place, axis in axes.items():
            if place not in binding:
                self._rules.append(_Rule(equal(self._places[place].size, axis.size), axis, place))
        self._rules = [rule for rule in self._rules if not _evident(rule.condition)]
        self._check_names_are_bound()

    @staticmethod
    def parse(text: str) -> Signature:
        """The signature that `text` spells, or a ValueError that says what is wrong with it, and where."""
        if not isinstance(text, str):
            raise TypeError(f"a signature is a string such as 'f32[n, m], f32[m] -> f32[n]', not {type(text).__name__}")
        if len(text) > MAX_LENGTH:
            raise ValueError(f"bad signature: it is longer than {MAX_LENGTH} characters")
        return _Parser(text).signature()

    @property
    def names(self) -> tuple[Symbol, ...]:
        return tuple(self._bindings)

    def __str__(self) -> str:
        arguments = ", ".join(map(str, self.arguments))
        if self.results is None:
            return arguments
        return f"{arguments} -> {', '.join(map(str, self.results)) or '()'}".lstrip()

    def __repr__(self) -> str:
        return f"Signature.parse({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Signature.parse, (str(self),)

    def relate(self, shapes: Sequence[Shape | None]) -> tuple[dict[Symbol, Size], list[Condition]]:
        """Each name in terms of the given shapes, and the conditions, divisors first, under which those shapes fit.

        The count and the ranks must be right already. A Python scalar's shape is None.
        """
        given = self._at_places(shapes)
        bindings = {name: size.substitute(given) for name, size in self._bindings.items()}
        known = given | bindings
        conditions = (Condition(rule.condition.size.substitute(known), rule.condition.relation) for rule in self._rules)
        return bindings, [condition for condition in dict.fromkeys(conditions) if not _evident(condition)]

    def expected_results(self, bindings: Mapping[Symbol, Size]) -> list[tuple[np.dtype, tuple[Size | None, ...]]]:
        """The dtype and shape of each declared result, with None for `?`. A scalar counts as rank 0."""
        return [
            (result.dtype, tuple(None if size is None else size.substitute(bindings) for size in result.shape))
            for result in self.results or ()
        ]

    def check_kinds(self, names: Sequence[str], arguments: Sequence[Any]) -> None:
        """Raises TypeError for a wrong count, kind, dtype or rank. It looks at no size unless one is wrong."""
        if len(arguments) != len(self.arguments):
            raise TypeError(f"the signature '{self}' declares {len(self.arguments)} arguments, not {len(arguments)}")
        names = [*names, *(f"argument {i}" for i in range(len(names), len(arguments)))]
        for name, declared, value in zip(names, self.arguments, arguments):
            if not _has_kind(value, declared):
                raise TypeError(f"{name} is {describe(value)}, but the signature declares {_spelled_out(declared)}")

    def check_arguments(self, names: Sequence[str], arguments: Sequence[Any]) -> None:
        """As `check_kinds`, and raises ValueError for a wrong size."""
        self.check_kinds(names, arguments)
        names = [*names, *(f"argument {i}" for i in range(len(names), len(arguments)))]
        values = self._evaluate(arguments)
        failed = [rule for rule in self._rules if not rule.condition.holds(values)]
        if failed:
            # While a name has no value, what other rules say about it is noise.
            raise self._size_error(min(failed, key=lambda rule: not rule.binds), names, values)

    def check_results(self, arguments: Sequence[Any], returned: Any) -> None:
        """As `check_arguments`, for what a call with good `arguments` returned. Numbers count as rank-0 arrays."""
        if self.results is None:
            return
        results = () if returned is None else returned if isinstance(returned, tuple | list) else (returned,)
        if len(results) != len(self.results):
            raise TypeError(f"the signature '{self}' declares {len(self.results)} results, not {len(results)}")
        values = self._evaluate(arguments)
        for position, (declared, result) in enumerate(zip(self.results, results)):
            value = np.asarray(result) if isinstance(result, int | float | complex) else result
            name = "the result" if len(results) == 1 else f"result {position}"
            problem = f"{name} is {describe(value)}, but the signature declares {declared}"
            if not _has_kind(value, Declared(declared.dtype, declared.axes)):
                raise TypeError(problem)
            for size, axis in zip(value.shape, declared.axes):
                if axis and size != axis.size.evaluate(values):
                    raise ValueError(f"{problem}, where {axis.values_text(values)}" if axis.names else problem)

    def _at_places(self, shapes: Sequence[Any]) -> dict[Symbol, Any]:
        return {symbol: shapes[position][axis] for (position, axis), symbol in self._places.items()}

    def _evaluate(self, arguments: Sequence[Any]) -> dict[Symbol, int]:
        given = self._at_places([getattr(value, "shape", None) for value in arguments])
        return given | {name: size.evaluate(given) for name, size in self._bindings.items()}

    def _size_error(self, rule: _Rule, names: Sequence[str], values: Mapping[Symbol, int]) -> ValueError:
        def spell(place: Place) -> str:
            return f"{names[place[0]]}.shape[{place[1]}]"

        expression = rule.expression
        sources = (f"{name} = {values[name]} (from {spell(self._binders[name][0])})" for name in expression.names)
        where = f", where {', '.join(sources)}" if expression.names else ""
        if rule.place is None:
            return ZeroDivisorError(f"the signature '{self}' divides by {expression.text}, which is zero{where}")
        declared = self.arguments[rule.place[0]]
        found = f"{spell(rule.place)} is {values[self._places[rule.place]]}, but its type {declared} needs"
        if rule.binds:
            name = next(iter(expression.size.symbols))
            return ValueError(f"{found} {expression.text} for some integer {name} >= 0")
        value = f" = {expression.size.evaluate(values)}" if expression.names else ""
        return ValueError(f"{found} {expression.text}{value}{where}")

    def _check_names_are_bound(self) -> None:
        for declared in (*self.arguments, *(self.results or ())):
            for name in (name for axis in declared.axes if axis for name in axis.names if name not in self._bindings):
                raise ValueError(
                    f"bad signature '{self}': no argument binds {name} in {declared}. Let it stand alone or as in "
                    f"4 * {name} + 1 in some argument, or write ? for a size that the arguments' shapes do not fix."
                )


def _choose_binders(axes: Mapping[Place, Expression]) -> dict[Symbol, tuple[Place, int, int]]:
    """For each name, the place that binds it, with the slope and offset of the size there."""
    binders: dict[Symbol, tuple[Place, int, int]] = {}
    for place, axis in sorted(axes.items(), key=lambda item: item[1].size.symbol is None):
        match [(monomial, c) for monomial, c in axis.size.terms.items() if monomial]:
            case [((Symbol() as name,), slope)]:
                binders.setdefault(name, (place, slope, axis.size.terms.get((), 0)))
    return binders


def _evident(condition: Condition) -> bool:
    if condition.size.value is not None:
        return condition.holds({})
    return condition.relation == ">=" and nonnegative(condition.size)


def _has_kind(value: Any, declared: Declared) -> bool:
    if isinstance(value, np.ndarray | np.generic):  # First, because np.float64 is a subclass of float.
        dtype = value.dtype if value.dtype.isnative else value.dtype.newbyteorder()
        return not declared.scalar and dtype == declared.dtype and value.ndim == len(declared.axes)
    return (
        declared.scalar is not None
        and isinstance(value, declared.scalar)
        and (isinstance(value, bool) == (declared.scalar is bool))
    )


def _spelled_out(declared: Declared) -> str:
    if declared.scalar:
        return f"a Python {declared}"
    return str(declared) if declared.axes else f"{declared}, a 0-d array or a scalar such as np.{declared.dtype}(1)"


def describe(value: Any) -> str:
    """The type of a real value, as a signature would write it: `f32[2, 3]`, or else `a Python list`."""
    if isinstance(value, np.ndarray | np.generic):
        return f"{NAMES.get(value.dtype, value.dtype)}[{', '.join(map(str, value.shape))}]"
    return "None" if value is None else f"a Python {type(value).__name__}"


def _count_atoms(size: Size) -> int:
    atoms = [atom for monomial in size.terms for atom in monomial]
    return len(atoms) + sum(_count_atoms(inner) for atom in atoms if isinstance(atom, Term) for inner in atom.operands)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(_TOKEN.finditer(text))
        self.at = 0
        self.nesting = 0
        self.names: dict[str, Symbol] = {}
        # Size arithmetic cancels `n * m // m`, so only the parser sees every divisor.
        self.divisors: list[Expression] = []

    @property
    def token(self) -> str:
        return self.tokens[self.at].group() if self.at < len(self.tokens) else ""

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        at = self.at if at is None else at
        column = self.tokens[at].start() if at < len(self.tokens) else len(self.text)
        start = max(0, column - 70)
        excerpt = "".join(c if c.isprintable() else " " for c in self.text[start : column + 40])
        raise ValueError(f"bad signature: {problem}\n  {excerpt}\n  {' ' * (column - start)}^")

    def expected(self, what: str) -> NoReturn:
        self.fail(f"expected {what}, found {repr(self.token[:40]) if self.token else 'the end'}")

    def take(self, token: str) -> bool:
        found = self.token == token
        self.at += found
        return found

    def signature(self) -> Signature:
        arguments, results = self.types(), None
        if self.take("->"):
            if not self.token:
                self.expected("a result type, or () for none")
            results = () if self.take("None") else self.types()
        if self.token:
            self.expected("',', '->' or the end" if results is None else "',' or the end")
        return Signature(arguments, results, self.divisors)

    def listed(self, item: Callable[[], Any], closer: str) -> tuple[Any, ...]:
        items = []
        while self.token not in (closer, ""):
            items.append(item())
            if not self.take(","):
                break
        if closer != "->" and not self.take(closer):
            self.expected(f"',' or '{closer}'")
        return tuple(items)

    def types(self) -> tuple[Declared, ...]:
        return self.listed(self.type, ")" if self.take("(") else "->")

    def type(self) -> Declared:
        name = self.token
        if name not in DTYPES and name not in SCALARS:
            self.expected(f"a type ({', '.join(DTYPES)}, int or float)")
        self.at += 1
        if name in DTYPES and self.take("["):
            return Declared(DTYPES[name], self.listed(self.axis, "]"))
        if name not in SCALARS:
            self.expected(f"sizes, as in {name}[n], or {name}[] for rank 0")
        scalar, dtype = SCALARS[name]
        if self.token == "[":
            self.fail(f"{name} is a Python scalar and has no sizes; an array is written as {NAMES[dtype]}[n]")
        return Declared(dtype, scalar=scalar)

    def axis(self) -> Expression | None:
        if self.take("?"):
            return None
        start = self.at
        size = self.sum()
        if size.value is not None and size.value < 0:
            self.fail("a size cannot be negative; write ? for any size", start)
        return self.expression(size, start)

    def expression(self, size: Size, start: int) -> Expression:
        tokens = self.tokens[start : self.at]
        names = dict.fromkeys(self.names[token.group()] for token in tokens if token.group() in self.names)
        return Expression(size, " ".join(self.text[tokens[0].start() : tokens[-1].end()].split()), tuple(names))

    def sum(self) -> Size:
        return self.chain(_SUMS, lambda: self.chain(_PRODUCTS, self.factor))

    def chain(self, operators: Mapping[str, Callable[[Size, Size], Size]], operand: Callable[[], Size]) -> Size:
        size = operand()
        while (sign := self.token) in operators:
            self.at = start = self.at + 1
            right = operand()
            if sign in ("//", "%"):
                if right == 0:
                    self.fail("this divisor is always zero", start)
                self.divisors.append(self.expression(right, start))
            size = operators[sign](size, right)
            if _count_atoms(size) > MAX_ATOMS:
                self.fail("this size is too complicated", start)
            if any(abs(c) >= 2**63 for c in size.terms.values()):
                self.fail("this size does not fit in 64 bits", start)
        return size

    def factor(self) -> Size:
        token = self.token
        if token in ("(", "-", "+"):
            self.at += 1
            self.nesting += 1
            if self.nesting > MAX_NESTING:
                self.fail("this size is nested too deeply")
            size = self.sum() if token == "(" else self.factor()
            if token == "(" and not self.take(")"):
                self.expected("')'")
            self.nesting -= 1
            return -size if token == "-" else size
        if token.isascii() and token.isdigit():
            if len(token) > 19 or int(token) >= 2**63:
                self.fail("this size does not fit in 64 bits")
            size = Size.of(int(token))
        elif token.isidentifier() and not keyword.iskeyword(token):
            size = self.names.setdefault(token, Symbol(token)).size
        else:
            self.expected("a size: a name, an integer, or an expression of them in + - * // %")
        self.at += 1
        return size
