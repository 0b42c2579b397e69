"""Arrays that mean more than their elements keep that meaning, or are refused."""

import astropy.units as u
import dask.array
import numpy as np
import pandas as pd
import pint
import pytest
import torch
import xarray as xr
from astropy.table import Column

import lanewise as lw
import lanewise.numpy as lnp
import lanewise.xarray

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # np.matrix

SERIES = pd.Series([1.0, 2, 3], [10, 20, 30])
FRAME = pd.DataFrame({"a": SERIES, "b": SERIES * 2})
SOUTH_UP = xr.DataArray([1.0, 2, 3], {"lat": [10, 20, 30]}, "lat")
DISAGREEING = {
    "reversed coordinates": (SOUTH_UP, SOUTH_UP[::-1]),
    "other coordinates": (SOUTH_UP, SOUTH_UP.assign_coords(lat=[1, 2, 3])),
    "one coordinate": (SOUTH_UP, SOUTH_UP[:1]),
    "reversed index": (SERIES, SERIES[::-1]),
    "shifted index": (SERIES[1:], SERIES[:-1]),
    "swapped columns": (FRAME, FRAME[["b", "a"]]),
    "a series along columns": (FRAME, FRAME.iloc[0][::-1]),
    "two libraries": (SOUTH_UP, SERIES[::-1]),
}
PAIRINGS = {
    "operator": lw.add,
    "keyword": lambda a, b: lw.add(a, other=b),
    "stack": lambda a, b: lw.stack([a, b]),
    "list": lambda a, b: lw.asarray([a, b]),
    "allclose": lw.allclose,
    "equal": lw.equal,
    "tensordot": lambda a, b: lw.tensordot(a, b, 1),
    "closure": lambda a, b: lw.jit(lambda: lw.add(a, b))(),
    "lanewise.numpy": lambda a, b: lnp.median([a, b], axis=0),
}


@pytest.mark.parametrize("pair", DISAGREEING)
@pytest.mark.parametrize("pairing", PAIRINGS)
def test_arrays_are_not_paired_against_their_labels(pairing, pair):
    with pytest.raises(lw.ArgumentError, match="different labels"):
        PAIRINGS[pairing](*DISAGREEING[pair])


def test_labels_are_checked_in_every_call():
    assert lw.add(SOUTH_UP, SOUTH_UP * 10).tolist() == [11, 22, 33]
    with pytest.raises(lw.ArgumentError, match="along 'lat'"):
        lw.add(SOUTH_UP, SOUTH_UP[::-1].copy())


def test_labels_that_agree_or_never_meet_are_taken():
    grid = xr.DataArray(np.eye(3), {"lat": SOUTH_UP.lat, "lon": [30, 20, 10]}, ("lat", "lon"))
    assert lw.mul(grid, SOUTH_UP).tolist() == (grid * SOUTH_UP).values.tolist()
    assert lw.add(FRAME, FRAME.iloc[0]).tolist() == (FRAME + FRAME.iloc[0]).values.tolist()
    assert lw.matmul(FRAME.T, FRAME).tolist() == (FRAME.T @ FRAME).values.tolist()
    assert lw.cat([SOUTH_UP, SOUTH_UP[::-1]], "lat").tolist() == [1, 2, 3, 3, 2, 1]
    assert lw.cat([SERIES, SERIES[::-1]]).tolist() == [1, 2, 3, 3, 2, 1]
    assert (lw.asarray(SOUTH_UP) + lw.asarray(SOUTH_UP[::-1])).tolist() == [4, 4, 4]
    assert lw.neg(SERIES.index).tolist() == [-10, -20, -30]
    assert lw.sum(SOUTH_UP.assign_attrs(units="m").chunk(), "lat").item() == 6


def test_products_and_joins_check_the_labels_that_they_pair():
    for call in (lambda: lw.matmul(FRAME.T, FRAME[::-1]), lambda: lw.cat([FRAME, FRAME[::-1]], 1)):
        with pytest.raises(lw.ArgumentError, match="different labels"):
            call()


def test_writes_by_index_and_apply_check_labels():
    north_up = SOUTH_UP[::-1]
    for call in (
        lambda: lw.index_put(SOUTH_UP, [north_up > 1], 0.0),
        lambda: lw.ones(3).index_put_([SOUTH_UP > 0], north_up),
        lambda: lw.ones(3).__setitem__(SOUTH_UP > 0, north_up),
        lambda: SOUTH_UP.lw.apply(lw.add, SERIES[::-1]),
        lambda: SOUTH_UP.to_dataset(name="a").lw.apply(lw.add, SERIES[::-1]),
    ):
        with pytest.raises(lw.ArgumentError, match="different labels"):
            call()
    assert SOUTH_UP.lw.apply(lw.add, SERIES).values.tolist() == [2, 4, 6]


def test_a_list_is_not_stacked_against_its_dims():
    grid = xr.DataArray(np.eye(2), dims=("y", "x"))
    for pair in ([grid, grid.T], [lw.asarray(grid), lw.asarray(grid.T)]):
        with pytest.raises(lw.NamingError, match="different orders"):
            lnp.median(pair, axis=0)


