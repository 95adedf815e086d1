"""`call` nodes: real Python functions that run between the kernels, on every call."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import dataclasses
import functools
import operator
import random
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.nodes import NO_VALUE, Call, Callee, Input, Node
from ..graph.sizes import Size
from ..graph.types import NAMES, OBJECT, ArrayType
from .array import Array
from .cell import Cell
from .context import Trace, Unreachable, current, origin
from .number import DEFAULT_DTYPES, Number, run_time_form
from .primitives import constant_value, supported
from .registry import HANDLERS
from .trees import Traced, is_users, leaves, map_leaves, template

# A size that is None depends on the data. Results of one call with the same string in its place agree there.
Dims = tuple[Size | str | None, ...]
# Stand-ins for generators while tracing, so that the user's are never drawn from.
SPARE_GENERATORS: dict[type, Callable[[int], Any]] = {
    np.random.Generator: np.random.default_rng,
    np.random.RandomState: np.random.RandomState,
    random.Random: random.Random,
}
# Pure calls run in a copy of this, so that they report no floating-point flags, as generated code does not.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")
_SURPRISED: contextvars.ContextVar[tuple[Any, ...]] = contextvars.ContextVar("tracedsl_surprised", default=())


def _forwarded(function: Any) -> Callable[..., Any]:
    def method(self: Opaque, *arguments: Any, **keywords: Any) -> Any:
        if self.specimen is None:
            self._refuse()
        return call_unknown(function, (self, *arguments), keywords)

    return method


class Opaque(Traced):
    """An object that exists only at run time, of class `kind`. It can be passed to calls, or returned.

    One that a pure function made, such as a spline, has a `specimen` of its kind, and its methods are pure calls too.
    """

    __slots__ = ("cell", "kind", "node", "specimen")
    is_scalar = False

    def __init__(self, node: Node, kind: type, specimen: Any = None) -> None:
        self.node, self.kind, self.specimen = node, kind, specimen
        self.cell = None if specimen is None else Cell(node)  # The twin of the arrays that the object may hold on to.

    def read(self) -> Node:
        return self.node

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return self.kind

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.kind if self.specimen is None else self.specimen, name):
            raise AttributeError(f"'{self.kind.__name__}' object has no attribute '{name}'")
        method: Any = getattr(self.kind, name, None)
        if self.specimen is None:
            if not callable(method):
                self._refuse()
            return lambda *arguments, **keywords: HANDLERS["effect"](method, (self, *arguments), keywords)
        if getattr(getattr(self.specimen, name), "__self__", None) is self.specimen:
            return functools.partial(_forwarded(method), self)
        value = call_unknown(lambda owner: copy.deepcopy(getattr(owner, name)), (self,), {})
        _pair(value, self)
        return value

    def _refuse(self, *arguments: Any) -> Any:
        raise TraceError(
            f"This {self.kind.__name__} exists only at run time, so it can be printed, raised, returned or called, "
            "but not looked into. Do this outside the compiled function."
        )

    __repr__ = __format__ = __bool__ = __eq__ = __hash__ = __iter__ = __len__ = __array__ = _refuse
    __call__, __getitem__, __neg__ = map(_forwarded, (operator.call, operator.getitem, operator.neg))
    __add__, __sub__, __mul__ = map(_forwarded, (operator.add, operator.sub, operator.mul))
    __truediv__, __pow__, __matmul__ = map(_forwarded, (operator.truediv, operator.pow, operator.matmul))
    __radd__, __rsub__ = _forwarded(lambda a, b: b + a), _forwarded(lambda a, b: b - a)
    __rmul__ = _forwarded(lambda a, b: b * a)


@dataclass(frozen=True, slots=True)
class Expected:
    """One result of a call. `kind` is `np.ndarray`, `np.generic`, a Python number's class, or any other class."""

    kind: type
    dtype: np.dtype = OBJECT
    dims: Dims = ()
    is_view: bool = False  # Whether NumPy's result may share memory with an operand.
    specimen: Any = dataclasses.field(default=None, compare=False)

    @staticmethod
    def like(value: Any) -> Expected:
        if type(value) is np.ndarray or isinstance(value, np.generic):
            kind = np.generic if isinstance(value, np.generic) else np.ndarray
            return Expected(kind, supported(value.dtype), (None,) * value.ndim)
        if isinstance(value, np.ndarray):
            raise TraceError(f"A {type(value).__name__} cannot be compiled. Make it outside the compiled function.")
        return Expected(type(value), DEFAULT_DTYPES.get(type(value), OBJECT))


