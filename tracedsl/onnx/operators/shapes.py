"""Operators that make tensors, measure them or rearrange their elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy

from ...graph.types import F32, F64, I64
from ..registry import dtype_of, operator
from ..values import Int, Tensor, axis_of, converted, either, fixed, integer, integers, least, most, np, require, sliced


@operator("Constant")
def constant(
    value: Tensor = None,
    sparse_value: Tensor = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    given = zip(
        (value, sparse_value, value_float, value_floats, value_int, value_ints), (None, None, F32, F32, I64, I64)
    )
    (result,) = (numpy.asarray(x, dtype) for x, dtype in given if x is not None)
    return result


@operator("ConstantOfShape")
def constant_of_shape(shape: Tensor, value: Tensor = None) -> Tensor:
    return np.broadcast_to(numpy.float32(0) if value is None else value.reshape(()), integers(shape))


@operator("EyeLike")
def eye_like(x: Tensor, k: int, dtype: int = 0) -> Tensor:
    return np.eye(*x.shape, k, dtype_of(dtype) if dtype else x.dtype)


@operator("Range", widens=True)
def arange(start: Tensor, limit: Tensor, delta: Tensor, stash_type: int = 1) -> Tensor:
    start, limit, delta = (x.reshape(()) for x in (start, limit, delta))
    if start.dtype.kind == "i":
        require(delta != 0, "the delta of a Range must not be zero")
        count = integer(-((converted(start, I64) - limit) // delta))
    else:
        steps = np.ceil((converted(limit, F64) - start) / delta)
        require(np.isfinite(steps), "a Range needs finite bounds and a delta other than zero")
        count = integer(steps.astype(I64))
    return start + converted(np.arange(most(count, 0)), start.dtype) * delta


@operator("Shape")
def shape_of(x: Tensor, start: int = 0, end: int | None = None) -> Tensor:
    return np.array(x.shape[start:end], I64)


@operator("Size")
def size_of(x: Tensor) -> Tensor:
    return np.array(x.size, I64)


@operator("Reshape")
def reshape(x: Tensor, shape: Tensor, allowzero: int = 0) -> Tensor:
    sizes = integers(shape)
    for axis, (size, old) in enumerate(zip(sizes, () if allowzero else x.shape)):
        if (size == old) is not True:
            sizes[axis] = either(size == 0, old, size)
    if not all(type(size) is int or size.is_static for size in sizes):
        # Which size is -1 is known only with the data.
        rest = x.size // most(math.prod(either(size == -1, 1, size) for size in sizes), 1)
        sizes = [either(size == -1, rest, size) for size in sizes]
    return x.reshape(sizes)


@operator("Flatten")
def flatten(x: Tensor, axis: int) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Tensor, axes: Any = None) -> Tensor:
    return np.squeeze(x, None if axes is None else tuple(fixed(axes)))


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Any) -> Tensor:
    return np.expand_dims(x, tuple(fixed(axes)))


@operator("Transpose")
def transpose(x: Tensor, perm: list[int] | None = None) -> Tensor:
    return np.transpose(x, perm)


@operator("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(integers(shape))))


@operator("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    counts = integers(repeats)
    require(len(counts) == x.ndim, "Tile needs a count for each axis")
    return np.tile(x, counts)


@operator("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    return np.concatenate(parts, axis)


@operator("Split")
def split_axis(x: Tensor, split: Any = None, *, axis: int, outputs: int, num_outputs: int = 0) -> list[Tensor]:
    length, sizes = x.shape[axis_of(axis, x.ndim)], integers(split)
    if sizes:
        require(len(sizes) == outputs, "Split needs a size for each output")
        require(sum(sizes) == length, "the sizes of a Split must add up to the length of the axis")
        for size in sizes:
            require(size >= 0, "the sizes of a Split must not be negative")
    else:
        if not num_outputs:
            require(length % outputs == 0, f"the axis cannot be split into {outputs} equal parts")
        sizes = [(length + outputs - 1) // outputs] * outputs
    return [sliced(x, axis, *bounds) for bounds in itertools.pairwise([0, *itertools.accumulate(sizes)])]


@operator("Slice")
def slice_axes(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor = None, steps: Tensor = None) -> Tensor:
    firsts = integers(starts)
    chosen = range(len(firsts)) if axes is None else fixed(axes)
    for axis, start, end, step in zip(
        chosen, firsts, integers(ends), integers(steps) or [1] * len(firsts), strict=True
    ):
        # Going backwards from before the first element, Python takes nothing and ONNX takes that element.
        start = start if (step > 0) is True else most(start, -x.shape[axis_of(axis, x.ndim)])
        x = sliced(x, axis, start, end, step)
    return x


def padded(x: Tensor, widths: Sequence[tuple[Int, Int]], value: Any = 0, mode: str = "constant") -> Tensor:
    """Pads the last axes. A negative width crops."""
    widths = [*[(0, 0)] * (x.ndim - len(widths)), *widths]
    lengths = [size + a + b for size, (a, b) in zip(x.shape, widths)]
    for length in lengths:
        require(length >= 0, "the padding would leave an axis with a negative size")
    x = x[tuple(slice(most(-a, 0), most(size + least(b, 0), 0)) for size, (a, b) in zip(x.shape, widths))]
    # Cropping more than there is at one end eats into the padding at the other.
    befores = [least(most(a, 0), length) for (a, _), length in zip(widths, lengths)]
    widths = [(a, length - size - a) for a, length, size in zip(befores, lengths, x.shape)]
    if all((a + b == 0) is True for a, b in widths):
        return x
    return np.pad(x, widths, mode, **({"constant_values": value} if mode == "constant" else {}))


@operator("Pad", mode=("constant", "edge", "reflect", "wrap"))
def pad(x: Tensor, pads: Tensor, value: Tensor = None, axes: Tensor = None, *, mode: str) -> Tensor:
    chosen, sizes = range(x.ndim) if axes is None else [axis_of(k, x.ndim) for k in fixed(axes)], integers(pads)
    require(len(sizes) == 2 * len(chosen), "Pad needs two widths for each axis")
    widths = dict(zip(chosen, zip(sizes, sizes[len(chosen) :])))
    return padded(x, [widths.get(k, (0, 0)) for k in range(x.ndim)], 0 if value is None else value.reshape(()), mode)


@operator("Trilu")
def triangle(x: Tensor, k: Tensor = None, *, upper: int) -> Tensor:
    return (np.triu if upper else np.tril)(x, 0 if k is None else integer(k))


@operator("DepthToSpace", mode=("DCR", "CRD"))
def depth_to_space(x: Tensor, blocksize: int, mode: str) -> Tensor:
    (n, c, h, w), b = x.shape, blocksize
    if mode == "DCR":
        blocks = x.reshape(n, b, b, c // b**2, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, c // b**2, b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, c // b**2, h * b, w * b)


@operator("SpaceToDepth", mode=("DCR", "CRD"))
def space_to_depth(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, c, h, w), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return x.reshape(n, c, h // b, b, w // b, b).transpose(order).reshape(n, c * b**2, h // b, w // b)
