"""Times each launch of a program, in its place among the others."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

_MAX_ROUNDS = 21
_BUDGET = 4.0  # seconds for a whole explanation; each measurement may use a quarter of the rest
_LONG = 10.0  # seconds of a first round that is too long to repeat; a driver may compile in it


class Stopwatch:
    def __init__(self) -> None:
        self._budget = _BUDGET

    def median_seconds(
        self, steps: Sequence[Callable[[], Any]], reset: Callable[[], None] = lambda: None
    ) -> list[float]:
        """Run the steps in order, round after round, so each finds the caches as in a real call."""
        start = time.perf_counter()
        rounds = list(_rounds(steps, reset, deadline=start + self._budget / 4))
        self._budget -= time.perf_counter() - start
        medians: list[float] = np.median(rounds[1:] or rounds, axis=0).tolist()  # the first is cold
        return medians


def _rounds(
    steps: Sequence[Callable[[], Any]], reset: Callable[[], None], deadline: float
) -> Iterator[Any]:
    clock = time.perf_counter
    for count in range(_MAX_ROUNDS):
        marks = [clock()]
        try:
            for step in steps:
                step()
                marks.append(clock())
        finally:
            reset()
        yield np.diff(marks)
        if marks[-1] - marks[0] > _LONG or (count and marks[-1] > deadline):
            return
