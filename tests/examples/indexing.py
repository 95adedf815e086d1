"""Reading and writing by index: basic, advanced, boolean and mixed."""

import operator

import numpy as np

from . import Example

GET, SET = ".__getitem__", ".__setitem__"


def put(x, key, value):
    x[key] = value


def shift_negatives(x, by):
    x[x < 0] += by


def root_of_positives(x, out):
    positive = x > 0
    out[positive] = np.sqrt(x[positive]) * 2 + out[positive]


def selection_keeps_old_values(x):
    positive = x > 0
    doubled = x[positive] * 2
    x[...] = -1
    x[positive] = doubled


def selection_by_another_mask(x):
    x[x > 0] = x[::-1][x[::-1] > 0]


def mask_changed_in_between(x, mask):
    selected = x[mask]
    mask[...] = mask[::-1]
    x[mask] = selected


def selection_changed_in_a_branch(x):
    positive = x > 0
    selected = x[positive]
    if x.sum() > 0:
        selected += 1
    x[positive] = selected


def windows(x, width):
    out = np.zeros(len(x))
    for i in range(len(x)):
        out[i] = x[max(0, i - width) : i + 1].sum() + x[i - width : i].sum() + x[i::-1].sum() + x[:i:-1].sum()
    return out


def triangle_sums(a):
    out = np.zeros(len(a))
    for i in range(len(a)):
        out[i] = a[i, :i].sum() - a[i, i + 1 :].sum() + a[i - 1, i]
    return out


def follow(x, index):
    total = 0
    for k in range(len(index)):
        total += int(x[index[k]])
    return total


def add_to_diagonal(x):
    x.flat[:: x.shape[1] + 1] += 1


