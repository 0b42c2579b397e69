"""Has PyTorch trace a run of calls into pure operators, once for all runs that are alike."""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from torch import fx

from lanewise.torch import private
from lanewise.torch.aten.interpret import example
from lanewise.torch.export.calls import Call, attribute_of


class TracedCalls(NamedTuple):
    graph: fx.Graph
    sources: dict[fx.Node, int]  # which call each node comes from
    written: list[int]  # the inputs that the calls write to
    shown: list[list[int]]  # for each output, the inputs whose memory it may share


class Piece(NamedTuple):
    calls: Sequence[Call]
    inputs: list[fx.Node]
    outputs: list[fx.Node]
    trace: TracedCalls


class Tracer:
    def __init__(self, rewrites: Mapping[private.Overload, Any]) -> None:
        self._rewrites = rewrites
        self._traces: dict[Any, TracedCalls] = {}

    def piece(self, calls: Sequence[Call], outputs: Collection[fx.Node]) -> Piece:
        own = {node: k for k, node in enumerate(x for call in calls for x in call.results)}
        given = (node for call in calls for node in call.inputs)
        inputs = [*dict.fromkeys(x for x in given if x not in own and x.op != "get_attr")]
        names = own | {node: -1 - k for k, node in enumerate(inputs)}
        # `repr` tells 1 from 1.0, and a tuple keeps a name apart from a number.
        arguments = fx.node.map_arg(
            [(call.args, call.kwargs) for call in calls], lambda x: ("node", names.get(x, id(x)))
        )
        key = (
            *((call.node.target, call.autocasts, *map(_path, call.results)) for call in calls),
            repr((arguments, [names[node] for node in outputs])),
            *(_type(example(node)) for node in inputs),
        )
        if key not in self._traces:
            self._traces[key] = self._trace(calls, inputs, list(outputs))
        return Piece(calls, inputs, list(outputs), self._traces[key])

    def _trace(
        self, calls: Sequence[Call], inputs: list[fx.Node], outputs: list[fx.Node]
    ) -> TracedCalls:
        sources: dict[fx.Node, int] = {}
        written: list[int] = []

        def function(*fakes: Any) -> list[Any]:
            known = dict(zip(inputs, fakes))
            for k, call in enumerate(calls):
                known |= {x: attribute_of(x) for x in call.inputs if x.op == "get_attr"}
                call.run(known)
                latest_first = reversed(private.graph_being_traced().nodes)
                new = takewhile(lambda node: node not in sources, latest_first)
                sources.update(dict.fromkeys(new, k))
            written.extend(k for k, fake in enumerate(fakes) if private.was_written(fake))
            return [known[node] for node in outputs]

        graph = private.pure_graph(function, example(inputs), self._rewrites)
        sources = {node: sources.get(node, len(calls) - 1) for node in graph.nodes}
        places = {node: k for k, node in enumerate(graph.find_nodes(op="placeholder"))}
        bases = [_base(result) for result in graph.output_node().args[0]]
        shown = [[places[base]] if base in places else written for base in bases]
        return TracedCalls(graph, sources, written, shown)


def _path(result: fx.Node) -> tuple[int, ...]:
    is_part = result.target is operator.getitem
    return (*_path(result.args[0]), result.args[1]) if is_part else ()


def _type(fake: Any) -> Any:
    """All that PyTorch's rewrites can ask of an argument."""
    if not isinstance(fake, torch.Tensor):
        return type(fake), repr(fake)
    is_strided = fake.layout is torch.strided and not fake.is_nested
    place = (*fake.shape, *fake.stride(), fake.storage_offset()) if is_strided else (id(fake),)
    flags = fake.requires_grad, fake.is_conj(), fake.is_neg()
    return fake.dtype, fake.device, *flags, *map(private.expression_of, place)


def _base(node: Any) -> Any:
    while isinstance(node, fx.Node) and (
        node.target is operator.getitem or private.is_view(node.target)
    ):
        node = node.args[0]
    return node
