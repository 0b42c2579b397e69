"""What a reduction keeps while it runs, and how two such states combine."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, bool_, int16, int64
from lanewise.ir.lang import Val

State: TypeAlias = tuple[Val, ...]


@dataclass(frozen=True)
class Reducer(ABC):
    """Schedules combine states in any grouping, and across lanes in any order."""

    dtype: DType
    rounds: ClassVar[bool] = False  # float errors build up, unless what is rounded off is kept

    @property
    def is_compensated(self) -> bool:
        return self.rounds and self.dtype.is_floating_point

    @abstractmethod
    def identity(self) -> State:
        """The state of no elements, as scalars."""

    @abstractmethod
    def combine(self, a: State, b: State) -> State: ...

    def enter(self, *elements: Val) -> State:
        """The state of one element."""
        return elements

    def absorb(self, state: State, later: State) -> State:
        """`combine`, where a schedule knows that it meets `later` after all of `state`."""
        return self.combine(state, later)

    def leave(self, state: State) -> tuple[Val, ...]:
        """The reduction's outputs."""
        return state

    def __str__(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True)
class Sum(Reducer):
    rounds = True

    def identity(self) -> State:
        return (lang.const(0, self.dtype),)

    def combine(self, a: State, b: State) -> State:
        return (a[0] | b[0] if self.dtype is bool_ else a[0] + b[0],)


@dataclass(frozen=True)
class Product(Reducer):
    def identity(self) -> State:
        return (lang.const(1, self.dtype),)

    def combine(self, a: State, b: State) -> State:
        return (a[0] & b[0] if self.dtype is bool_ else a[0] * b[0],)


@dataclass(frozen=True)
class KnownExtreme(Reducer):
    """The largest or smallest float that is not NaN, or NaN if there is none."""

    largest: bool

    def identity(self) -> State:
        return (lang.const(math.nan, self.dtype),)

    def combine(self, a: State, b: State) -> State:
        better = (lang.greater if self.largest else lang.lesser)(b[0], a[0])
        return (lang.select(lang.is_nan(a[0]), b[0], better),)

    def __str__(self) -> str:
        return "nanmax" if self.largest else "nanmin"


def _flip_negatives(bits: Val) -> Val:
    """Maps a float's bits to an integer that orders as the float does, and back again."""
    return bits ^ ((bits >> (bits.dtype.bits - 1)).unsigned_bits() >> 1).signed_bits()


@dataclass(frozen=True)
class Extreme(Reducer):
    """The largest or smallest element. NaN wins, and -0 is below +0.

    For floats the state is the least of the elements, or of their negatives. Half types have no
    arithmetic, and are compared as integers.
    """

    largest: bool

    @property
    def _turn(self) -> Val:
        """Added to a half's key, it wraps the NaNs at the losing end round to the winning one."""
        nans = int16.highest - lang.const(math.inf, self.dtype).signed_bits()  # of each sign
        return -nans if self.largest else nans

    def identity(self) -> State:
        key = int16 if self.dtype.is_half else self.dtype
        falls = key.is_floating_point or not self.largest
        return (lang.const(key.highest if falls else key.lowest, key),)

    def enter(self, *elements: Val) -> State:
        (x,) = elements
        if self.dtype.is_half:
            return (_flip_negatives(x.signed_bits()) + self._turn,)
        return (-x if self.largest and self.dtype.is_floating_point else x,)

    def combine(self, a: State, b: State) -> State:
        (x,), (y,) = a, b
        if x.dtype is bool_:
            return (x | y if self.largest else x & y,)
        if x.dtype.is_floating_point:  # the two differ only in a zero's sign, or if one is a NaN
            bits = lang.lesser(x, y).signed_bits() | lang.lesser(y, x).signed_bits()
            return (bits.bitcast(x.dtype),)
        return ((lang.greater if self.largest else lang.lesser)(x, y),)

    def leave(self, state: State) -> tuple[Val, ...]:
        if self.dtype.is_half:
            return (_flip_negatives(state[0] - self._turn).bitcast(self.dtype),)
        return self.enter(*state)

    def __str__(self) -> str:
        return "max" if self.largest else "min"


@dataclass(frozen=True)
class IndexedExtreme(Reducer):
    """Takes elements and their positions, and gives the extreme element and its position.

    NaN wins, and the zeros tie. Of tied elements the first wins, or the `last`.
    """

    largest: bool
    last: bool = False
    position_type: DType = int64
    is_ordered: bool = False  # positions rise as a loop meets them, so ties need no comparing

    def identity(self) -> State:
        """Only a slice that is all the losing value can tie with this, and then it is right."""
        loser = self.dtype.lowest if self.largest else self.dtype.highest
        return lang.const(loser, self.dtype), lang.const(0, self.position_type)

    def _beats(self, a: Val, b: Val) -> Val:
        if not self.dtype.is_floating_point:
            return a > b if self.largest else a < b
        return ~(a <= b if self.largest else a >= b) & (b == b)

    def combine(self, a: State, b: State) -> State:
        wins_tie = b[1] > a[1] if self.last else b[1] < a[1]
        return _chosen(self._beats(b[0], a[0]) | (wins_tie & ~self._beats(a[0], b[0])), b, a)

    def absorb(self, state: State, later: State) -> State:
        if not self.is_ordered:
            return self.combine(state, later)
        return _chosen(self.is_displaced(state, later), later, state)

    def is_displaced(self, state: State, later: State) -> Val:
        return ~self._beats(state[0], later[0]) if self.last else self._beats(later[0], state[0])

    def leave(self, state: State) -> tuple[Val, ...]:
        return state[0], state[1].to(int64)

    def __str__(self) -> str:
        return "argmax" if self.largest else "argmin"


def _chosen(mask: Val, if_true: State, if_false: State) -> State:
    return tuple(lang.select(mask, a, b) for a, b in zip(if_true, if_false))
