"""Checks a function against a reference: on one call, or on many that fit a signature."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis.errors import Flaky

import tracedsl

from ..graph.signature import Signature, describe
from .compare import Excuses, Tolerance, outcome_difference, run
from .layout import as_code, clone
from .rounding import Rounding
from .strategies import Case, Cases, parameter_names, signature_of

Function = Callable[..., Any]

# Two results that are each within 4 ULP of the exact one.
ULPS = 8
MAX_SIMPLIFICATIONS = 500


class Verdict(NamedTuple):
    problem: str | None
    error: Exception | None  # What the function under test raised.


def _is_compiled(function: Any) -> bool:
    return hasattr(function, "__wrapped__") and hasattr(function, "signature")


class Judge:
    """A function, the reference that it must agree with, and how closely."""

    def __init__(
        self,
        function: Function,
        signature: str | Signature | None,
        reference: Function | None,
        exact: bool = False,
        rtol: float = 0,
        atol: float = 0,
    ) -> None:
        if not callable(function) or not (reference is None or callable(reference)):
            raise TypeError(f"the function and its reference must be callable, but are {function!r} and {reference!r}")
        compiled: Any = function if reference or _is_compiled(function) else tracedsl.jit(function)
        self.function = compiled
        self.reference: Any = reference or compiled.__wrapped__
        declared = getattr(function, "signature", None) if _is_compiled(function) else None
        self.signature: Signature | None = declared if signature is None else signature_of(signature)
        self.exact = exact
        self.tolerance = Tolerance(0 if exact else ULPS, rtol, atol)

    def __call__(self, arguments: Sequence[Any]) -> Verdict:
        names = parameter_names(self.function, len(arguments))
        actual, expected = (run(function, clone(arguments), names) for function in (self.function, self.reference))
        plain = self.reference.__wrapped__ if _is_compiled(self.reference) else self.reference
        excuses = Excuses() if self.exact else Rounding(plain, arguments, names)
        problem = outcome_difference(actual, expected, self.tolerance, excuses)
        if self.signature and not problem and actual.error is None:
            try:
                self.signature.check_results(arguments, actual.result)
            except (TypeError, ValueError) as error:
                problem = str(error)
        return Verdict(problem, actual.error)


def check_call(
    function: Function,
    *arguments: Any,
    signature: str | Signature | None = None,
    reference: Function | None = None,
    exact: bool = False,
    rtol: float = 0,
    atol: float = 0,
) -> None:
    """Raises AssertionError unless the function does what its reference does on these arguments.

    Each runs on a copy of them with the same strides and overlap. See `check` for what is compared.
    """
    __tracebackhide__ = True
    judge = Judge(function, signature, reference, exact, rtol, atol)
    if judge.signature:
        judge.signature.check_arguments(parameter_names(function, len(arguments)), arguments)
    problem, error = judge(arguments)
    if problem:
        raise AssertionError(problem) from error


def check(
    function: Function,
    signature: str | Signature | None = None,
    *,
    reference: Function | None = None,
    exact: bool = False,
    rtol: float = 0,
    atol: float = 0,
    settings: hypothesis.settings | None = None,
    **bounds: Any,
) -> None:
    """Fuzzes the function on arguments that fit the signature. Raises AssertionError with the smallest failure.

    The reference defaults to the undecorated function, and a function that is not compiled yet is then compiled.
    Compares structure, dtypes, shapes, values, exception classes, written arguments and the declared results.
    Values may differ as far as the reference's own rounding explains (not at all if `exact`), or by `rtol` and `atol`.
    `settings` defaults to Hypothesis's current profile. `bounds` are the keyword parameters of `arguments`.
    """
    __tracebackhide__ = True
    declared = signature_of(function if signature is None else signature)
    judge = Judge(function, declared, reference, exact, rtol, atol)
    for callee in (judge.function, judge.reference):
        _check_arity(callee, declared)
    names = parameter_names(judge.function, len(declared.arguments))
    cases = Cases(declared, names, **bounds)
    case, verdict = _search(cases, judge, settings or hypothesis.settings())
    if case is None:
        if verdict.error:
            message = (
                f"every call of {_name(function, 'f')} raised, as with {verdict.error!r}, so no result was compared"
            )
            warnings.warn(f"{message}. Bound the arguments with sizes= or elements=.", stacklevel=2)
        return
    values = cases.build(case)
    call = [_name(function, "f"), *map(as_code, values, case.layouts)]
    call += [f"signature={str(declared)!r}"] * (signature is not None and declared.results is not None)
    call += [f"reference={_name(reference, 'reference')}"] * (reference is not None)
    call += [f"{key}={value!r}" for key, value in {"exact": exact, "rtol": rtol, "atol": atol}.items() if value]
    shapes = [f"{n}: {repr(v) if d.scalar else describe(v)}" for n, d, v in zip(names, declared.arguments, values)]
    sizes = ", ".join(f"{name} = {size}" for name, size in case.sizes.items() if name.name != "?")
    raise AssertionError(
        f"{call[0]} fails on {', '.join(shapes) or 'no arguments'}{f' ({sizes})' * bool(sizes)}\n"
        f"  {verdict.problem}\n"
        "To reproduce:\n"
        f"  import numpy as np, tracedsl.testing as tt; tt.check_call({', '.join(call)})"
    ) from verdict.error


def _name(function: Any, otherwise: str) -> str:
    name = getattr(function, "__name__", "")
    if not name.isidentifier():
        return otherwise
    module = getattr(function, "__module__", None) or ""
    return f"np{module.removeprefix('numpy')}.{name}" if module.split(".")[0] == "numpy" else name


def _check_arity(function: Function, signature: Signature) -> None:
    """Otherwise both sides would raise TypeError on every call, and so agree."""
    try:
        parameters = inspect.signature(function)
    except (TypeError, ValueError):
        return
    try:
        parameters.bind(*signature.arguments)
    except TypeError as error:
        raise TypeError(f"{_name(function, 'the function')} cannot be called with '{signature}': {error}") from None


class _Found(Exception):
    """Tells Hypothesis to shrink."""


def _search(cases: Cases, judge: Judge, settings: hypothesis.settings) -> tuple[Case | None, Verdict]:
    """The simplest failing case and its verdict. If none fails, a verdict with an error only if every call had one."""
    failures: list[tuple[Case, Verdict]] = []
    errors: list[Exception | None] = []

    @hypothesis.settings(
        settings,
        # A first call compiles, so its time says nothing.
        deadline=None,
        suppress_health_check=list(HealthCheck),
        # The database is keyed by test function, and every check shares this one.
        database=None,
        report_multiple_bugs=False,
        phases=[phase for phase in settings.phases if phase is not Phase.explain],
    )
    @hypothesis.given(cases.strategy)
    def agrees(case: Case) -> None:
        verdict = judge(cases.build(case))
        if not errors or verdict.error is None:
            errors[:] = [verdict.error]
        if verdict.problem:
            failures[:] = [(case, verdict)]
            raise _Found

    # A function that reads uninitialised memory is flaky, and its last failure is still worth showing.
    with contextlib.suppress(_Found, Flaky):
        agrees()
    if not failures:
        return None, Verdict(None, errors[0] if errors else None)
    return _simplified(*failures[0], cases, judge) if Phase.shrink in settings.phases else failures[0]


def _simplified(case: Case, verdict: Verdict, cases: Cases, judge: Judge) -> tuple[Case, Verdict]:
    """Hypothesis shrinks by bisection, which a bug at every size but the multiples of 8 defeats. This tries each."""
    attempts = iter(range(MAX_SIMPLIFICATIONS))
    while True:
        tried = ((other, judge(cases.build(other))) for other, _ in zip(cases.simpler(case), attempts))
        failure = next(itertools.dropwhile(lambda pair: not pair[1].problem, tried), None)
        if failure is None:
            return case, verdict
        case, verdict = failure
