"""Where a program keeps its own copy of its file.

Mapping the user's file would let a later write change the program, and a truncation crash it.
Reading it into memory would keep each weight beside its packed form. So the copy is a temporary
file with no name: only the pages that kernels read are resident, and the rest can still be had.
"""

from __future__ import annotations

import logging
import mmap
import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np

from lanewise.runtime import buffers
from lanewise.runtime.buffers import Array

_WORTH_A_FILE = 1 << 20  # bytes; a mapping holds a file descriptor
_log = logging.getLogger("lanewise.programs")


def private_copy(chunks: Iterable[Any], expected_size: int) -> Array:
    """The bytes of all chunks, where nobody can change them."""
    if expected_size < _WORTH_A_FILE or not _has_temporary_folder():
        return np.frombuffer(b"".join(chunks), np.uint8)
    with tempfile.TemporaryFile() as file:
        file.writelines(chunks)
        file.flush()
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def _has_temporary_folder() -> bool:
    try:
        tempfile.gettempdir()
    except FileNotFoundError as error:  # a container with a read-only file system
        _log.warning("weights stay in memory beside their packed copies: %s", error)
        return False
    return True


def release(array: Array) -> None:
    """Give back the pages of the copy that holds this array. Reading one brings it in again."""
    mapping = getattr(buffers.owner_of(array).base, "obj", None)
    if isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)
