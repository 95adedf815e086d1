"""Times each family of operations beside NumPy, over dtypes, shapes and layouts, and the cost of a call.

python benchmarks/operations.py [families] [calls] [matmul] [memory] [--only FAMILY ...] [--below RATIO]
"""

from __future__ import annotations

import argparse
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import check, duration, in_new_process, print_header, print_row, seconds_per_call, side_by_side, summary
from numpy.lib.stride_tricks import sliding_window_view
from samples.workloads import SIZES, WORKLOADS

import tracedsl as td

# Each takes two matrices of one shape and dtype, and a vector of positions below both the row and the column count.
FLOAT, ANY = ("f4", "f8"), ("f4", "f8", "i2", "u1")
FAMILIES: dict[str, tuple[tuple[str, ...], list[Callable[..., Any]]]] = {
    "arithmetic": (ANY, [lambda a, b, k: a + b, lambda a, b, k: a * b - a, lambda a, b, k: a // b]),
    "broadcasting": (ANY, [lambda a, b, k: a + b[0], lambda a, b, k: a * b[:, :1]]),
    "comparing": (ANY, [lambda a, b, k: a < b, lambda a, b, k: np.where(a > 50, a, b), lambda a, b, k: a.clip(9, 70)]),
    "casts": (ANY, [lambda a, b, k: a.astype(np.int32), lambda a, b, k: a.astype(np.float16)]),
    "vector math": (FLOAT, [lambda a, b, k: np.exp(-a), lambda a, b, k: np.log(a), lambda a, b, k: np.sin(a)]),
    "powers": (FLOAT, [lambda a, b, k: np.sqrt(a), lambda a, b, k: a ** (b / 50), lambda a, b, k: np.arctan2(a, b)]),
    "complex": (("c8", "c16"), [lambda a, b, k: a * b, lambda a, b, k: np.abs(a), lambda a, b, k: a.sum()]),
    "sums": (ANY, [lambda a, b, k: a.sum(), lambda a, b, k: a.sum(0), lambda a, b, k: a.sum(1)]),
    "extremes": (ANY, [lambda a, b, k: a.max(), lambda a, b, k: a.min(0), lambda a, b, k: a.max(1)]),
    "argmax": (ANY, [lambda a, b, k: a.argmax(), lambda a, b, k: a.argmin(0), lambda a, b, k: a.argmax(1)]),
    "statistics": (ANY, [lambda a, b, k: a.mean(), lambda a, b, k: a.std(0), lambda a, b, k: a.var(1)]),
    "scans": (ANY, [lambda a, b, k: a.cumsum(0), lambda a, b, k: a.cumsum(1), lambda a, b, k: np.diff(a)]),
    "copies": (ANY, [lambda a, b, k: a.T.copy(), lambda a, b, k: a.flatten(), lambda a, b, k: a[::-1, ::-1].copy()]),
    "joining": (ANY, [lambda a, b, k: np.concatenate([a, b]), lambda a, b, k: np.stack([a, b], axis=-1)]),
    "padding": (ANY, [lambda a, b, k: np.pad(a, 1), lambda a, b, k: np.roll(a, 1, 1), lambda a, b, k: np.triu(a)]),
    "repeating": (ANY, [lambda a, b, k: np.tile(a, 2), lambda a, b, k: np.repeat(a, 2, axis=1)]),
    "creation": (FLOAT, [lambda a, b, k: np.ones_like(a), lambda a, b, k: np.linspace(0, 1, a.size)]),
    "windows": (FLOAT, [lambda a, b, k: sliding_window_view(a, 3, axis=0).mean(-1)]),
    "masks": (ANY, [lambda a, b, k: a[a > b], lambda a, b, k: np.nonzero(a > 90), lambda a, b, k: (a > b).sum()]),
    "gathers": (ANY, [lambda a, b, k: a[k], lambda a, b, k: a[:, k], lambda a, b, k: a[k, k]]),
    "counting": (
        ("i2", "u1"),
        [lambda a, b, k: np.bincount(a.ravel()), lambda a, b, k: np.searchsorted(np.sort(k), a)],
    ),
    "products": (FLOAT, [lambda a, b, k: a @ b[0], lambda a, b, k: b[:, 0] @ a, lambda a, b, k: a[:400] @ b[:400].T]),
    "einsum": (FLOAT, [lambda a, b, k: np.einsum("ij,ij->i", a, b), lambda a, b, k: np.outer(a[:, 0], b[0])]),
    "sorting (called)": (
        FLOAT,
        [lambda a, b, k: np.sort(a), lambda a, b, k: np.median(a), lambda a, b, k: np.unique(a)],
    ),
    "FFT and LAPACK (called)": (FLOAT, [lambda a, b, k: np.fft.rfft(a), lambda a, b, k: np.linalg.qr(a[:99, :99])]),
}
SHAPES = {"tiny": (5, 7), "small": (30, 35), "square": (1000, 1003), "tall": (200_000, 5), "wide": (5, 200_000)}
LAYOUTS = {"C": lambda x: x, "F": np.asfortranarray, "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2]}
SETTINGS = [(shape, "C") for shape in SHAPES] + [("square", "F"), ("square", "strided")]


def family_ratios(name: str) -> Iterator[tuple[str, str, float]]:
    dtypes, functions = FAMILIES[name]
    for number, function in enumerate(functions):
        compiled = td.jit(function)
        for dtype in dtypes:
            for shape, layout in SETTINGS:
                random = np.random.default_rng(0)
                a, b = (LAYOUTS[layout](random.uniform(1, 100, SHAPES[shape]).astype(dtype)) for _ in range(2))
                arguments = a, b, random.integers(0, min(a.shape), min(a.shape))
                check(compiled(*arguments), function(*arguments))
                calls = [functools.partial(version, *arguments) for version in (compiled, function)]
                time.sleep(0.15 * (name == "products"))  # For BLAS's threads to stop spinning.
                ours, theirs = (seconds_per_call(call, 0.008) for call in calls)
                if theirs < ours:
                    time.sleep(0.15)
                    ours, theirs = side_by_side(*calls)
                yield f"{name} {number}, {dtype}, {shape}, {layout}: {duration(ours)}", shape, theirs / ours


def families(options: argparse.Namespace) -> None:
    print_header("family", "small inputs", "large inputs")
    for name in options.only or FAMILIES:
        cases = list(family_ratios(name))
        sides = (
            [ratio for _, shape, ratio in cases if (shape in ("tiny", "small")) == small] for small in (True, False)
        )
        print_row([name, *map(summary, sides)])
        print(*(f"    {ratio:.2f}x {case}\n" for case, _, ratio in cases if ratio < options.below), sep="", end="")


class Scaler:
    def __init__(self) -> None:
        self.gain = np.ones(4)

    def apply(self, x: np.ndarray) -> np.ndarray:
        return x + self.gain

    compiled = td.jit(apply)


def calls(options: argparse.Namespace) -> None:
    a, b, scaler = np.ones(4), np.ones(4), Scaler()
    add, add_captured, plain = td.jit(lambda a, b: a + b), td.jit(lambda a: a + b), np.add
    forms = {
        "positional": lambda: add(a, b),
        "keywords": lambda: add(a=a, b=b),
        "captured array": lambda: add_captured(a),
        "method": lambda: scaler.compiled(a),
    }
    print_header("`a + b` on four elements", "time", "`np.add`", "ratio")
    for name, call in forms.items():
        call()
        ours, theirs = side_by_side(call, lambda: plain(a, b), rounds=5)
        print_row([name, duration(ours), duration(theirs), theirs / ours])


def matmul(options: argparse.Namespace) -> None:
    product = td.jit(lambda a, b: a @ b)
    print_header("matmul", "time", "NumPy's BLAS", "ratio")
    for dtype in FLOAT:
        for size in (500, 1024, 2000):
            a, b = np.random.default_rng(0).standard_normal((2, size, size)).astype(dtype)
            check(product(a, b), a @ b)
            times = []
            for function in (product, np.matmul) * 2:
                time.sleep(0.2)
                times.append(seconds_per_call(functools.partial(function, a, b), 0.3))
            ours, theirs = min(times[::2]), min(times[1::2])
            print_row([f"{np.dtype(dtype)}, {size}", duration(ours), duration(theirs), theirs / ours])


def peak_growth(name: str, compiled: bool, scale: int) -> tuple[float, float]:
    """How far a call raises the peak resident memory, in MB, and how long the next takes."""
    function, make_args = WORKLOADS[name]
    function = td.jit(function) if compiled else function
    function(*make_args(np.random.default_rng(0), 10 * SIZES["medium"]))
    arguments = make_args(np.random.default_rng(0), scale * SIZES["large"])
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")  # Linux then forgets the peak so far, which making the inputs has set.
    before = _peak()
    function(*arguments)
    return _peak() - before, seconds_per_call(functools.partial(function, *arguments))


def _peak() -> float:
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def memory(options: argparse.Namespace) -> None:
    print_header("workload", "peak growth", "NumPy's", "at ten times the size", "time at ten times the size")
    for name in WORKLOADS:
        ours, theirs, tenfold = (in_new_process(peak_growth, name, *how) for how in ((True, 1), (False, 1), (True, 10)))
        print_row([name, *(f"{growth:.0f} MB" for growth, _ in (ours, theirs, tenfold)), tenfold[1] / ours[1]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="families, calls, matmul or memory; all by default")
    parser.add_argument("--only", nargs="+", choices=list(FAMILIES), metavar="FAMILY")
    parser.add_argument("--below", type=float, default=1, help="list each case whose ratio is below this")
    options = parser.parse_args()
    parts = {part.__name__: part for part in (families, calls, matmul, memory)}
    for part in options.parts or parts:
        parts[part](options)


if __name__ == "__main__":
    main()
