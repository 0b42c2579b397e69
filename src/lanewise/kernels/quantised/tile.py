"""The micro-kernel: a few rows of activations by one panel.

A block's products are summed exactly, in integers. That sum is then scaled, and added to a float.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from lanewise.ir import lang
from lanewise.ir.dtypes import float32, int8, int16, int32, uint8, uint32
from lanewise.ir.kernel import Function
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.kernels.quantised.scheme import MULTIPLIERS, SCALE, START, STEPS, VECTORS, Scheme

_HALF = STEPS // 2
_WORDS_AHEAD = 256  # panels lie end to end, so this runs on into the next


def most_rows(scheme: Scheme) -> int:
    """As many as leave registers for the operands."""
    return 6 if scheme.machine.registers >= 32 and scheme.lanes > _HALF else 4


def _weights(block: Pointer, step: lang.Operand, vector: int, scheme: Scheme) -> tuple[Val, Val]:
    """The bytes of one vector for `step`, and for the step that is half a block on."""
    words = block + step * scheme.width + vector * scheme.lanes
    first = words.load(scheme.lanes)
    if scheme.bits == 8:
        return first.bitcast(int8), (words + _HALF * scheme.width).load(scheme.lanes).bitcast(int8)
    both = first.bitcast(uint32)
    return (both & 0x0F0F0F0F).bitcast(int8), (both >> 4 & 0x0F0F0F0F).bitcast(int8)


def _activations(half: Pointer, step: lang.Operand, scheme: Scheme) -> Val:
    """One word in every lane. Arm's dot product can pick it from a register."""
    if scheme.machine.byte_dot == "signed":
        assert isinstance(step, int)
        return lang.shuffle(half.load(_HALF), [step] * scheme.lanes).bitcast(int8)
    return lang.splat(half[step], scheme.lanes).bitcast(int8)


def _add_step(
    sums: list[list[Var]],
    rows: Sequence[Pointer],
    block: Pointer,
    step: lang.Operand,
    scheme: Scheme,
) -> None:
    weights = [_weights(block, step, vector, scheme) for vector in range(VECTORS)]
    for row, own in zip(rows, sums):
        activations = [_activations(half, step, scheme) for half in (row, row + _HALF)]
        for total, pair in zip(own, weights):
            if scheme.has_dot:
                for w, x in zip(pair, activations):
                    total.value = lang.dot_bytes(w, x, total.value)
                continue
            low, high = (
                lang.multiply_pairs(w.bitcast(uint8), x) for w, x in zip(pair, activations)
            )
            if scheme.has_multipliers:
                multipliers = lang.splat((row + MULTIPLIERS)[step], scheme.lanes)
                total.value += lang.multiply_pairs(low + high, multipliers.bitcast(int16))
            else:
                total.value += low + high


def _block_sums(rows: Sequence[Pointer], block: Pointer, scheme: Scheme) -> list[list[Val]]:
    """The int32 sums of one block, for each row and vector."""
    lanes, is_narrow = scheme.lanes, scheme.bits == 4 and not scheme.has_dot

    def start(row: Pointer) -> Val:
        return lang.splat(row[START] if scheme.zero else lang.const(0, int32), lanes)

    zero = lang.const(0, int16, 2 * lanes)
    sums = [[Var(zero if is_narrow else start(row)) for _ in range(VECTORS)] for row in rows]
    if scheme.has_dot or len(rows) == 1:
        for step in range(_HALF):
            _add_step(sums, rows, block, step, scheme)
    else:  # unrolled, LLVM would take the rows one by one, and spill all of the weights
        with lang.loop(0, _HALF, brief=True) as number:
            _add_step(sums, rows, block, number, scheme)
    if not is_narrow:
        return [[total.value for total in own] for own in sums]
    return [  # 16 products of a nibble and a byte fit an int16
        [start(row) + lang.multiply_pairs(total.value, zero.like(1)) for total in own]
        for row, own in zip(rows, sums)
    ]


def multiply(
    scheme: Scheme,
    rows: Sequence[Pointer],
    height: Val,
    panel: Pointer,
    blocks: Val,
    sums: Pointer,
    turn: Val,
) -> None:
    """Put the products of the first `height` rows in `sums`, which has room for all of `rows`.

    This is the panel's tile number `turn`. The first fetches just ahead of itself, and the second
    the next panel.
    """
    ahead = lang.select(turn == 1, blocks * scheme.block_words, 0)
    ahead = lang.select(turn == 0, _WORDS_AHEAD, ahead)
    lang.invoke(_routine(scheme, len(rows)), panel, sums, height, blocks, ahead, *rows)


@functools.cache
def _routine(scheme: Scheme, most: int) -> Function:
    """A function of its own has every register to itself, and is built only once."""
    lanes = scheme.lanes
    with lang.function("multiply_blocks", scheme.machine) as function:
        panel, sums = lang.pointer_argument(int32), lang.pointer_argument(float32)
        height, blocks, ahead = (lang.argument() for _ in range(3))
        starts = [lang.pointer_argument(int32) for _ in range(most)]
        for count in sorted({min(2, most), most}):
            with lang.when(height <= count):
                zero = lang.const(0, float32, lanes)
                totals = [[Var(zero) for _ in range(VECTORS)] for _ in range(count)]
                with lang.loop(0, blocks, brief=True) as number:
                    block = panel + number * scheme.block_words
                    with lang.when(ahead != 0):
                        (block + ahead).prefetch_all(scheme.block_words)
                    rows = [start + number * scheme.row_words for start in starts[:count]]
                    _add_block(totals, rows, block, scheme)
                for y, row in enumerate(totals):
                    for x, total in enumerate(row):
                        (sums + (y * scheme.width + x * lanes)).store(total.value)
                lang.return_()
    return function


def _add_block(
    totals: list[list[Var]], rows: Sequence[Pointer], block: Pointer, scheme: Scheme
) -> None:
    sums = _block_sums(rows, block, scheme)
    both = (block + scheme.code_words * scheme.width).load(scheme.lanes)
    scales = [bits.bitcast(float32) for bits in (both << 16, both & -(1 << 16))]
    for row, own_totals, own_sums in zip(rows, totals, sums):
        factor = row.cast(float32)[SCALE]
        for total, whole, scale in zip(own_totals, own_sums, scales):
            total.value = lang.fma(whole.to(float32) * scale, factor, total.value)
