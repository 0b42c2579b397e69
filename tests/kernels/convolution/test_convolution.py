"""Convolution and pooling on every path, against PyTorch in float64."""

import os
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lanewise as lw
from lanewise.compiler.cache import executable_for
from lanewise.compiler.passes import cpu_forms
from lanewise.ir.graph import Graph
from lanewise.ir.layout import dense_strides
from lanewise.kernels.convolution.transforms import LARGE, SMALL
from lanewise.ops import primitives
from lanewise.ops.nn import norms, pooling
from lanewise.ops.nn.convolution import convolution, convolution_gradients
from lanewise.ops.nn.patches import Grid
from lanewise.runtime.frozen import DerivedValues
from tests.support import BFLOAT16, assert_same, fenced, laid_out, to_torch

EPSILON = 2.0**-24


def run(function, *arrays, frozen=False, planes=False):
    """The results, and a function that names its kernels. All but the first array can be frozen."""
    graph, wrapped = Graph(), []
    with graph.recording():
        for k, array in enumerate(arrays):
            strides = [s // array.itemsize * (n > 1) for s, n in zip(array.strides, array.shape)]
            dtype = lw.asarray(array).dtype
            wrapped.append(
                primitives.add_input(dtype, array.shape, (*strides,), frozen=frozen and k > 0)
            )
        results = function(*wrapped)
        for result in results if isinstance(results, tuple) else [results]:
            strides = dense_strides(result.shape) if planes else result.strides
            graph.outputs.append(primitives.copy(result, strides))
    compiled, _ = executable_for(graph)
    plan, derived, memory = compiled.bind([]), DerivedValues().of(compiled, arrays), list(arrays)
    plan.run(memory, derived)

    def launched():
        kernels = lw.explain(lambda: plan.run([*arrays], derived)).kernels
        return [name for kernel in kernels for name in kernel.name.split(" + ")]

    return memory[len(arrays) :], launched


def normal(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def last(array, side="end"):
    """A copy with its channels last, beside a page that cannot be read."""
    return np.moveaxis(fenced(np.moveaxis(array, 1, -1), side), -1, 1)


def exact(array):
    return to_torch(array).double()


def settings(stride=1, padding=0, dilation=1, groups=1, transposed=False, extra=0):
    stride, padding, dilation, extra = (
        p if isinstance(p, tuple) else (p,) for p in (stride, padding, dilation, extra)
    )
    return stride, padding, dilation, transposed, extra, groups


def assert_convolves(got, x, w, how, units=8):
    """Within a few roundings of the sum of the terms' sizes."""
    want = torch.convolution(exact(x), exact(w), None, *how)
    bound = torch.convolution(exact(x).abs(), exact(w).abs(), None, *how) * units * EPSILON
    assert got.shape == want.shape
    assert ((exact(got) - want).abs() <= bound).all()


FORWARD = {
    "stem": ((2, 3, 19, 23), (70, 3, 7, 7), settings(2, 3)),
    "pointwise": ((2, 150, 5, 7), (33, 150, 1, 1), settings()),
    "grouped": ((2, 10, 9, 8), (14, 5, 3, 2), settings((2, 1), (0, 4), (1, 2), 2)),
    "depthwise": ((2, 75, 6, 67), (75, 1, 3, 5), settings((2, 1), (1, 5), (1, 2), 75)),
    "small groups": ((1, 36, 5, 14), (36, 4, 3, 3), settings(1, 1, 1, 9)),
    "groups of a vector": ((1, 32, 3, 9), (32, 8, 3, 3), settings(1, 1, 1, 4)),
    "few channels": ((1, 9, 400), (9, 1, 10), settings(3, 2, 2, 9)),
}
OTHERS = {
    "patches": ((1, 3, 32, 48), (40, 3, 16, 16), settings(16)),
    "one output": ((1, 20, 300), (1, 20, 5), settings(1, 2)),
    "one pixel": ((1, 20, 1, 1), (24, 20, 1, 1), settings()),
    "volume": ((2, 4, 5, 4, 6), (20, 4, 3, 2, 3), settings((1, 1, 2), 1)),
    "depthwise volume": ((1, 17, 4, 5, 3), (17, 1, 3, 3, 3), settings(1, 1, 1, 17)),
    "multiplier": ((1, 6, 7, 7), (18, 1, 3, 3), settings(1, 1, 1, 6)),
    "transposed": ((2, 10, 4, 5), (10, 9, 3, 4), settings((2, 3), 1, 1, 2, True, 1)),
    "transposed and cropped": ((1, 9, 12), (9, 5, 3), settings(1, 4, 1, 1, True)),
    "transposed in phases": ((2, 6, 4, 5), (6, 5, 4, 3), settings((2, 3), (5, 1), 1, 2, True, 1)),
    "transposed depthwise": ((1, 8, 4, 5), (8, 1, 4, 4), settings(2, 1, 1, 8, True)),
}


@pytest.mark.parametrize("case", FORWARD)
def test_each_kernel(case, each_isa):
    (image, weight, how), rng = FORWARD[case], np.random.default_rng(0)
    x, w = last(normal(rng, *image)), fenced(normal(rng, *weight), "end")
    (got,), _ = run(lambda x, w: convolution(x, w, None, *how), x, w, frozen=each_isa != "avx2")
    assert_convolves(got, x, w, how)


@pytest.mark.parametrize("case", [*FORWARD, *OTHERS])
def test_any_layout(case):
    (image, weight, how), rng = (FORWARD | OTHERS)[case], np.random.default_rng(1)
    x, w = (laid_out(rng, normal(rng, *shape)) for shape in (image, weight))
    (got,), _ = run(lambda x, w: convolution(x, w, None, *how), x, w)
    assert_convolves(got, x, w, how)


PLANAR = {
    "depthwise": ((2, 9, 7, 7), (9, 1, 3, 3), settings(1, 1, 1, 9)),
    "strided": ((1, 3, 37, 300), (14, 3, 5, 4), settings(2, (2, 9), (1, 2))),
    "transposed": ((2, 6, 21, 9), (6, 5, 4, 6), settings((2, 3), (3, 1), 1, 2, True, 1)),
}
OTHER_PLANAR = {
    "grouped": ((2, 40, 9, 11), (6, 20, 3, 3), settings((1, 2), 1, 1, 2)),
    "signal": ((2, 2, 9000), (5, 2, 10), settings(5, 7, 3)),
    "sparse": ((1, 8, 20, 21), (8, 8, 1, 1), settings(3, 1)),
    "transposed signal": ((1, 9, 1500), (9, 1, 16), settings(8, 4, 1, 9, True)),
    "mirrored": ((1, 9, 12, 12), (9, 5, 3, 3), settings(1, 3, 1, 1, True)),
}


def assert_keeps_planes(image, weight, how, dtype=np.float32, name="planar convolution"):
    rng = np.random.default_rng(image)
    x, w = (fenced(normal(rng, *shape, dtype=dtype), "end") for shape in (image, weight))
    (got,), kernels = run(lambda x, w: -convolution(x, w, None, *how), x, w, planes=True)
    assert_convolves(-got, x, w, how)
    assert name is None or kernels()[-1] == name


@pytest.mark.parametrize("case", PLANAR)
def test_planes_are_never_transposed(case, each_isa):
    assert_keeps_planes(*PLANAR[case])


@pytest.mark.parametrize("case", OTHER_PLANAR)
def test_other_planes(case):
    assert_keeps_planes(*OTHER_PLANAR[case], np.float64 if case == "grouped" else np.float32)


@pytest.mark.parametrize("weight", [(3, 1, 5, 5), (2, 9, 3, 3)])
def test_few_outputs_of_interleaved_channels_go_by_planes(weight):
    rng, groups = np.random.default_rng(0), 3 if weight[1] == 1 else 1
    x, w = last(normal(rng, 2, groups * weight[1], 9, 37)), normal(rng, *weight)
    how = settings(1, 2, 1, groups)
    (got,), kernels = run(lambda x, w: convolution(x, w, None, *how), x, w)
    assert_convolves(got, x, w, how)
    assert "planar convolution" in kernels()


def test_pointwise_on_planes_is_a_product():
    assert_keeps_planes((2, 12, 13, 15), (27, 4, 1, 1), settings(groups=3), name="matmul")


@pytest.mark.skipif(not os.environ.get("EVERY_CASE"), reason="compiles a hundred kernels")
@pytest.mark.parametrize("seed", range(60))
def test_planes_at_random(seed):
    rng = np.random.default_rng(seed)
    rank, groups, channels, outputs = (int(rng.integers(1, n)) for n in (3, 4, 7, 9))
    stride, padding, dilation, kernel = (
        tuple(rng.integers(low, high, rank).tolist())
        for low, high in ((1, 5), (0, 6), (1, 3), (1, 4))
    )
    size = rng.integers(13, [[6000], [60, 400]][rank - 1]).tolist()
    if seed % 2:
        weight, how = (
            (groups * outputs, channels, *kernel),
            settings(stride, padding, dilation, groups),
        )
    else:
        weight = groups * channels, outputs, *np.multiply(kernel, stride).tolist()
        how = settings(stride, padding, 1, groups, True, tuple(rng.integers(stride).tolist()))
    assert_keeps_planes((2, groups * channels, *size), weight, how, name=None)


def test_planes_keep_a_nan_from_outputs_that_do_not_depend_on_it():
    rng, how = np.random.default_rng(0), PLANAR["transposed"][2]
    x, w = (normal(rng, *shape) for shape in PLANAR["transposed"][:2])
    x[0, 0, 3, 8], x[1, 5, 9, 0] = np.nan, np.inf
    (got,), _ = run(lambda x, w: -convolution(x, w, None, *how), x, w, planes=True)
    want = -torch.convolution(exact(x), exact(w), None, *how)
    torch.testing.assert_close(exact(got), want, rtol=0, atol=1e-5, equal_nan=True)


def test_a_lone_layer_through_torch_compile_at_any_size():
    torch.compiler.reset()
    dtype = torch.bfloat16
    weight = torch.randint(-2, 3, (16, 1, 3, 3)).to(dtype)
    layer = lambda x: F.conv2d(x, weight, None, 1, 1, 1, 16).relu()  # noqa: E731
    compiled = torch.compile(layer, backend="lanewise", options={"strict": True})
    for size in [(9, 9), (40, 7), (11, 300)]:
        x = torch.randint(-2, 3, (2, 16, *size)).to(dtype)
        torch.testing.assert_close(compiled(x), layer(x), rtol=0, atol=0)
        assert lw.explain(compiled, x).kernels[-1].name == "planar convolution"


@pytest.mark.parametrize(
    ("widths", "fill"), [((0, 1, 2, 0), 0), ((0, 0), 5), ((1, 1), 5), ((1, -1), 0)]
)
def test_zeros_from_pad_are_never_stored(widths, fill):
    rng, how = np.random.default_rng(8), settings(2, 1, 1, 8)
    x, w = last(normal(rng, 1, 8, 6, 7)), normal(rng, 8, 1, 3, 3)
    (got,), kernels = run(
        lambda x, w: convolution(x.pad(widths, "constant", fill), w, None, *how), x, w, frozen=True
    )
    assert_convolves(got, F.pad(to_torch(x), widths, value=fill).numpy(), w, how)
    assert (kernels() == ["depthwise"]) == (widths[0] == 0)


@pytest.mark.parametrize("case", ["grouped", "multiplier", "transposed"])
def test_the_definition_for_other_devices(case, monkeypatch):
    monkeypatch.delitem(cpu_forms.CPU_FORMS, "correlation")
    test_any_layout(case)


@pytest.mark.parametrize("case", ["pointwise", "grouped", "depthwise", "volume", "transposed"])
def test_gradients(case):
    (image, weight, how), rng = (FORWARD | OTHERS)[case], np.random.default_rng(2)
    x, w = normal(rng, *image), normal(rng, *weight)
    tracked = exact(x).requires_grad_(), exact(w).requires_grad_()
    result = torch.convolution(*tracked, None, *how)
    grad = normal(rng, *result.shape)
    got, _ = run(lambda *args: convolution_gradients(*args, *how[:4], how[5])[:2], grad, x, w)
    for ours, want in zip(got, torch.autograd.grad(result, tracked, exact(grad))):
        torch.testing.assert_close(exact(ours), want, rtol=1e-5, atol=5e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, BFLOAT16])
def test_other_dtypes_are_exact_on_small_integers(dtype):
    rng, how = np.random.default_rng(3), settings(1, 1)
    x, w = (rng.integers(-2, 3, shape).astype(dtype) for shape in ((1, 9, 6, 5), (20, 9, 3, 3)))
    (got,), _ = run(lambda x, w: convolution(x, w, None, *how), x, w, frozen=True)
    assert got.dtype == dtype
    assert_convolves(got, x, w, how, units=0)


def by_winograd(scheme, x, w, padding):
    grid = Grid((3, 3), (1, 1), padding, (1, 1))
    counts = grid.counts(x.shape[2:])
    return run(
        lambda x, w: cpu_forms.convolutions.by_winograd(x, w, grid, counts, scheme.points),
        x,
        w,
        frozen=True,
    )[0][0]


@pytest.mark.parametrize(("scheme", "units"), [(SMALL, 4), (LARGE, 16)])
def test_winograd(scheme, units, each_isa):
    rng = np.random.default_rng(4)
    x, w = last(normal(rng, 2, 144, 23, 17)), normal(rng, 70, 144, 3, 3)
    assert_convolves(by_winograd(scheme, x, w, (1, 2)), x, w, settings(1, (1, 2)), units)


@pytest.mark.parametrize("scheme", [SMALL, LARGE])
def test_winograd_spreads_no_nan_infinity_or_overflow(scheme):
    rng = np.random.default_rng(5)
    x, w = normal(rng, 1, 144, 26, 9), normal(rng, 70, 144, 3, 3) / 100
    x[0, 3, 0, 0], x[0, 140, 8, 5], x[0, 7, 15, 8] = np.nan, np.inf, -np.inf
    x[0, 0, 22:24, 2:4] = [[3e38, -3e38], [-3e38, 3e38]]
    want = F.conv2d(exact(x), exact(w), padding=1)
    got = exact(by_winograd(scheme, last(x), w, (1, 1)))
    torch.testing.assert_close(got[:, :, :20], want[:, :, :20], rtol=0, atol=1e-4, equal_nan=True)
    assert got[:, :, 20:].isfinite().all()


@pytest.mark.parametrize("scheme", [SMALL, LARGE])
@pytest.mark.parametrize("marker", [-9999, 1e20])
def test_winograd_keeps_a_huge_input_from_outputs_that_do_not_depend_on_it(scheme, marker):
    rng = np.random.default_rng(5)
    x, w = normal(rng, 1, 144, 26, 9), normal(rng, 70, 144, 3, 3) / 36
    x[0, 3, 5, 5], x[0, :, 12:18, 2:7], x[0, 9, 25, 8] = marker, marker, marker
    is_clean = F.max_pool2d(exact(x == marker).amax(1, True), 3, 1, 1)[0, 0] == 0
    got, want = (
        exact(by_winograd(scheme, last(x), w, (1, 1))),
        F.conv2d(exact(x), exact(w), None, 1, 1),
    )
    torch.testing.assert_close(got[..., is_clean], want[..., is_clean], rtol=0, atol=3e-5)


def test_winograd_computes_no_square_twice_for_reaching_past_the_image():
    """With zeros in place of the border it is computed directly, which rounds in another way."""
    rng = np.random.default_rng(5)
    x, w = normal(rng, 1, 144, 5, 5), normal(rng, 64, 144, 3, 3)
    padded = np.pad(x, [(0, 0), (0, 0), (0, 3), (0, 3)])
    ours, direct = (by_winograd(LARGE, last(each), w, (1, 1))[..., :5, :5] for each in (x, padded))
    assert_same(ours[..., :4, :4], direct[..., :4, :4])
    assert (ours[..., 4, :4] != direct[..., 4, :4]).any()
    assert (ours[..., :4, 4] != direct[..., :4, 4]).any()


def test_winograd_ignores_what_an_earlier_panel_left_behind():
    rng = np.random.default_rng(4)
    x, w = last(normal(rng, 2, 144, 23, 17)), normal(rng, 70, 144, 3, 3)
    clean = by_winograd(SMALL, x, w, (1, 2))
    w[63] = np.nan
    assert_same(by_winograd(SMALL, x, w, (1, 2))[:, 64:], clean[:, 64:])


@pytest.mark.parametrize(("frozen", "middle"), [(False, "convolution"), (True, "winograd")])
def test_a_residual_block_is_a_kernel_for_each_convolution(frozen, middle, set_threads):
    def block(x, first, second, scale, shift, mean, variance):
        y = convolution(x, first, shift, *settings(1, 1)).relu()
        y = convolution(y, second, None, *settings())
        return (norms.batch_norm(y, scale, shift, mean, variance, 1e-5) + x).relu()

    rng = np.random.default_rng(6)
    weights = normal(rng, 32, 32, 3, 3) / 17, normal(rng, 32, 32, 1, 1) / 6
    arrays = (
        last(normal(rng, 2, 32, 30, 28)),
        *weights,
        *normal(rng, 3, 32),
        normal(rng, 32) ** 2 + 1,
    )
    (got,), kernels = run(block, *arrays, frozen=frozen)
    unfrozen = ["elementwise"] * (not frozen)  # pads the image; and later, computes the scale
    assert [k for k in kernels() if k != "offsets"] == [*unfrozen, middle, *unfrozen, "convolution"]

    x, first, second, scale, shift, mean, variance = map(exact, arrays)
    y = F.conv2d(F.conv2d(x, first, shift, padding=1).relu(), second)
    want = (F.batch_norm(y, mean, variance, scale, shift) + x).relu()
    torch.testing.assert_close(exact(got), want, rtol=2e-5, atol=2e-5)
    set_threads(1)
    assert_same(run(block, *arrays, frozen=frozen)[0][0], got)


@pytest.mark.parametrize(
    ("kernel", "use"), [(3, "dies"), (1, "lives on"), (1, "is the image"), (1, "is shifted")]
)
def test_a_residual_is_overwritten_only_when_nothing_else_reads_it(kernel, use):
    def block(convolve, x, w):
        residual = convolve(x, w)
        y = convolve(residual if use == "is the image" else x.flip(2), w) + residual
        y = y + residual.flip(3) if use == "is shifted" else y
        return convolve(y, w) + (residual if use == "lives on" else 0)

    rng, how = np.random.default_rng(9), settings(1, kernel // 2)
    x, w = last(normal(rng, 1, 80, 20, 20)), normal(rng, 80, 80, kernel, kernel) / (9 * kernel)
    (got,), _ = run(partial(block, lambda x, w: convolution(x, w, None, *how)), x, w, frozen=True)
    want = block(partial(F.conv2d, padding=kernel // 2), exact(x), exact(w))
    torch.testing.assert_close(exact(got), want, rtol=1e-4, atol=1e-4)


def test_pooling_with_channels_last(each_isa):
    def pools(x):
        means = pooling.average_pool(x, 2, (3,), (2, 1), (1,), True, False, None)
        return *pooling.max_pool(x, 2, (3, 2), (2,), (1,), (1, 2), True), means

    x = np.random.default_rng(7).integers(-9, 0, (2, 21, 8, 13)).astype(np.float32)
    x[0, 0], x[0, 20, 3:5, 4:9] = -np.inf, np.nan
    got, kernels = run(pools, last(x, "start"))
    assert kernels().count("pooling") == 2
    want = F.max_pool2d(to_torch(x), (3, 2), 2, 1, (1, 2), ceil_mode=True, return_indices=True)
    means = F.avg_pool2d(to_torch(x), 3, (2, 1), 1, ceil_mode=True, count_include_pad=False)
    torch.testing.assert_close([*map(to_torch, got)], [*want, means], equal_nan=True)
