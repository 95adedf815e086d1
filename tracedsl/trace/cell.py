"""The storage behind a traced array and all its views."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from ..errors import TraceError
from ..graph.nodes import Copy, Node
from .context import Restart, current, is_mutable, origin

EXACT_ALIASING = "exact aliasing"


class Cell:
    """Holds a shared, immutable node until something writes to it, and storage of its own from then on.

    A *twin* is a cell that NumPy may have given the same memory: the other side of a reshape. Which it did matters
    only once one is written while the other lives, so that is when tracing starts over and finds out.
    """

    def __init__(self, node: Node, c_order: bool = False) -> None:
        self.node = node
        self.block = current().blocks[-1]
        self.c_order = c_order or len(node.shape) < 2  # Whether NumPy's array is sure to be C-contiguous.
        self.pinned = False  # Whether the storage is known by another name too, so that it cannot be replaced.
        self.written = False
        self.source: Any = None  # Where an array from outside comes from.
        self.aliases: list[Cell] = []  # The cells that a variable of a branch or loop may stand for.
        self.may_be_read_only = False  # Whether it stands for a read-only array on some paths only.
        self.mirrors: dict[Cell, Callable[[], None]] = {}  # Twins for sure, with what brings each up to date.

    @functools.cached_property
    def twins(self) -> weakref.WeakSet[Cell]:
        return weakref.WeakSet()

    def own(self) -> Node:
        """The cell's own storage, made in the block that made the cell so that all later code sees it."""
        if not is_mutable(self.node):
            self.node = Copy(self.node.type, (self.node,), not self.c_order, origin=self.node.origin or origin())
            self.block.nodes.append(self.node)
        return self.node

    def pair_with(self, other: Cell) -> None:
        for twin in [other, *other.twins]:
            twin.twins.add(self)
            self.twins.add(twin)

    def mirror(self, other: Cell, refresh: Callable[[], None], write_back: Callable[[], None]) -> None:
        """Ties this cell to one whose memory it shares in another dtype. A write to either is copied to the other."""
        if EXACT_ALIASING in current().hints:
            other.mirrors[self], self.mirrors[other] = refresh, write_back
        else:
            self.pair_with(other)

    def update_mirrors(self) -> None:
        for other, update in list(self.mirrors.items()):
            if other.block in current().blocks:
                back = other.mirrors.pop(self)
                del self.mirrors[other]
                update()
                self.mirrors[other], other.mirrors[self] = update, back
            elif other.pinned:
                self.need_exact_aliasing()

    def need_exact_aliasing(self) -> None:
        if EXACT_ALIASING not in current().hints:
            raise Restart(EXACT_ALIASING, True)
        raise TraceError(
            "NumPy shares memory between this array and one made from it in a way that compiled code "
            "cannot follow here. Call `.copy()` on the one that is written."
        )

    def mark_written(self) -> None:
        seen, cells = {self}, [self]
        for cell in cells:
            if cell.twins or (cell.mirrors and cell is not self):
                cell.need_exact_aliasing()
            if cell.may_be_read_only:
                raise TraceError("This array is read-only on some of the paths that lead here. Write to a `.copy()`.")
            cell.written = True
            current().has_effects |= cell.source is not None
            cells += [alias for alias in cell.aliases if alias not in seen]
            seen.update(cell.aliases)
        current().epoch += 1

    @property
    def can_rebind(self) -> bool:
        return not self.pinned and self.block is current().blocks[-1]
