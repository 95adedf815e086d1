"""The trace in progress: the graph so far, what is known about sizes, and the questions that can be asked of it."""

from __future__ import annotations

import functools
import re
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from ..errors import PACKAGE, TraceError
from ..graph.facts import Condition, Facts, equal
from ..graph.nodes import (
    NO_VALUE,
    Bind,
    Block,
    Call,
    Check,
    Constant,
    Copy,
    Index,
    Input,
    Map,
    Node,
    SourceLine,
    base_of,
)
from ..graph.sizes import Size, SizeLike, Symbol
from ..graph.types import BOOL, I64, ArrayType

MAX_NODES = 100_000
AVOID_UNROLLING = (
    "A loop over a Python container, or one that changes a list, is unrolled: loop over a range and write into an "
    "array instead."
)
ACTIVE: ContextVar[Trace | None] = ContextVar("tracedsl_trace", default=None)
N = TypeVar("N", bound=Node)


class Restart(BaseException):
    """Tracing must begin again with a hint. Not an `Exception`, so that no handler of the user's takes it."""

    def __init__(self, key: Hashable, hint: Any) -> None:
        self.key, self.hint = key, hint


class Unreachable(BaseException):
    """Every path to this point raises at run time."""


class NeedsUnrolling(TraceError):
    """Code that might be traced if one of `loops` ran at trace time; any enclosing loop, if that is None."""

    def __init__(self, message: str, loops: set[Hashable] | None = None) -> None:
        super().__init__(message)
        self.loops = loops


def current() -> Trace:
    trace = ACTIVE.get()
    if trace is None:
        raise TraceError("A traced value was used after its trace ended. Return it from the function instead.")
    return trace


def user_line(frame: FrameType, line: int) -> SourceLine | None:
    """The frame's place, unless it is in this package or in an array library."""
    code = frame.f_code
    library = str(dict.get(frame.f_globals, "__name__")).partition(".")[0]
    if code.co_filename.startswith(PACKAGE) or library in ("numpy", "scipy", "einops", "contextlib"):
        return None
    return SourceLine(code.co_filename, line, _written_name(code.co_qualname))


@functools.lru_cache
def _written_name(qualified: str) -> str:
    """The innermost function that the user wrote, as against those that rewriting made of its blocks."""
    names = qualified.split(".")
    return next((name for name in reversed(names) if not name.startswith(("__td", "<locals>"))), names[-1])


def origin() -> SourceLine | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    while frame and not (line := user_line(frame, frame.f_lineno)):
        frame = frame.f_back
    return line if frame else None


def is_mutable(node: Node) -> bool:
    base = base_of(node)
    return isinstance(base, Copy) or (isinstance(base, Input) and (base.by_reference or bool(base.shape)))


