"""Decides what a call does while tracing, by the identity of the callee. Nothing global is patched.

A registered function is traced, a pure one of Python's runs now, one with a known effect becomes a `call` node, and
anything else is refused.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from ..errors import TraceError
from .array import Array
from .context import current, origin
from .convert import asarray, lift
from .registry import FUNCTIONS, HANDLERS, Unfused, registers
from .trees import Traced, has_traced, is_users, leaves

_NUMERIC = {"numpy", "scipy"}
_PURE = {"builtins", "math", "cmath", "operator", "itertools", "functools", "collections", "dataclasses", "typing"}
_PURE |= {"copy", "numbers", "abc", "types", "einops", "tracedsl"}
_WITH_EFFECTS = {"numpy.random", "random", "time", "warnings", "logging"}
_IMPURE_BUILTINS = {"open", "input", "eval", "exec", "compile", "id", "globals", "locals", "vars", "breakpoint"}
_MUTATORS = {"append", "extend", "insert", "remove", "pop", "popitem", "clear", "sort", "reverse", "update", "add"}
_MUTATORS |= {"setdefault", "discard", "move_to_end", "__setitem__", "__delitem__"}
_TAKE_FUNCTIONS = (map, filter, functools.partial, functools.reduce, itertools.starmap, itertools.accumulate)


def module_of(value: Any) -> str:
    """The module that a function, method or class comes from."""
    if type(value) is ModuleType:
        return value.__name__
    owner = getattr(value, "__self__", None) if type(value) in (BuiltinFunctionType, MethodType) else None
    if owner is not None and type(owner) is not ModuleType and type(value) is BuiltinFunctionType:
        value = owner if isinstance(owner, type) else type(owner)
    if type(value) is FunctionType:
        return str(dict.get(value.__globals__, "__name__"))  # `functools.wraps` overwrites `__module__`.
    value = getattr(value, "__objclass__", value)
    return str(getattr(value, "__module__", None) or type(value).__module__).lstrip("_")


def _has_effects(value: Any) -> bool:
    module = module_of(value)
    return value is print or any(module == name or module.startswith(f"{name}.") for name in _WITH_EFFECTS)


def _registered(value: Any) -> Any:
    return FUNCTIONS.get(value) if issubclass(type(value), Hashable) and not issubclass(type(value), Traced) else None


def is_pure(value: Any) -> bool:
    """Whether the value belongs to a library that has no state which a trace could miss."""
    package = module_of(value).partition(".")[0]
    impure = _has_effects(value) or (package == "builtins" and getattr(value, "__name__", "") in _IMPURE_BUILTINS)
    return package in _NUMERIC | _PURE and (type(value) is ModuleType or not impure)


def is_library(value: Any) -> bool:
    """Whether the value is a module, function or class that is used as it is, not traced from its source."""
    if isinstance(value, np.ufunc) or (isinstance(value, type) and issubclass(value, BaseException)):
        return True
    if type(value) is ModuleType:
        return is_pure(value)
    if type(value) is BuiltinFunctionType:
        return (
            type(value.__self__) in (ModuleType, type, np.ufunc, type(None))
            or module_of(value) == "numpy.random.mtrand"
        )
    is_routine = isinstance(value, type) or inspect.isroutine(value) or type(value) is type(np.sum)
    if is_routine and not hasattr(type(value), "__td_jitted__"):
        return is_pure(value) or _has_effects(value) or _registered(value) is not None
    return type(value).__module__.startswith("numpy") and (_registered(value) is not None or value is np.s_)


class Routed:
    """A library function for code without hooks: calling it goes where a hook would send it."""

    def __init__(self, function: Any) -> None:
        self.__td_target__: Any = unrouted(function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        named = {name: unrouted(value) for name, value in keywords.items()}
        return route(self.__td_target__)(*unrouted(arguments), **named)

    def __getattr__(self, name: str) -> Any:
        # NumPy takes any object with a `dtype` for one.
        return np.dtype(self.__td_target__) if name == "dtype" else routed(getattr(self.__td_target__, name))

    def __getitem__(self, key: Any) -> Any:
        op = _registered(self.__td_target__)
        return op.implementation(key) if op else self.__td_target__[key]

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self.__td_target__)

    def __eq__(self, other: object) -> bool:
        return bool(self.__td_target__ == unrouted(other))

    def __hash__(self) -> int:
        return hash(self.__td_target__)


class Namespace:
    """A library's module for code without hooks."""

    def __init__(self, module: ModuleType) -> None:
        self.__td_target__ = module

    def __getattr__(self, name: str) -> Any:
        return routed(getattr(self.__td_target__, name))


def routed(value: Any) -> Any:
    if type(value) is ModuleType:
        return Namespace(value)
    plain = issubclass(type(value), Traced) or is_users(value) or type(value) in (Routed, Namespace)
    is_error = not plain and isinstance(value, type) and issubclass(value, BaseException)
    return value if plain or is_error or not (callable(value) or is_library(value)) else Routed(value)


def unrouted(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(unrouted, value))
    return value.__td_target__ if type(value) in (Routed, Namespace) else value


