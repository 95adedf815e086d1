"""Functions that look at their operand and then hand back that array or a view of it, which no `call` node can."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..trace.array import Array
from ..trace.number import check
from ..trace.primitives import axes, iota
from ..trace.registry import Unfused, implements
from .creation import as_array


@implements(np.asarray_chkfinite)
def asarray_chkfinite(a: Any, dtype: Any = None) -> Array:
    array = as_array(a, dtype)
    check(np.isfinite(array).all(), lambda: ValueError("array must not contain infs or NaNs"))
    return array


@implements(np.real_if_close)
def real_if_close(a: Any, tol: Any = 100) -> Array:
    array = as_array(a)
    if array.dtype.kind == "c":
        raise Unfused
    return array


@implements(np.require)
def require(a: Any, dtype: Any = None, requirements: Any = None) -> Array:
    flags = {flag.upper()[0] for flag in requirements or ()} - {"A", "E"}
    if flags - {"C"}:
        raise Unfused
    return as_array(a, dtype, order="C" if flags else None)


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> Array:
    if type(filt) is not Array:
        raise Unfused
    np.trim_zeros(np.ones((1,) * filt.ndim), trim, *([] if axis is None else [axis]))  # For NumPy's errors.
    along = range(filt.ndim) if axis is None else normalize_axis_tuple(axis, filt.ndim)
    key = [slice(None)] * filt.ndim
    for k in along:
        kept = (filt != 0).any(axis=tuple(other for other in range(filt.ndim) if other != k))
        positions, length = iota(kept.dims, axes(1)[0]), kept.shape[0]
        stop = np.where(kept, positions + 1, 0).max(initial=0)
        start = np.minimum(np.where(kept, positions, length).min(initial=2**62), stop)
        key[k] = slice(start if "f" in trim.lower() else 0, stop if "b" in trim.lower() else (stop > 0) * length)
    return filt[tuple(key)] if along else filt
