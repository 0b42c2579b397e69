"""What the groups are, and how they are labelled.

xarray lists each group's members in Python, so it sees the labels only where that costs little.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from xarray.groupers import BinGrouper, Grouper, UniqueGrouper

from lanewise.errors import ArgumentError, DTypeError, UnsupportedError
from lanewise.numpy.labels import NO_GROUP, keys_and_codes
from lanewise.numpy.translation import Translation, operator
from lanewise.tensor.tensor import Tensor
from lanewise.xarray.objects import Labelled


class Grouping(NamedTuple):
    name: Hashable  # of the groups' dim
    codes: xr.Variable  # each element's group, or -1
    labels: xr.Dataset  # the coordinates of all the groups, the empty ones too
    size: int


def of_xarray(groupby: Any) -> list[Grouping]:
    """The groupings of xarray's own object."""
    found = []
    for grouper in groupby.groupers:
        if grouper.codes.chunks is not None:
            raise UnsupportedError("the labels to group by must be in memory; compute them first")
        labels, size = xr.Dataset(coords=grouper.encoded.coords), len(grouper.full_index)
        if grouper.unique_coord.size != size:
            labels = labels.reindex({grouper.name: grouper.full_index})
        found.append(
            Grouping(grouper.name, grouper.codes.variable.to_base_variable(), labels, size)
        )
    return found


def _by_values(group: xr.DataArray) -> Grouping:
    keys, codes = keys_and_codes(group.values)
    if not len(keys):
        raise ArgumentError(f"all the labels in {group.name!r} are missing")
    index = xr.DataArray(keys).to_index() if group.ndim == 1 else pd.Index(keys)
    labels = xr.Dataset(coords={group.name: (group.name, index.rename(None), group.attrs)})
    return Grouping(group.name, xr.Variable(group.dims, codes), labels, len(keys))


def _bins(x: Tensor, edges: Tensor, right: bool, include_lowest: bool) -> tuple[Tensor, ...]:
    """Each element's bin, and the position of one that has a bin."""
    x = x.reshape(-1).to(edges.dtype)
    above = operator("count_below")(edges, x, not right)
    above = above.masked_fill(x == edges[0], 1) if include_lowest else above
    codes = (above - 1).masked_fill(above == len(edges), NO_GROUP)
    return codes.int(), codes.argmax()


_BINS = Translation(_bins, "groupby_bins")


def _by_bins(group: xr.DataArray, grouper: BinGrouper) -> Grouping:
    """Equal bins depend only on the extremes, so xarray can label them from three elements."""
    values = group.values
    extremes = np.array([np.fmin.reduce(values, None), np.fmax.reduce(values, None)])
    _, edges = pd.cut(
        extremes, grouper.bins, grouper.right, False, True, duplicates=grouper.duplicates
    )
    edges = edges.astype(np.result_type(edges, values))
    codes, inside = _BINS.on_tensors(
        values, edges, bool(grouper.right), bool(grouper.include_lowest)
    )
    few = ("<sample>", np.append(extremes, values.flat[int(inside)]), group.attrs)
    (found,) = of_xarray(xr.Dataset(coords={group.name: few}).groupby({group.name: grouper}))
    return found._replace(codes=xr.Variable(group.dims, codes.numpy().reshape(group.shape)))


def _is_plain(source: Labelled, group: xr.DataArray) -> bool:
    """Whether it is an array in memory, whose elements are not each a group by their position."""
    if not isinstance(group.dtype, np.dtype) or group.chunks or not group.size or not group.ndim:
        return False
    if group.name in source.dims or group.name in group.dims:
        index = group.indexes.get(group.name)
        return index is not None and index.nlevels == 1 and not index.is_unique
    return group.dtype.kind not in "cV" and set(group.dims) <= set(source.dims)


def _grouping(source: Labelled, key: Any, grouper: Grouper) -> list[Grouping]:
    is_array = isinstance(key, xr.DataArray)
    if is_array:
        xr.align(source, key, join="exact", copy=False)
    group = key.rename(key.name or "group") if is_array else source[key]
    if _is_plain(source, group) and type(grouper) is UniqueGrouper and grouper.labels is None:
        return [_by_values(group)]
    if type(grouper) is BinGrouper and not isinstance(grouper.bins, pd.IntervalIndex):
        is_numbers = group.dtype.kind in "iuf" and np.asarray(grouper.bins).dtype.kind in "iuf"
        if is_numbers and not group.chunks and group.size:
            return [_by_bins(group, grouper)]
    if not is_array:
        return of_xarray(source.groupby({key: grouper}))
    if type(grouper) is UniqueGrouper:
        return of_xarray(source.groupby(key))
    return of_xarray(xr.Dataset(coords={group.name: group.variable}).groupby({group.name: grouper}))


def by_bins(source: Labelled, group: Any, grouper: BinGrouper) -> list[Grouping]:
    return _grouping(
        source, xr.DataArray(group) if isinstance(group, xr.Variable) else group, grouper
    )


def resolve(source: Labelled, group: Any, groupers: Mapping[Any, Grouper]) -> list[Grouping]:
    """From the arguments of xarray's `groupby`. It is left to refuse those that make no sense."""
    for name, grouper in {**(group if isinstance(group, Mapping) else {}), **groupers}.items():
        if not isinstance(grouper, Grouper):
            raise DTypeError(f"{name} must be one of xarray's groupers, not {grouper!r}")
    pairs: list[tuple[Any, Grouper]] = []
    if group is None:
        pairs = [*groupers.items()]
    elif isinstance(group, Mapping) and not groupers:
        pairs = [*group.items()]
    elif isinstance(group, str | xr.DataArray | list | tuple) and not groupers:
        keys = group if isinstance(group, list | tuple) else [group]
        pairs = [(key, UniqueGrouper()) for key in keys]
    found = [own for key, grouper in pairs for own in _grouping(source, key, grouper)]
    return found or of_xarray(source.groupby(group, **groupers))
