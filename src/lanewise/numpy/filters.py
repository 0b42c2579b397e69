"""SciPy's median filter and Bottleneck's moving median, and their relatives."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lanewise.errors import ArgumentError, DTypeError, ShapeError
from lanewise.ir.dtypes import DType, as_dtype
from lanewise.numpy.translation import Axes, Axis, Translation, operator, position, positions
from lanewise.tensor.tensor import Tensor

_BORDERS = {
    "reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect",
    "nearest": "replicate", "wrap": "circular", "grid-wrap": "circular",
    "constant": "constant", "grid-constant": "constant",
}  # fmt: skip


def _for_each(setting: Any, count: int, key: str) -> tuple[Any, ...]:
    each = tuple(setting) if isinstance(setting, tuple | list) else (setting,) * count
    if len(each) != count:
        raise ShapeError(f"{key} has {len(each)} dims, and there are {count} axes to filter")
    return each


def _filter(name: str) -> Translation:
    apply = operator(name)

    def translate(
        input: Tensor,
        size: Any,
        footprint: bytes | None,
        dtype: DType | None,
        mode: Any,
        cval: float,
        origin: Any,
        axes: Axes,
    ) -> Tensor:
        if not isinstance(mode, str) or mode not in _BORDERS:
            raise ArgumentError(f"{name}: mode must be one of {', '.join(_BORDERS)}, not {mode!r}")
        dims = positions(axes, input)
        size = _for_each(size, len(dims), "size" if footprint is None else "footprint")
        origin = _for_each(origin, len(dims), "origin")
        # However `axes` is ordered, SciPy takes sizes by ascending axis. It takes origins so too,
        # unless some axis is left out.
        if len(dims) < input.ndim:
            origin = tuple(origin[dims.index(dim)] for dim in sorted(dims))
        result: Tensor = apply(input, size, sorted(dims), origin, footprint, _BORDERS[mode], cval)
        return result.to(dtype=dtype)

    return Translation(translate, name)


def _call(
    translation: Translation, input: Any, size: Any, footprint: Any, output: Any, *settings: Any
) -> Any:
    if footprint is not None:
        if size is not None:
            warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=3)
        mask = np.asarray(footprint, np.bool_)
        size, footprint = mask.shape, mask.tobytes()
    elif size is None:
        raise DTypeError("a filter needs a size or a footprint")
    out = output if isinstance(output, np.ndarray | Tensor) else None
    dtype = None if output is None else as_dtype(output if out is None else out.dtype)
    return translation(input, size, footprint, dtype, *settings, out=out)


_median_filter, _mode_filter = _filter("median_filter"), _filter("mode_filter")


def median_filter(
    input: ArrayLike,
    size: int | Sequence[int] | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Return the median of the window around each element, as `scipy.ndimage.median_filter` does.

    The window is a box of `size`, or the true elements of `footprint`, over `axes`. Of an even
    number of elements the upper middle is taken. A NaN in the window gives NaN. `mode` says what
    lies past the edges: "reflect", "mirror", "nearest", "wrap", or `cval` for "constant". `output`
    is an array to write to, or the result's dtype.
    """
    return _call(_median_filter, input, size, footprint, output, mode, cval, origin, axes)


def mode_filter(
    input: ArrayLike,
    size: int | Sequence[int] | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Return the most frequent value of the window around each element: a majority filter.

    The smallest wins a tie. All NaNs count as one value, the largest. The arguments are those of
    `median_filter`.
    """
    return _call(_mode_filter, input, size, footprint, output, mode, cval, origin, axes)


def _moving(name: str) -> Translation:
    apply = operator(name)

    def translate(a: Tensor, window: int, min_count: int | None, axis: Axis, *rest: Any) -> Any:
        if axis is None:
            raise ArgumentError(f"{name}: axis cannot be None")
        return apply(a, window, position(axis, a), min_count, *rest)

    return Translation(translate, name)


_move_median, _move_quantile = _moving("move_median"), _moving("move_quantile")


def move_median(a: ArrayLike, window: int, min_count: int | None = None, axis: Axis = -1) -> Any:
    """Return the median of the last `window` elements at each place, as Bottleneck does.

    NaNs are left out, and the two middles averaged. With fewer than `min_count` elements left (by
    default, `window`) the result is NaN. Floats keep their dtype, and all else gives float64.
    """
    return _move_median(a, window, min_count, axis)


def move_quantile(
    a: ArrayLike,
    window: int,
    q: float,
    min_count: int | None = None,
    axis: Axis = -1,
    *,
    method: str = "linear",
) -> Any:
    """Return `numpy.nanquantile(..., q, method=method)` of each window of `move_median`.

    `q` is one number. `min_count` and the result's dtype are as in `move_median`.
    """
    return _move_quantile(a, window, min_count, axis, q, method)
