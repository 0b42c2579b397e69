import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import (
    ALL,
    assert_same,
    counting,
    fenced,
    from_torch,
    sample,
    tensor_jit,
    to_torch,
)

DATA = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
ROWS, GRID = np.array([1, 0, -1]), np.array([[0], [2]])
PLANE = np.arange(12).reshape(3, 4) % 3 == 0
INTEGER_KEYS = [
    ([1, 0],), (slice(None), ROWS), (..., GRID), (slice(None), ROWS, GRID),
    (ROWS, slice(None), GRID),
    (0, slice(None), ROWS), (None, 1, [0, 2], None, slice(1, None, 2)), (ROWS, ..., ROWS),
    (np.array(1), ROWS), (slice(None), np.zeros((0, 2), np.int64)), (..., np.int32([4, 0])),
    (np.array(1), slice(None), ROWS), (slice(None), ROWS, np.array(2), ROWS), (..., np.array(2)),
]  # fmt: skip
MASK_KEYS = [
    (DATA % 7 < 2,), (slice(None), PLANE), ([False, True],), (1, PLANE, [0, 1, 2, 4]),
    (..., [True, False, True, False, True]), (DATA < 0,), (DATA == 3,), (np.array(True),),
]  # fmt: skip


def for_torch(key):
    return tuple(to_torch(item) if isinstance(item, np.ndarray) else item for item in key)


@pytest.mark.parametrize("key", INTEGER_KEYS + MASK_KEYS)
def test_reading_and_writing_agree_with_pytorch(key):
    want = to_torch(DATA)
    picked = from_torch(want[for_torch(key)])
    x = lw.tensor(DATA)
    assert_same(x[key], picked)
    for value in (-1, -picked.copy()):  # elements that meet are equal, whichever PyTorch keeps
        x[key] = value
        want[for_torch(key)] = value if isinstance(value, int) else to_torch(value)
        assert_same(x, from_torch(want))


def test_jit_gives_the_eager_result():
    def function(x):
        results = []
        for key in INTEGER_KEYS[1:7]:
            x[key] += 1
            results.append(x[key] * 2)
        x[x > 100] = 0
        x[:, PLANE] = x[0, 0, 0, 1]
        return results

    eager, jitted = lw.tensor(DATA), lw.tensor(DATA)
    for got, want in zip(tensor_jit(function)(jitted), function(eager)):
        assert_same(got, want)
    assert_same(jitted, eager)


def test_a_dict_indexes_by_name():
    x = lw.tensor(DATA, names=["N", "C", "H", "W"])
    picked = x[{"W": slice(1, 3), "C": 2, 0: [1, 0]}]
    assert picked.names == ("N", "H", "W")
    assert_same(picked, DATA[[1, 0], 2, :, 1:3])
    x[{"H": 0}] = [1, 2, 3, 4, 5]
    assert_same(x[1, 1, 0], np.float32([1, 2, 3, 4, 5]))


def test_every_dtype_moves_unchanged():
    rng = np.random.default_rng(0)
    move = tensor_jit(lambda x, i: (x.index_select(0, i), x.index_copy(0, i, x[:3])))
    index = np.uint8([4, 0, 2])
    for dtype in ALL:
        x = sample(rng, (5, 19), dtype, edges=0.3)
        copied = x.copy()
        copied[index] = x[:3]
        for got, want in zip(move(x, index), (x[index], copied)):
            assert_same(got, want)


