"""Prepares a function's statements for tracing: jumps become flags, and each compound statement learns what is live."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Collection, Iterable, Iterator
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
    """The names whose values the nodes need. `del x` and `x += 1` need that of `x`."""
    found = set()
    for inner in itertools.chain.from_iterable(map(ast.walk, nodes)):
        match inner:
            case ast.Name(id=name, ctx=ast.Load() | ast.Del()) | ast.AugAssign(target=ast.Name(id=name)):
                found.add(name)
    return found


def bound(nodes: Iterable[ast.AST]) -> set[str]:
    return {name for name, _ in assignments(nodes)}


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


def _broke(loop: int) -> str:
    return f"__td_broke{loop}__"


def _skipped(loop: int) -> str:
    return f"__td_skipped{loop}__"


def _flags(block: Statements, loop: int) -> set[str]:
    """The flags of the jumps that leave the block, which stands in the loop of that number."""
    found: set[str] = set()
    for statement in block:
        match statement:
            case ast.Return():
                found.add(RETURNED)
            case ast.Break():
                found.add(_broke(loop))
            case ast.Continue():
                found.add(_skipped(loop))
            case ast.For() | ast.While():
                found |= (_flags(statement.body, loop) & {RETURNED}) | _flags(statement.orelse, loop)
            case _:
                found = found.union(*(_flags(inner, loop) for inner in inner_blocks(statement)))
    return found


def _setting(flags: Iterable[str], value: bool, at: ast.AST) -> Statements:
    return [parsed(f"{flag} = {value}", at) for flag in sorted(flags)]


def _unless(flags: set[str], block: Statements, at: ast.AST) -> Statements:
    """The block, under a test that no flag is set. Each arm restates what it knows, so the tracer sees constants."""
    if not flags or not block:
        return block
    guard = parsed(f"if {' | '.join(sorted(flags))}: pass", at)
    if len(flags) == 1:
        guard.body = _setting(flags, True, at)
    guard.orelse = _setting(flags, False, at) + block
    return [guard]


def _absorb(statement: ast.If, rest: Statements) -> Statements:
    """If one arm always jumps, moves the statements after the `if` into the other. Returns those not moved."""
    for leaves, stays in ((statement.body, statement.orelse), (statement.orelse, statement.body)):
        if _always_leaves(leaves):
            stays += rest
            return []
    return rest


class Jumps:
    """Rewrites `return`, `break` and `continue` as flags that guard the statements after them."""

    def __init__(self) -> None:
        self.stops: dict[ast.AST, list[str]] = {}  # The flags that end each loop.
        self._numbers = itertools.count(1)

    def function(self, tree: ast.FunctionDef) -> Statements:
        if RETURNED not in _flags([statement for statement in tree.body if inner_blocks(statement)], 0):
            last = next((k for k, node in enumerate(tree.body) if isinstance(node, ast.Return)), len(tree.body))
            return self._block(tree.body[:last], 0) + tree.body[last : last + 1]
        start = [parsed(f"{RETURNED} = False", tree), parsed(f"{RESULT} = __td__.UNUSED", tree)]
        end = tree.body[-1]
        return [*start, *self._block([*tree.body, parsed("return", end)], 0), parsed(f"return {RESULT}", end)]

    def _block(self, block: Statements, loop: int) -> Statements:
        done: Statements = []
        for position, statement in enumerate(block):
            rest, flags = block[position + 1 :], _flags([statement], loop)
            match statement:
                case ast.Return():
                    keep = parsed(f"{RESULT} = None", statement)
                    keep.value = statement.value or keep.value
                    return [*done, keep, *_setting(flags, True, statement)]
                case ast.Break() | ast.Continue():
                    return done + _setting(flags, True, statement)
                case ast.Raise():
                    return [*done, statement]
                case ast.For() | ast.While():
                    done += self._loop(statement, loop)
                    rest = [] if self._never_falls_through(statement) else rest
                case _:
                    rest = _absorb(statement, rest) if isinstance(statement, ast.If) and flags else rest
                    self._compound(statement, loop)
                    done.append(statement)
            if flags or not rest:
                return done + _unless(flags, self._block(rest, loop), statement)
        return done

    def _never_falls_through(self, loop: ast.For | ast.While) -> bool:
        is_endless = isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant) and bool(loop.test.value)
        return is_endless and set(self.stops[loop]) <= {RETURNED}

    def _compound(self, statement: ast.stmt, loop: int) -> None:
        before_else = _flags(statement.body, loop) if isinstance(statement, ast.Try) else set()
        if isinstance(statement, ast.Try) and _flags(statement.finalbody, loop):
            problem = "A jump out of `finally` cannot be compiled. Put it after the `try` statement."
            statement.finalbody = [parsed(f"__td__.refuse({problem!r})", statement.finalbody[0])]
        for inner in inner_blocks(statement):
            inner[:] = self._block(inner, loop)
        if isinstance(statement, ast.Try):
            statement.orelse = _unless(before_else, statement.orelse, statement)

    def _loop(self, statement: ast.For | ast.While, outer: int) -> Statements:
        number = next(self._numbers)
        flags = _flags(statement.body, number)
        stops = flags - {_skipped(number)}
        self.stops[statement] = sorted(stops)
        statement.body = _setting(flags, False, statement) + self._block(statement.body, number)
        orelse = self._block(statement.orelse, outer)
        statement.orelse = []
        return [*_setting(stops, False, statement), statement, *_unless(stops, orelse, statement)]


def always_live(body: Statements) -> set[str]:
    """The names that may be read, or set by an inner function, at any time, even after a `return`."""
    own = list(own_nodes(body))
    deferred = [node for node in own if isinstance(node, (*SCOPES, ast.GeneratorExp, ast.Try, ast.Match))]
    everywhere = itertools.chain.from_iterable(map(ast.walk, body))
    return reads(*deferred).union(*(node.names for node in everywhere if isinstance(node, ast.Nonlocal)))


def liveness(body: Statements, stops: dict[ast.AST, list[str]]) -> dict[ast.AST, set[str]]:
    """For each `if`, the names that may be read after it; for each loop, after any trip."""
    always = always_live(body)
    found: dict[ast.AST, set[str]] = {}

    def before(block: Statements, live: set[str], ends: Collection[str] = ()) -> set[str]:
        """Nothing counts that is read after one of the flags in `ends` is set."""
        for statement in reversed(block):
            match statement:
                case ast.If():
                    found[statement] = live | always
                    live = (
                        reads(statement.test)
                        | before(statement.body, live, ends)
                        | before(statement.orelse, live, ends)
                    )
                case ast.For(target=target):
                    live = before_loop(statement, live | reads(target), bound([target]), set()) | reads(statement.iter)
                case ast.While(test=test):
                    live = before_loop(statement, live, set(), reads(test))
                case ast.Assign(targets=[ast.Name(id=flag)], value=ast.Constant(value=True)) if flag in ends:
                    live = set()
                case ast.Assign():
                    live = (live - bound(statement.targets)) | reads(statement)
                case _:
                    live = live | reads(statement)
                    for inner in inner_blocks(statement):
                        before(inner, live)
        return live

    def before_loop(loop: ast.For | ast.While, live: set[str], targets: set[str], tested: set[str]) -> set[str]:
        """A `while` is tested at the end of each trip, so what every trip sets for its test alone is not carried."""
        live = live | (before(loop.body, tested, stops[loop]) - targets) | set(stops[loop])
        found[loop] = live | always
        before(loop.body, live | tested)
        return live | tested

    before(body, set())
    return found
