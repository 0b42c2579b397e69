"""What becomes one kernel, and that fused views, joins and layouts read the right elements."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import assert_same, counting, fenced, forget_programs, sample, tensor_jit

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((2, 37, 37)).astype("f")
INDEX = RNG.integers(0, 37, (37, 5))


def softmax(x):
    weights = (x - x.amax(1, keepdim=True)).exp()
    return weights / weights.sum(1, keepdim=True)


def layer_norm(x, weight):
    centred = x - x.mean(1, keepdim=True)
    return centred / ((centred * centred).mean(1, keepdim=True) + 1e-5).sqrt() * weight[0] + 1


ONE_KERNEL = {
    "chain": lambda a, b: lw.log1p(lw.maximum(a - b, 0)).expm1() * 2,
    "views": lambda a, b: a.T[1:, ::2] + b[:-1, ::-2].exp(),
    "reshape": lambda a, b: a.T.reshape(-1) * b.reshape(-1),
    "broadcast": lambda a, b: a * (b[0] + 1) + b[:, :1],
    "several outputs": lambda a, b: (a.exp() + 1, a.exp() * b, a - b),
    "pad": lambda a, b: a.pad((1, 1, 2, 2), "reflect") + b.pad((2, 0, 0, 4)),
    "cat": lambda a, b: lw.cat([a.exp(), b * 2, a], 1) + 1,
    "cat reduced": lambda a, b: lw.cat([a.exp(), b]).amax(0),
    "gather": lambda a, b: (a * b).gather(1, INDEX).exp(),
    "around a sum": lambda a, b: (a * b).exp().sum(0).sqrt() + b[0],
    "two sums": lambda a, b: (a.sum(1), (a * b).amax(1)),
    "variance": lambda a, b: (a * b).exp().std(1),
    "softmax": lambda a, b: softmax(a + b),
    "softmax down columns": lambda a, b: a.softmax(0),
    "layer norm": layer_norm,
    "scan": lambda a, b: (a * b).exp().cumsum(1),
    "division and its check": lambda a, b: a.int() % (b.int().abs() + 1),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_one_kernel_gives_the_eager_result(name):
    function = ONE_KERNEL[name]
    with counting() as grown:
        got = tensor_jit(function)(A, B)
    assert grown["launches"] == 1
    want = function(lw.asarray(A), lw.asarray(B))
    for ours, theirs in zip(*(x if isinstance(x, tuple) else [x] for x in (got, want))):
        np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), rtol=2e-6, atol=1e-6)


def test_a_root_that_is_read_transposed_is_finished_first():
    def function(x):
        y = x.exp()
        return y + y.T - y.sum(0, keepdim=True).T

    y = np.exp(A)
    np.testing.assert_allclose(tensor_jit(function)(A), y + y.T - y.sum(0)[:, None], rtol=1e-5)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "bool"])
def test_mixed_layouts(each_isa, dtype):
    pick = tensor_jit(
        lambda a, b: (lw.maximum(a, b.transpose(1, 2)), b.transpose(1, 2).contiguous())
    )
    peak = tensor_jit(lambda a, b: [lw.minimum(a, b.transpose(1, 2)).amax(dim) for dim in (1, 2)])
    for rows, columns in [(2, 3), (3, 200), (129, 2), (64, 64), (67, 131)]:
        for side in ("start", "end"):
            a = fenced(sample(RNG, (2, rows, columns), dtype), side)
            b = fenced(sample(RNG, (2, columns, rows), dtype), side)
            flipped = b.transpose(0, 2, 1)
            larger, copy = pick(a, b)
            assert_same(larger, np.maximum(a, flipped))
            assert_same(copy, flipped)
            for dim, got in zip((1, 2), peak(a, b)):
                assert_same(got, np.minimum(a, flipped).max(dim))


@pytest.mark.parametrize("count", [1, 3, 40])
@pytest.mark.parametrize("dim", [0, 1])
def test_cat(each_isa, count, dim):
    sizes = [0, 19, 1, 2, 70] * 8
    pieces = [sample(RNG, (n, 5) if dim == 0 else (5, n), "int16") for n in sizes[1 : count + 1]]
    pieces = [fenced(piece, "start" if k % 2 else "end") for k, piece in enumerate(pieces)]
    with counting() as grown:
        assert_same(lw.cat(pieces, dim), np.concatenate(pieces, dim))
    assert grown["compiles"] <= 4


def test_cat_promotes_and_checks():
    assert lw.cat([np.zeros(2, "u1"), lw.zeros(0), np.zeros(1, "i1")]).dtype == lw.float32
    with pytest.raises(lw.ShapeError, match=r"\(2, 3\) and \(2, 4\) differ outside dim 0"):
        lw.cat([lw.zeros(2, 3), lw.zeros(2, 4)])


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("dim", [0, 1])
def test_gather(each_isa, dtype, dim):
    source = fenced(sample(RNG, (37, 37), dtype), "end")
    index = RNG.integers(0, 37, (37, 37))
    assert_same(lw.gather(source, dim, index), np.take_along_axis(source, index, dim))
    for bad in (37, -1, 2**62):
        index[20, 36] = bad
        with pytest.raises(IndexError, match=f"gather: an index is out of range for dim {dim}"):
            lw.gather(source, dim, index)


def test_intermediates_share_memory():
    import tracemalloc

    @tensor_jit
    def smooth(x):
        for _ in range(12):
            x = (x - x.amax(0)).T.exp()
            x = x + x.T
        return x

    array = np.zeros((512, 512), "f")
    smooth(array)
    tracemalloc.start()
    smooth(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * array.nbytes


def test_a_graph_of_ten_thousand_nodes():
    def walk(x, y):
        for _ in [None] * 2500:  # a range this long would not be unrolled
            x, y = (x + y) * 3, y ^ (x - 1)
        return x

    x, y = sample(RNG, (2, 50), "int32")
    assert_same(tensor_jit(walk)(x, y), walk(x, y))


def test_a_size_that_is_one_only_while_tracing_keeps_its_place_in_memory():
    windows = tensor_jit(lambda x: (x + 1).unfold(0, 2, 1))
    for rows in (2, 5):
        array = np.asfortranarray(sample(RNG, (rows, 7), "f"))
        assert_same(windows(array), np.lib.stride_tricks.sliding_window_view(array + 1, 2, 0))


def test_long_chains_of_slices_and_reshapes():
    def differences(x):
        for _ in [None] * 400:
            x = x[1:] - x[:-1]
        return x

    def shuffles(x):
        for _ in [None] * 60:
            x = x.T.reshape(x.shape) + 1
        return x

    array = sample(RNG, (60, 10), "int32")
    assert_same(tensor_jit(differences)(array.ravel()), differences(array.ravel()))
    assert_same(tensor_jit(shuffles)(array), shuffles(array))


def test_an_algorithm_of_which_nothing_is_read():
    assert tensor_jit(lambda x: x.sort(1).values[:, :-1])(A[:, :1]).shape == (37, 0)


def test_a_repeated_layer_is_built_once_and_a_slightly_different_one_is_not():
    def reference(x, a, b, changes):
        for start, shift, same in changes:
            x = np.exp(x @ a[start : start + 8, :8] * shift)
            x /= x.sum(1, keepdims=True)
            x = x @ b[:8, :8] * (x if same else b[8:16, :8])
        return x

    def loads(changes):
        def layers(x, a, b):
            for start, shift, same in changes:
                x = softmax(x @ a[start : start + 8, :8] * shift)
                x = x @ b[:8, :8] * (x if same else b[8:16, :8])
            return x

        fixed = [*map(lw.asarray, (A[:8, :8], A, B))]
        forget_programs()
        before = lw.counters()
        result = tensor_jit(lambda: layers(*fixed))()
        np.testing.assert_allclose(result, reference(A[:8, :8], A, B, changes), atol=1e-5)
        return sum(lw.counters()[key] - before[key] for key in ("compiles", "cache_hits"))

    usual = (0, 1.0, True)
    assert loads([usual] * 6) == loads([usual] * 3)
    loads([usual, usual, (1, 1.0, True), (0, 2.0, True), (0, 1.0, False), usual])
