"""Makes a compiled function pass for the one that it wraps, with tools that look into functions or patch them."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from .trace.objects import Jitted
from .trace.registry import HANDLERS

R = TypeVar("R")
# Not `__closure__`: IPython overwrites that in memory, at a function's offset. Without it, it reloads the module.
_FORWARDED = ("__code__", "__defaults__", "__kwdefaults__", "__globals__", "__builtins__")


class Parcel:
    """Pickles as the contents of a compiled function."""

    def __init__(self, function: Any) -> None:
        self.function = function


class Likeness(functools.partial[R], Jitted):
    """`%autoreload` updates only what `isinstance` takes for a function, by assigning its code and its `__dict__`."""

    __slots__ = ("_made_carrier",)
    _made_carrier: Any

    def _start_over(self) -> None:
        """Forgets all that was compiled."""
        raise NotImplementedError

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        """A function to the reloader and `help` alone. cloudpickle would send its code, and lose what wraps it."""
        asker = sys._getframe(1)
        is_reloader = dict.get(asker.f_globals, "__name__") == "IPython.extensions.autoreload"
        is_help = asker.f_back is not None and asker.f_back.f_code is inspect.isroutine.__code__
        return FunctionType if is_reloader or is_help else type(self)

    @property
    def func(self) -> Callable[..., Any]:
        """Dask names and hashes a `partial` by this. The native entry that is really called would tell it nothing."""
        return self.__wrapped__

    @property
    def _carrier(self) -> Any:
        """A plain function whose name leads through this one. Its parcel is pickled only if it goes by value."""
        if not hasattr(self, "_made_carrier"):
            carrier: Any = FunctionType((lambda: None).__code__, {})
            carrier.__module__, carrier.__qualname__ = self.__module__, f"{vars(self)['__qualname__']}._carrier"
            carrier.parcel = Parcel(self)
            self._made_carrier = carrier
        return self._made_carrier

    def __getattr__(self, name: str) -> Any:
        if name in _FORWARDED:
            return getattr(self.__wrapped__, name)
        raise AttributeError(f"a compiled function has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FORWARDED:
            setattr(self.__wrapped__, name, value)
        elif name == "__dict__":
            vars(self).update(value)
            self._start_over()
        else:
            object.__setattr__(self, name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return HANDLERS["reduce"](self, protocol)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self
