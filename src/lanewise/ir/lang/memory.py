"""Pointers, and the loads and stores through them.

An access that the machine has no instruction for becomes a small loop here. LLVM would unroll it
into a branch per lane instead, which takes far longer to compile than the rest of a kernel.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lanewise.errors import CompilerBugError
from lanewise.ir.dtypes import UNSIGNED, DType, bool_, int64, uint8
from lanewise.ir.kernel import VOID, Instruction, Type
from lanewise.ir.lang.builder import at_entry, current, machine
from lanewise.ir.lang.control import Var, break_if, forever, loop, otherwise, when
from lanewise.ir.lang.interleaving import load_apart, store_together
from lanewise.ir.lang.lanes import (
    MAX_MASK_LANES,
    all_lanes,
    any_lane,
    concatenate,
    halves,
    iota,
    lane,
    leading_count,
    mask_bits,
    reverse,
)
from lanewise.ir.lang.permutes import BYTE_SHUFFLE, by_instruction
from lanewise.ir.lang.values import (
    Operand,
    Val,
    as_value,
    const,
    greater,
    lesser,
    select,
    splat,
    trailing_zeros,
)

CACHE_LINE = 64
_PAGE = 4096  # bytes, at least
_MIN_STREAMED = 16  # bytes
_MAX_UNROLLED = 16  # lanes, of an access without a mask
MAX_FIELDS = 8  # the longest literal stride that is shuffled, and so the longest short dim
_CLOSE = 8  # the longest stride, and the fewest lanes, for which picking beats a loop


class Pointer(Instruction):
    """The address of elements of one dtype. Offsets count elements, and a bool takes a byte.

    A lane whose mask is off writes nothing, cannot fault, and loads as zero.
    """

    __slots__ = ()

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def __add__(self, offset: Operand) -> Pointer:
        offset = as_value(offset).to(int64)
        if offset.constant == 0:
            return self
        return current().pure(Pointer, "offset", self.type, self, offset)

    def __getitem__(self, offset: Operand) -> Val:
        return (self + offset).load()

    def __setitem__(self, offset: Operand, value: Operand) -> None:
        (self + offset).store(value if isinstance(value, Val) else const(value, self.dtype))

    def cast(self, dtype: DType) -> Pointer:
        return current().pure(Pointer, "retype", Type(dtype, pointer=True), self)

    def address(self) -> Val:
        return current().pure(Val, "address", Type(int64), self)

    def load(self, lanes: int = 1, mask: Val | None = None, stride: Operand = 1) -> Val:
        """Read `lanes` elements that lie `stride` apart."""
        if self.dtype is bool_:
            return self.cast(uint8).load(lanes, mask, stride) != 0
        mask, stride = _effective(mask, lanes), as_value(stride)
        if lanes > 1 and stride.constant == -1:
            return reverse((self + (1 - lanes)).load(lanes, _reversed(mask)))
        if lanes > 1 and 1 < abs(stride.constant or 0) <= MAX_FIELDS:
            return self.load_fields(lanes, mask, stride.constant, [0])[0]
        if lanes > 1 and stride.constant != 1:
            return self._load_strided(lanes, mask, stride)
        if mask is None or (lanes > 1 and self._has(machine().masked_bytes)):
            return current().emit(Val, "load", Type(self.dtype, lanes), self, *_present(mask))
        if lanes == 1:
            result = Var(const(0, self.dtype))
            with when(mask):
                result.value = self.load()
            return result.value
        return self._load_within_page(lanes, mask)

    def store(self, value: Val, mask: Val | None = None, stride: Operand = 1) -> None:
        """Write the lanes of `value`, `stride` elements apart."""
        if value.dtype is not self.dtype:
            raise CompilerBugError(f"storing {value.type} through {self.type}")
        if self.dtype is bool_:
            return self.cast(uint8).store(value.to(uint8), mask, stride)
        lanes = value.lanes
        mask, stride = _effective(mask, lanes), as_value(stride)
        if lanes > 1 and stride.constant == -1:
            (self + (1 - lanes)).store(reverse(value), _reversed(mask))
        elif lanes > 1 and stride.constant != 1:
            self._store_each(value, mask, stride)
        elif mask is None or (lanes > 1 and machine().has_mask_registers):
            current().emit(Instruction, "store", VOID, self, value, *_present(mask))
        else:  # AVX2 has masked stores, but AMD runs them slower than this loop
            with when(all_lanes(mask)):
                self.store(value)
            if lanes > 1:
                with otherwise():
                    self._store_part(value, mask)

    def _store_part(self, value: Val, mask: Val) -> None:
        """A row's tail goes in halves, quarters and so on, unless it has few, wide elements."""
        count, size = leading_count(mask), self.dtype.itemsize
        if count is None or (size > 2 and value.lanes * size > BYTE_SHUFFLE):
            return self._store_each(value, mask, const(1))
        count = greater(count, 0)
        while value.lanes > 1:
            low, high = halves(value)
            with when(count & low.lanes != 0):
                (self + (count & -value.lanes)).store(low)
            value = select(count & low.lanes != 0, high, low)

    def stream(self, value: Val, is_wanted: Val) -> None:
        """`store`, past the caches if `is_wanted` and aligned. That spares reading each line."""
        value = value.to(uint8) if value.dtype is bool_ else value
        width = min(value.lanes * value.dtype.itemsize, machine().vector_bytes)
        if width < _MIN_STREAMED:
            return self.cast(value.dtype).store(value)
        with when((self.address() | (~is_wanted).to(int64)) & width - 1 == 0, rare=True):
            current().emit(Instruction, "stream", VOID, self, value, attr=width)
        with otherwise():
            self.cast(value.dtype).store(value)

    def load_fields(
        self, lanes: int, mask: Val | None, stride: int, fields: Sequence[int]
    ) -> list[Val]:
        """`load` at several offsets, which are among range(abs(stride)) and start with 0."""
        if self.dtype is bool_:
            return [x != 0 for x in self.cast(uint8).load_fields(lanes, mask, stride, fields)]
        start, mask = min(0, (lanes - 1) * stride), _effective(mask, lanes)
        first = self + start
        if stride > 0 and (count := _cheap_count(mask)) is not None:
            return load_apart(first, lanes, stride, fields, (count - 1) * stride + max(fields) + 1)
        if mask is not None:
            staged, address = local(self.dtype, lanes * abs(stride)), Var(first.address())
            with when(~all_lanes(mask)):
                for number in range(abs(stride)):
                    (staged + number * lanes).store(const(0, self.dtype, lanes))
                _copy_fields(self, staged + -start, mask, stride, fields)
                address.value = staged.address()
            first = pointer_to(address.value, self.dtype)
        return [reverse(x) if start else x for x in load_apart(first, lanes, abs(stride), fields)]

    def store_fields(self, values: Sequence[Val], mask: Val | None) -> None:
        """Interleave vectors, as the colours of pixels are."""
        if self.dtype is bool_:
            return self.cast(uint8).store_fields([x.to(uint8) for x in values], mask)
        lanes, stride = values[0].lanes, len(values)
        if (mask := _effective(mask, lanes)) is None:
            return store_together(self, values)
        if (count := _cheap_count(mask)) is not None:
            return store_together(self, values, count * stride)
        staged, is_whole = local(self.dtype, lanes * stride), all_lanes(mask)
        address = select(is_whole, self.address(), staged.address())
        store_together(pointer_to(address, self.dtype), values)
        with when(~is_whole):
            _copy_fields(staged, self, mask, stride, range(stride))

    def gather(self, offsets: Val, mask: Val | None = None) -> Val:
        """Read the element at each lane's offset. Offsets are int32 or int64."""
        if self.dtype is bool_:
            return self.cast(uint8).gather(offsets, mask) != 0
        lanes = offsets.lanes
        if lanes == 1:
            return (self + offsets).load(1, mask)
        mask = _effective(mask, lanes)
        if offsets.dtype is int64 or not self._has(machine().gather_bytes):
            return self._load_scattered(lanes, mask, offsets)  # as quick as so few lanes gather
        mask = const(True, bool_, lanes) if mask is None else mask
        return current().emit(Val, "gather", Type(self.dtype, lanes), self, offsets, mask)

    def scatter(self, offsets: Val, value: Val, mask: Val | None = None) -> None:
        """Write each lane at its own offset. Where two collide, the higher lane wins."""
        if self.dtype is bool_:
            self.cast(uint8).scatter(offsets, value.to(uint8), mask)
        elif offsets.lanes == 1:
            (self + offsets).store(value, mask)
        else:
            self._store_each(splat(value, offsets.lanes), _effective(mask, offsets.lanes), offsets)

    def prefetch(self, level: int = 1) -> None:
        """Start to bring this address into a level of cache. It may be invalid."""
        current().emit(Instruction, "prefetch", VOID, self, attr=level)

    def prefetch_all(self, count: int, level: int = 1) -> None:
        """So many elements from here."""
        for offset in range(0, count, CACHE_LINE // self.dtype.itemsize):
            (self + offset).prefetch(level)

    def atomic(self, action: str, *operands: Operand) -> Val:
        """A sequentially consistent update, which returns the old value.

        `action` is "load", "exchange", "add", "max" or "compare_exchange" (expected, new). A GPU
        also has "min" and "or", for 32 and 64 bits only, and orders no other access by any of them.
        """
        values = [x if isinstance(x, Val) else const(x, self.dtype) for x in operands]
        return current().emit(Val, "atomic", Type(self.dtype), self, *values, attr=action)

    def _has(self, narrowest: int | None) -> bool:
        return narrowest is not None and self.dtype.itemsize >= narrowest

    def _load_within_page(self, lanes: int, mask: Val) -> Val:
        """If one element of a page can be read, all can."""
        result, room = Var(const(0, self.dtype, lanes)), _PAGE - lanes * self.dtype.itemsize
        with when(~any_lane(mask) | (self.address() & _PAGE - 1 > room), rare=True):
            result.value = self._load_each(lanes, mask, const(1))
        with otherwise():
            bits = self.cast(UNSIGNED[self.dtype.bits]).load(lanes)
            result.value = select(mask, bits, 0).bitcast(self.dtype)
        return result.value

    def _load_strided(self, lanes: int, mask: Val | None, stride: Val) -> Val:
        """Close elements, such as a channel of pixels, are picked from whole vectors."""
        size, narrowest = self.dtype.itemsize, machine().permute_bytes
        if narrowest is None or size > 2 or not _CLOSE <= lanes <= MAX_MASK_LANES:
            return self._load_scattered(lanes, mask, stride)
        span = machine().vector_bytes if size >= narrowest else BYTE_SHUFFLE
        width = min(lanes, span // size)
        is_close = (stride > 0) & (stride <= min(_CLOSE, (1 << self.dtype.bits) // width))
        result = Var(const(0, self.dtype, lanes))
        with when(is_close if mask is None else is_close & all_lanes(mask)):
            starts = (self + first * stride for first in range(0, lanes, width))
            result.value = concatenate(*(start._pick(width, stride) for start in starts))
        with otherwise():
            result.value = self._load_each(lanes, mask, stride)
        return result.value

    def _pick(self, lanes: int, stride: Val) -> Val:
        """The last load overlaps the one before it, so as to end on the last element."""
        bits = self.cast(UNSIGNED[self.dtype.bits])
        wanted = iota(lanes, bits.dtype) * stride.to(bits.dtype)
        picked = Var(const(0, bits.dtype, lanes))
        with loop(0, stride, brief=True) as number:
            start = lesser(number * lanes, (lanes - 1) * (stride - 1))
            own = wanted - start.to(bits.dtype)
            found = by_instruction((bits + start).load(lanes), own & lanes - 1)
            picked.value = select(own < lanes, found, picked.value)
        return picked.value.bitcast(self.dtype)

    def _load_scattered(self, lanes: int, mask: Val | None, spacing: Val) -> Val:
        if mask is None or lanes > _MAX_UNROLLED:
            return self._load_each(lanes, mask, spacing)
        offsets = spacing if spacing.lanes > 1 else iota(lanes) * spacing
        wanted = self.address() + offsets.to(int64) * self.dtype.itemsize
        addresses = select(mask, wanted, table([0], int64).address())  # other lanes read a zero
        return concatenate(*(pointer_to(lane(addresses, k), self.dtype)[0] for k in range(lanes)))

    def _load_each(self, lanes: int, mask: Val | None, spacing: Val) -> Val:
        if mask is None and lanes <= _MAX_UNROLLED:
            return concatenate(*(self[_offset(spacing, k)] for k in range(lanes)))
        staged = spill(const(0, self.dtype, lanes))
        with _each_lane(lanes, mask, spacing) as (k, offset):
            staged[k] = self[offset]
        return staged.load(lanes)

    def _store_each(self, value: Val, mask: Val | None, spacing: Val) -> None:
        if mask is None and value.lanes <= _MAX_UNROLLED:
            for number in range(value.lanes):
                self[_offset(spacing, number)] = lane(value, number)
            return
        staged = spill(value)
        with _each_lane(value.lanes, mask, spacing) as (k, offset):
            self[offset] = staged[k]


@contextmanager
def each_lane(lanes: int, mask: Val | None = None) -> Iterator[Val]:
    """Loop over the numbers of the lanes that are on, from the lowest."""
    if mask is None:
        with loop(0, lanes) as k:
            yield k
        return
    remaining = Var(mask_bits(splat(mask, lanes)))
    with forever(brief=True):
        bits = remaining.value
        break_if(bits == 0)
        yield trailing_zeros(bits).to(int64)
        remaining.value = bits & (bits - 1)


@contextmanager
def _each_lane(lanes: int, mask: Val | None, spacing: Val) -> Iterator[tuple[Val, Val]]:
    """`spacing` is a scalar stride or a vector of offsets."""
    offsets = spill(spacing) if spacing.lanes > 1 else None
    with each_lane(lanes, mask) as k:
        yield k, k * spacing if offsets is None else offsets[k]


def _copy_fields(
    source: Pointer, target: Pointer, mask: Val, stride: int, fields: Sequence[int]
) -> None:
    with each_lane(mask.lanes, mask) as k:
        for field in fields:
            (target + k * stride)[field] = (source + k * stride)[field]


def _offset(spacing: Val, number: int) -> Val:
    return lane(spacing, number) if spacing.lanes > 1 else spacing * number


def _effective(mask: Val | None, lanes: int) -> Val | None:
    return None if mask is None or mask.constant == 1 else splat(mask, lanes)


def _cheap_count(mask: Val | None) -> Val | None:
    """How many lanes are on, if they lead and masks cost little."""
    return leading_count(mask) if mask is not None and machine().has_mask_registers else None


def _reversed(mask: Val | None) -> Val | None:
    return None if mask is None else reverse(mask)


def _present(mask: Val | None) -> list[Val]:
    return [] if mask is None else [mask]


def local(dtype: DType, count: int) -> Pointer:
    """Uninitialised memory on the thread's stack. Keep a kernel's total under about 64 KiB."""
    with at_entry():
        return current().emit(Pointer, "local", Type(dtype, pointer=True), attr=count)


def spill(value: Val) -> Pointer:
    """A copy of a vector in local memory, for access by lane number."""
    staged = local(value.dtype, value.lanes)
    staged.store(value)
    return staged


def table(numbers: Sequence[int | float], dtype: DType) -> Pointer:
    """Constant memory."""
    return current().pure(Pointer, "table", Type(dtype, pointer=True), attr=tuple(numbers))


def pointer_to(address: Val, dtype: DType) -> Pointer:
    return current().pure(Pointer, "pointer", Type(dtype, pointer=True), address)


def pointer_argument(dtype: DType) -> Pointer:
    """The next argument of the function being built."""
    builder = current()
    kind = Type(dtype, pointer=True)
    pointer = builder.detached(Pointer, "argument", kind, (), None, builder.blocks[0])
    builder.function.arguments.append(pointer)
    return pointer
