"""Element values. A `Fill` is a recipe that fits any shape, so that shapes and values shrink independently."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from .dice import Dice

Bounds = tuple[Any, Any]
Elements = Bounds | st.SearchStrategy[Any] | None

# Simplest first, because Hypothesis shrinks that way. Repeats are weights.
STYLES = ("counting", "ties", "positive", "mixed", "mixed", "mixed", "wide", "constant", "edges", "edges")
# Signed integers often become lengths, and a larger one could exhaust memory.
MODERATE = 1000


class Fill(NamedTuple):
    style: str
    seed: int = 0
    bounds: Bounds | None = None
    extreme: bool = False
    pool: tuple[Any, ...] = ()  # If not empty, the only values to use.

    def array(self, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        random, count = np.random.default_rng(self.seed), math.prod(shape)
        if self.pool:
            return random.choice(np.array(self.pool, dtype), count).reshape(shape)
        if dtype.kind == "c":
            part = np.finfo(dtype).dtype
            parts = [self._replace(seed=2 * self.seed + i).array(part, (count,)) for i in range(2)]
            return np.stack(parts, axis=-1).view(dtype).reshape(shape)
        make = self._floats if dtype.kind == "f" else self._integers
        with np.errstate(all="ignore"):
            values = make(random, dtype, count).astype(dtype)
        return (values[:1].repeat(count) if self.style == "constant" else values).reshape(shape)

    def _integers(self, random: np.random.Generator, dtype: np.dtype, count: int) -> np.ndarray:
        low, high = _integer_range(dtype, self.bounds)
        if not (self.bounds or self.extreme or dtype.kind == "u"):
            low, high = max(low, -MODERATE), min(high, MODERATE)
        wide = np.uint64 if dtype.kind == "u" else np.int64
        simplest = min(max(low, 0), high)
        if self.style == "counting":
            start = min(max(low, 1), high)
            ramp = [value for value in range(start, start + min(count, MODERATE)) if value <= high]
            return np.resize(
                np.array(ramp if len(ramp) > 1 else [high if dtype.kind == "b" else start, low], wide), count
            )
        if self.style == "edges":
            edges = [low, low + 1, -1, 0, 1, high // 2, high // 2 + 1, high - 1, high]
            return random.choice(np.array([edge for edge in edges if low <= edge <= high], wide), count)
        below, above = {"ties": (1, 2), "positive": (0, 9), "mixed": (70, 70)}.get(self.style, (2**64, 2**64))
        return random.integers(max(low, simplest - below), min(high, simplest + above), count, wide, endpoint=True)

    def _floats(self, random: np.random.Generator, dtype: np.dtype, count: int) -> np.ndarray:
        info, normal = np.finfo(dtype), random.standard_normal(count)
        if self.style == "counting":
            values = np.arange(count) % MODERATE + 1.0
        elif self.style == "ties":
            values = random.integers(-4, 5, count) / 2
        elif self.style == "positive":
            values = random.uniform(0, 1, count)
        elif self.style == "wide":
            decades = math.log10(info.max) if self.extreme else 1.5
            values = np.sign(normal) * 10 ** random.uniform(-decades - 1.5, decades, count)
        elif self.style == "edges":
            edges = [0.0, -0.0, 1.0, -1.0, 0.5, *(self.bounds or ())]
            if self.extreme:
                edges += [np.nan, np.inf, -np.inf, info.max, info.min, info.tiny, info.smallest_subnormal]
            values = np.where(random.random(count) < 0.5, random.choice(np.array(edges, float), count), normal)
        else:
            values = normal
        if not self.bounds:
            return values
        low, high = _float_range(dtype, self.bounds)
        share = random.random(count)
        spread = np.clip(low * (1 - share) + high * share, low, high)
        return spread if self.style == "wide" else np.where((low <= values) & (values <= high), values, spread)


def _integer_range(dtype: np.dtype, bounds: Bounds | None) -> tuple[int, int]:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return (math.ceil(max(low, bounds[0])), math.floor(min(high, bounds[1]))) if bounds else (low, high)


def _float_range(dtype: np.dtype, bounds: Bounds) -> tuple[float, float]:
    """The bounds, rounded inwards to finite values of the dtype."""
    info = np.finfo(dtype)
    low, high = (info.dtype.type(min(max(float(bound), float(info.min)), float(info.max))) for bound in bounds)
    with np.errstate(all="ignore"):
        low = low if float(low) >= bounds[0] else np.nextafter(low, np.inf)
        high = high if float(high) <= bounds[1] else np.nextafter(high, -np.inf)
    return float(low), float(high)


def check_elements(dtype: np.dtype, elements: Elements) -> None:
    if elements is None or isinstance(elements, st.SearchStrategy):
        return
    if not (isinstance(elements, tuple | list) and len(elements) == 2):
        raise TypeError(f"elements must be a pair (low, high) or a Hypothesis strategy, not {elements!r}")
    low, high = _float_range(dtype, elements) if dtype.kind in "fc" else _integer_range(dtype, elements)
    if not (low <= high and elements[0] <= elements[1]):
        raise ValueError(f"no {dtype} lies within elements={elements!r}")


def pick_fill(draw: st.DrawFn, rolls: Dice, elements: Elements, extreme: bool) -> Fill:
    """Takes two picks."""
    style, seed = rolls.pick(STYLES), rolls.pick(range(2**16))
    if isinstance(elements, st.SearchStrategy):
        return Fill(style, seed, pool=tuple(draw(st.lists(elements, min_size=1, max_size=16))))
    return Fill(style, seed, elements, extreme)
