"""The graph: blocks of nodes in program order.

A node that computes reads its operands at its own place in that order. A `View` reads nothing: it names elements
of its operand, and so sees later writes. `Update` and `Scatter` write through such a name. The tracer writes only
to an `Input` or a `Copy`, so it may share every other node between equal expressions.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .sizes import Size, Symbol
from .types import BOOL, ArrayType, Shape

# In the sizes of a `View` or an `Index`, AXES[k] is the position along the node's axis k.
AXES = tuple(Symbol(f"_{axis}") for axis in range(64))
NO_VALUE = ArrayType(BOOL)


class SourceLine(NamedTuple):
    filename: str
    line: int
    function: str


@dataclass(slots=True, eq=False, repr=False)  # Comparing by value would rewalk shared operands.
class Node:
    type: ArrayType
    operands: tuple[Node, ...]
    origin: SourceLine | None = field(default=None, kw_only=True)

    @property
    def dtype(self) -> np.dtype:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape


@dataclass(slots=True, eq=False, repr=False)
class Input(Node):
    """A value supplied by the caller, a call, a branch or a loop. It binds the new symbols in its shape.

    With a shape, or with `by_reference`, it is an array that others may hold too. Otherwise it is a number.
    """

    name: str = ""
    by_reference: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Constant(Node):
    value: np.ndarray


@dataclass(slots=True, eq=False, repr=False)
class Index(Node):
    """A size as an i64 value. With a shape the size may name `AXES`, which makes it an iota."""

    size: Size


@dataclass(slots=True, eq=False, repr=False)
class Bind(Node):
    """Makes a rank-0 i64 value into a size."""

    symbol: Symbol


@dataclass(slots=True, eq=False, repr=False)
class Map(Node):
    """A row of `SCALAR_OPS` on each element. An operand has the node's shape, or rank 0."""

    op: str


@dataclass(slots=True, eq=False, repr=False)
class View(Node):
    """Slices, transposes, broadcasts and reshapes: `index` holds the position along each axis of the operand."""

    index: tuple[Size, ...]


@dataclass(slots=True, eq=False, repr=False)
class Copy(Node):
    """New storage that holds the operand's elements, or anything at all if there is no operand."""

    any_order: bool = False  # Whether NumPy's own array may take the layout of another, as that of `zeros_like` does.


@dataclass(slots=True, eq=False, repr=False)
class Concat(Node):
    axis: int


@dataclass(slots=True, eq=False, repr=False)
class Gather(Node):
    """Operands: an array, then an i64 position in bounds for each of its axes, of the node's shape or rank 0."""


@dataclass(slots=True, eq=False, repr=False)
class Search(Node):
    """Operands: a sorted one-dimensional array, and values. Where each would be inserted, after equals if `right`."""

    right: bool


@dataclass(slots=True, eq=False, repr=False)
class Reduce(Node):
    """Folds the axes away, in any order. `op` is a scalar op, `dot` (a sum of products) or `count` (of a mask)."""

    op: str
    axes: tuple[int, ...]


@dataclass(slots=True, eq=False, repr=False)
class Scan(Node):
    """The running fold along an axis, strictly in order."""

    op: str
    axis: int


@dataclass(slots=True, eq=False, repr=False)
class Compress(Node):
    """Operands: one-dimensional values, a mask as long, and the `count` of that mask."""


@dataclass(slots=True, eq=False, repr=False)
class Update(Node):
    """Operands: a target, and a value of its shape or rank 0 that is read in full before anything is written."""


@dataclass(slots=True, eq=False, repr=False)
class Scatter(Node):
    """Operands: a target, values, and positions as for `Gather`. Writes in C order, through `op` if there is one."""

    op: str | None


