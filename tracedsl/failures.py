"""What happens when a call is not compiled: it runs undecorated, or fails with an error in the user's terms."""

from __future__ import annotations

import copy
import dataclasses
import linecache
import os
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from .errors import TraceError, without_our_frames
from .graph.nodes import SourceLine
from .trace.context import user_line
from .trace.trees import children


def as_arrays(result: Any) -> Any:
    """An undecorated call's result, with each number in it as a 0-d array, as a compiled call gives it."""
    if isinstance(result, np.number | np.bool_) or type(result) in (bool, int, float, complex):
        array = np.asarray(result)
        return result if array.dtype == object else array
    if dataclasses.is_dataclass(result) and not isinstance(result, type):
        names = [field.name for field in dataclasses.fields(result)]

        def rebuild(items: Any) -> Any:
            twin = copy.copy(result)
            for name, item in zip(names, items):
                object.__setattr__(twin, name, item)
            return twin

        parts: Any = [getattr(result, name) for name in names], rebuild
    else:
        parts = children(result)
    items = [as_arrays(item) for item in parts[0]] if parts else []
    return result if not parts or all(new is old for new, old in zip(items, parts[0])) else parts[1](items)


def _place_of(error: BaseException) -> SourceLine | None:
    places = [user_line(frame, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((place for place in reversed(places) if place), None)


def _quoted(place: SourceLine) -> str:
    text = linecache.getline(place.filename, place.line).strip()
    return f"  {os.path.basename(place.filename)}:{place.line}, in {place.function}" + (f": {text}" if text else "")


def refusal(error: BaseException, message: str, function: Callable[..., Any]) -> BaseException:
    """A `TraceError` that quotes the line at which tracing stopped, between the problem and the way out."""
    code = getattr(function, "__code__", None)
    place = _place_of(error) or (SourceLine(code.co_filename, code.co_firstlineno, code.co_name) if code else None)
    problem, _, way_out = message.partition(". ")
    kind = type(error) if isinstance(error, TraceError) and isinstance(error, TypeError | ValueError) else TraceError
    lines = [problem + "." * bool(way_out), _quoted(place) if place else "", way_out]
    return without_our_frames(kind("\n".join(filter(None, lines))), place)


def explain(error: Exception, function: Callable[..., Any], run: Callable[[], Any]) -> BaseException:
    """The exception to raise for one that tracing met. `run` calls the undecorated function."""
    if isinstance(error, TraceError):
        return refusal(error, str(error), function)
    if isinstance(error, RecursionError):
        return refusal(error, "Recursion whose depth depends on the data cannot be compiled. Use a loop.", function)
    try:
        run()
    except Exception as own:
        # NumPy has made the earlier writes, and has the best words for what went wrong.
        sizes, place = getattr(error, "sizes", None), _place_of(error)
        if sizes and place:
            own.add_note(f"{_quoted(place)}\n  with {', '.join(f'{name} = {size}' for name, size in sizes.items())}")
        own.__context__ = None if own.__context__ is error else own.__context__
        return without_our_frames(own)
    message = f"NumPy runs this line, but it cannot be compiled: {error!r}. Write it another way, or move it outside."
    failure = refusal(error, message, function)
    failure.__cause__ = error
    return failure
