"""Matrix products and normalisations."""

from __future__ import annotations

import math

import numpy

from ...graph.types import F32
from ..registry import dtype_of, operator
from ..values import Tensor, along, axis_of, converted, np, sliced
from .reductions import Axes, average
from .shapes import padded


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    if a.ndim > 2 and b.ndim == 2:
        # One tall product fills its tiles better than a short one for each batch.
        return (a.reshape(math.prod(a.shape[:-1]), a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[1])
    return a @ b


@operator("Gemm", widens=True)
def gemm(a: Tensor, b: Tensor, c: Tensor = None, *, alpha: float, beta: float, transA: int, transB: int) -> Tensor:
    product = matmul(a.mT if transA and a.ndim > 1 else a, b.T if transB else b)
    product = product if alpha == 1 else alpha * product
    if c is not None and beta != 0:
        product = product + np.broadcast_to(c if beta == 1 else beta * c, product.shape)
    return converted(product, a.dtype)


@operator("Einsum", widens=True)
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return np.einsum(equation.replace(" ", ""), *operands)


@operator("Det", widens=True)
def determinant(x: Tensor) -> Tensor:
    return np.linalg.det(x)


def _moments(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    mean = average(x, axes)
    return mean, average(np.square(x - mean), axes)


def _stashed(x: Tensor, axis: int, stash_type: int) -> tuple[Tensor, Axes]:
    """The tensor in a dtype at least as wide as the one asked for, and the axes from `axis` on."""
    return converted(x, numpy.result_type(x.dtype, dtype_of(stash_type), F32)), tuple(
        range(x.ndim)[axis_of(axis, x.ndim) :]
    )


@operator("LayerNormalization")
def layer_normalization(
    x: Tensor, scale: Tensor, bias: Tensor = None, *, axis: int, epsilon: float, stash_type: int
) -> tuple[Tensor, ...]:
    wide, axes = _stashed(x, axis, stash_type)
    mean, variance = _moments(wide, axes)
    inverse = 1 / np.sqrt(variance + epsilon)
    y = converted((wide - mean) * inverse, x.dtype) * scale
    return y if bias is None else y + bias, *(converted(part, dtype_of(stash_type)) for part in (mean, inverse))


@operator("RMSNormalization")
def rms_normalization(x: Tensor, scale: Tensor, axis: int, epsilon: float, stash_type: int) -> Tensor:
    wide, axes = _stashed(x, axis, stash_type)
    return converted(wide * (1 / np.sqrt(average(wide * wide, axes) + epsilon)), scale.dtype) * scale


@operator("InstanceNormalization", widens=True)
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    mean, variance = _moments(x, tuple(range(2, x.ndim)))
    return (x - mean) * (along(scale, 1, x.ndim) / np.sqrt(variance + epsilon)) + along(bias, 1, x.ndim)


@operator("BatchNormalization", widens=True)
def batch_normalization(
    x: Tensor, *parameters: Tensor, epsilon: float, momentum: float, training_mode: int = 0
) -> list[Tensor]:
    scale, bias, mean, variance = (along(converted(part, x.dtype), min(1, x.ndim - 1), x.ndim) for part in parameters)
    running = []
    if training_mode:
        mean, variance = _moments(x, (0, *range(2, x.ndim)))
        for old, new in zip(parameters[2:], (mean, variance)):
            running.append(converted(old * momentum + new.reshape(-1) * (1 - momentum), old.dtype))
    return [(x - mean) * (scale / np.sqrt(variance + epsilon)) + bias, *running]


@operator("MeanVarianceNormalization", widens=True)
def mean_variance_normalization(x: Tensor, axes: list[int], epsilon: float = 1e-9) -> Tensor:
    mean, variance = _moments(x, tuple(axes))
    return (x - mean) / (np.sqrt(variance) + epsilon)


@operator("LpNormalization", widens=True, p=(1, 2))
def lp_normalization(x: Tensor, axis: int, p: int) -> Tensor:
    norm = (abs(x) ** p).sum(axis, keepdims=True) ** (1 / p)
    return np.where(norm == 0, 0, x / norm)


@operator("LRN", widens=True)
def local_response_normalization(x: Tensor, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    squares = padded(x * x, [((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    return x / (bias + alpha / size * sum(sliced(squares, 1, k, k + x.shape[1]) for k in range(size))) ** beta
