"""Puts a call's arguments in the order of the parameters, which is the only form that native entries take."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from .runtime.library import native_callable

_ABSENT = object()


def _anything(*args: Any, **kwargs: Any) -> None: ...


class Parameters:
    """`bind` has the function's own signature, so Python does the binding and words its errors. It returns one value
    for each parameter, and reads defaults anew on every call. `arrange` is native, and passes those values on.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        model: Any = function if isinstance(function, FunctionType) else _anything
        self.model, self.code = model, model.__code__
        signature = inspect.signature(_bare(model))
        self._kinds = {parameter.name: parameter.kind for parameter in signature.parameters.values()}
        self.names = list(self._kinds)
        self.are_positional = all(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in self._kinds.values())
        count, defaults = self.code.co_argcount, len(model.__defaults__ or ())
        lookups = {self.names[k]: f"__defaults__[{k - count}]" for k in range(count - defaults, count)}
        lookups |= {name: f"__kwdefaults__[{name!r}]" for name in model.__kwdefaults__ or ()}
        values = (f"_td_function.{lookups[x]} if {x} is _td_absent else {x}" if x in lookups else x for x in self.names)
        text = f"lambda {str(signature)[1:-1]}: ({''.join(f'{value}, ' for value in values)})"
        self.bind: Any = eval(text, {"_td_function": model, "_td_absent": _ABSENT})
        self.bind.__defaults__ = (_ABSENT,) * defaults
        self.bind.__kwdefaults__ = dict.fromkeys(model.__kwdefaults__ or (), _ABSENT)
        self.bind.__qualname__ = getattr(function, "__qualname__", "function")
        self._pair = [self.bind, None]
        self.arrange = native_callable("td_arrange", self._pair)

    def call_by(self, keywords: Sequence[str]) -> None:
        """Gives positional parameters other keywords, which need not be identifiers."""
        self.bind.__code__ = self.bind.__code__.replace(co_varnames=tuple(keywords))

    def lead_to(self, target: Callable[..., Any]) -> None:
        self._pair[1] = target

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
