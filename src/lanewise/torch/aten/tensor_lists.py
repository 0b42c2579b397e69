"""The `_foreach_` operators, which optimisers and gradient clipping call, a tensor at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from lanewise.torch import private

_SAME_NAME = """
    abs acos add asin atan ceil clamp_max clamp_min clone cos cosh div erf erfc exp expm1 floor
    frac lerp lgamma log log10 log1p log2 max mul neg pow reciprocal round rsqrt sigmoid sign sin
    sinh sqrt sub tan tanh trunc
"""
_ON_ONE: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "maximum": torch.clamp_min,  # which takes a number too
    "minimum": torch.clamp_max,
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "copy": torch.ops.aten.copy.default,
    "zero": torch.zeros_like,
}


def _for_each(function: Callable[..., Any]) -> Callable[..., Any]:
    def rewrite(*args: Any, **kwargs: Any) -> list[Any]:
        count = next(len(arg) for arg in args if isinstance(arg, list | tuple))
        columns = (arg if isinstance(arg, list | tuple) else [arg] * count for arg in args)
        return [function(*row, **kwargs) for row in zip(*columns, strict=True)]

    return rewrite


def rewrites() -> dict[private.Overload, Callable[..., Any]]:
    """All but the forms that are given their numbers in one tensor."""
    return {
        op: _for_each(function)
        for name, function in _ON_ONE.items()
        for op in private.aten_overloads(f"_foreach_{name}")
        if not (private.mutates(op) or (name.startswith("addc") and str(op).endswith(".Tensor")))
    }
