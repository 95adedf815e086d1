"""Traced Python numbers. Among themselves they follow Python's rules, and beside arrays NumPy's for weak scalars."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.facts import Condition, at_least, equal
from ..graph.nodes import NO_VALUE, Check, Constant, Map, Node
from ..graph.sizes import Size, larger, neg, product
from ..graph.types import BOOL, DTYPES, F64, I64, U64
from .array import Array, Operand, as_result, fresh
from .context import current, raising
from .elements import element
from .primitives import apply, cast, literal
from .registry import HANDLERS
from .trees import Traced, template

DEFAULT_DTYPES: dict[type, np.dtype] = {bool: BOOL, int: I64, float: F64, complex: DTYPES["c128"]}
KINDS = list(DEFAULT_DTYPES)
SMALL = 2**48  # No array has as many elements, and no loop makes as many trips.
NARROW = 2**52  # What a guard makes of a larger limit. A double holds such an int exactly.
ROOMY = 2**60  # A counter's limit. Small steps could not take it from here to an overflow in years.
FULL = 2**63


def _binary(operation: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], ...]:
    """The forward and reflected methods."""

    def forward(self: Number, other: Any) -> Any:
        return HANDLERS["arithmetic"](operation, self, other)

    def reflected(self: Number, other: Any) -> Any:
        return HANDLERS["arithmetic"](operation, other, self)

    return forward, reflected


class Number(Operand):
    """A `bool`, `int`, `float` or `complex`, held as a size, a condition on sizes, or an immutable rank-0 node.

    An int's node is an i64, or a u64 where the int is known not to be negative and may need all 64 bits.
    """

    __slots__ = ("held", "is_huge", "kind", "limit", "overflowed", "recipe", "size", "uses")

    def __init__(
        self, kind: type, held: Size | Condition | Node, limit: int = FULL, recipe: Callable[[], Any] | None = None
    ) -> None:
        self.kind, self.held = kind, held
        self.limit = limit  # A bound on an int's magnitude.
        self.recipe = recipe  # If the arguments fix the value, this guards them and returns it.
        self.size: Size | None = None  # What a node equals, for the prover and for indices.
        self.overflowed: Array | None = None  # Whether the node has just the low 64 bits, which is enough for a mask.
        self.is_huge = False  # Whether that is to be expected on this call, so that other uses need the recipe.
        self.uses: set[Any] = set()  # The dtypes it was converted to, and `operator` if Python's arithmetic took it.

    @property
    def is_unsigned(self) -> bool:
        return isinstance(self.held, Node) and self.held.dtype == U64

    def bits(self) -> Array:
        """What is held, as a NumPy scalar."""
        trace, held = current(), self.held
        if isinstance(held, Condition):
            return as_result(fresh(trace.condition_node(held)))
        return as_result(fresh(trace.size_node(held) if isinstance(held, Size) else held))

    def exact(self) -> Array:
        """The bits, checked to be the whole value."""
        if self.overflowed is not None:
            refuse_overflow(self.overflowed)
        return self.bits()

    def array(self) -> Array:
        """The value as a NumPy scalar of its default dtype."""
        self.uses.add(DEFAULT_DTYPES[self.kind])
        if not self.is_unsigned:
            return self.exact()
        signed = as_result(cast(self.exact(), I64))
        refuse_overflow(signed < 0)
        return signed

    @property
    def is_static(self) -> bool:
        if isinstance(self.held, Node):
            return self.recipe is not None
        return current().facts.is_static(self.held if isinstance(self.held, Size) else self.held.size)

    def pin(self) -> Any:
        """The Python value on this call, under guards that keep it so."""
        if isinstance(self.held, Size):
            return current().pin(self.held)
        if isinstance(self.held, Condition):
            return current().decide(self.held)
        if self.recipe is None:
            raise current().not_constant(f"This code needs a plain Python {self.kind.__name__}", self.held)
        return self.recipe()

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return self.kind

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.kind, name):
            raise AttributeError(f"'{self.kind.__name__}' object has no attribute '{name}'")
        match name:
            case "real" | "imag" if self.kind is complex:
                return derived(getattr(self.array(), name), operator.attrgetter(name), self)
            case "real":
                return +self
            case "imag":
                return self.kind().imag
            case "conjugate" if self.kind is complex:
                return lambda: derived(self.array().conjugate(), complex.conjugate, self)
            case "conjugate":
                return lambda: +self
            case "is_integer":
                return lambda: self % 1 == 0
        return getattr(self.pin(), name)

    def __bool__(self) -> bool:
        answer = truth(self)
        return bool(answer.pin() if type(answer) is Number else answer)

    def __index__(self) -> int:
        return operator.index(self.pin() if self.kind in (bool, int) else self.kind())

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def __complex__(self) -> complex:
        return complex(self.pin())

    def __hash__(self) -> int:
        # einops caches by shape, and would keep this number beyond its trace. It skips the cache if that cannot hash.
        if str(dict.get(sys._getframe(1).f_globals, "__name__")).startswith("einops."):
            raise TypeError("unhashable type: a traced size")
        return hash(self.pin())

    def __repr__(self) -> str:
        return repr(self.pin())

    def __format__(self, specification: str) -> str:
        return format(self.pin(), specification)

    def __neg__(self) -> Any:
        return 0 - self if self.kind in (bool, int) else derived(-self.array(), operator.neg, self)

    def __pos__(self) -> Any:
        return self + 0 if self.kind is bool else self

    def __invert__(self) -> Any:
        return self ^ -1

    def __abs__(self) -> Any:
        if isinstance(self.held, Size) and self.limit < FULL:
            return of_size(larger(self.held, -self.held), self.limit)
        if self.kind in (bool, int):
            return self * (1 - 2 * (self < 0))
        return derived(abs(self.array()), abs, self)

    __add__, __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv)
    __mod__, __rmod__ = _binary(operator.mod)
    __pow__, __rpow__ = _binary(operator.pow)
    __and__, __rand__ = _binary(operator.and_)
    __or__, __ror__ = _binary(operator.or_)
    __xor__, __rxor__ = _binary(operator.xor)
    __lshift__, __rlshift__ = _binary(operator.lshift)
    __rshift__, __rrshift__ = _binary(operator.rshift)
    __lt__, __gt__ = _binary(operator.lt)
    __le__, __ge__ = _binary(operator.le)
    __eq__, __ne__ = _binary(operator.eq)[0], _binary(operator.ne)[0]

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self


def kind_of(value: Any) -> type | None:
    """`bool`, `int`, `float` or `complex` for a Python number, traced or not. None for NumPy's and all else."""
    return value.kind if type(value) is Number else type(value) if type(value) in DEFAULT_DTYPES else None


