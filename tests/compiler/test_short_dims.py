"""Dims of a few components and small strides: compiled in, unrolled, and shuffled."""

import os

import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import assert_same, counting, fenced

EVERY_CASE = bool(os.environ.get("EVERY_CASE"))
DTYPES = ["uint8", "int16", "float32", "float64", "bool", "float16"]


def numbers(shape, dtype, side="end"):
    return fenced(np.random.default_rng(0).integers(0, 10, shape).astype(dtype), side)


def shuffles(p):
    length, flat = p.shape[1], p.reshape(-1)
    planes = [p[:, k].copy() for k in range(length)]
    return p.T.copy(), np.stack(planes[::-1], 1), p[::-1].copy(), flat[length - 1 :: length].copy()


@pytest.mark.parametrize("dtype", DTYPES)
def test_records_are_shuffled_apart_and_together_inside_their_arrays(dtype, each_isa):
    jitted = lw.jit(shuffles, strict=True)
    for length in range(2, 10) if EVERY_CASE else [2 + DTYPES.index(dtype)]:
        for rows, side in [(640, "end"), (703, "end"), (577, "start")]:
            p = numbers((rows, length), dtype, side)
            for got, want in zip(jitted(p), shuffles(p), strict=True):
                assert_same(got, want)


def write_columns(xp, p):
    y = xp.zeros_like(p)
    y[:, 0], y[:, -1] = p[:, 1] * 2, p[:, 0]
    return y


def add_rows(xp, p):
    return xp.zeros_like(p).index_add(0, p[:, 0].long(), p)


WORK = {
    "by a row": lambda xp, p: p * p[5] - p[:, :1],
    "unit vectors": lambda xp, p: p / (p * p + 1).sum(-1, keepdim=True).sqrt(),
    "softmax": lambda xp, p: xp.softmax(p, -1),
    "largest and where": lambda xp, p: p.max(-1).values + p.max(-1).indices,
    "running sums": lambda xp, p: p.cumsum(-1) * 2,
    "running maxima": lambda xp, p: p.cummax(-1).values - p.cummax(-1).indices,
    "variance": lambda xp, p: p.var(-1),
    "column means": lambda xp, p: p.mean(0),
    "column argmax": lambda xp, p: p.argmax(0),
    "spread": lambda xp, p: ((p - p[0]) ** 2).sum(),
    "farthest": lambda xp, p: (p - p[0]).argmax(),
    "one more column": lambda xp, p: xp.cat([p, p[:, :1]], 1),
    "rolled and flipped": lambda xp, p: p.roll(1, 1) - p.flip(1) * p.roll(3, 0),
    "padded": lambda xp, p: getattr(xp, "pad", torch.nn.functional.pad)(p, (1, 0, 2, 3)),
    "each twice": lambda xp, p: p.repeat_interleave(2, 0).repeat_interleave(2, 1),
    "chosen rows": lambda xp, p: p[p[:, 0].long() * 7],
    "chosen columns": lambda xp, p: p.gather(1, p.long() % 2),
    "turned": lambda xp, p: p @ p[:3].T,
    "written columns": write_columns,
    "added rows": add_rows,
}


@pytest.mark.parametrize("name", WORK)
def test_work_on_components_agrees_with_pytorch(name):
    jitted = lw.jit(lambda p: WORK[name](lw, p), strict=True)
    for length in range(2, 10) if EVERY_CASE else [2 + len(name) % 4]:
        for dtype in ("float32", "float64") if EVERY_CASE else ["float32"]:
            p = numbers((1003, length), dtype)
            want = WORK[name](torch, torch.tensor(p))
            np.testing.assert_allclose(jitted(lw.asarray(p)).numpy(), want, 1e-5, 1e-6)


def test_some_fields_of_records_are_written_and_the_others_are_left():
    def brighten(pixels):
        pixels[:, :3] += pixels[:, 3:]
        pixels[::-1, ::2] *= 2

    got = numbers((700, 4), "uint8")
    want = got.copy()
    lw.jit(brighten, strict=True)(got), brighten(want)
    assert_same(got, want)


