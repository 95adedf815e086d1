"""Each kind of node as a function on traced arrays. NumPy's functions are written on these."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph import nodes
from ..graph.facts import equal
from ..graph.nodes import AXES, NO_VALUE, Node
from ..graph.scalar_ops import SCALAR_OPS
from ..graph.sizes import ONE, ZERO, Size, SizeLike, neg
from ..graph.types import BOOL, DTYPES, I64, NAMES, ArrayType, Shape, part_dtype
from .array import Array, fresh
from .context import current

_PREDICATES = {"less", "less_equal", "equal", "not_equal", "signbit"} | {op for op in SCALAR_OPS if "overflows" in op}


def axes(count: int) -> list[Size]:
    """The positions along a view's or an iota's first `count` axes."""
    return [axis.size for axis in AXES[:count]]


def supported(dtype: Any) -> np.dtype:
    """Anything that `np.dtype` takes, as a dtype that can be compiled."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc" or dtype not in NAMES:
        raise TraceError(f"Arrays of dtype {dtype} cannot be compiled. Use a bool, integer, float or complex dtype.")
    return DTYPES[NAMES[dtype]]


def constant(value: np.ndarray) -> Array:
    """An array that is part of the program. A read-only `value` is held as it is, and any other is copied."""
    supported(value.dtype)
    if value.flags.writeable or not (value.flags.c_contiguous and value.flags.aligned):
        value = value.copy()
        value.flags.writeable = False
    return fresh(current().share(nodes.Constant(ArrayType(value.dtype, tuple(map(Size.of, value.shape))), (), value)))


def literal(value: Any, dtype: np.dtype) -> Array:
    return fresh(current().constant(value, dtype))


def iota(dims: Shape, size: Size) -> Array:
    """The i64 array whose element is `size`, an expression in `axes(len(dims))`."""
    return fresh(current().share(nodes.Index(ArrayType(I64, dims), (), size)) if dims else current().size_node(size))


def empty(dims: Shape, dtype: np.dtype, c_order: bool = True) -> Array:
    return fresh(current().add(nodes.Copy(ArrayType(dtype, dims), (), not c_order)), c_order)


def copy(array: Array, c_order: bool = False) -> Array:
    return fresh(array.snapshot(), c_order)


def view(array: Array, dims: Sequence[Size], index: Sequence[SizeLike], read_only: bool = False) -> Array:
    """The view whose element at `axes(len(dims))` is `array[index]`, which the caller knows to be in bounds.

    Users may be given it only if strides can express it. Otherwise, as for `np.roll`, give them its `copy`.
    """
    positions = tuple(map(Size.of, index))
    if array.is_scalar:
        array = copy(array)
    if array.index is not None:
        positions = tuple(position.substitute(dict(zip(AXES, positions))) for position in array.index)
    used = [AXES.index(symbol) for position in positions for symbol in position.symbols if symbol in AXES[: len(dims)]]
    current().may_reorder |= used != sorted(used)
    whole = list(positions) == axes(len(dims)) and tuple(dims) == Array(array.cell).dims
    return Array(array.cell, tuple(dims), None if whole else positions, read_only=read_only or array.read_only)


def _cannot_broadcast(a: int, b: int) -> Exception:
    return ValueError(f"operands could not be broadcast together: sizes {a} and {b}")


def _is_one(size: Size) -> Size:
    return neg(size - 2) - neg(size - 1)


def _stretches(size: Size, other: Size) -> bool:
    """Whether `size` is 1 on this call and `other` is not. Only the first is guarded, so `other` may be 1 later."""
    facts = current().facts
    evident = facts.is_static(size) and facts.is_static(other) and facts.example(size) == 1 != facts.example(other)
    return size == 1 or (evident and bool(facts.decide(equal(size, 1))))


