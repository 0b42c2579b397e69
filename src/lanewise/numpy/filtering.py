"""Reads the arguments of SciPy's filters, and runs a filter on data with gaps."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lanewise.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from lanewise.ir.dtypes import DType, as_dtype, bool_
from lanewise.numpy.missing import Answer, Data, Statistic
from lanewise.numpy.translation import Axes, AxisError, operator, position
from lanewise.runtime.buffers import Array
from lanewise.tensor.api.selection import as_size
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.symbolic import pinned
from lanewise.tracing.tensor_base import active_trace

_WORD_BITS, _MOST_WORDS = 60, 17  # of a traced footprint
_BORDERS = {
    "reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect",
    "nearest": "replicate", "wrap": "circular", "grid-wrap": "circular",
    "constant": "constant", "grid-constant": "constant",
}  # fmt: skip


class _Pass(NamedTuple):
    """A window, as the operators take it."""

    size: tuple[int, ...]
    dim: tuple[int, ...]
    origin: tuple[int, ...]
    footprint: bytes | None
    mode: str


def _for_each(setting: Any, count: int, key: str) -> tuple[Any, ...]:
    each = tuple(setting) if isinstance(setting, tuple | list) else (setting,) * count
    if len(each) != count:
        raise ShapeError(
            f"{key} has {len(each)} dims, and there are {count} axes to filter: a sequence "
            "argument must have length equal to input rank, or to that of axes"
        )
    return each


def _dims(axes: Axes, x: Tensor) -> tuple[int, ...]:
    """Mistakes have SciPy's words, which its users' tests look for."""
    if axes is None:
        return tuple(range(x.ndim))
    dims = []
    for axis in axes if isinstance(axes, tuple | list) else [axes]:
        if isinstance(axis, int) and not -x.ndim <= axis < x.ndim:
            raise AxisError(f"axis {axis} is out of range for an array of {x.ndim} dims")
        dims.append(position(axis, x))
    if len(set(dims)) < len(dims):
        raise ArgumentError(f"axes must be unique, and one is repeated in {tuple(dims)}")
    return tuple(dims)


def _widens(cval: Any, own: DType, output: DType | None) -> bool:
    """Whether the output's dtype holds every element, and more of `cval` than theirs does.

    Only SciPy's separable filters let that show.
    """
    if cval is None or output is None or not np.can_cast(own.dtype, output.dtype):
        return False
    with np.errstate(all="ignore"):
        return bool(np.array(cval).astype(own.dtype) != np.array(cval))


def _time_of(a: Any) -> np.dtype[Any] | None:
    """The dtype of an array of dates or durations."""
    dtype = getattr(a, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) and dtype.kind in "mM" else None


def _ticks(cval: Any, time: np.dtype[Any]) -> Any:
    if not isinstance(cval, np.datetime64 | np.timedelta64):
        return cval
    if not np.can_cast(cval.dtype, time, "same_kind"):
        raise DTypeError(f"cval must be a {time.type.__name__}, not {cval!r}")
    return np.array(cval, time.newbyteorder("=")).view(np.int64).item()


def _flags(footprint: Any) -> Array:
    """A footprint is part of a kernel's code, so a traced one is read as sizes, and guarded."""
    if not isinstance(footprint, Tensor) or active_trace.get() is None:
        return np.asarray(footprint, np.bool_)
    shape = tuple(map(pinned, footprint.shape))
    count = math.prod(shape)
    if count > _WORD_BITS * _MOST_WORDS:
        raise UnsupportedError(f"a footprint of {count} elements is too large to be guarded")
    bits = footprint.rename(None).reshape(count).to(bool_).long().pad((0, -count % _WORD_BITS))
    places = operator("arange")(_WORD_BITS, device=bits.device)
    words = (bits.reshape(-1, _WORD_BITS) << places).sum(1).unbind(0)
    known = np.array([pinned(as_size(word, "a footprint")) for word in words], np.int64)
    return np.resize(known[:, None] >> np.arange(_WORD_BITS) & 1 != 0, shape)


