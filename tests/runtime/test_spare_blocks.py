"""Temporaries on the memory of an earlier run."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import lanewise as lw


@lw.jit(strict=True)
def last_total(a):
    return np.cumsum(a)[-1] * 2


def test_a_block_is_kept_only_once_its_size_has_come_again():
    a = np.ones(1 << 20)
    last_total(a)
    lw.empty_cache()
    tracemalloc.start()
    try:
        held = []
        for step in [lambda: last_total(a)] * 4 + [lw.empty_cache]:
            step()
            held.append(tracemalloc.get_traced_memory()[0] // a.nbytes)
    finally:
        tracemalloc.stop()
    assert held == [0, 1, 1, 1, 0]


def test_threads_never_share_a_block_though_sizes_vary_and_the_cache_is_emptied():
    def is_own(number):
        lengths = np.random.default_rng(number).integers(20_000, 200_000, 60)
        results = [(last_total(np.full(n, number)), n % 7 or lw.empty_cache()) for n in lengths]
        return [total for total, _ in results] == [*(2 * number * lengths)]

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(is_own, range(1, 5)))
