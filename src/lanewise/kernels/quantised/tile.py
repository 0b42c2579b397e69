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
from lanewise.kernels.quantised.scheme import ROW_WORDS, SCALE, START, STEPS, VECTORS, Scheme

_HALF = STEPS // 2
_LINE_WORDS = 16  # of a cache line
_WORDS_AHEAD = 512  # panels lie end to end, so this runs on into the next


def most_rows(scheme: Scheme) -> int:
    """As many as leave registers for the operands."""
    return 6 if scheme.machine.registers >= 32 else 4


def _weights(block: Pointer, step: int, vector: int, scheme: Scheme) -> tuple[Val, Val]:
    """The bytes of one vector for `step`, and for the step that is half a block on."""

    def words(number: int) -> Val:
        return (block + (number * scheme.width + vector * scheme.lanes)).load(scheme.lanes)

    if scheme.bits == 8:
        return words(step).bitcast(int8), words(step + _HALF).bitcast(int8)
    both = words(step).bitcast(uint32)
    return (both & 0x0F0F0F0F).bitcast(int8), (both >> 4 & 0x0F0F0F0F).bitcast(int8)


def _pair_products(weights: Val, activations: Val, scheme: Scheme) -> Val:
    if scheme.bits == 8:  # only one factor may be signed
        weights, activations = abs(weights), lang.with_sign(activations, weights)
    return lang.multiply_pairs(weights.bitcast(uint8), activations)


def _widened(sums: Val) -> Val:
    return lang.multiply_pairs(sums, sums.like(1))


def _block_sums(rows: Sequence[Pointer], block: Pointer, scheme: Scheme) -> list[list[Val]]:
    """The int32 sums of one block, for each row and vector."""
    lanes, is_narrow = scheme.lanes, scheme.bits == 4 and not scheme.has_dot
    starts = [lang.splat(x[START] if scheme.zero else lang.const(0, int32), lanes) for x in rows]
    firsts = [lang.const(0, int16, 2 * lanes)] * len(rows) if is_narrow else starts
    sums = [[first] * VECTORS for first in firsts]
    for step in range(_HALF):
        weights = [_weights(block, step, vector, scheme) for vector in range(VECTORS)]
        for row, own in zip(rows, sums):
            activations = [lang.splat(row[k], lanes).bitcast(int8) for k in (step, step + _HALF)]
            for vector, pair in enumerate(weights):
                if scheme.has_dot:
                    for w, x in zip(pair, activations):
                        own[vector] = lang.dot_bytes(w, x, own[vector])
                else:
                    low, high = (_pair_products(w, x, scheme) for w, x in zip(pair, activations))
                    own[vector] += low + high if is_narrow else _widened(low + high)
    if is_narrow:  # 16 products of a nibble and a byte fit an int16
        return [[start + _widened(x) for x in own] for start, own in zip(starts, sums)]
    return sums


def multiply(
    scheme: Scheme, rows: Sequence[Pointer], height: Val, panel: Pointer, blocks: Val, sums: Pointer
) -> None:
    """Put the products of the first `height` rows in `sums`, which has room for all of `rows`."""
    lang.invoke(_routine(scheme, len(rows)), panel, sums, height, blocks, *rows)


@functools.cache
def _routine(scheme: Scheme, most: int) -> Function:
    """A function of its own has every register to itself, and is built only once."""
    lanes = scheme.lanes
    with lang.function("multiply_blocks", scheme.machine) as function:
        panel, sums = lang.pointer_argument(int32), lang.pointer_argument(float32)
        height, blocks = lang.argument(), lang.argument()
        starts = [lang.pointer_argument(int32) for _ in range(most)]
        for count in sorted({min(2, most), most}):
            with lang.when(height <= count):
                zero = lang.const(0, float32, lanes)
                totals = [[Var(zero) for _ in range(VECTORS)] for _ in range(count)]
                with lang.loop(0, blocks, brief=True) as number:
                    block = panel + number * scheme.block_words
                    for line in range(0, scheme.block_words, _LINE_WORDS):
                        (block + (_WORDS_AHEAD + line)).prefetch()
                    rows = [start + number * ROW_WORDS for start in starts[:count]]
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
