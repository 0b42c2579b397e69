"""Every selection kernel against a stable sort, on both sides of each switch-over."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest

import lanewise as lw
import lanewise.numpy as lnp
from lanewise.kernels import choice
from lanewise.kernels.order.selection import across, batches, long
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module
from tests.support import (
    ALL,
    assert_same,
    counting,
    fenced,
    forget_programs,
    kernels_built,
    ranking,
    tensor_jit,
    using_isa,
)
from tests.support.orderings import lines
from tests.support.ranking import mixture

BLOCKS = [block * blocks for block, blocks in across.SHAPES]
SWITCHES = [
    *BLOCKS,
    choice.ALWAYS_SHORT,
    *(80, 96, 128, 160, 192, 256, 384, 768),  # the longest slices that networks sort
    choice.LONG - 1,
]
LENGTHS = sorted({2, 31, 100, 2500, 70_001, *SWITCHES, *(length + 1 for length in SWITCHES)})
ONE_FOR_EACH_KERNEL = (9, 41, 800, 40_000)


def laid_out(x, layout, side):
    """Rows that lie one after another, or side by side, against a guard page."""
    return fenced(x, side) if layout == "rows" else fenced(x.T, side).T


def rows_for(length):
    return 67 if length < 5000 else len(ranking.KINDS)


def assert_pairs(got, want):
    for ours, theirs in zip(got, want, strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int16"])
def test_median_at_every_switch_over(each_isa, dtype, layout):
    rng = np.random.default_rng(0)
    for number, length in enumerate(LENGTHS):
        x = mixture(rng, rows_for(length), length, dtype)
        got = lw.median(laid_out(x, layout, ["start", "end"][number % 2]), 1)
        assert_pairs(got, ranking.median(x))


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_missing_data_in_every_dtype(dtype):
    rng = np.random.default_rng(1)
    for number, length in enumerate(ONE_FOR_EACH_KERNEL):
        layout = ["rows", "columns"][(number + ALL.index(dtype)) % 2]
        x = mixture(rng, rows_for(length), length, dtype)
        where = rng.random(x.shape) < rng.choice([0.02, 0.5, 1], (len(x), 1))
        where[1] = False
        x, where = laid_out(x, layout, "end"), laid_out(where, layout, "end")
        got = lw.nanmedian(x, 1, where=where, nodata=0)
        assert_pairs(got, ranking.nanmedian(x, where, 0))


@pytest.mark.parametrize("length", ONE_FOR_EACH_KERNEL)
def test_every_rank_and_missing_data_under_each_isa(each_isa, length):
    rng = np.random.default_rng(2)
    x = mixture(rng, rows_for(length), length, "float32")
    order = ranking.stable_order(x)
    for k in {1, 2, length - 1, length, *map(int, rng.integers(1, length, 40))}:
        assert_pairs(lw.kthvalue(x, k), (ranking.at(x, order[:, k - 1]), order[:, k - 1]))
    x = fenced(mixture(rng, rows_for(length), length, "uint16"), "end")
    where = fenced(rng.random(x.shape) < 0.5, "end")
    assert_pairs(lw.nanmedian(x, 1, where=where, nodata=7), ranking.nanmedian(x, where, 7))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("length", ONE_FOR_EACH_KERNEL)
def test_values_alone_keep_the_sign_of_zero(dtype, length):
    x = ranking.slices_of(np.random.default_rng(3), "zeros", (20, length), dtype)
    want = ranking.median(x)[0]
    assert 0 < np.signbit(want[want == 0]).mean() < 1
    assert_same(tensor_jit(lambda x: x.median(1).values)(x), want)


@pytest.mark.parametrize("length", ONE_FOR_EACH_KERNEL)
def test_a_nan_keeps_its_bits(length):
    x = np.ones((5, length), np.float32)
    x.view(np.uint32)[:, 3:5] = 0xFFC0_0123, 0x7FC0_0456
    for median in (lw.median, tensor_jit(lambda x, dim: x.median(dim)[:1])):
        assert (np.asarray(median(x, 1)[0]).view(np.uint32) == 0xFFC0_0123).all()


@pytest.mark.parametrize("shape", [(30, 31), (230, 210)], ids=str)
def test_reading_in_memory_order_keeps_the_sign_of_zero(shape):
    rng, q = np.random.default_rng(11), np.linspace(0, 1, 33)
    for _ in range(8):
        x = ranking.slices_of(rng, "zeros", shape, "float64")
        turned, ordered = fenced(x.T, "end").T, np.sort(x, None, kind="stable")
        assert_same(lw.median(turned), ordered[(x.size - 1) // 2])
        got = lw.quantile(turned, q, interpolation="lower")
        assert_same(got, ordered[(q * (x.size - 1)).astype(int)])


@pytest.mark.parametrize("count", [1, 2, 3, 4, 15, 16, 17, 32, 33, 65])
def test_any_number_of_rows(count):
    rng = np.random.default_rng(4)
    for length in (5, 49, 800, choice.LONG):
        x = mixture(rng, count, length, "float32")
        for layout in ("rows", "columns"):
            assert_pairs(lw.median(laid_out(x, layout, "end"), 1), ranking.median(x))


@pytest.mark.parametrize("deviations", [0, 1000], ids=["misses", "overflows"])
def test_a_failed_bracket_changes_nothing(deviations):
    x = mixture(np.random.default_rng(5), 27, 50_000, "float32")
    forget_programs()
    with mock.patch.object(long, "_DEVIATIONS", deviations):
        got = lw.nanmedian(x, 1)
    forget_programs()
    assert_pairs(got, ranking.nanmedian(x))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_data_that_misleads_the_aim(dtype):
    rng = np.random.default_rng(14)
    for length in (200, 1501):
        x = lines(rng, 52, length, dtype)
        x[::5] = rng.integers(0, 9, length) + (rng.random(length) < 0.5) * 10**9  # two clusters
        ordered, q = np.sort(x), np.array([0, 0.003, 0.5, 0.97, 1])
        ordered[np.isnan(x).any(1)] = ordered[np.isnan(x).any(1), -1:]
        for method, rounding in ("lower", np.floor), ("higher", np.ceil):
            want = ordered[:, rounding(q * (length - 1)).astype(int)].T
            np.testing.assert_array_equal(lnp.quantile(x, q, 1, method=method), want)
        tame = x.clip(-(2**50), 2**50)
        np.testing.assert_array_equal(lnp.median(tame, 1), np.median(tame, 1))


@pytest.mark.parametrize("shape", [(3, 20, 4), (5, 20, 9), (23, 5, 31), (211, 2, 190)], ids=str)
def test_slices_made_of_separate_lines(shape):
    rng = np.random.default_rng(6)
    x = mixture(rng, shape[1], shape[0] * shape[2], "float32")
    cube = fenced(x.reshape(shape[1], shape[0], shape[2]).transpose(1, 0, 2), "end")
    assert_pairs(lw.median(cube, (2, 0)), ranking.median(x))


@pytest.mark.parametrize("length", ONE_FOR_EACH_KERNEL)
def test_strides_of_any_kind(length):
    x = fenced(mixture(np.random.default_rng(7), 18, 2 * length, "int32"), "start")
    for view in (x[::-2, ::-2], np.broadcast_to(x[:, :1], (18, length))):
        assert_pairs(lw.median(view, 1), ranking.median(view))


@pytest.mark.parametrize("length", [3, 30])
def test_items_of_many_tiles(length):
    x = mixture(np.random.default_rng(12), 3 * 7001, length, "float32").reshape(3, -1, length)
    turned = fenced(x.transpose(0, 2, 1), "end")
    assert_pairs(lw.median(turned, 1), ranking.median(x))


def test_columns_too_long_to_load_together():
    x = np.random.default_rng(13).integers(
        0, 1 << 16, (batches.LONGEST_TOGETHER + 1, 33), np.uint16
    )
    assert_pairs([np.asarray(a)[-2:] for a in lw.median(x, 0)], ranking.median(x.T[-2:]))


def test_the_thread_count_changes_nothing(set_threads):
    x = mixture(np.random.default_rng(8), 9, 300_000, "float32")
    for threads in (1, 5):
        set_threads(threads)
        assert_pairs(lw.median(x, 1), ranking.median(x))


def test_producers_and_windows_fuse_into_the_load():
    image = np.random.default_rng(9).integers(0, 256, (37, 83), np.uint8)

    def smooth(x):
        windows = (x + 1).pad((2, 2, 2, 2), "reflect").unfold(0, 5, 1).unfold(1, 5, 1)
        return windows.median((-2, -1))

    padded = np.pad(image + np.uint8(1), 2, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (5, 5)).reshape(37, 83, 25)
    with kernels_built() as kernels:
        assert_pairs(tensor_jit(smooth)(image), ranking.median(windows))
    assert [kernel.name for kernel in kernels] == ["select_across"]


def test_every_length_takes_a_bounded_set_of_kernels():
    data = np.random.default_rng(10).integers(-99, 99, 20 * 2000, np.int64)
    with counting() as grown:
        for length in range(1, 2001):
            x = data[: 20 * length].reshape(20, length)
            assert_same(lw.median(x, 1).values, np.sort(x)[:, (length - 1) // 2])
    assert grown["compiles"] <= len(across.SHAPES) + 3


@pytest.mark.parametrize("shape", [(400_000, 9), (4000, 1000), (40, 100_000)], ids=str)
def test_scratch_follows_the_slice_and_not_the_array(set_threads, shape):
    set_threads(2)
    x = np.ones(shape, np.float32)
    lw.nanquantile(x, 0.3, 1)
    tracemalloc.start()
    lw.nanquantile(x, 0.3, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * (shape[0] + 2 * 4 * shape[1]) + 100_000


def test_a_slice_of_more_than_two_billion_elements():
    line = np.arange(4099).astype(np.uint8)
    x = np.broadcast_to(line, (2**31 // 4099 + 2, 4099))
    values, indices = lw.kthvalue(x, x.size, (0, 1))
    assert (values.item(), indices.item()) == (255, x.size - 4)


def test_kernels_compile_for_arm():
    with using_isa(isa.available()["generic"]), kernels_built() as kernels:
        for length in ONE_FOR_EACH_KERNEL:
            lw.nanmedian(np.ones((5, length), np.float32), 1, nodata=0)
        lw.median(np.ones((5, 900), np.uint8), 1)
        lw.quantile(np.ones((900, 5), np.uint8), np.linspace(0, 1, 20), 0)
    names = {"select_across", "select_by_aiming", "select_rows", "select_sift", "select_many"}
    assert names <= {k.name for k in kernels}
    for kernel in kernels:
        assert native.object_code(print_module(kernel, isa.AARCH64), isa.AARCH64)