class Surprise(Exception):
    """A call gave results of other types than its trace expects. Tracing again with the hint fixes that."""

    def __init__(self, key: Any, hint: Any) -> None:
        self.key, self.hint = key, hint

    @contextlib.contextmanager
    def retrying(self, recording: Any) -> Iterator[None]:
        """Encloses the next attempt. If that comes back to the same trace, no trace will do."""
        if any(recording is earlier for earlier in _SURPRISED.get()):
            raise TraceError(
                f"The type of what `{self.key[0]}` returns changes from one trip of a loop to the next. "
                "Call it outside the compiled function, or give it operands, such as complex ones, that fix the type."
            )
        token = _SURPRISED.set((*_SURPRISED.get(), recording))
        try:
            yield
        finally:
            _SURPRISED.reset(token)


def name_of(function: Any) -> str:
    return getattr(function, "__name__", "call")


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
        return node, None if expected.kind is type(None) else Opaque(node, expected.kind, expected.specimen)
    if expected.kind in DEFAULT_DTYPES:
        return node, Number(expected.kind, node)
    trace.may_reorder |= len(dims) > 1
    return node, Array(Cell(node), is_scalar=expected.kind is np.generic)


def _pair(results: Any, operands: Any) -> None:
    """NumPy may share memory between these, and we do not, so a write to either side must be refused."""
    made, given = (
        [x.cell for x in leaves(side) if type(x) in (Array, Opaque) and x.cell and not x.is_scalar]
        for side in (results, operands)
    )
    for cell in made:
        for other in given:
            cell.pair_with(other)


def _real(value: Any) -> Any:
    """A traced `range` or a long list stands for one only while tracing, so the real one is made for the call."""
    return value.__td_real__() if hasattr(type(value), "__td_real__") else value


