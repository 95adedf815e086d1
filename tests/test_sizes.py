"""Size arithmetic is Python's, and whatever the provers claim is true for all values that they claim it for."""

import itertools
import operator
from typing import NamedTuple

from hypothesis import given
from hypothesis import strategies as st

from tracedsl.graph.facts import Condition, Facts, at_least, equal, passes
from tracedsl.graph.sizes import Size, Symbol, ceil_divide, larger, neg, nonnegative, pos, smaller

# For each name: what it does to sizes, and what it does to ints.
OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "//": (operator.floordiv, operator.floordiv),
    "%": (operator.mod, operator.mod),
    "min": (smaller, min),
    "max": (larger, max),
    "pos": (lambda a, b: pos(a - b), lambda a, b: max(a - b, 0)),
    "neg": (lambda a, b: neg(a - b), lambda a, b: int(a < b)),
}
RANDOMS = st.randoms(use_true_random=True)


class Tree(NamedTuple):
    """An expression that no simplifier has seen. A leaf is an int or a symbol's name."""

    operation: str
    left: object
    right: object


def make_tree(random, names, depth):
    if depth == 0 or random.random() < 0.2:
        return random.choice(names) if random.random() < 0.65 else random.choice([-2, -1, 0, 1, 1, 2, 2, 3, 4])
    operation = random.choice(["+", "-", "-", *OPERATIONS])
    return Tree(operation, make_tree(random, names, depth - 1), make_tree(random, names, depth - 1))


def as_size(tree, symbols):
    if isinstance(tree, Tree):
        return OPERATIONS[tree.operation][0](as_size(tree.left, symbols), as_size(tree.right, symbols))
    return symbols[tree].size if isinstance(tree, str) else Size.of(tree)


def as_int(tree, point):
    """None where some divisor is zero: a size means nothing there."""
    if not isinstance(tree, Tree):
        return point.get(tree, tree)
    a, b = as_int(tree.left, point), as_int(tree.right, point)
    if a is None or b is None or (b == 0 and tree.operation in ("//", "%")):
        return None
    return OPERATIONS[tree.operation][1](a, b)


def make_world():
    """Two sizes, a signed int and a loop index, and small values for them. The index is None if the loop is empty."""
    n, m = Symbol("n"), Symbol("m")
    symbols = {"n": n, "m": m, "s": Symbol("s", None), "i": Symbol("i", 0, n.size - 1)}
    grid = itertools.product([0, 1, 2, 3, 4, 6], range(5), range(-3, 4))
    return symbols, [{"n": n, "m": m, "s": s, "i": i} for n, m, s in grid for i in range(n) or [None]]


def by_symbol(point, symbols):
    return {symbol: point[name] for name, symbol in symbols.items()}


def meaningful(tree, symbols, points):
    """Each point where the expression has a value, as values of the symbols, with that value."""
    return [(by_symbol(point, symbols), value) for point in points if (value := as_int(tree, point)) is not None]


def pick_names(random, names):
    """Few names, so that they recur and give the simplifier something to do."""
    return random.sample(names, random.choice([1, 2, 2, 3]))


@given(RANDOMS)
def test_arithmetic_and_its_text_agree_with_python(random):
    symbols, points = make_world()
    tree = make_tree(random, pick_names(random, "nmsi"), 3)
    size = as_size(tree, symbols)
    code = compile(size.text(), "size", "eval")
    functions = {"pos": lambda a: max(a, 0), "neg": lambda a: int(a < 0)}
    for values, value in meaningful(tree, symbols, points):
        assert size.evaluate(values) == value, (tree, size, values)
        assert eval(code, functions, {symbol.name: v for symbol, v in values.items()}) == value, (tree, size, values)


@given(RANDOMS)
def test_substituting_then_evaluating_is_evaluating_twice(random):
    symbols, points = make_world()
    outer, inner = make_tree(random, "nss", 3), make_tree(random, pick_names(random, "nmsi"), 2)
    size = as_size(outer, symbols).substitute({symbols["s"]: as_size(inner, symbols)})
    for point in points:
        if (s := as_int(inner, point)) is not None and (value := as_int(outer, point | {"s": s})) is not None:
            assert size.evaluate(by_symbol(point, symbols)) == value, (outer, inner, point)


@given(RANDOMS)
def test_what_is_proved_nonnegative_is_never_negative(random):
    symbols, points = make_world()
    for _ in range(5):
        tree = make_tree(random, pick_names(random, "nmsi"), 3)
        size, values = as_size(tree, symbols), [value for _, value in meaningful(tree, symbols, points)]
        if values:
            # The nearest false claims are the ones that an unsound step would let through.
            assert not nonnegative(size - min(values) - 1), (tree, size)
            assert not nonnegative(max(values) - 1 - size), (tree, size)


