"""What `.lw.groupby` and `.lw.resample` return."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.numpy import tables
from lanewise.numpy.labels import keys_and_codes
from lanewise.pandas import blocks, private
from lanewise.pandas.blocks import decline_if, or_by_pandas
from lanewise.pandas.private import Block, Table
from lanewise.pandas.selecting import Selecting
from lanewise.pandas.windows import Rolling
from lanewise.runtime.buffers import Array


def _quantiles(groupby: Any, block: Block, skipna: bool, q: Array, interpolation: str) -> Array:
    data = blocks.data_of(block)
    decline_if(not len(data.values))
    private.offer_codes(groupby, keys_and_codes)
    return tables.quantile_of_groups(data, *private.codes_of(groupby), skipna, q, interpolation)


def _median(groupby: Any, numeric_only: bool, skipna: bool) -> Table:
    def of_block(block: Block) -> Block:
        own = getattr(block.dtype, "numpy_dtype", block.dtype)
        found = _quantiles(groupby, block, bool(skipna), np.array(0.5), "midpoint")
        return blocks.like(block, found, own if own.kind == "f" else None)

    blocks.require_flags(numeric_only, skipna)
    result = private.aggregate(groupby, "median", numeric_only, of_block, None)
    return result.__finalize__(groupby.obj, method="groupby")


def _quantile(groupby: Any, q: Any, interpolation: str, numeric_only: bool) -> Table:
    points = blocks.points(q, interpolation)

    def of_block(block: Block) -> Block:
        kind, dtype = block.dtype.kind, None
        decline_if(kind == "b")
        if blocks.is_nullable(block) and (kind == "f" or interpolation in blocks.DISCRETE):
            dtype = block.dtype.numpy_dtype
        elif kind in "iu" and interpolation in blocks.DISCRETE:
            dtype = np.int64
        return blocks.like(block, _quantiles(groupby, block, True, points, interpolation), dtype)

    levels = points if points.ndim else None
    return private.aggregate(groupby, "quantile", numeric_only, of_block, levels)


class GroupBy(Selecting):
    @or_by_pandas
    def median(self, numeric_only: bool = False, skipna: bool = True) -> Table:
        """Return each group's median, as pandas' `GroupBy.median` does."""
        return _median(self._source, numeric_only, skipna)

    @or_by_pandas
    def quantile(
        self, q: Any = 0.5, interpolation: str = "linear", numeric_only: bool = False
    ) -> Table:
        """Return each group's quantiles, as pandas' `GroupBy.quantile` does."""
        return _quantile(self._source, q, interpolation, numeric_only)

    def rolling(self, *args: Any, **kwargs: Any) -> Rolling:
        """Take windows within each group, as pandas' `GroupBy.rolling` does."""
        return Rolling(self._source.rolling(*args, **kwargs))

    def expanding(self, *args: Any, **kwargs: Any) -> Rolling:
        """Take windows from each group's start, as pandas' `GroupBy.expanding` does."""
        return Rolling(self._source.expanding(*args, **kwargs))


class Resampler(Selecting):
    def __getitem__(self, key: Any) -> Any:
        return GroupBy(self._source[key])  # as in pandas

    def _by_periods(self, reduce: Callable[[Any], Table]) -> Table:
        result = private.by_periods(self._source, reduce)
        decline_if(result is None)
        return result

    @or_by_pandas
    def median(self, numeric_only: bool = False) -> Table:
        """Return each period's median, as pandas' `Resampler.median` does."""
        return self._by_periods(lambda groupby: _median(groupby, numeric_only, True))

    @or_by_pandas
    def quantile(
        self, q: Any = 0.5, *, interpolation: str = "linear", numeric_only: bool = False
    ) -> Table:
        """Return each period's quantiles, as pandas' `Resampler.quantile` does."""
        return self._by_periods(lambda groupby: _quantile(groupby, q, interpolation, numeric_only))
