"""Property-based testing over shapes: Hypothesis strategies for arguments, and checks against a reference."""

from .compare import assert_same, difference
from .fuzz import check, check_call
from .layout import Layout, lay_out
from .strategies import arguments, arrays, layouts, sizes

__all__ = [
    "Layout",
    "arguments",
    "arrays",
    "assert_same",
    "check",
    "check_call",
    "difference",
    "lay_out",
    "layouts",
    "sizes",
]
