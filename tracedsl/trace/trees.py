"""Nested Python containers, taken apart into their leaves and put together again."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

Rebuild = Callable[[Sequence[Any]], Any]


class Traced:
    """A stand-in for a value that exists only at run time. It may claim that value's class, so test `type()`."""

    __slots__ = ()


def is_users(value: Any) -> bool:
    """Whether the value is a function, class or object of the user's, which works only while tracing."""
    return hasattr(type(value), "__td_user__") or (type(value) is FunctionType and "__td__" in value.__globals__)


def _with_extra_fields(kind: Any, items: Sequence[Any]) -> Any:
    made = tuple.__new__(kind, items[: len(kind._fields)])
    vars(made).update(zip(kind._extra_fields, items[len(kind._fields) :]))
    return made


def children(value: Any) -> tuple[Sequence[Any], Rebuild] | None:
    """A container's items and a function that makes its like from new ones, or None for a leaf."""
    kind = type(value)
    if kind is tuple or kind is list:
        return value, kind
    if issubclass(kind, tuple) and (extra := getattr(kind, "_extra_fields", ())):  # As some of SciPy's results have.
        return (*value, *(getattr(value, name) for name in extra)), functools.partial(_with_extra_fields, kind)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return value, functools.partial(tuple.__new__, kind)
    if issubclass(kind, dict) and kind.__module__ in ("builtins", "collections"):
        keys, empty = list(value), value.copy()
        empty.clear()
        return list(value.values()), lambda items: empty | dict(zip(keys, items))
    if kind is slice:
        return (value.start, value.stop, value.step), lambda items: slice(*items)
    return kind.__td_children__(value) if hasattr(kind, "__td_children__") else None


def leaves(value: Any) -> Iterator[Any]:
    if parts := children(value):
        for item in parts[0]:
            yield from leaves(item)
    else:
        yield value


def has_traced(value: Any) -> bool:
    return any(issubclass(type(leaf), Traced) for leaf in leaves(value))


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    parts = children(value)
    return parts[1]([map_leaves(function, item) for item in parts[0]]) if parts else function(value)


def template(value: Any, is_hole: Callable[[Any], bool]) -> tuple[list[Any], Rebuild]:
    """The holes in `value`, and a function that builds a new `value` with others in their place."""
    holes: list[Any] = []

    def plan(item: Any) -> Rebuild:
        if is_hole(item):
            holes.append(item)
            return operator.itemgetter(len(holes) - 1)
        parts = children(item)
        if parts is None:
            return lambda fills: item
        start, plans, rebuild = len(holes), [plan(inner) for inner in parts[0]], parts[1]
        if all(type(inner) is operator.itemgetter for inner in plans):
            stop = len(holes)
            return lambda fills: rebuild([*fills[start:stop]])
        return lambda fills: rebuild([inner(fills) for inner in plans])

    return holes, plan(value)