class Trace:
    """Asks questions as the tracer does, and keeps the points that would reuse the trace."""

    def __init__(self, random):
        self.random, self.facts, self.history = random, Facts(), []
        self.symbols, self.points = make_world()
        self.example = random.choice(self.points)
        self.facts.examples.update({self.symbols[name]: self.example[name] for name in "nms"})
        self.facts.dynamic.append(self.symbols["i"])

    def decide(self, tree, relation):
        """False if the example divides by zero. Divisors are decided first, as the tracer must."""
        for inner in self.divisors(tree):
            if self.facts.decide(Condition(as_size(inner, self.symbols), "!=")) is False:
                return False
        answer = self.facts.decide(Condition(as_size(tree, self.symbols), relation))
        self.history.append((tree, relation, answer))
        self.assert_true(tree, relation, answer)
        return True

    def divisors(self, tree):
        if isinstance(tree, Tree):
            yield from self.divisors(tree.left)
            yield from self.divisors(tree.right)
            if tree.operation in ("//", "%"):
                yield tree.right

    def survivors(self, tree):
        passed = []
        for point in self.points:
            values = by_symbol(point, self.symbols)
            if passes(self.facts.guards, values) is None:
                passed.append((point, values))
        self.points = [point for point, _ in passed]
        assert self.example in self.points, self
        return [(values, value) for point, values in passed if (value := as_int(tree, point)) is not None]

    def assert_true(self, tree, relation, answer):
        if answer is not None:
            for values, value in self.survivors(tree):
                assert Condition(Size.of(value), relation).holds({}) == answer, (tree, relation, values, self)

    def __repr__(self):
        return f"example {self.example}, decided {self.history}, guards {self.facts.guards}"


@given(RANDOMS)
def test_what_facts_claim_holds_on_every_call_that_passes_the_guards(random):
    trace = Trace(random)
    facts = trace.facts
    for _ in range(6):
        tree = make_tree(random, pick_names(random, "nnmmsi"), random.choice([1, 1, 2]))
        if not trace.decide(tree, random.choice(["==", "!=", ">="])):
            break
        probe = make_tree(random, pick_names(random, "nmsi"), 2)
        for tree in [probe, *(decided for decided, _, _ in trace.history)]:
            size, found = as_size(tree, trace.symbols), trace.survivors(tree)
            simple = facts.simplify(size)
            assert all(simple.evaluate(values) == value for values, value in found), (tree, simple, trace)
            seen = {value for _, value in found}
            for bound in {0, min(seen), min(seen) + 1, max(seen)} if seen else ():
                assert not facts.nonnegative(size - bound) or min(seen) >= bound, (tree, bound, trace)
                for relation in ("==", "!=", ">="):
                    answer = facts.prove(Condition(size - bound, relation))
                    truths = {Condition(Size.of(value - bound), relation).holds({}) for value in seen}
                    assert answer is None or truths == {answer}, (tree, relation, bound, trace)


@given(RANDOMS)
def test_what_follows_from_a_local_condition_holds_wherever_that_does(random):
    trace, names = Trace(random), pick_names(random, "nmsi")
    premise, relation = make_tree(random, names, 2), random.choice(["==", "!=", ">="])
    trace.facts.local.append(Condition(as_size(premise, trace.symbols), relation))
    values = [(point, as_int(premise, point)) for point in trace.points]
    inside = [point for point, v in values if v is not None and Condition(Size.of(v), relation).holds({})]
    for offset, relation in itertools.product([-1, 0, 1, make_tree(random, names, 1)], ["==", "!=", ">="]):
        for tree in (Tree("-", premise, offset), Tree("-", offset, premise)):
            answer = trace.facts.prove(Condition(as_size(tree, trace.symbols), relation))
            for _, value in meaningful(tree, trace.symbols, inside) if answer is not None else ():
                assert Condition(Size.of(value), relation).holds({}) == answer, (tree, relation, trace.facts.local)


def test_slices_of_equal_length_have_equal_sizes():
    n = Symbol("n").size
    assert pos(pos(n - 1) - 1) == pos(n - 2)
    assert ceil_divide(4 * n, 4) == n


def test_a_guard_is_a_fact_and_is_not_repeated():
    n, m, facts = Symbol("n"), Symbol("m"), Facts()
    facts.examples.update({n: 8, m: 8})
    assert facts.decide(equal(n.size, m.size)) and facts.decide(equal(n.size % 4, 0))
    guards = list(facts.guards)
    assert facts.simplify(m.size // 4 * 4) == facts.simplify(n.size)
    assert facts.decide(at_least(m.size, n.size)) and facts.decide(equal(m.size % 2, 0))
    assert facts.guards == guards
