"""`call` nodes: real Python functions that run between the kernels, on every call."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.nodes import NO_VALUE, Call, Input, Node
from ..graph.sizes import Size
from ..graph.types import NAMES, OBJECT, ArrayType
from .array import Array
from .cell import Cell
from .context import Trace, current
from .number import DEFAULT_DTYPES, Number, run_time_form
from .primitives import supported
from .registry import HANDLERS
from .trees import Traced, is_users, leaves, map_leaves, template


class Opaque(Traced):
    """An object that exists only at run time, of class `kind`. It can be passed to calls, or returned."""

    __slots__ = ("kind", "node")
    is_scalar = False

    def __init__(self, node: Node, kind: type) -> None:
        self.node, self.kind = node, kind

    def read(self) -> Node:
        return self.node

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return self.kind

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.kind, name):
            raise AttributeError(f"'{self.kind.__name__}' object has no attribute '{name}'")
        method = getattr(self.kind, name)
        if not callable(method):
            self._refuse()
        return lambda *arguments, **keywords: HANDLERS["effect"](method, (self, *arguments), keywords)

    def _refuse(self, *arguments: Any) -> Any:
        raise TraceError(
            f"This {self.kind.__name__} exists only at run time, so it can be printed, raised, returned or called, "
            "but not looked into. Do this outside the compiled function."
        )

    __repr__ = __format__ = __bool__ = __eq__ = __hash__ = _refuse


@dataclass(frozen=True, slots=True)
class Expected:
    """One result of a call. `kind` is `np.ndarray`, `np.generic`, a Python number's class, or any other class.

    A size of None depends on the data. Results with the same string in its place have the same size there.
    """

    kind: type
    dtype: np.dtype = OBJECT
    dims: tuple[Size | str | None, ...] = ()

    @staticmethod
    def like(value: Any) -> Expected:
        if type(value) is np.ndarray or isinstance(value, np.generic):
            kind = np.generic if isinstance(value, np.generic) else np.ndarray
            return Expected(kind, supported(value.dtype), (None,) * value.ndim)
        return Expected(type(value), DEFAULT_DTYPES.get(type(value), OBJECT))


class Surprise(Exception):
    """A call gave results of other types than its trace expects. Tracing again with the hint fixes that."""

    def __init__(self, key: Any, hint: Any) -> None:
        self.key, self.hint = key, hint


def _stand_in(trace: Trace, expected: Expected, named: dict[str, Size]) -> tuple[Input, Any]:
    dims = []
    for size in expected.dims:
        if not isinstance(size, Size):
            symbol = named[size] if size in named else trace.symbol("found").size
            named.update({size: symbol} if size else {})
            size = symbol
        dims.append(size)
    node = Input(ArrayType(expected.dtype, tuple(dims)), (), by_reference=expected.kind is np.ndarray)
    if expected.dtype == OBJECT:
        return node, None if expected.kind is type(None) else Opaque(node, expected.kind)
    if expected.kind in DEFAULT_DTYPES:
        return node, Number(expected.kind, node)
    trace.may_reorder |= len(dims) > 1
    return node, Array(Cell(node), is_scalar=expected.kind is np.generic)


def _invocation(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """The call's operand nodes, and a function of their run-time values that makes it."""
    for leaf in leaves((tuple(arguments), dict(keywords))):
        if is_users(leaf):
            raise TraceError(
                f"`{getattr(function, '__name__', function)}` would get a function or object of yours while compiled "
                "code runs. Pass arrays and numbers, or call it outside the compiled function."
            )
    count = next((k for k, x in enumerate(arguments) if type(x) is not Array or x.is_scalar), len(arguments))
    rest = tuple(arguments[count:])
    others, rebuild = run_time_form((rest, dict(keywords)))
    operands = (*(array.read() for array in arguments[:count]), *others)
    if not others:
        return operands, lambda *arrays: function(*arrays, *rest, **keywords)

    def invoke(*arrays: Any) -> Any:
        later, named = rebuild(*arrays[count:])
        return function(*arrays[:count], *later, **named)

    return operands, invoke


