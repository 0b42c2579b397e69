"""Comparator networks for any length: Batcher's odd-even merges, on lists of vectors.

Each lane is a sequence of its own, so a comparator is one min and one max. Whatever does not feed
a used output is dead code, which makes `sort(items)[k]` a selection network.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from lanewise.ir import lang
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Val, Var

T = TypeVar("T")
Exchange: TypeAlias = Callable[[T, T], tuple[T, T]]  # returns the lower, then the higher


def min_max(a: Val, b: Val) -> tuple[Val, Val]:
    """The comparator for integers, and for floats that are not NaN."""
    if a.dtype is int64 and not lang.machine().has_mask_registers:  # it has no min and max
        swap = b < a
        return lang.select(swap, b, a), lang.select(swap, a, b)
    return lang.lesser(a, b), lang.greater(b, a)


def merge(a: Sequence[T], b: Sequence[T], exchange: Exchange[Any] = min_max) -> list[T]:
    """Two ascending lists, of any lengths, as one."""
    if not a or not b:
        return [*a, *b]
    if len(a) == len(b) == 1:
        return list(exchange(a[0], b[0]))
    evens, odds = merge(a[::2], b[::2], exchange), merge(a[1::2], b[1::2], exchange)
    merged = evens[:1]
    for odd, even in zip(odds, evens[1:]):
        merged += exchange(odd, even)
    return merged + odds[len(evens) - 1 :] + evens[len(odds) + 1 :]


def sort(items: Sequence[T], exchange: Exchange[Any] = min_max) -> list[T]:
    """The items in ascending order. It works depth first, which keeps few registers live."""
    if len(items) <= 1:
        return list(items)
    middle = _best_split(len(items))
    return merge(sort(items[:middle], exchange), sort(items[middle:], exchange), exchange)


@functools.cache
def _merge_cost(m: int, n: int) -> int:
    if m * n <= 1:
        return m * n
    return _merge_cost(-(-m // 2), -(-n // 2)) + _merge_cost(m // 2, n // 2) + (m + n - 1) // 2


@functools.cache
def _best_split(length: int) -> int:
    """Halves are not always cheapest: a split at a multiple of 2, 4, ... may merge better."""
    half = length // 2
    splits = [half >> shift << shift for shift in range(half.bit_length())]
    return min(splits, key=lambda m: cost(m) + cost(length - m) + _merge_cost(m, length - m))


@functools.cache
def cost(length: int) -> int:
    """How many comparators `sort` uses."""
    if length <= 1:
        return 0
    middle = _best_split(length)
    return cost(middle) + cost(length - middle) + _merge_cost(middle, length - middle)


@contextmanager
def each_comparator(count: Val) -> Iterator[tuple[Val, Val]]:
    """Batcher's network for a length known at run time (Knuth's Algorithm 5.2.2M).

    It sorts blocks too, if each is sorted and a comparator merges two.
    """
    levels = 64 - lang.leading_zeros(count - 1)
    with lang.loop(0, levels, brief=True) as level:
        bit = 1 << levels - 1 - level
        with lang.loop(0, level + 1, brief=True) as turn:
            distance = lang.select(turn == 0, bit, (1 << levels - turn) - bit)
            odd, clear = lang.select(turn == 0, 0, bit), Var(0)
            with lang.forever(brief=True):
                i = clear.value | odd
                lang.break_if(i + distance >= count)
                yield i, i + distance
                clear.value = (clear.value | bit) + 1 & ~bit
