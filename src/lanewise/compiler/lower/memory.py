"""Lets temporaries that are never live together share memory."""

from __future__ import annotations

import bisect
from dataclasses import replace

from lanewise.compiler.lower.steps import BySizeClass, Launches, Schedule, flattened
from lanewise.ir import sizes
from lanewise.ir.in_place import Visibility
from lanewise.ir.launch import Buffer
from lanewise.ir.scope import late_symbols
from lanewise.targets.target import Target


def plan_memory(schedule: Schedule, target: Target) -> Schedule:
    """Group the temporaries into regions, each as large as its largest member in any call.

    Those of late sizes have regions of their own, which get their memory as the call runs.
    """
    uses, replaced = _uses(schedule)
    last_use = {buffer: turn for turn, buffers in enumerate(uses) for buffer in buffers}
    regions: list[list[Buffer]] = []
    held: dict[Buffer, tuple[int, int]] = {}
    # By whether they are late: (bytes in the traced call, region), smallest first.
    free: tuple[list[tuple[int, int]], ...] = [], []
    for turn, buffers in enumerate(uses):
        for result, source in replaced.get(turn, {}).items():
            is_free = buffers.count(source) == 1 and last_use[source] == turn
            is_new = result in buffers and result not in held
            if is_free and is_new and source in held and not _is_late(result):
                held[result] = held.pop(source)
                regions[held[result][1]].append(result)
                buffers.remove(source)
        for buffer in buffers:
            if buffer not in held:
                size = sizes.hint(sizes.product(buffer.shape)) * buffer.dtype.itemsize
                room, region = _take_similar(free[_is_late(buffer)], size) or (size, len(regions))
                if region == len(regions):
                    regions.append([])
                regions[region].append(buffer)
                held[buffer] = max(room, size), region
        for buffer in dict.fromkeys(buffers):
            if last_use[buffer] == turn:
                bisect.insort(free[_is_late(buffer)], held[buffer])
    return replace(schedule, regions=regions)


def _uses(schedule: Schedule) -> tuple[list[list[Buffer]], dict[int, dict[Buffer, Buffer]]]:
    """The temporaries that are in use, turn by turn, and those that a result may replace."""
    uses: list[list[Buffer]] = []
    undoing: list[Buffer] = []  # which may run after any step
    replaced = {}
    for step in flattened(schedule.steps):
        if isinstance(step, BySizeClass):
            replaced[len(uses)] = step.replaces
        if not isinstance(step, Launches):
            uses.append(step.buffers)
        elif step.fallback:
            uses.append(step.shared.copy())
        else:
            uses += [launch.buffers for launch in step.launches]
        if isinstance(step, Launches) and step.visibility is Visibility.UNDO:
            undoing += step.buffers
    arrays = set(schedule.arrays)
    return [[b.whole for b in each if b.whole not in arrays] for each in [*uses, undoing]], replaced


def _is_late(buffer: Buffer) -> bool:
    return bool(late_symbols(*buffer.shape))


def _take_similar(free: list[tuple[int, int]], size: int) -> tuple[int, int] | None:
    """A small buffer in a large region would force the next large one to take a new region."""
    place = bisect.bisect(free, (size, -1))
    for candidate in (place, place - 1):
        if 0 <= candidate < len(free) and size // 4 <= free[candidate][0] <= size * 4:
            return free.pop(candidate)
    return None
