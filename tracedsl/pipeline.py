"""From a recorded trace and one call's values to native code: the stages, top to bottom."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .codegen import abi
from .codegen.entry import Interface, emit_entry
from .codegen.module import Module
from .codegen.target import Target
from .graph.nodes import Graph, Input
from .graph.sizes import Symbol
from .lower.fuse import keep_in_registers, merge
from .lower.memory import plan_memory
from .lower.nests import Program, Repeat, all_steps
from .lower.schedule import schedule
from .lower.simplify import drop_unused, flatten_branches
from .lower.stages import stage
from .lower.variants import Variant, layout_of
from .lower.vectors import Machine
from .runtime.threads import THREADS
from .trace.sources import Source
from .trace.tracer import Recording


@dataclass(slots=True)
class Compiled:
    variant: Variant
    graph: Graph
    program: Program
    module: Module
    kept: list[Any]  # The objects whose addresses are in the code.

    @property
    def has_loops(self) -> bool:
        """Python's own loops are scalar code, which gains from LLVM's optimiser as our nests do not."""
        return any(isinstance(step, Repeat) for step in all_steps(self.program.steps))


def layouts(recording: Recording, values: Sequence[Any]) -> dict[Input, int]:
    return {x.node: layout_of(value) for x, value in zip(recording.sources, values) if x.node and x.test == "array"}


def compile_variant(
    recording: Recording,
    values: Sequence[Any],
    sizes: Mapping[Symbol, int],
    target: Target,
    may_specialise: bool = True,
) -> Compiled:
    """`values` and `sizes` are those of the recording's sources and symbols on the call that asks for the variant."""
    graph = flatten_branches(drop_unused(recording.graph.copy()))
    given = layouts(recording, values)
    variant = Variant(
        {new: given[old] for old, new in zip(recording.graph.inputs, graph.inputs) if old in given}, sizes
    )
    if may_specialise:
        variant.fix_short_axes(graph)
    program = stage(graph, variant, [node in recording.read_only for node in recording.graph.body.yields])
    program.steps = merge(program.steps)
    keep_in_registers(program)
    program = schedule(program, Machine(target.vector_bytes, target.vector_registers, target.has_masks), variant)
    program = plan_memory(program)
    return Compiled(variant, graph, program, *emit_entry(program, _interface(recording, given, variant), target))


def _row(source: Source, given: Mapping[Input, int]) -> abi.SourceRow:
    row = abi.SourceRow(abi.STEPS.index(source.step), source.parent.position if source.parent else 0)
    row.key, row.test = source.key if source.step == "argument" else id(source.key), abi.TESTS.index(source.test)
    row.expected = source.expected.position if source.test == "same" else id(source.expected)
    if source.test == "array" and source.node:
        dtype, row.rank = source.expected
        row.expected, row.itemsize, row.layout, row.written = (
            id(dtype),
            dtype.itemsize,
            given[source.node],
            source.written,
        )
    return row


def _interface(recording: Recording, given: Mapping[Input, int], variant: Variant) -> Interface:
    sources = recording.sources
    owners = {source.node: source for source in sources}
    return Interface(
        parameters=sum(source.step == "argument" for source in sources),
        rows=(abi.SourceRow * len(sources))(*(_row(source, given) for source in sources)),
        symbols=[
            (x.position, axis if x.test == "array" else None, s) for x in sources for axis, s in enumerate(x.symbols)
        ],
        inputs=[
            (owners[node].position, owners[node].expected if owners[node].test == "type" else object)
            for node in recording.graph.inputs
        ],
        guards=[*recording.guards, *variant.guards],
        rebuild=recording.rebuild,
        threads=THREADS,
    )
