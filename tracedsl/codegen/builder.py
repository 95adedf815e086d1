"""Writes LLVM IR as text, sharing equal instructions and hoisting them out of loops as it goes.

LLVM's own passes for that take longer than all the rest of compiling. A value that changes lives in a `Variable`,
a stack slot that the one pass we always run turns into registers.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from .module import QUICK_TO_COMPILE, Function, Module

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "i128": 128, "half": 16, "float": 32, "double": 64}
_MANGLED = {"half": "f16", "float": "f32", "double": "f64", "ptr": "p0"}
T = TypeVar("T")


def element_of(dtype: np.dtype) -> str:
    """How a dtype is held in a register. An f16 is held as its bits."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def type_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def mangled(element: str, lanes: int) -> str:
    return ("" if lanes == 1 else f"v{lanes}") + _MANGLED.get(element, element)


def _literal(element: str, number: Any) -> str:
    if element == "i64" and type(number) is int and abs(number) < 2**63:
        return str(number)
    if element == "ptr":
        return f"inttoptr (i64 {number} to ptr)" if number else "null"
    if element in ("float", "double"):
        exact = float(np.float32(number)) if element == "float" else float(number)
        return "0x" + struct.pack(">d", exact).hex().upper()
    if element == "i1":
        return "true" if number else "false"
    half = 1 << (BITS[element] - 1)
    return str((int(number) + half) % (2 * half) - half)


