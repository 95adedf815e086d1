"""The traced array: a cell, and which of its elements stand where. NumPy's methods come from the registry."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.nodes import Map, Node, View
from ..graph.sizes import Size
from ..graph.types import ArrayType, Shape
from .cell import Cell
from .context import current, is_mutable
from .registry import HANDLERS, METHODS, PROPERTIES
from .trees import Traced


class Operand(Traced):
    """What arrays and numbers share: NumPy hands its functions over to us when it meets one."""

    __slots__ = ()
    __array_priority__ = 1000

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return HANDLERS["ufunc"](ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return HANDLERS["dispatch"](function, arguments, keywords)

    def __array__(self, *arguments: Any, **keywords: Any) -> np.ndarray:
        raise TraceError(
            "A traced value was passed to code that needs its data while tracing. "
            "Use NumPy functions on it, or call that code outside the compiled function."
        )


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *arguments, **keywords: METHODS[name](self, *arguments, **keywords)


def _operator(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """The forward, reflected and in-place methods."""

    def forward(self: Array, other: Any) -> Any:
        if getattr(type(other), "__array_ufunc__", True) is None:
            return NotImplemented
        return HANDLERS["ufunc"](ufunc, "operator", (self, other), {})

    def reflected(self: Array, other: Any) -> Any:
        if self.is_scalar and type(other) in (list, tuple):
            raise TraceError("A NumPy scalar was combined with a list or tuple. Convert one with int() or np.array().")
        return HANDLERS["ufunc"](ufunc, "operator", (other, self), {})

    def in_place(self: Array, other: Any) -> Any:
        return HANDLERS["ufunc"](ufunc, "operator", (self, other), {} if self.is_scalar else {"out": (self,)})

    return forward, reflected, in_place


def _unary(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self: HANDLERS["ufunc"](ufunc, "__call__", (self,), {})


class Array(Operand):
    """An `ndarray`, or with `is_scalar` an immutable NumPy scalar.

    `index` is None for the whole cell, and otherwise holds the position along each of the cell's axes.
    """

    __slots__ = ("_dims", "cell", "index", "is_scalar", "read_only", "is_view")
    _dims: Shape
    cell: Cell
    index: tuple[Size, ...] | None
    is_scalar: bool
    read_only: bool
    is_view: bool  # Even a view of the whole cell is another object than the array that the cell was made for.

    def __init__(
        self,
        cell: Cell,
        dims: Shape | None = None,
        index: tuple[Size, ...] | None = None,
        is_scalar: bool = False,
        read_only: bool = False,
    ) -> None:
        put = object.__setattr__
        put(self, "_dims", cell.node.shape if dims is None else dims)
        put(self, "cell", cell)
        put(self, "index", index)
        put(self, "is_scalar", is_scalar)
        put(self, "read_only", read_only)
        put(self, "is_view", dims is not None)

    @property
    def dims(self) -> Shape:
        """The shape as sizes. `shape` has it as the user sees it."""
        return tuple(map(current().facts.simplify, self._dims))

    @property
    def dtype(self) -> np.dtype:
        return self.cell.node.dtype

    @property
    def ndim(self) -> int:
        return len(self._dims)

    def read(self) -> Node:
        """A node that names the elements. Its user reads them at its own place in the program."""
        if self.index is None:
            return self.cell.node
        return current().share(View(ArrayType(self.dtype, self.dims), (self.cell.node,), self.index))

    def snapshot(self) -> Node:
        """A node that keeps the elements as they are now."""
        node = self.read()
        return current().share(Map(ArrayType(self.dtype, self.dims), (node,), "cast")) if is_mutable(node) else node

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return self.dtype.type if self.is_scalar else np.ndarray

    def __getattr__(self, name: str) -> Any:
        if name in PROPERTIES:
            return PROPERTIES[name](self)
        if name in METHODS:
            return functools.partial(HANDLERS["method"], METHODS[name], name, self)
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"'numpy.{self.__class__.__name__}' object has no attribute '{name}'")
        raise TraceError(f"`ndarray.{name}` cannot be compiled. Use it outside the compiled function.")

    def __setattr__(self, name: str, value: Any) -> None:
        if f"set {name}" not in METHODS:
            raise TraceError(f"Assigning to an array's `{name}` cannot be compiled. Make a new array instead.")
        METHODS[f"set {name}"](self, value)

    def __repr__(self) -> str:
        raise TraceError(
            "An array's text is not known while tracing. Use print(), str.format() or an f-string, which run on "
            "every call, or set TRACEDSL_DISABLE=1 to use a debugger."
        )

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __hash__(self) -> int:
        if not self.is_scalar:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return hash(self.item())

    def __iter__(self) -> Iterator[Array]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return (self[row] for row in range(len(self)))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return current().pin(self.dims[0], "Iterating here")

    __getitem__, __setitem__, __contains__ = map(_method, ("__getitem__", "__setitem__", "__contains__"))
    __bool__, __index__, __int__, __float__ = map(_method, ("__bool__", "__index__", "__int__", "__float__"))
    __complex__, __round__, __array_namespace__ = map(_method, ("__complex__", "__round__", "__array_namespace__"))
    __copy__ = _method("copy")
    __neg__, __pos__, __abs__, __invert__ = map(_unary, (np.negative, np.positive, np.absolute, np.invert))
    __add__, __radd__, __iadd__ = _operator(np.add)
    __sub__, __rsub__, __isub__ = _operator(np.subtract)
    __mul__, __rmul__, __imul__ = _operator(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operator(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operator(np.remainder)
    __pow__, __rpow__, __ipow__ = _operator(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operator(np.matmul)
    __and__, __rand__, __iand__ = _operator(np.bitwise_and)
    __or__, __ror__, __ior__ = _operator(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operator(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operator(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operator(np.right_shift)
    __divmod__, __rdivmod__ = _operator(np.divmod)[:2]
    __lt__, __le__, __eq__ = (_operator(ufunc)[0] for ufunc in (np.less, np.less_equal, np.equal))
    __gt__, __ge__, __ne__ = (_operator(ufunc)[0] for ufunc in (np.greater, np.greater_equal, np.not_equal))


def fresh(node: Node, c_order: bool = False) -> Array:
    """A new array of an immutable node or a `Copy`. Rank 0 gives a 0-d array: `as_result` makes it a scalar."""
    return Array(Cell(node, c_order))


def as_result(array: Array) -> Array:
    """Rank 0 becomes a NumPy scalar, as the result of a ufunc, a reduction or an integer index does."""
    return array if array.ndim or array.is_scalar else Array(Cell(array.snapshot()), is_scalar=True)