@dataclass(slots=True, eq=False, repr=False)
class Callee:
    """A Python function, and how what it returns becomes a tuple with one new array or object for each result.

    `checked(result, operands)` does that in any case. Native code does it if the result is as `usual` says: a
    `container` of items, or with None a single one, each of exactly this class and unshared.
    """

    name: str
    function: Callable[..., Any]
    context: Callable[[], Context]  # Makes the one to run it in.
    checked: Callable[..., tuple[Any, ...]]
    container: type | None
    usual: tuple[type | None, ...]


@dataclass(slots=True, eq=False, repr=False)
class Call(Node):
    """Runs a Python function on its operands."""

    callee: Callee
    results: tuple[Input, ...]
    has_effects: bool


@dataclass(slots=True, eq=False, repr=False)
class Check(Node):
    """Unless the first operand is true, calls `function` on the others. The function raises."""

    function: Callable[..., Any]


@dataclass(slots=True, eq=False, repr=False)
class Block:
    nodes: list[Node] = field(default_factory=list)
    yields: tuple[Node, ...] = ()


@dataclass(slots=True, eq=False, repr=False)
class Branch(Node):
    """Runs the first block if the operand is true, else the second. The block's yields become the results."""

    blocks: tuple[Block, ...]
    results: tuple[Input, ...]


@dataclass(slots=True, eq=False, repr=False)
class Loop(Node):
    """Runs its block while the first result is true, for `index` from 0 and below `trips`, if there is a bound.

    The results start as the operands, are visible in the block, and become its yields after each trip.
    """

    index: Symbol
    trips: Size | None
    blocks: tuple[Block, ...]
    results: tuple[Input, ...]


@dataclass(slots=True, eq=False, repr=False)
class Graph:
    inputs: tuple[Input, ...]
    body: Block

    def substitute(self, simplify: Callable[[Size], Size]) -> None:
        """Applies `simplify` to every size, in place."""
        for node in (*self.inputs, *walk(self.body)):
            for typed in (node, *results_of(node)):
                if typed.shape:
                    typed.type = ArrayType(typed.dtype, tuple(map(simplify, typed.shape)))
            if isinstance(node, Index):
                node.size = simplify(node.size)
            elif isinstance(node, View):
                node.index = tuple(map(simplify, node.index))
            elif isinstance(node, Loop) and node.trips is not None:
                node.trips = simplify(node.trips)

    def copy(self) -> Graph:
        """A graph of new nodes, for a pass that rewrites in place."""
        new: dict[Node, Any] = {node: dataclasses.replace(node) for node in self.inputs}

        def copy_block(block: Block) -> Block:
            for node in block.nodes:
                new[node] = twin = dataclasses.replace(node, operands=tuple(new[operand] for operand in node.operands))
                if isinstance(twin, Call | Branch | Loop):
                    new.update({result: dataclasses.replace(result) for result in twin.results})
                    twin.results = tuple(new[result] for result in twin.results)
                if isinstance(twin, Branch | Loop):
                    twin.blocks = tuple(map(copy_block, twin.blocks))
            return Block([new[node] for node in block.nodes], tuple(new[node] for node in block.yields))

        return Graph(tuple(new[node] for node in self.inputs), copy_block(self.body))


def blocks_of(node: Node) -> tuple[Block, ...]:
    return node.blocks if isinstance(node, Branch | Loop) else ()


def results_of(node: Node) -> tuple[Input, ...]:
    return node.results if isinstance(node, Call | Branch | Loop) else ()


def walk(block: Block) -> Iterator[Node]:
    """Every node in program order, those of nested blocks too."""
    for node in block.nodes:
        yield node
        for inner in blocks_of(node):
            yield from walk(inner)


def base_of(node: Node) -> Node:
    """The node whose elements a view names."""
    while isinstance(node, View):
        node = node.operands[0]
    return node


def sizes_of(node: Node) -> tuple[Size, ...]:
    """Every size that must be known for the node to run."""
    match node:
        case Index():
            return (*node.shape, node.size)
        case View():
            return (*node.shape, *node.index)
        case Loop(trips=Size() as trips):
            return (trips,)
    return node.shape
