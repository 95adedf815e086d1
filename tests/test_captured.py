"""What a function reads from outside is never stale, and what it would change outside is refused."""

import collections
import copy
import dataclasses
import enum
import functools
import importlib.util
import math
import operator
import os
import subprocess
import sys
import time
import types
import typing

import numpy as np
import pytest

import tracedsl as td
from tracedsl.testing import assert_same

X = np.arange(1.0, 6.0)
GAIN = 2.0
SETTINGS = {"scale": 2, "mode": "add", "table": np.arange(3.0)}
HISTORY = []


def agrees(compiled, *arguments, **keywords):
    assert_same(compiled(*arguments, **keywords), compiled.__wrapped__(*arguments, **keywords), ulps=4)


def helper(x):
    return x * GAIN


def test_a_rebound_global_number_is_seen_without_a_new_trace(monkeypatch):
    f = td.jit(lambda x: helper(x) + GAIN)
    for gain in (2.0, -1.5, 0.0):
        monkeypatch.setitem(globals(), "GAIN", gain)
        agrees(f, X)
    assert f.cache_info().traces == 1


def test_a_redefined_helper_is_seen(monkeypatch):
    f = td.jit(lambda x: helper(x) + 1)
    agrees(f, X)
    monkeypatch.setitem(globals(), "helper", lambda x: x - 7)
    agrees(f, X)
    monkeypatch.setattr(helper, "__code__", (lambda x: x * x).__code__)
    agrees(f, X)


def test_a_global_that_shadows_a_builtin_later_is_seen(monkeypatch):
    f = td.jit(lambda x: abs(x))
    agrees(f, X)
    monkeypatch.setitem(globals(), "abs", np.negative)
    agrees(f, X)


def test_entries_of_a_global_dict_are_seen(monkeypatch):
    @td.jit
    def f(x):
        y = x * SETTINGS["scale"] + SETTINGS.get("offset", 0)
        return y + SETTINGS["table"].sum() if SETTINGS["mode"] == "add" else y

    agrees(f, X)
    for key, value in [("scale", 5), ("table", np.ones(7)), ("offset", 1.5), ("mode", "skip")]:
        monkeypatch.setitem(SETTINGS, key, value)
        agrees(f, X)


def test_a_closure_variable_is_seen():
    weights, shift = np.ones(5), 1

    @td.jit
    def f(x):
        return x * weights + shift

    agrees(f, X)
    weights[:] = 3
    shift = 4
    agrees(f, X)
    weights = np.zeros(5)
    agrees(f, X)
    assert f.cache_info().traces == 1


TOTALS = np.zeros(5)


def read_totals():
    return TOTALS * 2


def test_an_array_that_two_functions_name_is_one_array():
    counts = np.zeros(5)

    def read_counts():
        return counts + read_totals()

    @td.jit
    def f(x):
        TOTALS[:] = x
        counts[:] += 1
        return read_counts()

    assert_same(f(X), 2 * X + 1)


def test_a_closure_made_anew_for_each_call_is_traced_once():
    f = td.jit(lambda g, x: g(x) + 1)
    for scale in (1.0, 2.0, 3.0):
        agrees(f, lambda x, scale=scale: x * scale, X)
    assert f.cache_info().traces == 1


def test_defaults_are_read_on_every_call():
    table = np.zeros(5)

    def inner(x, bias=table, *, power=2):
        return (x + bias) ** power

    f = td.jit(lambda x, k=2.0: inner(x) * k)
    agrees(f, X)
    table += 1
    inner.__kwdefaults__["power"] = 3
    f.__wrapped__.__defaults__ = (5.0,)
    agrees(f, X)


class Layer:
    slope = 0.5

    def __init__(self, weight):
        self.weight = weight
        self.__bias = 1.0

    @property
    def doubled(self):
        return self.weight * 2

    def __call__(self, x):
        return x * self.doubled * self.slope + self.__bias

    @staticmethod
    def squash(x):
        return np.tanh(x)

    @classmethod
    def scaled(cls, x):
        return x * cls.slope