def test_a_gradient_takes_labelled_data_that_agrees():
    slope = lw.grad(lambda w, x, y: ((x @ w) * y).sum())
    assert slope(np.ones(2), FRAME, SERIES).tolist() == [14, 28]
    with pytest.raises(lw.ArgumentError, match="different labels"):
        slope(np.ones(2), FRAME, SERIES[::-1])


def test_a_named_tensor_is_not_paired_with_other_dims_by_a_ufunc():
    with pytest.raises(lw.NamingError):
        np.add(lw.ones(3, names=["lon"]), SOUTH_UP)


def assert_plain_answer(function, *arguments):
    got, want = lw.jit(function)(*arguments), function(*arguments)
    assert type(got) is type(want) and str(got) == str(want)


@pytest.mark.falls_back
def test_jit_never_gives_another_meaning():
    for pair in DISAGREEING.values():
        assert_plain_answer(lambda a, b: a + b, *pair)
    assert_plain_answer(lambda a: a[1:] - a[:-1], SOUTH_UP)
    assert_plain_answer(lambda a: a.mean(), SERIES.where(SERIES > 1))
    assert_plain_answer(lambda a, b: a + b, [1.0] * u.km, [1.0] * u.m)
    assert_plain_answer(lambda a: a * a, np.matrix([[1.0, 2], [3, 4]]))


LOSSY = {
    "astropy": lambda: [1.0, 2] * u.km,
    "astropy's scalar": lambda: 2 * u.km,
    "pint": lambda: pint.Quantity(np.array([1.0, 2]), "km"),
    "pint in xarray": lambda: xr.DataArray(pint.Quantity(np.array([1.0, 2]), "km")),
    "mask in Dask": lambda: dask.array.from_array(np.ma.array([1.0, 2], mask=[0, 1])),
}


@pytest.mark.parametrize("kind", LOSSY)
def test_units_and_masks_are_never_dropped(kind):
    array, x = LOSSY[kind](), lw.ones(2)
    for use in (
        lambda: lw.asarray(array),
        lambda: lw.asarray([array, array]),
        lambda: lw.sin(array),
        lambda: x + array,
        lambda: x.copy_(array),
        lambda: lw.unique(array),
        lambda: lw.grad(lambda y: (y * array).sum())(x),
        lambda: lnp.median([array, array], axis=0),
        lambda: lnp.quantile([1.0, 2], array),
        lambda: SOUTH_UP.lw.quantile(array),
        lambda: lnp.median(array, out=np.empty(())),
    ):
        with pytest.raises(lw.DTypeError, match=r"(unit \('k.*\)|mask) would be ignored"):
            use()


def test_the_xarray_door_refuses_chunks_with_other_arithmetic():
    lazy = dask.array.ones((2, 2)).map_blocks(np.asmatrix, meta=np.asmatrix(np.ones((0, 0))))
    with pytest.raises(lw.DTypeError, match="matrix"):
        xr.DataArray(lazy, dims=("y", "x")).lw.apply(lambda x: x + 1)


def test_a_unit_that_is_only_a_note_is_no_obstacle():
    assert lw.sum(Column([1.0, 2], unit="m")).item() == 3


class Modular(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return getattr(ufunc, method)(*map(np.asarray, inputs), **options) % 2


@pytest.mark.parametrize("kind", [np.matrix, Modular])
def test_other_arithmetic_is_dropped_only_on_request(kind):
    array = np.eye(2).view(kind)
    uses = [lambda: lw.ones(2, 2) * array, lambda: lw.add(array, 1), lambda: lnp.mode(array)]
    if kind is np.matrix:  # which NumPy's functions leave to NumPy
        np.testing.assert_array_equal(lnp.median(array), np.median(array), strict=True)
    else:
        uses.append(lambda: lnp.median(array))
    for use in uses:
        with pytest.raises(lw.DTypeError, match=f"{kind.__name__} has arithmetic of its own"):
            use()
    assert (lw.asarray(array) * 2).tolist() == [[2, 0], [0, 2]]


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
def test_a_pytorch_subclass_that_computes_by_itself_is_refused():
    masked = torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False]))
    with pytest.raises(lw.DTypeError, match="MaskedTensor"):
        lw.sum(masked)
    assert lw.sum(torch.nn.Parameter(torch.ones(2), requires_grad=False)).item() == 2


def test_an_operand_that_opts_out_of_ufuncs_gets_its_turn():
    class Other:
        __array_ufunc__ = None

        def __array__(self, dtype=None, copy=None):
            return np.ones(3)

        def __radd__(self, left):
            return "mine"

        __rmatmul__ = __gt__ = __radd__

    x = lw.ones(3)
    assert [x + Other(), x @ Other(), x < Other()] == ["mine"] * 3
    with pytest.raises(TypeError, match="in place"):
        x += Other()
