"""Comprehensions as loops that are traced once: those that `sum` and its like fold, and those that become arrays."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from types import CellType
from typing import Any

import numpy as np

from ..graph.facts import at_least
from ..graph.nodes import Block
from ..graph.sizes import pos
from .array import Array
from .branches import RAISED, branch_on, choose, run_block
from .context import NeedsUnrolling, Restart, current
from .convert import asarray
from .invariants import outer_sizes
from .library import route
from .loops import Counted, as_counted, is_short, run_loop
from .merge import UNUSED
from .number import check, kind_of, of_size, truth
from .primitives import empty
from .state import State, read

_COLLECTORS = (np.array, np.asarray, np.stack, np.sum, np.prod, np.mean, np.min, np.max, np.argmin, np.argmax)
_COMPENSATES = sys.version_info >= (3, 12)  # Whether `sum` keeps the rounding errors of Python floats.


def is_fold(function: Any, count: int) -> bool:
    """Whether `fold` stands in for this function with so many arguments."""
    return function is sum or (count == 1 and any(function is known for known in (math.prod, min, max, any, all)))


class Fold:
    """Rewritten code calls `each` for a `for` clause, `when` for an `if` clause, and `take` for the item."""

    def __init__(self, function: Any, start: Any, is_lazy: bool) -> None:
        self.function = function
        self.value = CellType(start)
        self.error = CellType(0.0)  # What rounding has taken from a sum of Python floats.
        self.found = CellType(False)  # Whether `min` or `max` has met an item, or `any` or `all` has its answer.
        self.stops = ("found",) if is_lazy and function in (any, all) else ()

    def _state(self, closure: Any) -> State:
        return State.over({"": self.value, "error": self.error, "found": self.found}, closure)

    def each(self, iterable: Any, body: Callable[[Any], Any]) -> None:
        run_loop(iterable, body, self._state(body), self.stops)

    def when(self, condition: Any, then: Callable[[], Any]) -> None:
        branch_on(condition, (then, lambda: None), lambda: self._state(then))

    def take(self, item: Any) -> None:
        value, found = read(self.value.cell_contents), self.found.cell_contents
        if self.function is sum:
            self._add(value, item)
        elif self.function is math.prod:
            self.value.cell_contents = value * item
        elif self.function in (any, all):
            self.found.cell_contents = found | (truth(item) == (self.function is any))
        else:
            self.value.cell_contents = choose(found, lambda: route(self.function)(value, item), lambda: item)
            self.found.cell_contents = True

    def _add(self, total: Any, item: Any) -> None:
        if _COMPENSATES and kind_of(total) is float and kind_of(item) is None:
            total = self._corrected(total)
            self.error.cell_contents = 0.0
        self.value.cell_contents = rounded = total + item
        if _COMPENSATES and kind_of(total) is float and kind_of(item) is float:
            taken = rounded - total
            self.error.cell_contents += (total - (rounded - taken)) + (item - taken)

    def _corrected(self, total: Any) -> Any:
        error = self.error.cell_contents
        return choose((error != 0) & (abs(error) < math.inf), lambda: total + error, lambda: total)

    def result(self) -> Any:
        value, found = read(self.value.cell_contents), self.found.cell_contents
        if self.function in (any, all):
            return found == (self.function is any)
        if self.function in (min, max):
            if found is False:
                self.function(())
            check(found, self.function, ())
        return self._corrected(value) if self.function is sum and kind_of(value) is float else value


def fold(function: Any, run: Callable[[Fold], None], is_lazy: bool, *start: Any) -> Any:
    """`function(comprehension, *start)`, where `run` makes the comprehension's calls."""
    folding = Fold(function, start[0] if start else {sum: 0, math.prod: 1}.get(function, UNUSED), is_lazy)
    run(folding)
    return folding.result()


class Collector:
    """A call whose first argument is a list comprehension. NumPy would make an array of the list, so we fill one."""

    def __init__(self, function: Any, /, *arguments: Any, **keywords: Any) -> None:
        self.function, self.arguments, self.keywords = function, arguments, keywords
        self.takes_array = any(function is known for known in _COLLECTORS)
        self.takes_array &= function is not np.stack or not (arguments or keywords)
        converts = function is np.array or function is np.asarray
        self.dtype = keywords.get("dtype", arguments[0] if arguments else None) if converts else None

    def listed(self, iterable: Any, make: Callable[[Any], Any]) -> Any:
        """`[make(item) for item in iterable]`, or the array of that list."""
        items = as_counted(iterable) if self.takes_array else None
        model = None if items is None or is_short(items) else self._model(items, make)
        if items is None or model is None:
            return [make(item) for item in iterable]
        array = empty((pos(items.span), *model.dims), model.dtype)

        def body(position: Any) -> None:
            array[of_size(position)] = asarray(make(items.item(position)), self.dtype)

        run_loop(Counted(items.span, lambda position: position), body, State.over({}, make), (), make.__code__)
        return array

    def _model(self, items: Counted, make: Callable[[Any], Any]) -> Array | None:
        """An item from a trial trace, if there is one and all are arrays of its shape."""
        trace, is_outer, state = current(), outer_sizes(), State.over({}, make)
        site = ("list", make.__code__)
        # An empty list has no dtype and no inner axes.
        if trace.hints.get(site) or not trace.facts.decide(at_least(items.span, 1)):
            return None
        position, guessed_calls = trace.symbol("trip", 0, items.span - 1).size, trace.guessed_calls
        try:
            snapshot = state.snapshot()
            model = run_block(Block(), lambda: asarray(make(items.item(position)), self.dtype))
            is_pure = not state.adopt_changes(snapshot)
        except NeedsUnrolling:
            is_pure = False
        if not is_pure or model is RAISED or not all(map(is_outer, model.dims)):
            raise Restart(site, True)  # The trial may have left its traces in Python objects.
        trace.guessed_calls = guessed_calls
        return model

    def finish(self, items: Any) -> Any:
        if self.function is np.stack and type(items) is Array:
            return items
        return route(self.function)(items, *self.arguments, **self.keywords)
