"""Prepares a function's statements for tracing: jumps become flags, and each compound statement learns what is live."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

RETURNED, RESULT = "__td_returned__", "__td_result__"
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
Statements = list[ast.stmt]


def parsed(text: str, at: ast.AST) -> Any:
    """The statement in `text`, placed at the line of `at`."""
    statement = ast.parse(text).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, at)
    return statement


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all under them, but not under a nested function."""
    for node in nodes:
        yield node
        if not isinstance(node, SCOPES):
            yield from own_nodes(ast.iter_child_nodes(node))


def assignments(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, int]]:
    """Each local name that the nodes bind or delete, with the line."""
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                yield name, node.lineno
            case ast.alias():
                yield node.asname or node.name.partition(".")[0], node.lineno
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                yield name, node.lineno
        if isinstance(node, _COMPREHENSIONS):
            yield from assignments(inner.target for inner in ast.walk(node) if isinstance(inner, ast.NamedExpr))
        elif not isinstance(node, SCOPES):
            yield from assignments(ast.iter_child_nodes(node))


def reads(*nodes: ast.AST) -> set[str]:
    every = [inner for node in nodes for inner in ast.walk(node)]
    names = [node.target if isinstance(node, ast.AugAssign) else node for node in every]
    updated = {id(node.target) for node in every if isinstance(node, ast.AugAssign)}
    return {n.id for n in names if isinstance(n, ast.Name) and (not isinstance(n.ctx, ast.Store) or id(n) in updated)}


def inner_blocks(statement: ast.stmt) -> list[Statements]:
    if isinstance(statement, SCOPES):
        return []
    parts = [statement, *getattr(statement, "handlers", []), *getattr(statement, "cases", [])]
    return [block for part in parts for name in ("body", "orelse", "finalbody") if (block := getattr(part, name, None))]


def _always_leaves(block: Statements) -> bool:
    match block[-1:]:
        case [ast.Return() | ast.Break() | ast.Continue() | ast.Raise()]:
            return True
        case [ast.If(body=body, orelse=orelse)]:
            return _always_leaves(body) and _always_leaves(orelse)
    return False


