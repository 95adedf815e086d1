"""Native helpers for Python objects: walking and testing a trace's sources, and making views."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping

import numpy as np

from ..codegen import abi
from ..codegen.abi import SourceRow, field
from ..codegen.builder import Builder, Value
from ..lower.variants import C_ORDER, F_ORDER, STEPS, layout_number
from ..trace.sources import MISSING
from .support import Words, give_if, held, native

_ROW_WORDS = len(SourceRow._fields_)
_UNUSABLE = -2
_STEPS = Words(len(STEPS))
_STEPS.values[:] = list(STEPS)  # type: ignore[call-overload]
_EQUAL = 2  # Py_EQ


def may_overlap(written: np.ndarray, other: np.ndarray | None = None) -> bool:
    """Whether the array may share an element with the other, or without one, hold an element twice."""
    if other is None:
        axes = sorted((abs(stride), size) for stride, size in zip(written.strides, written.shape) if size > 1)
        reaches = itertools.accumulate((stride * (size - 1) for stride, size in axes), initial=written.itemsize)
        return written.size > 0 and any(stride < reach for (stride, _), reach in zip(axes, reaches))
    try:
        return np.shares_memory(written, other, 1000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _column(builder: Builder, row: Value, name: str, element: str = "i64") -> Value:
    return field(builder, element, row, getattr(SourceRow, name).offset // 8)


def _flags(builder: Builder, array: Value) -> Value:
    return field(builder, "i32", array, abi.ARRAY_FLAGS)


def _axis(builder: Builder, array: Value, axis: Value) -> list[Value]:
    return [
        builder.load("i64", field(builder, "ptr", array, word), axis) for word in (abi.ARRAY_SHAPE, abi.ARRAY_STRIDES)
    ]


def _answer(builder: Builder, condition: Value) -> None:
    builder.give(builder.convert("zext", condition, "i64"))


def _cases(builder: Builder, number: Value, names: tuple[str, ...], cases: Mapping[str, Callable[[], object]]) -> None:
    for name, case in cases.items():
        with builder.when(number.equals(names.index(name))):
            case()


@native("i64", "ptr", "i64", "i64")
def td_layout(builder: Builder, array: Value, rank: Value, itemsize: Value) -> Value:
    """As `layout_of`."""
    flags, layout = _flags(builder, array), builder.variable("i64", -1)
    give_if(builder, (flags & abi.ALIGNED).equals(0), _UNUSABLE)
    give_if(builder, (flags & abi.C_CONTIGUOUS).differs(0), C_ORDER)
    give_if(builder, (flags & abi.F_CONTIGUOUS).differs(0), F_ORDER)
    with builder.count(0, rank) as axis:
        size, stride = _axis(builder, array, axis)
        give_if(builder, (size > 1) & (stride & (itemsize - 1)).differs(0), _UNUSABLE)
    with builder.count(0, len(STEPS)) as choice:
        step = builder.load("i64", builder.constant("ptr", _STEPS.address), choice)
        with builder.count(0, rank) as axis:
            size, stride = _axis(builder, array, axis)
            layout.set(
                builder.select(stride.equals(itemsize * step) & (size > 1), layout_number(choice, axis), layout.get())
            )
        give_if(builder, layout.get() >= 0, layout.get())
    return layout.get()


@native("ptr", "ptr", "ptr", "ptr")
def td_fetch(builder: Builder, row: Value, arguments: Value, slots: Value) -> Value:
    """As `Source.fetch`: a new reference, or null with an exception."""
    key, parent = _column(builder, row, "key", "ptr"), builder.load("ptr", slots, _column(builder, row, "parent"))
    borrowed = builder.variable("ptr", key)

    def attribute() -> None:
        value = builder.call("PyObject_GetAttr", "ptr", parent, key)
        give_if(builder, value.differs(0), value)
        give_if(
            builder,
            builder.call("PyErr_ExceptionMatches", "i32", held(builder, (AttributeError, ValueError))).equals(0),
            0,
        )
        builder.call("PyErr_Clear", "void")
        borrowed.set(0)

    cases = {
        "argument": lambda: borrowed.set(builder.load("ptr", arguments, _column(builder, row, "key"))),
        "global": lambda: borrowed.set(builder.call("PyDict_GetItem", "ptr", parent, key)),
        "attribute": attribute,
        "item": lambda: builder.give(builder.call("PyObject_GetItem", "ptr", parent, key)),
        "apply": lambda: builder.give(builder.call("PyObject_CallOneArg", "ptr", key, parent)),
    }
    _cases(builder, _column(builder, row, "step"), abi.STEPS, cases)
    value = builder.select(borrowed.get().equals(0), held(builder, MISSING), borrowed.get())
    builder.call("Py_IncRef", "void", value)
    return value


@native("i64", "ptr", "ptr", "ptr")
def td_accepts(builder: Builder, row: Value, value: Value, slots: Value) -> int:
    """As `Source.accepts`, with the variant's layout: 1 or 0, or -1 with an exception."""
    expected, kind = _column(builder, row, "expected", "ptr"), field(builder, "ptr", value, abi.OBJECT_TYPE)

    def array() -> None:
        give_if(builder, kind.differs(held(builder, np.ndarray)) & kind.differs(held(builder, np.memmap)), 0)
        rank, dtype = _column(builder, row, "rank"), field(builder, "ptr", value, abi.ARRAY_DTYPE)
        give_if(builder, builder.convert("sext", field(builder, "i32", value, abi.ARRAY_RANK), "i64").differs(rank), 0)
        with builder.when(dtype.differs(expected)):
            give_if(builder, builder.call("PyArray_EquivTypes", "i8", dtype, expected).equals(0), 0)
        give_if(
            builder, _column(builder, row, "written").differs(0) & (_flags(builder, value) & abi.WRITEABLE).equals(0), 0
        )
        layout = builder.call("td_layout", "i64", value, rank, _column(builder, row, "itemsize"))
        _answer(builder, layout.equals(_column(builder, row, "layout")))

    def equals() -> None:
        give_if(builder, kind.differs(field(builder, "ptr", expected, abi.OBJECT_TYPE)), 0)
        same = builder.call("PyObject_RichCompareBool", "i32", value, expected, builder.constant("i32", _EQUAL))
        builder.give(builder.convert("sext", same, "i64"))

    def integer() -> None:
        give_if(builder, kind.differs(held(builder, int)), 0)
        builder.call("PyLong_AsLongLongAndOverflow", "i64", value, overflow := builder.slot("i32"))
        _answer(builder, builder.load("i32", overflow).equals(0))

    cases = {
        "array": array,
        "is": lambda: _answer(builder, value.equals(expected)),
        "type": lambda: _answer(builder, kind.equals(expected)),
        "int": integer,
        "equals": equals,
        "same": lambda: _answer(builder, value.equals(builder.load("ptr", slots, _column(builder, row, "expected")))),
    }
    _cases(builder, _column(builder, row, "test"), abi.TESTS, cases)
    return 1


