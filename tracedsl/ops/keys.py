"""From an index key to the elements it names: a view for its basic part, and checked positions for the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..graph import nodes
from ..graph.facts import at_least, equal
from ..graph.sizes import ONE, ZERO, Size, Symbol, neg, pos, product
from ..graph.types import I64, U64, Shape
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import as_size, asarray, to_int
from ..trace.elements import element
from ..trace.loops import Counted
from ..trace.number import ROOMY, SMALL, check, kind_of, limit_of, of_condition, of_size
from ..trace.primitives import apply, axes, broadcast_shapes, cast, compress, copy, gather, iota, reduce, view
from ..trace.registry import FUNCTIONS
from ..trace.reshape import reshaped
from ..trace.trees import has_traced

_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays are valid "
    "indices"
)


def clamped(size: Size) -> Size:
    """max(size, 0). A size that the arguments fix may be evaluated before any check, so it relies on none."""
    facts = current().facts
    return facts.simplify(pos(size)) if facts.is_static(size) else pos(facts.simplify(size), facts.nonnegative)


def lesser(a: Size, b: Size) -> Size:
    return a - clamped(a - b)


def trips(distance: Size, step: Size) -> Size:
    """How many steps, of a positive length, start before `distance`."""
    return clamped((clamped(distance) - 1) // step + 1)


def _wrapped(index: Size, length: Size) -> Size:
    """Counts a negative index from the end."""
    facts = current().facts
    return index + length * facts.simplify(neg(index) if facts.is_static(index) else neg(index, facts.nonnegative))


def as_offset(value: Any, may_wrap: bool = True) -> Size:
    """An int for which all that is far outside an array means the same, saturated so that sums of it cannot wrap."""
    size, facts = as_size(value), current().facts
    if size.value is not None:
        return Size.of(max(-SMALL, min(size.value, SMALL)))
    number = to_int(value)
    if limit_of(number) <= ROOMY:
        return size
    if facts.is_static(size):
        return Size.of(SMALL if number > SMALL else -SMALL) if number > SMALL or number < -SMALL else size
    return as_size(np.clip(number.array(), -SMALL, SMALL)) if may_wrap else size


def _slice_part(value: Any, may_wrap: bool) -> Size | None:
    if value is None:
        return None
    if kind_of(value) in (float, complex):
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    return as_offset(value, may_wrap)


def resolve_slice(part: slice, length: Size) -> tuple[Size, Size, Size]:
    """The first position, the step and the count. The position is in bounds only if the count is not zero."""
    trace = current()
    # One bound alone is safe as it is, and the prover keeps what it knows of it.
    may_wrap = part.step is not None or (part.start is not None and part.stop is not None)
    start, stop, step = (_slice_part(value, may_wrap) for value in (part.start, part.stop, part.step))
    start, stop = (bound if bound is None else _wrapped(bound, length) for bound in (start, stop))
    step = ONE if step is None else step
    if stop is not None and not trace.facts.is_static(stop) and not any(stop.walk()):
        # In a loop, one guard on the highest stop keeps x[i : i + m] as long as m.
        trace.facts.decide(at_least(length, stop))
    trace.require(equal(step, 0).negated(), lambda: ValueError("slice step cannot be zero"))

    def rising() -> tuple[Size, Size]:
        first = ZERO if start is None else clamped(start)
        return first, (length if stop is None else lesser(length, stop)) - first

    def falling() -> tuple[Size, Size]:
        first = length - 1 if start is None else lesser(length, start + 1) - 1
        return first, first + 1 - (ZERO if stop is None else clamped(stop + 1))

    forward = trace.facts.decide(at_least(step, 1))
    if forward is None:
        back = neg(step)
        first, distance = (up + back * (down - up) for up, down in zip(rising(), falling()))
        return first, step, trips(distance, step * (1 - 2 * back))
    first, distance = rising() if forward else falling()
    return first, step, trips(distance, step if forward else -step)


def _out_of_bounds(index: int, axis: int, length: int) -> Exception:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")


def checked_index(index: Size, length: Size, axis: int) -> Size:
    """The position that an integer index stands for, with at most one check."""
    trace = current()
    if index.value is not None and abs(index.value) > SMALL:
        raise IndexError(f"index {index} is out of bounds for axis {axis}")
    # In a loop, one guard on the lowest index saves arithmetic on every trip.
    from_start = not trace.facts.is_static(index) and trace.facts.decide(at_least(index, 0))
    position = index if from_start else _wrapped(index, length)
    # The position shows the index's sign, which settles one end, unless the axis is empty.
    slacks = [] if position == index + length != index else [length - 1 - index]
    slacks += [] if position == index != index + length else [index + length]
    conditions = [at_least(slack, 0) for slack in slacks]
    if len(slacks) == 2 and all(trace.facts.decide(condition) is None for condition in conditions):
        given, limit = iota((), index), iota((), length)
        place = apply("from_end", given, limit)
        is_inside = apply("less", cast(place, U64), cast(limit, U64))
        check(is_inside, lambda at, size: _out_of_bounds(at, axis, size), of_size(index), of_size(length))
        return trace.bind(place.read(), "place", 0, length - 1)
    for condition in conditions:
        trace.require(condition, lambda at, size: _out_of_bounds(at, axis, size), index, length)
    return position


def evident_range(indices: Array) -> tuple[Size, Size] | None:
    """Bounds on an integer array's elements that need no pass over them."""
    node = indices.read()
    while True:
        if isinstance(node, nodes.Constant) and node.value.size:
            return Size.of(node.value.min()), Size.of(node.value.max())
        anywhere = tuple(Symbol("position", 0, size - 1).size for size in node.shape)
        if (size := element(node, anywhere)) is not None:
            return size, size
        if not isinstance(node, nodes.View | nodes.Compress):
            bounds = np.iinfo(indices.dtype)
            return (Size.of(bounds.min), Size.of(bounds.max)) if bounds.bits <= 16 else None
        node = node.operands[0]


