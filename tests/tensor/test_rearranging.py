import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import assert_same, counting, from_torch, tensor_jit, to_torch

DATA = np.arange(60, dtype=np.float32).reshape(3, 4, 5)


def moves(library, x):
    return [
        x.flip(0, -1), x.flip(()), x.roll(7), x.roll((1, -13), (0, 2)), x.roll(4, 1),
        x[0, 0, 0].roll(1),
        x.repeat(2, 1, 2, 3), x.repeat(1, 0, 1), x.tile((2,)), x.repeat_interleave(2, 1),
        x.repeat_interleave(3), x.movedim((0, 2), (2, 1)), x.movedim(-1, 0), x.diagonal(),
        x.diagonal(1, 2, 0), x.diagonal(-2, 1, 2), x.diagonal(9), x.tril(), x.triu(-1), x.tril(2),
        x.flatten(), x.flatten(1), x[0, 0, 0].flatten(), x.unflatten(1, (2, 2)), x.mT,
        x[:1].expand_as(x), x.reshape_as(x.mT), x[0].broadcast_to((2, *x.shape[1:])),
        library.stack([x, x * 2], 1), library.stack(x.unbind(1), -1), library.stack([x.sum()] * 2),
        *x.split(2, 2), *x.split([1, 0, 3], 1), *x.split(9), *x.chunk(3, 1), *x.chunk(2),
        *x.unbind(1), x[0].diag(), x[0].diag(-1), x[0].diag(7), x[0, 0].diag(), x[0, 0].diag(2),
        x[0, 0].diag(-1), x[0].trace(), (x * x).diff(), (x * x).diff(2, 1), x.diff(9), x.diff(0),
        (x > 9).diff(dim=0), x.take_along_dim((-x[:1]).argsort(1)[:, :2], 1),
        *library.meshgrid(x[0, 0], x[:, 0, 0], x[0, :, 0], indexing="xy"),
        library.tensordot(x, x, ([0, -1], [0, 2])), library.tensordot(x, x[0]),
        library.tensordot(x[0], x[0, 0], 0), x[0, :, 0].addmv(x[1], x[1, 1], beta=2),
        x[:, :, :1].baddbmm(x, x.mT, alpha=2),
    ]  # fmt: skip


@pytest.mark.parametrize("array", [DATA, DATA.T[::-1, :, 1:], DATA[..., :1]])
def test_operators_agree_with_pytorch(array):
    wanted = moves(torch, to_torch(array))
    for got, want in zip(tensor_jit(lambda x: moves(lw, x))(array), wanted, strict=True):
        assert_same(got, from_torch(want))


def test_empty_tensors():
    x, same = lw.zeros(0, 3), torch.zeros(0, 3)
    for method, args in [
        ("split", (2,)), ("split", (0,)), ("chunk", (3,)), ("unbind", ()), ("unbind", (1,)),
    ]:  # fmt: skip
        shapes = [[tuple(p.shape) for p in getattr(t, method)(*args)] for t in (x, same)]
        assert shapes[0] == shapes[1]
    assert x.roll(2, 0).flip(0).tril().repeat(2, 2).shape == (0, 6)


def test_copies_are_copies_and_views_are_views():
    x = lw.tensor(DATA)
    copies = x.flip(()), x.roll(0, 0), x.repeat(1, 1, 1), x.repeat_interleave(1, 0), lw.stack([x])
    views = *x.split(2), *x.chunk(2), *x.unbind(), x.diagonal(), x.flatten(), x.view(lw.int32)
    assert not any(np.shares_memory(x, y) for y in copies)
    assert all(np.shares_memory(x, y) for y in views)


def test_writes_through_views_under_jit():
    def write(library, x):
        bits = x.view(library.int32)
        x.diagonal(1, 2, 1).mul_(-1)
        x.split(2, 1)[1].add_(x.diagonal().sum())
        bits[0].bitwise_xor_(1)
        x[1] += 1
        return bits

    got, want = DATA.copy(), to_torch(DATA)
    bits = tensor_jit(lambda x: write(lw, x))(got)
    assert_same(bits, from_torch(write(torch, want)))
    assert_same(got, from_torch(want))
    assert np.shares_memory(bits, got)


