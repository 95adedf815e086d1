"""Picks the loop of a nest that runs as a vector, and how many lanes it has."""

from __future__ import annotations

from dataclasses import dataclass

from ..graph.sizes import Symbol
from .nests import Apply, Axis, Element, Expression, Nest, Position
from .order import distance, slope, typical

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


def native_lanes(nest: Nest, machine: Machine, symbol: Symbol) -> int:
    """How many of the nest's widest values fill a register."""
    counts = {store.value for store in nest.stores if store.mode == "fold" and counted_mask(store.value, store.op)}
    values = [x for x in nest.expressions() if symbol in x.symbols and x not in counts]
    return machine.vector_bytes // max(
        (x.dtype.itemsize for x in values + nest.targets() if symbol in x.symbols), default=4
    )


def _access_cost(element: Element, symbol: Symbol, lanes: int) -> float:
    step = distance(element, symbol)
    return 0.5 if step == 0 else 1 if step == 1 else step + 1 if step <= SHUFFLED else 1.5 * lanes


def _cost(nest: Nest, axis: Axis, machine: Machine) -> float:
    """Instructions for each element, with `axis` as the vector."""
    lanes, innermost, length = native_lanes(nest, machine, axis.symbol), nest.axes[-1], max(typical(axis.stop), 1)
    accesses = {(x.buffer, x.offset): x for x in nest.accesses() if x.buffer.home != "register"}.values()
    depth = max(typical(innermost.stop), 1)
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
    return min([last, *nest.outputs[-1:]], key=lambda axis: _cost(nest, axis, machine))


def fitted(lanes: int, axis: Axis) -> int:
    """No more lanes than a constant extent needs."""
    length = (axis.stop - axis.start).value
    return min(lanes, 64, 1 << max(length - 1, 0).bit_length() if length is not None else lanes)


def vectorise(nest: Nest, machine: Machine) -> None:
    if (axis := vector_axis(nest, machine)) is None:
        return
    cost, folds = nest.cost(), sum(store.mode in ("fold", "scan") for store in nest.stores)
    irregular = any(distance(x, axis.symbol) > 1 for x in nest.accesses() if x.buffer.home != "register")
    irregular |= any(isinstance(x, Position) and axis.symbol in x.symbols for x in nest.expressions()) and not folds
    # Several vectors in flight hide the latency of a fold, and of the long chains in the vector math.
    in_flight = 1 if irregular or cost > 200 or "compress" in nest.modes else 4 if folds == 1 and cost <= 12 else 2
    nest.vector, nest.lanes = axis.symbol, fitted(native_lanes(nest, machine, axis.symbol) * in_flight, axis)
    if nest.lanes == 1:
        nest.vector = None
