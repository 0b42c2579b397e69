"""Notices inputs that share memory otherwise than when their graph was traced.

Tracing turns writes into values, by what overlapped at the time. PyTorch does not check that again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from lanewise.torch import fallbacks, private, watched

_Overlap = tuple[int, int, tuple[int, int] | None]


def _span(x: torch.Tensor) -> tuple[int, int]:
    """The addresses that a tensor lies within."""
    start = x.data_ptr()
    if x.is_contiguous():
        return start, start + x.nbytes
    reach = sum((n - 1) * step for n, step in zip(x.shape, x.stride())) + 1
    return start, start + reach * x.element_size()


def _overlaps(args: Sequence[Any], tensors: list[int], written: set[int]) -> set[_Overlap]:
    """The pairs of inputs, one of them written, that may overlap; with where both start.

    That is None for two storages on the same memory, as `from_numpy` makes.
    """
    found: set[_Overlap] = set()
    unfinished: list[tuple[int, int]] = []
    for start, end, k in sorted([(*_span(args[k]), k) for k in tensors]):
        if start < end:
            unfinished = [(stop, j) for stop, j in unfinished if stop > start]
            for _, j in unfinished:
                if j in written or k in written:
                    a, b = args[j], args[k]
                    is_seen = a.untyped_storage() is b.untyped_storage()
                    found.add((j, k, (a.storage_offset(), b.storage_offset()) if is_seen else None))
            unfinished.append((end, k))
    return found


def guarded(
    compiled: Callable[..., Any],
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    written: set[int],
    *,
    strict: bool,
) -> Callable[..., Any]:
    """`compiled`, or where that would be wrong the `module` that it was made from."""
    tensors = [k for k, x in enumerate(example_inputs) if private.has_memory(x)]
    traced = {pair for pair in _overlaps(example_inputs, tensors, written) if pair[2]}

    def call(*args: Any) -> Any:
        if _overlaps(args, tensors, written) == traced:
            return compiled(*args)
        fallbacks.announce(
            ["a graph whose inputs overlap in a way that was not traced"], strict=strict
        )
        fallbacks.count(sum(node.op.startswith("call") for node in module.graph.nodes))
        return watched.handed_over("a graph whose inputs overlap", "", lambda: module(*args))

    return call
