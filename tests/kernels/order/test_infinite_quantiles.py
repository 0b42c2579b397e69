"""Quantiles beside infinities, and across gaps that overflow, through each door."""

import numpy as np
import pytest
import xarray as xr

import lanewise as lw
import lanewise.numpy as lnp
import lanewise.xarray
from lanewise.kernels.quantiles import DISCRETE_METHODS, METHODS

INF, BIG = np.inf, float(np.finfo(np.float32).max)
MEDIANS = [
    ([2, INF, 7], 7),
    ([-INF, 7, INF], 7),
    ([INF, 1, INF], INF),
    ([-INF, -INF, -INF, 1], -INF),
    ([1, INF], INF),
    ([-INF, 1], -INF),
    ([-INF, INF], np.nan),
    ([-BIG, BIG], 0),
    ([BIG, BIG], BIG),
]


def labelled(x):
    return xr.DataArray(x, dims="t")


DOORS = {
    "tensor": lambda x: lw.quantile(x, 0.5),
    "tensor's midpoint": lambda x: lw.nanquantile(x, 0.5, interpolation="midpoint"),
    "median": lnp.median,
    "percentile": lambda x: lnp.nanpercentile(x, 50),
    "move_median": lambda x: lnp.move_median(x, len(x))[-1],
    "move_quantile": lambda x: lnp.move_quantile(x, len(x), 0.5)[-1],
    "xarray": lambda x: labelled(x).lw.quantile(0.5),
    "rolling": lambda x: labelled(x).lw.rolling(t=len(x)).quantile(0.5)[-1],
}


@pytest.mark.parametrize("door", DOORS)
def test_the_middle_quantile_is_the_median(door):
    for data, median in MEDIANS:
        np.testing.assert_equal(float(DOORS[door](np.float32(data))), median, str(data))


@pytest.mark.parametrize("method", sorted({*METHODS} - {*DISCRETE_METHODS}))
def test_each_method_that_interpolates(method):
    assert lnp.quantile([-INF, 3, INF], [0, 1], method=method).tolist() == [-INF, INF]
    assert lnp.quantile([INF] * 4, [0.3, 0.5], method=method).tolist() == [INF, INF]
    for half in range(1, 8) if method != "interpolated_inverted_cdf" else ():  # it leans low
        assert lnp.quantile([-INF] * half + [3] + [INF] * half, [0.5], method=method) == 3


def test_a_rank_that_only_rounding_moves_off_its_element():
    assert 0.07 * 100 > 7 and 0.29 * 100 < 29
    assert lnp.percentile([1.0] * 8 + [INF] * 93, 7) == 1
    assert lnp.percentile([-INF] * 29 + [1.0] * 72, 29) == 1
    assert lnp.quantile([1.0, INF], 1e-30) == INF


def test_half_floats_whose_gap_overflows():
    assert lnp.quantile(np.float16([-60000, 60000]), 0.25) == -30000
