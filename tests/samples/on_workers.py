"""Runs compiled functions of `__main__` in other processes, and prints what happened as JSON."""

import importlib
import json
import linecache
import multiprocessing

import numpy as np

import tracedsl as td
from tracedsl.runtime import threads

# As in a notebook, the source is in no file that a worker could read. The `if` cannot be compiled without it.
CELL = """
def folded(x):
    if x[0] > 3:
        return -x
    return x

class Gain:
    def __init__(self, gain):
        self.gain = gain

    def __call__(self, x):
        return x * self.gain if x[0] < 20 else x

@td.jit
def inner(x):
    return folded(x) + OFFSET

@td.jit
def from_cell(x):
    return GAIN(inner(x))
"""
X = np.arange(40.0)
CHUNKS = np.split(X, [3, 4, 11, 13, 22, 31])


@td.jit
def from_file(x):
    return x * x + 1


def mismatches(results, expected):
    return int(np.sum(np.concatenate(results) != np.concatenate(expected)))


def cell_results():
    space = globals()
    return [space["GAIN"](space["folded"](x) + space["OFFSET"]) for x in CHUNKS]


def thread_count(_):
    return threads.THREADS


def main():
    # Each spawned process imports this script, and needs neither.
    joblib, array, distributed = (importlib.import_module(name) for name in ("joblib", "dask.array", "distributed"))
    space, found = globals(), {"errors": {}, "threads": {}}
    linecache.cache["<cell>"] = len(CELL), None, CELL.splitlines(keepends=True), "<cell>"
    exec(compile(CELL, "<cell>", "exec"), space)
    space.update(OFFSET=1.0, GAIN=space["Gain"](2.0))
    from_cell = space["from_cell"]

    from_file(np.ones(10**6))  # A forked child then inherits a pool whose threads it lacks.
    for method in {"fork", "spawn"}.intersection(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            inputs = [*CHUNKS, np.arange(1e6)]
            found["errors"][method] = mismatches(pool.map(from_file, inputs), [x * x + 1 for x in inputs])

    with joblib.parallel_config("loky", n_jobs=2, inner_max_num_threads=1):
        results = joblib.Parallel()(joblib.delayed(from_cell)(x) for x in CHUNKS)
        found["errors"]["joblib"] = mismatches(results, cell_results())
        found["threads"]["joblib"] = list(set(joblib.Parallel()(joblib.delayed(thread_count)(x) for x in CHUNKS)))

    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        ragged = array.from_array(X, chunks=(tuple(map(len, CHUNKS)),))
        found["errors"]["dask"] = 0
        for number in (1.0, 5.0, 9.0):
            space.update(OFFSET=number, GAIN=space["Gain"](number + 1))
            result = ragged.map_blocks(from_cell, meta=X[:0]).compute()
            found["errors"]["dask"] += mismatches([result], cell_results())
        found["errors"]["client"] = mismatches(list(map(from_cell, CHUNKS)), cell_results())
        client.run(from_cell, X)
        found["dask traces"] = list(set(client.run(lambda: from_cell.cache_info().traces).values()))
        found["threads"]["dask"] = list(set(client.run(thread_count, None).values()))
    print(json.dumps(found))


if __name__ == "__main__":
    main()
