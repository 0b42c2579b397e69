"""The file: a safetensors file whose metadata holds a version, a checksum and the graph."""

from __future__ import annotations

import json
import math
import mmap
import queue
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import numpy as np

from lanewise.errors import FormatError
from lanewise.ir import dtypes
from lanewise.programs import limits, memory, versions
from lanewise.programs.atomic import replacing
from lanewise.programs.checksum import Checksum
from lanewise.programs.fields import checked, field
from lanewise.runtime.buffers import Array
from lanewise.runtime.records import ALIGNMENT

T = TypeVar("T")

NO_ONNX = "Lanewise does not read ONNX; import the PyTorch model that it was exported from"

# Every version starts like this, after the 8 bytes of the header's length.
_START = re.compile(rb'\{"__metadata__":\{"format":"lanewise","version":"(\d{1,9})"')
_CHECKSUM = re.compile(rb',"checksum":"([0-9a-f]{64})"')
_DAMAGED = "it is truncated or altered: its contents do not match its checksum"
_BLANK = "0" * 64  # stands for the checksum while it is computed
_HEAD = 256  # bytes that hold the version and the checksum
_CHUNK = 1 << 22  # after each, the thread that copies may have to wait 5 ms for the GIL

_DTYPES = {
    "BOOL": dtypes.bool_, "I8": dtypes.int8, "I16": dtypes.int16, "I32": dtypes.int32,
    "I64": dtypes.int64, "U8": dtypes.uint8, "U16": dtypes.uint16, "U32": dtypes.uint32,
    "U64": dtypes.uint64, "F16": dtypes.float16, "BF16": dtypes.bfloat16, "F32": dtypes.float32,
    "F64": dtypes.float64,
}  # fmt: skip
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


class Archive:
    """A file's bytes, with its graph and weights."""

    def __init__(self, contents: Array, checksum: Callable[[], str]) -> None:
        self.contents, self._checksum = contents, checksum
        end = 8 + _header_length(contents[:8].tobytes())
        if end > len(contents):
            raise FormatError("its header is longer than the file")
        header = _parsed(contents[8:end].tobytes(), "the header")
        self.graph = _parsed(field(header.pop("__metadata__", None), "graph", str), "the graph")
        versions.check(self.graph, _start(contents[:_HEAD].tobytes())[0])
        self.weights = _weights(header, contents[end:])

    @property
    def checksum(self) -> str:
        """Waits until the bytes are known to match it, so it is safe as the key of a cache."""
        return self._checksum()

    def chunks(self) -> Iterator[Any]:
        """The file. A copy that `pack` made was complete before its checksum was."""
        yield _signed(self.contents[:_HEAD].tobytes(), self.checksum)
        for start in range(_HEAD, len(self.contents), _CHUNK):
            yield self.contents[start : start + _CHUNK].data
            memory.release(self.contents)

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.writelines(self.chunks())


def pack(graph: dict[str, Any], weights: Mapping[str, Array]) -> Archive:
    """The weights must be in C order."""
    version = versions.earliest_for(graph)
    metadata = {"format": "lanewise", "version": str(version), "checksum": _BLANK}
    header: dict[str, Any] = {"__metadata__": metadata | {"graph": _compact(graph)}}
    # safetensors allows no gaps, so those whose size would misalign the next one go last. Small
    # ones lie together, since reading one makes its neighbours resident too.
    sizes = {name: array.nbytes for name, array in weights.items()}
    names = sorted(sizes, key=lambda name: (-math.gcd(sizes[name], ALIGNMENT), -sizes[name]))
    size = 0
    for name in names:
        array = weights[name]
        code, span = _CODES[dtypes.FROM_NUMPY[array.dtype]], [size, size := size + array.nbytes]
        header[name] = {"dtype": code, "shape": array.shape, "data_offsets": span}
    text = _compact(header).encode()
    text += b" " * (-(8 + len(text)) % ALIGNMENT)
    head = len(text).to_bytes(8, "little") + text
    data = [weights[name].reshape(-1).view(np.uint8).data for name in names]
    contents, checksum = _copied(head, data, len(head) + size)
    return Archive(contents, checksum.result)


