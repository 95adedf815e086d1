"""Emits the steps that run on the calling thread, which holds the GIL: memory, kernels, calls and control flow."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..errors import without_our_frames
from ..graph.nodes import AXES, Callee, SourceLine
from ..graph.sizes import ONE, ZERO, Size, Symbol, product
from ..graph.types import OBJECT
from ..lower.nests import (
    Allocate,
    Apply,
    Buffer,
    Choose,
    Define,
    Element,
    Expression,
    Invoke,
    Kernel,
    Move,
    Nest,
    Passed,
    Position,
    Reference,
    Release,
    Repeat,
    Step,
    all_steps,
    dense_strides,
    elements_of,
)
from . import abi
from .abi import array_of, field
from .builder import Builder, Value
from .frame import Frame, scratch_length
from .nest import emit_kernel, emit_nest
from .point import Point

_BETWEEN_POLLS = 2**22  # Units of about a nanosecond between two looks for Ctrl-C.
_CHUNK = 4096  # Loops are counted against that in chunks of trips, so that the trips themselves stay free of it.
FAILED = "failed"


def _walks_an_array(loop: Repeat) -> bool:
    """Whether a loop of scalar code is soon over, because each trip takes it further along some array."""
    (body,) = loop.blocks
    if loop.trips is None or any(isinstance(step, Repeat) for step in all_steps(body)):
        return False
    nests = [step for step in body if isinstance(step, Nest)]
    indices = [size for nest in nests for element in nest.accesses() for size in element.index]
    wrapped = (
        x.arguments[0] for nest in nests for x in nest.expressions() if isinstance(x, Apply) and x.op == "from_end"
    )
    lines = (size.linear_in(loop.index) for size in indices + [x.size for x in wrapped if isinstance(x, Position)])
    return not any(isinstance(step, Nest) and step.axes for step in all_steps(body)) and any(
        line and line[0].value for line in lines
    )


def _may_take_long(step: Step) -> bool:
    if isinstance(step, Nest):
        return any(axis.stop.value is None for axis in step.axes)
    return isinstance(step, Kernel) or (isinstance(step, Invoke) and not step.unless)


class StepEmitter:
    """Every object and block that the function holds is in a slot, so one loop can release all on any way out."""

    def __init__(self, builder: Builder, first_slot: int, threads: int) -> None:
        self.builder, self.frame, self.threads = builder, Frame(builder), threads
        self.objects, self.blocks = (Value(builder, name, "ptr") for name in ("%objects", "%blocks"))
        self.object_count = first_slot
        self.object_slots: dict[Buffer, int] = {}
        self.block_slots: dict[Buffer, int] = {}
        self.kept: list[Any] = []  # The objects whose addresses are in the code.
        self.budget = builder.variable("i64", _BETWEEN_POLLS)
        self._binds: dict[Buffer, set[Symbol]] = {}
        self._loops = 0

    def pointer(self, value: Any) -> Value:
        self.kept.append(value)
        return abi.pointer_to(self.builder, value)

    def checked(self, result: Value) -> Value:
        self.builder.jump_if(result.equals(0), FAILED, rarely=True)
        return result

    def new_slots(self, count: int) -> Value:
        self.object_count += count
        return self.builder.offset(self.objects, "ptr", self.object_count - count)

    def slot(self, buffer: Buffer) -> Value:
        """An array that we make has two slots: inside a loop, the one from two trips ago is used again."""
        if buffer not in self.object_slots:
            self.object_slots[buffer] = self.object_count
            self.new_slots(1 + (buffer.home == "object"))
        return self.builder.offset(self.objects, "ptr", self.object_slots[buffer])

    def block_slot(self, buffer: Buffer) -> Value:
        return self.builder.offset(self.blocks, "ptr", self.block_slots.setdefault(buffer, len(self.block_slots)))

    def sizes(self, sizes: tuple[Size, ...] | list[Size]) -> Value:
        return array_of(self.builder, list(map(self.frame.size, sizes)))

    def adopt(self, buffer: Buffer) -> None:
        """Reads the address, and the sizes and strides that are not known yet, from the array in the buffer's slot."""
        builder, frame = self.builder, self.frame
        if buffer.home != "given" or buffer.dtype == OBJECT:
            return
        array = builder.load("ptr", self.slot(buffer))
        frame.addresses[buffer] = field(builder, "ptr", array, abi.ARRAY_DATA)
        symbols = {size.symbol for size in (*buffer.shape, *buffer.strides) if size.symbol}
        new = set(self._binds.setdefault(buffer, symbols - frame.symbols.keys()))
        for position, sizes in ((abi.ARRAY_SHAPE, buffer.shape), (abi.ARRAY_STRIDES, buffer.strides)):
            for axis, size in enumerate(sizes):
                if size.symbol and size.symbol in new:
                    value = builder.load("i64", field(builder, "ptr", array, position), axis)
                    shift = buffer.dtype.itemsize.bit_length() - 1
                    frame.symbols[size.symbol] = value if position == abi.ARRAY_SHAPE else value >> shift
                    new.remove(size.symbol)

    def new_array(self, slot: Value, dtype: np.dtype, shape: tuple[Size, ...], strides: tuple[Size, ...]) -> Value:
        """Returns the address of its data."""
        is_c_ordered = strides == dense_strides(shape)
        steps = self.builder.constant("ptr", 0) if is_c_ordered else self.sizes([x * dtype.itemsize for x in strides])
        arguments = (slot, self.pointer(dtype), dtype.itemsize, len(shape), self.sizes(shape), steps)
        return self.checked(self.builder.call("td_renew", "ptr", *arguments))

    def hold(self, value: Passed, slot: Value) -> None:
        """Puts a new reference to the value, as an object, in an empty slot."""
        builder = self.builder
        if isinstance(value, tuple):
            dtype = value[0].dtype if len(value) == 1 else np.result_type(value[0].dtype, np.complex64)
            box, spare = Buffer("box", dtype, (), (), "object"), self.new_slots(2)
            self.frame.addresses[box] = self.new_array(spare, dtype, (), ())
            point = Point(self.frame)
            for element, part in zip(elements_of(box, ()), value):
                point.store(element, point.value(part))
            held = builder.load("ptr", spare)
        else:
            buffer = value.buffer
            held = self.pointer(buffer.value) if buffer.home == "constant" else builder.load("ptr", self.slot(buffer))
            if value.index is not None:
                return builder.store(self.checked(self._view(value, held)), slot)
        builder.call("Py_IncRef", "void", held)
        return builder.store(held, slot)

    def _view(self, view: Reference, base: Value) -> Value:
        buffer, origin = view.buffer, dict.fromkeys(AXES[: len(view.shape)], ZERO)
        offset = (
            sum((size * stride for size, stride in zip(view.index or (), buffer.strides)), ZERO) * buffer.dtype.itemsize
        )
        start = offset.substitute(origin)
        strides = [offset.substitute(origin | {axis: ONE}) - start for axis in origin]
        data = self.builder.offset(self.frame.address(buffer), "i8", self.frame.size(start))
        shape = (len(view.shape), self.sizes(view.shape), self.sizes(strides))
        return self.builder.call("td_view", "ptr", base, *shape, data, 0 if view.read_only else abi.WRITEABLE)

    def call(self, how: str, function: Any, arguments: list[Passed], origin: SourceLine | None) -> Value:
        """Calls Python through the runtime, and returns a new reference to the result. An error starts at `origin`."""
        slots = self.new_slots(len(arguments))
        for position, argument in enumerate(arguments):
            self.hold(argument, self.builder.offset(slots, "ptr", position))
        result = self.builder.call(how, "ptr", self.pointer(function), slots, len(arguments))
        blame = self.pointer(functools.partial(without_our_frames, place=origin))
        return self.checked(self.builder.call("td_blame", "ptr", result, blame))

    def emit(self, steps: list[Step]) -> None:
        for step in steps:
            self._step(step)

    def _step(self, step: Step) -> None:
        builder, frame = self.builder, self.frame
        match step:
            case Nest():
                if step.axes and self._loops:
                    self.budget.set(self.budget.get() - frame.size(product(x.stop for x in step.axes[-1:])))
                self._keep_constants([step])
                emit_nest(frame, step)
            case Kernel():
                self._keep_constants(step.nests)
                name, captured = emit_kernel(frame, step)
                # Kernels in a loop feed each other, so threads pay less there: they pass their data between caches.
                work = frame.magnitude(step.work) * (0.25 if step.in_loop else 1)
                tiles = frame.size(product(tile.stop for tile in step.tiles))
                arguments = (
                    Value(builder, f"@{name}", "ptr"),
                    array_of(builder, captured),
                    tiles,
                    work,
                )
                self.checked(builder.call("td_run", "i64", *arguments))
            case Define(symbol, value):
                frame.symbols[symbol] = Point(frame).value(value)
            case Allocate(buffer) if buffer.home == "object":
                frame.addresses[buffer] = self.new_array(self.slot(buffer), buffer.dtype, buffer.shape, buffer.strides)
            case Allocate(buffer) if buffer.home != "stack":
                shape = (Size.of(self.threads), scratch_length(buffer)) if buffer.home == "scratch" else buffer.shape
                arguments = (self.block_slot(buffer), buffer.dtype.itemsize, len(shape), self.sizes(shape))  # type: ignore[assignment]
                frame.addresses[buffer] = self.checked(builder.call("td_reserve", "ptr", *arguments))
            case Release(buffer) if buffer.home in ("object", "given"):
                builder.call("td_drop_objects", "void", self.slot(buffer), 1 + (buffer.home == "object"))
            case Release(buffer):
                builder.call("td_drop_blocks", "void", self.block_slot(buffer), 1)
            case Invoke(Callee() as callee):
                self._invoke(callee, step)
            case Invoke(function, arguments, _, origin, unless) if unless:
                with builder.when(~Point(frame).value(unless), rarely=True):
                    self.call("td_call", function, arguments, origin)
                    builder.jump(FAILED)
            case Move():
                self._move(step)
            case Choose(condition, ([], [Invoke(unless=Expression()) as check])):
                with builder.when(~Point(frame).value(condition), rarely=True):
                    self._step(check)
            case Choose(condition, (then, otherwise), variables):
                builder.either(Point(frame).value(condition), lambda: self.emit(then), lambda: self.emit(otherwise))
                for variable in variables:
                    self.adopt(variable)
            case Repeat():
                self._repeat(step)

    def _keep_constants(self, nests: list[Nest]) -> None:
        self.kept += [x.buffer.value for nest in nests for x in nest.loads() if x.buffer.home == "constant"]

    def _invoke(self, callee: Callee, step: Invoke) -> None:
        builder, held = self.builder, self.new_slots(1)
        forms = tuple((kind, x.dtype, len(x.shape)) for kind, x in zip(callee.usual, step.results))
        plan = abi.CallPlan(callee.function, callee.context, callee.checked, callee.container, forms)
        results = self.call("td_invoke", plan, step.arguments, step.origin)
        builder.store(results, held)
        for position, buffer in enumerate(step.results):
            item = field(builder, "ptr", results, abi.TUPLE_ITEMS + position)
            if buffer.home == "stack":
                source = Buffer("result", buffer.dtype, (), (), "given")
                self.frame.addresses[source] = field(builder, "ptr", item, abi.ARRAY_DATA)
                point = Point(self.frame)
                for target, element in zip(elements_of(buffer, ()), elements_of(source, ())):
                    point.store(target, point.value(element))
                continue
            builder.call("Py_IncRef", "void", item)
            self._replace(buffer, item)
            self.adopt(buffer)
            if buffer.shape:
                self.checked(builder.call("td_has_shape", "i64", item, len(buffer.shape), self.sizes(buffer.shape)))
        builder.call("td_drop_objects", "void", held, 1)

    def _replace(self, buffer: Buffer, array: Value) -> None:
        self.builder.call("td_drop_objects", "void", self.slot(buffer), 1)
        self.builder.store(array, self.slot(buffer))

    def _move(self, step: Move) -> None:
        builder, point = self.builder, Point(self.frame)
        numbers: list[tuple[Element, Value]] = []
        objects = []
        for buffer, value in step.pairs:
            if isinstance(value, tuple):
                numbers += zip(elements_of(buffer, ()), map(point.value, value))
            else:
                objects.append((buffer, self.new_slots(1)))
                self.hold(value, objects[-1][1])
        for element, number in numbers:
            point.store(element, number)
        for buffer, slot in objects:
            self._replace(buffer, builder.load("ptr", slot))
            builder.store(builder.constant("ptr", 0), slot)

    def _repeat(self, step: Repeat) -> None:
        builder, frame, (body,) = self.builder, self.frame, step.blocks
        trips = builder.constant("i64", 2**62) if step.trips is None else frame.size(step.trips)
        weight = 1 + 100 * sum(map(_may_take_long, all_steps(body)))
        length, done = max(_CHUNK // weight, 1), builder.fresh("done")

        def chunk(start: Value, stop: Value) -> None:
            self.budget.set(left := self.budget.get() - (stop - start) * weight)
            with builder.when(left < 0, rarely=True):
                self.budget.set(_BETWEEN_POLLS)
                self.checked(builder.call("td_poll", "i64"))
            with builder.count(start, stop) as frame.symbols[step.index]:
                if step.go is not None:
                    builder.jump_if(~Point(frame).value(step.go), done)
                for variable in step.variables:
                    self.adopt(variable)
                self.emit(body)

        self._loops += 1
        with builder.scope(hoist=True):
            if (trips.constant is not None and trips.constant <= length) or (weight == 1 and _walks_an_array(step)):
                chunk(builder.constant("i64", 0), trips)
            else:
                with builder.count(0, trips, length) as start:
                    chunk(start, builder.intrinsic("smin", start + length, trips))
            builder.land(done)
        self._loops -= 1
        for variable in step.variables:
            self.adopt(variable)
