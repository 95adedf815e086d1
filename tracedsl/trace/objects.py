"""Stand-ins for the user's objects, classes and functions, which trace their code and guard what it reads."""

from __future__ import annotations

import builtins
import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..errors import TraceError
from .array import Array, fresh
from .calls import Expected, call
from .context import ACTIVE, NeedsUnrolling, current
from .convert import asarray
from .library import is_library, is_pure, note_change, route, routed, write_refusal
from .number import Number, kind_of, pinned, unless_huge
from .registry import HANDLERS
from .rewrite import check_traceable_as_is, rewritten
from .source_code import nested_code
from .sources import MISSING, Source
from .trees import Rebuild, children, map_leaves

if TYPE_CHECKING:
    from .outside import Outside

_get, _set = object.__getattribute__, object.__setattr__


class Jitted:
    """What the tracer needs to know of a compiled function, to trace a call of it inline."""

    __td_jitted__ = True
    __wrapped__: Callable[..., Any]
    signature: Any


def refuse_write(what: str) -> NoReturn:
    raise write_refusal(what)


def class_attribute(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


class Instance:
    """An object from outside, which is read-only, or with no `source` one that the trace made."""

    __slots__ = ("outside", "source", "target")
    __td_user__ = True

    def __init__(self, outside: Outside, source: Source | None, target: Any = None) -> None:
        _set(self, "outside", outside)
        _set(self, "source", source)
        _set(self, "target", outside.value(source) if source else target)

    def __getattribute__(self, name: str) -> Any:
        outside, source, target = (_get(self, slot) for slot in Instance.__slots__)
        if name == "__class__":
            return type(target)
        if name == "__dict__" and source is None:
            return vars(target)
        found = class_attribute(type(target), name)
        if isinstance(found, property) and not is_library(found.fget):
            return bound_member(outside, self, type(target), name)
        is_own = name in getattr(target, "__dict__", ()) or isinstance(found, MemberDescriptorType)
        if source is None and not is_own and found is MISSING and hasattr(type(target), "__getattr__"):
            return _special(self, "__getattr__", name)
        if source is None and (is_own or found is MISSING):
            return _get(target, name)
        if source is None and isinstance(found, functools.cached_property):
            return vars(target).setdefault(name, outside.bring(outside.attribute(_member(self, name), "func"))(self))
        if source is None:
            return bound_member(outside, self, type(target), name)
        value = outside.bring(outside.attribute(source, name))
        if value is MISSING:
            raise AttributeError(f"'{type(target).__name__}' object has no attribute '{name}'")
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        target = _get(self, "target")
        if class_attribute(type(target), "__setattr__") is not _set and _get(self, "source") is None:
            _special(self, "__setattr__", name, value)
        else:
            set_attribute(self, name, value)

    def __delattr__(self, name: str) -> None:
        if _get(self, "source") is not None:
            refuse_write(f"the attribute `{name}`")
        note_change(self)
        delattr(_get(self, "target"), name)

    def __td_children__(self) -> tuple[Sequence[Any], Rebuild] | None:
        outside, source, target = (_get(self, slot) for slot in Instance.__slots__)
        if source is not None:
            return None
        kind = type(target)
        slots = [name for name in dir(kind) if isinstance(class_attribute(kind, name), MemberDescriptorType)]
        names = [name for name in (*getattr(target, "__dict__", ()), *slots) if hasattr(target, name)]

        def rebuild(items: Sequence[Any]) -> Any:
            made = object.__new__(kind)
            for name, item in zip(names, items):
                _set(made, name, item)
            trace = ACTIVE.get()
            return Instance(trace.outside, None, made) if trace else made

        return [_get(target, name) for name in names], rebuild

    def __bool__(self) -> bool:
        answers = (_special(self, name) for name in ("__bool__", "__len__"))
        return bool(next((answer for answer in answers if answer is not NotImplemented), True))

    def __str__(self) -> str:
        text = _special(self, "__str__")
        return repr(self) if text is NotImplemented else text

    def __format__(self, specification: str) -> str:
        text = _special(self, "__format__", specification)
        return object.__format__(self, specification) if text is NotImplemented else text

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TraceError(f"A {self.__class__.__name__} is used as an array. Pass a NumPy array instead.")


def _member(instance: Instance, name: str) -> Source:
    outside, kind = _get(instance, "outside"), type(_get(instance, "target"))
    return outside.attribute(outside.path("constant", None, kind, kind.__name__), name)


def bound_member(outside: Outside, receiver: Any, kind: type, name: str) -> Any:
    """What `kind` defines under that name, as read through `receiver`, which is an object or a class."""
    found = class_attribute(kind, name)
    member = outside.attribute(outside.path("constant", None, kind, kind.__name__), name)
    is_class = isinstance(real_object(receiver), type)
    if isinstance(found, property) and not is_class:
        return outside.bring(outside.attribute(member, "fget"))(receiver)
    if isinstance(found, classmethod):
        owner = receiver if is_class else outside.known(receiver.__class__)
        return MethodType(outside.bring(outside.attribute(member, "__func__")), owner)
    is_method = not is_class and (type(found) is FunctionType or isinstance(found, Jitted))
    return MethodType(outside.bring(member), receiver) if is_method else outside.bring(member)


def set_attribute(instance: Instance, name: str, value: Any) -> None:
    """`object.__setattr__` on a stand-in."""
    outside, source, target = (_get(instance, slot) for slot in Instance.__slots__)
    if isinstance(class_attribute(type(target), name), property):
        outside.bring(outside.attribute(_member(instance, name), "fset"))(instance, value)
    elif source is None:
        note_change(instance)
        _set(target, name, value)
    elif getattr(instance, name, MISSING) is not value:  # `self.w += x` assigns the array that was there.
        refuse_write(f"`{source.label}.{name}`")


def _special(instance: Instance, name: str, *arguments: Any, **keywords: Any) -> Any:
    kind = type(_get(instance, "target"))
    found = class_attribute(kind, name)
    if found in (MISSING, None, getattr(object, name, MISSING)):
        return NotImplemented
    if type(found) is not FunctionType and not isinstance(found, Jitted):
        raise TraceError(
            f"Compiled code cannot follow what a {kind.__name__} does here, or see it change. "
            "Use it outside the compiled function, and pass in arrays, numbers, lists or dicts."
        )
    return route(_get(instance, "outside").bring(_member(instance, name)))(instance, *arguments, **keywords)


def _forward(name: str, required: bool) -> Callable[..., Any]:
    def forward(self: Instance, *arguments: Any, **keywords: Any) -> Any:
        result = _special(self, name, *arguments, **keywords)
        if result is NotImplemented and name == "__hash__":
            return id(_get(self, "target"))
        if result is NotImplemented and required:
            raise TypeError(f"'{self.__class__.__name__}' object has no {name}")
        return pinned(result) if name in ("__index__", "__int__", "__float__") else result

    return forward


_BINARY = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")
_OPTIONAL = ["lt", "le", "gt", "ge", "eq", "ne", "hash", *(side + name for name in _BINARY for side in ("", "r", "i"))]
_REQUIRED = ["call", "getitem", "setitem", "len", "iter", "contains", "neg", "abs", "index", "int", "float", "repr"]
for _name in [*_OPTIONAL, *_REQUIRED, "next", "reversed", "enter", "exit"]:
    setattr(Instance, f"__{_name}__", _forward(f"__{_name}__", _name not in _OPTIONAL))


def check_tuple_class(kind: type) -> None:
    """Named tuples and enums have no stand-ins, so their operators run without hooks and must read nothing."""
    is_enum = issubclass(kind, enum.Enum)
    for base in kind.__mro__[:-2] if is_enum or issubclass(kind, tuple) else ():
        for name, member in vars(base).items():
            if is_pure(base) or (is_enum and (base.__module__ == "enum" or name.strip("_") not in _OPTIONAL)):
                continue
            function = member.fget if isinstance(member, property) else member if name.startswith("__") else None
            if type(function) is FunctionType and not is_library(function):
                names = (name for code in nested_code(function.__code__) for name in code.co_names)
                read = [function.__globals__[name] for name in names if name in function.__globals__]
                if function.__closure__ or not all(type(x) is ModuleType and is_pure(x) for x in read):
                    raise TraceError(f"`{kind.__name__}.{name}` reads outside values. Make it a plain method.")


class UserClass(Instance):
    __slots__ = ()

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, _get(self, "target"))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        outside, kind = _get(self, "outside"), _get(self, "target")
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            check_tuple_class(kind)
            return kind(*arguments, **keywords)
        if kind.__new__ is not object.__new__ or type(kind).__call__ is not type.__call__:
            raise TraceError(f"A `{kind.__name__}` cannot be made in compiled code. Make it outside, and pass it in.")
        instance = Instance(outside, None, object.__new__(kind))
        if has_generated_init(kind):
            fill_dataclass(instance, kind, *arguments, **keywords)
        else:
            _special(instance, "__init__", *arguments, **keywords)
        return instance


