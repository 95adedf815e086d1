"""Python's `for` and `while`. A loop is traced until its variables' types stop changing, whatever its trip count.

A loop that cannot be typed is tried again with its first trip run apart, and then unrolled, by way of hints.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import CellType, FunctionType, GeneratorType
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.facts import Condition, at_least, equal
from ..graph.nodes import NO_VALUE, Block, Input, Loop
from ..graph.sizes import Size, pos, smaller
from ..graph.types import BOOL, ArrayType
from .array import Array
from .branches import RAISED, branch_on, choose, negate, run_block, settled
from .calls import Expected, call
from .context import AVOID_UNROLLING, NeedsUnrolling, Restart, current
from .convert import as_size, to_int
from .invariants import Invariants, Path, implications
from .merge import (
    UNUSED,
    Form,
    Receipts,
    Same,
    Scalar,
    connect,
    expecting_change,
    for_any_trip,
    give_storage,
    hand_over,
    join,
    receive,
)
from .number import DEFAULT_DTYPES, FULL, ROOMY, SMALL, Number, kind_of, limit_of, of_condition, of_size
from .registry import HANDLERS
from .state import State, Variables, read
from .trees import leaves

PEEL, UNROLL = 1, 2
SEQUENCES = (enumerate, zip, reversed, itertools.count)
_SHORT, _MOST_COPIES = 4, 16  # A constant loop is unrolled up to this many trips, and a nest up to this many copies.
_MOST_PINNED = 1000  # The trips of a loop that is unrolled for one size of the arguments.
_MOST_UNROLLED = 100_000
_MOST_PASSES = 50
_TOO_LONG = "This range is too long for 64 bits. Use `itertools.count()` or `while True`."
_GO = Scalar(BOOL, bool)


class Counted:
    """A sequence whose length is a size. `span` is the length where it is positive, and simpler to reason about."""

    def __init__(self, span: Size, item: Callable[[Size], Any], bounds: tuple[Any, ...] | None = None) -> None:
        self.span, self.item, self.bounds = span, item, bounds  # `bounds` are the arguments of a `range`.

    def __td_real__(self) -> Any:
        return list(self) if self.bounds is None else call(range, self.bounds, {}, Expected(range))

    def __td_range__(self) -> Array | None:
        """A range as an array of any length. An empty one has no items to give it an integer dtype."""
        facts = current().facts
        if self.bounds is None or self.span.value is not None or not facts.decide(at_least(self.span, 1)):
            return None
        return HANDLERS["dispatch"](np.arange, tuple(map(to_int, self.bounds)), {})

    def __len__(self) -> int:
        return current().pin(pos(self.span), "Iterating here")

    def __iter__(self) -> Iterator[Any]:
        return (self.item(Size.of(position)) for position in range(len(self)))

    def has(self, number: Any) -> Any:
        """`number in range(...)`, for an int."""
        first, step = self.item(Size.of(0)), self.item(Size.of(1)) - self.item(Size.of(0))
        position, rest = divmod(number - first, step)
        return (rest == 0) & (position >= 0) & (position < of_size(self.span, FULL))

    def __getitem__(self, key: Any) -> Any:
        return list(self)[key]


def _check_distance(start: Any, stop: Any) -> None:
    """A range's length comes from the difference of its bounds, which must not wrap."""
    for distance in (start - stop, stop - start):
        if type(distance) is Number:
            distance.exact()
        elif abs(distance) >= FULL:
            raise TraceError(_TOO_LONG)


