"""Writes a program of Python's own statements on numbers, flags and a list, which reads and writes two vectors.

Each name keeps one type, and each loop ends: a `while` counts its trips.
"""

from __future__ import annotations

import random
import re

PARAMETERS = (("int64", "n"), ("float64", "n"))
_STARTS = {"a": "p", "b": "0", "c": "3", "done": "False", "seen": "p > 2", "s": "0.0", "t": "x.sum()", "out": "[]"}
# Each name in braces is a kind of phrase. The first phrase of a kind has none of its own kind, which ends a recursion.
_PHRASES = {
    "count": ("a", "b", "c"),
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
    ),
}


class _Writer:
    def __init__(self, choices: random.Random) -> None:
        self.random, self.indices = choices, []
        self.results = ", ".join(choices.sample([*_STARTS][:-1] + ["len(out)", "sum(out)"], choices.randint(1, 3)))

    def phrase(self, kind: str, depth: int = 0) -> str:
        if kind in ("index", "new"):
            return self.random.choice(self.indices or ["p"]) if kind == "index" else "ijk"[len(self.indices)]
        template = self.random.choice(_PHRASES[kind][: 1 if depth > 2 and kind in ("int", "test") else None])
        return re.sub(r"{(\w+)}", lambda hole: self.phrase(hole[1], depth + 1), template)

    def block(self, head: str, count: int, depth: int, *first: str) -> list[str]:
        return [head, *(f"    {line}" for line in (*first, *self.statements(count, depth + 1)))]

    def loop(self, count: int, depth: int) -> list[str]:
        index = self.phrase("new")
        if self.random.random() < 0.5:
            lines, head, first = [], f"for {self.phrase('for')}:", []
        else:
            lines, head, first = [f"{index} = 0"], f"while {index} < 6 and {self.phrase('test')}:", [f"{index} += 1"]
        self.indices.append(index)
        lines += self.block(head, count, depth, *first)
        self.indices.pop()
        return lines + (self.block("else:", 1, depth) if self.random.random() < 0.15 else [])

    def statements(self, count: int, depth: int) -> list[str]:
        lines = []
        while count > 0:
            roll, size = self.random.random() + (depth > 2), self.random.randint(1, count)
            if roll < 0.4 - 0.2 * len(self.indices):
                lines += self.loop(size + 1, depth)
            elif roll < 0.55:
                lines += self.block(f"if {self.phrase('test')}:", size, depth)
                lines += self.block(f"elif {self.phrase('test')}:", 1, depth) if self.random.random() < 0.15 else []
                lines += self.block("else:", 1, depth) if self.random.random() < 0.3 else []
            elif self.random.random() < (0.25 if self.indices else 0.05):
                jump = self.random.choice([f"return {self.results}", *["break", "continue"] * 2 * bool(self.indices)])
                lines, size = [*lines, f"if {self.phrase('test')}:", f"    {jump}"], 1
            else:
                lines, size = [*lines, self.phrase("statement")], 1
            count -= size
        return lines


def write_scalar_source(choices: random.Random, statements: int) -> str:
    writer = _Writer(choices)
    lines = [*writer.statements(statements, 0), f"return {writer.results}"]
    named = re.findall(r"\w+", " ".join(lines))
    starts = [f"{name} = {value}" for name, value in _STARTS.items() if name in named]
    return "def f(x, y, p):\n" + "".join(f"    {line}\n" for line in starts + lines)
