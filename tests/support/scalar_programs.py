"""Loops over scalars, each in plain Python and as a graph. `CASES` makes their arguments."""

import numpy as np

from lanewise.ir import dtypes, sizes
from lanewise.ir.control import Empty
from lanewise.ops import TABLE, primitives
from lanewise.ops.promotion import filled
from tests.support.loops import branch, get, loop, measured, number, put, same


def where(*operands):
    return TABLE["where"](*operands)


def smoothed(x):
    out, level = np.empty(len(x)), 0.0
    for i in range(len(x)):
        if not np.isnan(x[i]):
            level += 0.05 * (x[i] - level)
        out[i] = level
    return out


def smoothed_graph(x):
    def step(i, out, level):
        (level,) = branch(get(x, i).isnan(), same, lambda s: [s + 0.05 * (get(x, i) - s)], level)
        return put(out, i, to=level), level

    (out,) = primitives.add_node(Empty(), [], (x.dtype, x.shape, x.strides))
    return loop(x.shape[0], step, out, number(0.0))[:1]


def warping(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(len(a)):
        for j in range(len(b)):
            cost[i + 1, j + 1] = abs(a[i] - b[j]) + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    return cost


def warping_graph(a, b):
    def row(i, cost):
        def cell(j, cost):
            least = get(cost, i, j)
            for other in (get(cost, i, j + 1), get(cost, i + 1, j)):
                least = where(other < least, other, least)
            return [put(cost, i + 1, j + 1, to=(get(a, i) - get(b, j)).abs() + least)]

        return loop(b.shape[0], cell, cost)

    cost = primitives.copy(filled((a.shape[0] + 1, b.shape[0] + 1), np.inf, a.dtype))
    return loop(a.shape[0], row, put(cost, 0, 0, to=number(0.0)))


def mandelbrot(xs, ys):
    out = np.zeros((len(ys), len(xs)), np.int64)
    for i in range(len(ys)):
        for j in range(len(xs)):
            x, y, n = 0.0, 0.0, 0
            while x * x + y * y <= 4 and n < 50:
                x, y, n = x * x - y * y + xs[j], 2 * x * y + ys[i], n + 1
            out[i, j] = n
    return out


def mandelbrot_graph(xs, ys):
    def row(i, out):
        def pixel(j, out):
            *_, n = loop(
                None,
                lambda _, x, y, n: (x * x - y * y + get(xs, j), 2 * x * y + get(ys, i), n + 1),
                *map(number, (0.0, 0.0, 0)),
                condition=lambda x, y, n: (x * x + y * y <= 4) & (n < 50),
            )
            return [put(out, i, j, to=n)]

        return loop(xs.shape[0], pixel, out)

    return loop(ys.shape[0], row, primitives.copy(filled((*ys.shape, *xs.shape), 0, dtypes.int64)))


def common_subsequence(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i] == b[j]:
                table[i + 1, j + 1] = table[i, j] + 1
            else:
                table[i + 1, j + 1] = max(table[i, j + 1], table[i + 1, j])
    return table


def common_subsequence_graph(a, b):
    def row(i, table):
        def cell(j, table):
            return branch(
                get(a, i).eq(get(b, j)),
                lambda t: [put(t, i + 1, j + 1, to=get(t, i, j) + 1)],
                lambda t: [put(t, i + 1, j + 1, to=get(t, i, j + 1).maximum(get(t, i + 1, j)))],
                table,
            )

        return loop(b.shape[0], cell, table)

    table = primitives.copy(filled((a.shape[0] + 1, b.shape[0] + 1), 0, dtypes.int64))
    return loop(a.shape[0], row, table)


def knapsack(weights, best):
    best = best.copy()
    for i in range(len(weights)):
        for room in range(len(best) - 1, weights[i] - 1, -1):
            best[room] = max(best[room], best[room - weights[i]] + i)
    return best


def knapsack_graph(weights, best):
    def item(i, best):
        weight = measured(get(weights, i))

        def fit(k, best):
            room = best.shape[0] - 1 - k
            return [put(best, room, to=get(best, room).maximum(get(best, room - weight) + i))]

        return loop(best.shape[0] - weight, fit, best)

    return loop(weights.shape[0], item, best)


def insertion_sort(a):
    a = a.copy()
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key
    return a


def insertion_sort_graph(a):
    def insert(i, a):
        key = get(a, i + 1)

        def goes_on(a, j):
            return branch(j >= 0, lambda: [get(a, measured(j)) > key], lambda: [j >= 0])[0]

        def shift(_, a, j):
            at = measured(j)
            return put(a, at + 1, to=get(a, at)), j - 1

        a, j = loop(None, shift, a, number(i), condition=goes_on)
        return [put(a, measured(j) + 1, to=key)]

    return loop(a.shape[0] - 1, insert, a)


def gauss_seidel(u):
    u = u.copy()
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return u


def gauss_seidel_graph(u):
    def row(i, u):
        def cell(j, u):
            around = get(u, i, j + 1) + get(u, i + 2, j + 1) + get(u, i + 1, j)
            return [put(u, i + 1, j + 1, to=0.25 * (around + get(u, i + 1, j + 2)))]

        return loop(u.shape[1] - 2, cell, u)

    return loop(u.shape[0] - 2, row, u)


def histogram(labels, counts):
    counts = counts.copy()
    for i in range(len(labels)):
        counts[labels[i]] += 1
    return counts


def histogram_graph(labels, counts):
    def count(i, counts):
        label = get(labels, i).unsqueeze(0)
        return [counts.scatter(0, label, counts.gather(0, label) + 1)]

    return loop(labels.shape[0], count, counts)


def forces(positions):
    total = np.zeros_like(positions)
    for i in range(len(positions)):
        for j in range(i):
            d = positions[i] - positions[j]
            pull = d / (d * d).sum()
            total[i] -= pull
            total[j] += pull
    return total


def forces_graph(positions):
    def body(i, total):
        def pair(j, total):
            d = get(positions, i) - get(positions, j)
            pull = d / (d * d).sum()
            total = put(total, i, to=get(total, i) - pull)
            return [put(total, j, to=get(total, j) + pull)]

        return loop(i, pair, total)

    return loop(
        positions.shape[0], body, primitives.copy(filled(positions.shape, 0, positions.dtype))
    )


def substitution(lower, x):
    x = x.copy()
    for i in range(len(x)):
        x[i] = (x[i] - (lower[i, :i] * x[:i]).sum()) / lower[i, i]
    return x


def substitution_graph(lower, x):
    def solve(i, x):
        span = {0: (0, sizes.as_length(i), 1)}
        known = primitives.window(get(lower, i), span) * primitives.window(x, span)
        return [put(x, i, to=(get(x, i) - known.sum()) / get(lower, i, i))]

    return loop(x.shape[0], solve, x)


def recurrence(w, xs):
    h = xs[0].copy()
    for i in range(len(xs)):
        h = np.tanh((h.reshape(-1, 1) * w).sum(0) + xs[i])
    return h


def recurrence_graph(w, xs):
    return loop(xs.shape[0], lambda i, h: [(h @ w + get(xs, i)).tanh()], get(xs, 0))


CASES = {
    smoothed: lambda r, n: [np.where(r.random(n * n) < 0.1, np.nan, r.random(n * n))],
    warping: lambda r, n: [r.random(n), r.random(n + 1)],
    mandelbrot: lambda r, n: [np.linspace(-2, 1, n), np.linspace(-1, 1, n + 1)],
    common_subsequence: lambda r, n: [r.integers(0, 4, n), r.integers(0, 4, n + 2)],
    knapsack: lambda r, n: [r.integers(1, 2 * n + 1, n), np.zeros(3 * n, np.int64)],
    insertion_sort: lambda r, n: [r.random(2 * n)],
    gauss_seidel: lambda r, n: [r.random((n, n + 1))],
    histogram: lambda r, n: [r.integers(0, 50, n * n), np.zeros(50, np.int64)],
    forces: lambda r, n: [r.random((n, 3))],
    substitution: lambda r, n: [r.random((n, n)) + n * np.eye(n), r.random(n)],
    recurrence: lambda r, n: [r.standard_normal((8, 8)) / 4, r.random((n * n, 8))],
}


def graph_of(case):
    return globals()[f"{case.__name__}_graph"]
