"""Matrix products and other contractions."""

import numpy as np

from . import Example

MATRIX_VECTOR = [np.matvec, np.vecmat]


def product(covers, function, arguments, **options):
    return Example(covers, function, arguments, exact=False, **options)


def einsum(subscripts, arguments, **options):
    return product(np.einsum, lambda *arrays: np.einsum(subscripts, *arrays), arguments, **options)


def multiplied_in_place(a, b):
    a @= b


def diagonal_cleared(a):
    np.einsum("ii->i", a)[...] = 0


EXAMPLES = [
    product([np.matmul, np.linalg.matmul], lambda a, b: np.linalg.matmul(a, b), "any[..., n, k], any2[k, m]"),
    product(np.matmul, lambda a, b: a @ b, "real[p, 1, n, k], real[q, k, m]"),
    product(np.matmul, lambda a, v, w: (a @ v, w @ a, v @ v), "any[..., n, k], any[k], any[n]"),
    product(np.matmul, lambda a, b: a @ b, "f32[n, k + 1], f32[k + 2, m]"),
    product(np.matmul, multiplied_in_place, "real[n, k], real[k, k]"),
    product(
        [np.vecdot, np.linalg.vecdot],
        lambda a, b: (np.vecdot(a, b), np.linalg.vecdot(a, b, axis=0)),
        "any[n, k], any[n, k]",
    ),
    product(
        MATRIX_VECTOR, lambda a, v: [f(*x) for f, x in zip(MATRIX_VECTOR, [(a, v), (v, a)])], "any[p, n, n], any[n]"
    ),
    product([np.dot, ".dot"], lambda a, b: (np.dot(a, b), a.dot(2)), "any[..., k], any2[p, k, m]", largest=17),
    product([np.dot, np.inner], lambda a, b: (np.dot(b, b), np.dot(a, b), np.inner(a, a)), "any[n, k], any2[k]"),
    product(np.vdot, lambda a, b: (np.vdot(a, a), np.vdot(a, b)), "any[n, m], any[m, n]"),
    product([np.outer, np.linalg.outer], lambda a, b: (np.outer(a, b), np.linalg.outer(b, b)), "any[n, 2], any2[m]"),
    product(
        [np.tensordot, np.linalg.tensordot],
        lambda a, b: (np.tensordot(a, b, ([0, 2], [1, 0])), np.linalg.tensordot(a, b, axes=1)),
        "any[n, m, k], any[k, n]",
    ),
    product(np.kron, lambda a, b: np.kron(a, b), "any[n, m], any[..., k]", largest=6),
    product(
        [np.cross, np.linalg.cross],
        lambda a, b: (np.linalg.cross(a, b), np.cross(a.T, b, axisa=0, axisc=0)),
        "number[n, 3], number2[3]",
    ),
    product(
        np.linalg.multi_dot, lambda a, b, v: np.linalg.multi_dot([a, b, b.T, v]), "wide[n, k], wide[k, m], wide[k]"
    ),
    product(
        np.linalg.matrix_power,
        lambda a: [np.linalg.matrix_power(a, p) for p in (0, 1, 3)],
        "any[..., n, n] in -2:2",
        largest=9,
    ),
    einsum("ij,jk", "any[n, k], any2[k, m]"),
    einsum("...ij,...j->...i", "any[..., n, m], any[m]"),
    einsum("ii", "any[n, n]"),
    einsum("iji->ji", "any[n, m, n]"),
    einsum("bA", "any[n, m]"),
    einsum("ij,kl->il", "real[n, m], real[k, 2]", largest=17),
    einsum("ij,ij->j", "real[n, m], real[1, m]"),
    einsum("ij,jk,kl,l->i", "wide[n, m], wide[m, k], wide[k, p], wide[p]", largest=9),
    product(np.einsum, lambda a, b: np.einsum(a, [0, ...], b, [0], [...], optimize=True), "real[n, m], real[n]"),
    product(np.einsum, diagonal_cleared, "any[n, n]"),
]
