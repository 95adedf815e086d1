"""The lowered program: loop nests over buffers, grouped into kernels, between steps that run on the caller."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ..graph.nodes import Callee, SourceLine
from ..graph.scalar_ops import SCALAR_OPS
from ..graph.sizes import ONE, ZERO, Size, Symbol, ceil_divide, larger, product, smaller
from ..graph.types import I64, Shape, part_dtype

# Every nest numbers its loops from the outside with these, so that nests merge without renaming.
LOOPS = tuple(Symbol(name) for name in [*"ijklmn", *(f"i{depth}" for depth in range(6, 130))])

Home = Literal[
    "heap",  # From the buffer pool.
    "object",  # An ndarray that the program makes, because it is returned, passed on or referred to.
    "given",  # An object from the caller, a call, or a branch or loop variable.
    "constant",
    "stack",
    "scratch",  # One block of it for each thread.
    "register",  # Never stored: its one nest reads each element as it is computed.
]


@dataclass(slots=True, eq=False)
class Buffer:
    name: str
    dtype: np.dtype
    shape: Shape
    strides: Shape  # In elements.
    home: Home = "heap"
    value: Any = None  # A constant's array.
    is_padded: bool = False  # Whether its rows are filled out to whole vectors, so that loads need no mask.
    aliases: set[Buffer] = field(default_factory=set)  # Other buffers that may be the same memory.
    reason: str = ""  # Why its value is stored and not inlined into its readers, in words for the user.

    def overlaps(self, other: Buffer) -> bool:
        return self is other or other in self.aliases


def dense_strides(shape: Shape, order: tuple[int, ...] | None = None) -> Shape:
    """The strides with the axes laid out in `order`, outermost first."""
    strides, step = [ONE] * len(shape), ONE
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


class Indirect(Symbol):
    """A position that is itself computed from data."""

    __slots__ = ("expression",)

    def __init__(self, expression: Expression) -> None:
        super().__init__("indirect")
        self.expression = expression


def free_symbols(*sizes: Size) -> frozenset[Symbol]:
    symbols: frozenset[Symbol] = frozenset().union(*(size.symbols for size in sizes))
    return symbols.union(*(symbol.expression.symbols for symbol in symbols if isinstance(symbol, Indirect)))


@dataclass(slots=True, eq=False)
class Expression:
    dtype: np.dtype
    symbols: frozenset[Symbol] = field(init=False, default=frozenset())

    def operands(self) -> tuple[Expression, ...]:
        return ()


@dataclass(slots=True, eq=False)
class Immediate(Expression):
    value: Any


def _indirections(*sizes: Size) -> tuple[Expression, ...]:
    return tuple(s.expression for size in sizes for s in size.symbols if isinstance(s, Indirect))


@dataclass(slots=True, eq=False)
class Position(Expression):
    size: Size

    def __post_init__(self) -> None:
        self.symbols = free_symbols(self.size)

    def operands(self) -> tuple[Expression, ...]:
        return _indirections(self.size)


@dataclass(slots=True, eq=False)
class Element(Expression):
    """An element of a buffer, to load or to store. A complex buffer's elements are its `part` 0 and its part 1."""

    buffer: Buffer
    index: tuple[Size, ...]
    part: int = 0
    offset: Size = field(init=False)  # In units of `dtype`.

    def __post_init__(self) -> None:
        offset = sum((position * stride for position, stride in zip(self.index, self.buffer.strides)), ZERO)
        self.offset = offset * 2 + self.part if self.buffer.dtype.kind == "c" else offset
        self.symbols = free_symbols(self.offset)

    def operands(self) -> tuple[Expression, ...]:
        return _indirections(self.offset)


@dataclass(slots=True, eq=False)
class Apply(Expression):
    """A row of `SCALAR_OPS`. A complex value is `complex` of its parts, and never gets past lowering."""

    op: str
    arguments: tuple[Expression, ...]

    def __post_init__(self) -> None:
        self.symbols = frozenset().union(*(argument.symbols for argument in self.arguments))

    def operands(self) -> tuple[Expression, ...]:
        return self.arguments


@dataclass(slots=True, eq=False)
class Lookup(Expression):
    """A binary search of the one-dimensional buffer that starts with `first`."""

    first: Element
    value: Expression
    right: bool

    def __post_init__(self) -> None:
        self.symbols = self.value.symbols

    def operands(self) -> tuple[Expression, ...]:
        return self.first, self.value


def elements_of(buffer: Buffer, index: tuple[Size, ...]) -> list[Element]:
    return [Element(part_dtype(buffer.dtype), buffer, index, part) for part in range(1 + (buffer.dtype.kind == "c"))]


