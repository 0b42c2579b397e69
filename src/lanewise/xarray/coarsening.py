"""A statistic of each tile of a grid. xarray decides the tiles' coordinates."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from lanewise.errors import ArgumentError, ShapeError
from lanewise.runtime.buffers import Array
from lanewise.xarray import chunks, objects, reductions
from lanewise.xarray.objects import Labelled
from lanewise.xarray.statistic import Statistic, with_nan


class _Tiles(NamedTuple):
    """Those along one axis. They start from `side`, so a short one is at the other end."""

    width: int
    side: str

    def whole(self, length: int) -> slice:
        extra = length % self.width
        return slice(0, length - extra) if self.side == "left" else slice(extra, length)

    def count(self, length: int) -> int:
        return -(-length // self.width)

    def aligned(self, sizes: chunks.Chunks) -> chunks.Chunks:
        """Chunks about as long as these, which cut no tile and give equal chunks of results."""
        length, step = sum(sizes), max(max(sizes) // self.width, 1) * self.width
        short = -self.whole(length).start % self.width
        return tuple(np.diff([0, *range(step - short, length, step), length]).tolist())


class CoarseGrid:
    """`coarsen` is xarray's own object."""

    def __init__(self, coarsen: Any) -> None:
        self._coarsen, self._source = coarsen, coarsen.obj
        self._tiles: dict[Hashable, _Tiles] = {}
        self._trims: dict[Hashable, slice] = {}
        objects.require_windows(coarsen.windows, boundary=coarsen.boundary, side=coarsen.side)
        for dim, width in objects.widths(coarsen.windows).items():
            boundary = _choice("boundary", coarsen.boundary, dim, ("exact", "trim", "pad"))
            self._tiles[dim] = _Tiles(width, _choice("side", coarsen.side, dim, ("left", "right")))
            length = self._source.sizes[dim]
            if boundary == "exact" and length % width:
                raise ShapeError(
                    f"{dim!r} has size {length}, which is no multiple of {width}; "
                    "pass boundary='trim' or 'pad'"
                )
            if boundary == "trim":
                self._trims[dim] = self._tiles[dim].whole(length)

    def reduce(self, statistic: Statistic, keep_attrs: bool) -> Labelled:
        def reduce_one(name: Hashable, variable: xr.Variable) -> xr.Variable:
            tiles = {k: self._tiles[d] for k, d in enumerate(variable.dims) if d in self._tiles}
            if not tiles:
                return variable if keep_attrs else objects.without_attrs(variable)
            data = objects.data_of(variable.isel(self._trims, missing_dims="ignore"))
            result = _coarsened(statistic.of(name), tiles, data)
            return reductions.result_of(statistic, variable, variable.dims, result, keep_attrs)

        variables = objects.map_variables(self._source, reduce_one)
        coords = reductions.with_points(self._coords(keep_attrs), statistic)
        return objects.assemble(self._source, variables, coords, keep_attrs)

    def _coords(self, keep_attrs: bool) -> xr.Dataset:
        coarsen, coords = self._coarsen, objects.coords_without(self._source, self._tiles)
        if isinstance(self._source, xr.Dataset) and not keep_attrs:
            coords = coords.drop_attrs()
        settings = coarsen.boundary, coarsen.side, keep_attrs
        return coords.assign_coords({
            name: variable.coarsen(coarsen.windows, coarsen.coord_func[name], *settings)
            for name, variable in self._source.coords.variables.items()
            if name not in coords
        })  # fmt: skip


def _choice(key: str, setting: Any, dim: Hashable, choices: tuple[str, ...]) -> str:
    choice = setting.get(dim) if isinstance(setting, Mapping) else setting
    if choice not in choices:
        raise ArgumentError(f"{key} must be one of {', '.join(choices)}, not {choice!r}")
    return str(choice)


def _coarsened(statistic: Statistic, tiles: Mapping[int, _Tiles], data: Any) -> Any:
    """xarray fills short tiles up with NaN, which makes integers floats. A mode stays a label."""
    is_padded = statistic.name != "mode" and any(data.shape[k] % t.width for k, t in tiles.items())
    dtype = statistic.dtype(data.dtype)
    if is_padded and data.dtype.kind in "iu":
        dtype = statistic.dtype(with_nan(data.dtype))
    spoils = is_padded and not statistic.skips(with_nan(data.dtype))
    if not chunks.is_lazy(data):
        return _of_tiles(statistic, tiles, dtype, spoils, data)
    data = chunks.rechunked(data, {k: own.aligned(data.chunks[k]) for k, own in tiles.items()})
    changed = {k: tuple(map(own.count, data.chunks[k])) for k, own in tiles.items()}
    function = chunks.task(_of_tiles, statistic, tiles, dtype, spoils)
    return chunks.map_blocks(function, statistic, dtype, [data], changed)


def _of_tiles(
    statistic: Statistic, tiles: Mapping[int, _Tiles], dtype: Any, spoils: bool, array: Array
) -> Array:
    """Short tiles are reduced apart, so nothing is padded. With `spoils`, they give NaN."""
    for axis, own in tiles.items():
        whole, length = own.whole(array.shape[axis]), array.shape[axis]
        if 0 < whole.stop - whole.start < length:
            parts = np.split(array, [whole.start or whole.stop], axis)
            results = [_of_tiles(statistic, tiles, dtype, spoils, part) for part in parts]
            return np.concatenate(results, axis + len(statistic.leading))

    shape, axes, is_short = [], [], False
    for axis, length in enumerate(array.shape):
        if axis in tiles:
            width = min(tiles[axis].width, length or 1)
            is_short |= width < tiles[axis].width
            shape += [length // width, width]
            axes.append(len(shape) - 1)
        else:
            shape.append(length)
    result = statistic(array.reshape(shape), axes).astype(dtype, copy=False)
    return np.full_like(result, None) if spoils and is_short else result  # NaN, or NaT
