"""Finds a function's syntax tree, and vouches that it is the code that runs: its file may have been edited."""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import itertools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda
# Source text that was seen when a function was decorated, by file name, or that came with a pickled one, by its code.
_REMEMBERED: dict[str | CodeType, list[str]] = {}
# The file of all code that cloudpickle loads. When Dask hashes an object, the methods of its class become such code.
_UNNAMED = "<dynamic-code>"
# These vary with what surrounds a definition, such as whether the module imports a name, and not with its meaning.
_INCIDENTAL = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "RESUME", "COPY_FREE_VARS", "MAKE_CELL", "NOT_TAKEN"}
_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


def remember_source(of: str | CodeType, text: str) -> None:
    texts = _REMEMBERED.setdefault(of, [])
    if text and text not in texts:
        texts[:] = [text, *texts[:7]]


def file_texts(function: FunctionType) -> Iterator[str]:
    """Every version of the function's file that is to hand, the likeliest first."""
    filename = function.__code__.co_filename
    yield "".join(linecache.getlines(filename, function.__globals__))
    yield from (*_REMEMBERED.get(filename, ()), *_REMEMBERED.get(function.__code__, ()))
    linecache.checkcache(filename)
    yield "".join(linecache.getlines(filename, function.__globals__))
    if filename == _UNNAMED:
        cached = ("".join(entry[2]) for entry in list(linecache.cache.values()) if len(entry) == 4)
        yield from (text for text in cached if function.__code__.co_name.strip("<>") in text)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def class_name(code: CodeType) -> str:
    """The innermost class around the definition, which mangles its private names."""
    scopes = itertools.pairwise(code.co_qualname.split("."))
    return ["", *(outer for outer, inner in scopes if "<" not in outer and inner != "<locals>")][-1]


def compile_definition(tree: Definition, code: CodeType, free: tuple[str, ...], modules: list[str]) -> CodeType:
    """The definition's code, as if it stood where `code` did, with the variables `free` around it."""
    lines = [f"import {name}" for name in modules]
    lines += [f"class {class_name(code) or '_'}:", f" def __td_outer__({', '.join(free)}): pass"]
    module = ast.parse("\n".join(lines))
    module.body[-1].body[0].body = [  # type: ignore[attr-defined]
        ast.copy_location(ast.Expr(tree), tree) if isinstance(tree, ast.Lambda) else tree
    ]
    if unbound := sorted({getattr(tree, "name", "__class__"), "__class__"} - set(free)):
        module.body[-1].body[0].body.insert(0, ast.Global(unbound, lineno=1, col_offset=0))  # type: ignore[attr-defined]
    with warnings.catch_warnings(action="ignore"):
        compiled = compile(module, code.co_filename, "exec", flags=code.co_flags & _LAZY_ANNOTATIONS, dont_inherit=True)
    outer = next(inner for inner in nested_code(compiled) if inner.co_name == "__td_outer__")
    return [inner for inner in outer.co_consts if isinstance(inner, CodeType)][-1]


def _instructions(code: CodeType) -> list[tuple[Any, ...]]:
    kept = [item for item in dis.get_instructions(code) if item.opname not in _INCIDENTAL]
    rows: list[tuple[Any, ...]] = [(0, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])]
    for item in kept:
        line = item.positions.lineno if item.positions else 0
        if isinstance(item.argval, CodeType):
            rows += _instructions(item.argval)
        elif item.opcode in _JUMPS:
            rows.append((line, "jump", item.opname, sum(other.offset < item.argval for other in kept)))
        else:
            value = sorted(map(repr, item.argval)) if isinstance(item.argval, frozenset) else item.argval
            rows.append((line, item.opname.replace("METHOD", "ATTR"), repr(value)))
    return rows


def _same_code(tree: Definition, function: FunctionType) -> bool:
    code = function.__code__
    modules = [name for name in code.co_names if isinstance(function.__globals__.get(name), ModuleType)]
    # From Python 3.12 on, `super()` compiles to an instruction of its own unless the module mentions that name.
    modules += ["super"] * (dis.opmap.get("LOAD_SUPER_ATTR", 0) not in code.co_code[::2])
    try:
        again = compile_definition(tree, code, code.co_freevars, [name for name in modules if name.isidentifier()])
    except SyntaxError:
        return False
    parts = ("co_code", "co_names", "co_varnames", "co_freevars")
    if all(getattr(again, part) == getattr(code, part) for part in parts) and repr(again.co_consts) == repr(
        code.co_consts
    ):
        return True
    rows = [_instructions(version) for version in (again, code)]
    if not any(name.startswith("@py") for inner in nested_code(code) for name in inner.co_names):
        return [row[1:] for row in rows[0]] == [row[1:] for row in rows[1]]
    # pytest has rewritten the asserts and moved the jumps, so compare what each other line loads and computes.
    asserts = [node for node in ast.walk(tree) if isinstance(node, ast.Assert)]
    skipped = {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    mine, theirs = ({row for row in version if row[1] != "jump" and row[-1] != "None"} for version in rows)
    return all(row[0] in skipped or not row[0] for row in mine ^ theirs)


def _candidates(text: str, code: CodeType) -> Iterator[Definition]:
    pieces = [text]
    if code.co_name != "<lambda>":
        # Parsing the definition's own lines is much quicker than parsing its file.
        first = code.co_firstlineno
        last = max(end or 0 for inner in nested_code(code) for _, end, _, _ in inner.co_positions())
        lines = text.split("\n")[first - 1 : max(first, last)]
        indented = bool(lines) and lines[0][:1].isspace() and first > 1
        pieces.insert(0, "\n" * (first - 1 - indented) + "if 1:\n" * indented + "\n".join(lines))
    for piece in pieces:
        yield from _definitions(piece).get((code.co_name, code.co_firstlineno), [])


@functools.lru_cache(maxsize=8)
def _definitions(text: str) -> dict[tuple[str, int], list[Definition]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    found: dict[tuple[str, int], list[Definition]] = {}
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            found.setdefault((getattr(node, "name", "<lambda>"), first), []).append(node)
    return found


def _namesakes(text: str, code: CodeType) -> Iterator[Definition]:
    """`%autoreload` leaves code whose line numbers are not those of its file."""
    yield from (tree for (name, _), trees in _definitions(text).items() if name == code.co_name for tree in trees)


def located(function: FunctionType) -> tuple[str, Definition] | None:
    """The text of the function's file and its syntax tree there, or None if no source matches its code."""
    texts = ((find, text) for find in (_candidates, _namesakes) for text in file_texts(function))
    pairs = ((text, tree) for find, text in texts for tree in find(text, function.__code__))
    return next((pair for pair in pairs if _same_code(pair[1], function)), None)


def definition(function: FunctionType) -> Definition | None:
    """The function's syntax tree, which the caller must not change, or None if no source matches its code."""
    found = located(function)
    return found[1] if found else None
