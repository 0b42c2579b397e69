"""Gives a large result the memory of an earlier one that is no longer in use.

The C library hands such memory back to the system, which clears each page before its next use.
That takes longer than most kernels do. Every array on a block refers to it, so a block's count of
references tells whether it is free.
"""

from __future__ import annotations

import sys
import weakref
from typing import Any, TypeAlias

import numpy as np

Block: TypeAlias = np.ndarray[Any, Any]

MAX_BYTES = 1 << 28  # of the blocks that are remembered, in use or not
_MAX_BLOCKS = 16

_blocks: dict[int, Block] = {}  # by identity, oldest first. A thread owns the one that it pops.


def _references(blocks: dict[int, Any], key: int) -> int:
    return sys.getrefcount(blocks.get(key))


_UNUSED = _references({0: object()}, 0)


class Recycler:
    """Serves one result of one plan. Its first block is not kept, since most calls never repeat."""

    _repeats = False

    def take(self, size: int) -> Block:
        """Uninitialised bytes. If none are free, what is free goes first, so no peak is higher."""
        free = [key for key in [*_blocks] if _references(_blocks, key) == _UNUSED]
        block = _claim(free, size)
        if block is None:
            for key in free:
                _blocks.pop(key, None)
            block = np.empty(size, np.uint8)
        if self._repeats and size <= MAX_BYTES:
            _remember(block)
        self._repeats = True
        return block


def _claim(keys: list[int], size: int) -> Block | None:
    """The latest is the likeliest to be in a cache."""
    for key in reversed(keys):
        if getattr(_blocks.get(key), "size", None) == size:
            own = {key: _blocks.pop(key, None)}  # another thread may have been quicker
            if _references(own, key) == _UNUSED and not weakref.getweakrefcount(own[key]):
                return own[key]
    return None


def _remember(block: Block) -> None:
    _blocks[id(block)], total = block, 0
    for age, (key, each) in enumerate(reversed(_blocks.copy().items())):
        total += each.size
        if total > MAX_BYTES or age >= _MAX_BLOCKS:
            _blocks.pop(key, None)


def release() -> None:
    _blocks.clear()
