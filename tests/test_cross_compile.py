"""Code for other systems compiles, and needs no symbol that would be missing there. None of it is run."""

import ctypes
import functools

import numpy as np
import pytest
from object_files import undefined_symbols

import tracedsl as td
from tracedsl.codegen.target import named_target
from tracedsl.pipeline import compile_variant
from tracedsl.runtime import backend, system
from tracedsl.runtime.library import PROVIDED
from tracedsl.runtime.support import runtime_module

TARGETS = [
    ("linux", "aarch64-unknown-linux-gnu", "generic"),
    ("darwin", "arm64-apple-macosx11.0.0", "apple-m1"),
    ("win32", "aarch64-pc-windows-msvc", "generic"),
    ("win32", "x86_64-pc-windows-msvc", "x86-64"),
    ("win32", "x86_64-pc-windows-msvc", "skylake-avx512"),
]
_MATH = "acos asin atan atan2 ceil cos exp floor fmod log log10 log2 pow rint sin tan tanh trunc"
# Standard C, and exported under these names by glibc, musl, libSystem and ucrtbase.
C_LIBRARY = {name + suffix for name in _MATH.split() for suffix in ("", "f")}
C_LIBRARY |= {"malloc", "calloc", "realloc", "free", "memcmp", "memcpy", "memmove", "memset", "hypot"}
SYSTEM = {"linux": {"madvise", "sched_yield"}, "darwin": {"bzero", "sched_yield"}, "win32": {"_Thrd_yield"}}


def floats(x, y):
    waves = np.sin(x) + np.cos(x) + np.tan(y) + np.arctan2(x, y) + np.exp(x) + np.log(y) + np.tanh(x) + x**y
    return waves + x // y + x % y + np.rint(x) + np.floor(x) + np.sqrt(x) + np.hypot(x, y) + np.fmax(x, y)


def narrow_and_wide(x, y):
    halves, whole = x.astype(np.float16) * y.astype(np.float16), y.astype(np.uint64)
    return halves.astype(np.float64), whole // x.astype(np.uint64), whole // 7 % 5, whole.astype(np.float32)


def structures(x, y):
    positions = np.searchsorted(y[0], x[x > 0]) % len(x)
    np.add.at(x, positions, 1)
    return np.maximum(x @ y.T, 0), np.cumsum(x, axis=0), x.sum(axis=0), np.sort(y[positions, ::2]), np.roll(y, 3)


def scalar_loop(x, y):
    total, product = 0.0, 1
    for i in range(len(x)):
        product = product * i % 1009
        total += np.sin(x[i]) * np.cos(x[i]) + 10.0 ** x[i] + 2.0 ** y[i] + abs(x[i] + 1j) + np.floor(y[i])
        y[i] = 0
    return total, product


def large_frame(x, y):
    """Each sum keeps its parts on the stack, and together they take more than a page."""
    return [np.sum(x * k + y) for k in range(10)]


CASES = [(floats, "f4", 1), (floats, "f8", 1), (narrow_and_wide, "f8", 1), (structures, "f4", 2)]
CASES += [(scalar_loop, "f8", 1), (large_frame, "f8", 1)]


@functools.cache
def traced(function, dtype, rank):
    compiled, arguments = td.jit(function), [np.ones((20,) * rank, dtype) for _ in range(2)]
    compiled(*arguments)
    return compiled.traced[0].recording, *compiled.traced[0].match(arguments)


def needed(module, target, thorough=False):
    machine = target.machine()
    return undefined_symbols(machine.emit_object(backend.optimised(str(module), machine, thorough)))


@pytest.mark.parametrize(("platform", "triple", "cpu"), TARGETS)
def test_other_systems_have_every_symbol_that_our_code_needs(platform, triple, cpu, monkeypatch):
    target = named_target(triple, cpu)
    variants = [compile_variant(*traced(*case), target) for case in CASES]
    monkeypatch.setattr(system, "YIELD_FUNCTION", next(name for name in SYSTEM[platform] if "yield" in name))
    monkeypatch.setattr(system, "HUGE_PAGE_ADVICE", 14 if platform == "linux" else None)
    names = needed(runtime_module(target), target).union(*(needed(x.module, target, x.has_loops) for x in variants))
    python = {name for name in names if name.startswith(("Py", "_Py")) and hasattr(ctypes.pythonapi, name)}
    assert {"td_run", "PyObject_Vectorcall", "free", *["__chkstk"] * (platform == "win32")} <= names
    assert names - python - {*PROVIDED, *C_LIBRARY, *SYSTEM[platform], *system.implied_symbols(platform)} == set()
