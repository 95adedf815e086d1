"""Pickles a compiled function as each pickler would a plain one: by name, or with cloudpickle, by value.

Machine code is never sent. A function that arrives by value has its own globals and closure, as any unpickled one
does. Its copies in one process share their traces, in which the copy is one more guarded argument.
"""

from __future__ import annotations

import copyreg
import functools
import operator
import pkgutil
import threading
from collections.abc import Iterator, Sequence
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .display import Stages
from .function import Function
from .graph.signature import Signature
from .likeness import Parcel
from .parameters import Parameters
from .runtime.system import in_forked_child
from .trace.registry import HANDLERS, registers
from .trace.source_code import located, nested_code, remember_source

_KEPT = 256  # How many received functions keep their traces when no copy of them is alive.
_LONGEST = 1000  # A longer container holds data, and is not searched for functions.
_RECEIVING = threading.RLock()  # Dask unpickles on several threads.
in_forked_child(lambda: _RECEIVING._at_fork_reinit())  # type: ignore[attr-defined]


def _referred(value: Any) -> list[Any]:
    """What the value holds that could lead to a function."""
    if isinstance(value, Function | staticmethod | classmethod):
        return [getattr(value, "__wrapped__", None)]
    if type(value) is FunctionType:
        names = [value.__globals__.get(name) for code in nested_code(value.__code__) for name in code.co_names]
        return [*names, value.__closure__, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return [type(value), *(items if len(value) <= _LONGEST else ())]
    if isinstance(value, type):
        return [*value.__bases__, *vars(value).values()]
    if isinstance(value, ModuleType):
        return []
    parts = {MethodType: "__func__ __self__", functools.partial: "func args keywords", property: "fget fset"}
    try:
        if type(value) is CellType:
            return [value.cell_contents]
        return [type(value), *map(functools.partial(getattr, value), parts.get(type(value), "__dict__").split())]
    except (AttributeError, ValueError):  # An object with slots, or an empty cell.
        return [type(value)]


def _is_importable(value: Any) -> bool:
    """Whether the name of this function or class leads to it."""
    try:
        return pkgutil.resolve_name(f"{value.__module__}:{value.__qualname__}") is value
    except (AttributeError, ImportError, ValueError):  # The last is for a name such as `<lambda>`.
        return False


def _travelling(root: Any) -> Iterator[FunctionType]:
    """The functions that go by value when `root` does."""
    pending, seen, own = [root], {id(root): root}, ("__main__", getattr(root, "__module__", None))
    while pending:
        value = pending.pop()
        is_named = isinstance(value, FunctionType | type | Function)
        if is_named and value.__module__ not in own and (value.__module__ == "builtins" or _is_importable(value)):
            continue
        if type(value) is FunctionType:
            yield value
        fresh = {id(part): part for part in _referred(value) if id(part) not in seen}
        seen |= fresh
        pending += fresh.values()


class _AfterFunction(Parameters):
    """One parameter for the function to call, and then a value for each of its own."""

    def __init__(self, own: Parameters) -> None:
        names = ("_td_received", *own.names)
        code = (lambda: None).__code__.replace(co_varnames=names, co_argcount=len(names), co_nlocals=len(names))
        super().__init__(FunctionType(code, {}))
        self.own = own

    def spread(self, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        arguments, keywords = self.own.spread(values[1:])
        return [values[0], *arguments], keywords


class _Shared(Function[..., Any]):
    """The traces of every received function that has this code and signature."""

    def __init__(self, code: CodeType, signature: Signature | None) -> None:
        super().__init__(operator.call, signature)
        cells = tuple(CellType() for _ in code.co_freevars)
        self._parameters = _AfterFunction(Parameters(FunctionType(code, {}, None, None, cells)))
        self.__qualname__ = code.co_qualname
        self._lead_to(self._entries[-1])

    def _declared(self, arguments: Sequence[Any]) -> tuple[Sequence[str], Sequence[Any]]:
        skipped = 1 + (self._parameters.names[1:2] == ["self"])
        return self._parameters.names[skipped:], arguments[skipped:]


@functools.lru_cache(_KEPT)
def _shared(code: CodeType, signature: Signature | None) -> _Shared:
    return _Shared(code, signature)  # type: ignore[arg-type]


def _in_file(code: CodeType, filename: str) -> CodeType:
    """cloudpickle may drop the name of the file, which tracebacks and messages need."""
    inner = (_in_file(x, filename) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_filename=filename, co_consts=tuple(inner))


def _mark(code: CodeType) -> tuple[Any, ...]:
    """Tells code from other code, in a form that any pickler takes."""
    constants = tuple(repr(x) for x in code.co_consts if isinstance(x, int | float | complex | str))
    return code.co_qualname, code.co_firstlineno, code.co_code, code.co_names, constants


_parsed = functools.lru_cache(_KEPT)(Signature.parse)


class Received(Function[..., Any]):
    """A compiled function that arrived by value."""

    def _start_over(self) -> None:
        self._parameters = Parameters(self.__wrapped__)
        shared = _shared(self._parameters.code, self.signature)
        self.traced = shared.traced
        self._parameters.lead_to(functools.partial(shared, self.__wrapped__))
        functools.partial.__setstate__(self, (self._parameters.arrange, (), None, vars(self)))  # type: ignore[attr-defined]

    def inspect(self, *args: Any, **kwargs: Any) -> Stages:
        return Function(self.__wrapped__, self.signature).inspect(*args, **kwargs)


def _contents(function: Function[..., Any]) -> tuple[Any, ...]:
    sources, texts = {}, {"": ""}
    for sent in _travelling(function):
        text = found[0] if (found := located(sent)) else ""
        sources[_mark(sent.__code__)] = sent.__code__.co_filename, texts.setdefault(text, text)  # Pickled once.
    signature = None if function.signature is None else str(function.signature)
    return vars(function) | {"signature": signature}, sources


def _blank() -> Received:
    """Made before its contents are, because those may refer to it."""
    return functools.partial.__new__(Received, print)


def _fill(received: Received, contents: tuple[Any, ...]) -> None:
    attributes, sources = contents
    with _RECEIVING:
        for sent in _travelling(attributes["__wrapped__"]):
            filename, text = sources.get(_mark(sent.__code__), ("", ""))
            remember_source(sent.__code__, text)
            # A function with a module's own globals came by name, and is in use here.
            if filename and "__spec__" not in sent.__globals__:
                sent.__code__ = _in_file(sent.__code__, filename)
        signature = attributes["signature"]
        received.__dict__ = attributes | {"signature": None if signature is None else _parsed(signature)}


def _unpack(carrier: Any) -> Function[..., Any]:
    parcel = vars(carrier).get("parcel")
    if isinstance(parcel, Parcel):  # The carrier went by name.
        return parcel.function
    received = vars(carrier).setdefault("received", _blank())
    if parcel:  # There is none yet where the contents refer to the function itself.
        _fill(received, parcel)
    return received


@registers(HANDLERS, "reduce")
def _reduce(function: Function[..., Any], protocol: int) -> Any:
    """Only the pickler knows whether it takes a function of `__main__` by name, so it gets the carrier to decide on."""
    if _is_importable(function):
        # Older protocols spell the carrier's dotted name by pickling the function again.
        return (_unpack, (function._carrier,)) if protocol >= 4 else vars(function)["__qualname__"]
    return _blank, (), _contents(function), None, None, _fill


def _reduce_parcel(parcel: Parcel) -> Any:
    return tuple, (_contents(parcel.function),)


copyreg.pickle(Parcel, _reduce_parcel)
