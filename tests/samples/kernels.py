"""Classic loop kernels in plain NumPy, each of which `numba.njit` also compiles from the same source.

`WORKLOADS[name]` is `(function, make_args)`. `make_args(rng, n)` builds fresh inputs: n = 200 is tiny, and
n = 1,000,000 takes NumPy between a twentieth of a second and a second. Step counts grow with n too. `SCALAR` names
the kernels that touch one element at a time. A kernel may update its arguments in place.
"""

import math

import numpy as np

WORKLOADS = {}
SCALAR = set()


def workload(make_args, scalar=False):
    def register(function):
        WORKLOADS[function.__name__] = (function, make_args)
        if scalar:
            SCALAR.add(function.__name__)
        return function

    return register


def scaled(n, full, power):
    """A size that is `full` at n = 1,000,000, for work that grows as its `power`."""
    return int(full * (n / 1e6) ** (1 / power)) + 3


def grid(rng, side, rank=2):
    return rng.random([side + axis for axis in range(rank)])


def dominant(rng, side):
    """A symmetric, diagonally dominant matrix."""
    a = rng.random((side, side))
    return a + a.T + 2 * side * np.eye(side)


def system(rng, side):
    return dominant(rng, side), rng.standard_normal(side)


def letters(rng, length):
    return rng.integers(97, 101, length, dtype=np.uint8)


# Stencils


@workload(lambda r, n: (r.random(scaled(n, 50_000, 2)), scaled(n, 1000, 2)))
def jacobi_1d(a, steps):
    b = a.copy()
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) / 3
    return a


@workload(lambda r, n: (r.random(scaled(n, 50_000, 2)), 0.25, scaled(n, 1000, 2)))
def wave_1d(start, courant, steps):
    previous, u, following = start.copy(), start.copy(), np.zeros_like(start)
    for _ in range(steps):
        following[1:-1] = 2 * u[1:-1] - previous[1:-1] + courant * (u[2:] - 2 * u[1:-1] + u[:-2])
        previous, u, following = u, following, previous
    return u


@workload(lambda r, n: (grid(r, scaled(n, 400, 3)), scaled(n, 300, 3)))
def jacobi_2d(u, steps):
    v = u.copy()
    for _ in range(steps):
        v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, v = v, u
    return u


@workload(lambda r, n: (grid(r, scaled(n, 400, 3)), 0.2, scaled(n, 200, 3)))
def diffusion_2d(u, alpha, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += alpha * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])


@workload(lambda r, n: (grid(r, scaled(n, 64, 4), 3), scaled(n, 50, 4)))
def heat_3d(start, steps):
    u, v = start.copy(), start.copy()
    for _ in range(steps):
        centre = u[1:-1, 1:-1, 1:-1]
        v[1:-1, 1:-1, 1:-1] = centre + 0.125 * (
            (u[2:, 1:-1, 1:-1] - 2 * centre + u[:-2, 1:-1, 1:-1])
            + (u[1:-1, 2:, 1:-1] - 2 * centre + u[1:-1, :-2, 1:-1])
            + (u[1:-1, 1:-1, 2:] - 2 * centre + u[1:-1, 1:-1, :-2])
        )
        u, v = v, u
    return u


@workload(lambda r, n: (*(grid(r, scaled(n, 300, 3)) for _ in range(3)), r.random(scaled(n, 200, 3))))
def fdtd_2d(ex, ey, hz, source):
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


