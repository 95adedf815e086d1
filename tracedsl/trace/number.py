"""Traced Python numbers. Among themselves they follow Python's rules, and beside arrays NumPy's for weak scalars."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph.facts import Condition, at_least, equal
from ..graph.nodes import NO_VALUE, Check, Constant, Node
from ..graph.sizes import Size, larger, neg, product
from ..graph.types import BOOL, DTYPES, F64, I64
from .array import Array, Operand, as_result, fresh
from .context import current, raising
from .elements import element
from .primitives import apply, cast, constant, literal
from .trees import Traced, template

DEFAULT_DTYPES: dict[type, np.dtype] = {bool: BOOL, int: I64, float: F64, complex: DTYPES["c128"]}
KINDS = list(DEFAULT_DTYPES)
SMALL = 2**48  # No array has as many elements, and no loop makes as many trips.


def _binary(operation: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], ...]:
    return (lambda a, b: arithmetic(operation, a, b)), (lambda a, b: arithmetic(operation, b, a))


class Number(Operand):
    """A `bool`, `int`, `float` or `complex`, held as a size, a condition on sizes, or an immutable rank-0 node.

    `limit` bounds an int's magnitude. `recipe`, if the arguments fix the value, guards them and returns it.
    """

    __slots__ = ("held", "kind", "limit", "recipe")

    def __init__(
        self, kind: type, held: Size | Condition | Node, limit: int = 2**63, recipe: Callable[[], Any] | None = None
    ) -> None:
        self.kind, self.held, self.limit, self.recipe = kind, held, limit, recipe

    def array(self) -> Array:
        """The value as a NumPy scalar of its default dtype."""
        trace, held = current(), self.held
        if isinstance(held, Condition):
            return as_result(fresh(trace.condition_node(held)))
        return as_result(fresh(trace.size_node(held) if isinstance(held, Size) else held))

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
        if name in ("real", "imag"):
            return python_number(getattr(self.array(), name)) if self.kind is complex else +self * (name == "real")
        if name.startswith("_") or not hasattr(self.kind, name):
            raise AttributeError(f"'{self.kind.__name__}' object has no attribute '{name}'")
        if name == "is_integer":
            return lambda: self % 1 == 0
        return (lambda: python_number(np.conj(self))) if name == "conjugate" else getattr(self.pin(), name)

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
        if isinstance(self.held, Size) and self.limit < 2**63:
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


def python_number(scalar: Array, recipe: Callable[[], Any] | None = None) -> Any:
    """`scalar.item()`, for a rank-0 array."""
    kind = {"b": bool, "i": int, "u": int, "f": float, "c": complex}[scalar.dtype.kind]
    if scalar.dtype == DTYPES["u64"]:
        check(scalar < 2**63, int, scalar)
    node = cast(scalar, DEFAULT_DTYPES[kind]).snapshot()
    if isinstance(node, Constant):
        return node.value.item()
    if (size := element(node)) is not None:
        return of_condition(at_least(size, 1)) if kind is bool else of_size(size, 2**63)
    return Number(kind, node, 2 ** min(8 * scalar.dtype.itemsize, 63), recipe)


def pinned(value: Any) -> Any:
    return value.pin() if type(value) is Number else value


def derived(result: Array, function: Callable[..., Any], *operands: Any) -> Any:
    """The Python number in `result`, which is `function(*operands)`."""
    static = all(not issubclass(type(x), Traced) or (type(x) is Number and x.is_static) for x in operands)
    return python_number(result, (lambda: function(*map(pinned, operands))) if static else None)


def run_time_form(value: Any) -> tuple[tuple[Node, ...], Callable[..., Any]]:
    """The nodes that a nest of containers holds, and a function that rebuilds it from their arrays at run time."""
    holes, rebuild = template(value, lambda leaf: issubclass(type(leaf), Traced))
    picks = [
        np.ndarray.item if type(hole) is Number else operator.itemgetter(()) if hole.is_scalar else None
        for hole in holes
    ]
    operands = tuple((hole.array() if type(hole) is Number else hole).read() for hole in holes)
    return operands, lambda *arrays: rebuild([pick(x) if pick else x for pick, x in zip(picks, arrays)])


def check(ok: Any, fail: Callable[..., Any], *arguments: Any) -> None:
    """Unless the rank-0 `ok` is true at run time, calls `fail` on the arguments' values then. See `raising`."""
    ok, trace = truth(ok), current()
    if type(ok) is Number and isinstance(ok.held, Condition):
        ok = answer if (answer := trace.facts.decide(ok.held)) is not None else ok
    if ok is True:
        return
    operands, rebuild = run_time_form(arguments)
    condition = trace.constant(False, BOOL) if ok is False else ok.array().read()
    node = Check(NO_VALUE, (condition, *operands), raising(lambda *arrays: fail(*rebuild(*arrays))))
    trace.remember(("check", condition), lambda: trace.add(node))