def call(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    expected: Any,
    has_effects: bool = False,
    surprised: Callable[[Any], Exception] | None = None,
) -> Any:
    """Runs `function` at run time. `expected` is an `Expected`, or containers of them shaped like its result.

    The function must not write to its arguments. Its results are checked against `expected` on every call.
    """
    trace, name = current(), getattr(function, "__name__", "call")
    operands, invoke = _invocation(function, arguments, keywords)
    wanted, rebuild = template(expected, lambda leaf: type(leaf) is Expected)
    single, named = type(expected) is Expected, {}
    pairs = [_stand_in(trace, item, named) for item in wanted]
    forms = [(item.kind, item.dtype, len(item.dims)) for item in wanted]

    def unexpected(result: Any) -> Exception:
        found = ", ".join(f"{NAMES.get(x.dtype)} of rank {len(x.dims)}" for x in map(Expected.like, leaves(result)))
        advice = "Make its result's type the same for all inputs, or call it outside the compiled function."
        return surprised(result) if surprised else TraceError(f"`{name}` returned {found}, unlike before. {advice}")

    def run(*arrays: Any) -> tuple[Any, ...]:
        result = invoke(*arrays)
        items = [result] if single else list(leaves(result))
        if len(items) != len(forms):
            raise unexpected(result)
        for position, (kind, dtype, rank) in enumerate(forms):
            item = items[position]
            if dtype is not OBJECT:
                if type(item) is not kind and not (kind is np.generic and isinstance(item, kind)):
                    raise unexpected(result)
                if kind is not np.ndarray or item.base is not None or not item.flags.carray or _among(item, arrays):
                    items[position] = item = np.array(item, order="C")
                if item.dtype != dtype or item.ndim != rank:
                    raise unexpected(result)
        return tuple(items)

    run.__name__ = name
    trace.add(Call(NO_VALUE, operands, run, tuple(node for node, _ in pairs), has_effects))
    trace.has_effects |= has_effects
    return rebuild([value for _, value in pairs])


def _among(item: Any, arrays: tuple[Any, ...]) -> bool:
    return id(item) in map(id, arrays)


def made_up(value: Any) -> Any:
    """Plausible data for traced values, to learn dtypes and ranks from. It is never trusted."""
    facts, random = current().facts, np.random.default_rng(0)

    def leaf(item: Any) -> Any:
        if type(item) is Number:
            static = isinstance(item.held, Size) and item.is_static
            return facts.example(item.held) if static else item.kind(0.5 if item.kind is float else 1)  # type: ignore[arg-type]
        if type(item) is not Array:
            return item
        shape = [facts.example(size) if facts.is_static(size) else 3 for size in item.dims]
        data = random.uniform(0.25, 0.75, shape) if item.dtype.kind in "fc" else np.ones(shape)
        return data.astype(item.dtype)[() if item.is_scalar else ...]

    return map_leaves(leaf, value)


def call_unknown(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Calls a pure function that has no rule. Its results' sizes depend on data, and their types are a guess.

    A wrong guess shows at run time. If nothing has been written or printed by then, the call is traced again.
    """
    trace = current()
    trace.guessed_calls += 1
    key = ("call", trace.guessed_calls)
    expected = trace.hints.get(key)
    if expected is None:
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                guess = function(*made_up(tuple(arguments)), **made_up(dict(keywords)))
        except Exception:
            guess = next((made_up(x) for x in leaves(tuple(arguments)) if type(x) is Array), 0.0)
        expected = map_leaves(Expected.like, guess)
    effects_before, in_loop = trace.has_effects, len(trace.blocks) > 1

    def surprised(result: Any) -> Exception:
        if effects_before or (in_loop and trace.has_effects):
            return TraceError(
                f"The type of what `{function.__name__}` returns depends on its data, and the function has had effects "
                "before it. Call it before writing to arguments, or outside the compiled function."
            )
        return Surprise(key, map_leaves(Expected.like, result))

    return call(function, arguments, keywords, expected, surprised=surprised)
