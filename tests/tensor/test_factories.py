import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import assert_same, counting, from_torch


@pytest.mark.parametrize(
    "args",
    [(5,), (0,), (2, 40, 7), (5, -3, -2), (2.5,), (1, 2.5, 0.25), (3, 0, -0.5), (2**60, 2**60 + 3)],
)
def test_arange(args):
    assert_same(lw.arange(*args), from_torch(torch.arange(*args)))


def test_arange_rounds_each_element_once():
    assert_same(lw.arange(0, 1000, 0.1), (np.arange(10000) * 0.1).astype(np.float32))
    assert_same(lw.arange(256, dtype=lw.uint8), np.arange(256).astype(np.uint8))


def test_linspace_hits_both_ends():
    for steps in (0, 1, 2, 7, 100):
        got = np.asarray(lw.linspace(0.1, -7, steps, dtype=lw.float64))
        np.testing.assert_allclose(got, np.linspace(0.1, -7, steps), rtol=0, atol=2e-15)
        assert got[:1].tolist() + got[1:][-1:].tolist() == [0.1, -7][:steps]
    assert_same(lw.linspace(0, 10, 4, dtype=lw.int32), np.int32([0, 3, 6, 10]))


def test_eye():
    assert_same(lw.eye(3), np.eye(3, dtype=np.float32))
    assert_same(lw.eye(2, 5, dtype=bool), np.eye(2, 5, dtype=bool))
    assert lw.eye(0, 2).shape == (0, 2)


def test_new_lengths_compile_nothing():
    def make(n):
        return lw.arange(n), lw.arange(0.5, n / 2, 0.25), lw.linspace(0, 1.0, n), lw.eye(n)

    make(5)
    with counting() as grown:
        lengths = [len(make(n)[1]) for n in range(6, 20)]
    assert lengths == [2 * n - 2 for n in range(6, 20)]
    assert grown["compiles"] == 0


def test_a_float_range_under_grad():
    gradient = lw.grad(lambda x, end: (x * lw.arange(0.0, end, 0.5)).sum())
    assert [gradient(2.0, end).item() for end in (2.0, 3.0, 2.0)] == [3, 7.5, 3]


def test_tensor_copies_and_new_keeps_the_dtype():
    array = np.arange(3, dtype=np.int16)
    x = lw.tensor(array, names=["N"])
    assert not np.shares_memory(x, array)
    made = x.new_zeros(3), x.new_ones(3), x.new_full((3,), 2), x.new_tensor([3, 3, 3])
    for value, y in enumerate(made):
        assert_same(y, np.full(3, value, np.int16))
        assert y.names == (None,)
    assert x.new_empty(2, 1, names=("A", "B")).names == ("A", "B")
    assert lw.empty_like(x).names == ("N",)


@pytest.mark.parametrize(
    "call, error",
    [
        (lambda: lw.arange(0, 5, 0), lw.ArgumentError), (lambda: lw.arange(5, 0), lw.ArgumentError),
        (lambda: lw.arange(np.inf), lw.ArgumentError),
        (lambda: lw.arange(np.nan), lw.ArgumentError),
        (lambda: lw.arange(257, dtype=lw.uint8), lw.ScalarOverflowError),
        (lambda: lw.arange("5"), lw.DTypeError), (lambda: lw.linspace(0, 1, -1), lw.ShapeError),
        (lambda: lw.eye(-1), lw.ShapeError), (lambda: lw.eye(2, names=("A",)), lw.NamingError),
    ],
)  # fmt: skip
def test_mistakes(call, error):
    with pytest.raises(error):
        call()


def test_shapes_that_no_array_can_have_are_refused():
    with pytest.raises(lw.ShapeError, match="at most 64 dims, not 65"):
        lw.zeros(*[1] * 64).unsqueeze(0)
    with pytest.raises(lw.ShapeError, match="too large to address"):
        lw.empty(2**31, 2**31)


@pytest.mark.parametrize(
    "make", [lw.zeros, lambda n: lw.ones(4).repeat(n), lambda n: lw.ones(2).pad((0, n))]
)
def test_a_size_never_wraps(make):
    make(3)
    for size in 2**62, 2**64 - 5, 2**64 + 3:
        with pytest.raises(lw.ShapeError, match="too large to address"):
            make(size)
