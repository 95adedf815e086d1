"""Tells rounding from error, by running the reference again with other roundings.

No fixed tolerance can: `tanh(x) + 1` loses every digit, and `argmin` of two close sums jumps. So the reference is
rerun, and a difference is excused where those runs differ about as much among themselves. There are three kinds:

- in the next wider dtype, which shows the reference's own error;
- on `Noisy` arrays, which move the result of each rounding operation by a few ULP (Monte Carlo arithmetic). Inputs
  and exact operations are left alone, so `>=` for `>` and the wrong one of two tied maxima are still errors;
- on slightly moved inputs, for the code that `Noisy` cannot follow, such as LAPACK or `math`. Jumps in these runs
  excuse nothing, because they break ties that are exact.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .compare import Excuses, is_numeric, run
from .layout import clone

# A jump that rounding can cause shows in about a third of the runs, so this many all but never miss it.
ROUNDS = 40
# In turn, the most ULP by which a round moves a value. Small moves find exact zeros; large ones cover long sums.
AMPLITUDES = (4, 16, 2, 16)

_WIDER = {np.dtype(a): np.dtype(b) for a, b in ("ef", "fd", "dg", "FD", "DG")}
_EXACT = {
    *(np.negative, np.positive, np.conjugate, np.fabs, np.copysign, np.sign, np.heaviside, np.nextafter, np.spacing),
    *(np.maximum, np.minimum, np.fmax, np.fmin, np.floor, np.ceil, np.trunc, np.rint, np.modf, np.frexp, np.ldexp),
    *(np.floor_divide, np.remainder, np.fmod, np.divmod),
}
# Sums of products that do not go through a ufunc.
_CONTRACTIONS = {np.dot, np.vdot, np.inner, np.einsum, np.tensordot, np.convolve, np.correlate}


def _is_inexact(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fc"


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple | list):
        items = [_mapped(function, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    return {key: _mapped(function, item) for key, item in value.items()} if isinstance(value, dict) else function(value)


class Jitter:
    def __init__(self, seed: int, ulps: int) -> None:
        self.random = np.random.default_rng(seed)
        self.ulps = ulps

    def __call__(self, value: Any, magnitude: Any = None) -> Any:
        """The value, with each finite element moved by a few ULP of `magnitude`, which defaults to its own."""
        if not _is_inexact(value):
            return value
        # f16 is computed in f32 and rounded once, and 16 of its ULP would hide real errors.
        ulps = min(self.ulps, 2) if value.dtype == np.float16 else self.ulps
        noise = self.random.uniform(-ulps, ulps, value.shape)
        if value.dtype.kind == "c":
            noise = noise + 1j * self.random.uniform(-ulps, ulps, value.shape)
        scale = np.asarray(np.abs(value) if magnitude is None else magnitude, np.float64)
        moved = np.asarray(value + noise * scale * float(np.finfo(value.dtype).eps)).astype(value.dtype)
        return np.where(np.isfinite(moved), moved, value)

    def in_place(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return self(value)[()]
        if value.flags.writeable:
            value[...] = self(value)
        return value


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, Noisy) else value


def _magnitude(value: Any) -> Any:
    return np.abs(value) if _is_inexact(value) else value


class Noisy(np.ndarray):
    """An array on which every operation that rounds is a little off. Scalars stay 0-d arrays, to stay noisy."""

    jitter: Jitter

    @classmethod
    def of(cls, value: Any) -> Any:
        return np.asarray(value).view(cls) if isinstance(value, np.ndarray | np.generic) else value

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return self.of(item) if isinstance(item, np.inexact) else item

    def dot(self, other: Any, out: Any = None) -> Any:
        return np.dot(self, other, out)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out")
        inputs, options = _mapped(_plain, (inputs, options))
        operation, magnitude = getattr(ufunc, method), None
        # A sum's error grows with its terms, however much they cancel. Gufuncs such as matmul are sums too.
        if (ufunc is np.add and method in ("reduce", "accumulate", "reduceat")) or ufunc.__name__ in (
            "matmul",
            "vecdot",
        ):
            magnitude = np.abs(
                operation(*_mapped(_magnitude, inputs), **{k: options[k] for k in options if k != "out"})
            )
        result = operation(*inputs, **options)
        exact = ufunc in _EXACT or ufunc.__name__ == "clip" or (ufunc is np.absolute and np.isrealobj(inputs[0]))
        if not exact and _is_inexact(result):
            moved = self.jitter(result, magnitude)
            if outputs:
                np.copyto(result, moved, where=options.get("where", True) if method == "__call__" else True)
            result = moved
        return outputs[0] if outputs and len(outputs) == 1 else _mapped(self.of, result)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function not in _CONTRACTIONS:
            return _mapped(self.of, super().__array_function__(function, types, arguments, options))
        arguments, options = _mapped(_plain, (arguments, options))
        magnitude = np.abs(function(*_mapped(_magnitude, arguments), **{k: options[k] for k in options if k != "out"}))
        return self.of(self.jitter(function(*arguments, **options), magnitude))


def _widened(value: Any) -> Any:
    return value.astype(_WIDER.get(value.dtype, value.dtype))


class Rounding(Excuses):
    """Excuses what the reference might have returned had it rounded otherwise. Reruns it only on demand."""

    def __init__(self, reference: Callable[..., Any], arguments: Sequence[Any], names: Sequence[str]) -> None:
        self.reference, self.arguments, self.names = reference, arguments, names
        self._runs: dict[int, dict[str, Any]] = {}

    def _rerun(self, number: int) -> dict[str, Any]:
        jitter = Jitter(number, AMPLITUDES[number // 2 % len(AMPLITUDES)])
        if number == 0:
            convert: Callable[[Any], Any] = _widened
        elif number % 2:
            convert = type("Noisy", (Noisy,), {"jitter": jitter}).of  # type: ignore[attr-defined]
        else:
            convert = jitter.in_place
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            outcome = run(self.reference, clone(self.arguments, convert), self.names)
        # LAPACK has no long double, and some code refuses a subclass: such a run shows nothing.
        return {} if outcome.error else outcome.parts

    def _samples(self, path: str) -> Iterator[tuple[np.ndarray, bool]]:
        """Other values for one leaf, each with whether its jumps count."""
        for number in range(2 * ROUNDS):
            if number not in self._runs:
                self._runs[number] = self._rerun(number)
            if is_numeric(sample := self._runs[number].get(path)):
                yield np.asarray(sample), number == 0 or number % 2 == 1

    @functools.cached_property
    def _input_scale(self) -> float:
        inexact = [np.abs(value[np.isfinite(value)]) for value in self.arguments if _is_inexact(value)]
        return max((float(values.max(initial=0)) for values in inexact), default=0.0)

    def shape(self, path: str, expected: np.ndarray) -> bool:
        return any(jumps and sample.shape != expected.shape for sample, jumps in self._samples(path))

    def elements(self, path: str, actual: np.ndarray, expected: np.ndarray, wrong: np.ndarray) -> np.ndarray:
        for sample, jumps in self._samples(path):
            if sample.shape == expected.shape:
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    wrong = wrong & ~self._excused(actual, expected, sample.astype(expected.dtype), jumps)
            elif jumps:
                # Rounding decides which elements a mask keeps, so positions need not correspond.
                wrong = np.zeros_like(wrong)
            if not wrong.any():
                break
        return wrong

    def _excused(self, actual: np.ndarray, expected: np.ndarray, sample: np.ndarray, jumps: bool) -> np.ndarray:
        if expected.dtype.kind not in "fc":
            return (sample != expected) & jumps
        eps = float(np.finfo(expected.dtype).eps)
        actual, expected, sample = (x.astype(np.result_type(x, np.float64)) for x in (actual, expected, sample))
        spread = np.abs(sample - expected)
        near = np.isfinite(spread) & (np.abs(actual - expected) <= 2 * spread)
        if not jumps:
            return near & (spread <= eps**0.5 * np.maximum(np.abs(expected), self._input_scale))
        # At a pole or at the edge of a domain, rounding decides between a number, an infinity and NaN.
        singular = np.where(np.isfinite(expected), ~np.isfinite(actual) & ~np.isfinite(sample), np.isfinite(sample))
        return near | singular | (actual == sample)
