"""New arrays, conversions, ranges and attributes."""

import copy
import operator

import numpy as np

from . import Example

SCALAR_TYPES = [np.dtype(code).type for code in "?bhilqBHILQefdFD"]


def write_through(make):
    def function(x):
        other = make(x)
        other[...] = 1
        return other is x

    return function


def cleared(array):
    array[...] = 0
    return array


EXAMPLES = [
    Example([".shape", ".size", np.shape, np.size], lambda x: (x.shape, x.size, np.shape(x), np.size(x)), "f32[...]"),
    Example([np.ndim, np.size], lambda x, k: (np.ndim(x), np.ndim(k), np.size(x, -1)), "f32[n, m], int"),
    Example([".itemsize", ".nbytes", ".device"], lambda x: (x.itemsize, x.nbytes, x.device == "cpu"), "any[n, m]"),
    Example(".strides", lambda x: (x.strides, x.T.strides), "f32[n + 2, m + 2]", traces=None),
    Example(".flags", lambda x: (x.flags.c_contiguous, x.flags["F"], x[::2].flags["C"]), "f32[n, m]", traces=None),
    Example(".flags", lambda x: x.flags.owndata, "f32[n]", refused="flags.owndata"),
    Example(".item", lambda x: (x.item(0), x.item(0, -1), x.item((0, 0)), x[:1, :1].item()), "f32[n, m]"),
    Example(".item", lambda x: x.item(), "i32[n]", largest=2),
    Example(".tolist", lambda x: x.tolist(), "f32[2, 3]"),
    Example(".__bool__", lambda x: list(filter(operator.truth, x.shape + np.arange(2))), "f32[1, 2]"),
    Example(".__index__", lambda x: [1, 2, 3][np.array(x.shape)[0]], "f32[n]", traces=None, largest=2),
    Example([".__int__", ".__float__", ".__complex__"], lambda x: (int(x), float(x), complex(x)), "f32 in -9:9"),
    Example(".__contains__", lambda x, v: v in x, "i8[n, m] in 0:9, int in 0:9"),
    Example(".__deepcopy__", lambda x: (copy.deepcopy(x), copy.copy(x)), "f32[n]"),
    Example(".__array_namespace__", lambda x: x.__array_namespace__().zeros(x.shape), "f32[n]"),
    Example(np.broadcast_shapes, lambda x, y: np.broadcast_shapes(x.shape, y.shape, 1), "f32[n, 1], f32[m]"),
    Example(
        [np.isscalar, np.iscomplexobj, np.isrealobj, np.iterable],
        lambda x, k: [f(v) for f in (np.isscalar, np.iscomplexobj, np.isrealobj, np.iterable) for v in (x, x[0], k)],
        "any[n + 1], complex",
    ),
    Example(
        [np.result_type, np.can_cast],
        lambda x, k: (np.ones(1, np.result_type(x, k)), np.can_cast(x, "f4")),
        "any[n], float",
    ),
    Example([np.finfo, np.common_type], lambda x: np.common_type(x)(np.finfo(x[0]).eps), "floating[n + 1]"),
    Example(np.iinfo, lambda x: np.iinfo(x[0]).min, "integer[n + 1]"),
    Example(np.array, lambda x: (np.array(x), np.array(x, "f8", ndmin=3), np.array([x, x], order="F")), "real[n]"),
    Example(
        np.array, lambda x, a, k: (np.array([[a, 1], [k, x[0]]]), np.array(k, "i1")), "f32[1], float, int in -200:200"
    ),
    Example(np.array, lambda x: np.array(x, "f8", copy=False), "floating[n]"),
    *(
        Example(f, write_through(f), "f32[n, m]", traces=None)
        for f in (np.asarray, np.asanyarray, np.array, np.copy, np.ascontiguousarray, np.asfortranarray)
    ),
    Example([np.asarray, np.ascontiguousarray], lambda x: (np.asarray(x), np.ascontiguousarray(x)), "any"),
    Example(".copy", lambda x: (x.copy(), x.copy("F"), x.sum().copy()), "i8[n, m]"),
    Example(".astype", lambda x, y: x.astype(y.dtype), "any[n] in 0:100, any2[1]"),
    Example([".astype", np.astype], lambda x: (x.astype("f4", copy=False), np.astype(x, float)), "floating[n]"),
    Example(".astype", lambda x: x.astype("i4", casting="same_kind"), "real[n]"),
    Example(".astype", lambda x: x.astype(str), "f32[n]", refused="dtype"),
    Example(
        ".view",
        lambda x: (x.view("i4") >> 1, x.view("u4").view("i4") + 0, x.view(), x[0].view("u4")),
        "f32[n + 1] in -9:9",
    ),
    Example(".view", lambda x: (x > 0).view("u1") + 0, "f32[n]"),
    Example(".view", lambda x: (x + 1).view("u1") + 0, "i32[n]"),
    Example(".view", write_through(lambda x: x.view("i4")), "f32[n]"),
    Example(SCALAR_TYPES, lambda x, k: [(kind(x), kind(k)) for kind in SCALAR_TYPES], "f64[n] in 0:99, int in 0:99"),
    Example(np.uint8, lambda k: np.uint8(k), "int in -9:300"),
    Example(np.uint32, lambda x: x // np.uint32(x.shape[0]), "u32[n]"),
    Example([np.zeros, np.ones], lambda n: (np.zeros(n), np.ones((n, 2), "i1", "F"), np.zeros(())), "int in -1:9"),
    Example(np.zeros, lambda k: np.zeros(k), "i64[2] in -1:9"),
    Example(np.zeros, lambda k: np.zeros(k), "float"),
    Example([np.empty, np.empty_like], lambda x: (cleared(np.empty(x.shape)), cleared(np.empty_like(x))), "any[n, m]"),
    Example([np.zeros_like, np.ones_like], lambda x: (np.zeros_like(x), np.ones_like(x, bool, shape=3)), "any[...]"),
    Example(np.full, lambda x, v: (np.full(x.shape, v), np.full((2, len(x)), x, "f4")), "real[n], float"),
    Example(np.full_like, lambda x, v: (np.full_like(x, 2.5), np.full_like(x, v)), "any[n], int in -200:200"),
    Example(np.arange, lambda a: np.arange(a, dtype=np.float32), "f32[] in -5:40"),
    Example(np.arange, lambda a: np.arange(a), "ordered in 0:40"),
    Example(np.arange, lambda a, b, s: np.arange(a, b, s), "int in -40:40, int in -40:40, int in -4:5", traces=2),
    Example(np.arange, lambda k: np.arange(k[0], k[1], k[2]), "signed[3] in -40:40"),
    Example(np.arange, lambda k: np.arange(k[0] + 2**60, k[1] + 2**60), "i64[2] in -9:9"),
    Example(np.arange, lambda a, b, s: np.arange(a, b, s), "float in -9:9, floating in -9:9, floating in 1:3"),
    Example(np.arange, lambda x, a: np.arange(a, 9, 0.3, dtype=x.dtype), "ordered[1], float in 0:12"),
    Example(np.arange, lambda a, b: np.arange(a, b, dtype="u1"), "int in 250:260, int in 250:300"),
    Example(
        np.arange, lambda: (np.arange(3), np.arange(1, 0, -0.1), np.arange(0, 1, np.inf), np.arange(2, dtype="c8"))
    ),
    Example(np.arange, lambda a: np.arange(a * np.inf), "float"),
    Example(np.linspace, lambda a, b, c: np.linspace(a, b, c), "float in -9:9, float in -9:9, int in -1:40"),
    Example(np.linspace, lambda a, b, n: np.linspace(a, b, n, False, axis=-1), "floating[k], floating[k], int in 0:9"),
    Example(
        np.linspace, lambda a, n: np.linspace(a, 9, n, retstep=True, dtype=int), "int in -9:9, int in 0:9", traces=2
    ),
    Example(np.logspace, lambda a, n: np.logspace(a, 2, n, base=2), "float in -3:3, int in 0:40", exact=False),
    Example(
        np.geomspace, lambda a, b, c: np.geomspace(a, b, c), "float in 1:9, float in 1:9, int in 0:40", exact=False
    ),
    Example(
        [np.fft.fftfreq, np.fft.rfftfreq], lambda n, d: (np.fft.fftfreq(n, d), np.fft.rfftfreq(n)), "int in 0:40, float"
    ),
    Example(np.indices, lambda x: (np.indices(x.shape), np.indices(x.shape, "f4", True)), "f32[..., n]"),
    Example(np.fromfunction, lambda x: np.fromfunction(lambda i, j: i * 10 + j, x.shape), "f32[n, m]"),
    Example(
        np.meshgrid, lambda x, y: (np.meshgrid(x, y), np.meshgrid(x, y, x, indexing="ij", sparse=True)), "f32[n], i8[m]"
    ),
    Example(np.ix_, lambda x, i, mask: x[np.ix_(i, mask)], "f32[n, m], i64[k] in 0:n, bool[m]"),
    *(
        Example(
            grid,
            lambda n, a, grid=grid: (grid[:n, 1:7:2], grid[a : 1 : n * 1j, :2:0.3], grid[a:n], grid[0:a:5j]),
            "int in 0:9, float in -3:3",
        )
        for grid in (np.mgrid, np.ogrid)
    ),
    Example(
        np.r_, lambda x, k: (np.r_[0, x, k], np.r_[1:k, x], np.r_[0:1:4j, x], np.r_["0,2", x, x]), "real[n], int in 0:9"
    ),
    Example(np.c_, lambda x, y: (np.c_[x, y], np.c_[y, y]), "f32[n, m], real[n]"),
    Example(
        [np.eye, np.identity],
        lambda n, k: (np.eye(n), np.eye(n, 4, k, bool), np.identity(n, "c8")),
        "int in -1:9, int in -9:9",
    ),
    Example(np.tri, lambda n, k: (np.tri(n), np.tri(3, n, k, int)), "int in -1:9, int in -9:9"),
    Example([np.tril, np.triu], lambda x, k: (np.tril(x), np.triu(x, k)), "any[..., n], int in -9:9"),
    Example(
        [np.tril_indices, np.triu_indices],
        lambda n, k: (np.tril_indices(n), np.triu_indices(n, k, 4)),
        "int in 0:9, int in -4:4",
    ),
    Example(
        [np.tril_indices_from, np.triu_indices_from],
        lambda x: (np.tril_indices_from(x, -1), np.triu_indices_from(x)),
        "f32[n, m]",
    ),
    Example(
        [np.diag_indices, np.diag_indices_from],
        lambda x: (x[np.diag_indices(len(x))], x[np.diag_indices_from(x)]),
        "f32[n, n]",
    ),
    Example(
        [np.diagonal, ".diagonal", np.linalg.diagonal],
        lambda x, k: (np.diagonal(x, k), x.diagonal(1, -1, 0), np.linalg.diagonal(x)),
        "f32[..., n, m], int in -9:9",
    ),
    Example(
        [np.diag, np.diagflat], lambda x, k: (np.diag(x, k), np.diag(x[0], k), np.diagflat(x)), "any[2, n], int in -4:4"
    ),
    Example(np.vander, lambda x, n: (np.vander(x), np.vander(x, n, True)), "real[m], int in -1:6", largest=9),
    Example(np.array, lambda x: np.array([x[0], 1], "i1"), "i64[1] in -200:200"),
    Example(np.arange, lambda a: (np.arange(start=1, stop=a), np.arange(stop=a), np.arange(a, step=2)), "int in 0:9"),
    Example(np.arange, lambda a: np.arange(start=a), "int in 0:9"),
    Example(np.arange, lambda a: np.arange(0, 2**60 + a, 2**59), "int in 0:9"),
    Example(np.zeros, lambda n: np.zeros((True, n)), "int in 0:9"),
    Example(np.mgrid, lambda n, k: np.mgrid[k:n, :3, 9:0:-2], "int in 0:9, int in -4:1"),
]
