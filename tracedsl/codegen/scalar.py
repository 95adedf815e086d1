"""Takes a scalar op and its operands, and emits the instructions that give NumPy's result in every lane.

No op traps or yields poison, whatever a lane holds, so any of them may be hoisted or run on inactive lanes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from . import division, floats
from .builder import BITS, Builder, Value, element_of, mangled, type_of
from .casts import cast
from .division import floored_divmod, known_integer, truncated_divmod
from .math import FUNCTIONS

Emit = Callable[..., Value]


@dataclass(frozen=True, slots=True)
class Emitters:
    """How to emit an op for each kind of operand. A bool counts as unsigned."""

    floating: Emit | None = None
    signed: Emit | None = None
    unsigned: Emit | None = None


def emit_op(builder: Builder, name: str, operands: Sequence[Value], dtype: np.dtype, result: np.dtype) -> Value:
    """The op on operands of `dtype`. An operand of one lane stands for every lane; the result has the most lanes."""
    if name == "cast":
        value = cast(operands[0], dtype, result)
    elif name == "bitcast":
        value = builder.convert("bitcast", operands[0], element_of(result))
    else:
        row = EMITTERS[name]
        emit = row.floating if dtype.kind == "f" else row.signed if dtype.kind == "i" else row.unsigned
        assert emit is not None, (name, dtype)
        value = emit(*operands)
    return builder.coerce(value, element_of(result), max(operand.lanes for operand in operands))


def _always(emit: Emit) -> Emitters:
    return Emitters(emit, emit, emit)


def _intrinsic(name: str) -> Emit:
    return lambda *operands: operands[0].builder.intrinsic(name, *operands)


def _compare(predicate: str) -> Emit:
    return lambda a, b: a.builder.compare(predicate, a, b)


def _extremum(name: str, bound: Emit, a: Value, b: Value) -> Value:
    """NaN if either is. `a` may be an accumulator, so only the bound itself waits for it."""
    if not a.builder.target.is_x86:
        return a.builder.intrinsic(name, a, b)
    if a.constant is not None:
        a, b = b, a
    if b.constant is not None and not np.isnan(b.constant):
        return bound(a, b)
    return a.builder.select(floats.is_nan(b), b, bound(a, b))


def _ignoring_nan(bound: Emit, a: Value, b: Value) -> Value:
    return a.builder.select(floats.is_nan(a), b, bound(a, b))


def _shift_out(instruction: str, a: Value, count: Value) -> Value:
    """A shift that brings in zeros. A negative count is taken as a huge one."""
    builder, width, known = a.builder, BITS[a.element], known_integer(count, signed=False)
    if known is not None:
        return builder.binary(instruction, a, count) if known < width else floats.like(a, 0)
    return builder.select(builder.compare("ult", count, width), builder.binary(instruction, a, count), 0)


def _shift_right_signed(a: Value, count: Value) -> Value:
    most, known = BITS[a.element] - 1, known_integer(count, signed=False)
    return a >> (a.builder.intrinsic("umin", count, most) if known is None else min(known, most))


def _overflows(operation: str, a: Value, b: Value) -> Value:
    builder, limit = a.builder, 1 << (BITS[a.element] - 1)
    a, b = builder.alike(*((b, a) if a.constant is not None and operation != "ssub" else (a, b)))
    if operation == "smul" and (b.constant or 0) > 0:
        # A range test leaves LLVM free to multiply by shifts and additions.
        return (a > (limit - 1) // b.constant) | (a < -(limit // b.constant))
    name = f"llvm.{operation}.with.overflow.{mangled(a.element, a.lanes)}"
    pair = builder.call(name, f"{{{a.type}, {type_of('i1', a.lanes)}}}", a, b, pure=True)
    return builder.pure("i1", a.lanes, f"extractvalue {pair}, 1", pair)


def _from_end(index: Value, length: Value) -> Value:
    builder = index.builder

    def wrapped() -> Value:
        return builder.select(index < 0, index + length, index)

    if max(index.lanes, length.lanes) > 1:
        return wrapped()

    def emit() -> Value:
        # The bounds check that follows has the same test, so an ordinary index costs one branch for both.
        result = builder.variable(index.element, index)
        with builder.when(builder.compare("uge", index, builder.intrinsic("smax", length, 0)), rarely=True):
            result.set(wrapped())
        return result.get()

    return builder.once("from_end", [index, length], emit)


def _integer_power(base: Value, exponent: Value) -> Value:
    """By repeated squaring. The exponent is read as unsigned, so that the loop ends for a negative one too."""
    builder, known = base.builder, known_integer(exponent, signed=False)
    if known == 0:
        return floats.like(base, 1)
    if known is not None:
        power = base
        for bit in f"{known:b}"[1:]:
            power = power * power * base if bit == "1" else power * power
        return power

    def emit() -> Value:
        product = builder.variable(base.element, 1, max(base.lanes, exponent.lanes))
        square = builder.variable(base.element, base, base.lanes)
        remaining = builder.variable(base.element, exponent, exponent.lanes)
        with builder.forever() as done:
            so_far, factor, bits = product.get(), square.get(), remaining.get()
            product.set(builder.select((bits & 1).differs(0), so_far * factor, so_far))
            bits = builder.binary("lshr", bits, 1)
            builder.jump_if(~builder.any(bits.differs(0)), done)
            square.set(factor * factor)
            remaining.set(bits)
        return product.get()

    return builder.once("power", [base, exponent], emit)


_COMMON_POWERS: dict[float, Emit] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
    1: lambda x: x,
    0.5: _intrinsic("sqrt"),
    -1: lambda x: floats.like(x, 1) / x,
}


def _power_by_scalar(base: Value, exponent: Value) -> Value:
    """The exponent is the same on every trip, so the branches cost next to nothing."""
    builder = base.builder

    def emit() -> Value:
        result = builder.variable(base.element, base, max(base.lanes, exponent.lanes))
        with builder.when(builder.any(reduce(operator.and_, map(exponent.differs, _COMMON_POWERS)))):
            result.set(FUNCTIONS["power"](base, exponent))
        for value, shortcut in _COMMON_POWERS.items():
            with builder.when(builder.any(exponent.equals(value))):
                result.set(builder.select(exponent.equals(value), shortcut(base), result.get()))
        return result.get()

    return builder.once("power_by_scalar", [base, exponent], emit)


EMITTERS = {
    **{name: Emitters(emit) for name, emit in FUNCTIONS.items()},
    "where": _always(lambda condition, a, b: condition.builder.select(condition, a, b)),
    "add": _always(operator.add),
    "subtract": _always(operator.sub),
    "multiply": _always(operator.mul),
    "divide": Emitters(operator.truediv),
    "floor_divide": Emitters(
        floating=division.float_floor_divide,
        signed=lambda a, b: floored_divmod(a, b)[0],
        unsigned=lambda a, b: truncated_divmod(a, b, signed=False)[0],
    ),
    "remainder": Emitters(
        floating=division.float_remainder,
        signed=lambda a, b: floored_divmod(a, b)[1],
        unsigned=lambda a, b: truncated_divmod(a, b, signed=False)[1],
    ),
    "fmod": Emitters(
        floating=division.float_fmod,
        signed=lambda a, b: truncated_divmod(a, b, signed=True)[1],
        unsigned=lambda a, b: truncated_divmod(a, b, signed=False)[1],
    ),
    "power": Emitters(FUNCTIONS["power"], _integer_power, _integer_power),
    "power_by_scalar": Emitters(_power_by_scalar),
    "negative": _always(operator.neg),
    "absolute": Emitters(floats.absolute, division.integer_absolute, lambda x: x),
    "maximum": Emitters(partial(_extremum, "maximum", floats.at_least), _intrinsic("smax"), _intrinsic("umax")),
    "minimum": Emitters(partial(_extremum, "minimum", floats.at_most), _intrinsic("smin"), _intrinsic("umin")),
    "fmax": Emitters(partial(_ignoring_nan, floats.at_least)),
    "fmin": Emitters(partial(_ignoring_nan, floats.at_most)),
    "copysign": Emitters(floats.copysign),
    "signbit": Emitters(lambda x: floats.to_bits(x) < 0),
    **{name: Emitters(partial(floats.rounded, name)) for name in ("floor", "ceil", "trunc", "rint")},
    "less": Emitters(operator.lt, operator.lt, _compare("ult")),
    "less_equal": Emitters(operator.le, operator.le, _compare("ule")),
    "equal": _always(Value.equals),
    "not_equal": _always(Value.differs),
    "bitwise_and": _always(operator.and_),
    "bitwise_or": _always(operator.or_),
    "bitwise_xor": _always(operator.xor),
    "invert": _always(operator.invert),
    "left_shift": _always(partial(_shift_out, "shl")),
    "right_shift": Emitters(signed=_shift_right_signed, unsigned=partial(_shift_out, "lshr")),
    "bitwise_count": Emitters(
        signed=lambda x: x.builder.intrinsic("ctpop", division.integer_absolute(x)), unsigned=_intrinsic("ctpop")
    ),
    "add_overflows": Emitters(signed=partial(_overflows, "sadd")),
    "subtract_overflows": Emitters(signed=partial(_overflows, "ssub")),
    "multiply_overflows": Emitters(signed=partial(_overflows, "smul")),
    "from_end": Emitters(signed=_from_end),
    "sqrt": Emitters(_intrinsic("sqrt")),
}
