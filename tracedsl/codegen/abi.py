"""The layouts of CPython's and NumPy's objects, and the tables that generated code shares with the runtime."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

from .builder import Builder, Value

# Positions of 8-byte fields.
OBJECT_REFERENCES, OBJECT_TYPE, TUPLE_LENGTH, TUPLE_ITEMS = range(4)
ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE, ARRAY_STRIDES, ARRAY_BASE, ARRAY_DTYPE, ARRAY_FLAGS = range(2, 9)
C_CONTIGUOUS, F_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x2, 0x100, 0x400
STEPS = ("argument", "constant", "global", "attribute", "item", "apply")
TESTS = ("any", "is", "same", "type", "equals", "int", "array")


class SourceRow(ctypes.Structure):
    """A `Source` for the native resolver. Objects are held by address."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("step", "parent", "key", "test", "expected", "rank", "itemsize", "layout", "written")
    )


class CallPlan(NamedTuple):
    """A `Callee` for `td_invoke`. Each form is the class, dtype and rank of a usual result."""

    function: Any
    context: Any
    checked: Any
    container: Any
    forms: Any


def field(builder: Builder, element: str, record: Value, position: int) -> Value:
    return builder.load(element, builder.offset(record, "i64", position))


def pointer_to(builder: Builder, value: object) -> Value:
    """The object's address as a constant. Something else must keep the object alive."""
    return builder.constant("ptr", id(value))


def array_of(builder: Builder, values: list[Value]) -> Value:
    """Stack memory that holds the values, 8 bytes apart."""
    memory = builder.slot("i64", max(len(values), 1))
    for position, value in enumerate(values):
        builder.store(value, builder.offset(memory, "i64", position))
    return memory
