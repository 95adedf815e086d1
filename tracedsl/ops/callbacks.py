"""NumPy's functions that loop in Python, over the user's function or for the user. Each is a compiled loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..errors import TraceError
from ..graph.facts import at_least
from ..graph.sizes import pos, product
from ..graph.types import Shape
from ..trace.array import Array
from ..trace.context import current
from ..trace.convert import as_sequence, as_shape, as_size, asarray
from ..trace.library import route
from ..trace.loops import Counted, as_counted, for_loop
from ..trace.number import of_size
from ..trace.primitives import broadcast_shapes, broadcast_to, empty, supported
from ..trace.registry import implements
from ..trace.reshape import unflatten

Index = tuple[Any, ...]


def _indices(dims: Shape, start: int = 0) -> Counted:
    """Each index into an array of this shape, in C order, from the one numbered `start`."""
    return Counted(product(dims) - start, lambda position: tuple(map(of_size, unflatten(position + start, dims))))


def _for_each(items: Counted, body: Any) -> None:
    for_loop(items, body, (), ())


def _require_some(dims: Shape, message: str) -> None:
    for size in dims:
        current().require(at_least(size, 1), lambda: ValueError(message))


@implements(np.ndindex)
def ndindex(*shape: Any) -> Counted:
    return _indices(as_shape(shape[0] if len(shape) == 1 else shape))


@implements(np.ndenumerate)
def ndenumerate(arr: Any) -> Counted:
    array = asarray(arr)
    indices = _indices(array.dims)
    return Counted(indices.span, lambda position: (index := indices.item(position), array[index]))


@implements(np.fromiter, always=True)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> Array:
    items = as_counted(iter)
    if items is None:
        values = asarray(list(iter), dtype)
    else:
        values = empty((pos(items.span),), supported(dtype))
        _for_each(Counted(items.span, lambda k: k), lambda k: values.__setitem__(of_size(k), items.item(k)))
    if count < 0:
        return values
    current().require(at_least(values.dims[0], as_size(count)), lambda: ValueError("iterator too short"))
    return values[:count].copy()


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *arguments: Any, **keywords: Any) -> Array:
    array: Any = asarray(arr)
    axis = normalize_axis_index(axis, array.ndim)
    rows = np.moveaxis(array, axis, -1)
    outer = rows.dims[:-1]
    _require_some(outer, "Cannot apply_along_axis when any iteration dimensions are 0")

    def result(index: Index) -> Array:
        return asarray(route(func1d)(rows[(*index, ...)], *arguments, **keywords))

    first = _of_one_type(lambda: result((0,) * len(outer)), "Return one dtype on all paths.")
    results: Any = empty(outer + first.dims, first.dtype)
    results[(0,) * len(outer)] = first
    _for_each(_indices(outer, 1), lambda index: results.__setitem__(index, result(index)))
    return np.moveaxis(results, range(len(outer), results.ndim), range(axis, axis + first.ndim))


def _of_one_type(first_call: Callable[[], Any], way_out: str) -> Any:
    """NumPy gives all results the dtype of the first, so that dtype must not depend on the path that the call takes."""
    trace = current()
    before = trace.mixed_types
    result = first_call()
    if trace.mixed_types != before:
        raise TraceError(
            "The function gives numbers of different types on different paths, such as 0 and 0.5, and NumPy would "
            f"convert all results to the type of the first. {way_out}"
        )
    return result


@implements(np.apply_over_axes)
def apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    value: Any = asarray(a)
    for axis in map(int, as_sequence(axes)):
        axis += a.ndim * (axis < 0)
        result = route(func)(value, axis)
        value = result if result.ndim == a.ndim else np.expand_dims(result, axis)
        if value.ndim != a.ndim:
            raise ValueError("function is not returning an array of the correct shape")
    return value


class _Vectorized:
    """What `np.vectorize` makes in the body. One from outside has the same attributes."""

    __td_user__ = True

    def __init__(self, pyfunc: Any, otypes: Any, excluded: Any, signature: Any) -> None:
        self.pyfunc, self.otypes, self.excluded, self.signature = pyfunc, otypes, excluded or (), signature

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return call_vectorized(self, *arguments, **keywords)


@implements(np.vectorize, always=True)
def vectorize(
    pyfunc: Any = None,
    otypes: Any = None,
    doc: Any = None,
    excluded: Any = None,
    cache: Any = False,
    signature: Any = None,
) -> Any:
    if pyfunc is None:
        return lambda function: _Vectorized(function, otypes, excluded, signature)
    return _Vectorized(pyfunc, otypes, excluded, signature)


@implements(np.vectorize.__call__, always=True)
def call_vectorized(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if self.signature is not None:
        raise TraceError("`np.vectorize` with a signature cannot be compiled. Loop over the leading axes with `for`.")
    given: dict[Any, Any] = dict(enumerate(arguments)) | keywords
    arrays = {key: asarray(value) for key, value in given.items() if key not in self.excluded}
    dims = broadcast_shapes(*(array.dims for array in arrays.values()))
    spread = {key: broadcast_to(array, dims) for key, array in arrays.items()}

    def results(index: Index, convert: Callable[[Array], Any]) -> tuple[Any, ...]:
        values = given | {key: convert(array[index]) for key, array in spread.items()}
        result = route(self.pyfunc)(*(values[k] for k in range(len(arguments))), **{k: values[k] for k in keywords})
        return result if type(result) is tuple else (result,)

    dtypes = self.otypes
    if dtypes is None:
        _require_some(dims, "cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        # NumPy makes this extra call too, and on its own scalars, though the others get Python's numbers.
        first = _of_one_type(lambda: results((0,) * len(dims), lambda x: x), "Pass `otypes=[float]`.")
        dtypes = [asarray(item).dtype for item in first]
    outputs = [empty(dims, supported(dtype)) for dtype in dtypes]

    def store(index: Index) -> None:
        for output, item in zip(outputs, results(index, lambda x: x.item()), strict=True):
            output[index] = item

    _for_each(_indices(dims), store)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
