"""The tensors and arrays that a traced function used besides its arguments."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from lanewise.runtime.buffers import Array, readable
from lanewise.tracing.tensor_base import Signature, TensorBase


class Captures:
    """Every call reads them where they lie, once it has checked what the trace assumed of them."""

    def __init__(self) -> None:
        self._arrays: list[Array] = []
        self._needs_copies = False
        self._tensors: list[TensorBase] = []
        self._signatures: list[Signature] = []
        self._checksums: list[tuple[Array, int]] = []
        self._read: list[tuple[Array, bytes]] = []

    def __len__(self) -> int:
        return len(self._arrays)

    def add_tensor(self, tensor: TensorBase) -> None:
        self._arrays.append(tensor._array)
        self._tensors.append(tensor)
        self._signatures.append(tensor._signature)

    def add_array(self, array: Array) -> Array:
        """Returns the array as kernels will see it."""
        self._arrays.append(array)
        if not isinstance(array, np.ndarray):  # a saved program's weight on a GPU
            return array
        seen = readable(array)
        self._needs_copies |= seen is not array
        if array.flags.writeable:
            self._checksums.append((array, _checksum(array)))
        return seen

    def note_read(self, array: Array) -> None:
        """Python has seen these elements, so the trace is good only while they stay the same."""
        if not any(array is earlier for earlier, _ in self._read):
            self._read.append((array, array.tobytes()))

    def survived_tracing(self) -> bool:
        """Whether the arrays still hold what they did when the function used them."""
        return self.are_current() and all(_checksum(a) == sum_ for a, sum_ in self._checksums)

    def are_current(self) -> bool:
        return [tensor._signature for tensor in self._tensors] == self._signatures and all(
            array.tobytes() == seen for array, seen in self._read
        )

    def arrays(self) -> list[Any]:
        if not self._needs_copies:
            return self._arrays
        return [readable(x) if isinstance(x, np.ndarray) else x for x in self._arrays]


def _checksum(array: Array) -> int:
    if array.device != "cpu":
        return zlib.crc32(array.tobytes())
    return zlib.crc32(array.ravel("K").view(np.uint8).data)
