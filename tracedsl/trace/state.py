"""The Python state that a branch or a loop changes: the variables it assigns, and the items of containers."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Iterator
from types import CellType, FunctionType, MemberDescriptorType
from typing import Any, NamedTuple

from .context import NeedsUnrolling, current, origin
from .flow import RESULT
from .merge import UNBOUND, UNUSED, Clash, Unsure, Untypable
from .number import check
from .objects import Instance, class_attribute, real_object, source_of
from .trees import children

# For each variable that a statement assigns: its name, whether it is read later, whether even after a `return`, and
# its last line on each path.
Variables = tuple[tuple[str, bool, bool, int, int], ...]


def unbound(name: str) -> UnboundLocalError:
    return UnboundLocalError(f"cannot access local variable '{name}' where it is not associated with a value")


def read(value: Any) -> Any:
    """A variable's value, at a place that uses it."""
    if type(value) is Untypable:
        raise NeedsUnrolling(value.message, value.loops)
    if type(value) is not Unsure:
        return value
    error = unbound(value.name)
    if value.value is UNUSED:
        raise error
    check(value.is_bound, lambda: copy.copy(error))
    return value.value


def _is_own_object(value: Any) -> bool:
    return type(value) is Instance and source_of(value) is None


def _entries(value: Any) -> dict[Any, Any]:
    """The Python objects that this one holds, by position, key or attribute name."""
    kind = type(value)
    if kind is CellType:
        try:
            return {None: value.cell_contents}
        except ValueError:
            return {None: UNBOUND}
    if _is_own_object(value):
        target = real_object(value)
        slots = [x for x in dir(type(target)) if isinstance(class_attribute(type(target), x), MemberDescriptorType)]
        return getattr(target, "__dict__", {}) | {x: getattr(target, x) for x in slots if hasattr(target, x)}
    if kind is functools.partial:
        return dict(enumerate((value.func, value.args, value.keywords)))
    if kind.__name__ in ("set", "deque", "bytearray"):
        return dict(enumerate(value))
    if kind.__name__ in ("method", "builtin_function_or_method"):
        return {None: value.__self__}
    parts = children(value)
    return {} if parts is None else dict(value.items() if issubclass(kind, dict) else enumerate(parts[0]))


class Slot(NamedTuple):
    """A place that holds a value: a variable's cell, or an entry of a list, a dict or an object."""

    container: Any
    key: Any = None

    def get(self) -> Any:
        return _entries(self.container)[self.key]

    def put(self, value: Any) -> None:
        if type(self.container) is CellType:
            self.container.cell_contents = value
            if value is UNBOUND:
                del self.container.cell_contents
        elif _is_own_object(self.container):
            object.__setattr__(real_object(self.container), self.key, value)
        else:
            self.container[self.key] = value

    def spelled(self, name: str) -> str:
        if type(self.container) is CellType:
            return name
        return f"{name}.{self.key}" if _is_own_object(self.container) else f"{name}[{self.key!r}]"


Snapshot = list[tuple[str, Any, dict[Any, Any]]]  # Objects, each with an expression for it and its entries.


