"""What other libraries' arrays mean beyond their elements: masks, units, labels, arithmetic.

A tensor holds none of these, so an array is refused wherever losing one would change an answer.
The libraries are known by their attributes, and never imported.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lanewise.errors import ArgumentError, DTypeError
from lanewise.tensor.interop.torch_loans import is_plain_torch

_OPERATIONS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_ARITHMETIC = (
    "__array_ufunc__",
    "__array_function__",
    *(f"__{side}{operation}__" for operation in _OPERATIONS for side in ("", "r")),
)
_FOLLOW_NUMPY = ("dask.array", "pandas")  # apart from labels, which are checked
_EXPLICITLY = "pass `lanewise.asarray(array)` to use the elements alone, by position"


def has_dims(item: Any) -> bool:
    """Whether it is one of xarray's arrays."""
    return hasattr(type(item), "dims") and isinstance(item.dims, tuple)


def is_labelled(item: Any) -> bool:
    """Whether it is a DataArray, a Series or a DataFrame."""
    return has_dims(item) or (hasattr(type(item), "axes") and hasattr(type(item), "reindex"))


@functools.lru_cache(maxsize=256)
def has_own_arithmetic(kind: Any) -> bool:
    """Whether arrays of this type may compute otherwise than their elements do."""
    base = np.ndarray if issubclass(kind, np.ndarray) else None
    if base is None and (hasattr(kind, "__dlpack__") or kind.__module__.startswith(_FOLLOW_NUMPY)):
        return False
    return any(getattr(kind, name, None) is not getattr(base, name, None) for name in _ARITHMETIC)


def unit_of(item: Any) -> Any:
    """That of a quantity of Astropy, Pint or unyt, and None for any other array."""
    if is_labelled(item) or not has_own_arithmetic(item.__class__):  # those only note a unit
        return None
    return getattr(item, "unit", None) if hasattr(item, "unit") else getattr(item, "units", None)


def refuse_masks_and_units(item: Any) -> None:
    """Even an explicit conversion must not drop these, also inside xarray's and Dask's arrays."""
    item = item.data if has_dims(item) and not isinstance(item, np.ndarray) else item
    item = item._meta if hasattr(type(item), "_meta") else item
    name = type(item).__name__
    if isinstance(item, np.ndarray) and hasattr(type(item), "mask"):  # NumPy's own, or Astropy's
        raise DTypeError(
            f"a masked array ({name}) cannot be used, since its mask would be ignored; "
            "pass `array.filled(value)`"
        )
    if (unit := unit_of(item)) is not None:
        raise DTypeError(
            f"a {name} cannot be used, since its unit ('{unit}') would be ignored; pass its "
            "numbers in a unit of your choice, as with `.to_value(unit)` or `.m_as(unit)`"
        )


def refuse_own_arithmetic(item: Any) -> None:
    if has_own_arithmetic(item.__class__):
        refuse_masks_and_units(item)
        raise DTypeError(
            f"a {type(item).__name__} has arithmetic of its own, which a tensor would not follow; "
            + _EXPLICITLY
        )


class _Axis(NamedTuple):
    """One that has labels."""

    labels: Any  # a pandas Index
    dim: Any  # None in pandas
    place: int  # from the right, as broadcasting counts

    def may_meet(self, other: _Axis, broadcasts: bool) -> bool:
        lengths = {len(self.labels), len(other.labels)}
        if len(lengths) > 1 and not (broadcasts and 1 in lengths):
            return False
        if self.dim is not None and other.dim is not None:
            return bool(self.dim == other.dim)
        if broadcasts and self.place == other.place:
            return True
        return len(lengths) == 1 and not {*self.labels}.isdisjoint(other.labels)


def _axes(item: Any) -> list[_Axis]:
    if has_dims(item):
        indexes = getattr(item, "indexes", {})
        found = [(indexes.get(dim), dim) for dim in item.dims]
    else:
        found = [(labels, None) for labels in item.axes]
    return [_Axis(*axis, k - len(found)) for k, axis in enumerate(found) if axis[0] is not None]


def require_same_labels(items: Iterable[Any], *, broadcasts: bool, joined: Any = None) -> None:
    """Positions stand for labels only where those agree, on each two axes that may be paired.

    Those have one name or, lacking names, some labels in common. If the arrays are known to be
    paired as in broadcasting, so may any two in one place. The dim `joined` is not paired.
    """
    earlier: list[_Axis] = []
    for item in filter(is_labelled, items):
        fresh = []
        for axis in _axes(item):
            if joined is not None and joined in (axis.dim, axis.place, axis.place + item.ndim):
                continue
            same = [other for other in earlier if axis.labels.equals(other.labels)]
            for other in earlier:
                if not any(other is x for x in same) and axis.may_meet(other, broadcasts):
                    along = "" if axis.dim is None else f" along {axis.dim!r}"
                    raise ArgumentError(
                        f"the arrays have different labels{along}, which would be ignored; "
                        f"align them first, or {_EXPLICITLY}"
                    )
            if not any(other[1:] == axis[1:] for other in same):
                fresh.append(axis)
        earlier += fresh


def admit(arrays: Sequence[Any], *, broadcasts: bool) -> None:
    """Check that the arrays of one call can stand for tensors without being asked to."""
    if all(map(is_plain_torch, arrays)):
        return
    for array in arrays:
        if not is_labelled(array):
            refuse_own_arithmetic(array)
    require_same_labels(arrays, broadcasts=broadcasts)
