"""Hashes a file on a thread of its own, while it is being copied and its graph is checked.

SHA-256 cannot be split among threads, and takes longer than all else that `load` does.
"""

from __future__ import annotations

import hashlib
import queue
import threading

import numpy as np

from lanewise.programs import memory
from lanewise.runtime.buffers import Array

# Bytes at a time. They are resident meanwhile, and after each piece the thread may have to wait
# 5 ms for the GIL.
_PIECE = 32 << 20


class Checksum:
    """The SHA-256 of a growing copy, with `head` in place of the copy's first bytes."""

    def __init__(self, head: bytes) -> None:
        self._digest, self._done = hashlib.sha256(head), len(head)
        self._copy: Array = np.empty(0, np.uint8)
        self._has_grown: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def extend(self, copy: Array) -> None:
        self._copy = copy
        self._has_grown.put(True)

    def close(self) -> None:
        """The copy grows no more."""
        self._has_grown.put(False)

    def result(self) -> str:
        self._thread.join()
        return self._digest.hexdigest()

    def _follow(self) -> None:
        while self._has_grown.get():
            while len(piece := self._copy[self._done : self._done + _PIECE]):
                self._digest.update(piece.data)
                self._done += len(piece)
                memory.release(piece)
