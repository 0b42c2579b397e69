"""The methods of `.lw`, and of what its `groupby`, `resample`, `coarsen` and `rolling` return."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from xarray.groupers import Grouper

from lanewise.errors import ArgumentError, DTypeError
from lanewise.xarray import functions, objects, reductions
from lanewise.xarray.coarsening import CoarseGrid
from lanewise.xarray.groups import Groups
from lanewise.xarray.objects import Dims, Labelled, refusals
from lanewise.xarray.rolling import Windows
from lanewise.xarray.statistic import NoData, Statistic, points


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


class Accessor(OverDims):
    """Order statistics, and functions of named tensors, on a `DataArray` or a `Dataset`."""

    def __init__(self, source: Labelled) -> None:
        super().__init__(source, partial(reductions.reduce, source))

    def groupby(self, group: Any = None, **groupers: Grouper) -> OverDims:
        """Group as xarray's `groupby` does: by names, by an array of labels or by `groupers`."""
        with refusals("groupby"):
            for name, grouper in groupers.items():
                if not isinstance(grouper, Grouper):
                    raise DTypeError(f"{name} must be one of xarray's groupers, not {grouper!r}")
            groups = Groups(self._source, self._source.groupby(group, **groupers), False)
        return OverDims(self._source, groups.reduce)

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
            groups = Groups(self._source, self._source.resample(indexer, **options), True)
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


def _either(mapping: Any, keywords: Mapping[Any, Any]) -> Mapping[Hashable, Any]:
    if mapping is None:
        return keywords
    if not isinstance(mapping, Mapping):
        raise DTypeError(f"expected a mapping from dims, or keywords, not {mapping!r}")
    if keywords:
        raise ArgumentError(f"give a mapping from dims or keywords, not both: {(*keywords,)}")
    return mapping
