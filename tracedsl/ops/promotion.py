"""What the numeric ops share: weak and strong operands, the dtypes they compute in, and results that are called."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.facts import equal
from ..graph.types import BOOL, F16, F32, Shape
from ..trace.array import Array, as_result
from ..trace.calls import Expected, call
from ..trace.context import current
from ..trace.convert import asarray
from ..trace.number import kind_of
from ..trace.primitives import apply, broadcast_to, cast, copy, literal, supported, write
from .shapes import some_axes

NOT_GIVEN: Any = np._NoValue  # type: ignore[attr-defined]


def is_weak(value: Any) -> bool:
    return kind_of(value) in (int, float, complex)


def operand(value: Any) -> Any:
    """A Python int, float or complex as it is, and anything else as an array."""
    return value if is_weak(value) else asarray(value)


def model(value: Any) -> Any:
    """A plain stand-in with one element, on which NumPy itself tells a result's dtype or refuses the arguments."""
    if kind := kind_of(value):
        return kind(1)
    array = asarray(value)
    return np.ones((1,) * array.ndim, array.dtype)[() if array.is_scalar else ...]


def promoted(*values: Any) -> np.dtype:
    return np.result_type(*map(model, values))


def widened(array: Array) -> Array:
    """The array in a dtype that has arithmetic of its own."""
    return cast(array, F32) if array.dtype == F16 else array


def inexact(value: Any) -> Array:
    array = asarray(value)
    return cast(array, np.result_type(array.dtype, 1.0))


def parts(z: Array) -> tuple[Array, Array]:
    return apply("real", z), apply("imag", z)


def filled(like: Array, value: Any, dtype: np.dtype) -> Array:
    return copy(broadcast_to(literal(value, dtype), like.dims))


def choose(condition: Any, a: Any, b: Any) -> Array:
    """`np.where` for values of one dtype, either of which may be a plain number."""
    dtype = (a if type(a) is Array else b).dtype
    return apply("where", condition, asarray(a, dtype), asarray(b, dtype))


def as_mask(where: Any) -> Array | None:
    """The `where=` of a ufunc or a reduction, or None if it selects everything."""
    if where is True or where is NOT_GIVEN:
        return None
    if type(where) is Array and where.dtype != BOOL and not where.is_scalar:
        raise TypeError(f"Cannot cast array data from {where.dtype!r} to dtype('bool') according to the rule 'safe'")
    return asarray(where, BOOL)


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    """The axes that an `axis=` names: all of them for None."""
    return tuple(range(ndim)) if axis is None else some_axes(axis, ndim)


def as_output(out: Any) -> Array | None:
    """One `out=` argument, alone or in its tuple."""
    if type(out) is tuple:
        (out,) = out
    if out is None or (type(out) is Array and not out.is_scalar):
        return out
    if type(out) is np.ndarray:
        raise TraceError("This `out` array was made by code that is not traced. Pass it to the function instead.")
    raise TypeError("return arrays must be of ArrayType")


def require_shape(found: Shape, wanted: Shape, message: str) -> None:
    if len(found) != len(wanted):
        raise ValueError(message)
    for a, b in zip(found, wanted):
        current().require(equal(a, b), lambda a, b: ValueError(f"{message} (size {a} is different from {b})"), a, b)


def deliver(result: Array, out: Array | None) -> Array:
    """The result as the caller gets it: written into `out`, which has exactly its shape, if there is one."""
    if out is None:
        return as_result(result)
    require_shape(out.dims, result.dims, "output operand has the wrong shape")
    write(out, cast(result, out.dtype))
    return out


def quietly(function: Callable[..., Any], name: str = "") -> Callable[..., Any]:
    """`function` without floating-point warnings, which compiled code never reports."""

    def run(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords)

    run.__name__ = name or function.__name__
    return run


def expecting(dtype: np.dtype, dims: Shape) -> Expected:
    return Expected(np.ndarray if dims else np.generic, supported(dtype), dims)


def call_for(function: Any, arguments: Sequence[Any], dtype: np.dtype, dims: Shape, /, **named: Any) -> Any:
    """Runs NumPy's own code for one result of known type."""
    return call(quietly(function), arguments, named, expecting(dtype, dims))
