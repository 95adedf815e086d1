"""Writes the operators into docs/onnx.md. Run it after adding one: `python -m tools.list_onnx_operators`."""

from __future__ import annotations

import textwrap
from pathlib import Path

from tools.list_ops import listing
from tracedsl.onnx.registry import EXPANDED, OPERATORS

PAGE = Path(__file__).parent.parent / "docs" / "onnx.md"
HEADING = "## Operators\n"


def page() -> str:
    parts = [
        "`python -m tools.list_onnx_operators` writes this section from the code.",
        f"Written in NumPy: {listing(OPERATORS)}.",
        f"Expanded into those, by the definitions in the `onnx` package: {listing(EXPANDED)}.",
    ]
    return PAGE.read_text().partition(HEADING)[0] + HEADING + "".join(f"\n{textwrap.fill(x, 120)}\n" for x in parts)


if __name__ == "__main__":
    PAGE.write_text(page())
