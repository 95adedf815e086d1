"""What rewritten code knows as `__td__`. On plain values each hook does what the syntax it replaces does."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from ..errors import TraceError
from . import arithmetic, calls, loops
from .array import Array
from .branches import both, branch, choose, either, is_pythons_own, negate
from .comprehensions import Collector, fold, is_fold
from .context import current
from .convert import to_int
from .growing import consume, growing
from .library import Routed, is_library, note_change, unrouted
from .library import route as call
from .loops import for_loop, while_loop
from .members import attribute
from .merge import UNUSED
from .number import Number, truth
from .objects import real_object, refuse_write, source_of
from .registry import HANDLERS, registers
from .state import read
from .trees import Traced, is_users, leaves

__all__ = ["UNUSED", "both", "branch", "call", "caught", "choose", "either", "for_loop", "identical", "indexed"]
__all__ += ["negate", "read", "refuse", "refuse_write", "sequence", "text", "truth", "trying", "while_loop"]
__all__ += ["Collector", "consume", "growing", "attribute", "fold", "is_fold"]

HANDLERS["arithmetic"] = arithmetic.arithmetic
HANDLERS["hooks"] = sys.modules[__name__]  # type: ignore[assignment]


def refuse(problem: str) -> NoReturn:
    raise TraceError(problem)


def sequence(function: Any) -> Callable[..., Any]:
    def make(*operands: Any, **keywords: Any) -> Any:
        counted = loops.sequence(function, *operands, **keywords) if function in loops.SEQUENCES else None
        return call(function)(*operands, **keywords) if counted is None else counted

    return make


class _Assigned:
    """A Python container as the target of an assignment."""

    def __init__(self, container: Any) -> None:
        self.container = container

    def __getitem__(self, key: Any) -> Any:
        return self.container[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        # `params["w"] -= step` assigns the array that was there.
        is_new = isinstance(self.container, dict) and key not in self.container
        if is_new or self.container[key] is not value:
            note_change(self.container)
            self.container[key] = value

    def __delitem__(self, key: Any) -> None:
        note_change(self.container)
        del self.container[key]


def indexed(value: Any, is_target: bool) -> Any:
    """What to subscript in place of `value`."""
    if issubclass(type(value), Traced) or is_users(value):
        return value
    if issubclass(type(value), list | dict):
        return _Assigned(value) if is_target else value
    return Routed(value) if type(value).__module__.startswith("numpy") and is_library(value) else value


@registers(HANDLERS, "text")
def text(make: Callable[..., str], is_message: bool, /, *values: Any, **named: Any) -> Any:
    """`make(*values)`, which formats a string: now if it can, and otherwise on every call."""
    traced = [leaf for leaf in leaves((values, named)) if issubclass(type(leaf), Traced)]
    if not traced or (not is_message and all(type(leaf) is Number and leaf.is_static for leaf in traced)):
        return make(*values, **named)
    return calls.call(make, values, named, calls.Expected(str))


def _is_traced_number(value: Any) -> bool:
    return type(value) is Number or (type(value) is Array and value.is_scalar)


def _is_among_traced(item: Any, container: Any) -> bool:
    return isinstance(item, int | float | np.number) and any(map(_is_traced_number, container))


def contains(item: Any, container: Any, answer: bool) -> Any:
    """`item in container`, or without `answer`, `not in`. Python would make an array's answer a plain bool."""
    is_number = _is_traced_number(item)
    if type(container) is Array:
        found = truth(container.__contains__(item))
    elif (
        is_number and issubclass(item.__class__, int | np.integer) and (items := loops.as_range(container)) is not None
    ):
        found = items.has(to_int(item))
    elif type(container) in (tuple, list, set, frozenset) and (is_number or _is_among_traced(item, container)):
        found = call(any)([item == other for other in container])
    else:
        found = item in container
    return found if answer else negate(found)


def identical(a: Any, b: Any, answer: bool) -> Any:
    """`a is b`, or without `answer`, `a is not b`."""
    for one, other in ((a, b), (b, a)):
        if type(one) is Number and one.kind is bool and type(other) is bool:
            return one if other == answer else negate(one)
    if a is not b and type(a) is type(b):
        sources = source_of(a), source_of(b)
        merged = type(a) is Array and (a.cell.aliases or b.cell.aliases)
        if merged or type(a) is Number or (type(a) is Array and None not in sources):
            raise TraceError("Whether these are the same object is not known while tracing. Compare their values.")
        for source in sources if None not in sources else ():
            current().outside.assume(source, "is")
    return (a is b or real_object(unrouted(a)) is real_object(unrouted(b))) == answer


@contextmanager
def trying() -> Iterator[None]:
    trace = current()
    trace.tries += 1
    try:
        yield
    finally:
        trace.tries -= 1


def caught() -> None:
    """Starts each `except` clause, which must not take what only tracing raises."""
    error = sys.exception()
    if not isinstance(error, Exception) or isinstance(error, TraceError):
        raise
    if not is_pythons_own(error) and "object has no attribute" not in str(error):
        raise TraceError(f"This `except` would catch {error!r}, which may come from tracing. Test with `if` instead.")
