"""Each size class of running sums, products and extremes."""

import numpy as np
import pytest
import torch

import lanewise as lw
from lanewise.kernels.scan import PART
from tests.support import assert_same, fenced

LONG = 5 * PART + 3
SHAPES = [((50, 3), 1), ((9, 77), 1), ((2, LONG), 1), ((77, 3), 0), ((2, 19, 2103), 1)]


@pytest.mark.parametrize(("shape", "dim"), SHAPES)
def test_sums_and_extremes(shape, dim, set_threads):
    set_threads(3)
    rng = np.random.default_rng(0)
    x = rng.integers(-2, 3, shape).cumsum(dim).astype(np.float32)
    assert_same(lw.cumsum(fenced(x, "end"), dim), x.cumsum(dim, float).astype(np.float32))
    x.flat[-x.size // 4] = np.nan
    for got, want in zip(lw.cummax(fenced(x, "end"), dim), torch.from_numpy(x).cummax(dim)):
        assert_same(got, want.numpy())


def test_long_sums_of_integers_wrap(each_isa):
    x = np.random.default_rng(0).integers(-(2**62), 2**62, LONG)
    assert_same(lw.cumsum(x, 0), x.cumsum())


def test_a_sum_never_falls_and_ignores_the_threads(set_threads):
    rng, results = np.random.default_rng(0), []
    weights = rng.random(70 * PART) ** 9 * (rng.random(70 * PART) < 0.1)
    for count in (1, 3):
        set_threads(count)
        results.append(lw.cumsum(weights, 0).numpy())
    assert_same(*results)
    steps = np.diff(results[0])
    assert (steps >= 0).all() and not steps[weights[1:] == 0].any()
    np.testing.assert_allclose(results[0], weights.cumsum(), rtol=1e-12)


def test_a_long_product_stays_zero_after_a_zero():
    x = np.full(LONG, 1e30, np.float32)
    x[0] = 0
    assert not lw.cumprod(x, 0).any()
