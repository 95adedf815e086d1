"""Prints a lowered program as Python-like text, the same on every run."""

from __future__ import annotations

import os

from ..graph.nodes import AXES, Callee
from ..graph.sizes import Size, Symbol, as_extreme
from ..graph.types import NAMES, ArrayType
from .nests import (
    LOOPS,
    Allocate,
    Apply,
    Axis,
    Buffer,
    Choose,
    Define,
    Element,
    Expression,
    Immediate,
    Indirect,
    Invoke,
    Kernel,
    Lookup,
    Move,
    Nest,
    Passed,
    Position,
    Program,
    Reference,
    Release,
    Repeat,
    Step,
    Store,
)

_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%"}
_INFIX |= {"less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!=", "power": "**", "bitwise_and": "&"}
_INFIX |= {"bitwise_or": "|", "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>"}
_LONGEST = 2000  # Shared subexpressions print once for each use, which could take forever.


def _size(size: Size) -> str:
    if extreme := as_extreme(size):
        return f"{extreme[0]}({_size(extreme[1])}, {_size(extreme[2])})"
    return size.text(lambda symbol: _expression(symbol.expression) if isinstance(symbol, Indirect) else symbol.name)


def _expression(expression: Expression, nested: bool = False, known: dict[Expression, str] | None = None) -> str:
    known = {} if known is None else known
    match expression:
        case Immediate(dtype, value):
            return f"{NAMES[dtype]}({value})"
        case Position():
            return f"({_size(expression.size)})" if nested and not expression.size.symbol else _size(expression.size)
        case Element(_, buffer, index, part):
            suffix = (".real", ".imag")[part] if buffer.dtype.kind == "c" else ""
            if any(term.kind == "//" and not term.symbols.isdisjoint(LOOPS) for size in index for term in size.walk()):
                return f"{buffer.name}.flat[{_size((expression.offset - part) // (2 if suffix else 1))}]{suffix}"
            return f"{buffer.name}[{', '.join(map(_size, index)) or '()'}]{suffix}"
        case Lookup(_, first, value, right):
            return f"search({first.buffer.name}, {_expression(value, known=known)}, right={right})"
    assert isinstance(expression, Apply)
    if expression not in known:
        op = expression.op
        texts = [_expression(argument, op in _INFIX, known) for argument in expression.arguments]
        name = NAMES[expression.dtype] if op == "cast" else op
        text = f" {_INFIX[op]} ".join(texts) if op in _INFIX else f"{name}({', '.join(texts)})"
        known[expression] = text if len(text) < _LONGEST else f"{op}(...)"
    return f"({known[expression]})" if nested and expression.op in _INFIX else known[expression]


def _store(store: Store) -> str:
    target, value = _expression(store.target), _expression(store.value)
    if store.mask is not None:
        text = f"if {_expression(store.mask)}: {store.target.buffer.name}.append({value})"
    elif store.mode == "scatter" and store.op:
        text = f"{target} = {store.op}({target}, {value})"
    else:
        text = f"{target} = {store.mode}.{store.op}({value})" if store.op else f"{target} = {value}"
    return text + (f"  # {os.path.basename(store.origin.filename)}:{store.origin.line}" if store.origin else "")


def _loop(axis: Axis) -> str:
    return f"for {axis.symbol} in range({'' if axis.start == 0 else f'{_size(axis.start)}, '}{_size(axis.stop)}):"


def _indented(head: list[str], body: list[str]) -> list[str]:
    return ["    " * min(depth, len(head)) + line for depth, line in enumerate(head + (body or ["pass"]))]


def _passed(value: Passed) -> str:
    if not isinstance(value, Reference):
        return ", ".join(map(_expression, value))
    if value.index is None:
        return value.buffer.name
    loops = "".join(f" for {axis} in range({size})" for axis, size in zip(AXES, value.shape))
    return f"view({value.buffer.name}[{', '.join(map(_size, value.index)) or '()'}]{loops})"


def _declared(buffer: Buffer) -> str:
    return f"{buffer.name}: {ArrayType(buffer.dtype, buffer.shape)}"


def _lines(step: Step) -> list[str]:
    match step:
        case Nest():
            notes: dict[Symbol | None, str] = {
                step.vector: f"  # {step.lanes} lanes",
                step.jammed: f"  # {step.copies} at once",
            }
            return _indented(
                [_loop(axis) + notes.get(axis.symbol, "") for axis in step.axes], list(map(_store, step.stores))
            )
        case Kernel():
            head = [f"{_loop(axis)}  # on threads" for axis in step.tiles]
            return _indented(head, [line for nest in step.nests for line in _lines(nest)])
        case Define():
            return [f"{step.symbol} = {_expression(step.value)}"]
        case Invoke(unless=Expression() as condition):
            return [f"check({_expression(condition)})"]
        case Invoke(Callee(name)):
            results = "".join(f"{_declared(buffer)} = " for buffer in step.results)
            return [f"{results}call {name}({', '.join(map(_passed, step.arguments))})"]
        case Move():
            return [f"{', '.join(x.name for x, _ in step.pairs)} = {', '.join(_passed(x) for _, x in step.pairs)}"]
        case Choose(condition, (then, otherwise)):
            rest = _indented(["else:"], _block(otherwise)) if otherwise else []
            return _indented([f"if {_expression(condition)}:"], _block(then)) + rest
        case Repeat(index, trips, go, (body,)):
            loop = f"for {index} in {'count()' if trips is None else f'range({trips})'}:"
            return _indented([loop], [f"if not {_expression(go)}: break"] + _block(body) if go else _block(body))
        case Allocate(buffer):
            return [f"{_declared(buffer)}  # {buffer.home}"]
    assert isinstance(step, Release)
    return [f"del {step.buffer.name}"]


def _block(steps: list[Step]) -> list[str]:
    return [line for step in steps for line in _lines(step)]


def format_program(program: Program) -> str:
    head = f"def program({', '.join(map(_declared, program.inputs))}):"
    return "\n".join(_indented([head], [*_block(program.steps), f"return {', '.join(map(_passed, program.results))}"]))
