"""Loops and branches: inside a region where they can be, and else round compiled bodies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from lanewise.torch import private
from lanewise.torch.aten import control
from lanewise.torch.aten.interpret import body_of, example, needs_conversion, nodes_within, refusal


def is_control(node: fx.Node) -> bool:
    """The second is what the forward pass of training makes of a `while_loop`."""
    is_stacking = private.name_of(node.target) == "while_loop_stack_output"
    return bool(control.recorder_of(node.target)) or is_stacking


def fits_a_region(node: fx.Node) -> bool:
    """A region has no constants, returns only tensors, and knows their sizes before it runs."""
    if not control.recorder_of(node.target):
        return False
    fakes = example(node)
    if not all(torch.is_tensor(fakes[user.args[1]]) for user in node.users if user.users):
        return False
    return all(map(_is_plain, nodes_within(node)))


def _is_plain(node: fx.Node) -> bool:
    if node.op == "get_attr":
        return body_of(node) is not None
    tensors = filter(torch.is_tensor, private.flattened(example(node))[0])
    is_sized = all(
        x.is_cpu and not x.is_complex() and private.follows_from_inputs(x.shape) for x in tensors
    )
    return is_sized and not (needs_conversion(node) and refusal(node))


def in_python(node: fx.Node, compiler: private.Compiler) -> Callable[..., Any]:
    """What the node calls, but with its bodies compiled. PyTorch only decides what runs."""
    graphs = [*filter(None, map(body_of, node.args))]
    compiled = {graph.owning_module: compiler(graph.owning_module) for graph in graphs}
    target = node.target

    def run_bodies(*args: Any) -> Any:
        with private.below_autograd():
            return target(*(compiled[x] if isinstance(x, fx.GraphModule) else x for x in args))

    return run_bodies