@pytest.mark.parametrize("dim", [0, 1])
def test_equal_indices_land_in_order(each_isa, set_threads, dim):
    rng = np.random.default_rng(1)
    set_threads(3)
    shape = (7, 1501) if dim == 0 else (1501, 7)
    base = sample(rng, shape, np.float32)
    source = sample(rng, (200, 1501) if dim == 0 else (1501, 200), np.float32) * 1e3
    for index in (rng.integers(0, 7, source.shape), rng.integers(0, 7, 200)):
        places = list(np.indices(source.shape))
        places[dim] = index if index.ndim == 2 else index[places[dim]]
        added, copied = base.copy(), base.copy()
        np.add.at(added, tuple(places), source)
        copied[tuple(places)] = source
        add, copy = (
            ("scatter_add_", "scatter_") if index.ndim == 2 else ("index_add_", "index_copy_")
        )
        for method, want in (add, added), (copy, copied):
            assert_same(getattr(lw.asarray(fenced(base, "end")), method)(dim, index, source), want)


def test_accumulating_through_a_broadcast_index():
    index = np.broadcast_to(np.int64(2), (50, 3))
    assert lw.zeros(4, 3).scatter_add(0, index, lw.ones(50, 3)).sum(1).tolist() == [0, 0, 150, 0]


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.float16, np.float64])
def test_index_put_accumulates_over_several_dims(dtype):
    rng = np.random.default_rng(2)
    base, values = sample(rng, (3, 4, 2), dtype), sample(rng, (5, 6, 2), dtype)
    indices = rng.integers(-3, 3, (5, 1)), rng.integers(0, 4, (5, 6))
    want = base.copy()
    np.add.at(want, indices, values)
    assert_same(lw.index_put(base, indices, values, accumulate=True), want)


def test_operators_agree_with_pytorch():
    def everything(x, index, grid):
        point, first = x[0, 0, 0], index[1]
        return [
            x.index_add(1, index, x[:, :2] * 2, alpha=3), x.scatter(2, grid, x),
            x.scatter(0, grid, 2.5),
            x.scatter(-1, grid, value=7), x.scatter_add(1, grid, x), x.masked_fill(x[0] > 9, point),
            x.index_select(2, first), point.index_select(0, first),
            point.scatter_add(0, first, point),
            point.index_add(0, first, point), x.index_copy(0, index[:0], x[:0]),
        ]  # fmt: skip

    arrays = DATA[1], np.array([3, 0]), np.array([[[2, 1]], [[1, 0]]])
    for got, want in zip(tensor_jit(everything)(*arrays), everything(*map(to_torch, arrays))):
        assert_same(got, from_torch(want))


def test_an_update_in_place_costs_only_its_indices():
    x, index = lw.zeros(50, 60).T, lw.tensor([1, 2])
    with counting() as grown:
        x[index, index] = 1.0
    assert grown["launches"] == 2  # the check, and the write
    assert x.sum().item() == 2


def test_a_source_that_overlaps_its_destination():
    x = lw.arange(6)
    x[[5, 4, 3, 2, 1, 0]] = x
    assert x.tolist() == [5, 4, 3, 2, 1, 0]
    x.index_add_(0, x, x)
    assert x.tolist() == [5] * 6


@pytest.mark.parametrize(
    "write",
    [
        lambda x, i: x.__setitem__(i, 1), lambda x, i: x.__setitem__((i * 0, i), 1),
        lambda x, i: x.index_add_(0, i, lw.ones(3, 3)), lambda x,
        i: x.index_copy_(1, i, lw.ones(3, 3)),
        lambda x, i: x.scatter_(0, i[None], 1), lambda x, i: x.index_put_((i,), 1, accumulate=True),
    ],
)  # fmt: skip
def test_a_bad_index_writes_nothing(write):
    x = lw.zeros(3, 3)
    for bad in (3, -4, 2**62, -(2**63)):
        with pytest.raises(lw.BoundsError, match=r"out of range for dim \d of size 3"):
            write(x, lw.tensor([0, 1, bad]))
    assert not x.any()


