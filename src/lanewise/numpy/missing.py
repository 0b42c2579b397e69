"""Takes in data as people hold it, and gives results back in the same form.

Kernels know only numbers. A masked array is its numbers and a mask, a date or a duration is its
ticks, among which NaT plays the part of NaN, and `nodata` is a number that marks gaps.

    def _largest(a: Data, axis: Axes) -> Answer:
        present = a.present(skip_nan=True)
        ...
        return a.answer(largest, is_empty)

    Statistic(_largest, "largest")(array, axis, nodata=nodata)
"""

from __future__ import annotations

import copy
import functools
import math
import numbers
from collections.abc import Callable
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from lanewise.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from lanewise.numpy import subclasses
from lanewise.numpy.masked import Masked, masked_like
from lanewise.numpy.subclasses import Gives
from lanewise.numpy.translation import (
    Axes,
    Axis,
    AxisError,
    Translation,
    as_array,
    as_input,
    deliver,
    operator,
    position,
    positions,
)
from lanewise.tensor.interop import meaning
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.tensor_base import active_trace

NOT_A_TIME = np.iinfo(np.int64).min
_NAN_POLICIES = ("propagate", "omit", "raise")


class Answer(NamedTuple):
    """A result that is made of the data's elements, and so takes its unit and its kind of mask."""

    values: Tensor
    mask: Tensor | None = None

    def map(self, rearrange: Callable[[Tensor], Tensor]) -> Answer:
        return Answer(rearrange(self.values), None if self.mask is None else rearrange(self.mask))


class Spread(Answer):
    """A distance between elements, so that dates give durations."""


class Data(NamedTuple):
    """An array inside a `Statistic`. What is masked or equals `nodata` never counts."""

    values: Tensor
    mask: Tensor | None = None  # of the same shape, and true where an element is masked
    nodata: Any = None  # a number, or under `jit` perhaps a 0-d tensor
    is_time: bool = False
    nan_is_nodata: bool = False  # then `nodata` is None

    def map(self, rearrange: Callable[[Tensor], Tensor]) -> Data:
        """Move the elements, and their mask with them."""
        return self._replace(**Answer(self.values, self.mask).map(rearrange)._asdict())

    def along(self, axis: Axes, keepdims: Any) -> tuple[Data, tuple[int, ...], bool]:
        """The data, `dim` and `keepdim` for a reduction, to which no dims would mean all."""
        if dims := positions(axis, self.values):
            return self, dims, bool(keepdims)
        return self.map(lambda x: x.unsqueeze(0)), (0,), False

    def along_as_scipy(self, axis: Axes, keepdims: Any) -> tuple[Data, tuple[int, ...], bool]:
        """SciPy takes a number as a vector, and its users know its words for a bad axis."""
        data = self if self.values.ndim else self.map(lambda x: x.reshape(1))
        try:
            return data.along(axis, keepdims)
        except AxisError:
            raise AxisError(f"`axis` is out of bounds: {axis} of {data.values.ndim} dims") from None
        except ArgumentError:
            raise ArgumentError(f"`axis` must contain only distinct axes, not {axis}") from None

    def flattened(self, axis: Axis | None) -> tuple[Data, int]:
        """The data and the dim to work along, where no axis means all the elements in a row."""
        if axis is None:
            return self.map(lambda x: x.reshape(-1)), 0
        return self, position(axis, self.values)

    @property
    def has_nans(self) -> bool:
        """Whether its dtype has a NaN or a NaT."""
        return self.is_time or self.values.dtype.is_floating_point

    @property
    def has_gaps(self) -> bool:
        """Whether it can lack elements in a way that operators do not see by themselves."""
        return self.is_time or self.mask is not None or self.nodata is not None

    @property
    def nan(self) -> float:
        return NOT_A_TIME if self.is_time else math.nan

    def is_nan(self) -> Tensor:
        """Which elements are NaN or NaT, whether or not they are masked."""
        return self.values == NOT_A_TIME if self.is_time else self.values.isnan()

    def skips_nan(self, nan_policy: str, name: str) -> bool:
        """Whether NaNs are skipped under SciPy's `nan_policy`. With "raise", one is refused."""
        if nan_policy not in _NAN_POLICIES:
            choices = ", ".join(_NAN_POLICIES)
            raise ArgumentError(f"{name}: nan_policy must be one of {choices}, not {nan_policy!r}")
        if nan_policy == "raise" and self.has_nans and not self.nan_is_nodata:
            present = self.present()
            is_bad = self.is_nan() if present is None else self.is_nan() & present
            message = f"{name}: The input contains nan values, and nan_policy is 'raise'"
            operator("require")(~is_bad, message)
        return nan_policy == "omit" or self.nan_is_nodata

    def present(self, skip_nan: bool = False) -> Tensor | None:
        """The `where` of an operator, or None if it needs none. It leaves NaNs to the operator."""
        gaps = [] if self.mask is None else [self.mask]
        if isinstance(self.nodata, Tensor):
            both_nan = self.values.isnan() & self.nodata.isnan()
            same_dtype = self.values.dtype if self.values.dtype.is_floating_point else None
            gaps.append((self.values == self.nodata.to(dtype=same_dtype)) | both_nan)
        elif self.nodata is not None:
            gaps.append(operator("is_nodata")(self.values, self.nodata))
        if self.is_time and (skip_nan or self.nan_is_nodata):
            gaps.append(self.is_nan())
        return ~functools.reduce(or_, gaps) if gaps else None

    def counted(self, skip_nan: bool = False) -> Tensor | None:
        """As `present`, and false at the NaNs that are to be skipped."""
        present = self.present(skip_nan)
        if not self.values.dtype.is_floating_point or not (skip_nan or self.nan_is_nodata):
            return present
        return ~self.is_nan() if present is None else present & ~self.is_nan()

    def spoilt(self, dims: tuple[int, ...], keepdims: bool, skip_nan: bool) -> Tensor | None:
        """The slices with a NaN that an operator would miss, since it skips or sees only ticks."""
        present = self.present()
        if skip_nan or not self.has_nans or (present is None and not self.is_time):
            return None
        return (self.is_nan() if present is None else self.is_nan() & present).any(dims, keepdims)

    def answer(self, values: Tensor, is_empty: Tensor | None = None) -> Answer:
        """Where nothing counted, a result is `nodata`, NaT or NaN, and masked if the data is."""
        if is_empty is None:
            return Answer(values)
        if isinstance(self.nodata, Tensor):
            values = self.nodata.to(values.dtype).where(is_empty, values)
        elif self.nodata is not None or values.dtype.is_floating_point:
            values = operator("mark_empty")(values, is_empty, self.nodata)
        elif self.is_time:
            values = values.masked_fill(is_empty, NOT_A_TIME)
        return Answer(values, None if self.mask is None else is_empty.expand_as(values).clone())

    def spread(self, values: Tensor, is_empty: Tensor | None = None) -> Spread:
        """As `answer`. A date that is `nodata` makes no duration, so NaT stands for it."""
        return Spread(
            *(self._replace(nodata=None) if self.is_time else self).answer(values, is_empty)
        )


