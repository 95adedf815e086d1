"""A graph as text: its symbols in order of creation, then a line for each node.

    n = symbol(label='x.shape[0]')
    def graph(x):
        x: u32[n] = input()
        v0: u32[] = constant(value=u32(9))  # model.py:12
        v1: u32[n] = map(x, v0, op='floor_divide')  # model.py:12
        return v1

Operands come first, then each dataclass field that differs from its default. The fields that hold a node's own
results and blocks are indented sections below it. Nodes, symbols and objects are three separate namespaces.
"""

from __future__ import annotations

import dataclasses
import functools
import keyword
import re
import typing
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .nodes import AXES, NO_VALUE, Block, Callee, Graph, Input, Node
from .sizes import Size, Symbol
from .types import DTYPES, NAMES, ArrayType

MAX_PRINTED_ELEMENTS = 32
INDENT = "    "


class Field(NamedTuple):
    name: str
    hint: Any
    default: Any  # dataclasses.MISSING if there is none.


class Fields(NamedTuple):
    """A node class's own fields, by where they print."""

    inline: tuple[Field, ...]
    results: tuple[str, ...]
    blocks: tuple[str, ...]


def _sort_fields(kind: Any) -> Fields:
    hints = typing.get_type_hints(kind)
    own = dataclasses.fields(kind)[len(dataclasses.fields(Node)) :]
    results = tuple(field.name for field in own if hints[field.name] == tuple[Input, ...])
    blocks = tuple(field.name for field in own if hints[field.name] == tuple[Block, ...])
    inline = (Field(field.name, hints[field.name], field.default) for field in own)
    return Fields(tuple(field for field in inline if field.name not in results + blocks), results, blocks)


fields_of: Callable[[type], Fields] = functools.cache(_sort_fields)


def kind_name(kind: type) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", kind.__name__).lower()


def implied_name(identifier: str) -> str:
    """The `name` of a node or symbol whose line gives none."""
    return "" if re.fullmatch(r"v[0-9]+", identifier) else identifier


def _defined(nodes: Iterable[Node]) -> Iterator[Node | Block]:
    for node in nodes:
        yield node
        fields = fields_of(type(node))
        for name in fields.results:
            yield from _defined(getattr(node, name))
        for block in (block for name in fields.blocks for block in getattr(node, name)):
            yield block
            yield from _defined(block.nodes)


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _flattened(item)
    elif isinstance(value, ArrayType):
        yield from value.shape
    else:
        yield value


def _mentioned(graph: Graph) -> Iterator[Any]:
    """Every value that a line of the graph refers to."""
    for part in (graph.body, *_defined((*graph.inputs, *graph.body.nodes))):
        if isinstance(part, Block):
            yield from part.yields
        else:
            inline = [getattr(part, field.name) for field in fields_of(part.__class__).inline]
            yield from _flattened((part.type, part.operands, inline))


def symbols_of(graph: Graph) -> list[Symbol]:
    """Every symbol but `AXES`, those in bounds too, in order of creation: a size's normal form depends on it."""
    found: set[Symbol] = set()
    pending = list(_mentioned(graph))
    while pending:
        value = pending.pop()
        if isinstance(value, Size):
            pending += value.symbols
        elif isinstance(value, Symbol) and value not in found:
            found.add(value)
            pending += (value.low, value.high)
    return sorted(found.difference(AXES), key=lambda symbol: symbol.key)


