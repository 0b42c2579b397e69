"""Convolution as a matrix product whose left operand, the image's patches, is never formed.

Element k of patch m lies at `patch_offset[m] + element_offset[k]` in the padded image, whatever
its rank, layout, stride and dilation. So one kernel serves them all, and the gradients too.
"""

from __future__ import annotations

from lanewise.ir.algorithms import Convolution
from lanewise.ir.launch import Launch
from lanewise.kernels.matmul.blocked import Left, product
from lanewise.kernels.matmul.offsets import offsets
from lanewise.kernels.matmul.operands import Stored, stored, stored_along
from lanewise.kernels.matmul.slivers import Right
from lanewise.kernels.task import Task


def implicit_product(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    assert task.epilogue is not None
    groups = task.inputs[1].shape[1]
    columns = task.epilogue.shape[1] // groups
    left = _patches(stored(task.inputs[0], task, launches), task, launches)
    right = Right.of(task, columns, launches)
    if not launches and left.is_worth_transposing(columns, right.tile):
        left = _patches(stored_along(1, task.inputs[0], task, launches), task, launches)
    return [*launches, product("convolution", task, left, right, columns, groups)]


def _patches(image: Stored, task: Task, launches: list[Launch]) -> Left:
    assert task.epilogue is not None
    algorithm = task.algorithm_as(Convolution)
    window, stride, dilation = algorithm.kernel, algorithm.stride, algorithm.dilation
    (batch, _, *counts), groups = task.epilogue.shape, task.inputs[1].shape[1]
    channels = task.inputs[0].shape[1] // groups
    per_sample, per_channel, *per_pixel = image.strides
    patch = [(channels, per_channel), *((n, a * b) for n, a, b in zip(window, per_pixel, dilation))]
    elements = offsets([patch[dim - 1] for dim in algorithm.order], task.machine, launches)
    moves = [(n, a * b) for n, a, b in zip(counts, per_pixel, stride)]
    memory = image._replace(strides=(per_sample, channels * per_channel))
    by_sample = Left(memory, (batch, groups), offsets(moves, task.machine, []), elements)
    if by_sample.is_transposed:
        return by_sample
    patches = offsets([(batch, per_sample), *moves], task.machine, launches)
    return Left(memory, (1, groups), patches, elements)
