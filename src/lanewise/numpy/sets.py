"""NumPy's `unique`."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import ArrayLike

from lanewise.numpy.missing import Answer, Data, Statistic
from lanewise.numpy.originals import or_in_numpy
from lanewise.numpy.sorting import in_order
from lanewise.numpy.subclasses import Gives
from lanewise.numpy.translation import Axis, operator, position
from lanewise.tensor.control.control_flow import while_loop
from lanewise.tensor.tensor import Tensor


def _differs_from_earlier(a: Data, equal_nan: bool) -> Tensor:
    """Along dim 0. All that is masked is one value."""
    earlier = a.map(lambda x: x.roll(1, 0))
    differs = a.values != earlier.values
    if a.has_nans:
        both_nan = a.is_nan() & earlier.is_nan()
        differs = differs & ~both_nan if equal_nan else differs | both_nan
    if a.mask is None or earlier.mask is None:
        return differs
    return (differs & ~a.mask) | (a.mask != earlier.mask)


def _order_of_rows(rows: Data) -> Tensor:
    """Sort stably by each column, from the last."""
    count, columns = rows.values.shape

    def by_column(column: Any, order: Tensor) -> tuple[Any, Tensor]:
        keys = rows.map(lambda x: x[:, column][order])
        return column - 1, order[in_order(keys, 0)[1]]

    start = columns - 1, operator("arange")(count, device=rows.values.device)
    order: Tensor = while_loop(lambda column, _: column >= 0, by_column, start)[1]
    return order


def _unique(
    a: Data,
    return_index: bool,
    return_inverse: bool,
    return_counts: bool,
    axis: Axis | None,
    equal_nan: bool,
) -> Any:
    dim = None if axis is None else position(axis, a.values)
    a, shape = a.map(lambda x: x.rename(None)), a.values.shape
    if dim is None or len(shape) == 1:
        ordered, origins = in_order(*a.flattened(None))
        differs, dim = _differs_from_earlier(ordered, equal_nan), 0
    else:
        a = a.map(lambda x: x.movedim(dim, 0))
        shape, columns = (shape[dim],), math.prod(a.values.shape[1:])
        origins = _order_of_rows(a.map(lambda x: x.reshape(*shape, columns)))
        ordered = a.map(lambda x: x[origins])
        differs = _differs_from_earlier(ordered, equal_nan=False).reshape(*shape, columns).any(1)
    count = origins.numel()
    places = operator("arange")(count, device=origins.device)
    is_first = differs | (places == 0)
    distinct = ordered.map(lambda x: x[is_first].movedim(0, dim))
    results: list[Any] = [Answer(distinct.values, distinct.mask)]
    if return_index:
        results.append(origins[is_first])
    if return_inverse:
        results.append(origins.scatter(0, origins, is_first.cumsum(0) - 1).reshape(shape))
    if return_counts:
        results.append(places[is_first].pad((0, 1), value=count).diff())
    return tuple(results) if len(results) > 1 else results[0]


_UNIQUE = Statistic(_unique, "unique", Gives.ELEMENTS)


@or_in_numpy
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axis | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """Return the distinct elements, or slices along `axis`, as `numpy.unique` does.

    They are sorted, whatever `sorted` says. If asked, also return where each first occurs, each
    element's place among them, and how often each occurs. All that is masked is one last value.
    """
    flags = map(bool, (return_index, return_inverse, return_counts))
    return _UNIQUE(ar, *flags, axis, bool(equal_nan))
