"""The methods of `.lw`, and of what its `groupby`, `resample`, `coarsen` and `rolling` return."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xarray.groupers import BinGrouper, Grouper

from lanewise.errors import ArgumentError, DTypeError
from lanewise.xarray import functions, groupings, objects, reductions, slices, weighted
from lanewise.xarray.coarsening import CoarseGrid
from lanewise.xarray.groups import Groups
from lanewise.xarray.objects import Dims, Labelled, refusals
from lanewise.xarray.rolling import Windows
from lanewise.xarray.statistic import PARTS, NoData, Statistic, points

_CLIPPING = "sigma", "sigma_lower", "sigma_upper", "maxiters", "cenfunc", "stdfunc", "grow"


class _Statistics:
    def __init__(self, source: Labelled, reduce: Callable[..., Labelled]) -> None:
        self._source, self._reduce = source, reduce

    def _run(self, statistic: Statistic, keep_attrs: bool | None, *dim: Dims) -> Labelled:
        with refusals(statistic.name):
            statistic.check(self._source)
            return self._reduce(statistic, *dim, objects.keeps_attrs(keep_attrs))


class OverDims(_Statistics):
    """Statistics over `dim`: one name, several, or `...` for all.

    By default that is all the dims, or after `groupby` and `resample` those of the groups.
    """

    def median(
        self,
        dim: Dims = None,
        *,
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
        nodata: NoData = None,
    ) -> Labelled:
        """Return the mean of the two middles, as xarray's `median` does.

        NaNs are left out unless `skipna` is False. So are elements equal to `nodata`, which is a
        number, or one for each variable by name. A result with no elements is `nodata`, or NaN.
        """
        return self._run(Statistic("median", skipna, nodata), keep_attrs, dim)

    def quantile(
        self,
        q: ArrayLike,
        dim: Dims = None,
        *,
        method: str = "linear",
        numeric_only: bool = False,
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
        nodata: NoData = None,
    ) -> Labelled:
        """Return the `q` quantiles by any of NumPy's methods, as xarray's `quantile` does.

        `numeric_only` drops a Dataset's other variables. The rest is as in `median`.
        """
        statistic = Statistic("quantile", skipna, nodata, points(q), method, numeric_only)
        return self._run(statistic, keep_attrs, dim)

    def mode(
        self,
        dim: Dims = None,
        *,
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
        nodata: NoData = None,
    ) -> Labelled:
        """Return the smallest of the most frequent values, in the data's dtype.

        If `skipna` is False, all NaNs count as one value. The rest is as in `median`.
        """
        return self._run(Statistic("mode", skipna, nodata), keep_attrs, dim)

    def median_abs_deviation(
        self,
        dim: Dims = None,
        *,
        center: Callable[..., Any] | None = None,
        scale: float | str = 1.0,
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
        nodata: NoData = None,
    ) -> Labelled:
        """Return the median distance from the `center`, as SciPy's function of this name does."""
        options = ("center", center), ("scale", scale)
        statistic = Statistic("median_abs_deviation", skipna, nodata, options=options)
        return self._run(statistic, keep_attrs, dim)

    def trim_mean(
        self,
        proportiontocut: float,
        dim: Dims = None,
        *,
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
        nodata: NoData = None,
    ) -> Labelled:
        """Return the mean without that share of each end, as SciPy's `trim_mean` does."""
        options = (("proportiontocut", proportiontocut),)
        return self._run(Statistic("trim_mean", skipna, nodata, options=options), keep_attrs, dim)

    def iqr(
        self,
        dim: Dims = None,
        *,
        rng: tuple[float, float] = (25, 75),
        scale: float | str = 1.0,
        interpolation: str = "linear",
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
        nodata: NoData = None,
    ) -> Labelled:
        """Return the distance between two percentiles, as SciPy's `iqr` does."""
        options = ("rng", rng), ("scale", scale), ("interpolation", interpolation)
        return self._run(Statistic("iqr", skipna, nodata, options=options), keep_attrs, dim)

    def sigma_clipped_stats(
        self,
        dim: Dims = None,
        *,
        std_ddof: int = 0,
        keep_attrs: bool | None = None,
        nodata: NoData = None,
        **clipping: Any,
    ) -> tuple[Labelled, Labelled, Labelled]:
        """Return the mean, median and standard deviation of what `sigma_clip` leaves."""
        statistic = _clipping("sigma_clipped_stats", nodata, clipping, ("std_ddof", std_ddof))
        stacked = self._run(statistic, keep_attrs, dim)
        mean, median, std = (stacked.isel({PARTS: k}, missing_dims="ignore") for k in range(3))
        return mean, median, std


