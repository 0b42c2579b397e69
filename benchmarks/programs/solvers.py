"""Linear algebra as textbooks write it, much of it with triangular loops."""

import numpy as np


def forward_substitution(lower, b):
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


def cholesky(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))
    return np.tril(a)


def pivoted_lu(a):
    n = len(a)
    order = np.arange(n)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
            order[k], order[p] = order[p], order[k]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
    return order


def gram_schmidt(a):
    q, r = np.zeros_like(a), np.zeros((a.shape[1],) * 2)
    for k in range(a.shape[1]):
        r[k, k] = np.linalg.norm(a[:, k])
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, a.shape[1]):
            r[k, j] = q[:, k] @ a[:, j]
            a[:, j] -= q[:, k] * r[k, j]
    return q, r


def tridiagonal(a, b, c, d):
    n = len(d)
    b, d = b.copy(), d.copy()
    for i in range(1, n):
        w = a[i] / b[i - 1]
        b[i] -= w * c[i - 1]
        d[i] -= w * d[i - 1]
    x = np.empty(n)
    x[-1] = d[-1] / b[-1]
    for i in reversed(range(n - 1)):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


def conjugate_gradient(a, b):
    x, r = np.zeros_like(b), b.copy()
    p, size = r.copy(), r @ r
    for _ in range(500):
        ap = a @ p
        alpha = size / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        new = r @ r
        if np.sqrt(new) < 1e-10:
            break
        p, size = r + new / size * p, new
    return x


def sparse_product(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for i in range(len(y)):
        row = slice(starts[i], starts[i + 1])
        y[i] = values[row] @ x[columns[row]]
    return y


def rank_update(alpha, beta, c, a):
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]


def levinson(r):
    y = np.zeros_like(r)
    alpha, beta = -r[0], 1.0
    y[0] = -r[0]
    for k in range(1, len(r)):
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


def correlation(data):
    data = (data - data.mean(0)) / (np.sqrt(len(data)) * data.std(0))
    result = np.eye(data.shape[1])
    for i in range(data.shape[1] - 1):
        result[i + 1 :, i] = result[i, i + 1 :] = data[:, i] @ data[:, i + 1 :]
    return result


def two_products(a, b, c):
    return 1.5 * a @ b @ c + 1.2 * a


def page_rank(links, damping):
    moves = links / links.sum(0)
    rank = np.full(len(links), 1 / len(links))
    for _ in range(40):
        rank = (1 - damping) / len(links) + damping * (moves @ rank)
    return rank


def _definite(r, n):
    a = r.standard_normal((n, n))
    return a @ a.T + np.eye(n)


def _sparse(r, n):
    starts = np.append(0, r.integers(0, 20, n).cumsum())
    return starts, r.integers(0, n, starts[-1]), r.random(starts[-1]), r.random(n)


PROGRAMS = {
    "forward_substitution": (forward_substitution, lambda r: (_definite(r, 800), r.random(800))),
    "cholesky": (cholesky, lambda r: (_definite(r, 150),)),
    "pivoted_lu": (pivoted_lu, lambda r: (r.random((250, 250)),)),
    "gram_schmidt": (gram_schmidt, lambda r: (r.random((150, 100)),)),
    "tridiagonal": (tridiagonal, lambda r: tuple(r.random(20_000) + k for k in (0, 3, 0, 0))),
    "conjugate_gradient": (conjugate_gradient, lambda r: (_definite(r, 200), r.random(200))),
    "sparse_product": (sparse_product, lambda r: _sparse(r, 8000)),
    "rank_update": (rank_update, lambda r: (1.5, 1.2, r.random((100, 100)), r.random((100, 80)))),
    "levinson": (levinson, lambda r: (0.5 ** np.arange(1.0, 1000) + r.random(999) / 1e4,)),
    "correlation": (correlation, lambda r: (r.random((500, 400)),)),
    "two_products": (two_products, lambda r: tuple(r.random((500, 500)) for _ in range(3))),
    "page_rank": (page_rank, lambda r: (r.random((700, 700)), 0.85)),
}
