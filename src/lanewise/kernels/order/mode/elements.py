"""Which elements count toward a mode, and how the winner is reported."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.algorithms import Mode
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Val, Var
from lanewise.kernels.order import keys, ties
from lanewise.kernels.order.slices import Elements, Row, has_mask
from lanewise.kernels.task import Task

VALUE, INDEX, COUNT = range(3)


def may_skip(task: Task) -> bool:
    skips = task.algorithm_as(Mode).skips_nans
    return has_mask(task) or (skips and task.inputs[0].dtype.is_floating_point)


def counted(task: Task, elements: Elements, mask: Val | None = None) -> Val | None:
    """The lanes of `mask` whose elements count. None if all do."""
    if not may_skip(task):
        return mask
    result = ~keys.is_nan(elements.values)
    for condition in (elements.present, mask):
        result = result if condition is None else result & condition
    return result


def _last_position(row: Row, key: Val) -> Val:
    """Search from the end, in ever longer stretches."""
    lanes = lang.machine().lanes(row.slices.dtype)
    found, stop, stretch = Var(-1), Var(row.frame.size(row.slices.length)), Var(lanes)

    def step(position: Val, elements: Elements, mask: Val | None) -> None:
        hits, mask = keys.encode(elements.values) == key, counted(row.slices.task, elements, mask)
        bits = lang.mask_bits(hits if mask is None else hits & mask)
        last = position + 63 - lang.leading_zeros(bits).to(int64)
        found.value = lang.select(bits == 0, found.value, last)

    with lang.forever():
        start = lang.greater(stop.value - stretch.value, 0)
        row.scan(step, lanes, (start, stop.value))
        lang.break_if((found.value >= 0) | (start == 0))
        stop.value, stretch.value = start, lang.lesser(2 * stretch.value, 64 * lanes)
    return lang.greater(found.value, 0)


def report(row: Row, key: Val, count: Val) -> None:
    """Write the outputs of a single row whose mode has this key."""
    dtype = row.slices.dtype
    key = key.to(keys.key_dtype(dtype))
    value = Var(keys.decode(key, dtype))
    if INDEX in row.slices.outputs:
        index = _last_position(row, key)
        row.store(INDEX, index)
        value.value = row.load(index).values
    elif dtype.is_floating_point:
        with lang.when(ties.shares_key(value.value)):
            value.value = row.load(_last_position(row, key)).values
    row.store(VALUE, value.value)
    row.store(COUNT, count)
