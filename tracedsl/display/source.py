"""The user's source, with the symbolic type of what each line assigns or computes."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from ..graph.nodes import NO_VALUE, Constant, Graph, Node, Scatter, Update, results_of, walk
from ..graph.sizes import Size
from ..graph.types import ArrayType
from ..trace.array import Array
from ..trace.context import ACTIVE, Trace
from ..trace.flow import RESULT
from ..trace.number import Number
from ..trace.source_code import Definition, located
from ..trace.trees import has_traced

Place = tuple[str, int]  # A file and a line.
Seen = dict[Place, dict[str, str]]  # The type of each variable, as each line left it.


class Line(NamedTuple):
    number: int
    text: str
    types: str


class Excerpt(NamedTuple):
    title: str
    lines: list[Line]


def _described(value: Any, name: str, trace: Trace) -> str:
    if type(value) is Array:
        return str(ArrayType(value.dtype, tuple(map(trace.facts.simplify, value._dims))))
    if type(value) is tuple:
        return ", ".join(_described(item, name, trace) for item in value)
    if type(value) is not Number:
        return type(value).__name__
    size = str(trace.facts.simplify(value.held)) if isinstance(value.held, Size) else name
    return value.kind.__name__ + f" = {size}" * (size != name)


@contextmanager
def watching() -> Iterator[Seen]:
    """Watches the variables of the code that is traced inside. The graph has neither their names nor mere views."""
    values: dict[Place, dict[str, Any]] = {}
    traces: list[Trace] = []

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        if "__td__" not in frame.f_globals or (trace := ACTIVE.get()) is None:
            return None
        if trace not in traces:  # Tracing has started again.
            traces[:] = [trace]
            values.clear()
        line = frame.f_lineno

        def on_line(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal line
            variables = {RESULT: argument if event == "return" else None, **frame.f_locals}
            traced = {name: x for name, x in variables.items() if type(x) in (Array, Number, tuple) and has_traced(x)}
            values.setdefault((frame.f_code.co_filename, line), {}).update(traced)
            line = frame.f_lineno
            return on_line

        return on_line

    seen: Seen = {}
    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield seen
    finally:
        sys.settrace(before)
    for place, variables in values.items():
        seen[place] = {name: _described(value, name, traces[0]) for name, value in variables.items()}


def _assigned(tree: Definition) -> dict[int, list[str]]:
    """The names that each line binds, with `RESULT` for a `return`. A comprehension's are its own business."""
    names: dict[int, list[str]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Return):
            names.setdefault(node.lineno, []).append(RESULT)
        targets = node.targets if isinstance(node, ast.Assign) else []
        targets = [node.target] if isinstance(node, ast.AugAssign | ast.AnnAssign) else targets
        for name in (name for target in targets for name in ast.walk(target)):
            if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                names.setdefault(name.lineno, []).append(name.id)
    return names


def _computed(graph: Graph) -> dict[Place, list[str]]:
    """For each line, the types of the values that leave it, and of the arrays that it writes."""
    lines: dict[Place, list[Node]] = {}
    for node in walk(graph.body):
        if node.origin and not isinstance(node, Constant):
            lines.setdefault(node.origin[:2], []).append(node)
    returned, types = set(graph.body.yields), {}
    for place, nodes in lines.items():
        inner = {operand for node in nodes for operand in node.operands} - returned
        values = [x for node in nodes for x in results_of(node) or [node] if not hasattr(node, "blocks")]
        types[place] = [str(x.type) for x in values if x not in inner and x.type is not NO_VALUE]
        types[place] += [f"writes {x.operands[0].type}" for x in nodes if isinstance(x, Update | Scatter)]
    return types


def excerpts(values: Iterable[Any], graph: Graph, seen: Seen) -> list[Excerpt]:
    """The source of each function among the values that the trace ran."""
    computed, found, shown = _computed(graph), [], set()
    for function in values:
        if type(function) is not FunctionType or not (pair := located(function)):
            continue
        (text, tree), filename = pair, function.__code__.co_filename
        numbers = range(tree.lineno, (tree.end_lineno or tree.lineno) + 1)
        if (filename, tree.lineno) in shown or not any((filename, number) in seen for number in numbers):
            continue
        shown.add((filename, tree.lineno))
        texts, names, lines = text.split("\n"), _assigned(tree), []
        indent = len(texts[tree.lineno - 1]) - len(texts[tree.lineno - 1].lstrip())
        if isinstance(tree, ast.FunctionDef) and tree.body[0].lineno > tree.lineno:
            names[tree.lineno] = [x.arg for x in ast.walk(tree.args) if isinstance(x, ast.arg)]
        for number in numbers:
            variables = seen.get((filename, number), {})
            if number == tree.lineno:  # Code starts at its first decorator.
                variables = seen.get((filename, function.__code__.co_firstlineno), {}) | variables
            types = [f"{x}: " * (x != RESULT) + variables[x] for x in names.get(number, ()) if x in variables]
            types = list(dict.fromkeys(types or computed.get((filename, number), [])))
            line = texts[number - 1]
            lines.append(Line(number, line[:indent].lstrip() + line[indent:], ", ".join(types)))
        folder, base = os.path.split(filename)
        found.append(Excerpt("a cell" if os.path.basename(folder).startswith("ipykernel_") else base, lines))
    return found
