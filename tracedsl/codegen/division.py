"""NumPy's `floor_divide`, `remainder` and `fmod`, bit for bit, without a trap or a division for each lane."""

from __future__ import annotations

from .builder import BITS, Value
from .casts import resized
from .floats import FORMATS, absolute, copysign, except_where, from_bits, like, rounded, to_bits

# Integers. Each function returns the quotient and the remainder; LLVM drops the one that is not used.


def known_integer(value: Value, signed: bool) -> int | None:
    """The constant in every lane, if there is one, read with the given signedness."""
    if value.constant is None:
        return None
    modulus = 1 << BITS[value.element]
    lowest = -modulus // 2 if signed else 0
    return (int(value.constant) - lowest) % modulus + lowest


def integer_absolute(x: Value) -> Value:
    return x.builder.select(x < 0, -x, x)


def floored_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Signed division that rounds down."""
    builder, divisor = a.builder, known_integer(b, signed=True)
    if divisor is not None and divisor > 0:
        if divisor.bit_count() == 1:
            return a >> (divisor.bit_length() - 1), a & (divisor - 1)
        # For negative a, a // b is ~(~a // b), and ~a is not negative.
        sign = a >> (BITS[a.element] - 1)
        quotient = truncated_divmod(a ^ sign, b, signed=False)[0] ^ sign
        return quotient, a - quotient * b
    quotient, rest = truncated_divmod(a, b, signed=True)
    if divisor in (0, -1):
        return quotient, rest
    too_high = rest > 0 if divisor is not None else rest.differs(0) & ((rest ^ b) < 0)
    return builder.select(too_high, quotient - 1, quotient), builder.select(too_high, rest + b, rest)


def truncated_divmod(a: Value, b: Value, signed: bool) -> tuple[Value, Value]:
    """Division that rounds towards zero. By zero both results are 0, and the lowest number over -1 wraps."""
    builder, divisor = a.builder, known_integer(b, signed)
    if divisor in (0, -1):
        return -a if divisor else like(a, 0), like(a, 0)
    if divisor is not None:
        # LLVM multiplies by a reciprocal, but takes a vector of 64-bit lanes apart to do so.
        if a.element == "i64" and a.lanes >= 4 and abs(divisor).bit_count() > 1:
            return _divmod(a, builder.constant("i64", divisor), signed)
        return _native_divmod(a, b, signed)
    unsafe = builder.compare("ule", b + 1, 1) if signed else b.equals(0)
    quotient, rest = _divmod(a, builder.select(unsafe, 1, b), signed)
    if signed:
        quotient = builder.select(unsafe, -a, quotient)
    return builder.select(b.equals(0), 0, quotient), rest


def _native_divmod(a: Value, b: Value, signed: bool) -> tuple[Value, Value]:
    quotient = a.builder.binary("sdiv" if signed else "udiv", a, b)
    return quotient, a.builder.binary("srem" if signed else "urem", a, b)


def _divmod(a: Value, b: Value, signed: bool) -> tuple[Value, Value]:
    """For a divisor that is neither 0 nor -1."""
    builder = a.builder
    if a.lanes == b.lanes == 1:
        return _native_divmod(a, b, signed)
    if a.element != "i64":
        quotient = _narrow_quotient(a, b, signed)
        return quotient, a - quotient * b
    if not signed:
        return _wide_divmod(a, b)
    quotient, rest = _wide_divmod(integer_absolute(a), integer_absolute(b))
    return builder.select((a ^ b) < 0, -quotient, quotient), builder.select(a < 0, -rest, rest)


def _narrow_quotient(a: Value, b: Value, signed: bool) -> Value:
    """In a float with bits to spare, where rounding cannot carry the quotient across an integer."""
    builder, element = a.builder, "double" if a.element == "i32" else "float"
    x, y = (builder.convert("sitofp" if signed else "uitofp", value, element) for value in (a, b))
    # The reciprocal errs on the high side, so that an exact multiple does not fall just short.
    ratio = x * ((1 + 2.0 ** (2 - FORMATS[element].fraction)) / y) if b.lanes == 1 else x / y
    whole = builder.convert("fptoui" if a.element == "i32" and not signed else "fptosi", ratio, "i32")
    return resized(whole, a.element, signed)


def _wide_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Unsigned 64-bit division."""
    builder = a.builder
    if "avx512" in builder.target.features:
        # Two steps of long division in doubles, each with an estimate that errs on the low side.
        reciprocal = (1 - 2.0**-50) / builder.convert("uitofp", b, "double")
        first = builder.convert("fptoui", builder.convert("uitofp", a, "double") * reciprocal, "i64")
        rest = a - first * b
        second = builder.convert("fptoui", builder.convert("uitofp", rest, "double") * reciprocal, "i64")
        quotient, rest = first + second, rest - second * b
    elif b.lanes == 1:
        quotient = _high_product(a, builder.binary("udiv", -1, b))
        rest = a - quotient * b
    else:
        quotient = builder.once("quotient", [a, b], lambda: _quotient_if_small(a, b))
        return quotient, a - quotient * b
    too_low = builder.compare("uge", rest, b)
    return builder.select(too_low, quotient + 1, quotient), builder.select(too_low, rest - b, rest)