def of_size(size: Size, limit: int = SMALL) -> Any:
    """The size as the user's code sees it: a plain int if it is constant."""
    size = current().facts.simplify(size)
    return Number(int, size, limit) if size.value is None else size.value


def of_condition(condition: Condition) -> Any:
    answer = current().facts.prove(condition)
    return Number(bool, condition) if answer is None else answer


def evident_bounds(node: Node) -> tuple[int | None, int | None]:
    """The least and the greatest value that an integer node can have, by the way it was made."""
    match node:
        case Map(op="cast", operands=(narrow,)) if np.can_cast(narrow.dtype, node.dtype):
            return evident_bounds(narrow)
        case Map(op="bitwise_and", operands=(_, Constant() as mask)) if 0 <= mask.value <= SMALL:
            return 0, int(mask.value)
        case Map(op="remainder", operands=(_, Constant() as modulus)) if 0 < modulus.value <= SMALL:
            return 0, int(modulus.value) - 1
    if node.dtype == BOOL:
        return 0, 1
    bounds = np.iinfo(node.dtype)
    return (bounds.min, bounds.max) if bounds.bits < 64 else (None, None)


def python_number(scalar: Array, recipe: Callable[[], Any] | None = None) -> Any:
    """`scalar.item()`, for a rank-0 array."""
    kind = {"b": bool, "i": int, "u": int, "f": float, "c": complex}[scalar.dtype.kind]
    node = cast(scalar, U64 if scalar.dtype == U64 else DEFAULT_DTYPES[kind]).snapshot()
    if isinstance(node, Constant):
        return node.value.item()
    if (size := element(node)) is not None:
        return of_condition(at_least(size, 1)) if kind is bool else of_size(size, FULL)
    high = evident_bounds(node)[1] if kind is int else None
    return Number(kind, node, FULL if high is None else high + 1, recipe)


def pinned(value: Any) -> Any:
    return value.pin() if type(value) is Number else value


def unless_huge(value: Any) -> Any:
    """The value, pinned if it is an int that the arguments fix and that 64 bits may not hold."""
    return value.pin() if type(value) is Number and value.is_huge else value


def recipe_for(function: Callable[..., Any], *operands: Any) -> Callable[[], Any] | None:
    is_static = all(x.is_static if type(x) is Number else not issubclass(type(x), Traced) for x in operands)
    return (lambda: function(*map(pinned, operands))) if is_static else None


def derived(result: Array, function: Callable[..., Any], *operands: Any) -> Any:
    """The Python number in `result`, which is `function(*operands)`."""
    return python_number(result, recipe_for(function, *operands))


def run_time_form(value: Any) -> tuple[tuple[Node, ...], Callable[..., Any]]:
    """The nodes that a nest of containers holds, and a function that rebuilds it from their arrays at run time."""
    holes, rebuild = template(value, lambda leaf: issubclass(type(leaf), Traced))
    operands = tuple((hole.exact() if type(hole) is Number else hole).read() for hole in holes)
    unwrappers = list(map(_unwrapper, holes))
    return operands, lambda *arrays: rebuild([unwrap(array) for unwrap, array in zip(unwrappers, arrays)])


def _unwrapper(hole: Any) -> Callable[[Any], Any]:
    if type(hole) is Number:
        hole.uses.add(operator)
        return np.ndarray.item
    return operator.itemgetter(()) if hole.is_scalar else lambda array: array


