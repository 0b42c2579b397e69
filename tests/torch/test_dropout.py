"""Dropout keeps PyTorch's random stream, and cuts no region."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from tests.support import counting
from tests.support.backend import assert_like_eager, compiled, randn


def seeded(function):
    def call(*args):
        torch.manual_seed(1)
        return function(*args), torch.rand(3)  # which shows where the stream has got to

    return call


def layers(x):
    y = F.dropout(x.transpose(1, 2).sin(), 0.3).transpose(1, 2)
    y = F.scaled_dot_product_attention(y, y, x, dropout_p=0.2)
    return F.dropout(F.dropout2d(y, 0.4).flatten(1, 2), 0.1) + F.dropout(y, 0.1).flatten(1, 2)


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_masks_are_those_of_eager(dynamic):
    run = seeded(compiled(layers, dynamic=dynamic))
    with counting() as grown:
        for length in (5, 9)[: 1 + dynamic]:
            assert_like_eager(seeded(layers), randn(2, 3, length, 4).requires_grad_(), run=run)
    assert grown["fallbacks"] == 0


def test_a_checkpoint_draws_its_masks_again():
    def inner(x):
        return F.dropout1d(F.dropout(F.dropout(x.sin(), 0.3), 0.2).exp(), 0.4).tanh()

    def function(x):
        return F.dropout(checkpoint(inner, x, use_reentrant=False), 0.1)

    x = randn(3, 5, 4).mT.requires_grad_()
    assert_like_eager(seeded(function), x, run=seeded(compiled(function)))


def test_a_region_stays_whole():
    run, x = compiled(lambda x: F.dropout(F.dropout(x.sin()).exp()) + 1), randn(50)
    with counting() as grown:
        run(x)
    assert grown["launches"] == 1
