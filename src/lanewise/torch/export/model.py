"""Imports a model through `torch.export`, and the conversion table that the backend uses."""

from __future__ import annotations

import math
import os
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from lanewise.errors import ArgumentError, DTypeError, LanewiseError, UnsupportedError
from lanewise.ops.value import Value
from lanewise.programs import archive
from lanewise.programs.interface import Interface
from lanewise.programs.program import Program
from lanewise.programs.transcribe import Transcriber
from lanewise.runtime.buffers import Array
from lanewise.tensor.interop import convert
from lanewise.torch import private
from lanewise.torch.aten.conversions.complex_numbers import Complex, from_pairs
from lanewise.torch.aten.conversions.recurrent import kept_whole
from lanewise.torch.aten.dtypes import FROM_TORCH, is_complex, obstacle
from lanewise.torch.aten.interpret import example, needs_conversion, nodes_within, record, refusal
from lanewise.torch.aten.origins import origin_of
from lanewise.torch.export import example_sizes, pt2, signature
from lanewise.torch.export.advice import advising
from lanewise.torch.export.dynamic import Dims
from lanewise.torch.export.lowering import Lowered, known_size, lower
from lanewise.torch.export.signature import Keys
from lanewise.torch.export.small_sizes import SmallSizes
from lanewise.torch.export.writes import Writes
from lanewise.transforms.caches import attend_to_caches

_SAMPLES = 256  # elements of a weight, which tell most weights apart
_PLACES_SHOWN = 3  # for each missing operator


@kept_whole()
def import_model(model: Any, args: Any, kwargs: Any, dynamic_shapes: Any) -> Program:
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    if isinstance(model, torch.nn.Module):
        return import_module(model, args, kwargs, dynamic_shapes, type(model).__name__)
    if not isinstance(model, ExportedProgram | str | os.PathLike):
        raise DTypeError(
            "from_torch: expected a torch.nn.Module, an ExportedProgram or a path, not "
            + type(model).__name__
        )
    if args or kwargs or dynamic_shapes is not None:
        raise ArgumentError("from_torch: an exported model has its own inputs and dynamic shapes")
    if isinstance(model, ExportedProgram):
        return _program(model, "model")
    with pt2.opened(Path(model)) as exported:
        return _program(exported, Path(model).stem)


def import_module(
    model: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any, name: str
) -> Program:
    with advising(model):
        exported = torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)
    small_sizes = SmallSizes(model, exported, args, kwargs)
    return _program(exported, name, signature.spread(dynamic_shapes, model.forward), small_sizes)


def _program(
    exported: ExportedProgram,
    name: str,
    dynamic_shapes: Any = None,
    small_sizes: SmallSizes | None = None,
) -> Program:
    unwrapped = exported
    if any(map(private.is_wrapper, exported.state_dict.values())):
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # it trips its own
            unwrapped = exported.run_decompositions({})  # which takes such weights apart
    lowered = lower(unwrapped.graph_module)
    writes = Writes(unwrapped, lowered)
    _refuse_what_is_missing(lowered, writes)

    def transcribed() -> Program:
        importer = _Importer(unwrapped, lowered, writes)

        def record() -> dict[str, Any]:
            return {"name": name, **importer.parameters(exported, dynamic_shapes)} | importer.body()

        graph = importer.transcriber.record(name, record)
        if small_sizes is not None:
            graph["conditions"] += small_sizes.conditions(Interface(graph), writes.buffers)
        try:
            return Program(archive.pack(attend_to_caches(graph), importer.weights))
        except LanewiseError as error:
            raise UnsupportedError(f"from_torch: the model cannot be saved: {error}") from error

    try:
        return transcribed()
    except LanewiseError:
        # These come second, since a random example often selects nothing.
        if not example_sizes.note_sizes(unwrapped, lowered):
            raise
    return transcribed()


