"""Every graph prints as text that parses back to the same graph, and any other text is a ValueError."""

import dataclasses
import functools
import typing
from collections.abc import Callable
from contextvars import Context

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracedsl.graph import nodes
from tracedsl.graph.nodes import (
    AXES,
    NO_VALUE,
    Block,
    Callee,
    Constant,
    Graph,
    Index,
    Input,
    Loop,
    Map,
    Node,
    SourceLine,
)
from tracedsl.graph.parse import parse_graph, same_graph
from tracedsl.graph.sizes import Size, Symbol, neg, pos
from tracedsl.graph.text import format_graph, format_graph_and_objects
from tracedsl.graph.types import BOOL, DTYPES, I64, NAMES, ArrayType

KINDS = [kind for kind in vars(nodes).values() if isinstance(kind, type) and Node in kind.__mro__[1:]]
AWKWARD = ["", "x", "x_1", "v0", "v1", "_0", "if", "pos", "input", "params['w']", "self.layers[0].w", "a # b:1", "ﬁ"]
WORDS = st.sampled_from(AWKWARD) | st.text(st.characters(), max_size=4)
FUNCTIONS = [np.sort, np.add, lambda: 0, lambda: 1, functools.partial(np.sort, axis=0), [].append]


class Maker:
    """Fills a node's fields from their annotations, so that new kinds and fields are covered as they appear."""

    def __init__(self, random, words):
        self.random, self.words, self.defined = random, words, []
        self.symbols = [Symbol(self.make(str), random.choice([0, 0, 1, None]), label=self.make(str)) for _ in range(4)]

    def several(self, hint):
        return tuple(self.make(hint) for _ in range(self.random.randrange(3)))

    def size(self, depth=2):
        if depth == 0 or self.random.random() < 0.3:
            return self.random.choice([Size.of(self.random.randint(-3, 9)), AXES[1].size, self.make(Symbol).size])
        a, b = self.size(depth - 1), self.size(depth - 1)
        return self.random.choice([a + b, a - b, a * b, a // b, a % b, pos(a - b), neg(a - b)])

    def array(self):
        dtype = self.random.choice(list(DTYPES.values()))
        shape = self.random.choice([(), (), (1,), (2, 3), (0,), (3, 0, 2), (50,)])
        bits = np.frombuffer(self.random.randbytes(50 * dtype.itemsize), np.uint8)
        return (bits > 127 if dtype == BOOL else bits.view(dtype))[: int(np.prod(shape))].reshape(shape)

    def node(self, kind):
        hints = typing.get_type_hints(kind)
        # Results are made before blocks, which may read them.
        names = sorted((f.name for f in dataclasses.fields(kind)), key=lambda name: hints[name] == tuple[Block, ...])
        node = kind(**{name: self.make(hints[name]) for name in names})
        self.defined.append(node)
        return node

    def make(self, hint):
        random, options = self.random, typing.get_args(hint)
        if typing.get_origin(hint) is tuple:
            return self.several(options[0]) if options[0] is not Node or self.defined else ()
        if type(None) in options:
            return random.choice([None, self.make(options[0])])
        makers = {
            str: lambda: random.choice(self.words),
            int: lambda: random.randint(-2, 5),
            bool: lambda: random.random() < 0.5,
            Size: self.size,
            Symbol: lambda: random.choice(self.symbols),
            ArrayType: lambda: random.choice([NO_VALUE, ArrayType(random.choice(list(NAMES)), self.several(Size))]),
            np.dtype: lambda: random.choice(list(NAMES)),
            np.ndarray: self.array,
            Callable: lambda: random.choice(FUNCTIONS),
            Callee: lambda: Callee(self.make(str), random.choice(FUNCTIONS), Context, tuple, None, ()),
            SourceLine: lambda: SourceLine(f"/home/{self.make(str)}", random.randrange(99), "f"),
            Node: lambda: random.choice(self.defined),
            Input: lambda: self.node(Input),
            Block: lambda: self.block(random.choices(KINDS, k=random.randrange(3))),
        }
        return makers[typing.get_origin(hint) or hint]()

    def block(self, kinds):
        return Block([self.node(kind) for kind in kinds], self.make(tuple[Node, ...]))

    def graph(self):
        graph = Graph(self.several(Input), self.block(self.random.sample(KINDS, len(KINDS))))
        # Tracing tightens bounds after sizes were built under the looser ones.
        bounds = [(self.make(Size | None), self.make(Size | None)) for _ in self.symbols[1:]]
        for symbol, (low, high) in zip(self.symbols[1:], bounds):
            symbol.low, symbol.high = low, high
        return graph


GRAPHS = st.builds(Maker, st.randoms(use_true_random=True), st.lists(WORDS, min_size=1, max_size=6)).map(Maker.graph)


def assert_round_trip(graph):
    text, objects = format_graph_and_objects(graph)
    parsed = parse_graph(text, objects)
    assert same_graph(graph, parsed), text
    assert format_graph(parsed) == text


@given(GRAPHS)
def test_every_graph_survives_the_round_trip(graph):
    assert_round_trip(graph)


def constant_graph(value):
    node = Constant(ArrayType(value.dtype, tuple(map(Size.of, value.shape))), (), value)
    return Graph((), Block([node], (node,)))


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES.values() if dtype.kind in "fc"], ids=str)
def test_special_constants_keep_their_bits(dtype):
    info = np.finfo(dtype)
    values = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 0.1, info.max, info.smallest_subnormal], info.dtype)
    assert_round_trip(constant_graph(np.concatenate([values, values[::-1]]).view(dtype)))


