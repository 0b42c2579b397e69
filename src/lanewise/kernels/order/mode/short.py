"""The modes of many short slices: sort them across the lanes, and measure the runs."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, bool_, int16, int64
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import columns, keys, ties
from lanewise.kernels.order.columns import Columns
from lanewise.kernels.order.mode.elements import COUNT, INDEX, VALUE, counted, may_skip
from lanewise.kernels.order.slices import Elements, Row, Slices
from lanewise.kernels.task import Task


def _load(row: Row, dtype: DType, key_of: Callable[[Val, Val | None], Val]) -> Columns:
    """Keys, and in a second plane whether they count. Those that do not will sort last."""
    task = row.slices.task

    def encode(elements: Elements, _: Val) -> list[Val]:
        counts = counted(task, elements)
        key = key_of(elements.values, counts)
        if counts is None:
            return [key]
        return [lang.select(counts, key, dtype.highest), counts.to(dtype)]

    loaded = Columns(row, dtype, 1 + may_skip(task))
    loaded.load(encode)
    return loaded


def _longest_runs(loaded: Columns, zero: Val) -> tuple[Val, Val]:
    """Each lane's most frequent key, and its count in the type of `zero`."""
    ordered = Columns(loaded.row, loaded.dtype, 1)
    loaded.sort_into(ordered)
    remaining = Var(zero) if may_skip(loaded.row.slices.task) else None
    if remaining is not None:
        with lang.loop(0, loaded.length, brief=True) as position:
            remaining.value += loaded.read(position)[1].to(zero.dtype)
    (first,) = ordered.read(0)
    previous, winner, run, longest = Var(first), Var(first), Var(zero), Var(zero)
    with lang.loop(0, loaded.length, brief=True) as position:
        (key,) = ordered.read(position)
        run.value = lang.select(key == previous.value, run.value, 0) + 1
        length = run.value
        if remaining is not None:
            length = lang.select(remaining.value > 0, length, 0)
            remaining.value -= 1
        winner.value = lang.select(length > longest.value, key, winner.value)
        previous.value, longest.value = key, lang.greater(length, longest.value)
    return winner.value, longest.value


def _last_positions(loaded: Columns, winner: Val, zero: Val) -> Val:
    found = Var(zero)
    with lang.loop(0, loaded.length, brief=True) as position:
        key, *counts = loaded.read(position)
        hit = (key == winner) & (counts[0] != 0) if counts else key == winner
        found.value = lang.select(hit, position.to(zero.dtype), found.value)
    return found.value


def _finish(loaded: Columns, decode: Callable[[Val], Val]) -> None:
    row, dtype = loaded.row, loaded.row.slices.dtype
    fits = loaded.dtype.bits > 8 or row.slices.length < 128
    zero = lang.const(0, loaded.dtype if fits else int16, row.lanes)
    winner, count = _longest_runs(loaded, zero)
    values = decode(winner)
    row.store(COUNT, count.to(int64))
    if INDEX in row.slices.outputs or dtype.is_floating_point:
        index = _last_positions(loaded, winner, zero)
        row.store(INDEX, index.to(int64))
        values = ties.exact(row, values, index)
    row.store(VALUE, values)


def _by_keys(row: Row) -> None:
    dtype = row.slices.dtype
    loaded = _load(row, keys.key_dtype(dtype), lambda values, _: keys.encode(values))
    _finish(loaded, lambda key: keys.decode(key, dtype))


def _as_labels(row: Row) -> Val:
    """Try the rows as int16, which class labels are whatever their dtype. Return if they were."""
    dtype, fails = row.slices.dtype, Var(lang.const(False, bool_))

    def label_of(values: Val, counts: Val | None) -> Val:
        label = values.to(int16)
        differs = label.to(dtype) != values
        differs = differs | (label < 0) if dtype.kind == "uint" else differs
        fails.value |= lang.any_lane(differs if counts is None else differs & counts)
        return label

    loaded = _load(row, int16, label_of)
    with lang.when(~fails.value):
        _finish(loaded, lambda label: label.to(dtype))
    return ~fails.value


def mode_across_lanes(task: Task) -> list[Launch]:
    slices, machine = Slices(task), task.machine
    own = machine.lanes(slices.dtype)
    narrows = slices.dtype.bits > 16 and not columns.is_one_network(slices.length)
    lanes = machine.lanes(int16) if narrows else own
    with kernel("mode_across_lanes", machine) as frame:
        are_labels = Var(lang.const(True, bool_))
        with slices.walk(frame, lanes) as row:
            if narrows:
                with lang.when(are_labels.value):
                    are_labels.value = _as_labels(row)
                with lang.when(~are_labels.value), columns.in_groups(row, own) as group:
                    _by_keys(group)
            else:
                _by_keys(row)
    return [frame.launch(slices.items(lanes), columns.cycles(slices.length) * (lanes // own))]
