"""From what the user's code passes, traced or plain, to arrays, sizes and shapes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..graph.facts import at_least, equal
from ..graph.sizes import Size, nonnegative, pos
from ..graph.types import I64, U64, Shape
from .array import Array
from .context import current
from .number import DEFAULT_DTYPES, Number, check, int_size, kind_of, python_number, size_of, unless_huge, weak_cast
from .primitives import axes, cast, concat, constant, supported, view
from .trees import has_traced, leaves, map_leaves


def is_array(value: Any) -> bool:
    return type(value) is Array


def to_int(value: Any, fail: Any = int) -> Any:
    """`int(value)` for a traced number or a rank-0 array. `fail` gets a float that 64 bits cannot hold."""
    number = python_number(value) if type(value) is Array else value
    if type(number) is not Number:
        return int(number)
    if number.kind is complex:
        raise TypeError("int() argument must be a string, a bytes-like object or a real number, not 'complex'")
    if number.kind is not float:
        return +number
    check(abs(number) < 2.0**63, fail, number)
    recipe = number.recipe
    return python_number(cast(number.array(), I64), recipe and (lambda: int(recipe())))


def asarray(value: Any, dtype: Any = None) -> Array:
    """`np.asarray(value, dtype)`, except that a traced NumPy scalar stays one."""
    dtype = None if dtype is None else supported(dtype)
    if type(value) is Array:
        return value if dtype is None else cast(value, dtype)
    if type(value) is Number:
        if dtype is None:
            return value.array()
        if value.kind is complex and dtype.kind not in "bc":
            np.array(0j, dtype)
        if value.kind is float and dtype.kind in "iu":
            value = to_int(value, lambda number: np.array(number, dtype))
        return weak_cast(value, dtype)
    if hasattr(type(value), "__td_array__"):
        return asarray(value.__td_array__(), dtype)
    if hasattr(type(value), "__td_range__") and (numbers := value.__td_range__()) is not None:
        return asarray(numbers, dtype) if dtype is None or np.can_cast(I64, dtype) else _narrowed(numbers, dtype)
    if not has_traced(value):
        with np.errstate(all="ignore"):
            return constant(np.asarray(value, dtype))
    if not isinstance(value, list | tuple):
        raise TypeError(f"cannot make an array of a {type(value).__name__}")
    if dtype is None:
        dtype = np.result_type(*{x.dtype if is_array(x) else _plain_dtype(x) for x in leaves(value)})
    return _stacked([assignable(item, dtype) for item in value])


def _narrowed(numbers: Array, dtype: np.dtype) -> Array:
    """A range's Python ints must fit an integer dtype. Its ends bound the rest."""
    for end in (0, -1):
        asarray(python_number(numbers[end]), dtype)
    return cast(numbers, dtype)


def assignable(value: Any, dtype: np.dtype) -> Array:
    """The value as assignment converts it: a NumPy scalar must fit a signed integer, as a Python number must."""
    is_real_scalar = isinstance(value, np.generic) and value.dtype.kind in "iuf"
    if is_real_scalar and dtype.kind == "i" and not np.can_cast(value.dtype, dtype):
        if value.dtype == U64:
            check(value < 2**63, lambda number: np.array(int(number), dtype), value)
        value = python_number(value) if type(value) is Array else value.item()
    return asarray(value, dtype)


def _plain_dtype(value: Any) -> np.dtype:
    return DEFAULT_DTYPES[value.kind] if type(value) is Number else asarray(value).dtype


def _stacked(items: list[Array]) -> Array:
    def ragged(*sizes: int) -> Exception:
        return ValueError("setting an array element with a sequence. The requested array has an inhomogeneous shape")

    for item in items:
        if item.ndim != items[0].ndim:
            raise ragged()
        for a, b in zip(items[0].dims, item.dims):
            current().require(equal(a, b), ragged, a, b)
    result = concat([view(item, (Size.of(1), *item.dims), axes(item.ndim + 1)[1:]) for item in items], 0)
    result.cell.c_order = True
    return result


def as_size(value: Any) -> Size:
    """`operator.index(value)` as a size. Nothing is pinned."""
    if type(value) is Array:
        if value.ndim or value.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        value = python_number(value)
    if type(value) is not Number or value.kind not in (bool, int):
        return Size.of(operator.index(value))
    if type(value := unless_huge(value)) is Number and int_size(value) is None:
        value.array()  # Checks that it fits.
    return size_of(value)


def as_length(value: Any) -> Size:
    """A size for an axis of a new array."""
    size = as_size(value)
    current().require(at_least(size, 0), lambda _: ValueError("negative dimensions are not allowed"), size)
    size = current().facts.simplify(size)
    return size if nonnegative(size) else pos(size)


def as_sequence(value: Any) -> list[Any]:
    """The items of a shape or a list of axes, which may also be one number or an array."""
    single = value.ndim == 0 if type(value) is Array else kind_of(value) or isinstance(value, np.generic)
    return [value] if single else list(value)


def as_shape(value: Any) -> Shape:
    items = as_sequence(value)
    if bool in map(kind_of, items):
        raise TypeError("an integer is required")
    return tuple(map(as_length, items))


def lift(value: Any) -> Any:
    """What NumPy computed at trace time, with its arrays as traced constants. Scalars stay as they are."""

    def leaf(item: Any) -> Any:
        numeric = type(item) is np.ndarray and item.dtype.kind in "biufc"
        return constant(item) if numeric else item

    return map_leaves(leaf, value)
