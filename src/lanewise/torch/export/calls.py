"""An exported graph as one list of calls, with its `no_grad` and `autocast` blocks opened."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from lanewise.torch import private


@dataclass(eq=False)
class Call:
    """A node, with the `getitem`s that take its result apart. Its arguments are never tuples."""

    node: fx.Node
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    autocasts: tuple[Any, ...]  # the arguments of the blocks around it, outermost first
    inputs: list[fx.Node] = field(init=False, default_factory=list)
    results: list[fx.Node] = field(init=False)

    def __post_init__(self) -> None:
        fx.node.map_arg((self.args, self.kwargs), self.inputs.append)
        self.results = [*_leaves(self.node)]

    def run(self, known: dict[fx.Node, Any]) -> None:
        args, kwargs = fx.node.map_arg((self.args, self.kwargs), known.__getitem__)
        with contextlib.ExitStack() as blocks:
            for arguments in self.autocasts:
                blocks.enter_context(torch.autocast(*arguments))
            known[self.node] = self.node.target(*args, **kwargs)
        for part in parts_of(self.node):
            known[part] = known[part.args[0]][part.args[1]]


def parts_of(node: fx.Node) -> Iterator[fx.Node]:
    for user in node.users:
        if user.target is operator.getitem:
            yield user
            yield from parts_of(user)


def _leaves(node: fx.Node) -> Iterator[fx.Node]:
    parts = (node, *parts_of(node))
    return (part for part in parts if not isinstance(part.meta.get("val"), tuple | list))


def calls_of(graph: fx.Graph) -> tuple[list[Call], Sequence[Any]]:
    """The calls in order, and what the graph returns."""
    calls: list[Call] = []
    same: dict[fx.Node, Any] = {}  # what a block's inputs and results are outside and inside it

    def resolved(arguments: Any) -> Any:
        return fx.node.map_arg(arguments, lambda node: same.get(node, node))

    def visit(graph: fx.Graph, autocasts: tuple[Any, ...]) -> Any:
        for node in graph.nodes:
            if node.op != "call_function" or node.target is operator.getitem:
                continue
            args = resolved(node.args)
            if node.target is torch.ops.aten.dropout.default and not (args[1] and args[2]):
                same[node] = args[0]  # as in eager; the tracer's copy would hide a write to it
                continue
            if (block := private.block_of(node.target, args)) is None:
                calls.append(Call(node, args, resolved(node.kwargs), autocasts))
                continue
            autocast, body, operands = block
            inner = attribute_of(body).graph
            same.update(zip(inner.find_nodes(op="placeholder"), operands, strict=True))
            same[node] = visit(inner, (*autocasts, autocast) if autocast else autocasts)
            for part in parts_of(node):
                same[part] = same[part.args[0]][part.args[1]]
        return resolved(graph.output_node().args[0])

    return calls, visit(graph, ())


def attribute_of(node: fx.Node) -> Any:
    """What a `get_attr` node stands for."""
    return operator.attrgetter(node.target)(node.graph.owning_module)
