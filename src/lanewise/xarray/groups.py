"""A statistic of each group. xarray decides what the groups are, and how they are labelled."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from lanewise.errors import UnsupportedError
from lanewise.runtime.buffers import Array
from lanewise.xarray import chunks, objects, reductions
from lanewise.xarray.objects import Dims, Labelled
from lanewise.xarray.statistic import Statistic, with_nan

_GROUP = "<group>"  # the groups of all the groupers, as one dim


class Groups:
    """`groupby` is xarray's own object. It has a stand-in name for a dim that is resampled."""

    def __init__(self, source: Labelled, groupby: Any, is_resampled: bool) -> None:
        self._source, self._groupby = source, groupby
        codes = groupby.encoded.codes
        if codes.chunks is not None:
            raise UnsupportedError("the labels to group by must be in memory; compute them first")
        self._sizes: dict[Hashable, int] = dict(codes.sizes)
        self._codes: Array = codes.values.ravel()  # each element's group, or -1
        self._present = np.unique(self._codes[self._codes >= 0])
        self._labels = [_labels(grouper) for grouper in groupby.groupers]
        self._counts = {grouper.name: len(grouper.full_index) for grouper in groupby.groupers}
        if is_resampled:
            ((stand_in, count),), (dim,) = self._counts.items(), codes.dims
            self._labels, self._counts = [self._labels[0].rename({stand_in: dim})], {dim: count}

    def reduce(self, statistic: Statistic, dim: Dims, keep_attrs: bool) -> Labelled:
        source = self._source
        dims = tuple(self._sizes) if dim is None else objects.listed(dim, source)
        if not all(own in dims or own not in source.dims for own in self._sizes):
            if len(self._sizes) > 1:
                raise UnsupportedError(f"dim must have all of the groups' dims, {(*self._sizes,)}")
            return self._groupby.map(reductions.reduce, args=(statistic, dims, keep_attrs))

        def reduce_one(name: Hashable, variable: xr.Variable) -> xr.Variable | None:
            if name in self._counts and isinstance(source, xr.Dataset):
                return None  # the labels take its place
            if reductions.is_left_out(source, statistic, variable, dims):
                return None
            own = statistic.of(name)
            if self._sizes.keys().isdisjoint(variable.dims):
                same = reductions.over_dims(own, variable, dims, keep_attrs)
                each = same.set_dims({_GROUP: len(self._present), **same.sizes}).copy()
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
            and [dim] == [grouper.name for grouper in self._groupby.groupers]
            and np.array_equal(self._codes, np.arange(self._counts[dim]))
        )

    def _groups_per_chunk(self) -> int:
        """As many chunks as the grouped dims have, and equal ones, which Zarr needs."""
        pieces = max(
            math.prod(len(variable.chunksizes.get(dim, [0])) for dim in self._sizes)
            for variable in objects.variables_of(self._source).values()
        )
        outer, *inner = self._counts.values()
        return -(-outer // pieces) * math.prod(inner)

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
        by_group = _lazily_by_group if chunks.is_lazy(data) else _by_group
        kept = [
            _GROUP if d == grouped else d for d in variable.dims if d == grouped or d not in dims
        ]
        result = by_group(statistic, axes, data, self._codes)
        return reductions.result_of(statistic, variable, kept, result, keep_attrs)

    def _spread(self, variable: xr.Variable, nodata: float | None) -> xr.Variable:
        """Add the empty groups, and give each grouper its dim, in the place that xarray does."""
        total = math.prod(self._counts.values())
        if len(self._present) < total:
            if nodata is None and variable.dtype == np.bool_:
                variable = variable.astype(with_nan(variable.dtype))
            fill = {} if nodata is None else {"fill_value": variable.dtype.type(nodata)}
            some: Any = xr.DataArray(variable, {_GROUP: self._present})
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


def _labels(grouper: Any) -> xr.Dataset:
    """The coordinates of all of a grouper's groups, the empty ones too."""
    labels = xr.Dataset(coords=grouper.encoded.coords)
    if grouper.unique_coord.size == len(grouper.full_index):
        return labels
    return labels.reindex({grouper.name: grouper.full_index})


def _members(codes: Array) -> tuple[Array, Array]:
    """The positions of the groups' members, one group after another, and how many each has."""
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    counts = np.bincount(codes[order])
    return order, counts[counts > 0]


def _by_group(statistic: Statistic, axes: Sequence[int], array: Array, codes: Array) -> Array:
    """All the groups of one size are one call, whose kernel reads their members where they lie."""
    order, counts = _members(codes.ravel())
    starts = np.cumsum(counts) - counts
    place = len(statistic.leading) + sum(axis not in axes for axis in range(axes[0]))
    result = None
    for count in np.unique(counts) if len(counts) else [1]:
        (alike,) = np.nonzero(counts == count)
        part = statistic(array, axes, order[starts[alike, None] + np.arange(count)])
        if len(alike) == len(counts):
            return part
        if result is None:
            result = np.empty_like(
                part, shape=(*part.shape[:place], len(counts), *part.shape[place + 1 :])
            )
        np.moveaxis(result, place, 0)[alike] = np.moveaxis(part, place, 0)
    assert result is not None
    return result


def _lazily_by_group(statistic: Statistic, axes: Sequence[int], array: Any, codes: Array) -> Any:
    """Each group is brought into one chunk. If groups are runs, only neighbours exchange data."""
    import dask.array

    axis, dtype = axes[0], statistic.dtype(array.dtype)
    order, counts = _members(codes)
    array, ends = chunks.whole_along(array, axes[1:]), np.cumsum(counts)
    if array.numblocks[axis] > 1 and len(counts):
        array = array.shuffle([group.tolist() for group in np.split(order, ends[:-1])], axis)
        array, codes = chunks.whole_along(array, axes[1:]), codes[order]
    else:
        array = chunks.whole_along(array, axes)
    finished = np.searchsorted(ends, np.cumsum(array.chunks[axis]), side="right")
    along = [-1 if own == axis else 1 for own in range(array.ndim)]
    sizes = tuple(own if k == axis else (1,) for k, own in enumerate(array.chunks))
    labels = dask.array.from_array(codes.reshape(along), chunks=sizes)
    changed = dict.fromkeys(axes[1:]) | {axis: tuple(np.diff(finished, prepend=0).tolist())}
    function = chunks.task(_by_group, statistic, axes)
    return chunks.map_blocks(function, statistic, dtype, [array, labels], changed)
