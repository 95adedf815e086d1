"""Lists that a traced loop or branch appends to, kept in an array that doubles when it is full.

Only a local list whose every use is known qualifies, so that nothing can tell it from Python's.
"""

from __future__ import annotations

from collections.abc import Hashable
from types import CellType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..errors import TraceError
from ..graph.facts import equal
from ..graph.nodes import Input
from ..graph.sizes import pos
from ..graph.types import F64
from .array import Array
from .branches import choose
from .comprehensions import fold, is_fold
from .context import NeedsUnrolling, Restart, current
from .convert import as_size, asarray
from .library import route
from .list_uses import CONSUMERS
from .merge import UNUSED
from .number import check, kind_of, python_number
from .primitives import empty
from .trees import leaves

_PYTHON_NUMBERS, _ANY_ITEMS, _PLAIN = range(1, 4)  # Hints, tried in this order.


class _Site(NamedTuple):
    place: Hashable


def _has_rows_like(store: Any, row: Array) -> bool:
    if type(store) is not Array or (store.dtype, store.ndim) != (row.dtype, row.ndim + 1):
        return False
    return all(current().facts.prove(equal(a, b)) for a, b in zip(store.dims[1:], row.dims))


class Growing:
    """It holds a plain list until a traced block appends to it, and then starts the trace over with an array."""

    def __init__(self, site: Hashable, items: list[Any]) -> None:
        self.site, self.hint, self.depth = site, current().hints.get(site), len(current().blocks)
        self.plain = None if self.hint else items
        # The store's own length cannot serve as its room: a path that has not made one takes that of the others.
        self.store, self.count, self.room = CellType(UNUSED), CellType(0), CellType(0)
        for item in items if self.hint else ():
            self.append(item)

    def __td_children__(self) -> tuple[list[Any], Any]:
        return [self.store, self.count, self.room, self.plain], lambda _: self

    def give_up(self) -> NoReturn:
        raise Restart(self.site, _PLAIN)

    def append(self, item: Any) -> None:
        if self.plain is not None:
            if len(current().blocks) > self.depth:
                raise Restart(self.site, _PYTHON_NUMBERS)
            return self.plain.append(item)
        if self.hint == _PYTHON_NUMBERS and not kind_of(item):
            raise Restart(self.site, _ANY_ITEMS)
        row, store, count = self._row(item), self.store.cell_contents, self.count.cell_contents

        def larger() -> tuple[Array, Any]:
            made = empty((pos(as_size(room := 2 * count + 8)), *row.dims), row.dtype)
            if store is not UNUSED:
                made[:count] = store[:count]
            return made, room

        if store is UNUSED:
            store, room = larger()
        elif _has_rows_like(store, row):
            store, room = choose(count < self.room.cell_contents, lambda: (store, self.room.cell_contents), larger)
        else:
            self.give_up()
        store[count] = row
        self.store.cell_contents, self.count.cell_contents, self.room.cell_contents = store, count + 1, room

    def _row(self, item: Any) -> Array:
        """The array gets a copy where a list would hold the item itself, so the item must never change."""
        parts = list(item) if type(item) is tuple else [item]
        if not all(kind_of(part) or isinstance(part, np.number | np.bool_) or type(part) is Array for part in parts):
            self.give_up()
        cells = [part.cell for part in leaves(parts) if type(part) is Array and not part.is_scalar]

        def verify() -> None:
            for cell in (alias for item in cells for alias in item.with_aliases()):
                if cell.written or (isinstance(cell.node, Input) and not cell.node.by_reference):
                    self.give_up()

        current().last_checks.append(verify)
        try:
            return asarray(item)
        except (ValueError, TraceError):
            self.give_up()

    def filled(self) -> Any:
        store = self.store.cell_contents
        if self.plain is not None or store is UNUSED:
            return self.plain or []
        return store[: self.count.cell_contents] if type(store) is Array else self.give_up()

    def __getitem__(self, key: Any) -> Any:
        items = self.filled()
        if self.plain is not None:
            try:
                return items[key]
            except NeedsUnrolling:
                self.give_up()
        if type(items) is list or items.ndim > 1 or not (kind_of(key) is int or isinstance(key, np.integer)):
            self.give_up()
        return self.as_item(items[key])

    def as_item(self, element: Array) -> Any:
        return python_number(element) if self.hint == _PYTHON_NUMBERS else element


def growing(site: Hashable, items: list[Any]) -> Any:
    site = _Site(site)
    return items if current().hints.get(site) == _PLAIN else Growing(site, items)


def retry_with_plain_lists() -> None:
    """After a refusal: an unrolled loop gives a list of constants, which may be what the code needs."""
    for site, hint in current().hints.items():
        if type(site) is _Site and hint != _PLAIN:
            raise Restart(site, _PLAIN)


def _no_items() -> TraceError:
    return TraceError("This list is empty, so its array has another dtype or rank than otherwise. Test its length.")


def consume(function: Any, value: Any, is_reversed: bool) -> Any:
    """`function(value)` or `function(value[::-1])`."""
    items = value.filled() if type(value) is Growing else value
    items = items[::-1] if is_reversed else items
    if type(value) is not Growing or type(items) is list:
        return route(function)(items)
    if is_fold(function, 1) and items.ndim == 1:
        return fold(function, lambda folding: folding.each(items, lambda x: folding.take(value.as_item(x))), True)
    if not any(function is known for known in CONSUMERS):
        value.give_up()
    if function is len:
        return value.count.cell_contents
    if function is np.stack or function is np.vstack:
        check(value.count.cell_contents > 0, function, [])
    elif (items.dtype, items.ndim) != (F64, 1):
        check(value.count.cell_contents > 0, _no_items)
    if function is np.vstack and items.ndim != 2:
        items = items[:, None] if items.ndim == 1 else items.reshape(-1, *items.shape[2:])
    is_reduction = function not in (np.array, np.asarray, np.stack, np.vstack)
    return route(function)(items) if is_reduction else items.copy()
