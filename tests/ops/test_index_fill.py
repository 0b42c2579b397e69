"""`index_fill`, which checks its indices before it writes."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import ALL, INTEGERS, assert_same, fenced, laid_out, sample


def filled(array, dim, index, value):
    result = array.copy()
    np.moveaxis(result, dim, 0)[index.astype(np.int64)] = value
    return result


@pytest.mark.parametrize("position", range(len(ALL)), ids=list(map(str, ALL)))
def test_every_dtype_in_any_layout(position):
    rng = np.random.default_rng(position)
    array = laid_out(rng, sample(rng, (5, 37, 3), ALL[position]))
    dim, index_dtype = position % 3 - 1, INTEGERS[position % len(INTEGERS)]
    size = array.shape[dim]
    index = rng.integers(-size if index_dtype.kind == "i" else 0, size, 4).astype(index_dtype)
    want = filled(array, dim, index, 1)
    assert_same(lw.index_fill(array, dim, index, 1), want)
    lw.asarray(array).index_fill_(dim, index[::-1], np.ones(()))
    assert_same(array, want)


def test_each_dim_of_a_matrix(each_target):
    for dim in (0, 1):
        array = fenced(np.arange(70.0 * 33, dtype=np.float32).reshape(70, 33), "end")
        index = fenced(np.arange(-1, 33, 2), "end")
        want = filled(array, dim, index, -np.inf)
        lw.asarray(array).index_fill_(dim, index, -np.inf)
        assert_same(array, want)


def test_empty_and_0d():
    assert lw.index_fill(np.ones(3), 0, np.zeros(0, int), 5).tolist() == [1, 1, 1]
    assert lw.index_fill(np.ones(3), 0, np.array(1), 5).tolist() == [1, 5, 1]
    assert lw.index_fill(np.ones(()), 0, np.array([-1]), 5).tolist() == 5
    assert lw.index_fill(np.ones((0, 3)), 1, np.array([2]), 5).shape == (0, 3)


def test_an_index_or_value_that_lies_in_the_target():
    x = lw.asarray(np.roll(np.arange(200), -1))
    assert x.index_fill_(0, x[:100], x[150]).tolist() == [1, *[151] * 100, *range(102, 200), 0]


@pytest.mark.parametrize(
    ("index", "value", "error"),
    [
        (np.array([0] * 100 + [3]), 1, lw.BoundsError),
        (np.array([0, -4]), 1, lw.BoundsError),
        (np.array([0, -(2**63)]), 1, lw.BoundsError),
        (np.uint64([0, 2**64 - 1]), 1, lw.BoundsError),
        (np.array([0.0]), 1, lw.DTypeError),
        (np.array([True]), 1, lw.DTypeError),
        (np.array([[0]]), 1, lw.ShapeError),
        (np.array([0]), np.ones(1), lw.ShapeError),
        (np.array([0]), 128, lw.ScalarOverflowError),
        (np.array([0]), float("nan"), lw.ScalarOverflowError),
    ],
)
def test_a_mistake_writes_nothing(index, value, error):
    array = fenced(np.zeros((2, 3), np.int8), "end")
    with pytest.raises(error, match="index_fill"):
        lw.asarray(array).index_fill_(1, index, value)
    assert not array.any()