def broadcast_size(a: Size, b: Size, fail: Callable[[int, int], Exception] = _cannot_broadcast) -> Size:
    trace = current()
    facts = trace.facts
    for one, other in ((a, b), (b, a)):
        if _stretches(one, other):
            return other
    if facts.decide(equal(a, b)):
        return facts.simplify(a if a.value is not None or not facts.is_static(b) or facts.is_static(a) else b)
    for one, other in ((a, b), (b, a)):
        if facts.decide(equal(one, 1)):
            return other
    a_stretches, b_stretches = (ZERO if facts.is_static(size) else _is_one(size) for size in (a, b))
    trace.require(equal((a - b) * (1 - a_stretches) * (1 - b_stretches), 0), fail, a, b)
    if a_stretches == 0 or b_stretches == 0:
        return a if a_stretches == 0 else b
    size = trace.bind(trace.size_node(a + a_stretches * (b - a)), "both", 0)
    facts.local += [equal((side - size) * (1 - _is_one(side)), 0) for side in (a, b)]
    return size


def broadcast_shapes(*shapes: Shape, fail: Callable[[int, int], Exception] = _cannot_broadcast) -> Shape:
    if len(distinct := set(shapes) - {()}) == 1:
        return tuple(map(current().facts.simplify, distinct.pop()))
    dims = [ONE] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(dims) - len(shape)):
            dims[axis] = broadcast_size(dims[axis], size, fail)
    return tuple(map(current().facts.simplify, dims))


def broadcast_to(array: Array, dims: Shape) -> Array:
    """A read-only view. A size that depends on data stretches through a stride of 0 or 1, found at run time."""
    trace = current()
    if array.ndim > len(dims):
        raise ValueError("input operand has more dimensions than allowed by the axis remapping")
    index = []
    for position, size, wanted in zip(axes(len(dims))[::-1], array.dims[::-1], dims[::-1]):
        if not _stretches(size, wanted) and trace.facts.decide(equal(size, wanted)):
            index.append(position)
        elif trace.facts.decide(equal(size, 1)):
            index.append(ZERO)
        else:
            step = 1 - _is_one(size)
            trace.require(equal((size - wanted) * step, 0), _cannot_broadcast, size, wanted)
            is_static = trace.facts.is_static(size)
            index.append(position if is_static else position * trace.bind(trace.size_node(step), "step", 0, 1))
    return view(array, tuple(map(trace.facts.simplify, dims)), index[::-1], read_only=True)


def _spread(arrays: Sequence[Array], dims: Shape) -> tuple[Node, ...]:
    return tuple((array if array.dims in ((), dims) else broadcast_to(array, dims)).read() for array in arrays)


def apply(op: str, *operands: Array, dtype: np.dtype | None = None) -> Array:
    """A row of `SCALAR_OPS` with broadcasting. The operands have its dtypes already; only casts name a `dtype`."""
    given = operands[-1].dtype
    assert given.kind in SCALAR_OPS[op].kinds and all(x.dtype == given for x in operands[op == "where" :]), (op, given)
    if dtype is None:
        dtype = BOOL if op in _PREDICATES else part_dtype(given) if op in ("real", "imag") else given
        dtype = np.result_type(given, np.complex64) if op == "complex" else dtype
    dims = broadcast_shapes(*(operand.dims for operand in operands))
    return fresh(current().share(nodes.Map(ArrayType(dtype, dims), _spread(operands, dims), op)))


def cast(array: Array, dtype: np.dtype) -> Array:
    """`array` itself if it has the dtype, and otherwise NumPy's unsafe cast."""
    if array.dtype == dtype:
        return array
    if array.dtype.kind == "c":
        parts = [apply(part, array) for part in ("real", "imag")]
        if dtype.kind == "b":
            return apply("bitwise_or", *(cast(part, dtype) for part in parts))
        return (
            apply("complex", *(cast(p, part_dtype(dtype)) for p in parts))
            if dtype.kind == "c"
            else cast(parts[0], dtype)
        )
    if dtype.kind == "c":
        return apply("complex", cast(array, part_dtype(dtype)), literal(0, part_dtype(dtype)))
    node = array.cell.node
    if isinstance(node, nodes.Constant) and not node.shape and array.index is None:
        with np.errstate(all="ignore"):
            return constant(node.value.astype(dtype))
    return apply("cast", array, dtype=dtype)


