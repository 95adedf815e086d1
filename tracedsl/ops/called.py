"""Any pure function without a fused implementation runs for real, in a `call` node.

A rule gives the shapes of its results, so that they fuse and broadcast as other arrays do. Without one their sizes
depend on data. Dtypes come from the real function, and so do its errors, at run time.
"""

from __future__ import annotations

import contextlib
import inspect
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import TraceError
from ..graph.types import Shape
from ..trace.array import Array
from ..trace.calls import Dims, Expected, call, call_unknown, name_of
from ..trace.convert import asarray
from ..trace.library import module_of
from ..trace.number import kind_of, pinned
from ..trace.primitives import write
from ..trace.registry import HANDLERS, METHODS, registers
from ..trace.trees import leaves, map_leaves
from .refusals import module_reason, refuse

# Takes the call's arguments by name. Returns one result's dims, a list with those of each, or None if it cannot tell.
Rule = Callable[..., Any]
RULES: dict[Any, Rule] = {}
_FIXED_TYPES: set[Any] = set()
WRITES_TO_FIRST = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}
WRITES_TO_FIRST |= {np.ndarray.fill, np.ndarray.partition, np.ndarray.put, np.ndarray.sort}
# These decide the rank or the number of the results, so they are constants of the trace.
_STRUCTURAL = re.compile(r"ax[ie]s\d?|keepdims|return_\w+|full|full_matrices|compute_uv|cov|ord|inplace|copy")


def rule(*functions: Any, types_vary: bool = False) -> Callable[[Rule], Rule]:
    """Registers a rule. It may be wrong only for arguments on which the function raises.

    `types_vary` says that the dtype or rank of a result depends on the data, or on whether there is any.
    """

    def register(shapes: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, shapes))
        _FIXED_TYPES.update(() if types_vary else functions)
        return shapes

    return register


def dims_of(value: Any) -> Shape:
    return () if value is None or kind_of(value) else asarray(value).dims


