"""Times each launch of a program, in its place among the others."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

_MAX_ROUNDS = 21
_PATIENCE = 1.0  # seconds, after which no further round starts


def median_seconds(
    steps: Sequence[Callable[[], Any]], reset: Callable[[], None] = lambda: None
) -> list[float]:
    """Run the steps in order, round after round, so each finds the caches as in a real call."""
    rounds = list(_rounds(steps, reset))
    medians: list[float] = np.median(rounds[1:] or rounds, axis=0).tolist()  # the first is cold
    return medians


def _rounds(steps: Sequence[Callable[[], Any]], reset: Callable[[], None]) -> Iterator[Any]:
    clock = time.perf_counter
    deadline = clock() + _PATIENCE
    for _ in range(_MAX_ROUNDS):
        marks = [clock()]
        try:
            for step in steps:
                step()
                marks.append(clock())
        finally:
            reset()
        yield np.diff(marks)
        if marks[-1] > deadline:
            return
