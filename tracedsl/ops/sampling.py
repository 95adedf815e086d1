"""Random draws. Each is a call that runs in order on the real generator, so the stream is that of the plain function.

Types are learnt from a spare generator: the user's is never touched while tracing.
"""

from __future__ import annotations

import dataclasses
import random
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..errors import TraceError
from ..graph.sizes import pos
from ..graph.types import Shape
from ..trace.array import Array
from ..trace.calls import SPARE_GENERATORS, Expected, Opaque, call, made_up
from ..trace.convert import as_shape, as_size, asarray
from ..trace.loops import Counted
from ..trace.number import pinned
from ..trace.primitives import broadcast_shapes
from .called import Arguments, call_writing, dims_of

# Values that every distribution with a parameter of that name accepts together. Any other parameter accepts 1.
_VALID = {"a": 2, "right": 2, "p": 0.5}
_OPTIONS = ("self", "size", "dtype", "method", "out", "endpoint")
# For these, the last axis of the named parameter is that of one draw.
_MULTIVARIATE = {
    "dirichlet": "alpha",
    "multinomial": "pvals",
    "multivariate_hypergeometric": "colors",
    "multivariate_normal": "mean",
}
_RESULTS: dict[str, type] = {"seed": type(None), "set_state": type(None), "setstate": type(None), "getstate": tuple}
_RESULTS |= {"get_state": object, "bytes": bytes, "randbytes": bytes}
_PYTHON_INTS = ("binomialvariate", "getrandbits", "randint", "randrange")


def _spare_method(kind: type, name: str) -> Callable[..., Any]:
    generator = next(make(0) for base, make in SPARE_GENERATORS.items() if issubclass(kind, base))
    return getattr(generator, name)


def _size(given: Arguments, otherwise: Shape = ()) -> Shape:
    return otherwise if given.get("size") is None else as_shape(given.get("size"))


def _like(sample: Any, dims: Shape) -> Expected:
    return dataclasses.replace(Expected.like(sample), dims=dims)


def _distribution(spare: Any, given: Arguments) -> Expected:
    parameters = {name: x for name, x in given.named.items() if name not in _OPTIONS and x is not None}
    shapes = {name: dims_of(value) for name, value in parameters.items()}
    dims = _size(given) if given.get("size") is not None else broadcast_shapes(*shapes.values())
    tiny: dict[str, Any] = {name: np.full((1,) * len(shape), _VALID.get(name, 1)) for name, shape in shapes.items()}
    tiny |= {"low": tiny["low"] - 1} if "high" in tiny and "low" in tiny else {}
    tiny |= {"size": (1,) * len(dims)} if given.get("size") is not None else {}
    tiny |= {"dtype": given.get("dtype")} if "dtype" in given.places else {}
    with warnings.catch_warnings(action="ignore"):
        return _like(spare(**tiny), dims)


def _multivariate(spare: Any, name: str, given: Arguments) -> Expected:
    *batch, length = dims_of(given.get(_MULTIVARIATE[name]))
    dims = (*_size(given, broadcast_shapes(tuple(batch), dims_of(given.get("n")))), length)
    valid = {"n": 1, "cov": [[1]], "nsample": 1, _MULTIVARIATE[name]: [1]}
    return _like(spare(**{parameter: valid[parameter] for parameter in given.places if parameter in valid}), dims)


def _choice(spare: Any, given: Arguments) -> Expected:
    pool, size = asarray(given.get("a")), _size(given)
    axis = normalize_axis_index(given.get("axis", 0), max(pool.ndim, 1))
    options = {"axis": axis} if axis else {}
    tiny_size = None if given.get("size") is None else (1,) * len(size)
    sample = spare(np.ones((1,) * pool.ndim, pool.dtype), tiny_size, **options)
    return _like(sample, (*pool.dims[:axis], *size, *pool.dims[axis + 1 :]))


def _permutation(spare: Any, given: Arguments) -> Expected:
    items = given.get("x")
    if dims_of(items):
        return Expected(np.ndarray, asarray(items).dtype, dims_of(items))
    return _like(spare(made_up(items, 1)), (pos(as_size(items)),))


def _is_range(pool: Any) -> bool:
    return type(pool) is range or (type(pool) is Counted and pool.bounds is not None)


def _from_list(name: str, given: Arguments) -> Any:
    """What `random.choice`, `choices` or `sample` gives."""
    pool = given.get("seq", given.get("population"))
    if type(pool) is Array:
        kinds = [Expected(np.ndarray if pool.ndim > 1 else np.generic, pool.dtype, pool.dims[1:], pool.ndim > 1)]
    else:
        kinds = [Expected.like(0)] if _is_range(pool) else [Expected.like(made_up(x)) for x in pool]
    if not kinds:
        raise IndexError("Cannot choose from an empty sequence")
    if any(kind != kinds[0] or kind.kind in (list, tuple, dict) for kind in kinds):
        raise TraceError(f"`random.{name}` can be compiled only on numbers of one type. Draw an index instead.")
    return kinds[0] if name == "choice" else [kinds[0]] * pinned(given.get("k", 1))


def _expected(kind: type, name: str, given: Arguments) -> Any:
    spare = _spare_method(kind, name)
    draws = [x for x in given.positional if type(x) is not Opaque]
    if name in _RESULTS:
        return Expected(_RESULTS[name])
    if issubclass(kind, random.Random):
        if name in ("choice", "choices", "sample"):
            return _from_list(name, given)
        return Expected.like(0 if name in _PYTHON_INTS else spare(*made_up(draws, 1), **made_up(given.keywords, 1)))
    if name == "spawn":
        return [Expected(kind)] * pinned(given.get("n_children"))
    if name in ("rand", "randn"):
        return _like(spare(*[1] * len(draws)), as_shape(draws))
    if name in _MULTIVARIATE:
        return _multivariate(spare, name, given)
    rules = {"choice": _choice, "permutation": _permutation, "permuted": _permutation}
    return rules.get(name, _distribution)(spare, given)


def draw(function: Any, kind: type, arguments: Any, keywords: Any) -> Any:
    """Calls a method of a generator of class `kind`: one of the global generator, or an unbound one."""
    name = {"ranf": "random_sample", "sample": "random_sample"}.get(function.__name__, function.__name__)
    name = function.__name__ if issubclass(kind, random.Random) else name
    is_unbound = bool(arguments) and type(arguments[0]) is Opaque and issubclass(arguments[0].kind, kind)
    given = Arguments(getattr(kind, name) if is_unbound else _spare_method(kind, name), arguments, keywords)
    if name == "shuffle" or given.get("out") is not None:
        place = given.places["x" if name == "shuffle" else "out"]
        if type(given.at(place)) is list:
            raise TraceError("Shuffling a list cannot be compiled. Shuffle an array, or use `rng.permutation(n)`.")
        return call_writing(function, given, place, has_effects=True)
    return call(function, arguments, keywords, _expected(kind, name, given), has_effects=True)
