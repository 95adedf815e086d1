"""Asks for memory ahead of a loop. The processor does so by itself only for plain loads, and not for masked ones."""

from __future__ import annotations

from ..graph.sizes import product
from ..lower.order import slope
from .access import LINE, prefetch
from .point import Point

# In bytes. Rows that run side by side are short, and a small array is in the cache already.
_AHEAD, _AHEAD_IN_TILE, _SMALL = 4096, 256, 1 << 20


def look_ahead(point: Point) -> None:
    """For each array that the innermost loop walks through once. Asking for plain loads too slows them by a fifth."""
    builder, nest = point.builder, point.nest
    if nest.has_tail or nest.vector is None or nest.vector is not nest.axes[-1].symbol:
        return
    loops, targets = {axis.symbol for axis in nest.axes}, nest.targets()
    streams = {
        (x.buffer, x.offset - x.offset.terms.get((), 0)): x
        for x in nest.loads() + targets
        if x.buffer.home in ("given", "heap", "object") and loops <= x.symbols and slope(x, nest.vector) == 1
    }
    if not streams:
        return
    first, ahead = next(iter(streams.values())).buffer, _AHEAD_IN_TILE if nest.jammed else _AHEAD
    with builder.when(point.size(product(first.shape)) > _SMALL // first.dtype.itemsize, hoist=True):
        for element in streams.values():
            for start in range(0, point.strip.lanes * element.dtype.itemsize, LINE):
                prefetch(point.address(element), ahead + start, to_write=element in targets)