def has_generated_init(kind: Any) -> bool:
    code = getattr(kind.__init__, "__code__", None)
    return dataclasses.is_dataclass(kind) and code is not None and code.co_filename == "<string>"


def fill_dataclass(instance: Instance, kind: Any, /, *arguments: Any, **keywords: Any) -> None:
    """What the generated `__init__` does. It has no source."""
    outside = _get(instance, "outside")
    given = dict(inspect.signature(kind).bind(*arguments, **keywords).arguments)
    for field in dataclasses.fields(kind):
        if field.name in given:
            set_attribute(instance, field.name, given.pop(field.name))
        elif field.default_factory is not dataclasses.MISSING:
            set_attribute(instance, field.name, route(field.default_factory)())
        elif field.default is not dataclasses.MISSING:
            set_attribute(instance, field.name, outside.known(field.default))
    if hasattr(kind, "__post_init__"):
        _special(instance, "__post_init__", *given.values())


class _Globals(dict[str, Any]):
    """The globals of a traced function, which bring in each name when it is first read."""

    def __init__(self, outside: Outside, source: Source, has_hooks: bool) -> None:
        self.outside, self.source, self.function = outside, source, outside.value(source)
        self.adapt = (lambda value: value) if has_hooks else routed
        names = {"__name__": self.function.__globals__.get("__name__"), "__td__": HANDLERS["hooks"]}
        super().__init__(names, __builtins__={"__import__": self._import})

    def _import(self, name: str, _: Any = None, __: Any = None, names: Any = (), level: int = 0) -> Any:
        return self.adapt(self.outside.known(__import__(name, self.function.__globals__, None, names, level)))

    def free_variable(self, name: str) -> Any:
        cells = self.outside.attribute(self.source, "__closure__")
        cell = self.outside.path("item", cells, self.function.__code__.co_freevars.index(name), f"the cell of {name}")
        return self.adapt(
            self.outside.bring(self.outside.path("attribute", self.outside.canonical(cell), "cell_contents", name))
        )

    def __missing__(self, name: str) -> Any:
        outside = self.outside
        if name in self.function.__code__.co_freevars:
            value = self.free_variable(name)
        else:
            if self.source.step == "constant":
                module = outside.path("constant", None, self.function.__globals__, "globals()")
            else:  # Each unpickled copy of a function has globals of its own.
                module = outside.attribute(self.source, "__globals__")
            value = outside.bring(outside.path("global", outside.canonical(module), name, name))
            value = self.adapt(vars(builtins).get(name, MISSING) if value is MISSING else value)
        if value is MISSING:
            raise KeyError(name)
        return value


