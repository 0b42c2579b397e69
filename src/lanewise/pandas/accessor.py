"""The methods of `.lw`."""

from __future__ import annotations

from typing import Any

from lanewise.pandas import blocks, columns
from lanewise.pandas.blocks import decline_if, or_by_pandas
from lanewise.pandas.groups import GroupBy, Resampler
from lanewise.pandas.private import Table
from lanewise.pandas.windows import Rolling


class Accessor:
    """Order statistics of a `Series` or a `DataFrame`."""

    def __init__(self, source: Table) -> None:
        self._source = source

    @or_by_pandas
    def median(self, axis: Any = 0, skipna: bool = True, numeric_only: bool = False) -> Any:
        """Return what pandas' `median` does."""
        blocks.require_flags(skipna)
        table, is_along_rows = columns.chosen(self._source, axis or 0, numeric_only)
        if axis is None and table.ndim == 2:
            return columns.median_of_all(table, bool(skipna))
        return columns.median(table, is_along_rows, bool(skipna))

    @or_by_pandas
    def quantile(self, *args: Any, **kwargs: Any) -> Any:
        """Return what pandas' `quantile` does. A Series and a DataFrame take other arguments."""
        of_table = self._of_series if self._source.ndim == 1 else self._of_frame
        return of_table(*args, **kwargs)

    def _of_series(self, q: Any = 0.5, interpolation: str = "linear") -> Any:
        return self._of_frame(q, interpolation=interpolation)

    def _of_frame(
        self,
        q: Any = 0.5,
        axis: Any = 0,
        numeric_only: bool = False,
        interpolation: str = "linear",
        method: str = "single",
    ) -> Any:
        decline_if(method != "single")
        table, is_along_rows = columns.chosen(self._source, axis, numeric_only)
        points = blocks.points(q, interpolation)
        return columns.quantile(table.T if is_along_rows else table, points, interpolation)

    @or_by_pandas
    def rank(
        self,
        axis: Any = 0,
        method: str = "average",
        numeric_only: bool = False,
        na_option: str = "keep",
        ascending: bool = True,
        pct: bool = False,
    ) -> Table:
        """Return what pandas' `rank` does."""
        table, is_along_rows = columns.chosen(self._source, axis, numeric_only)
        return columns.rank(table, is_along_rows, method, na_option, ascending, pct)

    def groupby(self, *args: Any, **kwargs: Any) -> GroupBy:
        """Group as pandas' `groupby` does."""
        return GroupBy(self._source.groupby(*args, **kwargs))

    def resample(self, *args: Any, **kwargs: Any) -> Resampler:
        """Group by periods, as pandas' `resample` does."""
        return Resampler(self._source.resample(*args, **kwargs))

    def rolling(self, *args: Any, **kwargs: Any) -> Rolling:
        """Take windows by count or by a span of time, as pandas' `rolling` does."""
        return Rolling(self._source.rolling(*args, **kwargs))

    def expanding(self, *args: Any, **kwargs: Any) -> Rolling:
        """Take windows from the start, as pandas' `expanding` does."""
        return Rolling(self._source.expanding(*args, **kwargs))
