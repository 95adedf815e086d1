"""Python's operators on traced numbers.

Ints are computed as sizes where they provably fit 64 bits, and otherwise modulo 2**64 with a flag for overflow. A
mask needs no more than that, and any other use checks the flag.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph.facts import Condition, at_least, equal
from ..graph.sizes import Size
from ..graph.types import BOOL, F64, I64, U64
from .array import Array, as_result
from .branches import choose
from .calls import Expected, call
from .context import current
from .invariants import note_implications
from .number import (
    DEFAULT_DTYPES,
    FULL,
    KINDS,
    NARROW,
    ROOMY,
    SMALL,
    Number,
    check,
    check_domain,
    derived,
    int_size,
    kind_of,
    limit_of,
    of_condition,
    of_size,
    pinned,
    recipe_for,
    refuse_overflow,
    size_of,
    unless_huge,
    weak_cast,
)
from .primitives import apply, cast, constant, literal

_CONDITIONS: dict[Any, Callable[[Size, Size], Condition]] = {
    operator.lt: lambda a, b: at_least(b, a + 1),
    operator.le: lambda a, b: at_least(b, a),
    operator.eq: equal,
    operator.ne: lambda a, b: equal(a, b).negated(),
}
_OVERFLOWS = {operator.add: "add_overflows", operator.sub: "subtract_overflows", operator.mul: "multiply_overflows"}
_QUOTIENTS = (operator.floordiv, operator.mod)
_BITWISE = (operator.and_, operator.or_, operator.xor)
_SAFE = 2**62  # Sizes below this can be added and compared.
_SMALL_STEP = 256
_MOST_PARTS = 24  # A size is a tree, which a chain of operations would double with each.


def arithmetic(operation: Any, a: Any, b: Any) -> Any:
    """`operation(a, b)`, where one operand at least is a `Number`."""
    first, second = kind_of(a), kind_of(b)
    if first is None or second is None:
        if any(type(x) is not Array and isinstance(x, np.generic | np.ndarray) for x in (a, b)):
            return operation(*(x if kind_of(x) else as_result(constant(np.asarray(x))) for x in (a, b)))
        return NotImplemented
    operation(first(1), second(1))  # Raises Python's TypeError, as for `1.0 & 1`.
    kind = max(first, second, key=KINDS.index)
    for operand in (x for x in (a, b) if type(x) is Number):
        operand.uses.add(DEFAULT_DTYPES[kind] if operation in _CONDITIONS else operator)
    if operation in (operator.truediv, *_QUOTIENTS):
        if type(b) is not Number:
            operation(first(1), b and second(1))
        check(b != 0, operation, first(1), second(0))
    if kind is bool and operation in _BITWISE:
        return derived(operation(weak_cast(a, BOOL), weak_cast(b, BOOL)), operation, a, b)
    if kind in (bool, int):
        return _on_ints(operation, a, b)
    if operation in _CONDITIONS and {first, second} == {int, float}:
        return _compare_int_with_float(operation, a, b)
    return _on_floats(operation, a, b, DEFAULT_DTYPES[kind])


def _on_floats(operation: Any, a: Any, b: Any, dtype: np.dtype) -> Any:
    x, y = as_result(weak_cast(a, dtype)), as_result(weak_cast(b, dtype))
    # NumPy's shortcuts for powers differ from C's `pow`, which Python calls, in all but the square.
    is_plain_power = operation is operator.pow and dtype == F64 and not (type(b) is int and b == 2)
    result = apply("power", x, y) if is_plain_power else operation(x, y)
    if operation is operator.pow:
        check_domain(result, operation, a, b)
    return derived(result, operation, a, b)


def _unless_rounded(operation: Any, a: Any, b: Any, kind: type) -> Any:
    """Python works on the exact ints. Doubles serve while they hold them, and beyond that Python itself is called."""
    a, b = unless_huge(a), unless_huge(b)
    quick = _on_floats(operation, a, b, F64)
    wide = [x for x in (a, b) if kind_of(x) is int and not _fits_a_double(x)]
    if not wide:
        return quick
    if type(quick) is not Number:
        return operation(pinned(a), pinned(b))
    is_exact = functools.reduce(operator.and_, (abs(x * 1.0) <= float(NARROW) for x in wide))
    if current().tries:  # No call may stand inside `try`, so there such ints are refused.
        refuse_overflow(~as_result(weak_cast(is_exact, BOOL)))
        return quick
    if type(is_exact) is Number:
        is_exact.recipe = None  # Guarding on it would pin the ints.
    result = choose(is_exact, lambda: quick, lambda: call(operation, (a, b), {}, Expected.like(kind())))
    return derived(result.bits(), operation, a, b)


def _fits_a_double(number: Any) -> bool:
    if type(number) is not Number:
        return bool(float(number) == number)
    return not number.is_unsigned and limit_of(number, NARROW) <= NARROW


def _compare_int_with_float(operation: Any, a: Any, b: Any) -> Any:
    # Rounding keeps the order, so it can mislead only where it makes the two equal.
    if any(type(x) is float and not NARROW < abs(x) < np.inf for x in (a, b)):
        return _on_floats(operation, a, b, F64)
    return _unless_rounded(operation, a, b, bool)


def _is_power_of_two(value: Any) -> bool:
    return type(value) is int and value > 0 and value.bit_count() == 1


def _on_ints(operation: Any, a: Any, b: Any) -> Any:
    if operation is operator.truediv:
        return _on_floats(operation, a, b, F64) if _is_power_of_two(b) else _unless_rounded(operation, a, b, float)
    if operation is operator.pow:
        return _power(a, b)
    if (result := _on_sizes(operation, a, b)) is not None:
        return result
    if operation is operator.mod and _is_power_of_two(b) and b <= 2**64:
        return a & (b - 1)
    if operation in (*_OVERFLOWS, *_BITWISE, operator.lshift):
        return _modular(operation, a, b)
    if operation is operator.mod and type(a) is Number and a.overflowed is not None and _is_static_power_of_two(b):
        return a & (b - 1)
    if any(type(x) is Number and x.is_huge for x in (a, b)):
        return operation(unless_huge(a), unless_huge(b))
    return _compare(operation, a, b) if operation in _CONDITIONS else _divide(operation, a, b)


def _is_static_power_of_two(value: Any) -> bool:
    """A modulus from a global or an argument is pinned if that turns an overflow into a mask."""
    size = _static_size(value)
    return size is not None and _is_power_of_two(current().facts.example(size)) and bool(pinned(value))


def _static_size(value: Any) -> Size | None:
    size = int_size(value)
    return size if size is not None and current().facts.is_static(size) else None


def _result_limit(operation: Any, a: Any, b: Any, enough: int = FULL) -> int:
    """A bound on the result's magnitude. Operands whose own exceeds `enough` may be narrowed by guards."""
    x, y = limit_of(a, enough), limit_of(b, enough)
    match operation:
        case operator.mul:
            return x * y
        case operator.floordiv:
            return -(-x // y) if type(b) is int else x
        case operator.mod:
            return y
        case operator.rshift:
            return -(-x >> b) if type(b) is int else x
        case operator.lshift:
            return x << min(y, 64)
        case operator.and_ | operator.or_ | operator.xor:
            return 1 << max(x, y).bit_length()
    is_counting = max(x, y) <= ROOMY and min(x, y) <= _SMALL_STEP
    return min(x + y, ROOMY) if is_counting else x + y


def _is_simple(size: Size) -> bool:
    return len(size.terms) + sum(1 for _ in itertools.islice(size.walk(), _MOST_PARTS)) <= _MOST_PARTS


def _on_sizes(operation: Any, a: Any, b: Any) -> Any:
    """The result as a size or a condition, or None if it must be computed from nodes."""
    x, y, facts = int_size(a), int_size(b), current().facts
    if x is None or y is None:
        return None
    if operation in (operator.lshift, operator.rshift) and y.value is not None and 0 <= y.value < 62:
        return a * (1 << y.value) if operation is operator.lshift else a // (1 << y.value)
    if operation in _CONDITIONS:
        condition = _CONDITIONS[operation](x, y)
        is_safe = _result_limit(operator.sub, a, b) < _SAFE or condition.size in (x, y) or equal(0, y) == condition
        return of_condition(condition) if is_safe or facts.decide(Condition(condition.size, "fits")) else None
    if operation not in (*_OVERFLOWS, *_QUOTIENTS) or not _is_simple(size := operation(x, y)):
        return None
    limit = _result_limit(operation, a, b)
    is_safe = limit_of(a, FULL) < FULL if operation in _QUOTIENTS else limit < _SAFE
    if is_safe or facts.decide(Condition(size, "fits")):
        return of_size(size, limit if is_safe else min(limit, _SAFE))
    return None


def _is_unsigned(value: Any) -> bool:
    return value.is_unsigned if type(value) is Number else FULL <= value < 2**64


def _has_size(value: Any) -> bool:
    """Whether the prover can be told about the int."""
    return not value.is_unsigned and value.overflowed is None if type(value) is Number else abs(value) <= SMALL


def _is_natural(value: Any) -> bool:
    """Whether the int is sure to be exact and not negative."""
    if type(value) is not Number:
        return 0 <= value < 2**64
    if not _has_size(value):
        return value.overflowed is None
    size, facts = size_of(value), current().facts
    return bool(facts.decide(at_least(size, 0))) if facts.is_static(size) else facts.nonnegative(size)


def _either(*flags: Array | None) -> Array | None:
    given = [flag for flag in flags if flag is not None]
    return functools.reduce(operator.or_, given) if given else None


def _low_bits(value: Any, dtype: np.dtype) -> tuple[Any, Array | None]:
    """The int modulo 2**64 as an i64 or a u64, and a flag for whether that is not all of it."""
    if type(value) is not Number:
        bits = np.uint64(value % 2**64).astype(dtype)
        return as_result(literal(bits, dtype)), None if int(bits) == value else as_result(literal(True, BOOL))
    keeps_value = value.is_unsigned == (dtype == U64) or (dtype == U64 and _is_natural(value))
    top_bit = None if keeps_value else as_result(cast(value.bits(), I64)) < 0
    return as_result(cast(value.bits(), dtype)), _either(value.overflowed, top_bit)


def _new_int(bits: Array, overflowed: Array | None, limit: int, operation: Any, a: Any, b: Any) -> Number:
    result = Number(int, bits.read(), min(limit, FULL), recipe_for(operation, a, b))
    result.overflowed = overflowed
    is_exact_size = operation in _OVERFLOWS or (operation in _QUOTIENTS and limit_of(a, FULL) < _SAFE)
    if is_exact_size and _has_size(a) and _has_size(b) and (operation in _OVERFLOWS or type(b) is int):
        size = operation(size_of(a), size_of(b))
        result.size = size if _is_simple(size) else None
    return result


def _modular(operation: Any, a: Any, b: Any) -> Any:
    """The operations whose low 64 bits depend on those of their operands alone."""
    if operation is operator.and_ and (masks := [x for x in (b, a) if _is_natural(x)]):
        return _masked(a, b, min(masks, key=lambda mask: (_is_unsigned(mask), limit_of(mask, FULL))))
    has_negative = any(type(x) is int and x < 0 for x in (a, b))
    dtype = U64 if operation in _BITWISE and (_is_unsigned(a) or _is_unsigned(b)) and not has_negative else I64
    x, first_lost = _low_bits(a, dtype)
    y, second_lost = _low_bits(b, dtype) if operation is not operator.lshift else (_shift_count(b), None)
    bits, limit = operation(x, y), _result_limit(operation, a, b, ROOMY)
    overflowed = _either(first_lost, second_lost)
    if limit > _SAFE and operation in _OVERFLOWS:
        overflowed = _either(overflowed, as_result(apply(_OVERFLOWS[operation], x, y)))
    elif limit > _SAFE and operation is operator.lshift:
        overflowed = _either(overflowed, bits >> y != x)
    result = _new_int(bits, overflowed, limit if overflowed is None else FULL, operation, a, b)
    result.is_huge = overflowed is not None and result.recipe is not None and _outgrows(operation, a, b)
    return result


def _masked(a: Any, b: Any, mask: Any) -> Number:
    dtype = U64 if _is_unsigned(mask) else I64
    bits = _low_bits(a, dtype)[0] & _low_bits(b, dtype)[0]
    result = _new_int(bits, None, limit_of(mask, FULL), operator.and_, a, b)
    if dtype == I64:
        result.size = current().bind(bits.read(), "masked", 0, size_of(mask) if _has_size(mask) else None)
    return result


def _outgrows(operation: Any, a: Any, b: Any) -> bool:
    """Whether ints that the arguments fix give a result near or beyond 64 bits on this call."""
    if any(x.is_huge if type(x) is Number else abs(x) >= _SAFE for x in (a, b)):
        return True
    x, y, facts = _static_size(a), _static_size(b), current().facts
    if x is None or y is None:
        return False
    if operation in _OVERFLOWS:
        return True  # Or it would have been computed as a size.
    if operation in _BITWISE:
        return False
    width = max(abs(facts.example(x)), 1).bit_length()
    most = 62 - width if operation is operator.lshift else 62 // width
    bounds = at_least(most, y), at_least(2**width - 1, x), at_least(x, 1 - 2**width)
    return width > 61 or not all(map(facts.decide, bounds))


def _shift_count(count: Any) -> Any:
    check(count >= 0, operator.lshift, 1, -1)
    return as_result(weak_cast(min(count, 64) if type(count) is int else count, I64))


def _exact(value: Any, dtype: np.dtype) -> Any:
    bits, lost = _low_bits(value, dtype)
    if lost is not None:
        refuse_overflow(lost)
    return bits


def _divide(operation: Any, a: Any, b: Any) -> Any:
    """`//`, `%` and `>>`."""
    if any(type(x) is int and not -FULL <= x < FULL for x in (a, b)) and recipe_for(operation, a, b):
        return operation(pinned(a), pinned(b))
    dtype = U64 if _is_unsigned(a) or _is_unsigned(b) else I64
    x = _exact(a, dtype)
    y = as_result(cast(_shift_count(b), dtype)) if operation is operator.rshift else _exact(b, dtype)
    bits, limit = operation(x, y), _result_limit(operation, a, b)
    if dtype == I64:
        may_overflow = operation is operator.floordiv and limit_of(a, FULL) == FULL and not _is_natural(b)
        return _new_int(bits, (x == -FULL) & (y == -1) if may_overflow else None, limit, operation, a, b)
    if operation is operator.mod:
        is_signed = not _is_unsigned(b)
    else:
        is_signed, limit = type(b) is int and operation(2**64, b) <= FULL, 2 * limit
    return _new_int(cast(bits, I64) if is_signed else bits, None, limit if is_signed else FULL, operation, a, b)


def _compare(operation: Any, a: Any, b: Any) -> Any:
    x, y = (as_result(value.exact()) if type(value) is Number else +value for value in (a, b))
    x, y = (as_result(cast(z, I64)) if type(z) is Array and z.dtype == BOOL else z for z in (x, y))
    is_plain = all(not _is_unsigned(z) and (type(z) is Number or abs(z) <= SMALL) for z in (a, b))
    condition = _CONDITIONS[operation](size_of(a), size_of(b)) if is_plain else None
    if condition is not None and (answer := current().facts.prove(condition)) is not None:
        return answer
    # It stays a node, because as a size it would be a difference, which may overflow.
    result = Number(bool, operation(x, y).read(), recipe=recipe_for(operation, a, b))
    if condition is not None:
        note_implications(result, [condition.negated()], [condition])
    return result


def _power(a: Any, b: Any) -> Any:
    if type(b) is int and 0 <= b <= 8:
        return functools.reduce(operator.mul, [+a] * b) if b else 1
    if (type(b) is not Number or b.is_static) and b < 0:
        return arithmetic(operator.pow, a * 1.0, b)
    if type(a) is int and a == 2 and _is_natural(b):
        return 1 << b
    if recipe_for(operator.pow, a, b) and _outgrows(operator.pow, a, b):
        return pinned(a) ** pinned(b)
    x, y = as_result(weak_cast(a, I64)), as_result(weak_cast(b, I64))
    check((y >= 0) & (abs(cast(x, F64)) ** cast(y, F64) < float(_SAFE)), operator.pow, a, b)
    return derived(apply("power", x, y), operator.pow, a, b)
