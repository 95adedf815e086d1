"""Where a function finds its sizes and buffers. A kernel captures each from its caller when it first needs it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable

import numpy as np

from ..graph.sizes import Atom, Size, Symbol, as_extreme, ceil_divide, nonnegative, product
from ..graph.types import I64, U64, part_dtype
from ..lower.nests import Buffer
from .builder import Builder, Value, element_of
from .scalar import emit_op


def stored_as(dtype: np.dtype) -> str:
    """How a dtype, or each part of a complex one, is held in memory."""
    return "i8" if dtype.kind == "b" else element_of(part_dtype(dtype))


def scratch_length(buffer: Buffer) -> Size:
    """Elements for each thread, in whole cache lines so that threads share none."""
    return ceil_divide(product(buffer.shape), 64) * 64


def size_terms(builder: Builder, size: Size, symbol: Callable[[Symbol], Value]) -> list[Value]:
    """The terms of a size, those that change least often first, so that their partial sums are hoisted."""

    def atom_value(atom: Atom) -> Value:
        if isinstance(atom, Symbol):
            return symbol(atom)
        operands = [emit_size(builder, operand, symbol) for operand in atom.operands]
        if atom.kind == "pos":
            return builder.intrinsic("smax", operands[0], 0)
        if atom.kind == "neg":
            return builder.binary("lshr", operands[0], 63)
        dtype = U64 if all(map(nonnegative, atom.operands)) else I64
        if dtype == U64 and operands[0].lanes == operands[1].lanes == 1 and operands[1].constant is None:
            return builder.binary("udiv", operands[0], builder.intrinsic("umax", operands[1], 1))
        return emit_op(builder, "floor_divide", operands, dtype, dtype)

    terms = []
    for monomial, scale in size.terms.items():
        factors = [builder.constant("i64", scale)] * (scale != 1 or not monomial) + list(map(atom_value, monomial))
        terms.append(functools.reduce(operator.mul, sorted(factors, key=_volatility)))
    return sorted(terms, key=_volatility)


def _volatility(value: Value) -> tuple[int, int]:
    return value.lanes, value.depth


def emit_size(builder: Builder, size: Size, symbol: Callable[[Symbol], Value]) -> Value:
    if size.value is not None:
        return builder.constant("i64", size.value)
    if size.symbol:
        return symbol(size.symbol)
    if extreme := as_extreme(size):
        return builder.intrinsic(f"s{extreme[0]}", *(emit_size(builder, side, symbol) for side in extreme[1:]))
    return functools.reduce(operator.add, size_terms(builder, size, symbol))


class Frame:
    def __init__(self, builder: Builder, caller: Frame | None = None) -> None:
        self.builder, self.caller = builder, caller
        self.symbols: dict[Symbol, Value] = {}
        self.addresses: dict[Buffer, Value] = {}
        self.captured: list[Value] = []  # The caller's values, in the order of the kernel's context.
        self._loaded: dict[Hashable, Value] = {}
        self.written: set[Buffer] = set()

    def capture(self, key: Hashable, value: Callable[[Frame], Value]) -> Value:
        assert self.caller, key
        if key not in self._loaded:
            builder, place = self.builder, len(self.captured)
            self.captured.append(given := value(self.caller))
            with builder.outermost():
                self._loaded[key] = builder.load(given.element, builder.offset(builder.arguments[0], "i64", place))
        return self._loaded[key]

    def symbol(self, symbol: Symbol) -> Value:
        return self.symbols.get(symbol) or self.capture(symbol, lambda caller: caller.symbol(symbol))

    def size(self, size: Size) -> Value:
        return emit_size(self.builder, size, self.symbol)

    def magnitude(self, size: Size) -> Value:
        """A bound on the size and on its partial sums, as a double, which cannot overflow."""
        builder, total = self.builder, self.builder.constant("double", 0)
        for monomial, scale in size.terms.items():
            factors = (builder.convert("sitofp", self.size(Size({(atom,): 1})), "double") for atom in monomial)
            term = functools.reduce(operator.mul, factors, builder.constant("double", scale))
            total += builder.intrinsic("fabs", term)
        return total

    def address(self, buffer: Buffer) -> Value:
        builder = self.builder
        if self.caller:
            address = self.capture(buffer, lambda caller: caller.address(buffer))
            if buffer.home != "scratch":
                return address
            length = self.size(scratch_length(buffer) * buffer.dtype.itemsize)
            return builder.offset(address, "i8", length * builder.arguments[3])
        if buffer.home == "constant":
            return builder.constant("ptr", buffer.value.ctypes.data)
        if buffer not in self.addresses:
            count = product(buffer.shape).value
            assert buffer.home == "stack" and count is not None, buffer.name
            self.addresses[buffer] = builder.slot(stored_as(buffer.dtype), count * (1 + (buffer.dtype.kind == "c")))
        return self.addresses[buffer]
