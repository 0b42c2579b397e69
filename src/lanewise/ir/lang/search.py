"""Searches a range of positions, a vector at a time."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ir.dtypes import int64
from lanewise.ir.lang.control import Var, break_if, loop, when
from lanewise.ir.lang.lanes import mask_bits
from lanewise.ir.lang.values import Operand, Val, as_value, lesser, trailing_zeros


def find_first(start: Operand, stop: Operand, lanes: int, test: Callable[[Val], Val]) -> Val:
    """The first position in range(start, stop) that passes a test, or else `stop`.

    `test(i)` is the mask for `lanes` positions from i on. Those past `stop` may say anything.
    """
    found = Var(as_value(stop))
    with loop(start, stop, lanes) as position:
        bits = mask_bits(test(position))
        with when(bits != 0):
            found.value = lesser(position + trailing_zeros(bits).to(int64), stop)
            break_if(bits != 0)
    return found.value
