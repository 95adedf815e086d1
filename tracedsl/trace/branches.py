"""Python's `if`, conditional expressions, `and`, `or` and `not` on traced conditions."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable, Sequence
from types import CellType, FunctionType
from typing import Any

from ..errors import PACKAGE, TraceError
from ..graph.facts import Condition
from ..graph.nodes import NO_VALUE, Block, Branch, Node
from ..graph.sizes import Size
from .context import Unreachable, current, user_line
from .flow import RETURNED
from .invariants import (
    IsOuter,
    Path,
    bound_between,
    implications,
    integer_size,
    is_signed_int,
    note_implications,
    outer_sizes,
)
from .merge import UNUSED, Receipts, Same, connect, hand_over, join, receive
from .number import Number, check, kind_of, of_condition, python_number, truth
from .state import State, Variables, read, unbound
from .trees import has_traced

RAISED = object()


def is_pythons_own(error: BaseException) -> bool:
    """Whether the undecorated code is sure to raise this too, rather than it showing a limit of the tracer."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    deliberate = ValueError | LookupError | ArithmeticError | UnboundLocalError
    return isinstance(error, deliberate) or not (
        frame.f_code.co_filename.startswith(PACKAGE) or type(error) is TypeError and _names_stand_in(error)
    )


def _names_stand_in(error: BaseException) -> bool:
    return not has_traced(error.args) and any(name in str(error) for name in ("'Array'", "'Number'", "'Instance'"))


def run_block(block: Block, action: Callable[[], Any], assuming: Sequence[Condition] = ()) -> Any:
    """Traces `action` into the block. An exception is raised when the block runs, and gives `RAISED` now."""
    trace = current()
    with trace.nested(block):
        trace.facts.local += assuming
        try:
            return action()
        except Unreachable:
            pass
        except (TraceError, RecursionError):
            raise
        except (Exception, SystemExit) as error:
            _raise_at_run_time(error, block)
    return RAISED


def _raise_at_run_time(error: BaseException, block: Block) -> None:
    places = [line for pair in traceback.walk_tb(error.__traceback__) if (line := user_line(*pair))]
    failure = error if is_pythons_own(error) else TraceError(f"This cannot be compiled: {error!r}")
    if type(error) is NameError and "free variable" in str(error):
        failure = unbound(str(error.name))  # It is free only because the block was rewritten as a closure.
    failure.__traceback__ = failure.__context__ = None
    check(False, functools.partial(_twin, type(failure)), vars(failure), *failure.args)
    if places:
        block.nodes[-1].origin = places[-1]


def _twin(kind: type[BaseException], attributes: dict[str, Any], *arguments: Any) -> BaseException:
    """A new exception for each call. Its class's `__init__` has run already, and may take other arguments."""
    error = kind(*arguments) if kind.__module__ == "builtins" else kind.__new__(kind, *arguments)
    vars(error).update(attributes)
    return error


def settled(condition: Any) -> Any:
    """The condition as a plain bool, if sizes and Python ints decide it or a hint says to guard on it."""
    if type(condition) is not Number:
        return condition
    if isinstance(condition.held, Condition):
        facts = current().facts
        answer = facts.decide(condition.held) if condition.is_static else facts.prove(condition.held)
        return condition if answer is None else answer
    return condition.pin() if condition.is_static and "guard floats" in current().hints else condition


def _trace_arm(block: Block, arm: Callable[[], Any], assumed: list[Condition], state: State) -> Path | None:
    """None if the arm is sure to raise."""
    known = len(current().facts.local)

    def run() -> Path:
        arm()
        return Path.here(state.live(), known)

    end = run_block(block, run, assumed)
    return None if end is RAISED else end


