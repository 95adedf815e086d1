"""Converts values between dtypes as `astype` does. An f16 is held as its bits."""

from __future__ import annotations

import numpy as np

from .builder import BITS, Value, element_of
from .floats import absolute, from_bits, to_bits

_F32 = np.dtype(np.float32)


def cast(x: Value, source: np.dtype, result: np.dtype) -> Value:
    builder, element = x.builder, element_of(result)
    if source == result:
        return x
    if result.kind == "b":
        return (x & 0x7FFF if source == np.float16 else x).differs(0)
    if source == np.float16:
        return cast(_from_half(x), _F32, result)
    if result == np.float16:
        # An integer that f32 would round is already infinite in f16.
        return _to_half(_rounded_to_odd(x) if source == np.float64 else cast(x, source, _F32))
    if source.kind == "f":
        if result.kind == "f":
            return builder.convert("fpext" if element == "double" else "fptrunc", x, element)
        return _to_integer(x, result)
    if result.kind == "f":
        return builder.convert("sitofp" if source.kind == "i" else "uitofp", x, element)
    return resized(x, element, signed=source.kind == "i")


def resized(x: Value, element: str, signed: bool) -> Value:
    """An integer at another width."""
    return x.builder.convert("trunc" if BITS[element] < BITS[x.element] else "sext" if signed else "zext", x, element)


def _to_integer(x: Value, result: np.dtype) -> Value:
    """A negative number wraps around in an unsigned dtype, as it does in NumPy on x86."""
    builder, element = x.builder, element_of(result)
    whole = builder.convert("fptosi", x, element if result.itemsize >= 4 else "i32")
    if result.kind == "u" and result.itemsize >= 4:
        whole = builder.select(x < 0, whole, builder.convert("fptoui", x, element))
    return builder.convert("trunc", builder.pure(whole.element, x.lanes, f"freeze {whole}", whole), element)


def _rounded_to_odd(x: Value) -> Value:
    """An f64 as an f32 whose last bit records whether bits were lost, so that rounding it again does no harm."""
    bits, lost = to_bits(x), (1 << 29) - 1
    return x.builder.convert("fptrunc", from_bits((bits | ((bits & lost) + lost)) & ~lost), "float")


def _from_half(half: Value) -> Value:
    builder = half.builder
    if "half" in builder.target.features:
        return builder.convert("fpext", builder.convert("bitcast", half, "half"), "float")
    bits = builder.convert("sext", half, "i32")
    size = bits & 0x7FFF
    normal = (size << 13) + builder.select(size >= 0x7C00, builder.constant("i32", (255 - 31) << 23), (127 - 15) << 23)
    subnormal = to_bits(builder.convert("sitofp", size, "float") * 2.0**-24)
    return from_bits(builder.select(size < 0x400, subnormal, normal) | (bits & (1 << 31)))


def _to_half(x: Value) -> Value:
    builder = x.builder
    if "half" in builder.target.features:
        return builder.convert("bitcast", builder.convert("fptrunc", x, "half"), "i16")
    size = absolute(x)
    bits = to_bits(size)
    # Just under half a unit, and the rest of the half if the last kept bit is odd: ties go to even.
    normal = (bits + (0xFFF - ((127 - 15) << 23)) + ((bits >> 13) & 1)) >> 13
    # The spacing of f32 above 0.5 is that of f16's subnormals, so this addition does the rounding.
    subnormal = to_bits(size + 0.5) - 0x3F000000
    half = builder.select(size < 2.0**-14, subnormal, builder.select(size < 65536.0, normal, 0x7C00))
    half = builder.select(bits > 0x7F800000, 0x7E00, half)
    return builder.convert("trunc", half | ((to_bits(x) >> 16) & 0x8000), "i16")
