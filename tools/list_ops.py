"""Writes docs/ops.md from the registry. Run it after adding an op: `python -m tools.list_ops`."""

from __future__ import annotations

import collections
import textwrap
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import tracedsl.ops  # noqa: F401
from tracedsl.ops.called import CALLED_METHODS, RULES
from tracedsl.ops.contraction import GENERALISED
from tracedsl.ops.real_ufuncs import REAL
from tracedsl.ops.refusals import MODULES, REASONS
from tracedsl.trace.array import Array
from tracedsl.trace.registry import FUNCTIONS, METHODS, PROPERTIES

PAGE = Path(__file__).parent.parent / "docs" / "ops.md"
STATUSES = ("fused", "called", "called, sizes from data", "refused")
NAMESPACES = ("linalg", "fft", "emath", "lib.stride_tricks", "polynomial.polynomial")
# These take no arrays, and run while tracing.
WITHOUT_ARRAYS = {"get_include", "isdtype", "issubdtype", "mintypecode", "promote_types", "test", "typename"}
INTRODUCTION = """\
# NumPy's functions in compiled code

`python -m tools.list_ops` writes this page from the registry, here for NumPy {version}.

| status | meaning |
| --- | --- |
| fused | Becomes generated code, fused with what is around it. With a rare keyword or dtype it is called instead. |
| called | The real function runs between the generated kernels, at NumPy's speed. Its results' shapes are known. |
| called, sizes from data | The same, but its results' sizes are known only at run time, as those of `x[mask]` are. |
| refused | Raises `td.TraceError`, which names the way out. |

The other pure functions of NumPy and SciPy are called too, and so are the methods of the objects that they return,
such as an `np.poly1d` or a spline. If a result's dtype depends on the data, as that of `np.linalg.eigvals` does, the
function is traced again when it changes. That is a `TraceError` if the function has already written or printed.

`np.random`, the methods of a `Generator` or `RandomState`, the `random` module, `print`, `warnings.warn`, `logging`
and the clocks of `time` run on every call, in order. Random draws give the stream that they give undecorated.
"""


def function_status(function: Any) -> str:
    if function in FUNCTIONS:
        return FUNCTIONS[function].kind
    if isinstance(function, np.ufunc):
        return "fused" if function in REAL or function in GENERALISED else "called"
    return "called" if function in RULES else "called, sizes from data"


def attribute_status(name: str) -> str:
    known = name in METHODS or name in PROPERTIES or hasattr(Array, name)
    return "called" if name in CALLED_METHODS else "fused" if known else "refused"


def functions_in(module: ModuleType) -> dict[str, Any]:
    public = {name: getattr(module, name) for name in getattr(module, "__all__", dir(module)) if name in vars(module)}
    registered = set(map(id, FUNCTIONS))
    return {
        name: value
        for name, value in public.items()
        if id(value) in registered or (callable(value) and not isinstance(value, type))
        if not name.startswith("_") and name not in WITHOUT_ARRAYS
    }


def statuses() -> dict[str, dict[str, str]]:
    """For each section of the page, the status of each name."""
    main = functions_in(np)
    groups = {
        "Ufuncs": {name: value for name, value in main.items() if isinstance(value, np.ufunc)},
        "`np`": {name: value for name, value in main.items() if not isinstance(value, np.ufunc)},
        **{f"`np.{path}`": functions_in(eval(f"np.{path}")) for path in NAMESPACES},
    }
    found = {title: {name: function_status(value) for name, value in group.items()} for title, group in groups.items()}
    return found | {"`ndarray`": {name: attribute_status(name) for name in dir(np.ndarray) if name[0] != "_"}}


def listing(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def page() -> str:
    parts = [INTRODUCTION.format(version=".".join(np.__version__.split(".")[:2]))]
    for title, names in statuses().items():
        groups = {status: [name for name in names if names[name] == status] for status in STATUSES}
        items = [f"- **{status}**: {listing(group)}" for status, group in groups.items() if group]
        lines = [textwrap.fill(item, 120, subsequent_indent="  ", break_on_hyphens=False) for item in items]
        parts.append(f"## {title}\n\n" + "".join(f"{line}\n" for line in lines))
    reasons = collections.defaultdict(list)
    for function, why in REASONS.items():
        reasons[why].append(function.__name__)
    for module, why in MODULES.items():
        reasons[why] += [] if "._" in module else [f"{module}.*"]
    rows = "".join(f"| {listing(names)} | It {why} |\n" for why, names in reasons.items())
    return "\n".join(
        [*parts, f"## Why a function is refused\n\n| functions | reason and way out |\n| --- | --- |\n{rows}"]
    )


if __name__ == "__main__":
    PAGE.write_text(page())
