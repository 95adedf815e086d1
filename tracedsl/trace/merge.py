"""The type of a variable where paths of control meet, and how each path's value is handed over.

A *form* describes all the values that a variable may have there. `join` widens two forms into one, `hand_over`
gives the nodes that a path yields for a form, and `receive` makes the value that stands for them afterwards.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.facts import equal
from ..graph.nodes import Input, Node, View
from ..graph.sizes import ZERO, Size
from ..graph.types import BOOL, I64, NAMES, OBJECT, U64, ArrayType
from .array import Array
from .calls import Opaque
from .cell import Cell
from .context import current
from .convert import asarray
from .number import (
    DEFAULT_DTYPES,
    FULL,
    KINDS,
    ROOMY,
    Number,
    check,
    kind_of,
    limit_of,
    require_in_range,
    unless_huge,
    weak_cast,
)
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
        if type(self.value) is Number and isinstance(self.value.held, Size):
            return self.value.held == other.value.held
        plain = type(self.value) in (*KINDS, str) or issubclass(type(self.value), np.generic)
        return self.value is other.value or (plain and repr(self.value) == repr(other.value))


@dataclass(slots=True)
class Scalar:
    dtype: np.dtype
    kind: type | None  # The Python class, for a weak number or an opaque object.
    limit: int = 0  # For a Python int, a bound on its magnitude.


@dataclass(slots=True)
class Reference:
    dtype: np.dtype
    dims: tuple[Size | None, ...]
    read_only: bool | None  # None if the paths differ.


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
    if kind_of(value) is int:
        is_unsigned = value.is_unsigned if type(value) is Number else value >= FULL
        return Scalar(U64 if is_unsigned else I64, int, min(limit_of(value), FULL))
    if kind := kind_of(value):
        return Scalar(DEFAULT_DTYPES[kind], kind, int(kind is bool))
    if type(value) is Array and not value.is_scalar:
        return Reference(value.dtype, value.dims, value.read_only)
    if type(value) is Array or issubclass(type(value), np.number | np.bool_):
        return Scalar(value.dtype, None)
    if type(value) is Opaque:
        return Scalar(OBJECT, value.kind)
    if type(value) is Unsure:
        return Maybe(Same(value.value))
    if value is UNBOUND:
        return Maybe(Same(UNUSED))
    if type(value) is Untypable:
        return Clash("", "", value)
    if parts := children(value):
        layout = value.__class__, tuple(value) if isinstance(value, dict) else len(parts[0])
        return Nest(layout, [Same(item) for item in parts[0]], parts[1])
    return form


def expecting_change(value: Any) -> Form:
    """A first form for a variable that a loop assigns. A number's first value says little, and would cost guards."""
    return for_any_trip(_opened(Same(value))) if kind_of(value) in (int, float, complex) else Same(value)


def for_any_trip(form: Form) -> Form:
    """The form with each int's limit rounded up to one of two, so that widening it comes to an end."""
    match form:
        case Scalar(dtype, kind, limit) if kind is int:
            return Scalar(dtype, kind, ROOMY if limit <= ROOMY else FULL)
        case Nest(layout, parts, rebuild):
            return Nest(layout, list(map(for_any_trip, parts)), rebuild)
        case Maybe(inner):
            return Maybe(for_any_trip(inner))
    return form


def describe(form: Form) -> str:
    opened = _opened(form)
    match opened:
        case Scalar(dtype, kind):
            return f"a Python {kind.__name__}" if kind else f"{NAMES[dtype]}[]"
        case Reference(dtype, dims):
            return f"{NAMES[dtype]}[{', '.join('?' if size is None else str(size) for size in dims)}]"
        case Nest(layout, parts):
            return f"a {layout[0].__name__} of {len(parts)} items"
        case Same(item):
            return repr(item) if item is None or type(item) is str else f"a {item.__class__.__name__}"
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
    match a, b:
        case (Clash() as clash, _) | (_, Clash() as clash):
            return clash
        case (Maybe(), _) | (_, Maybe()):
            return _maybe(join(getattr(a, "inner", a), getattr(b, "inner", b), is_outer))
        case Nest(), Nest() if a.layout == b.layout:
            return _nest(a.layout, [join(*pair, is_outer) for pair in zip(a.parts, b.parts)], a.rebuild)
        case Reference(), Reference() if (a.dtype, len(a.dims)) == (b.dtype, len(b.dims)):
            dims = tuple(_common_size(x, y, is_outer) for x, y in zip(a.dims, b.dims))
            return Reference(a.dtype, dims, a.read_only if a.read_only == b.read_only else None)
        case (Reference(dtype, ()), Scalar() as other) | (Scalar() as other, Reference(dtype, ())):
            return join(Scalar(dtype, None), other, is_outer)
        case Scalar(), Scalar() if common := _common_scalar(a, b):
            current().mixed_types += a.dtype != b.dtype
            return common
    return Clash(describe(a), describe(b))


def _common_size(a: Size | None, b: Size | None, is_outer: Callable[[Size], bool]) -> Size | None:
    facts = current().facts
    if a is None or b is None or not is_outer(a) or not facts.decide(equal(a, b)):
        return None
    return facts.simplify(a)


def _common_scalar(a: Scalar, b: Scalar) -> Scalar | None:
    """Of two Python numbers the higher kind. A Python number gives way to a NumPy scalar that it would not promote."""
    if a.kind in KINDS and b.kind in KINDS:
        wider = a if (KINDS.index(a.kind), a.dtype == U64) >= (KINDS.index(b.kind), b.dtype == U64) else b
        return Scalar(wider.dtype, wider.kind, max(a.limit, b.limit) if wider.kind in (bool, int) else 0)
    for weak, strong in ((a, b), (b, a)):
        if weak.kind in KINDS and strong.kind is None and np.result_type(strong.dtype, weak.kind()) == strong.dtype:
            return strong
    return a if a == b else None