class UserFunction(Instance):
    """A function, guarded by its code and not its identity, so that a closure made anew is not traced anew."""

    __slots__ = ()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        outside, source, target = (_get(self, slot) for slot in Instance.__slots__)
        if isinstance(target, Jitted):
            outside.assume(outside.attribute(source, "signature"), "is")
            body = outside.bring(outside.attribute(source, "__wrapped__"))
            return HANDLERS["inline"](target, arguments, keywords, body)
        code = outside.assume(outside.attribute(source, "__code__"), "equals")  # Unpickling makes new, equal code.
        hooked = rewritten(target)
        names = _Globals(outside, source, has_hooks=hooked is not None)
        if hooked is None:
            check_traceable_as_is(code)
        cells = None if hooked else tuple(CellType(names.free_variable(name)) for name in code.co_freevars)
        function = FunctionType(hooked or code, names, target.__name__, None, cells)
        if len(arguments) < code.co_argcount and not keywords.keys() >= set(
            code.co_varnames[len(arguments) : code.co_argcount]
        ):
            function.__defaults__ = map_leaves(names.adapt, outside.bring(outside.attribute(source, "__defaults__")))
        if code.co_kwonlyargcount:
            function.__kwdefaults__ = map_leaves(
                names.adapt, outside.bring(outside.attribute(source, "__kwdefaults__"))
            )
        if hooked is None:
            arguments = tuple(map(names.adapt, arguments))
            keywords = {name: names.adapt(value) for name, value in keywords.items()}
        try:
            return function(*arguments, **keywords)
        except NeedsUnrolling as error:
            if hooked is not None:
                raise
            raise TraceError(
                f"The source of `{code.co_name}` is not available, and without it control flow cannot depend on data. "
                "Define the function in a file or a notebook cell."
            ).with_traceback(error.__traceback__) from None


def real_object(value: Any) -> Any:
    return _get(value, "target") if issubclass(type(value), Instance) else value


def source_of(value: Any) -> Source | None:
    if type(value) is Array:
        return value.cell.source if value.index is None else None
    return _get(value, "source") if issubclass(type(value), Instance) else None


def as_returned(value: Any) -> Any:
    """The result of a compiled function: each number in it is a 0-d array, unless its container is the caller's."""
    if (parts := children(value)) and id(value) not in current().outside.containers:
        return parts[1](list(map(as_returned, parts[0])))
    if type(value := unless_huge(value)) is Number and value.is_unsigned:
        return call(np.asarray, (value,), {}, Expected(object))  # Whether that is an i64 or a u64 depends on the value.
    is_scalar = value.is_scalar if type(value) is Array else issubclass(type(value), np.number | np.bool_)
    too_big = type(value) is int and not -(2**63) <= value < 2**64
    return fresh(asarray(value).snapshot()) if (is_scalar or kind_of(value)) and not too_big else value
