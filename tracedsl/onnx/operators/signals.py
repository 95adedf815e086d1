"""Fourier transforms. A complex tensor has a last axis of 2, and a real one a last axis of 1."""

from __future__ import annotations

from typing import Any

from ..registry import operator
from ..values import Tensor, axis_of, converted, fixed, integer, np, sliced


def _numbers(x: Tensor) -> Tensor:
    return x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]


def _transform(z: Tensor, length: Any, axis: int, inverse: int, onesided: int) -> Tensor:
    if inverse and onesided:
        return np.fft.irfft(z, length, axis)[..., None]
    z = (np.fft.ifft if inverse else np.fft.fft)(z, length, axis)
    z = sliced(z, axis, z.shape[axis] // 2 + 1) if onesided else z
    return np.stack([z.real, z.imag], -1)


@operator("DFT", widens=True)
def dft(x: Tensor, length: Tensor = None, axis: Any = None, *, inverse: int, onesided: int) -> Tensor:
    (chosen,) = fixed(axis) or [-2]
    count = None if length is None else integer(length)
    return converted(_transform(_numbers(x), count, axis_of(chosen, x.ndim), inverse, onesided), x.dtype)


@operator("STFT", widens=True)
def stft(x: Tensor, step: Tensor, window: Tensor = None, length: Tensor = None, *, onesided: int) -> Tensor:
    count = integer(length) if length is not None else x.shape[1] if window is None else window.shape[0]
    frames = np.lib.stride_tricks.sliding_window_view(_numbers(x), count, 1)[:, :: integer(step)]
    return converted(_transform(frames if window is None else frames * window, None, 2, 0, onesided), x.dtype)
