"""Functions that run for real in a `call` node. A result is combined with others, so that its rule is put to use."""

import numpy as np

from tracedsl.ops.refusals import REASONS

from . import Example

fft, linalg, series = np.fft, np.linalg, np.polynomial


def used(*results):
    """Each result with its traced shape, which is the rule's, and a copy that generated code makes by that shape."""
    return [(x.shape, np.where(True, x, x)) for x in results]


def definite(a):
    return a + 4 * a.shape[-1] * np.eye(a.shape[-1], dtype=a.dtype)


def sort_in_place(x):
    row = x[0]
    x.sort(axis=0)
    x[:, ::2].sort()
    return row, row + row


def partition_in_place(x, k):
    x.partition(k)
    return x[k]


def swap_in_place(x):
    return x.byteswap(inplace=True), x.byteswap()


def into_out(x, out):
    return np.median(x, axis=0, out=out), np.percentile(x, 30, 0, out), out * 2


def fft_into_out(x, out):
    return fft.fft(x, out=out)


def write_to_shared(x):
    np.real_if_close(x, np.inf)[0] = 1


def under_errstate(x):
    with np.errstate(divide="ignore", invalid="ignore"):
        return 1 / x


def raising_errstate(x):
    with np.errstate(divide="raise"):
        return 1 / x


def fitted(x, y):
    p = np.poly1d(np.polyfit(x, y, 2))
    return p(x) - y, (2 * p).deriv()(x), p.coeffs, series.Chebyshev(y)(x)


def visit(x):
    total = np.zeros(x.shape[1:], x.dtype)
    for i, j in np.ndindex(x.shape):
        total[j] += x[i, j] * i
    for (i, j), value in np.ndenumerate(x):
        total[j] -= value * i * j
    return total


def write_to_trimmed(x):
    np.trim_zeros(x)[...] += 1


@np.vectorize
def ramp(x, slope=2.0):
    return slope * x if x > 0 else 0.0


def step(x):
    return x if x > 0 else 0


SQUARE = "wide[..., n, n] in -1:1"
ONE_AXIS = (fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft)
MANY_AXES = (fft.fft2, fft.ifft2, fft.rfft2, fft.irfft2, fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn)
FITS = (np.polyfit, series.polynomial.polyfit, series.chebyshev.chebfit, series.legendre.legfit)
VALUES = (series.polynomial.polyval, series.chebyshev.chebval, series.legendre.legval)
EMATH = [getattr(np.emath, name) for name in ("sqrt", "log", "log2", "log10", "arccos", "arcsin", "arctanh")]
QUANTILES = (np.percentile, np.quantile, np.nanpercentile, np.nanquantile)
TEXTS = (np.array2string, np.array_repr, np.array_str)
SETS = (np.union1d, np.setdiff1d, np.setxor1d, np.intersect1d)
# Which of two equal elements comes first depends on the layout, and NumPy's sorts do not keep the sign of a zero.
TIES = {"zero_signs": False}

