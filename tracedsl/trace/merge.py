"""The type of a variable where paths of control meet, and how each path's value is handed over.

A *form* describes all the values that a variable may have there. `join` widens two forms into one, `hand_over`
gives the nodes that a path yields for a form, and `receive` makes the value that stands for them afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..graph.facts import equal
from ..graph.nodes import Input, Node, View
from ..graph.sizes import ZERO, Size
from ..graph.types import BOOL, NAMES, OBJECT, ArrayType
from .array import Array
from .calls import Opaque
from .cell import Cell
from .context import current
from .convert import asarray
from .number import DEFAULT_DTYPES, KINDS, Number, kind_of, weak_cast
from .primitives import axes, empty
from .trees import Rebuild, children, has_traced

UNUSED = object()  # The value on a path that is known never to read it.
UNBOUND = object()


@dataclass(slots=True)
class Unsure:
    """A variable that only some paths have set."""

    name: str
    value: Any
    is_bound: Any


@dataclass(slots=True)
class Untypable:
    """A variable that has no one type. That is an error only if it is read."""

    message: str
    loops: set[Hashable] | None


@dataclass(slots=True, eq=False)
class Same:
    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Same) or type(self.value) is not type(other.value):
            return False
        plain = type(self.value) in (*KINDS, str) or issubclass(type(self.value), np.generic)
        return self.value is other.value or (plain and repr(self.value) == repr(other.value))


@dataclass(slots=True)
class Scalar:
    dtype: np.dtype
    kind: type | None  # The Python class, for a weak number or an opaque object.


@dataclass(slots=True)
class Reference:
    dtype: np.dtype
    dims: tuple[Size | None, ...]
    read_only: bool


@dataclass(slots=True)
class Nest:
    layout: Any
    parts: list[Form]
    rebuild: Rebuild = field(compare=False)


@dataclass(slots=True)
class Maybe:
    inner: Form


@dataclass(slots=True)
class Clash:
    first: str = field(compare=False)
    second: str = field(compare=False)
    earlier: Untypable | None = field(default=None, compare=False)


Form = Same | Scalar | Reference | Nest | Maybe | Clash


def _opened(form: Form) -> Form:
    """The form without the claim that it is one particular value, as far as that can be dropped at the top."""
    if not isinstance(form, Same):
        return form
    value = form.value
    if kind := kind_of(value):
        return Scalar(DEFAULT_DTYPES[kind], kind)
    if type(value) is Array and not value.is_scalar:
        return Reference(value.dtype, value.dims, value.read_only)
    if type(value) is Array or issubclass(type(value), np.number | np.bool_):
        return Scalar(value.dtype, None)
    if type(value) is Opaque:
        return Scalar(OBJECT, value.kind)
    if type(value) is Unsure or value is UNBOUND:
        return Maybe(Same(UNUSED if value is UNBOUND else value.value))
    if type(value) is Untypable:
        return Clash("", "", value)
    if parts := children(value):
        layout = value.__class__, tuple(value) if isinstance(value, dict) else len(parts[0])
        return Nest(layout, [Same(item) for item in parts[0]], parts[1])
    return form


def describe(form: Form) -> str:
    match _opened(form):
        case Scalar(dtype, kind):
            return f"a Python {kind.__name__}" if kind else f"{NAMES[dtype]}[]"
        case Reference(dtype, dims):
            return f"{NAMES[dtype]}[{', '.join('?' if size is None else str(size) for size in dims)}]"
        case Nest(layout, parts):
            return f"a {layout[0].__name__} of {len(parts)} items"
        case Same(value):
            return repr(value) if value is None or type(value) is str else f"a {value.__class__.__name__}"
    return "unset"


def _alone(form: Form, is_outer: Callable[[Size], bool]) -> Form:
    """The form of a value that one path sets and the other does not need. It may name nothing made on that path."""
    if isinstance(form, Same) and (form.value is None or type(form.value) is str or form.value is UNUSED):
        return form
    match opened := _opened(form):
        case Reference(dtype, dims, read_only):
            return Reference(dtype, tuple(size if size and is_outer(size) else None for size in dims), read_only)
        case Nest(layout, parts, rebuild):
            return _nest(layout, [_alone(part, is_outer) for part in parts], rebuild)
        case Maybe(inner):
            return _maybe(_alone(inner, is_outer))
        case Same(value) if not isinstance(value, np.dtype | type) or has_traced(value):
            return Clash(describe(opened), "unset")
    return opened


def _nest(layout: Any, parts: list[Form], rebuild: Rebuild) -> Form:
    return next((part for part in parts if isinstance(part, Clash)), Nest(layout, parts, rebuild))


def _maybe(inner: Form) -> Form:
    return inner if isinstance(inner, Clash) else Maybe(inner)


def join(a: Form, b: Form, is_outer: Callable[[Size], bool]) -> Form:
    """`is_outer` tells the sizes that are known before the branch or loop."""
    if isinstance(a, Same) and a == b:
        return a
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Same) and one.value is UNUSED:
            return _alone(other, is_outer)
    a, b = _opened(a), _opened(b)
    current().mixed_types += isinstance(a, Scalar) and isinstance(b, Scalar) and a.dtype != b.dtype
    match a, b:
        case (Clash() as clash, _) | (_, Clash() as clash):
            return clash
        case (Maybe(), _) | (_, Maybe()):
            return _maybe(join(getattr(a, "inner", a), getattr(b, "inner", b), is_outer))
        case Nest(), Nest() if a.layout == b.layout:
            return _nest(a.layout, [join(*pair, is_outer) for pair in zip(a.parts, b.parts)], a.rebuild)
        case Reference(), Reference() if (a.dtype, len(a.dims)) == (b.dtype, len(b.dims)):
            facts = current().facts
            agree = [x and y and is_outer(x) and facts.decide(equal(x, y)) for x, y in zip(a.dims, b.dims)]
            dims = tuple(facts.simplify(x) if same and x else None for x, same in zip(a.dims, agree))
            return Reference(a.dtype, dims, a.read_only or b.read_only)
        case (Reference(dtype, ()), Scalar() as other) | (Scalar() as other, Reference(dtype, ())):
            return join(Scalar(dtype, None), other, is_outer)
        case Scalar(), Scalar() if a == b:
            return a
        case Scalar(), Scalar() if a.kind in KINDS and b.kind in KINDS:
            return max(a, b, key=lambda form: KINDS.index(form.kind))  # type: ignore[arg-type]
        case (Scalar(dtype, None) as strong, Scalar(_, kind)) | (Scalar(_, kind), Scalar(dtype, None) as strong):
            if kind in KINDS and np.result_type(dtype, kind()) == dtype:
                return strong
    return Clash(describe(a), describe(b))


def hand_over(form: Form, value: Any) -> list[tuple[Node, Cell | None]]:
    """The nodes that stand for `value`, each with the cell that it refers to."""
    trace = current()
    match form:
        case Scalar(dtype) if dtype == OBJECT:
            return [(trace.constant(None, OBJECT) if value is UNUSED else value.node, None)]
        case Scalar(dtype):
            number = dtype.type(0) if value is UNUSED else value
            return [((weak_cast(number, dtype) if kind_of(number) else asarray(number)).snapshot(), None)]
        case Reference(dtype, dims):
            array = empty((ZERO,) * len(dims), dtype) if value is UNUSED else value
            array.cell.own()
            array.cell.pinned = True
            if array.is_view and array.index is None and (array.cell.source is not None or array.cell.aliases):
                whole = View(ArrayType(dtype, array.dims), (array.cell.node,), tuple(axes(array.ndim)))
                return [(trace.add(whole), array.cell)]  # `x[:]` is another object than `x`.
            return [(array.read(), array.cell)]
        case Nest(_, parts):
            items = [UNUSED] * len(parts) if value is UNUSED else children(value)[0]  # type: ignore[index]
            return [pair for part, item in zip(parts, items) for pair in hand_over(part, item)]
        case Maybe(inner):
            if type(value) is not Unsure:
                value = Unsure("", UNUSED if value is UNBOUND else value, value is not UNBOUND)
            return hand_over(Scalar(BOOL, bool), value.is_bound) + hand_over(inner, value.value)
    return []


Receipts = list[tuple[Input, Cell | None]]


def receive(form: Form, name: str, receipts: Receipts, untypable: Callable[[Clash], Untypable]) -> Any:
    """The variable's value after the paths meet. Adds its nodes to `receipts`, in the order of `hand_over`."""
    label = name.removeprefix("__td_").strip("_")
    match form:
        case Same(value):
            return value
        case Scalar(dtype, kind):
            node = Input(ArrayType(dtype), (), label)
            receipts.append((node, None))
            if dtype == OBJECT and kind:
                return Opaque(node, kind)
            return Number(kind, node) if kind else Array(Cell(node), is_scalar=True)
        case Reference(dtype, dims, read_only):
            sizes = tuple(size or current().symbol(f"{label}_{axis}").size for axis, size in enumerate(dims))
            cell = Cell(node := Input(ArrayType(dtype, sizes), (), label, by_reference=True))
            cell.pinned, cell.c_order = True, False
            receipts.append((node, cell))
            return Array(cell, read_only=read_only)
        case Nest(_, parts, rebuild):
            return rebuild([receive(part, name, receipts, untypable) for part in parts])
        case Maybe(inner):
            is_bound = receive(Scalar(BOOL, bool), f"{label}_is_set", receipts, untypable)
            return Unsure(name, receive(inner, name, receipts, untypable), is_bound)
    return form.earlier or untypable(form)


def connect(receipts: Receipts, handed: list[tuple[Node, Cell | None]]) -> tuple[Node, ...]:
    """Records that each received array may be the handed one, so that a write to it counts for both."""
    for (_, cell), (_, alias) in zip(receipts, handed, strict=True):
        if cell and alias:
            cell.aliases.append(alias)
            if cell.written:
                alias.mark_written()
    return tuple(node for node, _ in handed)
