"""More programs, from fields that `programs.py` leaves out, in its format and under its tolerances."""

import math
from dataclasses import dataclass

import numpy as np

WORKLOADS = {}
LOOPING = {"kepler_orbits", "forward_kinematics", "pagerank", "hop_distances", "modular_powers", "viterbi", "kalman"}


def workload(make_args):
    def register(function):
        WORKLOADS[function.__name__] = (function, make_args)
        return function

    return register


def f64(rng, *shape):
    return rng.standard_normal(shape)


def side(n):
    return int(n**0.5) + 1


def few(n):
    return int(n**0.17) + 1


# Astronomy


@workload(lambda r, n: (r.uniform(0, 360, n // 3), r.uniform(0, 0.8, n // 3), r.uniform(0.5, 30, n // 3), 12.5))
def kepler_orbits(mean_anomaly, eccentricity, axis, inclination):
    m = np.deg2rad(mean_anomaly) % (2 * np.pi)
    e = np.where(eccentricity < 0.6, m, np.pi)
    for _ in range(50):
        step = (e - eccentricity * np.sin(e) - m) / (1 - eccentricity * np.cos(e))
        e = e - step
        if np.allclose(step, 0, atol=1e-13):
            break
    true = 2 * np.arctan2(np.sqrt(1 + eccentricity) * np.sin(e / 2), np.sqrt(1 - eccentricity) * np.cos(e / 2))
    radius = axis * (1 - eccentricity * np.cos(e))
    tilt = math.radians(inclination)
    rotation = np.array([[1, 0, 0], [0, math.cos(tilt), -math.sin(tilt)], [0, math.sin(tilt), math.cos(tilt)]])
    return np.c_[radius * np.cos(true), radius * np.sin(true), np.zeros_like(radius)] @ rotation.T


def frame_args(rng, n):
    frames = rng.normal(100, 5, (few(n) + 4, side(n // 8), side(n // 8) + 3))
    frames[rng.random(frames.shape) < 0.02] += 900
    return frames, rng.uniform(0.9, 1.1, frames.shape[1:])


@workload(frame_args)
def stack_exposures(frames, flat):
    calibrated = frames / (flat / np.median(flat))
    centre = np.median(calibrated, axis=0)
    spread = 1.4826 * np.median(np.abs(calibrated - centre), axis=0)
    clipped = np.where(np.abs(calibrated - centre) > 3 * spread, np.nan, calibrated)
    image = np.nanmean(clipped, axis=0)
    y, x = np.indices(image.shape)
    py, px = np.unravel_index(np.nanargmax(image), image.shape)
    aperture = np.hypot(x - px, y - py) <= 2.5
    flux = image[aperture].sum() - np.count_nonzero(aperture) * np.nanpercentile(image, 25)
    return image, (np.average(y, weights=image), np.average(x, weights=image)), 25 - 2.5 * np.log10(flux)


# Genomics

BASES = np.full(256, -1, dtype=np.int8)
BASES[np.frombuffer(b"ACGT", dtype=np.uint8)] = range(4)


@workload(lambda r, n: (r.choice(np.frombuffer(b"ACGTN", np.uint8), n // 4, p=[0.3, 0.2, 0.2, 0.29, 0.01]), 4))
def kmer_spectrum(sequence, k):
    codes = BASES[sequence]
    windows = np.lib.stride_tricks.sliding_window_view(codes, k)
    windows = windows[(windows >= 0).all(axis=1)].astype(np.int64)
    powers = 4 ** np.arange(k - 1, -1, -1)
    canonical = np.minimum(windows @ powers, np.fliplr(3 - windows) @ powers)
    kmers, counts = np.unique(canonical, return_counts=True)
    top = np.lexsort((kmers, -counts))[:10]
    gc = np.convolve(np.isin(codes, (1, 2)), np.ones(20) / 20, mode="valid")
    p = counts / counts.sum()
    return kmers[top], counts[top], gc, -np.sum(p * np.log2(p))


@workload(lambda r, n: (r.gamma(2, 50, (n // (2 * few(n)), 2 * few(n))), np.arange(2 * few(n)) % 2 == 0))
def differential_expression(counts, treated):
    ranks = counts.argsort(axis=0).argsort(axis=0)
    normalised = np.log1p(np.sort(counts, axis=0).mean(axis=1)[ranks] + counts)
    a, b = normalised[:, treated], normalised[:, ~treated]
    error = np.sqrt(a.var(axis=1, ddof=1) / a.shape[1] + b.var(axis=1, ddof=1) / b.shape[1])
    t = (a.mean(axis=1) - b.mean(axis=1)) / error
    p = np.exp(-0.717 * np.abs(t) - 0.416 * np.square(t))
    order = np.argsort(p)
    scaled = p[order] * p.size / np.arange(1, p.size + 1)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1].clip(max=1)
    return t, adjusted, np.flatnonzero(p < 0.05)


# Audio


def to_mel(hertz):
    return 2595 * np.log10(1 + hertz / 700)


@workload(lambda r, n: (r.integers(-9000, 9000, n // 2 + 64, dtype=np.int16), 16000))
def mel_cepstrum(samples, rate, size=64, bands=10):
    x = samples / np.iinfo(samples.dtype).max
    x = np.append(x[0], x[1:] - 0.97 * x[:-1])
    count = 1 + (len(x) - size) // (size // 2)
    frames = x[np.arange(size)[None, :] + size // 2 * np.arange(count)[:, None]] * np.hamming(size)
    power = np.abs(np.fft.rfft(frames, n=2 * size)) ** 2
    edges = 700 * (10 ** (np.linspace(0, to_mel(rate / 2), bands + 2) / 2595) - 1)
    ramps = np.subtract.outer(edges, np.fft.rfftfreq(2 * size, 1 / rate))
    widths = np.diff(edges)[:, None]
    bank = np.maximum(0, np.minimum(-ramps[:-2] / widths[:-1], ramps[2:] / widths[1:]))
    energies = np.log(power @ bank.T + np.finfo(float).eps)
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(6)))
    return energies @ basis, np.mean(np.diff(np.signbit(frames), axis=1), axis=1)


@workload(lambda r, n: (np.sin(np.arange(n // 4) * 0.3) + 0.1 * f64(r, n // 4), 8000.0))
def envelope_and_pitch(x, rate):
    n = x.size
    gain = np.zeros(n)
    gain[0] = 1
    gain[1 : (n + 1) // 2] = 2
    analytic = np.fft.ifft(np.fft.fft(x) * gain)
    frequency = np.gradient(np.unwrap(np.angle(analytic))) * rate / (2 * np.pi)
    correlation = np.fft.irfft(np.abs(np.fft.rfft(x, 2 * n)) ** 2)[:n]
    lag = 10 + np.argmax(correlation[10:30])
    companded = np.sign(x) * np.log1p(255 * np.abs(x).clip(0, 1)) / np.log(256)
    return np.abs(analytic), np.median(frequency), rate / lag, np.rint(127 * companded).astype(np.int8)


# Econometrics


def panel_args(rng, n):
    rows = n // few(n)
    z = f64(rng, rows, few(n))
    x = z[:, :2] + 0.5 * f64(rng, rows, 2)
    return x @ [1.5, -2] + f64(rng, rows), x, z, rng.integers(0, few(n) + 5, rows) * 3


@workload(panel_args)
def instrumented_regression(y, x, z, firm):
    ones = np.ones((len(y), 1))
    x, z = np.hstack((ones, x)), np.hstack((ones, z))
    fitted = z @ np.linalg.lstsq(z, x, rcond=None)[0]
    bread = np.linalg.inv(fitted.T @ fitted)
    beta = bread @ fitted.T @ y
    residual = y - x @ beta
    firms, index = np.unique(firm, return_inverse=True)
    scores = np.zeros((firms.size, x.shape[1]))
    np.add.at(scores, index, fitted * residual[:, None])
    covariance = np.linalg.multi_dot([bread, scores.T, scores, bread]) * len(firms) / (len(firms) - 1)
    durbin_watson = np.sum(np.ediff1d(residual) ** 2) / np.dot(residual, residual)
    return beta, np.sqrt(np.diag(covariance)), durbin_watson, np.corrcoef(y, x @ beta)[0, 1] ** 2


@workload(lambda r, n: (f64(r, n // 6 + 20, 3),))
def vector_autoregression(series):
    series = series - series.mean(0)
    k = series.shape[1]
    lagged = np.concatenate([series[1:-1], series[:-2]], axis=1)
    q, r = np.linalg.qr(lagged)
    coefficients = np.linalg.solve(r, q.T @ series[2:]).T
    sigma = np.cov(series[2:] - lagged @ coefficients.T, rowvar=False)
    companion = np.block([[coefficients], [np.eye(k), np.zeros((k, k))]])
    shock = np.linalg.cholesky(sigma)
    responses = np.array([np.linalg.matrix_power(companion, h)[:k, :k] @ shock for h in (0, 1, 2, 5)])
    _, log_determinant = np.linalg.slogdet(sigma)
    radius = np.max(np.abs(np.linalg.eigvals(companion)))
    return responses, log_determinant + 2 * coefficients.size / len(lagged), radius


# Robotics


@workload(lambda r, n: (r.uniform(-3, 3, (n // 16, few(n))), r.uniform(0.1, 1, (few(n), 3))))
def forward_kinematics(angles, links):
    pose = np.broadcast_to(np.identity(4), (len(angles), 4, 4))
    for joint, (length, twist, offset) in enumerate(links):
        c, s = np.cos(angles[:, joint]), np.sin(angles[:, joint])
        step = np.zeros((len(angles), 4, 4))
        step[:, 0] = np.stack([c, -s * np.cos(twist), s * np.sin(twist), length * c], axis=-1)
        step[:, 1] = np.stack([s, c * np.cos(twist), -c * np.sin(twist), length * s], axis=-1)
        step[:, 2, 1:] = np.sin(twist), np.cos(twist), offset
        step[:, 3, 3] = 1
        pose = pose @ step
    turn = np.arccos(np.clip((np.trace(pose[:, :3, :3], axis1=1, axis2=2) - 1) / 2, -1, 1))
    return pose[:, :3, 3], np.degrees(turn)


@workload(lambda r, n: (f64(r, side(n // 3), 3), f64(r, side(n // 3) + 3, 3)))
def align_scans(source, target):
    distances = np.linalg.norm(source[:, None] - target, axis=-1)
    nearest = distances.argmin(1)
    gaps = np.take_along_axis(distances, nearest[:, None], 1).squeeze(1)
    inliers = gaps <= np.quantile(gaps, 0.9)
    a, b = source[inliers], target[nearest[inliers]]
    u, _, vt = np.linalg.svd((a - a.mean(0)).T @ (b - b.mean(0)))
    rotation = vt.T @ np.diag([1, 1, np.sign(np.linalg.det(vt.T @ u.T))]) @ u.T
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = rotation, b.mean(0) - rotation @ a.mean(0)
    return transform, np.ptp(gaps)


@dataclass
class Tracker:
    dt: float
    process_noise: float
    sensor_noise: np.ndarray


@workload(lambda r, n: (np.cumsum(f64(r, side(n), 2), axis=0), Tracker(0.1, 0.5, np.diag([0.3, 0.4]))))
def kalman(fixes, tracker):
    f = np.kron([[1, tracker.dt], [0, 1]], np.eye(2))
    h = np.eye(2, 4)
    state, p = np.r_[fixes[0], 0, 0], np.eye(4)
    track = np.empty((len(fixes), 4))
    for t, fix in enumerate(fixes):
        state, p = f @ state, f @ p @ f.T + tracker.process_noise * np.eye(4)
        gain = np.linalg.solve(h @ p @ h.T + tracker.sensor_noise, h @ p).T
        state += gain @ (fix - h @ state)
        p -= gain @ h @ p
        track[t] = state
    return track, p.diagonal().copy()


# Graph algorithms


@workload(lambda r, n: (r.integers(0, n // 8, (2, n // 2)), n // 8))
def pagerank(edges, nodes, damping=0.85):
    source, target = edges
    degree = np.bincount(source, minlength=nodes)
    share = np.divide(1, degree, out=np.zeros(nodes), where=degree > 0)
    rank = np.full(nodes, 1 / nodes)
    while True:
        inflow = np.bincount(target, (rank * share)[source], nodes) + rank[degree == 0].sum() / nodes
        new = damping * inflow + (1 - damping) / nodes
        if np.linalg.norm(new - rank, 1) < 1e-12:
            return new, np.setdiff1d(np.arange(nodes), target)
        rank = new


@workload(lambda r, n: (r.random((side(n), side(n))) < 2 / side(n), 1))
def hop_distances(links, start):
    adjacent = np.triu(links, 1)
    adjacent = np.logical_or(adjacent, adjacent.T)
    hops = -np.ones(len(adjacent), dtype=int)
    frontier, level = np.array([start]), 0
    while frontier.size:
        hops[frontier] = level
        frontier = np.nonzero(adjacent[frontier].any(axis=0) & (hops < 0))[0]
        level += 1
    a = adjacent.astype(float)
    spectrum = np.linalg.eigvalsh(np.diag(a.sum(1)) - a)
    return hops, np.einsum("ij,jk,ki->", a, a, a) / 6, np.isclose(spectrum, 0).sum(), np.argwhere(np.tril(adjacent))


# Geoscience


@workload(lambda r, n: (100 * r.random((side(n // 9) + 2, side(n // 9) + 4)), 30.0))
def terrain_analysis(elevation, cell):
    dy, dx = np.gradient(elevation, cell)
    slope, aspect = np.arctan(np.hypot(dx, dy)), np.mod(np.arctan2(-dx, dy), 2 * np.pi)
    sun, azimuth = np.radians([45, 315])
    shade = np.sin(sun) * np.cos(slope) + np.cos(sun) * np.sin(slope) * np.cos(azimuth - aspect)
    padded = np.pad(elevation, 1, constant_values=np.inf)
    rows, cols = elevation.shape
    steps = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
    drops = np.dstack(
        [(elevation - padded[1 + i : 1 + i + rows, 1 + j : 1 + j + cols]) / math.hypot(i, j) for i, j in steps]
    )
    flow = np.where(drops.max(2) > 0, 1 << drops.argmax(2), 0).astype(np.uint8)
    cover = np.select([elevation < 20, slope > 0.8], [0, 1], default=2)
    return shade, flow, cover, np.digitize(np.rad2deg(slope), [5, 15, 30]), np.histogram(aspect, 8, (0, 2 * np.pi))[0]


@workload(lambda r, n: (r.random((side(n // 2), 2)), f64(r, side(n // 2)), few(n) + 3))
def krige_rainfall(gauges, rain, resolution):
    trend = np.polyfit(gauges[:, 0], rain, 1)
    anomaly = rain - np.polyval(trend, gauges[:, 0])
    gx, gy = np.mgrid[0:resolution, 0:resolution] / (resolution - 1)
    grid = np.vstack([gx.ravel(), gy.ravel()]).T

    def variogram(a, b):
        return -np.expm1(-np.sqrt(((a[:, None] - b[None]) ** 2).sum(-1)) / 0.2)

    system = np.pad(variogram(gauges, gauges), (0, 1), constant_values=1)
    system[-1, -1] = 0
    weights = np.linalg.solve(system, np.insert(variogram(gauges, grid), len(gauges), 1, axis=0))
    field = (anomaly @ weights[:-1]).reshape(gx.shape) + np.polyval(trend, gx)
    pairs = np.triu_indices(len(rain), k=1)
    total = np.trapezoid(np.trapezoid(field, gy[0]), gx[:, 0])
    return field, total, 0.5 * np.mean((rain[pairs[0]] - rain[pairs[1]]) ** 2)


# Cryptography

SIGMA = np.array([0x61707865, 0x3320646E, 0x79622D32, 0x6B206574], dtype=np.uint32)


def quarter_round(a, b, c, d):
    for x, y, z, bits in ((a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)):
        x += y
        z ^= x
        z[...] = (z << bits) | (z >> (32 - bits))


@workload(lambda r, n: (r.integers(0, 256, n + 70, dtype=np.uint8), r.integers(0, 2**32, 11, dtype=np.uint32)))
def chacha_encrypt(message, key):
    blocks = -(-message.size // 64)
    start = np.repeat(np.concatenate([SIGMA, key[:8], np.zeros(1, np.uint32), key[8:]])[:, None], blocks, axis=1)
    start[12] = np.arange(blocks)
    state = start.copy().reshape(4, 4, blocks)
    for _ in range(10):
        for direction in (-1, 1):
            quarter_round(*state)
            for row in (1, 2, 3):
                state[row] = np.roll(state[row], direction * row, axis=0)
    stream = np.ascontiguousarray((state.reshape(16, blocks) + start).T).view(np.uint8).ravel()
    cipher = np.bitwise_xor(message, stream[: len(message)])
    return cipher, np.unpackbits(cipher).mean(), np.bitwise_xor.reduce(cipher)


@workload(lambda r, n: (r.integers(2, 2**20, n // 2), n + 65537, 1_000_003))
def modular_powers(bases, exponent, modulus):
    result, square = np.ones_like(bases), bases % modulus
    while exponent:
        if exponent & 1:
            result = result * square % modulus
        square = np.remainder(square * square, modulus)
        exponent >>= 1
    parity = np.packbits(np.bitwise_count(result) & 1)
    return result, np.gcd(result - 1, 30030), parity


# Quantum simulation

HADAMARD = np.array([[1, 1], [1, -1]]) / np.sqrt(2)


@workload(lambda r, n: (f64(r, n // 8, 8) + 1j * f64(r, n // 8, 8), 0.7))
def three_qubit_circuit(amplitudes, theta):
    psi = (amplitudes / np.linalg.norm(amplitudes, axis=1, keepdims=True)).reshape(-1, 2, 2, 2)
    rx = np.cos(theta / 2) * np.eye(2) - 1j * np.sin(theta / 2) * np.fliplr(np.eye(2))
    for qubit, gate in enumerate((HADAMARD, rx, np.diag([1, np.exp(1j * theta)])), start=1):
        psi = np.moveaxis(np.tensordot(gate, psi, axes=(1, qubit)), 0, qubit)
    psi = psi.copy()
    psi[:, 1] = np.flip(psi[:, 1], axis=1)
    reduced = np.einsum("naij,nbij->nab", psi, np.conj(psi))
    weights = np.linalg.eigvalsh(reduced)
    entropy = -np.sum(weights * np.log2(weights, where=weights > 0, out=np.zeros_like(weights)), axis=-1)
    return np.abs(psi.reshape(len(psi), -1)) ** 2, entropy, np.vdot(psi[0], psi[-1])


# Recommender systems


def ratings_args(rng, n):
    users = side(n // few(n)) + 3
    ratings = rng.integers(1, 6, (users, users + 5)) * (rng.random((users, users + 5)) < 0.4)
    ratings[:, 0] = 3
    return ratings.astype(np.float64), f64(rng, users + 5, few(n)), 0.1


@workload(ratings_args)
def recommend(ratings, items, penalty, top=3):
    seen = ratings != 0
    gram = np.einsum("ui,if,ig->ufg", seen, items, items, optimize=True) + penalty * np.identity(items.shape[1])
    users = np.linalg.solve(gram, (ratings @ items)[..., np.newaxis])[..., 0]
    scores = np.inner(users, items)
    error = np.sqrt(np.mean(np.square(scores - ratings), where=seen))
    np.putmask(scores, seen, -1e3 - np.arange(scores.size))
    best = np.argpartition(-scores, top, axis=1)[:, :top]
    best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1), 1)
    return best, error, len(np.unique(best)) / len(items)


# Speech recognition


def markov_args(rng, n):
    states = few(n)
    return f64(rng, n // states // 4, states), rng.dirichlet(np.ones(states), states)


@workload(markov_args)
def viterbi(log_emission, transition):
    steps, states = log_emission.shape
    log_transition = np.log(transition)
    best = forward = log_emission[0] - np.log(states)
    back = np.zeros((steps, states), dtype=np.intp)
    for t in range(1, steps):
        candidates = best[:, None] + log_transition
        back[t] = np.argmax(candidates, axis=0)
        best = np.amax(candidates, axis=0) + log_emission[t]
        forward = np.logaddexp.reduce(forward[:, None] + log_transition, axis=0) + log_emission[t]
    path = np.empty(steps, dtype=np.intp)
    path[-1] = best.argmax()
    for t in reversed(range(1, steps)):
        path[t - 1] = back[t, path[t]]
    changes = np.flatnonzero(np.diff(path, prepend=-1))
    return path[changes], np.diff(changes, append=steps), np.logaddexp.reduce(forward)


# Epidemiology


@workload(lambda r, n: (r.weibull(1.5, n // 8 + 9).round(1) + 0.1, r.random(n // 8 + 9) < 0.7, n))
def survival_bootstrap(times, died, seed):
    order = np.argsort(times, kind="stable")
    times, died = times[order], died[order]
    distinct, first = np.unique(times, return_index=True)
    deaths = np.add.reduceat(died.astype(int), first)
    survival = np.cumprod(1 - deaths / (len(times) - first))
    rng = np.random.default_rng(seed)
    resampled = rng.choice(times, size=(8, len(times))) + rng.normal(0, 0.01, len(times))
    low, high = np.percentile(resampled.mean(axis=1), (2.5, 97.5))
    half = np.searchsorted(-survival, -0.5001).clip(max=len(distinct) - 1)
    return {"curve": np.column_stack((distinct, survival)), "median": distinct[half], "interval": (low, high)}
