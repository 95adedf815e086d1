"""Examples of every op, one line each. `test_ops.py` runs each, compiled and plain, on generated arguments.

Each module in this package has a list `EXAMPLES`, and is found without being named here:

    EXAMPLES = [
        Example([np.sum, ".sum"], lambda x: (np.sum(x), x.sum(axis=-1)), "any[..., n]", exact=False),
        Example(np.take, lambda x, i: np.take(x, i, axis=0), "any[n, m], i64[k] in -n:n"),
        Example(np.roll, lambda x, k: np.roll(x, k), "any[n], int in -9:9"),
        *(Example(f, lambda x, y, f=f: f(x, y), "real[n, m], real2[m]") for f in (np.add, np.subtract)),
    ]

`covers` names registry entries: a function or ufunc, or `".name"` for a key of `METHODS` or `PROPERTIES`, or a list
of these (empty for a mere regression). The function may return nested tuples, write to its arguments, or raise: values,
dtypes, shapes, exception classes, written arguments and views must all be NumPy's.

`arguments` is a list of types, separated by commas:

- `f32[n, 3]`, `i64[]` (a 0-d array), `f64` (a NumPy scalar); `int`, `float`, `complex` and `bool` are Python's.
- In place of a dtype, a word of `KINDS`. It is one dtype throughout an example; add a digit for another: `real2[n]`.
- A size is a Python expression. Each name takes values from 0 up, so write `n + 1` for an axis that is not empty.
  `...` stands for zero to two more axes, the same ones throughout an example.
- Values are of any size, with zeros, ties, extremes, infinities and NaNs among them. After the type, `in low:high`
  keeps them finite, at least `low` and below `high`, which may name sizes; `sorted` sorts along the last axis.

Layouts (C, Fortran, strided, reversed) are chosen for you.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

# The `dtype.kind` letters that each word stands for. `wide` leaves out f16, as LAPACK does.
KINDS = {
    "any": "biufc",
    "number": "iufc",
    "real": "biuf",
    "ordered": "iuf",
    "bits": "biu",
    "integer": "iu",
    "signed": "i",
    "unsigned": "u",
    "floating": "f",
    "inexact": "fc",
    "cfloat": "c",
    "wide": "fc",
}


@dataclass(frozen=True)
class Example:
    covers: Any
    function: Callable[..., Any]
    arguments: str = ""
    _: KW_ONLY
    # Whether floats are bit-identical, up to NaN payloads. If not, unbounded floats are moderate and finite, and
    # results may differ by `ulps` units in the last place of the largest magnitude in the result or the arguments.
    exact: bool = True
    ulps: int = 16
    zero_signs: bool = True  # False where NumPy leaves the sign of a zero open, as for min and max.
    # The most traces that one choice of dtypes, ranks and layouts may take over all sizes and values on which NumPy
    # does not raise. None for no limit, where the structure of the code depends on a size.
    traces: int | None = 1
    largest: int = 70  # The largest value of a size's name.
    refused: str = ""  # If given, compiling must raise a TraceError that matches this.

    @property
    def entries(self) -> list[Any]:
        return list(self.covers) if isinstance(self.covers, list | tuple) else [self.covers]


def by_topic() -> dict[str, list[Example]]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return {name: importlib.import_module(f"{__name__}.{name}").EXAMPLES for name in names}
