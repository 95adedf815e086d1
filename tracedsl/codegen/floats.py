"""What code on f32 and f64 values is built from: their bits, rounding, and the C library for rare lanes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from .builder import Builder, Operand, Value


@dataclass(frozen=True, slots=True)
class Format:
    integer: str  # The element of the same width.
    width: int
    fraction: int  # Stored bits of the significand.
    bias: int

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def sign_bit(self) -> int:
        return 1 << (self.width - 1)


FORMATS = {"float": Format("i32", 32, 23, 127), "double": Format("i64", 64, 52, 1023)}


def to_bits(x: Value) -> Value:
    return x.builder.convert("bitcast", x, FORMATS[x.element].integer)


def from_bits(bits: Value) -> Value:
    return bits.builder.convert("bitcast", bits, "float" if bits.element == "i32" else "double")


def like(x: Value, number: float) -> Value:
    """A constant of the same type as `x`."""
    return x.builder.constant(x.element, number, x.lanes)


def absolute(x: Value) -> Value:
    return x.builder.intrinsic("fabs", x)


def copysign(magnitude: Operand, sign: Value) -> Value:
    return sign.builder.intrinsic("copysign", magnitude, sign)


def is_nan(x: Value) -> Value:
    return x.builder.compare("uno", x, x)


def at_most(x: Value, limit: Operand) -> Value:
    """The smaller of the two, and `x` if either is NaN. One instruction on x86."""
    return x.builder.select(x > limit, limit, x)


def at_least(x: Value, limit: Operand) -> Value:
    """The larger of the two, and `x` if either is NaN. One instruction on x86."""
    return x.builder.select(x < limit, limit, x)


def rounded(direction: str, x: Value) -> Value:
    """`floor`, `ceil`, `trunc` or `rint`."""
    builder = x.builder
    if "round" in builder.target.features:
        return builder.intrinsic(direction, x)
    size, whole = absolute(x), 2.0 ** FORMATS[x.element].fraction
    nearest = builder.select(size < whole, size + whole - whole, size)
    if direction == "trunc":
        nearest -= builder.select(nearest > size, like(x, 1), 0)
    elif direction != "rint":
        nearest = copysign(nearest, x)
        if direction == "floor":
            return nearest - builder.select(nearest > x, like(x, 1), 0)
        nearest += builder.select(nearest < x, like(x, 1), 0)
    return copysign(nearest, x)


def except_where(
    rare: Value, function: str, result: Value, *operands: Value, instead: Callable[..., Value] | None = None
) -> Value:
    """`result`, but in the lanes marked `rare` the C library's `function` of the operands.

    `instead` emits a replacement for that function, on single f64 values.
    """
    builder, element, lanes = result.builder, result.element, result.lanes

    def spilled(value: Value) -> Value:
        address = builder.slot(element, lanes)
        builder.line(f"store {builder.coerce(value, element, lanes)}, {address}, align 4")
        return address

    def recompute(inner: Builder, count: Value, results: Value, *addresses: Value) -> None:
        with inner.count(0, count) as lane, inner.when(is_nan(inner.load(element, results, lane))):
            # Always the double function: Windows exports only some of the float ones.
            arguments = [inner.convert("fpext", inner.load(element, address, lane), "double") for address in addresses]
            value = instead(*arguments) if instead else inner.call(function, "double", *arguments)
            inner.store(inner.convert("fptrunc", value, element), results, lane)

    def emit() -> Value:
        final = builder.variable(element, result, lanes)
        with builder.when(builder.any(rare), rarely=True):
            # The lanes to recompute travel as NaNs, which saves passing a mask.
            results = spilled(builder.select(rare, math.nan, result))
            parameters = ["i64", "ptr", *["ptr"] * len(operands)]
            helper = builder.helper(f"rare.{function}.{element}", "void", parameters, recompute)
            builder.call(helper, "void", lanes, results, *map(spilled, operands))
            final.set(builder.effect(element, lanes, f"load {result.type}, {results}, align 4"))
        return final.get()

    return builder.once(function, [rare, result, *operands], emit)
