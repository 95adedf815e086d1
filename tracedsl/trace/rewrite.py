"""Recompiles a function with its calls and control flow routed through the hooks, which it knows as `__td__`.

The body of each `if` and loop becomes a closure over the variables it assigns, so that a hook can run it once, or
for both outcomes, and set those variables through their cells. Closure variables of the function itself become
globals: the tracer supplies both.
"""

from __future__ import annotations

import ast
import dis
import functools
import pickle
from types import CodeType, FunctionType
from typing import Any

from ..errors import TraceError
from .flow import Jumps, Statements, always_live, assignments, bound, inner_blocks, liveness, own_nodes, parsed
from .list_uses import mark_growing
from .source_code import class_name, compile_definition, definition, nested_code

# Calls by these names get a hook of their own, which goes by the callee's identity.
_SEQUENCES = ("enumerate", "zip", "reversed", "count")
_FOLDS = ("sum", "prod", "min", "max", "any", "all")
_COLLECTORS = ("array", "asarray", "stack", "sum", "prod", "mean", "min", "max", "argmin", "argmax")
_LOUD = ("print", "warn", "debug", "info", "warning", "error")


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _method(owner: str, name: str, at: ast.AST, *arguments: Any) -> ast.Call:
    values = [x if isinstance(x, ast.expr) else ast.Constant(x) for x in arguments]
    return ast.copy_location(ast.Call(ast.Attribute(_name(owner), name, ast.Load()), values, []), at)


def _copied(tree: Any) -> Any:
    """Several times quicker than `copy.deepcopy`."""
    return pickle.loads(pickle.dumps(tree))


def _hook(name: str, at: ast.AST, *arguments: Any) -> ast.Call:
    return _method("__td__", name, at, *arguments)


def _lambda(body: ast.expr, *names: str) -> ast.Lambda:
    parameters = ast.arguments([], list(map(ast.arg, names)), None, [], [], None, [])
    return ast.copy_location(ast.Lambda(parameters, body), body)


def _for_item(target: ast.expr, body: ast.expr) -> ast.Lambda:
    """`lambda target: body`, for a target that may unpack."""
    once = ast.comprehension(target, ast.Tuple([_name("__td_item__")], ast.Load()), [], 0)
    first = ast.Subscript(ast.ListComp(body, [once]), ast.Constant(0), ast.Load())
    return _lambda(ast.copy_location(first, body), "__td_item__")


def _last_name(node: ast.expr) -> str | None:
    """The `c` of `c` or `a.b.c`, which are safe to evaluate twice."""
    if isinstance(node, ast.Attribute):
        return _last_name(node.value) and node.attr
    return node.id if isinstance(node, ast.Name) else None


def _is_plain_list(node: ast.expr) -> bool:
    return isinstance(node, ast.ListComp) and len(node.generators) == 1 and not node.generators[0].ifs