@contextmanager
def reading(
    file: BinaryIO, size: int, meanwhile: Callable[[], None] = lambda: None
) -> Iterator[Archive]:
    """The block runs while the checksum is computed, and a mismatch overrides its outcome.

    The checksum is of the private copy, so the file may change. `meanwhile` runs while it is made.
    """
    head = file.read(_HEAD)
    stated = _start(head)[1][1].decode()
    copied = _in_background(partial(_copied, head, _chunks_of(file), size))
    meanwhile()
    contents, checksum = copied()

    def verified() -> str:
        if checksum.result() != stated:
            raise FormatError(_DAMAGED) from None
        return stated

    try:
        yield Archive(contents, verified)
    finally:
        verified()


def _chunks_of(file: Any) -> Iterator[memoryview]:
    """Each replaces the last. The buffer is mapped, since malloc would keep freed ones resident."""
    buffer = memoryview(mmap.mmap(-1, _CHUNK))
    while count := file.readinto(buffer):
        yield buffer[:count]


def _in_background(work: Callable[[], T]) -> Callable[[], T]:
    """Start the work. `concurrent.futures` would take a noticeable part of a process's start."""
    outcome: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def run() -> None:
        try:
            outcome.put(work())
        except BaseException as error:
            outcome.put(error)

    def result() -> T:
        if isinstance(done := outcome.get(), BaseException):
            raise done
        return cast(T, done)

    threading.Thread(target=run, daemon=True).start()
    return result


def _copied(head: bytes, rest: Iterable[Any], size: int) -> tuple[Array, Checksum]:
    """A private copy of a file, and its checksum, which is still being computed."""
    checksum = Checksum(_signed(head, _BLANK))
    try:
        for contents in memory.growing_copy(chain([head], rest), size):
            checksum.extend(contents)
    finally:
        checksum.close()
    return contents, checksum


def _signed(head: bytes, checksum: str) -> bytes:
    start, end = _start(head)[1].span(1)
    return head[:start] + checksum.encode() + head[end:]


def _start(head: bytes) -> tuple[int, re.Match[bytes]]:
    """The version and the checksum that a file states."""
    start = _START.match(head, 8)
    if start is None:
        if is_onnx(head):
            raise FormatError(NO_ONNX)
        advice = "; lanewise.from_torch imports a .pt2 file" * head.startswith(b"PK")
        raise FormatError(f"it is not a saved Lanewise program, or its start is damaged{advice}")
    if (version := int(start[1])) > versions.LATEST:
        raise FormatError(
            f"it has format version {version}, and this Lanewise reads up to {versions.LATEST}; "
            "upgrade Lanewise"
        )
    _header_length(head)
    stated = _CHECKSUM.match(head, start.end())
    if stated is None or version < 1:
        raise FormatError(_DAMAGED)
    return version, stated


def is_onnx(head: bytes) -> bool:
    """A protobuf that starts with a small `ir_version`, and then another field of `ModelProto`."""
    return bool(re.match(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]", head))


def _header_length(head: bytes) -> int:
    length = int.from_bytes(head[:8], "little")
    if length > limits.HEADER_BYTES:
        raise FormatError(f"its header has {length} bytes, and the limit is {limits.HEADER_BYTES}")
    return length


def _compact(item: Any) -> str:
    return json.dumps(item, separators=(",", ":"), allow_nan=False)


def _parsed(text: str | bytes, what: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{what} is not valid JSON: {error}") from None
    return checked(parsed, dict, what)


def _weights(entries: dict[str, Any], data: Array) -> dict[str, Array]:
    weights, position = {}, 0
    for name, entry in entries.items():
        dtype = _DTYPES.get(field(entry, "dtype", str))
        shape = [checked(size, int, "a size") for size in field(entry, "shape", list)]
        limits.check_shape(shape)
        if dtype is None:
            raise FormatError(f"the weight {name!r} has an unknown dtype")
        end = position + math.prod(shape) * dtype.itemsize
        if field(entry, "data_offsets", list) != [position, end] or end > len(data):
            raise FormatError(f"the weight {name!r} does not lie where its shape and order put it")
        weights[name], position = data[position:end].view(dtype.dtype).reshape(shape), end
    if position != len(data):
        raise FormatError("it has data after its last weight")
    return weights
