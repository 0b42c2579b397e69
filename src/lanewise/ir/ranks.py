"""Which ranks a selection picks from a slice, and what it makes of the elements there."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from lanewise.ir import lang
from lanewise.ir.lang import Val


class Nans(enum.Enum):
    PROPAGATE = "propagate"  # the first NaN is picked, whatever the rank
    SKIP = "skip"  # they are not counted, and nor is what the mask leaves out
    LAST = "last"  # they rank above all else


@dataclass(frozen=True)
class Rule:
    """Picks the element at the rank that it is given as `point`.

    Methods take the slice's `count` of elements, an integer of at least 1, and a scalar `point`
    that tells one of a slice's results from the others, such as a quantile's q.
    """

    nans: Nans

    @property
    def picks(self) -> int:
        """How many elements a result is made of: one, or two neighbours."""
        return 1

    def ranks(self, count: Val, point: Val) -> list[Val]:
        """Ranks from 0, in the dtype of `count`. A second equals the first, or is one more.

        The kernel clamps them to the slice.
        """
        return [point.to(count.dtype)]

    def result(self, elements: Sequence[Val], count: Val, point: Val) -> Val:
        return elements[0]


@dataclass(frozen=True)
class Median(Rule):
    """The lower middle."""

    def ranks(self, count: Val, point: Val) -> list[Val]:
        return [(count - 1) >> 1]


@dataclass(frozen=True)
class Trimmed(Rule):
    """What is left at an end, once the share `point` is cut: at the upper, if its sign is set."""

    def ranks(self, count: Val, point: Val) -> list[Val]:
        cut = (abs(point) * count.to(point.dtype)).to(count.dtype)
        is_upper = lang.splat(point.signed_bits() < 0, count.lanes)
        return [lang.select(is_upper, count - 1 - cut, cut)]
