"""Rearranging, joining, splitting, padding and repeating."""

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from . import Example


def write_first(make):
    def function(x):
        make(x)[:1] = -1

    return function


def two_of_four(data, other):
    parts = np.split(data, 4, axis=2)
    return parts[0] * other, parts[1] * other


EXAMPLES = [
    Example([np.transpose, ".transpose", ".T"], lambda x: (np.transpose(x), x.transpose(), x.T), "f32[...]"),
    Example(".transpose", lambda x: (x.transpose(1, -1, 0), x.transpose((2, 0, 1))), "f32[n, m, 2]"),
    Example(".transpose", lambda x: x.transpose(0, 0), "f32[..., n]"),
    Example([np.swapaxes, ".swapaxes"], lambda x: (np.swapaxes(x, 0, -1), x.swapaxes(1, 0)), "f32[..., n]"),
    Example(
        [".mT", np.matrix_transpose, np.linalg.matrix_transpose],
        lambda x: (x.mT, np.matrix_transpose(x), np.linalg.matrix_transpose(x)),
        "f32[..., n]",
    ),
    Example(
        [np.moveaxis, np.rollaxis],
        lambda x: (np.moveaxis(x, (0, 1), (-1, 0)), np.rollaxis(x, 2), np.rollaxis(x, 0, 3), np.rollaxis(x, 0, -1)),
        "f32[n, m, 2]",
    ),
    Example([np.reshape, ".reshape"], lambda x: (np.reshape(x, -1) + 1, x.reshape(x.shape[::-1]) + 1), "i16[...]"),
    Example(".reshape", lambda x: (x.reshape(-1, 2, 2) + 1, x.reshape(2, -1, order="F") + 1), "i16[n, 4]"),
    Example(".reshape", lambda x: x.reshape(len(x), -1, 2) + 1, "i16[n, m]"),
    Example(".reshape", lambda x, k: x.reshape(k, -1) + 1, "i16[n], int in -2:5", traces=2),
    Example(".reshape", lambda x, k: x.reshape(k) + 1, "i16[12], i64[2] in -1:7"),
    Example(".reshape", lambda x: x[x > 0].reshape(-1, 2), "i16[n]"),
    Example(".reshape", lambda x: x.reshape(-1), "i16[n, m]", traces=None),
    Example(".reshape", lambda x: (x.reshape(()), x.reshape(1, 1)), "f32"),
    Example(".reshape", write_first(lambda x: x.reshape(-1)), "f32[n, m]", traces=None),
    Example([np.ravel, ".ravel", ".flatten"], lambda x: (np.ravel(x) + 1, x.ravel("F") + 1, x.flatten()), "i16[...]"),
    Example(".ravel", write_first(np.ravel), "f32[..., n]", traces=None),
    Example(".flatten", lambda x: x.flatten("A"), "f32[n, m]", traces=None),
    Example([np.squeeze, ".squeeze"], lambda x: (np.squeeze(x), x.squeeze(1)), "f32[n, m, 1]", traces=4, largest=2),
    Example(np.expand_dims, lambda x: (np.expand_dims(x, -1), np.expand_dims(x, (0, 2))), "f32[...]"),
    *(
        Example(f, lambda x, k, f=f: (f(x), f(x, k)), "f32[...], int")
        for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)
    ),
    Example(np.broadcast_to, lambda x, k: np.broadcast_to(x, (k, len(x), 3)), "f32[n, 1], int in -1:5"),
    Example(np.broadcast_arrays, lambda x, y: [a + 0 for a in np.broadcast_arrays(x, y, 2)], "f32[n, 1], i8[m]"),
    Example(
        [np.flip, np.flipud, np.fliplr],
        lambda x: (np.flip(x), np.flip(x, -1), np.flipud(x), np.fliplr(x)),
        "f32[..., n]",
    ),
    Example(np.rot90, lambda x: [np.rot90(x, k, (-1, 0)) for k in range(-1, 4)], "f32[..., n, m]"),
    Example(
        sliding_window_view, lambda x, k: sliding_window_view(x, k, -1)[..., ::2, :] + 1, "i8[..., n], int in -1:5"
    ),
    Example(sliding_window_view, lambda x: sliding_window_view(x, (2, 3)), "f32[n, m]"),
    Example(
        as_strided, lambda x: as_strided(y := x.copy(), (len(y) // 2, 2), (2 * y.strides[0], y.itemsize)) * 1, "real[n]"
    ),
    Example(as_strided, lambda x: as_strided(x.copy(), (len(x) - 2, 3), (4, 4), writeable=False), "f32[n + 2]"),
    Example(as_strided, lambda x: as_strided(x.copy(), (len(x) + 1,), (4,)), "f32[n]", refused="outside its array"),
    Example(".set shape", lambda x: (setattr(y := x.copy(), "shape", (-1, 1)), y)[1], "any[n + 1]"),
    Example(
        np.concatenate, lambda x, y: (np.concatenate([x, y], -1), np.concatenate((x, y), None)), "any[n, a], any2[n, b]"
    ),
    Example(np.concatenate, lambda x, y: np.concatenate([x, y], dtype="i4"), "real[a, n], i8[b, m]", largest=2),
    Example(np.concatenate, lambda x: np.concatenate([[1.5], x[x > 0], x]), "f32[n]"),
    *(
        Example(f, lambda x, y, f=f: f([x, y, x]), "f32[...], i8[...]")
        for f in (np.stack, np.hstack, np.vstack, np.dstack, np.column_stack)
    ),
    Example(np.stack, lambda x: (np.stack([x, x], -1), np.stack(x, 1)), "f32[3, n]"),
    Example(
        np.block,
        lambda x, y: (np.block([[x, y], [y.T, 1]]), np.block([x[:1, :1], 2]), np.block(x)),
        "f32[n + 1, n + 1], i8[n + 1, 1]",
    ),
    Example(np.append, lambda x, y: (np.append(x, 1), np.append(x, y), np.append(x, y, 0)), "f32[n, m], real[k, m]"),
    Example(np.split, two_of_four, "f32[a, b, 4 * n], f32[a, b, n]"),
    Example(np.split, lambda x, k: (np.split(x, [1, k, -1]), np.split(x, 3, -1)), "f32[n, m], int in -9:9"),
    Example(np.array_split, lambda x: np.array_split(x, 3), "f32[n]"),
    *(Example(f, lambda x, f=f: f(x, 2), "f32[..., 2]") for f in (np.hsplit, np.vsplit, np.dsplit)),
    Example(np.unstack, lambda x: np.unstack(x, axis=1), "f32[n, 3]"),
    Example(
        np.insert,
        lambda x, k: (np.insert(x, k, 7), np.insert(x, k, x[:, 0], 1), np.insert(x, [0, 0], 1, 0)),
        "f32[n, m + 1], int in -m-2:m+3",
    ),
    Example(
        np.delete,
        lambda x, k: (np.delete(x, k), np.delete(x, k, 1), np.delete(x, np.s_[::2], 0)),
        "f32[n, m], int in -m-1:m+1",
    ),
    Example(
        np.delete, lambda x, i: (np.delete(x, i), np.delete(x, x > 0), np.delete(x, [])), "f32[n], i64[k] in -n:n+1"
    ),
    Example(np.pad, lambda x, k: (np.pad(x, 1), np.pad(x, (k, 2), constant_values=3)), "any[..., n], int in -1:5"),
    Example(
        np.pad, lambda x, v: np.pad(x, ((1, 0), (2, 3)), constant_values=((1, v), (-3, 4))), "real[n, m], int in -9:9"
    ),
    *(
        Example(
            np.pad,
            lambda x, a, b, mode=mode: (np.pad(x, 1, mode), np.pad(x, (a, b), mode)),
            "f32[n, m], int in 0:12, int in 0:12",
        )
        for mode in ("edge", "wrap", "reflect", "symmetric")
    ),
    Example(np.pad, lambda x: np.pad(x, 2, "maximum"), "i8[n + 1]"),
    Example(
        np.roll,
        lambda x, k: (np.roll(x, k), np.roll(x, 1, 0), np.roll(x, -1, -1), np.roll(x, (k, 2), (0, -1))),
        "f32[..., n], int in -99:99",
    ),
    Example(
        [np.fft.fftshift, np.fft.ifftshift], lambda x: (np.fft.fftshift(x), np.fft.ifftshift(x, -1)), "any[..., n]"
    ),
    Example(np.tile, lambda x, k: (np.tile(x, k), np.tile(x, (2, 1, k))), "f32[..., n], int in -1:4"),
    Example([np.repeat, ".repeat"], lambda x, k: (np.repeat(x, k), x.repeat(2, 0)), "f32[..., n], int in -1:4"),
    Example(np.repeat, lambda x, counts: np.repeat(x, counts, 1), "any[m, n], integer[n] in 0:4"),
    Example(np.repeat, lambda a, b: np.repeat(a, b), "f32[n], i64[k] in -1:4", traces=None, largest=3),
    Example(np.resize, lambda x, k: np.resize(x, (k, 3)), "f32[..., n], int in -1:9", traces=2),
]