class OverWindows(_Statistics):
    """Statistics of each window."""

    def median(
        self, *, skipna: bool | None = None, keep_attrs: bool | None = None, nodata: NoData = None
    ) -> Labelled:
        """Return each window's median. The arguments are those of `.lw.median`."""
        return self._run(Statistic("median", skipna, nodata), keep_attrs)

    def quantile(
        self,
        q: ArrayLike,
        *,
        method: str = "linear",
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
        nodata: NoData = None,
    ) -> Labelled:
        """Return each window's quantiles. The arguments are those of `.lw.quantile`."""
        return self._run(Statistic("quantile", skipna, nodata, points(q), method), keep_attrs)


class OverTiles(OverWindows):
    """Statistics of each of the windows that tile the data."""

    def mode(
        self, *, skipna: bool | None = None, keep_attrs: bool | None = None, nodata: NoData = None
    ) -> Labelled:
        """Return each window's mode. The arguments are those of `.lw.mode`."""
        return self._run(Statistic("mode", skipna, nodata), keep_attrs)


class Weighted:
    """Statistics in which each element has a weight."""

    def __init__(self, by_xarray: Any) -> None:
        self._by_xarray = by_xarray

    def quantile(
        self,
        q: ArrayLike,
        *,
        dim: Dims = None,
        keep_attrs: bool | None = None,
        skipna: bool | None = True,
    ) -> Labelled:
        """Return the `q` quantiles over `dim`, as those of xarray's `weighted` are defined."""
        vector, keeps_attrs = np.atleast_1d(points(q)), objects.keeps_attrs(keep_attrs)
        with refusals("quantile"):
            return weighted.quantile(self._by_xarray, vector, dim, skipna, keeps_attrs)


