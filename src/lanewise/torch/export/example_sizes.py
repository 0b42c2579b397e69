"""Finds the sizes that depend on data, as they are for a model's example.

A saved graph is checked with some number for each. One that is merely typical will not do where
sizes have to fit each other, as the sections of a `split` do.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from lanewise.torch import private
from lanewise.torch.aten.interpret import FOUND_SIZE, ITEMS, example, nodes_within
from lanewise.torch.export.lowering import Lowered, known_size


def note_sizes(exported: ExportedProgram, lowered: Lowered) -> bool:
    """Run the graph, and leave each integer on its node. Returns whether there was any to find."""
    nodes = (inner for outer in lowered.graph.nodes for inner in nodes_within(outer))
    if exported.example_inputs is None or not any(node.target in ITEMS for node in nodes):
        return False
    given = iter(private.flattened(exported.example_inputs)[0])
    tensors = exported.state_dict | exported.constants
    inputs = [
        next(given) if spec.kind is InputKind.USER_INPUT else tensors[spec.target]
        for spec in exported.graph_signature.input_specs
    ]
    with torch.no_grad():
        _run(dict(lowered.constants), lowered.graph, *inputs)
    return True


def _run(known: dict[fx.Node, Any], graph: fx.Graph, *inputs: Any) -> Any:
    known.update(zip(graph.find_nodes(op="placeholder"), inputs))
    for node in graph.nodes:
        if node.target is known_size:
            known[node] = private.example_of(example(node))
        elif node.op == "call_function":
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), known.__getitem__)
            args = [partial(_run, known, x) if isinstance(x, fx.Graph) else x for x in args]
            known[node] = result = node.target(*args, **kwargs)
            if type(result) is int:
                node.meta[FOUND_SIZE] = max(result, 0)
    results = fx.node.map_arg(graph.output_node().args[0], known.__getitem__)
    return tuple(results) if isinstance(results, list) else results
