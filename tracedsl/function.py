"""`jit`: the callable, its traces, and their compiled variants.

A call goes straight to the newest variant's native entry. Each entry tests its guards and otherwise passes the call
to the one before it, so only a call that none of them takes reaches Python, in `_compile_and_call`.
"""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, overload

from typing_extensions import ParamSpec

from . import ops  # noqa: F401  # Registers NumPy's functions with the tracer.
from .codegen.target import host_target
from .display import Stages, history_html, history_text, watching
from .errors import FallbackWarning, TraceError, without_our_frames
from .failures import as_arrays, explain
from .graph.facts import passes
from .graph.signature import Signature
from .graph.sizes import Symbol
from .likeness import Likeness
from .parameters import Parameters
from .pipeline import Compiled, compile_variant, layouts
from .runtime.library import call_directly, load_entry, native_callable
from .runtime.link import COMPILING
from .runtime.objects import may_overlap
from .trace.calls import Surprise
from .trace.context import ACTIVE
from .trace.source_code import file_texts, remember_source
from .trace.sources import Source, Unusual, resolve, symbol_values
from .trace.tracer import Recording, inline, record

MAX_TRACES = 128
_MOST_SPECIALISED = 24  # After so many variants of one trace, new ones take short axes as they come.
P = ParamSpec("P")
R = TypeVar("R")


class CacheInfo(NamedTuple):
    traces: int
    variants: int


@dataclass(slots=True)
class Traced:
    recording: Recording
    reason: str  # Why the traces before it did not serve.
    variants: list[tuple[Any, Any, Callable[..., Any]]] = field(default_factory=list)  # Layouts, guards, entry.

    def match(self, arguments: Sequence[Any]) -> tuple[list[Any], dict[Symbol, int]] | str:
        """The values of the sources and symbols on this call, or else the first assumption that it breaks."""
        values = resolve(self.recording.sources, arguments)
        if isinstance(values, Source):
            return str(values)
        sizes = symbol_values(self.recording.sources, values)
        failed = passes(self.recording.guards, sizes)
        return (values, sizes) if failed is None else str(failed)


def _not_yet_set() -> Any:
    raise AssertionError