class State:
    """It starts with the statement's variables, and takes in each entry of a container that the statement replaces."""

    def __init__(self, variables: Variables, *closures: Any) -> None:
        self.closures = closures
        cells = {name: cell for f in closures for name, cell in zip(f.__code__.co_freevars, f.__closure__ or ())}
        self.slots = {name: Slot(cells[name]) for name, *_ in variables}
        self.lines = {name: (first, second) for name, is_live, _, first, second in variables if is_live}
        self.ends_at_return = {name for name, _, outlives, *_ in variables if not (outlives or name[:5] == "__td_")}
        self._adopted: set[str] = set()

    @staticmethod
    def over(cells: dict[str, CellType], *closures: Any) -> State:
        """The state of an expression or of code without hooks, which keeps its values in cells of its own."""
        state, line = State((), *closures), getattr(origin(), "line", 0)
        state.slots = {name: Slot(cell) for name, cell in cells.items()}
        state.lines = dict.fromkeys(cells, (line, line))
        return state

    def twin(self) -> State:
        """The same state for a statement around this one, which must take in changed entries for itself."""
        other = copy.copy(self)
        other.slots, other.lines, other._adopted = dict(self.slots), dict(self.lines), set(self._adopted)
        return other

    def get(self) -> dict[str, Any]:
        return {name: slot.get() for name, slot in self.slots.items()}

    def live(self) -> dict[str, Any]:
        return {name: self.slots[name].get() for name in self.lines}

    def put(self, values: dict[str, Any]) -> None:
        for name, slot in self.slots.items():
            # No hook sees an entry being read, so one without a type is refused at once.
            slot.put(read(values[name]) if name in self._adopted else values.get(name, UNBOUND))

    def starts_a_list(self) -> bool:
        """Whether the statement may put the first item in a list that has none, and so no type yet."""
        return any(self.slots[name].get() is UNUSED for name in self._adopted)

    def untypable(self, name: str, loops: set[Hashable] | None) -> Callable[[Clash], Untypable]:
        subject = "The result" if name == RESULT else f"`{name}`" if name else "This expression"
        first, second = self.lines[name]
        return lambda clash: Untypable(
            f"{subject} is {clash.first} from line {first} and {clash.second} from line {second}, and which it is "
            "depends on the data. Give it one dtype, rank and structure on both paths.",
            loops,
        )

    def snapshot(self) -> Snapshot:
        """Each Python object that the closures can reach."""
        found: Snapshot = []
        seen = {id(slot.container) for name, slot in self.slots.items() if name not in self._adopted}
        queue = [("", closure) for closure in self.closures] + list(self.get().items())
        for name, item in queue:
            if id(item) in seen:
                continue
            seen.add(id(item))
            if type(item) is FunctionType and "__td__" in item.__globals__:
                queue += zip(item.__code__.co_freevars, item.__closure__ or ())
                queue += [(name, item.__defaults__), (name, item.__kwdefaults__)]
            elif hasattr(item.__class__, "__next__"):
                raise NeedsUnrolling(f"The iterator `{name}` is used under a traced condition. Make it a list.")
            elif (entries := _entries(item)) or isinstance(item, list | dict | set) or _is_own_object(item):
                found.append((name, item, entries))
                inner = [(key, x) for key, x in entries.items() if type(x) not in (int, float, str)]
                queue += [(Slot(item, key).spelled(name), x) for key, x in inner]
            elif type(item).__name__ in ("deque", "bytearray"):
                found.append((name, item, entries))
        return found

    def adopt_changes(self, snapshot: Snapshot) -> dict[str, Any]:
        """Takes in the entries that were replaced since the snapshot, and returns what they were."""
        earlier = {}
        known = {(id(slot.container), slot.key) for slot in self.slots.values()}
        for name, slot, value in self._changes(snapshot):
            if (id(slot.container), slot.key) not in known:
                while name in self.slots:
                    name += "'"
                self.slots[name], earlier[name] = slot, value
                self.lines[name] = self._line(), self._line_of_change(slot.container) or self._line()
                self._adopted.add(name)
        return earlier

    def _changes(self, snapshot: Snapshot) -> Iterator[tuple[str, Slot, Any]]:
        for name, item, entries in snapshot:
            now = _entries(item)
            changed = [key for key in entries if key in now and now[key] is not entries[key]]
            has_slots = type(item) is CellType or isinstance(item, list | dict) or _is_own_object(item)
            was_unbound = any(entries[key] is UNBOUND for key in changed)
            if list(now) != list(entries) or was_unbound or (changed and not has_slots):
                raise self._refusal(name, item)
            yield from ((Slot(item, key).spelled(name), Slot(item, key), entries[key]) for key in changed)

    def _line(self) -> int:
        return self.closures[0].__code__.co_firstlineno

    def _line_of_change(self, container: Any) -> int | None:
        return next((line for changed, line in reversed(current().outside.changes) if changed is container), None)

    def _refusal(self, name: str, container: Any) -> NeedsUnrolling:
        """A body is traced once however often it runs, so no container may grow or shrink in it."""
        line = self._line_of_change(container)
        return NeedsUnrolling(
            f"`{name}` is changed by {f'line {line} in ' if line else ''}the statement at line {self._line()}, and how "
            "often that runs depends on the data. Allocate an array before it and write into that."
        )
