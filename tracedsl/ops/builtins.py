"""Python's built-in functions on traced values, and `td.compute`."""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.sizes import ONE, larger, pos, smaller
from ..graph.types import F64
from ..trace import hooks, members
from ..trace.array import Array, as_result, fresh
from ..trace.branches import choose
from ..trace.context import ACTIVE, current
from ..trace.convert import as_shape, asarray, to_int
from ..trace.library import route
from ..trace.loops import Counted, counted_range
from ..trace.merge import Same, Scalar, hand_over, join
from ..trace.number import (
    ROOMY,
    Number,
    derived,
    int_size,
    kind_of,
    limit_of,
    of_size,
    python_number,
    recipe_for,
    truth,
    weak_cast,
)
from ..trace.objects import Instance, real_object, set_attribute
from ..trace.primitives import apply, axes, broadcast_to, iota
from ..trace.primitives import copy as copy_array
from ..trace.registry import implements
from ..trace.trees import children, map_leaves


@implements(len, always=True)
def length(value: Any) -> Any:
    if type(value) is Counted:
        return of_size(pos(value.span))
    if hasattr(type(value), "__td_array__"):
        value = value.__td_array__()
    if type(value) is Array and value.ndim:
        return of_size(value.dims[0])
    return Instance.__dict__["__len__"](value) if type(value) is Instance else len(value)


implements(range)(counted_range)


@implements(bool)
def to_bool(value: Any) -> Any:
    return truth(value)


def _only_element(value: Any) -> Any:
    if type(value) is Array and value.ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return python_number(value) if type(value) is Array else value


@implements(int)
def int_of(value: Any) -> Any:
    return to_int(_only_element(value))


@implements(float)
def float_of(value: Any) -> Any:
    if type(value) is Array and not value.ndim and value.dtype.kind != "c":
        return python_number(asarray(value, F64))
    number = _only_element(value)
    if type(number) is not Number or number.kind is complex:
        return float(number if type(number) is not Number else 0j)  # type: ignore[arg-type]
    return derived(weak_cast(number, F64), float, number)


@implements(complex)
def complex_of(real: Any, imag: Any = 0) -> Any:
    real, imag = (float_of(x) if type(x) is Array and x.dtype.kind != "c" else _only_element(x) for x in (real, imag))
    if complex in (kind_of(real), kind_of(imag)):
        return real + imag * 1j if type(imag) is Number or imag else real
    return derived(apply("complex", weak_cast(real, F64), weak_cast(imag, F64)), complex, real, imag)


@implements(operator.index)
def index_of(value: Any) -> Any:
    is_integer = value.dtype.kind in "iu" if type(value) is Array else kind_of(value) in (bool, int)
    return int_of(value) if is_integer else operator.index(0.5)  # type: ignore[arg-type]


