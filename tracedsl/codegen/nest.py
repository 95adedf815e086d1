"""Emits a nest's loops, from one emitter with a lane count, and wraps nests as a kernel function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import nullcontext

from ..graph.sizes import ZERO, Symbol
from ..graph.types import BOOL
from ..lower.nests import Axis, Kernel, Nest, Store
from ..lower.order import lies_across, slope
from .access import Strip
from .builder import BITS, Builder, Value, Variable, mangled
from .folds import Accumulator, count_of
from .frame import Frame, stored_as
from .point import Point
from .scalar import emit_op
from .streams import look_ahead

Positions = list[dict[Symbol, Value]]  # One for each jammed copy.


def _compressed(value: Value, mask: Value) -> Value:
    """The chosen lanes, moved to the front."""
    builder, lanes = value.builder, value.lanes
    if BITS[value.element] * lanes < 128:
        # LLVM aborts on less than a whole register.
        spare = builder.constant("i1", False, lanes)
        value, mask = (builder.shuffle(a, b, range(2 * lanes)) for a, b in ((value, value), (mask, spare)))
        packed = _compressed(value, mask)
        return builder.shuffle(packed, packed, range(lanes))
    name = f"llvm.experimental.vector.compress.{mangled(value.element, lanes)}"
    return builder.call(name, value.type, value, mask, builder.constant(value.element, 0, lanes), pure=True)


def _write(point: Point, store: Store) -> None:
    value, dtype = point.value(store.value), store.target.dtype
    if store.op:
        value = emit_op(point.builder, store.op, [point.value(store.target), value], dtype, dtype)
    point.store(store.target, value)


class _NestEmitter:
    def __init__(self, frame: Frame, nest: Nest, fixed: Value) -> None:
        self.frame, self.builder, self.nest, self.fixed = frame, frame.builder, nest, fixed
        # A nest on the caller may be in one of Python's loops, which LLVM optimises.
        self.count = functools.partial(self.builder.count, opaque=frame.caller is not None)
        self.can_mask = all(
            Strip(self.builder).can_mask(stored_as(element.dtype))
            for element in nest.accesses()
            if nest.vector in element.symbols and element.buffer.home != "register"
        )
        self.accumulators: dict[tuple[Store, int, int], Accumulator] = {}  # By store, copy and lanes.
        self.counters: dict[tuple[int, int], Variable] = {}  # The trips left in the block, by lanes and period.
        self.found = ""  # The label after the folded loops.
        self.rows_left = self.builder.constant("i64", 1)  # Along the jammed axis, from the first copy on.
        self.cursor = self._first_cursor() if "compress" in nest.modes else None

    def _first_cursor(self) -> Variable:
        cursor, counts = self.builder.variable("i64", 0), self.nest.stores[0].counts
        if counts is not None:
            with self.count(0, self.frame.size(counts.index[0])) as part:
                cursor.set(cursor.get() + self.builder.load("i64", self.frame.address(counts.buffer), part))
        return cursor

    def point(self, loops: dict[Symbol, Value], strip: Strip) -> Point:
        return Point(self.frame, self.nest, loops, strip, self.fixed)

    def emit(self, depth: int, positions: Positions, strip: Strip) -> None:
        if self.nest.folded and depth == len(self.nest.outputs):
            self._fold(depth, positions, strip)
        else:
            self._loop(depth, positions, strip)

    def _loop(self, depth: int, positions: Positions, strip: Strip) -> None:
        builder, nest = self.builder, self.nest
        if depth == len(nest.axes):
            return self._body(positions, strip)
        axis = nest.axes[depth]
        start, stop = (self.point(positions[0], strip).size(size) for size in (axis.start, axis.stop))

        def inner(index: Value, strip: Strip) -> None:
            self.emit(depth + 1, [loops | {axis.symbol: index} for loops in positions], strip)

        if axis.symbol is nest.vector:
            return self._strips(axis, start, stop, inner)
        with self.count(start, stop, nest.copies if axis.symbol is nest.jammed else 1) as index:
            if axis.symbol is not nest.jammed:
                return inner(index, strip)
            self.rows_left = stop - index
            # Copies past the end repeat the last row. That saves a product a second loop for the remainder, and
            # keeps in bounds the loads that are hoisted out of a copy that is skipped.
            rows = [builder.intrinsic("smin", index + copy, stop - 1) for copy in range(1, nest.copies)]
            return self.emit(depth + 1, [positions[0] | {axis.symbol: row} for row in (index, *rows)], strip)

    def _strips(self, axis: Axis, start: Value, stop: Value, inner: Callable[[Value, Strip], None]) -> None:
        builder, lanes, length = self.builder, self.nest.lanes, (axis.stop - axis.start).value
        if length == lanes:
            return inner(start, Strip(builder, lanes))
        is_even = length is not None and length % lanes == 0
        if self.can_mask and self.nest.jammed and self.nest.folded:
            return inner(start, Strip(builder, lanes, stop - start))
        if is_even or (builder.target.has_masks and not self.nest.has_tail):
            with self.count(start, stop, lanes) as index:
                return inner(
                    index, Strip(builder, lanes, None if is_even else builder.intrinsic("smin", stop - index, lanes))
                )
        rest = start + (builder.intrinsic("smax", stop - start, 0) & -lanes)
        with self.count(start, rest, lanes) as index:
            inner(index, Strip(builder, lanes))
        if self.can_mask:
            with builder.when(rest < stop, hoist=True):
                # A gather may read its first lane whatever the mask, so no load may be hoisted above the test.
                return inner(builder.effect("i64", 1, f"freeze {rest}"), Strip(builder, lanes, stop - rest))
        with self.count(rest, stop) as index:
            return inner(index, Strip(builder))

    def _fold(self, depth: int, positions: Positions, strip: Strip) -> None:
        nest, folded = self.nest, self.nest.axes[depth:]
        across = any(axis.symbol is nest.vector for axis in folded)
        widths = [strip.lanes] if not across else [nest.lanes] if self.can_mask else [nest.lanes, 1]
        trips = 0 if nest.resumed and nest.jammed else Nest(folded, []).trips().value
        stores = [store for store in nest.stores if store.mode in ("fold", "scan")]
        self.accumulators = {
            (store, copy, lanes): Accumulator(self.builder, store, lanes, nest.vector if across else None, trips)
            for store in stores
            for copy in range(len(positions))
            for lanes in widths
        }
        periods = dict.fromkeys((key[2], x.period) for key, x in self.accumulators.items() if x.period)
        self.counters = {key: self.builder.variable("i32", key[1]) for key in periods}
        self.found = self.builder.fresh("found")
        with self.builder.scope(hoist=True):
            self._loop(depth, positions, strip)
            self.builder.land(self.found)
        points = [self.point(loops, strip) for loops in positions]
        if nest.resumed:
            with self.builder.when(points[0].first_lane(nest.resumed) > 0):
                for (store, copy, _), accumulator in self.accumulators.items():
                    earlier = self.point(positions[copy], strip).value(store.target)
                    accumulator.running.set(accumulator.combined(accumulator.running.get(), earlier))
        for copy, point in enumerate(points):
            for store in stores if "fold" in nest.modes else ():
                first, *others = (self.accumulators[store, copy, lanes] for lanes in widths)
                point.store(store.target, functools.reduce(lambda value, x: x.result(value), others, first.result()))
            point.finish()

    def _load_transposed(self, points: list[Point]) -> None:
        """Gives the copies their elements of each operand that lies along the jammed axis, and not the vector."""
        nest, first = self.nest, points[0]
        run = Strip(self.builder, nest.copies, self.builder.intrinsic("smin", self.rows_left, nest.copies))
        for load in {(x.buffer, x.offset): x for x in nest.loads()}.values():
            if first.vector and nest.jammed and lies_across(load, first.vector, nest.jammed):
                stride, fixed = first.size(slope(load, first.vector) or ZERO), first.constancy(load.buffer)
                vectors = first.strip.load_across(stored_as(load.dtype), first.address(load), stride, run, fixed)
                for point, vector in zip(points, vectors):
                    point.loaded(load, vector)

    def _trip(self, point: Point, copy: int) -> None:
        for store in self.nest.stores:
            if store.mode in ("fold", "scan"):
                running = self.accumulators[store, copy, point.strip.lanes].add(point)
                if store.mode == "scan":
                    point.store(store.target, running)
                match = self.accumulators[store, copy, point.strip.lanes].match
                if match and len(self.nest.stores) == self.nest.folded == 1:
                    # No later position can be less.
                    self.builder.jump_if(running < point.value(match[2]), self.found)
            elif store.mode == "compress":
                self._append(point, store)
            else:
                _write(point, store)
        point.finish()

    def _body(self, positions: Positions, strip: Strip) -> None:
        builder, points = self.builder, [self.point(loops, strip) for loops in positions]
        if self.frame.caller and strip.lanes > 1:
            for point in points:
                look_ahead(point)
        transposes = self.nest.jammed and not self.nest.folded
        if transposes:
            self._load_transposed(points)
        for copy, point in enumerate(points):
            with builder.when(self.rows_left > copy, hoist=True) if transposes and copy else nullcontext():
                self._trip(point, copy)
        for (lanes, period), counter in self.counters.items():
            if lanes == strip.lanes:
                counter.set(left := counter.get() - 1)
                with builder.when(left.equals(0), rarely=True):
                    counter.set(period)
                    for key, accumulator in self.accumulators.items():
                        if (key[2], accumulator.period) == (lanes, period):
                            accumulator.end_block()

    def _append(self, point: Point, store: Store) -> None:
        assert self.cursor and store.mask
        builder, strip, target, kind = self.builder, point.strip, store.target, stored_as(store.target.dtype)
        value, cursor = point.value(store.value), self.cursor.get()
        value = builder.coerce(
            builder.convert("zext", value, kind) if target.dtype == BOOL else value, kind, strip.lanes
        )
        mask = builder.coerce(point.value(store.mask), "i1", strip.lanes)
        mask = mask if strip.active is None else mask & strip.mask()
        address = builder.offset(point.address(target), kind, cursor * len(self.nest.stores))
        count = count_of(mask, "i64")
        if strip.lanes == 1:
            # An element that is not kept goes to a spare slot, which is quicker than a branch on data.
            builder.store(value, builder.select(mask, address, builder.slot(kind)))
        else:
            Strip(builder, strip.lanes, count).store(_compressed(value, mask), address, range(strip.lanes))
        if store is self.nest.stores[-1]:
            self.cursor.set(cursor + count)


def emit_nest(frame: Frame, nest: Nest) -> None:
    builder = frame.builder
    if not nest.axes:
        point = Point(frame)
        for store in nest.stores:
            _write(point, store)
        return
    with builder.scope(hoist=True):
        fixed = builder.effect("i1", 1, "freeze i1 false")
        _NestEmitter(frame, nest, fixed).emit(0, [{}], Strip(builder))


def emit_kernel(caller: Frame, kernel: Kernel) -> tuple[str, list[Value]]:
    """Defines `void kernel(context, first tile, end tile, worker)`. Returns its name and the context's values."""
    builder = Builder(caller.builder.module, "void", ["ptr", "i64", "i64", "i64"], "noinline")
    frame = Frame(builder, caller)
    frame.written = {target.buffer for nest in kernel.nests for target in nest.targets()}
    with builder.count(builder.arguments[1], builder.arguments[2], opaque=True) as number:
        for tile in reversed(kernel.tiles):
            count = builder.intrinsic("umax", frame.size(tile.stop), 1)
            is_outermost = tile is kernel.tiles[0]
            frame.symbols[tile.symbol] = number if is_outermost else builder.binary("urem", number, count)
            number = number if is_outermost else builder.binary("udiv", number, count)
        for nest in kernel.nests:
            emit_nest(frame, nest)
    builder.give()
    return builder.module.share("kernel", builder.function()), frame.captured
