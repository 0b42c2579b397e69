"""Sorts many short slices at once, by a network across the lanes."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir import lang
from lanewise.ir.dtypes import SIGNED, DType, bool_, int64
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import columns, keys
from lanewise.kernels.order.columns import Columns
from lanewise.kernels.order.slices import Elements, Row, Slices, rows_are_adjacent, slice_length
from lanewise.kernels.order.sorting import words
from lanewise.kernels.order.sorting.words import INDICES, VALUES, key_of, value_of
from lanewise.kernels.task import Task


def _indexed_dtype(task: Task) -> DType:
    """Holds a key above a position. For 64-bit keys, each has a plane of it."""
    bits = task.inputs[0].dtype.bits
    return SIGNED[32 if bits == 8 and slice_length(task) > 256 else min(2 * bits, 64)]


def _sort_with_positions(row: Row) -> None:
    task, dtype, key_bits = row.slices.task, _indexed_dtype(row.slices.task), row.slices.dtype.bits
    are_apart = key_bits == dtype.bits

    def encode(elements: Elements, position: Val) -> list[Val]:
        key = key_of(task, elements.values)
        return [key, position] if are_apart else [words.pack(key, position, dtype)]

    def write(row: Row, planes: Sequence[Val], rank: Val, mask: Val | None) -> None:
        key, positions = planes if are_apart else words.unpack(planes[0], key_bits)
        words.write(row, key, positions, rank, mask)

    loaded = Columns(row, dtype, 1 + are_apart)
    loaded.load(encode)
    loaded.sort_into(loaded)
    loaded.unload(words.wanted_count(task), write, task.machine.lanes(int64))


def _sort_keys(row: Row) -> None:
    """Rows with -0, or an unusual NaN, need their positions after all."""
    task, dtype = row.slices.task, row.slices.dtype
    loses_bits = Var(lang.const(False, bool_))

    def encode(elements: Elements, _: Val) -> list[Val]:
        key = key_of(task, elements.values)
        if dtype.is_floating_point:
            decoded = value_of(task, key).signed_bits()
            loses_bits.value |= lang.any_lane(decoded != elements.values.signed_bits())
        return [key]

    def write(row: Row, planes: Sequence[Val], rank: Val, mask: Val | None) -> None:
        row.store(VALUES, value_of(task, planes[0]), rank, mask)

    loaded = Columns(row, keys.key_dtype(dtype), 1)
    loaded.load(encode)
    with lang.when(~loses_bits.value):
        loaded.sort_into(loaded)
        loaded.unload(words.wanted_count(task), write, row.lanes)
    if dtype.is_floating_point:
        with lang.otherwise():
            with columns.in_groups(row, task.machine.lanes(_indexed_dtype(task))) as group:
                _sort_with_positions(group)


def _copying_pays(task: Task) -> bool:
    """Rows are copied by masked vectors, which cost more than a network if they are emulated."""
    is_wide = task.inputs[0].dtype.itemsize >= (task.machine.masked_bytes or 4)
    return is_wide and not rows_are_adjacent(task) and slice_length(task) > columns.TINY


def _copy_if_in_order(rows: Row) -> Val:
    """Whether all the rows were in order. It stops at the first that is not."""
    whole = lang.const(0), rows.frame.size(rows.slices.length)
    in_order = Var(lang.const(True, bool_))
    with columns.in_groups(rows, 1) as row:
        in_order.value = words.is_in_order(row, whole)
        lang.break_if(~in_order.value)
        words.copy_out(row, whole)
    return in_order.value


def sort_across_lanes(task: Task) -> list[Launch]:
    slices = Slices(task)
    has_positions = INDICES in slices.outputs
    lanes = task.machine.lanes(_indexed_dtype(task) if has_positions else slices.dtype)
    with kernel("sort_across_lanes", task.machine) as frame, slices.walk(frame, lanes) as row:
        if has_positions and _copying_pays(task):
            with lang.when(~_copy_if_in_order(row)):
                _sort_with_positions(row)
        else:
            (_sort_with_positions if has_positions else _sort_keys)(row)
    stores = words.wanted_count(task) * lanes
    return [frame.launch(slices.items(lanes), columns.cycles(slices.length) + stores)]
