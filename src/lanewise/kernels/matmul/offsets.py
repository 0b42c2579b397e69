"""Several strided dims as one, so that an image's patches are a matrix without being copied."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.launch import Buffer, Launch
from lanewise.ir.sizes import Size, identical
from lanewise.kernels.frame import Frame, kernel, temporary


class Offsets(NamedTuple):
    """Where each element of some dims lies, in C order: a stride apart, or as a table says."""

    length: Size
    spacing: Size | Buffer

    @property
    def is_table(self) -> bool:
        return isinstance(self.spacing, Buffer)

    @property
    def is_unit(self) -> bool:
        return not isinstance(self.spacing, Buffer) and identical(self.spacing, 1)

    def onward(self, frame: Frame, first: Val) -> tuple[Val, Val | Pointer]:
        """From element `first` on: what to add to each offset, and their stride or their table."""
        if isinstance(self.spacing, Buffer):
            return lang.const(0), frame.pointer(self.spacing) + first
        stride = lang.const(1) if self.is_unit else frame.passed(self.spacing)
        return first * stride, stride

    def some(self, frame: Frame, first: Val, valid: Val, count: int) -> list[Val]:
        """`count` offsets from element `first` on. Those from `valid` on repeat the one before."""
        start, spacing = self.onward(frame, first)
        numbers = [lang.const(0), *(lang.lesser(k, valid - 1) for k in range(1, count))]
        return [
            spacing[k] if isinstance(spacing, Pointer) else start + k * spacing for k in numbers
        ]


def offsets(dims: Sequence[tuple[Size, Size]], machine: Machine, launches: list[Launch]) -> Offsets:
    """`dims` are sizes and strides. A table, if they need one, is filled by a launch."""
    runs: list[tuple[Size, Size]] = []
    for size, stride in dims:
        if runs and identical(runs[-1][1], size * stride):
            runs[-1] = runs[-1][0] * size, stride
        elif not identical(size, 1):
            runs.append((size, stride))
    length = sizes.product(size for size, _ in runs)
    if len(runs) <= 1:
        return Offsets(length, runs[0][1] if runs else 0)
    table = temporary(int64, length)
    settings = {f"size{dim}": size for dim, (size, _) in enumerate(runs)}
    settings |= {f"stride{dim}": stride for dim, (_, stride) in enumerate(runs)}
    lines = sizes.product(size for size, _ in runs[:-1])
    launches.append(_filler(machine, len(runs)).launch(lines, 8, table=table, **settings))
    return Offsets(length, table)


@functools.cache
def _filler(machine: Machine, rank: int) -> Frame:
    lanes = machine.lanes(int64)
    with kernel("offsets", machine) as frame:
        table = lang.pointer_to(frame.setting("table"), int64)
        *outer, (length, step) = (
            (frame.setting(f"size{dim}"), frame.setting(f"stride{dim}")) for dim in range(rank)
        )
        with lang.loop(frame.begin, frame.end) as line:
            start, rest = lang.const(0), line
            for size, stride in reversed(outer[1:]):
                start, rest = start + rest % size * stride, rest // size
            start += rest * outer[0][1]
            with lang.loop(0, length, lanes) as k:
                places = lang.iota(lanes) * step + (start + k * step)
                (table + line * length + k).store(places, lang.first_lanes(length - k, lanes))
    return frame