def position(size: Size) -> Expression:
    symbol = size.symbol
    if isinstance(symbol, Indirect):
        return symbol.expression
    return Position(I64, size) if size.value is None else Immediate(I64, size.value)


def walk(*roots: Expression) -> list[Expression]:
    """Each distinct expression under the roots."""
    found = dict.fromkeys(roots)
    queue = list(found)
    for expression in queue:
        for operand in expression.operands():
            if operand not in found:
                found[operand] = None
                queue.append(operand)
    return queue


class Rewriter:
    """Substitutes symbols in expressions, and passes each element through `change`."""

    def __init__(self, values: Mapping[Symbol, Size], change: Callable[[Element], Element] | None = None) -> None:
        self.values, self.change = dict(values), change
        self._done: dict[Expression, Any] = {}

    def size(self, size: Size) -> Size:
        for symbol in size.symbols:
            if isinstance(symbol, Indirect) and symbol not in self.values:
                self.values[symbol] = Indirect(self(symbol.expression)).size
        return size.substitute(self.values)

    def __call__(self, expression: Any) -> Any:
        if expression not in self._done:
            match expression:
                case Element(dtype, buffer, index, part):
                    result = Element(dtype, buffer, tuple(map(self.size, index)), part)
                    self._done[expression] = self.change(result) if self.change else result
                case Position():
                    self._done[expression] = position(self.size(expression.size))
                case Apply(dtype, op, arguments):
                    self._done[expression] = Apply(dtype, op, tuple(map(self, arguments)))
                case Lookup(dtype, first, value, right):
                    self._done[expression] = Lookup(dtype, first, self(value), right)
                case _:
                    return expression
        return self._done[expression]


@dataclass(slots=True, eq=False)
class Store:
    """`assign` writes the value. `fold` reduces it by `op` over the nest's folded axes, and `scan` writes each step
    of that. `scatter` writes in order, through `op` if there is one. `compress` appends where `mask` holds.
    """

    target: Element
    value: Expression
    mode: Literal["assign", "fold", "scan", "scatter", "compress"] = "assign"
    op: str | None = None
    mask: Expression | None = None
    counts: Element | None = None  # For `compress`: the count of the mask, and later that of this tile.
    origin: SourceLine | None = None

    def sources(self) -> tuple[Expression, ...]:
        return self.value, *self.target.operands(), *(x for x in (self.mask, self.counts) if x is not None)

    def rewritten(self, rewrite: Rewriter) -> Store:
        mask = self.mask and rewrite(self.mask)
        return Store(rewrite(self.target), rewrite(self.value), self.mode, self.op, mask, self.counts, self.origin)


@dataclass(frozen=True, slots=True)
class Axis:
    symbol: Symbol
    stop: Size
    start: Size = ZERO


@dataclass(slots=True, eq=False)
class Nest:
    """Perfectly nested loops around some stores. Without axes it is scalar code."""

    axes: list[Axis]
    stores: list[Store]
    folded: int = 0  # How many of the innermost axes are folded or scanned over.
    vector: Symbol | None = None  # The axis that runs `lanes` at a time.
    lanes: int = 1
    jammed: Symbol | None = None  # The axis of which `copies` iterations run side by side, in registers.
    copies: int = 1
    has_tail: bool = False  # Whether whole vectors get a loop without masks, even on a target that has them.
    resumed: Symbol | None = None  # The axis over blocks of a long fold. Each block goes on from what the last stored.
    _expressions: tuple[int, list[Expression]] = (0, [])

    @property
    def outputs(self) -> list[Axis]:
        return self.axes[: len(self.axes) - self.folded]

    @property
    def modes(self) -> set[str]:
        return {store.mode for store in self.stores}

    def expressions(self) -> list[Expression]:
        if self._expressions[0] != len(self.stores):  # Stores are only ever added.
            self._expressions = len(self.stores), walk(*(x for store in self.stores for x in store.sources()))
        return self._expressions[1]

    def loads(self) -> list[Element]:
        return [expression for expression in self.expressions() if isinstance(expression, Element)]

    def targets(self) -> list[Element]:
        return [store.target for store in self.stores]

    def accesses(self) -> list[Element]:
        return self.loads() + self.targets()

    def cost(self) -> int:
        """Roughly the instructions in one trip."""
        ops = sum(
            SCALAR_OPS[x.op].cost if isinstance(x, Apply) else 60 * isinstance(x, Lookup) for x in self.expressions()
        )
        return ops + len({(x.buffer, x.offset) for x in self.accesses() if x.buffer.home != "register" and x.symbols})

    def trips(self) -> Size:
        return product(axis.stop - axis.start for axis in self.axes)

    def fold_in_blocks(self, length: Size, depth: int) -> None:
        """Cuts the outermost folded loop into blocks, and puts the loop over them at `depth` among the outputs."""
        place, self.resumed = len(self.outputs), Symbol("block")
        axis = self.axes[place]
        start = axis.start + self.resumed.size * length
        self.axes[place] = Axis(axis.symbol, smaller(start + length, axis.stop), start)
        self.axes.insert(depth, Axis(self.resumed, larger(ceil_divide(axis.stop - axis.start, length), 1)))

    def rewritten(self, rewrite: Rewriter, axes: list[Axis] | None = None, folded: int | None = None) -> Nest:
        stores = [store.rewritten(rewrite) for store in self.stores]
        axes, folded = self.axes if axes is None else axes, self.folded if folded is None else folded
        return replace(self, axes=list(axes), stores=stores, folded=folded, _expressions=(0, []))


