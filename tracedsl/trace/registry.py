"""The tables that say how each NumPy function, method and ufunc is traced. `tracedsl.ops` fills them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Unfused(Exception):
    """An implementation does not cover these arguments, so the real function runs in a `call` node."""


@dataclass(frozen=True, slots=True)
class Op:
    implementation: Callable[..., Any]
    kind: Literal["fused", "called", "refused"]
    # Whether it is traced even on constant arguments, as `np.zeros` must be. Others then run at trace time.
    always: bool = False


FUNCTIONS: dict[Any, Op] = {}
METHODS: dict[str, Callable[..., Any]] = {}
PROPERTIES: dict[str, Callable[..., Any]] = {}
# The fallbacks, by name: "ufunc" takes (ufunc, method name, inputs, keywords), and "function" and "effect" take
# (function, arguments, keywords).
HANDLERS: dict[str, Callable[..., Any]] = {}


def implements(
    *functions: Any, method: str = "", kind: Literal["fused", "called", "refused"] = "fused", always: bool = False
) -> Callable[[F], F]:
    """Registers the decorated function for `functions`, and for the `ndarray` method of that name."""

    def register(implementation: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, Op(implementation, kind, always)))
        if method:
            METHODS[method] = implementation
        return implementation

    return register


def registers(table: dict[str, Callable[..., Any]], name: str) -> Callable[[F], F]:
    def register(implementation: F) -> F:
        table[name] = implementation
        return implementation

    return register
