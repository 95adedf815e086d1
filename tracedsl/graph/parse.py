"""Reads what `text` prints, and compares graphs. Both are tools for tests: the text is not a storage format.

The parser checks syntax and names. It does not check that types agree or that a node's operands make sense.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import re
import types
import typing
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import nodes
from .nodes import AXES, NO_VALUE, Block, Graph, Input, Node, SourceLine
from .sizes import Size, Symbol, Term
from .text import INDENT, fields_of, implied_name, kind_name, symbols_of
from .types import DTYPES, NAMES, ArrayType, part_dtype

_KINDS = {kind_name(kind): kind for kind in vars(nodes).values() if isinstance(kind, type) and issubclass(kind, Node)}
_DTYPES = {name: dtype for dtype, name in NAMES.items()}
_SYMBOL_FIELDS = {"low": Size | None, "high": Size | None, "name": str, "label": str}


def parse_graph(text: str, objects: Mapping[str, Any] | None = None) -> Graph:
    """The graph that `text` shows, or a ValueError that names the line. `objects` holds what is shown by name."""
    parser = _Parser(text, objects or {})
    try:
        return parser.graph()
    except (RecursionError, MemoryError):  # Python's parser reports its own depth limit as a MemoryError.
        problem = "nested too deeply"
    except SyntaxError as error:
        problem = error.msg
    except (ValueError, OverflowError) as error:
        problem = str(error)
    number, line = parser.current
    raise ValueError(f"bad graph, line {number}: {problem}\n  {line.strip()[:200]!r}")


def _expected(what: str, found: ast.AST) -> ValueError:
    return ValueError(f"expected {what}, found {ast.unparse(found)[:60]!r}")


def _look_up(table: Mapping[str, Any], tree: ast.AST, what: str) -> Any:
    if not isinstance(tree, ast.Name) or tree.id not in table:
        raise _expected(what, tree)
    return table[tree.id]


def _statement(code: str) -> ast.stmt:
    with warnings.catch_warnings(action="ignore"):
        statements = ast.parse(code).body
    if len(statements) != 1:
        raise ValueError("expected one statement")
    return statements[0]


def _items(tree: ast.expr | None) -> list[ast.expr]:
    return [] if tree is None else tree.elts if isinstance(tree, ast.Tuple) else [tree]


def _number(tree: ast.expr) -> Any:
    match tree:
        case ast.Constant(int() | float() as value):
            return value
        case ast.Name("inf" | "nan" as name):
            return float(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -_number(operand)
    raise _expected("a number", tree)


def _elements(tree: ast.expr, dtype: np.dtype) -> np.ndarray:
    match tree, dtype.kind:
        case ast.List(items), _:
            return np.array([_elements(item, dtype) for item in items], dtype)
        case ast.Call(ast.Name("complex"), [real, imag], []), "c":
            part = part_dtype(dtype)
            return np.stack([_elements(real, part), _elements(imag, part)]).view(dtype).reshape(())
        case ast.Call(ast.Name("nan"), [ast.Constant(int() as bits)], []), "f":
            return np.array(bits, f"u{dtype.itemsize}").view(dtype)
    number = _number(tree)
    if dtype.kind in "biu" and type(number) is not (bool if dtype.kind == "b" else int):
        raise _expected(f"a value of {NAMES[dtype]}", tree)
    with np.errstate(all="ignore"):
        return np.array(number, dtype)


class _Parser:
    def __init__(self, text: str, objects: Mapping[str, Any]) -> None:
        lines = [(number, line.rstrip()) for number, line in enumerate(text.split("\n"), 1)]
        self.pending = [(number, line) for number, line in reversed(lines) if line.lstrip()[:1] not in ("", "#")]
        self.current = (1, "")
        self.objects = objects
        self.symbols = {axis.name: axis for axis in AXES}
        self.nodes: dict[str, Node] = {}

    def peek(self, indent: str) -> str:
        """The next line, if it has exactly this indentation, and otherwise nothing."""
        line = self.pending[-1][1] if self.pending else ""
        return line.lstrip() if line == indent + line.lstrip() else ""

    def take(self, indent: str, what: str) -> str:
        code = self.peek(indent)
        if self.pending:
            self.current = self.pending.pop()
        if not code:
            raise ValueError(f"expected {what}, indented by {len(indent)} spaces")
        return code

    def graph(self) -> Graph:
        self.declare_symbols()
        header = re.fullmatch(r"def graph\((.*)\):", self.take("", "'def graph(...):'"))
        if not header:
            raise ValueError("expected 'def graph(...):'")
        inputs = []
        for name in header[1].split(",") if header[1] else ():
            inputs.append(self.input(INDENT))
            if self.nodes.get(name.strip()) is not inputs[-1]:
                raise ValueError(f"expected the input {name.strip()[:60]!r}")
        body = self.block(INDENT, "return")
        if self.pending:
            self.current = self.pending[-1]
            raise ValueError("expected nothing after 'return'")
        return Graph(tuple(inputs), body)

    def declare_symbols(self) -> None:
        declared = []
        while self.pending and not self.peek("").startswith("def "):
            match _statement(self.take("", "a symbol or 'def graph(...):'")):
                case ast.Assign([ast.Name(name)], ast.Call(ast.Name("symbol"), [], keywords)):
                    if name in self.symbols:
                        raise ValueError(f"the symbol {name} is declared twice")
                    self.symbols[name] = Symbol(implied_name(name))
                    declared.append((self.current, self.symbols[name], keywords))
                case other:
                    raise _expected("'name = symbol(...)' or 'def graph(...):'", other)
        # A bound may name a symbol that was created later.
        for self.current, symbol, keywords in declared:  # noqa: B020
            given = self.keywords(keywords, _SYMBOL_FIELDS)
            for key, value in ({"label": given.get("name", symbol.name)} | given).items():
                setattr(symbol, key, value)

    def block(self, indent: str, verb: str) -> Block:
        block = Block()
        while self.peek(indent).split(" ")[0] != verb:
            block.nodes.append(self.node(indent, f"a node or '{verb}'"))
        match _statement(self.take(indent, verb)):
            case ast.Return(value) | ast.Expr(ast.Yield(value)):
                block.yields = tuple(self.value(item, Node) for item in _items(value))
            case other:
                raise _expected(f"names after '{verb}'", other)
        return block

    def input(self, indent: str) -> Input:
        node = self.node(indent, "an input")
        if not isinstance(node, Input):
            raise ValueError("expected an input")
        return node

    def node(self, indent: str, what: str) -> Node:
        # Python has no empty subscript, so rank 0 is read as `f32[()]`.
        code = re.sub(r"^([^\s:(]+: \w+)\[\]", r"\1[()]", self.take(indent, what))
        match statement := _statement(code):
            case ast.AnnAssign(ast.Name(identifier), annotation, ast.Call() as call):
                type_ = self.value(annotation, ArrayType)
            case ast.Expr(ast.Call() as call):
                identifier, type_ = "", NO_VALUE
            case _:
                raise _expected("'name: type = kind(...)'", statement)
        kind = _look_up(_KINDS, call.func, "a kind of node")
        fields = fields_of(kind)
        given = self.keywords(call.keywords, {field.name: field.hint for field in fields.inline})
        for field in fields.inline:
            if field.name == "name":
                given.setdefault("name", implied_name(identifier))
            if field.name not in given and field.default is dataclasses.MISSING:
                raise ValueError(f"{kind_name(kind)} needs {field.name}=")
        comment = re.fullmatch(r"\s*# (.*):(-?[0-9]{1,18})", code.encode()[statement.end_col_offset :].decode())
        origin = SourceLine(comment[1], int(comment[2]), "") if comment else None
        operands = tuple(self.value(operand, Node) for operand in call.args)
        node = kind(type_, operands, origin=origin, **given, **dict.fromkeys(fields.results + fields.blocks, ()))
        if identifier and self.nodes.setdefault(identifier, node) is not node:
            raise ValueError(f"{identifier} is defined twice")
        self.sections(node, indent + INDENT)
        return node

    def sections(self, node: Node, indent: str) -> None:
        fields = fields_of(type(node))
        for name in fields.results:
            results = []
            if self.peek(indent) == f"{name}:":
                self.take(indent, name)
                while self.peek(indent + INDENT):
                    results.append(self.input(indent + INDENT))
            setattr(node, name, tuple(results))
        for name in fields.blocks:
            blocks: list[Block] = []
            while self.peek(indent) == f"{name}[{len(blocks)}]:":
                self.take(indent, name)
                blocks.append(self.block(indent + INDENT, "yield"))
            setattr(node, name, tuple(blocks))

    def keywords(self, keywords: list[ast.keyword], hints: Mapping[str, Any]) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for keyword in keywords:
            if keyword.arg is None or keyword.arg not in hints or keyword.arg in given:
                raise _expected(f"each of these fields at most once: ({', '.join(hints)})", keyword)
            given[keyword.arg] = self.value(keyword.value, hints[keyword.arg])
        return given

    def value(self, tree: ast.expr, hint: Any) -> Any:
        """What `tree` spells, for a field that is annotated with `hint`."""
        form, options = typing.get_origin(hint) or hint, typing.get_args(hint)
        if form in (types.UnionType, typing.Union):
            for option in options[:0:-1]:
                with contextlib.suppress(ValueError):
                    return self.value(tree, option)
            return self.value(tree, options[0])
        if form is tuple:
            if not isinstance(tree, ast.Tuple) or (... not in options and len(options) != len(tree.elts)):
                raise _expected("a tuple", tree)
            hints = options[:1] * len(tree.elts) if ... in options else options
            return tuple(map(self.value, tree.elts, hints))
        if form in (str, bool, int, float, types.NoneType):
            value = tree.value if isinstance(tree, ast.Constant) else _number(tree) if form in (int, float) else tree
            if type(value) is not form:
                raise _expected(f"a value of type {form.__name__}", tree)
            return value
        if form is Size:
            return self.size(tree)
        if form is Symbol:
            return _look_up(self.symbols, tree, "a declared symbol")
        if form is np.dtype:
            return _look_up(_DTYPES, tree, "a dtype")
        if form is ArrayType:
            if not isinstance(tree, ast.Subscript):
                raise _expected("a type such as f32[n]", tree)
            return ArrayType(self.value(tree.value, np.dtype), tuple(map(self.size, _items(tree.slice))))
        if form in _KINDS.values():
            return _look_up(self.nodes, tree, "a node defined above")
        if form is np.ndarray and isinstance(tree, ast.Call) and len(tree.args) == 1:
            array = _elements(tree.args[0], _look_up(DTYPES, tree.func, "a dtype"))
            return array.reshape(self.keywords(tree.keywords, {"shape": tuple[int, ...]}).get("shape", array.shape))
        return _look_up(self.objects, tree, "a name in the table of objects")

    def size(self, tree: ast.expr) -> Size:
        """Builds atoms as written: simplifying would use bounds that were unknown when the size was made."""
        match tree:
            case ast.Constant(value) if type(value) is int:
                return Size.of(value)
            case ast.Name():
                return self.value(tree, Symbol).size
            case ast.UnaryOp(ast.USub(), operand):
                return -self.size(operand)
            case ast.BinOp(left, ast.Add(), right):
                return self.size(left) + self.size(right)
            case ast.BinOp(left, ast.Sub(), right):
                return self.size(left) - self.size(right)
            case ast.BinOp(left, ast.Mult(), right):
                a, b = self.size(left), self.size(right)
                if len(a.terms) > 1 and len(b.terms) > 1:  # Expanding these could take exponential time.
                    raise _expected("a sum of products", tree)
                return a * b
            case ast.BinOp(left, ast.FloorDiv(), right):
                kind, operands = "//", [self.size(left), self.size(right)]
            case ast.Call(ast.Name("pos" | "neg" as kind), [operand], []):
                operands = [self.size(operand)]
            case _:
                raise _expected("a size", tree)
        if all(size.value is not None for size in operands):
            raise _expected("a size in normal form", tree)
        return Size({(Term(kind, *operands),): 1})


def same_graph(a: Graph, b: Graph) -> bool:
    """Whether the graphs agree in all but origins. Symbols pair up in order of creation; constants agree in bits."""
    ours, theirs = symbols_of(a), symbols_of(b)
    ranks = [{symbol: rank for rank, symbol in enumerate((*AXES, *symbols))} for symbols in (ours, theirs)]
    twins: dict[Node, Node] = {}
    paired: set[Node] = set()

    def outline(size: Size, rank: Mapping[Symbol, int]) -> frozenset[Any]:
        def atom_outline(atom: Symbol | Term) -> Any:
            return rank[atom] if isinstance(atom, Symbol) else (atom.kind, *(outline(s, rank) for s in atom.operands))

        return frozenset((tuple(map(atom_outline, monomial)), c) for monomial, c in size.terms.items())

    def same(x: Any, y: Any) -> bool:
        if isinstance(x, np.ndarray | np.generic) and isinstance(y, np.ndarray | np.generic):
            return (x.dtype, x.shape) == (y.dtype, y.shape) and x.tobytes() == y.tobytes()
        if type(x) is not type(y) and not isinstance(x, np.dtype):
            return False
        match x:
            case Node() if x in twins or y in paired:
                return twins.get(x) is y
            case Node() | Block() | Graph() | ArrayType():
                if isinstance(x, Node):
                    twins[x] = y
                    paired.add(y)
                names = (field.name for field in dataclasses.fields(x) if field.name != "origin")
                return all(same(getattr(x, name), getattr(y, name)) for name in names)
            case Symbol():
                return ranks[0][x] == ranks[1][y]
            case Size():
                return outline(x, ranks[0]) == outline(y, ranks[1])
            case tuple() | list():
                return len(x) == len(y) and all(map(same, x, y))
        return x is y or bool(x == y)

    def attributes(symbols: list[Symbol]) -> list[Any]:
        return [getattr(symbol, key) for symbol in symbols for key in _SYMBOL_FIELDS]

    return same(attributes(ours), attributes(theirs)) and same(a, b)
