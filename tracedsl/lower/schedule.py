"""Cuts each group of nests into tiles for the threads and the cache, and makes it a kernel.

Tiles depend on sizes alone, never on the number of threads, so neither do results.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

from ..graph.facts import at_least
from ..graph.sizes import ONE, ZERO, Size, Symbol, ceil_divide, larger, nonnegative, pos, product, smaller
from ..graph.types import I64
from .fuse import group, is_product, shared_depth, users_of
from .nests import (
    LOOPS,
    Axis,
    Buffer,
    Choose,
    Define,
    Element,
    Kernel,
    Nest,
    Program,
    Repeat,
    Rewriter,
    Step,
    Store,
    dense_strides,
    position,
)
from .order import join_loops, typical
from .products import MANY_ROWS, Plan, is_worth_tiling, tile_product
from .variants import Variant
from .vectors import Machine, native_lanes, transposed_axis, vector_axis, vectorise

_TILE = 4096  # Elements in a tile: few enough for its temporaries to stay in the first-level cache.
_PARTS, _SHORTEST_PART = 64, 8192  # A long fold is cut into at most so many parts, of at least so many elements.
_WIDE, _STREAMS = 1024, 8  # Rows of so many elements are folded so many at a time.
_SMALL_OPERAND = 2**17
_LIGHT = 24
_INLINE = 256  # A nest of at most so many trips runs in place, with no kernel.


class Scheduler:
    def __init__(self, program: Program, machine: Machine, variant: Variant) -> None:
        self.machine, self.variant, self.users = machine, variant, users_of(program)
        self.counts: dict[Buffer, tuple[Buffer, Size]] = {}  # For a mask's count, its parts' counts and length.
        self.steps: list[Step] = []
        self._numbers = itertools.count()

    def block(self, steps: list[Step], in_loop: bool) -> list[Step]:
        done: list[Step] = []
        steps = [join_loops(step, len(step.outputs)) if isinstance(step, Nest) else step for step in steps]
        for item in group(steps, self._may_share):
            if isinstance(item, Choose | Repeat):
                item.blocks = tuple(self.block(inner, in_loop or isinstance(item, Repeat)) for inner in item.blocks)
            self.steps = done
            if not isinstance(item, list):
                done.append(item)
            elif len(item) == 1:
                self._alone(join_loops(item[0]), in_loop)
            else:
                self._together(item)
        for step in done if in_loop else ():
            if isinstance(step, Kernel):
                step.in_loop = True
        return done

    def _is_tiled_product(self, nest: Nest) -> bool:
        return is_product(nest) and is_worth_tiling(nest, self.variant)

    def _folds_columns(self, nest: Nest) -> bool:
        """Whether the nest's folded loops are the outermost in memory, so that they are the ones to cut."""
        if nest.modes != {"fold"} or len(nest.outputs) != 1 or vector_axis(nest, self.machine) != nest.axes[0]:
            return False
        return any({nest.axes[0].symbol, nest.axes[1].symbol} <= load.symbols for load in nest.loads())

    def _may_share(self, nest: Nest) -> bool:
        if not nest.outputs or nest.modes & {"scatter", "compress"} or self._folds_columns(nest):
            return False
        if is_product(nest):
            # A large operand would pass through the cache once for each small block of rows.
            is_small = at_least(_SMALL_OPERAND, nest.axes[-1].stop * nest.axes[-2].stop)
            rows = product(axis.stop for axis in nest.axes[:-2])
            return self.variant.ask(is_small, True) and self.variant.ask(at_least(rows, MANY_ROWS), True)
        return not transposed_axis(nest)

    def _named(self, size: Size, name: str) -> Size:
        """The size as a symbol, so that it is computed once."""
        if size.value is not None or size.symbol:
            return size
        symbol = Symbol(f"{name}{next(self._numbers)}", int(nonnegative(size - 1)))
        self.steps.append(Define(symbol, position(size)))
        return symbol.size

    def _work(self, nests: list[Nest]) -> Size:
        """In sixteenths of a cycle."""
        total = ZERO
        for nest in nests:
            lanes = native_lanes(nest, self.machine, nest.vector) if nest.vector else 1
            trips = nest.trips().substitute({axis.symbol: ZERO for axis in nest.axes})
            total += trips * 8 // lanes if nest.jammed and nest.folded else trips * max(1, 8 * nest.cost() // lanes)
        return total

    def _cut(self, nests: list[Nest], blocks: dict[Symbol, Size]) -> tuple[Kernel, dict[Symbol, Size]]:
        """A kernel in which each of these loops runs over one block, and where in the loop that block starts."""
        kernel, starts = Kernel([], nests, self._work(nests)), {}
        for symbol, block in blocks.items():
            stop = next(axis.stop for axis in nests[0].axes if axis.symbol is symbol)
            if block == 1:
                kernel.tiles.append(Axis(symbol, stop))
                starts[symbol], inside = symbol.size, []
            else:
                tile, block = Symbol(f"{symbol.name}_tile"), self._named(block, "block")
                kernel.tiles.append(Axis(tile, self._named(ceil_divide(stop, block), "tiles")))
                starts[symbol] = tile.size * block
                inside = [Axis(symbol, smaller(starts[symbol] + block, stop), starts[symbol])]
            for nest in nests:
                nest.axes = [x for axis in nest.axes for x in (inside if axis.symbol is symbol else [axis])]
        return kernel, starts

    def _alone(self, nest: Nest, in_loop: bool) -> None:
        if self._is_tiled_product(nest):
            return self._product(nest)
        vectorise(nest, self.machine)
        trips = nest.trips()
        is_slice = in_loop and len(nest.axes) == 1 and not trips.symbols <= self.variant.examples.keys()
        if "compress" in nest.modes:
            return self._compress(nest)
        if is_slice or (trips.value is not None and trips.value <= _INLINE):
            return self.steps.append(nest)
        nest.has_tail = _is_light(nest)
        if "scatter" in nest.modes or (not nest.outputs and "scan" in nest.modes):
            return self.steps.append(self._cut([nest], {})[0])
        if not nest.outputs or self._folds_columns(nest):
            return self._in_parts(nest)
        return self._tiles(nest)

    def _tiles(self, nest: Nest) -> None:
        blocks: dict[Symbol, Size] = {}
        outputs = [axis for axis in nest.outputs if not any(x.symbol in axis.stop.symbols for x in nest.axes)]
        inside = product(
            Size.of(nest.lanes) if axis in nest.outputs else axis.stop for axis in nest.axes if axis not in outputs
        )
        for depth, axis in enumerate(reversed(outputs)):
            multiple = nest.lanes if axis.symbol is nest.vector else 1
            blocks[axis.symbol] = _block(inside, multiple) if depth < 2 else ONE
            inside *= axis.stop
        if across := transposed_axis(nest):
            blocks = dict.fromkeys(blocks, ONE) | {nest.axes[-1].symbol: Size.of(1024), across: Size.of(32)}
        self.steps.append(self._cut([nest], {axis.symbol: blocks[axis.symbol] for axis in outputs})[0])

    def _tiled(self, nest: Nest, plan: Plan) -> tuple[list[Nest], Nest]:
        """The nests that pack a panel within each tile, and the product. Packing that comes before is done here."""
        packs, tiled = tile_product(nest, self.machine, self.variant, plan)
        for part in itertools.chain(*packs):
            vectorise(part, self.machine)
        if plan == "alone":
            return list(itertools.chain(*packs)), tiled
        for pack in packs:
            *around, inner, _ = pack[0].axes
            self.steps.append(self._cut(pack, {axis.symbol: ONE for axis in around} | {inner.symbol: Size.of(256)})[0])
        return [], tiled

    def _product(self, nest: Nest) -> None:
        *batch, row, column, inner = nest.axes
        if not batch and self.variant.ask(at_least(inner.stop, 8 * row.stop * column.stop + 1024), False):
            return self._in_parts(self._tiled(nest, "deep")[1])
        packs, nest = self._tiled(nest, "alone")
        panel = nest.axes[len(batch)]
        # Many rows for each panel that is packed, as long as that leaves the threads enough tiles.
        share = product(axis.stop for axis in (*batch, row, panel)) // (16 * nest.copies)
        blocks = ceil_divide(row.stop, self._named(smaller(larger(share, 16), 96) * nest.copies, "most"))
        rows = larger(ceil_divide(row.stop, self._named(larger(blocks, 1), "blocks") * nest.copies), 1) * nest.copies
        kernel, _ = self._cut([nest], {axis.symbol: ONE for axis in batch} | {row.symbol: rows, panel.symbol: ONE})
        kernel.nests = [*packs, nest]
        return self.steps.append(kernel)

    def _part(self, nest: Nest, axis: Axis) -> Size:
        inside = product(other.stop for other in nest.axes if other is not axis) if not nest.jammed else Size.of(16)
        shortest = ceil_divide(_SHORTEST_PART, larger(inside, 1))
        multiple = 64 if axis is nest.axes[-1] and not nest.outputs else 32 if nest.outputs else 1
        return ceil_divide(larger(shortest, ceil_divide(axis.stop, _PARTS)), multiple) * multiple

    def _in_parts(self, nest: Nest) -> None:
        """Folds each part of the outermost folded loop by itself, and then the parts."""
        axis = nest.axes[len(nest.outputs)]
        length = larger(self._part(nest, axis), 2)
        outputs, is_wide = nest.outputs, len(nest.outputs) == 1 and nest.axes[0].stop.value is None
        kernel, _ = self._cut([nest], {axis.symbol: length} | ({outputs[0].symbol: Size.of(_TILE)} if is_wide else {}))
        tile, finals = kernel.tiles[0], []
        stores = []
        for store in nest.stores:
            target = store.target
            if store.mode == "fold":
                moving = [k for k, size in enumerate(target.index) if size.value is None]
                shape = (tile.stop, *(target.buffer.shape[k] for k in moving)) if moving else (Size.of(_PARTS),)
                name = f"{target.buffer.name}_parts{next(self._numbers)}"
                parts = Buffer(name, target.dtype, shape, dense_strides(shape), "heap" if moving else "stack")
                self.counts[target.buffer] = parts, length
                part = Element(target.dtype, parts, (tile.symbol.size, *(target.index[k] for k in moving)))
                store = Store(part, store.value, "fold", store.op, origin=store.origin)
                op = "add" if store.op in ("dot", "count") else store.op
                finals.append(Store(target, part, "fold", op, origin=store.origin))
            stores.append(store)
        kernel.nests = [replace(nest, stores=stores, _expressions=(0, []))]
        if is_wide and not nest.jammed:
            has_many_streams = at_least(pos(outputs[0].stop - _WIDE + 1) * pos(axis.stop - 2 * _STREAMS), 1)
            if self.variant.ask(has_many_streams, False):
                # A few rows at a time across all the columns, since the processor follows only so many streams.
                # At most 16 such blocks in a part, which bounds a sum's error.
                kernel.nests[0].fold_in_blocks(self._named(larger(ceil_divide(length, 16), _STREAMS), "rows"), 0)
        final = Nest([*outputs, tile], finals, 1)
        if outputs:
            final.vector, final.lanes = nest.vector, nest.lanes
        self.steps.append(kernel)
        self.steps.append(self._cut([final], {outputs[0].symbol: Size.of(1024)})[0] if is_wide else final)

    def _compress(self, nest: Nest) -> None:
        """Each part starts where the counts of those before it say."""
        total = nest.stores[0].counts
        parts, length = self.counts[total.buffer] if total and total.buffer in self.counts else (None, ONE)
        kernel, _ = self._cut([nest], {nest.axes[0].symbol: length} if parts else {})
        counts = Element(I64, parts, (kernel.tiles[0].symbol.size,)) if parts else None
        stores = [Store(x.target, x.value, x.mode, x.op, x.mask, counts, x.origin) for x in nest.stores]
        kernel.nests = [Nest(nest.axes, stores, 0, nest.vector, nest.lanes)]
        self.steps.append(kernel)

    def _together(self, nests: list[Nest]) -> None:
        depth = shared_depth(nests)
        temporaries = self._temporaries(nests, depth)
        row, multiple, extent = ONE, 1, nests[0].axes[depth - 1].stop
        for place, nest in enumerate(nests):
            length = product(axis.stop for axis in (nest.outputs if is_product(nest) else nest.axes)[depth:])
            row = length if typical(length) > typical(row) else row
            if self._is_tiled_product(nest):
                nests[place] = nest = self._tiled(nest, "grouped")[1]
                multiple = max(multiple, 24)
            else:
                vectorise(nest, self.machine)
                nest.has_tail = _is_light(nest)
                multiple = max(multiple, nest.lanes if nest.vector is LOOPS[depth - 1] and nest.folded else 1)
        block = self._named(larger(_block(row, multiple), 2 if multiple > 1 else 1), "block")
        rows = self._named(smaller(block, extent), "rows") if temporaries else block
        kernel, starts = self._cut(nests, dict.fromkeys(LOOPS[: depth - 1], ONE) | {LOOPS[depth - 1]: block})
        smaller_ones = {buffer: _scratch(buffer, axes, rows) for buffer, axes in temporaries.items()}

        def into_scratch(element: Element) -> Element:
            if element.buffer not in temporaries:
                return element
            index = list(element.index)
            for axis, symbol in zip(temporaries[element.buffer], LOOPS):
                index[axis] -= starts[symbol]
            return Element(element.dtype, smaller_ones[element.buffer], tuple(index), element.part)

        kernel.nests = [nest.rewritten(Rewriter({}, into_scratch)) for nest in nests] if temporaries else nests
        self.steps.append(kernel)

    def _temporaries(self, nests: list[Nest], depth: int) -> dict[Buffer, list[int]]:
        """The buffers that live within one tile, with the axis of each that follows each shared loop."""
        found = {}
        for buffer in {
            target.buffer: None for nest in nests for target in nest.targets() if target.buffer.home == "heap"
        }:
            touching = [[x.index for x in nest.accesses() if x.buffer is buffer] for nest in nests]
            indices = [index for some in touching for index in some]
            axes = [
                next((k for k in range(len(buffer.shape)) if all(x[k] == s.size for x in indices)), -1)
                for s in LOOPS[:depth]
            ]
            if self.users[buffer] == sum(map(bool, touching)) and -1 not in axes:
                found[buffer] = axes
        return found


def _is_light(nest: Nest) -> bool:
    """Masks slow a light loop by a fifth. A heavy one does not notice, and would take long to compile twice."""
    return nest.cost() <= _LIGHT and not nest.jammed


def _block(inside: Size, multiple: int) -> Size:
    """How many iterations fill a tile, if each has `inside` elements."""
    return larger(Size.of(_TILE // multiple) // larger(inside, 1), 1) * multiple


def _scratch(buffer: Buffer, axes: list[int], block: Size) -> Buffer:
    shape = tuple(block if k == axes[-1] else ONE if k in axes else size for k, size in enumerate(buffer.shape))
    order = tuple(sorted(range(len(shape)), key=lambda k: -typical(buffer.strides[k])))
    return Buffer(buffer.name, buffer.dtype, shape, dense_strides(shape, order), "scratch", reason=buffer.reason)


def schedule(program: Program, machine: Machine, variant: Variant) -> Program:
    return Program(program.inputs, Scheduler(program, machine, variant).block(program.steps, False), program.results)