EXAMPLES = [
    Example(GET, lambda x: (x[2:], x[1:-1], x[:-2], x[:3], x[-3:], x[::2], x[1::3]), "any[n]"),
    Example(GET, lambda x: (x[9:1:-2], x[-8:30:3], x[-8::-1], x[:-20:-1], x[3:-3], x[::-1]), "f32[n]"),
    Example(GET, lambda x: (x[: 10**30], x[-(10**30) :], x[:: 10**30]), "f32[n]"),
    Example(GET, lambda x: x[2:] + x[1:-1] * x[:-2], "f64[n]"),
    Example(GET, lambda x, a, b: (x[a:b], x[a:], x[:b], x[a:b:-2]), "i32[n], int in -12:12, int in -12:12"),
    Example(GET, lambda x, a, b: x[a:b] + 1, "i32[n], int, int"),
    Example(GET, lambda x, a, s: x[a::s] + 1, "i32[n], int in -9:9, int in -4:5", traces=2),
    Example(GET, lambda x, k: x[k[0] : k[1] : k[2]] + 1, "i32[n], i64[3] in -9:9"),
    Example(GET, lambda x: (x[...], x[None], x[..., None], x[()]), "f32[...]"),
    Example(GET, lambda x: (x[...], x[None], x[()]), "f32"),
    Example(GET, lambda x: (x[0], x[-1, ...], x[:, 1], x[0, -1], x[0, 0, ...], x[None, 0, None, ::-1]), "any[n, m]"),
    Example(GET, lambda x, i, j: (x[i, j], x[i], x[:, j]), "f64[n, m], int in -n-1:n+1, int in -m-1:m+1"),
    Example(GET, lambda x, i: (x[i], x[i, 0]), "f64[n, 2], signed in -n-1:n+1"),
    Example(GET, lambda x, i: (x[i], x[i, 0]), "f64[n, 2], i64[] in -n-1:n+1"),
    Example(GET, lambda x, i: x[i], "f64[n], i64"),
    Example(GET, lambda x, i: x[i], "any[n], signed[..., k] in -n:n"),
    Example(GET, lambda x, i: x[i], "f32[n, m], integer[k] in 0:n+1"),
    Example(GET, lambda x, i: x[i], "f32[n], integer[k]"),
    Example(GET, lambda i: np.arange(256)[i], "u8[k]"),
    Example(GET, lambda x: (x[[0, -1]], x[[]], x[:, [[0], [1]]], x[[1, 0], [0, 1]], x[(0, 1),]), "f32[n, m]"),
    Example(GET, lambda x, i: (x[np.arange(len(x)), i], x[np.arange(len(x))[::-1] - 1]), "f32[n, m], i64[n] in -m:m"),
    Example(GET, lambda x: x[np.arange(len(x)) + 1], "f32[n]"),
    Example(GET, lambda x, i, j: x[i[:, None], j], "f32[n, m], i64[a] in -n:n+1, i32[b] in -m:m"),
    Example(GET, lambda x, i, j: x[i, j], "f32[n, n], i64[a] in -n:n, i32[b] in -n:n", traces=None, largest=3),
    Example(
        GET,
        lambda x, i: (x[i, :, i], x[:, i, i], x[0, :, i], x[:, 0, i], x[i, None, i], x[:, i, ..., i], x[..., i, ::-1]),
        "i16[n + 1, n + 1, n + 1], i64[k] in -n:n",
        largest=6,
    ),
    Example(GET, lambda x, mask: x[mask], "any[..., n], bool[..., n]"),
    Example(GET, lambda x, mask: x[mask], "f32[n], bool[m]", largest=2, traces=2),
    Example(GET, lambda x, mask: (x[mask], x.T[:, mask], x[mask, 0], x[mask, None, 1:]), "f32[n, m + 1], bool[n]"),
    Example(GET, lambda x, mask: (x[mask], x[mask, -1]), "f32[n, m, 3], bool[n, m]"),
    Example(GET, lambda x, y: x[x > y] - y[x > y], "f32[n, m], f32[n, m]"),
    Example(GET, lambda x, a, b: x[a, b], "f32[n, n], bool[n], bool[n]", largest=4),
    Example(GET, lambda x: (x[True], x[False], x[x.sum() > 0], x[..., True]), "i8[...]"),
    Example(GET, lambda x: x[[True, False, True]], "f32[n]", largest=4),
    Example(GET, lambda x: (x[x > 0][1:][::-1], x[x > 0][0], x[x > 0][-1]), "f32[n]"),
    Example(GET, lambda x: x[np.nonzero(x > 0)], "f32[n, m]"),
    *(
        Example(GET, lambda x, key=key: x[key], "f32[n]")
        for key in (1.0, "a", (0, 0), (..., ...), [0.5], slice(1.5), slice(0, 1, 0), [slice(None)])
    ),
    Example(GET, lambda a, b: operator.getitem(a, b), "f32[n], f32[k]"),
    Example(GET, triangle_sums, "i16[n, n]"),
    Example(GET, follow, "i16[n], i32[k] in -n:n+1"),
    Example(SET, lambda x, y: put(x, np.s_[1:], y), "any[n + 1], any[n]"),
    Example(SET, lambda x, y: put(x, np.s_[:, ::-2], y), "f32[n, m], real[n, 1]"),
    Example(SET, lambda x, y: put(x, ..., y), "f32[n], f32[k, m]", traces=None, largest=2),
    Example(SET, lambda x: put(x, np.s_[1:], x[:-1]), "f32[n]"),
    Example(SET, lambda x, i, v: put(x, i, v), "any[n], int in -n-1:n+1, int in -300:300"),
    Example(SET, lambda x, v: put(x, 0, v), "i32[n], float"),
    Example(SET, lambda x, v: put(x, 0, v), "i8[n], f64"),
    Example(SET, lambda x, v: put(x, np.s_[:], v), "integer[n], i64"),
    Example(SET, lambda x, v: put(x, [0], v), "integer[n], i64"),
    Example(SET, lambda x, v: put(x, 0, v), "f32[n], complex"),
    Example(SET, lambda x, v: put(x, 0, v), "f32[n], f32[k]", largest=2),
    Example(SET, lambda x, a: put(x, 0, [a, 2]), "f32[n, 2], float"),
    Example(SET, lambda x: put(np.broadcast_to(x, (2, 3)), 9, 1), "f32[3]"),
    Example(SET, lambda x: put(x.sum(), (), 1), "f32[3]"),
    Example(SET, put, "any[n], i64[k] in -n:n+1, any[k]"),
    Example(SET, put, "f32[n, m], i32[k] in -n:n, f64[m]"),
    Example(SET, lambda x, i, v: put(x, np.s_[1:, i], v), "f32[n, m], i32[k] in -m:m, float"),
    Example(SET, lambda x, i: put(x, i, x[::-1]), "f32[n], i64[n] in 0:n"),
    Example(SET, lambda x: put(x, x, np.arange(len(x))), "i64[n] in 0:n"),
    Example(SET, lambda x, mask: put(x, mask, 1), "any[..., n], bool[..., n]"),
    Example(SET, lambda x, mask: put(x, mask, [1, 2, 3]), "u8[n, m, 3], bool[n, m]"),
    Example(SET, lambda x, mask, v: put(x, np.s_[:, mask], v), "f32[n, m], bool[m], f32[n, 1]"),
    Example(SET, put, "f32[n, m], bool[n, m], f32[k]", traces=None, largest=3),
    Example(SET, put, "f32[n], bool[n], f32[1, 1]"),
    Example(SET, lambda x, y, mask: put(x, mask, y[mask]), "f32[n, m], f64[n, m], bool[n]"),
    Example(SET, lambda x: put(x, x > 0, 7), "f32[]"),
    Example(SET, shift_negatives, "f32[..., n], float"),
    Example(SET, shift_negatives, "f32[n], f32[k]", traces=None, largest=3),
    Example(SET, root_of_positives, "f64[n, m], f32[n, m]"),
    Example(SET, selection_keeps_old_values, "f32[n]"),
    Example(SET, selection_by_another_mask, "f32[n]"),
    Example(SET, mask_changed_in_between, "f32[n], bool[n]"),
    Example(".flat", lambda x, i: (x.flat[i], x.flat[::2], x.flat[-1], np.sum(x.flat)), "i8[n, m], i64[k] in -n:n"),
    Example(".flat", add_to_diagonal, "f32[n, m]"),
    Example(".flat", lambda x, i, v: put(x.flat, i, v), "f32[n, m], i64[k] in -n*m:n*m, f32[j]"),
    Example(".flat", lambda x: x.flat == 0, "f32[n]", refused="ravel"),
    Example(".set flat", lambda x, v: setattr(x, "flat", v), "f32[n, m], f32[k]"),
    Example(".set real", lambda x, v: setattr(x, "real", v), "inexact[n], f64[n]"),
    Example(".set imag", lambda x, v: setattr(x, "imag", v), "inexact[n], float"),
    Example(".fill", lambda x, v: x.fill(v), "any[..., n], int in -200:200"),
    Example(np.copyto, lambda a, b: np.copyto(a, b), "f32[n, m], any[m]"),
    Example(np.copyto, lambda x, v, mask: np.copyto(x, v, where=mask), "real[n, m], float, bool[m]"),
    Example(np.putmask, lambda a, b, c: np.putmask(a, b, c), "f64[n, m], bool[n, m], f32[k]"),
    Example(np.putmask, lambda x: np.putmask(x, x > 0, 3), "real[n]"),
    Example(np.place, lambda a, b, c: np.place(a, b, c), "f64[n, m], bool[n, m], f64[k]"),
    Example(np.place, lambda x: np.place(x, x > 0, 3), "real[n]"),
    Example(np.put, lambda a, b, c: np.put(a, b, c), "f32[n + 1, m + 1], i64[k] in -n:n, f64[j]"),
    *(
        Example(".put", lambda x, i, mode=mode: x.put(i, 5, mode=mode), "f32[n + 1], i64[k] in -99:99")
        for mode in ("wrap", "clip")
    ),
    Example(np.put_along_axis, lambda x, i, v: np.put_along_axis(x, i, v, 1), "f32[n, m], i64[n, k] in -m:m, float"),
    Example(np.fill_diagonal, lambda a, b: np.fill_diagonal(a, b), "f32[n, m], f64[k]"),
    Example(np.fill_diagonal, lambda a, b: np.fill_diagonal(a, b), "f32[n, n, m], float", largest=3),
    Example(np.fill_diagonal, lambda x: np.fill_diagonal(x, 4, wrap=True), "i8[n, m]"),
    Example(np.fill_diagonal, lambda x: np.fill_diagonal(x, x[::-1, 0]), "f32[n, m + 1]", refused="copy"),
    Example(SET, lambda x, v: put(x, 0, v), "i64[n + 1], u64"),
    Example(SET, selection_changed_in_a_branch, "i32[n] in -9:9"),
    Example(GET, windows, "i16[n], int in 0:9"),
]
