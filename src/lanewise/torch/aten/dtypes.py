"""Which of PyTorch's tensors kernels can work on."""

from __future__ import annotations

from typing import Any

import torch

from lanewise.ir import dtypes

FROM_TORCH = {getattr(torch, dtype.name): dtype for dtype in dtypes.ALL}
TO_TORCH = {dtype: theirs for theirs, dtype in FROM_TORCH.items()}
_PAIRS = (torch.complex64, torch.complex128)


def obstacle(item: Any, *, gpus: bool = True, pairs: bool = False) -> str | None:
    """What keeps kernels from an operator's arguments or results, such as "complex64".

    With `pairs`, a complex number is taken as two floats.
    """
    if isinstance(item, tuple | list):
        return next(filter(None, (obstacle(part, gpus=gpus, pairs=pairs) for part in item)), None)
    if isinstance(item, torch.Tensor):
        if item.is_nested or item.is_neg():
            return "nested" if item.is_nested else "lazily negated"
        return obstacle((item.dtype, item.layout, item.device), gpus=gpus, pairs=pairs)
    if isinstance(item, torch.device):
        kind = "rocm" if item.type == "cuda" and torch.version.hip else str(item.type)
        return None if kind == "cpu" or (kind == "cuda" and gpus) else kind
    if isinstance(item, torch.dtype | torch.layout):
        is_fine = item in FROM_TORCH or item is torch.strided or (pairs and item in _PAIRS)
        return None if is_fine else str(item).removeprefix("torch.")
    return "complex" if isinstance(item, complex) and not pairs else None


def is_complex(item: Any) -> bool:
    """Whether an argument or a result is, or holds something that is."""
    if isinstance(item, tuple | list):
        return any(map(is_complex, item))
    return item.is_complex() if isinstance(item, torch.Tensor) else isinstance(item, complex)


def dtype_of_parts(dtype: torch.dtype) -> dtypes.DType:
    return FROM_TORCH[dtype.to_real()]