def _invocation(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """The call's operand nodes, and a function of their run-time values that makes it."""
    if any(map(is_users, leaves((tuple(arguments), dict(keywords))))):
        raise TraceError(
            f"`{name_of(function)}` would get a function or object of yours while compiled code runs. "
            "Pass arrays and numbers, or call it outside the compiled function."
        )
    # The operands are plain arrays, so NumPy need not look among them for an `__array_function__`.
    function = getattr(function, "_implementation", function)
    count = next((k for k, x in enumerate(arguments) if type(x) is not Array or x.is_scalar), len(arguments))
    rest = tuple(arguments[count:])
    others, rebuild = run_time_form((rest, dict(keywords)))
    operands = (*(array.read() for array in arguments[:count]), *others)
    if not others and not rest:
        return operands, functools.partial(function, **keywords) if keywords else function
    if not others:
        return operands, lambda *arrays: function(*arrays, *rest, **keywords)

    def invoke(*arrays: Any) -> Any:
        later, named = rebuild(*arrays[count:])
        return function(*arrays[:count], *later, **named)

    return operands, invoke


def _is_view(item: Any, operands: Any) -> bool:
    arrays = (x for x in operands if type(x) is np.ndarray)
    return type(item) is np.ndarray and any(item is x or np.may_share_memory(item, x) for x in arrays)


def _described(result: Any, operands: Sequence[Any]) -> Any:
    """What to expect of a pure function that gave this result."""

    def describe(item: Any) -> Expected:
        expected = Expected.like(item)
        if expected.dtype == OBJECT:
            return dataclasses.replace(expected, specimen=item, is_view=item is not None)
        return dataclasses.replace(expected, is_view=_is_view(item, operands))

    return map_leaves(describe, result)


def _callee(
    name: str, invoke: Any, expected: Any, is_pure: bool, unexpected: Callable[[Any, Any], Exception] | None
) -> Callee:
    """Every array that comes out of it is C-contiguous and known to nobody else."""
    wanted, single = list(leaves(expected)), type(expected) is Expected
    forms = [(item.kind, item.dtype, len(item.dims)) for item in wanted]
    context, ndarray = _QUIET.copy if is_pure else contextvars.copy_context, np.ndarray
    if any(item.specimen is not None for item in wanted):
        # The object may keep its operands, and compiled code reuses their memory.
        invoke = functools.partial(lambda f, *xs: f(*(x.copy() if type(x) is ndarray else x for x in xs)), invoke)

    def fail(result: Any, arrays: Any) -> Exception:
        if unexpected:
            return unexpected(result, arrays)
        found = ", ".join(f"{NAMES.get(x.dtype)} of rank {len(x.dims)}" for x in map(Expected.like, leaves(result)))
        advice = "Make its result's type the same for all inputs, or call it outside the compiled function."
        return TraceError(f"`{name}` returned {found}, unlike before. {advice}")

    def checked(result: Any, arrays: Any) -> tuple[Any, ...]:
        flat = isinstance(result, tuple) and len(result) == len(forms) and is_flat
        items = [result] if single else list(result if flat else leaves(result))
        if len(items) != len(forms):
            raise fail(result, arrays)
        for position, (kind, dtype, rank) in enumerate(forms):
            item = items[position]
            if dtype is OBJECT:
                if unexpected and type(item) is not kind:
                    raise fail(result, arrays)
                continue
            if type(item) is not kind and not (kind is np.generic and isinstance(item, kind)):
                raise fail(result, arrays)
            if kind is not ndarray:
                items[position] = item = np.array(item)
            elif item.base is not None or not item.flags.carray or id(item) in map(id, (*arrays, *items[:position])):
                if unexpected and not wanted[position].is_view and _is_view(item, arrays):
                    raise fail(result, arrays)
                items[position] = item = item.copy()
            if item.dtype != dtype or item.ndim != rank:
                raise fail(result, arrays)
        return tuple(items)

    is_flat = isinstance(expected, tuple) and all(type(item) is Expected for item in expected)
    # An int may be too large for an i64, so it is never usual, and no result is of the class `Expected`.
    usual = tuple(dtype.type if kind is np.generic else None if kind is int else kind for kind, dtype, _ in forms)
    return Callee(name, invoke, context, checked, None if single else type(expected) if is_flat else Expected, usual)


def call(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    expected: Any,
    has_effects: bool = False,
    surprised: Callable[[Any, Any], Exception] | None = None,
) -> Any:
    """Runs `function` at run time. `expected` is an `Expected`, or containers of them shaped like its result.

    The function must not write to its arguments. The types of its results are checked on every call.
    """
    trace, named = current(), {}  # type: ignore[var-annotated]
    arguments, keywords = map_leaves(_real, (tuple(arguments), dict(keywords)))
    operands, invoke = _invocation(function, arguments, keywords)
    wanted, rebuild = template(expected, lambda leaf: type(leaf) is Expected)
    pairs = [_stand_in(trace, item, named) for item in wanted]
    _pair([value for item, (_, value) in zip(wanted, pairs) if item.is_view], (tuple(arguments), dict(keywords)))
    callee = _callee(name_of(function), invoke, expected, not has_effects, surprised)
    # A library's function may raise or change an object, so it runs even if nothing uses its result.
    trace.add(Call(NO_VALUE, operands, callee, tuple(node for node, _ in pairs), has_effects or surprised is not None))
    trace.has_effects |= has_effects
    return rebuild([value for _, value in pairs])


def made_up(value: Any, length: int | None = None) -> Any:
    """Plausible data for traced values, to learn dtypes and ranks from. It is never trusted.

    Every symbol is `length`, or else what it is on this call. Floats rise within (0, 1), and square matrices are
    positive definite, so that they can serve as probabilities, bin edges or covariances.
    """
    facts = current().facts

    def number(size: Size) -> int:
        size = facts.simplify(size)
        return size.evaluate({symbol: length or facts.examples.get(symbol, 3) for symbol in size.symbols})

    def leaf(item: Any) -> Any:
        if type(item) is Number:
            return number(item.held) if isinstance(item.held, Size) else item.kind(0.5 if item.kind is float else 1)
        if type(item) is Opaque:
            spare = [make(0) for kind, make in SPARE_GENERATORS.items() if issubclass(item.kind, kind)]
            return spare[0] if spare else item.specimen
        if type(item) is not Array:
            return item
        if (known := constant_value(item)) is not None:
            return known.copy()[() if item.is_scalar else ...]
        shape = [max(number(size), 0) for size in item.dims]
        if len(shape) > 1 and shape[-1] == shape[-2]:
            data: Any = np.broadcast_to(np.eye(shape[-1]) * 0.5 + 0.25, shape)
        else:
            data = np.linspace(0.25, 0.75, int(np.prod(shape))).reshape(shape)
        data = data if item.dtype.kind in "fc" else data >= 0.5 if len(shape) > 1 else np.ones(shape)
        return data.astype(item.dtype, order="C")[() if item.is_scalar else ...]

    return map_leaves(leaf, value)


def _guess(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """What to expect, from a run on made-up data; None if each raises for what may be the fault of that data."""
    for length in (4, None):
        given, named = made_up((tuple(arguments), dict(keywords)), length)
        try:
            with warnings.catch_warnings(action="ignore"):
                result = _QUIET.copy().run(function, *given, **named)
        except (TypeError, np.exceptions.AxisError):
            if length is None:
                raise
        except Exception:
            pass
        else:
            return _described(result, list(leaves((given, named))))
    return None


def _with_shapes(expected: Any, shapes: Sequence[Dims | None]) -> Any:
    items, rebuild = template(expected, lambda leaf: type(leaf) is Expected)
    for position, (item, dims) in enumerate(zip(items, shapes)):
        if dims is not None and len(dims) == len(item.dims):
            items[position] = dataclasses.replace(item, dims=tuple(dims))
    return rebuild(items)


def call_unknown(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    shapes: Sequence[Dims | None] = (),
    has_effects: bool = False,
    types_vary: bool = True,
) -> Any:
    """Calls a function whose results' types are a guess. Their sizes depend on data, unless `shapes` gives them.

    If the types may vary with the data, a wrong guess shows at run time. Unless something has been written or printed
    by then, the function is traced again.
    """
    trace = current()
    operands, _ = _invocation(function, arguments, keywords)  # Refuses the user's functions before a guess runs them.
    key = (name_of(function), trace.guessed_calls, origin(), *((x.dtype, len(x.shape)) for x in operands))
    expected = trace.hints[key] if key in trace.hints else _guess(function, arguments, keywords)
    if expected is not None and not types_vary and key not in trace.hints:
        return call(function, arguments, keywords, _with_shapes(expected, shapes), has_effects)
    trace.guessed_calls += 1
    effects_before, in_loop = trace.has_effects or has_effects, len(trace.blocks) > 1

    def surprised(result: Any, operands: Any) -> Exception:
        if effects_before or (in_loop and trace.has_effects):
            return TraceError(
                f"The type of what `{name_of(function)}` returns depends on its data, and the function has had effects "
                "before it. Call it before writing to arguments, or outside the compiled function."
            )
        return Surprise(key, _described(result, operands))

    if expected is not None:
        trace.hints[key] = expected
    elif not effects_before:
        # The trace ends here, with a call that raises or is sure to surprise, and so learns from the real operands.
        call(function, arguments, keywords, Expected(Surprise), has_effects, surprised)
        raise Unreachable
    else:
        first = next((x for x in leaves(tuple(arguments)) if type(x) is Array), None)
        guesses = [dims or () for dims in shapes] or [(None,) * (first.ndim if first is not None else 0)]
        items = [Expected(np.ndarray if dims else np.generic, np.dtype(float), dims) for dims in guesses]
        expected = items[0] if len(items) == 1 else tuple(items)
    return call(function, arguments, keywords, _with_shapes(expected, shapes), has_effects, surprised)
