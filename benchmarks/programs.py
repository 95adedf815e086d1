"""Times whole programs beside NumPy, and Python's own loops beside `numba.njit` of the same source.

python benchmarks/programs.py [programs] [more] [unseen] [loops] [--only NAME ...]
"""

from __future__ import annotations

import argparse
import copy
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import check, duration, print_header, print_row, seconds, summary
from samples import kernels, more_programs, programs, unseen

import tracedsl as td


def best_time(function: Callable[..., Any], arguments: tuple[Any, ...], budget: float = 0.15) -> float:
    """Each call gets fresh arguments, because programs may update theirs."""
    times, start = [], time.perf_counter()
    while len(times) < 3 or time.perf_counter() - start < budget:
        times.append(seconds(functools.partial(function, *copy.deepcopy(arguments))))
    return float(np.quantile(times, 0.25))


def compare(samples: Any, name: str, size: int, *compilers: Callable[..., Any]) -> list[float]:
    """The time of each compiler's version after checking it, and then NumPy's."""
    function, make_args = samples.WORKLOADS[name]
    arguments = make_args(np.random.default_rng(size), size)
    expected, times = function(*copy.deepcopy(arguments)), []
    for compiled in (compiler(function) for compiler in compilers):
        check(compiled(*copy.deepcopy(arguments)), expected)
        time.sleep(0.15)  # For BLAS's threads to stop spinning.
        times.append(best_time(compiled, arguments))
    return [*times, best_time(function, arguments)]


def against_numpy(samples: Any, only: list[str]) -> None:
    print_header(
        "program", *(f"{what}, {size}" for size in ("1,000", "1,000,000") for what in ("time", "against NumPy"))
    )
    ratios = []
    for name in (name for name in samples.WORKLOADS if not only or name in only):
        pairs = [compare(samples, name, size, td.jit) for size in (1000, 1_000_000)]
        ratios += [theirs / ours for ours, theirs in pairs]
        print_row([name, *(cell for ours, theirs in pairs for cell in (duration(ours), theirs / ours))])
    print(f"\nAgainst NumPy: {summary(ratios)}")


def loops(only: list[str]) -> None:
    import numba

    print_header("kernel", "time", "against NumPy", "against Numba")
    ratios = {}
    for name in (name for name in kernels.WORKLOADS if not only or name in only):
        ours, numbas, numpys = compare(kernels, name, 1_000_000, td.jit, numba.njit)
        ratios[name] = numpys / ours, numbas / ours
        print_row([name + " (scalar)" * (name in kernels.SCALAR), duration(ours), *ratios[name]])
    print(f"\nAgainst NumPy: {summary(ratio for ratio, _ in ratios.values())}")
    print(f"Against Numba: {summary(ratio for _, ratio in ratios.values())}")
    if scalar := [ratios[name][1] for name in ratios if name in kernels.SCALAR]:
        print(f"Scalar loops against Numba: {summary(scalar)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="programs, more, unseen or loops; all by default")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME")
    options = parser.parse_args()
    parts = {"programs": programs, "more": more_programs, "unseen": unseen}
    for part in options.parts or [*parts, "loops"]:
        loops(options.only) if part == "loops" else against_numpy(parts[part], options.only)


if __name__ == "__main__":
    main()
