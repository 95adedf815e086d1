"""Accumulators for reductions and scans."""

from __future__ import annotations

import numpy as np

from ..graph.sizes import Symbol
from ..graph.types import BOOL
from ..lower.nests import Apply, Expression, Position, Store
from ..lower.vectors import counted_mask, first_match
from .builder import Builder, Value, element_of
from .point import Point
from .scalar import emit_op

# How many additions a float accumulator takes before it is moved into its total.
PERIODS = {"add": 32, "dot": 512}


def _identity(op: str, dtype: np.dtype) -> float | int:
    if op in ("fmax", "fmin"):
        return np.nan
    if op in ("maximum", "minimum"):
        low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return low if op == "maximum" else high
    return {"multiply": 1, "bitwise_and": -1}.get(op, 0)


class Accumulator:
    """The running value of one store. With a folded `vector` axis, the lanes hold parts of one result.

    A long float sum is added up in short blocks, and the blocks with compensation. That is within pairwise
    summation's error bound, and needs no stack of partial sums.
    """

    def __init__(self, builder: Builder, store: Store, lanes: int, vector: Symbol | None, trips: int | None) -> None:
        self.builder, self.store, self.dtype = builder, store, store.target.dtype
        self.across = across = vector is not None
        self.op = "add" if store.op in ("dot", "count") else store.op or ""
        self.mask = counted_mask(store.value, store.op) if across and lanes > 1 and store.mode == "fold" else None
        # Adding to -0.0 changes nothing, so a scan starts with exactly its first element.
        start = -0.0 if store.mode == "scan" and self.op == "add" else _identity(self.op, self.dtype)
        self.match = (
            first_match(store.value, store.op, vector) if vector and lanes > 1 and store.mode == "fold" else None
        )
        self.running = builder.variable(element_of(self.dtype), start, 1 if self.mask or self.match else lanes)
        self.is_sum = store.mode == "fold" and self.op == "add" and self.dtype.kind == "f"
        self.period = PERIODS[store.op or ""] if self.is_sum else 0
        self.period = 0 if trips is not None and trips <= self.period else self.period
        self.total = builder.variable(self.running.element, 0, lanes) if self.period else None

    def combined(self, a: Value, b: Value) -> Value:
        return emit_op(self.builder, self.op, [a, b], self.dtype, self.dtype)

    def add(self, point: Point) -> Value:
        builder, value, strip, before = self.builder, self.store.value, point.strip, self.running.get()
        in_range = strip.mask() if self.across and strip.active is not None else None
        if self.mask is not None:
            mask = builder.coerce(point.value(self.mask), "i1", strip.lanes)
            after = before + count_of(mask & in_range if in_range else mask, before.element)
        elif self.match is not None:
            after = self.combined(before, _least_position(point, *self.match, in_range))
        else:
            if self.is_sum and isinstance(value, Apply) and value.op == "multiply":
                after = builder.intrinsic("fmuladd", *map(point.value, value.arguments), before)
            else:
                term = point.value(value)
                after = self.combined(
                    before, builder.convert("zext", term, before.element) if value.dtype == BOOL else term
                )
            after = builder.select(in_range, after, before) if in_range else after
        self.running.set(after)
        return after

    def end_block(self) -> None:
        assert self.total
        block, before = self.running.get(), self.total.get()
        self.total.set(after := before + block)
        if self.store.op == "dot":
            self.running.set(0)
        else:
            # What the addition rounded away starts the next block.
            is_finite = self.builder.intrinsic("fabs", after) < np.inf
            self.running.set(self.builder.select(is_finite, block - (after - before), 0))

    def result(self, other: Value | None = None) -> Value:
        value = self.running.get()
        value = value + self.total.get() if self.total else value
        while self.across and value.lanes > 1:
            halves = (range(value.lanes // 2), range(value.lanes // 2, value.lanes))
            value = self.combined(*(self.builder.shuffle(value, value, half) for half in halves))
        return value if other is None else self.combined(other, value)


def _least_position(
    point: Point, test: Expression, place: Position, other: Expression, in_range: Value | None
) -> Value:
    """The least of `where(test, place, other)` over the lanes, from the bits of the mask, so with no vector of i64."""
    builder, nothing = point.builder, np.iinfo(np.int64).max
    mask = builder.coerce(point.value(test), "i1", point.strip.lanes)
    hits, misses = (side & in_range if in_range else side for side in (mask, ~mask))
    bits = builder.convert("zext", builder.bits(hits), "i64")
    first = point.size(place.size) + builder.call("llvm.cttz.i64", "i64", bits, builder.constant("i1", 0), pure=True)
    candidates = (
        builder.select(builder.any(x), value, nothing) for x, value in ((hits, first), (misses, point.value(other)))
    )
    return builder.intrinsic("smin", *candidates)


def count_of(mask: Value, element: str) -> Value:
    builder = mask.builder
    count = builder.intrinsic("ctpop", builder.convert("zext", builder.bits(mask), "i64"))
    return builder.convert("trunc", count, element)
