"""Native helpers that call Python, and look at what comes back."""

from __future__ import annotations

import numpy as np

from ..codegen import abi
from ..codegen.abi import field
from ..codegen.builder import Builder, Value
from ..graph.types import OBJECT
from .support import give_if, held, native, raise_if

_PLAIN = abi.C_CONTIGUOUS | abi.ALIGNED | abi.WRITEABLE


def _item(builder: Builder, items: Value, position: Value | int) -> Value:
    return builder.load("ptr", builder.offset(items, "ptr", abi.TUPLE_ITEMS), position)


def _planned(builder: Builder, plan: Value, name: str) -> Value:
    return _item(builder, plan, abi.CallPlan._fields.index(name))


def _is_unshared(builder: Builder, value: Value) -> Value:
    return field(builder, "i64", value, abi.OBJECT_REFERENCES).equals(1)


@native("i64", "ptr", "i64", "ptr")
def td_has_shape(builder: Builder, array: Value, rank: Value, shape: Value) -> int:
    same = builder.call("memcmp", "i32", field(builder, "ptr", array, abi.ARRAY_SHAPE), shape, rank * 8)
    raise_if(builder, same.differs(0), SystemError, "a called function returned a shape that tracedsl did not expect")
    return 1


@native("ptr", "ptr", "i64")
def td_tuple(builder: Builder, items: Value, count: Value) -> Value:
    packed = builder.call("PyTuple_New", "ptr", count)
    give_if(builder, packed.equals(0), 0)
    with builder.count(0, count) as position:
        builder.call("Py_IncRef", "void", item := builder.load("ptr", items, position))
        builder.call("PyTuple_SetItem", "i32", packed, position, item)
    return packed


@native("ptr", "ptr", "ptr", "i64", "ptr")
def td_relay(builder: Builder, function: Value, arguments: Value, count: Value, names: Value) -> Value:
    """Calls the function, and raises what it returns if that is an exception."""
    result = builder.call("PyObject_Vectorcall", "ptr", function, arguments, count, names)
    give_if(builder, result.equals(0), 0)
    kind = field(builder, "ptr", result, abi.OBJECT_TYPE)
    give_if(builder, builder.call("PyType_IsSubtype", "i32", kind, held(builder, BaseException)).equals(0), result)
    builder.call("PyErr_SetObject", "void", kind, result)
    builder.call("Py_DecRef", "void", result)
    return builder.constant("ptr", 0)


@native("ptr", "ptr", "ptr", "i64", "ptr")
def td_arrange(builder: Builder, pair: Value, arguments: Value, count: Value, names: Value) -> Value:
    """Calls the list's first item, and then its second on the items of the tuple that came back."""
    values = builder.call(
        "PyObject_Vectorcall", "ptr", builder.call("PyList_GetItem", "ptr", pair, 0), arguments, count, names
    )
    give_if(builder, values.equals(0), 0)
    target = builder.call("PyList_GetItem", "ptr", pair, 1)
    result = builder.call("PyObject_Call", "ptr", target, values, builder.constant("ptr", 0))
    builder.call("Py_DecRef", "void", values)
    return result


@native("ptr", "ptr", "ptr", "i64")
def td_call(builder: Builder, function: Value, slots: Value, count: Value) -> Value:
    """As `td_relay`, on the objects in the slots, which it empties."""
    result = builder.call("td_relay", "ptr", function, slots, count, builder.constant("ptr", 0))
    builder.call("td_drop_objects", "void", slots, count)
    return result


@native("ptr", "ptr", "ptr")
def td_blame(builder: Builder, result: Value, blame: Value) -> Value:
    """The result. If that is null, raises what `blame` makes of the exception."""
    give_if(builder, result.differs(0), result)
    slots = builder.slot("ptr", 3)
    kind, error, trace = (builder.offset(slots, "ptr", position) for position in range(3))
    builder.call("PyErr_Fetch", "void", kind, error, trace)
    builder.call("PyErr_NormalizeException", "void", kind, error, trace)
    with builder.when(builder.load("ptr", trace).differs(0)):
        builder.call("PyException_SetTraceback", "i32", builder.load("ptr", error), builder.load("ptr", trace))
    builder.call("td_call", "ptr", blame, error, 1)
    builder.call("td_drop_objects", "void", slots, 3)
    return builder.constant("ptr", 0)


