"""Fills that are dropped, left to the system or streamed leave the same values."""

from dataclasses import replace

import numpy as np
import pytest

import lanewise as lw
from lanewise.targets.cpu import isa
from tests.support import assert_same, tensor_jit, using_isa


def whole(x, n):
    out = np.full(x.shape, 7.0)
    for i in range(n):
        for j in range(x.shape[1]):
            out[i, j] = x[i, j] * 2
    return out


def by_rows(x, n):
    out = np.full(x.shape, 7.0)
    for i in range(n):
        out[i] = x[i] * 2
    return out


def in_each_round(x, n):
    state = x[0].copy()
    for _ in range(n):
        fresh = np.empty(len(state))
        for j in range(len(state)):
            fresh[j] = state[len(state) - 1 - j] + j
        state = fresh
    return state


def triangle(x, n):
    out = np.full(x.shape, 7.0)
    for i in range(n):
        for j in range(i):
            out[i, j] = x[i, j]
    return out


def reading(x, n):
    out = np.full(x.shape, 7.0)
    for i in range(n):
        out[i] = x[i] + out[n - 1]
    return out


def stopping(x, n):
    out = np.full(x.shape, 7.0)
    for i in range(n):
        if x[i, 0] > 500:
            break
        out[i] = x[i]
    return out


def skipping(x, n):
    out = np.full(x.shape, 7.0)
    for i in range(n):
        if x[i, 0] > 500:
            out[i] = x[i]
    return out


def diagonal(x, n):
    out = np.full(x.shape, 7.0)
    for i in range(n):
        out[i, i] = x[i, i]
    return out


def launches_of(function, *arguments):
    before = lw.counters()["launches"]
    assert_same(function(*arguments), function.__wrapped__(*arguments))
    return lw.counters()["launches"] - before


@pytest.mark.parametrize("function", [whole, by_rows])
def test_an_array_that_a_loop_replaces_is_not_filled_first(function):
    x, compiled = np.arange(1600.0).reshape(40, 40), lw.jit(function, strict=True)
    assert [launches_of(compiled, x, n) for n in (40, 39, 0, 40)][:2] == [1, 2]


@pytest.mark.parametrize(
    "function", [in_each_round, triangle, reading, stopping, skipping, diagonal]
)
def test_a_fill_stays_if_it_may_be_seen(function):
    launches_of(lw.jit(function, strict=True), np.arange(1600.0).reshape(40, 40), 40)


def test_many_zeros_are_left_to_the_system():
    @lw.jit(strict=True)
    def marked(n, places):
        out = np.zeros(n, np.uint8)
        out[places] = 1
        return out

    places, large = np.array([3, -2]), 1 << 25
    for _ in range(3):
        lw.ones(large, dtype=lw.uint8)
    assert launches_of(marked, large, places) == launches_of(marked, 5000, places) - 1
    assert lw.full((large // 8,), -0.0, dtype=lw.float64).signbit().all()


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_results_that_go_past_the_caches(dtype, each_isa):
    host, work = isa.host(), tensor_jit(lambda x, row: (x + row, x > row))
    x = np.random.default_rng(0).integers(0, 99, (9, 20_032)).astype(dtype)
    with using_isa(replace(host, machine=replace(host.machine, cache_bytes=host.is_x86 * 1024))):
        for part in (x, x[:, 3:]):
            for got, want in zip(work(part, part[0]), (part + part[0], part > part[0])):
                assert_same(got, want)


def test_the_caches_of_all_the_cores_count(tmp_path, monkeypatch):
    assert isa.cache_bytes(tmp_path) > 0
    (folder := tmp_path / "cache/index3").mkdir(parents=True)
    (folder / "size").write_text("16384K\n")
    (folder / "shared_cpu_map").write_text("0000000f,0000000f\n")
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    assert isa.cache_bytes(tmp_path) == 128 << 20
