"""The storage behind a traced array and all its views, and its ties to copies that stand for views."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import TraceError
from ..graph.nodes import Copy, Graph, Node, SourceLine
from ..graph.sizes import Size
from ..graph.variables import Aliasing
from .context import Restart, current, is_mutable, origin

_EXACT = "exact aliasing"  # The hint that holds the lines at which twins will not do.
Lines = frozenset[SourceLine | None]
Update = Callable[["Cell", "Cell"], None]  # Takes the cell that was written, and the one to bring up to date.


def _exact_lines() -> Lines:
    return current().hints.get(_EXACT, frozenset())


def is_exact_here() -> bool:
    """Whether an earlier attempt found that what this line makes must share memory just as NumPy's does."""
    return (current().place or origin()) in _exact_lines()


def _need_exact_aliasing(lines: Lines, written_at: SourceLine | None = None) -> None:
    if not lines <= _exact_lines():
        raise Restart(_EXACT, lines | _exact_lines())
    raise TraceError(
        f"NumPy shares memory between {f'the array written at line {written_at.line}' if written_at else 'this array'} "
        "and another in a way that compiled code cannot follow here. Call `.copy()` on one of them."
    )


def _reachable(cell: Cell, links: Callable[[Cell], Iterable[Cell]]) -> list[Cell]:
    seen, cells = {cell}, [cell]
    for cell in cells:
        cells += (new := [other for other in dict.fromkeys(links(cell)) if other not in seen])
        seen.update(new)
    return cells


class Cell:
    """Holds a shared, immutable node until something writes to it, and storage of its own from then on.

    A *twin* is a cell that NumPy may have given the same memory: the other side of a reshape. Which it did matters
    only once one is written while the other lives, so that is when tracing starts over and finds out.
    """

    source: Any = None  # Where an array from outside comes from.
    pinned = False  # Whether the storage is known by another name too, so that it cannot be replaced.
    written = False
    is_variable = False  # Whether a branch or loop gives it the storage of one of its `aliases`.
    holds_views = False  # Whether it may then be a view of that storage, and not all of it.
    may_be_read_only = False  # Whether it stands for a read-only array on some paths only.
    may_have_gaps = False  # Whether it is a copy that stands for a view, whose strides may be any.
    strides: Callable[[], list[Size]] | None = None  # Those strides, in elements, if it is a mirror.
    tied_at: Lines = frozenset()  # The lines that led to it from the first of its twins.
    _variables: tuple[Cell, ...] = ()  # Twins that are kept alive, since their storage lives on under other names.

    def __init__(self, node: Node, c_order: bool = False) -> None:
        self.node = node
        self.block = current().blocks[-1]
        self.c_order = c_order or len(node.shape) < 2  # Whether NumPy's array is sure to be C-contiguous.
        self.aliases: list[Cell] = []

    @functools.cached_property
    def twins(self) -> weakref.WeakSet[Cell]:
        return weakref.WeakSet()

    @functools.cached_property
    def mirrors(self) -> weakref.WeakKeyDictionary[Cell, Update]:
        """Twins for sure, with what brings each up to date."""
        return weakref.WeakKeyDictionary()

    def with_aliases(self) -> list[Cell]:
        """This cell, and all that it is so far known to stand for."""
        return _reachable(self, lambda cell: cell.aliases)

    def own(self) -> Node:
        """The cell's own storage, made in the block that made the cell so that all later code sees it."""
        if not is_mutable(self.node):
            self.node = Copy(self.node.type, (self.node,), not self.c_order, origin=self.node.origin or origin())
            self.block.nodes.append(self.node)
        return self.node

    def pair_with(self, other: Cell) -> None:
        twins = [twin for cell in _reachable(other, lambda cell: cell.mirrors) for twin in (cell, *cell.twins)]
        self.tied_at |= other.tied_at | {current().place or origin()}
        self._variables += tuple(twin for twin in twins if twin.is_variable)
        for twin in twins:
            twin.twins.add(self)
            self.twins.add(twin)
        current().tied.update([self, *twins])

    def mirror(self, other: Cell, refresh: Update, write_back: Update, strides: Callable[[], list[Size]]) -> None:
        """Ties this cell to one whose memory it shares in another dtype. A write to either is copied to the other.

        The functions must not hold on to this cell, so that the tie ends with it.
        """
        self.may_have_gaps = True
        if is_exact_here():
            self.strides = strides
            other.mirrors[self], self.mirrors[other] = refresh, write_back
            current().tied.update([self, other])
        else:
            self.pair_with(other)

    def update_mirrors(self) -> None:
        for other, update in list(self.mirrors.items()):
            if other.block in current().blocks:
                back = other.mirrors.pop(self)
                del self.mirrors[other]
                update(self, other)
                self.mirrors[other], other.mirrors[self] = update, back
            elif other.pinned:
                self.need_exact_aliasing()

    def _lines(self) -> Lines:
        return self.tied_at.union(*(twin.tied_at for twin in self.twins))

    def need_exact_aliasing(self) -> None:
        _need_exact_aliasing(self._lines())

    def wish_exact_aliasing(self) -> None:
        """As `need_exact_aliasing`, but the twins may stay if there is no other way."""
        if not self._lines() <= _exact_lines():
            self.need_exact_aliasing()

    def mark_written(self) -> None:
        trace = current()
        for cell in self.with_aliases():
            if cell.twins or (cell.mirrors and cell is not self):
                cell.need_exact_aliasing()
            if cell.may_be_read_only:
                raise TraceError("This array is read-only on some of the paths that lead here. Write to a `.copy()`.")
            cell.written = True
            trace.has_effects |= cell.source is not None
        trace.epoch += 1

    def note_write(self) -> None:
        """Leaves it to `check_ties` whether this write reaches a tied cell under another name."""
        trace = current()
        trace.writes.append(write := (self.node, origin()))
        for cell in trace.tied:
            if cell is not self and (self.is_variable or cell.is_variable) and (cell.twins or cell.mirrors):
                trace.ties_at_risk.append((*write, cell.node, cell._lines()))

    def note_carried(self, first_write: int) -> None:
        """The cell goes on to the next trip of the loop being traced, and so lives through all the body's writes."""
        trace = current()
        for cell in self.with_aliases():
            for other in (*cell.twins, *cell.mirrors) if cell.block not in trace.blocks[:-1] else ():
                if other.is_variable or other.block in trace.blocks[:-1]:
                    trace.ties_at_risk += [(*write, other.node, cell._lines()) for write in trace.writes[first_write:]]

    @property
    def can_rebind(self) -> bool:
        return not self.pinned and self.block is current().blocks[-1]


def check_ties(graph: Graph) -> None:
    """Only a whole graph tells which variables may be the same storage."""
    if risks := current().ties_at_risk:
        may_alias = functools.cache(Aliasing(graph).may_alias)
        for written, line, tied, lines in risks:
            if may_alias(written, tied):
                _need_exact_aliasing(lines, line)