def is_masked(a: Any) -> bool:
    """Whether it is one of NumPy's masked arrays, or of Astropy's."""
    return isinstance(a, np.ndarray) and hasattr(type(a), "mask")


class Form:
    """What an array has beyond its numbers, which are in `data`, for its results to have too."""

    def __init__(self, a: Any, nodata: Any = None) -> None:
        self._masked: Any = None
        self._time: np.dtype[Any] | None = None
        mask: Any = None
        if type(a) in (list, tuple) and a and any(map(np.ma.isMaskedArray, a)):
            a = np.ma.stack(a)
        if type(a) is Masked:
            a, mask = a.values, a.mask
        elif is_masked(a):
            self._masked, mask = a, np.broadcast_to(a.mask, a.shape)
            a = a.unmasked if hasattr(a, "unmasked") else np.ma.getdata(a)
        self._source = a
        values = as_input(a if type(a) is np.ndarray else subclasses.without_unit(a))
        if type(values) is np.ndarray and values.dtype.kind in "mM":
            self._time = values.dtype.newbyteorder("=")
            values = values.astype(self._time, copy=False).view(np.int64)
        nodata, is_nan = (None, False) if nodata is None else self._number(nodata)
        self.data = Data(values, mask, None if is_nan else nodata, self._time is not None, is_nan)

    def _number(self, nodata: Any) -> tuple[Any, bool]:
        """`nodata` among the numbers, and whether it is NaN or NaT."""
        if self._time is not None:
            given = np.asarray(nodata)
            if given.ndim or given.dtype.kind != self._time.kind:
                raise DTypeError(f"nodata must be a {self._time.type.__name__}, not {nodata!r}")
            if not np.isnat(given) and given.astype(self._time) != given:
                raise ArgumentError(f"nodata is {nodata}, which no {self._time} can equal")
            return given.astype(self._time).view(np.int64).item(), bool(np.isnat(given))
        if isinstance(nodata, Tensor) and not nodata.ndim:
            return nodata, False
        is_numpy = type(nodata) is np.ndarray or isinstance(nodata, np.generic)
        if is_numpy and not nodata.ndim and nodata.dtype.kind in "biuf":
            nodata = nodata.item()
        if not isinstance(nodata, numbers.Real) or isinstance(nodata, np.generic):
            raise DTypeError(f"nodata must be a number, not {nodata!r}")
        return nodata, bool(nodata != nodata)

    @property
    def is_numbers(self) -> bool:
        """Whether there is neither a mask nor a unit of time."""
        return self._masked is None and self._time is None

    def restore(self, answer: Answer, gives: Gives = Gives.PLAIN) -> Any:
        """An answer whose tensors hold data, as an array of this form."""
        values = as_array(answer.values)
        if self._time is not None and gives not in (Gives.POSITIONS, Gives.NUMBERS):
            kind = "m" if type(answer) is Spread else self._time.kind
            values = values.view(self._time.str.replace(self._time.kind, kind, 1))
        if type(self._source) is not np.ndarray:
            like = functools.partial(subclasses.like, self._source, gives=gives)
            is_difference = type(answer) is Spread and meaning.unit_of(self._source) is not None
            values = like(values) - like(np.zeros_like(values)) if is_difference else like(values)
        if self._masked is None or answer.mask is None:
            return values
        mask = as_array(answer.mask)
        if not np.ma.isMaskedArray(self._masked):
            return self._masked.from_unmasked(values, mask)
        if not mask.ndim:
            return np.ma.masked if mask else values
        return masked_like(values, mask, self._masked)