def truth(value: Any) -> Any:
    """`bool(value)`, as a plain or a traced bool."""
    if type(value) is Number:
        return value if value.kind is bool else value != 0
    if type(value) is not Array:
        return bool(value)
    size = product(value.dims)
    current().require(equal(size, 1), lambda count: bool(np.zeros(min(count, 2))), size)
    return python_number(cast(value[(0,) * value.ndim] if value.ndim else value, BOOL))


def weak_cast(value: Any, dtype: np.dtype) -> Array:
    """A Python number in a dtype of its own kind or a higher one. An int must fit, as NumPy insists."""
    if type(value) is not Number:
        with np.errstate(all="ignore"):
            return literal(value, dtype)
    if value.kind is int and dtype.kind in "iu":
        bounds = np.iinfo(dtype)
        if bounds.min > -value.limit:
            check(value >= bounds.min, lambda number: np.array(number, dtype), value)
        if bounds.max < 2**63 - 1:
            check(value <= bounds.max, lambda number: np.array(number, dtype), value)
    through = F64 if value.kind is int and dtype.kind in "fc" else dtype
    return cast(cast(value.array(), through), dtype)


def int_size(value: Any) -> Size | None:
    """A Python int or bool as a size, if it is held as one."""
    if type(value) is not Number:
        return Size.of(value) if abs(value) < 2**62 else None
    if isinstance(value.held, Condition):
        size = value.held.size
        differs = neg(size) + neg(-size)
        return {">=": 1 - neg(size), "!=": differs, "==": 1 - differs}[value.held.relation]
    return current().facts.simplify(value.held) if isinstance(value.held, Size) else None


def _limit(value: Any) -> int:
    return abs(value) if type(value) is not Number else 1 if value.kind is bool else value.limit


_CONDITIONS: dict[Any, Callable[[Size, Size], Condition]] = {
    operator.lt: lambda a, b: at_least(b, a + 1),
    operator.le: lambda a, b: at_least(b, a),
    operator.eq: equal,
    operator.ne: lambda a, b: equal(a, b).negated(),
}
_OVERFLOWS = {operator.add: "add_overflows", operator.sub: "subtract_overflows", operator.mul: "multiply_overflows"}
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)


def _on_sizes(operation: Any, a: Any, b: Any) -> Any:
    """The result as a size or a condition, or None if it must be computed from nodes."""
    x, y, facts = int_size(a), int_size(b), current().facts
    if x is None or y is None:
        return None
    if operation in (operator.lshift, operator.rshift) and y.value in range(62):
        return a * (1 << b) if operation is operator.lshift else a // (1 << b)
    if operation in (operator.floordiv, operator.mod) and _limit(a) < 2**63:
        return of_size(operation(x, y), _limit(a) if operation is operator.floordiv else _limit(b))
    if operation in _CONDITIONS:
        condition = _CONDITIONS[operation](x, y)
        size, limit = condition.size, _limit(a) + _limit(b)
    elif operation in _OVERFLOWS:
        size, limit = operation(x, y), _limit(a) * _limit(b) if operation is operator.mul else _limit(a) + _limit(b)
    elif operation in (operator.floordiv, operator.mod):
        size, limit = operation(x, y), 2**63
    else:
        return None
    if limit >= 2**62 and not (operation in _CONDITIONS and 0 in (x, y) and operation is not operator.lt):
        fits = facts.decide(Condition(size, "fits"))
        if not fits:
            return operation(pinned(a), pinned(b)) if fits is False and operation not in _CONDITIONS else None
    return of_condition(condition) if operation in _CONDITIONS else of_size(size, min(limit, 2**62))


