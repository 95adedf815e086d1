"""Many small choices from one Hypothesis draw.

Drawn one by one, they would waste most of a run: Hypothesis follows each example with several that only copy one
draw over a similar one, so a hundred examples would hold about twenty-five shapes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from hypothesis import strategies as st

T = TypeVar("T")


class Dice:
    def __init__(self, rolls: bytes) -> None:
        self._rolls = iter(rolls)

    def pick(self, options: Sequence[T]) -> T:
        """One of the options. Shrinks towards the first."""
        roll = next(self._rolls) << 8 | next(self._rolls)
        return options[roll * len(options) >> 16]


def dice(picks: int) -> st.SearchStrategy[Dice]:
    return st.binary(min_size=2 * picks, max_size=2 * picks).map(Dice)
