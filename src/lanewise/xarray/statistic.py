"""A statistic with its settings, as a function of NumPy arrays."""

from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

import lanewise.numpy
from lanewise.errors import ArgumentError, DTypeError, NamingError, ShapeError
from lanewise.numpy.groups import GroupBy, of_groups
from lanewise.numpy.missing import NOT_A_TIME, Answer, Data
from lanewise.numpy.missing import Statistic as Translation
from lanewise.numpy.quantiles import quantiles_of
from lanewise.numpy.translation import Operand, reduced
from lanewise.runtime.buffers import Array
from lanewise.runtime.counters import totals
from lanewise.tensor.interop import meaning
from lanewise.tensor.tensor import Tensor
from lanewise.xarray.objects import Labelled, refusals, variables_of

NoData: TypeAlias = float | Mapping[Hashable, float | None] | None

QUANTILE = "quantile"  # the dim or the coordinate that holds q
PARTS = "<statistic>"  # the dim of several statistics, until they are taken apart
_OF_XARRAY = "median", "quantile"


@dataclass(frozen=True)
class Statistic:
    name: str
    skipna: bool | None
    nodata: Any = None
    q: float | tuple[float, ...] | None = None
    method: str = "linear"
    numeric_only: bool = True
    options: tuple[tuple[str, Any], ...] = ()  # for its function in `lanewise.numpy`

    @property
    def leading(self) -> dict[Hashable, int]:
        """The dim that several q or several statistics put first in a result, and its size."""
        if self.name == "sigma_clipped_stats":
            return {PARTS: 3}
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

    def missing(self, dtype: np.dtype[Any]) -> dict[str, Any]:
        """The same, as the keywords of SciPy's functions."""
        return {"nan_policy": "omit" if self.skips(dtype) else "propagate", "nodata": self.nodata}

    def points_for(self, dtype: np.dtype[Any]) -> tuple[float | tuple[float, ...] | None, str]:
        """`q` and its method. NumPy's `median` would add two dates, so that is a quantile."""
        return 0.5 if self.q is None and dtype.kind == "M" else self.q, self.method

    def is_native(self, dtype: np.dtype[Any]) -> bool:
        """Whether it is a median, a quantile or a mode, and has kernels for this dtype."""
        return self.name in _TRANSLATIONS and (has_kernels(dtype) or dtype.kind in "mM")

    def dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """The result's. Lazy data gets its errors from here, before anything is computed."""
        if dtype.kind == "O" and self.name in _OF_XARRAY:
            return dtype
        shape = (0 if self.name in _TRANSLATIONS else 2, 2)
        return np.dtype(self(np.ones(shape, dtype), [1]).dtype)

    def __call__(self, array: Array, axes: Sequence[int], groups: GroupBy | None = None) -> Array:
        """Reduce `axes`. If it `is_native`, `groups` of the first may take that one's place."""
        is_time = array.dtype.kind in "mM"
        if self.nodata is not None and not has_kernels(array.dtype):
            raise DTypeError(f"nodata is for real numbers, not {array.dtype}")
        if self.is_native(array.dtype):
            q, method = self.points_for(array.dtype)
            q_array = None if q is None or self.name == "mode" else np.array(q)
            grouping = (None, 0) if groups is None else groups[1:]
            settings = tuple(axes), self.name, method, self.skips(array.dtype)
            translation = _TRANSLATIONS[self.name]
            return np.asarray(translation(array, q_array, *grouping, *settings, nodata=self.nodata))
        if self.name in _OF_XARRAY:
            return self._by_xarray(array, axes)
        if not has_kernels(array.dtype) and (not is_time or self.leading):
            kinds = (
                "bool, integers or floats" if self.leading else "bool, integers, floats or times"
            )
            raise DTypeError(f"the data must be {kinds}, not {array.dtype}")
        missing = {"nodata": self.nodata} if self.leading else self.missing(array.dtype)
        function = getattr(lanewise.numpy, self.name)
        return np.asarray(function(array, axis=tuple(axes), **missing, **dict(self.options)))

    def _by_xarray(self, array: Array, axes: Sequence[int]) -> Array:
        """Objects and complex numbers have no kernels, and often sit in a Dataset with what has."""
        totals.fallbacks += array.size > 0
        variable = xr.Variable([str(axis) for axis in range(array.ndim)], array)
        dims, skips = [str(axis) for axis in axes], self.skips(array.dtype)
        if self.q is None:
            return np.asarray(variable.median(dims, skipna=skips))
        return np.asarray(variable.quantile(self.q, dims, self.method, skipna=skips))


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


def _of_groups(
    a: Data, q: Operand | None, codes: Tensor, size: int, axes: tuple[int, ...], *settings: Any
) -> Answer:
    name, method, skips = settings
    moved = a.map(lambda x: x.movedim(axes, tuple(range(len(axes)))))
    if name == "mode":
        values, counts = of_groups("mode_of_groups", moved, codes, size, len(axes), skips)
    else:
        settings = len(axes), skips, q, method
        values, counts = of_groups("quantile_of_groups", moved, codes, size, *settings)
    place = sum(axis not in axes for axis in range(axes[0])) + getattr(q, "ndim", 0)
    answer = a.answer(values, counts == 0 if a.has_gaps else None)
    return answer.map(lambda x: x.movedim(0, place))


def _reduce(
    a: Data,
    q: Operand | None,
    codes: Tensor | None,
    size: int,
    axes: tuple[int, ...],
    name: str,
    method: str,
    skips: bool,
) -> Answer:
    if codes is not None:
        return _of_groups(a, q, codes, size, axes, name, method, skips)
    if name != "mode":
        return quantiles_of(a, q, axes, method=method, skip_nan=skips)
    if not skips:
        return Answer(reduced(Tensor.mode, a.values, axes, False).values)
    nodata = NOT_A_TIME if a.is_time else a.nodata
    return Answer(reduced(Tensor.nanmode, a.values, axes, False, nodata=nodata).values)


_TRANSLATIONS = {name: Translation(_reduce, name) for name in (*_OF_XARRAY, "mode")}
