"""A statistic of each group."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from lanewise.errors import UnsupportedError
from lanewise.numpy.groups import GroupBy, groupby
from lanewise.numpy.labels import NO_GROUP
from lanewise.runtime.buffers import Array
from lanewise.xarray import chunks, objects, reductions
from lanewise.xarray.constructed import with_whole_windows
from lanewise.xarray.groupings import Grouping
from lanewise.xarray.objects import Dims, Labelled
from lanewise.xarray.statistic import Statistic, with_nan

_GROUP = "<group>"  # the groups of all the groupers, as one dim


class Groups:
    """`by_xarray` makes xarray's own object, for a statistic that keeps the groups' members."""

    def __init__(
        self,
        source: Labelled,
        groupings: Sequence[Grouping],
        by_xarray: Callable[[], Any],
        is_resampled: bool = False,
    ) -> None:
        self._source, self._by_xarray, self._is_resampled = source, by_xarray, is_resampled
        codes = groupings[0].codes
        for other in groupings[1:]:
            flat = codes.astype(np.int64) * other.size + other.codes
            codes = flat.where((codes >= 0) & (other.codes >= 0), NO_GROUP)
        self._sizes: dict[Hashable, int] = dict(codes.sizes)
        self._groups = _groups_of(codes.values.ravel())
        self._labels = [grouping.labels for grouping in groupings]
        self._counts = {grouping.name: grouping.size for grouping in groupings}

    def reduce(self, statistic: Statistic, dim: Dims, keep_attrs: bool) -> Labelled:
        source = self._source
        dims = tuple(self._sizes) if dim is None else objects.listed(dim, source)
        if not all(own in dims or own not in source.dims for own in self._sizes):
            if len(self._sizes) > 1:
                raise UnsupportedError(f"dim must have all of the groups' dims, {(*self._sizes,)}")
            return self._by_xarray().map(reductions.reduce, args=(statistic, dims, keep_attrs))

        def reduce_one(name: Hashable, variable: xr.Variable) -> xr.Variable | None:
            if name in self._counts and isinstance(source, xr.Dataset):
                return None  # the labels take its place
            if reductions.is_left_out(source, statistic, variable, dims):
                return None
            own = statistic.of(name)
            if self._sizes.keys().isdisjoint(variable.dims):
                same = reductions.over_dims(own, variable, dims, keep_attrs)
                each = same.set_dims({_GROUP: self._groups.size, **same.sizes}).copy()
                return self._spread(each, None)
            return self._spread(self._of_each(own, variable, dims, keep_attrs), own.nodata)

        gone = [d for d in [*dims, *self._sizes] if not self._keeps_coords(d, statistic)]
        coords = reductions.coords_left(source, statistic, gone)
        for labels in self._labels:
            coords = coords.assign_coords(labels.coords)
        variables = objects.map_variables(source, reduce_one)
        return objects.assemble(
            source, variables, reductions.with_points(coords, statistic), keep_attrs
        )

    def _keeps_coords(self, dim: Hashable, statistic: Statistic) -> bool:
        """xarray's rule for a dim each of whose elements is a group, under the dim's own name."""
        return (
            isinstance(self._source, xr.DataArray)
            and statistic.name != "quantile"
            and [dim] == [*self._counts]
            and not self._is_resampled
            and np.array_equal(self._groups.codes, np.arange(self._counts[dim]))
        )

    def _groups_per_chunk(self) -> int:
        """As many chunks as the grouped dims have, and equal ones, which Zarr needs.

        Groups that each span many chunks come out together, and are cut only to the data's length.
        """
        pieces = max(
            math.prod(len(variable.chunksizes.get(dim, [0])) for dim in self._sizes)
            for variable in objects.variables_of(self._source).values()
        )
        if pieces > 1 and not _are_runs(self._groups.codes):
            pieces = -(-pieces * self._groups.size // self._groups.codes.size)
        outer, *inner = self._counts.values()
        return -(-outer // max(pieces, 1)) * math.prod(inner)

    def _of_each(
        self,
        statistic: Statistic,
        variable: xr.Variable,
        dims: Sequence[Hashable],
        keep_attrs: bool,
    ) -> xr.Variable:
        """The results of the groups that have members."""
        grouped, *others = self._sizes
        if others:
            variable = variable.set_dims({**variable.sizes, **self._sizes})
            variable, grouped = variable.stack({_GROUP: tuple(self._sizes)}), _GROUP
        axes = variable.get_axis_num(
            [grouped, *(d for d in dims if d in variable.dims and d != grouped)]
        )
        data = objects.data_of(variable)
        if chunks.is_lazy(data):  # the result follows these chunks, and not Dask's many small ones
            data = with_whole_windows(data, axes)
            variable = variable.copy(deep=False, data=data)
        by_group = _lazily_by_group if chunks.is_lazy(data) else _by_group
        kept = [
            _GROUP if d == grouped else d for d in variable.dims if d == grouped or d not in dims
        ]
        result = by_group(statistic, axes, data, self._groups)
        return reductions.result_of(statistic, variable, kept, result, keep_attrs)

    def _spread(self, variable: xr.Variable, nodata: float | None) -> xr.Variable:
        """Add the empty groups, and give each grouper its dim, in the place that xarray does."""
        total = math.prod(self._counts.values())
        if self._groups.size < total:
            if nodata is None and variable.dtype == np.bool_:
                variable = variable.astype(with_nan(variable.dtype))
            fill = {} if nodata is None else {"fill_value": variable.dtype.type(nodata)}
            some: Any = xr.DataArray(variable, {_GROUP: self._groups.keys})
            variable = some.reindex({_GROUP: range(total)}, **fill).variable
        variable = chunks.cut(variable, {_GROUP: self._groups_per_chunk()})

        order = list(variable.dims)
        if isinstance(self._source, xr.Dataset):
            order.sort(key=lambda dim: dim != _GROUP)
        else:
            order.sort(key=lambda dim: dim != _GROUP and dim not in self._source.dims)
        if len(self._counts) > 1:
            return variable.transpose(*order).unstack({_GROUP: self._counts})
        ordered = variable.transpose(*order)
        (label,) = self._counts
        dims = [label if dim == _GROUP else dim for dim in order]
        return xr.Variable(dims, ordered.data, ordered.attrs)


def _groups_of(codes: Array) -> GroupBy:
    """Those that have members."""
    return groupby(codes, nodata=NO_GROUP)


def _are_runs(codes: Array) -> bool:
    """Whether the groups follow one another."""
    return bool((np.diff(codes[codes >= 0]) >= 0).all())


def _members(codes: Array) -> tuple[Array, Array]:
    """The positions of the groups' members, one group after another, and how many each has."""
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    return order, np.bincount(codes[order])