class ScipyFilter:
    """One of SciPy's filters, as an operator. Extremes give the `rank` that they stand for."""

    def __init__(self, name: str, rank: int | None = None) -> None:
        self._name, self._rank = name, rank
        self._operator = operator(name if rank is None else "rank_filter")
        self._statistic = Statistic(self._translate, name)

    def _border(self, mode: Any) -> str:
        if not isinstance(mode, str) or mode not in _BORDERS:
            choices = ", ".join(_BORDERS)
            raise ArgumentError(f"{self._name}: mode must be one of {choices}, not {mode!r}")
        return _BORDERS[mode]

    def _is_separable(self, footprint: bytes | None) -> bool:
        return self._rank is not None and (footprint is None or set(footprint) == {1})

    def _passes(
        self, x: Tensor, size: Any, footprint: bytes | None, mode: Any, origin: Any, axes: Axes
    ) -> Iterator[_Pass]:
        """A box's extreme may have another border along each axis, and then takes several."""
        dims = _dims(axes, x)
        is_separable = self._is_separable(footprint)
        if footprint is not None and not is_separable and len(size) != len(dims):
            raise ShapeError(f"footprint.ndim ({len(size)}) must match len(axes) ({len(dims)})")
        size = _for_each(size, len(dims), "size" if footprint is None else "footprint")
        origin = _for_each(origin, len(dims), "origin")
        if not is_separable:
            # However `axes` is ordered, SciPy takes these sizes by ascending axis. It takes
            # origins so too, unless some axis is left out.
            if len(dims) < x.ndim:
                origin = tuple(origin[dims.index(dim)] for dim in sorted(dims))
            yield _Pass(size, tuple(sorted(dims)), origin, footprint, self._border(mode))
            return
        borders = [self._border(each) for each in _for_each(mode, len(dims), "mode")]
        for border in dict.fromkeys(borders or ["replicate"]):
            own = [k for k, extent in enumerate(size) if borders[k] == border and extent > 1]
            extents, along, shifts = (tuple(part[k] for k in own) for part in (size, dims, origin))
            yield _Pass(extents, along, shifts, None, border)

    def _fill(self, a: Data, cval: Any, skips_nan: bool) -> tuple[Tensor, Tensor | None]:
        """The element past the edges, and whether it counts, unless it is sure to."""
        dtype = a.values.dtype
        is_absent = cval is None or (skips_nan and cval != cval)
        if is_absent:
            cval = 0
        elif dtype.is_integer and self._rank == 0 and cval > dtype.highest:  # it is never chosen
            cval = dtype.highest
        elif dtype.is_integer and self._rank == -1 and cval < dtype.lowest:
            cval = dtype.lowest
        fill = operator("border_element")(a.values, cval)
        if is_absent:
            return fill, fill.new_zeros((), dtype=bool)
        return fill, a._replace(values=fill, mask=None).counted(skips_nan)

    def _translate(
        self,
        a: Data,
        ranking: tuple[Any, ...],
        size: Any,
        footprint: bytes | None,
        dtype: DType | None,
        mode: Any,
        cval: Any,
        origin: Any,
        axes: Axes,
        nan_policy: str,
    ) -> Answer:
        skips_nan = a.skips_nan(nan_policy, self._name)
        passes = [*self._passes(a.values, size, footprint, mode, origin, axes)]
        has_fill = any(window.mode == "constant" for window in passes)
        present = a.counted(skips_nan)
        if has_fill and self._is_separable(footprint) and _widens(cval, a.values.dtype, dtype):
            a = a._replace(values=a.values.to(dtype))
        fill, fill_counts = self._fill(a, cval if has_fill else 0, skips_nan)
        if present is None and fill_counts is not None:
            present = a.values.new_ones((), dtype=bool).expand_as(a.values)
        border_counts = True if fill_counts is None else fill_counts

        def filtered(apply: Any, x: Tensor, border: Tensor, *ranking: Any) -> Any:
            where = present
            for window in passes:
                x, is_empty = apply(x, *ranking, *window, border, where, border_counts)
                where = None if where is None else ~is_empty
            return x, None if where is None else is_empty

        ranking = ranking if self._rank is None else (self._rank,)
        if self._name == "mode_filter" and a.is_time:  # NaT wraps around, to be the largest
            values, is_empty = filtered(self._operator, a.values - 1, fill - 1)
            values = values + 1
        else:
            values, is_empty = filtered(self._operator, a.values, fill, *ranking)
        hides_nans = a.has_nans and not skips_nan and (a.is_time or present is not None)
        if hides_nans and self._name != "mode_filter":  # the operator has not let them win
            nans = a.is_nan(), a._replace(values=fill).is_nan()
            values = values.masked_fill(filtered(operator("rank_filter"), *nans, -1)[0], a.nan)
        if is_empty is not None and not (a.has_gaps or a.has_nans):  # nothing can mark it
            values = operator("mark_empty")(values, is_empty, None)
        answer = a.answer(values, is_empty)
        return answer._replace(values=answer.values.to(dtype=dtype))

    def __call__(
        self,
        input: Any,
        ranking: tuple[Any, ...],
        size: Any,
        footprint: Any,
        output: Any,
        mode: Any,
        cval: Any,
        *settings: Any,
        nodata: Any,
    ) -> Any:
        if footprint is not None:
            if size is not None:
                warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=3)
            mask = _flags(footprint)
            size, footprint = mask.shape, mask.tobytes()
        elif size is None:
            raise DTypeError("a filter needs a size or a footprint")
        out = output if isinstance(output, np.ndarray | Tensor) else None
        dtype = output if out is None else out.dtype
        if (time := _time_of(input)) is not None:
            if dtype is not None and np.dtype(dtype) != time:
                raise DTypeError(f"{self._name}: output must be {time}, not {np.dtype(dtype)}")
            dtype, cval = None, _ticks(cval, time)
        dtype = None if dtype is None else as_dtype(dtype)
        cval = None if cval is np.ma.masked else cval
        window = size, footprint, dtype, mode, cval, *settings
        return self._statistic(input, ranking, *window, nodata=nodata, out=out)
