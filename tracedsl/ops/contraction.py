"""Sums of products over labelled axes, and the generalised ufuncs that are such sums."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph.sizes import Size
from ..graph.types import BOOL
from ..trace.array import Array
from ..trace.primitives import apply, axes, broadcast_shapes, broadcast_to, cast, reduce, view
from .promotion import parts, require_shape, widened


class Factor(NamedTuple):
    """An array with a label for each axis. Axes with one label are equally long, here and in the other factors."""

    array: Array
    labels: Sequence[Hashable]


def arranged(factor: Factor, order: Sequence[Hashable], sizes: dict[Hashable, Size]) -> Array:
    """The view with an axis for each label in `order`. A repeated label gives a diagonal."""
    positions = dict(zip(order, axes(len(order))))
    return view(factor.array, [sizes[label] for label in order], [positions[label] for label in factor.labels])


def sizes_of(factors: Sequence[Factor]) -> dict[Hashable, Size]:
    return {label: size for factor in reversed(factors) for label, size in zip(factor.labels, factor.array.dims)}


def contract(factors: Sequence[Factor], output: Sequence[Hashable]) -> Array:
    """The product of factors of one dtype, summed over the labels that `output` lacks."""
    dtype, sizes = factors[0].array.dtype, sizes_of(factors)
    summed = [label for label in dict.fromkeys(x for f in factors for x in f.labels) if label not in output]
    if dtype.kind == "c" and len(factors) == 2 and summed:
        (a, b), (c, d) = ([Factor(part, labels) for part in parts(array)] for array, labels in factors)
        ac, bd, ad, bc = (contract(pair, output) for pair in ((a, c), (b, d), (a, d), (b, c)))
        return apply("complex", ac - bd, ad + bc)
    # The summed axes stand where they do in the last factor: rows, then the sum, then columns.
    columns = int(bool(output) and list(factors[-1].labels[-1:]) == [output[-1]])
    split = len(output) - columns
    order, along = [*output[:split], *summed, *output[split:]], range(split, split + len(summed))
    terms = functools.reduce(
        operator.mul, (arranged(Factor(widened(x), labels), order, sizes) for x, labels in factors)
    )
    if dtype == BOOL or dtype.kind == "c" or len(factors) == 1:
        return cast(np.add.reduce(terms, tuple(along), terms.dtype), dtype)
    return cast(reduce("dot", terms, along), dtype)


def _generalised(name: str, a: Array, b: Array, left: str, right: str) -> Array:
    """Contracts the trailing axes, labelled `left` and `right`, over `k`, and broadcasts the others."""
    if a.ndim < len(left) or b.ndim < len(right):
        raise ValueError(f"{name}: Input operand does not have enough dimensions")
    cores = [(x, labels, x.ndim - len(labels)) for x, labels in ((a, left), (b, right))]
    inner = [(x.dims[start + labels.index("k")],) for x, labels, start in cores]
    require_shape(inner[1], inner[0], f"{name}: Input operand 1 has a mismatch in its core dimension 0")
    batch = broadcast_shapes(*(x.dims[:start] for x, _, start in cores))
    factors = []
    for x, labels, start in cores:
        own = range(len(batch) - start, len(batch))
        factors.append(Factor(broadcast_to(x, (*batch[own.start :], *x.dims[start:])), [*own, *labels]))
    result = contract(factors, [*range(len(batch)), *(left + right).replace("k", "")])
    result.cell.c_order |= not batch
    return result


def conjugated(array: Array) -> Any:
    return np.conjugate(array) if array.dtype.kind == "c" else array


GENERALISED: dict[np.ufunc, Callable[[Array, Array], Any]] = {
    np.matmul: lambda a, b: _generalised("matmul", a, b, "ik" if a.ndim > 1 else "k", "kj" if b.ndim > 1 else "k"),
    np.vecdot: lambda a, b: _generalised("vecdot", conjugated(a), b, "k", "k"),
    np.matvec: lambda a, b: _generalised("matvec", a, b, "ik", "k"),
    np.vecmat: lambda a, b: _generalised("vecmat", conjugated(a), b, "k", "kj"),
}
