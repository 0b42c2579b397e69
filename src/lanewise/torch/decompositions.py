"""The operators that PyTorch itself rewrites into others before Lanewise sees them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from lanewise.torch import private
from lanewise.torch.conversions import conversion_of
from lanewise.torch.dtypes import obstacle

# Only those that keep eager's accuracy and its checks of indices.
_NAMES = """
    threshold_backward
"""


def _where_kernels_apply(rewrite: Callable[..., Any]) -> Callable[..., Any]:
    """An operator that PyTorch has to run anyway is better left whole."""

    def decompose(*args: Any, **kwargs: Any) -> Any:
        return NotImplemented if obstacle([args, *kwargs.values()]) else rewrite(*args, **kwargs)

    return decompose


@functools.cache
def decompositions() -> dict[private.Overload, Callable[..., Any]]:
    table = {}
    for name in _NAMES.split():
        packet = getattr(torch.ops.aten, name, None)  # not every release has them all
        for overload in packet.overloads() if packet else ():
            op = getattr(packet, overload)
            if not conversion_of(op) and (rewrite := private.decomposition_of(op)):
                table[op] = _where_kernels_apply(rewrite)
    return table