def check(ok: Any, fail: Callable[..., Any], *arguments: Any) -> None:
    """Unless the rank-0 `ok` is true at run time, calls `fail` on the arguments' values then. See `raising`."""
    ok, trace = truth(ok), current()
    if type(ok) is Number and isinstance(ok.held, Condition) and (answer := trace.facts.decide(ok.held)) is not None:
        ok = answer
    if ok is True:
        return
    operands, rebuild = run_time_form(arguments)
    condition = trace.constant(False, BOOL) if ok is False else ok.array().read()
    node = Check(NO_VALUE, (condition, *operands), raising(lambda *arrays: fail(*rebuild(*arrays))))
    trace.remember(("check", condition), lambda: trace.add(node))


def _outgrown() -> TraceError:
    return TraceError(
        "A Python int outgrew its compiled type: ints have 64 bits. Mask it with `&` or `% 2**k` before its next "
        "use, or compute with a float or a NumPy integer."
    )


def refuse_overflow(overflowed: Array) -> None:
    """Python has no exception for this, so a `try` around it is no obstacle. The error names the operation's line."""
    trace = current()

    def add() -> None:
        ok = apply("invert", overflowed).read()
        tries, trace.tries = trace.tries, 0
        trace.add(Check(NO_VALUE, (ok,), raising(_outgrown))).origin = overflowed.read().origin
        trace.tries = tries

    trace.remember(("overflow", overflowed.read()), add)


def truth(value: Any) -> Any:
    """`bool(value)`, as a plain or a traced bool."""
    if type(value) is Number:
        return value if value.kind is bool else value != 0
    if type(value) is not Array:
        return bool(value)
    size = product(value.dims)
    current().require(equal(size, 1), lambda count: bool(np.zeros(min(count, 2))), size)
    return python_number(cast(value[(0,) * value.ndim] if value.ndim else value, BOOL))


def require_in_range(number: Number, dtype: np.dtype, fail: Callable[[int], Any]) -> None:
    """Checks that an integer dtype holds the int."""
    bounds = np.iinfo(dtype)
    if bounds.min > -number.limit and not number.is_unsigned:
        check(number >= bounds.min, fail, number)
    if bounds.max < (2**64 - 1 if number.is_unsigned else min(number.limit, FULL - 1)):
        check(number <= bounds.max, fail, number)


def weak_cast(value: Any, dtype: np.dtype) -> Array:
    """A Python number in a dtype of its own kind or a higher one. An int must fit, as NumPy insists."""
    value = unless_huge(value)
    if type(value) is not Number:
        with np.errstate(all="ignore"):
            return literal(value, dtype)
    uses = value.uses | {dtype}
    if value.kind is int and dtype.kind in "iu":
        require_in_range(value, dtype, lambda number: np.array(number, dtype))
    value.uses = uses
    through = F64 if value.kind is int and dtype.kind in "fc" else dtype
    return cast(cast(value.exact(), through), dtype)


def int_size(value: Any) -> Size | None:
    """A Python int or bool as a size, if it is held as one."""
    if type(value) is not Number:
        return Size.of(value) if abs(value) < 2**62 else None
    if isinstance(value.held, Condition):
        size = value.held.size
        differs = neg(size) + neg(-size)
        return {">=": 1 - neg(size), "!=": differs, "==": 1 - differs}[value.held.relation]
    return current().facts.simplify(value.held) if isinstance(value.held, Size) else None


def size_of(value: Any) -> Size:
    """A Python int or bool as a size. That is right only where it fits an i64, as `Number.array` checks."""
    if type(value) is not Number:
        return Size.of(value)
    if not isinstance(value.held, Node):
        return int_size(value) or Size.of(0)
    if value.size is not None:
        return current().facts.simplify(value.size)
    node = cast(value.bits(), I64).read()
    return current().bind(node, "value", *evident_bounds(node))


def limit_of(value: Any, enough: int = ROOMY) -> int:
    """A bound on the magnitude of an int or a bool. If it is more than `enough`, a guard may lower it."""
    if type(value) is not Number:
        return abs(value)
    if value.kind is bool:
        return 1
    size = value.held if isinstance(value.held, Size) else value.size
    if value.limit <= enough or size is None or value.overflowed is not None:
        return value.limit
    is_narrow = current().facts.decide(Condition(size * (2**62 // NARROW), "fits"))
    return min(value.limit, NARROW) if is_narrow else value.limit


def check_domain(result: Array, function: Callable[..., Any], *operands: Any) -> None:
    """Python raises where NumPy makes a NaN or an infinity out of ordinary numbers."""
    arrays = [x.array() if type(x) is Number else x for x in operands]
    had_nan: Any = np.False_
    all_finite: Any = np.True_
    for x in arrays:
        had_nan, all_finite = had_nan | np.isnan(x), all_finite & np.isfinite(x)
    check(np.isfinite(result) | had_nan | (np.isinf(result) & ~all_finite), function, *operands)
