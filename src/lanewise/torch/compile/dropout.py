"""Draws dropout's masks ahead of the work that they apply to.

A mask depends only on its sizes and on the generator. So it can be drawn before a region starts,
from the stream and in the order that eager would use, and the region stays whole.

Under activation checkpointing, the forward pass notes the generator's state, and the backward pass
draws the same mask from that.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import fx

from lanewise.torch import private, watched
from lanewise.torch.aten import strides
from lanewise.torch.aten.dtypes import obstacle
from lanewise.torch.aten.interpret import example
from lanewise.torch.compile import bernoulli

aten = torch.ops.aten


class _Draw(NamedTuple):
    node: fx.Node
    result: fx.Node  # which is another node if this one also gives the generator's state
    target: Any
    args: tuple[Any, ...]
    state: fx.Node | None = None  # of the generator, if it draws again

    @classmethod
    def of(cls, node: fx.Node) -> _Draw:
        match private.name_of(node.target):
            case "run_and_save_rng_state" if results := _parts(node, 1):
                return cls(node, results[0], node.args[0], node.args[1:])
            case "run_with_rng_state":
                return cls(node, node, node.args[1], node.args[2:], node.args[0])
        return cls(node, node, node.target, node.args)


def draw_ahead(graph: fx.Graph) -> None:
    """Changes the graph. On a GPU, eager draws otherwise, so there dropout stays as it is."""
    found = [node for node in graph.nodes if _is_drawn(_Draw.of(node))]
    orders = strides.memory_orders(graph) if found else {}
    # Each draw replaces nodes that a later one may read.
    found_orders = [_order_of(_Draw.of(node), orders) for node in found]
    symbols: dict[Any, fx.Node] = {}  # the first node that gives each symbolic size
    for node in reversed(graph.nodes):
        if isinstance(size := example(node), torch.SymInt):
            symbols[private.expression_of(size)] = node
    for draw, order in zip(map(_Draw.of, found), found_orders):
        x, chance, *_ = draw.args
        fake, is_dropout = example(x), draw.target is aten.native_dropout.default
        shape = [*map(private.expression_of, fake.shape)]
        needed = sorted({s for size in shape for s in getattr(size, "free_symbols", ())}, key=str)
        if not all(symbol in symbols and symbols[symbol] < draw.node for symbol in needed):
            continue
        if draw.state is not None:  # PyTorch gives such a node no example
            draw.node.meta["val"] = draw.target(*example(draw.args))
        kind = (torch.bool, 1 - chance) if is_dropout else (fake.dtype, chance)
        drawing = _drawing(shape, needed, order, *kind)
        with graph.inserting_before(draw.node):
            for state in _parts(draw.node, 0) if draw.result is not draw.node else ():
                _replace(state, graph.call_function(torch.get_rng_state))
            mask = graph.call_function(drawing, (draw.state, *map(symbols.get, needed)))
            if is_dropout:
                _apply(draw, mask)
            else:
                _replace(draw.result, mask)
        if draw.result is not draw.node:
            graph.erase_node(draw.node)


def _order_of(draw: _Draw, orders: dict[fx.Node, list[int]]) -> list[int]:
    if draw.target is not draw.node.target:  # both passes must lay the mask out alike
        return strides.traced_order(example(draw.args[0]))
    return orders[draw.args[0] if draw.target is aten.native_dropout.default else draw.node]


def _parts(node: fx.Node, position: int) -> list[fx.Node]:
    return [x for x in node.users if x.target is operator.getitem and x.args[1] == position]


def _replace(old: fx.Node, new: fx.Node) -> None:
    new.meta = new.meta or old.meta
    old.replace_all_uses_with(new)
    old.graph.erase_node(old)


def _is_drawn(draw: _Draw) -> bool:
    if draw.target is aten.native_dropout.default:
        is_random = draw.args[2] is not False and example(draw.args[0]).is_floating_point()
    else:  # the mask of whole channels or samples
        is_random = draw.target is aten.bernoulli.p and not draw.node.kwargs
    return (
        is_random
        and type(draw.args[1]) is float
        and torch.is_tensor(example(draw.args[0]))
        and obstacle(example(draw.args[0]), gpus=False) is None
    )


def _drawing(
    shape: list[Any], symbols: list[Any], order: list[int], dtype: torch.dtype, chance: float
) -> Callable[..., torch.Tensor]:
    @functools.lru_cache(64)
    def layout(values: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        given = [*zip(symbols, values)]
        found = tuple(n if type(n) is int else int(n.subs(given)) for n in shape)
        return found, strides.dense(found, order)

    def draw_mask(state: torch.Tensor | None, *values: int) -> torch.Tensor:
        watched.keep_generator()
        generator = torch.default_generator if state is None else torch.Generator().set_state(state)
        return bernoulli.fill(private.allocate(*layout(values), dtype), chance, generator)

    return draw_mask


def _apply(draw: _Draw, mask: fx.Node) -> None:
    (x, chance, *_), graph = draw.args, mask.graph
    kept = graph.call_function(aten.mul.Tensor, (x, mask))
    result = graph.call_function(aten.mul.Tensor, (kept, 1 / (1 - chance) if chance < 1 else 0))
    for new, place in ((mask, 1), (kept, 0), (result, 0)):
        new.meta = draw.result.meta | {"val": example(draw.result)[place]}
    for user in list(draw.result.users):
        _replace(user, (result, mask)[user.args[1]])
    graph.erase_node(draw.result)