def _write(result: Any, out: Any) -> Any:
    """`out=` for masks and times, which no kernel writes."""
    if not isinstance(out, np.ndarray):
        raise DTypeError(f"out must be an array, not {type(out).__name__}")
    if result.shape != out.shape:
        raise ShapeError(f"the result has shape {result.shape}, and out has {out.shape}")
    if result is not np.ma.masked and not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise DTypeError(f"cannot cast the result from {result.dtype} to out's {out.dtype}")
    if not is_masked(out) and is_masked(result) and np.any(result.mask):
        raise ArgumentError("some results are masked, so out must be a masked array")
    out[...] = result
    return out


def _deliver(result: Any, out: Tensor) -> None:
    """As in NumPy, a scalar also fits an `out` of one element."""
    values = _unwrapped(result)
    deliver(values.reshape(out.shape) if not values.ndim and out.numel() == 1 else values, out)


class Statistic(Translation):
    """A translation whose first parameter is `Data`.

    It returns an `Answer`, a tensor such as a count, or a tuple of these.
    """

    def __init__(self, function: Callable[..., Any], name: str, gives: Gives = Gives.PLAIN) -> None:
        super().__init__(function, name, _deliver, gives)

    def _record(self, *args: Any, **kwargs: Any) -> Any:
        if type(args[0]) is Data:
            return super()._record(*args, **kwargs)
        return _each(_unwrapped, super()._record(Data(args[0]), *args[1:], **kwargs))

    def uncompiled(self) -> Statistic:
        """The same, run an operator at a time, so that it can hand data to a user's function."""
        if active_trace.get() is not None:
            raise UnsupportedError(f"{self._name}: a function that it is given cannot be traced")
        other = copy.copy(self)
        other._call = lambda args, kwargs: self._record(*args, **kwargs)
        return other

    def __call__(self, a: Any, *args: Any, nodata: Any = None, out: Any = None) -> Any:
        """Give arrays like `a`, unless that is a tensor or `jit` is tracing."""
        is_plain = type(a) is np.ndarray and a.dtype.kind not in "mM" and nodata is None
        if is_plain and out is None and active_trace.get() is None:  # it is spared the wrapping
            return _each(as_array, self.on_tensors(a, *args))
        form = Form(a, nodata)
        if type(a) is Masked:
            if out is not None:
                raise UnsupportedError(f"{self._name}: out is not traced for a masked array")
            return _each(_as_masked, self.on_tensors(form.data, *args))
        if out is not None and form.is_numbers and not is_masked(out):
            if meaning.unit_of(a) is not None:
                meaning.refuse_masks_and_units(a)
            return self.on_tensors(form.data, *args, out=out)
        is_traced = active_trace.get() is not None
        if is_traced and (not form.is_numbers or meaning.unit_of(a) is not None):
            raise DTypeError(f"{self._name}: masks, times and units cannot be traced")
        result = self.on_tensors(form.data, *args)
        if is_traced or type(a) is Tensor:
            return _each(_unwrapped, result)

        def restored(part: Any) -> Any:
            return form.restore(part, self._gives) if isinstance(part, Answer) else as_array(part)

        result = _each(restored, result)
        return result if out is None else _write(result, out)


def _unwrapped(part: Any) -> Any:
    return part.values if isinstance(part, Answer) else part


def _as_masked(part: Any) -> Any:
    if not isinstance(part, Answer) or part.mask is None:
        return _unwrapped(part)
    if part.mask.ndim:
        return Masked(part.values, part.mask)
    operator("require")(~part.mask, "the result is `np.ma.masked`")
    return part.values


def _each(change: Callable[[Any], Any], result: Any) -> Any:
    if isinstance(result, Answer | Tensor):
        return change(result)
    return getattr(result, "_make", tuple)(map(change, result))