def _can_defer(*nodes: ast.AST) -> bool:
    """Whether the expressions mean the same inside a lambda."""
    return not any(isinstance(inner, ast.NamedExpr | ast.Yield | ast.YieldFrom) for inner in own_nodes(nodes))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.merged: set[str] = set()  # Names that a branch or loop may leave unsure or untypable.
        self.outside: set[str] = set()  # Names declared `global`, or `nonlocal` beyond the function.
        self.live: dict[ast.AST, set[str]] = {}
        self.stops: dict[ast.AST, list[str]] = {}
        self.lines: list[tuple[str, int]] = []  # Each binding of a name in the function, with its line.
        self.always_live: set[str] = set()
        self.loud = False  # Whether this expression makes a message, for which sizes are not worth pinning.

    # Functions

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns, node.decorator_list = None, [_hook("call", x, self.visit(x)) for x in node.decorator_list]
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        node.args = self.visit(node.args)
        own = list(own_nodes(node.body))
        declared = {name for x in own if isinstance(x, ast.Global | ast.Nonlocal) for name in x.names}
        outer = self.outside, self.lines, self.always_live
        self.outside = {name for x in own if isinstance(x, ast.Global) for name in x.names}
        self.outside |= declared & set(self.code.co_freevars)
        if not any(isinstance(x, ast.Yield | ast.YieldFrom) for x in own):
            jumps = Jumps()
            node.body = jumps.function(node)
            mark_growing(node, self.code.co_filename)
            self.stops |= jumps.stops
            self.live |= liveness(node.body, jumps.stops)
        self.lines = [(x.arg, node.lineno) for x in ast.walk(node.args) if isinstance(x, ast.arg)]
        self.lines += assignments(node.body)
        self.always_live = always_live(node.body)
        for statement in self.live.keys() & own_nodes(node.body):
            self.merged |= self.live[statement] & bound([statement])
        # An annotation makes a name local without binding it, which the closures' `nonlocal` needs.
        names = sorted({name for name, _ in self.lines} - declared)
        nonlocals = [parsed(f"nonlocal {name}", node) for name in sorted(declared - self.outside)]
        node.body = nonlocals + [parsed(f"{name}: 0", node) for name in names] + self._block(node.body)
        self.outside, self.lines, self.always_live = outer
        return node

    def _block(self, block: Statements) -> Statements:
        done: Statements = []
        for statement in block:
            refused = [] if inner_blocks(statement) else sorted(bound([statement]) & self.outside)
            if refused:
                result = ast.copy_location(ast.Expr(_hook("refuse_write", statement, f"`{refused[0]}`")), statement)
            else:
                result = self.visit(statement)
            done += result if isinstance(result, list) else [result]
        return done or [ast.Pass()]

    def _visit_compound(self, node: ast.stmt) -> Any:
        blocks = inner_blocks(node)
        bodies = [list(block) for block in blocks]
        for block in blocks:
            block.clear()
        self.generic_visit(node)
        for block, body in zip(blocks, bodies):
            block += self._block(body)
        return node

    visit_With = visit_Match = _visit_compound

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> Statements:
        return []

    visit_Nonlocal = visit_Global

    def visit_ClassDef(self, node: ast.stmt) -> ast.AST:
        problem = "A class or coroutine is defined inside compiled code. Define it outside."
        return ast.copy_location(ast.Expr(_hook("refuse", node, problem)), node)

    visit_AsyncFunctionDef = visit_ClassDef

    # Statements

    def _closure(self, role: str, parameters: str, names: list[str], body: Statements, at: ast.AST) -> ast.stmt:
        function = parsed(f"def __td_{role}__({parameters}): pass", at)
        function.body = [parsed(f"nonlocal {', '.join(names)}", at), *body] if names else body
        return function

    def _variables(self, node: ast.stmt, *arms: list[Any]) -> tuple[list[str], tuple[Any, ...]]:
        """The assigned names, and their rows of `state.Variables`."""
        names = sorted(bound(arms[0] + arms[1]) - self.outside)
        earlier = {name: line for name, line in sorted(self.lines, key=lambda pair: pair[1]) if line < node.lineno}
        first, second = (dict.fromkeys(names, node.lineno) | earlier | dict(assignments(arm)) for arm in arms)
        live, always = self.live[node], self.always_live
        return names, tuple((self._mangled(x), x in live, x in always, first[x], second[x]) for x in names)

    def _mangled(self, name: str) -> str:
        owner = class_name(self.code).lstrip("_")
        return f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name

    def visit_If(self, node: ast.If) -> Any:
        if node not in self.live:
            return self._visit_compound(node)
        names, variables = self._variables(node, node.body, node.orelse)
        then = self._closure("then", "", names, self._block(node.body), node)
        otherwise = self._closure("else", "", names, self._block(node.orelse), node)
        call = _hook("branch", node.test, self._test(node.test), _name("__td_then__"), _name("__td_else__"), variables)
        return [then, otherwise, ast.copy_location(ast.Expr(call), node)]

    def visit_For(self, node: ast.For) -> Any:
        if node not in self.live:
            return self._visit_compound(node)
        names, variables = self._variables(node, [], [node.target, *node.body])
        take = ast.copy_location(ast.Assign([node.target], _name("__td_item__")), node.target)
        body = self._closure("body", "__td_item__", names, self._block([take, *node.body]), node)
        arguments = (self._iterable(node.iter), _name("__td_body__"), variables, tuple(self.stops[node]))
        return [body, ast.copy_location(ast.Expr(_hook("for_loop", node.iter, *arguments)), node)]

    def visit_While(self, node: ast.While) -> Any:
        if node not in self.live:
            return self._visit_compound(node)
        names, variables = self._variables(node, [], [node.test, *node.body])
        test = self._closure("test", "", names, [ast.copy_location(ast.Return(self._test(node.test)), node.test)], node)
        body = self._closure("body", "", names, self._block(node.body), node)
        closures = (_name(f"__td_{role}__") for role in ("test", "body"))
        call = _hook("while_loop", node.test, *closures, variables, tuple(self.stops[node]))
        return [test, body, ast.copy_location(ast.Expr(call), node)]

    def _iterable(self, node: ast.expr) -> ast.expr:
        """In a `for` header these cannot be reused, so they may become sequences with a symbolic length."""
        if not (isinstance(node, ast.Call) and _last_name(node.func) in _SEQUENCES):
            return self.visit(node)
        function = _hook("sequence", node, self.visit(node.func))
        keywords = [self.visit(keyword) for keyword in node.keywords]
        visit = self.visit if _last_name(node.func) == "reversed" else self._iterable  # An iterator has no reverse.
        return ast.copy_location(ast.Call(function, list(map(visit, node.args)), keywords), node)

    def visit_Try(self, node: ast.Try) -> ast.AST:
        self._visit_compound(node)
        node.body = [ast.copy_location(ast.With([ast.withitem(_hook("trying", node))], node.body), node)]
        for handler in node.handlers:
            handler.body.insert(0, ast.copy_location(ast.Expr(_hook("caught", handler)), handler))
        return node

    visit_TryStar = visit_Try  # type: ignore[assignment]

    def visit_Assert(self, node: ast.Assert) -> Any:
        failure = parsed("raise AssertionError()", node)
        failure.exc.args = [node.msg] if node.msg else []
        test = ast.copy_location(ast.UnaryOp(ast.Not(), node.test), node)
        check = ast.copy_location(ast.If(test, [failure], []), node)
        self.live[check] = set()
        return self.visit(check) if __debug__ else []

    def _visit_message(self, node: ast.AST) -> ast.AST:
        outer, self.loud = self.loud, True
        self.generic_visit(node)
        self.loud = outer
        return node

    visit_Raise = _visit_message

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node)) if node.value else []

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not (isinstance(node.target, ast.Name) and node.target.id in self.merged):
            return self.generic_visit(node)
        # The target is read without passing through `visit_Name`.
        return [self.visit(parsed(f"{node.target.id} = {node.target.id}", node)), self.generic_visit(node)]

    # Expressions

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return _hook("read", node, node) if node.id in self.merged and isinstance(node.ctx, ast.Load) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name, first = _last_name(node.func), node.args[0] if node.args else None
        if not (isinstance(first, ast.GeneratorExp | ast.ListComp) and _can_defer(node)):
            return self._call(node)
        original = _copied(node) if name in _FOLDS and len(node.args) <= 2 and not node.keywords else None
        is_collected = name in _COLLECTORS and _is_plain_list(first)
        call = self._collecting(node) if is_collected else self._call(node)
        if original is None:
            return call
        test = _hook("is_fold", node, self.visit(_copied(original.func)), len(original.args))
        return ast.copy_location(ast.IfExp(test, self._folding(original), call), node)

    def _folding(self, node: Any) -> ast.expr:
        """`sum(x for x in items if test)` and its like, as calls of a `comprehensions.Fold`."""
        comprehension, *start = node.args
        step: ast.expr = _method("__td_fold__", "take", comprehension.elt, self.visit(comprehension.elt))
        for clause in reversed(comprehension.generators):
            for test in reversed(clause.ifs):
                step = _method("__td_fold__", "when", test, self._test(test), _lambda(step))
            step = _method("__td_fold__", "each", node, self._iterable(clause.iter), _for_item(clause.target, step))
        is_lazy = isinstance(comprehension, ast.GeneratorExp)
        run = _lambda(step, "__td_fold__")
        return _hook("fold", node, self.visit(node.func), run, is_lazy, *map(self.visit, start))

    def _collecting(self, node: ast.Call) -> ast.expr:
        """`np.array([x for x in items])` and its like, as calls of a `comprehensions.Collector`."""

        def listed(inner: Any) -> ast.expr:
            if not _is_plain_list(inner):
                return self.visit(inner)
            (clause,) = inner.generators
            make = _for_item(clause.target, listed(inner.elt))
            return _method("__td_list__", "listed", inner, self._iterable(clause.iter), make)

        first, *rest = node.args
        collector = _hook("Collector", node, self.visit(node.func), *map(self.visit, rest))
        collector.keywords = list(map(self.visit, node.keywords))
        finish = _lambda(_method("__td_list__", "finish", node, listed(first)), "__td_list__")
        return ast.copy_location(ast.Call(finish, [collector], []), node)

    def _call(self, node: ast.Call) -> ast.expr:
        name = getattr(node.func, "id", getattr(node.func, "attr", None))
        if isinstance(node.func, ast.Name) and name == "super" and not node.args and self.code.co_argcount:
            node.args = [_name("__class__"), _name(self.code.co_varnames[0])]
        visit = self._visit_message if name in _LOUD else self.generic_visit
        visit(node)
        node.func = _hook("call", node, node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        is_read = isinstance(node.ctx, ast.Load)
        return _hook("attribute", node, node.value, self._mangled(node.attr)) if is_read else node

    def visit_MatchValue(self, node: ast.pattern) -> ast.AST:
        return node  # A pattern's grammar has no room for a call.

    visit_MatchClass = visit_MatchMapping = visit_MatchValue

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        node.value = _hook("indexed", node, node.value, not isinstance(node.ctx, ast.Load))
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        fields = [x for x in node.values if isinstance(x, ast.FormattedValue)]
        for field in fields:
            fields += [x for x in getattr(field.format_spec, "values", []) if isinstance(x, ast.FormattedValue)]
        values, names = [self.visit(field.value) for field in fields], [f"_{k}" for k in range(len(fields))]
        for field, name in zip(fields, names):
            field.value = _name(name)
        return _hook("text", node, _lambda(node, *names), self.loud, *values)

    def _test(self, node: ast.expr) -> ast.expr:
        """The expression's truth, for which the operands of `and` and `or` need have no common type."""
        if isinstance(node, ast.BoolOp) and _can_defer(*node.values[1:]):
            return self._short_circuit(node, list(map(self._test, node.values)))
        return _hook("truth", node, self.visit(node))

    def _short_circuit(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        name = "both" if isinstance(node.op, ast.And) else "either"
        return functools.reduce(lambda later, value: _hook(name, node, value, _lambda(later)), reversed(values))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if not _can_defer(*node.values[1:]):
            return self.generic_visit(node)
        return self._short_circuit(node, list(map(self.visit, node.values)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return _hook("negate", node, self._test(node.operand))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not _can_defer(node.body, node.orelse):
            return self.generic_visit(node)
        then, otherwise = (_lambda(self.visit(arm)) for arm in (node.body, node.orelse))
        return _hook("choose", node, self._test(node.test), then, otherwise)

    def _chain(self, node: ast.Compare) -> ast.expr:
        """`a < b < c` as `(lambda a, b: a < b and b < c)(a, b)`, which evaluates `b` once."""
        left, middle = _name("__td_left__"), _name("__td_middle__")
        pair = [ast.Compare(left, node.ops[:1], [middle]), ast.Compare(middle, node.ops[1:], node.comparators[1:])]
        both = ast.copy_location(ast.BoolOp(ast.And(), [ast.copy_location(x, node) for x in pair]), node)
        function = _lambda(self.visit(both), left.id, middle.id)
        return ast.copy_location(ast.Call(function, [self.visit(node.left), self.visit(node.comparators[0])], []), node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1 and _can_defer(node):
            return self._chain(node)
        self.generic_visit(node)
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.Is | ast.IsNot):
            return _hook("identical", node, node.left, node.comparators[0], isinstance(node.ops[0], ast.Is))
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.In | ast.NotIn):
            return _hook("contains", node, node.left, node.comparators[0], isinstance(node.ops[0], ast.In))
        return node


_REWRITTEN: dict[tuple[CodeType, str], CodeType | None] = {}


def rewritten(function: FunctionType) -> CodeType | None:
    """The function's code with hooks, or None if it has no source."""
    code = function.__code__
    key = code, code.co_filename
    if _REWRITTEN.get(key) is None:
        if len(_REWRITTEN) > 1000:
            _REWRITTEN.clear()
        tree = _copied(definition(function))
        if tree is None:
            return None
        tree.args.defaults, tree.args.kw_defaults = [], [None] * len(tree.args.kwonlyargs)
        if isinstance(tree, ast.FunctionDef):
            tree.decorator_list, tree.type_params = [], []  # type: ignore[attr-defined]
        hooked = ast.fix_missing_locations(_Rewriter(code).visit(tree))
        _REWRITTEN[key] = compile_definition(hooked, code, (), []).replace(co_qualname=code.co_qualname)
    return _REWRITTEN[key]


def check_traceable_as_is(code: CodeType) -> None:
    """Without source there are no hooks, so refuse the instructions whose meaning depends on them."""
    for inner in nested_code(code):
        items = list(dis.get_instructions(inner))
        for before, item, after in zip(items, items[1:], items[2:]):
            writes = item.opname in ("STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_BUILD_CLASS")
            writes |= item.opname in ("STORE_DEREF", "DELETE_DEREF") and item.argval in code.co_freevars
            catches = item.opname == "PUSH_EXC_INFO" and after.opname != "WITH_EXCEPT_START"
            if writes or catches or (item.opname == "IS_OP" and (before.opname, before.argval) != ("LOAD_CONST", None)):
                raise TraceError(
                    f"The source of `{code.co_name}` is not available, and without it `try`, `is`, `class` and "
                    "writes to globals cannot be compiled. Define the function in a file or a notebook cell."
                )
