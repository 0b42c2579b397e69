"""sort, argsort and topk against a stable sort, through each of their kernels."""

import tracemalloc

import numpy as np
import pytest
import torch

import lanewise as lw
from lanewise.kernels.order import quicksort
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module
from tests.support import assert_same, forget_programs, kernels_built, tensor_jit, using_isa
from tests.support.orderings import assert_same_bits, cases, matrix, stable_order, under

sorted_values = tensor_jit(lambda x, descending: x.sort(-1, descending).values)

# Rows, lengths, and whether the columns are contiguous. Each is about one size class.
SHAPES = [
    (67, (2, 3, 4), False),
    (67, (5, 8, 9, 12), True),
    (67, (5, 9, 13, 24, 25, 33, 48), False),
    (133, (17, 256, 257), True),
    (13, (25, 32, 33, 49, 64, 65, 128, 129, 256, 257, 513, 2047, 2048, 9000), False),
    (9, (1025,), True),
    (1, (32767, 32768), False),
    (7, (65537,), False),
]


def check(result, x, order):
    assert_same_bits(result.indices, order)
    assert_same_bits(result.values, np.take_along_axis(x, order, -1))


@matrix(*SHAPES)
def test_sort(isa_name, dtype, shape):
    descending = bool((dtype.num + len(shape[1])) % 2)
    with under(isa_name):
        for _, x in cases(dtype, shape):
            result = lw.sort(x, descending=descending)
            check(result, x, stable_order(x, descending))
            assert_same_bits(sorted_values(x, descending), result.values)


@matrix((67, (9, 24, 48), False), (13, (65, 300, 5000), False), (9, (1025,), True), SHAPES[-1])
def test_topk(isa_name, dtype, shape):
    largest = bool((dtype.num + len(shape[1])) % 2)
    with under(isa_name):
        for _, x in cases(dtype, shape):
            order, length = stable_order(x, largest), x.shape[1]
            for k in {2, 5, max(length // 16, 2), max(length // 16 + 1, 2), length}:
                check(lw.topk(x, k, largest=largest), x, order[:, :k])


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_one_short_row_out_of_order_among_rows_in_order(dtype):
    for length in (5, 17):
        for row in range(19):
            x = np.tile(np.arange(length, dtype=dtype) // 2, (19, 1))
            x[row, 1 + row % (length - 1)] = -1
            check(lw.sort(x), x, stable_order(x))
            check(lw.topk(x, 3, largest=False), x, stable_order(x)[:, :3])


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_topk_when_the_best_share_a_lane(dtype):
    x = np.random.default_rng(0).permutation(1 << 18).astype(dtype)
    x[::64] += 1 << 20
    for k in (2, 5, 100):
        check(lw.topk(x, k), x, stable_order(x, True)[:k])


def test_quicksort_is_right_once_it_has_given_up_on_samples(monkeypatch):
    monkeypatch.setattr(quicksort, "_SAMPLED_PIVOTS_PER_BIT", 0)
    monkeypatch.setattr(quicksort, "_sorter", quicksort._sorter.__wrapped__)
    with kernels_built():
        for _, x in cases(np.int64, (13, (3000,), False)):
            assert_same_bits(sorted_values(x, False), np.sort(x))
    forget_programs()


def test_slices_of_more_than_two_billion_elements():
    length = 2**31 + 2**16
    x = np.zeros(length, np.uint8)  # pages that are only read take no memory
    x[[7, length - 9]] = 3, 5
    assert lw.topk(x, 3).indices.tolist() == [length - 9, 7, 0]
    assert [result.item() for result in lw.mode(x)] == [0, length - 1]


@pytest.mark.parametrize("name", ["sort", "mode"])
def test_scratch_memory_follows_the_slice(name, set_threads):
    set_threads(2)
    x = lw.asarray(np.random.default_rng(0).standard_normal((2000, 500)))
    getattr(x, name)()
    tracemalloc.start()
    outputs = sum(np.asarray(result).nbytes for result in getattr(x, name)())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - outputs < 100_000


@pytest.mark.parametrize("size", [(3, 7, 5), (3, 300, 2)], ids=str)
def test_any_dim_and_strides_with_a_fused_producer(size):
    x = np.random.default_rng(0).integers(0, 99, size).astype(np.float32)[::-1, ::2].transpose()
    for dim in range(3):
        got = tensor_jit(lambda x: (1 - x).argsort(dim))(x)  # noqa: B023
        assert_same(got, np.argsort(1 - x, dim, kind="stable"))


@pytest.mark.parametrize("size", [(), (1,), (0,), (4, 1), (0, 3), (3, 0), (0, 99)], ids=str)
def test_degenerate_shapes_are_pytorchs(size):
    x = np.ones(size, np.float32)
    for got, want in zip(lw.sort(x), torch.sort(torch.tensor(x), stable=True)):
        assert_same(got, want.numpy())


@pytest.mark.parametrize("length", [5, 500])
@pytest.mark.parametrize("k", [0, 1])
def test_the_smallest_k(length, k):
    x = np.random.default_rng(0).standard_normal((3, length))
    for got, want in zip(lw.topk(x, k), torch.topk(torch.tensor(x), k)):
        assert_same(got, want.numpy())


@pytest.mark.parametrize("k", [-1, 4])
def test_a_k_out_of_range_is_refused(k):
    with pytest.raises(lw.LanewiseError, match=f"k is {k}, but must be from 0 to 3"):
        lw.topk(np.ones(3), k)


def test_names_and_out():
    x = lw.asarray(np.array([[3, 1, 2], [0, 5, 4]]), names=("row", "item"))
    assert x.topk(2, "item").indices.names == x.argsort("row").names == ("row", "item")
    indices = lw.zeros((2, 3), dtype=lw.int64)
    lw.sort(x, "item", out=(x, indices))
    assert (x.tolist(), indices.tolist()) == ([[1, 2, 3], [0, 4, 5]], [[1, 2, 0], [0, 2, 1]])


@pytest.mark.parametrize(
    "take", [lambda x: x.sort(0, True), lambda x: x.topk(3, 1, False)], ids=["sort", "topk"]
)
def test_gradients_are_pytorchs(take):
    x = np.random.default_rng(0).standard_normal((4, 6))
    leaf = torch.tensor(x, requires_grad=True)

    def loss(x):
        values = take(x).values
        return (values * values.cumsum(1)).sum()

    loss(leaf).backward()
    np.testing.assert_allclose(lw.grad(loss)(x), leaf.grad, rtol=1e-12)


def test_every_length_and_k_takes_a_few_kernels():
    data = np.random.default_rng(0).standard_normal((20, 2000), np.float32)
    with kernels_built() as kernels:
        for length in range(1, 2001):
            x = data[:, :length].copy()
            lw.sort(x), lw.topk(x, 1 + length % 97 % length)
    assert len(kernels) <= 24


def test_the_kernels_compile_for_arm():
    with using_isa(isa.available()["generic"]), kernels_built() as kernels:
        for size in (20, 16), (1, 40000):
            lw.sort(np.ones(size)), lw.topk(np.ones(size, np.float16), 2)
    assert len(kernels) >= 8
    for kernel in kernels:
        assert native.object_code(print_module(kernel, isa.AARCH64), isa.AARCH64)
