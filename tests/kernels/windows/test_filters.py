"""The filter kernels, against windows that NumPy builds in memory."""

import numpy as np
import pytest

import lanewise.numpy as lnp
from tests.support import ALL, FLOATS, assert_same, counting, fenced, sample, tensor_jit
from tests.support.windows import PADDING, longest_run, windows_of


def sorted_windows(x, footprint, mode, cval, origin):
    wide = x.astype(np.float64) if x.dtype in FLOATS else x
    return np.sort(windows_of(wide, footprint, mode, cval, origin))


def median_of(windows):
    middle, top = windows[..., windows.shape[-1] // 2], windows[..., -1]
    return np.where(top != top, top, middle)


def mode_of(windows):
    return np.take_along_axis(windows, longest_run(windows)[..., None], -1)[..., 0]


def minimum_of(windows):
    return np.where(windows[..., -1] != windows[..., -1], windows[..., -1], windows[..., 0])


FILTERS = {
    "median": (lnp.median_filter, median_of),
    "mode": (lnp.mode_filter, mode_of),
    "minimum": (lnp.minimum_filter, minimum_of),
    "maximum": (lnp.maximum_filter, lambda windows: windows[..., -1]),
}
each_filter = pytest.mark.parametrize("kind", ["median", "mode"])


def check(kind, x, window, mode="reflect", cval=0, origin=0):
    """`window` is a footprint, or the sizes of a box."""
    function, statistic = FILTERS[kind]
    is_box = not isinstance(window, np.ndarray)
    footprint = np.ones(np.broadcast_to(window, x.ndim), bool) if is_box else window
    want = statistic(sorted_windows(x, footprint, mode, cval, origin))
    if x.dtype in FLOATS:
        want = (want + 0.0).astype(x.dtype)  # a zero comes back positive
    shape = {"size": window} if is_box else {"footprint": window}
    assert_same(function(x, **shape, mode=mode, cval=cval, origin=origin), want)


def data(kind, rng, shape, dtype):
    if kind != "mode":
        return sample(rng, shape, dtype, edges=0.01)
    return rng.choice(sample(rng, 12, dtype, edges=0.5), shape)


@each_filter
@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_every_dtype_on_every_kernel(kind, dtype):
    rng = np.random.default_rng(0)
    x = data(kind, rng, (37, 83), dtype)
    for size in [(3, 3), (9, 10), (1, 52), (2, 260)]:
        check(kind, x, size)


@each_filter
@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_no_stray_access_under_any_isa(kind, dtype, each_isa):
    rng = np.random.default_rng(1)
    for size in [(3, 3), (11, 8), (1, 50), (2, 256)]:
        for shape in [(2, 2), (5, 15), (19, 64), (18, 65), (3, 2100)]:
            for side in ("start", "end"):
                check(kind, fenced(data(kind, rng, shape, dtype), side), size, "constant", 3)


@pytest.mark.parametrize("mode", PADDING)
def test_borders_and_origins_even_for_windows_larger_than_the_array(mode):
    rng = np.random.default_rng(2)
    for size in [(3, 4), (12, 9), (1, 70)]:
        reach = np.array(size) // 2
        for shape in [(2, 3), (23, 41)]:
            x = sample(rng, shape, np.int16)
            for origin in [0, tuple(-reach), tuple(np.array(size) - 1 - reach)]:
                check("median", x, size, mode, -7, origin)


@pytest.mark.parametrize(
    "size", [(2, 2), (5, 5), (7, 7), (9, 9), (2, 41), (5, 1), (49, 1), (50, 1), (1, 49), (1, 4)]
)
def test_medians_on_both_sides_of_each_switch(size):
    check("median", data("median", np.random.default_rng(3), (53, 70), np.float32), size)


@pytest.mark.parametrize("size", [(2, 2), (5, 5), (7, 7), (5, 10), (6, 1), (1, 5)])
def test_modes_on_both_sides_of_each_switch(size):
    check("mode", data("mode", np.random.default_rng(4), (53, 70), np.int32), size)


@each_filter
@pytest.mark.parametrize("width", [7, 384, 385])
def test_long_signals(kind, width):
    rng = np.random.default_rng(5)
    for length in [2, 700, 9001]:
        check(kind, data(kind, rng, length, np.int32), width, "mirror")


@each_filter
def test_footprints(kind):
    rng = np.random.default_rng(6)
    x = data(kind, rng, (40, 50), np.uint16)
    rows, columns = np.ogrid[-7:8, -7:8]
    disk = rows**2 + columns**2 <= 49
    corner = np.zeros((3, 4), bool)
    corner[0, 3] = True
    for footprint in [disk, rng.random((4, 5)) < 0.5, rng.random((20, 17)) < 0.05, corner]:
        check(kind, x, footprint, "wrap", origin=(1, -1))
    check(kind, x.T, rng.random((3, 5)) < 0.6)
    check(kind, x[0], rng.random(90) < 0.7)
    check(kind, data(kind, rng, (7, 9, 30), np.uint16), rng.random((5, 6, 7)) < 0.6, "constant", 9)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((21, 90, 3), (3, 3, 1)),
        ((6, 700, 4), (3, 3, 1)),
        ((9, 20, 16), (3, 3, 1)),
        ((9, 20, 17), (3, 3, 1)),
        ((20, 30, 3), (11, 11, 1)),
        ((3, 20, 30), (1, 3, 3)),
        ((6, 19, 35), (3, 3, 3)),
        ((6, 19, 35), (5, 5, 5)),
        ((7, 3, 25), (3, 1, 3)),
        ((80, 5, 7), (61, 1, 1)),
        ((4, 5, 6, 7), (2, 3, 2, 3)),
        ((1, 30), (3, 3)),
        ((30, 1), (3, 3)),
        ((1, 1), (10, 10)),
        ((1,), (60,)),
    ],
)
def test_ranks_and_channels(shape, size):
    check("median", sample(np.random.default_rng(7), shape, np.uint8), size)


