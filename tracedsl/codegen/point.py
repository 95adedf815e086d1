"""Evaluates expressions at one point of a nest: for one element, or for a vector of them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from ..graph.sizes import Size, Symbol, Term, product
from ..graph.types import BOOL, F16, F64
from ..lower.nests import Apply, Buffer, Element, Expression, Immediate, Indirect, Lookup, Nest, Position
from ..lower.order import slope
from .access import Strip, read, store_streaming
from .builder import Value, element_of
from .frame import Frame, emit_size, size_terms, stored_as
from .scalar import emit_op

# On single f64 numbers these are C's, as they are in Python, so that `int(math.log10(1000))` comes out the same.
_C_FUNCTIONS = {
    name: name.replace("arc", "a") for name in ("arcsin", "arccos", "arctan", "arctan2", "sin", "cos", "tan")
}
_C_FUNCTIONS |= {name: name for name in ("exp", "log", "log2", "log10", "tanh")} | {"power": "pow"}


Place = tuple[Buffer, Size]


def records(elements: Iterable[Element], step: int) -> list[dict[int, Element]]:
    """Groups elements that lie within `step` of each other, by their distance from the first of the group."""
    found: dict[Place, dict[int, Element]] = {}
    for element in elements:
        shift = element.offset.terms.get((), 0)
        found.setdefault((element.buffer, element.offset - shift), {})[shift] = element
    groups: list[dict[int, Element]] = []
    for shifted in found.values():
        first = None
        for shift in sorted(shifted):
            if first is None or shift - first >= step:
                first = shift
                groups.append({})
            groups[-1][shift - first] = shifted[shift]
    return groups


class Point:
    """`loops` has each loop's position, for the vector axis that of the first lane. With `fixed`, a value from the
    nest's own scope, loads may be hoisted up to there, unless the nest writes their buffer.
    """

    def __init__(
        self,
        frame: Frame,
        nest: Nest | None = None,
        loops: Mapping[Symbol, Value] | None = None,
        strip: Strip | None = None,
        fixed: Value | None = None,
    ) -> None:
        self.frame, self.builder, self.nest, self.loops = frame, frame.builder, nest or Nest([], []), loops or {}
        self.strip, self.fixed = strip or Strip(frame.builder), fixed
        self.vector = self.nest.vector if self.strip.lanes > 1 else None
        self._values: dict[Expression, Value] = {}
        self._elements: dict[Place, Value] = {}
        self._held: dict[Element, Value] = {}  # Stores to fields of records, which are written together.

    def first_lane(self, symbol: Symbol) -> Value:
        if isinstance(symbol, Indirect):
            return self.value(symbol.expression)
        return self.loops.get(symbol) or self.frame.symbol(symbol)

    def _all_lanes(self, symbol: Symbol) -> Value:
        value = self.first_lane(symbol)
        return value + self.builder.vector("i64", range(self.strip.lanes)) if symbol is self.vector else value

    def size(self, size: Size) -> Value:
        return emit_size(self.builder, size, self.first_lane)

    def value(self, expression: Expression) -> Value:
        value = self._values.get(expression)
        if value is None:
            value = self._values[expression] = self._compute(expression)
        return value

    def _compute(self, expression: Expression) -> Value:
        builder = self.builder
        match expression:
            case Immediate(dtype, number):
                bits = np.array(number, dtype).view(np.uint16 if dtype == F16 else dtype)
                return builder.constant(element_of(dtype), bits.item())
            case Position():
                return emit_size(builder, expression.size, self._all_lanes)
            case Element():
                if (expression.buffer, expression.offset) not in self._elements:
                    self.loaded(expression, self._load(expression))
                return self._elements[expression.buffer, expression.offset]
            case Lookup():
                needle = self.value(expression.value)
                return self._search(expression, needle)
        assert isinstance(expression, Apply)
        operands = list(map(self.value, expression.arguments))
        if not self.loops and expression.dtype == F64 and expression.op in _C_FUNCTIONS:
            return builder.call(_C_FUNCTIONS[expression.op], "double", *operands)
        return emit_op(builder, expression.op, operands, expression.arguments[-1].dtype, expression.dtype)

    def address(self, element: Element, symbol: Callable[[Symbol], Value] | None = None) -> Value:
        address = self.frame.address(element.buffer)
        for term in size_terms(self.builder, element.offset, symbol or self.first_lane):
            address = self.builder.offset(address, stored_as(element.dtype), term)
        return address

    def loaded(self, element: Element, value: Value) -> None:
        """Takes note of what memory holds, unless this point has stored something else there."""
        self._elements.setdefault(
            (element.buffer, element.offset), value.differs(0) if element.dtype == BOOL else value
        )

    def constancy(self, buffer: Buffer) -> Value | None:
        return None if any(buffer.overlaps(target.buffer) for target in self.nest.targets()) else self.fixed

    def _region(self, buffer: Buffer) -> str:
        """In Python's own loops, this lets LLVM keep elements in registers across stores to other arrays."""
        is_apart = self.frame.caller is None and buffer.shape and not buffer.aliases and buffer.home != "stack"
        return self.builder.module.region(buffer) if is_apart else ""

    def _load(self, element: Element) -> Value:
        builder, frame, kind, buffer = self.builder, self.frame, stored_as(element.dtype), element.buffer
        if frame.caller and buffer.home == "stack" and not buffer.shape and buffer not in frame.written:
            # By value, so that the caller may keep it in a register.
            return frame.capture((buffer, element.part), lambda caller: Point(caller)._load(element))
        if any(held.buffer.overlaps(buffer) for held in self._held):
            self.finish()
        fixed = self.constancy(buffer)
        if self.vector is None or self.vector not in element.symbols:
            address = self.address(element)
            return read(builder, kind, 1, f"load {kind}, {address}{self._region(buffer)}", fixed, address)
        step = slope(element, self.vector)
        if step == 1 and buffer.is_padded:
            return Strip(builder, self.strip.lanes).load(kind, self.address(element), fixed)
        if step in (1, -1):
            return (self.strip.load if step == 1 else self.strip.load_backwards)(kind, self.address(element), fixed)
        if step is not None and step.value is not None and self.strip.can_interleave(kind, step.value):
            alike = [x for x in (*self.nest.loads(), element) if x.buffer is buffer and slope(x, self.vector) == step]
            record = next(group for group in records(alike, step.value) if element in group.values())
            fields = self.strip.load_fields(kind, self.address(record[0]), step.value, record, fixed)
            for field, other in record.items():
                self.loaded(other, fields[field])
            return next(fields[field] for field, other in record.items() if other is element)

        def gather() -> Value:
            return self.strip.gather(kind, self.address(element, self._all_lanes), fixed)

        adjacent = self._lanes_are_adjacent(element, step)
        if adjacent is None:
            return gather()
        result = builder.variable(kind, None, self.strip.lanes)
        address = self.address(element)
        builder.either(adjacent, lambda: result.set(self.strip.load(kind, address, None)), lambda: result.set(gather()))
        return result.get()

    def _lanes_are_adjacent(self, element: Element, step: Size | None) -> Value | None:
        """A run-time test, for an address that is affine only in pieces, as in a roll, or has an unknown stride."""
        vector, offset = self.vector, element.offset
        assert vector is not None
        if step is not None:
            is_open = step.symbols != step.atoms or any(
                symbol.low is None or symbol.high == 1 for symbol in step.symbols
            )
            return self.size(step).equals(1) if is_open else None
        terms = [term for term in dict.fromkeys(offset.walk()) if vector in term.symbols]
        sizes = [offset, *(operand for term in terms for operand in term.operands)]
        if any(vector in x.symbols for x in element.operands()) or not all(
            _is_piecewise_affine(x, vector) for x in sizes
        ):
            return None
        shift = {vector: vector.size + (self.strip.lanes - 1)}
        tests = [self.size(offset.substitute(shift) - offset).equals(self.strip.lanes - 1)]
        for term in sorted(terms, key=lambda term: term.key):
            piece = Size({(term if term.kind == "//" else Term("neg", *term.operands),): 1})
            tests.append(self.size(piece).equals(self.size(piece.substitute(shift))))
        return functools.reduce(operator.and_, tests)

    def store(self, element: Element, value: Value) -> None:
        builder, kind, buffer = self.builder, stored_as(element.dtype), element.buffer
        stale = [
            key for key in self._elements if key[0].overlaps(buffer) and (key[1] - element.offset).value in (None, 0)
        ]
        for key in stale if buffer.home != "register" else ():
            del self._elements[key]
        self._elements[buffer, element.offset] = value
        if buffer.home == "register":
            return
        value = builder.convert("zext", value, kind)
        if self.vector is None:
            return builder.line(f"store {value}, {self.address(element)}{self._region(buffer)}")
        value, step = builder.coerce(value, kind, self.strip.lanes), slope(element, self.vector)
        if step == 1 and self.fixed and self.strip.active is None and may_stream(element, self.nest):
            return store_streaming(value, self.address(element), self.size(product(buffer.shape)))
        if step in (1, -1):
            return (self.strip.store if step == 1 else self.strip.store_backwards)(value, self.address(element))
        if step is not None and self.strip.can_interleave(kind, step.value):
            self._held[element] = value
            return None
        addresses = builder.coerce(self.address(element, self._all_lanes), "ptr", self.strip.lanes)
        return self.strip.scatter(value, addresses)

    def finish(self) -> None:
        """Makes the stores that were held back."""
        held, self._held = self._held, {}
        steps = {element: self.vector and slope(element, self.vector) for element in held}
        for step in dict.fromkeys(size.value for size in steps.values() if size and size.value):
            for record in records((element for element in held if steps[element] == step), step):
                self.strip.store_fields({k: held[x] for k, x in record.items()}, self.address(record[0]), step)

    def _search(self, lookup: Lookup, needle: Value) -> Value:
        """A binary search without branches, in which all lanes take the same steps."""
        builder, table, dtype = self.builder, lookup.first.buffer, lookup.first.dtype
        kind, start, stride = stored_as(dtype), self.frame.address(table), self.size(table.strides[0])

        def precedes(a: Value, b: Value) -> Value:
            less = emit_op(builder, "less", [a, b], dtype, BOOL)
            return less | (b.differs(b) & a.equals(a)) if a.is_float else less

        found, remaining = builder.variable("i64", 0, needle.lanes), builder.variable("i64", self.size(table.shape[0]))
        with builder.forever() as done:
            length, low = remaining.get(), found.get()
            builder.jump_if(length.equals(0), done)
            step = (length + 1) >> 1
            address = builder.offset(
                builder.offset(start, kind, (step - 1) * stride), kind, low if stride.constant == 1 else low * stride
            )
            probe = (
                builder.load(kind, address)
                if needle.lanes == 1
                else Strip(builder, needle.lanes).gather(kind, address, None)
            )
            probe = probe.differs(0) if dtype == BOOL else probe
            found.set(
                builder.select(~precedes(needle, probe) if lookup.right else precedes(probe, needle), low + step, low)
            )
            remaining.set(length >> 1)
        return found.get()


def may_stream(element: Element, nest: Nest) -> bool:
    """Whether the nest fills a new result from end to end, and does not read it."""
    is_whole = element.buffer.home == "object" and nest.vector and element.offset == nest.vector.size
    return bool(is_whole) and all(load.buffer is not element.buffer for load in nest.loads())


def _is_piecewise_affine(size: Size, symbol: Symbol) -> bool:
    """Whether no term multiplies two things that grow with the symbol, and none divides by one."""
    growing = (
        sum(symbol in a.symbols and (isinstance(a, Symbol) or a.kind == "pos") for a in term) for term in size.terms
    )
    divisors = (atom.operands[1] for atom in size.atoms if isinstance(atom, Term) and atom.kind == "//")
    return max(growing, default=0) <= 1 and all(symbol not in divisor.symbols for divisor in divisors)
