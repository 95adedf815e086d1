"""`np.einsum`, always in a cheap order of pairwise contractions."""

from __future__ import annotations

import collections
import operator
import string
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..graph.sizes import Size
from ..trace.array import Array, as_result
from ..trace.context import current
from ..trace.convert import asarray
from ..trace.primitives import broadcast_size, broadcast_to, cast
from ..trace.registry import Unfused, implements
from .contraction import Factor, arranged, contract, sizes_of
from .promotion import as_output, deliver, model, require_shape, widened

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_GUESSED_SIZE = 64  # For an axis whose size depends on data.


def _cheap_order(factors: Sequence[Factor], output: Sequence[Hashable]) -> list[tuple[int, ...]]:
    """Which factors to contract at each step. Any order is right, so this call's sizes choose it without a guard."""
    facts, sizes = current().facts, sizes_of(factors)
    numbers = {label: number for number, label in enumerate(sizes)}
    lengths = {x: max(facts.example(n), 2) if facts.is_static(n) else _GUESSED_SIZE for x, n in sizes.items()}
    arguments: list[Any] = []
    for _, labels in factors:
        arguments += [np.broadcast_to(0, [lengths[x] for x in labels]), [numbers[x] for x in labels]]
    search = ("optimal" if len(factors) <= 5 else "greedy", 2**60)
    return np.einsum_path(*arguments, [numbers[x] for x in output], optimize=search)[0][1:]


def contract_cheaply(factors: Sequence[Factor], output: Sequence[Hashable]) -> Array:
    dtype = factors[0].array.dtype
    left = [Factor(widened(array), labels) for array, labels in factors]

    def contracted(chosen: list[Factor], others: list[Factor]) -> Factor:
        needed = {*output, *(label for factor in others for label in factor.labels)}
        kept = [label for label in sizes_of(chosen[::-1]) if label in needed] if others else output
        unchanged = len(chosen) == 1 and len(kept) == len(set(chosen[0].labels)) and others
        return chosen[0] if unchanged else Factor(contract(chosen, kept), kept)

    if len(left) > 1:
        # An axis that one factor alone has is summed before any product is taken.
        left = [contracted([factor], left[:k] + left[k + 1 :]) for k, factor in enumerate(left)]
    for step in _cheap_order(left, output) if len(left) > 2 else [tuple(range(len(left)))]:
        others = [factor for k, factor in enumerate(left) if k not in step]
        left = [*others, contracted([left[k] for k in sorted(step)], others)]
    return cast(left[0].array, dtype)


def _as_subscripts(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, also for the form that alternates operands with lists of numbers."""
    if isinstance(arguments[0], str):
        return arguments[0].replace(" ", ""), arguments[1:]

    def spelled(labels: Any) -> str:
        numbers = [x if x is ... else operator.index(x) for x in labels]
        if any(x is not ... and x not in range(len(_LETTERS)) for x in numbers):
            raise ValueError("subscript is not within the valid range [0, 52)")
        return "".join("..." if x is ... else _LETTERS[x] for x in numbers)

    output = "->" + spelled(arguments[-1]) if len(arguments) % 2 else ""
    return ",".join(map(spelled, arguments[1::2])) + output, arguments[:-1:2]


def _labels(term: str, hidden: int) -> list[Hashable]:
    """A label for each axis. The `hidden` axes of an ellipsis are counted from the right, as they broadcast."""
    before, dots, after = term.partition("...")
    return [*before, *(range(-hidden, 0) if dots else ()), *after]


def _broadcast(factors: Sequence[Factor]) -> list[Factor]:
    sizes: dict[Hashable, Size] = {}
    for array, labels in factors:
        for label, size in zip(labels, array.dims):
            first = array.dims[labels.index(label)]
            if first != size:
                require_shape((first,), (size,), f"dimensions in operand for collapsing index '{label}' don't match")
            sizes[label] = broadcast_size(sizes.get(label, size), size)
    simplify = current().facts.simplify
    return [Factor(broadcast_to(x, tuple(simplify(sizes[label]) for label in labels)), labels) for x, labels in factors]


@implements(np.einsum)
def einsum(
    *arguments: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
) -> Array:
    subscripts, operands = _as_subscripts(arguments)
    arrays, target = [asarray(x) for x in operands], as_output(out)
    # NumPy checks the subscripts and the casts.
    named = {"dtype": dtype, "casting": casting, "out": None if target is None else model(target)}
    dtype = np.einsum(subscripts, *map(model, arrays), **named).dtype
    narrow_steps = optimize and any(x.dtype != dtype and x.dtype.kind != "f" for x in arrays)
    if narrow_steps or (target is not None and dtype != np.result_type(*map(model, arrays))):
        raise Unfused
    inputs, arrow, result = subscripts.partition("->")
    terms = inputs.split(",")
    hidden = [x.ndim - len(term.replace("...", "")) for x, term in zip(arrays, terms)]
    if not arrow:
        counts = collections.Counter(filter(str.isalpha, inputs))
        result = "..." + "".join(sorted(label for label, count in counts.items() if count == 1))
    output = _labels(result, max(hidden))
    factors = [Factor(x, _labels(term, count)) for x, term, count in zip(arrays, terms, hidden)]
    spread = _broadcast(factors)
    current().may_reorder |= order in ("F", "A")
    if len(factors) == 1 and target is None and set(output) == set(factors[0].labels):
        return as_result(arranged(factors[0], output, sizes_of(spread)))
    return deliver(contract_cheaply([Factor(cast(x, dtype), labels) for x, labels in spread], output), target)