def extremes(indices: Array) -> tuple[Array, Array]:
    """The least and the greatest element as i64 scalars. They mean nothing if there are no elements."""
    indices = cast(indices, I64) if indices.dtype == U64 else indices
    low, high = (reduce(op, indices, range(indices.ndim)) for op in ("minimum", "maximum"))
    return as_result(cast(low, I64)), as_result(cast(high, I64))


def checked_positions(indices: Array, length: Size, axis: int, dims: Shape | None = None) -> Array:
    """The i64 positions that integer indices stand for. As in NumPy, none is checked if `dims` is empty."""
    facts = current().facts
    positions, size = copy(cast(indices, I64)), iota((), length)
    known = evident_range(indices)
    signed = indices.dtype.kind == "i" or indices.dtype == U64
    signed &= not (known and facts.nonnegative(known[0]))
    if not (known and facts.nonnegative(known[0] + length) and _surely_below(known[1], length)):
        low, high = extremes(indices)
        empty = of_condition(equal(product(indices.dims if dims is None else dims), 0))
        inside = (high < size) & (low >= -size) if signed else high < size

        def fail(low: int, high: int, size: int) -> Exception:
            return _out_of_bounds(high if high >= size else low, axis, size)

        check(inside | empty, fail, low if signed else high, high, of_size(length))
    if not signed:
        return positions
    return apply("from_end", positions, size)


def _surely_below(size: Size, length: Size) -> bool:
    facts, condition = current().facts, at_least(length, size + 1)
    # Guarding a bound that came from a dtype's range would split the traces for little gain.
    return bool(facts.prove(condition) if facts.is_static(size) else facts.decide(condition))


def flattened(array: Array) -> Array:
    """A one-dimensional array of the elements in C order, to be read at once."""
    return array if array.ndim == 1 else reshaped(array, (product(array.dims),))


