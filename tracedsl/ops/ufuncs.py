"""Every ufunc and its methods: NumPy resolves the dtypes, and a row of a table or the ufunc itself does the work."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph.types import BOOL, F16, I64, U64
from ..trace.array import Array, as_result
from ..trace.calls import call
from ..trace.context import current
from ..trace.convert import asarray
from ..trace.number import Number, kind_of
from ..trace.primitives import axes, broadcast_shapes, broadcast_to, cast, copy, literal, supported, view, write
from ..trace.registry import HANDLERS, Unfused, registers
from .complex_ufuncs import COMPLEX
from .contraction import GENERALISED
from .folds import ufunc_accumulate, ufunc_reduce, ufunc_reduceat
from .powers import c_power
from .promotion import (
    as_mask,
    as_output,
    choose,
    deliver,
    expecting,
    filled,
    is_weak,
    operand,
    promoted,
    quietly,
    widened,
)
from .real_ufuncs import REAL, SPECIAL, Row
from .shapes import moveaxis
from .ufunc_at import ufunc_at

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def _row(ufunc: np.ufunc, dtype: np.dtype) -> Row | None:
    if dtype.kind == "c":
        return COMPLEX.get(ufunc)
    if ufunc is np.power and dtype == F16:
        return c_power
    if getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc:
        return SPECIAL.get(ufunc.__name__)
    return REAL.get(ufunc)


def _evaluate(ufunc: np.ufunc, arrays: Sequence[Array], dtypes: Sequence[np.dtype], row: Row | None) -> list[Array]:
    """The ufunc on arrays that have the dtypes of one of its loops, whose results have `dtypes`."""
    if ufunc in _COMPARISONS and arrays[0].dtype != arrays[1].dtype:
        return [_compare_integers(ufunc, arrays, int(arrays[0].dtype == U64))]
    if row := row or _row(ufunc, arrays[0].dtype):
        try:
            results = row(*map(widened, arrays))
            return [cast(x, dtype) for x, dtype in zip(results if ufunc.nout > 1 else [results], dtypes)]
        except Unfused:
            pass
    dims = broadcast_shapes(*(x.dims for x in arrays))
    expected = tuple(expecting(dtype, dims) for dtype in dtypes)
    results = call(quietly(ufunc), arrays, {}, expected if ufunc.nout > 1 else expected[0])
    return list(results) if ufunc.nout > 1 else [results]


def _compare_integers(ufunc: np.ufunc, values: Sequence[Any], side: int) -> Array:
    """Compares exactly although `values[side]`, a Python int or an i64 array, may not fit the other's dtype."""
    wide, narrow = values[side], values[1 - side]
    limits = np.iinfo(narrow.dtype)

    def compare(x: Any, y: Any) -> Any:
        return ufunc(x, y) if side else ufunc(y, x)

    # A number outside a dtype's range compares with all its values as it does with 0.
    if type(wide) is int:
        if limits.min <= wide <= limits.max:
            return compare(narrow, literal(wide, narrow.dtype))
        return filled(narrow, compare(0, 1 if wide > 0 else -1), BOOL)
    wide = asarray(wide)
    inside = compare(narrow, cast(wide, narrow.dtype))
    if narrow.dtype == I64:
        return inside
    return choose((wide >= limits.min) & (wide <= min(limits.max, 2**63 - 1)), inside, compare(0, wide))


def _resolve(ufunc: np.ufunc, values: Sequence[Any], outs: Sequence[Array | None], **options: Any) -> list[np.dtype]:
    given = [kind_of(x) if is_weak(x) else x.dtype for x in values] + [None if x is None else x.dtype for x in outs]
    return [supported(dtype) for dtype in ufunc.resolve_dtypes(tuple(given), **options)]


def _loop_options(ufunc: np.ufunc, dtype: Any, signature: Any, casting: str) -> dict[str, Any]:
    if dtype is not None:
        if signature is not None:
            raise TypeError("cannot specify both 'signature' and 'dtype'")
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    return {"casting": casting} | ({} if signature is None else {"signature": signature})


def _wants_array(out: Any) -> bool:
    """Whether it is `out=...`, which keeps a result of rank 0 from becoming a scalar."""
    return (out[0] if type(out) is tuple and out else out) is ...


def _outputs(ufunc: np.ufunc, out: Any) -> list[Array | None]:
    outs = [] if out is None or _wants_array(out) else list(out) if type(out) is tuple else [out]
    if len(outs) > ufunc.nout:
        raise TypeError(f"{ufunc.__name__}() takes from {ufunc.nin} to {ufunc.nargs} positional arguments")
    return [as_output(x) for x in outs] + [None] * (ufunc.nout - len(outs))


def _is_c_ordered(value: Any) -> bool:
    return type(value) is not Array or value.ndim < 2 or (value.index is None and value.cell.c_order)


