"""Compares two results, or two calls, and says in a sentence how they differ."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph.signature import describe


class Tolerance(NamedTuple):
    """Floating-point elements may differ by the sum of these. `ulps` counts in steps of the expected magnitude."""

    ulps: float = 0
    rtol: float = 0
    atol: float = 0


@dataclasses.dataclass(frozen=True)
class Container:
    """Stands for a container in `leaves`: what must agree before its contents are compared."""

    kind: type
    keys: int | frozenset[Any]

    def __repr__(self) -> str:
        if isinstance(self.keys, int):
            return f"a {self.kind.__name__} of {self.keys}"
        return f"a {self.kind.__name__} of {sorted(self.keys, key=repr)}"


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each part of nested tuples, lists, dicts and dataclasses, with its path. A container precedes its contents."""
    keys: int | frozenset[Any]
    if isinstance(value, tuple | list):
        keys, parts = len(value), [(f"[{i}]", part) for i, part in enumerate(value)]
    elif isinstance(value, Mapping):
        keys, parts = frozenset(value), [(f"[{key!r}]", part) for key, part in value.items()]
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = [(f".{field.name}", getattr(value, field.name)) for field in dataclasses.fields(value)]
        keys = len(parts)
    else:
        yield path, value
        return
    yield path, Container(type(value), keys)
    for step, part in parts:
        yield from leaves(part, path + step)


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | int | float | complex)


def mismatches(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    """Where two arrays of one type differ. NaNs are alike, and so are the two zeros."""
    with np.errstate(all="ignore"):
        wrong = np.asarray((actual != expected) & ((actual == actual) | (expected == expected)))
        if expected.dtype.kind not in "fc" or not wrong.any():
            return wrong
        info, wide = np.finfo(expected.dtype), np.result_type(expected.dtype, np.float64)
        magnitude = np.abs(expected.astype(wide))
        step = np.maximum(magnitude * float(info.eps), float(info.smallest_subnormal))
        allowed = tolerance.ulps * step + tolerance.rtol * magnitude + tolerance.atol
        return wrong & ~(np.isfinite(expected) & (np.abs(actual.astype(wide) - expected) <= allowed))


class Excuses:
    """Which differences from a reference's value are not errors. In this base class, none."""

    def shape(self, path: str, expected: np.ndarray) -> bool:
        return False

    def elements(self, path: str, actual: np.ndarray, expected: np.ndarray, wrong: np.ndarray) -> np.ndarray:
        """Those of the `wrong` elements that have no excuse."""
        return wrong


def _leaf_difference(path: str, actual: Any, expected: Any, tolerance: Tolerance, excuses: Excuses) -> str | None:
    if not (is_numeric(actual) and is_numeric(expected)):
        if actual is expected or (type(actual) is type(expected) and np.all(actual == expected)):
            return None
        found, wanted = (describe(value) if is_numeric(value) else repr(value) for value in (actual, expected))
        return f"{path} is {found}, expected {wanted}"
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        if (actual.dtype, actual.ndim) == (expected.dtype, expected.ndim) and excuses.shape(path, expected):
            return None
        return f"{path} is {describe(actual)}, expected {describe(expected)}"
    wrong = mismatches(actual, expected, tolerance)
    if not wrong.any() or not (wrong := excuses.elements(path, actual, expected, wrong)).any():
        return None
    if expected.ndim == 0:
        return f"{path} is {actual[()]!s}, expected {expected[()]!s}"
    first = np.unravel_index(np.argmax(wrong), wrong.shape)
    place = f"{path}[{', '.join(map(str, first))}]"
    return f"{place} is {actual[first]!s}, expected {expected[first]!s} ({wrong.sum()} of {wrong.size} elements differ)"


def parts_difference(
    actual: Mapping[str, Any], expected: Mapping[str, Any], tolerance: Tolerance, excuses: Excuses
) -> str | None:
    """The first difference between two dicts of `leaves`."""
    found = (_leaf_difference(path, actual.get(path), leaf, tolerance, excuses) for path, leaf in expected.items())
    return next(filter(None, found), None)


def difference(actual: Any, expected: Any, *, ulps: float = 0, rtol: float = 0, atol: float = 0) -> str | None:
    """How two results differ in structure, dtype, shape or value; None if they do not.

    A number counts as a 0-d array. Strides, NaN payloads and the sign of a zero are not compared.
    """
    parts = [dict(leaves(value, "result")) for value in (actual, expected)]
    return parts_difference(parts[0], parts[1], Tolerance(ulps, rtol, atol), Excuses())


def assert_same(actual: Any, expected: Any, *, ulps: float = 0, rtol: float = 0, atol: float = 0) -> None:
    """Raises AssertionError with the `difference`, if there is one. Values must be equal unless told otherwise."""
    __tracebackhide__ = True
    if problem := difference(actual, expected, ulps=ulps, rtol=rtol, atol=atol):
        raise AssertionError(problem)


class Outcome(NamedTuple):
    """All that a call did. `parts` holds the `leaves` of its result, then of its arguments as it left them."""

    result: Any
    error: Exception | None
    parts: dict[str, Any]


def run(function: Callable[..., Any], arguments: Sequence[Any], names: Sequence[str]) -> Outcome:
    """Calls the function, which may write to the arguments. Floating-point warnings are no part of an outcome."""
    result, error = None, None
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        try:
            result = function(*arguments)
        except Exception as raised:
            error = raised
    parts = dict(leaves(result, "result"))
    for name, argument in zip(names, arguments, strict=True):
        parts.update(leaves(argument, f"after the call, {name}"))
    return Outcome(result, error, parts)


def outcome_difference(actual: Outcome, expected: Outcome, tolerance: Tolerance, excuses: Excuses) -> str | None:
    """How two calls differ in exception class, result or written arguments; None if they do not."""
    if type(actual.error) is not type(expected.error):
        found, wanted = (
            f"raised {type(e).__name__} ({e})" if e else "returned" for e in (actual.error, expected.error)
        )
        return f"the function {found}, but the reference {wanted}"
    return parts_difference(actual.parts, expected.parts, tolerance, excuses)