ROWS = {
    "scaled": lambda a: a[:, 1:] * a[0, 1:],
    "mirrored": lambda a: np.pad(a, ((1, 0), (2, 8)), "reflect"),
    "wrapped": lambda a: np.pad(a, 3, "wrap") + np.pad(a, 3),
    "transposed": lambda a: a.T.copy(),
    "chosen": lambda a: a[a[:, 0].astype(int) % 2][:, a[0].astype(int) % 9],
}


@pytest.mark.parametrize("name", ROWS)
def test_rows_that_end_in_an_overlapping_vector_or_start_with_a_head(name, each_isa):
    jitted = lw.jit(ROWS[name], strict=True)
    for dtype in DTYPES[:4] if EVERY_CASE else [DTYPES[(len(name) + len(each_isa)) % 4]]:
        for shape in [(3, 9), (300, 13), (70, 33), (129, 67), (17, 131), (9, 17_001)]:
            for side in ("start", "end"):
                a = numbers(shape, dtype, side)
                assert_same(jitted(a), ROWS[name](a))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_many_long_columns_are_joined_by_transposing(dtype):
    def join(a):
        return np.stack([a[k] + k for k in range(11)], -1), np.tile(a, (1, 2))

    a = numbers((11, 1100), dtype)
    for got, want in zip(lw.jit(join, strict=True)(a), join(a), strict=True):
        assert_same(got, want)
        assert got.strides == want.strides
    assert "tiled" in [kernel.name for kernel in lw.explain(lw.jit(join), a).kernels]


def test_no_element_is_updated_twice():
    def update(a):
        a[:, 1:] += a[:, :1]

    for shape in [(70, 12), (9, 100), (3, 17_001)]:
        got = numbers(shape, "int16")
        want = got.copy()
        lw.jit(update, strict=True)(got), update(want)
        assert_same(got, want)


@pytest.mark.parametrize("rows", [2, 40])
def test_small_or_many_patches_of_a_result_are_written_in_place(rows):
    def patched(a):
        y = a * 2
        for i in [*range(rows)]:
            y[i] = a[-i]
        return y

    a = lw.asarray(numbers((50, 300), "float32"))
    assert lw.jit(patched, strict=True)(a).tolist() == patched(a.numpy()).tolist()
    assert lw.explain(lw.jit(patched), a).kernels[0].bytes_read == 4 * a.numel()


def test_only_many_short_rows_make_a_size_class():
    halve = lw.jit(lambda p: lw.softmax(p * 0.5, 1))

    def compiles(*shape):
        with counting() as grown:
            halve(lw.asarray(np.ones(shape, np.float32)))
        assert grown["launches"] == 1
        return grown["compiles"]

    assert compiles(30, 100) == 1
    assert [compiles(20, 3), compiles(9, 7), compiles(5000, 9)] == [0, 0, 0]
    assert [compiles(5000, 3), compiles(777, 3), compiles(5000, 2)] == [1, 0, 1]


def test_a_short_dim_that_little_work_depends_on_makes_no_size_class():
    both = lw.jit(lambda scores, hidden: (scores.sum(1), hidden + 1))
    hidden = lw.ones(200_000)
    both(lw.ones(600, 2), hidden)
    scores = lw.ones(600, 5)
    with counting() as grown:
        assert both(scores, hidden)[0].tolist() == [5] * 600
    assert grown["compiles"] == 0


def test_a_slice_that_moves_keeps_its_kernel():
    doubled = lw.jit(lambda a, start: a[:, start : start + 3] * 2, strict=True)
    a = numbers((500, 40), "float32")
    doubled(a, 2)
    with counting() as grown:
        assert_same(doubled(a, 17), a[:, 17:20] * 2)
    assert grown["compiles"] == 0
    assert_same(doubled(a, 38), a[:, 38:] * 2)
