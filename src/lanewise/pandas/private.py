"""Every use of an interface that pandas does not promise to keep.

They let pandas itself find the groups and the windows, and label the results.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from pandas import PeriodIndex
from pandas.core.indexers.objects import VariableWindowIndexer
from pandas.tseries.frequencies import is_subperiod

from lanewise.runtime.buffers import Array

Table: TypeAlias = Any  # a Series or a DataFrame
# An array of one column, or of several columns of one dtype as its rows.
Block: TypeAlias = Any


def map_blocks(table: Table, function: Callable[[Block], Block]) -> Table:
    """A table of the results, whose columns may have another length. Its index counts from 0."""
    manager = table._mgr.grouped_reduce(function)
    result = table._constructor_from_mgr(manager, axes=manager.axes)
    if table.ndim == 1:
        result.name = table.name
    return result


def numbers_and_mask(block: Block) -> tuple[Array, Array]:
    """Of a nullable array, with no copy."""
    return block._data, block._mask


def times_like(block: Block, ticks: Array) -> Block:
    """An array of dates or durations, in the unit and the zone of another."""
    return block._from_backing_data(ticks.view(block._ndarray.dtype))


def numeric_columns(frame: Table) -> Table:
    return frame._get_numeric_data()


def offer_codes(groupby: Any, find: Callable[[Array], tuple[Array, Array]]) -> None:
    """Spare pandas the numbering of plain labels. `find` gives their sorted keys, and codes."""
    grouper = groupby._grouper
    for grouping in [] if hasattr(grouper, "bins") else grouper.groupings:
        labels, cache = grouping.grouping_vector, vars(grouping).setdefault("_cache", {})
        dtype = getattr(labels, "dtype", None)
        is_plain = isinstance(dtype, np.dtype) and dtype.kind in "iuf" and dtype != np.float16
        is_usual = grouping._sort and grouping._dropna and grouping._uniques is None
        if is_plain and is_usual and "_codes_and_uniques" not in cache:
            keys, codes = find(np.asarray(labels))
            cache["_codes_and_uniques"] = codes.astype(np.intp), keys


def codes_of(groupby: Any) -> tuple[Array, int]:
    """Each row's group or -1, and how many groups there are."""
    return groupby._grouper.ids, int(groupby._grouper.ngroups)


def aggregate(
    groupby: Any, name: str, numeric_only: bool, function: Callable[[Block], Block], q: Array | None
) -> Table:
    """`function` gives an element for each group or, with `q`, for each group and each of those."""
    manager = groupby._get_data_to_aggregate(numeric_only=numeric_only, name=name)
    result = groupby._wrap_agged_manager(manager.grouped_reduce(function))
    return groupby._wrap_aggregated_output(result, qs=q)


def by_periods(resampler: Any, reduce: Callable[[Any], Table]) -> Table | None:
    """`reduce` takes a groupby. None for no rows or finer periods, which have their own rules."""
    index = resampler.ax
    if not len(index) or (
        isinstance(index, PeriodIndex) and not is_subperiod(index.freq, resampler.freq)
    ):
        return None
    return resampler._wrap_result(
        reduce(resampler._obj_with_exclusions.groupby(resampler._grouper))
    )


def _reaches_back(window: Any, indexer: Any) -> bool:
    """Whether each window ends with its own row, and covers a span of ascending times."""
    if type(indexer) is not VariableWindowIndexer or window.center:
        return False
    ticks, span = indexer.index_array, int(indexer.window_size)
    is_ascending = len(ticks) > 0 and ticks[0] <= ticks[-1]  # pandas has checked that it is sorted
    is_plain = is_ascending and span > 0 and int(ticks[0]) - span > np.iinfo(np.int64).min
    return bool(is_plain and window.closed in (None, "right", "both"))


def over_windows(
    window: Any,
    name: str,
    numeric_only: bool,
    function: Callable[[Array, Array, Array, int], Array],
    find_starts: Callable[[Array, int, bool], Array],
) -> Table:
    """`function` takes a column of float64, its windows' starts and ends, and `min_periods`.

    pandas would find the bounds anew for each column, and those of a span more slowly.
    """
    indexer = window._get_window_indexer()

    @functools.cache
    def bounds(**settings: Any) -> Any:
        if not _reaches_back(window, indexer):
            return indexer.get_window_bounds(**settings)
        starts = find_starts(indexer.index_array, int(indexer.window_size), window.closed == "both")
        return starts, np.arange(1, len(starts) + 1)

    stand_in = SimpleNamespace(window_size=indexer.window_size, get_window_bounds=bounds)
    own = object.__new__(type(window))  # `copy` would get lost in its `__getattr__`
    vars(own).update(vars(window), _get_window_indexer=lambda: stand_in)
    return own._apply(function, name=name, numeric_only=numeric_only)
