"""What `inspect` returns."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any

from ..codegen.target import host_target
from ..graph.nodes import SourceLine
from ..graph.text import format_graph
from ..lower.text import format_program
from ..pipeline import Compiled
from ..runtime.backend import assembly
from ..runtime.link import COMPILING
from ..trace.tracer import Recording
from .fusion import Fusion
from .history import guards_of, signature_of
from .markup import Listing, block, code, counted, faint, page, section, table
from .picture import picture
from .source import Excerpt, Seen, excerpts

_MOST_ROWS = 200  # Of a table.
_MOST_LINES = 5000  # Of each stage in a notebook, whose file would otherwise grow by megabytes.


def _where(origin: SourceLine | None) -> str:
    return f"{origin.function}, line {origin.line}" if origin else ""


def _columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class Stages:
    """A function as it compiles for one call. It prints, and renders in a notebook, and so does each stage alone."""

    def __init__(self, name: str, recording: Recording, compiled: Compiled, values: Sequence[Any], seen: Seen) -> None:
        self.recording, self.compiled = recording, compiled
        self.signature = signature_of(name, recording)
        self.guards = guards_of(recording)
        self.graph = Listing(format_graph(compiled.graph))
        self.loops = Listing(format_program(compiled.program))
        self.llvm = Listing(str(compiled.module))
        self._excerpts: list[Excerpt] = excerpts(values, recording.graph, seen)
        self._fusion = Fusion(compiled.graph, compiled.program)

    @functools.cached_property
    def assembly(self) -> Listing:
        with COMPILING:
            return Listing(assembly(self.compiled.module, host_target(), self.compiled.has_loops))

    def _unfused(self) -> list[tuple[str, str, str]]:
        rows = list(dict.fromkeys((_where(origin), what, why) for origin, what, why in self._fusion.unfused))
        return rows[:_MOST_ROWS] + [("", f"and {len(rows) - _MOST_ROWS} more", "")] * (len(rows) > _MOST_ROWS)

    def _summary(self) -> str:
        calls = sum(item.what.startswith("call ") for item in self._fusion.unfused)
        temporaries = sum(item.why.startswith("stored") for item in self._fusion.unfused)
        counts = {"kernel": self._fusion.kernels, "temporary array": temporaries, "call": calls}
        return ", ".join(counted(count, noun) for noun, count in counts.items())

    def __repr__(self) -> str:
        sources = [
            f"# {title}\n" + _columns([(f"{number:>4}", text, types and f"# {types}") for number, text, types in lines])
            for title, lines in self._excerpts
        ]
        sections = {
            "Source": "\n".join(sources) or "not available",
            "Guards": "\n".join(self.guards) or "none",
            "Not fused": _columns(self._unfused()) or "nothing",
            "Graph": self.graph,
            "Loops": self.loops,
        }
        parts = [f"{title}\n{textwrap.indent(text, '  ')}" for title, text in sections.items()]
        return "\n\n".join([f"{self.signature}\n{self._summary()}", *parts, "Print .llvm and .assembly for those."])

    def _folded(self, title: str, name: str) -> str:
        lines = getattr(self, name).split("\n")
        rest = faint(f"Print .{name} for the rest.") * (len(lines) > _MOST_LINES)
        text = "\n".join(lines[:_MOST_LINES])
        return section(f"{title} ({counted(len(lines), 'line')})", block(text) + rest, name == "loops")

    def _repr_html_(self) -> str:
        source = []
        for title, lines in self._excerpts:
            source.append(["", faint(title), ""])
            source += [[faint(str(number)), code(text), code(types)] for number, text, types in lines]
        unfused = [(faint(where), code(what), escape(why)) for where, what, why in self._unfused()]
        return page(
            f"<div><b>{code(self.signature)}</b></div><div>{faint(self._summary())}</div>",
            section("Source", table(source) if source else faint("Not available.")),
            section("Guards", block("\n".join(self.guards)) if self.guards else faint("None beyond the signature.")),
            section("Not fused", table(unfused) if unfused else faint("Nothing.")),
            section("Graph", picture(self.compiled.graph, self._fusion)),
            self._folded("Graph as text", "graph"),
            self._folded("Loops", "loops"),
            self._folded("LLVM IR", "llvm"),
            self._folded("Assembly", "assembly"),
        )