@functools.cache
def _signature(implementation: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(implementation)


def attempt(implementation: Any, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Traces the implementation, or calls the real `function` at run time with arguments that it does not cover."""
    signature, keywords = _signature(implementation), dict(keywords)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    out = None if "out" in signature.parameters or takes_any else keywords.pop("out", None)
    try:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError:
            raise Unfused from None
        result = implementation(*arguments, **keywords)
    except Unfused:
        return HANDLERS["function"](function, tuple(arguments), keywords | ({} if out is None else {"out": out}))
    if out is None:
        return result
    result = asarray(result)
    if out.dtype != result.dtype:
        # The dtype of `out` may change the dtype that NumPy computes in.
        return HANDLERS["function"](function, tuple(arguments), keywords | {"out": out})
    if out.shape != result.shape:
        raise ValueError("output array has the wrong shape")
    out[...] = result
    return out


@registers(HANDLERS, "method")
def method(implementation: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
    return attempt(implementation, getattr(np.ndarray, name, None), arguments, keywords)


@registers(HANDLERS, "dispatch")
def dispatch(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """A call of a pure numeric function."""
    op = _registered(function)
    traced = any(
        issubclass(type(x), Traced)
        or is_users(x)
        or hasattr(type(x), "__td_array__")
        or hasattr(type(x), "__td_range__")
        for x in leaves((arguments, keywords))
    )
    if not traced and not (op.always if op else HANDLERS["may vary"](function)):
        with np.errstate(all="ignore"):
            return lift(function(*arguments, **keywords))
    if op:
        return attempt(op.implementation, function, arguments, keywords)
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        outputs = {"out": tuple(arguments[function.nin :])} if len(arguments) > function.nin else {}
        keywords = {**keywords, **outputs}
        if keywords.get("out") is not None and not isinstance(keywords["out"], tuple):
            keywords["out"] = (keywords["out"],)
        return HANDLERS["ufunc"](function, "__call__", tuple(arguments[: function.nin]), keywords)
    if isinstance(owner, np.ufunc):
        # NumPy puts a method's arguments in order before it hands them back, if it meets a traced array first.
        return function(asarray(arguments[0]), *arguments[1:], **keywords)
    return HANDLERS["function"](function, tuple(arguments), dict(keywords))


def _with_routed_callbacks(function: Any, *arguments: Any, **keywords: Any) -> Any:
    given = [Routed(x) if callable(x) and function in _TAKE_FUNCTIONS and k < 2 else x for k, x in enumerate(arguments)]
    return function(*given, **{name: Routed(x) if name in ("key", "func") and x else x for name, x in keywords.items()})


def note_change(container: Any) -> None:
    """Called before a Python container is changed."""
    outside = current().outside
    if id(container) in outside.containers:
        raise write_refusal(f"`{outside.containers[id(container)][1].label}`")
    outside.changes.append((container, getattr(origin(), "line", 0)))


def write_refusal(what: str) -> TraceError:
    return TraceError(
        f"This changes {what}, which belongs to the caller, and compiled code can change only the elements of arrays. "
        "Return the new value instead, or keep it in an array and write that with `[...] =`."
    )


def route(function: Any) -> Any:
    """What to call in place of `function`."""
    if is_users(function) or issubclass(type(function), Traced | Routed | functools.partial) or not callable(function):
        return function
    if type(function) is MethodType and not is_library(function.__func__):
        inner = function.__func__
        return function if is_users(inner) else MethodType(current().outside.known(inner), function.__self__)
    owner = getattr(function, "__self__", None)
    if _registered(function) is not None:
        return lambda *arguments, **keywords: dispatch(function, arguments, keywords)
    if _has_effects(function):
        return lambda *arguments, **keywords: HANDLERS["effect"](function, arguments, keywords)
    if isinstance(function, np.ufunc) or module_of(function).partition(".")[0] in _NUMERIC:
        if type(owner) is not Array and isinstance(owner, np.generic | np.ndarray):
            return lambda *arguments, **keywords: _scalar_method(function, arguments, keywords)
        return lambda *arguments, **keywords: dispatch(function, arguments, keywords)
    if function in (*_TAKE_FUNCTIONS, sorted):
        return functools.partial(_with_routed_callbacks, function)
    if type(function) in (BuiltinFunctionType, MethodWrapperType) and isinstance(owner, list | dict | set):
        if function.__name__ in _MUTATORS:
            note_change(owner)
        return function
    if type(owner) is str and function.__name__ == "format":
        return lambda *arguments, **keywords: HANDLERS["text"](function, False, *arguments, **keywords)
    if is_pure(function) or (isinstance(function, type) and issubclass(function, BaseException)):
        return function
    if isinstance(function, FunctionType | type) and is_users(known := current().outside.known(function)):
        return known
    raise TraceError(
        f"`{getattr(function, '__qualname__', type(function).__name__)}` is not known to be pure, so a compiled "
        "function could not repeat what it does. Call it outside, and pass its result in."
    )


def _scalar_method(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if has_traced((arguments, keywords)):
        return getattr(asarray(function.__self__), function.__name__)(*arguments, **keywords)
    return lift(function(*arguments, **keywords))
