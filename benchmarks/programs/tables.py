"""Dynamic programming, and other loops over scalars."""

import numpy as np


def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    table[:, 0], table[0] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i, x in enumerate(a, 1):
        for j, y in enumerate(b, 1):
            change = table[i - 1, j - 1] + (0 if x == y else 1)
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, change)
    return int(table[-1, -1])


def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for weight, value in zip(weights, values):
        for room in range(capacity, weight - 1, -1):
            best[room] = max(best[room], best[room - weight] + value)
    return best[capacity]


def shortest_paths(path):
    for k in range(len(path)):
        path[:] = np.minimum(path, np.add.outer(path[:, k], path[k, :]))


def viterbi(start, move, emit, seen):
    score, back = start + emit[:, seen[0]], np.zeros((len(seen), len(start)), int)
    for t in range(1, len(seen)):
        options = score[:, None] + move
        back[t] = options.argmax(0)
        score = options.max(0) + emit[:, seen[t]]
    states = np.zeros(len(seen), int)
    states[-1] = score.argmax()
    for t in range(len(seen) - 1, 0, -1):
        states[t - 1] = back[t, states[t]]
    return states


def pairs_up(a, b):
    return 1 if a + b == 3 else 0


def fold_rna(bases):
    n = len(bases)
    table = np.zeros((n, n), np.int32)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            table[i, j] = max(table[i, j - 1], table[i + 1, j])
            if i < j - 1:
                table[i, j] = max(table[i, j], table[i + 1, j - 1] + pairs_up(bases[i], bases[j]))
            for k in range(i + 1, j):
                table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])
    return table


def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key


def count_primes(n):
    is_prime = np.ones(n, bool)
    is_prime[:2] = False
    for i in range(2, int(n**0.5) + 1):
        if is_prime[i]:
            is_prime[i * i :: i] = False
    return is_prime.sum()


def longest_collatz(limit):
    best = 0
    for n in range(1, limit):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        best = max(best, steps)
    return best


def checksum(data):
    crc = 0xFFFF
    for byte in data:
        current = int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0x8408 if (crc ^ current) & 1 else crc >> 1
            current >>= 1
    return ~crc & 0xFFFF


def ising(spins, places, chances, beta):
    n = len(spins)
    for (i, j), chance in zip(places, chances):
        near = spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1]
        cost = 2 * spins[i, j] * near
        if cost <= 0 or chance < np.exp(-beta * cost):
            spins[i, j] *= -1
    return spins.mean()


def _hidden_states(r):
    return *(np.log(r.random(s)) for s in (12, (12, 12), (12, 5))), r.integers(0, 5, 3000)


def _magnet(r):
    return r.choice([-1, 1], (50, 50)), r.integers(0, 50, (15_000, 2)), r.random(15_000), 0.4


PROGRAMS = {
    "edit_distance": (edit_distance, lambda r: (r.integers(0, 4, 200), r.integers(0, 4, 220))),
    "knapsack": (knapsack, lambda r: (r.integers(1, 40, 80), r.random(80), 1000)),
    "shortest_paths": (shortest_paths, lambda r: (r.integers(1, 999, (300, 300), np.int32),)),
    "viterbi": (viterbi, _hidden_states),
    "fold_rna": (fold_rna, lambda r: (r.integers(0, 4, 70, np.int32),)),
    "insertion_sort": (insertion_sort, lambda r: (r.random(700),)),
    "count_primes": (count_primes, lambda r: (3_000_000,)),
    "longest_collatz": (longest_collatz, lambda r: (5000,)),
    "checksum": (checksum, lambda r: (r.integers(0, 256, 30_000, np.uint8),)),
    "ising": (ising, _magnet),
}