EXAMPLES = [
    Example(np.sort, lambda x: used(np.sort(x), np.sort(x, None), np.sort(x, 0, "stable")), "any[..., n]", **TIES),
    Example(np.sort, lambda x: np.sort(x[x > 0])[::-1] + x[x > 0], "integer[n]"),
    Example(np.argsort, lambda x: used(np.take_along_axis(x, np.argsort(x, 0), 0)), "bits[..., n]"),
    Example(np.argsort, lambda x: used(np.argsort(x, stable=True), np.argsort(x, None, "stable")), "any[...]"),
    Example([".argsort", np.ndarray.argsort], lambda x: x[x.argsort(kind="stable")] + x, "real[n]"),
    Example(".sort", sort_in_place, "ordered[n + 1, m]", **TIES),
    Example(".partition", partition_in_place, "i64[n], int in -n:n", traces=2),
    Example(np.partition, lambda x, k: np.partition(x, k)[..., k], "real[m, n], int in 0:n", **TIES),
    Example(np.argpartition, lambda x: x[np.argpartition(x, len(x) // 2)[len(x) // 2]], "integer[n]"),
    Example([".argpartition", np.ndarray.argpartition], lambda x: used(x.argpartition(0, axis=None)), "i64[n, m]"),
    Example([".byteswap", np.ndarray.byteswap], swap_in_place, "integer[..., n]"),
    Example(np.sort_complex, lambda x: used(np.sort_complex(x)), "number[..., n]", **TIES),
    Example(np.lexsort, lambda x: used(np.lexsort(x), np.lexsort((x[0], x[1]))), "real[k + 2, ..., n]"),
    Example(np.isin, lambda x, y: x * np.isin(x, y) * np.isin(x, [1, 2], invert=True), "real[..., n], real2[m]"),
    *(Example(f, lambda x, y, f=f: used(f(x, y)), "integer[n, k], integer[m]") for f in SETS),
    Example(np.intersect1d, lambda x, y: used(*np.intersect1d(x, y, return_indices=True)), "i8[n], i8[m]"),
    Example(np.unique, lambda x: used(np.unique(x), *np.unique(x, True, True, True)), "any[...]", **TIES),
    Example(np.unique, lambda x: used(*np.unique(x, axis=1, return_inverse=True, return_counts=True)), "bits[n, m]"),
    Example(np.unique_values, lambda x: np.sort(np.unique_values(x)), "integer[...]"),
    Example(np.unique_counts, lambda x: np.unique_counts(x).values * np.unique_counts(x).counts, "integer[n, m]"),
    Example([np.unique_inverse, np.unique_all], lambda x: used(*np.unique_inverse(x), *np.unique_all(x)), "bits[...]"),
    *(
        Example(f, lambda x, f=f: used(f(x), f(x, -1), f(x, (0, 1), keepdims=True)), "real[n, m, ...]", **TIES)
        for f in (np.median, np.nanmedian)
    ),
    # The rank or the dtype of a result changes where there are no elements, or a NaN.
    *(
        Example(
            f, lambda x, q, f=f: used(f(x, q), f(x, q, axis=0)), "floating[n, m], f64[...] in 0:1", traces=None, **TIES
        )
        for f in QUANTILES
    ),
    Example(
        np.percentile, lambda x, q: np.percentile(x, [q, 100 - q], method="lower"), "ordered[n], float in 0:101", **TIES
    ),
    Example(np.nanquantile, lambda x, q: np.nanquantile(x, q, 1) - x[:, 0], "f64[n + 1, m + 1], f64[k] in 0:1", **TIES),
    Example(np.median, into_out, "f64[n, m] in -9:9, floating[m]", **TIES),
    Example(np.median, lambda x: np.median(x + x, overwrite_input=True), "integer[n]"),
    Example(np.histogram2d, lambda x, k: used(*np.histogram2d(x[0], x[1], k)), "f64[2, n] in -3:3, int in -1:9"),
    Example(
        np.histogram2d,
        lambda x, e: used(*np.histogram2d(x, x, (3, e))),
        "f32[n] in 0:1, f64[m] in 0:1 sorted",
        traces=2,
    ),
    Example(
        np.histogramdd, lambda x: (np.histogramdd(x, [2, 3]), np.histogramdd((x[:, 0], x[:, 1]))), "f64[n, 2] in 0:9"
    ),
    # Where `irfft` and `unpackbits` pad an empty axis, NumPy reads memory that it never set.
    *(
        Example(f, lambda x, k, f=f: used(f(x), f(x, k, 0, "ortho")), "number[n + 1, ..., m], int in -1:20")
        for f in ONE_AXIS
    ),
    *(
        Example(f, lambda x, k, f=f: used(f(x), f(x, (k, 4), (1, 0))), "real[n + 1, ..., m], int in -1:9", traces=2)
        for f in MANY_AXES
    ),
    Example(fft.fft, fft_into_out, "f64[n] in -9:9, cfloat[n]"),
    Example([fft.fftfreq, fft.rfftfreq], lambda n, d: (fft.fftfreq(n, d), fft.rfftfreq(n)), "int in -1:70, float"),
    Example([fft.fftshift, fft.ifftshift], lambda x: (fft.fftshift(x), fft.ifftshift(x, -1)), "any[..., n]"),
    *(
        Example(f, lambda a, f=f: used(f(definite(a))), SQUARE, largest=9)
        for f in (linalg.inv, linalg.cholesky, linalg.det, linalg.cond, linalg.matrix_rank, linalg.eigvalsh)
    ),
    *(Example(f, lambda a, f=f: used(*f(a)), SQUARE, largest=9) for f in (linalg.slogdet, linalg.eigh)),
    Example(linalg.inv, lambda a: linalg.inv(a), "any[n, m] in -1:2", largest=3),
    Example(
        [linalg.eig, linalg.eigvals], lambda a: used(*linalg.eig(a), linalg.eigvals(a)), SQUARE, largest=5, traces=None
    ),
    Example(linalg.matrix_power, lambda a: used(linalg.matrix_power(definite(a), -2)), SQUARE, largest=9, exact=False),
    Example(linalg.solve, lambda a, b: used(linalg.solve(definite(a), b)), f"{SQUARE}, real[n]", largest=9),
    Example(linalg.solve, lambda a, b: used(linalg.solve(a, b)), "wide[n, n] in -1:1, wide2[..., n, k]", largest=9),
    Example(linalg.lstsq, lambda a, b: used(*linalg.lstsq(a, b)), "wide[n, m] in -1:1, f64[n] in -1:1", largest=9),
    Example(linalg.lstsq, lambda a, b: used(*linalg.lstsq(a, b)), "f32[n, m] in -1:1, f32[n, k] in -1:1", largest=9),
    Example(linalg.pinv, lambda a: used(linalg.pinv(a)), "wide[..., n, m] in -1:1", largest=9, exact=False),
    Example(
        [linalg.svd, linalg.svdvals],
        lambda a: used(*linalg.svd(a), *linalg.svd(a, False), linalg.svd(a, compute_uv=False), linalg.svdvals(a)),
        "wide[..., n, m] in -1:1",
        largest=9,
        traces=2,
    ),
    Example(
        linalg.qr,
        lambda a: used(*linalg.qr(a), *linalg.qr(a, "complete"), linalg.qr(a, "r"), *linalg.qr(a, mode="raw")),
        "wide[..., n, m] in -1:1",
        largest=9,
        traces=2,
    ),
    Example(linalg.tensorinv, lambda a: used(linalg.tensorinv(a, 1)), "f64[n * m, n, m] in -1:1", largest=3, traces=2),
    Example(
        linalg.tensorsolve,
        lambda a, b: used(linalg.tensorsolve(a, b)),
        "f64[n, m, n * m] in -1:1, f64[n, m]",
        largest=3,
    ),
    Example(
        [linalg.norm, linalg.matrix_norm],
        lambda a: used(linalg.norm(a, 2, (0, 1)), linalg.matrix_norm(a, ord="nuc", keepdims=True)),
        "wide[..., n + 1, m + 1] in -1:1",
        largest=9,
    ),
    *(
        Example(f, lambda x, y, k, f=f: used(f(x, y, k)), "f64[n] in 1:2, f64[n, m] in 0:1, int in -1:3", largest=9)
        for f in FITS
    ),
    Example(np.polyfit, lambda x, y: used(*np.polyfit(x, y, 1, cov=True)), "f64[n] in 1:2, f64[n] in 0:1"),
    *(
        Example(f, lambda x, c, f=f: used(f(x, c)), "floating[...] in -1:1, f64[k, m] in -1:1", largest=9, exact=False)
        for f in VALUES
    ),
    Example(np.polyder, lambda p: used(np.polyder(p), np.polyder(p, 2)), "ordered[n + 1]"),
    *(Example(f, lambda x, f=f: used(f(x)), "f64[...] in -2:2", traces=None) for f in EMATH),
    Example(np.i0, lambda x: used(np.i0(x)), "floating[...] in -9:9"),
    Example(np.kaiser, lambda x, beta: x * np.kaiser(len(x), beta), "f64[n], float in 0:9"),
    Example([], lambda p: (np.roots(p), np.polymul(p, p), np.polyint(p)), "f64[n + 1] in 1:2", largest=6, traces=None),
    Example([], lambda x: np.poly1d([1, 2, 3]).deriv()(x) + series.Polynomial([1, 2])(x), "floating[...]"),
    Example([], lambda x: x[range(len(x)), range(0, 2 * len(x), 2)], "f32[n, 2 * n]"),
    Example([], fitted, "f64[n + 9] in 0:1, f64[n + 9] in 0:1", largest=9),
    Example(np.packbits, lambda x: used(np.packbits(x, axis=-1), np.packbits(x)), "bits[..., n]"),
    Example(np.unpackbits, lambda x: used(np.unpackbits(x, 0), np.unpackbits(x, -1, 3)), "u8[..., n + 1]"),
    Example(".tobytes", lambda x: x.T.tobytes(), "integer[...]"),
    Example(np.frombuffer, lambda x: x + np.frombuffer(b"ACGT", np.uint8), "ordered[4]"),
    Example(np.frombuffer, lambda x: np.frombuffer(x), "f64[n]", refused="outside"),
    Example([], write_to_shared, "c128[n]", refused="shares memory"),
    Example([], lambda x: np.ma.masked_invalid(x), "f64[n]", refused="boolean mask"),
    Example(
        np.histogram, lambda x, k: used(*np.histogram(x, k), *np.histogram(x, "sqrt")), "f64[n] in 0:9, int in 1:9"
    ),
    Example(np.histogram_bin_edges, lambda x, k: used(np.histogram_bin_edges(x, k)), "ordered[n] in 0:9, int in 0:9"),
    Example([np.ndindex, np.ndenumerate], visit, "i64[n, m]"),
    Example(np.fromiter, lambda x, k: np.fromiter(range(len(x)), x.dtype, k) + 1, "ordered[n], int in 0:9"),
    Example(np.fromiter, lambda x: np.fromiter((x[k] * k for k in range(3)), float), "real[3]"),
    Example(np.apply_along_axis, lambda x: np.apply_along_axis(lambda r: r[::2] - r[0], 1, x), "ordered[n, m, ...]"),
    Example(np.apply_along_axis, lambda x: np.apply_along_axis(np.median, 0, x), "f64[n, m] in 1:9", largest=9),
    Example(np.apply_along_axis, lambda x: np.apply_along_axis(np.outer, 0, x, x[:, 0]), "i32[n, m]", largest=9),
    Example(np.apply_over_axes, lambda x: np.apply_over_axes(np.sum, x, [0, -1]), "integer[n, m, ...]"),
    Example(np.vectorize.__call__, lambda x, y: (ramp(x), ramp(x, slope=y)), "f64[..., n], f64[n]"),
    Example(np.vectorize, lambda x: np.vectorize(step, otypes=[np.float32])(x), "floating[...]"),
    Example(np.vectorize, lambda x: np.vectorize(lambda k: divmod(k, 3))(x), "signed[n, m] in -99:99"),
    Example(np.vectorize, lambda x: np.vectorize(step)(x), "f64[n]", refused="otypes"),
    Example(np.asarray_chkfinite, lambda x: np.asarray_chkfinite(x), "any[...]"),
    Example(np.real_if_close, lambda x: np.real_if_close(x), "real[...]"),
    Example(np.real_if_close, lambda x: np.real_if_close(x + x) + 1, "cfloat[n] in -1:2", traces=None),
    Example(np.require, lambda x: (np.require(x), np.require(x, float, "C")), "real[n]", traces=2),
    Example(
        np.trim_zeros, lambda x: (np.trim_zeros(x), np.trim_zeros(x, "f"), np.trim_zeros(x, "b")), "real[n] in 0:2"
    ),
    Example(np.trim_zeros, write_to_trimmed, "integer[n, m] in 0:2", largest=3),
    Example(TEXTS, lambda x: [text(x) for text in TEXTS], "any[n]"),
    Example(np.errstate, under_errstate, "floating[n]"),
    Example(np.errstate, raising_errstate, "f64[n]", refused="np.isfinite"),
    *(Example(f, lambda x, f=f: f(x), "f64[n]", refused=f"`{f.__name__}` cannot be compiled") for f in REASONS),
]
