"""`lanewise.numpy`'s medians, quantiles, sorts and mode, against the originals."""

import inspect
import itertools
from functools import partial

import astropy.stats
import numpy as np
import pytest
import scipy.stats
from scipy import stats

import lanewise as lw
import lanewise.numpy as lnp
from tests.support import assert_same, counting, sample
from tests.support.extreme_quantiles import assert_quantiles

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MEDIANS = ["median", "nanmedian"]
QUANTILES = ["quantile", "nanquantile", "percentile", "nanpercentile"]


def agree(name, *args, **options):
    got, want = (getattr(module, name)(*args, **options) for module in (lnp, np))
    assert type(got) is type(want)
    assert_same(got + 0, want + 0)  # which zero NumPy picks is an accident of its partition


def cube(dtype=np.float32, shape=(4, 6, 5)):
    x = sample(np.random.default_rng(0), shape, dtype)
    if x.dtype.kind == "f":
        x[0, 1, 2] = x[:, 2, 3] = x[3] = np.nan
    return x


ORIGINALS = {
    **dict.fromkeys([*MEDIANS, *QUANTILES, "sort", "argsort", "partition", "argpartition"], np),
    **dict.fromkeys(["mode", "median_abs_deviation", "iqr", "trim_mean", "rankdata"], scipy.stats),
    **dict.fromkeys(["sigma_clip", "sigma_clipped_stats"], astropy.stats),
}


@pytest.mark.parametrize("name", ORIGINALS)
def test_signatures(name):
    def parameters(module, but):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind) for p in found if p.name not in but]

    gone = ["interpolation"] if name in QUANTILES else []  # in NumPy 2.4
    assert parameters(lnp, ["nodata"]) == parameters(ORIGINALS[name], gone)


@pytest.mark.parametrize(
    "axis", [None, 0, -1, (0, 2), (2, 1, 0), np.int64(1), np.array([0, 1])], ids=str
)
def test_axes_and_keepdims(axis):
    for keepdims in (False, True):
        agree("nanmedian", cube(), axis, keepdims=keepdims)
        agree("quantile", cube(), [0.1, 0.75], axis, keepdims=keepdims)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64", ">f4"])
