"""Which device a result is on, and moving tensors between devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from lanewise.errors import DeviceError
from lanewise.ir import layout
from lanewise.runtime import gpu
from lanewise.runtime.buffers import Array, allocator
from lanewise.tracing.tensor_base import TensorBase, active_trace, escaped, traced

if TYPE_CHECKING:
    from lanewise.tensor.names.alignment import NamedCall
    from lanewise.tracing.aliases import Alias

T = TypeVar("T", bound=TensorBase)

_DEVICE_WORDS = ("cpu", "gpu", "mps", "xpu", "meta", *gpu.KINDS)
_WORTH_PACKING = 1 << 20  # bytes of gaps; fewer take less time to copy than a kernel to run


def is_device(target: Any) -> bool:
    """Whether an argument of `to` means a device rather than a dtype. It may be misspelt."""
    name = getattr(target, "type", target)  # of a torch.device
    return isinstance(name, str) and (":" in name or name.lower() in _DEVICE_WORDS)


def of_result(call: NamedCall, asked: Any) -> str | None:
    """The device that was asked for, or else that of the operands."""
    device = shared_by(call.aliases)
    return device if asked is None else gpu.canonical(asked)


def shared_by(operands: Sequence[tuple[str, Alias]]) -> str | None:
    """The one device of some tensors, which come with the names that an error gives them."""
    placed = {x.device: key for key, x in operands if x.device and not _is_numbers(key, x)}
    if len(placed) > 1:
        listed = " and ".join(f"{key} is on {device}" for device, key in placed.items())
        raise DeviceError(f"{listed}; move them to one device with `.to(device)`")
    return next(iter(placed), "cpu" if any(x.device for _, x in operands) else None)


def _is_numbers(key: str, alias: Alias) -> bool:
    """As in PyTorch, a 0-d tensor on the CPU counts as a number. So do a quantile's points."""
    return alias.device == "cpu" and (not alias.type.ndim or key == "q")


def admit_write(destination: Alias, result: Alias) -> None:
    """Only `copy_`, whose result has no device, writes from one device to another."""
    if destination.device is None:
        destination.storage.device = result.device
    elif result.device not in (None, destination.device):
        raise DeviceError(
            f"the result is on {result.device}, and the destination on {destination.device}; "
            "move one of them with `.to(device)`"
        )


def moved(tensor: T, device: str) -> T:
    """A dense copy on another device, with the dims in the same order in memory."""
    if (recording := active_trace.get()) is not None:
        return traced(type(tensor), recording.alias_of(tensor).copied_to(device))
    if tensor._alias is not None:
        raise escaped(tensor._alias)
    array = tensor._array if tensor._signature[4] == "cpu" else downloaded(tensor)
    if device == "cpu":
        return tensor._wrap(array, tensor._signature[3])
    target = gpu.get(device)
    target.require(array.dtype)
    target.pool.check(array.nbytes)  # before a broadcast is spelled out on the host
    return tensor._wrap(target.upload(_dense(array)), tensor._signature[3])


def downloaded(tensor: Any) -> Array:
    """A dense copy on the host of a GPU's tensor."""
    array = tensor._array
    has_gaps = array.span[1] > 2 * array.size * array.itemsize + _WORTH_PACKING
    if has_gaps and active_trace.get() is None:
        array = tensor.clone()._array
    return _dense(array.download())


def _dense(array: Array) -> Array:
    """The array, or a copy of it, laid out as a clone is."""
    strides = tuple(stride // array.itemsize for stride in array.strides)
    if array.size and layout.is_dense(array.shape, strides):
        return array
    dense = tuple(map(int, layout.dense_like(array.shape, strides)))
    copy = allocator(array.shape, dense, array.dtype)()
    copy[...] = array
    return copy
