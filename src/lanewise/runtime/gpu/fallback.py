"""Runs on the CPU a part of a GPU's module that the device has no kernel for."""

from __future__ import annotations

import functools
import sys
import traceback
import warnings
from collections.abc import Sequence
from itertools import takewhile

from lanewise.runtime.counters import totals
from lanewise.runtime.device_array import DeviceArray
from lanewise.runtime.executable import Executable
from lanewise.runtime.module import Module
from lanewise.runtime.plan import bind
from lanewise.runtime.watching import watched_by

_announced: set[str] = set()


def announce(device: str, reason: str) -> None:
    warning = (
        f"Lanewise: {device} {reason}, so that work is copied to the CPU and runs there. "
        "`lanewise.counters()` counts each time."
    )
    if warning not in _announced:
        warnings.warn(warning, stacklevel=_depth_of_user())
        _announced.add(warning)
    totals.fallbacks += 1


@functools.lru_cache(maxsize=64)
def _loaded(module: Module) -> Executable:
    return Executable(module, "cpu")


def run(module: Module, words: Sequence[int], buffers: list[tuple[DeviceArray, bool]]) -> None:
    """Each buffer comes with whether it is written. A check that fails raises its own error."""
    plan, copies = bind(_loaded(module), words), [array.download() for array, _ in buffers]
    assert plan is not None  # the GPU's module has the guards
    with watched_by(None):  # which also reports these launches as its own
        plan.launch(copies)
    for (array, is_written), copy in zip(buffers, copies):
        if is_written:
            array.upload(copy)


def _depth_of_user() -> int:
    """How many frames lie between the caller and the first that is not Lanewise's."""
    frames = traceback.walk_stack(sys._getframe(1))
    names = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return len([*takewhile(lambda name: name.partition(".")[0] == "lanewise", names)]) + 1
