"""Shuffles between records in memory, such as pixels, and a vector for each of their fields.

Most machines shuffle freely only within 16 bytes. So each such part of a vector is loaded from, or
stored to, records of its own, and nothing has to move from one part to another.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lanewise.ir.dtypes import DType
from lanewise.ir.lang.builder import machine
from lanewise.ir.lang.lanes import concatenate, first_lanes, shuffle
from lanewise.ir.lang.permutes import BYTE_SHUFFLE
from lanewise.ir.lang.values import Operand, Val

if TYPE_CHECKING:
    from lanewise.ir.lang.memory import Pointer


def _before(end: Val | None, start: int, lanes: int) -> Val | None:
    return None if end is None else first_lanes(end - start, lanes)


def load_apart(
    first: Pointer, lanes: int, length: int, fields: Sequence[int], end: Val | None = None
) -> list[Val]:
    """Some fields of records of this length. The last load overlaps, to end on the last field.

    No element from `end` on is touched.
    """
    records = min(lanes, _part(first.dtype))  # for each part
    span = (records - 1) * length + max(fields) + 1
    width = min(_part(first.dtype), 1 << span.bit_length() - 1)
    starts = [min(start, span - width) for start in range(0, span, width)]
    places = ([part * length + start for part in range(0, lanes, records)] for start in starts)
    vectors = [
        concatenate(*((first + at).load(width, _before(end, at, width)) for at in parts))
        for parts in places
    ]
    if length.bit_count() == 1 and span == length * width:
        vectors = _unzipped(vectors, width)
        return [vectors[field] for field in fields]

    def picked(field: int) -> Val:
        places = [lane % records * length + field for lane in range(width)]
        sources = [(at // width, at - starts[at // width]) for at in places]
        return shuffle(_picked(vectors, sources), range(lanes))

    return [*map(picked, fields)]


def store_together(first: Pointer, fields: Sequence[Val], end: Val | None = None) -> None:
    """Store a record for each lane, but no element from `end` on."""
    length, lanes = len(fields), fields[0].lanes
    width = min(lanes, _part(first.dtype))
    starts = range(0, width * length, width)
    if length.bit_count() == 1:
        vectors = _zipped(fields, width)
    else:
        places = (range(start, start + width) for start in starts)
        vectors = [_picked(fields, [(at % length, at // length) for at in x]) for x in places]
    for part in range(0, lanes, width):
        for start, vector in zip(starts, vectors):
            at = part * length + start
            (first + at).store(shuffle(vector, range(part, part + width)), _before(end, at, width))


def load_transposed(rows: Pointer, pitch: Operand, lanes: int, width: int = 0) -> list[Val]:
    """The first elements of `lanes` rows, as a vector for each: `BYTE_SHUFFLE` bytes, or fewer."""
    width = width or BYTE_SHUFFLE // rows.dtype.itemsize
    return transposed([(rows + row * pitch).load(width) for row in range(lanes)])


def transposed(rows: Sequence[Val]) -> list[Val]:
    """Rows of at most `BYTE_SHUFFLE` bytes, as a vector for each position."""
    width = rows[0].lanes
    return _zipped([concatenate(*rows[first::width]) for first in range(width)], width)


def _zipped(vectors: Sequence[Val], width: int) -> list[Val]:
    """Interleave a power of two of vectors, in each part of this width."""
    half = len(vectors) // 2
    for _ in range(half.bit_length()):
        vectors = [
            _picked(pair, [(lane % 2, first + lane // 2) for lane in range(width)])
            for pair in zip(vectors[:half], vectors[half:])
            for first in (0, width // 2)
        ]
    return [*vectors]


def _unzipped(vectors: list[Val], width: int) -> list[Val]:
    for _ in range(len(vectors).bit_length() - 1):
        vectors = [
            _picked(pair, [divmod(2 * lane + parity, width) for lane in range(width)])
            for parity in (0, 1)
            for pair in zip(vectors[::2], vectors[1::2])
        ]
    return vectors


def _part(dtype: DType) -> int:
    """How many lanes one instruction can take from anywhere in two vectors."""
    narrowest = machine().permute_bytes
    is_free = machine().has_mask_registers and narrowest is not None and dtype.itemsize >= narrowest
    return machine().lanes(dtype) if is_free else BYTE_SHUFFLE // dtype.itemsize


def _picked(vectors: Sequence[Val], sources: Sequence[tuple[int, int]]) -> Val:
    """`sources` has a vector's number and a lane of it, for each lane of a part."""
    lanes, width = vectors[0].lanes, len(sources)
    wanted = [(number, part + lane) for part in range(0, lanes, width) for number, lane in sources]
    first, *others = sorted({number for number, _ in sources})
    picked = vectors[first]
    order = [lane if number == first else k for k, (number, lane) in enumerate(wanted)]
    for other in others:
        order = [lanes + lane if n == other else k for k, (n, lane) in zip(order, wanted)]
        picked, order = shuffle(picked, order, vectors[other]), [*range(lanes)]
    return shuffle(picked, order)
