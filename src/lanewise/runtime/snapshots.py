"""Copies of another library's memory, to tell in one native call whether any of it has changed."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence

import numpy as np

from lanewise.ir import lang
from lanewise.ir.dtypes import int64, uint8
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Var
from lanewise.runtime import kernel_cache
from lanewise.runtime.buffers import address_of

_FIELDS = 5


class Snapshot:
    """Of `count` pieces of `length` bytes, which lie `step` apart. It keeps no memory alive."""

    def __init__(self, address: int, count: int, step: int, length: int) -> None:
        memory = (ctypes.c_uint8 * ((count - 1) * step + length)).from_address(address)
        self._copy = np.ndarray((count, length), np.uint8, memoryview(memory), 0, (step, 1)).copy()
        self.row = address, address_of(self._copy), count, step, length


class Comparison:
    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self._snapshots = snapshots  # whose copies the table points to
        self._table = np.array([snapshot.row for snapshot in snapshots], np.int64)
        self._arguments = address_of(self._table), len(snapshots)

    def differs(self) -> bool:
        return _routine()(*self._arguments) != 0


def _differs(machine: Machine) -> Function:
    """differs(table, rows). No branch depends on the data, so its cache misses overlap."""
    with lang.function("differs", machine) as function:
        table, rows = lang.pointer_argument(int64), lang.argument()
        changes = [Var(lang.const(0, uint8, lanes)) for lanes in (64, 8, 1)]
        with lang.loop(0, rows * _FIELDS, _FIELDS) as row:
            address, copy, count, step, length = (table[row + k] for k in range(_FIELDS))
            with lang.loop(0, count) as piece:
                now = lang.pointer_to(address + piece * step, uint8)
                before, done = lang.pointer_to(copy + piece * length, uint8), lang.const(0)
                for bits in changes:
                    lanes = bits.value.lanes
                    with lang.loop(done, length & -lanes, lanes) as at:
                        bits.value |= (now + at).load(lanes) ^ (before + at).load(lanes)
                    done = length & -lanes
        wide, narrow, single = (lang.any_lane(bits.value != 0) for bits in changes)
        lang.return_(wide | narrow | single)
    return function


@functools.cache
def _routine() -> Callable[[int, int], int]:
    signature = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)
    return signature(kernel_cache.routine_address(_differs, optimise=True))
