"""Runs programs on PyTorch's CUDA tensors, in the order of its current stream."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from lanewise.errors import UnsupportedError
from lanewise.runtime import gpu
from lanewise.runtime.device_array import DeviceArray, array_at
from lanewise.runtime.gpu.devices import Device
from lanewise.runtime.gpu.pool import Allocation
from lanewise.torch.aten.dtypes import FROM_TORCH

_DEFAULT_STREAM = 0  # PyTorch's, which is the one that all of our work goes to


def _array(x: torch.Tensor, device: Device) -> Any:
    """A 0-d operand may be on the host, and the plan then copies it."""
    dtype, address = FROM_TORCH[x.dtype].dtype, x.data_ptr()
    if x.numel() and not address:
        raise UnsupportedError("a tensor has no memory")
    layout = tuple(x.shape), tuple(step * dtype.itemsize for step in x.stride())
    if x.is_cuda:
        return DeviceArray(Allocation(device, address, address), 0, dtype, *layout)
    return array_at(address, *layout, dtype).view(dtype)


def current_stream(where: torch.device) -> int:
    stream: int = torch.cuda.current_stream(where).cuda_stream
    if stream != _DEFAULT_STREAM and torch.cuda.is_current_stream_capturing():
        raise UnsupportedError("a CUDA graph is being captured")  # it cannot wait for our stream
    return stream


def run(
    plan: Any, tensors: Sequence[Any], types: Sequence[Any], where: torch.device, stream: int
) -> list[Any]:
    """The results, which PyTorch allocates, given the shape, strides and dtype of each.

    Another stream waits for the work, so PyTorch may free and reuse memory as if it had run there.
    """
    device = gpu.get(gpu.canonical(where))
    results = [
        torch.empty_strided(shape, strides, dtype=dtype, device=where)
        for shape, strides, dtype in types
    ]
    arrays = [_array(x, device) for x in (*tensors, *results)]
    with device.using() as driver:
        driver.order(stream, _DEFAULT_STREAM)
        try:
            plan.launch(arrays)
        finally:
            driver.order(_DEFAULT_STREAM, stream)
    return results