def test_a_constant_whose_shortest_digits_round_twice_keeps_its_bits():
    assert_round_trip(constant_graph(np.array([0x15AE43FD, 0x15AE43FE], np.uint32).view(np.float32)))


def test_weights_print_by_name():
    weights = np.zeros((100, 100), np.float32)
    text, objects = format_graph_and_objects(constant_graph(weights))
    assert "v0: f32[100, 100] = constant(value=array)" in text and objects["array"] is weights
    with pytest.raises(ValueError, match="line 2: expected a name in the table of objects"):
        parse_graph(text)


TEXT = """\
n = symbol(label='x.shape[0]')
i = symbol(high=n - 1)
def graph(params_w):
    params_w: u32[n] = input(name="params['w']")
    v0: u32[] = constant(value=u32(9))
    v1: u32[n] = map(params_w, v0, op='floor_divide')  # model.py:12
    loop(index=i, trips=n)
        results:
            go: bool[] = input()
        blocks[0]:
            v2: i64[] = index(size=i // 2)
            yield go
    return v1"""


def test_the_text_reads_like_python():
    n = Symbol("n", label="x.shape[0]")
    i = Symbol("i", 0, n.size - 1)
    x = Input(ArrayType(DTYPES["u32"], (n.size,)), (), "params['w']")
    nine = Constant(ArrayType(x.dtype), (), np.array(9, x.dtype))
    quotient = Map(x.type, (x, nine), "floor_divide", origin=SourceLine("/home/me/model.py", 12, "f"))
    go = Input(ArrayType(BOOL), (), "go")
    loop = Loop(NO_VALUE, (), i, n.size, (Block([Index(ArrayType(I64), (), i.size // 2)], (go,)),), (go,))
    assert format_graph(Graph((x,), Block([nine, quotient, loop], (quotient,)))) == TEXT


@pytest.mark.parametrize(
    ("old", "new"),
    [("u32(9)", "u32(8)"), ("u32(9)", "i32(9)"), ("u32(9)", "u32([9])"), ("(params_w, v0", "(v0, params_w")]
    + [("n - 1", "n"), ("i // 2", "n // 2"), ("floor_divide", "add"), ("yield go", "yield"), ("'w'", "'b'")]
    + [("trips=n", "trips=None"), ("v1: u32[n]", "v1: u32[i]"), ("return v1", "return v0"), ("index=i", "index=n")],
)
def test_any_change_makes_a_different_graph(old, new):
    assert same_graph(parse_graph(TEXT), parse_graph(TEXT))
    assert not same_graph(parse_graph(TEXT), parse_graph(TEXT.replace(old, new)))


def test_a_long_chain_needs_no_deep_recursion():
    chain = [Input(ArrayType(I64), (), "x")]
    for _ in range(2000):
        chain.append(Map(chain[0].type, (chain[-1], chain[-1]), "add"))
    assert_round_trip(Graph((chain[0],), Block(chain[1:], (chain[-1],))))


PIECES = [*"()[],:=#-*\n'\0 ", "//", "None", "nan(1)", "1e999", "9" * 30, "n", "v0", "    ", "**x", "1j", "[[1], 2]"]


@given(st.integers(0, len(TEXT)), st.integers(0, 6), st.sampled_from(PIECES) | st.text(st.characters(), max_size=3))
def test_damaged_text_is_a_graph_or_a_value_error(start, length, piece):
    try:
        graph = parse_graph(TEXT[:start] + piece + TEXT[start + length :])
    except ValueError as error:
        assert str(error).startswith("bad graph, line ")
    else:
        assert_round_trip(graph)


@pytest.mark.parametrize(
    "size", ["(" * 9999, "-" * 9999 + "n", "n" + " // n" * 9999, "*".join(["(n + i)"] * 99), "4 // 2"], ids=range(5)
)
def test_a_size_that_is_deep_or_not_in_normal_form_is_a_value_error(size):
    with pytest.raises(ValueError, match="line 11"):
        parse_graph(TEXT.replace("i // 2", size))
