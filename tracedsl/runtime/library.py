"""Loads the runtime, which is never unloaded, and makes Python callables of generated entries."""

from __future__ import annotations

import ctypes
import struct
import sys
import sysconfig
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from ..codegen import abi
from ..codegen.module import Module
from ..codegen.target import host_target
from . import calls, link, objects, pool, threads  # noqa: F401  # Each defines its native functions.
from .support import DEFINITIONS, FOREVER, runtime_module

_NUMPY_ABI = 0x02000000
# Positions in NumPy's table of C functions, which its ABI fixes.
_NUMPY_API = {"PyArray_ScalarAsCtype": 62, "PyArray_NewFromDescr": 94, "PyArray_EquivTypes": 182}
_NUMPY_API |= {"PyArray_SetBaseObject": 282, "PyDataMem_SetHandler": 304}
_FASTCALL_WITH_KEYWORDS = 0x82
_TYPE_FLAGS, _HAVE_VECTORCALL, _METHOD_DESCRIPTOR = 21, 1 << 11, 1 << 17


def _python_function(name: str, returns: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(returns, *parameters)((name, ctypes.pythonapi))


def _address(text: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(text), ctypes.c_void_p).value or 0


def _numpy_functions() -> dict[str, int]:
    """Generated code reads objects' fields, so an interpreter or a NumPy that lays them out otherwise is refused."""
    if (
        sys.implementation.name != "cpython"
        or sysconfig.get_config_var("Py_GIL_DISABLED")
        or object.__basicsize__ != 16
    ):
        raise ImportError("tracedsl needs a 64-bit CPython with the GIL, not a free-threaded or debug build")
    pointer_in = _python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    table = ctypes.cast(pointer_in(_multiarray_umath._ARRAY_API, None), ctypes.POINTER(ctypes.c_void_p))
    probe = np.empty((2, 3))
    words = (ctypes.c_int64 * 9).from_address(id(probe))
    found = words[abi.ARRAY_DATA], words[abi.ARRAY_DTYPE], words[abi.ARRAY_FLAGS] & 0xFFFF
    if ctypes.PYFUNCTYPE(ctypes.c_uint)(table[0])() != _NUMPY_ABI or found != (
        probe.ctypes.data,
        id(probe.dtype),
        probe.flags.num,
    ):
        raise ImportError(f"tracedsl needs the binary interface of NumPy 2, and NumPy {np.__version__} has another")
    return {name: table[position] for name, position in _NUMPY_API.items()}


def _load() -> dict[str, int]:
    provided = _numpy_functions()
    library = link.link(runtime_module(host_target()), DEFINITIONS, provided)
    provided |= {name: library[name] for name in DEFINITIONS}
    hooks = (provided[name] for name in ("td_take", "td_take_zeros", "td_resize", "td_give"))
    handler, name = struct.pack("127sBPPPPP", b"tracedsl", 1, 0, *hooks), b"mem_handler"
    new_capsule = _python_function("PyCapsule_New", ctypes.py_object, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = new_capsule(handler, name, None)
    pool.HANDLER.values[0] = id(capsule)
    FOREVER.extend([library, link.ENGINE, handler, name, capsule, _NAME])
    return provided


_NAME = b"compiled"
PROVIDED = _load()
_new_builtin = _python_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
)


def _definition(address: int) -> bytes:
    """A `PyMethodDef`. As bytes, because the garbage collector never clears those before their owner is gone."""
    return struct.pack("PPiP", _address(_NAME), address, _FASTCALL_WITH_KEYWORDS, 0)


_CALLABLES = {name: _definition(PROVIDED[name]) for name in ("td_relay", "td_arrange")}
FOREVER.append(_CALLABLES)


def native_callable(name: str, own: Any) -> Callable[..., Any]:
    """The runtime's function of that name as a builtin, with `own` as its first argument."""
    return _new_builtin(_CALLABLES[name], own, None)


def call_directly(kind: type) -> None:
    """Lets CPython call instances of a `partial` subclass without packing arguments, and as methods without `__get__`.

    Only types written in C can ask for either, so this sets their flags.
    """
    flags = ctypes.c_ulong.from_address(id(kind) + 8 * _TYPE_FLAGS)
    if flags.value == kind.__flags__:
        flags.value |= _HAVE_VECTORCALL | _METHOD_DESCRIPTOR


def load_entry(module: Module, thorough: bool, otherwise: Any, arrange: Any, kept: Any) -> Callable[..., Any]:
    """The module's entry as a callable, which keeps its code loaded and `kept` alive."""
    library = link.link(module, ["entry"], PROVIDED, thorough)
    definition = _definition(library["entry"])
    return _new_builtin(definition, (otherwise, arrange, definition, library, kept), None)
