"""sin, cos and tan of one f64 of 2**20 or more, reduced in integer arithmetic as Payne and Hanek do.

The C library's own reduction will not do: glibc's is many ULP off where the angle is nearest a multiple of pi / 2.
"""

from __future__ import annotations

from ..builder import Value
from ..floats import to_bits
from .parts import PI

# floor(2**(_TOP_EXPONENT + 192) / (2 pi)), where the exponent is a multiple of 8 and above that of any f64's last bit.
_TOP_EXPONENT = 976
_TURNS_PER_RADIAN = int(
    "28be60db9391054a7f09d5f47d4d377036d8a5664f10e4107f9458eaf7aef1586dc91b8e909374b801924bba827464873f87"
    "7ac72c4a69cfba208d7d4baed1213a671c09ad17df904e64758e60d4ce7d272117e2ef7e4a0ec7fe25fff7816603fbcbc462"
    "d6829b47db4d9fb3c9f2c26dd3d18fd9a797fa8b5d49eeb1faf97c5ecf41ce7de294a4ba9afed7ec47e357421580",
    16,
)


def _turns(x: Value) -> Value:
    """The fraction of x / (2 pi), in 128 bits."""
    builder, bits = x.builder, to_bits(x)
    builder.module.declarations["turns"] = f"@turns = private constant i1216 {_TURNS_PER_RADIAN}"
    exponent = ((bits >> 52) & 0x7FF) - 1075
    whole = ((bits & ((1 << 52) - 1)) | (1 << 52)) << (exponent & 7)
    # Digits above this window contribute whole turns, and those below it too little to matter.
    address = builder.offset(Value(builder, "@turns", "ptr"), "i8", (_TOP_EXPONENT >> 3) - (exponent >> 3))
    window = builder.effect("i192", 1, f"load i192, {address}, align 1")
    return _upper_product(builder.select(bits < 0, -whole, whole), window)


def _upper_product(a: Value, b: Value) -> Value:
    """Bits 64 to 191 of the signed product."""
    builder = a.builder
    product = builder.convert("sext", a, "i192") * builder.convert("sext", b, "i192")
    return builder.convert("trunc", builder.pure("i192", 1, f"lshr {product}, 64", product), "i128")


def _reduced(x: Value, turns: Value, parts: int) -> tuple[Value, Value]:
    """The angle less the nearest multiple of a turn over 2**parts, and whether that multiple is odd."""
    builder = x.builder
    odd = ((turns << (parts - 1)) + (1 << 126)) < 0
    angle = _upper_product(builder.constant("i64", round(PI * 2**61)), turns << parts)
    # The low half is read as signed, so that the halves do not cancel.
    halves = (builder.convert("trunc", half, "i64") for half in ((angle + (1 << 63)) >> 64, angle))
    high, low = (builder.convert("sitofp", half, "double") for half in halves)
    # The last term is NaN if x is not finite.
    return (high + low * 2.0**-64) * 2.0 ** (-60 - parts) + x * 0, odd


def _sine(x: Value, turns: Value) -> Value:
    r, odd = _reduced(x, turns, 1)
    return x.builder.call("sin", "double", x.builder.select(odd, -r, r))


def sin(x: Value) -> Value:
    return _sine(x, _turns(x))


def cos(x: Value) -> Value:
    return _sine(x, _turns(x) + (1 << 126))


def tan(x: Value) -> Value:
    r, odd = _reduced(x, _turns(x), 2)
    tangent = x.builder.call("tan", "double", r)
    return x.builder.select(odd, -1 / tangent, tangent)
