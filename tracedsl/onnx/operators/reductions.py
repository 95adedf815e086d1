"""Reductions, running sums and searches along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ...graph.types import F16, I64
from ..registry import operator
from ..values import Tensor, along, axis_of, converted, fixed, integer, limits, np, require, sliced

Axes = tuple[int, ...]


def _sum(x: Tensor, axes: Axes) -> Tensor:
    return x.sum(axes, x.dtype, keepdims=True)


def average(x: Tensor, axes: Axes) -> Tensor:
    return x.mean(axes, keepdims=True) if x.dtype.kind != "f" else _sum(x, axes) / math.prod(x.shape[k] for k in axes)


def greatest(x: Tensor, axes: Axes) -> Tensor:
    return x.max(axes, keepdims=True, initial=limits(x.dtype)[0])


def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    x = x if x.dtype.kind == "f" else x * 1.0
    top = greatest(x, axes)
    shift = np.where(np.isfinite(top), top, 0)
    return np.log(_sum(np.exp(x - shift), axes)) + shift


REDUCTIONS: dict[str, Callable[[Tensor, Axes], Tensor]] = {
    "L1": lambda x, axes: _sum(abs(x), axes),
    "L2": lambda x, axes: np.sqrt(_sum(x * x, axes)),
    "LogSum": lambda x, axes: np.log(_sum(x, axes)),
    "LogSumExp": _log_sum_exp,
    "Max": greatest,
    "Mean": average,
    "Min": lambda x, axes: x.min(axes, keepdims=True, initial=limits(x.dtype)[1]),
    "Prod": lambda x, axes: x.prod(axes, x.dtype, keepdims=True),
    "Sum": _sum,
    "SumSquare": lambda x, axes: _sum(x * x, axes),
}


def _reducing(fold: Callable[[Tensor, Axes], Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        chosen = tuple({axis_of(k, x.ndim) for k in fixed(axes)} or range(0 if noop_with_empty_axes else x.ndim))
        result = converted(fold(x, chosen), x.dtype)
        return result if keepdims else np.squeeze(result, chosen)

    return reduce


def _locating(name: str) -> Callable[..., Tensor]:
    def locate(x: Tensor, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
        found = getattr(np, name)(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return converted(x.shape[axis] - 1 - found if select_last_index else found, I64)

    return locate


def _accumulating(name: str, identity: int) -> Callable[..., Tensor]:
    def accumulate(x: Tensor, axis: Tensor, exclusive: int, reverse: int) -> Tensor:
        k = axis_of(*fixed(axis), x.ndim)  # type: ignore[call-arg]
        x = np.flip(x, k) if reverse else x
        if exclusive:
            x = sliced(np.pad(x, [(int(j == k), 0) for j in range(x.ndim)], constant_values=identity), k, -1)
        result = getattr(np, name)(x, k, x.dtype)
        return np.flip(result, k) if reverse else result

    return accumulate


for _name, _fold in REDUCTIONS.items():
    operator(f"Reduce{_name}", widens=True)(_reducing(_fold))
for _name in ("ArgMax", "ArgMin"):
    operator(_name)(_locating(_name.lower()))
for _name, _identity in (("CumSum", 0), ("CumProd", 1)):
    operator(_name, widens=True)(_accumulating(_name.lower(), _identity))


def _softmax_axes(x: Tensor, axis: int, version: int) -> Axes:
    """Before opset 13, the tensor was taken as a matrix that is split at `axis`."""
    first = axis_of(axis, x.ndim)
    return (first,) if version >= 13 else tuple(range(first, x.ndim))


@operator("Softmax")
def softmax(x: Tensor, axis: int, version: int) -> Tensor:
    axes = _softmax_axes(x, axis, version)
    powers = np.exp(x - greatest(x, axes))
    # A product is quicker than a quotient, but f16 has no digits to spare for a second rounding.
    return powers / _sum(powers, axes) if x.dtype == F16 else powers * (1 / _sum(powers, axes))


@operator("LogSoftmax", widens=True)
def log_softmax(x: Tensor, axis: int, version: int) -> Tensor:
    axes = _softmax_axes(x, axis, version)
    shifted = x - greatest(x, axes)
    # Leaving the greatest term out of the sum keeps the digits of a probability close to 1.
    is_top = shifted == 0
    others = _sum(np.where(is_top, 0, np.exp(shifted)), axes) + (_sum(is_top.astype(x.dtype), axes) - 1)
    return shifted - np.log1p(others)


@operator("Hardmax")
def hardmax(x: Tensor, axis: int, version: int) -> Tensor:
    axis = axis_of(axis, x.ndim)
    rows = x if version >= 13 else x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))
    chosen = along(np.arange(rows.shape[axis]), axis, rows.ndim) == np.argmax(rows, axis, keepdims=True)
    return chosen.astype(x.dtype).reshape(x.shape)


@operator("TopK")
def top_k(x: Tensor, k: Tensor, axis: int, largest: int, sorted: int) -> tuple[Tensor, Tensor]:
    count, length = integer(k), x.shape[axis_of(axis, x.ndim)]
    require((count >= 0) & (count <= length), "k must be between 0 and the length of the axis")
    if largest:
        # Sorting the reversed axis keeps equal elements in their order once the result is reversed too.
        order = length - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    order = sliced(order, axis, count)
    return np.take_along_axis(x, order, axis), order


@operator("Unique")
def unique(x: Tensor, sorted: int, axis: int | None = None) -> tuple[Tensor, ...]:
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    inverse = inverse.reshape(-1)
    if sorted:
        return values, first, inverse, counts
    order = np.argsort(first)
    return np.take(values, order, axis or 0), first[order], np.argsort(order)[inverse], counts[order]