def _traced_branch(condition: Number, arms: Sequence[Callable[[], Any]], state: State) -> None:
    trace, before, snapshot = current(), state.get(), state.snapshot()
    test, assumed = condition.array().read(), implications(condition)[::-1]
    starts = {name: integer_size(before[name]) for name in state.lines}
    is_outer, blocks, ends = outer_sizes(), (Block(), Block()), []
    for side in (0, 1):
        end = _trace_arm(blocks[side], arms[side], assumed[side], state)
        earlier = state.adopt_changes(snapshot)
        before |= earlier
        after = state.get()
        state.put(before)
        if end is None:
            # The other arm is then the only way on, and needs no block.
            blocks[1 - side].nodes.clear()
            trace.add(Branch(NO_VALUE, (test,), blocks, ()))
            trace.facts.local += assumed[1 - side]
            arms[1 - side]()
            return
        ends.append(end._replace(values=after))
        if side == 1:
            ends[0].values.update(earlier)
    for one, other in (ends, ends[::-1]):
        if one.values.get(RETURNED) is True:
            for name in state.ends_at_return & state.lines.keys():
                one.values[name] = before[name] if other.values[name] is before[name] else UNUSED
    values = _meet(test, blocks, ends, state, is_outer)
    for name, value in values.items():
        if all(value is not end.values[name] for end in ends):
            _learn_about(name, value, starts.get(name), ends, is_outer)
    state.put(values)


def _meet(test: Node, blocks: tuple[Block, ...], ends: list[Path], state: State, is_outer: IsOuter) -> dict[str, Any]:
    """Adds the branch to the graph, and returns the variables' values after it."""
    trace = current()
    forms = {name: join(Same(ends[0].values[name]), Same(ends[1].values[name]), is_outer) for name in state.lines}
    receipts: Receipts = []
    values = {name: receive(form, name, receipts, state.untypable(name, None)) for name, form in forms.items()}
    for block, end in zip(blocks, ends):
        with trace.nested(block):
            handed = [pair for name, form in forms.items() for pair in hand_over(form, end.values[name])]
            block.yields = connect(receipts, handed)
    trace.add(Branch(NO_VALUE, (test,), blocks, tuple(node for node, _ in receipts)))
    trace.epoch += 1
    return values


def _learn_about(name: str, value: Any, start: Size | None, ends: list[Path], is_outer: IsOuter) -> None:
    def facts_if(answer: bool) -> list[Condition]:
        """If just one arm can give this answer, it was taken. So `a and b` implies all that `a` and `b` do."""
        possible = [end for end in ends if end.values[name] is not (not answer)]
        if len(possible) != 1 or name not in possible[0].meanings:
            return []
        return [fact for fact in possible[0].facts + possible[0].meanings[name][answer] if is_outer(fact.size)]

    if is_signed_int(value):
        bound_between(value, name, start, ends, is_outer)
    elif kind_of(value) is bool:
        note_implications(value, facts_if(False), facts_if(True))


def branch_on(condition: Any, arms: Sequence[Callable[[], Any]], state: Callable[[], State]) -> None:
    condition = settled(condition)
    if type(condition) is not Number:
        arms[not condition]()
        return
    current().branched_on_floats |= condition.is_static
    _traced_branch(condition, arms, state())


def branch(condition: Any, then: FunctionType, otherwise: FunctionType, variables: Variables) -> None:
    branch_on(condition, (then, otherwise), lambda: State(variables, then, otherwise))


def choose(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if condition else otherwise()`."""
    cell = CellType(None)

    def keep(arm: Callable[[], Any]) -> None:
        cell.cell_contents = arm()

    arms = [functools.partial(keep, arm) for arm in (then, otherwise)]
    branch_on(condition, arms, lambda: State.over({"": cell}, then, otherwise))
    return read(cell.cell_contents)


def both(first: Any, second: Callable[[], Any]) -> Any:
    is_bool = type(first) is Number and first.kind is bool
    return choose(truth(first), second, lambda: False if is_bool else first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    is_bool = type(first) is Number and first.kind is bool
    return choose(truth(first), lambda: True if is_bool else first, second)


def negate(condition: Any) -> Any:
    if type(condition) is not Number:
        return not condition
    if isinstance(condition.held, Condition):
        return of_condition(condition.held.negated())
    recipe = condition.recipe
    return python_number(~condition.array(), recipe and (lambda: not recipe()))
