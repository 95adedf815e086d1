"""Linear quantisation, and products of quantised tensors."""

from __future__ import annotations

from typing import Any

import numpy

from ...graph.types import DTYPES, F32, F64
from ..registry import dtype_of, operator
from ..values import Tensor, along, axis_of, converted, limits, np
from .layers import matmul
from .windows import AUTO_PADS, conv

I32 = DTYPES["i32"]


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point for the whole tensor, for each place along an axis, or for each block along it."""
    if block_size:
        return np.take(parameter, np.arange(x.shape[axis_of(axis, x.ndim)]) // block_size, axis)
    if parameter.ndim != 1 or not -x.ndim <= axis < x.ndim:
        return parameter.reshape(()) if parameter.ndim == 1 else parameter
    return along(parameter, axis, x.ndim)


def _centred(x: Tensor, zero: Tensor, axis: int, block_size: int = 0) -> Tensor:
    wide = converted(x, I32)
    return wide if zero is None else wide - _spread(zero, x, axis, block_size).astype(I32)


def _rounded(x: Tensor, zero: Tensor, dtype: numpy.dtype) -> Tensor:
    return np.clip(converted(np.rint(x), numpy.result_type(x.dtype, F32)) + zero, *limits(dtype)).astype(dtype)


@operator("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    work = dtype_of(precision) if precision else scale.dtype
    dtype = zero.dtype if zero is not None else dtype_of(output_dtype) if output_dtype else DTYPES["u8"]
    steps = converted(x, work) / converted(_spread(scale, x, axis, block_size), work)
    return _rounded(steps, 0 if zero is None else _spread(zero, x, axis, block_size), dtype)


@operator("DequantizeLinear")
def dequantize(
    x: Tensor, scale: Tensor, zero: Tensor = None, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Tensor:
    values = _centred(x, zero, axis, block_size).astype(F32) * _spread(scale, x, axis, block_size)
    return converted(values, dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor = None, b_zero: Tensor = None) -> Tensor:
    return matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1))


@operator("QLinearMatMul")
def quantized_matmul(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    y = matmul_integer(a, b, a_zero, b_zero)
    factor = _spread(a_scale, y, -2) * _spread(b_scale, y, -1) / _spread(scale, y, -2)
    return _rounded(y.astype(F64) * factor, _spread(zero, y, -2), zero.dtype)


@operator("ConvInteger", auto_pad=AUTO_PADS)
def conv_integer(x: Tensor, w: Tensor, x_zero: Tensor = None, w_zero: Tensor = None, **options: Any) -> Tensor:
    return conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), **options)


@operator("QLinearConv", auto_pad=AUTO_PADS)
def quantized_conv(*inputs: Tensor, **options: Any) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    y = conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), *bias, **options)
    return _rounded(y.astype(F64) * _spread(x_scale * w_scale / scale, y, 1), zero, zero.dtype)
