"""Kernels of the same kinds as `workloads`, in the same format, written without regard to how they compile."""

import numpy as np

from .workloads import f32, f64, side

WORKLOADS = {}


def workload(make_args):
    def register(function):
        WORKLOADS[function.__name__] = (function, make_args)
        return function

    return register


@workload(lambda r, n: (f32(r, n), f32(r, n)))
def swiglu(gate, value):
    return gate / (1 + np.exp(-gate)) * value


@workload(lambda r, n: (r.uniform(50, 150, n), r.uniform(50, 150, n), r.uniform(0.1, 2, n), 0.03, 0.2))
def option_price(spot, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot / (1 + np.exp(-1.702 * d)) - strike * np.exp(-rate * years) / (1 + np.exp(-1.702 * (d - spread)))


@workload(lambda r, n: (f32(r, n // 100 + 1, 100), r.integers(0, 100, n // 100 + 1)))
def cross_entropy(logits, labels):
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.mean(np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(labels)), labels])


@workload(lambda r, n: (f32(r, 4, n // 256 + 1, 64), f32(r, 64)))
def rms_norm(x, gain):
    return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-6) * gain


@workload(lambda r, n: (f32(r, 8, 16, side(n // 128), side(n // 128)),))
def batch_norm(x):
    return (x - x.mean(axis=(0, 2, 3), keepdims=True)) / np.sqrt(x.var(axis=(0, 2, 3), keepdims=True) + 1e-5)


@workload(lambda r, n: (f32(r, n), f32(r, n), f32(r, n), r.random(n, dtype=np.float32)))
def adam_step(weight, gradient, mean, variance):
    mean = 0.9 * mean + 0.1 * gradient
    variance = 0.999 * variance + 0.001 * gradient**2
    return weight - 1e-3 * mean / (np.sqrt(variance) + 1e-8), mean, variance


@workload(lambda r, n: (r.integers(0, 256, (side(n // 3), side(n // 3), 3), dtype=np.uint8),))
def grayscale(image):
    return (image.astype(np.float32) @ np.array([0.299, 0.587, 0.114], np.float32) / 255) ** 2.2


@workload(lambda r, n: (f32(r, *[round(n ** (1 / 3)) + 2] * 3),))
def stencil_3d(u):
    middle = u[1:-1, 1:-1, 1:-1]
    around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return middle + 0.1 * (around + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * middle)


@workload(lambda r, n: (r.integers(0, 2, (side(n), side(n) + 3), dtype=np.uint8),))
def game_of_life(board):
    rows = np.roll(board, 1, 0) + board + np.roll(board, -1, 0)
    around = np.roll(rows, 1, 1) + rows + np.roll(rows, -1, 1) - board
    return ((around == 3) | ((board == 1) & (around == 2))).astype(np.uint8)


@workload(lambda r, n: (f32(r, 4, 2 * side(n // 16), 2 * side(n // 16)),))
def max_pool(x):
    channels, height, width = x.shape
    return x.reshape(channels, height // 2, 2, width // 2, 2).max(axis=(2, 4))


@workload(lambda r, n: (f64(r, side(n // 2), 2), f64(r, side(n // 2) + 3, 2), 0.5))
def kernel_density(grid, samples, bandwidth):
    squared = np.sum((grid[:, None] - samples[None]) ** 2, axis=2)
    return np.exp(-squared / (2 * bandwidth**2)).mean(axis=1)


@workload(lambda r, n: (f32(r, side(n), 48), f32(r, side(n) + 3, 48)))
def best_cosine(queries, keys):
    queries = queries / np.linalg.norm(queries, axis=1, keepdims=True)
    keys = keys / np.linalg.norm(keys, axis=1, keepdims=True)
    return np.max(queries @ keys.T, axis=1)


@workload(lambda r, n: (r.integers(0, 2**63, n, dtype=np.uint64), 1_000_003))
def split_mix(state, buckets):
    z = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return (z ^ (z >> 31)) % np.uint64(buckets)


@workload(lambda r, n: (f64(r, n),))
def clipped_mean(x):
    return x[np.abs(x - x.mean()) < 2 * x.std()].mean()


@workload(lambda r, n: (f64(r, side(n), side(n)),))
def symmetric_part(a):
    return (a + a.T) / 2, np.abs(a - a.T).max()
