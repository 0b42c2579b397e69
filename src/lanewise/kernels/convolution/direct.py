"""Convolution as a matrix product whose left operand, the image's patches, is never formed.

Element k of patch m lies at `patch_offset[m] + element_offset[k]` in the padded image, whatever
its rank, layout, stride and dilation. So one kernel serves them all, and the gradients too.
"""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import float32, float64
from lanewise.ir.sizes import ceil_div
from lanewise.kernels.convolution.offsets import offsets
from lanewise.kernels.convolution.weights import Weights
from lanewise.kernels.frame import kernel
from lanewise.kernels.matmul.blocked import block_rows
from lanewise.kernels.matmul.operands import stored
from lanewise.kernels.matmul.tile import DEPTH
from lanewise.kernels.registry import Task, register
from lanewise.runtime.program import Launch


@register("convolution", dtypes=(float32, float64))
@register("convolution by panels", dtypes=(float32, float64))
def implicit_product(task: Task) -> list[Launch]:
    """A padded (batch, channels, ...) by (groups, a group's channels * kernel, its outputs)."""
    launches: list[Launch] = []
    window, stride, dilation, order = task.parameters[:4]
    assert task.epilogue is not None
    batch, outputs, *counts = task.epilogue.shape
    groups = task.inputs[1].shape[0]
    channels, columns = task.inputs[0].shape[1] // groups, outputs // groups
    image = stored(task.inputs[0], task, launches)
    weights = Weights.of(task, columns, launches)
    tile, (per_sample, per_channel, *per_pixel) = weights.tile, image.strides

    moves = [(n, a * b) for n, a, b in zip(counts, per_pixel, stride)]
    patches = offsets([(batch, per_sample), *moves], task.machine, launches)
    patch = [(channels, per_channel), *((n, a * b) for n, a, b in zip(window, per_pixel, dilation))]
    elements = offsets([patch[dim - 1] for dim in order], task.machine, launches)
    rows, length = batch * sizes.product(counts), channels * sizes.product(window)
    panels = ceil_div(columns, tile.width)
    block = block_rows(rows, groups * panels, tile)

    with kernel("convolution", task.machine) as frame:
        sums = frame.scratch(tile.dtype, block * tile.width)
        m, n, all_k, height, across, group_count = map(
            frame.passed, (rows, columns, length, block, panels, groups)
        )
        with lang.loop(frame.begin, frame.end) as item:
            panel, strip = item % across, item // across
            group, top = strip % group_count, strip // group_count * height
            left, bottom = panel * tile.width, lang.lesser(top + height, m)
            width = lang.lesser(n - left, tile.width)
            a = frame.pointer(image.buffer) + group * frame.passed(channels * per_channel)
            b = weights.panel(frame, {0: group}, panel)
            with lang.loop(0, all_k, DEPTH) as k:
                depth, (first, spacing) = lang.lesser(all_k - k, DEPTH), elements.onward(frame, k)
                with weights.sweep(frame, b.corner(k, 0), depth, width, bottom - top) as step:
                    row, own = top + step.row, sums + step.row * tile.width
                    lines = (row + lang.lesser(r, step.height - 1) for r in range(tile.rows))
                    starts = [a + first + patches.at(frame, line) for line in lines]
                    step.multiply(starts, spacing, own, k > 0)
                    with lang.when(k + depth == all_k):
                        corner = row, group * n + left
                        task.epilogue.run(frame, own, tile.width, corner, (step.height, width))

    cycles = (sizes.minimum(rows, block) + 8) * (length + 8) * tile.vectors // 2
    return [*launches, frame.launch(ceil_div(rows, block) * groups * panels, cycles)]
