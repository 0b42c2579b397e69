"""Has PyTorch draw dropout's masks ahead of the work that they apply to.

A mask depends only on its sizes and on the generator. So it can be drawn before a region starts,
from the stream and in the order that eager would use, and the region stays whole.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from lanewise.torch import private, watched
from lanewise.torch.aten import strides
from lanewise.torch.aten.dtypes import obstacle
from lanewise.torch.aten.interpret import example

aten = torch.ops.aten


def draw_ahead(graph: fx.Graph) -> None:
    """Changes the graph. On a GPU, eager draws otherwise, so there dropout stays as it is."""
    found = [node for node in graph.nodes if _is_drawn(node)]
    orders = strides.memory_orders(graph) if found else {}
    symbols: dict[Any, fx.Node] = {}  # the first node that gives each symbolic size
    for node in reversed(graph.nodes):
        if isinstance(size := example(node), torch.SymInt):
            symbols[private.expression_of(size)] = node
    for node in found:
        x, chance, *_ = node.args
        shape = [*map(private.expression_of, example(x).shape)]
        needed = sorted({s for size in shape for s in getattr(size, "free_symbols", ())}, key=str)
        if not all(symbol in symbols and symbols[symbol] < node for symbol in needed):
            continue
        sizes = tuple(symbols[symbol] for symbol in needed)
        if node.target is aten.bernoulli.p:
            node.target = _drawing(shape, needed, orders[node], example(node).dtype, chance)
            node.args = sizes
        else:
            _apply(node, _drawing(shape, needed, orders[x], torch.bool, 1 - chance), sizes)


def _is_drawn(node: fx.Node) -> bool:
    if node.target is aten.native_dropout.default:
        is_random = node.args[2] is not False and example(node.args[0]).is_floating_point()
    else:  # the mask of whole channels or samples
        is_random = node.target is aten.bernoulli.p and not node.kwargs
    return (
        is_random
        and type(node.args[1]) is float
        and obstacle(example(node.args[0]), gpus=False) is None
    )


def _drawing(
    shape: list[Any], symbols: list[Any], order: list[int], dtype: torch.dtype, chance: float
) -> Callable[..., torch.Tensor]:
    @functools.lru_cache(64)
    def layout(values: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        given = [*zip(symbols, values)]
        found = tuple(n if type(n) is int else int(n.subs(given)) for n in shape)
        return found, strides.dense(found, order)

    def draw_mask(*values: int) -> torch.Tensor:
        watched.keep_generator()
        mask = private.allocate(*layout(values), dtype)
        return mask.bernoulli_(chance) if mask.numel() else mask

    return draw_mask


def _apply(node: fx.Node, draw: Callable[..., torch.Tensor], sizes: tuple[fx.Node, ...]) -> None:
    (x, chance, *_), graph = node.args, node.graph
    with graph.inserting_before(node):
        mask = graph.call_function(draw, sizes)
        kept = graph.call_function(aten.mul.Tensor, (x, mask))
        result = graph.call_function(aten.mul.Tensor, (kept, 1 / (1 - chance) if chance < 1 else 0))
    for new, place in ((mask, 1), (kept, 0), (result, 0)):
        new.meta = node.meta | {"val": example(node)[place]}
    for user in list(node.users):
        assert user.target is operator.getitem
        user.replace_all_uses_with((result, mask)[user.args[1]])
        graph.erase_node(user)
    graph.erase_node(node)
