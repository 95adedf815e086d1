"""Hypothesis strategies for sizes, layouts, arrays, and tuples of arguments that fit a signature."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from ..graph.signature import Declared, Signature
from .dice import Dice, dice
from .layout import Layout, lay_out
from .shapes import DEFAULT_SPAN, ShapeSpace, SizeBounds, Values, weighted_sizes
from .values import Elements, Fill, check_elements, pick_fill

SignatureLike = str | Signature | Callable[..., Any]

# A Python int is usually a count, an index or a shift, and the function may allocate that many elements.
SMALL_INTS = (-8, DEFAULT_SPAN)


def sizes(low: int = 0, high: int = DEFAULT_SPAN) -> st.SearchStrategy[int]:
    """Sizes within inclusive bounds: often the smallest few, or one next to a power of two."""
    return st.sampled_from(weighted_sizes(low, high))


def layouts(rank: int) -> st.SearchStrategy[Layout]:
    """C order two times in five, and otherwise transposed, strided, reversed and padded, in any combination."""
    return dice(_picks(rank)).map(lambda rolls: _pick_layout(rolls, rank))


def _picks(rank: int) -> int:
    """How many picks an array's fill and layout take."""
    return 4 + 2 * rank


def _pick_layout(rolls: Dice, rank: int) -> Layout:
    # All picks are made whichever is used, so that shrinking one array's layout does not disturb the next one's.
    kind = rolls.pick(["C", "C", "transposed", "mixed", "mixed"])
    speeds = [rolls.pick(range(8)) for _ in range(rank)]
    steps = tuple(rolls.pick([1, 1, 1, -1, -1, 2, -2, 3]) for _ in range(rank))
    margin = rolls.pick([0, 0, 1])
    if kind == "C" or rank == 0:
        return Layout()
    if kind == "transposed":
        return Layout(tuple(range(rank))[::-1]) if rank > 1 else Layout(steps=(-1,))
    order = tuple(sorted(range(rank), key=speeds.__getitem__))
    return Layout(() if speeds == sorted(speeds) else order, () if set(steps) == {1} else steps, margin)


def arrays(
    dtype: Any,
    shape: Any,
    *,
    elements: Elements = None,
    extreme: bool = False,
    layouts: bool = True,
) -> st.SearchStrategy[np.ndarray]:
    """Writable arrays. The dtype, the shape, and each size in the shape may be a value or a strategy.

    The other parameters are those of `arguments`.
    """

    @st.composite
    def arrays(draw: st.DrawFn) -> np.ndarray:
        def drawn(value: Any) -> Any:
            return draw(value) if isinstance(value, st.SearchStrategy) else value

        kind, axes = np.dtype(drawn(dtype)), drawn(shape)
        extents = tuple(map(drawn, axes)) if isinstance(axes, tuple | list) else (axes,)
        check_elements(kind, elements)
        rolls = draw(dice(_picks(len(extents))))
        values = pick_fill(draw, rolls, elements, extreme).array(kind, extents)
        return lay_out(values, _pick_layout(rolls, len(extents) if layouts else 0))

    return arrays()


def signature_of(source: SignatureLike | None) -> Signature:
    if isinstance(source, str):
        return Signature.parse(source)
    signature = source if isinstance(source, Signature) else getattr(source, "signature", None)
    if not isinstance(signature, Signature):
        name = getattr(source, "__name__", repr(source))
        raise TypeError(f"{name} has no signature. Pass one such as 'f32[n, m], f32[m]', or give it to td.jit.")
    return signature


