"""The filters' arguments, against SciPy's reading of them."""

import inspect

import numpy as np
import pytest
from scipy import ndimage

import lanewise as lw
import lanewise.numpy as lnp
from tests.support import assert_same, sample

IMAGE = sample(np.random.default_rng(0), (9, 14, 5), np.int16)
CROSS = [[0, 1, 0, 0], [1, 1, 1, 1], [0, 1, 0, 0]]
RANKINGS = {"median": (), "rank": (0,), "percentile": (-70,), "minimum": (), "maximum": ()}
MODES = "reflect constant nearest mirror wrap grid-mirror grid-constant grid-wrap"


@pytest.mark.parametrize("kind", [*RANKINGS, "mode"])
def test_signatures(kind):
    def described(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    *shared, nan_policy, nodata = described(getattr(lnp, f"{kind}_filter"))
    assert shared == described(getattr(ndimage, f"{kind}_filter", ndimage.median_filter))
    assert (nan_policy[::2], nodata[::2]) == (("nan_policy", "propagate"), ("nodata", None))


def check(kind, x, *ranking, **options):
    ours, theirs = (getattr(module, f"{kind}_filter") for module in (lnp, ndimage))
    assert_same(ours(x, *ranking, **options), theirs(x, *ranking, **options))


@pytest.mark.parametrize(
    "options",
    [
        *({"size": (3, 4, 1), "mode": mode, "cval": -2.7} for mode in MODES.split()),
        {"size": 1},
        {"size": np.int64(2), "origin": -1},
        {"size": np.array([3, 4, 1]), "origin": [1, -2, 0]},
        {"size": 3, "axes": 1},
        {"size": range(3, 5), "axes": range(2)},
        {"size": (3, 4), "axes": (0, -2), "origin": (0, 1)},
        {"size": (3, 4), "axes": (1, 0), "origin": (0, 1)},
        {"size": (3, 4, 1), "axes": (2, 0, 1), "origin": (0, 1, 0)},
        {"footprint": CROSS, "axes": (0, 2), "origin": (-1, 1)},
        {"footprint": np.ones((3, 4, 1))},
        {"size": (3, 4, 1), "output": np.float32, "mode": "constant", "cval": 0.25},
    ],
    ids=str,
)
def test_as_scipy(options):
    check("median", IMAGE, **options)
    check("maximum", IMAGE, **options)


@pytest.mark.parametrize(
    ("kind", "rankings"),
    [("rank", [0, 4, np.int8(11), -1, -3, -12]), ("percentile", [0, 25, 33.4, 100, -1, -100])],
)
def test_ranks_and_percentiles(kind, rankings):
    for ranking in rankings:
        check(kind, IMAGE, ranking, (3, 4), axes=(1, 0), origin=(0, 1))


@pytest.mark.parametrize(
    "options",
    [
        {"size": (3, 4, 2), "mode": ["wrap", "constant", "wrap"], "cval": 5},
        {"size": (0, 4), "axes": (2, 0), "mode": ("mirror", "nearest")},
        {"footprint": np.ones((3, 4)), "axes": (1, 0), "origin": (0, 1)},
        {"size": (3, 4, 1), "mode": "constant", "cval": np.inf},
        {"size": 3, "axes": ()},
    ],
    ids=str,
)
def test_extremes_take_each_axis_apart(options):
    check("minimum", IMAGE, **options)


@pytest.mark.parametrize("kind", RANKINGS)
def test_filters_compile_under_jit(kind):
    def filtered(module, x, size):
        return getattr(module, f"{kind}_filter")(x * 2, *RANKINGS[kind], (size, 4, 1)) + 1

    assert_same(lw.jit(filtered)(lnp, IMAGE, 3), filtered(ndimage, IMAGE, 3))


def test_a_cval_that_rounds_to_the_lowest_float():
    x, options = IMAGE[0].astype(np.float32), {"mode": "constant", "cval": -3.4028235e38}
    assert_same(lnp.median_filter(x, 3, **options), ndimage.median_filter(x, 3, **options))


def test_a_list_a_scalar_and_an_empty_array():
    for x in ([3.5, 1.0, 2.0, 8.0], np.zeros((0, 4), np.uint8)):
        assert_same(lnp.median_filter(x, 3), ndimage.median_filter(x, 3))
    assert lnp.median_filter(2.5, 3) == 2.5


def test_the_result_is_never_the_input():
    assert not np.shares_memory(lnp.median_filter(IMAGE, 1), IMAGE)


@pytest.mark.parametrize("dtype", ["<i2", ">i2"])
def test_output_may_be_the_input(dtype):
    x = IMAGE.astype(dtype)
    assert lnp.median_filter(x, (3, 4, 1), output=x) is x
    assert_same(x.astype(np.int16), ndimage.median_filter(IMAGE, (3, 4, 1)))


def test_a_footprint_overrides_a_size_with_scipys_warning():
    with pytest.warns(UserWarning, match="ignoring size"):
        got = lnp.median_filter(IMAGE[0], 7, CROSS)
    assert_same(got, ndimage.median_filter(IMAGE[0], footprint=CROSS))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lnp.median_filter(IMAGE), RuntimeError, "a size or a footprint"),
        (lambda: lnp.median_filter(IMAGE, (3, 3)), RuntimeError, "size has 2 dims"),
        (lambda: lnp.median_filter(IMAGE, 0), ValueError, "no elements"),
        (lambda: lnp.median_filter(IMAGE, 2.5), TypeError, "integers"),
        (lambda: lnp.median_filter(IMAGE, 10**4), ValueError, "at most"),
        (lambda: lnp.median_filter(IMAGE, footprint=CROSS), RuntimeError, r"ndim \(2\) must match"),
        (lambda: lnp.mode_filter(IMAGE[0], footprint=[[0, 0]]), ValueError, "no elements"),
        (lambda: lnp.median_filter(IMAGE, 3, origin=2), ValueError, "origin"),
        (lambda: lnp.median_filter(IMAGE, 4, origin=-3), ValueError, "origin"),
        (lambda: lnp.median_filter(IMAGE, 3, mode="edge"), RuntimeError, "mode must be"),
        (lambda: lnp.median_filter(IMAGE, 3, mode=["wrap"] * 3), RuntimeError, "mode must be"),
        (lambda: lnp.median_filter(IMAGE, 3, mode="constant", cval=1e6), OverflowError, "fit"),
        (lambda: lnp.median_filter(IMAGE, 3, mode="constant", cval=np.nan), OverflowError, "fit"),
        (lambda: lnp.median_filter(IMAGE, 3, axes=(0, 0)), ValueError, "repeated"),
        (lambda: lnp.median_filter(IMAGE, 3, axes=3), ValueError, "out of range"),
        (lambda: lnp.median_filter(IMAGE, 3, output=IMAGE[0].copy()), RuntimeError, "shape"),
        (lambda: lnp.median_filter(IMAGE, 3, axes=1.5), TypeError, "as an integer"),
        (lambda: lnp.median_filter(IMAGE, 3, nan_policy="skip"), ValueError, "nan_policy"),
        (lambda: lnp.median_filter(IMAGE, 3, nodata=0.5), ValueError, "nodata"),
        (lambda: lnp.rank_filter(IMAGE, 27, 3), RuntimeError, "not within"),
        (lambda: lnp.rank_filter(IMAGE, -28, 3), RuntimeError, "not within"),
        (lambda: lnp.rank_filter(IMAGE, 1.0, 3), TypeError, "integer"),
        (lambda: lnp.percentile_filter(IMAGE, 101, 3), RuntimeError, "percentile"),
        (lambda: lnp.percentile_filter(IMAGE, np.nan, 3), RuntimeError, "percentile"),
        (lambda: lnp.minimum_filter(IMAGE, 3, mode=["wrap"]), RuntimeError, "mode has 1 dims"),
        (lambda: lnp.minimum_filter(IMAGE[0], footprint=[[0, 0]]), ValueError, "no elements"),
        (lambda: lnp.move_median(IMAGE, 0), ValueError, "window must be from 1 to 5"),
        (lambda: lnp.move_median(IMAGE, 6), ValueError, "window must be from 1 to 5"),
        (lambda: lnp.move_median(IMAGE, 2.0), TypeError, "integers"),
        (lambda: lnp.move_median(IMAGE, 3, 4), ValueError, "min_count"),
        (lambda: lnp.move_median(IMAGE, 3, 0), ValueError, "min_count"),
        (lambda: lnp.move_median(IMAGE, 3, axis=None), ValueError, "axis"),
        (lambda: lnp.move_median(1.0, 1), ValueError, "axis"),
        (lambda: lnp.move_quantile(IMAGE, 3, 1.5), ValueError, "0 to 1"),
        (lambda: lnp.move_quantile(IMAGE, 3, [0.5]), TypeError, "q must be a number"),
        (lambda: lnp.move_quantile(IMAGE, 3, 0.5, method="cubic"), ValueError, "method"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message) as raised:
        call()
    assert isinstance(raised.value, lw.LanewiseError)


def test_a_footprint_may_change_between_calls_of_jit():
    def opened(image, footprint):
        eroded = lnp.minimum_filter(image, footprint=footprint)
        return lnp.maximum_filter(eroded, footprint=np.eye(3))

    compiled, rng = lw.jit(opened), np.random.default_rng(0)
    image, footprint = rng.integers(0, 99, (12, 20), np.uint8), rng.random((7, 9)) < 0.1
    for _ in range(3):
        footprint[-1, -1] ^= True
        eroded = ndimage.minimum_filter(image, footprint=footprint)
        want = ndimage.maximum_filter(eroded, footprint=np.eye(3))
        np.testing.assert_array_equal(compiled(image, footprint), want)