def test_dtypes(dtype):
    x = cube(np.dtype(dtype).newbyteorder("="))[:3]
    x = (x // 2 if x.dtype.kind == "i" else x).astype(dtype)  # NumPy's differences must not wrap
    agree("median", x, 1)
    agree("nanmedian", x, 1)
    agree("nanpercentile", x, 30, 1, method="lower" if dtype == "bool" else "linear")


@pytest.mark.parametrize(
    "q",
    [0.3, 1, np.float32(0.3), np.float64(0.3), (0, 1), [0.5], [], [[0.1, 0.2], [0.9, 1]]],
    ids=str,
)
def test_forms_of_q(q):
    for name in QUANTILES:
        agree(name, cube()[:2], q, 0)


def test_lists_numbers_and_scalar_results():
    for a in ([1, 2, 3, 4], [[0.1, 0.2], [0.7, 0.4]], (True, False), range(5), 2.5, np.float32(3)):
        agree("median", a)
        agree("percentile", a, 40, method="nearest")
    agree("quantile", [1, 5], 0.3, ())


def test_infinities():
    x = np.array(list(itertools.product([-np.inf, 1, np.inf, np.nan], repeat=4)))
    for name in MEDIANS:
        agree(name, x, 1)
    for name in ("quantile", "nanquantile"):
        q = [0, 0.25, 1 / 3, 0.5, 1]
        assert_quantiles(getattr(lnp, name)(x, q, 1), partial(getattr(np, name), q=q, axis=1), x)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_empty_input(dtype):
    x = np.zeros((0, 3), dtype)
    for axis in (None, 0, 1):
        agree("median", x, axis)
        agree("nanmedian", x, axis)
        agree("nanquantile", x, 0.5, axis)
        agree("sort", x, axis)
        agree("argsort", x, axis)
    agree("quantile", x, [0.2, 0.5], 1)
    with pytest.raises(IndexError):
        lnp.quantile(x, 0.5, 0)


def test_out():
    x = cube()
    for out in (np.zeros((4, 5)), np.zeros((5, 4), np.float32).T, x[:, 0]):
        want = np.nanmedian(x, 1).astype(out.dtype)
        assert lnp.nanmedian(x, 1, out) is out
        assert_same(out, want)
    out = np.zeros((2, 1, 1, 1))
    lnp.nanquantile(x, [0.2, 0.4], out=out, keepdims=True)
    assert_same(out, np.nanquantile(x, [0.2, 0.4], keepdims=True))


@pytest.mark.parametrize("dtype", [">f4", [("flag", "u1"), ("value", "f4")]], ids=["big", "field"])
def test_an_out_that_kernels_cannot_address(dtype):
    x, memory = cube(), np.zeros((4, 5), dtype)
    out = memory["value"] if memory.dtype.names else memory
    assert lnp.nanmedian(x, 1, out) is out
    assert_same(out.astype(np.float32), np.nanmedian(x, 1).astype(np.float32))
    out.flags.writeable = False
    with pytest.raises(lw.LanewiseError, match="read-only"):
        lnp.nanmedian(x, 1, out)


def test_the_input_is_never_overwritten():
    x = cube()
    lnp.median(x, 1, overwrite_input=True)
    assert_same(x, cube())


@pytest.mark.parametrize("dtype", ["bool", "int16", "float64"])
def test_sorts_are_stable_whatever_the_kind(dtype):
    x = cube(dtype)
    x = np.concatenate([x, x], 1)
    for axis in (None, 1):
        assert_same(lnp.sort(x, axis, "heapsort"), np.sort(x, axis, "stable"))
        assert_same(lnp.argsort(x, axis), np.argsort(x, axis, stable=True))
    assert_same(lnp.argsort(x, kind="Merge"), np.argsort(x, kind="Merge"))
    assert_same(lnp.argsort(7), np.argsort(7))


@pytest.mark.filterwarnings("ignore::scipy.stats._axis_nan_policy.SmallSampleWarning")
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_mode(dtype):
    x = cube(dtype) // 4 % 3 + 0
    for a, options in [
        (x, {}),
        (x, {"axis": None}),
        (x, {"axis": (0, -1), "keepdims": True}),
        (x[0, 0], {"nan_policy": "raise"}),
        (x[0, 1], {"nan_policy": "omit"}),
        (x[0, 0, 0], {}),
        (x[:0], {}),
        (x[:0], {"axis": 1}),
    ]:
        got, want = lnp.mode(a, **options), stats.mode(a, **options)
        assert type(got.mode) is type(want.mode)
        assert_same(got.mode, want.mode)
        assert_same(got.count, want.count)
    got, want = (mode(x, 1, "omit") for mode in (lnp.mode, stats.mode))
    assert_same(got.mode, want.mode.astype(dtype))
    assert_same(got.count, want.count.astype(np.int64))


def test_tensors_keep_their_names_and_numpy_keeps_its_meaning():
    x = cube()
    named = lw.asarray(x, names=("time", "y", "x"))
    for module in (lnp, np):
        got = module.nanquantile(named, [0.1, 0.5], axis="y")
        assert got.names == (None, "time", "x")
        assert_same(got, np.nanquantile(x, [0.1, 0.5], 1))
        assert_same(module.median(named, axis=1), np.median(x, 1))
        assert_same(module.sort(named), np.sort(x))
    assert lnp.mode(named, "time").count.names == ("y", "x")
    assert lnp.median_filter(named, 3, axes=("y", "x")).names == named.names
    weighted = {"method": "inverted_cdf", "weights": [1, 2, 3, 4]}
    assert_same(np.quantile(named, 0.5, 0, **weighted), np.quantile(x, 0.5, 0, **weighted))


def test_everything_traces_and_q_stays_a_run_time_argument():
    def spread(module, x, q):
        centred = x - module.nanmedian(x, axis=1, keepdims=True)
        return module.nanpercentile(abs(centred), q, 1), module.nanquantile(x, [q / 100, 1], 1)

    compiled, x = lw.jit(lambda x, q: spread(lnp, x, q)), cube(np.float64)
    compiled(x, 10.0)
    with counting() as grown:
        results = compiled(x, 35.0)
    assert grown["compiles"] == 0
    for got, want in zip(results, spread(np, x, 35.0)):
        assert_same(got, want)


X = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lnp.median(X, 2), np.exceptions.AxisError, "axis 2 is out of bounds"),
        (lambda: lnp.median(X, (0, -2)), ValueError, "repeated"),
        (lambda: lnp.median(X, 0.5), TypeError, "integer"),
        (lambda: lnp.mode(X * 1j), TypeError, "complex128"),
        (lambda: lnp.median(X, 0, np.zeros((1, 3))), ValueError, "shape"),
        (lambda: lnp.median(X, 0, np.zeros(3, int)), TypeError, "cast"),
        (lambda: lnp.median(X, 0, [0, 0, 0]), TypeError, "out must be an array"),
        (lambda: lnp.median(X, 0, np.broadcast_to(0.0, 3)), ValueError, "cannot write"),
        (lambda: lnp.quantile(X, 1.5), ValueError, "0 to 1"),
        (lambda: lnp.quantile(X, [0.5, np.nan]), ValueError, "0 to 1"),
        (lambda: lnp.quantile(X, None), TypeError, "object"),
        (lambda: lnp.percentile(X, -1), ValueError, "0 to 100"),
        (lambda: lnp.percentile(X, [5, 101]), ValueError, "0 to 100"),
        (lambda: lnp.quantile(X, 0.5, method="cubic"), ValueError, "method"),
        (lambda: lnp.quantile(X, 0.5, weights=X), ValueError, "supports weights"),
        (lambda: lnp.quantile(X > 2, 0.5), TypeError, "bools"),
        (lambda: lnp.sort(1.0), np.exceptions.AxisError, "out of bounds"),
        (lambda: lnp.sort(X, kind="bubble"), ValueError, "kind"),
        (lambda: lnp.sort(X, kind="stable", stable=True), ValueError, "not both"),
        (lambda: lnp.argsort(X, order="field"), ValueError, "order"),
        (lambda: lnp.mode(X, nan_policy="skip"), ValueError, "nan_policy"),
        (lambda: lnp.mode([1, np.nan], nan_policy="raise"), ValueError, "contains nan"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message) as raised:
        call()
    assert isinstance(raised.value, lw.LanewiseError)
