"""Draws a mask from a Mersenne Twister (Matsumoto and Nishimura, 1998), a vector at a time.

A word depends on none of the 226 before it, so the words of a vector can be made together.
"""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import bool_, int64, uint32, uint64
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Pointer, Val, Var

WORDS, _LAG = 624, 397
BITS = 53  # of the two words that decide an element


def _extend(words: Pointer, lanes: int) -> None:
    """Follow a state's words with those of the next state."""
    with lang.loop(0, WORDS, lanes) as k:
        first, second, lagging = ((words + k + at).load(lanes) for at in (0, 1, _LAG))
        mixed = (first & 0x8000_0000 | second & 0x7FFF_FFFF) >> 1
        (words + k + WORDS).store(lagging ^ mixed ^ -(second & 1) & 0x9908_B0DF)


def _tempered(word: Val) -> Val:
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C_5680
    word ^= word << 15 & 0xEFC6_0000
    return word ^ word >> 18


def bernoulli(machine: Machine) -> Function:
    """bernoulli(state, used, mask, count, limit): whether each pair of words is below the limit.

    The state has a word in each uint64. It is advanced, and the result is how many are now used.
    """
    with lang.function("bernoulli", machine) as function:
        state, used = lang.pointer_argument(uint64), Var(lang.argument(int64))
        mask, count, limit = lang.pointer_argument(bool_), lang.argument(), lang.argument()
        lanes, words, done = machine.lanes(uint32), lang.local(uint32, 2 * WORDS), Var(0)
        limit_high, limit_low = (limit >> 32).to(uint32), limit.to(uint32)
        with lang.loop(0, WORDS, lanes) as k:
            (words + k).store((state + k).load(lanes).to(uint32))
        with lang.forever():
            _extend(words, lanes)
            pairs = lang.lesser(WORDS + 1 - used.value >> 1, count - done.value)
            with lang.loop(0, pairs, lanes) as k:
                fields = (words + used.value + 2 * k).load_fields(lanes, None, 2, [0, 1])
                high, low = map(_tempered, fields)
                high &= (1 << BITS - 32) - 1
                is_below = (high < limit_high) | (high == limit_high) & (low < limit_low)
                (mask + done.value + k).store(is_below, lang.first_lanes(pairs - k, lanes))
            done.value, used.value = done.value + pairs, used.value + 2 * pairs
            lang.break_if((done.value == count) & (used.value <= WORDS))
            with lang.loop(0, WORDS, lanes) as k:
                (words + k).store((words + k + WORDS).load(lanes))
            used.value -= WORDS
        with lang.loop(0, WORDS, lanes) as k:
            (state + k).store((words + k).load(lanes).to(uint64))
        lang.return_(used.value)
    return function
