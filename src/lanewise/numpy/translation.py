"""Runs a function on tensors for a caller who thinks in arrays."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from typing import Any, TypeAlias

import numpy as np

from lanewise.errors import ArgumentError, BoundsError, DTypeError, ShapeError, UnsupportedError
from lanewise.numpy import subclasses
from lanewise.numpy.promotion import array_of, is_weak
from lanewise.numpy.subclasses import Gives
from lanewise.ops import TABLE
from lanewise.runtime.buffers import readable
from lanewise.tensor import names
from lanewise.tensor.api.derive import derive
from lanewise.tensor.api.selection import as_size
from lanewise.tensor.interop import convert, meaning
from lanewise.tensor.tensor import Tensor, asarray
from lanewise.tracing import tree
from lanewise.tracing.compiled import Compiled
from lanewise.tracing.symbolic import pinned
from lanewise.tracing.tensor_base import active_trace, is_foreign_array

# As in NumPy, a Python number adapts to the other operands' dtype, and a NumPy scalar does not.
Operand: TypeAlias = Tensor | bool | int | float
Axis: TypeAlias = int | str
Axes: TypeAlias = Axis | Sequence[Axis] | None

MOST_PIECES = 256  # of a list of arrays. Each is a part of a kernel's code.


class AxisError(np.exceptions.AxisError, BoundsError):
    """An axis is out of range."""


@functools.cache
def operator(name: str) -> Callable[..., Any]:
    """A table operator as a function of tensors, whether or not it is public."""
    return derive(Tensor, TABLE[name])


def position(axis: Any, a: Tensor, rank: int | None = None) -> int:
    """An axis of `a`, or of a result with `rank` dims, counted from the front."""
    if isinstance(axis, float):  # in NumPy's words, and in SciPy's
        raise DTypeError(f"integer argument expected: {axis} cannot be interpreted as an integer")
    rank, found = a.ndim if rank is None else rank, names.find(pinned(axis), a.names)
    if not -rank <= found < rank:
        raise AxisError(found, rank)
    return found % rank


def positions(axes: Axes, a: Tensor, rank: int | None = None) -> tuple[int, ...]:
    """None means all the axes, and an empty tuple none."""
    if axes is None:
        return tuple(range(a.ndim))
    listed = axes if isinstance(axes, tuple | list | range) else [axes]
    found = tuple(position(axis, a, rank) for axis in listed)
    if len(set(found)) < len(found):
        raise ArgumentError(f"an axis is repeated in {found}")
    return found


def flattened(a: Tensor, axis: Axis | None) -> tuple[Tensor, int]:
    """The tensor and dim to work along, where no axis means all the elements in a row."""
    return (a.reshape(-1), 0) if axis is None else (a, position(axis, a))


def reduced(
    reduce: Callable[..., Any], a: Tensor, axis: Axes, keepdims: Any, **options: Any
) -> Any:
    """Call a reduction, to which no dims would mean all of them."""
    dims = positions(axis, a)
    if not dims:
        a, dims, keepdims = a.unsqueeze(0), (0,), False
    return reduce(a, dims, keepdim=bool(keepdims), **options)


def summed(a: Tensor, axis: Axes, keepdims: Any) -> Tensor:
    """The sum in `a`'s own dtype."""
    total: Tensor = reduced(Tensor.sum, a, axis, keepdims, dtype=a.dtype)
    return total


def as_input(item: Any) -> Any:
    """Lists get NumPy's dtypes here, not PyTorch's."""
    if type(item) in (np.ndarray, Tensor):
        return item
    is_traced = active_trace.get() is not None
    if is_traced and (is_weak(item) or isinstance(item, np.generic | range)):
        return array_of(item)
    if isinstance(item, list | tuple):
        arrays = convert.listed_leaves(item)[1]
        if is_traced and not any(map(is_foreign_array, arrays)):
            return array_of(item)
        return np.asarray(item)
    if hasattr(type(item), "__array_function__") and not meaning.is_labelled(item):
        meaning.refuse_own_arithmetic(item)  # NumPy's functions would follow it
    array = convert.shared_array(item)
    return array if type(array) is np.ndarray else Tensor._wrap(array, (None,) * array.ndim)


def _operand(item: Any) -> Any:
    return item if is_weak(item) else as_input(item)


def _optional_operand(item: Any) -> Any:
    return None if item is None else _operand(item)


def _as_size(item: Any) -> Any:
    is_traced = isinstance(item, Tensor) and item._alias is not None
    is_integer = is_traced and not item.ndim and item.dtype.is_integer
    return as_size(item, "a size or an axis") if is_integer else item


