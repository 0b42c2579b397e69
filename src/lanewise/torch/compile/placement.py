"""Which device an operator of an ATen graph runs on, and what is left to a GPU's libraries."""

from __future__ import annotations

from typing import Any

import torch
from torch import fx

from lanewise.torch import private
from lanewise.torch.aten.interpret import example

CPU = torch.device("cpu")

# cuBLAS, cuDNN and PyTorch's attention use tensor cores, which Lanewise's kernels do not, and
# cuFFT keeps a transform in shared memory.
_IN_LIBRARIES = (
    "aten.mm.", "aten.bmm.", "aten.mv.", "aten.dot.", "aten.vdot.", "aten.addmm.",
    "aten._addmm_activation.", "aten._int_mm.", "aten._scaled_mm.", "aten.convolution.",
    "aten.convolution_backward.", "aten._scaled_dot_product_", "aten._fft_", "aten._grouped_mm.",
)  # fmt: skip


def _tensors(item: Any) -> list[torch.Tensor]:
    if isinstance(item, tuple | list):
        return [tensor for part in item for tensor in _tensors(part)]
    return [item] if isinstance(item, torch.Tensor) else []


def device_of(node: fx.Node) -> torch.device | None:
    """None if it spans several. A GPU's operator may read 0-d tensors on the CPU, as numbers."""
    results, operands = _tensors(example(node)), _tensors(example(node.all_input_nodes))
    device = next((x.device for x in (*results, *operands)), CPU)
    placed = [*results, *(x for x in operands if x.ndim or x.device != CPU)]
    return device if all(x.device == device for x in placed) else None


def is_left_to_libraries(node: fx.Node) -> bool:
    is_listed = private.name_of(node.target).startswith(_IN_LIBRARIES)
    return is_listed and (device_of(node) or CPU).type == "cuda"