def parameter_names(function: Any, count: int) -> list[str]:
    """Names for the first `count` positional arguments."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"argument {position}" for position in range(len(names), count)]


class Case(NamedTuple):
    """All the choices that make one tuple of arguments."""

    sizes: Values
    fills: tuple[Fill, ...]
    layouts: tuple[Layout, ...]


class Cases:
    """The calls that fit a signature, within the bounds that `arguments` describes."""

    def __init__(
        self,
        signature: Signature,
        names: Sequence[str],
        *,
        sizes: Mapping[str, SizeBounds] | None = None,
        min_size: int = 0,
        max_size: int | None = None,
        max_elements: int = 10_000,
        elements: Elements | Mapping[str | int, Elements] = None,
        extreme: bool = False,
        layouts: bool = True,
    ) -> None:
        self.declared = signature.arguments
        self.space = space = ShapeSpace(signature, sizes or {}, min_size, max_size, max_elements)
        each: Any = elements if isinstance(elements, Mapping) else dict.fromkeys(range(len(names)), elements)
        if unknown := [key for key in each if key not in names and key not in range(len(names))]:
            raise ValueError(f"elements= bounds {unknown[0]!r}, which is neither a position nor one of {list(names)}")
        allowed = []
        for position, (name, declared) in enumerate(zip(names, self.declared)):
            given = each.get(name, each.get(position))
            check_elements(declared.dtype, given)
            allowed.append(SMALL_INTS if given is None and declared.scalar is int and not extreme else given)
        ranks = [len(declared.axes) if layouts else 0 for declared in self.declared]

        @st.composite
        def cases(draw: st.DrawFn) -> Case:
            rolls = draw(dice(len(space.names) + 1 + sum(map(_picks, ranks))))
            values = space.settle([rolls.pick(c) for c in space.choices], rolls.pick(range(len(space.names) or 1)))
            arranged = tuple(_pick_layout(rolls, rank) for rank in ranks)
            return Case(values, tuple(pick_fill(draw, rolls, given, extreme) for given in allowed), arranged)

        self.strategy = cases()

    def build(self, case: Case) -> tuple[Any, ...]:
        return tuple(map(_argument, self.declared, self.space.evaluate(case.sizes), case.fills, case.layouts))

    def simpler(self, case: Case) -> Iterator[Case]:
        """Cases with a smaller size, or one array in C order, or one with plainer values."""
        # A bug that needs a tie loses it when random values are cut short, but not when all values are equal.
        level = tuple(fill._replace(style="constant") for fill in case.fills)
        for smaller in self.space.smaller(case.sizes):
            yield from (Case(smaller, fills, case.layouts) for fills in (case.fills, level))
        for i, (fill, layout) in enumerate(zip(case.fills, case.layouts)):
            if layout != Layout():
                yield case._replace(layouts=(*case.layouts[:i], Layout(), *case.layouts[i + 1 :]))
            if fill.style != "counting" and not fill.pool:
                yield case._replace(fills=(*case.fills[:i], fill._replace(style="counting"), *case.fills[i + 1 :]))


def _argument(declared: Declared, shape: tuple[int, ...], fill: Fill, layout: Layout) -> Any:
    values = fill.array(declared.dtype, shape)
    return values.item() if declared.scalar else lay_out(values, layout)


def arguments(
    signature_or_function: SignatureLike,
    *,
    sizes: Mapping[str, SizeBounds] | None = None,
    min_size: int = 0,
    max_size: int | None = None,
    max_elements: int = 10_000,
    elements: Elements | Mapping[str | int, Elements] = None,
    extreme: bool = False,
    layouts: bool = True,
) -> st.SearchStrategy[tuple[Any, ...]]:
    """Tuples of arguments that fit a signature, or that of a compiled function. Shrinks to the smallest shapes.

    sizes: for a name, its value or its inclusive `(low, high)`.
    min_size, max_size: the bounds of the other names; 0 and 70 by default. A derived size follows from its names.
    max_elements: names are reduced, as far as their bounds allow, until no array is larger.
    elements: inclusive `(low, high)` or a strategy; or a dict of those, by argument position or name.
    extreme: also NaN, infinities, subnormals, the largest floats, and signed integers beyond ±1000.
    layouts: False for C-contiguous arrays only.
    """
    signature = signature_of(signature_or_function)
    cases = Cases(
        signature,
        parameter_names(signature_or_function, len(signature.arguments)),
        sizes=sizes,
        min_size=min_size,
        max_size=max_size,
        max_elements=max_elements,
        elements=elements,
        extreme=extreme,
        layouts=layouts,
    )
    return cases.strategy.map(cases.build)