def _binary(integer: str, floating: str = "", swap: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        instruction = floating if self.is_float else integer
        return self.builder.binary(instruction, *((other, self) if swap else (self, other)))

    return method


def _comparison(integer: str, floating: str) -> Callable[[Value, Operand], Value]:
    return lambda self, other: self.builder.compare(floating if self.is_float else integer, self, other)


@dataclass(slots=True, eq=False)
class Value:
    """A scalar or a vector. Its operators take Python numbers too, and read integers as signed."""

    builder: Builder
    text: str
    element: str
    lanes: int = 1
    depth: int = 0  # Of the scope that defines it.
    constant: Any = None  # The Python number in every lane, if it is known.

    @property
    def type(self) -> str:
        return type_of(self.element, self.lanes)

    @property
    def is_float(self) -> bool:
        return self.element in ("float", "double")

    def __str__(self) -> str:
        return f"{self.element if self.lanes == 1 else self.type} {self.text}"

    __add__ = __radd__ = _binary("add", "fadd")
    __mul__ = __rmul__ = _binary("mul", "fmul")
    __sub__, __rsub__ = _binary("sub", "fsub"), _binary("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _binary("", "fdiv"), _binary("", "fdiv", swap=True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("ashr")
    __lt__, __le__ = _comparison("slt", "olt"), _comparison("sle", "ole")
    __gt__, __ge__ = _comparison("sgt", "ogt"), _comparison("sge", "oge")
    equals, differs = _comparison("eq", "oeq"), _comparison("ne", "une")

    def __neg__(self) -> Value:
        return self.builder.pure(self.element, self.lanes, f"fneg {self}", self) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1


Operand = Value | int | float


@dataclass(slots=True)
class Variable:
    address: Value
    element: str
    lanes: int

    def get(self) -> Value:
        return self.address.builder.effect(
            self.element, self.lanes, f"load {type_of(self.element, self.lanes)}, {self.address}"
        )

    def set(self, value: Operand) -> None:
        builder = self.address.builder
        builder.line(f"store {builder.coerce(value, self.element, self.lanes)}, {self.address}")


@dataclass(slots=True)
class _Scope:
    depth: int
    floor: int  # Nothing is hoisted above this depth, so that what a branch needs is computed only in the branch.
    lines: list[str] = field(default_factory=list)
    keys: list[Hashable] = field(default_factory=list)


class Builder:
    """One function. Parameters are types such as `ptr noalias` or `<8 x float>`."""

    def __init__(self, module: Module, returns: str, parameters: Sequence[str], attributes: str = "") -> None:
        self.module, self.target = module, module.target
        self.returns, self.parameters, self.attributes = returns, parameters, attributes
        self.arguments = [Value(self, f"%a{k}", *_parse_type(kind)) for k, kind in enumerate(parameters)]
        self._slots: list[str] = []
        self._scopes = [_Scope(0, 0)]
        self._known: dict[Hashable, Any] = {}
        self._count = 0

    def function(self) -> Function:
        return Function(self.returns, tuple(self.parameters), self.attributes, (*self._slots, *self._scopes[0].lines))

    def finish(self, name: str) -> None:
        self.module.functions[name] = self.function()

    def helper(self, name: str, returns: str, parameters: Sequence[str], body: Callable[..., Value | None]) -> str:
        """Defines a rarely called function on first use, from `body(builder, *arguments)`. Returns its name."""
        if name not in self.module.functions:
            builder = Builder(self.module, returns, parameters, f"cold {QUICK_TO_COMPILE}")
            builder.give(body(builder, *builder.arguments))
            builder.finish(name)
        return name

    def fresh(self, stem: str = "%v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    # Instructions

    def line(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    def effect(self, element: str, lanes: int, instruction: str) -> Value:
        """An instruction that stays where it is written."""
        name = self.fresh()
        self.line(f"{name} = {instruction}")
        return Value(self, name, element, lanes, self._scopes[-1].depth)

    def _home(self, operands: Sequence[Value]) -> _Scope:
        depth = self._scopes[-1].floor
        for operand in operands:
            if operand.depth > depth:
                depth = operand.depth
        return self._scopes[depth]

    def pure(self, element: str, lanes: int, instruction: str, *operands: Value) -> Value:
        """An instruction that cannot fault and depends on `operands` alone, so that it may be shared and hoisted."""
        value = self._known.get(instruction)
        if value is None:
            scope = self._home(operands)
            value = self._known[instruction] = Value(self, self.fresh(), element, lanes, scope.depth)
            scope.lines.append(f"{value.text} = {instruction}")
            scope.keys.append(instruction)
        return value

    def once(self, key: Hashable, operands: Sequence[Value], emit: Callable[[], T]) -> T:
        """Like `pure` for all that `emit` writes, branches included. `key` need not name the operands."""
        key = (key, *(operand.text for operand in operands))
        if key not in self._known:
            scope = self._home(operands)
            with self.outermost(scope.depth):
                self._known[key] = emit()
            scope.keys.append(key)
        return self._known[key]

    @contextmanager
    def outermost(self, depth: int = 0) -> Iterator[None]:
        """Writes ahead of all the open scopes that are deeper than this."""
        scopes, self._scopes = self._scopes, self._scopes[: depth + 1]
        yield
        self._scopes = scopes

    def constant(self, element: str, number: Any, lanes: int = 1) -> Value:
        text = _literal(element, number)
        return Value(self, text if lanes == 1 else f"splat ({element} {text})", element, lanes, 0, number)

    def vector(self, element: str, numbers: Sequence[Any]) -> Value:
        """A constant with a number for each lane."""
        if len(numbers) == 1:
            return self.constant(element, numbers[0])
        text = ", ".join(f"{element} {_literal(element, number)}" for number in numbers)
        return Value(self, f"<{text}>", element, len(numbers))

    def coerce(self, value: Operand, element: str, lanes: int) -> Value:
        """The operand with `lanes` lanes: a number or a scalar is repeated."""
        if not isinstance(value, Value):
            return self.constant(element, value, lanes)
        assert value.element == element and value.lanes in (1, lanes), (str(value), element, lanes)
        if value.lanes == lanes:
            return value
        if value.constant is not None:
            return self.constant(element, value.constant, lanes)
        kind = type_of(element, lanes)
        first = self.pure(element, lanes, f"insertelement {kind} poison, {value}, i32 0", value)
        return self.pure(
            element, lanes, f"shufflevector {first}, {kind} poison, <{lanes} x i32> zeroinitializer", first
        )

    def alike(self, *operands: Operand, lanes: int = 1) -> list[Value]:
        """The operands as values of one type."""
        element = ""
        for operand in operands:
            if isinstance(operand, Value):
                element, lanes = operand.element, max(lanes, operand.lanes)
        return [self.coerce(operand, element, lanes) for operand in operands]

    def binary(self, instruction: str, a: Operand, b: Operand) -> Value:
        """The divisor of an integer division must be safe in all lanes by construction, not by a branch."""
        a, b = self.alike(a, b)
        return self.pure(a.element, a.lanes, f"{instruction} {a}, {b.text}", a, b)

    def compare(self, predicate: str, a: Operand, b: Operand) -> Value:
        a, b = self.alike(a, b)
        return self.pure("i1", a.lanes, f"{'fcmp' if a.is_float else 'icmp'} {predicate} {a}, {b.text}", a, b)

    def select(self, condition: Value, a: Operand, b: Operand) -> Value:
        a, b = self.alike(a, b, lanes=condition.lanes)
        return self.pure(a.element, a.lanes, f"select {condition}, {a}, {b}", condition, a, b)

    def convert(self, instruction: str, value: Value, element: str) -> Value:
        """`sext`, `fptrunc`, `bitcast` and the like, lane by lane."""
        if value.element == element:
            return value
        return self.pure(element, value.lanes, f"{instruction} {value} to {type_of(element, value.lanes)}", value)

    def shuffle(self, a: Value, b: Value, positions: Sequence[int]) -> Value:
        """Lanes of `a` and then `b`, picked by position."""
        if len(positions) == 1:
            source = a if positions[0] < a.lanes else b
            return self.pure(a.element, 1, f"extractelement {source}, i32 {positions[0] % a.lanes}", source)
        return self.pure(a.element, len(positions), f"shufflevector {a}, {b}, {self.vector('i32', positions)}", a, b)

    def bits(self, mask: Value) -> Value:
        """A mask as an integer with a bit for each lane."""
        kind = f"i{mask.lanes}"
        return mask if mask.lanes == 1 else self.pure(kind, 1, f"bitcast {mask} to {kind}", mask)

    def any(self, mask: Value) -> Value:
        bits = self.bits(mask)
        return mask if mask.lanes == 1 else self.pure("i1", 1, f"icmp ne {bits}, 0", bits)

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """An LLVM intrinsic whose operands and result have one type, such as `fmuladd` or `smax`."""
        values = self.alike(*operands)
        element, lanes = values[0].element, values[0].lanes
        return self.call(f"llvm.{name}.{mangled(element, lanes)}", type_of(element, lanes), *values, pure=True)

    def call(self, function: str | Value, returns: str, *arguments: Value | int, pure: bool = False) -> Value:
        """Calls a function by name, which declares it, or by address. A Python int is passed as an i64."""
        values = [value if isinstance(value, Value) else self.constant("i64", value) for value in arguments]
        if isinstance(function, str) and function not in self.module.declarations:
            kinds = ", ".join(value.type for value in values)
            self.module.declarations[function] = f"declare {returns} @{function}({kinds})"
        callee = f"@{function}" if isinstance(function, str) else function.text
        instruction = f"call {returns} {callee}({', '.join(map(str, values))})"
        if returns == "void":
            self.line(instruction)
            return Value(self, "", "void")
        if pure:
            return self.pure(*_parse_type(returns), instruction, *values)
        return self.effect(*_parse_type(returns), instruction)

    # Memory

    def slot(self, kind: str, count: int = 1, align: int = 0) -> Value:
        """The address of stack memory."""
        name = self.fresh()
        self._slots.append(f"{name} = alloca {kind}, i32 {count}" + (f", align {align}" if align else ""))
        return Value(self, name, "ptr")

    def cleared_slots(self, address: Value, count: int) -> None:
        """Defines a value that is in use already as the address of `count` null pointers, now that that is known."""
        self._slots.append(f"{address.text} = alloca [{count} x ptr]")
        self.module.declarations["llvm.memset.p0.i64"] = "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)"
        self._scopes[0].lines.insert(0, f"call void @llvm.memset.p0.i64({address}, i8 0, i64 {8 * count}, i1 false)")

    def variable(self, element: str, initial: Operand | None = None, lanes: int = 1) -> Variable:
        variable = Variable(self.slot(type_of(element, lanes)), element, lanes)
        if initial is not None:
            variable.set(initial)
        return variable

    def offset(self, address: Value, element: str, count: Value | int) -> Value:
        """The address `count` elements further."""
        count = count if isinstance(count, Value) else self.constant("i64", count)
        if count.constant == 0:
            return address
        lanes = max(address.lanes, count.lanes)
        return self.pure("ptr", lanes, f"getelementptr {element}, {address}, {count}", address, count)

    def load(self, element: str, address: Value, index: Value | int = 0) -> Value:
        return self.effect(element, 1, f"load {element}, {self.offset(address, element, index)}")

    def store(self, value: Value, address: Value, index: Value | int = 0) -> None:
        self.line(f"store {value}, {self.offset(address, value.element, index)}")

    # Control flow

    def label(self, name: str) -> None:
        self.line(f"{name}:")

    def jump(self, label: str) -> None:
        self.line(f"br label %{label}")
        self.label(self.fresh("dead"))

    def jump_if(self, condition: Value, label: str, rarely: bool = False) -> None:
        otherwise = self.fresh("next")
        self.line(f"br {condition}, label %{label}, label %{otherwise}" + ", !prof !0" * rarely)
        self.label(otherwise)

    def land(self, label: str) -> None:
        """Falls through to a label that others jump to."""
        self.line(f"br label %{label}")
        self.label(label)

    def give(self, value: Value | None = None) -> None:
        """Returns from the function."""
        self.line("ret void" if value is None else f"ret {value}")
        self.label(self.fresh("dead"))

    @contextmanager
    def scope(self, hoist: bool) -> Iterator[None]:
        """Code that may not run: what it defines is forgotten after it."""
        parent = self._scopes[-1]
        scope = _Scope(parent.depth + 1, parent.floor if hoist else parent.depth + 1)
        self._scopes.append(scope)
        yield
        self._scopes.pop()
        parent.lines += scope.lines
        for key in scope.keys:
            del self._known[key]

    @contextmanager
    def when(self, condition: Value, rarely: bool = False, hoist: bool = False) -> Iterator[None]:
        then, done = self.fresh("then"), self.fresh("done")
        with self.scope(hoist):
            self.line(f"br {condition}, label %{then}, label %{done}" + ", !prof !0" * rarely)
            self.label(then)
            yield
            self.land(done)

    def either(
        self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any], rarely: bool = False
    ) -> None:
        done = self.fresh("done")
        with self.when(condition, rarely):
            then()
            self.jump(done)
        with self.scope(hoist=False):
            otherwise()
            self.land(done)

    @contextmanager
    def forever(self) -> Iterator[str]:
        """A loop that ends by a jump to the label it yields."""
        head, done = self.fresh("loop"), self.fresh("done")
        with self.scope(hoist=True):
            self.land(head)
            yield done
            self.line(f"br label %{head}")
            self.label(done)

    @contextmanager
    def count(self, start: Value | int, stop: Value | int, step: int = 1, opaque: bool = False) -> Iterator[Value]:
        """`for index in range(start, stop, step)` over i64, with a positive step.

        An `opaque` index is hidden from LLVM's strength reduction, which gains nothing once addresses are hoisted.
        """
        counter = self.variable("i64", start)
        stop = self.coerce(stop, "i64", 1)
        enters = stop > start
        with self.forever() as done:
            # Tested before the loop and after each trip, the form that LLVM's back end expects.
            entry = self._scopes[-1].lines
            body, head = self.fresh("body"), entry[-1].removesuffix(":")
            entry[:] = [f"br {enters}, label %{body}, label %{done}", f"{body}:", *entry]
            index = counter.get()
            yield index
            following = self.binary("add nsw", index, step)
            following = self.effect("i64", 1, f"freeze {following}") if opaque else following
            counter.set(following)
            # Straight back to the head: a block in between would cost a second branch on every trip.
            self.line(f"br {following < stop}, label %{head}, label %{done}")
            self.label(self.fresh("dead"))


def _parse_type(kind: str) -> tuple[str, int]:
    if kind.startswith("<"):
        lanes, _, element = kind[1 : kind.index(">")].split()
        return element, int(lanes)
    return (kind if kind.startswith("{") else kind.split()[0]), 1
