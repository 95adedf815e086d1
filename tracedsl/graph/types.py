"""Array types, and the one way they are written: `f32[n, 3]`, `bool[]`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .sizes import Size

DTYPES = {
    "bool": np.dtype(bool),
    **{f"{kind}{8 * width}": np.dtype(f"{kind}{width}") for kind in "iu" for width in (1, 2, 4, 8)},
    **{f"f{8 * width}": np.dtype(f"f{width}") for width in (2, 4, 8)},
    **{f"c{8 * width}": np.dtype(f"c{width}") for width in (8, 16)},
}
BOOL, I64, U64, F16, F32, F64 = (DTYPES[name] for name in ("bool", "i64", "u64", "f16", "f32", "f64"))
# A Python object that only `call` nodes look into, such as a random generator or a formatted string.
OBJECT = np.dtype(object)
NAMES = {dtype: name for name, dtype in DTYPES.items()} | {OBJECT: "object"}

Shape = tuple[Size, ...]


@dataclass(frozen=True, slots=True)
class ArrayType:
    dtype: np.dtype
    shape: Shape = ()

    def __str__(self) -> str:
        return f"{NAMES[self.dtype]}[{', '.join(map(str, self.shape))}]"


def part_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype of `.real`."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
