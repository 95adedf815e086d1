"""What each trace of a function takes, returns and assumes, and why it was made."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from types import CodeType

from ..graph.facts import Definition
from ..graph.nodes import Input
from ..trace.sources import Source
from ..trace.tracer import Recording
from .markup import code, counted, faint, page, pane, table


def _is_argument(source: Source | None) -> bool:
    """Whether the source is an argument or a part of one. Those that tracedsl adds itself are not."""
    while source and source.step != "argument":
        source = source.parent
    return source is not None and not source.label.startswith("_td_")


def _parameter(source: Source) -> str:
    if source.test == "array" and source.node:
        return f"{source.label}: {source.node.type}"
    if source.test in ("type", "int"):
        return f"{source.label}: {'int' if source.test == 'int' else source.expected.__name__}"
    return f"{source.label}={getattr(source.expected, '__name__', None) or repr(source.expected)}"


def signature_of(name: str, recording: Recording) -> str:
    given = [x for x in recording.sources if _is_argument(x) and (x.step == "argument" or x.test == "array")]
    results = ", ".join(str(node.type) for node in recording.graph.body.yields)
    return f"{name}({', '.join(map(_parameter, given))})" + f" -> {results}" * bool(results)


def guards_of(recording: Recording) -> list[str]:
    """What a call must satisfy beyond the signature, but for functions and modules being the same ones."""
    sizes = [
        f"{guard.symbol} = {guard.size.text(lambda symbol: symbol.label)}"
        if isinstance(guard, Definition)
        else str(guard)
        for guard in recording.guards
    ]
    values = [
        str(source)
        for source in recording.sources
        if source.step != "argument"
        and not isinstance(source.expected, CodeType)
        and (
            source.test in ("equals", "same", "int")
            or isinstance(source.node, Input)
            or (source.test == "is" and isinstance(source.expected, bool))
        )
    ]
    return list(dict.fromkeys(sizes + values))


def _rows(name: str, traces: Sequence[tuple[Recording, str]]) -> list[tuple[str, list[str]]]:
    rows = []
    for recording, reason in traces:
        guards = guards_of(recording)
        notes = [f"traced because {reason}", *([f"assumes {', '.join(guards)}"] if guards else [])]
        rows.append((signature_of(name, recording), notes))
    return rows


def history_text(name: str, traces: Sequence[tuple[Recording, str]]) -> str:
    """`traces` has each recording with the reason for it."""
    lines = [f"compiled function {name}, {counted(len(traces), 'trace')}"]
    for number, (signature, notes) in enumerate(_rows(name, traces), 1):
        lines += [f"{number:3}. {signature}", *(f"     {note}" for note in notes)]
    return "\n".join(lines)


def history_html(name: str, traces: Sequence[tuple[Recording, str]]) -> str:
    rows = [
        (faint(f"{number}."), "<br>".join([code(signature), *map(faint, notes)]))
        for number, (signature, notes) in enumerate(_rows(name, traces), 1)
    ]
    head = f"compiled function <b>{escape(name)}</b>, {counted(len(traces), 'trace')}"
    return page(head, pane(table(rows)) if rows else "")
