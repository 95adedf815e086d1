"""Python's `if`, conditional expressions, `and`, `or` and `not` on traced conditions."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from types import CellType, FunctionType
from typing import Any

from ..errors import PACKAGE, TraceError
from ..graph.facts import Condition
from ..graph.nodes import NO_VALUE, Block, Branch
from ..graph.sizes import Size, Symbol
from .context import NeedsUnrolling, Unreachable, current, origin, user_line
from .flow import RESULT, RETURNED
from .merge import UNBOUND, UNUSED, Clash, Receipts, Same, Unsure, Untypable, connect, hand_over, join, receive
from .number import Number, check, of_condition, python_number, truth
from .trees import children, has_traced

# For each variable that a statement assigns: its name, whether it is read later, and its last line on each path.
Variables = tuple[tuple[str, bool, int, int], ...]
RAISED = object()


class State:
    """The variables that a statement assigns, reached through the cells of its closures."""

    def __init__(self, variables: Variables, *closures: FunctionType) -> None:
        self.closures = closures
        cells = {name: cell for f in closures for name, cell in zip(f.__code__.co_freevars, f.__closure__ or ())}
        self.cells = {name: cells[name] for name, *_ in variables}
        self.lines = {name: (first, second) for name, live, first, second in variables if live}

    def get(self) -> dict[str, Any]:
        return {name: _contents(cell) for name, cell in self.cells.items()}

    def set(self, values: dict[str, Any]) -> None:
        for name, cell in self.cells.items():
            cell.cell_contents = value = values.get(name, UNBOUND)
            if value is UNBOUND:
                del cell.cell_contents

    def untypable(self, name: str, loops: set[Hashable] | None) -> Callable[[Clash], Untypable]:
        subject = "The result" if name == RESULT else f"`{name}`" if name else "This expression"
        first, second = self.lines[name]
        return lambda clash: Untypable(
            f"{subject} is {clash.first} from line {first} and {clash.second} from line {second}, and which it is "
            "depends on the data. Give it one dtype, rank and structure on both paths.",
            loops,
        )

    def _reachable(self) -> list[tuple[str, Any, list[Any]]]:
        """Each mutable Python object that the closures can reach, with a variable that leads to it and its items."""
        found, seen = [], {id(cell) for cell in self.cells.values()}
        queue: list[tuple[str, Any]] = [("", closure) for closure in self.closures]
        queue += [(name, value) for name, value in self.get().items()]
        for name, item in queue:
            if id(item) not in seen:
                seen.add(id(item))
                if type(item) is FunctionType and "__td__" in item.__globals__:
                    queue += zip(item.__code__.co_freevars, item.__closure__ or ())
                elif hasattr(item.__class__, "__next__"):
                    raise NeedsUnrolling(f"The iterator `{name}` is used under a traced condition. Make it a list.")
                elif (items := _items(item)) is not None:
                    found.append((name, item, items))
                    queue += [(name, inner) for inner in items]
        return found

    @contextmanager
    def watching_objects(self) -> Iterator[None]:
        """A body is traced once however often it runs, so it must leave Python's own objects as they are."""
        before = self._reachable()
        yield
        for name, item, items in before:
            now = _items(item) or []
            if len(now) != len(items) or any(a is not b for a, b in zip(now, items)):
                line = self.closures[0].__code__.co_firstlineno
                changed = next((f"line {n} in " for _, n in current().outside.changes[::-1] if _ is item), "")
                raise NeedsUnrolling(
                    f"`{name}` is changed by {changed}the statement at line {line}, and how often that runs depends on "
                    "the data. Allocate an array before it and write into that."
                )


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def _items(value: Any) -> list[Any] | None:
    if type(value) is CellType:
        return [_contents(value)]
    if type(value).__name__ in ("set", "deque", "bytearray"):
        return list(value)
    if type(value).__name__ in ("method", "builtin_function_or_method"):
        return [value.__self__]
    parts = children(value)
    return parts and list(parts[0])


def read(value: Any) -> Any:
    """A variable's value, at a place that uses it."""
    if type(value) is Untypable:
        raise NeedsUnrolling(value.message, value.loops)
    if type(value) is not Unsure:
        return value
    error = UnboundLocalError(f"cannot access local variable '{value.name}' where it is not associated with a value")
    if value.value is UNUSED:
        raise error
    check(value.is_bound, lambda: copy.copy(error))
    return value.value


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
        except Exception as error:
            place = [line for pair in traceback.walk_tb(error.__traceback__) if (line := user_line(*pair))][-1:]
            failure = error if is_pythons_own(error) else TraceError(f"This cannot be compiled: {error!r}")
            failure.__traceback__ = failure.__context__ = None
            if has_traced(failure.args):
                check(False, type(failure), *failure.args)
            else:
                check(False, lambda: copy.copy(failure))
            block.nodes[-1].origin = place[0] if place else block.nodes[-1].origin
    return RAISED


def outer_sizes() -> Callable[[Size], bool]:
    """Tells the sizes that are known at this point from those that a body about to be traced will define."""
    facts, now = current().facts, Symbol("").key
    return lambda size: all(symbol.key < now or symbol in facts.examples for symbol in size.symbols)


def settled(condition: Any) -> Any:
    """The condition as a plain bool, if sizes and Python ints decide it or a hint says to guard on it."""
    if type(condition) is not Number:
        return condition
    if isinstance(condition.held, Condition):
        facts = current().facts
        answer = facts.decide(condition.held) if condition.is_static else facts.prove(condition.held)
        return condition if answer is None else answer
    return condition.pin() if condition.is_static and "guard floats" in current().hints else condition


def _traced_branch(condition: Number, arms: Sequence[Callable[[], Any]], state: State) -> None:
    trace, before, is_outer = current(), state.get(), outer_sizes()
    test, held = condition.array().read(), condition.held
    assumed = [[held], [held.negated()]] if isinstance(held, Condition) else [[], []]
    blocks, ends = (Block(), Block()), []
    for side in (0, 1):
        state.set(before)
        with state.watching_objects():
            outcome = run_block(blocks[side], arms[side], assumed[side])
        if outcome is RAISED:
            # The other arm is then the only way on, and needs no block.
            blocks[1 - side].nodes.clear()
            trace.add(Branch(NO_VALUE, (test,), blocks, ()))
            trace.facts.local += assumed[1 - side]
            state.set(before)
            return arms[1 - side]()
        ends.append(state.get())
    for end, other in (ends, ends[::-1]):
        if end.get(RETURNED) is True:
            users = (name for name in state.lines if not name.startswith("__td_"))
            end.update({name: before[name] if other[name] is before[name] else UNUSED for name in users})
    forms = {name: join(Same(ends[0][name]), Same(ends[1][name]), is_outer) for name in state.lines}
    receipts: Receipts = []
    values = {name: receive(form, name, receipts, state.untypable(name, None)) for name, form in forms.items()}
    for block, end in zip(blocks, ends):
        with trace.nested(block):
            block.yields = connect(receipts, [pair for name in forms for pair in hand_over(forms[name], end[name])])
    trace.add(Branch(NO_VALUE, (test,), blocks, tuple(node for node, _ in receipts)))
    trace.epoch += 1
    state.set(values)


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

    def state() -> State:
        line = getattr(origin(), "line", 0)
        made = State((), then, otherwise)  # type: ignore[arg-type]
        made.cells, made.lines = {"": cell}, {"": (line, line)}
        return made

    branch_on(condition, [lambda arm=arm: setattr(cell, "cell_contents", arm()) for arm in (then, otherwise)], state)  # type: ignore[misc]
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