class _Namespace:
    """Hands out distinct Python identifiers that resemble the names asked for."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.taken = {*reserved, *keyword.kwlist}
        self.counts: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        # Python reads identifiers in this normal form.
        stem = unicodedata.normalize("NFKC", wanted)
        if not stem.isidentifier():
            stem = re.sub(r"[^A-Za-z0-9_]+", "_", stem).strip("_")
            stem = stem if stem.isidentifier() else stem and f"v_{stem}"
        while True:
            count = self.counts[stem] = self.counts.get(stem, -1) + 1
            name = f"v{count}" if not stem else f"{stem}_{count}" if count else stem
            if name not in self.taken:
                self.taken.add(name)
                return name


def _float_text(value: Any) -> str:
    if np.isnan(value):
        bits = value.view(f"u{value.itemsize}")
        return "nan" if bits == np.array(np.nan, value.dtype).view(bits.dtype) else f"nan({int(bits):#x})"
    shortest = float(np.format_float_scientific(value[()], unique=True))
    # The parser rounds twice, first to f64, and for a few f32 values that lands on a neighbour.
    return repr(shortest if value.dtype.type(shortest) == value else float(value))


def _elements_text(array: np.ndarray) -> str:
    if array.ndim:
        return f"[{', '.join(_elements_text(array[i, ...]) for i in range(len(array)))}]"
    if array.dtype.kind == "c":
        return f"complex({_float_text(array.real)}, {_float_text(array.imag)})"
    return _float_text(array) if array.dtype.kind == "f" else repr(array.item())


class _Printer:
    def __init__(self, graph: Graph) -> None:
        self.lines: list[str] = []
        self.objects: dict[str, Any] = {}
        self.used = {value for value in _mentioned(graph) if isinstance(value, Node)}
        self.symbols = {axis: axis.name for axis in AXES}
        self.nodes: dict[Node, str] = {}
        self.object_names: dict[int, str] = {}
        self.node_space, self.object_space = _Namespace(), _Namespace([*NAMES.values(), "inf", "nan"])
        symbols, symbol_space = symbols_of(graph), _Namespace(self.symbols.values())
        self.symbols |= {symbol: symbol_space.fresh(symbol.name) for symbol in symbols}
        for symbol in symbols:
            self.declare(symbol)
        self.lines.append(f"def graph({', '.join(map(self.value, graph.inputs))}):")
        self.block(Block([*graph.inputs, *graph.body.nodes], graph.body.yields), INDENT, "return")

    def declare(self, symbol: Symbol) -> None:
        identifier = self.symbols[symbol]
        defaults = {"low": 0, "high": None, "name": implied_name(identifier), "label": symbol.name}
        given = {key: value for key, default in defaults.items() if (value := getattr(symbol, key)) != default}
        self.lines.append(f"{identifier} = symbol({', '.join(f'{key}={self.value(given[key])}' for key in given)})")

    def block(self, block: Block, indent: str, verb: str) -> None:
        for node in block.nodes:
            self.node(node, indent)
        self.lines.append(f"{indent}{verb} {', '.join(map(self.value, block.yields))}".rstrip())

    def node(self, node: Node, indent: str) -> None:
        fields = fields_of(type(node))
        bare = node.type is NO_VALUE and node not in self.used and not isinstance(node, Input)
        identifier = "" if bare else self.value(node)
        parts = [self.value(operand) for operand in node.operands]
        for field in fields.inline:
            text = self.value(getattr(node, field.name))
            default = implied_name(identifier) if field.name == "name" else field.default
            if default is dataclasses.MISSING or text != repr(default):
                parts.append(f"{field.name}={text}")
        line = f"{kind_name(type(node))}({', '.join(parts)})"
        line = line if bare else f"{identifier}: {self.value(node.type)} = {line}"
        if node.origin:
            filename = re.split(r"[/\\]", node.origin.filename)[-1]
            line += f"  # {''.join(c if c.isprintable() else '?' for c in filename).strip()}:{node.origin.line}"
        self.lines.append(indent + line)
        # Results come first, because a loop's block reads them.
        for name in fields.results:
            if results := getattr(node, name):
                self.lines.append(f"{indent}{INDENT}{name}:")
                for result in results:
                    self.node(result, indent + 2 * INDENT)
        for name in fields.blocks:
            for position, block in enumerate(getattr(node, name)):
                self.lines.append(f"{indent}{INDENT}{name}[{position}]:")
                self.block(block, indent + 2 * INDENT, "yield")

    def value(self, value: Any) -> str:
        match value:
            case Node():
                if value not in self.nodes:
                    self.nodes[value] = self.node_space.fresh(getattr(value, "name", ""))
                return self.nodes[value]
            case Symbol():
                return self.symbols[value]
            case Size():
                return value.text(self.symbols.__getitem__)
            case ArrayType():
                return f"{NAMES[value.dtype]}[{', '.join(map(self.value, value.shape))}]"
            case np.dtype() if value in NAMES:
                return NAMES[value]
            case np.ndarray() | np.generic() if value.dtype in DTYPES.values() and value.size <= MAX_PRINTED_ELEMENTS:
                elements = _elements_text(np.asarray(value)) if value.size else f"[], shape={value.shape}"
                return f"{NAMES[value.dtype]}({elements})"
            case tuple():
                return f"({', '.join(map(self.value, value))}{',' * (len(value) == 1)})"
            case None | bool() | int() | float() | str():
                return repr(value)
        return self.object(value)

    def object(self, value: Any) -> str:
        if id(value) not in self.object_names:
            named = value.func if isinstance(value, functools.partial) else value
            wanted = value.name if isinstance(value, Callee) else getattr(named, "__name__", type(named).__name__)
            wanted = "array" if isinstance(value, np.ndarray) else wanted
            name = self.object_space.fresh("function" if wanted == "<lambda>" else str(wanted))
            self.object_names[id(value)] = name
            self.objects[name] = value
        return self.object_names[id(value)]


def format_graph_and_objects(graph: Graph) -> tuple[str, dict[str, Any]]:
    """The text, and the functions and large arrays that it shows by name. `parse_graph` takes the two back."""
    printer = _Printer(graph)
    return "\n".join(printer.lines), printer.objects


def format_graph(graph: Graph) -> str:
    """The graph in the user's names, as the same text on every run."""
    return format_graph_and_objects(graph)[0]
