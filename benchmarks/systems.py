"""Each system's version of a NumPy function, in its best mode, and of its inputs, in its own array type.

A system is imported only in the process that times it.
"""

from __future__ import annotations

import builtins
import importlib
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np


class Port(NamedTuple):
    function: Callable[..., Any]
    convert: Callable[[np.ndarray], Any] = lambda array: array


def _with_np(function: Any, namespace: Any) -> Any:
    """The function in a module of its own, in which `np` is another library."""
    module = ModuleType("ported")
    vars(module).update(np=namespace, __builtins__=vars(builtins))
    sys.modules[module.__name__] = module
    return FunctionType(function.__code__, vars(module), function.__name__)


def _tracedsl(function: Any, any_shape: bool) -> Port:
    return Port(importlib.import_module("tracedsl").jit(function))


def _numba(function: Any, any_shape: bool) -> Port:
    return Port(getattr(importlib.import_module("numba_loops"), function.__name__))


def _jax(function: Any, any_shape: bool) -> Port:
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)
    ported = _with_np(function, jax.numpy)
    # A size that depends on data cannot be compiled.
    compiled = ported if function.__name__ == "masked_select" else jax.jit(ported)
    return Port(lambda *arguments: compiled(*arguments).block_until_ready(), jax.numpy.asarray)


def _torch(function: Any, any_shape: bool) -> Port:
    torch = importlib.import_module("torch")
    torch.set_grad_enabled(False)
    torch._dynamo.config.recompile_limit = 64
    names = {name: getattr(torch, name) for name in ("tanh", "sin", "cos", "arcsin", "sqrt", "exp", "swapaxes")}
    names |= {"sum": torch.sum, "mean": torch.mean, "argmin": torch.argmin, "max": torch.amax, "uint32": int}
    names |= {"maximum": torch.clamp_min, "std": lambda x, axis: torch.std(x, axis, correction=0)}
    return Port(torch.compile(_with_np(function, SimpleNamespace(**names)), dynamic=any_shape), torch.tensor)


SYSTEMS: dict[str, Callable[[Any, bool], Port]] = {
    "tracedsl": _tracedsl,
    "NumPy": lambda function, any_shape: Port(function),
    "Numba": _numba,
    "JAX": _jax,
    "torch.compile": _torch,
}


def converted(port: Port, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(port.convert(x) if isinstance(x, np.ndarray) else x for x in arguments)
