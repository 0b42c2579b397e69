"""Layers, forward and backward, at the corners that the operator database leaves out."""

import pytest
import torch
import torch.nn.functional as F

from tests.support import counting
from tests.support.backend import assert_like_eager, compiled, randint, randn

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def tracked(*shapes):
    return [randn(*shape, seed=seed).requires_grad_() for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("dynamic", [False, True])
def test_convolutions(dynamic):
    def f(x, w, b, depthwise):
        y = F.conv2d(x, w, b, stride=(2, 1), padding=(1, 3), dilation=(1, 2), groups=2)
        back = F.conv_transpose2d(y, w, None, stride=(3, 2), padding=1, output_padding=1, groups=2)
        return y, back, F.conv2d(x, depthwise, padding="same", groups=4)

    args = tracked((2, 4, 9, 19), (6, 2, 3, 2), (6,), (4, 1, 3, 3))
    assert_like_eager(f, *args, run=compiled(f, dynamic=dynamic), **CLOSE)


def test_max_pooling_with_ties_nans_and_infinities():
    def f(x):
        patches = F.max_pool2d(x, (3, 2), 2, 1, ceil_mode=True, return_indices=True)
        return *patches, *F.adaptive_max_pool2d(x, (4, 23), return_indices=True)

    x = randint(0, 3, 2, 3, 9, 20).float()
    x[0, 0], x[0, 1, 3:5, 4:9] = -torch.inf, torch.nan
    assert_like_eager(f, x.requires_grad_())


def test_average_pooling():
    def f(x):
        return (
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, (2, 5), (3, 2), (1, 2), ceil_mode=True, count_include_pad=False),
            F.adaptive_avg_pool2d(x, (11, 7)),
        )

    assert_like_eager(f, *tracked((2, 3, 8, 20)))


def test_attention_with_shared_heads_and_a_query_that_sees_nothing():
    def f(q, k, v, mask):
        attend = F.scaled_dot_product_attention
        return attend(q, k, v, mask, enable_gqa=True), attend(k, q[:, 2:], q[:, :2], is_causal=True)

    mask = randn(2, 1, 5, 19) > 0
    mask[1, 0, 2] = False
    assert_like_eager(f, *tracked((2, 4, 5, 8), (2, 2, 19, 8), (2, 2, 19, 8)), mask, **CLOSE)


def test_interpolation_to_new_sizes():
    def f(x):
        return F.interpolate(x, scale_factor=2), F.interpolate(x, (5, x.shape[3] + 4))

    run = compiled(f, dynamic=True)
    for height, width in [(4, 7), (9, 6)]:
        assert_like_eager(f, randn(2, 3, height, width), run=run)


def test_weighted_labels_that_are_partly_ignored():
    def f(x, labels, weight):
        return F.cross_entropy(x, labels, weight, ignore_index=2, label_smoothing=0.1)

    assert_like_eager(f, *tracked((4, 5, 3, 7)), randint(0, 5, 4, 3, 7), randn(5).abs())


@pytest.mark.parametrize(
    "f",
    [
        lambda x, index: F.cross_entropy(x, index),
        lambda x, index: F.embedding(index, x),
        lambda x, index: F.embedding_bag(index[None], x),
        lambda x, index: x[index],
        lambda x, index: x.gather(1, index[:, None]),
        lambda x, index: x.index_add(0, index, x),
    ],
)
def test_an_index_out_of_range_raises_as_in_eager(f):
    args = randn(3, 3), torch.tensor([0, 3, 1])
    with pytest.raises((IndexError, RuntimeError)) as eager:
        f(*args)
    with pytest.raises(eager.type) as ours:
        compiled(f)(*args)
    assert ours.type is eager.type


def test_sizes_that_depend_on_data():
    def f(x):
        return x.nonzero(), x[x > 0] * 2, x[:, x[0] > 0].sum(1)

    run = compiled(f, fullgraph=True)
    for x in (randn(5, 7).round(), randn(5, 7, seed=1), torch.zeros(5, 7)):
        assert_like_eager(f, x, run=run)


def test_writes_through_masks():
    def f(x, mask, rows):
        y, z = x.clone(), x.clone()
        y[mask], z[:, mask[0]] = rows, rows[0]
        return y, z, x.index_put((mask,), rows[:, :1], accumulate=True)

    mask = torch.tensor([[True, False, True], [False, False, True]])
    assert_like_eager(f, randn(2, 3, 4), mask, randn(3, 4, seed=1), exact=True)
    with pytest.raises(RuntimeError, match="shape mismatch"):
        compiled(f)(randn(2, 3, 4), mask, randn(2, 4))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_of_embeddings(mode):
    def f(table, indices, offsets):
        return F.embedding_bag(indices, table, offsets, mode=mode, padding_idx=3)

    indices = torch.tensor([1, 3, 3, 0, 4, 4, 2, 3, 1])
    assert_like_eager(f, randn(5, 19), indices, torch.tensor([0, 0, 1, 3, 8, 9]))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_bags_that_pytorch_keeps_less_about(dtype):
    def f(table, indices, offsets):
        return [
            F.embedding_bag(indices, table, offsets, mode=mode, include_last_offset=True)
            for mode in ("sum", "max")
        ]

    args = torch.tensor([1, 3, 3, 0, 4], dtype=dtype), torch.tensor([0, 2, 2, 5], dtype=dtype)
    assert_like_eager(f, randn(5, 19), *args)
    run = compiled(f, strict=False)
    with counting() as grown:
        assert_like_eager(f, randn(5, 19).requires_grad_(), *args, run=run)
    assert grown["fallbacks"] == 2  # the two gradients


def test_running_statistics_in_bfloat16():
    def f(x, mean, variance):
        return F.batch_norm(x, mean, variance, training=True)

    args = randn(6, 3, 5), randn(3, seed=1), randn(3, seed=2).abs()
    assert_like_eager(f, *(x.bfloat16() for x in args), rtol=1.6e-2, atol=1e-2)


def test_quantile_is_a_selection_and_not_a_sort():
    def f(x, q):
        return torch.quantile(x, 0.3, dim=0), x.nanquantile(q, 1, interpolation="midpoint")

    x, q = randn(31, 40), torch.tensor([0.2, 1.0])
    x[3, 4] = torch.nan
    run = compiled(f)
    assert_like_eager(f, x, q, run=run)
    assert_like_eager(f, x.nan_to_num().requires_grad_(), q, run=run)
    with pytest.raises(RuntimeError, match=r"range \[0, 1\]"):
        run(x, q + 0.5)


@pytest.mark.parametrize("settings", [{}, {"activation": "gelu", "norm_first": True}])
def test_a_transformer_layer_in_evaluation(settings):
    def f(x, padding, causal):
        return layer(x), layer(x, None, padding), layer(x, causal, padding)

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, **settings).eval()
    padding, causal = torch.arange(7) > torch.tensor([[3], [6]]), torch.ones(7, 7).triu(1).bool()
    with torch.no_grad(), counting() as grown:
        assert_like_eager(f, randn(2, 7, 16), padding, causal, **CLOSE)
    assert grown["launches"] and not grown["fallbacks"]
