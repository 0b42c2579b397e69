"""Brings both operands of a quantised product into the forms of `scheme`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from lanewise.ir import lang
from lanewise.ir.algorithms import QuantisedRows
from lanewise.ir.dtypes import float32, int8, int16, int32, uint16
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.launch import Launch
from lanewise.ir.quantised import BITS, BLOCK
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.matmul.operands import stored_along
from lanewise.kernels.quantised.scheme import MULTIPLIERS, SCALE, START, VECTORS, Scheme
from lanewise.kernels.task import Task

_LARGEST_CODE = 127
# Of a four's elements of either sign. Rounding adds up to 2, and 128 * 255 fits an int16.
# It divides by 4, so that equal elements need no rounding.
_LARGEST_SUM = 124
_LARGEST_MULTIPLIER = 1024
_LEAST_SCALE = 1 << 23  # the bits of the least normal float32, whose inverse is finite


def _largest(scales: Val) -> Val:
    """They are compared by their bits, so that a NaN wins, and spreads to the results."""
    bits = lang.fold_lanes(lang.greater, scales.signed_bits())
    return lang.greater(bits, _LEAST_SCALE).bitcast(float32)


def _sums_of_fours(x: Val) -> Val:
    twos = operator.add(*lang.halves(x))
    evens, odds = (lang.shuffle(twos, range(first, twos.lanes, 2)) for first in (0, 1))
    total: Val = evens + odds
    return total


def _store_scales(x: Val, block: Pointer, scheme: Scheme) -> None:
    if scheme.has_multipliers:
        small = x * (0.5 / _LARGEST_SUM / _LARGEST_MULTIPLIER)  # so that no sum overflows
        least = _sums_of_fours(abs(small)) + abs(_sums_of_fours(small))
        scale = _largest(least)
        # This rounds up, but not a quotient that is whole except for its own rounding.
        fours = lang.round_even(lang.fma(least / scale, _LARGEST_MULTIPLIER, 0.499))
        (block + MULTIPLIERS).cast(int16).store(lang.greater(fours.to(int32), 1).to(int16))
    else:
        scale = _largest(abs(x) * (1 / _LARGEST_CODE))
    block[SCALE] = scale.signed_bits()


def _store_codes(x: Val, block: Pointer, scheme: Scheme) -> None:
    scale = block.cast(float32)[SCALE]
    if scheme.has_multipliers:
        fours = (block + MULTIPLIERS).cast(int16).load(BLOCK // 4).to(int32).to(float32)
        spread = (element // 2 % fours.lanes for element in range(BLOCK))
        codes = lang.round_even(x * lang.shuffle(1 / (fours * scale), spread))
        terms = _sums_of_fours(codes) * fours
    else:
        terms = codes = lang.round_even(x * (1 / scale))
    block.cast(int8).store(codes.to(int32).to(int8))
    block[START] = lang.fold_lanes(operator.add, terms.to(int32)) * -scheme.zero


def rows(task: Task) -> list[Launch]:
    """A block is one long chain of steps. In two passes, the processor overlaps more of them."""
    launches: list[Launch] = []
    scheme, (output,) = Scheme(task.machine, task.algorithm_as(QuantisedRows).bits), task.outputs
    assert output is not None
    source, (count, length) = stored_along(1, task.inputs[0], task, launches), task.inputs[0].shape
    with kernel("quantised_rows", task.machine) as frame, lang.loop(frame.begin, frame.end) as row:
        elements = source.start(frame, {0: row})
        blocks = frame.pointer(output) + row * frame.passed(output.shape[1] * scheme.row_words)

        def step(store: Callable[[Val, Pointer, Scheme], None], k: Val, mask: Val | None) -> None:
            block = blocks + (k >> BLOCK.bit_length() - 1) * scheme.row_words
            store((elements + k).load(BLOCK, mask), block, scheme)

        for store in (_store_scales, _store_codes):
            sweep(lang.const(0), frame.passed(length), BLOCK, partial(step, store))
    return [*launches, frame.launch(count, 3 * length // 2)]


def panels(task: Task) -> list[Launch]:
    """Columns past the weight's last repeat it, and reach no result."""
    launches: list[Launch] = []
    scheme, (output,) = Scheme(task.machine, BITS[task.inputs[0].dtype]), task.outputs
    assert output is not None
    codes, scales = (stored_along(len(x.shape) - 1, x, task, launches) for x in task.inputs)
    (columns, blocks), lanes = task.inputs[1].shape, scheme.lanes
    flip = 0x80808080 if scheme.zero == 128 else 0
    with kernel("quantised_panels", task.machine) as frame:
        last, count = frame.passed(columns - 1), frame.passed(blocks)
        with lang.loop(frame.begin, frame.end) as item, lang.loop(0, scheme.width) as column:
            own = lang.lesser(item * scheme.width + column, last)
            with lang.loop(0, count) as block:
                target = frame.pointer(output) + (item * count + block) * scheme.block_words
                words = codes.start(frame, {0: own, 1: block}).cast(int32)
                for k in range(scheme.code_words):
                    target[k * scheme.width + column] = words[k] ^ flip
                halves = (target + scheme.code_words * scheme.width).cast(uint16)
                scale = scales.start(frame, {0: own, 1: block}).cast(uint16)[0]
                halves[column % lanes * VECTORS + column // lanes] = scale
    return [*launches, frame.launch(output.shape[0], blocks * scheme.block_words)]