def _refuse_what_is_missing(lowered: Lowered, writes: Writes) -> None:
    users: dict[str, dict[str, None]] = defaultdict(dict)
    for node in (inner for outer in lowered.graph.nodes for inner in nodes_within(outer)):
        if node.target is not known_size and needs_conversion(node) and (missing := refusal(node)):
            users[missing][_short_origin(node) or "the model itself"] = None
    lines = [f"{missing}, at {_some(list(origins))}" for missing, origins in sorted(users.items())]
    if writes.to_inputs:
        lines.append(f"writes to inputs, which only buffers can take: {_some(writes.to_inputs)}")
    if writes.to_shared_memory:
        lines.append(f"writes to buffers that share memory: {_some(writes.to_shared_memory)}")
    if writes.to_statistics:
        lines.append(f"updates of batch norm's statistics: {_some(writes.to_statistics)}")
    if lines:
        is_random = any("dropout" in name or "bernoulli" in name for name in users)
        is_training = writes.to_statistics or is_random
        raise UnsupportedError(
            "from_torch cannot convert:"
            + "".join(f"\n  {line}" for line in lines)
            + "\nIf the model is in training mode, call model.eval() first." * bool(is_training)
            + "\nlanewise.torch.register_conversion adds an operator." * bool(users)
        )


def _some(items: list[str]) -> str:
    more = len(items) - _PLACES_SHOWN
    return ", ".join(items[:_PLACES_SHOWN]) + f" and {more} more" * (more > 0)


def _short_origin(node: fx.Node) -> str:
    """Without the line's text: the model's source is no business of whoever gets the file."""
    return origin_of(node).partition("\t")[0]