class Trace:
    def __init__(self, hints: dict[Hashable, Any]) -> None:
        self.hints = hints
        self.facts = Facts()
        self.blocks = [Block()]
        self.inputs: list[Input] = []
        # Counts writes and loop boundaries: a read of mutable storage is shared only within one epoch.
        self.epoch = 0
        self.has_effects = False
        self.guessed_calls = 0
        self.mixed_types = 0  # Counts the places where numbers of two dtypes met, and became the wider one.
        self.branched_on_floats = False  # If so, guarding on them instead may save a trace that fails.
        self.tries = 0  # How many `try` statements enclose this point.
        self.unrolled = 1  # How many times the enclosing unrolled loops repeat this point.
        self.may_reorder = False  # Whether NumPy might have given some temporary a layout other than C's.
        self.made_by: dict[Symbol | Node, Any] = {}  # A symbol's node, or the loop that a symbol or node belongs to.
        self.outside: Any = None
        self.last_checks: list[Callable[[], None]] = []  # Each may refuse the finished trace.
        self.place: SourceLine | None = None  # Where new nodes come from, if that is no line of Python.
        self.tied: weakref.WeakSet[Any] = weakref.WeakSet()  # The cells that have had a twin or a mirror.
        self.writes: list[tuple[Node, SourceLine | None]] = []
        # A write and its line, with the storage of a tied cell that it must not reach and the lines that tied it.
        self.ties_at_risk: list[tuple[Node, SourceLine | None, Node, Any]] = []
        self._shared: list[dict[Hashable, Any]] = [{}]
        self._names: set[str] = set()
        self._nodes = 0

    # Building

    def add(self, node: N) -> N:
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise TraceError(f"The function has more than {MAX_NODES:,} operations. {AVOID_UNROLLING}")
        if self.tries and isinstance(node, Check | Call):
            raise TraceError(
                "This operation can raise depending on the data, which a compiled `try` cannot catch. "
                "Test for the problem with `if`, or move the `try` outside the compiled function."
            )
        node.origin = self.place or origin()
        self.blocks[-1].nodes.append(node)
        return node

    def remember(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What `make` gave for this key earlier in this block or one around it, or else what it gives now."""
        for shared in self._shared:
            if key in shared:
                return shared[key]
        value = self._shared[-1][key] = make()
        return value

    def share(self, node: N) -> N:
        """Adds a node that is never written, unless the graph has its equal."""
        values = [getattr(node, name) for name in node.__match_args__]
        if isinstance(node, Constant):
            values[-1] = node.value.tobytes() if node.value.size <= 64 else id(node.value)
        epoch = self.epoch if any(map(is_mutable, node.operands)) else None
        key: Any = (type(node), epoch, *values)
        return self.remember(key, lambda: self.add(node))

    @contextmanager
    def nested(self, block: Block) -> Iterator[None]:
        """Traces into a block of a branch or a loop. What is learnt there is forgotten after it."""
        known = len(self.facts.local)
        self.blocks.append(block)
        self._shared.append({})
        try:
            yield
        finally:
            del self.blocks[-1], self._shared[-1], self.facts.local[known:]

    def symbol(
        self, label: str, low: SizeLike | None = 0, high: SizeLike | None = None, example: int | None = None
    ) -> Symbol:
        """A new symbol. Without an example it depends on data."""
        stem = name = re.sub(r"\W+", "_", label.replace(".shape", "")).strip("_") or "n"
        count = len(self._names)
        while name in self._names:
            name, count = f"{stem}{count}", count + 1
        self._names.add(name)
        symbol = Symbol(name, low, high, label if example is not None else name)
        if example is None:
            self.facts.dynamic.append(symbol)
        else:
            self.facts.examples[symbol] = example
        return symbol

    def bind(self, node: Node, name: str, low: SizeLike | None = None, high: SizeLike | None = None) -> Size:
        """An immutable rank-0 i64 node as a size, which the caller knows to be within the bounds."""

        def make() -> Size:
            symbol = self.symbol(name, low, high)
            self.made_by[symbol] = self.add(Bind(NO_VALUE, (node,), symbol))
            return symbol.size

        return self.remember(("bind", node, low, high), make)

    def constant(self, value: Any, dtype: np.dtype) -> Node:
        return self.share(Constant(ArrayType(dtype), (), np.array(value, dtype)))

    def size_node(self, size: Size) -> Node:
        size = self.facts.simplify(size)
        if size.value is not None:
            return self.constant(size.value, I64)
        return self.share(Index(ArrayType(I64), (), size))

    def condition_node(self, condition: Condition) -> Node:
        op = {"==": "equal", "!=": "not_equal", ">=": "less_equal"}[condition.relation]
        return self.share(Map(ArrayType(BOOL), (self.constant(0, I64), self.size_node(condition.size)), op))

    # Questions about sizes

    def decide(self, condition: Condition, what: str = "The structure of this code") -> bool:
        """The answer, guarded if it is not proved."""
        answer = self.facts.decide(condition)
        if answer is None:
            raise self.not_constant(f"{what} depends on whether {condition}", condition.size)
        return answer

    def pin(self, size: Size, what: str = "This code") -> int:
        """The size's value on this call. The trace then serves that value alone."""
        size = self.facts.simplify(size)
        if not self.facts.is_static(size):
            raise self.not_constant(f"{what} needs the value of `{size}` as a Python int", size)
        value = self.facts.example(size)
        self.facts.decide(equal(size, value))
        return value

    def not_constant(self, problem: str, *sources: Size | Node) -> NeedsUnrolling:
        loops: set[Hashable] = set()
        seen = set()
        stack: list[Any] = list(sources)
        while stack:
            item = stack.pop()
            if item not in seen:
                seen.add(item)
                stack += item.symbols if isinstance(item, Size) else getattr(item, "operands", ())
                stack += [item.size] if isinstance(item, Index) else []
                maker = self.made_by.get(item)
                stack += [maker] if isinstance(maker, Node) else []
                loops |= {maker} if isinstance(maker, tuple) else set()
        way_out = "Keep the values in a NumPy array and index that, or pass the number as an argument."
        return NeedsUnrolling(f"{problem}, which is not known until the data is. {way_out}", loops)

    def require(self, condition: Condition, fail: Callable[..., Any], *sizes: Size) -> None:
        """Unless the condition holds, calls `fail` with the sizes' values: now if that is known, or else at run time.

        `fail` raises what NumPy would. Conditions on the arguments become guards, and others checks.
        """
        answer = self.facts.decide(condition)
        if answer is False and all(map(self.facts.is_static, sizes)):
            try:
                raising(fail)(*map(self.facts.example, sizes))
            except Exception as error:
                symbols = sorted({symbol for size in sizes for symbol in size.symbols}, key=lambda symbol: symbol.key)
                error.sizes = {symbol.label: self.facts.examples[symbol] for symbol in symbols}  # type: ignore[attr-defined]
                raise
        if not answer:
            operands = (self.condition_node(condition), *map(self.size_node, sizes))
            self.add(Check(NO_VALUE, operands, raising(lambda *values: fail(*map(int, values)))))
            self.facts.local.append(Condition(self.facts.simplify(condition.size), condition.relation))


def raising(fail: Callable[..., Any]) -> Callable[..., None]:
    """`fail`, made sure to raise. It may return its exception, or redo in Python what could not be done natively."""

    def check_failed(*values: Any) -> None:
        result = fail(*values)
        if isinstance(result, BaseException):
            raise result
        raise TraceError(
            f"A Python number became {result!r}, which its compiled type cannot hold: ints have 64 bits, and floats "
            "stay real. Use a NumPy scalar such as np.uint64 or np.complex128 for it."
        )

    return check_failed
