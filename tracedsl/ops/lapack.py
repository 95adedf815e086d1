"""Result shapes of the functions that NumPy leaves to LAPACK, and of those on polynomials."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.facts import at_least
from ..graph.sizes import Size, pos, smaller
from ..graph.types import Shape
from ..trace.calls import Dims
from ..trace.context import current
from ..trace.convert import as_size
from ..trace.primitives import broadcast_shapes
from .called import dims_of, rule
from .sorting import reduced

linalg = np.linalg


def _matrices(a: Any) -> tuple[Shape, Size, Size]:
    """The sizes of the stack, and the rows and columns of each matrix."""
    *stack, rows, columns = dims_of(a)
    return tuple(stack), rows, columns


rule(linalg.inv, linalg.cholesky)(lambda a, **_: dims_of(a))
rule(linalg.matrix_power, types_vary=True)(lambda a, n: dims_of(a))
rule(linalg.det)(lambda a: dims_of(a)[:-2])
rule(linalg.slogdet)(lambda a: [dims_of(a)[:-2]] * 2)
rule(linalg.cond, linalg.matrix_rank)(lambda x=None, A=None, **_: dims_of(A if x is None else x)[:-2])
rule(linalg.svdvals)(lambda x: _svd(x, compute_uv=False))
rule(linalg.tensorinv)(lambda a, ind=2: dims_of(a)[ind:] + dims_of(a)[:ind])
rule(linalg.tensorsolve)(lambda a, b, axes=None: dims_of(a)[len(dims_of(b)) :] if axes is None else None)
rule(linalg.norm)(lambda x, axis=None, keepdims=False, **_: reduced(dims_of(x), axis, keepdims))
rule(linalg.matrix_norm)(lambda x, keepdims=False, **_: reduced(dims_of(x), (-2, -1), keepdims))


@rule(linalg.eigh, linalg.eigvalsh)
@rule(linalg.eig, linalg.eigvals, types_vary=True)
def _eigen(a: Any, **_: Any) -> list[Dims]:
    return [dims_of(a)[:-1], dims_of(a)]


@rule(linalg.pinv, types_vary=True)
def _pinv(a: Any, **_: Any) -> Dims:
    stack, rows, columns = _matrices(a)
    return (*stack, columns, rows)


@rule(linalg.solve)
def _solve(a: Any, b: Any) -> Dims:
    stack, _, columns = _matrices(a)
    given = dims_of(b)
    return (*stack, columns) if len(given) == 1 else (*broadcast_shapes(stack, given[:-2]), columns, given[-1])


@rule(linalg.lstsq)
def _lstsq(a: Any, b: Any, **_: Any) -> list[Dims]:
    _stack, rows, columns = _matrices(a)
    return [(columns, *dims_of(b)[1:]), (None,), (), (smaller(rows, columns),)]


def _shorter(rows: Size, columns: Size) -> Size:
    """Code that works on tall matrices takes this size to be `columns`, so a guard serves better than a formula."""
    is_tall = current().facts.decide(at_least(rows, columns))
    return smaller(rows, columns) if is_tall is None else columns if is_tall else rows


@rule(linalg.svd)
def _svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, **_: Any) -> list[Dims]:
    stack, rows, columns = _matrices(a)
    rank = _shorter(rows, columns)
    left, right = (rows, columns) if full_matrices else (rank, rank)
    return [(*stack, rows, left), (*stack, rank), (*stack, right, columns)] if compute_uv else [(*stack, rank)]


@rule(linalg.qr)
def _qr(a: Any, mode: str = "reduced") -> list[Dims] | None:
    stack, rows, columns = _matrices(a)
    rank = rows if mode == "complete" else _shorter(rows, columns)
    q, r = (*stack, rows, rank), (*stack, rank, columns)
    shapes: dict[str, list[Dims]] = {"reduced": [q, r], "complete": [q, r], "r": [r]}
    shapes["raw"] = [(*stack, columns, rows), (*stack, rank)]
    return shapes.get(mode)


@rule(np.polyfit, np.polynomial.polynomial.polyfit, np.polynomial.chebyshev.chebfit, np.polynomial.legendre.legfit)
def _fit(y: Any, deg: Any, full: Any = False, cov: Any = False, **_: Any) -> list[Dims] | None:
    if dims_of(deg):
        return None
    terms, others = pos(as_size(deg) + 1), dims_of(y)[1:]
    return [(terms, *others), *([(terms, terms, *others)] if cov and not full else [])]


@rule(np.polynomial.polynomial.polyval, np.polynomial.chebyshev.chebval, np.polynomial.legendre.legval)
def _series_value(x: Any, c: Any, tensor: Any = True) -> Dims | None:
    return dims_of(c)[1:] + dims_of(x) if tensor is True else None


rule(np.polyder, types_vary=True)(lambda p, m=1: (pos(dims_of(p)[0] - pos(as_size(m))),))
_EMATH = (getattr(np.emath, name) for name in ("sqrt", "log", "log2", "log10", "arccos", "arcsin", "arctanh"))
rule(np.i0, *_EMATH, types_vary=True)(lambda x: dims_of(x))
rule(np.kaiser)(lambda M, beta: (pos(as_size(M)),))
