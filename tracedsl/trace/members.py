"""Reading attributes that would otherwise lead past the stand-ins, to classes and objects that nothing guards."""

from __future__ import annotations

import enum
import functools
from collections.abc import Hashable
from typing import Any

from .context import current
from .library import is_library, is_pure
from .objects import Instance, bound_member, class_attribute, fill_dataclass, has_generated_init, real_object
from .sources import MISSING
from .trees import Traced, is_users


def class_of(value: Any) -> Any:
    return current().outside.known(value.__class__) if issubclass(type(value), Instance) else value.__class__


class Parent:
    """`super(kind, instance)`."""

    def __init__(self, kind: type, instance: Any) -> None:
        self.parts = kind, instance

    def __getattribute__(self, name: str) -> Any:
        kind, instance = object.__getattribute__(self, "parts")
        target = real_object(instance)
        bases = (target if isinstance(target, type) else type(target)).__mro__
        base = next((base for base in bases[bases.index(kind) + 1 :] if name in vars(base)), object)
        if is_pure(base):
            return getattr(super(kind, target if isinstance(target, type) else instance), name)
        if name == "__init__" and has_generated_init(base):
            return functools.partial(fill_dataclass, instance, base)
        return bound_member(current().outside, instance, base, name)


def _guarded(owner: Any, name: str) -> Any:
    outside = current().outside
    label = getattr(owner, "__name__", type(owner).__name__)
    value = outside.bring(outside.attribute(outside.path("constant", None, owner, label), name))
    return getattr(owner, name) if value is MISSING else value


def attribute(value: Any, name: str) -> Any:
    """`value.name`. Enums, named tuples, exception classes and the keys of dicts and sets have no stand-ins."""
    kind = type(value)
    if name == "__class__":
        return class_of(value)
    if issubclass(kind, Traced) or is_users(value):
        return getattr(value, name)
    if issubclass(kind, type):
        return getattr(value, name) if is_pure(value) else _guarded(value, name)
    if issubclass(kind, enum.Enum):
        is_fixed = name == "name" or (name == "value" and isinstance(value.value, Hashable))
        return getattr(value, name) if is_fixed else _guarded(value, name)
    if is_library(kind):
        return getattr(value, name)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        is_plain = name in kind._fields or name.startswith("_") or hasattr(tuple, name)
        if is_plain or class_attribute(kind, name) is MISSING:
            return getattr(value, name)
        return bound_member(current().outside, value, kind, name)
    return getattr(current().outside.known(value), name)
