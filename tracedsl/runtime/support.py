"""What the runtime's native functions share: a way to define them, their state, and raising from them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from ..codegen.builder import Builder, Value
from ..codegen.module import Module
from ..codegen.target import Target

Body = Callable[..., Any]
DEFINITIONS: dict[str, tuple[str, tuple[str, ...], Body]] = {}
FOREVER: list[Any] = []  # Objects whose addresses are in the runtime's code, which is never unloaded.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(FOREVER))


def native(returns: str, *parameters: str) -> Callable[[Body], Body]:
    """Makes `body(builder, *arguments)` the definition of the native function of its name."""

    def register(body: Body) -> Body:
        DEFINITIONS[body.__name__] = returns, parameters, body
        return body

    return register


def runtime_module(target: Target) -> Module:
    module = Module(target)
    for name, (returns, parameters, body) in DEFINITIONS.items():
        builder = Builder(module, returns, parameters)
        result = body(builder, *builder.arguments)
        builder.give(None if returns == "void" else builder.coerce(result, returns, 1))
        builder.finish(name)
    return module


class Words:
    """Zeroed 8-byte words that both Python and native code use, starting on a cache line."""

    def __init__(self, count: int) -> None:
        memory = (ctypes.c_int64 * (count + 16))()
        self.address = (ctypes.addressof(memory) + 127) & -128
        self.values = (ctypes.c_int64 * count).from_address(self.address)
        FOREVER.append(memory)

    def at(self, builder: Builder, position: Value | int) -> Value:
        if isinstance(position, int):
            return builder.constant("ptr", self.address + 8 * position)
        return builder.offset(builder.constant("ptr", self.address), "i64", position)


def held(builder: Builder, value: Any) -> Value:
    FOREVER.append(value)
    return builder.constant("ptr", id(value))


def give_if(builder: Builder, condition: Value, result: Value | int | None = None) -> None:
    with builder.when(condition):
        builder.give(None if result is None else builder.coerce(result, builder.returns, 1))


def raise_if(builder: Builder, condition: Value, kind: type, message: str) -> None:
    """Sets the exception and returns zero."""
    with builder.when(condition, rarely=True):
        builder.call("PyErr_SetObject", "void", held(builder, kind), held(builder, message))
        builder.give(builder.constant(builder.returns, 0))
