"""What the benchmarks share: timing, checking, a process for each system, and Markdown tables."""

from __future__ import annotations

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]  # The sample programs are those that the tests check.


def seconds_per_call(call: Callable[[], Any], budget: float = 0.05) -> float:
    """The median over batches of calls, after a warm-up that also sizes the batches."""
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < budget / 4 or not count:
        call()
        count += 1
    batch, times = range(max(count // 3, 1)), []
    for _ in range(9 if elapsed < budget else 3):
        start = time.perf_counter()
        for _ in batch:
            call()
        times.append((time.perf_counter() - start) / len(batch))
    return statistics.median(times)


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def side_by_side(*calls: Callable[[], Any], rounds: int = 2, budget: float = 0.03) -> list[float]:
    """The best time of each call over rounds in which they take turns."""
    return [min(times) for times in zip(*([seconds_per_call(call, budget) for call in calls] for _ in range(rounds)))]


def check(found: Any, expected: Any) -> None:
    """Raises unless the results agree, relative to their largest magnitude."""
    if isinstance(expected, tuple | list | dict):
        pairs = (
            [(found[key], expected[key]) for key in expected] if isinstance(expected, dict) else zip(found, expected)
        )
        for pair in pairs:
            check(*pair)
    elif expected is not None:
        found, expected = np.asarray(found), np.asarray(expected)
        if expected.dtype.kind in "fc":
            tolerance = {16: 1e-2, 32: 1e-3, 64: 1e-7}[np.finfo(expected.dtype).bits]
            scale = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
            np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * scale)
        else:
            # Rounding may move the smallest of two nearly equal distances.
            assert found.shape == expected.shape and np.count_nonzero(found != expected) <= expected.size // 500


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with new_process() as process:
        return process.submit(function, *arguments).result()


def duration(value: float | None) -> str:
    if value is None:
        return "–"
    scale, unit = next(pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")] if value >= pair[0])
    return f"{value / scale:.3g} {unit}" if value / scale < 999.5 else f"999 {unit}"


def summary(ratios: Iterable[float]) -> str:
    ratios = list(ratios)
    return f"geometric mean {statistics.geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x"


def print_header(*columns: str) -> None:
    print()
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells: Sequence[Any]) -> None:
    print(f"| {' | '.join(f'{cell:.2f}x' if isinstance(cell, float) else str(cell) for cell in cells)} |", flush=True)
