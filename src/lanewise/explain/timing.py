"""Times each launch of a program, in its place among the others."""

from __future__ import annotations

import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Key = TypeVar("Key")

_MAX_ROUNDS = 21
_BUDGET = 4.0  # seconds for a whole explanation; each measurement may use a quarter of the rest
_LONG = 10.0  # seconds of a first round that is too long to repeat; a driver may compile in it


class Stopwatch:
    def __init__(self) -> None:
        self._budget = _BUDGET

    def medians(self, measure: Callable[[], dict[Key, float]]) -> dict[Key, float]:
        """Measure round after round, so that each part finds the caches as in a real call."""
        start = time.perf_counter()
        rounds = list(_rounds(measure, deadline=start + self._budget / 4))
        self._budget -= time.perf_counter() - start
        warm = rounds[1:] or rounds
        return {key: statistics.median(each[key] for each in warm) for key in rounds[0]}

    def median(self, run: Callable[[], Any]) -> float:
        return self.medians(lambda: {run: timeit.timeit(run, number=1)})[run]


def _rounds(measure: Callable[[], dict[Key, float]], deadline: float) -> Iterator[dict[Key, float]]:
    for count in range(_MAX_ROUNDS):
        start = time.perf_counter()
        yield measure()
        end = time.perf_counter()
        if end - start > _LONG or (count and end > deadline):
            return
