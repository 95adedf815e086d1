"""Puts a call's arguments in the order of the parameters, which is the only form that native entries take."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

_ABSENT = object()


def _anything(*args: Any, **kwargs: Any) -> None: ...


class Parameters:
    """`arrange` has the function's own signature, so Python does the binding and words its errors. It passes on one
    value for each parameter, and reads defaults anew on every call.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        model: Any = function if isinstance(function, FunctionType) else _anything
        self.model, self.code = model, model.__code__
        self._kinds = {p.name: p.kind for p in inspect.signature(_bare(model)).parameters.values()}
        self.names = list(self._kinds)
        self.are_positional = all(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in self._kinds.values())
        self._namespace = {"_td_function": model, "_td_absent": _ABSENT}
        count, defaults = self.code.co_argcount, len(model.__defaults__ or ())
        lookups = {
            name: f"__defaults__[{k - count}]" for k, name in enumerate(self.names[:count]) if count - k <= defaults
        }
        lookups |= {name: f"__kwdefaults__[{name!r}]" for name in model.__kwdefaults__ or ()}
        values = (f"_td_function.{lookups[x]} if {x} is _td_absent else {x}" if x in lookups else x for x in self.names)
        exec(f"def arrange{inspect.signature(_bare(model))}: return _td_target({', '.join(values)})", self._namespace)
        self.arrange: Any = self._namespace["arrange"]
        self.arrange.__defaults__ = (_ABSENT,) * defaults
        self.arrange.__kwdefaults__ = dict.fromkeys(model.__kwdefaults__ or (), _ABSENT)
        self.arrange.__qualname__ = getattr(function, "__qualname__", "function")
        self.arrange.__code__ = self.arrange.__code__.replace(co_filename=__file__)

    def call_by(self, keywords: Sequence[str]) -> None:
        """Gives positional parameters other keywords, which need not be identifiers."""
        self.arrange.__code__ = self.arrange.__code__.replace(co_varnames=tuple(keywords))

    def lead_to(self, target: Callable[..., Any]) -> None:
        self._namespace["_td_target"] = target

    def values(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        namespace = self._namespace | {"_td_target": lambda *values: values}
        bind = FunctionType(self.arrange.__code__, namespace, None, self.arrange.__defaults__)
        bind.__kwdefaults__, bind.__qualname__ = self.arrange.__kwdefaults__, self.arrange.__qualname__
        return bind(*arguments, **keywords)

    def spread(self, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments of a call that gives the parameters these values."""
        arguments: list[Any] = []
        keywords: dict[str, Any] = {}
        for (name, kind), value in zip(self._kinds.items(), values):
            if kind <= inspect.Parameter.VAR_POSITIONAL:
                arguments += value if kind == inspect.Parameter.VAR_POSITIONAL else [value]
            else:
                keywords |= value if kind == inspect.Parameter.VAR_KEYWORD else {name: value}
        return arguments, keywords


def _bare(function: FunctionType) -> FunctionType:
    """The function without defaults, annotations or a `__wrapped__` to follow."""
    return FunctionType(function.__code__, {}, None, None, function.__closure__)
