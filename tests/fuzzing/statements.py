"""Writes a program of Python's own statements in one of `languages.py`. Each loop ends: a `while` counts its trips."""

from __future__ import annotations

import random
import re
import textwrap

from .languages import Language


class _Writer:
    def __init__(self, language: Language, choices: random.Random, results: str, has_helper: bool) -> None:
        self.phrases = language.phrases
        self.random, self.results, self.has_helper, self.indices = choices, results, has_helper, []

    def phrase(self, kind: str, depth: int = 0) -> str:
        if kind in ("index", "new"):
            return self.random.choice(self.indices or ["p"]) if kind == "index" else "ijk"[len(self.indices)]
        if kind == "call":
            return f"{'helper' if self.has_helper else ''}({self.phrase('int', depth + 1)})"
        return self.filled(
            self.random.choice(self.phrases[kind][: 1 if depth > 2 and kind in ("int", "test", "value") else None]),
            depth,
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


def write_source(language: Language, choices: random.Random, statements: int) -> str:
    results = ", ".join(choices.sample(language.results, choices.randint(1, 3)))
    writer = _Writer(language, choices, results, has_helper=choices.random() < 0.3)
    body = f"{writer.statements(statements, 0)}return {results}\n"
    if "helper" in body:
        head = "def helper(a):\n    nonlocal b, c, done, seen, s, t"
        body = f"{_Writer(language, choices, 'a % 13', has_helper=False).block(head, 1, 0)}    return b\n{body}"
    for name, value in reversed(language.starts.items()):
        body = f"{name} = {writer.filled(value)}\n{body}" if re.search(rf"\b{name}\b", body) else body
    return f"def f(x, y, p):\n{textwrap.indent(body, '    ')}"
