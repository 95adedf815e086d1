"""Finds the local lists whose every use `growing.Growing` can stand in for."""

from __future__ import annotations

import ast
from collections.abc import Iterator

import numpy as np

from .flow import Statements, assignments, parsed

CONSUMERS = (len, np.array, np.asarray, np.stack, np.vstack, np.sum, np.mean, np.std, np.min, np.max)
_NAMES = {function.__name__ for function in CONSUMERS}


def _consumed(node: ast.AST) -> tuple[ast.Name, bool] | None:
    """The list in `np.array(items)` or `np.array(items[::-1])`, and whether it is reversed."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[first], keywords=[]) if name in _NAMES:
            if isinstance(first, ast.Subscript) and ast.unparse(first.slice) == "::-1":
                return (first.value, True) if isinstance(first.value, ast.Name) else None
            return (first, False) if isinstance(first, ast.Name) else None
    return None


def _known_use(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Call(func=ast.Attribute(value=owner, attr="append"), args=[_], keywords=[]):
            return owner
        case ast.Subscript(value=owner, slice=key, ctx=ast.Load()) if not isinstance(key, ast.Slice):
            return owner
    return found[0] if (found := _consumed(node)) else None


def _new_lists(body: Statements) -> Iterator[tuple[ast.Assign, ast.Name, ast.List]]:
    for statement in body:
        match statement:
            case ast.Assign(targets=[ast.Name() as target], value=ast.List() as items):
                yield statement, target, items
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                if not any(isinstance(node, ast.Starred) for node in targets + values):
                    pairs = zip(targets, values)
                    yield from ((statement, a, b) for a, b in pairs if type(a) is ast.Name and type(b) is ast.List)


def mark_growing(function: ast.FunctionDef, filename: str) -> None:
    """Routes the making and the conversion of each list that qualifies through `growing` and `consume`."""
    for statement, target, items in _new_lists(function.body):
        name = target.id
        nodes = list(ast.walk(function))
        uses = {node for node in nodes if isinstance(node, ast.Name) and node.id == name} - {target}
        bindings = [bound for bound, _ in assignments(function.body) if bound == name]
        if len(bindings) > 1 or not uses <= set(map(_known_use, nodes)):
            continue
        call = parsed(f"__td__.growing({(filename, target.lineno, name)!r})", items).value
        call.args.append(items)
        if isinstance(statement.value, ast.Tuple):
            statement.value.elts[statement.value.elts.index(items)] = call
        else:
            statement.value = call
        for node in nodes:
            if isinstance(node, ast.Call) and (found := _consumed(node)) and found[0] in uses:
                node.args = [node.func, found[0], ast.Constant(found[1])]
                node.func = parsed("__td__.consume", node).value