def _elementwise(
    ufunc: np.ufunc,
    inputs: Sequence[Any],
    row: Row | None = None,
    /,
    *,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    signature: Any = None,
    casting: str = "same_kind",
    order: str | None = "K",
    subok: bool = True,
) -> Any:
    values, outs, mask = [operand(x) for x in inputs], _outputs(ufunc, out), as_mask(where)
    options = _loop_options(ufunc, dtype, signature, casting)
    if all(map(is_weak, values)) and ("signature" not in options or ufunc.nin == 1):
        values[0] = asarray(values[0])
    kinds = ["weak" if kind_of(x) is int else "" if is_weak(x) else x.dtype.kind.replace("u", "i") for x in values]
    if ufunc in _COMPARISONS and set(kinds) == {"weak", "i"} and signature is None:
        _resolve(ufunc, [values[kinds.index("i")]] * 2, outs, **options)
        results = [_compare_integers(ufunc, values, kinds.index("weak"))]
    else:
        loop = _resolve(ufunc, values, outs, **options)
        arrays = [asarray(x, dtype) for x, dtype in zip(values, loop)]
        if ufunc is np.power and mask is not None and loop[0].kind == "i":
            arrays[1] = choose(mask, arrays[1], 0)  # An exponent that is masked out may be negative.
        results = _evaluate(ufunc, arrays, loop[ufunc.nin :], row)
    others = [x for x in (mask, *outs) if x is not None]
    dims = broadcast_shapes(results[0].dims, *(x.dims for x in others))
    # All results are read before any is written, because an output may be an input too.
    results = [copy(broadcast_to(x, dims) if others else x) for x in results]
    mask = None if mask is None else copy(mask)
    current().may_reorder |= order in ("F", "A")
    for position, (result, target) in enumerate(zip(results, outs)):
        if target is None:
            result.cell.c_order |= order == "C" or (order == "K" and all(map(_is_c_ordered, values + others)))
            results[position] = result if _wants_array(out) else as_result(result)
        else:
            result = cast(result, target.dtype)
            write(target, result if mask is None else choose(mask, result, target))
            results[position] = target
    return results[0] if ufunc.nout == 1 else tuple(results)


def _generalised(ufunc: np.ufunc, inputs: Sequence[Any], out: Any = None, **keywords: Any) -> Any:
    if ufunc not in GENERALISED or keywords.keys() - {"dtype", "casting", "axis" if ufunc is np.vecdot else ""}:
        result = HANDLERS["function"](ufunc, inputs, keywords)
        return result if out is None else deliver(result, as_output(out))
    arrays, (target,) = [asarray(x) for x in inputs], _outputs(ufunc, out)
    if "axis" in keywords:
        arrays = [moveaxis(x, keywords["axis"], -1) for x in arrays]
    options = _loop_options(ufunc, keywords.get("dtype"), None, keywords.get("casting", "same_kind"))
    loop = _resolve(ufunc, arrays, [target], **options)
    return deliver(GENERALISED[ufunc](*map(cast, arrays, loop)), target)


def ufunc_call(ufunc: np.ufunc, *inputs: Any, **keywords: Any) -> Any:
    if len(inputs) < ufunc.nin or (len(inputs) > ufunc.nin and "out" in keywords):
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} inputs, and its outputs by position or as 'out'")
    if len(inputs) > ufunc.nin:
        inputs, keywords["out"] = inputs[: ufunc.nin], inputs[ufunc.nin :]
    return (_generalised if ufunc.signature else _elementwise)(ufunc, inputs, **keywords)


def _is_scalar(value: Any) -> bool:
    return value.is_scalar if type(value) is Array else kind_of(value) is not None or isinstance(value, np.generic)


def _power_operator(base: Any, exponent: Any, **keywords: Any) -> Any:
    """`**` is C's `pow` between scalars, and on an array takes shortcuts for some Python numbers."""
    kind = kind_of(exponent)
    if _is_scalar(base) and _is_scalar(exponent):
        real = promoted(base, exponent).kind == "f"
        return _elementwise(np.power, (base, exponent), c_power if real else None)
    if type(base) is Array and kind in (int, float):
        plain = type(exponent) is not Number
        # The square of a bool has another dtype than its other powers, so there even a traced exponent is asked.
        if kind is int and (plain or base.dtype == BOOL) and exponent == 2:
            return ufunc_call(np.square, base, **keywords)
        shortcuts = {(int, -1): np.reciprocal, (float, 0.5): np.sqrt}
        if plain and base.dtype.kind in "fc" and (kind, exponent) in shortcuts:
            return ufunc_call(shortcuts[kind, exponent], base, **keywords)
    return ufunc_call(np.power, base, exponent, **keywords)


def _operator(ufunc: np.ufunc, a: Any, b: Any, **keywords: Any) -> Any:
    """A Python operator, which differs from its ufunc in a few cases."""
    if ufunc is np.power:
        return _power_operator(a, b, **keywords)
    if ufunc in (np.equal, np.not_equal) and (b is None or type(b) in (str, bytes)):
        return as_result(filled(a, ufunc is np.not_equal, BOOL))
    return ufunc_call(ufunc, a, b, **keywords)


def _outer(ufunc: np.ufunc, a: Any, b: Any, /, **keywords: Any) -> Any:
    if ufunc.nin != 2 or ufunc.signature:
        raise (TypeError if ufunc.signature else ValueError)("outer product only supported for binary functions")
    a, b = asarray(a), asarray(b)
    return ufunc_call(ufunc, view(a, (*a.dims, *b.dims), axes(a.ndim)), b, **keywords)


UFUNC_METHODS: dict[str, Callable[..., Any]] = {
    "__call__": ufunc_call,
    "operator": _operator,
    "reduce": ufunc_reduce,
    "accumulate": ufunc_accumulate,
    "reduceat": ufunc_reduceat,
    "outer": _outer,
    "at": ufunc_at,
}


@registers(HANDLERS, "ufunc")
def trace_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
    return UFUNC_METHODS[method](ufunc, *inputs, **keywords)
