"""What operators compute on: traced arrays while tracing, and NumPy's own for constants and undecorated calls."""

from __future__ import annotations

import contextvars
import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy

from ..graph import nodes
from ..graph.facts import at_least
from ..graph.sizes import Size, Symbol, larger
from ..graph.types import F32, F64, I64
from ..trace.array import Array
from ..trace.context import ACTIVE, NeedsUnrolling, Restart, current
from ..trace.convert import as_size
from ..trace.elements import element
from ..trace.library import Namespace
from ..trace.number import SMALL, check, of_size, truth
from ..trace.primitives import apply, constant, constant_value

Tensor = Any  # An `ndarray` or a NumPy scalar, traced or real.
Int = Any  # A Python int, traced or real.
SHORT = 32  # An array with more elements than this is data, and no list of sizes or axes.


class _NumPy:
    """NumPy itself, or while tracing the namespace that also traces calls such as `np.zeros(n)`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(numpy if ACTIVE.get() is None else Namespace(numpy), name)


np: Any = _NumPy()


def is_traced(value: Any) -> bool:
    return type(value) is Array


def untraced(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls the function on real NumPy, whether or not a trace is in progress."""
    context = contextvars.copy_context()
    context.run(ACTIVE.set, None)
    return context.run(function, *arguments)


def frozen(value: Tensor) -> numpy.ndarray:
    """A read-only view, which the compiler holds without copying it."""
    view = numpy.asarray(value).view()
    view.flags.writeable = False
    return view


def lifted(value: Tensor) -> Tensor:
    """While tracing, a real array as a traced constant. A transposed or broadcast one stays a view of its base."""
    if value is None or is_traced(value) or ACTIVE.get() is None:
        return value
    if value.flags.c_contiguous:
        return constant(numpy.asarray(value))
    base = value[tuple(slice(None if stride else 1) for stride in value.strides)]
    order = sorted(range(base.ndim), key=lambda axis: -abs(base.strides[axis]))
    restored = np.transpose(constant(base.transpose(order)), numpy.argsort(order).tolist())
    return np.broadcast_to(restored, value.shape)


def _fits(size: Size, dtype: numpy.dtype) -> bool:
    """Guards that a size survives a narrower dtype, as in models that compute their shapes in i32."""
    bounds, facts = numpy.iinfo(dtype), current().facts
    return bool(facts.decide(at_least(size, int(bounds.min))) and facts.decide(at_least(int(bounds.max), size)))


def _elements(value: Array) -> Iterable[Size | None]:
    node, simplify = value.read(), current().facts.simplify
    for index in numpy.ndindex(*map(int, value.shape)):
        size = element(node, tuple(map(Size.of, index)), _fits)
        yield None if size is None else simplify(size)


def settled(value: Tensor) -> Tensor:
    """A real array in place of a short traced one whose integers are all known, so that constants keep folding."""
    if not is_traced(value):
        return numpy.asarray(value)
    shape = [size.value for size in value.dims]
    if value.dtype.kind not in "bi" or None in shape or math.prod(shape) > SHORT:
        return value
    known = []
    for size in _elements(value):
        if size is None or size.value is None:
            return value
        known.append(size.value)
    return frozen(numpy.array(known, value.dtype).reshape(shape))


def integers(value: Any) -> list[Int]:
    """The elements of an attribute or a short tensor as Python ints, which stay symbolic or come from the data."""
    known = constant_value(value) if is_traced(value) else numpy.asarray([] if value is None else value)
    if known is not None:
        return [int(item) for item in known.ravel().tolist()]
    # Exporters write "to the end" as the largest i64, on which arithmetic would overflow.
    return [
        of_size(as_size(np.clip(value.reshape(-1)[k].astype(I64), -SMALL, SMALL)) if size is None else size)
        for k, size in enumerate(_elements(value))
    ]


def floats(value: Tensor) -> list[Any]:
    """The elements of a short tensor: Python floats if it is a constant, and otherwise traced f64 scalars."""
    known = constant_value(value) if is_traced(value) else value
    return list(value.reshape(-1).astype(F64)) if known is None else known.ravel().astype(F64).tolist()