def counted_range(*bounds: Any) -> Counted:
    if not 1 <= len(bounds) <= 3:
        range(*bounds)
    start, stop, step = map(as_size, [(0, *bounds, 1), (*bounds, 1), bounds][len(bounds) - 1])
    limit = max(limit_of(to_int(bound), FULL) for bound in bounds[:2])
    trace = current()
    trace.require(equal(step, 0).negated(), lambda: range(0, 0, 0))
    if trace.facts.is_static(step):
        trace.decide(at_least(step, 0))
    if limit > ROOMY and start != 0:
        _check_distance(*map(to_int, bounds[:2]))
    span = -((start - stop) // step)
    if span.value is not None and span.value >= FULL:
        raise TraceError(_TOO_LONG)
    return Counted(span, lambda position: of_size(start + step * position, limit), bounds)


def _endless(start: Any = 0, step: Any = 1) -> Counted:
    """`itertools.count`, for ints. No loop gets to its end."""
    return Counted(Size.of(ROOMY), lambda position: start + step * of_size(position))


def as_counted(value: Any) -> Counted | None:
    if type(value) is Array and value.ndim:
        return Counted(value.dims[0], lambda position: value[of_size(position)])
    if type(value) is range:
        return counted_range(value.start, value.stop, value.step)
    if hasattr(type(value), "__td_counted__"):
        return value.__td_counted__()
    return value if type(value) is Counted else None


def as_range(value: Any) -> Counted | None:
    items = as_counted(value)
    return items if items is not None and items.bounds is not None else None


def sequence(function: Any, *operands: Any, **keywords: Any) -> Counted | None:
    """One of `SEQUENCES` as a counted sequence, if its operands allow that."""
    if function is itertools.count:
        are_ints = all(kind_of(operand) is int for operand in (*operands, *keywords.values()))
        return _endless(*operands, **keywords) if are_ints else None
    found = [as_counted(operand) for operand in (operands if function is zip else operands[:1])]
    parts = [part for part in found if part is not None]
    if not parts or len(parts) < len(found):
        return None
    first = parts[0]
    if function is reversed:
        return Counted(first.span, lambda position: first.item(first.span - 1 - position))
    if function is enumerate:
        start = operands[1] if len(operands) > 1 else keywords.get("start", 0)
        as_size(start)  # Raises Python's TypeError.
        return Counted(first.span, lambda position: (to_int(start) + of_size(position), first.item(position)))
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
    flags = [flag for name in stops if (flag := state.slots[name].get()) is not False]
    return negate(functools.reduce(operator.or_, flags)) if flags else True


def _retyped(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Each Python number among the variables that has become another kind of number, with that number."""
    for name in old.keys() & new.keys():
        for was, now in zip(leaves(old[name]), leaves(new[name])):
            is_number = kind_of(now) or (type(now) is Array and now.is_scalar)
            if kind_of(was) and is_number and kind_of(was) is not kind_of(now):
                yield was, now


def _dtype_of(number: Any) -> Any:
    kind = kind_of(number)
    return DEFAULT_DTYPES[kind] if kind else number.dtype


def _converts_freely(was: Any, now: Any) -> bool:
    """Whether the body did nothing with `was` but convert it, so that converting it before the loop is the same."""
    if type(was) is not Number:
        return _dtype_of(was) == _dtype_of(now)
    return was.uses <= ({_dtype_of(now)} if type(now) is Array else {_dtype_of(now), operator})


class _Body:
    """Traces a loop's body until the forms of its variables and the claims about its ints stop changing."""

    def __init__(self, site: Hashable, state: State, span: Size | None, go: Any) -> None:
        self.site, self.state, self.span = site, state, span
        self.before, self.snapshot = state.get(), state.snapshot()
        # Once a loop has failed, a number that turns out never to change is kept as the constant it is.
        first_form: Callable[[Any], Form] = Same if current().hints.get(site) else expecting_change
        self.forms = {name: first_form(self.before[name]) for name in state.lines}
        self.invariants = Invariants(state.live(), go)
        self.values: dict[str, Any] = {}

    def _receive(self) -> None:
        trace, state = current(), self.state
        self.block = Block()
        self.index = trace.symbol("trip", 0, SMALL if self.span is None else self.span - 1)
        self.receipts: Receipts = [(Input(ArrayType(BOOL), (), "go"), None)]
        earlier, self.values = self.values, {}
        for name, form in self.forms.items():
            self.values[name] = receive(form, name, self.receipts, state.untypable(name, {self.site}))
        if not all(_converts_freely(*pair) for pair in _retyped(earlier, self.values)):
            escalate(self.site, can_unroll=False)
        trace.made_by.update(dict.fromkeys([self.index, *(node for node, _ in self.receipts)], self.site))
        trace.epoch += 1
        state.put(self.values)

    def _run(self, trip: Callable[[Size], Any]) -> Any:
        known = len(current().facts.local)

        def run() -> tuple[Any, list[Condition], Path]:
            self.invariants.enter(self.values, self.index.size)
            again = trip(self.index.size)
            return again, implications(again)[True], Path.here(self.state.live(), known)

        return run_block(self.block, run, [] if self.span is None else [at_least(self.span, 1)])

    def hand_over(self, go: Any, values: dict[str, Any]) -> tuple[Any, ...]:
        handed = [pair for name, form in self.forms.items() for pair in hand_over(form, values[name])]
        return connect(self.receipts, hand_over(_GO, go) + handed)

    def trace_once(self, trip: Callable[[Size], Any]) -> bool:
        """Returns whether this pass holds for every trip."""
        trace = current()
        for name, form in self.forms.items():
            give_storage(form, self.before[name])
        outer_nodes, first_write = sum(len(outer.nodes) for outer in trace.blocks), len(trace.writes)
        self._receive()
        outcome = self._run(trip)
        earlier = self.state.adopt_changes(self.snapshot)
        self.before |= earlier
        self.values |= earlier
        self.forms |= {name: Same(value) for name, value in earlier.items()}
        if outcome is RAISED:
            again, after = False, dict.fromkeys(self.forms, UNUSED)
        else:
            (again, meaning, end), after = outcome, self.state.get()
            forms, is_outer = self.forms, self.invariants.is_outer
            self.forms = {name: for_any_trip(join(form, Same(after[name]), is_outer)) for name, form in forms.items()}
            if not self.invariants.revise(end, meaning, may_guess=self.forms != forms) or self.forms != forms:
                return False
        with trace.nested(self.block):
            self.block.yields = self.hand_over(again, after)
            for cell in filter(None, (cell for _, cell in self.receipts)):
                cell.note_carried(first_write)
        # An array from before the loop that got its storage in this pass was read without it earlier in the pass.
        return sum(len(outer.nodes) for outer in trace.blocks) == outer_nodes


def _trace_loop(site: Hashable, state: State, span: Size | None, go: Any, trip: Callable[[Size], Any]) -> None:
    """`trip(index)` traces the body and returns whether to go on."""
    trace = current()
    body, guessed_calls = _Body(site, state, span, go), trace.guessed_calls
    for _ in range(_MOST_PASSES):
        trace.guessed_calls = guessed_calls  # A call has one number, however often the body is traced.
        if body.trace_once(trip):
            break
    else:
        raise TraceError("The types of this loop's variables keep changing. Give each one type before the loop.")
    state.put(body.before)
    changes_dtypes = any(_dtype_of(was) != _dtype_of(now) for was, now in _retyped(body.before, body.values))
    if (changes_dtypes or state.starts_a_list()) and _makes_no_trip(span, go):
        return  # Then the numbers stay Python's.
    starts, results = body.hand_over(go, body.before), tuple(node for node, _ in body.receipts)
    trace.add(Loop(NO_VALUE, starts, body.index, span, (body.block,), results))
    trace.epoch += 1
    body.invariants.leave(body.values, span)
    state.put(body.values)


def _makes_no_trip(span: Size | None, go: Any) -> bool:
    """Guards the answer, if the arguments' sizes and ints decide it."""
    facts = current().facts
    return settled(go) is False or (span is not None and facts.is_static(span) and not facts.decide(at_least(span, 1)))


def carry(span: Size | None, go: Any, step: Callable[[Any, Any], tuple[Any, Any]], start: Any) -> Any:
    """`go, value = step(index, value)` from `start`, while `go` and at most `span` times. For code without hooks."""
    cell = CellType(start)

    def trip(index: Size) -> Any:
        again, cell.cell_contents = step(of_size(index), read(cell.cell_contents))
        return again

    site = ("loop", step.__code__)
    current().hints.setdefault(site, PEEL)  # There is no other way to run it.
    _trace_loop(site, State.over({"": cell}, step), span, go, trip)
    return read(cell.cell_contents)


def _peeled(state: State, go: Any, first: Callable[[], Any], rest: Callable[[Any], None]) -> None:
    def enter() -> None:
        again = first()
        if again is not False:
            rest(again)

    branch_on(go, (enter, lambda: None), state.twin)


def is_short(items: Counted) -> bool:
    trace = current()
    length = trace.facts.simplify(items.span).value
    return length is not None and (length <= 1 or (length <= _SHORT and length * trace.unrolled <= _MOST_COPIES))


def _can_unroll(items: Counted) -> bool:
    facts = current().facts
    most = _MOST_PINNED if items.span.value is None else ROOMY
    return facts.is_static(items.span) and facts.example(items.span) <= most


def for_loop(iterable: Any, body: FunctionType, variables: Variables, stops: tuple[str, ...]) -> None:
    run_loop(iterable, body, State(variables, body), stops)


def run_loop(iterable: Any, body: Any, state: State, stops: tuple[str, ...], code: Hashable = None) -> None:
    """`code` tells the loop from all others, if that of `body` does not."""
    site, items = ("loop", code or body.__code__), as_counted(iterable)
    level = current().hints.get(site, 0)
    if items is not None and is_short(items):
        return _unrolled(iterable, body, state, stops, max(len(items), 1))
    if items is None or (level == UNROLL and _can_unroll(items)):
        return _unrolled(iterable, body, state, stops, 1)

    def trip(index: Size) -> Any:
        body(items.item(index))
        return _may_go_on(state, stops)

    def rest(go: Any) -> None:
        _trace_loop(site, state, items.span - 1, go, lambda index: trip(index + 1))

    with _escalating(site, _can_unroll(items)):
        if level:
            return _peeled(state, of_condition(at_least(items.span, 1)), lambda: trip(Size.of(0)), rest)
        return _trace_loop(site, state, items.span, True, trip)


def _unrolled(iterable: Any, body: Any, state: State, stops: tuple[str, ...], copies: int) -> None:
    trace = current()
    trace.unrolled *= copies
    try:
        go: Any = True
        if type(iterable) in (list, tuple, range) and not stops:
            _limit_unrolling(len(iterable) - 1)
        for count, item in enumerate(iterable):
            _limit_unrolling(count)
            branch_on(go, (functools.partial(body, item), lambda: None), lambda: state)
            go = settled(_may_go_on(state, stops))
            if go is False:
                break
            if go is not True and type(iterable) in (GeneratorType, map, filter):
                raise NeedsUnrolling("The data decides where this loop leaves its generator. Make that a list first.")
    finally:
        trace.unrolled //= copies


def _limit_unrolling(count: int) -> None:
    if count > _MOST_UNROLLED:
        raise TraceError(f"This loop would be unrolled for over {_MOST_UNROLLED:,} trips. {AVOID_UNROLLING}")


def while_loop(test: FunctionType, body: FunctionType, variables: Variables, stops: tuple[str, ...]) -> None:
    state, site = State(variables, body, test), ("loop", body.__code__)
    level, go = current().hints.get(site, 0), test()

    def trip(index: Size | None = None) -> Any:
        body()
        return choose(_may_go_on(state, stops), test, lambda: False) if stops else test()

    if level == UNROLL:
        count = 0
        while (go := settled(go)) is True:
            _limit_unrolling(count)
            go, count = trip(), count + 1
    if go is False:
        return None
    with _escalating(site, can_unroll=True):
        if level == PEEL:
            return _peeled(state, go, trip, lambda again: _trace_loop(site, state, None, again, trip))
        return _trace_loop(site, state, None, go, trip)
