"""Threads, forks, exits, absurd sizes and long runs each end in the right result or a clear exception."""

import gc
import itertools
import os
import sys
import threading
import weakref

import numpy as np
import pytest
from test_calling import run

import tracedsl as td
from tracedsl.testing import assert_same
from tracedsl.trace import context

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or forks")


def resident_bytes():
    with open("/proc/self/statm") as counts:
        return int(counts.read().split()[1]) * os.sysconf("SC_PAGESIZE")


def test_eight_threads_race_the_first_call_and_later_ones():
    f = td.jit(lambda x: (x * x - x.max()).sum(axis=1))
    barrier, failures = threading.Barrier(8), []

    def work(seed):
        x = np.random.default_rng(seed).integers(-99, 99, (300 + seed, 1000))
        barrier.wait()
        failures.extend(seed for _ in range(30) if not np.array_equal(f(x), f.__wrapped__(x)))
        failures.append(None)

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert failures == [None] * 8
    assert f.cache_info() == (1, 1)


@on_linux
def test_a_forked_child_runs_and_compiles_in_parallel():
    script = """
import os
f, x = td.jit(lambda x: (x * 2).sum()), np.ones(2_000_000)
f(x)
if (child := os.fork()) == 0:
    os._exit(int(f(x) != 4e6 or td.jit(lambda x: x + 1)(x).sum() != 4e6))
print(os.waitpid(child, 0)[1], f(x))
"""
    assert run(script, TRACEDSL_NUM_THREADS="2").stdout == "0 4000000.0\n"


@on_linux
def test_a_child_forked_while_another_thread_compiles_can_compile():
    script = """
import os, signal, threading, time
x, done = np.ones((50, 50)), threading.Event()
def work():
    while not done.is_set():
        td.jit(lambda x: np.exp(x @ x).sum(0) + x.T)(x)
(thread := threading.Thread(target=work)).start()
for _ in range(12):
    time.sleep(0.013)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        os._exit(int(td.jit(lambda x: x + 1)(x).sum() != 5000))
    print(os.waitpid(child, 0)[1], end="")
done.set()
"""
    assert run(script, TRACEDSL_NUM_THREADS="2").stdout == "0" * 12


def test_compiling_works_after_ctrl_c_stopped_it_and_while_the_interpreter_exits():
    script = """
import atexit, threading
def f(x):
    return np.exp(x - x.max(0)).sum(0) @ x.T
def interrupt(thread):
    raise KeyboardInterrupt
x, join, threading.Thread.join = np.ones((50, 50)), threading.Thread.join, interrupt
for _ in range(5):
    try:
        td.jit(f)(x)
    except KeyboardInterrupt:
        pass
threading.Thread.join = join
atexit.register(lambda: print(td.jit(f)(x)[0]))
print(td.jit(f)(x)[0])
"""
    assert run(script, TRACEDSL_NUM_THREADS="4").stdout == "2500.0\n" * 2


def test_the_interpreter_exits_while_results_are_alive_and_a_daemon_is_calling():
    script = """
import threading, time
f = td.jit(lambda x: x + 1)
results = [f(np.ones(1_000_000)) for _ in range(3)]
results.append(results)
def work():
    while True:
        f(results[0])
threading.Thread(target=work, daemon=True).start()
time.sleep(0.05)
"""
    finished = run(script)
    assert (finished.returncode, finished.stderr) == (0, "")


@pytest.mark.parametrize(
    "function",
    [
        lambda n: np.zeros(n),
        lambda n: np.ones((n, n)),
        lambda n: np.ones((n, n)).sum(),
        lambda n: np.cumsum(np.arange(n))[::2].max(),
        lambda n: np.sort(np.ones((n, n, n), np.uint8)),
    ],
)
@pytest.mark.parametrize("size", [2**47, 2**61, 2**63 - 1])
def test_a_size_that_cannot_be_allocated_raises(function, size):
    f = td.jit(function)
    f(3)
    with pytest.raises((MemoryError, ValueError)):
        f(size)
    assert_same(f(4), function(4))


