"""Leaves channels last in what a forward graph saves, so that no pass has to transpose it.

Compiled regions take any strides. PyTorch's views count on the traced ones, so whatever PyTorch
runs in a backward graph gets those back first.
"""

from __future__ import annotations

import torch
from torch import fx

from lanewise.ops.nn.channels_last import MIN_CHANNELS
from lanewise.torch import private
from lanewise.torch.aten import strides
from lanewise.torch.aten.interpret import example


def _is_plain_image(node: fx.Node) -> bool:
    fake = example(node)
    if not isinstance(fake, torch.Tensor) or fake.layout != torch.strided or fake.ndim < 3:
        return False
    shape, steps = (tuple(map(private.example_of, x)) for x in (fake.shape, fake.stride()))
    return shape[1] >= MIN_CHANNELS and steps == strides.dense(shape, [*range(fake.ndim)])


def channels_last_orders(graph: fx.Graph) -> dict[fx.Node, list[int]]:
    """The order of the dims of each tensor that comes from a convolution, and is only saved."""
    reached: set[fx.Node] = set()
    for node in graph.nodes:
        follows = not reached.isdisjoint(node.all_input_nodes) and not private.is_view(node.target)
        carries = isinstance(example(node), tuple | list) or _is_plain_image(node)
        is_ours = node.target is torch.ops.aten.convolution.default and example(node).is_cpu
        if carries and (follows or is_ours):
            reached.add(node)
    saved = filter(_is_plain_image, reached & private.only_saved(graph))
    return {node: [0, *range(2, example(node).ndim), 1] for node in saved}


def may_have_moved(node: fx.Node) -> bool:
    """Whether it is an input that was traced as contiguous, and may have been saved otherwise."""
    is_saved = node.op == "placeholder" and private.position_in_dynamo(node) is None
    return is_saved and _is_plain_image(node)
