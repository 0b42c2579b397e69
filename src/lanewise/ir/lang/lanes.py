"""Operations across the lanes of a vector."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import cast

from lanewise.ir.dtypes import DType, bool_, int64, uint64
from lanewise.ir.kernel import Type
from lanewise.ir.lang.builder import current, machine
from lanewise.ir.lang.values import Operand, Val, as_value, const, popcount, splat, unify, vector

MAX_MASK_LANES = 64  # a mask's bits fit one word
_COUNTS = sum(bits.bit_count() << 4 * bits for bits in range(16))  # a table that fits a register


def iota(lanes: int, dtype: DType = int64) -> Val:
    """0, 1, 2, ... across the lanes."""
    return vector(range(lanes), dtype)


def first_lanes(count: Operand, lanes: int) -> Val:
    """The mask of the first `count` lanes: all of them if it is larger, none if it is negative."""
    count = as_value(count)
    if lanes == 1:
        return count > 0
    if count.constant is not None:
        uniform = not 0 < count.constant < lanes
        flags = [lane < count.constant for lane in range(lanes)]
        return const(flags[0], bool_, lanes) if uniform else vector(flags, bool_)
    return current().pure(Val, "first_lanes", Type(bool_, lanes), count.to(int64))


def leading_count(mask: Val) -> Val | None:
    """The `count` of a mask that `first_lanes` has made."""
    return cast(Val, mask.args[0]) if mask.op == "first_lanes" else None


def shuffle(a: Val, sources: Iterable[int], b: Val | None = None) -> Val:
    """Lane i of the result is lane `sources[i]` of `a` followed by `b`."""
    order = tuple(sources)
    if order == tuple(range(a.lanes)):
        return a
    if len(order) == 1:
        return lane(a if b is None or order[0] < a.lanes else b, order[0] % a.lanes)
    return current().pure(
        Val, "shuffle", Type(a.dtype, len(order)), a, a if b is None else b, attr=order
    )


def reverse(x: Val) -> Val:
    return shuffle(x, reversed(range(x.lanes)))


def lane(x: Val, position: Operand) -> Val:
    """One lane as a scalar."""
    if x.lanes == 1:
        return x
    return current().pure(Val, "lane", Type(x.dtype), x, as_value(position))


def mask_bits(mask: Val) -> Val:
    """A mask as a uint64, with lane 0 in the lowest bit."""
    if mask.lanes == 1:
        return mask.to(uint64)
    return current().pure(Val, "mask_bits", Type(uint64), mask)


def any_lane(mask: Val) -> Val:
    if mask.constant is not None:
        return const(mask.constant, bool_)
    if mask.lanes > MAX_MASK_LANES:
        return fold_lanes(operator.or_, mask)
    return mask if mask.lanes == 1 else mask_bits(mask) != 0


def all_lanes(mask: Val) -> Val:
    if (count := leading_count(mask)) is not None:
        return count >= mask.lanes
    if mask.lanes > MAX_MASK_LANES:
        return fold_lanes(operator.and_, mask)
    return mask if mask.lanes == 1 else mask_bits(mask) == (1 << mask.lanes) - 1


def count_lanes(mask: Val) -> Val:
    """How many lanes are set, as an int64."""
    return count_bits(mask_bits(mask), mask.lanes)


def count_bits(bits: Val, lanes: int) -> Val:
    """`count_lanes`, from the bits of a mask of so many lanes."""
    if lanes <= 4 and not machine().has_popcount:
        return (const(_COUNTS, uint64) >> (bits << 2) & 7).to(int64)
    return popcount(bits).to(int64)


def halves(x: Val) -> tuple[Val, Val]:
    middle = x.lanes // 2
    return shuffle(x, range(middle)), shuffle(x, range(middle, x.lanes))


def concatenate(*parts: Val) -> Val:
    """Vectors of one type, a power of two of them, as one."""
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    low, high = concatenate(*parts[:middle]), concatenate(*parts[middle:])
    if low.lanes == 1:
        return shuffle(splat(low, 2), (0, 2), splat(high, 2))
    return shuffle(low, range(2 * low.lanes), high)


def dot_pairs(x: Val, y: Val, total: Val) -> Val:
    """Add the products of the two bfloat16 in each float32 lane of a register of `x` and `y`.

    It needs `has_bfloat16_dot`, and takes subnormals for zero.
    """
    return current().pure(Val, "dot_pairs", total.type, *unify(x, y, total))


def in_order(x: Val) -> Val:
    """`x`, which has to be computed before any later load.

    LLVM may start all the loads of a long block at once, and then spills what they bring.
    """
    fills_register = x.lanes == machine().lanes(x.dtype)
    return current().emit(Val, "in_order", x.type, x) if fills_register else x


def can_scale(x: Val) -> bool:
    return machine().has_scale and x.lanes >= machine().lanes(x.dtype)


def scale(x: Val, power: Val) -> Val:
    """x * 2**power for a whole float `power`, where `can_scale`."""
    if x.lanes > machine().lanes(x.dtype):
        return concatenate(*map(scale, halves(x), halves(power)))
    return current().pure(Val, "scale", x.type, x, power)


def fold_lanes(combine: Callable[[Val, Val], Val], x: Val) -> Val:
    """Combine all lanes into a scalar, pairwise."""
    while x.lanes > 1:
        x = combine(*halves(x))
    return x


def sum_each(vectors: list[Val]) -> Val:
    """Lane i is the sum of the lanes of vector i, for a power of two of vectors."""
    lanes, count = vectors[0].lanes, len(vectors)
    if count > lanes:
        return concatenate(sum_each(vectors[: count // 2]), sum_each(vectors[count // 2 :]))
    size = 1
    while size < count:
        low = [n - size + lanes if n & size else n for n in range(lanes)]
        high = [n + lanes if n & size else n + size for n in range(lanes)]
        pairs = zip(vectors[::2], vectors[1::2])
        vectors = [shuffle(a, low, b) + shuffle(a, high, b) for a, b in pairs]
        size *= 2
    (total,) = vectors
    while total.lanes > count:
        total = operator.add(*halves(total))
    return total
