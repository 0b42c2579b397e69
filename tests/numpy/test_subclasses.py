"""Subclasses come back as NumPy returns them, and quantities keep their units."""

import astropy.units as u
import numpy as np
import pint
import pytest
from astropy.coordinates import Longitude
from astropy.utils.masked import Masked

import lanewise.numpy as lnp

DATA = np.random.default_rng(0).permutation(12).reshape(3, 4).astype(np.float64)
CALLS = {
    "median": lambda m, a: m.median(a),
    "median along": lambda m, a: m.nanmedian(a, 0),
    "median with dims": lambda m, a: m.median(a, keepdims=True),
    "quantile": lambda m, a: m.quantile(a, 0.3),
    "percentiles": lambda m, a: m.percentile(a, [10, 60], 1),
    "sort": lambda m, a: m.sort(a),
    "argsort": lambda m, a: m.argsort(a),
}


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", None)


def tagged(_):
    array = DATA.view(Tagged)
    array.tag = "kept"
    return array


def mapped(folder):
    np.save(folder / "data.npy", DATA)
    return np.load(folder / "data.npy", mmap_mode="r")


QUANTITIES = {
    "astropy": lambda _: DATA * u.km,
    "astropy's subclass": lambda _: Longitude(DATA, "deg"),
    "pint": lambda _: pint.get_application_registry().get().Quantity(DATA, "km"),
}
KINDS = {"subclass": tagged, "memory map": mapped, **QUANTITIES}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("call", CALLS)
def test_the_result_is_numpys(call, kind, tmp_path):
    array = KINDS[kind](tmp_path)
    got, want = CALLS[call](lnp, array), CALLS[call](np, array)
    assert type(got) is type(want) and repr(got) == repr(want)
    assert getattr(got, "tag", None) == getattr(want, "tag", None)


@pytest.mark.parametrize("kind", QUANTITIES)
def test_filters_and_modes_keep_the_unit(kind):
    array = QUANTITIES[kind](None)
    one = array.reshape(-1)[DATA.reshape(-1) == 1][0]
    for function in (
        lambda a: lnp.median_filter(a, 3),
        lambda a: lnp.move_median(a, 2, 1),
        lambda a: lnp.mode(a).mode,
    ):
        assert (function(array) == function(DATA) * one).all()
    assert type(lnp.mode(array).count) is np.ndarray


def test_a_masked_quantity_does_not_lose_its_mask():
    got = lnp.median(Masked(DATA * u.km, DATA > 2), axis=0)
    want = np.ma.median(np.ma.array(DATA, mask=DATA > 2), axis=0)
    assert got.unit == u.km and np.array_equal(got.mask, want.mask)
    assert np.array_equal(got.unmasked.value, want.filled(np.nan), equal_nan=True)
