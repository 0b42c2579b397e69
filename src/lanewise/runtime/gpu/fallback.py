"""Runs on the CPU a part of a GPU's program that the device has no kernel for."""

from __future__ import annotations

import sys
import traceback
import warnings
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from lanewise.ir.scope import Evaluator
from lanewise.runtime.counters import totals
from lanewise.runtime.device_array import DeviceArray
from lanewise.runtime.gpu.devices import Device
from lanewise.runtime.plan import Plan
from lanewise.runtime.program import Buffer, Launch, Program
from lanewise.runtime.watching import watched_by

if TYPE_CHECKING:
    from lanewise.runtime.gpu.plan import Places

_announced: set[str] = set()


class HostStep:
    """The launches of one purpose. What they read is copied out, and what they write copied in."""

    def __init__(self, device: Device, code: dict[Launch, Any], evaluate: Evaluator) -> None:
        self.launches, purpose = list(code), next(iter(code)).purpose
        assert purpose is not None
        used = dict.fromkeys(a.whole for x in code for a in x.arguments if isinstance(a, Buffer))
        values = set(purpose.memory.values())
        self._layouts = {b: _layout(b, evaluate) for b in used if b in values}
        self._written = {purpose.memory.get(v) for root in purpose.roots for v in root.outputs}
        if purpose.patch:
            self._written = {purpose.patch[1].whole}
        private = [[buffer] for buffer in used if buffer not in values]
        program = Program([*self._layouts], {}, private, self.launches, [*code.values()])
        self._plan = Plan(program, evaluate)
        self._warning = (
            f"Lanewise: {device.name} {self.launches[0].fallback}, so that work is copied to the "
            "CPU and runs there. `lanewise.counters()` counts each time."
        )

    def announce(self) -> None:
        if self._warning not in _announced:
            warnings.warn(self._warning, stacklevel=_depth_of_user())
            _announced.add(self._warning)
        totals.fallbacks += 1

    def run(self, places: Places) -> None:
        """A check that fails raises its own error."""
        resident = {b: DeviceArray(*places[b] + layout) for b, layout in self._layouts.items()}
        copies = [array.download() for array in resident.values()]
        with watched_by(None):  # the GPU's plan reports these launches as its own
            self._plan.launch(copies)
        for (buffer, array), copy in zip(resident.items(), copies):
            if buffer in self._written:
                array.upload(copy)


def _depth_of_user() -> int:
    """How many frames lie between the caller and the first that is not Lanewise's."""
    frames = traceback.walk_stack(sys._getframe(1))
    names = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return len([*takewhile(lambda name: name.partition(".")[0] == "lanewise", names)]) + 1


def _layout(buffer: Buffer, evaluate: Evaluator) -> tuple[Any, tuple[int, ...], tuple[int, ...]]:
    strides = tuple(evaluate(stride) * buffer.dtype.itemsize for stride in buffer.strides)
    return buffer.dtype.dtype, tuple(map(evaluate, buffer.shape)), strides
