"""Fusion on two levels. Nests over the same space *merge* into one. Nests that share outer loops are *grouped*, to
run one after another on a block of rows that stays in the cache.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator

from ..graph.sizes import Size, Symbol, nonnegative
from .nests import (
    LOOPS,
    Allocate,
    Axis,
    Buffer,
    Choose,
    Define,
    Element,
    Indirect,
    Invoke,
    Nest,
    Program,
    Repeat,
    Step,
    all_steps,
    buffers_of,
    passed_buffers,
)

_LARGEST = 400  # The most expressions in a merged nest, which keeps compile time linear.
_FURTHEST = 12  # How many nests a later one may move past to find a partner.


def conflicts(earlier: Nest, later: Nest) -> Iterator[tuple[Element, Element]]:
    """The pairs of accesses whose order matters."""
    for writes, others in ((earlier.targets(), later.accesses()), (later.targets(), earlier.loads())):
        buffers = {other.buffer for other in others}
        for write in writes:
            if write.buffer in buffers or not write.buffer.aliases.isdisjoint(buffers):
                yield from ((write, other) for other in others if write.buffer.overlaps(other.buffer))


def _depends(earlier: Step, later: Step) -> bool:
    """Whether `later`, a nest, a check or a definition, must stay after `earlier`."""
    if isinstance(earlier, Allocate):
        return earlier.buffer in buffers_of(later)
    if not isinstance(earlier, Nest):
        return True
    if isinstance(later, Nest):
        return any(conflicts(earlier, later))
    written = [target.buffer for target in earlier.targets()]
    # A failed check must find earlier writes to the caller's arrays done.
    visible = isinstance(later, Invoke) and any(buffer.home == "given" or buffer.aliases for buffer in written)
    return visible or any(buffer.overlaps(read) for buffer in written for read in buffers_of(later))


def _apart(a: Element, b: Element) -> bool:
    return a.part != b.part or any(
        (x - y).value not in (None, 0) and x.symbols.isdisjoint(LOOPS) for x, y in zip(a.index, b.index)
    )


def reads_safely(load: Element, buffer: Buffer, written: tuple[Size, ...], axes: list[Axis]) -> bool:
    """Whether a write to `buffer[written]` can share a nest with the load, which reads that element or none."""
    if load.buffer is not buffer:
        return not axes and buffer.dtype.kind != "c"
    if buffer.dtype.kind != "c" and (load.index == written or not axes):
        return True
    here, there = ({axis.symbol: Symbol("", 0, axis.stop - 1).size for axis in axes} for _ in range(2))
    gaps = (a.substitute(here) - b.substitute(there) for a, b in zip(load.index, written))
    return any(nonnegative(gap - 1) or nonnegative(-gap - 1) for gap in gaps)


def _can_merge(earlier: Nest, later: Nest) -> bool:
    if earlier.axes != later.axes or (earlier.modes | later.modes) - {"assign", "fold"}:
        return False
    if (earlier.folded and later.folded and earlier.folded != later.folded) or is_product(earlier) or is_product(later):
        return False
    folds = {store.target for nest in (earlier, later) for store in nest.stores if store.mode == "fold"}
    pointwise = all(
        a.buffer is b.buffer and a not in folds and b not in folds and (a.index == b.index or _apart(a, b))
        for a, b in conflicts(earlier, later)
    )
    return pointwise and len(earlier.expressions()) + len(later.expressions()) <= _LARGEST


def is_product(nest: Nest) -> bool:
    """Whether the nest folds over pairs, as a matrix product does: each load is reused along rows or columns."""
    if nest.modes != {"fold"} or nest.folded != 1 or len(nest.outputs) < 2 or len(nest.stores) > 1:
        return False
    row, column, inner = (axis.symbol for axis in nest.axes[-3:])
    loads = [load for load in nest.loads() if inner in load.symbols]
    sides = {(row in load.symbols, column in load.symbols) for load in loads}
    return {(True, False), (False, True)} <= sides and (True, True) not in sides and nest.cost() <= 12


def _place(steps: list[Step], step: Step, join: Callable[[int], bool]) -> None:
    """Adds the step to the first earlier one that `join` takes it into, as far back as it may move."""
    is_scalar = not isinstance(step, Nest) or not step.axes
    position, passed = len(steps), 0
    while position and passed < _FURTHEST:
        if not is_scalar and join(position - 1):
            return
        if _depends(steps[position - 1], step) or (is_scalar and not getattr(steps[position - 1], "axes", None)):
            break
        position, passed = position - 1, passed + 1
    # Scalar code moves up, out of the way of the nests on both sides of it.
    steps.insert(position if is_scalar else len(steps), step)


def merge(steps: list[Step]) -> list[Step]:
    done: list[Step] = []
    for step in steps:

        def join(position: int, step: Step = step) -> bool:
            earlier = done[position]
            if not (isinstance(earlier, Nest) and isinstance(step, Nest) and _can_merge(earlier, step)):
                return False
            done[position] = Nest(earlier.axes, earlier.stores + step.stores, earlier.folded or step.folded)
            return True

        if isinstance(step, Choose | Repeat):
            step.blocks = tuple(map(merge, step.blocks))
        if isinstance(step, Nest | Define) or (isinstance(step, Invoke) and step.unless is not None):
            _place(done, step, join)
        else:
            done.append(step)
    return done


def users_of(program: Program) -> collections.Counter[object]:
    """How many steps touch each buffer."""
    steps = itertools.chain.from_iterable(set(buffers_of(step)) for step in all_steps(program.steps))
    return collections.Counter([*steps, *passed_buffers(*program.results)])


def keep_in_registers(program: Program) -> None:
    """A temporary that only its own nest reads needs no memory."""
    users = users_of(program)
    for nest in all_steps(program.steps):
        if isinstance(nest, Nest) and nest.axes:
            for buffer in {store.target.buffer for store in nest.stores if store.mode == "assign"}:
                stored: set[object] = set()
                for store in nest.stores if buffer.home == "heap" and users[buffer] == 1 else ():
                    loads = Nest([], [store]).loads()
                    if any(load.buffer is buffer and load.offset not in stored for load in loads):
                        break
                    stored |= {store.target.offset} if store.target.buffer is buffer else set()
                else:
                    buffer.home = "register" if stored else buffer.home


def _aligned(a: Element, b: Element, depth: int) -> bool:
    """Whether the two accesses can meet only within one iteration of each of the outer loops."""

    def along(x: object, y: object, symbol: object) -> bool:
        rest = x - symbol.size  # type: ignore[operator,attr-defined]
        return x == y and not any(s in LOOPS or isinstance(s, Indirect) for s in rest.symbols)

    pairs = list(zip(a.index, b.index))
    return a.buffer is b.buffer and (_apart(a, b) or all(any(along(x, y, s) for x, y in pairs) for s in LOOPS[:depth]))


def shared_depth(nests: list[Nest]) -> int:
    """How many outer loops the nests can share, or 0 if sharing would not keep their rows together."""
    depth = min(len(nest.outputs) - is_product(nest) for nest in nests)
    while depth and any(nest.axes[:depth] != nests[0].axes[:depth] for nest in nests):
        depth -= 1
    pairs = [pair for earlier, later in itertools.combinations(nests, 2) for pair in conflicts(earlier, later)]
    while depth and not all(_aligned(a, b, depth) for a, b in pairs):
        depth -= 1
    return depth if all(len(nest.outputs) - depth <= 1 for nest in nests) else 0


def group(steps: list[Step], may_share: Callable[[Nest], bool]) -> list[Step | list[Nest]]:
    """The steps of one block, with each nest that has loops in a list of those that share its outer ones."""
    done: list[Step | list[Nest]] = []
    for step in steps:
        if not isinstance(step, Nest) or not step.axes:
            done.append(step)
            continue
        touched = {element.buffer for element in step.accesses() if element.buffer.shape}
        for earlier in reversed(done[-_FURTHEST:]) if may_share(step) else ():
            members: list[Step] = list(earlier) if isinstance(earlier, list) else [earlier]
            if isinstance(earlier, list) and len(earlier) < 2 * _FURTHEST and all(map(may_share, earlier)):
                related = any(element.buffer in touched for nest in earlier for element in nest.accesses())
                if related and shared_depth([*earlier, step]):
                    earlier.append(step)
                    break
            if any(_depends(member, step) for member in members):
                done.append([step])
                break
        else:
            done.append([step])
    return done
