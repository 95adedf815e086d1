"""AVX-512 instructions that LLVM has no portable name for.

They work at any lane count, so that a result does not depend on how wide the loop around it is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..builder import BITS, Value, type_of


def available(x: Value) -> bool:
    return "avx512" in x.builder.target.features


def _by_register(emit: Callable[..., Value], *operands: Value) -> Value:
    """Calls `emit` on operands that fill exactly one register."""
    builder, lanes, full = operands[0].builder, operands[0].lanes, 512 // BITS[operands[0].element]
    if lanes == full:
        return emit(*operands)
    if lanes > full:
        halves = (range(lanes // 2), range(lanes // 2, lanes))
        low, high = (_by_register(emit, *(builder.shuffle(x, x, half) for x in operands)) for half in halves)
        return builder.shuffle(low, high, range(lanes))
    repeated = [lane % lanes for lane in range(full)]
    wide = emit(
        *(builder.coerce(x, x.element, full) if lanes == 1 else builder.shuffle(x, x, repeated) for x in operands)
    )
    return builder.shuffle(wide, wide, range(lanes))


def _instruction(name: str, operands: Sequence[Value], *immediates: int) -> Value:
    builder = operands[0].builder

    def emit(*registers: Value) -> Value:
        first = registers[0]
        options = [builder.constant("i32", immediate) for immediate in immediates]
        every_lane, usual_rounding = builder.constant(f"i{first.lanes}", -1), builder.constant("i32", 4)
        function = f"llvm.x86.avx512.mask.{name}.{'ps' if first.element == 'float' else 'pd'}.512"
        return builder.call(function, first.type, *registers, *options, first, every_lane, usual_rounding, pure=True)

    return _by_register(emit, *builder.alike(*operands))


def scaled(x: Value, exponent: Value) -> Value:
    """x * 2**exponent, rounded once."""
    return _instruction("scalef", [x, exponent])


def limited(x: Value, limit: float) -> Value:
    """`x` held within ±limit. NaN becomes the limit too."""
    return _instruction("range", x.builder.alike(x, limit), 0b0010)


def exponent(x: Value) -> Value:
    """floor(log2(|x|)), also for zero, subnormals and infinity."""
    return _instruction("getexp", [x])


def significand(x: Value) -> Value:
    """`x` scaled by a power of two into [0.75, 1.5). It is 1 for zero and infinity, and NaN below zero."""
    return _instruction("getmant", [x], 0b1111)


def lookup(table: Sequence[float], index: Value) -> Value:
    """One of 16 floats as wide as the index, by its low four bits."""
    builder = index.builder

    def emit(register: Value) -> Value:
        if index.element == "i32":
            name, arguments = "permvar.sf", [builder.vector("float", table), register]
        else:
            name = "vpermi2var.pd"
            arguments = [builder.vector("double", table[:8]), register, builder.vector("double", table[8:])]
        returns = type_of(arguments[0].element, register.lanes)
        return builder.call(f"llvm.x86.avx512.{name}.512", returns, *arguments, pure=True)

    return _by_register(emit, index)