def _on_ints(operation: Any, a: Any, b: Any) -> Any:
    if operation is operator.pow:
        if type(b) is int and 0 <= b <= 8:
            return math.prod([a] * b) if b else 1
        if type(b) is int or (b.is_static and not b >= 0):
            return arithmetic(operation, a * 1.0, b) if b < 0 else _power(a, b)
        return _power(a, b)
    if (result := _on_sizes(operation, a, b)) is not None:
        return result
    if max(_limit(a), _limit(b)) >= 2**63 and any(type(x) is int and not -(2**63) <= x < 2**63 for x in (a, b)):
        if operation not in _CONDITIONS:
            return operation(pinned(a), pinned(b))
        return operation(*(0 if type(x) is Number else x for x in (a, b)))
    x, y = weak_cast(a, I64), weak_cast(b, I64)
    result, limit = operation(x, y), 2**63
    if operation in _OVERFLOWS:
        limit = _limit(a) * _limit(b) if operation is operator.mul else _limit(a) + _limit(b)
        if limit >= 2**63:
            check(apply("invert", apply(_OVERFLOWS[operation], x, y)), operation, a, b)
    elif operation in (operator.lshift, operator.rshift):
        check(y >= 0 if operation is operator.rshift else (y >= 0) & (result >> y == x), operation, a, b)
    elif operation is operator.floordiv and not (type(b) is int and b > 0):
        check((x != -(2**63)) | (y != -1), operation, a, b)
    elif operation is operator.mod or (operation is operator.and_ and type(b) is int and b >= 0):
        limit = _limit(b)
    number = derived(result, operation, a, b)
    if type(number) is Number:
        number.limit = min(limit, 2**63)
    return number


def _power(a: Any, b: Any) -> Any:
    if all(type(x) is not Number or x.is_static for x in (a, b)) and abs(pinned(a) ** pinned(b)) >= 2**62:
        return pinned(a) ** pinned(b)
    x, y = weak_cast(a, I64), weak_cast(b, I64)
    check((y >= 0) & (abs(cast(x, F64)) ** cast(y, F64) < 2.0**62), operator.pow, a, b)
    return derived(apply("power", x, y), operator.pow, a, b)


def check_domain(result: Array, function: Callable[..., Any], *operands: Any) -> None:
    """Python raises where NumPy makes a NaN or an infinity out of ordinary numbers."""
    arrays = [x.array() if type(x) is Number else x for x in operands]
    had_nan, all_finite = np.False_, np.True_
    for x in arrays:
        had_nan, all_finite = had_nan | np.isnan(x), all_finite & np.isfinite(x)
    check(np.isfinite(result) | had_nan | (np.isinf(result) & ~all_finite), function, *operands)


def arithmetic(operation: Any, a: Any, b: Any) -> Any:
    kinds = kind_of(a), kind_of(b)
    if kinds[0] is None or kinds[1] is None:
        if any(type(x) is not Array and isinstance(x, np.generic | np.ndarray) for x in (a, b)):
            return operation(*(x if kind_of(x) else _numpy_operand(x) for x in (a, b)))
        return NotImplemented
    kind = max(kinds[0], kinds[1], key=KINDS.index)
    if operation not in _CONDITIONS:
        operation(kinds[0](1), kinds[1](1))  # Raises Python's TypeError, as for `1.0 & 1`.
    elif kind is complex and operation in (operator.lt, operator.le):
        raise TypeError("complex numbers have no order")
    if operation in _DIVISIONS:
        if type(b) is not Number and b == 0:
            operation(kinds[0](1), b)
        check(b != 0, operation, kinds[0](1), kinds[1](0))
    if kind is bool and operation in (operator.and_, operator.or_, operator.xor):
        return derived(operation(weak_cast(a, BOOL), weak_cast(b, BOOL)), operation, a, b)
    if kind in (bool, int) and operation is not operator.truediv:
        return _on_ints(operation, a, b)
    dtype = DEFAULT_DTYPES[complex if kind is complex else float]
    x, y = as_result(weak_cast(a, dtype)), as_result(weak_cast(b, dtype))
    # NumPy's shortcuts for powers differ from C's `pow`, which Python calls, in all but the square.
    plain_power = operation is operator.pow and kind is not complex and not (type(b) is int and b == 2)
    result = apply("power", x, y) if plain_power else operation(x, y)
    if operation is operator.pow:
        check_domain(result, operation, a, b)
    return derived(result, operation, a, b)


def _numpy_operand(value: np.generic | np.ndarray) -> Array:
    return as_result(constant(np.asarray(value)))
