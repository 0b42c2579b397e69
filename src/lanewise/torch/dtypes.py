"""Which of PyTorch's tensors kernels can work on."""

from __future__ import annotations

from typing import Any

import torch

from lanewise.ir import dtypes

FROM_TORCH = {getattr(torch, dtype.name): dtype for dtype in dtypes.ALL}
TO_TORCH = {dtype: theirs for theirs, dtype in FROM_TORCH.items()}


def obstacle(item: Any) -> str | None:
    """What keeps kernels from an operator's arguments or results, such as "complex64"."""
    if isinstance(item, tuple | list):
        return next(filter(None, map(obstacle, item)), None)
    if isinstance(item, torch.Tensor):
        if item.is_nested or item.is_neg():
            return "nested" if item.is_nested else "lazily negated"
        return obstacle((item.dtype, item.layout, item.device))
    if isinstance(item, torch.device):
        return None if item.type == "cpu" else str(item.type)
    if isinstance(item, torch.dtype | torch.layout):
        is_fine = item in FROM_TORCH or item is torch.strided
        return None if is_fine else str(item).removeprefix("torch.")
    return "complex" if isinstance(item, complex) else None