def flat_mask(mask: Array) -> Array:
    """Like `flattened`, but the same node each time, so that all that one mask selects has one length."""
    return flattened(copy(mask))


def unravelled(positions: Array, dims: Shape) -> list[Array]:
    """The position along each axis, for flat positions in bounds."""
    found = []
    for size in dims[:0:-1]:
        divisor = iota((), size)
        rest = apply("floor_divide", positions, divisor)
        found.append(apply("subtract", positions, apply("multiply", rest, divisor)))
        positions = rest
    return [positions, *found[::-1]] if dims else []


def true_positions(mask: Array) -> list[Array]:
    """`np.nonzero` of a boolean array."""
    flat = flat_mask(mask)
    return unravelled(compress(iota(flat.dims, axes(1)[0]), flat), mask.dims)


def placed(array: Array, first: int, rank: int) -> Array:
    """A view of that rank with the array's axes from `first` on, and axes of size 1 around them."""
    dims = (ONE,) * first + array.dims + (ONE,) * (rank - first - array.ndim)
    return view(array, dims, axes(rank)[first : first + array.ndim])


class Advanced(NamedTuple):
    """An integer or boolean array in a key. It starts at `axis` of the basic view, and `named` of the array."""

    indices: Array
    axis: int
    named: int


@dataclass(frozen=True, slots=True)
class Key:
    """`base` is the array under the key's integers, slices and new axes. The advanced indices apply to it."""

    base: Array
    advanced: list[Advanced]
    adjacent: bool  # Whether the advanced indices stand together, so that their axes stay in place.
    is_element: bool  # Whether the key is one integer for each axis.
    copies: bool  # Whether a 0-d array stood for an integer, which makes NumPy copy.

    @property
    def mask(self) -> Array | None:
        """The boolean array, if it is the only advanced index and keeps its place."""
        single = len(self.advanced) == 1 and self.adjacent and self.advanced[0].indices.dtype.kind == "b"
        return self.advanced[0].indices if single else None


class Selection(NamedTuple):
    """The operands of `gather` or `scatter`: a position along each axis of `target`, for each element of `dims`."""

    target: Array
    positions: Sequence[Array]
    dims: Shape


def _item(item: Any) -> Any:
    """One entry of a key as None, an ellipsis, a slice, a size, or an integer or boolean array."""
    kind = kind_of(item)
    if item is None or item is Ellipsis or type(item) is slice:
        return item
    if kind is int or (kind is None and type(item) not in (Array, np.ndarray) and hasattr(type(item), "__index__")):
        return asarray(item) if isinstance(item, np.bool_) else as_size(item)
    if type(item) is Counted and item.bounds:
        return FUNCTIONS[np.arange].implementation(*item.bounds, dtype=np.intp)
    if type(item) not in (Array, np.ndarray) and not has_traced(item) and not hasattr(type(item), "__td_array__"):
        item = np.asarray(item)
        item = item if item.size else item.astype(np.intp)
    if type(item) is np.ndarray and item.dtype.kind not in "biu":
        raise IndexError(_INVALID)
    array = asarray(item)
    if array.dtype.kind not in "biu":
        raise IndexError(_INVALID)
    return array if array.ndim or array.dtype.kind == "b" else as_size(array)


def _axes_used(item: Any) -> int:
    if type(item) is Array:
        return item.ndim if item.dtype.kind == "b" else 1
    return int(item is not None and item is not Ellipsis)


def _mask_length(size: Size, length: Size, axis: int) -> Size:
    """The size of a mask's axis, which must be the array's. NumPy lets an empty one pass."""

    def mismatch(length: int, size: int) -> Exception:
        return IndexError(
            f"boolean index did not match indexed array along axis {axis}; size of axis is {length} but size of "
            f"corresponding boolean axis is {size}"
        )

    if not current().facts.decide(equal(length, size)):
        current().require(equal((length - size) * neg(-size), 0), mismatch, length, size)
    return current().facts.simplify(size)


