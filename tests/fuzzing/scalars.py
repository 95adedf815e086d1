"""Writes a program of Python's own statements on numbers, flags and a list, which reads and writes two vectors.

Each name keeps one type, and each loop ends: a `while` counts its trips.
"""

from __future__ import annotations

import random
import re
import textwrap

PARAMETERS = (("int64", "n"), ("float64", "n"))
_STARTS = {"a": "p", "b": "0", "c": "3", "done": "False", "seen": "p > 2", "s": "0.0", "t": "x.sum()"}
_CONTAINERS = {"out": "{list}", "state": "dict(k=1)", "pair": "[0, p]"}
_RESULTS = (*_STARTS, "len(out)", "sum(out)", "max(out)", "state['k']", "pair[1]")
# Each name in braces is a kind of phrase. The first phrase of a kind has none of its own kind, which ends a recursion.
_PHRASES = {
    "list": ("[]", "[1]"),
    "count": ("a", "b", "c") * 4 + ("state['k']", "pair[1]"),
    "flag": ("done", "seen"),
    "small": ("0", "1", "2", "3"),
    "place": ("{index} % len(x)", "{index} % len(x)", "{int} % len(x)", "{small}", "-1"),
    "int": (
        "{count}",
        "{count}",
        "{count}",
        "{index}",
        "{small}",
        "int(x[{place}] % 7)",
        "({int} + {int}) % 11",
        "({int} - {int})",
        "{int} * {int} % 7",
        "{int} // 2",
        "min({int}, {int})",
        "max({int}, {int})",
        "abs({int})",
        "({int} if {test} else {int})",
        "({int} or {int})",
        "int({test})",
        "len(x)",
        "{call}",
        "sum(1 for v in x[:4] if v > {count})",
    ),
    "test": (
        "{flag}",
        "not {flag}",
        "{int} < {int}",
        "{int} == {int}",
        "0 <= {int} < {int}",
        "{int} in (1, 2, {count})",
        "bool(x[{place}] > {small})",
        "bool(t % 2)",
        "s > {small}",
        "({test} and {test})",
        "({test} or {test})",
        "any(v < {small} for v in y[:3])",
    ),
    "range": ("{small}", "p", "len(x)", "{int} % 5", "1, {int} % 6", "{int} % 5, -1, -1", "0, len(x), 3"),
    "for": (
        "{new} in range({range})",
        "{new} in range({range})",
        "{new}, t in enumerate(x[:5])",
        "{new} in (0, 2)",
        "{count}, {new} in zip(range(4), range({range}))",
    ),
    "while": (
        "while {new} < 6 and {test}:\n    {new} += 1",
        "while {new} < 6 and {test}:\n    {new} += 1",
        "while ({new} := {new} + 1) < 6 and {test}:",
        "while True:\n    {new} += 1\n    if {new} > 4:\n        break",
    ),
    "statement": (
        "{count} = ({int}) % 13",
        "{count} = ({int}) % 13",
        "{count} += 1",
        "{count} = {small}",
        "a, b = b, a",
        "b, c = divmod({int}, 3)",
        "{flag} = True",
        "{flag} = {test}",
        "s += float(y[{place}])",
        "s = s / 2 + {int}",
        "t = x[{place}]",
        "t += {int}",
        "x[{place}] = {int}",
        "x[{place}] += t % 5",
        "y[{place}] = s",
        "x[0], x[{place}] = x[-1], x[0]",
        "y[: {int}] += 1",
        "out.append({int})",
        "assert {int} != 7",
        "if {test} or p < 5:\n    late = {int}\n{count} = late % 13",
    ),
}


class _Writer:
    def __init__(self, choices: random.Random, results: str, has_helper: bool) -> None:
        self.random, self.results, self.has_helper, self.indices = choices, results, has_helper, []

    def phrase(self, kind: str, depth: int = 0) -> str:
        if kind in ("index", "new"):
            return self.random.choice(self.indices or ["p"]) if kind == "index" else "ijk"[len(self.indices)]
        if kind == "call":
            return f"{'helper' if self.has_helper else ''}({self.phrase('int', depth + 1)})"
        return self.filled(
            self.random.choice(_PHRASES[kind][: 1 if depth > 2 and kind in ("int", "test") else None]), depth
        )

    def filled(self, template: str, depth: int = 0) -> str:
        return re.sub(r"{(\w+)}", lambda hole: self.phrase(hole[1], depth + 1), template)

    def block(self, head: str, count: int, depth: int) -> str:
        return f"{head}\n{textwrap.indent(self.statements(count, depth + 1), '    ')}"

    def loop(self, count: int, depth: int) -> str:
        head = self.filled(self.random.choice(["for {for}:", "{new} = 0\n{while}"]), -1)
        self.indices.append(self.phrase("new"))
        text = self.block(head, count, depth)
        self.indices.pop()
        return text + (self.block("else:", 1, depth) if self.random.random() < 0.15 else "")

    def statements(self, count: int, depth: int) -> str:
        text = ""
        while count > 0:
            roll, size = self.random.random() + (depth > 2), self.random.randint(1, count)
            if roll < 0.4 - 0.2 * len(self.indices):
                text += self.loop(size + 1, depth)
            elif roll < 0.55:
                text += self.block(f"if {self.phrase('test')}:", size, depth)
                text += self.block(f"elif {self.phrase('test')}:", 1, depth) if self.random.random() < 0.15 else ""
                text += self.block("else:", 1, depth) if self.random.random() < 0.3 else ""
            elif self.random.random() < (0.25 if self.indices else 0.05):
                jump = self.random.choice([f"return {self.results}", *["break", "continue"] * 2 * bool(self.indices)])
                text, size = f"{text}if {self.phrase('test')}:\n    {jump}\n", 1
            else:
                text, size = f"{text}{self.phrase('statement')}\n", 1
            count -= size
        return text


def write_scalar_source(choices: random.Random, statements: int) -> str:
    results = ", ".join(choices.sample(_RESULTS, choices.randint(1, 3)))
    writer = _Writer(choices, results, has_helper=choices.random() < 0.3)
    body = f"{writer.statements(statements, 0)}return {results}\n"
    if "helper" in body:
        head = f"def helper(a):\n    nonlocal {', '.join(list(_STARTS)[1:])}"
        body = f"{_Writer(choices, 'a % 13', has_helper=False).block(head, 1, 0)}    return b\n{body}"
    named = re.findall(r"\w+", body)
    starts = [f"{name} = {writer.filled(value)}\n" for name, value in (_STARTS | _CONTAINERS).items() if name in named]
    return f"def f(x, y, p):\n{textwrap.indent(''.join(starts) + body, '    ')}"
