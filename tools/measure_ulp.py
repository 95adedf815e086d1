"""Prints a Markdown table of the worst error found in each function of the vector math, in ULP.

Run as `python tools/measure_ulp.py [--millions N] [--cpus host haswell x86-64] [--functions exp log]`.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

import ulp  # noqa: E402
from op_loops import Loop, compile_loops, register_lanes  # noqa: E402

from tracedsl.codegen.math import FUNCTIONS  # noqa: E402
from tracedsl.graph.scalar_ops import SCALAR_OPS  # noqa: E402

BATCH = 120_000


def worst_error(name, dtype, millions):
    (run,) = compile_loops([Loop(name, dtype, dtype, register_lanes(dtype), ("array",) * SCALAR_OPS[name].arity)])
    rng, worst = np.random.default_rng(0), 0.0
    for _ in range(max(1, round(millions * 1e6 / BATCH))):
        operands = ulp.inputs(name, dtype, rng, BATCH // 6)
        worst = max(worst, ulp.errors(name, operands, run(*operands)).max())
    return worst


def measured_on(cpu):
    """A process has one target, so each CPU gets its own."""
    environment = {**os.environ, "TRACEDSL_CPU": "" if cpu == "host" else cpu}
    command = [sys.executable, *sys.argv, "--json"]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, default=6, help="inputs for each function, dtype and CPU")
    parser.add_argument("--cpus", nargs="+", default=["host"], help="LLVM CPU names, or host")
    parser.add_argument("--functions", nargs="+", default=list(FUNCTIONS), choices=FUNCTIONS)
    parser.add_argument("--json", action="store_true", help="measure this process's target and print JSON")
    options = parser.parse_args()
    if options.json:
        dtypes = np.dtype("f4"), np.dtype("f8")
        with np.errstate(all="ignore"):
            found = {
                name: [worst_error(name, dtype, options.millions) for dtype in dtypes] for name in options.functions
            }
        print(json.dumps(found))
        return
    results = [measured_on(cpu) for cpu in options.cpus]
    print("| function |", " | ".join(f"{cpu} {dtype}" for cpu in options.cpus for dtype in ("f32", "f64")), "|")
    print("| --- |" + " ---: |" * 2 * len(results))
    for name in options.functions:
        print(f"| `{name}` |", " | ".join(f"{error:.2f}" for result in results for error in result[name]), "|")


if __name__ == "__main__":
    main()