class Function(Likeness[R], Generic[P, R]):
    """A compiled function. It is a `partial` because that forwards a call without entering the interpreter."""

    # Not in `__dict__`, which `functools.wraps` copies and `%autoreload` replaces.
    __slots__ = ("_entries", "_parameters", "_warned", "traced")
    signature: Signature | None
    traced: list[Traced]

    def __new__(cls, function: Callable[P, R], signature: Signature | None) -> Function[P, R]:
        return super().__new__(cls, _not_yet_set)

    def __init__(self, function: Callable[P, R], signature: Signature | None) -> None:
        functools.update_wrapper(self, function)
        self.signature = signature
        self._warned: set[str] = set()
        self._entries: list[Any] = []  # Kept even when out of date, as another thread may be running one.
        self._start_over()
        if isinstance(function, FunctionType):
            remember_source(function.__code__.co_filename, next(file_texts(function)))

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...  # type: ignore[override]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<compiled function {self._name}>"

    def __str__(self) -> str:
        return history_text(self._name, [(traced.recording, traced.reason) for traced in self.traced])

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        return history_html(self._name, [(traced.recording, traced.reason) for traced in self.traced])

    @property
    def _name(self) -> str:
        return str(getattr(self, "__qualname__", self.__wrapped__))

    def cache_info(self) -> CacheInfo:
        """How many times the body has been traced, and how many native variants those traces have."""
        return CacheInfo(len(self.traced), sum(len(traced.variants) for traced in self.traced))

    def inspect(self, *args: P.args, **kwargs: P.kwargs) -> Stages:
        """The stages of compiling for these arguments, without running the function."""
        if self._parameters.code is not self._parameters.model.__code__:
            self._start_over()
        parameters = self._parameters
        try:
            arguments = parameters.bind(*args, **kwargs)
        except TypeError as error:
            if parameters.names[:1] in (["self"], ["cls"]):
                error.add_note(f"`inspect` is not bound. Pass the object first: {self._name}.inspect(obj, ...).")
            raise
        with COMPILING:
            try:
                traced, values, sizes = self._find(arguments, {})
            except Unusual as reason:
                raise TraceError(f"This call would run undecorated: {reason}.") from None
            recording = traced.recording
            with watching() as seen:
                record(
                    self.__wrapped__, parameters.names, arguments, parameters.spread, self.signature, recording.hints
                )
            return Stages(self._name, recording, compile_variant(recording, values, sizes, host_target()), values, seen)

    def _start_over(self) -> None:
        self._parameters, self.traced = Parameters(self.__wrapped__), []
        self._lead_to(native_callable("td_relay", self._compile_and_call))

    def _lead_to(self, entry: Callable[..., Any]) -> None:
        self._entries.append(entry)
        self._parameters.lead_to(entry)
        first = entry if self._parameters.are_positional else self._parameters.arrange
        functools.partial.__setstate__(self, (first, (), None, self.__dict__))  # type: ignore[attr-defined]

    def _run_undecorated(self, values: Sequence[Any]) -> Any:
        arguments, keywords = self._parameters.spread(values)
        return self.__wrapped__(*arguments, **keywords)

    def _compile_and_call(self, *arguments: Any, **keywords: Any) -> Any:
        """Returns the result, or the exception to raise, so that the traceback has no frame of ours."""
        try:
            if self._parameters.code is not self._parameters.model.__code__:  # As by `%autoreload`.
                parameters = self._parameters
                self._start_over()
                given, named = (arguments, keywords) if parameters.are_positional else parameters.spread(arguments)
                return self(*given, **named)
            if keywords or len(arguments) != len(self._parameters.names):
                return self._parameters.arrange(*arguments, **keywords)
            return self._call(arguments, {})
        except Exception as error:
            return without_our_frames(error)

    def _call(self, arguments: Sequence[Any], hints: dict[Hashable, Any]) -> Any:
        if ACTIVE.get() is not None:
            return inline(self, *self._parameters.spread(arguments))
        if os.environ.get("TRACEDSL_DISABLE", "0") not in ("", "0"):
            if self.signature:
                self.signature.check_arguments(*self._declared(arguments))
            return as_arrays(self._run_undecorated(arguments))
        try:
            with COMPILING:
                entry = self._entry(*self._find(arguments, hints))
        except Unusual as unusual:
            reason = str(unusual)
        else:
            return entry(*arguments)
        if reason and reason not in self._warned:
            warnings.warn(f"{self!r} runs undecorated, because {reason}.", FallbackWarning, stacklevel=3)
            self._warned.add(reason)
        return as_arrays(self._run_undecorated(arguments))

    def _declared(self, arguments: Sequence[Any]) -> tuple[Sequence[str], Sequence[Any]]:
        """The parameters that the signature is about: all but a method's `self`."""
        skipped = self._parameters.names[:1] == ["self"]
        return self._parameters.names[skipped:], arguments[skipped:]

    def _find(
        self, arguments: Sequence[Any], hints: dict[Hashable, Any]
    ) -> tuple[Traced, list[Any], dict[Symbol, int]]:
        if self.signature:
            self.signature.check_arguments(*self._declared(arguments))
        reason = "it was the first call"
        for traced in self.traced:
            found = traced.match(arguments)
            if isinstance(found, str):
                reason = f"the last trace assumed that {found}"
            elif all(traced.recording.hints.get(key) == hint for key, hint in hints.items()):
                return traced, *found
            else:
                reason = "a called function returned another type"
        if len(self.traced) >= MAX_TRACES:
            raise Unusual(f"it has been traced {MAX_TRACES} times")
        parameters, failure = self._parameters, None
        try:
            recording = record(self.__wrapped__, parameters.names, arguments, parameters.spread, self.signature, hints)
        except Exception as error:
            failure = error
        if failure:
            raise explain(failure, self.__wrapped__, lambda: self._run_undecorated(arguments))
        self.traced.append(traced := Traced(recording, reason))
        found = traced.match(arguments)
        if isinstance(found, str):
            raise TraceError(f"A value from outside changes each time it is read: the trace assumed that {found}.")
        return traced, *found

    def _entry(self, traced: Traced, values: list[Any], sizes: dict[Symbol, int]) -> Callable[..., Any]:
        recording = traced.recording
        _check_writes(recording.sources, values)
        layout = layouts(recording, values)
        for other, guards, entry in traced.variants:
            if other == layout and passes(guards, sizes) is None:
                return entry
        compiled = compile_variant(recording, values, sizes, host_target(), len(traced.variants) < _MOST_SPECIALISED)
        entry = self._load(recording, compiled)
        traced.variants.append((layout, compiled.variant.guards, entry))
        self._lead_to(entry)
        return entry

    def _load(self, recording: Recording, compiled: Compiled) -> Callable[..., Any]:
        kept = compiled.kept, recording.sources
        entry = load_entry(compiled.module, compiled.has_loops, self._entries[-1], self._parameters.arrange, kept)
        if not recording.may_be_surprised:
            return entry

        def watched(*arguments: Any, **keywords: Any) -> Any:
            try:
                try:
                    return entry(*arguments, **keywords)
                except Surprise as surprise:
                    hints, retrying = recording.hints | {surprise.key: surprise.hint}, surprise.retrying(recording)
                with retrying:
                    positional = self._parameters.are_positional
                    return self._call(self._parameters.bind(*arguments, **keywords) if positional else arguments, hints)
            except Exception as error:
                return without_our_frames(error)

        return native_callable("td_relay", watched)


call_directly(Function)


def _check_writes(sources: list[Source], values: list[Any]) -> None:
    arrays = [(source, value) for source, value in zip(sources, values) if source.test == "array"]
    for source, written in arrays:
        if source.written and not written.flags.writeable:
            raise Unusual("")  # NumPy raises its own error if the write is reached.
        for other, array in arrays if source.written else ():
            if may_overlap(written, None if other is source else array):
                raise Unusual(
                    f"`{source.label}` is written and may overlap {'itself' if other is source else f'`{other.label}`'}"
                )


@overload
def jit(function: Callable[P, R], /) -> Function[P, R]: ...
@overload
def jit(signature: str | None = None, /) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def jit(target: Any = None, /) -> Any:
    """Compiles a NumPy function on its first call: `@jit`, or `@jit("f32[n, m], f32[m] -> f32[n]")`.

    The result does what the function does, or raises `TraceError`. A signature is checked on every call.
    """
    if target is None or isinstance(target, str):
        signature = None if target is None else Signature.parse(target)
        return lambda function: _compiled(function, signature)
    return _compiled(target, None)


def _compiled(function: Any, signature: Signature | None) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_compiled(function.__func__, signature))
    if isinstance(function, Function):
        return _compiled(function.__wrapped__, signature or function.signature)
    if not callable(function):
        raise TypeError(f"jit takes a function or a signature, not {type(function).__name__}")
    return Function(function, signature)
