"""Gathers and scatters. An index out of bounds raises IndexError, as in NumPy."""

from __future__ import annotations

from collections.abc import Sequence

from ...graph.types import I64
from ..registry import operator
from ..values import Tensor, along, axis_of, converted, integer, np

_UPDATES = {"none": "", "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


def _counters(shape: Sequence[int], rank: int) -> list[Tensor]:
    """The position along each of the first axes of a tensor of this rank."""
    return [along(np.arange(size), axis, rank) for axis, size in enumerate(shape)]


def _element_key(indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    key = _counters(indices.shape, indices.ndim)
    key[axis_of(axis, indices.ndim)] = indices
    return tuple(key)


def _tuple_key(indices: Tensor, batch_dims: int = 0) -> tuple[Tensor, ...]:
    return (*_counters(indices.shape[:batch_dims], indices.ndim - 1), *np.moveaxis(indices, -1, 0))


def _scattered(x: Tensor, key: tuple[Tensor, ...], updates: Tensor, reduction: str = "none") -> Tensor:
    result = np.array(x)
    if reduction == "none":
        result[key] = updates
    else:
        getattr(np, _UPDATES[reduction]).at(result, key, updates)
    return result


@operator("Gather")
def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return x[(*[slice(None)] * axis_of(axis, x.ndim), indices)]


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return x[_element_key(indices, axis)]


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    return x[_tuple_key(indices, batch_dims)]


@operator("Scatter")
@operator("ScatterElements", reduction=_UPDATES)
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str = "none") -> Tensor:
    return _scattered(x, _element_key(indices, axis), updates, reduction)


@operator("ScatterND", reduction=_UPDATES)
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    return _scattered(x, _tuple_key(indices), updates, reduction)


@operator("TensorScatter", mode=("linear", "circular"))
def tensor_scatter(cache: Tensor, update: Tensor, starts: Tensor = None, *, axis: int, mode: str) -> Tensor:
    axis = axis_of(axis, cache.ndim)
    *key, positions = _counters(update.shape[: axis + 1], axis + 1)
    positions = positions if starts is None else positions + along(starts, 0, axis + 1)
    return _scattered(cache, (*key, positions % cache.shape[axis] if mode == "circular" else positions), update)


@operator("Compress")
def compress(x: Tensor, condition: Tensor, axis: int | None = None) -> Tensor:
    return np.compress(condition, x, axis)


@operator("NonZero")
def nonzero(x: Tensor) -> Tensor:
    return np.argwhere(x).T


@operator("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, axis: int) -> Tensor:
    count, indices = integer(converted(depth, I64)), np.expand_dims(converted(indices, I64), axis)
    chosen = np.where(indices < 0, indices + count, indices) == along(np.arange(count), axis, indices.ndim)
    return np.where(chosen, values[1], values[0])


@operator("ReverseSequence", batch_axis=(0, 1), time_axis=(0, 1))
def reverse_sequence(x: Tensor, lengths: Tensor, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    key, lengths = _counters(x.shape[:2], 2), along(lengths, batch_axis, 2)
    key[time_axis] = np.where(key[time_axis] < lengths, lengths - 1 - key[time_axis], key[time_axis])
    return x[tuple(key)]
