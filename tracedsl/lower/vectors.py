"""Picks the loop of a nest that runs as a vector, and how many lanes it has."""

from __future__ import annotations

from dataclasses import dataclass

from ..graph.sizes import Symbol
from .nests import Apply, Axis, Element, Expression, Nest, Position
from .order import distance, lies_across, slope

SHUFFLED = 4  # Strides up to this are whole vectors and a shuffle.


@dataclass(frozen=True, slots=True)
class Machine:
    """What scheduling needs to know of the target."""

    vector_bytes: int
    vector_registers: int
    has_masks: bool


def counted_mask(value: Expression, op: str | None) -> Expression | None:
    """The mask, if the fold just counts its true elements."""
    if op == "add" and isinstance(value, Apply) and value.op == "cast" and value.dtype.kind in "iu":
        return value.arguments[0] if value.arguments[0].dtype.kind == "b" else None
    return value if op == "count" else None


def first_match(value: Expression, op: str | None, vector: Symbol) -> tuple[Expression, Position, Expression] | None:
    """The operands, if the fold looks for the first position at which a test holds, as `argmax` does."""
    match value:
        case Apply(op="where", arguments=(test, Position(size=size) as place, other)) if op == "minimum":
            is_plain = vector not in (size - vector.size).symbols | other.symbols and not place.operands()
            return (test, place, other) if is_plain else None
    return None


def native_lanes(nest: Nest, machine: Machine, symbol: Symbol) -> int:
    """How many of the nest's widest values fill a register."""
    on_bits: set[Expression] = set()  # These folds work on the bits of a mask.
    for store in nest.stores if nest.folded and symbol is nest.axes[-1].symbol else ():
        if store.mode == "fold" and (
            (match := first_match(store.value, store.op, symbol)) or counted_mask(store.value, store.op)
        ):
            on_bits |= {store.value, *(match or ())[1:]}
    sizes = (x.dtype.itemsize for x in nest.expressions() + nest.targets() if symbol in x.symbols and x not in on_bits)
    # Even a constant is compressed as a vector, and LLVM's code for one wider than a register crashes.
    compressed = (store.target.dtype.itemsize for store in nest.stores if store.mode == "compress")
    return machine.vector_bytes // max([*sizes, *compressed], default=1 if on_bits else 4)


def _access_cost(element: Element, symbol: Symbol, lanes: int) -> float:
    step = distance(element, symbol)
    return 0.5 if step == 0 else 1 if step == 1 else 3 if step <= SHUFFLED else 3 * lanes


def _length(axis: Axis) -> int:
    """A loop whose length is not constant is taken to be long."""
    return 512 if axis.stop.value is None else max(axis.stop.value, 1)


def _cost(nest: Nest, axis: Axis | None, machine: Machine) -> float:
    """Instructions for each element, with `axis` as the vector, or with none."""
    if axis is None:
        # A fold waits for its last step, and the vector math branches.
        return nest.cost() * (1 + 9 * (nest.cost() > 30)) + 1 + 6 * nest.folded
    lanes, innermost, length = native_lanes(nest, machine, axis.symbol), nest.axes[-1], _length(axis)
    accesses = {(x.buffer, x.offset): x for x in nest.accesses() if x.buffer.home != "register"}.values()
    depth = _length(innermost)
    total = float(nest.cost())
    for element in accesses:
        total += _access_cost(element, axis.symbol, lanes) / (1 if innermost.symbol in element.symbols else depth)
    across_lanes = 8 * len(nest.stores) / depth if axis not in nest.outputs else 0
    return total * -(-length // lanes) / length + across_lanes


def vector_axis(nest: Nest, machine: Machine) -> Axis | None:
    modes = nest.modes
    if not nest.axes or ("compress" in modes and (not machine.has_masks or len(nest.stores) > 1)):
        return None
    last = nest.axes[-1]
    if "scatter" in modes:
        # Lanes must not meet, and a scatter instruction is no faster than its stores.
        return last if all(slope(target, last.symbol) == 1 for target in nest.targets()) else None
    if "scan" in modes:
        across = nest.outputs[-1:]
        return across[0] if across and all(distance(x, across[0].symbol) <= 1 for x in nest.accesses()) else None
    return min([last, *nest.outputs[-1:], None], key=lambda axis: _cost(nest, axis, machine))


def fitted(lanes: int, axis: Axis) -> int:
    """No more lanes than a constant extent needs."""
    length = (axis.stop - axis.start).value
    return min(lanes, 64, 1 << max(length - 1, 0).bit_length() if length is not None else lanes)


def transposed_axis(nest: Nest) -> Symbol | None:
    """The outer loop along which some operand is contiguous, if the innermost loop strides through it."""
    if nest.modes != {"assign"} or len(nest.axes) < 2:
        return None
    last, loads = nest.axes[-1].symbol, [load for load in nest.loads() if load.buffer.home != "register"]
    return next((x.symbol for load in loads for x in nest.axes[:-1] if lies_across(load, last, x.symbol)), None)


def _can_mask(nest: Nest, machine: Machine) -> bool:
    return machine.has_masks or (machine.vector_bytes == 32 and all(x.dtype.itemsize >= 4 for x in nest.accesses()))


def _transposes_in_registers(nest: Nest, machine: Machine) -> bool:
    """Runs a few rows side by side, so that a transposed operand is loaded in whole runs, if that is worth its code."""
    last, widths = nest.axes[-1], {x.dtype.itemsize for x in nest.accesses()}
    if (across := transposed_axis(nest)) is None or not _can_mask(nest, machine) or nest.cost() > 24:
        return False
    lanes = min(fitted(native_lanes(nest, machine, last.symbol), last), 16)
    if lanes < 4:
        return False
    nest.vector, nest.lanes, nest.jammed, nest.copies = (
        last.symbol,
        lanes,
        across,
        min(lanes, 8 if max(widths) < 8 else 4),
    )
    return True


def vectorise(nest: Nest, machine: Machine) -> None:
    if _transposes_in_registers(nest, machine) or (axis := vector_axis(nest, machine)) is None:
        return
    cost, folds = nest.cost(), sum(store.mode in ("fold", "scan") for store in nest.stores)
    irregular = any(distance(x, axis.symbol) > 1 for x in nest.accesses() if x.buffer.home != "register")
    irregular |= any(isinstance(x, Position) and axis.symbol in x.symbols for x in nest.expressions()) and not folds
    # Several vectors in flight hide the latency of a fold, and of the long chains in the vector math.
    in_flight = 1 if irregular or cost > 200 or "compress" in nest.modes else 4 if folds == 1 and cost <= 12 else 2
    if not _can_mask(nest, machine):
        # What is left of a row runs an element at a time, so keep that short.
        in_flight = min(in_flight, max(16 // native_lanes(nest, machine, axis.symbol), 1))
    nest.vector, nest.lanes = axis.symbol, fitted(native_lanes(nest, machine, axis.symbol) * in_flight, axis)
    if nest.lanes == 1:
        nest.vector = None
