"""Compiled functions with the libraries that call them, feed them, and are called in them."""

import itertools

import einops
import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.optimize
import scipy.special
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import tracedsl as td


def numbers(*shape):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(float)


@td.jit
def centred(x):
    return x - x.max(axis=-1, keepdims=True)


@pytest.mark.parametrize("chunks", [None, {"station": (1, 3, 2)}])
def test_xarray_applies_it_along_a_named_dimension(chunks):
    data = xr.DataArray(numbers(4, 6), dims=("time", "station"))
    options = {"input_core_dims": [["time"]], "output_core_dims": [["time"]], "dask": "parallelized"}
    result = xr.apply_ufunc(centred, data.chunk(chunks) if chunks else data, output_dtypes=[float], **options)
    xr.testing.assert_equal(result.compute(), (data - data.max("time")).T)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "Nelder-Mead"])
def test_minimize_takes_a_compiled_objective(method):
    objective = td.jit(lambda x, a: np.sum(a * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))
    result = scipy.optimize.minimize(objective, np.zeros(3), args=(10.0,), method=method)
    assert_allclose(result.x, 1, atol=1e-3)
    assert objective.cache_info().traces == 1


def test_curve_fit_counts_the_parameters():
    line = td.jit(lambda x, slope, offset: slope * x + offset)
    assert_allclose(scipy.optimize.curve_fit(line, np.arange(9.0), 3 * np.arange(9.0) + 2)[0], [3, 2])


@pytest.mark.parametrize("method", ["RK45", "Radau", "LSODA"])
def test_solve_ivp_takes_the_same_steps(method):
    @td.jit
    def predators(t, state, rate):
        prey, hunters = state
        return [rate * prey - prey * hunters, prey * hunters - hunters]

    ours, theirs = (
        scipy.integrate.solve_ivp(f, (0, 5), [2.0, 1.0], method, args=(1.5,))
        for f in (predators, predators.__wrapped__)
    )
    assert_array_equal(ours.y, theirs.y, strict=True)


def test_a_data_frames_values_are_read_in_place():
    values = pd.DataFrame(dict(zip("abc", numbers(3, 50)))).to_numpy()
    values.flags.writeable = False  # As pandas does itself from version 3.
    assert values.flags.f_contiguous
    assert_array_equal(centred(values), centred.__wrapped__(values))
    assert np.shares_memory(td.jit(lambda x: x[1:])(values), values)
    with pytest.raises(ValueError, match="read-only"):
        td.jit(lambda x: x.fill(0))(values)


def test_a_memory_map_is_read_and_written(tmp_path):
    @td.jit
    def double(x):
        x *= 2

    numbers(7, 9).tofile(tmp_path / "data")
    mapped = np.memmap(tmp_path / "data", float, "r+", shape=(7, 9))
    double(mapped)
    mapped.flush()
    assert_array_equal(np.fromfile(tmp_path / "data").reshape(7, 9), 2 * numbers(7, 9))
    assert_array_equal(centred(np.memmap(tmp_path / "data", float, "r", shape=(7, 9))), 2 * centred(numbers(7, 9)))


def test_torch_tensors_go_in_and_out_without_a_copy():
    torch = pytest.importorskip("torch")

    @td.jit
    def bump(x):
        x += 1
        return x * 2

    tensor = torch.arange(6.0).reshape(2, 3).T
    result = bump(np.from_dlpack(tensor))
    assert tensor.tolist() == [[1, 4], [2, 5], [3, 6]]
    assert torch.from_dlpack(result).data_ptr() == result.ctypes.data
    assert torch.equal(torch.from_dlpack(result), 2 * tensor)


@pytest.mark.parametrize(("name", "is_fused"), [("erf", True), ("expit", True), ("gammaln", False), ("j0", False)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_scipy_special_works_inside(name, is_fused, dtype):
    special, x = getattr(scipy.special, name), np.linspace(0.1, 6, 99, dtype=dtype)
    function = td.jit(lambda x: 2 * special(x / 2))
    assert_allclose(function(x), 2 * special(x / 2), rtol=4 * np.finfo(dtype).eps, strict=True)
    assert ("call " not in function.inspect(x).loops) == is_fused


EINOPS = {
    "transpose and merge": lambda x: einops.rearrange(x, "b h w -> w (b h)"),
    "split": lambda x: einops.rearrange(x, "b (h p) w -> b h w p", p=2),
    "split by a size": lambda x: einops.rearrange(x.ravel(), "(b rest) -> rest b", b=len(x)),
    "stack": lambda x: einops.rearrange([x, -x], "s b h w -> b (s h) w"),
    "pool": lambda x: einops.reduce(x, "b (h 2) w -> b h w", "max"),
    "mean": lambda x: einops.reduce(x, "b ... -> b", "mean"),
    "repeat": lambda x: einops.repeat(x, "b h w -> b (h 3) w c", c=2),
    "einsum": lambda x: einops.einsum(x, x, "b i d, b j d -> b i j"),
    "pack": lambda x: einops.pack([x, x[:, 0]], "b *")[0],
}


@pytest.mark.parametrize("name", EINOPS)
def test_einops_traces_once_for_all_sizes(name):
    function = td.jit(EINOPS[name])
    for shape in [(2, 4, 5), (3, 8, 7), (5, 6, 2)]:
        assert_array_equal(function(numbers(*shape)), EINOPS[name](numbers(*shape)), strict=True)
    assert function.cache_info().traces == 1


@pytest.mark.parametrize(
    "merge",
    [
        lambda x: einops.rearrange(x, "a b c -> c (a b)"),
        lambda x: einops.rearrange(x, "a b c -> (c a) b"),
        lambda x: einops.rearrange(x, "a b c -> b a c").ravel(),
    ],
)
def test_merged_axes_are_a_view_exactly_when_they_are_in_numpy(merge):
    function = td.jit(merge)
    for shape in itertools.product([1, 3], [1, 2], [0, 1, 2]):
        x = numbers(*shape)
        assert_array_equal(function(x), merge(x), strict=True)
        assert np.shares_memory(function(x), x) == np.shares_memory(merge(x), x)


def test_einops_raises_its_own_error_for_a_size_that_does_not_divide():
    function = td.jit(EINOPS["split"])
    function(numbers(2, 4, 5))
    with pytest.raises(einops.EinopsError, match="can't divide"):
        function(numbers(2, 5, 5))


def test_array_api_code_traces_once_for_all_sizes():
    @td.jit
    def standardised(x):
        xp = x.__array_namespace__()
        x = xp.astype(x, xp.float64)
        ones = xp.ones((x.shape[0], 1), dtype=x.dtype, device=x.device)
        wide = xp.concat([(x - xp.mean(x, axis=0)) / xp.std(x, axis=0, correction=1), ones], axis=1)
        return xp.linalg.vector_norm(xp.permute_dims(wide, (1, 0)) @ wide, axis=-1) * xp.pi

    for shape in [(9, 4), (20, 7)]:
        x = numbers(*shape).astype("f4")
        assert_allclose(standardised(x), standardised.__wrapped__(x), rtol=1e-12, strict=True)
    assert standardised.cache_info().traces == 1