def _by_group(statistic: Statistic, axes: Sequence[int], array: Array, groups: GroupBy) -> Array:
    if statistic.is_native(array.dtype):
        return statistic(array, axes, groups)
    # All the groups of one size are one call.
    order, counts = _members(groups.codes)
    starts, within = np.cumsum(counts) - counts, [axis + (axis >= axes[0]) for axis in axes]
    place = len(statistic.leading) + sum(axis not in axes for axis in range(axes[0]))
    result = None
    for count in np.unique(counts) if len(counts) else [1]:
        (alike,) = np.nonzero(counts == count)
        members = order[starts[alike, None] + np.arange(count)]
        part = statistic(array.take(members, axes[0]), within)
        if result is None:
            shape = (*part.shape[:place], len(counts), *part.shape[place + 1 :])
            result = np.empty_like(part, shape=shape)
        np.moveaxis(result, place, 0)[alike] = np.moveaxis(part, place, 0)
    assert result is not None
    return result


def _of_block(statistic: Statistic, axes: Sequence[int], array: Array, codes: Array) -> Array:
    return _by_group(statistic, axes, np.asarray(array), _groups_of(codes.ravel()))


def _in_whole_groups(array: Any, axes: Sequence[int], codes: Array) -> tuple[Any, Array]:
    """Bring each group into one chunk, in the way that cuts the chunks into the fewest pieces."""
    axis, length, ordered = axes[0], len(codes), np.maximum.accumulate(codes)
    whole = {own: (array.shape[own],) for own in axes}
    if _are_runs(codes):  # only neighbours exchange data
        firsts = ordered[np.cumsum(array.chunks[axis][:-1], dtype=int).clip(max=length - 1)]
        cuts = np.unique([0, *np.searchsorted(ordered, firsts[firsts > 0]), length])
        return chunks.rechunked(array, whole | {axis: tuple(np.diff(cuts).tolist())}), codes
    across = math.prod(n for own, n in enumerate(array.chunksize) if own not in axes)
    column = across * math.prod(array.shape[own] for own in axes)
    blocks, splits = array.numblocks[axis], -(-column // chunks.largest_block(array))
    if blocks == 1 or splits <= min(across, blocks, length // blocks):
        return chunks.rechunked(array, whole), codes
    order, counts = _members(codes)
    members = [group.tolist() for group in np.split(order, np.cumsum(counts)[:-1])]
    shuffled = chunks.whole_along(array, axes[1:]).shuffle(members, axis)
    return chunks.whole_along(shuffled, axes[1:]), codes[order]


def _lazily_by_group(statistic: Statistic, axes: Sequence[int], array: Any, groups: GroupBy) -> Any:
    import dask.array

    axis, dtype = axes[0], statistic.dtype(array.dtype)
    array, codes = _in_whole_groups(array, axes, groups.codes)
    finished = np.maximum.accumulate(codes)[np.cumsum(array.chunks[axis]) - 1]
    along = [-1 if own == axis else 1 for own in range(array.ndim)]
    sizes = tuple(own if k == axis else (1,) for k, own in enumerate(array.chunks))
    labels = dask.array.from_array(codes.reshape(along), chunks=sizes)
    changed = dict.fromkeys(axes[1:]) | {axis: tuple(np.diff(finished, prepend=-1).tolist())}
    function = chunks.task(_of_block, statistic, axes)
    return chunks.map_blocks(function, statistic, dtype, [array, labels], changed)