def test_more_than_2_to_the_31_elements():
    size = 2**31 + 77
    x = np.zeros(size, np.uint8)  # Pages that are never written take no memory.
    x[[5, size - 3]] = 7, 9
    total, place, tail, kept = td.jit(lambda x: (x.sum(), x.argmax(), x[2**31 :] + 1, x[x > 0]))(x)
    assert (total, place, list(kept)) == (16, size - 3, [7, 9])
    assert_same(tail, x[2**31 :] + 1)


@on_linux
def test_a_hundred_thousand_calls_leak_no_memory_or_references():
    table = np.arange(3000.0)

    @td.jit
    def f(x, index, options):
        kept = np.cumsum(table * options["scale"])
        return {"picked": x[index] + kept[-1], "view": x[1:], "called": np.fft.irfft(x), "kept": kept}

    x, good, bad, options = np.arange(8.0), np.array([1, 2]), np.array([99]), {"scale": 1.5}

    def calls(count):
        for call in range(count):
            try:
                f(x, bad if call % 10 == 0 else good, options=options)
            except IndexError:
                assert call % 10 == 0
        gc.collect()
        return [sys.getrefcount(item) for item in (x, good, bad, options, table, x.dtype)], resident_bytes()

    (references, memory), (references_after, memory_after) = calls(2000), calls(100_000)
    assert references_after == references
    assert memory_after - memory < 1 << 20


@on_linux
def test_a_dropped_function_frees_its_code():
    def mappings():
        gc.collect()
        with open("/proc/self/maps") as lines:
            return sum(" r-xp " in line for line in lines)

    before, functions = mappings(), [td.jit(lambda x: x + 1) for _ in range(20)]
    results = [f(np.ones(10_000)) for f in functions]
    references = list(map(weakref.ref, functions))
    assert mappings() >= before + 20
    del functions
    assert mappings() <= before
    assert not any(reference() for reference in references)
    assert all(result.sum() == 20_000 for result in results)


def test_idle_workers_use_no_cpu():
    script = """
import time
td.jit(lambda x: x * 2)(np.ones(2_000_000))
time.sleep(0.3)
start = time.process_time()
time.sleep(0.5)
print(time.process_time() - start < 0.05)
"""
    assert run(script, TRACEDSL_NUM_THREADS="4").stdout == "True\n"


def test_a_chain_of_ten_thousand_operations_compiles():
    def chain(x):
        for k in list(range(5000)):
            x = (x ^ k) * 3
        return x

    x = np.arange(100, dtype=np.uint32)
    assert_same(td.jit(chain)(x), chain(x))


def test_a_graph_past_the_limit_is_refused_at_its_line(monkeypatch):
    monkeypatch.setattr(context, "MAX_NODES", 2000)

    @td.jit
    def endless(x):
        for _ in itertools.repeat(None):
            x = np.sin(x)
        return x

    with pytest.raises(td.TraceError, match=r"more than 2,000 operations.*\n.*x = np.sin\(x\)"):
        endless(np.ones(3))


def test_a_loop_that_is_too_long_to_unroll_is_refused_before_its_first_trip():
    @td.jit
    def long(x):
        for k in [0] * 1_000_000:
            x = x + 1 / k
        return x

    with pytest.raises(td.TraceError, match=r"over 100,000 trips.*\n.*for k in"):
        long(np.ones(3))


def test_a_long_list_may_be_left_early():
    def short(x):
        for k in list(range(1_000_000)):
            if k == 3:
                break
            x = x + k
        return x

    assert_same(td.jit(short)(np.ones(3)), short(np.ones(3)))


@on_linux
@pytest.mark.parametrize("name", ["nearest_centroid", "nbody"])
def test_broadcast_temporaries_are_never_allocated(name):
    script = f"""
import resource, sys
sys.path.insert(0, {os.path.dirname(__file__)!r})
from samples.workloads import WORKLOADS
function, make_args = WORKLOADS[{name!r}]
f = td.jit(function)
f(*make_args(np.random.default_rng(0), 100_000))
arguments = make_args(np.random.default_rng(0), 200_000_000)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
f(*arguments)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    assert int(run(script).stdout) < 10_000  # In KiB. NumPy's temporary alone has 800 MB or more.
