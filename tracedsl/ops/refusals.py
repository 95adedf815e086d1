"""What cannot be compiled, each with its way out, and `np.errstate`, which has nothing to do."""

from __future__ import annotations

import contextlib
from typing import Any, NoReturn

import numpy as np

from ..errors import TraceError
from ..trace.array import Array
from ..trace.library import module_of
from ..trace.primitives import constant
from ..trace.registry import FUNCTIONS, Op, implements

_FILES = "uses files. Read or write them outside the compiled function, and pass or return the arrays."
_SETTINGS = "uses NumPy's global settings. Call it outside the compiled function."
_MATRICES = "makes an `np.matrix`. Use a plain array, and `@` for products."
_MASKED = "works on masked arrays. Use a plain array and a boolean mask, with `np.where` or `where=`."
_NOT_NUMBERS = "works on strings, dates or records, not on numbers. Call it outside the compiled function."
_MEMORY = "depends on where elements lie in memory, which compiled code chooses. Call it outside the compiled function."
_ITERATORS = "iterates in Python. Loop over `range(n)` and index the array, or use whole-array operations."
_PRINTS = "prints or runs something about NumPy itself. Call it outside the compiled function."

_NAMES = {
    _FILES: "fromfile fromregex genfromtxt load loadtxt memmap save savetxt savez savez_compressed",
    _SETTINGS: "get_printoptions getbufsize geterr geterrcall printoptions set_printoptions setbufsize seterr "
    "seterrcall",
    _MATRICES: "asmatrix bmat matrix",
    _NOT_NUMBERS: "busday_count busday_offset busdaycalendar datetime64 datetime_as_string datetime_data fromstring "
    "is_busday recarray record timedelta64",
    _MEMORY: "from_dlpack isfortran may_share_memory ndarray shares_memory",
    _ITERATORS: "nditer nested_iters",
    _PRINTS: "info show_config show_runtime",
    "makes arrays of objects. Use `np.vectorize`, or write the function with whole-array operations.": "frompyfunc",
}
REASONS: dict[Any, str] = {getattr(np, name): why for why, names in _NAMES.items() for name in names.split()}
REASONS |= {
    np.lib.Arrayterator: _ITERATORS,
    np.polynomial.set_default_printstyle: _SETTINGS,
    np.lib.array_utils.byte_bounds: _MEMORY,
}
MODULES = {
    "numpy.ctypeslib": _MEMORY,
    **{f"numpy.lib.{name}": _FILES for name in ("format", "npyio", "_datasource", "_format_impl", "_npyio_impl")},
    "numpy.lib.recfunctions": _NOT_NUMBERS,
    "numpy.ma": _MASKED,
    "numpy.matlib": _MATRICES,
    **{f"numpy.{name}": _NOT_NUMBERS for name in ("char", "rec", "strings")},
    **{f"numpy._core.{name}": _NOT_NUMBERS for name in ("defchararray", "records", "strings")},
    "scipy.datasets": _FILES,
    "scipy.io": _FILES,
}


def refuse(function: Any, why: str) -> NoReturn:
    raise TraceError(f"`{getattr(function, '__name__', function)}` cannot be compiled: it {why}")


def module_reason(function: Any) -> str | None:
    """Why nothing in the function's module can be compiled, if that is so."""
    return next((why for prefix, why in MODULES.items() if f"{module_of(function)}.".startswith(f"{prefix}.")), None)


def _refusal(function: Any) -> Op:
    return Op(lambda *arguments, **keywords: refuse(function, REASONS[function]), "refused", always=True)


FUNCTIONS.update({function: _refusal(function) for function in REASONS})


@implements(np.frombuffer, always=True)
def frombuffer(buffer: Any, *arguments: Any, **keywords: Any) -> Array:
    if type(buffer) is not bytes:
        refuse(np.frombuffer, "shares memory with a buffer that may change. Call it outside the compiled function.")
    return Array(constant(np.frombuffer(buffer, *arguments, **keywords)).cell, read_only=True)


@implements(np.errstate, always=True)
def errstate(**modes: Any) -> contextlib.nullcontext[None]:
    with np.errstate(**modes):  # For NumPy's errors.
        pass
    if any(mode in ("raise", "call", "log", "print") for mode in modes.values() if type(mode) is str):
        raise TraceError(
            "Compiled code does not report floating-point flags, so `np.errstate` can only ignore them. "
            "Test the result with `np.isfinite` instead."
        )
    return contextlib.nullcontext()