class Jumps:
    """Rewrites `return`, `break` and `continue` as flags that guard the statements after them."""

    def __init__(self) -> None:
        self.stops: dict[ast.AST, list[str]] = {}  # The flags that end each loop.
        self._numbers = itertools.count()

    def function(self, tree: ast.FunctionDef) -> Statements:
        if not any(RETURNED in self._flags([statement], 0) for statement in tree.body if inner_blocks(statement)):
            last = next((k for k, node in enumerate(tree.body) if isinstance(node, ast.Return)), len(tree.body))
            return self._block(tree.body[:last], 0) + tree.body[last : last + 1]
        start = [parsed(f"{RETURNED} = False", tree), parsed(f"{RESULT} = __td__.UNUSED", tree)]
        end = tree.body[-1]
        return [*start, *self._block([*tree.body, parsed("return", end)], 0), parsed(f"return {RESULT}", end)]

    def _flags(self, block: Statements, loop: int) -> set[str]:
        """The flags of the jumps that leave the block."""
        found: set[str] = set()
        for statement in block:
            names = {ast.Return: RETURNED, ast.Break: f"__td_broke{loop}__", ast.Continue: f"__td_skipped{loop}__"}
            found |= {names[type(statement)]} if type(statement) in names else set()
            for inner in inner_blocks(statement):
                is_loop_body = isinstance(statement, ast.For | ast.While) and inner is statement.body
                found |= self._flags(inner, loop) & {RETURNED} if is_loop_body else self._flags(inner, loop)
        return found

    def _unless(self, flags: set[str], block: Statements, at: ast.AST) -> Statements:
        if not flags or not block:
            return block
        guard = parsed(f"if {' | '.join(sorted(flags))}: pass", at)
        guard.body = [parsed(f"{flag} = True", at) for flag in flags] if len(flags) == 1 else guard.body
        guard.orelse = [parsed(f"{flag} = False", at) for flag in sorted(flags)] + block
        return [guard]

    def _block(self, block: Statements, loop: int) -> Statements:
        done: Statements = []
        for position, statement in enumerate(block):
            rest, flags = block[position + 1 :], self._flags([statement], loop)
            if isinstance(statement, ast.Return):
                done.append(parsed(f"{RESULT} = None", statement))
                done[-1].value = statement.value or done[-1].value  # type: ignore[attr-defined]
            if isinstance(statement, ast.Return | ast.Break | ast.Continue):
                return [*done, parsed(f"{flags.pop()} = True", statement)]
            if isinstance(statement, ast.If) and flags:
                for leaves, stays in ((statement.body, statement.orelse), (statement.orelse, statement.body)):
                    if _always_leaves(leaves):
                        stays += rest
                        rest = []
            endless = isinstance(statement, ast.While) and bool(getattr(statement.test, "value", None) in (True, 1))
            if isinstance(statement, ast.For | ast.While):
                done += self._loop(statement, loop)
                rest = [] if endless and set(self.stops[statement]) <= {RETURNED} else rest
            else:
                self._compound(statement, loop)
                done.append(statement)
            if flags or not rest or isinstance(statement, ast.Raise):
                return done + self._unless(
                    flags, [] if isinstance(statement, ast.Raise) else self._block(rest, loop), statement
                )
        return done

    def _compound(self, statement: ast.stmt, loop: int) -> None:
        before_else = self._flags(statement.body, loop) if isinstance(statement, ast.Try) else set()
        for inner in inner_blocks(statement):
            inner[:] = self._block(inner, loop)
        if isinstance(statement, ast.Try):
            statement.orelse = self._unless(before_else, statement.orelse, statement)

    def _loop(self, statement: ast.For | ast.While, outer: int) -> Statements:
        number = next(self._numbers) + 1
        flags = self._flags(statement.body, number)
        stops = self.stops[statement] = sorted(flags - {f"__td_skipped{number}__"})
        resets = [parsed(f"{flag} = False", statement) for flag in sorted(flags)]
        statement.body = resets + self._block(statement.body, number)
        orelse, statement.orelse = self._block(statement.orelse, outer), []
        start = [parsed(f"{flag} = False", statement) for flag in stops]
        return [*start, statement, *self._unless(set(stops), orelse, statement)]


def liveness(body: Statements, stops: dict[ast.AST, list[str]]) -> dict[ast.AST, set[str]]:
    """For each `if`, the names that may be read after it; for each loop, after any trip."""
    deferred = [node for node in own_nodes(body) if isinstance(node, (*SCOPES, ast.GeneratorExp, ast.Try, ast.Match))]
    always = reads(*deferred) | {
        name for node in own_nodes(body) if isinstance(node, ast.Nonlocal) for name in node.names
    }
    found: dict[ast.AST, set[str]] = {}

    def before(block: Statements, live: set[str]) -> set[str]:
        for statement in reversed(block):
            match statement:
                case ast.If():
                    found[statement] = live | always
                    live = reads(statement.test) | before(statement.body, live) | before(statement.orelse, live)
                case ast.For() | ast.While():
                    is_for = isinstance(statement, ast.For)
                    head = statement.iter if isinstance(statement, ast.For) else statement.test
                    targets = [statement.target] if isinstance(statement, ast.For) else []
                    exposed = before(statement.body, set()) - {name for name, _ in assignments(targets)}
                    live = live | exposed | reads(*targets) | set(stops[statement])
                    found[statement] = live | always
                    before(statement.body, live if is_for else live | reads(head))
                    live = live | reads(head)
                case ast.Assign():
                    live = (live - {name for name, _ in assignments(statement.targets)}) | reads(statement)
                case _:
                    live = live | reads(statement)
                    for inner in inner_blocks(statement):
                        before(inner, live)
        return live

    before(body, set())
    return found