@workload(lambda r, n: (grid(r, scaled(n, 150, 3)), scaled(n, 15, 3)), scalar=True)
def gauss_seidel(u, sweeps):
    rows, columns = u.shape
    for _ in range(sweeps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@workload(lambda r, n: (r.integers(0, 2, (scaled(n, 500, 3),) * 2, dtype=np.uint8), scaled(n, 500, 3)))
def game_of_life(board, generations):
    for _ in range(generations):
        neighbours = (
            board[:-2, :-2] + board[:-2, 1:-1] + board[:-2, 2:]
            + board[1:-1, :-2] + board[1:-1, 2:]
            + board[2:, :-2] + board[2:, 1:-1] + board[2:, 2:]
        )  # fmt: skip
        board[1:-1, 1:-1] = (neighbours == 3) | ((neighbours == 2) & (board[1:-1, 1:-1] == 1))
    return board


# Dense linear algebra


@workload(lambda r, n: (dominant(r, scaled(n, 600, 3)),))
def lu_rank_one(a):
    for k in range(a.shape[0] - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


@workload(lambda r, n: (r.standard_normal((scaled(n, 350, 3),) * 2),))
def lu_with_pivoting(matrix):
    a = matrix.copy()
    n = len(a)
    order = np.arange(n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            row = a[k].copy()
            a[k] = a[pivot]
            a[pivot] = row
            order[k], order[pivot] = order[pivot], order[k]
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]
    return a, order


@workload(lambda r, n: (dominant(r, scaled(n, 400, 3)),))
def cholesky(a):
    lower = np.zeros_like(a)
    for i in range(a.shape[0]):
        for j in range(i):
            lower[i, j] = (a[i, j] - lower[i, :j] @ lower[j, :j]) / lower[j, j]
        lower[i, i] = np.sqrt(a[i, i] - lower[i, :i] @ lower[i, :i])
    return lower


@workload(lambda r, n: (r.standard_normal((scaled(n, 250, 3), 2 * scaled(n, 250, 3))),))
def gram_schmidt(vectors):
    q = vectors.copy()
    count = q.shape[0]
    r = np.zeros((count, count))
    for k in range(count):
        r[k, k] = np.sqrt(np.dot(q[k], q[k]))
        q[k] /= r[k, k]
        for j in range(k + 1, count):
            r[k, j] = np.dot(q[k], q[j])
            q[j] -= r[k, j] * q[k]
    return q, r


@workload(lambda r, n: (np.tril(dominant(r, scaled(n, 300, 3))), r.random((scaled(n, 100, 3), scaled(n, 300, 3)))))
def triangular_solves(lower, right_sides):
    n = lower.shape[0]
    upper = lower.T.copy()
    solutions = np.empty_like(right_sides)
    for k, b in enumerate(right_sides):
        y = np.empty(n)
        for i in range(n):
            y[i] = (b[i] - lower[i, :i] @ y[:i]) / lower[i, i]
        x = solutions[k]
        for i in range(n - 1, -1, -1):
            x[i] = (y[i] - upper[i, i + 1 :] @ x[i + 1 :]) / upper[i, i]
    return solutions


@workload(lambda r, n: (*system(r, scaled(n, 3500, 2)), 1e-10))
def jacobi_iteration(a, b, tolerance):
    diagonal = np.diag(a)
    x = np.zeros_like(b)
    error, iterations = np.inf, 0
    while error > tolerance and iterations < 1000:
        following = x + (b - a @ x) / diagonal
        error = np.max(np.abs(following - x))
        x = following
        iterations += 1
    return x, iterations


@workload(lambda r, n: (grid(r, scaled(n, 200, 3)), 2e-4))
def laplace_to_convergence(u, tolerance):
    for sweep in range(10_000):
        old = u.copy()
        u[1:-1, 1:-1] = 0.25 * (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:])
        if np.abs(u - old).max() < tolerance:
            return sweep
    return -1


# Graphs, tables and sparse matrices


@workload(lambda r, n: (r.integers(1, 1000, (scaled(n, 500, 3),) * 2, dtype=np.int32),))
def floyd_warshall(distance):
    for k in range(distance.shape[0]):
        distance[:] = np.minimum(distance, distance[:, k : k + 1] + distance[k : k + 1, :])
    return distance


@workload(lambda r, n: (letters(r, scaled(n, 500, 2)), letters(r, scaled(n, 600, 2))), scalar=True)
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    table[:, 0] = np.arange(len(a) + 1)
    table[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1, -1]


@workload(lambda r, n: (r.integers(1, 100, scaled(n, 2000, 2)), r.random(scaled(n, 2000, 2)), scaled(n, 80_000, 2)))
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for weight, value in zip(weights, values):
        if weight <= capacity:
            best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    return best[capacity]


def sparse(rng, rows):
    starts = np.concatenate(([0], np.cumsum(rng.integers(0, 20, rows)))).astype(np.int32)
    return rng.random(starts[-1]), rng.integers(0, rows, starts[-1], dtype=np.int32), starts, rng.random(rows)


@workload(lambda r, n: sparse(r, scaled(n, 50_000, 1)), scalar=True)
def csr_matvec(data, indices, indptr, x):
    y = np.zeros(len(indptr) - 1)
    for row in range(len(y)):
        total = 0.0
        for k in range(indptr[row], indptr[row + 1]):
            total += data[k] * x[indices[k]]
        y[row] = total
    return y


@workload(lambda r, n: sparse(r, scaled(n, 50_000, 1)))
def csr_matvec_by_rows(data, indices, indptr, x):
    y = np.empty(len(indptr) - 1)
    for row in range(len(y)):
        start, stop = indptr[row], indptr[row + 1]
        y[row] = np.sum(data[start:stop] * x[indices[start:stop]])
    return y


# Signals and bytes


@workload(lambda r, n: (grid(r, scaled(n, 2000, 2) + 8).astype(np.float32), r.random((7, 7), dtype=np.float32)))
def convolve_by_shifts(image, weights):
    height, width = image.shape[0] - weights.shape[0] + 1, image.shape[1] - weights.shape[1] + 1
    out = np.zeros((height, width), dtype=image.dtype)
    for i in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            out += weights[i, j] * image[i : i + height, j : j + width]
    return out


@workload(lambda r, n: (r.random(scaled(n, 100_000, 1) + 64), r.random(64)))
def convolve_by_windows(signal, taps):
    out = np.empty(len(signal) - len(taps) + 1)
    for i in range(len(out)):
        out[i] = np.sum(signal[i : i + len(taps)] * taps)
    return out


@workload(lambda r, n: (r.standard_normal(n), 0.1), scalar=True)
def moving_average(x, alpha):
    out = np.empty_like(x)
    level = x[0]
    for i, value in enumerate(x):
        level = alpha * value + (1 - alpha) * level
        out[i] = level
    return out


@workload(lambda r, n: (r.integers(0, 256, scaled(n, 200_000, 1), dtype=np.uint8),), scalar=True)
def crc32(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            if crc & 1:
                crc = (crc >> 1) ^ 0xEDB88320
            else:
                crc >>= 1
    return crc ^ 0xFFFFFFFF


# Simulation


@workload(lambda r, n: (scaled(n, 200, 3), scaled(n, 150, 3), scaled(n, 200, 3)), scalar=True)
def mandelbrot(width, height, limit):
    counts = np.zeros((height, width), dtype=np.int32)
    for row in range(height):
        for column in range(width):
            c = complex(-2.0 + 2.5 * column / width, -1.25 + 2.5 * row / height)
            z = 0j
            count = 0
            while count < limit and z.real * z.real + z.imag * z.imag <= 4.0:
                z = z * z + c
                count += 1
            counts[row, column] = count
    return counts


def bodies(rng, count):
    return rng.standard_normal((count, 3)), 0.1 * rng.standard_normal((count, 3)), rng.random(count) / count


@workload(lambda r, n: (*bodies(r, scaled(n, 300, 3)), 0.01, scaled(n, 20, 3)))
def leapfrog(position, velocity, mass, dt, steps):
    for _ in range(steps):
        position += 0.5 * dt * velocity
        for i in range(len(mass)):
            offset = position - position[i]
            squared = np.sum(offset * offset, axis=1) + 0.01
            pull = mass / (squared * np.sqrt(squared))
            velocity[i] += dt * np.sum(offset * pull[:, None], axis=0)
        position += 0.5 * dt * velocity


@workload(lambda r, n: (r.random((scaled(n, 500, 2), 3)), 0.3), scalar=True)
def pair_energy(points, cutoff):
    energy = 0.0
    for i in range(len(points)):
        for j in range(i + 1, len(points)):
            squared = 0.0
            for axis in range(3):
                difference = points[i, axis] - points[j, axis]
                squared += difference * difference
            if squared > cutoff * cutoff:
                continue
            energy += 1.0 / math.sqrt(squared)
    return energy


# Searching, sorting and counting


@workload(lambda r, n: (r.random(scaled(n, 1500, 2)),), scalar=True)
def insertion_sort(a):
    for i in range(1, len(a)):
        key = a[i]
        j = i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key


@workload(lambda r, n: (np.sort(r.random(scaled(n, 100_000, 1))), r.random(scaled(n, 50_000, 1))), scalar=True)
def binary_search(table, queries):
    found = np.empty(len(queries), dtype=np.int64)
    for k, query in enumerate(queries):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < query:
                low = middle + 1
            else:
                high = middle
        found[k] = low
    return found


@workload(lambda r, n: (20 * n,))
def sieve(limit):
    is_prime = np.ones(limit + 1, dtype=np.bool_)
    is_prime[:2] = False
    p = 2
    while p * p <= limit:
        if is_prime[p]:
            is_prime[p * p :: p] = False
        p += 1
    return is_prime.sum()


@workload(lambda r, n: (scaled(n, 30_000, 1),), scalar=True)
def longest_collatz(limit):
    best, best_start = 0, 1
    for start in range(1, limit):
        value, length = start, 1
        while value != 1:
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            length += 1
        if length > best:
            best, best_start = length, start
    return best_start, best