@pytest.mark.falls_back
def test_view_as_another_dtype():
    x = lw.asarray(DATA, names=("N", "H", "W"))
    assert_same(x.mT.view(np.uint32), DATA.mT.view(np.uint32))
    assert_same(x.view(lw.uint8), DATA.view(np.uint8))
    assert x.view(lw.int16).names == x.view(lw.int32).names == x.names
    with pytest.raises(lw.ShapeError):
        x.view(lw.float64)
    assert_same(lw.jit(lambda x: x.view(lw.uint8))(x), DATA.view(np.uint8))


def test_repeat_interleave_by_a_vector():
    for counts in ([2, 0, 0, 3], [0, 0, 0, 0], [0, 1, 0, 0], [2]):
        assert_same(lw.repeat_interleave(DATA, lw.tensor(counts), 1), DATA.repeat(counts, 1))
    sized = tensor_jit(lambda x, n: x.repeat_interleave(n, 0, output_size=4))
    assert_same(sized(DATA, np.array([1, 0, 3])), DATA.repeat([1, 0, 3], 0))
    for counts, message in ([1, 1, 3], "do not add up"), ([5, -1, 0], "negative"):
        with pytest.raises(lw.ArgumentError, match=message):
            sized(DATA, np.array(counts))


def test_new_sizes_and_arguments_compile_nothing():
    def use(n):
        x = lw.asarray(np.ones((n, n + 1), np.float32))
        return x.roll(n - 3, 1), x.tril(n - 7), x.flip(1), x.repeat(n, 2), lw.stack([x, x])

    use(9)  # shorter rows are size classes
    with counting() as grown:
        for n in range(10, 16):
            use(n)
    assert grown["compiles"] == 0


@pytest.mark.parametrize(
    "call, error",
    [
        (lambda x: x.split([1, 1]), lw.ShapeError), (lambda x: x.split(0), lw.ArgumentError),
        (lambda x: x.chunk(0), lw.ArgumentError), (lambda x: x.roll((1, 2), 0), lw.ArgumentError),
        (lambda x: x.repeat(2), lw.ShapeError), (lambda x: x.tile(-1), lw.ArgumentError),
        (lambda x: x.flip(0, 0), lw.ArgumentError),
        (lambda x: x.diagonal(0, 1, 1), lw.ArgumentError),
        (lambda x: x[0, 0].tril(), lw.ShapeError), (lambda x: lw.stack([x, x[:1]]), lw.ShapeError),
        (lambda x: lw.stack([]), lw.ArgumentError), (lambda x: x.flatten(2, 1), lw.ArgumentError),
        (lambda x: x.movedim(0, (1, 2)), lw.ArgumentError), (lambda x: x.view(bool), lw.DTypeError),
        (lambda x: x.flatten(axis=1), lw.DTypeError), (lambda x: x.unflatten(0, 3), lw.DTypeError),
    ],
)  # fmt: skip
def test_mistakes(call, error):
    with pytest.raises(error):
        call(lw.asarray(DATA))


@pytest.mark.parametrize("shape", [(), (0,), (1,), (7, 40)])
def test_unique_and_bincount(shape):
    rng = np.random.default_rng(0)
    bins = np.asarray(rng.integers(0, 30, shape))
    for array in bins, np.asarray(bins / 2):
        wanted = torch.unique(to_torch(array), return_inverse=True, return_counts=True)
        for got, want in zip(lw.unique(array, True, True, True), wanted, strict=True):
            assert_same(got, from_torch(want))
    bins = bins.ravel()
    assert_same(lw.bincount(bins, minlength=3), np.bincount(bins, minlength=3))
    assert_same(lw.bincount(bins, bins / 4), np.bincount(bins, bins / 4).astype(float))


def test_grids_and_products_keep_names():
    y, x = lw.arange(2, names=["y"]), lw.arange(3, names=["x"])
    assert [grid.names for grid in lw.meshgrid(x, y, indexing="xy")] == [("y", "x")] * 2
    grid = lw.meshgrid(y, x)[0]
    assert lw.tensordot(grid, x, ("x", "x")).names == ("y",)
    assert grid.diff(dim="x").names == grid.unique(return_inverse=True)[1].names == grid.names
