"""Everything that a trace reads from outside itself: arguments, globals, closures, and what hangs off them.

Arrays and numbers become inputs, containers are copied with their items brought in, and the user's functions,
classes and objects get stand-ins that bring in whatever is read from them. Each step is a guarded `Source`.
"""

from __future__ import annotations

import enum
import functools
import operator
import sys
from collections.abc import Iterable, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.nodes import Input
from ..graph.sizes import Size
from ..graph.types import OBJECT, ArrayType
from .array import Array
from .calls import Expected, Opaque, call, call_unknown
from .cell import Cell
from .context import Trace
from .library import Namespace, Routed, is_library, is_pure, route
from .number import DEFAULT_DTYPES, Number
from .objects import Instance, Jitted, UserClass, UserFunction, check_tuple_class, refuse_write
from .primitives import supported
from .sources import ARRAY_CLASSES, MISSING, Source, Step, Test, Unusual, is_plain
from .trees import children, is_users

_BY_VALUE = (str, bytes, range, frozenset)
_OPAQUE = {"numpy.random": ("Generator", "RandomState"), "random": ("Random",), "logging": ("Logger",)}
_CACHED = type(functools.cache(len))
_DISPATCHER = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_LONG = 64  # A longer list of numbers is one hidden array, not a hidden argument for each.


def _is_opaque(value: Any) -> bool:
    classes = (getattr(sys.modules[m], name) for m, names in _OPAQUE.items() if m in sys.modules for name in names)
    return isinstance(value, tuple(classes))


def _item_classes(items: Iterable[Any]) -> frozenset[type]:
    return frozenset(map(type, items))


def _strides(array: np.ndarray) -> tuple[int, ...]:
    return tuple(stride // array.itemsize for stride in array.strides)


_is_c_ordered = operator.attrgetter("flags.c_contiguous")


class NumberList(Sequence[Any]):
    """A long list or tuple of Python ints or floats, held as an array."""

    def __init__(self, kind: type, array: Array) -> None:
        self._kind, self._array = kind, array

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return self._kind

    def __td_real__(self) -> Any:
        return call(lambda array, kind=self._kind: kind(array.tolist()), [self._array], {}, Expected(self._kind))

    def __td_array__(self) -> Array:
        return self._array.copy()

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, key: Any) -> Any:
        item = self._array[key]
        return NumberList(self._kind, item) if item.ndim else item.item()

    def __iter__(self) -> Any:
        return (self[position] for position in range(len(self)))

    def _refuse(self, *arguments: Any) -> Any:
        raise TraceError("This long list of numbers from outside can only be read. Make it a NumPy array.")

    __eq__ = __repr__ = __setitem__ = _refuse


