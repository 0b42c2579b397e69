"""The strides that eager PyTorch gives a result."""

from __future__ import annotations

import torch
from torch import fx

from lanewise.ir import layout
from lanewise.torch import private
from lanewise.torch.aten.dtypes import obstacle
from lanewise.torch.aten.interpret import example

# PyTorch calls these elementwise, but they lay their results out by rules of their own.
_KEEP_THEIR_LAYOUT = ("aten.clone.", "aten.masked_fill.", "aten.pow.Scalar")


def memory_orders(graph: fx.Graph) -> dict[fx.Node, list[int]]:
    """The dims of each tensor, from the slowest to the fastest.

    PyTorch's tracer gets them wrong for elementwise operators that it models as several, such as
    `copysign`, so eager's rule is applied to those afresh.
    """
    orders: dict[fx.Node, list[int]] = {}
    moving: dict[fx.Node, tuple[int, ...]] = {}  # strides, with 0 for a dim of size 1
    for node in graph.nodes:
        fake = example(node)
        if not isinstance(fake, torch.Tensor) or obstacle(fake, pairs=True):
            continue
        steps, shape = (tuple(map(private.example_of, x)) for x in (fake.stride(), fake.shape))
        order = traced_order(fake)
        if _is_elementwise(node) and not is_restrided(node):
            operands = [moving[x] for x in node.all_input_nodes if x in moving]
            ruled = layout.memory_order(fake.ndim, *operands)
            if [d for d in ruled if shape[d] > 1] != [d for d in order if shape[d] > 1]:
                order, steps = ruled, dense(shape, ruled)
        orders[node], moving[node] = order, tuple(s * (n > 1) for s, n in zip(steps, shape))
    return orders


def traced_order(fake: torch.Tensor) -> list[int]:
    steps, shape = ([*map(private.example_of, x)] for x in (fake.stride(), fake.shape))
    return sorted(range(fake.ndim), key=lambda dim: (-steps[dim], shape[dim] == 1))


def _is_elementwise(node: fx.Node) -> bool:
    name = private.name_of(node.target)
    if not private.is_overload(node.target) or name.startswith(_KEEP_THEIR_LAYOUT):
        return False
    return torch.Tag.pointwise in node.target.tags or name.startswith("aten.floor_divide.")


def is_restrided(node: fx.Node) -> bool:
    """Whether the graph takes a view of the node that counts on the strides it was traced with."""
    return any(
        private.name_of(user.target).startswith(
            ("aten.as_strided.", "aten.view", "aten._unsafe_view")
        )
        or (private.is_view(user.target) and is_restrided(user))
        for user in node.users
    )


def dense(shape: tuple[int, ...], order: list[int]) -> tuple[int, ...]:
    result, step = [0] * len(shape), 1
    for dim in reversed(order):
        result[dim] = step
        step *= max(shape[dim], 1)
    return tuple(result)


def strides_of(node: fx.Node, order: list[int], shape: tuple[int, ...]) -> tuple[int, ...]:
    """Dense strides in that order. Those that address nothing still say what the layout is."""
    theirs = map(private.expression_of, example(node).stride())
    return tuple(
        given if (size == 1 or 0 in shape) and isinstance(given, int) else step
        for size, step, given in zip(shape, dense(shape, order), theirs)
    )