def parse(array: Array, key: Any) -> Key:
    """Applies the basic part of the key, and checks its integers and the shapes of its masks."""
    given = key if isinstance(key, tuple) else (key,)
    items = [_item(item) for item in given]
    spare = array.ndim - sum(map(_axes_used, items))
    ellipses = sum(item is Ellipsis for item in items)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if spare < 0:
        used = array.ndim - spare
        raise IndexError(f"too many indices for array: array is {array.ndim}-dimensional, but {used} were indexed")
    lengths = array.dims
    dims: list[Size] = []
    index: list[Size] = []
    advanced = []

    def keep(count: int, first: Size = ZERO, step: Size = ONE, size: Size | None = None) -> None:
        for _ in range(count):
            dims.append(lengths[len(index)] if size is None else size)
            index.append(first + step * axes(len(dims))[-1])

    for item in items if ellipses else [*items, Ellipsis]:
        axis = len(index)
        if item is None:
            dims.append(ONE)
        elif item is Ellipsis:
            keep(spare)
        elif type(item) is slice:
            keep(1, *resolve_slice(item, lengths[axis]))
        elif type(item) is Size:
            index.append(checked_index(item, lengths[axis], axis))
        elif item.ndim == 0:
            advanced.append(Advanced(placed(item, 0, 1), len(dims), axis))
            dims.append(ONE)
        else:
            advanced.append(Advanced(item, len(dims), axis))
            if item.dtype.kind != "b":
                keep(1)
                continue
            for along, size in enumerate(item.dims, axis):
                keep(1, size=_mask_length(size, lengths[along], along))
    places = [place for place, item in enumerate(items) if type(item) in (Array, Size)]
    return Key(
        view(array, dims, index),
        advanced,
        adjacent=not places or places[-1] - places[0] < len(places),
        is_element=not dims and not ellipses,
        copies=any(type(x) is np.ndarray or (type(x) is Array and not x.is_scalar) for x in given),
    )


def _cannot_broadcast(a: int, b: int) -> Exception:
    return IndexError(f"shape mismatch: indexing arrays could not be broadcast together with sizes {a} and {b}")


def selection(key: Key) -> Selection:
    """Checks the bounds of the key's arrays, and spreads them over the dims of the result."""
    base, unchecked = key.base, {}
    chosen: dict[int, Array] = {}
    for indices, axis, named in key.advanced:
        if indices.dtype.kind == "b":
            chosen.update(enumerate(true_positions(indices), axis))
        else:
            chosen[axis], unchecked[axis] = indices, named
    common = broadcast_shapes(*(array.dims for array in chosen.values()), fail=_cannot_broadcast)
    for axis, named in unchecked.items():
        chosen[axis] = checked_positions(chosen[axis], base.dims[axis], named, common)
    others = [size for axis, size in enumerate(base.dims) if axis not in chosen]
    first = min(chosen, default=0) if key.adjacent else 0
    end = first + len(common)
    dims = (*others[:first], *common, *others[first:])
    free = iter(axes(len(dims))[:first] + axes(len(dims))[end:])
    positions = [
        placed(chosen[axis], end - chosen[axis].ndim, len(dims)) if axis in chosen else iota(dims, next(free))
        for axis in range(base.ndim)
    ]
    return Selection(base, positions, dims)


def locate(array: Array, key: Any) -> Selection:
    """The elements that `array[key]` names, for any key, with all bounds checked."""
    return selection(parse(array, key))


def taken(array: Array, positions: Array, axis: int) -> Array:
    """`np.take`, for i64 positions known to be in bounds."""
    dims = (*array.dims[:axis], *positions.dims, *array.dims[axis + 1 :])
    free = [iota(dims, position) for position in axes(len(dims))]
    result = gather(array, [*free[:axis], placed(positions, axis, len(dims)), *free[axis + positions.ndim :]], dims)
    result.cell.c_order = True
    return result
