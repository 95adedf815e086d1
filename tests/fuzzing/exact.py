"""NumPy for the reference run. It refuses operations whose bits are not promised, so the rest compare exactly."""

import functools
import types

import numpy as np


class Inexact(Exception):
    """The result would depend on the order of a sum, or on a cast that is out of range."""


def _whole_numbers_only(function):
    """Sums and products of whole numbers are exact in any order, while their magnitudes fit the mantissa.

    Real NaNs and infinities among them give one result in any order too.
    """

    @functools.wraps(function)
    def checked(*arguments, **keywords):
        result = function(*arguments, **keywords)
        if result.dtype.kind in "fc":
            wide = [x if isinstance(x, str) else np.asarray(x, complex) for x in arguments]
            if result.dtype.kind == "f":
                wide = [x if isinstance(x, str) else np.where(np.isfinite(x), x, 0) for x in wide]
            is_whole = all(isinstance(x, str) or np.all(x == np.round(x)) for x in wide)
            bound = function(*(x if isinstance(x, str) else np.abs(x) for x in wide), **keywords)
            if not (is_whole and np.all(bound <= 2.0 ** np.finfo(result.dtype).nmant)):
                raise Inexact
        return result

    return checked


def _astype(array, dtype):
    if array.dtype.kind == "c" and np.dtype(dtype).kind != "c":
        raise Inexact
    if array.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        wide, limits = np.asarray(array, float), np.iinfo(dtype)
        if not np.all((wide >= limits.min) & (wide < limits.max)):
            raise Inexact
    return array.astype(dtype)


def _mean(array, axis):
    NUMPY.sum(array if array.dtype.kind == "f" else array.astype(float), axis=axis)
    return np.mean(array, axis=axis)


def _take(array, indices, axis, mode):
    if mode == "wrap" and not array.shape[axis]:
        raise Inexact  # NumPy may never return.
    return np.take(array, indices, axis, mode=mode)


def _copyto(target, source, where):
    np.broadcast_to(where, target.shape)  # NumPy overlooks a mask that does not fit if the two are one array.
    np.copyto(target, source, where=where)


NUMPY = types.SimpleNamespace(**vars(np))
NUMPY.astype, NUMPY.mean, NUMPY.take, NUMPY.copyto = _astype, _mean, _take, _copyto
for _name in ("sum", "matmul", "einsum", "multiply", "nansum", "trace", "outer", "convolve"):
    setattr(NUMPY, _name, _whole_numbers_only(getattr(np, _name)))