class Outside:
    def __init__(self, trace: Trace, arguments: Sequence[Any]) -> None:
        self.trace, self.arguments = trace, arguments
        self.sources: list[Source] = []
        self.values: list[Any] = []
        self.cells: list[Cell] = []
        # The copy of each list, dict and set by its id, with its source and its first items.
        self.containers: dict[int, tuple[Any, Source, list[Any]]] = {}
        self.changes: list[tuple[Any, int]] = []  # The line of each change to a container, for error messages.
        self._paths: dict[Any, Source] = {}
        self._brought: dict[Source, Any] = {}
        self._mutable: dict[int, Source] = {}

    def path(self, step: Step, parent: Source | None, key: Any, label: str) -> Source:
        identity = step, parent, id(key) if step == "constant" else key
        if identity not in self._paths:
            source = self._paths[identity] = Source(len(self.sources), label, step, parent, key)
            self.values.append(source.fetch(self.arguments, self.values))
            self.sources.append(source)
        return self._paths[identity]

    def value(self, source: Source) -> Any:
        return self.values[source.position]

    def attribute(self, parent: Source, name: str) -> Source:
        return self.path("attribute", parent, name, f"{parent.label}.{name}")

    def canonical(self, source: Source) -> Source:
        """The first path to the same object, guarded to stay so, in order that what it holds is brought in once."""
        first = self._mutable.setdefault(id(self.value(source)), source)
        if first.position < source.position:
            self.assume(source, "same", first)
            return first
        return source

    def known(self, value: Any) -> Any:
        """Brings in an object that was reached without a path, such as a method's function."""
        return self.bring(self.path("constant", None, value, getattr(value, "__name__", type(value).__name__)))

    def assume(self, source: Source, test: Test, expected: Any = None) -> Any:
        """Guards the source's value, by default against itself. Returns the value."""
        source.test, source.expected = test, self.value(source) if expected is None else expected
        return self.value(source)

    def ask(self, function: Any, source: Source) -> Any:
        """`function(value)`, guarded to stay the same."""
        return self.assume(
            self.path("apply", source, function, f"{getattr(function, '__name__', 'layout')}({source.label})"), "equals"
        )

    def namespace(self, module: ModuleType) -> Namespace:
        return Namespace(module)

    def pin_strides(self, source: Source) -> tuple[int, ...] | None:
        """The array's strides in elements, or None if it is C-contiguous."""
        return None if self.is_c_ordered(source) else self.ask(_strides, source)

    def is_c_ordered(self, source: Source) -> bool:
        return self.ask(_is_c_ordered, source)

    def all_c_ordered(self) -> bool:
        return all(self.is_c_ordered(cell.source) for cell in self.cells if len(cell.node.shape) > 1)

    def input(self, source: Source, dtype: np.dtype, shape: tuple[Size, ...] = ()) -> Input:
        if source.node is None:
            source.node = Input(ArrayType(dtype, shape), (), source.label, by_reference=source.test == "array")
            self.trace.inputs.append(source.node)
        return source.node

    def bring(self, source: Source) -> Any:
        """What stands for the source's value inside the trace."""
        if source not in self._brought:
            self._brought[source] = MISSING  # Until a container's items are in.
            self._brought[source] = self._stand_in(source, self.value(source))
        return self._brought[source]

    def _stand_in(self, source: Source, value: Any) -> Any:
        kind = type(value)
        if kind in ARRAY_CLASSES:
            return self._array(source, value)
        if kind is int:
            return self._int(source, value)
        if kind in (float, complex) or isinstance(value, np.number | np.bool_):
            self.assume(source, "type", kind)
            if kind in DEFAULT_DTYPES:
                return Number(kind, self.input(source, DEFAULT_DTYPES[kind]), recipe=lambda: self._pin(source))
            return Array(self._cell(self.input(source, supported(value.dtype))), is_scalar=True)
        if kind in _BY_VALUE or isinstance(value, np.dtype):
            return self.assume(source, "equals")
        if kind in (bool, object, np.finfo, np.iinfo) or value is None or value is ... or isinstance(value, enum.Enum):
            check_tuple_class(kind)
            source.test, source.expected = "is", value
            return value
        if kind is FunctionType and value.__code__ is _DISPATCHER:
            return functools.partial(self._dispatched, source)
        if kind is not MethodType and is_library(value):
            self.assume(source, "is")
            return value if is_pure(value) or not callable(value) or isinstance(value, type) else Routed(value)
        if not isinstance(value, type) and (isinstance(value, np.ndarray) or hasattr(kind, "__array__")):
            raise Unusual(f"`{source.label}` is a {kind.__name__}, which has a meaning of its own")
        self.assume(source, "type", kind)
        return self._object(source, value)

    def _dispatched(self, source: Source, /, *arguments: Any, **keywords: Any) -> Any:
        """Calls a `functools.singledispatch` function."""
        choose = operator.methodcaller("dispatch", arguments[0].__class__)
        return route(self.bring(self.path("apply", source, choose, source.label)))(*arguments, **keywords)

    def _pin(self, source: Source) -> Any:
        self.ask(repr, source)  # Tells -0.0 from 0.0, and takes NaN for itself.
        return self.value(source)

    def _cell(self, node: Input) -> Cell:
        cell = Cell(node)
        cell.block = self.trace.blocks[0]
        return cell

    def _array(self, source: Source, value: np.ndarray) -> Array:
        if value.dtype.kind in "biufc" and not is_plain(value):
            raise Unusual(f"`{source.label}` is {'unaligned' if value.dtype.isnative else 'byte-swapped'}")
        dtype = supported(value.dtype)
        self.assume(source, "array", (dtype, value.ndim))
        labels = (f"{source.label}.shape[{axis}]" for axis in range(value.ndim))
        source.symbols = tuple(self.trace.symbol(label, example=size) for label, size in zip(labels, value.shape))
        cell = self._cell(self.input(source, dtype, tuple(symbol.size for symbol in source.symbols)))
        cell.source, cell.pinned, cell.c_order = source, True, False
        self.cells.append(cell)
        return Array(cell)

    def _int(self, source: Source, value: int) -> Any:
        if -(2**63) <= value < 2**63:
            self.assume(source, "int")
            source.symbols = (self.trace.symbol(source.label, None, example=value),)
            return Number(int, source.symbols[0].size)
        if source.step == "argument" and not 0 < value < 2**64:
            raise Unusual(f"`{source.label}` is a Python int beyond 64 bits")
        return self.assume(source, "equals")

    def _object(self, source: Source, value: Any) -> Any:
        kind = type(value)
        if _is_opaque(value):
            return Opaque(self.input(source, OBJECT), kind)
        if kind is MethodType or (kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType)):
            owner = self.bring(self.attribute(source, "__self__"))
            if kind is MethodType and (is_users(owner) or not is_library(value.__func__)):
                return MethodType(self.bring(self.attribute(source, "__func__")), owner)
            return getattr(owner, self.bring(self.attribute(source, "__name__")))
        if kind is functools.partial:
            function, given, named = (self.bring(self.attribute(source, name)) for name in ("func", "args", "keywords"))
            return functools.partial(Routed(function), *given, **named)
        if kind is _CACHED:
            # What it remembers is part of what it returns, so the real one runs on every call.
            self.assume(source, "is")
            return lambda *arguments, **keywords: call_unknown(value, arguments, keywords)
        if kind is FunctionType or isinstance(value, Jitted):
            return UserFunction(self, source)
        if isinstance(value, type):
            self.assume(source, "is")
            return UserClass(self, source)
        if kind not in (tuple, slice):
            first = self.canonical(source)
            if first is not source:
                if self._brought.get(first) is MISSING:
                    raise TraceError(f"`{first.label}` contains itself. Pass the arrays in it instead.")
                return self.bring(first)
        return self._container(source, value) if kind is set or children(value) else Instance(self, source)

    def _container(self, source: Source, value: Any) -> Any:
        kind, parts = type(value), children(value)
        if isinstance(value, set | dict) and not _item_classes(value) <= {str}:
            self.ask(_item_classes, source)  # Keys that are equal may differ in type, as 1 and 1.0 do.
        if parts is None:
            copy = set(self.ask(frozenset, source))
        elif kind is slice:
            return slice(*(self.bring(self.attribute(source, name)) for name in ("start", "stop", "step")))
        elif kind in (list, tuple) and len(value) > _LONG and self.ask(_item_classes, source) in ({int}, {float}):
            return NumberList(kind, self.bring(self.path("apply", source, np.array, f"array({source.label})")))
        else:
            check_tuple_class(kind)
            keys = self.ask(tuple, source) if isinstance(value, dict) else range(self.ask(len, source))
            labels = [f".{name}" for name in getattr(kind, "_fields", ())] or [f"[{key!r}]" for key in keys]
            items = (self.path("item", source, key, source.label + label) for key, label in zip(keys, labels))
            copy = parts[1]([self.bring(item) for item in items])
        if not isinstance(copy, tuple):
            self.containers[id(copy)] = copy, source, _contents(copy)
        return copy

    def check_containers_unchanged(self) -> None:
        for copy, source, items in self.containers.values():
            now = _contents(copy)
            if len(now) != len(items) or any(a is not b for a, b in zip(now, items)):
                refuse_write(f"`{source.label}`")


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)
