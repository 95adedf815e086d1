"""Convolution and pooling, as folds over a view of sliding windows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..registry import UnsupportedModel, operator
from ..values import Int, Tensor, along, fixed, integers, limits, most, np, require
from .reductions import average, greatest
from .shapes import padded

AUTO_PADS = ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
Ints = Sequence[int] | None


class Slide(NamedTuple):
    """How a window moves along one axis."""

    size: Int
    stride: int
    dilation: int
    before: Int
    after: Int

    @property
    def reach(self) -> Int:
        return (self.size - 1) * self.dilation + 1

    def count(self, length: Int, ceil_mode: int = 0) -> Int:
        room = length + self.before + self.after - self.reach
        require(room + ceil_mode * (self.stride - 1) >= 0, "the window is larger than the padded input")
        if not ceil_mode:
            return room // self.stride + 1
        count = (room + self.stride - 1) // self.stride + 1
        # No window starts in the padding at the end.
        return count - ((count - 1) * self.stride >= length + self.before)

    def sharing(self, total: Int, auto_pad: str) -> Slide:
        """With this much padding, of which an odd element goes to the end only for SAME_UPPER."""
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        return self._replace(before=before, after=total - before)


def plain_slides(kernel: Sequence[Int], strides: Ints = None, dilations: Ints = None, pads: Ints = None) -> list[Slide]:
    rank = len(kernel)
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    require(min(*strides, *dilations) > 0, "strides and dilations must be positive")
    return [Slide(*row) for row in zip(kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)]


def _slides(
    x: Tensor, kernel: Sequence[Int], auto_pad: str, strides: Ints = None, dilations: Ints = None, pads: Ints = None
) -> list[Slide]:
    require(x.ndim == len(kernel) + 2, f"a window of rank {len(kernel)} needs an input of rank {len(kernel) + 2}")
    slides = plain_slides(kernel, strides, dilations, pads if auto_pad == "NOTSET" else None)
    if auto_pad.startswith("SAME"):
        totals = (most((n - 1) // s.stride * s.stride + s.reach - n, 0) for n, s in zip(x.shape[2:], slides))
        return [slide.sharing(total, auto_pad) for slide, total in zip(slides, totals)]
    return slides


def _windows(x: Tensor, slides: Sequence[Slide], fill: Any = 0, ceil_mode: int = 0) -> Tensor:
    """The view of the padded tensor whose last axes are the positions of a window, and then those within it."""
    first = x.ndim - len(slides)
    # Padding to the end of the last window serves both ways of rounding.
    ends = [(s.count(n, ceil_mode) - 1) * s.stride + s.reach - s.before - n for n, s in zip(x.shape[first:], slides)]
    x = padded(x, [(s.before, end if ceil_mode else s.after) for s, end in zip(slides, ends)], fill)
    view = np.lib.stride_tricks.sliding_window_view(x, [s.reach for s in slides], tuple(range(first, x.ndim)))
    return view[(..., *(slice(None, None, s.stride) for s in slides), *(slice(None, None, s.dilation) for s in slides))]


def _folded(windows: Tensor, rank: int, fold: Callable[..., Tensor]) -> Tensor:
    """Folds one axis at a time, because a short fold over one axis is written out and fuses."""
    for _ in range(rank):
        windows = fold(windows, -1)
    return windows


def weighted(windows: Tensor, w: Tensor, bias: Tensor, group: int) -> Tensor:
    """The convolution's result, from the windows of its input."""
    rank = w.ndim - 2
    (n, channels, *counts), (maps, depth, *kernel) = windows.shape[: rank + 2], w.shape
    require((channels == depth * group) & (maps % group == 0), "the weights do not fit the input's channels and groups")
    if group > 1 and (depth == 1) is True and (maps == group) is True:
        y = _folded(windows * w.reshape(maps, *[1] * rank, *kernel), rank, np.sum)
    else:
        columns = np.moveaxis(windows, tuple(range(-rank, 0)), tuple(range(2, rank + 2)))
        inner = depth * math.prod(kernel)
        y = w.reshape(group, maps // group, inner) @ columns.reshape(n, group, inner, math.prod(counts))
        y = y.reshape(n, maps, *counts)
    return (y if bias is None else y + along(bias, 1, y.ndim)).astype(w.dtype, copy=False)


@operator("Conv", widens=True, auto_pad=AUTO_PADS)
def conv(x: Tensor, w: Tensor, bias: Tensor = None, *, group: int, kernel_shape: Ints = None, **options: Any) -> Tensor:
    return weighted(_windows(x, _slides(x, w.shape[2:], **options)), w, bias, group)


@operator("ConvTranspose", widens=True, auto_pad=AUTO_PADS)
def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    **options: Any,
) -> Tensor:
    """A convolution with the mirrored kernel, of the input with zeros between its elements."""
    (channels, maps, *kernel), rank = w.shape, w.ndim - 2
    slides, lengths, plain = plain_slides(kernel, **options), [], []
    for k, (n, slide, extra) in enumerate(zip(x.shape[2:], slides, output_padding or [0] * rank, strict=True)):
        lengths.append((n - 1) * slide.stride + 1)
        if output_shape or auto_pad.startswith("SAME"):
            total = (
                lengths[-1] - 1 + extra + slide.reach - (output_shape[k - rank] if output_shape else n * slide.stride)
            )
            slide, extra = slide.sharing(most(total, 0), auto_pad), extra + most(-total, 0)
        margin = slide.reach - 1
        plain.append(slide._replace(stride=1, before=margin - slide.before, after=margin - slide.after + extra))
    spread = np.zeros((*x.shape[:2], *lengths), x.dtype)
    spread[(..., *(slice(None, None, slide.stride) for slide in slides))] = x
    mirrored = np.flip(w, tuple(range(2, w.ndim))).reshape(group, channels // group, maps, *kernel).swapaxes(1, 2)
    return weighted(_windows(spread, plain), mirrored.reshape(group * maps, channels // group, *kernel), bias, group)


@operator("MaxPool", auto_pad=AUTO_PADS)
def max_pool(
    x: Tensor,
    *,
    auto_pad: str,
    kernel_shape: list[int],
    ceil_mode: int,
    outputs: int,
    storage_order: int,
    **options: Any,
) -> list[Tensor]:
    slides, rank = _slides(x, kernel_shape, auto_pad, **options), len(kernel_shape)
    ceil_mode *= auto_pad == "NOTSET"
    windows = _windows(x, slides, limits(x.dtype)[0], ceil_mode)
    y = _folded(windows, rank, np.max)
    if outputs == 1:
        return [y]
    places = _windows(np.arange(x.size).reshape(x.shape), slides, x.size, ceil_mode)
    is_top = (windows == y[(..., *[None] * rank)]) | (windows != windows)
    found = _folded(np.where(is_top, places, x.size), rank, np.min)
    if storage_order:
        order = (0, 1, *range(x.ndim - 1, 1, -1))
        found = np.arange(x.size).reshape([x.shape[k] for k in order]).transpose(order).reshape(-1)[found]
    return [y, found]


@operator("AveragePool", widens=True, auto_pad=AUTO_PADS)
def average_pool(
    x: Tensor, *, auto_pad: str, kernel_shape: list[int], ceil_mode: int, count_include_pad: int, **options: Any
) -> Tensor:
    slides = _slides(x, kernel_shape, auto_pad, **options)
    ceil_mode *= auto_pad == "NOTSET"
    total, count = _folded(_windows(x, slides, 0, ceil_mode), len(slides), np.sum), 1
    for axis, (n, s) in enumerate(zip(x.shape[2:], slides), 2):
        places = np.arange(total.shape[axis])[:, None] * s.stride + np.arange(s.size) * s.dilation - s.before
        if not count_include_pad:
            count = count * along(((places >= 0) & (places < n)).sum(1, x.dtype), axis, x.ndim)
        elif ceil_mode and total.shape[axis] != (n + s.before + s.after - s.reach) // s.stride + 1:
            raise UnsupportedModel(
                "With ceil_mode and count_include_pad, a window reaches past the padding, and ONNX's tests count those "
                "places while ONNX Runtime does not. Turn one of the two off, or pad the input to fit."
            )
        else:
            count = count * s.size
    return total / count


@operator("LpPool", widens=True, auto_pad=AUTO_PADS)
def lp_pool(x: Tensor, *, auto_pad: str, kernel_shape: list[int], p: int, ceil_mode: int = 0, **options: Any) -> Tensor:
    slides = _slides(x, kernel_shape, auto_pad, **options)
    return _folded(_windows(abs(x) ** p, slides, 0, ceil_mode * (auto_pad == "NOTSET")), len(slides), np.sum) ** (1 / p)


@operator("GlobalAveragePool", widens=True)
def global_average_pool(x: Tensor) -> Tensor:
    return average(x, tuple(range(2, x.ndim)))


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return greatest(x, tuple(range(2, x.ndim)))


@operator("GlobalLpPool", widens=True)
def global_lp_pool(x: Tensor, p: int) -> Tensor:
    return (abs(x) ** p).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / p)


@operator("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor = None,
    *,
    kernel_shape: list[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    slides = plain_slides(kernel_shape, strides, None, pads)
    shape = [*x.shape[:2], *((n - 1) * s.stride + s.size - s.before - s.after for n, s in zip(x.shape[2:], slides))]
    shape = integers(output_shape) or shape
    y = np.zeros(math.prod(shape), x.dtype)
    y[indices] = x
    return y.reshape(shape)


@operator("Col2Im", widens=True)
def columns_to_image(
    x: Tensor, image_shape: Tensor, block_shape: Tensor, dilations: Ints = None, pads: Ints = None, strides: Ints = None
) -> Tensor:
    lengths, kernel = integers(image_shape), fixed(block_shape)
    slides, rank = plain_slides(kernel, strides, dilations, pads), len(kernel)
    counts = [slide.count(n) for n, slide in zip(lengths, slides, strict=True)]
    blocks = x.reshape(x.shape[0], x.shape[1] // math.prod(kernel), *kernel, *counts)
    image = np.zeros((*blocks.shape[:2], *(n + s.before + s.after for n, s in zip(lengths, slides))), x.dtype)
    places = [
        along(np.arange(s.size) * s.dilation, k, 2 * rank) + along(np.arange(count) * s.stride, rank + k, 2 * rank)
        for k, (s, count) in enumerate(zip(slides, counts))
    ]
    np.add.at(image, (..., *places), blocks)
    return padded(image, [(-s.before, -s.after) for s in slides])