class Accessor(OverDims):
    """Order statistics, and functions of named tensors, on a `DataArray` or a `Dataset`."""

    def __init__(self, source: Labelled) -> None:
        super().__init__(source, partial(reductions.reduce, source))

    def _transform(self, statistic: Statistic, keep_attrs: bool | None, dim: Dims) -> Labelled:
        own = _Statistics(self._source, partial(slices.transform, self._source))
        return own._run(statistic, keep_attrs, dim)

    def sigma_clip(
        self,
        dim: Dims = None,
        *,
        keep_attrs: bool | None = None,
        nodata: NoData = None,
        **clipping: Any,
    ) -> Labelled:
        """Return the data with `nodata`, or else NaN, in place of each slice's outliers.

        `clipping` is Astropy's `sigma`, `sigma_lower`, `sigma_upper`, `maxiters`, `cenfunc`,
        `stdfunc` and `grow`.
        """
        return self._transform(_clipping("sigma_clip", nodata, clipping), keep_attrs, dim)

    def rankdata(
        self,
        dim: Dims = None,
        *,
        method: str = "average",
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
        nodata: NoData = None,
    ) -> Labelled:
        """Return each element's rank in its slice as SciPy does, but always in float64."""
        return self._transform(
            Statistic("rankdata", skipna, nodata, method=method), keep_attrs, dim
        )

    def groupby(self, group: Any = None, **groupers: Grouper) -> OverDims:
        """Group as xarray's `groupby` does: by names, by an array of labels or by `groupers`."""
        with refusals("groupby"):
            found = groupings.resolve(self._source, group, groupers)
            groups = Groups(self._source, found, partial(self._source.groupby, group, **groupers))
        return OverDims(self._source, groups.reduce)

    def groupby_bins(
        self,
        group: Any,
        bins: Any,
        right: bool = True,
        labels: Any = None,
        precision: int = 3,
        include_lowest: bool = False,
        *,
        duplicates: Any = "raise",
    ) -> OverDims:
        """Group by the bins that the values of `group` fall in, as xarray's `groupby_bins` does."""
        with refusals("groupby_bins"):
            settings = bins, right, labels, precision, include_lowest
            found = groupings.by_bins(self._source, group, BinGrouper(*settings, duplicates))
            by_xarray = partial(self._source.groupby_bins, group, *settings, duplicates=duplicates)
            groups = Groups(self._source, found, by_xarray)
        return OverDims(self._source, groups.reduce)

    def weighted(self, weights: Any) -> Weighted:
        """Weigh the elements by a `DataArray`, as xarray's `weighted` does."""
        with refusals("weighted"):
            return Weighted(self._source.weighted(weights))

    def resample(
        self,
        indexer: Mapping[Hashable, Any] | None = None,
        *,
        closed: str | None = None,
        label: str | None = None,
        offset: Any = None,
        origin: Any = "start_day",
        **frequencies: Any,
    ) -> OverDims:
        """Group by periods, as xarray's `resample` does."""
        with refusals("resample"):
            indexer = _either(indexer, frequencies)
            if len(indexer) != 1:
                raise ArgumentError(f"give a frequency for one dim, not for {tuple(indexer)}")
            options = {"closed": closed, "label": label, "offset": offset, "origin": origin}
            own = self._source.resample(indexer, **options)
            (found,) = groupings.of_xarray(own)  # under a stand-in for the dim's name
            (dim,) = found.codes.dims
            found = found._replace(name=dim, labels=found.labels.rename({found.name: dim}))
            groups = Groups(self._source, [found], lambda: own, is_resampled=True)
        return OverDims(self._source, groups.reduce)

    def coarsen(
        self,
        dim: Mapping[Hashable, int] | None = None,
        boundary: str | Mapping[Hashable, str] = "exact",
        side: str | Mapping[Hashable, str] = "left",
        coord_func: Any = "mean",
        **windows: int,
    ) -> OverTiles:
        """Cut into windows that do not overlap, as xarray's `coarsen` does."""
        with refusals("coarsen"):
            coord_func = dict(coord_func) if isinstance(coord_func, Mapping) else coord_func
            grid = CoarseGrid(
                self._source.coarsen(_either(dim, windows), boundary, side, coord_func)
            )
        return OverTiles(self._source, grid.reduce)

    def rolling(
        self,
        dim: Mapping[Hashable, int] | None = None,
        min_periods: int | None = None,
        center: bool | Mapping[Hashable, bool] = False,
        **windows: int,
    ) -> OverWindows:
        """Take a window at each element, as xarray's `rolling` does."""
        with refusals("rolling"):
            moving = Windows(self._source, _either(dim, windows), min_periods, center)
        return OverWindows(self._source, moving.reduce)

    def apply(
        self, function: Callable[..., Any], /, *others: Any, keep_attrs: bool | None = None
    ) -> Any:
        """Return `function(self, *others)`, which sees tensors whose names are the dims.

        It returns a fully named tensor or a tuple of them. Coordinates must line up exactly, and
        are kept for each dim that keeps its size. A Dataset is passed a variable at a time.
        """
        return functions.apply(function, [self._source, *others], objects.keeps_attrs(keep_attrs))


def _clipping(name: str, nodata: NoData, given: Mapping[str, Any], *more: Any) -> Statistic:
    if unknown := [key for key in given if key not in _CLIPPING]:
        raise DTypeError(f"{name}: {unknown[0]} is none of {', '.join(_CLIPPING)}")
    return Statistic(name, None, nodata, options=(*given.items(), *more))


def _either(mapping: Any, keywords: Mapping[Any, Any]) -> Mapping[Hashable, Any]:
    if mapping is None:
        return keywords
    if not isinstance(mapping, Mapping):
        raise DTypeError(f"expected a mapping from dims, or keywords, not {mapping!r}")
    if keywords:
        raise ArgumentError(f"give a mapping from dims or keywords, not both: {(*keywords,)}")
    return mapping