class _Importer:
    def __init__(self, exported: ExportedProgram, lowered: Lowered, writes: Writes) -> None:
        self._exported, self._graph, self._writes = exported, lowered.graph, writes
        self.transcriber = Transcriber()
        self.weights: dict[str, Array] = {}
        self._by_sample: dict[Any, list[tuple[Array, Value]]] = defaultdict(list)
        self._known: dict[fx.Node, Any] = {}
        self._inputs: list[fx.Node] = []
        tensors = exported.state_dict | exported.constants
        placeholders = [node for node in self._graph.nodes if node.op == "placeholder"]
        self._tensors = {node: (node.name, x) for node, x in lowered.constants.items()}
        for node, spec in zip(placeholders, exported.graph_signature.input_specs):
            if spec.kind is InputKind.USER_INPUT:
                self._inputs.append(node)
            elif node.users or spec.target in writes.buffers:
                self._tensors[node] = spec.target, tensors[spec.target]

    def parameters(self, original: ExportedProgram, declared: Any) -> dict[str, Any]:
        positional, keyword = signature.parameters_of(original)
        if isinstance(declared, tuple | list):
            declared = dict(zip(positional, declared))
        ranges, guards = private.assumptions_of(original)
        dims = self._dims = Dims(self.transcriber, ranges, declared)
        remaining = enumerate(self._inputs)
        found: dict[str, tuple[fx.Node, Keys, int]] = {}

        def leaf(keys: Keys) -> Any:
            position, node = next(remaining)
            fake, name = example(node), signature.name_for(keys, found)
            is_int = isinstance(fake, torch.SymInt)
            if problem := "a dynamic int" if is_int else obstacle(fake, gpus=False):
                raise UnsupportedError(f"from_torch: the input {name} is {problem}")
            if not isinstance(fake, torch.Tensor):
                self._known[node] = fake
                return _constant(fake)
            dims.declare(fake, keys)
            found[name] = node, keys, position
            return {"input": name}

        fields = {
            kind: {name: signature.tree_of(spec, (name,), leaf) for name, spec in specs.items()}
            for kind, specs in (("positional", positional), ("keyword", keyword))
        }
        for name, (node, keys, position) in found.items():
            fake = example(node)
            shape = dims.shape_of(fake, keys, position)
            self._known[node] = self.transcriber.input(name, FROM_TORCH[fake.dtype], shape)
        dims.require(guards)
        return fields

    def body(self) -> dict[str, Any]:
        for node in self._graph.nodes:
            try:
                sized = (inner for inner in nodes_within(node) if inner.target is known_size)
                self._known |= {inner: self._dims.size_of(example(inner)) for inner in sized}
                if node in self._tensors:
                    name, tensor = self._tensors[node]
                    source = self._variable if name in self._writes.buffers else self._weight
                    self._known[node] = source(name, tensor)
                elif node.op == "call_function" and node not in self._known:
                    self._known[node] = record(node, self._known)
                self.transcriber.take(_short_origin(node))
            except LanewiseError as error:
                what = f"{private.name_of(node.target)}, at {_short_origin(node)}"
                error.args = (f"from_torch cannot convert {what}: {error}",)
                raise
        results = iter(fx.node.map_arg(self._writes.returned, self._known.get))
        outputs: dict[str, Value] = {}

        def leaf(keys: Keys) -> Any:
            result = next(results)
            if isinstance(result, Complex):
                raise UnsupportedError(
                    f"from_torch: {'.'.join(map(str, keys))} is complex; return its view_as_real"
                )
            if isinstance(result, Value):
                is_named = len(keys) > 1 and isinstance(keys[1], str)
                name = signature.name_for(keys[is_named:], outputs)
                outputs[name] = result
                return {"output": name}
            encoded = self.transcriber.encode(result)
            return encoded if isinstance(encoded, dict) else {"constant": encoded}

        returns = signature.tree_of(self._exported.call_spec.out_spec, ("output",), leaf)
        state = {name: self._known[node] for name, node in self._writes.buffers.items()}
        fields, used = self.transcriber.finish(outputs, state)
        self.weights = {name: array for name, array in self.weights.items() if name in used}
        return fields | {"returns": returns}

    def _variable(self, name: str, tensor: Any) -> Value:
        """One that starts as zeros, as a cache does, takes no room in the file."""
        _require_plain(name, tensor)
        array = convert.shared_array(tensor.detach().contiguous())
        if has_contents := array.reshape(-1).view(np.uint8).any():
            self.weights[name] = array
        initial = name if has_contents else None
        return self.transcriber.variable(name, FROM_TORCH[tensor.dtype], array.shape, initial)

    def _weight(self, name: str, tensor: Any) -> Any:
        """Weights that hold the same are stored once, even if one is the other's transpose."""
        if is_complex(tensor):
            return from_pairs(self._weight(name, torch.view_as_real(tensor.resolve_conj())))
        _require_plain(name, tensor)
        order = sorted(range(tensor.ndim), key=lambda dim: -tensor.stride(dim))
        order = sorted(order) if tensor.is_contiguous() else order
        array = convert.shared_array(tensor.detach().permute(order).contiguous())
        contents = array.reshape(-1).view(np.uint8)
        sample = array.reshape(-1)[:: array.size // _SAMPLES + 1].tobytes()
        alike = self._by_sample[tensor.dtype, array.shape, sample]
        value = next((x for other, x in alike if np.array_equal(other, contents)), None)
        if value is None:
            self.weights[name] = array
            value = self.transcriber.weight(name, FROM_TORCH[tensor.dtype], array.shape)
            alike.append((contents, value))
        return value if order == sorted(order) else value.permute(tuple(np.argsort(order).tolist()))


def _require_plain(name: str, tensor: Any) -> None:
    if not isinstance(tensor, torch.Tensor) or obstacle(tensor, gpus=False):
        raise UnsupportedError(f"{name} is {obstacle(tensor, gpus=False) or 'not a tensor'}")


def _constant(item: Any) -> Any:
    is_special = isinstance(item, float) and not math.isfinite(item)
    return {"special": repr(item)} if is_special else {"constant": item}
