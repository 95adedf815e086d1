"""All that depends on the operating system."""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager

_C_LIBRARY = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)

# Linux backs memory with huge pages on request, which saves most page faults. NumPy asks for them too.
HUGE_PAGE_ADVICE = 14 if sys.platform == "linux" else None
YIELD_FUNCTION = "_Thrd_yield" if sys.platform == "win32" else "sched_yield"

_USES_FLOATS = ctypes.c_int(1)


def implied_symbols(platform: str = sys.platform) -> dict[str, Callable[[], int]]:
    """What LLVM's back end refers to unasked and the C library lacks, each with the way to find its address."""
    if platform != "win32":
        return {}
    return {
        # Touches each page of a large stack frame in turn, which is how Windows grows a stack.
        "__chkstk": lambda: ctypes.cast(ctypes.CDLL("ntdll")["__chkstk"], ctypes.c_void_p).value or 0,
        "_fltused": lambda: ctypes.addressof(_USES_FLOATS),
    }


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


def hold_across_fork(lock: AbstractContextManager[object]) -> None:
    """A fork waits for the lock, so that the child inherits no work half done. Later locks are taken first."""

    def release() -> None:
        lock.__exit__(None, None, None)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.__enter__, after_in_parent=release, after_in_child=release)
