"""Exact quantiles of data that comes in pieces, and that nobody can hold at once.

Elements are integer keys. Each pass over the pieces counts some more leading bits, among the keys
that begin as a wanted one is known to. What is kept is counts, so ties cost no memory.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lanewise.errors import ArgumentError
from lanewise.ir.dtypes import DType, as_dtype, int64
from lanewise.numpy.labels import of_numbers
from lanewise.numpy.missing import Data, Form
from lanewise.numpy.translation import Translation, operator
from lanewise.runtime.buffers import Array
from lanewise.tensor.tensor import Tensor

_FEW_PREFIXES = 4  # their comparisons are spelled out
_SLAB = 1 << 21  # elements that are counted at a time, which bounds the temporaries
_FIRST_BITS = {8: 8, 16: 16, 32: 16, 64: 22}
_MOST_BITS, _LEAST_BITS = 21, 8  # of a later pass
_COUNTS_BITS = 23  # of how many counts a pass may give, for all q


class Counts(NamedTuple):
    """How many keys begin in each way."""

    prefixes: Array  # ascending
    counts: Array
    nans: int


class Brackets(NamedTuple):
    """What is known of each wanted key."""

    prefixes: Array
    ranks: Array  # among the keys with that prefix
    candidates: int  # how many keys have any of those prefixes
    total: int
    nans: int


def _tallied(prefixes: Data, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
    distinct, codes = of_numbers(prefixes)
    return distinct.values.to(int64), operator("tally")(codes, distinct.values.shape[0], weights)


def _count(a: Data, shift: int, known: Tensor | None, known_shift: int) -> tuple[Tensor, ...]:
    keys, counted, present = operator("order_keys")(a.values), a.counted(True), a.present()
    nans = (a.is_nan() if present is None else a.is_nan() & present).sum()
    if known is None:
        return *_tallied(Data(keys >> shift, None if counted is None else ~counted)), nans
    known = known.to(keys.dtype)
    leading = keys >> known_shift
    if len(known) <= _FEW_PREFIXES:
        is_kept = functools.reduce(Tensor.logical_or, [leading == own for own in known.unbind(0)])
    else:
        is_kept = (leading == known.unsqueeze(1)).any(0)
    kept = keys[is_kept if counted is None else is_kept & counted]
    return *_tallied(Data(kept >> shift)), nans


def _merge(prefixes: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    return _tallied(Data(prefixes), counts)


def _ranks(total: Tensor, dtype: DType, q: Tensor | None, method: str) -> Any:
    return operator("quantile_ranks")(total, dtype, q, method)


def _result(keys: Tensor, total: Tensor, dtype: DType, q: Tensor | None, *settings: Any) -> Any:
    return operator("quantile_of_keys")(keys, total, dtype, q, *settings)


_COUNT, _MERGE, _RANKS, _RESULT = (
    Translation(function, "quantile").on_tensors for function in (_count, _merge, _ranks, _result)
)


def merged(parts: Iterable[Counts]) -> Counts:
    def both(a: Counts, b: Counts) -> Counts:
        prefixes, counts = _MERGE(*map(np.concatenate, zip(a[:2], b[:2])))
        return Counts(prefixes.numpy(), counts.numpy(), a.nans + b.nans)

    return functools.reduce(both, parts)


@dataclass(frozen=True)
class Narrowing:
    """`count` each piece, `advance` by the `merged` counts, and repeat for each of `passes`."""

    dtype: np.dtype[Any]
    q: float | tuple[float, ...] | None  # None is the median
    method: str
    nodata: Any

    @property
    def _numbers(self) -> DType:
        return int64 if self.dtype.kind in "mM" else as_dtype(self.dtype)

    @property
    def _points(self) -> Array | None:
        return None if self.q is None else np.array(self.q)

    @property
    def _shifts(self) -> list[int]:
        """How many low bits each pass leaves unknown."""
        affordable = _COUNTS_BITS - (np.size(self.q or 0) - 1).bit_length()
        bits, step = 8 * self.dtype.itemsize, max(min(affordable, _MOST_BITS), _LEAST_BITS)
        return [*range(bits - _FIRST_BITS[bits], 0, -step), 0]

    @property
    def passes(self) -> range:
        return range(len(self._shifts))

    def count(self, number: int, piece: Array, progress: Brackets | None = None) -> Counts:
        known = None if progress is None else np.unique(progress.prefixes)
        flat, settings = (
            np.ravel(piece, "K"),
            (self._shifts[number], known, self._shifts[number - 1]),
        )

        def of_slab(start: int) -> Counts:
            data = Form(flat[start : start + _SLAB], self.nodata).data
            prefixes, counts, nans = _COUNT(data, *settings)
            return Counts(prefixes.numpy(), counts.numpy(), int(nans))

        return merged(map(of_slab, range(0, max(flat.size, 1), _SLAB)))

    def advance(self, number: int, found: Counts, progress: Brackets | None = None) -> Brackets:
        bounds = np.append(0, np.cumsum(found.counts))
        total = int(bounds[-1])
        if progress is None:
            ranks = _RANKS(
                np.array(max(total, 1)), self._numbers, self._points, self.method
            ).numpy()
            progress = Brackets(np.zeros_like(ranks), ranks, total, total, found.nans)
        else:
            if total != progress.candidates:
                raise ArgumentError(
                    "the data is read in several passes, and has changed between them"
                )
            gained = self._shifts[number - 1] - self._shifts[number]
            firsts = np.searchsorted(found.prefixes >> gained, progress.prefixes)
            ranks = bounds[firsts] + progress.ranks
        if not total:
            return progress
        places = np.searchsorted(bounds, ranks, "right") - 1
        candidates = int(found.counts[np.unique(places)].sum())
        return Brackets(found.prefixes[places], ranks - bounds[places], candidates, *progress[3:])

    def result(self, progress: Brackets) -> Array:
        """After the last pass, if any element counts."""
        is_time = self.dtype.kind in "mM"
        settings = self._numbers, self._points, self.method, is_time
        found: Array = _RESULT(progress.prefixes, np.array(progress.total), *settings).numpy()
        return found.view(self.dtype.newbyteorder("=")) if is_time else found
