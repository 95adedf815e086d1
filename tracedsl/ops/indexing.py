"""`array[key]` and `array[key] = value`."""

from __future__ import annotations

from typing import Any

from ..graph import nodes
from ..graph.facts import equal
from ..graph.sizes import ONE, ZERO
from ..trace.array import Array, as_result, fresh
from ..trace.context import current, is_mutable
from ..trace.convert import asarray, assignable
from ..trace.primitives import apply, axes, broadcast_to, compress, copy, gather, scatter, view, write
from ..trace.registry import METHODS, registers
from .keys import Key, flat_mask, flattened, parse, placed, selection

_MAX_UNMASKED_NODES = 100


def masked(values: Array, mask: Array) -> Array:
    """`values[mask]` for equal shapes. It notes what it selected from, for `_unmasked`."""
    result = compress(flattened(values), flat_mask(mask))
    current().remember(("selected from", result.read()), lambda: (values.snapshot(), mask.snapshot()))
    return result


def _unmasked(value: Array, mask: Array) -> Array | None:
    """An array `whole` such that `value` is `whole[mask]`, if `value` is elementwise in selections by that mask."""
    found: dict[nodes.Node, Array | None] = {}

    def whole(node: nodes.Node) -> Array | None:
        if node in found or len(found) > _MAX_UNMASKED_NODES or is_mutable(node):
            return found.get(node)
        found[node] = None
        if not node.shape:
            found[node] = fresh(node)
        elif isinstance(node, nodes.Compress):
            source = current().remember(("selected from", node), lambda: None)
            found[node] = fresh(source[0]) if source and source[1] is mask.snapshot() else None
        elif isinstance(node, nodes.Map):
            operands = [array for array in map(whole, node.operands) if array is not None]
            if len(operands) == len(node.operands):
                found[node] = apply(node.op, *operands, dtype=node.dtype)
        return found[node]

    return whole(value.read())


@registers(METHODS, "__getitem__")
def getitem(array: Array, key: Any) -> Array:
    parsed = parse(array, key)
    base, mask = parsed.base, parsed.mask
    if parsed.is_element:
        return as_result(base)
    if not parsed.advanced:
        return copy(base) if parsed.copies else base
    if mask is not None and mask.ndim == base.ndim:
        return masked(base, mask)
    return gather(*selection(parsed))


def without_leading_ones(value: Array, rank: int) -> Array:
    """Assignment, unlike broadcasting, drops axes of size 1 that the target lacks."""
    extra = value.ndim - rank
    if extra <= 0:
        return value
    for size in value.dims[:extra]:
        problem = f"could not broadcast an input array of rank {value.ndim} into one of rank {rank}"
        current().require(equal(size, ONE), lambda _, problem=problem: ValueError(problem), size)
    return view(value, value.dims[extra:], [ZERO] * extra + axes(rank))


def write_where(target: Array, value: Array, mask: Array) -> None:
    """Writes where the mask is true. Value and mask broadcast to the target."""
    value, mask = (broadcast_to(x, target.dims) if x.ndim else x for x in (value, mask))
    write(target, apply("where", mask, value, target))


def _assign_by_mask(key: Key, mask: Array, value: Array) -> bool:
    """Assigns in one elementwise pass, if that needs no count of the mask."""
    base, axis = key.base, key.advanced[0].axis
    if mask.ndim == base.ndim and value.ndim > 1:
        raise TypeError(
            "NumPy boolean array indexing assignment requires a 0 or 1-dimensional input, input has "
            f"{value.ndim} dimensions"
        )
    whole: Array | None = value
    if value.ndim > base.ndim - axis - mask.ndim:
        whole = _unmasked(value, mask) if mask.ndim == base.ndim else None
    if whole is not None:
        write_where(base, whole, placed(mask, axis, base.ndim))
    return whole is not None


@registers(METHODS, "__setitem__")
def setitem(array: Array, key: Any, value: Any) -> None:
    if array.is_scalar or array.read_only:
        write(array, copy(array))  # Raises, and NumPy does so before it looks at the key.
    parsed = parse(array, key)
    if not parsed.advanced:
        source = assignable(value, array.dtype)
        if source.ndim > parsed.base.ndim and (parsed.is_element or isinstance(value, list | tuple)):
            raise ValueError("setting an array element with a sequence.")
        write(parsed.base, without_leading_ones(source, parsed.base.ndim))
        return
    source, mask = asarray(value, array.dtype), parsed.mask
    if mask is None or not _assign_by_mask(parsed, mask, source):
        target, positions, dims = selection(parsed)
        scatter(target, positions, copy(without_leading_ones(source, len(dims))), dims)