class Shifted(Layer):
    def __call__(self, x):
        return self.squash(super().__call__(x)) + self.scaled(x)


class Model:
    def __init__(self):
        self.layers = [Layer(np.ones(5)), Shifted(np.full(5, 0.1))]
        self.calls = 0

    @td.jit
    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x

    @td.jit
    def train(self, x):
        self.layers[0].weight -= 0.1 * x

    @td.jit
    def counted(self, x):
        self.calls += 1
        return x


def test_a_method_sees_changed_attributes_and_serves_every_instance(monkeypatch):
    def check(model):
        assert_same(model.forward(X), Model.forward.__wrapped__(model, X), ulps=8)

    model = Model()
    check(model)
    model.layers[1].weight = np.arange(5.0)
    model.layers[0].weight[2] = 9
    monkeypatch.setattr(Layer, "slope", 0.25)
    check(model)
    check(Model())
    assert Model.forward.cache_info().traces == 1
    model.layers.pop()
    check(model)


def test_a_method_updates_its_arrays_in_place():
    model = Model()
    model.train(X)
    assert_same(model.layers[0].weight, 1 - 0.1 * X)


def test_a_write_to_an_attribute_is_refused_and_not_made():
    model = Model()
    with pytest.raises(td.TraceError, match=r"self\.calls"):
        model.counted(X)
    assert model.calls == 0


def writes_global(x):
    global GAIN
    GAIN = 3.0
    return x


def appends(x):
    HISTORY.append(x)


def extends_in_place(x):
    history = HISTORY
    history += [1]


def sets_entry(x):
    SETTINGS["scale"] = 3


def counts_calls(x):
    helper.calls = 1


def opens_file(x):
    return x * len(open(__file__).read())  # noqa: SIM115


def uses_process(x):
    return x * os.getpid()


@pytest.mark.parametrize(
    "function", [writes_global, appends, extends_in_place, sets_entry, counts_calls, opens_file, uses_process]
)
def test_a_side_effect_that_cannot_be_repeated_is_refused(function):
    with pytest.raises(td.TraceError, match=f"test_captured.py:.*{function.__name__}"):
        td.jit(function)(X)
    assert (GAIN, HISTORY, SETTINGS["scale"], vars(helper)) == (2.0, [], 2, {})


def test_a_nonlocal_counter_is_refused():
    count = 0

    @td.jit
    def f(x):
        nonlocal count
        count += 1
        return x

    with pytest.raises(td.TraceError, match="`count`"):
        f(X)


def test_an_outside_iterator_is_refused():
    numbers = iter(range(10))
    with pytest.raises(td.TraceError):
        td.jit(lambda x: x + next(numbers))(X)
    assert next(numbers) == 0


def test_a_clock_is_read_on_every_call():
    f = td.jit(lambda: time.perf_counter())
    assert f() < f()


Point = collections.namedtuple("Point", "x y")


class Vector(typing.NamedTuple):
    x: np.ndarray
    y: float = 2.0

    @property
    def length(self):
        return np.hypot(self.x, self.y)

    def gained(self):
        return self._replace(x=self.x * GAIN)


@dataclasses.dataclass(frozen=True)
class State:
    position: np.ndarray
    step: float = 0.5
    notes: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        object.__setattr__(self, "position", self.position * GAIN)

    def __add__(self, other):
        return State(self.position + other.position, self.step)


@dataclasses.dataclass(slots=True)
class Slotted:
    values: np.ndarray


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


