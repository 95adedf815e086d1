"""The thread pool, on CPython's own portable threads and locks. Its workers never touch the interpreter.

Each thread starts on its own range of tiles, so that repeated calls find their data in the same core's cache, and
then takes what is left of the others'. The caller works too, and waits only for workers that have begun.
"""

from __future__ import annotations

import ctypes
import os

from ..codegen.builder import Builder, Value
from . import system
from .support import Words, give_if, native, raise_if


def _thread_count() -> int:
    """Dask and joblib set OMP_NUM_THREADS in their workers, so that those do not oversubscribe the cores."""
    if text := os.environ.get("TRACEDSL_NUM_THREADS"):
        if not text.strip().isdecimal() or not 1 <= int(text) <= 1024:
            raise ValueError(f"TRACEDSL_NUM_THREADS must be a whole number from 1 to 1024, not {text!r}")
        return int(text)
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(shared), system.usable_cpus()) if shared.isdecimal() and int(shared) else system.usable_cpus()


THREADS = _thread_count()
_SPINS = 6000  # About a tenth of a millisecond, which bridges the gap between two calls in a Python loop.
# Work is counted in sixteenths of a cycle.
_RELEASE_GIL, _BETWEEN_POLLS, _ABSURD = 2.0**20, 2.0**33, 2.0**49

_LINE = 16  # Words between two that different threads write.
_JOB, _KERNEL, _CONTEXT, _FIRST, _TILES, _TEAM = range(6)
_INSIDE, _BUSY, _STARTED, _JOBS = _LINE, 2 * _LINE, 2 * _LINE + 1, 2 * _LINE + 2
_CURSOR, _ASLEEP, _LOCK = 3 * _LINE, 3 * _LINE + 8, 3 * _LINE + 9  # Each thread's are `_LINE` after the last one's.
_STATE = Words((3 + THREADS) * _LINE)
# The least work that is worth a thread. Tests lower it, so that small cases reach the threaded code.
THRESHOLD = Words(1)
THRESHOLD.values[0] = 60_000

system.in_forked_child(lambda: ctypes.memset(_STATE.address, 0, ctypes.sizeof(_STATE.values)))


def _own(builder: Builder, word: int, thread: Value) -> Value:
    return _STATE.at(builder, thread * _LINE + word)


def _read(builder: Builder, address: Value) -> Value:
    return builder.effect("i64", 1, f"load atomic i64, {address} seq_cst, align 8")


def _update(builder: Builder, how: str, address: Value, value: Value | int) -> Value:
    return builder.effect("i64", 1, f"atomicrmw {how} {address}, {builder.coerce(value, 'i64', 1)} seq_cst")


def _pause(builder: Builder) -> None:
    if builder.target.is_x86:
        builder.call("llvm.x86.sse2.pause", "void")
    else:
        builder.call("llvm.aarch64.isb", "void", builder.constant("i32", 15))


def _range_start(builder: Builder, tiles: Value, thread: Value, team: Value) -> Value:
    return builder.binary("udiv", tiles * thread, team)


@native("void", "i64")
def td_work(builder: Builder, thread: Value) -> None:
    kernel, context = (builder.load("ptr", _STATE.at(builder, word)) for word in (_KERNEL, _CONTEXT))
    first, tiles, team = (builder.load("i64", _STATE.at(builder, word)) for word in (_FIRST, _TILES, _TEAM))
    give_if(builder, thread >= team)
    team = builder.intrinsic("umax", team, 1)
    grain = builder.intrinsic("umax", builder.binary("udiv", tiles, team * 4), 1)
    with builder.count(0, team) as turn:
        owner = builder.binary("urem", thread + turn, team)
        stop = _range_start(builder, tiles, owner + 1, team)
        with builder.forever() as done:
            start = _update(builder, "add", _own(builder, _CURSOR, owner), grain)
            builder.jump_if(start >= stop, done)
            builder.call(
                kernel, "void", context, first + start, first + builder.intrinsic("smin", start + grain, stop), thread
            )


@native("void", "i64")
def td_worker(builder: Builder, thread: Value) -> None:
    job, asleep = _STATE.at(builder, _JOB), _own(builder, _ASLEEP, thread)
    seen, idle = builder.variable("i64", 0), builder.variable("i64", 0)

    def is_new(number: Value) -> Value:
        return number.differs(0) & number.differs(seen.get())

    with builder.forever():
        number = _read(builder, job)
        with builder.when(is_new(number)):
            seen.set(number)
            idle.set(0)
            _update(builder, "add", _STATE.at(builder, _INSIDE), 1)
            with builder.when(_read(builder, job).equals(number)):
                builder.call("td_work", "void", thread)
            _update(builder, "sub", _STATE.at(builder, _INSIDE), 1)
        _pause(builder)
        idle.set(idle.get() + 1)
        with builder.when(idle.get() > _SPINS):
            idle.set(0)
            _update(builder, "xchg", asleep, 1)
            # A job that came in meanwhile cancels the sleep, unless its caller is waking us already.
            sleeps = builder.variable("i1", True)
            with builder.when(is_new(_read(builder, job))):
                sleeps.set(_update(builder, "xchg", asleep, 0).equals(0))
            with builder.when(sleeps.get()):
                builder.call(
                    "PyThread_acquire_lock",
                    "i32",
                    builder.load("ptr", _own(builder, _LOCK, thread)),
                    builder.constant("i32", 1),
                )