def _pick(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` for values that exist already, so that numbers need no branch."""
    form = join(Same(a), Same(b), lambda size: True) if type(condition) is Number else None
    if not isinstance(form, Scalar):
        return choose(condition, lambda: a, lambda: b)
    result = apply("where", condition.array(), *(fresh(hand_over(form, value)[0][0]) for value in (a, b)))
    if form.kind is int:
        return Number(int, result.read(), form.limit, recipe_for(lambda c, a, b: a if c else b, condition, a, b))
    return derived(result, lambda c, a, b: a if c else b, condition, a, b) if form.kind else as_result(result)


def _extreme(beats: Callable[[Any, Any], Any], on_sizes: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*values: Any, key: Any = None, **default: Any) -> Any:
        if len(values) == 1 and type(values[0]) is Array and values[0].ndim == 1 and key is None and not default:
            array = values[0]
            best = array.max() if beats is operator.gt else array.min()
            if array.dtype.kind != "f":
                return best
            # A NaN wins only from the first place.
            return as_result(
                np.where(np.isnan(array[0]), array[0], (np.fmax if beats is operator.gt else np.fmin).reduce(array))
            )
        items = list(values[0]) if len(values) == 1 else list(values)
        if not items:
            return max(items, **default)
        scores = items if key is None else list(map(route(key), items))
        best, score = items[0], scores[0]
        for item, other in zip(items[1:], scores[1:]):
            sizes = [int_size(x) if kind_of(x) is int and limit_of(x) <= ROOMY else None for x in (best, item)]
            if key is None and None not in sizes:
                limit = max(limit_of(best), limit_of(item))
                best = score = of_size(on_sizes(*sizes, current().facts.nonnegative), limit)
            else:
                wins = truth(beats(other, score))
                best = _pick(wins, item, best)
                score = best if key is None else _pick(wins, other, score)
        return best

    return extreme


implements(max, always=True)(_extreme(operator.gt, larger))
implements(min, always=True)(_extreme(operator.lt, smaller))


@implements(sum, always=True)
def total(values: Any, /, start: Any = 0) -> Any:
    if type(values) is not Array or not values.ndim:
        return sum(values, start)
    if not current().facts.is_static(values.dims[0]) or truth(length(values) > 0):
        # Python adds in the elements' own dtype, except that 0 + True is an int.
        dtype = np.result_type(values.dtype, start if kind_of(start) is None else kind_of(start)())  # type: ignore[misc]
        return start + values.sum(axis=0, dtype=dtype)
    return start


def _quantifier(stops_at: bool) -> Callable[[Any], Any]:
    def quantify(values: Any) -> Any:
        if type(values) is Array and values.ndim == 1:
            return truth(values.any() if stops_at else values.all())
        answer: Any = not stops_at
        for value in values:
            if (this := truth(value)) is stops_at:
                return stops_at
            answer = (answer | this) if stops_at else (answer & this)
        return answer

    return quantify


implements(any, always=True)(_quantifier(True))
implements(all, always=True)(_quantifier(False))


@implements(type, always=True)
def class_of(value: Any) -> Any:
    return range if type(value) is Counted else members.class_of(value)


@implements(getattr, always=True)
def attribute_of(value: Any, name: str, /, *default: Any) -> Any:
    try:
        return members.attribute(value, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


@implements(super, always=True)
def parent(kind: Any, instance: Any) -> Any:
    return members.Parent(real_object(kind), instance)


@implements(issubclass, always=True)
def is_subclass(kind: Any, others: Any) -> bool:
    return issubclass(real_object(kind), map_leaves(real_object, others))


implements(object.__setattr__, always=True)(set_attribute)
for _function in (str, repr, format):
    implements(_function)(lambda *values, function=_function: hooks.text(function, False, *values))


@implements(copy.deepcopy, always=True)
def deep_copy(value: Any) -> Any:
    return map_leaves(lambda leaf: leaf.copy() if type(leaf) is Array else leaf, value)


@implements(copy.copy, always=True)
def shallow_copy(value: Any) -> Any:
    if type(value) is not Instance:
        return copy.copy(value)
    if hasattr(value.__class__, "__copy__"):
        return value.__copy__()
    if not (parts := children(value)):
        raise TraceError("An object from outside cannot be copied. Make a new one, or use `dataclasses.replace`.")
    return parts[1](parts[0])


@implements(dataclasses.replace, always=True)
def replace(instance: Any, /, **changes: Any) -> Any:
    kept = {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance.__class__) if field.init}
    return class_of(instance)(**kept | changes)


def compute(shape: int | Sequence[int], function: Callable[..., Any]) -> np.ndarray:
    """The array of that shape whose element `[i, j, ...]` is `function(i, j, ...)`.

    The function is called once, on i64 arrays of indices that broadcast against each other, so it chooses with
    `np.where` and not with `if`. The result is the same inside and outside `jit`.
    """
    if ACTIVE.get() is not None:
        return _compute(shape, function)
    dims = np.empty(shape, "V0").shape
    return np.array(np.broadcast_to(function(*np.indices(dims, np.int64, sparse=True)), dims))


def _compute(shape: Any, function: Callable[..., Any]) -> Any:
    dims = as_shape(shape)
    ones = [ONE] * len(dims)
    indices = [iota((*ones[:k], size, *ones[k + 1 :]), axes(len(dims))[k]) for k, size in enumerate(dims)]
    return copy_array(broadcast_to(asarray(route(function)(*indices)), dims), c_order=True)