CONTAINERS = {
    "tuple and list": (lambda pair, more: [pair[0] + pair[1], (sum(more), None)], (X, 2), [X, X, 1.5]),
    "dict": (lambda d: {key: value * 2 for key, value in d.items()} | {"name": "x"}, {"a": X, 3: 4}),
    "ordered dict": (lambda d: collections.OrderedDict(b=d["a"] + 1), collections.OrderedDict(a=X)),
    "named tuple": (lambda p: Point(p.y, p.x * p[1]), Point(X, 3)),
    "typed named tuple": (lambda v: (v.length, v.gained()), Vector(X)),
    "dataclass": (lambda s: dataclasses.replace(s + s, step=s.step / 2), State(X)),
    "slots": (lambda s: Slotted(s.values + 1), Slotted(X)),
    "namespace": (lambda n: n.a * getattr(n, "b", 3) + hasattr(n, "a"), types.SimpleNamespace(a=X)),
    "enum": (lambda x, mode: x * mode.value if mode is Mode.EXACT else x, X, Mode.EXACT),
    "partial": (lambda g, x: g(x), functools.partial(np.multiply, 3), X),
    "library function": (lambda g, x: g(len(x)) + g(2), np.ones, np.ones(2)),
    "slice and dtype": (lambda x, part, dtype: x[part].astype(dtype), X, slice(1, None, 2), np.float32),
    "long list": (lambda values: (np.array(values) * 2, values[3], len(values)), [k / 7 for k in range(5000)]),
    "set": (lambda x, names: x + ("a" in names), X, {"a", "b"}),
    "isinstance": (lambda s, x, n: x * isinstance(s, State) + isinstance(n, int) + (type(s) is State), State(X), X, 3),
    "higher order": (lambda xs: functools.reduce(operator.add, map(np.sqrt, sorted(xs, key=len))), [X, X + 1]),
    "numbers": (lambda x, n: (int(x[1]), float(n), min(n, 3), max(x[0], 0), abs(-n), round(x[0] / 3, 2)), X, 7),
    "math": (lambda x, n: x * math.sqrt(n) + math.floor(x[2] / 2) + math.pi, X, 7),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_containers_and_objects_pass_in_and_out(name):
    function, *arguments = CONTAINERS[name]
    agrees(td.jit(function), *arguments)


def test_returned_arguments_keep_their_identity():
    items, state = [X], State(X)
    returned = td.jit(lambda *given: given)(X, items, state)
    assert all(a is b for a, b in zip(returned, (X, items, state), strict=True))


def test_a_compiled_function_is_traced_into_its_caller():
    inner = td.jit("f64[n] -> f64[]")(lambda x: x.sum() * GAIN)
    outer = td.jit(lambda x: (x / inner(x), isinstance(inner(x), np.ndarray)))
    agrees(outer, X)
    assert "call" not in outer.inspect(X).loops
    with pytest.raises(TypeError, match="declares f64"):
        outer(X.astype(np.float32))


def test_a_decorated_helper_and_local_imports_are_traced():
    def twice(function):
        @functools.wraps(function)
        def wrapper(*arguments, **keywords):
            return 2 * function(*arguments, **keywords)

        return wrapper

    @td.jit
    @twice
    def f(x):
        import numpy
        from numpy import zeros

        return zeros(len(x), dtype=int) + numpy.arange(len(x))

    for size in (3, 4):
        agrees(f, np.ones(size))
    assert f.cache_info().traces == 1


def load(path, text):
    path.write_text(text)
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def test_an_attribute_of_the_users_module_is_seen(tmp_path):
    config = load(tmp_path / "config.py", "RATE = 2\ndef apply(x):\n    return x * RATE\n")
    f = td.jit(lambda x: config.apply(x) + config.RATE)
    agrees(f, X)
    config.RATE = 7
    agrees(f, X)


@pytest.mark.parametrize("edited", ["x * 3", "x + 2", "-x * 2", "x *"])
def test_a_file_edited_since_import_does_not_change_the_function(tmp_path, edited):
    module = load(tmp_path / "edited.py", "def f(x):\n    return x * 2\n")
    (tmp_path / "edited.py").write_text(f"def f(x):\n    return {edited}\n")
    assert_same(td.jit(module.f)(X), X * 2)


def sourceless(text):
    namespace = {"np": np, "math": math, "SCALE": 2}
    exec(text, namespace)
    return td.jit(namespace["f"]), namespace


def test_a_function_without_source_is_traced_through_the_protocols():
    f, namespace = sourceless(
        "def g(x): return x * SCALE\n"
        "def f(x, k=1.5): return g(x).astype(float) + np.zeros(len(x), dtype=int) + math.sqrt(k) * float(x.sum())"
    )
    for size in (3, 4):
        namespace["SCALE"] = size
        agrees(f, np.ones(size, np.float32))
    assert f.cache_info().traces == 1


def test_a_function_without_source_cannot_branch_on_data():
    f, _ = sourceless("def f(x):\n if x[0] > 0: return x\n return -x")
    with pytest.raises(td.TraceError, match="source"):
        f(X)


def test_a_function_from_the_command_line_compiles():
    script = "import numpy as np, tracedsl as td; print(td.jit(lambda x: np.sum(x * 2))(np.arange(4)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "12\n"


class Ancestor:
    rate = 1.0

    @property
    def gain(self):
        return GAIN

    @classmethod
    def both(cls):
        return cls.rate * GAIN


class Heir(Ancestor):
    def inherited(self):
        return super().rate + super().gain + super().both()

    def __getattr__(self, name):
        if name == "missing":
            return GAIN
        raise AttributeError(name)

    @functools.cached_property
    def remembered(self):
        return GAIN

    def __float__(self):
        return GAIN

    def __str__(self):
        return str(GAIN)


class Level(enum.Enum):
    LOW = 1

    @property
    def gain(self):
        return GAIN


class Limits(typing.NamedTuple):
    low: float


class LimitError(Exception):
    rate = 1.0


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: float


class Doubled(Frozen):
    def __init__(self, value):
        super().__init__(2 * value)


@functools.singledispatch
def dispatched(x):
    return x * GAIN


def matched(x):
    match x, Level.LOW:
        case np.ndarray(), Level.LOW:
            return x * GAIN


HEIR, LIMITS, BY_OBJECT, USER_DICT = Heir(), Limits(0.0), {Heir(): 1}, collections.UserDict(a=1.0)
SIDE_DOORS = {
    "super": lambda x: x * HEIR.inherited(),
    "__class__": lambda x: x * HEIR.__class__.rate,
    "getattr": lambda x: x * getattr(HEIR, "__class__", None).rate,
    "__getattr__": lambda x: x * Heir().missing,
    "cached_property": lambda x: x * Heir().remembered,
    "__float__": lambda x: x * float(HEIR),
    "__str__": lambda x: x * float(f"{HEIR}"),
    "enum": lambda x: x * Level.LOW.gain,
    "named tuple": lambda x: x * LIMITS.rate,
    "exception class": lambda x: x * LimitError.rate,
    "dict key": lambda x: x * next(iter(BY_OBJECT)).rate,
    "inherited library method": lambda x: x * USER_DICT.get("a"),
    "frozen parent": lambda x: x * copy.copy(Doubled(GAIN)).value,
    "singledispatch": lambda x: dispatched(x),
    "match": matched,
}


@pytest.mark.parametrize("name", SIDE_DOORS)
def test_state_is_fresh_by_whichever_way_it_is_reached(monkeypatch, name):
    f = td.jit(SIDE_DOORS[name])
    for value in (2.0, 3.0):
        monkeypatch.setitem(globals(), "GAIN", value)
        monkeypatch.setitem(USER_DICT, "a", value)
        for kind in (Ancestor, Limits, LimitError):
            monkeypatch.setattr(kind, "rate", value, raising=False)
        agrees(f, X)


def test_a_write_to_an_objects_class_is_refused():
    def count(x):
        HEIR.__class__.rate += 1
        return x

    with pytest.raises(td.TraceError, match="belongs to the caller"):
        td.jit(count)(X)
    assert Heir.rate == 1


def test_an_enums_operator_that_reads_a_global_is_refused():
    class Scaled(enum.Enum):
        ONE = 1

        def __mul__(self, other):
            return GAIN * other

    with pytest.raises(td.TraceError, match="reads outside values"):
        td.jit(lambda x: Scaled.ONE * x)(X)


def test_equal_keys_of_different_types_are_told_apart():
    f = td.jit(lambda x, keys: x * next(iter(keys)))
    for keys in ({1: 0}, {1.0: 0}, {1}, {1.0}):
        agrees(f, np.arange(3), keys)
