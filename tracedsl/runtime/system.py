"""All that depends on the operating system."""

import ctypes
import os
import sys
from collections.abc import Callable

_C_LIBRARY = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)

# Linux backs memory with huge pages on request, which saves most page faults. NumPy asks for them too.
HUGE_PAGE_ADVICE = 14 if sys.platform == "linux" else None
YIELD_FUNCTION = "_Thrd_yield" if sys.platform == "win32" else "sched_yield"


def address_of(name: str) -> int:
    """The address of a function or variable of Python's C API, or of the C library."""
    library = ctypes.pythonapi if name.startswith(("Py", "_Py")) else _C_LIBRARY
    if sys.platform == "win32" and name == YIELD_FUNCTION:
        library, name = ctypes.CDLL("kernel32"), "SwitchToThread"
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_forked_child(callback: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)
