"""Order statistics of each group of elements that have equal labels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from lanewise.errors import ShapeError
from lanewise.ir.dtypes import int64
from lanewise.numpy.labels import NO_GROUP, keys_and_codes
from lanewise.numpy.missing import Answer, Data, Statistic
from lanewise.numpy.sorting import ModeResult
from lanewise.numpy.subclasses import Gives
from lanewise.numpy.translation import Operand, operator
from lanewise.tensor.api.functions import arange
from lanewise.tensor.api.selection import as_size
from lanewise.tensor.tensor import Tensor


def of_groups(
    name: str, a: Data, codes: Tensor, size: int, rank: int, *settings: Any
) -> tuple[Tensor, Tensor]:
    """Call an operator on the groups of dim 0, which `codes` label, and `rank - 1` further dims."""
    x, where = a.values, a.present()
    if x.ndim == 1:  # moving the elements costs no more than listing their positions
        codes = codes if where is None else codes.masked_fill(~where, NO_GROUP)
        (x, starts), where = operator("distribute")(x, codes, size), None
    else:
        order, starts = operator("distribute")(arange(x.shape[0], device=x.device), codes, size)
        x, where = x.index_select(0, order), None if where is None else where.index_select(0, order)
    longest = as_size(starts.diff().pad((0, 1)).amax(), "the largest group", is_count=True)
    found: tuple[Tensor, Tensor] = operator(name)(
        x, where, starts, longest, rank, a.is_time, *settings
    )
    return found


def _flattened(a: Data, codes: Tensor, name: str) -> tuple[Data, Callable[[Tensor], Tensor]]:
    """The labels' dims as one, and a function that gives a result the names of the others."""
    shape, names = a.values.shape, a.values.names[codes.ndim :]
    if len(shape) < codes.ndim or shape[: codes.ndim] != codes.shape:
        raise ShapeError(
            f"{name}: the labels have shape {codes.shape}, "
            f"and the values' shape, {shape}, does not start with that"
        )
    flat = a.map(lambda x: x.rename(None).reshape(codes.numel(), *shape[codes.ndim :]))
    return flat, lambda x: x.rename(*[None] * (x.ndim - len(names)), *names)


def _quantile(
    a: Data, codes: Tensor, size: int, q: Operand | None, method: str, skip_nan: bool
) -> Answer:
    a, named = _flattened(a, codes, "median" if q is None else "quantile")
    settings = skip_nan or a.nan_is_nodata, q, method
    values, counts = of_groups("quantile_of_groups", a, codes.reshape(-1), size, 1, *settings)
    return a.answer(values, counts == 0 if a.has_gaps else None).map(named)


def _mode(a: Data, codes: Tensor, size: int, nan_policy: str) -> ModeResult:
    skip_nan = a.skips_nan(nan_policy, "mode")
    a, named = _flattened(a, codes, "mode")
    values, counts = of_groups("mode_of_groups", a, codes.reshape(-1), size, 1, skip_nan)
    answer = a.answer(values, counts == 0 if a.has_gaps or a.has_nans else None)
    return ModeResult(answer.map(named), named(counts.to(int64)))


_QUANTILE = Statistic(_quantile, "groupby", Gives.BLEND)
_MODE = Statistic(_mode, "groupby")


def quantile_by_codes(values: ArrayLike, *settings: Any, nodata: Any) -> Any:
    return _QUANTILE(values, *settings, nodata=nodata)


def mode_by_codes(values: ArrayLike, *settings: Any, nodata: Any) -> ModeResult:
    result: ModeResult = _MODE(values, *settings, nodata=nodata)
    return result


class GroupBy(NamedTuple):
    """The groups that `groupby` has found. They serve any number of arrays of values.

    The labels cover the values' leading dims, and in a result the groups take the place of those.
    A result is what the function of the same name gives for each group's members along axis 0.
    """

    keys: Any  # the distinct labels, sorted
    codes: Any  # each label's place among the keys, or -1
    size: int  # how many groups there are

    def median(self, values: ArrayLike, *, nodata: Any = None) -> Any:
        """Return each group's median. A NaN makes it NaN."""
        settings = None, "linear", False
        return quantile_by_codes(values, self.codes, self.size, *settings, nodata=nodata)

    def nanmedian(self, values: ArrayLike, *, nodata: Any = None) -> Any:
        """Return the median of each group's elements that are not NaN."""
        settings = None, "linear", True
        return quantile_by_codes(values, self.codes, self.size, *settings, nodata=nodata)

    def quantile(
        self, values: ArrayLike, q: ArrayLike, *, method: str = "linear", nodata: Any = None
    ) -> Any:
        """Return each group's quantiles. The dim of a vector `q` follows that of the groups."""
        return quantile_by_codes(values, self.codes, self.size, q, method, False, nodata=nodata)

    def nanquantile(
        self, values: ArrayLike, q: ArrayLike, *, method: str = "linear", nodata: Any = None
    ) -> Any:
        """Return the `quantile` of each group's elements that are not NaN."""
        return quantile_by_codes(values, self.codes, self.size, q, method, True, nodata=nodata)

    def mode(
        self, values: ArrayLike, nan_policy: str = "propagate", *, nodata: Any = None
    ) -> ModeResult:
        """Return each group's smallest most frequent value, and its count."""
        return mode_by_codes(values, self.codes, self.size, nan_policy, nodata=nodata)


def groupby(labels: ArrayLike, *, nodata: Any = None) -> GroupBy:
    """Return the groups of equal `labels`: numbers, bools, times, strings or other objects.

    A label that is NaN, NaT, None, masked or equal to `nodata` is in no group.
    """
    keys, codes = keys_and_codes(labels, nodata)
    return GroupBy(keys, codes, keys.shape[0])


# `jit` reads the methods, so it never looks at the keys, which may be strings.
METHODS = GroupBy.median, GroupBy.nanmedian, GroupBy.quantile, GroupBy.nanquantile, GroupBy.mode
BY_CODES = quantile_by_codes, mode_by_codes
