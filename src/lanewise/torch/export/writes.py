"""What an exported model writes to. Its buffers become the state of a program."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from lanewise.tensor.interop import convert
from lanewise.torch import private
from lanewise.torch.export.lowering import Lowered


class Writes:
    """A graph either writes in place, or has been made pure and returns the new contents."""

    def __init__(self, exported: ExportedProgram, lowered: Lowered) -> None:
        self.returned: list[Any] = []  # what the model itself returns
        self.buffers: dict[str, fx.Node] = {}  # each with what it holds in the end
        self.to_inputs: list[str] = []  # this and what follows cannot be imported
        signature, results = exported.graph_signature, lowered.graph.output_node().args[0]
        for spec, result in zip(signature.output_specs, results):
            if spec.kind is OutputKind.USER_OUTPUT:
                self.returned.append(result)
            elif spec.kind is OutputKind.USER_INPUT_MUTATION:
                self.to_inputs.append(spec.target)
            elif spec.target is not None:
                self.buffers[spec.target] = result
        for position, result in zip(lowered.written, results[len(signature.output_specs) :]):
            source = signature.input_specs[position]
            if source.kind is InputKind.USER_INPUT:
                self.to_inputs.append(source.arg.name)
            else:
                self.buffers[source.target] = result
        self.to_statistics = [name for name, x in self.buffers.items() if _is_of_batch_norm(x)]
        self.to_shared_memory = self._sharing(exported)

    def _sharing(self, exported: ExportedProgram) -> list[str]:
        """The graph takes its inputs to be apart, so one would not see a write to another."""
        tensors = exported.state_dict | exported.constants
        by_storage: defaultdict[int, list[str]] = defaultdict(list)
        placeholders = exported.graph.find_nodes(op="placeholder")
        for node, spec in zip(placeholders, exported.graph_signature.input_specs):
            tensor: Any = tensors.get(spec.target) if self.buffers else None
            is_used = node.users or spec.target in self.buffers
            if is_used and torch.is_tensor(tensor) and tensor.numel() and not tensor.is_sparse:
                by_storage[tensor.untyped_storage().data_ptr()].append(spec.target)

        def memory(name: str) -> Any:
            return convert.shared_array(tensors[name].detach())

        return [
            f"{name} and {other}"
            for names in by_storage.values()
            for name in names
            for other in names
            if name in self.buffers
            and (name < other or other not in self.buffers)
            and np.shares_memory(memory(name), memory(other))
        ]


def _is_of_batch_norm(contents: fx.Node) -> bool:
    """In training mode. Nobody means to deploy that, so it is a forgotten `eval()`."""
    sources = [contents, *contents.all_input_nodes]
    sources += [source for node in sources for source in node.all_input_nodes]
    return any("batch_norm_legit_functional" in private.name_of(x.target) for x in sources)
