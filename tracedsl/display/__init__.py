"""What `inspect` returns, and how it prints."""

from __future__ import annotations

from typing import Any

from ..codegen.target import host_target
from ..graph.text import format_graph
from ..lower.text import format_program
from ..pipeline import Compiled
from ..runtime.link import assembly
from ..trace.tracer import Recording


class Stages:
    def __init__(self, function: Any, recording: Recording, compiled: Compiled) -> None:
        self.function, self.recording, self.compiled = function, recording, compiled
        self.graph, self.loops, self.llvm = (
            format_graph(compiled.graph),
            format_program(compiled.program),
            compiled.llvm,
        )

    @property
    def assembly(self) -> str:
        return assembly(self.compiled.llvm, host_target(), self.compiled.has_loops)
