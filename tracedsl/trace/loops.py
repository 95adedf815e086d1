"""Python's `for` and `while`. A loop is traced until its variables' types stop changing, whatever its trip count.

A loop that cannot be typed is tried again with its first trip run apart, and then unrolled, by way of hints.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import CellType, FunctionType
from typing import Any

from ..errors import TraceError
from ..graph.facts import at_least, equal
from ..graph.nodes import NO_VALUE, Block, Input, Loop
from ..graph.sizes import Size, pos, smaller
from ..graph.types import BOOL, ArrayType
from .array import Array
from .branches import RAISED, State, Variables, branch_on, choose, negate, outer_sizes, read, run_block, settled
from .calls import Expected, call
from .context import NeedsUnrolling, Restart, current
from .convert import as_size
from .merge import UNUSED, Form, Receipts, Same, Scalar, connect, hand_over, join, receive
from .number import DEFAULT_DTYPES, Number, kind_of, of_condition, of_size

PEEL, UNROLL = 1, 2
_SHORT, _MOST_COPIES = 4, 16  # A constant loop is unrolled up to this many trips, and a nest up to this many copies.


class Counted:
    """A sequence whose length is a size. `span` is the length where it is positive, and simpler to reason about."""

    def __init__(self, span: Size, item: Callable[[Size], Any], bounds: tuple[Any, ...] | None = None) -> None:
        self.span, self.item, self.bounds = span, item, bounds  # `bounds` are the arguments of a `range`.

    def __td_real__(self) -> Any:
        return list(self) if self.bounds is None else call(range, self.bounds, {}, Expected(range))

    def __len__(self) -> int:
        return current().pin(pos(self.span), "Iterating here")

    def __iter__(self) -> Iterator[Any]:
        return (self.item(Size.of(position)) for position in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return list(self)[key]


def counted_range(*bounds: Any) -> Counted:
    if not 1 <= len(bounds) <= 3:
        range(*bounds)
    start, stop, step = map(as_size, [(0, *bounds, 1), (*bounds, 1), bounds][len(bounds) - 1])
    limit = max(x.limit if type(x) is Number else 2**62 if type(x) is Array else abs(int(x)) for x in bounds)
    trace = current()
    trace.require(equal(step, 0).negated(), lambda: range(0, 0, 0))
    if trace.facts.is_static(step):
        trace.decide(at_least(step, 0))
    return Counted(-((start - stop) // step), lambda position: of_size(start + step * position, limit), bounds)


def as_counted(value: Any) -> Counted | None:
    if type(value) is Array and value.ndim:
        return Counted(value.dims[0], lambda position: value[of_size(position)])
    if type(value) is range:
        return counted_range(value.start, value.stop, value.step)
    return value if type(value) is Counted else None


def sequence(function: Any, *operands: Any, **keywords: Any) -> Counted | None:
    """`enumerate`, `zip` or `reversed` of counted sequences; None for anything else."""
    found = [as_counted(operand) for operand in (operands if function is zip else operands[:1])]
    parts = [part for part in found if part is not None]
    if not parts or len(parts) < len(found):
        return None
    first = parts[0]
    if function is reversed:
        return Counted(first.span, lambda position: first.item(first.span - 1 - position))
    if function is enumerate:
        start = as_size(operands[1] if len(operands) > 1 else keywords.get("start", 0))
        return Counted(first.span, lambda position: (of_size(start + position), first.item(position)))
    span = first.span
    for part in parts[1:]:
        if keywords.get("strict") and not current().decide(equal(pos(span), pos(part.span)), "A strict zip"):
            return None
        span = span if current().facts.decide(at_least(part.span, span)) else smaller(span, part.span)
    return Counted(span, lambda position: tuple(part.item(position) for part in parts))


@contextmanager
def _escalating(site: Hashable, can_unroll: bool) -> Iterator[None]:
    """Starts the trace over, with this loop peeled or unrolled, if that may help with what its body refuses."""
    try:
        yield
    except NeedsUnrolling as error:
        if error.loops is None or site in error.loops:
            escalate(site, can_unroll, may_peel=error.loops == {site})
        raise


def escalate(site: Hashable, can_unroll: bool = True, may_peel: bool = True) -> None:
    level = current().hints.get(site, 0)
    if level < PEEL and may_peel:
        raise Restart(site, PEEL)
    if level < UNROLL and can_unroll:
        raise Restart(site, UNROLL)


def _may_go_on(state: State, stops: tuple[str, ...]) -> Any:
    stopped: Any = False
    for name in stops:
        flag = state.cells[name].cell_contents
        stopped = flag if stopped is False else stopped | flag
    return negate(stopped)


def _is_retyped(start: Any, form: Form) -> bool:
    """Whether the loop turns a Python number into a value of another dtype."""
    kind = kind_of(start)
    return kind is not None and isinstance(form, Scalar) and form.dtype != DEFAULT_DTYPES[kind]


def _trace_loop(site: Hashable, state: State, span: Size | None, go: Any, trip: Callable[[Size], Any]) -> None:
    """`trip(index)` traces the body and returns whether to go on."""
    trace, before, is_outer = current(), state.get(), outer_sizes()
    forms: dict[str, Form] = {name: Same(before[name]) for name in state.lines}
    guessed_calls = trace.guessed_calls
    for _ in range(50):
        trace.guessed_calls = guessed_calls  # A call has one number, however often the body is traced.
        index = trace.symbol("trip", 0, None if span is None else span - 1)
        block, outer_nodes = Block(), sum(len(outer.nodes) for outer in trace.blocks)
        receipts: Receipts = []
        receipts.append((Input(ArrayType(BOOL), (), "go"), None))
        values = {name: receive(form, name, receipts, state.untypable(name, {site})) for name, form in forms.items()}
        trace.made_by.update(dict.fromkeys([index, *(node for node, _ in receipts)], site))
        trace.epoch += 1
        state.set(values)
        assuming = [] if span is None else [at_least(span, 1)]
        with state.watching_objects():
            again = run_block(block, lambda index=index: trip(index.size), assuming)  # type: ignore[misc]
        after = dict.fromkeys(forms, UNUSED) if again is RAISED else state.get()
        wider = {name: join(form, Same(after[name]), is_outer) for name, form in forms.items() if again is not RAISED}
        if again is not RAISED and wider != forms:
            forms = wider
            continue
        with trace.nested(block):
            handed = hand_over(Scalar(BOOL, bool), False if again is RAISED else again)
            block.yields = connect(
                receipts, handed + [x for name in forms for x in hand_over(forms[name], after[name])]
            )
        # An array from before the loop that got its storage in this pass was read without it earlier in the pass.
        if sum(len(outer.nodes) for outer in trace.blocks) == outer_nodes:
            break
    else:
        raise TraceError("The types of this loop's variables keep changing. Give each one type before the loop.")
    retyped = [before[name] for name, form in forms.items() if _is_retyped(before[name], form)]
    if any(type(start) is Number or start not in (0, 1, -1, math.inf, -math.inf) for start in retyped):
        # It must stay a Python number through the first trip, for that trip to round as it does in Python.
        escalate(site, can_unroll=False)
    if retyped and span is not None and trace.facts.is_static(span) and not trace.decide(at_least(span, 1)):
        # Without a trip, the numbers stay Python's.
        return state.set(before)
    starts = hand_over(Scalar(BOOL, bool), go) + [x for name in forms for x in hand_over(forms[name], before[name])]
    results = tuple(node for node, _ in receipts)
    trace.add(Loop(NO_VALUE, connect(receipts, starts), index, span, (block,), results))
    trace.epoch += 1
    return state.set(values)


def carry(span: Size | None, go: Any, step: Callable[[Any, Any], tuple[Any, Any]], start: Any) -> Any:
    """`go, value = step(index, value)` from `start`, while `go` and at most `span` times. For code without hooks."""
    state, cell = State((), step), CellType(start)  # type: ignore[arg-type]
    state.cells, state.lines = {"": cell}, {"": (0, 0)}

    def trip(index: Size) -> Any:
        again, cell.cell_contents = step(of_size(index), read(cell.cell_contents))
        return again

    _trace_loop(("loop", step.__code__), state, span, go, trip)
    return read(cell.cell_contents)


def _peeled(state: State, go: Any, first: Callable[[], Any], rest: Callable[[Any], None]) -> None:
    def enter() -> None:
        again = first()
        if again is not False:
            rest(again)

    branch_on(go, (enter, lambda: None), lambda: state)


def for_loop(iterable: Any, body: FunctionType, variables: Variables, stops: tuple[str, ...]) -> None:
    trace, state, site = current(), State(variables, body), ("loop", body.__code__)
    items, level = as_counted(iterable), trace.hints.get(site, 0)
    length = None if items is None else trace.facts.simplify(items.span).value
    short = length is not None and (length <= 1 or (length <= _SHORT and length * trace.unrolled <= _MOST_COPIES))
    if items is None or short or (level == UNROLL and trace.facts.is_static(items.span)):
        return _unrolled(iterable, body, state, stops, max(length or 1, 1) if short else 1)

    def trip(index: Size) -> Any:
        body(items.item(index))
        return _may_go_on(state, stops)

    def rest(go: Any) -> None:
        _trace_loop(site, state, items.span - 1, go, lambda index: trip(index + 1))

    with _escalating(site, can_unroll=trace.facts.is_static(items.span)):
        if level:
            return _peeled(state, of_condition(at_least(items.span, 1)), lambda: trip(Size.of(0)), rest)
        return _trace_loop(site, state, items.span, True, trip)


def _unrolled(iterable: Any, body: FunctionType, state: State, stops: tuple[str, ...], copies: int) -> None:
    trace = current()
    trace.unrolled *= copies
    try:
        go: Any = True
        for count, item in enumerate(iterable):
            _limit_unrolling(count)
            branch_on(go, (lambda item=item: body(item), lambda: None), lambda: state)  # type: ignore[misc]
            if (go := settled(_may_go_on(state, stops))) is False:
                break
    finally:
        trace.unrolled //= copies


def _limit_unrolling(count: int) -> None:
    if count > 100_000:
        raise TraceError("This loop has to be unrolled, and makes over 100,000 trips. Loop over a range or an array.")


def while_loop(test: FunctionType, body: FunctionType, variables: Variables, stops: tuple[str, ...]) -> None:
    state, site = State(variables, body, test), ("loop", body.__code__)
    level, go = current().hints.get(site, 0), test()

    def trip(index: Size | None = None) -> Any:
        body()
        return choose(_may_go_on(state, stops), test, lambda: False) if stops else test()

    if level == UNROLL:
        for count in itertools.count():
            _limit_unrolling(count)
            if type(go := settled(go)) is Number:
                break
            if not go:
                return None
            go = trip()
    if go is False:
        return None
    with _escalating(site, can_unroll=True):
        if level == PEEL:
            return _peeled(state, go, trip, lambda again: _trace_loop(site, state, None, again, trip))
        return _trace_loop(site, state, None, go, trip)
