"""The function that Python calls: it tests the guards, runs the program and builds the result, all natively.

It has CPython's `METH_FASTCALL | METH_KEYWORDS` signature. Its `self` is a tuple that starts with the callable to
try when a guard fails, and the one that puts keyword arguments and defaults in order.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..graph.facts import Definition, Guard
from ..graph.sizes import Symbol
from ..lower.nests import Nest, Program, Repeat, all_steps
from . import abi
from .builder import Builder, Value
from .module import QUICK_TO_COMPILE, Module
from .steps import FAILED, StepEmitter
from .target import Target

_MISSED = "missed"


@dataclass(slots=True)
class Interface:
    """How a program meets its caller. Each source's value is in the slot of the same number."""

    parameters: int
    rows: Any  # A ctypes array of `SourceRow`.
    symbols: list[tuple[int, int | None, Symbol]]  # The slot, and the axis of an array, or None for an int.
    inputs: list[tuple[int, type]]  # For each of the program's inputs, its slot and its class.
    guards: Sequence[Guard]
    rebuild: Callable[..., Any] | None
    threads: int


def _test_guards(steps: StepEmitter, interface: Interface) -> None:
    builder, frame = steps.builder, steps.frame
    for slot, axis, symbol in interface.symbols:
        value = builder.load("ptr", steps.objects, slot)
        if axis is None:
            frame.symbols[symbol] = builder.call("PyLong_AsLongLong", "i64", value)
        else:
            frame.symbols[symbol] = builder.load("i64", abi.field(builder, "ptr", value, abi.ARRAY_SHAPE), axis)
    passed = builder.constant("i1", True)
    for guard in interface.guards:
        if isinstance(guard, Definition):
            frame.symbols[guard.symbol] = frame.size(guard.size)
        elif guard.relation == "fits":
            for size in (guard.size, *(operand for term in guard.size.walk() for operand in term.operands)):
                passed &= frame.magnitude(size) < 1.01 * 2.0**62
        else:
            passed &= builder.compare({"==": "eq", "!=": "ne", ">=": "sge"}[guard.relation], frame.size(guard.size), 0)
    builder.jump_if(~passed, _MISSED)


def _take_inputs(steps: StepEmitter, program: Program, interface: Interface) -> None:
    builder = steps.builder
    for buffer, (slot, kind) in zip(program.inputs, interface.inputs):
        if buffer.home == "given":
            steps.object_slots[buffer] = slot
            steps.adopt(buffer)
            continue
        value, address = builder.load("ptr", steps.objects, slot), steps.frame.address(buffer)
        readers = {float: ["PyFloat_AsDouble"], complex: ["PyComplex_RealAsDouble", "PyComplex_ImagAsDouble"]}
        for part, reader in enumerate(readers.get(kind, [])):
            builder.store(builder.call(reader, "double", value), address, part)
        if kind not in readers:
            builder.call("PyArray_ScalarAsCtype", "void", value, address)


def _result(steps: StepEmitter, program: Program, rebuild: Callable[..., Any] | None) -> Value:
    builder = steps.builder
    slots = {id(result): steps.new_slots(1) for result in program.results}
    for result in {id(result): result for result in program.results}.values():
        steps.hold(result, slots[id(result)])
    items = [builder.load("ptr", slots[id(result)]) for result in program.results]
    if rebuild is None:
        builder.call("Py_IncRef", "void", items[0])
        return items[0]
    packed = builder.call("td_tuple", "ptr", abi.array_of(builder, items), len(items))
    if rebuild is tuple:
        return packed
    builder.store(steps.checked(packed), slot := steps.new_slots(1))
    return builder.call("td_call", "ptr", steps.pointer(rebuild), slot, 1)


def emit_entry(program: Program, interface: Interface, target: Target) -> tuple[Module, list[Any]]:
    """The module, whose function `entry` is to be called, and the objects that must live as long as its code."""
    module = Module(target)
    builder = Builder(module, "ptr", ["ptr", "ptr", "i64", "ptr"])
    own, arguments, count, names = builder.arguments

    def pass_on(position: int) -> None:
        callee = abi.field(builder, "ptr", own, abi.TUPLE_ITEMS + position)
        builder.give(builder.call("PyObject_Vectorcall", "ptr", callee, arguments, count, names))

    with builder.when(count.differs(interface.parameters) | names.differs(0)):
        pass_on(1)
    steps = StepEmitter(builder, len(interface.rows), interface.threads)
    steps.kept.append(interface)
    result = builder.variable("ptr", 0)
    table = builder.constant("ptr", ctypes.addressof(interface.rows))
    with builder.scope(hoist=False):
        status = builder.call("td_resolve", "i64", table, len(interface.rows), arguments, steps.objects)
        builder.jump_if(status < 0, FAILED, rarely=True)
        builder.jump_if(status.equals(0), _MISSED)
        _test_guards(steps, interface)
        _take_inputs(steps, program, interface)
        steps.emit(program.steps)
        result.set(_result(steps, program, interface.rebuild))
    builder.land(FAILED)
    builder.call("td_drop_objects", "void", steps.objects, steps.object_count)
    if steps.block_slots:
        builder.call("td_drop_blocks", "void", steps.blocks, len(steps.block_slots))
    builder.give(result.get())
    builder.land(_MISSED)
    with builder.scope(hoist=False):
        builder.call("td_drop_objects", "void", steps.objects, len(interface.rows))
        pass_on(0)
    builder.cleared_slots(steps.objects, steps.object_count)
    builder.cleared_slots(steps.blocks, len(steps.block_slots))
    has_loops = any(
        isinstance(x, Repeat) or (isinstance(x, Nest) and x.vector) for x in all_steps(program.steps, False)
    )
    builder.attributes = "" if has_loops else QUICK_TO_COMPILE
    builder.finish("entry")
    return module, steps.kept
