"""The two ways tracedsl declines to compile: an error for code, a warning for an unusual call."""

from __future__ import annotations

import ast
import linecache
import os
from collections.abc import Iterator
from types import TracebackType

PACKAGE = os.path.dirname(__file__) + os.sep


class TraceError(Exception):
    """The function's code cannot be compiled. The message names the user's line and the way out."""

    __module__ = "tracedsl"


class FallbackWarning(UserWarning):
    """An unusual call of good code ran undecorated. The message says why."""

    __module__ = "tracedsl"


def without_our_frames(error: BaseException, place: tuple[str, int, str] | None = None) -> BaseException:
    """The error, with a traceback of the user's frames alone. It starts at `place`: a file, line and function."""
    frames = [
        pair for pair in _entries(error.__traceback__) if not pair.tb_frame.f_code.co_filename.startswith(PACKAGE)
    ]
    trace = None
    for entry in reversed([_frame_at(*place), *frames] if place else frames):
        trace = TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(trace)


def _entries(trace: TracebackType | None) -> Iterator[TracebackType]:
    while trace:
        yield trace
        trace = trace.tb_next


def _frame_at(filename: str, line: int, function: str) -> TracebackType:
    """A traceback entry for a line that ran as native code, made by raising in code that claims to stand there."""
    width = len(linecache.getline(filename, line).rstrip())
    statement = ast.parse("unset")
    for node in ast.walk(statement):
        node.lineno = node.end_lineno = line  # type: ignore[attr-defined]
        node.col_offset, node.end_col_offset = 0, width  # type: ignore[attr-defined]
    try:
        exec(compile(statement, filename, "exec").replace(co_name=function), {})
    except NameError as error:
        return list(_entries(error.__traceback__))[-1]
    raise AssertionError
