"""Where a program keeps its own copy of its file.

Mapping the user's file would let a later write change the program, and a truncation crash it.
Reading it into memory would keep each weight beside its packed form. So the copy is a temporary
file with no name: only the pages that kernels read are resident, and the rest can still be had.
"""

from __future__ import annotations

import io
import mmap
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np

from lanewise.runtime import buffers
from lanewise.runtime.buffers import Array

_WORTH_A_FILE = 1 << 20  # bytes; a mapping holds a file descriptor


def growing_copy(chunks: Iterable[Any], size: int) -> Iterator[Array]:
    """Ever more of the chunks' bytes, where nobody can change them. The last item has them all."""
    remaining = iter(chunks)
    if size >= _WORTH_A_FILE and (temporary := _mapped_file(size)):
        file, contents = temporary
        with file:
            for chunk in remaining:
                start = file.tell()
                try:
                    _write(file, memoryview(chunk))
                except OSError as error:  # the temporary folder is full
                    _warn(error)
                    remaining = chain([contents[:start].data, chunk], remaining)
                    break
                yield contents[: file.tell()]
            else:
                return
    in_memory = io.BytesIO()
    in_memory.writelines(remaining)
    yield np.frombuffer(in_memory.getbuffer().toreadonly(), np.uint8)


def _mapped_file(size: int) -> tuple[io.FileIO, Array] | None:
    try:
        with ExitStack() as unless_mapped:
            file = unless_mapped.enter_context(tempfile.TemporaryFile(buffering=0))
            file.truncate(size)
            mapping = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
            unless_mapped.pop_all()
    except OSError as error:  # a container with a read-only file system has no temporary folder
        _warn(error)
        return None
    return file, np.frombuffer(mapping, np.uint8)


def _write(file: io.FileIO, data: memoryview) -> None:
    """Unbuffered, so that the mapping shows it at once and closing the file cannot fail."""
    while data:
        data = data[file.write(data) :]


def _warn(error: OSError) -> None:
    import logging  # which takes a noticeable part of a process's start

    log = logging.getLogger("lanewise.programs")
    log.warning("weights stay in memory beside their packed copies: %s", error)


def release(array: Array, *, alone: bool = False) -> None:
    """Give back the pages of the copy that holds this array, or with `alone` only its own.

    Reading one brings it in again.
    """
    whole = buffers.owner_of(array)
    mapping = getattr(whole.base, "obj", None)
    if isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        part = array if alone else whole
        offset = buffers.address_of(part) - buffers.address_of(whole)
        lead = offset % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_DONTNEED, offset - lead, lead + part.nbytes)


def large_tables(nodes: list[Any], weights: Mapping[str, Array]) -> list[Array]:
    """The weights in which a saved graph looks up rows."""
    inputs = (node["arguments"]["input"] for node in nodes if node["operator"] == "index_select")
    tables = (weights[name] for name in {x["weight"] for x in inputs if "weight" in x})
    return [table for table in tables if table.nbytes >= _WORTH_A_FILE]
