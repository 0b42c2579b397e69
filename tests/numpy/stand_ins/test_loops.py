"""Indices and slices that follow a loop, compiled whole."""

import numpy as np
import pytest

from tests.support.stand_ins import check, on_jit

RNG = np.random.default_rng(0)
MATRIX, VECTOR, PLACES = RNG.random((6, 6)) + 6 * np.eye(6), RNG.random(6), RNG.integers(0, 6, 9)


def cholesky(a):
    lower = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i):
            lower[i, j] = (a[i, j] - lower[i, :j] @ lower[j, :j]) / lower[j, j]
        lower[i, i] = np.sqrt(a[i, i] - (lower[i, :i] ** 2).sum())
    return lower


def pivot(a):
    for k in range(len(a) - 1):
        largest = k + np.argmax(np.abs(a[k:, k]))
        a[[k, largest]] = a[[largest, k]]
        a[k + 1 :] -= a[k + 1 :, k : k + 1] / a[k, k] * a[k] / 2


def count_divisors(n):
    counts = np.zeros(n, np.uint8)
    for i in range(1, n):
        counts[i::i] += 1
    return counts


def knapsack(weights, values):
    best = np.zeros(12)
    for i in range(len(values)):
        weight = weights[i - 1] + 1
        best[weight:] = np.maximum(best[weight:], best[:-weight] + values[i])
    return best


def escape_time(c):
    z, rounds = np.zeros_like(c), np.zeros(c.shape, int)
    for _ in range(9):
        inside = np.abs(z) < 2
        z[inside] = z[inside] ** 2 + c[inside]
        rounds[inside] += 1
    return rounds


CASES = [
    (cholesky, MATRIX @ MATRIX.T),
    (pivot, MATRIX[::-1]),
    (count_divisors, 40),
    (knapsack, PLACES, VECTOR),
    (escape_time, MATRIX - 0.5),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_loops_give_numpys_answers(case):
    check(*case, ulps=256, run=on_jit)
