"""Brings both operands of a quantised product into the forms of `scheme`."""

from __future__ import annotations

import operator

from lanewise.ir import lang
from lanewise.ir.algorithms import QuantisedRows
from lanewise.ir.dtypes import float32, int8, int32, uint16
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.launch import Launch
from lanewise.ir.quantised import BITS, BLOCK
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.matmul.operands import stored_along
from lanewise.kernels.quantised.scheme import ROW_WORDS, SCALE, START, VECTORS, Scheme
from lanewise.kernels.task import Task

_LARGEST_CODE = 127
_LARGEST_FOUR = 253  # rounding adds up to 2, and 255 * 128 fits an int16
_LEAST_SCALE = 1 << 23  # the bits of the least normal float32, whose inverse is finite


def _scale(x: Val, scheme: Scheme) -> Val:
    """Magnitudes are compared by their bits, so that a NaN wins, and spreads to the results."""
    low, high = lang.halves(abs(x))
    bounds = lang.greater(low.signed_bits(), high.signed_bits()).bitcast(float32)
    least = (bounds * (1 / _LARGEST_CODE)).signed_bits()
    if scheme.bounds_fours:
        twos = lang.fma(low, 1 / _LARGEST_FOUR, high * (1 / _LARGEST_FOUR))
        fours = twos + lang.shuffle(twos, (lane ^ 1 for lane in range(twos.lanes)))
        least = lang.greater(least, fours.signed_bits())
    return lang.greater(lang.fold_lanes(lang.greater, least), _LEAST_SCALE).bitcast(float32)


def _store_block(x: Val, block: Pointer, scheme: Scheme) -> None:
    scale = _scale(x, scheme)
    codes = lang.round_even(x * (1 / scale)).to(int32)
    block.cast(int8).store(codes.to(int8))
    block[SCALE] = scale.signed_bits()
    block[START] = lang.fold_lanes(operator.add, codes) * -scheme.zero


def rows(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    scheme, (output,) = Scheme(task.machine, task.algorithm_as(QuantisedRows).bits), task.outputs
    assert output is not None
    source, (count, length) = stored_along(1, task.inputs[0], task, launches), task.inputs[0].shape
    with kernel("quantised_rows", task.machine) as frame:
        with lang.loop(frame.begin, frame.end) as row:
            elements = source.start(frame, {0: row})
            blocks = frame.pointer(output) + row * frame.passed(output.shape[1] * ROW_WORDS)

            def step(k: Val, mask: Val | None) -> None:
                block = blocks + (k >> BLOCK.bit_length() - 1) * ROW_WORDS
                _store_block((elements + k).load(BLOCK, mask), block, scheme)

            sweep(lang.const(0), frame.passed(length), BLOCK, step)
    return [*launches, frame.launch(count, length)]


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
