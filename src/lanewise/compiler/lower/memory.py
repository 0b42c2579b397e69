"""Lets temporaries that are never live together share memory."""

from __future__ import annotations

import bisect
from collections.abc import Collection

from lanewise.ir import sizes
from lanewise.runtime.program import Buffer, Launch


def plan_memory(launches: list[Launch], external: Collection[Buffer]) -> list[list[Buffer]]:
    """Group the temporaries into regions, each as large as its largest member in any call."""
    used = [
        [a.whole for a in launch.arguments if isinstance(a, Buffer) and a.whole not in external]
        for launch in launches
    ]
    last_use = {buffer: step for step, buffers in enumerate(used) for buffer in buffers}
    regions: list[list[Buffer]] = []
    held: dict[Buffer, tuple[int, int]] = {}
    free: list[tuple[int, int]] = []  # (bytes in the traced call, region), smallest first
    for step, buffers in enumerate(used):
        for result, source in launches[step].in_place.items():
            is_free = buffers.count(source) == 1 and last_use[source] == step
            if is_free and result in buffers and source in held and result not in held:
                held[result] = held.pop(source)
                regions[held[result][1]].append(result)
                buffers.remove(source)
        for buffer in buffers:
            if buffer not in held:
                size = sizes.hint(sizes.product(buffer.shape)) * buffer.dtype.itemsize
                room, region = _take_similar(free, size) or (size, len(regions))
                if region == len(regions):
                    regions.append([])
                regions[region].append(buffer)
                held[buffer] = max(room, size), region
        for buffer in dict.fromkeys(buffers):
            if last_use[buffer] == step:
                bisect.insort(free, held[buffer])
    return regions


def _take_similar(free: list[tuple[int, int]], size: int) -> tuple[int, int] | None:
    """A small buffer in a large region would force the next large one to take a new region."""
    place = bisect.bisect(free, (size, -1))
    for candidate in (place, place - 1):
        if 0 <= candidate < len(free) and size // 4 <= free[candidate][0] <= size * 4:
            return free.pop(candidate)
    return None