def positional_names(function: Any) -> list[str]:
    """The names of the parameters that can be given by position."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        # Some functions written in C or Cython state their signature only in the docstring.
        match = re.match(r"\s*[\w.]+\(([^*]*?)(\*|\)\s*$)", function.__doc__ or "", re.MULTILINE)
        names = re.findall(r"(?:^|,)\s*\[?([A-Za-z_]\w*)", match[1]) if match else []
        return ["self"] * ("." in getattr(function, "__qualname__", "") and not hasattr(function, "__self__")) + names
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


class Arguments:
    """A call's arguments, which can be read and replaced by name however they were given."""

    def __init__(self, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        self.positional, self.keywords = list(arguments), dict(keywords)
        self.places: dict[str, int | str] = dict(zip(positional_names(function), range(len(arguments))))
        self.places |= {name: name for name in keywords}

    def get(self, name: str, default: Any = None) -> Any:
        return self.at(self.places[name]) if name in self.places else default

    def at(self, place: int | str) -> Any:
        return self.keywords[place] if isinstance(place, str) else self.positional[place]

    def put(self, place: int | str, value: Any) -> None:
        holder: Any = self.keywords if isinstance(place, str) else self.positional
        holder[place] = value

    @property
    def named(self) -> dict[str, Any]:
        return {name: self.at(place) for name, place in self.places.items()}


def _on_a_copy(function: Callable[..., Any], place: int | str) -> Callable[..., Any]:
    """`function`, made to leave its argument alone and to return the written copy and its own result.

    An empty tuple stands for a result that is the written argument.
    """

    def writing(*arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        if isinstance(place, str):
            target = keywords[place] = keywords[place].copy()
        else:
            target = arguments[place].copy()
            arguments = (*arguments[:place], target, *arguments[place + 1 :])
        result = function(*arguments, **keywords)
        return target, () if result is target else result

    writing.__name__ = name_of(function)
    return writing


def _only_writes(function: Any) -> bool:
    """Whether the function writes to its first argument and returns None."""
    is_at = isinstance(getattr(function, "__self__", None), np.ufunc) and function.__name__ == "at"
    return is_at or function in WRITES_TO_FIRST


def call_writing(function: Any, given: Arguments, place: int | str, has_effects: bool = False) -> Any:
    """Calls a function that writes to its argument at `place`. One with effects returns None or that argument."""
    target = given.at(place)
    if type(target) is not Array or target.is_scalar:
        raise TraceError(
            f"`{name_of(function)}` writes to a {target.__class__.__name__} here, and compiled code can write only to "
            "one array. Use its result instead, or call it outside the compiled function."
        )
    if target.read_only:
        raise ValueError("output array is read-only")
    writing = _on_a_copy(function, place)
    if has_effects or _only_writes(function):
        returned = () if given.get("out") is not None else Expected(type(None))
        expected = Expected(np.ndarray, target.dtype, target.dims), returned
        written, result = call(writing, given.positional, given.keywords, expected, has_effects)
    else:
        shapes, vary = [target.dims, None], function not in _FIXED_TYPES
        written, result = call_unknown(writing, given.positional, given.keywords, shapes, types_vary=vary)
    write(target, asarray(written, target.dtype))
    return target if type(result) is tuple and not result else result


def _written_place(function: Any, given: Arguments) -> int | str | None:
    for name in ("out", "output"):
        if any(type(leaf) is Array for leaf in leaves(given.get(name))):
            return given.places[name]
    in_place = given.get("inplace") or (function is np.nan_to_num and not given.get("copy", True))
    if in_place or _only_writes(function):
        return 0 if given.positional else positional_names(function)[0]
    return None


def _as_operand(value: Any) -> Any:
    return asarray(value) if hasattr(type(value), "__td_array__") else value


def _pinned(value: Any) -> Any:
    return pinned(value.item() if type(value) is Array and not value.ndim and value.dtype.kind in "biu" else value)


@contextlib.contextmanager
def _global_generator_restored() -> Iterator[None]:
    state = np.random.get_state()
    try:
        yield
    finally:
        np.random.set_state(state)


def draws_random_numbers(function: Any) -> bool:
    """Whether a SciPy function may use a generator: it then takes one, by one of these names."""
    if not module_of(function).startswith("scipy"):
        return False
    try:
        names = set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        names = set()
    return name_of(function) == "rvs" or bool(names & {"rng", "random_state", "seed"})


@registers(HANDLERS, "may vary")
def may_vary(function: Any) -> bool:
    """Whether a function that is not registered might give another result for the same plain arguments."""
    return bool(module_reason(function)) or draws_random_numbers(function)


@registers(HANDLERS, "function")
def call_function(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if why := module_reason(function):
        refuse(function, why)
    if module_of(function).startswith("numpy.testing"):
        return HANDLERS["effect"](function, arguments, keywords)
    if type(function).__hash__ is None:  # An object that can be called, such as a polynomial.
        function, arguments = operator.call, (function, *arguments)
    given = Arguments(function, *map_leaves(_as_operand, (tuple(arguments), dict(keywords))))
    for name, place in given.places.items():
        if _STRUCTURAL.fullmatch(name):
            given.put(place, map_leaves(_pinned, given.at(place)))
        elif name.startswith("overwrite_"):
            given.put(place, False)  # It only permits the function to leave the argument undefined.
    if (written := _written_place(function, given)) is not None:
        return call_writing(function, given, written)
    if draws_random_numbers(function):
        with _global_generator_restored():
            return call_unknown(function, given.positional, given.keywords, has_effects=True)
    shapes = _shapes(function, given)
    return call_unknown(function, given.positional, given.keywords, shapes, types_vary=function not in _FIXED_TYPES)


def _shapes(function: Any, given: Arguments) -> list[Dims | None]:
    shapes = RULES.get(function)
    if shapes is None:
        return []
    try:
        found = shapes(**given.named)
    except (TypeError, ValueError, IndexError):
        return []  # The arguments are wrong, and the function itself will say how.
    return [] if found is None else found if isinstance(found, list) else [found]


def called_method(name: str) -> Callable[..., Any]:
    function = getattr(np.ndarray, name)

    def method(self: Array, *arguments: Any, **keywords: Any) -> Any:
        return call_function(getattr(np.generic, name) if self.is_scalar else function, (self, *arguments), keywords)

    return method


CALLED_METHODS = ("argpartition", "argsort", "byteswap", "partition", "sort", "tobytes")
METHODS.update({name: called_method(name) for name in CALLED_METHODS})
