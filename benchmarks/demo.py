"""Compiles a few plain NumPy functions, and prints their speed beside NumPy's."""

import functools

import numpy as np
from harness import check, duration, seconds, side_by_side
from samples.workloads import WORKLOADS

import tracedsl as td


def main() -> None:
    print(f"{'function':<18}{'elements':>10}{'first call':>12}{'NumPy':>10}{'tracedsl':>10}{'speed-up':>10}")
    for name in ("gelu", "softmax", "haversine", "laplacian", "masked_select", "nbody"):
        function, make_args = WORKLOADS[name]
        compiled = td.jit(function)
        for size in (1000, 2_000_000):
            arguments = make_args(np.random.default_rng(0), size)
            calls = [functools.partial(version, *arguments) for version in (function, compiled)]
            first = seconds(calls[1])
            check(calls[1](), calls[0]())
            theirs, ours = side_by_side(*calls)
            times = f"{duration(first):>12}{duration(theirs):>10}{duration(ours):>10}"
            print(f"{name:<18}{size:>10,}{times}{theirs / ours:>9.1f}x")


if __name__ == "__main__":
    main()
