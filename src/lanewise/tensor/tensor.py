"""`Tensor`: its attributes and Python protocols.

`surface.py` gives it its operators when one is first used, so that a process which only runs a
saved program never imports them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast, overload

import numpy as np

from lanewise import namespace
from lanewise.errors import ArgumentError, DTypeError, ShapeError
from lanewise.ir import dtypes, layout, sizes, syntax
from lanewise.ir.dtypes import DType
from lanewise.runtime import gpu
from lanewise.runtime.buffers import Array, readable
from lanewise.runtime.device_array import DeviceArray
from lanewise.tensor import names
from lanewise.tensor.api.methods import Methods
from lanewise.tensor.interop import convert, dlpack, meaning, placement
from lanewise.tracing import symbolic
from lanewise.tracing.tensor_base import (
    Names,
    active_trace,
    escaped,
    is_foreign_array,
    rebind,
    traced,
)


class Tensor(Methods):
    """An n-dimensional array whose dims may have names. Make one with `lanewise.asarray`."""

    __slots__ = ()
    __array_priority__ = 1000  # so that `masked_array + tensor` reaches us, and is refused

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise DTypeError("make a Tensor with lanewise.asarray, or a factory such as lanewise.zeros")

    _admit = staticmethod(meaning.admit)
    _cast: Callable[[DType], Tensor]
    _copy: Callable[..., None]

    @classmethod
    def _adopt(cls, item: Any) -> Any:
        return convert.python_number(item) if isinstance(item, np.generic) else asarray(item)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dim. Under `jit` sizes are symbolic, and behave as integers."""
        if self._alias is None:
            return self._signature[1]
        return tuple(map(symbolic.wrap, self._alias.type.shape))

    @property
    def names(self) -> Names:
        """The name of each dim, or None where it has none. Assigning to it renames."""
        return self._signature[3] if self._alias is None else self._alias.names

    @names.setter
    def names(self, labels: Sequence[str | None] | None) -> None:
        rename_in_place(self, labels)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return (
            dtypes.FROM_NUMPY[self._signature[0]] if self._alias is None else self._alias.type.dtype
        )

    @property
    def device(self) -> str:
        """Where the elements are: "cpu", "opencl" or "cuda", or a later GPU such as "cuda:1"."""
        return self._signature[4] if self._alias is None else self._alias.device or "cpu"

    @property
    def ndim(self) -> int:
        """The number of dims."""
        return len(self.names)

    @property
    def T(self) -> Tensor:
        """A view with the dims in reverse order."""
        return self.permute(tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:
        """A view with the last two dims swapped."""
        if self.ndim < 2:
            raise ShapeError(f"mT needs at least 2 dims, not {self.ndim}")
        return self.transpose(-1, -2)

    def has_names(self) -> bool:
        """Return whether any dim has a name."""
        return any(self.names)

    def is_floating_point(self) -> bool:
        """Return whether the dtype is a float."""
        return self.dtype.is_floating_point

    def element_size(self) -> int:
        """Return the bytes that one element takes."""
        return self.dtype.itemsize

    def dim(self) -> int:
        """Return the number of dims."""
        return self.ndim

    def numel(self) -> int:
        """Return the number of elements."""
        return math.prod(self.shape)

    @overload
    def size(self) -> tuple[int, ...]: ...
    @overload
    def size(self, dim: int | str) -> int: ...
    def size(self, dim: int | str | None = None) -> tuple[int, ...] | int:
        """Return the shape, or the size of one dim."""
        return self.shape if dim is None else self.shape[self._position(dim)]

    @overload
    def stride(self) -> tuple[int, ...]: ...
    @overload
    def stride(self, dim: int | str) -> int: ...
    def stride(self, dim: int | str | None = None) -> tuple[int, ...] | int:
        """Return the strides in elements, or that of one dim. A dim of size 1 has no true one."""
        strides = tuple(map(symbolic.wrap, self._layout()[1]))
        return strides if dim is None else strides[self._position(dim)]

    def is_contiguous(self) -> bool:
        """Return whether the elements are dense and in C order."""
        return layout.is_contiguous(*self._layout())

    def _position(self, dim: int | str) -> int:
        from lanewise.ops.dims import position

        if not self.ndim:
            raise ShapeError("a 0-d tensor has no dims")
        return position(names.find(dim, self.names), self.ndim)

    def _layout(self) -> tuple[sizes.Shape, sizes.Shape]:
        if self._alias is not None:
            return self._alias.type.shape, self._alias.type.strides
        dtype, shape, strides, *_ = self._signature
        return shape, tuple(stride // dtype.itemsize for stride in strides)

    def to(
        self,
        target: Any = None,
        dtype: Any = None,
        *,
        device: str | None = None,
        copy: bool = False,
    ) -> Tensor:
        """Convert to a dtype, to a device ("cpu", "opencl", "cuda"), or to those of another tensor.

        Returns this tensor itself if nothing has to change, unless `copy`.
        """
        if isinstance(target, Tensor):
            target, device = target.dtype, target.device if device is None else device
        if placement.is_device(target):
            if device is not None:
                raise DTypeError(f"to: got two devices, {target} and {device}")
            device = target
        elif target is not None:
            if dtype is not None:
                raise DTypeError(f"to: got two dtypes, {target} and {dtype}")
            dtype = target
        own = self.dtype
        dtype = own if dtype is None else dtypes.as_dtype(dtype)
        if device is not None and (device := gpu.canonical(device)) != self.device:
            if dtype.bits > own.bits:  # the narrower of the two travels
                return placement.moved(self, device).to(dtype)
            return placement.moved(self.to(dtype), device)
        if dtype is own:
            return self.clone() if copy else self
        return self._cast(dtype)

    def cpu(self) -> Tensor:
        """Return `to("cpu")`."""
        return self.to("cpu")

    def cuda(self) -> Tensor:
        """Return `to("cuda")`."""
        return self.to("cuda")

    def type_as(self, other: Tensor) -> Tensor:
        """Convert to the dtype and device of another tensor."""
        return self.to(as_tensor(other))

    def new_tensor(
        self, data: Any, *, dtype: Any = None, names: Sequence[str | None] | None = None
    ) -> Tensor:
        """Return a copy of `data`, on this tensor's device and by default of its dtype."""
        dtype = self.dtype if dtype is None else dtype
        return tensor(data, dtype=dtype, names=names, device=self.device)

    def copy_(self, source: Any) -> Tensor:
        """Write `source`, broadcast and converted, into this tensor, and return this tensor."""
        self._copy((self, source), {})
        return self

    def fill_(self, value: Any) -> Tensor:
        """Write one number, or a 0-d tensor, to every element, and return this tensor."""
        if getattr(value, "ndim", 0):
            raise ShapeError("fill_: value must be a number or a 0-d tensor")
        return self.copy_(value)

    def zero_(self) -> Tensor:
        """Write zero to every element, and return this tensor."""
        return self.copy_(0)

    def __len__(self) -> int:
        if not self.ndim:
            raise DTypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, element: Any) -> bool:
        return bool(self.eq(element).any())

    def _data(self, purpose: str) -> Array:
        """The elements on the host. A GPU's come as a copy, which refuses writes."""
        memory = self._memory(purpose)
        if type(memory) is np.ndarray:
            return memory
        array = placement.downloaded(Tensor._wrap(memory, self.names))
        array.flags.writeable = False
        return array

    def _memory(self, purpose: str) -> Any:
        recording = active_trace.get()
        if self._alias is not None and self._alias.trace is not recording:
            raise escaped(self._alias)
        if recording is not None and (self._alias is not None or not recording.lends_data(self)):
            return recording.data(recording.alias_of(self), purpose)
        return self._array

    def _scalar(self, purpose: str) -> Any:
        array = self._data(purpose)
        if array.size != 1:
            raise ShapeError(f"{purpose} needs one element, and this tensor has {array.size}")
        return array.item()

    def item(self) -> Any:
        """Return the only element as a Python number."""
        return self._scalar("item()")

    def tolist(self) -> Any:
        """Return the elements as nested lists of Python numbers."""
        return self._data("tolist()").tolist()

    def numpy(self) -> Array:
        """Return an array on the same memory, or for a tensor on a GPU a read-only copy."""
        return self._data("conversion to NumPy").view()

    def __bool__(self) -> bool:
        return bool(self._scalar("`if`, `while` or bool()"))

    def __int__(self) -> int:
        return int(self._scalar("int()"))

    def __float__(self) -> float:
        return float(self._scalar("float()"))

    def __index__(self) -> int:
        if not self.dtype.is_integer:
            raise DTypeError(f"a {self.dtype} tensor is not an index")
        return int(self._scalar("use as an index"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False and self.device != "cpu":
            raise ArgumentError(f"a tensor on {self.device} can reach NumPy only as a copy")
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        asked, is_on_cuda = options.get("dl_device"), self.device.startswith("cuda")
        if is_on_cuda and asked in (None, self.__dlpack_device__()):
            from lanewise.tensor.interop.dlpack_cuda import to_capsule

            lent = self.clone() if dlpack.needs_copy(self._memory("DLPack export"), copy) else self
            if type(array := lent._memory("DLPack export")) is DeviceArray:
                capsule = to_capsule(array, options.get("stream"), options.get("max_version"))
                return capsule if lent is self else dlpack.as_copy(capsule)
        if self.device != "cpu" and (copy is False or asked != dlpack.CPU):
            raise BufferError(f"a tensor on {self.device} cannot be shared; call `.cpu()` first")
        return dlpack.to_capsule(self._data("DLPack export"), copy, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_code(self.device)

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._data("pickling or copying"), self.names
        return _restore, state if self.device == "cpu" else (*state, self.device)

    def __copy__(self) -> Tensor:
        return Tensor._wrap(self._memory("copying"), self.names)

    def __format__(self, spec: str) -> str:
        is_number = spec or (self._alias is None and not self.ndim)
        return format(self._scalar("a format"), spec) if is_number else repr(self)

    def __repr__(self) -> str:
        if self._alias is not None:
            summary = names.describe(self.dtype, self._alias.type.shape, self.names)
            return f"Tensor(traced {summary})"
        array = self._array
        array = array if type(array) is np.ndarray else cast(DeviceArray, array).download()
        shown = array.astype(np.float32) if self.dtype is dtypes.bfloat16 else array
        elements = np.array2string(shown, separator=", ", prefix="Tensor(")
        where = "" if self.device == "cpu" else f", on {self.device}"
        return f"Tensor({elements}, {names.describe(self.dtype, self.shape, self.names)}{where})"

    __hash__ = object.__hash__


def _restore(array: Array, labels: Names, device: str | None = None) -> Tensor:
    return asarray(array, names=labels, device=device)


def _load_operators() -> None:
    namespace.load("lanewise.tensor.api.surface")


def _deferred(name: str) -> Callable[..., Any]:
    def method(self: Tensor, *args: Any) -> Any:
        _load_operators()
        return getattr(self, name)(*args)

    return method


def _deferred_attribute(self: Tensor, name: str) -> Any:
    if not name.startswith("__"):  # NumPy asks for protocols that a tensor does not have
        _load_operators()
    return object.__getattribute__(self, name)


# Python looks for these on the class alone.
DEFERRED = [
    *(f"__{side}{name}__" for name in syntax.ARITHMETIC_SYNTAX for side in ("", "r", "i")),
    *(f"__{name}__" for name in (*syntax.COMPARISON_SYNTAX, *syntax.UNARY_SYNTAX)),
    *("__matmul__", "__rmatmul__", "__getitem__", "__setitem__", "__dir__"),
]
for _name in DEFERRED:
    setattr(Tensor, _name, _deferred(_name))
setattr(Tensor, "__getattr__", _deferred_attribute)  # noqa: B010  (unseen by type checkers)


def asarray(
    data: Any,
    *,
    dtype: Any = None,
    names: Sequence[str | None] | None = None,
    device: str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """Return `data` as a tensor, on the same memory if that is possible.

    `data` may be a tensor, a NumPy array, anything with DLPack or `__array__`, nested lists or a
    number. An array keeps its dtype; Python floats become float32. A big-endian array, or one whose
    strides are not whole elements, is copied, and the copy is read-only. `copy=True` always gives
    fresh, writable memory, and `copy=False` raises rather than copy. Without `names`, an xarray
    `DataArray` gives its dims as the names. Coordinates and indexes are dropped, and an array with
    a mask or a unit is refused.
    """
    from_memory = not isinstance(data, (list, tuple, range, int, float, np.generic))
    dtype = None if dtype is None else dtypes.as_dtype(dtype)
    if isinstance(data, Tensor):
        tensor, is_shared = data, True
    else:
        if from_memory:
            given = convert.shared_array(data, may_copy=copy is not False)
        else:
            given = convert.literal_array(data, dtype)
        array = readable(given)
        is_shared = from_memory and array is given
        own = convert.names_of(data if names is None else None, array.ndim)
        recording = active_trace.get()
        if recording is None:
            tensor = Tensor._wrap(array, own)
        else:
            tensor = traced(Tensor, recording.constant(given, own))
            tensor._alias.storage.device = given.device if from_memory else None
            copy = copy if from_memory or copy is False else True
    is_shared &= device is None or gpu.canonical(device) == tensor.device
    if copy is False and (not is_shared or dtype not in (None, tensor.dtype)):
        raise ArgumentError("asarray: this data cannot be used without a copy")
    if dtype is not None or device is not None or copy:
        tensor = tensor.to(dtype=dtype, device=device, copy=bool(copy))
    return tensor if names is None else renamed(tensor, names)


def tensor(
    data: Any,
    *,
    dtype: Any = None,
    names: Sequence[str | None] | None = None,
    device: str | None = None,
) -> Tensor:
    """Return a copy of `data`, which may be anything that `asarray` takes."""
    return asarray(data, dtype=dtype, names=names, device=device, copy=True)


def as_tensor(data: Any) -> Tensor:
    return data if isinstance(data, Tensor) else as_tensors(data)[0]


def as_tensors(*operands: Any) -> list[Tensor]:
    """For operands that get paired. Unlike `asarray`, this refuses what an operator would."""
    meaning.admit([x for x in operands if is_foreign_array(x)], broadcasts=True)
    return [x if isinstance(x, Tensor) else asarray(x) for x in operands]


def renamed(tensor: Tensor, labels: Sequence[str | None] | None) -> Tensor:
    """A view of all of a tensor, with other names."""
    checked, recording = names.checked(labels, tensor.ndim), active_trace.get()
    if recording is None:
        return Tensor._wrap(tensor._memory("naming"), checked)
    return traced(Tensor, recording.alias_of(tensor).renamed(checked))


def rename_in_place(tensor: Tensor, labels: Sequence[str | None] | None) -> None:
    view = renamed(tensor, labels)
    if active_trace.get() is None:
        tensor._signature = view._signature
    else:
        rebind(tensor, view._alias)
