"""A median, quantile or mode with its settings, as a function of NumPy arrays."""

from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from lanewise.errors import ArgumentError, DTypeError, NamingError, ShapeError
from lanewise.numpy.translation import Operand, Translation, reduced
from lanewise.runtime.buffers import Array
from lanewise.runtime.counters import totals
from lanewise.tensor.api.internal import internal
from lanewise.tensor.interop import meaning
from lanewise.tensor.tensor import Tensor
from lanewise.xarray.objects import Labelled, refusals, variables_of

NoData: TypeAlias = float | Mapping[Hashable, float | None] | None

QUANTILE = "quantile"  # the dim or the coordinate that holds q
_MEDIAN, _QUANTILE = internal("numpy_median", "median"), internal("numpy_quantile", "quantile")
_NOT_A_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Statistic:
    name: str
    skipna: bool | None
    nodata: Any = None
    q: float | tuple[float, ...] | None = None
    method: str = "linear"
    numeric_only: bool = True

    @property
    def leading(self) -> dict[Hashable, int]:
        """The dim that several q put first in a result, and its size."""
        return {QUANTILE: len(self.q)} if isinstance(self.q, tuple) else {}

    def check(self, source: Labelled) -> None:
        if self.skipna not in (None, True, False):
            raise DTypeError(f"skipna must be True, False or None, not {self.skipna!r}")
        if self.nodata is not None and self.skipna is not None and not self.skipna:
            raise ArgumentError("nodata marks what to skip, so skipna cannot be False")
        for name in self.nodata if isinstance(self.nodata, Mapping) else ():
            if name not in variables_of(source):
                raise NamingError(f"nodata has {name!r}, which is not a data variable")

    def of(self, name: Hashable) -> Statistic:
        """With the `nodata` of one variable, as a Python number."""
        nodata = self.nodata.get(name) if isinstance(self.nodata, Mapping) else self.nodata
        if nodata is not None and not isinstance(nodata, numbers.Real):
            raise DTypeError(f"nodata must be a number, not {nodata!r}")
        nodata = nodata.item() if isinstance(nodata, np.generic) else nodata
        return replace(self, nodata=None if nodata is None or math.isnan(nodata) else nodata)

    def skips(self, dtype: np.dtype[Any]) -> bool:
        """Whether missing elements are left out. They are by default, if the dtype has any."""
        if self.skipna is not None:
            return bool(self.skipna)
        return self.nodata is not None or dtype.kind in "cfmMO"

    def dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """The result's. Lazy data gets its errors from here, before anything is computed."""
        if dtype.kind == "O" and self.name != "mode":
            return dtype
        return np.dtype(self(np.zeros((0, 2), dtype), [1]).dtype)

    def __call__(self, array: Array, axes: Sequence[int], members: Array | None = None) -> Array:
        """Reduce `axes`. The first stays if `members` has a row of its positions for each group."""
        skips = self.skips(array.dtype)
        if has_kernels(array.dtype):
            q = None if self.q is None else np.array(self.q)
            settings = tuple(axes), self.name, self.method, skips, self.nodata
            return np.asarray(_TRANSLATIONS[self.name](array, q, members, *settings))
        if self.nodata is not None:
            raise DTypeError(f"nodata is for real numbers, not {array.dtype}")
        if self.name != "mode":
            return self._by_xarray(array, axes, members)
        if array.dtype.kind not in "mM":
            raise DTypeError(f"the data must be bool, integers, floats or times, not {array.dtype}")
        of_ticks = replace(self, nodata=_NOT_A_TIME if skips else None)
        native = array.dtype.newbyteorder("=")
        ticks = of_ticks(array.astype(native, copy=False).view(np.int64), axes, members)
        return np.asarray(ticks.view(native))

    def _by_xarray(self, array: Array, axes: Sequence[int], members: Array | None) -> Array:
        """Times and complex numbers have no kernels, and often sit in a Dataset with what has."""
        totals.fallbacks += array.size > 0
        if members is not None:
            array, axes = array.take(members, axes[0]), _within_groups(axes)
        variable = xr.Variable([str(axis) for axis in range(array.ndim)], array)
        dims, skips = [str(axis) for axis in axes], self.skips(array.dtype)
        if array.dtype.kind in "mM":  # skipping them is slow in NumPy, and fails on empty arrays
            skips = skips and bool(np.isnat(array).any())
        if self.q is None and array.dtype.kind != "M":
            return np.asarray(variable.median(dims, skipna=skips))
        q = 0.5 if self.q is None else self.q  # its `median` would add two dates
        return np.asarray(variable.quantile(q, dims, self.method, skipna=skips))


def has_kernels(dtype: Any) -> bool:
    return dtype.kind in "biuf" or dtype.name == "bfloat16"


def with_nan(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype that xarray gives data to which it adds missing elements."""
    return np.promote_types(dtype, np.float32) if dtype.kind in "biu" else dtype


def points(q: ArrayLike) -> float | tuple[float, ...]:
    with refusals("quantile"):
        meaning.refuse_masks_and_units(q)
        given = np.asarray(q, np.float64)
        if given.ndim > 1 or not given.size:
            raise ShapeError(
                f"q must be at least one number, in at most one dim, not {given.shape}"
            )
        if not ((given >= 0) & (given <= 1)).all():
            raise ArgumentError(f"q must be from 0 to 1, not {given.tolist()}")
    return tuple(given.tolist()) if given.ndim else float(given)


def _within_groups(axes: Sequence[int]) -> tuple[int, ...]:
    """The axes to reduce once the first has become two: groups, and their members."""
    return tuple(axis + (axis >= axes[0]) for axis in axes)


def _reduce(
    x: Tensor,
    q: Operand | None,
    members: Operand | None,
    axes: tuple[int, ...],
    name: str,
    method: str,
    skips: bool,
    nodata: float | None,
) -> Any:
    if members is not None:
        x, axes = x[(*[slice(None)] * axes[0], members)], _within_groups(axes)
    missing = {"skip_nan": skips, "nodata": nodata}
    if name == "median":
        return reduced(_MEDIAN, x, axes, False, **missing)
    if name == "quantile":
        return reduced(_quantile, x, axes, False, q=q, method=method, **missing)
    if skips:
        return reduced(Tensor.nanmode, x, axes, False, nodata=nodata).values
    return reduced(Tensor.mode, x, axes, False).values


def _quantile(x: Tensor, dims: tuple[int, ...], q: Tensor, **options: Any) -> Any:
    return _QUANTILE(x, q, dims, **options)


_TRANSLATIONS = {name: Translation(_reduce, name) for name in ("median", "quantile", "mode")}
