"""Where PyTorch's tracer alone would give another answer than eager's."""

import math

import pytest
import torch
import torch.nn.functional as F

from tests.support import counting
from tests.support.backend import assert_like_eager, compiled, randint, randn


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def test_layouts():
    def f(x, y):
        return (
            x.roll(1, 2),
            x.roll(3),
            F.channel_shuffle(x, 2),
            F.logsigmoid(x),
            2**x,
            torch.special.xlog1py(x, y.abs()),
            F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
            F.pad(x[:, :, None], (1, 1, 1, 1, 0, 0), "replicate"),
            F.batch_norm(y.transpose(0, 3), None, None, training=True),
        )

    assert_like_eager(f, channels_last(randn(2, 4, 6, 8)), randn(2, 4, 6, 8, seed=1))


def test_unsafe_chunks_are_views():
    x = randn(4, 6)
    for got, want in zip(compiled(torch.unsafe_chunk)(x, 3, 1), x.chunk(3, 1), strict=True):
        assert (got.data_ptr(), got.stride()) == (want.data_ptr(), want.stride())


@pytest.mark.parametrize("bad", [-0.1, 1.1, math.nan])
def test_cross_entropy_refuses_what_is_no_probability(bad):
    run = compiled(F.binary_cross_entropy)
    good, spoilt = randn(20).sigmoid(), randn(20, seed=1).sigmoid()
    assert_like_eager(F.binary_cross_entropy, good.clone().requires_grad_(), spoilt, run=run)
    spoilt[17] = bad
    for name, x, target in (("input", spoilt, good), ("target", good, spoilt)):
        with pytest.raises(RuntimeError, match=f"elements of {name} should be between 0 and 1"):
            run(x.clone().requires_grad_(), target)


@pytest.mark.parametrize("index", [-1, 8])
def test_unpooling_refuses_a_place_in_another_channel(index):
    with pytest.raises(RuntimeError, match="out of bounds"):
        compiled(F.max_unpool2d)(
            randn(3, 1, 2), torch.tensor([[[0, 1]], [[2, index]], [[0, 1]]]), 2
        )


@pytest.mark.skipif(torch.__version__ < "2.13", reason="that tracer drops the check")
def test_one_hot_checks_its_labels():
    run = compiled(lambda labels: F.one_hot(labels + 1, 5) * 2)
    with counting() as grown:
        assert torch.equal(run(torch.tensor([3, 0])), F.one_hot(torch.tensor([4, 1]), 5) * 2)
    assert grown["fallbacks"] == 0
    with pytest.raises(RuntimeError, match="num_classes"):
        run(torch.tensor([4, 0]))


def test_a_nan_reaches_the_gradient_of_smooth_l1():
    x = torch.tensor([0.5, math.nan, -3.0], requires_grad=True)
    assert_like_eager(F.smooth_l1_loss, x, torch.zeros(3))


def test_interpolation_keeps_infinities_and_sizes_that_do_not_change():
    def f(x):
        return (
            F.interpolate(x, scale_factor=2, mode="bilinear")[..., 1:-1, 1:-1],
            F.interpolate(x[:, :, 0], scale_factor=1.1, mode="linear"),
            F.interpolate(x[:, :, :2], (1, 10), mode="bilinear", align_corners=True),
        )

    x = randn(2, 3, 5, 7)
    x[0, 1, 2:4, 2:5] = -math.inf
    assert_like_eager(f, x.requires_grad_())


@pytest.mark.parametrize("transform", ["vmap", "grad", "jvp"])
def test_interpolation_under_a_transform(transform):
    def resized(x):
        return F.interpolate(x, scale_factor=(1.1, 2), mode="bilinear")

    f = {
        "vmap": lambda x: torch.vmap(resized, 1)(torch.stack([x, -x], 1)),
        "grad": lambda x: torch.func.grad(lambda x: resized(x).square().sum())(x),
        "jvp": lambda x: torch.func.jvp(resized, (x,), (x * x,)),
    }[transform]
    assert_like_eager(f, randn(2, 3, 5, 7))


def test_interpolation_has_a_gradient_at_any_size():
    def f(x):
        return F.interpolate(x, scale_factor=1.1, mode="bilinear")

    run = compiled(f, dynamic=True)
    for shape in (8, 20), (13, 9):
        assert_like_eager(f, randn(2, 3, *shape).requires_grad_(), run=run)


def test_interpolation_to_a_size_that_depends_on_data():
    def f(x, size):
        return F.interpolate(x, size.tolist(), mode="bilinear")

    assert_like_eager(f, randn(1, 2, 5, 6), torch.tensor([7, 6]), run=compiled(f, fullgraph=True))


def test_selections_by_one_mask_have_one_size():
    def loss(x, y, mask):
        return F.mse_loss(x[mask], y[mask])

    def changing(x, y, mask):
        x[mask] = y[mask] * 2
        return x[mask.logical_not_()], mask.nonzero()

    x, y = randn(30), randn(30, seed=1)
    assert_like_eager(changing, x, y, y > 0, run=compiled(changing, fullgraph=True))
    assert_like_eager(loss, x.requires_grad_(), y, y > 0, run=compiled(loss, fullgraph=True))


@pytest.mark.filterwarnings("ignore:.*upsample.* is deprecated")
def test_bytes_are_interpolated_by_pytorch():
    def f(x):
        return (
            F.interpolate(x + 1, scale_factor=1.7, mode="bilinear"),
            F.upsample(x, (13, 7), mode="bicubic"),
            F.upsample_bilinear(x, scale_factor=1.7),
            torch.ops.aten.upsample_bilinear2d.vec(x, [12, 17], False, None),
        )

    image = randint(0, 255, 1, 3, 9, 11, dtype=torch.uint8)
    assert_like_eager(f, image, run=compiled(f, strict=False), exact=True)


def test_an_embedding_limits_the_rows_that_it_reads():
    def f(indices, table):
        return F.embedding(indices, table, max_norm=1.5)

    assert_like_eager(f, randint(0, 9, 2, 4), randn(9, 3))
