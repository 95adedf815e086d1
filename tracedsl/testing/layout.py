"""How an array's elements lie in memory: making a layout, copying arguments in theirs, and writing one as code."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .compare import leaves


class Layout(NamedTuple):
    """`order` lists the axes from slowest to fastest. `steps` holds each axis's slice step: 2 skips, -1 reverses.

    `margin` unused elements surround each row, so that rows are not adjacent and the data is not vector-aligned.
    The defaults give C order for any rank.
    """

    order: tuple[int, ...] = ()
    steps: tuple[int, ...] = ()
    margin: int = 0

    def __repr__(self) -> str:
        return f"Layout({', '.join(f'{name}={value}' for name, value in zip(self._fields, self) if value)})"


def lay_out(values: Any, layout: Layout) -> np.ndarray:
    """A new array equal to `values`, with the given layout. The memory in its gaps holds NaN, -1 or True."""
    values = np.asarray(values)
    if layout == Layout() or values.ndim == 0:
        return values.copy()
    order, steps = layout.order or tuple(range(values.ndim)), layout.steps or (1,) * values.ndim
    if sorted(order) != list(range(values.ndim)) or len(steps) != values.ndim or 0 in steps or layout.margin < 0:
        raise ValueError(f"{layout} is not a layout for an array of rank {values.ndim}")
    extents = [size * abs(step) for size, step in zip(values.shape, steps)]
    margins = [layout.margin * (axis == order[-1]) for axis in range(values.ndim)]
    memory = np.empty([extents[axis] + 2 * margins[axis] for axis in order], values.dtype)
    memory.reshape(-1).view(np.uint8)[:] = 1 if values.dtype == bool else 0xFF
    inner = memory.transpose(np.argsort(order))[tuple(slice(m, m + extent) for m, extent in zip(margins, extents))]
    array = inner[tuple(slice(None, None, step) for step in steps)]
    array[...] = values
    return array


def clone(arguments: Sequence[Any], convert: Callable[[Any], Any] | None = None) -> tuple[Any, ...]:
    """A deep copy whose arrays keep their strides, alignment, overlap and write flag, and then go through `convert`."""
    found = {id(leaf): leaf for _, leaf in leaves(tuple(arguments))}
    arrays = [leaf for leaf in found.values() if type(leaf) is np.ndarray and leaf.size and not leaf.dtype.hasobject]
    copies: dict[int, Any] = {}
    for start, end, group in _overlapping(arrays):
        memory = np.zeros(end - start + 64, np.uint8)
        shift = (start - memory.ctypes.data) % 64 - start
        for array in group:
            twin = np.ndarray(array.shape, array.dtype, memory, array.ctypes.data + shift, array.strides)
            twin[...] = array
            twin.flags.writeable = array.flags.writeable
            copies[id(array)] = twin
    if convert:
        numbers = {key: leaf for key, leaf in found.items() if isinstance(leaf, np.ndarray | np.generic)}
        copies = {key: convert(copies[key] if key in copies else leaf.copy()) for key, leaf in numbers.items()}
    return copy.deepcopy(tuple(arguments), copies)


def _overlapping(arrays: list[np.ndarray]) -> list[tuple[int, int, list[np.ndarray]]]:
    groups: list[tuple[int, int, list[np.ndarray]]] = []
    for array in sorted(arrays, key=byte_bounds):
        start, end = byte_bounds(array)
        if groups and start < groups[-1][1]:
            start, reached, members = groups.pop()
            groups.append((start, max(end, reached), [*members, array]))
        else:
            groups.append((start, end, [array]))
    return groups


def as_code(value: Any, layout: Layout) -> str:
    """An expression for the value, in terms of `np` and of `tt`, which is this package."""
    if not isinstance(value, np.ndarray):
        return _literal(value)
    dtype = f"np.{value.dtype}"
    if value.size == 0:
        code = f"np.zeros({value.shape}, {dtype})"
    elif value.size > 1 and value.tobytes() == value.flat[0].tobytes() * value.size:
        code = f"np.full({value.shape}, {_literal(value.flat[0].item())}, {dtype})"
    elif value.size > 4 and value.tobytes() == np.arange(1, value.size + 1).astype(value.dtype).tobytes():
        code = f"np.arange(1, {value.size + 1}).astype({dtype})" + f".reshape{value.shape}" * (value.ndim > 1)
    else:
        code = f"np.array({_literal(value.tolist())}, {dtype})"
    return code if layout == Layout() else f"tt.lay_out({code}, tt.{layout})"


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, np.generic):
        return f"np.{value.dtype}({_literal(value.item())})"
    if isinstance(value, complex):
        return f"complex({_literal(value.real)}, {_literal(value.imag)})"
    return repr(value).replace("nan", "np.nan").replace("inf", "np.inf") if isinstance(value, float) else repr(value)
