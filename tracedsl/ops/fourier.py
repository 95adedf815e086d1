"""Result shapes of `np.fft`'s transforms, and its frequency and shift helpers, which fuse."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..graph.facts import at_least
from ..graph.sizes import Size, neg, pos
from ..graph.types import F64
from ..trace.array import Array
from ..trace.calls import Dims
from ..trace.context import current
from ..trace.convert import as_sequence, as_size, asarray
from ..trace.number import kind_of, of_size
from ..trace.primitives import axes, cast, iota
from ..trace.registry import Unfused, implements
from .called import dims_of, rule

fft = np.fft


def _transformed(last: str, a: Any, lengths: Any, along: Any) -> Dims | None:
    """`last` says whether the last transformed axis is `halved`, `doubled` or `kept`."""
    dims = list(dims_of(a))
    if along is None:
        along = range(-len(dims if lengths is None else lengths), 0)
    along = [normalize_axis_index(axis, len(dims)) for axis in along]
    if len(set(along)) != len(along) or not along:
        return None
    for axis, length in zip(along, [None] * len(along) if lengths is None else lengths):
        if length is None:
            dims[axis] = 2 * pos(dims[axis] - 1) if last == "doubled" and axis == along[-1] else dims[axis]
        else:
            size = as_size(length)
            # In the transforms over several axes, -1 stands for the length of the input.
            dims[axis] = pos(size) + (0 if current().facts.decide(at_least(size, 0)) else neg(size) * dims[axis])
    if last == "halved":
        dims[along[-1]] = dims[along[-1]] // 2 + 1
    return tuple(dims)


def _one_axis(last: str, a: Any, n: Any = None, axis: Any = -1, **_: Any) -> Dims | None:
    return _transformed(last, a, [n], [axis])


def _many_axes(last: str, a: Any, s: Any = None, axes: Any = None, **_: Any) -> Dims | None:
    return _transformed(last, a, None if s is None else as_sequence(s), axes)


for _last, _single, _double, _any in (
    ("kept", (fft.fft, fft.ifft), (fft.fft2, fft.ifft2), (fft.fftn, fft.ifftn)),
    ("halved", (fft.rfft, fft.ihfft), (fft.rfft2,), (fft.rfftn,)),
    ("doubled", (fft.irfft, fft.hfft), (fft.irfft2,), (fft.irfftn,)),
):
    rule(*_single)(functools.partial(_one_axis, _last))
    rule(*_double)(functools.partial(_many_axes, _last, axes=(-2, -1)))
    rule(*_any)(functools.partial(_many_axes, _last))


def _frequencies(n: Any, d: Any, device: Any, halved: bool) -> Array:
    if device is not None or kind_of(n) is not int or kind_of(d) not in (int, float):
        raise Unfused
    size, [position] = as_size(n), axes(1)
    step = 1.0 / (n * d)
    if not current().facts.decide(at_least(size, 0)):
        raise Unfused
    if halved:
        return cast(iota((size // 2 + 1,), position), F64) * step
    return cast(iota((size,), position - size * neg((size - 1) // 2 - position)), F64) * step


@implements(fft.fftfreq, always=True)
def fftfreq(n: Any, d: Any = 1.0, device: Any = None) -> Array:
    return _frequencies(n, d, device, halved=False)


@implements(fft.rfftfreq, always=True)
def rfftfreq(n: Any, d: Any = 1.0, device: Any = None) -> Array:
    return _frequencies(n, d, device, halved=True)


def _shifted(x: Any, along: Any, sign: int) -> Any:
    x = asarray(x)
    along = tuple(range(x.ndim) if along is None else map(int, as_sequence(along)))
    halves: list[Size] = [x.dims[axis] // 2 for axis in along]
    return np.roll(x, [of_size(sign * half) for half in halves], along)


@implements(fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@implements(fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)
