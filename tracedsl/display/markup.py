"""HTML that needs no network and no script. Every piece of text reaches it through `escape`.

Colours are mixed with the text's own, or translucent, so they suit any theme without asking which one it is.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from html import escape

_STYLE = """
.tracedsl {line-height: 1.4; text-align: left}
.tracedsl pre, .tracedsl code {font: 12px/1.5 ui-monospace, Menlo, Consolas, monospace; color: inherit;
  background: none; border: 0; margin: 0; padding: 0; white-space: pre; word-break: normal}
.tracedsl details {border-top: 1px solid #8884; padding: 4px 0}
.tracedsl summary {display: list-item; cursor: pointer; font-weight: 600}
.tracedsl .td-pane {overflow: auto; max-height: 46em; padding: 6px 0 6px 14px}
.tracedsl table {border: 0; border-collapse: collapse; margin: 0; table-layout: auto; color: inherit; font-size: 13px}
.tracedsl table tbody tr:nth-child(n) {background: none; color: inherit; border: 0}
.tracedsl table td {border: 0; padding: 0 18px 0 0; text-align: left; vertical-align: baseline; max-width: none}
.tracedsl .td-comment {opacity: .72}
.tracedsl .td-type {color: color-mix(in srgb, #1a8cff 62%, currentColor)}
.tracedsl .td-keyword {color: color-mix(in srgb, #c05cf0 62%, currentColor)}
"""
_TOKEN = re.compile(
    r"(?P<comment>(?:^|(?<=\s))[#;] .*)"
    r"|(?P<type>\b(?:bool|[iufc](?:1|8|16|32|64|128))\b(?:\[[^][\n]*\])?)"
    r"|(?P<keyword>\b(?:def|define|for|in|if|elif|else|while|return|yield|del|call|lambda)\b)",
    re.MULTILINE,
)
_MOST_COLOURED = 50_000  # Characters. A span for each token of a longer text would make the notebook slow.


def coloured(text: str) -> str:
    parts, end = [], 0
    for match in _TOKEN.finditer(text) if len(text) <= _MOST_COLOURED else ():
        parts += [escape(text[end : match.start()]), f'<span class="td-{match.lastgroup}">{escape(match[0])}</span>']
        end = match.end()
    return "".join(parts) + escape(text[end:])


def code(text: str) -> str:
    return f"<code>{coloured(text)}</code>"


def block(text: str) -> str:
    return f"<pre>{coloured(text)}</pre>"


def faint(text: str) -> str:
    return f'<span class="td-comment">{escape(text)}</span>'


def table(rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML."""
    return f"<table>{''.join('<tr><td>' + '</td><td>'.join(row) + '</td></tr>' for row in rows)}</table>"


def pane(html: str) -> str:
    return f'<div class="td-pane">{html}</div>'


def section(title: str, html: str, is_open: bool = True) -> str:
    return f"<details{' open' * is_open}><summary>{escape(title)}</summary>{pane(html)}</details>"


def page(*html: str) -> str:
    # The last two classes keep MathJax 2 and 3 from reading `$` in the user's text.
    return f'<div class="tracedsl tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>{"".join(html)}</div>'


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class Listing(str):
    """A stage's text, which shows as itself at a prompt and in a notebook."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return page(pane(block(self)))
