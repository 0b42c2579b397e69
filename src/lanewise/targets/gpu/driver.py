"""What the runtime asks of a GPU's driver."""

from __future__ import annotations

from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np

from lanewise.ir.kernel import Machine
from lanewise.targets.gpu.dialects import Dialect

Bytes: TypeAlias = np.ndarray[Any, np.dtype[np.uint8]]  # contiguous

GROUP_SIZE = 256  # several fit on a compute unit of any GPU, whatever their registers
SHARED_BYTES = 48 << 10  # drivers for CPUs offer megabytes, and should run what GPUs run


def machine(
    name: str, group_size: int, shared_bytes: int, argument_bytes: int, lacks: frozenset[str]
) -> Machine:
    """A machine of one lane, whose groups are a power of two in size."""
    return Machine(
        name, 1, 1, None, None, None, has_mask_registers=False, has_float16=True,
        permute_bytes=None, group_size=1 << min(group_size, GROUP_SIZE).bit_length() - 1,
        shared_bytes=min(shared_bytes, SHARED_BYTES), argument_bytes=argument_bytes, lacks=lacks,
    )  # fmt: skip


class Driver(ABC):
    """One device, and one queue that runs all of its work in order.

    Calls come from one thread at a time, inside `current()`. They raise `DeviceError`, or
    `OutOfMemoryError` if they may succeed once memory is freed. Offsets and sizes are in bytes.
    """

    dialect: Dialect
    machine: Machine
    hardware: str  # for people
    version: str  # of all that decides what a source compiles to
    memory_bytes: int
    largest_allocation: int
    keeps_subnormals: bool = True

    @abstractmethod
    def current(self) -> AbstractContextManager[Any]:
        """Make this the thread's device for a while."""

    @abstractmethod
    def allocate(self, size: int) -> tuple[Any, int]:
        """A handle on new memory, and an address that no other memory of the process has."""

    @abstractmethod
    def free(self, handle: Any) -> None:
        """No queued work may be using it."""

    @abstractmethod
    def upload(self, handle: Any, offset: int, source: Bytes) -> None:
        """`source` may change once this returns."""

    @abstractmethod
    def download(self, handle: Any, offset: int, target: Bytes) -> None:
        """Waits for all earlier work."""

    @abstractmethod
    def copy(self, target: Any, source: Any, source_offset: int, size: int) -> None:
        """To the start of `target`."""

    @abstractmethod
    def clear_word(self, handle: Any) -> None:
        """Zero the first four bytes."""

    @abstractmethod
    def compile(self, source: str, name: str) -> tuple[Any, bytes]:
        """A kernel, and a binary that `load` makes it from again."""

    @abstractmethod
    def load(self, binary: bytes, name: str) -> Any: ...

    @abstractmethod
    def launch(
        self,
        kernel: Any,
        groups: int,
        group_size: int,
        blocks: Sequence[Any],
        words: array[int] | None,
    ) -> None:
        """Queue a kernel. `printer` says what its arguments mean."""

    @abstractmethod
    def finish(self) -> None:
        """Wait for all queued work."""

    def order(self, first: int, then: int) -> None:
        """Make what stream `then` is given from now on wait for all that `first` has been given."""
        raise NotImplementedError("only CUDA shares streams with other libraries")