def reduce(op: str, array: Array, along: Sequence[int]) -> Array:
    """Folds real f32, f64, integer or bool elements. Over no elements it gives the identity: check first if needed."""
    if not along:
        return copy(array)
    dims = tuple(size for axis, size in enumerate(array.dims) if axis not in along)
    kind = ArrayType(I64 if op == "count" else array.dtype, dims)
    return fresh(current().share(nodes.Reduce(kind, (array.read(),), op, tuple(sorted(along)))))


def scan(op: str, array: Array, axis: int) -> Array:
    return fresh(current().share(nodes.Scan(ArrayType(array.dtype, array.dims), (array.read(),), op, axis)))


def concat(arrays: Sequence[Array], axis: int) -> Array:
    """Joins arrays of one dtype and rank."""
    trace = current()

    def mismatch(a: int, b: int) -> Exception:
        return ValueError(
            f"all the input array dimensions except for the concatenation axis must match exactly, not {a} and {b}"
        )

    for array in arrays[1:]:
        for other in set(range(array.ndim)) - {axis}:
            sizes = arrays[0].dims[other], array.dims[other]
            trace.require(equal(*sizes), mismatch, *sizes)
    dims = list(arrays[0].dims)
    dims[axis] = sum((array.dims[axis] for array in arrays), ZERO)
    operands = tuple(array.read() for array in arrays)
    return fresh(trace.share(nodes.Concat(ArrayType(arrays[0].dtype, tuple(dims)), operands, axis)))


def gather(array: Array, positions: Sequence[Array], dims: Shape) -> Array:
    """`array[positions]`: one i64 array for each axis, which broadcasts to `dims` and is known to be in bounds."""
    operands = (array.read(), *_spread(positions, dims))
    current().may_reorder |= len(dims) > 1
    return fresh(current().share(nodes.Gather(ArrayType(array.dtype, dims), operands)))


def search(ordered: Array, values: Array, right: bool) -> Array:
    """`np.searchsorted`, for operands of one real dtype."""
    operands = (ordered.read(), values.read())
    return fresh(current().share(nodes.Search(ArrayType(I64, values.dims), operands, right)))


def count(mask: Array) -> Size:
    """How many elements of a one-dimensional mask are true."""
    return current().bind(reduce("count", mask, [0]).read(), "count", 0, mask.dims[0])


def compress(values: Array, mask: Array) -> Array:
    """`values[mask]`, for one-dimensional arrays known to be equally long."""
    kind = ArrayType(values.dtype, (count(mask),))
    operands = (values.read(), mask.read(), reduce("count", mask, [0]).read())
    return fresh(current().share(nodes.Compress(kind, operands)))


def _begin_write(target: Array) -> None:
    if target.is_scalar:
        raise TypeError(f"'numpy.{target.dtype.type.__name__}' object does not support item assignment")
    if target.read_only:
        raise ValueError("assignment destination is read-only")
    target.cell.mark_written()
    target.cell.note_write()


def write(target: Array, value: Array) -> None:
    """`target[...] = value`, for a value of the target's dtype and at most its rank."""
    if value.cell is target.cell and value.index == target.index and value.dims == target.dims and not target.read_only:
        return  # As at the end of `x[1:] += y`.
    spread = broadcast_to(value, target.dims)
    if target.index is None and target.cell.can_rebind:
        node = spread.snapshot()
        _begin_write(target)
        target.cell.node = node
    else:
        source = (spread if value.ndim else value).read()
        _begin_write(target)
        target.cell.own()
        current().add(nodes.Update(NO_VALUE, (target.read(), source)))
    target.cell.update_mirrors()


def scatter(target: Array, positions: Sequence[Array], values: Array, dims: Shape, op: str | None = None) -> None:
    """`target[positions] = values` in C order over `dims`, or with `op`, `target[p] = op(target[p], value)`."""
    values_node, *position_nodes = _spread([values, *positions], dims)
    if not values_node.shape:
        values_node = broadcast_to(values, dims).read()
    _begin_write(target)
    target.cell.own()
    current().add(nodes.Scatter(NO_VALUE, (target.read(), values_node, *position_nodes), op))
    target.cell.update_mirrors()


def constant_value(array: Array) -> np.ndarray | None:
    """The elements, if the array is a whole constant."""
    node = array.cell.node
    return node.value if isinstance(node, nodes.Constant) and array.index is None else None
