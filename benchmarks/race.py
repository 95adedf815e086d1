"""Races the workloads against NumPy, Numba, JAX and torch.compile, each in its own process.

python benchmarks/race.py [steady] [first] [shapes] [--only NAME ...] [--chart docs/race.svg]
"""

from __future__ import annotations

import argparse
import functools
import statistics
import sys
import time
from typing import Any

import numpy as np
from harness import (
    check,
    duration,
    in_new_process,
    new_process,
    print_header,
    print_row,
    seconds,
    seconds_per_call,
    summary,
)
from samples.workloads import SIZES, WORKLOADS
from systems import SYSTEMS, converted

STREAMING = {"axpy_chain", "gelu", "softmax", "layernorm", "rmse", "column_zscore", "laplacian", "hash_bucket"}
STREAMING |= {"masked_select", "add_transposed"}
SETTLE = 0.15  # Seconds for one system's threads to stop spinning before the next is timed.


def inputs(name: str, size: int) -> tuple[Any, ...]:
    return WORKLOADS[name][1](np.random.default_rng(size), size)


def bare_pass(name: str, size: int) -> Any:
    """A threaded pass that reads the workload's large inputs, and writes one array if it does, and does no more."""
    arrays = [x.reshape(-1).view(np.uint32) for x in inputs(name, size) if np.size(x) >= size // 2]
    port = SYSTEMS["tracedsl"]
    if name == "rmse":
        return functools.partial(port(lambda a, b: (a ^ b).max(), False).function, *arrays)
    combine = [lambda a: a ^ 1, lambda a, b: a ^ b, lambda a, b, c: a ^ b ^ c][len(arrays) - 1]
    return functools.partial(port(combine, False).function, *arrays)


@functools.lru_cache(maxsize=1)
def prepared(system: str, name: str, size: int) -> Any:
    """A call whose result has been checked, or None if the system cannot run the workload."""
    if system == "bare pass":
        return bare_pass(name, size) if name in STREAMING else None
    function = WORKLOADS[name][0]
    try:
        port = SYSTEMS[system](function, False)
        call = functools.partial(port.function, *converted(port, inputs(name, size)))
        check(call(), function(*inputs(name, size)))
    except Exception as error:
        if system == "tracedsl":
            raise
        print(f"{system} cannot run {name}: {type(error).__name__}", file=sys.stderr)
        return None
    return call


def steady_time(system: str, name: str, size: int) -> float | None:
    call = prepared(system, name, size)
    time.sleep(SETTLE)
    return call and seconds_per_call(call, 0.1)


def steady(names: list[str], chart: str | None) -> None:
    columns = [*SYSTEMS, "bare pass"]
    processes = {system: new_process() for system in columns}
    ratios, over_numpy = {}, []
    print_header("workload", "size", *columns, "against the fastest peer")
    for label, size in SIZES.items():
        for name in names:
            rounds = [[processes[x].submit(steady_time, x, name, size).result() for x in columns] for _ in range(2)]
            ours, *peers, bare = (min(filter(None, times), default=None) for times in zip(*rounds))
            ratios[name, label] = min(filter(None, peers)) / ours
            over_numpy += [peers[0] / ours] * (label == "large")
            print_row([name, label, *map(duration, (ours, *peers, bare)), ratios[name, label]])
    print(f"\nAgainst the fastest peer: {summary(ratios.values())}")
    for label in SIZES:
        print(f"  {label}: {summary(ratios[name, label] for name in names)}")
    print(f"Against NumPy at the large size: {summary(over_numpy)}")
    if chart:
        draw(ratios, names, chart)


def draw(ratios: dict[tuple[str, str], float], names: list[str], path: str) -> None:
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "race"}
    figure, axes = pyplot.subplots(figsize=(7, 5), layout="constrained")
    for label, marker in zip(SIZES, "osD"):
        axes.plot([ratios[name, label] for name in names], names, marker, label=label, alpha=0.8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="speed against the fastest of NumPy, Numba, JAX and torch.compile")
    axes.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5x", "1x", "2x", "4x", "8x", "16x"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.endswith(".svg") else None)


def first_call_time(system: str, name: str) -> float:
    """In a fresh process, after the import and one trivial call, which start the system itself."""
    trivial = SYSTEMS[system](lambda x: x + 1, False)
    trivial.function(trivial.convert(np.ones(3)))
    port = SYSTEMS[system](WORKLOADS[name][0], False)
    return seconds(functools.partial(port.function, *converted(port, inputs(name, SIZES["medium"]))))


def first(names: list[str]) -> None:
    print_header("workload", "tracedsl", "JAX", "against JAX")
    times = []
    for name in names:
        rounds = [[in_new_process(first_call_time, x, name) for x in ("tracedsl", "JAX")] for _ in range(5)]
        times.append([statistics.median(column) for column in zip(*rounds)])
        print_row([name, *map(duration, times[-1]), times[-1][1] / times[-1][0]])
    print(f"\nFirst call: median {duration(statistics.median(ours for ours, _ in times))}")
    print(f"Against JAX: {summary(theirs / ours for ours, theirs in times)}")


def many_shapes_time(system: str, name: str, limit: float) -> float | None:
    """The time in 200 calls on 200 shapes, compiling included, or None once that is past the limit."""
    try:
        port, total = SYSTEMS[system](WORKLOADS[name][0], True), 0.0
        for size in np.random.default_rng(0).permutation(np.linspace(40_000, 1_000_000, 200, dtype=int)):
            total += seconds(functools.partial(port.function, *converted(port, inputs(name, int(size)))))
            if total > limit:
                return None
    except Exception:
        if system == "tracedsl":
            raise
        return None
    return total


def shapes(names: list[str]) -> None:
    print_header("workload", *SYSTEMS, "against the fastest peer")
    ratios = []
    for name in names:
        times: list[float | None] = []
        for system in SYSTEMS:
            # A peer that is slower than NumPy already cannot be the fastest, so it is stopped.
            limit = times[1] if len(times) > 1 else np.inf
            times.append(in_new_process(many_shapes_time, system, name, limit))
        ratios.append(min(filter(None, times[1:])) / times[0])
        print_row([name, *map(duration, times), ratios[-1]])
    print(f"\n200 shapes, compiling included: {summary(ratios)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="steady, first or shapes; all by default")
    parser.add_argument("--only", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS), metavar="NAME")
    parser.add_argument("--chart", help="where to save the chart of the steady state")
    options = parser.parse_args()
    parts = {"steady": functools.partial(steady, chart=options.chart), "first": first, "shapes": shapes}
    for part in options.parts or parts:
        parts[part](options.only)


if __name__ == "__main__":
    main()