def _number_as(value: Any, dtype: np.dtype) -> Array:
    """A Python number in the dtype that its variable has on other paths."""

    def unfit(number: int) -> TraceError:
        return TraceError(
            f"A variable is {NAMES[dtype]} on other paths, which cannot hold the Python int {number} that it is on "
            "this one. Give it one type on all paths, with int() or a wider NumPy integer."
        )

    value = unless_huge(value)
    if type(value) is Number and value.kind is int and dtype.kind in "iu":
        uses = set(value.uses)
        require_in_range(value, dtype, unfit)
        value.uses = uses
    if type(value) is int and dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        check(False, unfit, value)
        value = 0
    return weak_cast(value, dtype)


def _freeze(container: Any) -> None:
    """Where paths meet, a container is built anew. Its twin would not see a later change, so there may be none."""
    if isinstance(container, tuple | slice):
        return
    before = list(_items(container))

    def verify() -> None:
        now = _items(container)
        if len(now) != len(before) or any(a is not b for a, b in zip(now, before)):
            lines = [line for changed, line in current().outside.changes if changed is container]
            raise TraceError(
                f"A {container.__class__.__name__} is changed{f' at line {lines[-1]}' if lines else ''}, and a "
                "variable holds either it or another one, depending on the data. Change a copy of it instead."
            )

    current().last_checks.append(verify)


def _items(container: Any) -> list[Any]:
    parts = children(container)
    return list(parts[0]) if parts else []


def give_storage(form: Form, value: Any) -> None:
    """Makes the storage that `hand_over` will refer to. What reads the value from then on sees writes to it."""
    match form:
        case Reference() if value is not UNUSED:
            value.cell.own()
        case Nest(_, parts):
            for part, item in zip(parts, _items(value)):
                give_storage(part, item)
        case Maybe(inner) if value is not UNBOUND:
            give_storage(inner, value.value if type(value) is Unsure else value)


def hand_over(form: Form, value: Any) -> list[tuple[Node, Cell | None]]:
    """The nodes that stand for `value`, each with the cell that it refers to."""
    trace = current()
    match form:
        case Scalar(dtype) if dtype == OBJECT:
            return [(trace.constant(None, OBJECT) if value is UNUSED else value.node, None)]
        case Scalar(dtype):
            number = dtype.type(0) if value is UNUSED else value
            return [((_number_as(number, dtype) if kind_of(number) else asarray(number)).snapshot(), None)]
        case Reference(dtype, dims):
            array = empty((ZERO,) * len(dims), dtype) if value is UNUSED else value
            array.cell.own()
            array.cell.pinned = True
            if array.is_view and array.index is None:
                whole = View(ArrayType(dtype, array.dims), (array.cell.node,), tuple(axes(array.ndim)))
                return [(trace.add(whole), array.cell)]  # `x[:]` is another object than `x`.
            return [(array.read(), array.cell)]
        case Nest(_, parts):
            items = [UNUSED] * len(parts) if value is UNUSED else _items(value)
            _freeze(value)
            return [pair for part, item in zip(parts, items) for pair in hand_over(part, item)]
        case Maybe(inner):
            if type(value) is not Unsure:
                value = Unsure("", UNUSED if value is UNBOUND else value, value is not UNBOUND)
            return hand_over(Scalar(BOOL, bool), value.is_bound) + hand_over(inner, value.value)
    return []


Receipts = list[tuple[Input, Cell | None]]


def receive(form: Form, name: str, receipts: Receipts, untypable: Callable[[Clash], Untypable]) -> Any:
    """The variable's value after the paths meet. Adds its nodes to `receipts`, in the order of `hand_over`."""
    label = re.sub(r"\W+", "_", name.removeprefix("__td_")).strip("_")
    match form:
        case Same(value):
            return value
        case Scalar(dtype, kind, limit):
            node = Input(ArrayType(dtype), (), label)
            receipts.append((node, None))
            if dtype == OBJECT and kind:
                return Opaque(node, kind)
            return Number(kind, node, limit) if kind else Array(Cell(node), is_scalar=True)
        case Reference(dtype, dims, read_only):
            sizes = tuple(
                size or current().symbol(f"{label or 'chosen'}_{axis}").size for axis, size in enumerate(dims)
            )
            node = Input(ArrayType(dtype, sizes), (), label, by_reference=True)
            cell = Cell(node)
            cell.pinned = cell.is_variable = True
            cell.c_order, cell.may_be_read_only = False, read_only is None
            receipts.append((node, cell))
            return Array(cell, read_only=bool(read_only))
        case Nest(_, parts, rebuild):
            container = rebuild([receive(part, name, receipts, untypable) for part in parts])
            _freeze(container)
            return container
        case Maybe(inner):
            is_bound = receive(Scalar(BOOL, bool), f"{label}_is_set", receipts, untypable)
            return Unsure(name, receive(inner, name, receipts, untypable), is_bound)
    return form.earlier or untypable(form)


def connect(receipts: Receipts, handed: list[tuple[Node, Cell | None]]) -> tuple[Node, ...]:
    """Records that each received array may be the handed one, so that a write to it counts for both."""
    for (_, cell), (node, alias) in zip(receipts, handed, strict=True):
        if cell and alias:
            cell.aliases.append(alias)
            cell.holds_views |= node is not alias.node
            if cell.written:
                alias.mark_written()
    return tuple(node for node, _ in handed)