@native("void", "i64")
def td_start_workers(builder: Builder, team: Value) -> None:
    started = _STATE.at(builder, _STARTED)
    with builder.count(builder.load("i64", started) + 1, team) as thread:
        lock = builder.call("PyThread_allocate_lock", "ptr")
        give_if(builder, lock.equals(0))
        builder.call("PyThread_acquire_lock", "i32", lock, builder.constant("i32", 1))
        builder.store(lock, _own(builder, _LOCK, thread))
        builder.call("PyThread_start_new_thread", "i64", Value(builder, "@td_worker", "ptr"), thread)
        builder.store(thread, started)


@native("void", "ptr", "ptr", "i64", "i64", "i64")
def td_share(builder: Builder, kernel: Value, context: Value, first: Value, tiles: Value, team: Value) -> None:
    """Runs the tiles on the team, or alone if another call has the pool."""
    busy, alone = _STATE.at(builder, _BUSY), builder.variable("i1", True)
    with builder.when(team > 1):
        alone.set(_update(builder, "xchg", busy, 1).differs(0))
    with builder.when(alone.get()):
        builder.call(kernel, "void", context, first, first + tiles, 0)
        builder.give()
    for word, value in {_KERNEL: kernel, _CONTEXT: context, _FIRST: first, _TILES: tiles, _TEAM: team}.items():
        builder.store(value, _STATE.at(builder, word))
    with builder.count(0, team) as thread:
        builder.store(_range_start(builder, tiles, thread, team), _own(builder, _CURSOR, thread))
    builder.store(number := builder.load("i64", _STATE.at(builder, _JOBS)) + 1, _STATE.at(builder, _JOBS))
    _update(builder, "xchg", _STATE.at(builder, _JOB), number)
    with builder.count(1, team) as thread:
        asleep = _own(builder, _ASLEEP, thread)
        with (
            builder.when(_read(builder, asleep).differs(0)),
            builder.when(_update(builder, "xchg", asleep, 0).differs(0)),
        ):
            builder.call("PyThread_release_lock", "void", builder.load("ptr", _own(builder, _LOCK, thread)))
    builder.call("td_work", "void", 0)
    _update(builder, "xchg", _STATE.at(builder, _JOB), 0)
    waited = builder.variable("i64", 0)
    with builder.forever() as done:
        builder.jump_if(_read(builder, _STATE.at(builder, _INSIDE)).equals(0), done)
        waited.set(waited.get() + 1)
        builder.either(
            waited.get() > _SPINS, lambda: builder.call(system.YIELD_FUNCTION, "i32"), lambda: _pause(builder)
        )
    _update(builder, "xchg", busy, 0)


@native("i64", "ptr", "ptr", "i64", "double")
def td_run(builder: Builder, kernel: Value, context: Value, tiles: Value, work: Value) -> int:
    """Runs a kernel over its tiles. Returns 0 with an exception set if it is interrupted or could never finish."""
    threshold = builder.convert("sitofp", builder.load("i64", THRESHOLD.at(builder, 0)), "double")
    with builder.when(work < threshold * 2):
        builder.call(kernel, "void", context, 0, tiles, 0)
        builder.give(builder.constant("i64", 1))
    raise_if(builder, work > _ABSURD, MemoryError, "an array in this computation is far too large to exist")
    team = builder.intrinsic("smin", builder.convert("fptosi", work / (threshold + 1), "i64"), THREADS)
    team = builder.intrinsic("smin", team, tiles)
    builder.call("td_start_workers", "void", team)
    # A long kernel runs in waves, between which Ctrl-C gets through.
    waves = builder.intrinsic("umax", builder.convert("fptosi", work / _BETWEEN_POLLS, "i64"), 1)
    wave = builder.intrinsic("smax", builder.binary("udiv", tiles, waves), THREADS)
    first = builder.variable("i64", 0)
    with builder.forever() as done:
        start, state = first.get(), builder.variable("ptr", 0)
        builder.jump_if(start >= tiles, done)
        with builder.when(work > _RELEASE_GIL):
            state.set(builder.call("PyEval_SaveThread", "ptr"))
        builder.call("td_share", "void", kernel, context, start, builder.intrinsic("smin", wave, tiles - start), team)
        with builder.when(work > _RELEASE_GIL):
            builder.call("PyEval_RestoreThread", "void", state.get())
        give_if(builder, builder.call("PyErr_CheckSignals", "i32").differs(0), 0)
        first.set(start + wave)
    return 1


@native("i64")
def td_poll(builder: Builder) -> Value:
    """Lets other threads and signal handlers run. Returns 0 if one raised."""
    builder.call("PyEval_RestoreThread", "void", builder.call("PyEval_SaveThread", "ptr"))
    return builder.convert("zext", builder.call("PyErr_CheckSignals", "i32").equals(0), "i64")
