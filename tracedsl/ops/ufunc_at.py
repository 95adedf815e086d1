"""`ufunc.at`: unbuffered updates, in which a repeated index counts each time."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.types import F16
from ..trace.array import Array
from ..trace.convert import asarray
from ..trace.primitives import cast, constant_value, copy, scatter
from ..trace.registry import HANDLERS
from .folds import fold_op
from .keys import locate

_WRAPPING = (np.add, np.subtract, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def _computes_in_target_dtype(ufunc: np.ufunc, dtype: np.dtype, values: Array) -> bool:
    """Whether casting the values first gives what NumPy gets by casting the result of each step."""
    loop = ufunc.resolve_dtypes((dtype, values.dtype, None))[-1]
    if loop == dtype or (loop.kind in "iu" and dtype.kind in "iu" and ufunc in _WRAPPING):
        return True
    known = constant_value(values)
    with np.errstate(all="ignore"):
        return loop.kind == dtype.kind == "f" and known is not None and bool(np.all(known.astype(dtype) == known))


def ufunc_at(ufunc: np.ufunc, array: Any, key: Any, *operands: Any) -> None:
    if type(array) is Array and not array.is_scalar and len(operands) == 1 and operands[0] is not None:
        dtype, values = array.dtype, asarray(operands[0])
        op = fold_op(np.add if ufunc is np.subtract else ufunc, dtype)
        if op and dtype.kind != "c" and dtype != F16 and _computes_in_target_dtype(ufunc, dtype, values):
            target, positions, dims = locate(array, key)
            values = cast(values, dtype)
            return scatter(target, positions, -values if ufunc is np.subtract else copy(values), dims, op)
    HANDLERS["function"](ufunc.at, (array, key, *operands), {})
    return None
