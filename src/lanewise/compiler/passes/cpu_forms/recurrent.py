"""The CPU's gated recurrent layers, in which each step is one kernel.

The units are padded to whole panels, so that the kernel needs no masks. What the extra units hold
meets no weight.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.ir import sizes
from lanewise.ir.algorithms import RecurrentStep
from lanewise.ir.kernel import Machine
from lanewise.ir.layout import dense_strides
from lanewise.ops.nn.recurrent import over_time, projected
from lanewise.ops.primitives import add_node, copy, reshape
from lanewise.ops.promotion import filled, widened
from lanewise.ops.value import Value


def _layer(
    machine: Machine,
    gates: int,
    input: Value,
    states: Sequence[Value],
    input_weight: Value,
    hidden_weight: Value,
    input_bias: Value | None,
    hidden_bias: Value | None,
    reverse: bool,
    projection: Value | None = None,
) -> list[Value] | None:
    from lanewise.kernels.recurrent import grouping

    if any(x.numel() == 0 for x in states):
        return None
    dtype, (units, length) = widened(input).dtype, (states[-1].shape[1], states[0].shape[1])
    tile, abreast = grouping(machine, dtype, units)
    width = abreast * tile.width
    groups = sizes.ceil_div(units, width)

    def padded(x: Value, dim: int = 0, parts: int = gates) -> Value:
        edges = (0, 0) * (x.ndim - 1 - dim) + (0, groups * width - units)
        wider: Value = x.unflatten(dim, (parts, units)).pad(edges).flatten(dim, dim + 1)
        return wider

    panels = reshape(padded(widened(hidden_weight)), (gates, groups, abreast, tile.width, length))
    panels = panels.permute((1, 0, 2, 4, 3))
    panels = copy(panels, dense_strides(panels.shape))
    bias = filled((gates * units,), 0, dtype) if hidden_bias is None else widened(hidden_bias)
    bias = copy(padded(bias), (1,))

    def step(x: Value, *own: Value) -> list[Value]:
        operands = [x, own[0], own[-1], bias, panels]
        result = dtype, own[-1].shape, dense_strides(own[-1].shape)
        ends = [*add_node(RecurrentStep((1,), gates), operands, *[result] * len(own))]
        if projection is not None:
            ends[0] = projected(ends[0].narrow(1, 0, units), projection)
        return ends

    kept = [states[0] if projection is not None else padded(states[0], 1, 1)]
    kept += [padded(cell, 1, 1) for cell in states[1:]]
    steps = projected(
        input, padded(input_weight), None if input_bias is None else padded(input_bias)
    )
    results = over_time(step, steps, kept, reverse)
    return [x.narrow(-1, 0, like.shape[1]) for x, like in zip(results, (states[0], *states))]


def lstm(
    machine: Machine, input: Value, hidden: Value, cell: Value, **rest: Any
) -> list[Value] | None:
    return _layer(machine, 4, input, [hidden, cell], **rest)


def gru(machine: Machine, input: Value, hidden: Value, **rest: Any) -> list[Value] | None:
    return _layer(machine, 3, input, [hidden], **rest)