def test_masked_select_and_nonzero(each_isa):
    rng = np.random.default_rng(3)
    for dtype in (np.uint8, np.float32):
        for density in (0, 0.02, 0.5, 1):
            x = sample(rng, (37, 53), dtype)
            mask = rng.random(x.shape) < density
            assert_same(lw.masked_select(fenced(x, "end"), fenced(mask, "end")), x[mask])
            assert_same(lw.nonzero(mask), np.argwhere(mask))
    assert_same(lw.masked_select(x.T, mask[:, 0]), x.T[:, mask[:, 0]].ravel())


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_threads_share_a_long_mask(each_isa, set_threads, dtype, threads):
    set_threads(threads)
    rng = np.random.default_rng(4)
    above = tensor_jit(lambda x, noise, bar: (x + x)[noise > bar])
    for length in (32_767, 32_768, 100_003, 1_000_001):
        x, noise = sample(rng, (length,), dtype), rng.random(length)
        place = np.arange(length)
        ends = (place < 3) | (place == length - 1)
        for mask in (noise > 0.5, noise > 0.999, noise >= 0, ends, place > length // 2):
            assert_same(lw.masked_select(fenced(x, "end"), fenced(mask, "end")), x[mask])
            assert_same(lw.nonzero(mask), np.argwhere(mask))
        with np.errstate(over="ignore"):
            assert_same(above(x, noise, 0.7), (x + x)[noise > 0.7])


def test_nonzero_agrees_with_pytorch():
    for x in (
        np.float32([0, -0.0, np.nan, 2]),
        np.array(3),
        np.array(0),
        np.zeros((2, 0)),
        DATA % 9,
    ):
        assert_same(lw.nonzero(x), from_torch(to_torch(x).nonzero()))
        wanted = to_torch(x).nonzero(as_tuple=True)
        for got, want in zip(lw.nonzero(x, as_tuple=True), wanted, strict=True):
            assert_same(got, from_torch(want))


@pytest.mark.parametrize(
    "function",
    [lw.nonzero, lw.one_hot, lambda x: x[x > 0], lambda x: x.repeat_interleave(x)],
)
def test_jit_takes_a_size_that_depends_on_data(function):
    assert_same(tensor_jit(function)(np.arange(3)), function(lw.arange(3)))


def test_one_hot():
    labels = np.array([[2, 0], [1, 2]])
    assert_same(lw.one_hot(labels), np.eye(3, dtype=np.int64)[labels])
    assert_same(tensor_jit(lambda x: lw.one_hot(x, 5))(labels), np.eye(5, dtype=np.int64)[labels])


def test_gradients_agree_with_pytorch():
    def loss(x, index):
        y = x.clone()
        y[index[:2], index[1:3]] = x[0, :2] * 3
        y = y.index_add(1, index, x[:, index] * x).index_put((index,), x[1], accumulate=True)
        y.diagonal().mul_(x[2])
        return (y[y > 5] * y.masked_select(y > 5)).sum() + (y[index, index] * x[3]).sum()

    x, index = np.arange(16.0).reshape(4, 4), np.array([3, 0, 3, 1])
    leaf = to_torch(x).requires_grad_()
    (want,) = torch.autograd.grad(loss(leaf, to_torch(index)), leaf)
    assert_same(lw.grad(loss)(x, index), from_torch(want))


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: x[[0.5]], lw.DTypeError, "integer dtype"),
        (lambda x: x["N"], lw.DTypeError, "an index must be"),
        (lambda x: x[True], lw.DTypeError, "an index must be"),
        (lambda x: x[[0], [0], [0]], lw.BoundsError, "too many indices"),
        (lambda x: x[[0, 1], [0, 1, 2]], lw.BoundsError, "do not broadcast"),
        (lambda x: x[[True]], lw.BoundsError, "mask does not match"),
        (lambda x: x[x[0] > 0], lw.NamingError, "'N' and 'C'"),
        (lambda x: x[{"c": 0}], lw.NamingError, "did you mean 'C'"),
        (lambda x: x[{"C": 0, 1: 0}], lw.ArgumentError, "more than once"),
        (lambda x: x[{"C": None}], lw.DTypeError, "exactly one dim"),
        (lambda x: x.__setitem__([0], lw.ones(2)), lw.ShapeError, "cannot write"),
        (lambda x: x.index_select(0, lw.tensor([-1])), lw.BoundsError, "out of range"),
        (lambda x: x.index_add(0, lw.tensor([0]), x), lw.ShapeError, r"shape \(1, 3\)"),
        (lambda x: x.scatter(0, x.long(), x.double()), lw.DTypeError, "dtype float32"),
        (lambda x: x.scatter(0, x.long()), lw.ArgumentError, "either src or value"),
        (lambda x: x.masked_fill(x, 0), lw.DTypeError, "mask must be bool"),
        (lambda x: x.byte().masked_fill(x > 0, 300), lw.ScalarOverflowError, "300"),
        (lambda x: lw.one_hot(x.long(), 1), lw.BoundsError, "out of range"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call(lw.ones(2, 3, names=("N", "C")))


def _swap(m, x, i, j):
    x[i], x[j] = x[j], x[i]


def _increment(m, x, i, j):
    x[:, j] += x[i, j].sum()


def _later_writes(m, x, i, j):
    row = x[i]
    x.mul_(2)
    i.zero_()
    return row + 0


# Each takes the library, a tensor and two 0-d indices.
THROUGH_POSITIONS = [
    lambda m, x, i, j: x[i][j].__setitem__(slice(1, None), -1),
    lambda m, x, i, j: x[None, i, :, j].mT.diagonal().neg_() + 0,
    lambda m, x, i, j: x[i].flatten().add_(1) + 0,
    lambda m, x, i, j: (x[:, j].flatten().add_(1), x[..., j].contiguous().neg_())[0],
    lambda m, x, i, j: x[:, j, i] @ x[i, :, j].T + x[..., j].sort(1).values.sum(),
    lambda m, x, i, j: x[:1].expand(2, -1, -1, -1)[:, j].sort(0).values,
    lambda m, x, i, j: x.unfold(3, 3, 1)[i, j] @ x[i, :, j].cumsum(0),
    _swap, _increment, _later_writes,
]  # fmt: skip


@pytest.mark.parametrize("function", THROUGH_POSITIONS)
def test_a_0d_index_gives_a_view(function):
    jitted = tensor_jit(lambda *args: function(lw, *args))
    for positions in (1, 0), (0, -1):
        want = torch.tensor(DATA)
        result = function(torch, want, *map(torch.tensor, positions))
        for call in jitted, lambda *args: function(lw, *args):
            x = lw.tensor(DATA)
            got = call(x, *map(lw.tensor, positions))
            assert_same(x, from_torch(want))
            assert got is result is None or got.tolist() == result.tolist()


def test_a_view_that_jit_cannot_return_refuses_writes():
    x, i = lw.tensor(DATA, names=[*"abcd"]), lw.tensor(1)
    view, own = tensor_jit(lambda x, i: (x[{"b": i}], (x + 0)[:, i]))(x, i)
    assert view.names == own.names == ("a", "c", "d")
    assert_same(view, DATA[:, 1])
    assert_same(own.neg_(), -DATA[:, 1])
    with pytest.raises(lw.WriteError):
        view[0] = 1
    with pytest.raises(lw.BoundsError):
        tensor_jit(lambda x, i: x[i + 1][0].zero_())(x, i)
    assert_same(x, DATA)


def test_a_gradient_passes_through_a_0d_index():
    def loss(x, i):
        y = x * 1
        y[i].mul_(3)
        return y[:, i].sum()

    assert lw.grad(loss)(lw.ones(2, 2), lw.tensor(1)).tolist() == [[0, 1], [0, 3]]


def test_a_slice_takes_0d_tensors():
    x, n = lw.arange(6), lw.tensor(2)
    x[-n:] = 0
    assert x[n::n].tolist() == [2, 0]
    assert tensor_jit(lambda x, n: x[:n])(x, n).tolist() == [0, 1]
