"""`If`, `Loop` and `Scan`, on the tracer's branch and loop. A subgraph arrives as a function of its inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ...graph.nodes import Block
from ...graph.types import BOOL, I64
from ...trace.branches import RAISED, choose, run_block
from ...trace.context import ACTIVE, NeedsUnrolling
from ...trace.convert import as_size
from ...trace.invariants import outer_sizes
from ...trace.loops import carry
from ...trace.number import truth
from ..registry import operator
from ..values import Int, Tensor, fix_inputs_behind, integer, lifted, most, np, require

Body = Callable[..., list[Tensor]]
# Takes the trip's number, the state and a row of each sequence. Returns whether to go on, and the state and new rows.
Trip = Callable[[Int, Sequence[Tensor], Sequence[Tensor]], tuple[Any, Sequence[Tensor]]]


def _row_types(trip: Trip, state: Sequence[Tensor], sequences: Sequence[Tensor]) -> list[tuple[list[Int], Any]]:
    """The shape and dtype of each row, from a trip that is thrown away. A size is None if the data decides it."""

    def rows() -> Sequence[Tensor]:
        return trip(0, state, [np.zeros(x.shape[1:], x.dtype) for x in sequences])[1][len(state) :]

    if ACTIVE.get() is None:
        return [(list(row.shape), row.dtype) for row in rows()]
    is_outer = outer_sizes()
    found = run_block(Block(), lambda: [(row.shape, row.dtype) for row in rows()])
    # A body that always fails does so again here, with its own error.
    found = [(row.shape, row.dtype) for row in rows()] if found is RAISED else found
    return [([size if is_outer(as_size(size)) else None for size in shape], dtype) for shape, dtype in found]


def _with_room(stack: Tensor, index: Int, row: Tensor) -> Tensor:
    """Doubles a stack that is full, so that a loop of unknown length stays linear."""

    def grown() -> Tensor:
        return np.concatenate([stack.reshape(index, *row.shape), np.empty((index + 1, *row.shape), row.dtype)])

    return choose(index >= stack.shape[0], grown, lambda: stack)


def iterate(count: Int, go: Any, trip: Trip, state: Sequence[Tensor], sequences: Sequence[Tensor] = ()) -> list[Tensor]:
    """The last state and the stacked rows, after `count` trips. Unless `go` is None, the trips can stop early."""
    width, go_on = len(state), True if go is None else go
    if ACTIVE.get() is None:
        trips: list[Sequence[Tensor]] = []
        while go_on and (count is None or len(trips) < count):
            go_on, results = trip(len(trips), state, [x[len(trips)] for x in sequences])
            state = results[:width]
            trips.append(results[width:])
        if not trips:
            return [*state, *(np.zeros((0, *shape), dtype) for shape, dtype in _row_types(trip, state, sequences))]
        return [*state, *map(np.stack, zip(*trips))]
    types = _row_types(trip, state, sequences)
    is_exact = go is None and count is not None and all(size is not None for shape, _ in types for size in shape)
    length = most(count, 0) if is_exact else 0
    stacks = [np.empty([length, *(0 if size is None else size for size in shape)], dtype) for shape, dtype in types]

    def step(index: Int, carried: Any) -> tuple[Any, Any]:
        again, results = trip(index, carried[0], [x[index] for x in sequences])
        results, stacks = [lifted(x) for x in results], list(carried[1])
        for k, row in enumerate(results[width:]):
            stacks[k] = stacks[k] if is_exact else _with_room(stacks[k], index, row)
            for size, other in zip(row.shape, stacks[k].shape[1:], strict=True):
                require(size == other, "a scan output must have the same shape on every trip")
            stacks[k][index] = row
        return again, (results[:width], stacks, 0 if is_exact else index + 1)

    start = [lifted(x) for x in state], stacks, 0
    state, stacks, made = carry(None if count is None else as_size(count), go_on, step, start)
    return [*state, *(stacks if is_exact else (stack[:made] for stack in stacks))]


@operator("If")
def branch(condition: Tensor, then_branch: Body, else_branch: Body) -> list[Tensor]:
    def arm(body: Body) -> Callable[[], list[Tensor]]:
        return lambda: [lifted(x) for x in body()]

    try:
        return choose(truth(condition), arm(then_branch), arm(else_branch))
    except NeedsUnrolling:
        # The branches give different ranks, so a trace can follow only one.
        fix_inputs_behind(condition.read())
        raise


@operator("Loop")
def loop(count: Tensor = None, condition: Tensor = None, *state: Tensor, body: Body) -> list[Tensor]:
    require(count is not None or condition is not None, "a Loop without a trip count or a condition never ends")

    def trip(index: Int, state: Sequence[Tensor], _: Sequence[Tensor]) -> tuple[Any, Sequence[Tensor]]:
        again, *results = body(np.array(index, I64), numpy.ones((), BOOL), *state)
        return condition is None or truth(again), results

    return iterate(
        None if count is None else integer(count), None if condition is None else truth(condition), trip, state
    )


@operator("Scan")
def scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    outputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    width, zeros = len(inputs) - num_scan_inputs, [0] * (num_scan_inputs + outputs)
    given = zip(inputs[width:], scan_input_axes or zeros, scan_input_directions or zeros)
    sequences = [np.moveaxis(x, axis, 0)[:: -1 if backwards else 1] for x, axis, backwards in given]
    count = sequences[0].shape[0]
    for other in sequences[1:]:
        require(other.shape[0] == count, "the inputs of a Scan must be equally long")
    results = iterate(count, None, lambda _, state, rows: (True, body(*state, *rows)), inputs[:width], sequences)
    made = zip(results[width:], scan_output_axes or zeros, scan_output_directions or zeros)
    return [*results[:width], *(np.moveaxis(x[:: -1 if backwards else 1], 0, axis) for x, axis, backwards in made)]
