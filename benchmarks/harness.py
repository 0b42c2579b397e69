"""Races Lanewise against its peers: same data, results compared first, medians, pauses between."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from benchmarks import PEERS_NOTE

PAUSE = 0.25  # long enough for the last contender's threads to stop spinning
_ROUNDS = 3  # contenders take turns, so that a slow spell of the machine hits them all


def wait(seconds: float = PAUSE) -> None:
    """Stay busy. After a sleep, some schedulers put all of a contender's threads on one core."""
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        pass


def _times(function: Callable[[], Any], seconds: float, pause: float) -> list[float]:
    wait(pause)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return times


def measure(
    contenders: Mapping[str, Callable[[], Any]], seconds: float = 0.45, pause: float = PAUSE
) -> dict[str, float]:
    """Each contender's median time in seconds, output allocation included."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for function in contenders.values():
        function()
    for _ in range(_ROUNDS):
        for name, function in contenders.items():
            times[name] += _times(function, seconds / _ROUNDS, pause)
    return {name: statistics.median(samples) for name, samples in times.items()}


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


@dataclass
class Row:
    name: str
    ours: float
    peers: dict[str, float]
    limit: float | None = None  # a plain read or copy of the same bytes

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.ours

    def __str__(self) -> str:
        peers = ", ".join(
            f"{name} {duration(t)}" for name, t in sorted(self.peers.items(), key=lambda p: p[1])
        )
        limit = duration(self.limit) if self.limit else ""
        return f"| {self.name} | {duration(self.ours)} | {peers} | {self.ratio:.1f} | {limit} |"


def race(
    name: str,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    check: Callable[[Any], None],
    limit: Callable[[], Any] | None = None,
) -> Row:
    """`check` raises if Lanewise's result is wrong."""
    check(ours())
    times = measure({"lanewise": ours, **peers} | ({"limit": limit} if limit else {}))
    return Row(
        name, times.pop("lanewise"), {peer: times[peer] for peer in peers}, times.get("limit")
    )


def report(title: str, rows: Iterable[Row]) -> list[Row]:
    """Print a Markdown table, a row at a time, and return the rows."""
    print(f"\n### {title}\n\n{PEERS_NOTE}| Work | Lanewise | Peers | Times the fastest | Limit |")
    print("|---|---|---|---|---|")
    printed = []
    for row in rows:
        print(row, flush=True)
        printed.append(row)
    ratios = [row.ratio for row in printed]
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}; lowest {min(ratios):.1f}.")
    return printed
