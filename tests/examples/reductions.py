"""Reductions, scans, statistics and norms."""

import numpy as np

from . import Example

CUMULATIVE = [np.cumulative_sum, np.cumulative_prod]


def with_nans(x):
    return np.where(x > 1, np.nan, x)


def norms(orders, **keywords):
    return lambda x: [np.linalg.norm(x, order, **keywords) for order in orders]


EXAMPLES = [
    Example(
        [np.sum, ".sum"], lambda x: (np.sum(x), x.sum(-1), x.sum((0, -1), keepdims=True)), "any[k, ..., n]", exact=False
    ),
    Example(np.sum, lambda x, m: np.sum(x, 0, np.float32, initial=2, where=m), "real[k, n], bool[n]", exact=False),
    Example(np.sum, lambda x, out: x.sum(axis=1, out=out), "bits[k, n] in 0:9, ordered[k]"),
    Example(np.sum, lambda x: (np.sum(x), np.sum(x, 0), np.max(x), np.argmin(x), np.mean(x), np.cumsum(x)), "real"),
    Example(np.sum, lambda x: x.sum(axis=2), "f32[n, m]"),
    Example(
        [np.prod, ".prod"], lambda x: (np.prod(x, 0), x.prod(1, initial=2)), "any[n, m] in -2:2", exact=False, largest=9
    ),
    Example(
        [np.max, np.amax, ".max"],
        lambda x: (np.max(x), np.amax(x, 0), x.max(1, keepdims=True)),
        "any[n, m]",
        zero_signs=False,
    ),
    Example(
        [np.min, np.amin, ".min"],
        lambda x: (np.min(x, initial=1), np.amin(x, 0, initial=1, where=x != 0), x[x > 0].min()),
        "real[n, m]",
        zero_signs=False,
    ),
    Example(
        [np.any, np.all, ".any", ".all"],
        lambda x: (np.any(x), np.all(x, 0), x.any(1), x.all(where=x != 1)),
        "any[n, m]",
    ),
    Example([np.argmax, ".argmax"], lambda x: (np.argmax(x), x.argmax(0), x.argmax(-1, keepdims=True)), "any[n, m]"),
    Example([np.argmin, ".argmin"], lambda x: (np.argmin(x, keepdims=True), x.argmin(1)), "real[k, n, m]"),
    Example(np.ptp, lambda x: (np.ptp(x), np.ptp(x, 1)), "ordered[n, m]", zero_signs=False),
    Example(np.count_nonzero, lambda x: (np.count_nonzero(x), np.count_nonzero(x, 0, keepdims=True)), "any[n, m]"),
    Example(
        [np.trace, ".trace", np.linalg.trace],
        lambda x: (np.trace(x), x.trace(1, 2, 0), np.linalg.trace(x)),
        "any[k, n, m]",
        exact=False,
    ),
    Example([np.cumsum, ".cumsum"], lambda x: (np.cumsum(x), x.cumsum(0), x.cumsum(-1, np.complex64)), "any[n, m]"),
    Example([np.cumprod, ".cumprod"], lambda x: (np.cumprod(x), x.cumprod(1)), "real[n, m]"),
    Example(CUMULATIVE, lambda x: [f(x, axis=1, include_initial=True) for f in CUMULATIVE], "real[n, m]"),
    Example([np.nancumsum, np.nancumprod], lambda x: (np.nancumsum(x), np.nancumprod(x, 0)), "real[n, m]"),
    Example(
        [np.nansum, np.nanprod],
        lambda x: (np.nansum(with_nans(x)), np.nanprod(with_nans(x), 1)),
        "any[n, 3]",
        exact=False,
    ),
    Example([np.nanmax, np.nanmin], lambda x: (np.nanmax(x), np.nanmin(x, 1)), "any[n, m]", zero_signs=False),
    Example([np.nanargmax, np.nanargmin], lambda x: (np.nanargmax(x), np.nanargmin(x, 0)), "real[n, m]"),
    Example(
        [np.mean, ".mean"],
        lambda x: (np.mean(x), x.mean(0), x.mean(1, keepdims=True, where=x != 0)),
        "any[n, m]",
        exact=False,
    ),
    Example(
        np.mean, lambda x, out: (np.mean(x, dtype=np.float32), x.mean(0, out=out)), "real[n, m], f64[m]", exact=False
    ),
    Example([np.var, ".var"], lambda x, d: (np.var(x), x.var(0, ddof=d)), "any[n, m], int in 0:3", exact=False),
    Example(
        [np.std, ".std"],
        lambda x: (np.std(x, correction=1), x.std(1, keepdims=True, where=x != 0)),
        "any[n, m]",
        exact=False,
    ),
    Example(
        [np.nanmean, np.nanvar, np.nanstd],
        lambda x: [f(with_nans(x), 1) for f in (np.nanmean, np.nanvar, np.nanstd)],
        "any[n, m]",
        exact=False,
    ),
    Example(np.average, lambda x: np.average(x, 0, returned=True), "any[n + 1, m + 1]", exact=False),
    Example(np.average, lambda x, w: np.average(x, 1, w, True), "any[n, m], real[m] in 0:4", exact=False),
    Example(np.average, lambda x, w: np.average(x, weights=w), "any[n, m], real[n, m] in 0:4", exact=False),
    Example(
        np.cov, lambda x: (np.cov(x), np.cov(x.T, rowvar=False, ddof=0)), "any[n + 2, m + 2] in -99:99", exact=False
    ),
    Example(
        [np.cov, np.corrcoef],
        lambda x, y: (np.cov(x), np.cov(x, y, bias=True), np.corrcoef(x, y)),
        "real[n + 2] in -99:99, real[n + 2] in -99:99",
        exact=False,
    ),
    Example(np.linalg.norm, norms([None, 1, 0, np.inf, 3], axis=1), "any[n, m + 1] in -4:4", exact=False),
    Example(np.linalg.norm, norms([None, "fro", 1, -np.inf], keepdims=True), "any[n + 1, m + 1] in -4:4", exact=False),
    Example(np.linalg.norm, norms([2, "nuc"]), "wide[n + 1, m + 1]", exact=False, largest=9),
    Example(
        [np.linalg.vector_norm, np.linalg.matrix_norm],
        lambda x: (np.linalg.vector_norm(x, axis=(0, 2), ord=1), np.linalg.matrix_norm(x)),
        "any[k, n, m] in -2:2",
        exact=False,
    ),
]
