"""The mode of one slice at a time, by the method that the range of its keys allows."""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int8, int32, int64
from lanewise.ir.lang import Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import histograms, quicksort
from lanewise.kernels.order.mode import counting
from lanewise.kernels.order.mode.elements import report
from lanewise.kernels.order.slices import Slices
from lanewise.kernels.task import Task

_MOST_BINS = 1 << 16  # they stay in the second-level cache
_BINS_PER_ELEMENT = 8  # clearing and searching more than this costs as much as a sort


def mode_of_rows(task: Task) -> list[Launch]:
    slices, machine = Slices(task), task.machine
    dtype, length = counting.stored_dtype(slices), slices.length
    counter = int32 if length < 1 << 31 else int64
    room = length + quicksort.slack(dtype, machine)
    most_bins = sizes.minimum(_BINS_PER_ELEMENT * length, _MOST_BINS)
    most_bins = histograms.BYTE_BINS if dtype is int8 else most_bins
    with kernel("mode_of_rows", machine) as frame, slices.walk(frame) as row:
        bins = frame.scratch(counter, most_bins)
        loaded = counting.load_keys(row, frame.scratch(dtype, room))
        key, count = Var(0), Var(0)
        with lang.when(loaded.spread < frame.size(most_bins).unsigned_bits()):
            used = loaded.spread.signed_bits() + 1
            histograms.clear(bins, used)
            histograms.tally(loaded, bins)
            first, count.value = histograms.fullest(bins, used)
            key.value = loaded.low + first
        if dtype is not int8:
            with lang.otherwise():
                quicksort.sort(loaded.memory, frame.scratch(dtype, room), loaded.size)
                key.value, count.value = counting.longest_run(loaded.memory, loaded.size)
        report(row, key.value, count.value)
    return [frame.launch(slices.items(), 100 + (1 if dtype is int8 else 3) * length)]
