"""What a reduction keeps while it runs, and how two such states combine."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from lanewise.ir import lang
from lanewise.ir.dtypes import SIGNED, DType, bool_, int64
from lanewise.ir.lang import Val

State: TypeAlias = tuple[Val, ...]


@dataclass(frozen=True)
class Reducer(ABC):
    """Schedules combine states in any grouping, and across lanes in any order."""

    dtype: DType
    rounds: ClassVar[bool] = False  # float errors build up, so states must combine pairwise

    @property
    def is_pairwise(self) -> bool:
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

    Floats are compared as integers, which has both properties and a shorter latency.
    """

    largest: bool

    @property
    def _key_type(self) -> DType:
        return SIGNED[self.dtype.bits] if self.dtype.is_floating_point else self.dtype

    @property
    def _infinity(self) -> Val:
        return lang.const(self.dtype.highest, self.dtype).signed_bits()

    @property
    def _turn(self) -> Val:
        """Added to the keys, it wraps the NaNs at the losing end round to the winning one."""
        nans = self._key_type.highest - self._infinity  # of each sign
        return -nans if self.largest else nans

    def identity(self) -> State:
        key = self._key_type
        return (lang.const(key.lowest if self.largest else key.highest, key),)

    def enter(self, *elements: Val) -> State:
        (x,) = elements
        if not self.dtype.is_floating_point:
            return (x,)
        return (_flip_negatives(x.signed_bits()) + self._turn,)

    def combine(self, a: State, b: State) -> State:
        if self.dtype is bool_:
            return (a[0] | b[0] if self.largest else a[0] & b[0],)
        return ((lang.greater if self.largest else lang.lesser)(a[0], b[0]),)

    def leave(self, state: State) -> tuple[Val, ...]:
        if not self.dtype.is_floating_point:
            return state
        return (_flip_negatives(state[0] - self._turn).bitcast(self.dtype),)

    def __str__(self) -> str:
        return "max" if self.largest else "min"


@dataclass(frozen=True)
class IndexedExtreme(Extreme):
    """Takes elements and their positions, and gives the extreme element and its position.

    NaN wins, and the zeros tie. Of tied elements the first wins, or the `last`.
    """

    last: bool = False
    position_type: DType = int64
    is_ordered: bool = False  # positions rise as a loop meets them, so ties need no comparing

    def identity(self) -> State:
        """Only a slice that is all the losing value can tie with this, and then it is right."""
        loser = self.dtype.lowest if self.largest else self.dtype.highest
        return *super().identity(), lang.const(0, self.position_type), lang.const(loser, self.dtype)

    def enter(self, *elements: Val) -> State:
        x, position = elements
        if not self.dtype.is_floating_point:
            return x, position, x
        key, bits = self._key_type, x.signed_bits()
        size = bits & key.highest
        is_nan = size > self._infinity
        winner = key.highest if self.largest else key.lowest
        return lang.select(is_nan, winner, lang.select(bits < 0, -size, size)), position, x

    def combine(self, a: State, b: State) -> State:
        return self._choose(a, b, (a[0] == b[0]) & (b[1] > a[1] if self.last else b[1] < a[1]))

    def absorb(self, state: State, later: State) -> State:
        if not self.is_ordered:
            return self.combine(state, later)
        return self._choose(state, later, (state[0] == later[0]) & self.last)

    def _choose(self, a: State, b: State, wins_tie: Val) -> State:
        wins = (b[0] > a[0] if self.largest else b[0] < a[0]) | wins_tie
        key = super().combine(a, b)
        return *key, lang.select(wins, b[1], a[1]), lang.select(wins, b[2], a[2])

    def leave(self, state: State) -> tuple[Val, ...]:
        return state[2], state[1].to(int64)

    def __str__(self) -> str:
        return f"arg{super().__str__()}"
