"""Compiles random programs and compares them with NumPy: `python tools/fuzz.py --programs 50000 --seed 0`.

Programs run in forked workers, so that a crash or a hang is reported and shrunk like any other failure.
"""

from __future__ import annotations

import argparse
import ast
import collections
import contextlib
import dataclasses
import multiprocessing
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from fuzzing.judge import CALLS, problem_with  # noqa: E402
from fuzzing.writer import Program, write_program  # noqa: E402

PATIENCE = 120  # Seconds, after which a program counts as hung.


def serve(pipe: Connection) -> None:
    while True:
        program, patience = pipe.recv()
        signal.alarm(patience)
        CALLS.clear()
        start = time.process_time()
        try:
            problem = problem_with(program)
        except Exception:
            problem = f"error: {traceback.format_exc()}"
        signal.alarm(0)
        pipe.send((problem, {**CALLS, "seconds": time.process_time() - start}))


class Worker:
    """A process that judges one program at a time, and is replaced when it dies."""

    def __init__(self) -> None:
        self.totals: collections.Counter[str] = collections.Counter()
        self.start()

    def start(self) -> None:
        self.pipe, other_end = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=serve, args=(other_end,), daemon=True)
        self.process.start()
        other_end.close()

    def send(self, program: Program, patience: int = PATIENCE) -> None:
        self.program = program
        self.pipe.send((program, patience))

    def problem(self) -> str | None:
        with contextlib.suppress(EOFError):
            problem, counts = self.pipe.recv()
            self.totals.update(counts)
            return problem
        self.process.join()
        code = self.process.exitcode or 0
        self.start()
        if code == -signal.SIGALRM:
            return f"hang: no answer in {PATIENCE} s"
        return f"crash: {signal.Signals(-code).name if code < 0 else f'exit status {code}'}"


def simpler(source: str) -> Iterator[str]:
    """The source without one statement, with a block's body in place of the block, or with an operand for a value."""
    for position in range(len(list(ast.walk(ast.parse(source))))):
        for choice in range(4):
            tree = ast.parse(source)
            node = list(ast.walk(tree))[position]
            if isinstance(node, ast.stmt) and not isinstance(node, ast.FunctionDef) and choice < 2:
                if choice == 0 or isinstance(node, ast.If | ast.For):
                    blocks = (getattr(x, field, None) for x in ast.walk(tree) for field in ("body", "orelse"))
                    block = next(block for block in blocks if isinstance(block, list) and node in block)
                    block[block.index(node) : block.index(node) + 1] = node.body if choice else []
                    # A `while` without its counter would never end.
                    if not (isinstance(node, ast.AugAssign) and ast.unparse(node.target) in "ijk"):
                        yield ast.unparse(tree) + "\n"
            elif isinstance(node, ast.Assign | ast.Return) and isinstance(node.value, ast.BinOp | ast.Tuple):
                value = node.value
                node.value = (value.elts if isinstance(value, ast.Tuple) else [value.left, value.right])[2 - choice]
                yield ast.unparse(tree) + "\n"


def shrink(worker: Worker, program: Program, problem: str) -> tuple[Program, str]:
    """The simplest program found that fails in the same way."""
    for source in simpler(program.source) if not problem.startswith("hang") else ():
        worker.send(candidate := dataclasses.replace(program, source=source), patience=5)  # It may never end.
        found = worker.problem()
        if found and found.partition(": ")[0] == problem.partition(": ")[0]:
            return shrink(worker, candidate, found)
    return program, problem


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000, help="how many to run")
    parser.add_argument("--seed", type=int, default=0, help="the first program's number; the rest follow it")
    parser.add_argument("--statements", type=int, help="how long each is; by default from 1 to 6")
    parser.add_argument("--jobs", type=int, default=1, help="how many worker processes")
    parser.add_argument("--failures", type=int, default=1, help="stop after this many")
    options = parser.parse_args()
    seeds = iter(range(options.seed, options.seed + options.programs))
    workers = [Worker() for _ in range(options.jobs)]
    idle, done, in_a_row, failures = list(workers), 0, 0, 0

    def report() -> None:
        totals = sum((worker.totals for worker in workers), collections.Counter())
        print(
            f"{done} programs, {failures} failed, {in_a_row} passed in a row; calls: {totals['returned']} returned, "
            f"{totals['raised']} raised, {totals['inexact']} skipped as inexact, "
            f"{totals['refused']} refused; "
            f"{1000 * totals['seconds'] / max(done, 1):.0f} ms of CPU a program",
            flush=True,
        )

    while done < options.programs and failures < options.failures:
        while idle and (seed := next(seeds, None)) is not None:
            idle.pop().send(write_program(seed, options.statements))
        busy = {worker.pipe: worker for worker in workers if worker not in idle}
        idle.append(worker := busy[wait(list(busy))[0]])
        problem = worker.problem()
        done, in_a_row = done + 1, 0 if problem else in_a_row + 1
        if problem:
            failures += 1
            program, problem = shrink(worker, worker.program, problem)
            length = f" --statements {options.statements}" if options.statements else ""
            print(f"{program!r}{problem}\nTo repeat it: --seed {program.seed} --programs 1{length}\n", flush=True)
        if done % 200 == 0 and done < options.programs:
            report()
    report()
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
