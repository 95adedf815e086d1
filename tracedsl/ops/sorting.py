"""Result shapes of sorting, order statistics, sets, packed bits and histograms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..graph.facts import at_least
from ..graph.sizes import ONE, Size, pos, product
from ..graph.types import Shape
from ..trace.array import Array
from ..trace.calls import Dims, Expected, call
from ..trace.context import current
from ..trace.convert import as_size, asarray
from ..trace.registry import Unfused, implements
from .called import dims_of, rule


def with_axis(dims: Dims, axis: int, size: Size | str | None) -> Dims:
    axis = normalize_axis_index(axis, len(dims))
    return (*dims[:axis], size, *dims[axis + 1 :])


def reduced(dims: Shape, axis: Any, keepdims: Any) -> Shape:
    axes = range(len(dims)) if axis is None else normalize_axis_tuple(axis, len(dims))
    keepdims = keepdims is not np._NoValue and keepdims  # type: ignore[attr-defined]
    return tuple(ONE if k in axes else size for k, size in enumerate(dims) if keepdims or k not in axes)


@rule(np.sort, np.argsort, np.partition, np.argpartition, np.ndarray.argsort, np.ndarray.argpartition)
def _sorted(a: Any = None, self: Any = None, axis: Any = -1, **_: Any) -> Dims:
    dims = dims_of(self if a is None else a)
    return (product(dims),) if axis is None or not dims else dims


def _directly(function: Any, a: Any, axis: Any, dtype: Any = None) -> Array:
    """Skips NumPy's Python wrapper, which makes up for what a `call` node costs on a short array."""
    array = asarray(a)
    if not array.ndim or type(axis) is not int:
        raise Unfused
    return call(function, (array,), {}, Expected(np.ndarray, np.dtype(dtype or array.dtype), array.dims))


@implements(np.sort, kind="called")
def sort(a: Any, axis: Any = -1) -> Array:
    def sort(array: np.ndarray) -> np.ndarray:
        array = array.copy()
        array.sort(axis)
        return array

    return _directly(sort, a, axis)


@implements(np.argsort, kind="called")
def argsort(a: Any, axis: Any = -1) -> Array:
    def argsort(array: np.ndarray) -> np.ndarray:
        return array.argsort(axis)

    return _directly(argsort, a, axis, np.intp)


rule(np.sort_complex)(lambda a: dims_of(a))
rule(np.ndarray.byteswap)(lambda self, **_: dims_of(self))
rule(np.lexsort)(lambda keys, **_: dims_of(keys[0]) if type(keys) in (tuple, list) else dims_of(keys)[1:])
rule(np.isin)(lambda element, **_: dims_of(element))
rule(np.union1d, np.setdiff1d, np.setxor1d, np.unique_values)(lambda **_: (None,))
rule(np.intersect1d)(lambda **_: [("common",)] * 3)
rule(np.unique_counts)(lambda x: [("unique",)] * 2)
rule(np.unique_inverse)(lambda x: [("unique",), dims_of(x)])
rule(np.unique_all)(lambda x: [("unique",), ("unique",), dims_of(x), ("unique",)])


@rule(np.unique)
def _unique(ar: Any, axis: Any = None, **flags: Any) -> list[Dims]:
    dims = dims_of(ar)
    values = ("unique",) if axis is None else with_axis(dims, axis, "unique")
    inverse = dims if axis is None else (dims[axis],)
    optional: dict[str, Dims] = {"return_index": ("unique",), "return_inverse": inverse, "return_counts": ("unique",)}
    return [values, *(shape for flag, shape in optional.items() if flags.get(flag))]


@rule(np.median)
@rule(np.nanmedian, np.percentile, np.quantile, types_vary=True)  # A NaN keeps the dtype of `a`.
def _quantiles(a: Any, q: Any = None, axis: Any = None, keepdims: Any = False, **_: Any) -> Dims:
    return dims_of(q) + reduced(dims_of(a), axis, keepdims)


@rule(np.nanpercentile, np.nanquantile, types_vary=True)
def _nan_quantiles(a: Any, q: Any, **others: Any) -> Dims | None:
    # Of an empty array NumPy drops the axes of `q`, and it has its own order for those of a `q` of higher rank.
    regular = not dims_of(q) or (len(dims_of(q)) == 1 and current().facts.decide(at_least(product(dims_of(a)), 1)))
    return _quantiles(a, q, **others) if regular else None


def _bits(a: Any, axis: Any, resized: Callable[[Size], Size]) -> Dims:
    dims = dims_of(a) if axis is not None and dims_of(a) else (product(dims_of(a)),)
    return with_axis(dims, axis or 0, resized(dims[axis or 0]))


rule(np.packbits)(lambda a, axis=None, **_: _bits(a, axis, lambda size: (size + 7) // 8))
rule(np.unpackbits)(lambda a, axis=None, count=None, **_: _bits(a, axis, lambda n: 8 * n) if count is None else None)


def _bin_count(bins: Any) -> tuple[Any, Any]:
    """How many bins and edges one axis of a histogram has."""
    count = pos(dims_of(bins)[0] - 1) if dims_of(bins) else pos(as_size(bins))
    return count, count + 1


def _histogram(bins: list[Any]) -> list[Dims]:
    counts = [_bin_count(along) for along in bins]
    return [tuple(count for count, _ in counts), *((edges,) for _, edges in counts)]


rule(np.histogram, types_vary=True)(lambda bins=10, **_: None if type(bins) is str else _histogram([bins]))
rule(np.histogram_bin_edges, types_vary=True)(lambda bins=10, **_: None if type(bins) is str else _histogram([bins])[1])


@rule(np.histogram2d, types_vary=True)
def _histogram2d(bins: Any = 10, **_: Any) -> list[Dims] | None:
    if type(bins) in (list, tuple):
        return _histogram(list(bins) if len(bins) == 2 else [bins, bins])
    # An array of two items would be a count for each axis.
    return None if dims_of(bins) else _histogram([bins, bins])


@rule(np.histogramdd, types_vary=True)
def _histogramdd(sample: Any, bins: Any = 10, **_: Any) -> list[Dims] | None:
    if type(bins) in (list, tuple):
        return _histogram(list(bins))
    count = len(sample) if type(sample) in (list, tuple) else dims_of(sample)[-1].value
    return None if dims_of(bins) or count is None else _histogram([bins] * count)
