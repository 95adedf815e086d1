"""Taking by position or condition, searching and counting."""

import numpy as np

from . import Example

MODES = ("raise", "wrap", "clip")

EXAMPLES = [
    Example(
        [np.take, ".take"], lambda x, i: (np.take(x, i, 0), x.take(i), x.take(0)), "any[n, m + 1], i32[...] in -n:n+1"
    ),
    *(
        Example(np.take, lambda x, i, mode=mode: np.take(x, i, -1, mode=mode), "f32[m + 1, n], i64[k] in -20:20")
        for mode in MODES
    ),
    Example(np.take, lambda i: np.take([1.5, 2.5], i), "real[k] in 0:2"),
    Example(np.take_along_axis, lambda x, i: np.take_along_axis(x, i, 1), "any[n, m], i64[n, k] in -m:m+1"),
    Example(np.take_along_axis, lambda x, i: np.take_along_axis(x, i, None), "f32[n, m], i64[k] in 0:n"),
    *(
        Example(
            [np.choose, ".choose"],
            lambda i, x, mode=mode: (np.choose(i, [x, 2, -x], mode=mode), i.choose([1, 2, 3], mode=mode)),
            "i64[n] in -1:4, f32[m + 1, n]",
            largest=5,
        )
        for mode in MODES
    ),
    Example([np.nonzero, ".nonzero"], lambda x: (np.nonzero(x), (x > 0).nonzero()), "any[..., n]"),
    Example([np.flatnonzero, np.argwhere], lambda x: (np.flatnonzero(x), np.argwhere(x)), "real[...]"),
    Example(
        [np.compress, ".compress"],
        lambda c, x: (np.compress(c, x), x.compress(c, 0)),
        "bool[k], f32[n, m + 1]",
        largest=9,
        traces=2,
    ),
    Example(np.extract, lambda x: np.extract(x > 0, x), "f32[..., n]"),
    Example(
        np.unravel_index,
        lambda i, x: (np.unravel_index(i, x.shape), np.unravel_index(i, x.shape, "F")),
        "i32[...] in 0:n*m*2+1, bool[n, m, 2]",
    ),
    Example(np.unravel_index, lambda x: np.unravel_index(np.argmax(x), x.shape), "f32[n, m]"),
    *(
        Example(
            np.ravel_multi_index,
            lambda i, j, n, mode=mode: np.ravel_multi_index((i, j), (n, 5), mode, "F"),
            "i64[k] in -1:6, i8[k] in 0:5, int in 1:9",
        )
        for mode in MODES
    ),
    Example(np.ravel_multi_index, lambda i: np.ravel_multi_index(i, (4, 5)), "i64[2, k] in 0:4"),
    Example(
        [np.searchsorted, ".searchsorted"],
        lambda a, v: (np.searchsorted(a, v), a.searchsorted(v, "right")),
        "any[n] sorted, any[...]",
    ),
    Example(np.searchsorted, lambda a, v: np.searchsorted(a, v), "real[n] sorted, float"),
    Example(
        np.digitize,
        lambda x, bins: (np.digitize(x, bins), np.digitize(x, bins[::-1], True)),
        "real[..., k], f32[n] in -9:9 sorted",
    ),
    Example(np.digitize, lambda a, b: np.digitize(a, b), "f32[k], i8[n]", largest=4),
    Example(np.bincount, lambda x, k: (np.bincount(x), np.bincount(x, minlength=k)), "bits[n] in 0:20, int in -1:30"),
    Example(np.bincount, lambda x: np.bincount(x, minlength=256), "u8[n]"),
    Example(np.bincount, lambda a, b: np.bincount(a, b), "i64[n] in -1:9, real[n]", traces=2),
    Example(np.histogram, lambda x, k: np.histogram(x, k), "ordered[..., n] in 0:100, int in 0:12"),
    Example(np.histogram, lambda x, a: np.histogram(x, 7, (a, 3), density=True), "ordered[n] in 0:5, float in -2:4"),
    Example(np.histogram, lambda x: np.histogram(x), "f32[n]"),
    Example(np.histogram, lambda a, b: np.histogram(a, b), "f32[n], f64[k + 1] in -9:9 sorted"),
]
