"""An array's attributes, its conversions to Python values, and the functions that only ask about its type."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.facts import equal
from ..graph.sizes import product
from ..trace import primitives
from ..trace.array import Array
from ..trace.context import current
from ..trace.convert import as_shape, asarray, assignable
from ..trace.number import Number, of_size, pinned, python_number, truth
from ..trace.registry import METHODS, PROPERTIES, implements, registers
from ..trace.reshape import element_strides, is_contiguous
from ..trace.trees import map_leaves
from .keys import flattened
from .shapes import some_axes, transpose


@registers(PROPERTIES, "shape")
@implements(np.shape)
def shape(a: Any) -> tuple[Any, ...]:
    return tuple(map(of_size, asarray(a).dims))


@registers(PROPERTIES, "size")
@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    dims = asarray(a).dims
    return of_size(product(dims if axis is None else [dims[k] for k in some_axes(axis, len(dims))]))


@implements(np.ndim)
def ndim(a: Any) -> int:
    return asarray(a).ndim


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> tuple[Any, ...]:
    return tuple(map(of_size, primitives.broadcast_shapes(*map(as_shape, args))))


PROPERTIES["itemsize"] = lambda array: array.dtype.itemsize
PROPERTIES["nbytes"] = lambda array: size(array) * array.dtype.itemsize
PROPERTIES["device"] = lambda array: "cpu"
PROPERTIES["strides"] = lambda array: tuple(of_size(step * array.dtype.itemsize) for step in element_strides(array))


class Flags:
    """`array.flags`. Asking about the layout guards it."""

    __slots__ = ("_array",)
    _array: Array

    def __init__(self, array: Array) -> None:
        object.__setattr__(self, "_array", array)

    def __getattr__(self, name: str) -> bool:
        if name in ("c_contiguous", "contiguous", "c", "f_contiguous", "fortran", "f"):
            return is_contiguous(self._array if name.startswith("c") else transpose(self._array))
        if name.startswith("_"):
            raise AttributeError(name)
        raise TraceError(f"`flags.{name}` cannot be compiled. Test it outside the compiled function.")

    def __getitem__(self, name: str) -> bool:
        return getattr(self, name.lower())

    def __setattr__(self, name: str, value: Any) -> None:
        raise TraceError("Setting an array's flags cannot be compiled. Set them outside the compiled function.")


PROPERTIES["flags"] = Flags


@registers(METHODS, "item")
def item(array: Array, *index: Any) -> Any:
    if not index:
        count, problem = product(array.dims), "can only convert an array of size 1 to a Python scalar"
        current().require(equal(count, 1), lambda _: ValueError(problem), count)
        return python_number(array[(0,) * array.ndim] if array.ndim else array)
    index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
    if len(index) not in (1, array.ndim):
        raise ValueError("incorrect number of indices for array")
    return python_number((array if len(index) == array.ndim else flattened(array))[index])


@registers(METHODS, "tolist")
def tolist(array: Array) -> Any:
    return [tolist(row) for row in array] if array.ndim else python_number(array)


@registers(METHODS, "fill")
def fill(array: Array, value: Any) -> None:
    source = assignable(value, array.dtype)
    if source.ndim:
        raise ValueError("setting an array element with a sequence.")
    if not array.is_scalar:
        primitives.write(array, source)


def _plain(convert: Callable[[Any], Any]) -> Callable[[Array], Any]:
    """Python insists on a plain number from these methods, so they pin it."""

    def method(array: Array) -> Any:
        convert(_example(array))
        return convert(pinned(item(array)))

    return method


METHODS.update({f"__{kind.__name__}__": _plain(kind) for kind in (int, float, complex, operator.index)})
METHODS["__bool__"] = lambda array: bool(truth(array))
METHODS["__contains__"] = lambda array, value: np.any(array == value)
METHODS["__array_namespace__"] = lambda array, api_version=None: current().outside.namespace(np)
METHODS["__deepcopy__"] = lambda array, memo: array.copy()


def _example(value: Any) -> Any:
    """A plain value of the same class, dtype and rank."""
    if type(value) is Array:
        return np.zeros((1,) * value.ndim, value.dtype)[() if value.is_scalar else ...]
    return value.kind(0) if type(value) is Number else value


def _ask_of_examples(function: Callable[..., Any]) -> None:
    @implements(function)
    def ask(*arguments: Any, **keywords: Any) -> Any:
        return function(*map_leaves(_example, arguments), **map_leaves(_example, keywords))


for _function in (
    *(np.isscalar, np.iscomplexobj, np.isrealobj, np.iterable),
    *(np.result_type, np.can_cast, np.common_type, np.finfo, np.iinfo),
):
    _ask_of_examples(_function)