@dataclass(slots=True, eq=False)
class Kernel:
    """Nests that run one after another on each tile. Tiles are independent, so threads share them out."""

    tiles: list[Axis]
    nests: list[Nest]
    work: Size = ZERO  # In sixteenths of a cycle.
    in_loop: bool = False


@dataclass(slots=True, eq=False)
class Reference:
    """A buffer as an ndarray, or with an `index` over `AXES`, a view of it that strides can express."""

    buffer: Buffer
    shape: Shape = ()
    index: tuple[Size, ...] | None = None
    read_only: bool = False


Passed = Reference | tuple[Expression, ...]  # A scalar is passed as its parts, and boxed into a 0-d array.


@dataclass(slots=True, eq=False)
class Define:
    symbol: Symbol
    value: Expression


@dataclass(slots=True, eq=False)
class Invoke:
    """Calls a `Callee`. With `unless`, it calls a function that raises, and only if that is false."""

    function: Callee | Callable[..., Any]
    arguments: list[Passed]
    results: list[Buffer]
    origin: SourceLine | None
    unless: Expression | None = None


@dataclass(slots=True, eq=False)
class Move:
    """Gives the variables of a branch or loop new values, all at once."""

    pairs: list[tuple[Buffer, Passed]]


@dataclass(slots=True, eq=False)
class Choose:
    condition: Expression
    blocks: tuple[list[Step], ...]
    variables: list[Buffer]


@dataclass(slots=True, eq=False)
class Repeat:
    """Runs its block while `go` holds, or if that is None, for all `trips`."""

    index: Symbol
    trips: Size | None
    go: Expression | None
    blocks: tuple[list[Step], ...]
    variables: list[Buffer]


@dataclass(slots=True, eq=False)
class Allocate:
    buffer: Buffer


@dataclass(slots=True, eq=False)
class Release:
    buffer: Buffer


Step = Nest | Kernel | Define | Invoke | Move | Choose | Repeat | Allocate | Release


@dataclass(slots=True, eq=False)
class Program:
    inputs: list[Buffer]
    steps: list[Step]
    results: list[Passed]


def all_steps(steps: list[Step], in_kernels: bool = True) -> Iterator[Step]:
    """Every step, those inside blocks too."""
    for step in steps:
        yield step
        for block in step.blocks if isinstance(step, Choose | Repeat) else ():
            yield from all_steps(block, in_kernels)
        if isinstance(step, Kernel) and in_kernels:
            yield from step.nests


def passed_buffers(*values: Passed | Expression | None) -> list[Buffer]:
    roots = [
        x for value in values for x in (value if isinstance(value, tuple) else [value]) if isinstance(x, Expression)
    ]
    referred = [value.buffer for value in values if isinstance(value, Reference)]
    return referred + [x.buffer for x in walk(*roots) if isinstance(x, Element)]


def buffers_of(step: Step) -> list[Buffer]:
    """The buffers that the step itself touches."""
    match step:
        case Nest():
            return [element.buffer for element in step.accesses()]
        case Define():
            return passed_buffers(step.value)
        case Invoke():
            return passed_buffers(step.unless, *step.arguments) + step.results
        case Move():
            return [buffer for buffer, _ in step.pairs] + passed_buffers(*(value for _, value in step.pairs))
        case Choose():
            return passed_buffers(step.condition) + step.variables
        case Repeat():
            return passed_buffers(step.go) + step.variables
        case Allocate():
            return [step.buffer]
    return []
