"""Operators that read an image between its pixels, and the choice among detected boxes."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ...graph.types import F64, I64
from ...trace.number import truth
from ..registry import operator
from ..values import Int, Tensor, along, axis_of, converted, floats, integer, integers, least, limits, most, np, require
from .control import iterate
from .windows import Ints, plain_slides, weighted

Taps = list[tuple[Tensor, Any]]  # Positions along one axis, each with its weights.
_NEAREST: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": lambda x: np.floor(x),
    "ceil": lambda x: np.ceil(x),
}
_MAPPINGS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
_MAPPINGS_AND_CROPS = (*_MAPPINGS, "tf_half_pixel_for_nn", "tf_crop_and_resize")


def _weight(distance: Tensor, is_cubic: bool, a: float = -0.75) -> Tensor:
    d = abs(distance)
    if not is_cubic:
        return np.maximum(1 - d, 0)
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, np.where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0))


def _source_places(mapping: str, old: Int, new: Int, scale: Any, crop: Sequence[Any]) -> Tensor:
    """Where each element of a resized axis lies on the old one."""
    places = np.arange(new).astype(F64)
    if mapping in ("align_corners", "tf_crop_and_resize"):
        start, stop = crop
        middle = 0 if mapping == "align_corners" else (stop - start) * (old - 1) / 2
        return np.where(new > 1, places * (stop - start) * (old - 1) / most(new - 1, 1), middle) + start * (old - 1)
    if mapping in ("asymmetric", "tf_half_pixel_for_nn"):
        return (places + 0.5 * (mapping != "asymmetric")) / scale
    places = (places + 0.5) / scale - 0.5
    if mapping == "half_pixel_symmetric":
        return places + old / 2 * (1 - new / (scale * old))
    return places * (new > 1) if mapping == "pytorch_half_pixel" else places


def _resized_axes(old: list[Int], scales: Tensor, sizes: Tensor, policy: str) -> list[tuple[Int, Any]]:
    """The new length and the scale of each axis."""
    given = integers(sizes)
    factors = [] if given or scales is None else floats(scales)
    require(len(given or factors) == len(old), "Resize needs a scale or a size for each axis")
    if not given:
        return [(_scaled(n, factor), factor) for n, factor in zip(old, factors)]
    factors = [1 if (new == n) is True else np.divide(new, n) for new, n in zip(given, old)]
    if policy == "stretch":
        return list(zip(given, factors))
    factor = functools.reduce(np.minimum if policy == "not_larger" else np.maximum, factors)
    return [(integer(np.floor(factor * n + 0.5).astype(I64)), factor) for n in old]


def _scaled(length: Int, factor: Any) -> Int:
    """The length times the factor, rounded down. It stays symbolic for a constant such as 2 or 0.5."""
    if type(factor) is float and factor > 0 and (factor * 1024).is_integer():
        top, bottom = factor.as_integer_ratio()
        return length * top // bottom
    return integer(np.floor(np.multiply(factor, length)).astype(I64))


@operator(
    "Resize",
    widens=True,
    coordinate_transformation_mode=_MAPPINGS_AND_CROPS,
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
    mode=("nearest", "linear", "cubic"),
    nearest_mode=_NEAREST,
)
def resize(
    x: Tensor,
    roi: Tensor = None,
    scales: Tensor = None,
    sizes: Tensor = None,
    *,
    coordinate_transformation_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    extrapolation_value: float,
    mode: str,
    nearest_mode: str,
    antialias: int = 0,
    axes: Ints = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    chosen, is_cropped = [axis_of(k, x.ndim) for k in axes or range(x.ndim)], "crop" in coordinate_transformation_mode
    resized = _resized_axes([x.shape[k] for k in chosen], scales, sizes, keep_aspect_ratio_policy)
    y, outside = x if mode == "nearest" or x.dtype.kind == "f" else x.astype(F64), False
    for k, (axis, (new, scale)) in enumerate(zip(chosen, resized)):
        old = x.shape[axis]
        if type(scale) in (int, float) and scale == 1 and not is_cropped:
            continue
        crop = converted(roi, F64)[k :: len(chosen)] if is_cropped else (0, 1)
        places = _source_places(coordinate_transformation_mode, old, new, scale, crop)
        if is_cropped:
            outside = outside | along((places < 0) | (places > old - 1), axis, x.ndim)
        if mode == "nearest":
            y = np.take(y, _NEAREST[nearest_mode](places).astype(I64), axis, mode="clip")
            continue
        # Against aliasing, the filter widens by the factor that the axis shrinks by.
        narrowing, radius = np.minimum(scale, 1) if antialias else 1, 2 if mode == "cubic" else 1
        radius = integer(np.ceil(radius / narrowing).astype(I64)) if antialias else radius
        taps = np.floor(places).astype(I64) + np.arange(1 - radius, radius + 1)[:, None]
        weights = _weight((taps - places) * narrowing, mode == "cubic", cubic_coeff_a)
        weights = np.where((taps >= 0) & (taps < old), weights, 0) if exclude_outside else weights
        weights = (weights / weights.sum(0)).astype(y.dtype)
        y = (np.take(y, taps, axis, mode="clip") * along(weights, axis, x.ndim)).sum(axis)
    y = np.where(outside, extrapolation_value, y) if is_cropped else y
    return y if y.dtype == x.dtype else np.clip(np.rint(y), *limits(x.dtype)).astype(x.dtype)


@operator("Upsample", widens=True, mode=("nearest", "linear"))
def upsample(x: Tensor, scales: Tensor, mode: str) -> Tensor:
    unused: dict[str, Any] = {"cubic_coeff_a": 0, "exclude_outside": 0, "extrapolation_value": 0}
    return resize(
        x, None, scales, coordinate_transformation_mode="asymmetric", mode=mode, nearest_mode="floor", **unused
    )


def _taps(places: Tensor, is_cubic: bool = False) -> Taps:
    low = np.floor(places)
    return [(low + k, _weight(low + k - places, is_cubic)) for k in (range(-1, 3) if is_cubic else range(2))]


def _sampled(x: Tensor, leading: Sequence[Tensor], taps: Sequence[Taps]) -> Tensor:
    """The weighted sum over each combination of taps, where `x` is zero beyond its edges."""
    total = 0
    for corner in itertools.product(*taps):
        places = [place for place, _ in corner]
        inside = [(place >= 0) & (place < n) for place, n in zip(places, x.shape[len(leading) :])]
        values = x[(*leading, *(np.where(ok, place, 0).astype(I64) for ok, place in zip(inside, places)))]
        total += np.where(functools.reduce(np.logical_and, inside), values, 0) * math.prod(w for _, w in corner)
    return total


@operator(
    "GridSample",
    widens=True,
    mode=("nearest", "linear", "bilinear", "cubic", "bicubic"),
    padding_mode=("zeros", "border", "reflection"),
)
def grid_sample(x: Tensor, grid: Tensor, align_corners: int, mode: str, padding_mode: str) -> Tensor:
    def inside(places: Tensor, n: Int) -> Tensor:
        if padding_mode == "reflection":
            low, span = (0, most(n - 1, 1)) if align_corners else (-0.5, n)
            places = low + span - abs((places - low) % (2 * span) - span)
        return places if padding_mode == "zeros" else np.clip(places, 0, n - 1)

    taps, rank = [], x.ndim - 2
    for k, n in enumerate(x.shape[2:]):
        shifted = grid[:, None, ..., rank - 1 - k] + 1
        places = shifted / 2 * (n - 1) if align_corners else (shifted * n - 1) / 2
        if "cubic" in mode:
            taps.append([(inside(place, n), weight) for place, weight in _taps(places, is_cubic=True)])
        else:
            taps.append([(np.rint(inside(places, n)), 1)] if mode == "nearest" else _taps(inside(places, n)))
    return converted(_sampled(x, [along(np.arange(x.shape[k]), k, x.ndim) for k in (0, 1)], taps), x.dtype)


@operator("DeformConv", widens=True)
def deformable_conv(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    *,
    group: int,
    offset_group: int,
    dilations: Ints = None,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    (n, channels), kernel, counts, rank = x.shape[:2], w.shape[2:], offset.shape[2:], w.ndim - 2
    owners = np.arange(channels) // (channels // offset_group)

    def as_windows(values: Tensor) -> Tensor:
        return np.moveaxis(values, tuple(range(-rank, 0)), tuple(range(2, rank + 2)))[:, owners]

    moves, taps = as_windows(offset.reshape(n, offset_group, *kernel, rank, *counts)), []
    for k, s in enumerate(plain_slides(kernel, strides, dilations, pads)):
        starts = along(np.arange(counts[k]) * s.stride - s.before, k, 2 * rank)
        taps.append(_taps(moves[..., k] + (starts + along(np.arange(s.size) * s.dilation, k, rank)).astype(x.dtype)))
    windows = _sampled(x, [along(np.arange(x.shape[k]), k, 2 * rank + 2) for k in (0, 1)], taps)
    if mask is not None:
        windows = windows * as_windows(mask.reshape(n, offset_group, *kernel, *counts))
    return weighted(windows, w, bias, group)


@operator("RoiAlign", widens=True, coordinate_transformation_mode=("half_pixel", "output_half_pixel"), mode=("avg",))
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:
    """Samples on the axes (region, channel, row, column, sample in the row, sample in the column)."""
    is_centred, taps = coordinate_transformation_mode == "half_pixel", []
    for k, (n, bins) in enumerate(zip(x.shape[2:], (output_height, output_width))):
        start, stop = (along(rois[:, j] * spatial_scale - 0.5 * is_centred, 0, 6) for j in (1 - k, 3 - k))
        width = (stop - start if is_centred else np.maximum(stop - start, 1)) / bins
        count = sampling_ratio if sampling_ratio > 0 else np.maximum(np.ceil(width), 0)
        longest = sampling_ratio if sampling_ratio > 0 else integer(np.max(count, initial=0).astype(I64))
        cell, sample = (
            along(np.arange(size).astype(x.dtype), axis, 6) for size, axis in ((bins, 2 + k), (longest, 4 + k))
        )
        places = start + cell * width + (sample + 0.5) * width / count
        counts = (sample < count) & (places >= -1) & (places <= n)
        taps.append([(at, np.where(counts, w / count, 0)) for at, w in _taps(np.clip(places, 0, n - 1))])
    return _sampled(x, [along(batch_indices, 0, 6), along(np.arange(x.shape[1]), 1, 6)], taps).sum((4, 5))


@operator("NonMaxSuppression", center_point_box=(0, 1))
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor = None,
    overlap: Tensor = None,
    floor: Tensor = None,
    *,
    center_point_box: int,
) -> Tensor:
    """Each trip keeps the best remaining box of every image and class at once."""
    first, second = boxes[..., :2], boxes[..., 2:]
    corners = (first - second / 2, first + second / 2) if center_point_box else (first, second)
    low, high = np.minimum(*corners), np.maximum(*corners)
    area, images = (high - low).prod(-1), np.arange(scores.shape[0])[:, None, None]

    def trip(_: Int, state: Sequence[Tensor], __: Sequence[Tensor]) -> tuple[Any, list[Tensor]]:
        (alive,) = state
        top = np.where(alive, scores, -math.inf).max(-1, keepdims=True, initial=-math.inf)
        places = np.arange(scores.shape[2])
        best = np.where(alive & (scores == top), places, scores.shape[2] - 1).min(-1, keepdims=True, initial=2**62)
        sides = np.minimum(high[:, None], high[images, best]) - np.maximum(low[:, None], low[images, best])
        shared = np.maximum(sides, 0).prod(-1)
        covered = shared / (area[:, None] + area[images, best] - shared) > (0 if overlap is None else overlap)
        left = alive & ~covered & (places != best)
        return truth(left.any()), [left, np.where(alive.any(-1), best[..., 0], -1)]

    count = 0 if limit is None else least(integer(limit), scores.shape[2])
    _, kept = iterate(count, True, trip, [scores == scores if floor is None else scores > floor])
    kept = np.moveaxis(kept, 0, -1)
    image, kind, rank = np.nonzero(kept >= 0)
    return np.stack([image, kind, kept[image, kind, rank]], 1)