def _high_product(a: Value, b: Value) -> Value:
    """The upper half of the unsigned 128-bit product, from the 32-bit products that vector units have."""
    builder, low = a.builder, 0xFFFFFFFF
    a, b = builder.alike(a, b)

    def high(x: Value) -> Value:
        return builder.binary("lshr", x, 32)

    middle = high(a) * (b & low) + high((a & low) * (b & low))
    return high(a) * high(b) + high(middle) + high((a & low) * high(b) + (middle & low))


def _quotient_if_small(a: Value, b: Value) -> Value:
    """Through doubles when every lane fits one, and otherwise lane by lane."""
    builder, whole = a.builder, 2.0**52
    quotient = builder.variable("i64", lanes=b.lanes)

    def through_doubles() -> None:
        # An integer below 2**52 is the low bits of itself plus 2**52, which converts without an instruction for it.
        offset = to_bits(builder.constant("double", whole))
        x, y = (from_bits(value | offset) - whole for value in (a, b))
        quotient.set(to_bits(rounded("floor", x / y) + whole) ^ offset)

    large = builder.any(builder.binary("lshr", a | b, 52).differs(0))
    builder.either(large, lambda: quotient.set(builder.binary("udiv", a, b)), through_doubles)
    return quotient.get()


# Floats


def float_fmod(a: Value, b: Value) -> Value:
    builder, has_fma = a.builder, "fma" in a.builder.target.features
    if a.element == "float" and not has_fma:
        wide = float_fmod(builder.convert("fpext", a, "double"), builder.convert("fpext", b, "double"))
        return builder.convert("fptrunc", wide, "float")
    x, y = absolute(a), absolute(b)
    # The true quotient or one more. Either way the remainder is a float, so one rounding leaves it exact.
    ratio = x / y
    quotient = rounded("trunc", ratio)
    if has_fma:
        rest, limit = builder.intrinsic("fma", -quotient, y, x), 2.0 ** FORMATS[a.element].fraction
    else:
        head = from_bits(to_bits(y) & -(1 << 27))
        rest, limit = x - quotient * head - quotient * (y - head), 2.0**26
    rest = builder.select(x < y, x, builder.select(rest < 0, rest + y, rest))
    return except_where((ratio >= limit) & (y > 0), "fmod", copysign(rest, a), a, b)


def _has_wrong_sign(rest: Value, b: Value) -> Value:
    return rest.differs(0) & ((rest < 0) ^ (b < 0))


def float_remainder(a: Value, b: Value) -> Value:
    rest = float_fmod(a, b)
    return copysign(a.builder.select(_has_wrong_sign(rest, b), rest + b, rest), b)


def float_floor_divide(a: Value, b: Value) -> Value:
    """The steps of `npy_divmod`, whose roundings show once the quotient is large."""
    builder, rest = a.builder, float_fmod(a, b)
    quotient = (a - rest) / b
    quotient = builder.select(_has_wrong_sign(rest, b), quotient - 1, quotient)
    whole = rounded("floor", quotient)
    whole = builder.select(quotient - whole > 0.5, whole + 1, whole)
    return builder.select(b.equals(0), a / b, copysign(whole, a / b))