def integer(value: Any) -> Int:
    (item,) = integers(value)
    return item


def fixed(value: Any) -> list[int]:
    """As `integers`, for axes and the like: real ints, with a trace for each value that they take."""
    items = integers(value)
    if not all(type(item) is int or item.is_static for item in items):
        fix_inputs_behind(value.read())
        raise NeedsUnrolling("An axis or a mode is computed from the data. Make it a constant or an input.")
    return [int(item) for item in items]


def fix_inputs_behind(*roots: nodes.Node | Size) -> None:
    """Starts the trace over, taking as constants the inputs that these come from, if all of them are short."""
    trace, seen, stack = current(), set(), list[Any](roots)
    while stack:
        item = stack.pop()
        if item not in seen:
            seen.add(item)
            if isinstance(item, Size):
                stack += item.symbols
            elif isinstance(item, Symbol):
                stack += [trace.made_by[item]] if item in trace.made_by else []
            elif isinstance(item, nodes.Node):
                stack += [*item.operands, *item.shape, *getattr(item, "index", ()), getattr(item, "size", None)]
    sources = [source for source in trace.outside.sources if source.node is not None and source.node in seen]
    labels, before = {source.label for source in sources}, trace.hints.get(fix_inputs_behind, frozenset())
    if labels - before and all(numpy.size(trace.outside.value(source)) <= SHORT for source in sources):
        raise Restart(fix_inputs_behind, before | labels)


def _contents(value: numpy.ndarray) -> tuple[Any, ...]:
    return value.shape, value.tobytes()


def brought_in(value: Tensor, default: numpy.ndarray | None) -> Tensor:
    """An input of the model. It is a constant, under a guard, if it is its default or an axis depends on it."""
    if not is_traced(value) or value.index is not None:
        return value
    trace = current()
    outside = trace.outside
    for source in (source for source in outside.sources if source.node is value.cell.node):
        if default is not None and outside.ask(functools.partial(operator.is_, default), source):
            return default
        if source.label in trace.hints.get(fix_inputs_behind, ()) and not trace.has_effects:
            outside.ask(_contents, source)
            return frozen(numpy.array(outside.value(source)))
    return value


def most(a: Int, b: Int) -> Int:
    return max(a, b) if type(a) is type(b) is int else of_size(larger(as_size(a), as_size(b)))


def least(a: Int, b: Int) -> Int:
    return a + b - most(a, b)


def either(condition: Any, a: Int, b: Int) -> Int:
    """`a if condition else b`, guarded where the arguments' shapes decide and computed where the data does."""
    if type(condition) is bool or condition.is_static:
        return a if condition else b
    return of_size(current().bind(np.where(condition, a, b).astype(I64).snapshot(), "size"))


def require(condition: Any, message: str) -> None:
    """Raises ValueError, while tracing or when the compiled code runs, unless the condition holds."""
    if ACTIVE.get() is not None and (condition := truth(condition)) is not False:
        check(condition, lambda: ValueError(message))
    elif not condition:
        raise ValueError(message)


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is out of bounds for a tensor of rank {rank}")
    return axis % rank


def along(values: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return values[(..., *[None] * (rank - 1 - axis_of(axis, rank)))]


def sliced(x: Tensor, axis: int, *bounds: Int) -> Tensor:
    return x[(*[slice(None)] * axis_of(axis, x.ndim), slice(*bounds))]


def converted(x: Tensor, dtype: numpy.dtype) -> Tensor:
    return x if x.dtype == dtype else x.astype(dtype)


def limits(dtype: numpy.dtype) -> tuple[Any, Any]:
    """The least and the greatest value of a real dtype."""
    if dtype.kind in "iu":
        return numpy.iinfo(dtype).min, numpy.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)


def erf(x: Tensor) -> Tensor:
    wide = converted(x, F32 if x.dtype == F32 else F64)
    return converted(apply("erf", wide) if is_traced(x) else numpy.vectorize(math.erf, [F64])(wide), x.dtype)
