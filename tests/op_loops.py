"""Runs scalar ops over arrays, in loops built straight on the builder, with no tracer or lowering in between."""

import ctypes
from dataclasses import dataclass

import numpy as np

from tracedsl.codegen.builder import Builder, element_of, type_of
from tracedsl.codegen.module import Module
from tracedsl.codegen.scalar import emit_op
from tracedsl.codegen.target import host_target
from tracedsl.runtime.link import link


@dataclass(frozen=True)
class Loop:
    """An operand is "array", "scalar" (one lane, read before the loop) or a constant."""

    name: str
    dtype: np.dtype
    result: np.dtype
    lanes: int
    operands: tuple = ("array",)


def register_lanes(dtype):
    return host_target().vector_bytes // np.dtype(dtype).itemsize


def _load(builder, address, dtype, lanes, index):
    element = "i8" if dtype.kind == "b" else element_of(dtype)
    address = builder.offset(address, element, index)
    value = builder.effect(element, lanes, f"load {type_of(element, lanes)}, {address}, align 1")
    return value.differs(0) if dtype.kind == "b" else value


def _define(module, symbol, loop):
    builder = Builder(module, "void", ["i64", "ptr noalias", *["ptr"] * len(loop.operands)])
    count, out, *addresses = builder.arguments
    dtypes = [np.dtype(bool), loop.dtype, loop.dtype] if loop.name == "where" else [loop.dtype] * len(addresses)
    scalars = [_load(builder, address, dtype, 1, 0) for address, dtype in zip(addresses, dtypes)]
    with builder.count(0, count, loop.lanes) as index:
        operands = []
        for form, address, dtype, scalar in zip(loop.operands, addresses, dtypes, scalars):
            if form == "array":
                operands.append(_load(builder, address, dtype, loop.lanes, index))
            else:
                operands.append(scalar if form == "scalar" else builder.constant(element_of(dtype), form))
        value = emit_op(builder, loop.name, operands, loop.dtype, loop.result)
        value = builder.convert("zext", value, "i8") if loop.result.kind == "b" else value
        builder.line(f"store {value}, {builder.offset(out, value.element, index)}, align 1")
    builder.give()
    builder.finish(symbol)


def module_of(loops, target):
    module = Module(target)
    for number, loop in enumerate(loops):
        _define(module, f"loop{number}", loop)
    return module


def compile_loops(loops):
    """A function for each loop, from an array or a NumPy scalar for each operand to the result."""
    library = link(module_of(loops, host_target()), [f"loop{number}" for number in range(len(loops))])

    def function_for(number, loop):
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + len(loop.operands)))

        def run(*operands):
            size = max(np.size(operand) for operand in operands)
            padded = [np.pad(np.ravel(operand), (0, loop.lanes)) for operand in operands]
            out = np.empty(size + loop.lanes, loop.result)
            prototype(library[f"loop{number}"])(size, out.ctypes.data, *(array.ctypes.data for array in padded))
            return out[:size]

        return run

    return [function_for(number, loop) for number, loop in enumerate(loops)]