@pytest.mark.parametrize("size", [(3, 2, 1), (9, 11, 1), (1, 55, 1)])
def test_any_strides(size):
    x = sample(np.random.default_rng(8), (24, 40, 4), np.float32)
    for view in [x[::-1, ::2, :3], x.transpose(2, 1, 0), np.broadcast_to(x[:1], x.shape)]:
        check("median", view, size, "nearest")


@each_filter
def test_data_that_makes_the_answer_leap(kind):
    steps = np.arange(6000)
    for x in [steps, -steps, steps * (-1) ** steps, steps * 0, steps % 3, steps << 40]:
        check(kind, x, 301)
        check(kind, x.reshape(60, 100), 11)


@each_filter
def test_wide_keys_that_differ_only_in_their_last_bits(kind, each_isa):
    rng = np.random.default_rng(12)
    x = rng.choice([-(2**63), -(2**20), 2**62], (30, 70)) + rng.integers(0, 300, (30, 70))
    x[::7, ::9] = sample(rng, (5, 8), np.int64)
    check(kind, x, 11)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32"])
def test_extremes(dtype):
    rng = np.random.default_rng(13)
    x = data("minimum", rng, (61, 1100), dtype)
    x = x | (rng.random(x.shape) < 0.99) if dtype == "bool" else x
    for size in [(2, 3), (5, 8), (13, 7)]:
        check("minimum", x, size)
    check("maximum", ~x if dtype == "bool" else x, (4, 6))


def test_extremes_of_large_boxes_volumes_and_footprints(each_isa):
    rng = np.random.default_rng(14)
    for shape, side in [((2, 2), "start"), ((19, 65), "end"), ((90, 37), "end")]:
        x = fenced(data("minimum", rng, shape, np.int16), side)
        check("minimum", x, (21, 50), "constant", 30_000, origin=(3, -4))
        check("minimum", x, np.hypot(*np.ogrid[-6:7, -6:7]) <= 6, "wrap")
    volume = data("maximum", rng, (7, 9, 3), np.int16)
    check("maximum", volume, (3, 4, 2), "mirror")
    check("maximum", volume, rng.random((3, 5, 1)) < 0.7)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_boxes_too_large_for_narrow_counters(dtype):
    x = sample(np.random.default_rng(15), (200, 290), dtype, edges=0)
    for size, places in [(61, range(0, 200, 23)), (257, [0, 101, 199])]:
        got, padded = lnp.percentile_filter(x, 80, size), np.pad(x, size // 2, "symmetric")
        for row, column in zip([*places, 5, 190], [289, 280, *places]):
            window = np.sort(padded[row : row + size, column : column + size], None)
            assert got[row, column] == window[int(size * size * 0.8)]


def test_operators_fuse_into_the_load():
    x = sample(np.random.default_rng(9), (30, 70), np.float32)
    for size in [3, 11, (1, 60)]:
        filtered = tensor_jit(lambda x, size: lnp.median_filter(abs(x) * 2, size))
        with counting() as grown:
            got = filtered(x, size)
        assert grown["launches"] == 1
        assert_same(got, lnp.median_filter(abs(x) * 2, size))


def test_new_shapes_origins_and_wide_sizes_compile_nothing():
    rng = np.random.default_rng(10)
    for size in (3, (10, 11), (48, 49)):  # a network, and histograms with two widths of counter
        lnp.median_filter(sample(rng, (20, 30), np.int8), size)
    with counting() as grown:
        for length in range(2, 40):
            x = sample(rng, (length, 3 * length), np.int8)
            lnp.median_filter(x, 3, origin=length % 3 - 1)
            lnp.median_filter(x, (length + 9, length + 10))
    assert grown["compiles"] == 0


def test_threads_do_not_change_results(set_threads):
    x = sample(np.random.default_rng(11), (200, 300), np.float32)
    for threads in (1, 3):
        set_threads(threads)
        for size in [3, 10, (1, 60)]:
            check("median", x, size)