def _setting(item: Any) -> Any:
    """A shape or some axes may come as an array, which must not turn into a tensor."""
    if item is None or type(item) in (int, str, float):
        return item
    if type(item) is range:
        return list(item)
    if type(item) in (list, tuple):
        return type(item)(map(_as_size, item))
    return item.tolist() if type(item) is np.ndarray else _as_size(item)


def _optional_array(item: Any) -> Any:
    return None if item is None else as_input(item)


def _target(item: Any) -> Any:
    if type(item) not in (np.ndarray, Tensor):
        raise DTypeError(f"needs an array, not a {type(item).__name__}")
    return item


def _pieces(items: Any) -> Any:
    if isinstance(items, Tensor) and items.ndim and items.shape[0] > MOST_PIECES:
        raise UnsupportedError("an array has too many rows to be taken as a list")
    return items


def _arrays(items: Any) -> Any:
    return [as_input(item) for item in _pieces(items)]


def _operands(items: Any) -> Any:
    return [_operand(item) for item in _pieces(items)]


_CONVERTERS = {
    "Tensor": as_input,
    "Tensor | None": _optional_array,
    "Target": _target,
    "Nested": lambda item: item,
    "Data": lambda item: item,
    "Sequence[Tensor]": _arrays,
    "Operand": _operand,
    "Operand | None": _optional_operand,
    "Sequence[Operand]": _operands,
}


def _as_tensor(item: Any) -> Any:
    return asarray(item) if type(item) is np.ndarray else item


def as_array(result: Tensor) -> Any:
    if type(result._array) is not np.ndarray:  # it stays on its GPU
        return result
    return result._array if result._array.ndim else result._array[()]


def deliver(result: Tensor, out: Tensor) -> None:
    """Write to `out=`, which must have the result's shape."""
    if result.shape != out.shape:
        raise ShapeError(f"the result has shape {result.shape}, and out has {out.shape}")
    if not np.can_cast(result.dtype.dtype, out.dtype.dtype, "same_kind"):
        raise DTypeError(f"cannot cast the result from {result.dtype} to out's {out.dtype}")
    out.copy_(result)


@contextmanager
def _addressable(out: Any) -> Iterator[Any]:
    """Kernels cannot write to a big-endian array, or to a packed field. They get a stand-in."""
    is_writable = type(out) is np.ndarray and out.flags.writeable
    target = readable(out) if is_writable else out
    if target is not out:
        target.flags.writeable = True
    yield target
    if target is not out:
        out[...] = target


class Translation:
    """A function of tensors, compiled whole, and given a keyword `out`.

    Its annotations tell which parameters take arrays. Its checks run only while it is traced.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        deliver: Callable[[Tensor, Tensor], None] = deliver,
        gives: Gives = Gives.PLAIN,
    ) -> None:
        self._function, self._name, self._deliver, self._gives = function, name, deliver, gives
        self._signature = inspect.signature(function)
        self._converters = {
            key: _CONVERTERS.get(parameter.annotation, _setting)
            for key, parameter in self._signature.parameters.items()
        }
        self._positional = [*self._converters.values()]
        for place, parameter in enumerate(self._signature.parameters.values()):
            if parameter.kind is parameter.VAR_POSITIONAL:
                del self._positional[place + 1 :]
        self._call = Compiled(self._record, name, Tensor, is_operator=True).call

    def _record(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise DTypeError(f"{self._name}: {error}") from None
        args, kwargs = tree.map_leaves(_as_tensor, (args, kwargs))
        result = self._function(*args, **kwargs)
        return result if out is None else self._deliver(result, asarray(out))

    def on_tensors(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """Call it, and give tensors whatever it was given."""
        changes = chain(self._positional, repeat(self._positional[-1]))
        args = tuple([change(item) for change, item in zip(changes, args)])
        for key, item in kwargs.items():
            kwargs[key] = self._converters.get(key, _setting)(item)
        if out is None:
            return self._call(args, kwargs)
        if not isinstance(out, np.ndarray | Tensor):
            raise DTypeError(f"{self._name}: out must be an array, not {type(out).__name__}")
        with _addressable(as_input(out)) as target:
            self._call(args, {**kwargs, "out": target})
        return out

    def __call__(self, a: Any, *args: Any, out: Any = None) -> Any:
        """Call it, and give arrays like `a`, unless that is a tensor or `jit` is tracing.

        Of several results, the first is made of elements.
        """
        if out is not None or type(a) is Tensor or active_trace.get() is not None:
            return self.on_tensors(a, *args, out=out)
        is_plain = type(a) is np.ndarray
        result = self.on_tensors(a if is_plain else subclasses.without_unit(a), *args)
        first, *rest = map(as_array, [result] if type(result) is Tensor else result)
        first = first if is_plain else subclasses.like(a, first, self._gives)
        return result._make([first, *rest]) if rest else first