@native("ptr", "ptr", "ptr")
def td_usual(builder: Builder, form: Value, item: Value) -> Value:
    """A new reference to the item as compiled code takes it, or null, with no exception, if it is not of that form."""
    kind, dtype, rank = (_item(builder, form, position) for position in range(3))
    give_if(builder, field(builder, "ptr", item, abi.OBJECT_TYPE).differs(kind), 0)
    is_array = kind.equals(held(builder, np.ndarray))
    with builder.when(~is_array & dtype.differs(held(builder, OBJECT))):
        array = builder.call("PyObject_CallOneArg", "ptr", held(builder, np.array), item)
        builder.call("PyErr_Clear", "void")
        builder.give(array)
    with builder.when(is_array):
        fits = _is_unshared(builder, item) & field(builder, "ptr", item, abi.ARRAY_BASE).equals(0)
        fits &= field(builder, "ptr", item, abi.ARRAY_DTYPE).equals(dtype)
        fits &= (field(builder, "i32", item, abi.ARRAY_FLAGS) & _PLAIN).equals(_PLAIN)
        found = builder.convert("sext", field(builder, "i32", item, abi.ARRAY_RANK), "i64")
        give_if(builder, ~fits | found.differs(builder.call("PyLong_AsLongLong", "i64", rank)), 0)
    builder.call("Py_IncRef", "void", item)
    return item


@native("ptr", "ptr", "ptr")
def td_all_usual(builder: Builder, plan: Value, result: Value) -> Value:
    """As `td_usual`, for the tuple of all results."""
    container, forms = _planned(builder, plan, "container"), _planned(builder, plan, "forms")
    count, is_single = field(builder, "i64", forms, abi.TUPLE_LENGTH), container.equals(held(builder, None))
    with builder.when(~is_single):
        give_if(builder, field(builder, "ptr", result, abi.OBJECT_TYPE).differs(container), 0)
        give_if(builder, field(builder, "i64", result, abi.TUPLE_LENGTH).differs(count), 0)
        give_if(builder, ~_is_unshared(builder, result), 0)
    items = builder.select(is_single, abi.array_of(builder, [result]), builder.offset(result, "ptr", abi.TUPLE_ITEMS))
    packed = builder.call("PyTuple_New", "ptr", count)
    with builder.when(packed.equals(0)):
        builder.call("PyErr_Clear", "void")
        builder.give(packed)
    with builder.count(0, count) as position:
        item = builder.call("td_usual", "ptr", _item(builder, forms, position), builder.load("ptr", items, position))
        with builder.when(item.equals(0)):
            builder.call("Py_DecRef", "void", packed)
            builder.give(item)
        builder.call("PyTuple_SetItem", "i32", packed, position, item)
    return packed


@native("ptr", "ptr", "ptr", "i64")
def td_invoke(builder: Builder, plan: Value, slots: Value, count: Value) -> Value:
    """As `td_call`, for a `CallPlan`. On small arrays, Python's checks of a result would cost more than the call."""
    context = builder.call("PyObject_CallNoArgs", "ptr", _planned(builder, plan, "context"))
    give_if(builder, context.equals(0), 0)
    builder.call("PyContext_Enter", "i32", context)
    function, no_names = _planned(builder, plan, "function"), builder.constant("ptr", 0)
    result = builder.call("PyObject_Vectorcall", "ptr", function, slots, count, no_names)
    builder.call("PyContext_Exit", "i32", context)
    builder.call("Py_DecRef", "void", context)
    give_if(builder, result.equals(0), 0)
    results = builder.variable("ptr", builder.call("td_all_usual", "ptr", plan, result))
    with builder.when(results.get().equals(0)):
        pair = abi.array_of(builder, [result, operands := builder.call("td_tuple", "ptr", slots, count)])
        with builder.when(operands.differs(0)):
            checked = _planned(builder, plan, "checked")
            results.set(builder.call("PyObject_Vectorcall", "ptr", checked, pair, 2, no_names))
            builder.call("Py_DecRef", "void", operands)
    builder.call("Py_DecRef", "void", result)
    builder.call("td_drop_objects", "void", slots, count)
    return results.get()
