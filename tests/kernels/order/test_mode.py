"""mode and nanmode against a plain reference, through each of their kernels."""

import numpy as np
import pytest
import scipy.stats
import torch

import lanewise as lw
from lanewise.ops import TABLE
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module
from lanewise.tensor.api.derive import derive
from tests.support import FLOATS, assert_same, counting, kernels_built, tensor_jit, using_isa
from tests.support.orderings import assert_same_bits, cases, matrix, modes, placed, under

mode_values = tensor_jit(lambda x: x.mode(-1).values)
mode_counts = derive(lw.Tensor, TABLE["mode_counts"])

# Rows, lengths, and whether the columns are contiguous. Each is about one size class.
SHAPES = [
    (67, (2, 3, 4), False),
    (67, (5, 8), False),
    (67, (9, 12), False),
    (133, (13, 16, 17, 33, 64, 129, 256), False),
    (133, (13, 127, 128, 300), True),
    (13, (257, 700, 1025, 9000), False),
    (9, (4097,), True),
    (1, (32767, 32768), False),
    (7, (40001,), False),
]


def elements(x, indices):
    return x[np.arange(len(x)), indices]


@matrix(*SHAPES)
def test_mode(isa_name, dtype, shape):
    with under(isa_name):
        for _, x in cases(dtype, shape):
            indices, _ = modes(x)
            result = lw.mode(x)
            assert_same_bits(result.indices, indices)
            assert_same_bits(result.values, elements(x, indices))
            assert_same_bits(mode_values(x), elements(x, indices))


@matrix(*SHAPES[2:])
def test_nanmode_with_a_mask_and_nodata(isa_name, dtype, shape):
    with under(isa_name):
        for rng, x in cases(dtype, shape):
            mask = rng.random(x.shape) < rng.choice([0, 0.02, 0.5, 1], (len(x), 1))
            with np.errstate(invalid="ignore"):
                indices, counts = modes(x, mask & (x == x) & (x != 1))
            result = lw.nanmode(x, where=placed(rng, mask, shape[2]), nodata=1)
            assert_same_bits(result.indices, indices)
            assert_same_bits(result.values, np.where(counts, elements(x, indices), x.dtype.type(1)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("shape", [SHAPES[2], SHAPES[5], SHAPES[-1]], ids=str)
def test_counts_are_scipys(shape):
    for _, x in cases(np.float32, shape):
        for policy in ("propagate", "omit"):
            values, counts = mode_counts(x, 1, skip_nan=policy == "omit")
            want = scipy.stats.mode(x, 1, nan_policy=policy)
            np.testing.assert_array_equal(values, want.mode)
            np.testing.assert_array_equal(counts, want.count)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nans_count_as_one_value_and_the_last_zero_gives_the_sign(dtype):
    x = np.array([[2, np.nan, 1, -np.nan, 3], [0, -0.0, 1, 1, 5], [np.nan, 2, np.nan, 2, 7]])
    result = lw.mode(x.astype(dtype))
    assert_same(result.values, np.array([np.nan, -0.0, 2]).astype(dtype))
    assert_same(result.indices, np.array([3, 1, 3]))


def test_a_slice_with_nothing_left():
    x = np.array([[np.nan, np.nan], [np.nan, 4]])
    assert_same(lw.nanmode(x).values, np.array([np.nan, 4]))
    assert_same(lw.nanmode(x).indices, np.array([0, 1]))
    with pytest.raises(lw.LanewiseError, match="pass nodata"):
        lw.nanmode(np.ones((2, 2), np.int32), where=np.array([[True], [False]]))


@pytest.mark.parametrize("dims", [(0, 2), (2, 0), (1, 2), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("size", [(3, 70, 4), (33, 5, 250)], ids=str)
def test_several_dims_count_in_c_order(dims, size):
    x = np.random.default_rng(0).integers(0, 9, size, np.uint8)[::-1, :, 1:]
    flat = np.moveaxis(x, sorted(dims), range(-len(dims), 0))
    kept = flat.shape[: -len(dims)]
    flat = flat.reshape(int(np.prod(kept)), -1)
    indices, _ = modes(flat)
    result = lw.mode(x, dims)
    assert_same(result.indices, indices.reshape(kept))
    assert_same(result.values, elements(flat, indices).reshape(kept))


def test_majority_downsampling_is_one_kernel_and_keeps_names():
    image = np.random.default_rng(0).integers(0, 4, (40, 300), np.uint8)
    majority = tensor_jit(
        lambda x: (x + 1).unfold("y", 4, 4).unfold("x", 4, 4).mode((-2, -1)).values
    )
    with counting() as grown:
        result = majority(lw.asarray(image, names=("y", "x")))
    blocks = image.reshape(10, 4, 75, 4).transpose(0, 2, 1, 3).reshape(10, 75, 16)
    assert_same(result, scipy.stats.mode(blocks + 1, -1).mode)
    assert (result.names, grown["launches"]) == (("y", "x"), 1)


@pytest.mark.parametrize("size", [(), (1,), (4, 1), (0, 3), (1, 5)], ids=str)
@pytest.mark.parametrize("keepdim", [False, True])
def test_degenerate_shapes_are_pytorchs(size, keepdim):
    x = np.ones(size, np.float32)
    for got, want in zip(lw.mode(x, -1, keepdim), torch.mode(torch.tensor(x), -1, keepdim)):
        assert_same(got, want.numpy())


def test_an_empty_dim_is_refused():
    with pytest.raises(IndexError, match="dim 1 is empty"):
        lw.mode(np.ones((3, 0)))


def test_the_gradient_goes_to_the_index():
    x = np.array([[1, 2, 2, 5], [np.nan, np.nan, np.nan, np.nan], [7, 7, 3, 9]])
    weights, want = np.array([2.0, 3, 4]), np.zeros((3, 4))
    want[0, 2], want[1, 3], want[2, 1] = weights
    assert_same(lw.grad(lambda x: (x.mode(1).values * weights).sum())(x), want)
    want[1, 3], want[2] = 0, [0, 0, 4, 0]
    assert_same(lw.grad(lambda x: (x.nanmode(1, nodata=7).values * weights).sum())(x), want)


def test_every_length_takes_a_few_kernels():
    data = np.random.default_rng(0).integers(0, 9, (20, 2000), np.uint8)
    with kernels_built() as kernels:
        for length in range(1, 2001):
            lw.mode(data[:, :length].copy())
    assert len(kernels) <= 8


def test_the_kernels_compile_for_arm():
    portable = isa.available()["generic"]
    with using_isa(portable), kernels_built() as kernels:
        for size in (20, 20), (20, 2000), (1, 40000):
            lw.nanmode(np.ones(size, np.float32))
    assert len(kernels) >= 7
    for kernel in kernels:
        assert native.object_code(print_module(kernel, isa.AARCH64), isa.AARCH64)
