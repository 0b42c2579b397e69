"""Notices inputs that share memory otherwise than when their graph was traced.

Tracing turns writes into values, by what overlapped at the time. PyTorch does not check that again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from lanewise.torch import fallbacks, private, watched


def _span(x: torch.Tensor) -> tuple[int, int]:
    """The bytes of its storage that a tensor lies within."""
    start, size = x.storage_offset(), x.element_size()
    reach = sum((n - 1) * step for n, step in zip(x.shape, x.stride())) + 1 if x.numel() else 0
    return start * size, (start + reach) * size


def _overlaps(args: Sequence[Any], written: list[int]) -> list[tuple[int, ...]]:
    """Each written input that may overlap another, with that one and where both start."""
    storages = [private.storage_of(arg) for arg in args]
    found: list[tuple[int, ...]] = []
    for k in written:
        if storages[k] is not None and storages.count(storages[k]) > 1:
            start, end = _span(args[k])
            spans = {
                j: _span(args[j]) for j, s in enumerate(storages) if s == storages[k] and j != k
            }
            found += [(k, j, start, a) for j, (a, b) in spans.items() if a < end and start < b]
    return found


def guarded(
    compiled: Callable[..., Any],
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    written: list[int],
    *,
    strict: bool,
) -> Callable[..., Any]:
    """`compiled`, or where that would be wrong the `module` that it was made from."""
    traced = _overlaps(example_inputs, written)

    def call(*args: Any) -> Any:
        if _overlaps(args, written) == traced:
            return compiled(*args)
        fallbacks.announce(["a graph whose inputs overlap in a new way"], strict=strict)
        fallbacks.count(sum(node.op.startswith("call") for node in module.graph.nodes))
        return watched.handed_over("a graph whose inputs overlap", "", lambda: module(*args))

    return call
