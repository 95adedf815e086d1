"""Calls that must happen on every call and in order: printing, warnings, logging, clocks and random draws."""

from __future__ import annotations

import logging
import random
import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ..errors import TraceError
from ..trace.calls import SPARE_GENERATORS, Expected, Opaque, call, name_of
from ..trace.context import PACKAGE, origin
from ..trace.library import module_of
from ..trace.number import DEFAULT_DTYPES
from ..trace.registry import HANDLERS, implements, registers
from .sampling import draw

_CLOCKS = ("monotonic", "perf_counter", "process_time", "thread_time", "time")
_LEVELS = ("critical", "debug", "error", "exception", "info", "log", "warning")
_LOGGING = {getattr(owner, name) for owner in (logging, logging.Logger, logging.LoggerAdapter) for name in _LEVELS}
_RANDOM = np.random
_TEXTS = (np.array2string, np.array_repr, np.array_str)  # They depend on the print options of the moment.
# The class of what each function returns.
RESULTS: dict[Any, type] = {
    **dict.fromkeys((print, time.sleep, warnings.warn, logging.Logger.setLevel, *_LOGGING), type(None)),
    **{getattr(time, name): float for name in _CLOCKS},
    **{getattr(time, f"{name}_ns"): int for name in _CLOCKS},
    **dict.fromkeys((*_TEXTS, time.asctime, time.ctime, time.strftime), str),
    **{kind: kind for kind in (*SPARE_GENERATORS, _RANDOM.SeedSequence, random.SystemRandom)},
    **{kind: kind for kind in (_RANDOM.MT19937, _RANDOM.PCG64, _RANDOM.PCG64DXSM, _RANDOM.Philox, _RANDOM.SFC64)},
    _RANDOM.default_rng: _RANDOM.Generator,
    logging.getLogger: logging.Logger,
    logging.Logger.getChild: logging.Logger,
    logging.Logger.getEffectiveLevel: int,
    logging.Logger.isEnabledFor: bool,
}


def _at_users_line(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, called from a frame that claims the user's line, which warnings and log records report."""
    relay = lambda *arguments, **keywords: function(*arguments, **keywords)  # noqa: E731  One line, to be renumbered.
    if (line := origin()) is None:
        return function
    modules = [vars(module) for module in list(sys.modules.values()) if type(module) is type(sys)]
    scope = next((names for names in modules if names.get("__file__") == line.filename), {"__name__": "__main__"})
    code = relay.__code__.replace(co_filename=line.filename, co_firstlineno=line.line, co_name=line.function)
    moved = FunctionType(code, scope, closure=relay.__closure__)

    def report(*arguments: Any, **keywords: Any) -> Any:
        if keywords.get("stacklevel", 1) > 1:
            frame: Any = sys._getframe()
            while frame and frame.f_code.co_filename.startswith(PACKAGE):
                frame, keywords["stacklevel"] = frame.f_back, keywords["stacklevel"] + 1
        # A log record may be formatted long after compiled code has reused an array's memory.
        return moved(*(x.copy() if type(x) is np.ndarray else x for x in arguments), **keywords)

    report.__name__ = function.__name__
    return report


def _generator_class(function: Any, arguments: Sequence[Any]) -> type | None:
    """The class of the generator that the function draws from, if it is a method of one."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, tuple(SPARE_GENERATORS)):
        return type(owner)
    if arguments and type(arguments[0]) is Opaque and getattr(arguments[0].kind, name_of(function), None) is function:
        return arguments[0].kind if issubclass(arguments[0].kind, tuple(SPARE_GENERATORS)) else None
    is_global = function in (_RANDOM.seed, _RANDOM.ranf, _RANDOM.sample)
    return _RANDOM.RandomState if is_global else None


@registers(HANDLERS, "effect")
def call_effect(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if isinstance(getattr(function, "__self__", None), logging.Logger):
        function, arguments = function.__func__, (function.__self__, *arguments)
    if kind := _generator_class(function, arguments):
        return draw(function, kind, arguments, keywords)
    is_assertion = module_of(function).startswith("numpy.testing") and name_of(function).startswith("assert")
    result = type(None) if is_assertion else RESULTS.get(function)
    if result is None:
        raise TraceError(f"`{name_of(function)}` cannot be compiled. Call it outside the compiled function.")
    if function is warnings.warn or function in _LOGGING:
        function = _at_users_line(function)
    expected = Expected.like(result()) if result in DEFAULT_DTYPES else Expected(result)
    return call(function, arguments, keywords, expected, has_effects=True)


for _function in _TEXTS:
    implements(_function, kind="called", always=True)(
        lambda *given, _f=_function, **named: call_effect(_f, given, named)
    )
