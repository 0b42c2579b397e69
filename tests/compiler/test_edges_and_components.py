"""Loops that leave their masks behind: interiors, whole tiles, and dims of a few components."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import assert_same, counting, fenced

JOINS = {
    "roll": lambda a: np.roll(a, 1, 1) + np.roll(a, -3, 1) * np.roll(a, 2, 0),
    "roll by half": lambda a: np.roll(a, a.shape[1] // 2, 1) - a,
    "pad": lambda a: np.pad(a, ((1, 2), (5, 9)), constant_values=7) * 3,
    "join": lambda a: np.concatenate([a[:, :2] * 2, a, -a[:, ::2]], 1) + 1,
    "largest change": lambda a: np.abs(np.roll(a, 1, 1) - a).max(1),
    "padded sum": lambda a: (np.pad(a, 3) * 2).sum(1, dtype=a.dtype),
}


@pytest.mark.parametrize("dtype", ["int8", "float32", "int64"])
@pytest.mark.parametrize("name", JOINS)
def test_a_kernel_finds_the_interior_at_sizes_other_than_its_first(name, dtype):
    rng, jitted = np.random.default_rng(0), lw.jit(JOINS[name], strict=True)
    for shape in [(9, 300), (5, 5), (3, 33), (7, 64), (2, 131), (4, 4999)]:
        for side in ("start", "end"):
            a = fenced(rng.integers(-5, 5, shape).astype(dtype), side)
            np.testing.assert_array_equal(jitted(a), JOINS[name](a), strict=True)


COMPONENTS = {
    "sum": lambda p: (p * p).sum(-1, dtype=p.dtype),
    "extremes": lambda p: p.max(-1) - p.min(-1),
    "any": lambda p: (p > 8).any(-1),
    "one of them": lambda p: p[:, -1] + p[:, 0],
    "mixed": lambda p: p @ p[0],
    "turned": lambda p: p @ p[:3].T,
    "scaled": lambda p: p * p[0] + p[:, :1],
    "totals": lambda p: p.sum(0, dtype=p.dtype),
    "nearest": lambda p: np.abs(p[:, None] - p[:7]).max(-1).argmin(1),
}


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("name", COMPONENTS)
def test_few_components_take_one_kernel_that_stays_inside_the_array(name, dtype):
    rng, jitted = np.random.default_rng(1), lw.jit(COMPONENTS[name], strict=True)
    for shape in [(256, 2), (301, 3), (192, 3), (128, 4)]:
        points = fenced(rng.integers(0, 10, shape).astype(dtype), "end")
        with counting() as grown:
            assert_same(jitted(points), COMPONENTS[name](points))
        assert grown["launches"] == 1


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32", "int64"])
def test_a_table_is_read_by_whole_vectors_and_by_the_last(dtype):
    rng, look_up = np.random.default_rng(4), lw.jit(lambda table, at: table[at], strict=True)
    table = fenced(rng.integers(0, 3, 50).astype(dtype), "end")
    for length in (3, 64, 101):
        at = rng.integers(-50, 50, length)
        assert_same(look_up(table, at), table[at])


def test_patches_that_read_each_other_go_in_place():
    def rotate(f):
        for i in range(6):
            f[:, i] = np.roll(f[:, i], i + 1)
        f += f.sum()

    got = np.random.default_rng(5).integers(0, 9, (5000, 6))
    want = got.copy()
    written = sum(k.bytes_written for k in lw.explain(lw.jit(rotate), got.copy()).kernels)
    assert written < 5 * got.nbytes
    lw.jit(rotate, strict=True)(got), rotate(want)
    assert_same(got, want)


def test_a_written_out_extreme_keeps_nan():
    colours = np.random.default_rng(2).random((500, 3))
    colours[::7, 1] = np.nan
    assert_same(lw.jit(lambda a: a.max(1), strict=True)(colours), colours.max(1))


def test_a_patch_copies_only_what_it_broadcasts_from_its_target():
    def eliminate(a):
        a[1:] -= np.outer(a[1:, 0] / a[0, 0], a[0])

    got = np.random.default_rng(3).random((200, 200))
    want = got.copy()
    written = sum(k.bytes_written for k in lw.explain(lw.jit(eliminate), got.copy()).kernels)
    assert written < 1.1 * got.nbytes
    lw.jit(eliminate, strict=True)(got), eliminate(want)
    np.testing.assert_allclose(got, want, atol=1e-12)
