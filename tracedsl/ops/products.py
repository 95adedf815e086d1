"""Dot, outer, cross and Kronecker products, and chains of matrix products."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..graph.facts import equal
from ..graph.sizes import ONE
from ..graph.types import BOOL
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import as_sequence, asarray
from ..trace.number import kind_of
from ..trace.primitives import axes, broadcast_to, cast, iota
from ..trace.registry import Unfused, implements
from ..trace.reshape import reshaped
from .contraction import Factor, arranged, conjugated, contract, sizes_of
from .einsum import contract_cheaply
from .keys import flattened
from .promotion import as_output, axes_of, deliver, promoted, require_shape
from .shapes import one_axis
from .ufuncs import ufunc_call


def _alike(*values: Any) -> list[Array]:
    """The values as arrays of one dtype. Python numbers are not weak here."""
    arrays = [asarray(value) for value in values]
    return [cast(array, promoted(*arrays)) for array in arrays]


def _over_axes(a: Array, b: Array, left: Sequence[int], right: Sequence[int]) -> Array:
    require_shape(tuple(a.dims[k] for k in left), tuple(b.dims[k] for k in right), "shapes not aligned")
    shared = dict(zip(right, left))
    labels = [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    output = [label for label in [*range(a.ndim), *labels] if label not in left]
    return contract([Factor(a, range(a.ndim)), Factor(b, labels)], output)


def _over_last_axis(a: Any, b: Any, axis_of_b: int) -> Array:
    a, b = _alike(a, b)
    if not (a.ndim and b.ndim):
        return a * b
    result = _over_axes(a, b, [a.ndim - 1], [max(b.ndim + axis_of_b, 0)])
    result.cell.c_order = True
    return result


@implements(np.dot, method="dot")
def dot(a: Any, b: Any, out: Any = None) -> Array:
    result, target = _over_last_axis(a, b, -2), as_output(out)
    if target is not None and target.dtype != result.dtype:
        raise ValueError("output array is not acceptable (must have the right datatype and number of dimensions)")
    return deliver(result, target)


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Array:
    return as_result(_over_last_axis(a, b, -1))


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Array:
    a, b = _alike(a, b)
    if a.dims != b.dims:
        a, b = flattened(a), flattened(b)
    return as_result(_over_axes(conjugated(a), b, range(a.ndim), range(b.ndim)))


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = _alike(a, b)
    if isinstance(axes, int | np.integer):
        axes = range(-operator.index(axes), 0), range(operator.index(axes))
    left, right = ([range(x.ndim)[k] for k in as_sequence(side)] for x, side in zip((a, b), axes, strict=True))
    result = _over_axes(a, b, axes_of(left, a.ndim), axes_of(right, b.ndim))
    return Array(result.cell)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply.outer(flattened(asarray(a)), flattened(asarray(b)), out=out)


@implements(np.linalg.outer)
def vector_outer(x1: Any, x2: Any, /) -> Any:
    if asarray(x1).ndim != 1 or asarray(x2).ndim != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return outer(x1, x2)


@implements(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Any:
    return np.matmul(asarray(x1), x2)


@implements(np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return ufunc_call(np.vecdot, x1, x2, axis=axis)


@implements(np.kron)
def kron(a: Any, b: Any) -> Array:
    a, b = _alike(a, b)
    if not (a.ndim and b.ndim):
        return a * b
    rank = max(a.ndim, b.ndim)
    a, b = (broadcast_to(x, (ONE,) * (rank - x.ndim) + x.dims) for x in (a, b))
    factors = [Factor(a, range(0, 2 * rank, 2)), Factor(b, range(1, 2 * rank, 2))]
    blocks = operator.mul(*(arranged(factor, range(2 * rank), sizes_of(factors)) for factor in factors))
    return reshaped(blocks, tuple(m * n for m, n in zip(a.dims, b.dims)))


@implements(np.cross)
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    a, b = _alike(a, b)
    if axis is not None:
        axisa = axisb = axisc = axis
    if not (a.ndim and b.ndim) or a.dtype == BOOL:
        raise Unfused
    a, b = np.moveaxis(a, one_axis(axisa, a.ndim), -1), np.moveaxis(b, one_axis(axisb, b.ndim), -1)
    if not all(current().facts.decide(equal(x.dims[-1], 3)) for x in (a, b)):
        raise Unfused
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


@implements(np.linalg.cross)
def cross_in_three_dimensions(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    for x in map(asarray, (x1, x2)):
        require_shape((x.dims[axis],), (3 * ONE,), "Both input arrays must be (arrays of) 3-dimensional vectors")
    return cross(x1, x2, axis=axis)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Array:
    chain = [asarray(x) for x in arrays]
    if len(chain) == 2:
        return dot(*chain)
    ends_fit = len(chain) > 2 and chain[0].ndim in (1, 2) and chain[-1].ndim in (1, 2)
    # With mixed dtypes, the order of the products decides in which dtype each is made.
    if not ends_fit or any(x.ndim != 2 for x in chain[1:-1]) or len({x.dtype for x in chain}) > 1:
        raise Unfused
    for a, b in itertools.pairwise(chain):
        require_shape(a.dims[-1:], b.dims[:1], "shapes not aligned")
    factors = [Factor(x, (k, k + 1)[: x.ndim] if k else (0, 1)[-x.ndim :]) for k, x in enumerate(chain)]
    output: list[Hashable] = [label for label, x in ((0, chain[0]), (len(chain), chain[-1])) if x.ndim == 2]
    return as_result(contract_cheaply(factors, output))


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    a = asarray(a)
    if a.ndim < 2 or kind_of(n) is not int or not getattr(n, "is_static", True):
        raise Unfused
    not_square = "Last 2 dimensions of the array must be square"
    current().require(equal(*a.dims[-2:]), lambda *_: np.linalg.LinAlgError(not_square), *a.dims[-2:])
    count = operator.index(n)
    if count == 0:
        row, column = axes(a.ndim)[-2:]
        return cast(iota(a.dims, row - column) == 0, a.dtype)
    result = base = a if count > 0 else np.linalg.inv(a)
    for bit in f"{abs(count):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result
