"""Reads off a lowered program which nodes share a kernel, and what kept the others apart."""

from __future__ import annotations

from typing import NamedTuple

from ..graph import nodes
from ..graph.nodes import Graph, Node, SourceLine, base_of, walk
from ..graph.text import kind_name
from ..lower.nests import Buffer, Invoke, Kernel, Nest, Program, all_steps, passed_buffers

_PLACES = {"scratch": "kept in the cache, a block at a time"}


class Unfused(NamedTuple):
    origin: SourceLine | None
    what: str
    why: str


def label(node: Node) -> str:
    match node:
        case nodes.Input():
            return node.name or "input"
        case nodes.Map():
            return node.op
        case nodes.Reduce() | nodes.Scan():
            return f"{kind_name(type(node))} {node.op}"
        case nodes.Call():
            return f"call {node.callee.name}"
        case nodes.Copy(operands=(nodes.Map() as value,)):
            return label(value)
        case nodes.Update():
            return "write"
    return kind_name(type(node))


class Fusion:
    """`kernel_of` numbers the kernels from 1. A value that several of them compute counts for the first."""

    def __init__(self, graph: Graph, program: Program) -> None:
        ordered = list(walk(graph.body))
        # Each node has an origin object of its own, which it hands on to its stores and calls.
        self._nodes = {id(node.origin): node for node in ordered if node.origin}
        self.kernel_of: dict[Node, int] = {}
        self.unfused: list[Unfused] = []
        self._listed = set(passed_buffers(*program.results))
        self._stored: set[Node] = set()
        kernels = [step for step in all_steps(program.steps) if isinstance(step, Kernel)]
        inside = {nest for kernel in kernels for nest in kernel.nests}
        count = 0
        for step in all_steps(program.steps):
            if isinstance(step, Invoke) and isinstance(step.function, nodes.Callee):
                what = f"call {step.function.name}"
                self.unfused.append(Unfused(step.origin, what, "it runs as the real function, between kernels"))
            elif isinstance(step, Kernel) or (isinstance(step, Nest) and step not in inside):
                count += 1
                self._read(step, count)
        for node in reversed(ordered):
            for operand in map(base_of, node.operands) if node in self.kernel_of else ():
                is_inlined = isinstance(operand, nodes.Map | nodes.Index | nodes.Gather | nodes.Search | nodes.Reduce)
                if is_inlined and operand.shape and operand not in self._stored:
                    self.kernel_of[operand] = min(self.kernel_of[node], self.kernel_of.get(operand, count))
        numbers = {old: new for new, old in enumerate(sorted(set(self.kernel_of.values())), 1)}
        self.kernel_of = {node: numbers[old] for node, old in self.kernel_of.items()}
        self.kernels = len(numbers)

    def _read(self, step: Kernel | Nest, number: int) -> None:
        for nest in step.nests if isinstance(step, Kernel) else [step]:
            for store in nest.stores:
                if (node := self._nodes.get(id(store.origin))) is None:
                    continue
                self._stored.add(node)
                # A kernel that packs an operand comes before the real one, and a nest that adds up parts after it.
                if isinstance(step, Kernel) or (nest.axes and node not in self.kernel_of):
                    self.kernel_of[node] = number
                self._list(node, store.target.buffer)

    def _list(self, node: Node, buffer: Buffer) -> None:
        if buffer.reason and buffer.shape and buffer.home != "register" and buffer not in self._listed:
            self._listed.add(buffer)
            why = f"{_PLACES.get(buffer.home, 'stored')}, because {buffer.reason}"
            self.unfused.append(Unfused(node.origin, f"{label(node)}: {node.type}", why))