@native("i64", "ptr", "ptr", "i64")
def td_edge(builder: Builder, row: Value, array: Value, upper: Value) -> Value:
    """The address at which the array's memory starts, or with `upper`, ends."""
    edge = builder.variable(
        "i64", field(builder, "i64", array, abi.ARRAY_DATA) + upper * _column(builder, row, "itemsize")
    )
    with builder.count(0, _column(builder, row, "rank")) as axis:
        size, stride = _axis(builder, array, axis)
        edge.set(edge.get() + builder.select((stride > 0).equals(upper > 0), (size - 1) * stride, 0))
    return edge.get()


@native("i64", "ptr", "i64", "ptr", "ptr")
def td_resolve(builder: Builder, rows: Value, count: Value, arguments: Value, slots: Value) -> int:
    """Fills a slot for each source. Returns 1 if all are as the variant assumes, 0 if not, and -1 with an exception."""

    def row_at(position: Value) -> Value:
        return builder.offset(rows, "i64", position * _ROW_WORDS)

    with builder.count(0, count) as position:
        builder.store(value := builder.call("td_fetch", "ptr", row_at(position), arguments, slots), slots, position)
        give_if(builder, value.equals(0), -1)
        status = builder.call("td_accepts", "i64", row_at(position), value, slots)
        give_if(builder, status < 1, status)
    with builder.count(0, count) as first, builder.when(_column(builder, row_at(first), "written").differs(0)):
        written = builder.load("ptr", slots, first)
        low, high = (builder.call("td_edge", "i64", row_at(first), written, upper) for upper in (0, 1))
        with builder.count(0, count) as second, builder.when(_column(builder, row_at(second), "itemsize").differs(0)):
            other = builder.load("ptr", slots, second)
            start, stop = (builder.call("td_edge", "i64", row_at(second), other, upper) for upper in (0, 1))
            scattered = (_flags(builder, written) & (abi.C_CONTIGUOUS | abi.F_CONTIGUOUS)).equals(0)
            with builder.when(builder.select(first.equals(second), scattered, (start < high) & (low < stop))):
                pair = abi.array_of(builder, [written, other])
                given = builder.select(first.equals(second), builder.constant("i64", 1), 2)
                answer = builder.call(
                    "PyObject_Vectorcall", "ptr", held(builder, may_overlap), pair, given, builder.constant("ptr", 0)
                )
                give_if(builder, answer.equals(0), -1)
                builder.call("Py_DecRef", "void", answer)
                give_if(builder, answer.differs(held(builder, False)), 0)
    return 1


@native("void", "ptr", "i64")
def td_drop_objects(builder: Builder, slots: Value, count: Value) -> None:
    with builder.count(0, count) as position:
        value = builder.load("ptr", slots, position)
        with builder.when(value.differs(0)):
            builder.store(builder.constant("ptr", 0), slots, position)
            builder.call("Py_DecRef", "void", value)


@native("ptr", "ptr", "i64", "ptr", "ptr", "ptr", "i64")
def td_view(
    builder: Builder, base: Value, rank: Value, shape: Value, strides: Value, data: Value, allowed: Value
) -> Value:
    dtype, flags = (
        field(builder, "ptr", base, abi.ARRAY_DTYPE),
        _flags(builder, base) & builder.convert("trunc", allowed, "i32"),
    )
    builder.call("Py_IncRef", "void", dtype)
    header = (held(builder, np.ndarray), dtype, builder.convert("trunc", rank, "i32"), shape, strides)
    view = builder.call("PyArray_NewFromDescr", "ptr", *header, data, flags, builder.constant("ptr", 0))
    give_if(builder, view.equals(0), 0)
    builder.call("Py_IncRef", "void", base)
    builder.call("PyArray_SetBaseObject", "i32", view, base)
    return view
