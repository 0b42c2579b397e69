"""Runs a stretch of an ATen graph as one compiled program, on PyTorch's own memory.

Tensors cross as addresses. Going through NumPy would cost more, and would leave their storage
unable to be resized ever after.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from lanewise.compiler.pipeline import compile_graph
from lanewise.errors import LanewiseError, UnsupportedError, WriteError
from lanewise.ir import layout
from lanewise.ir.graph import Graph
from lanewise.ir.scope import Evaluator
from lanewise.ir.sizes import Shape, Size
from lanewise.ops import primitives
from lanewise.ops.value import Value
from lanewise.runtime import buffers
from lanewise.runtime.plan import Plan
from lanewise.runtime.runner import memory_at
from lanewise.tensor import layouts
from lanewise.torch import fallbacks, private, strides
from lanewise.torch.dtypes import FROM_TORCH, TO_TORCH
from lanewise.torch.interpret import example, record

_MAX_CALLS = 256
_MAX_VARIANTS = 64


def is_write(node: fx.Node) -> bool:
    return node.target is torch.ops.aten.copy_.default and node.args[0].op == "placeholder"


class _Variant:
    """One trace of a region, compiled. Sizes that the ATen graph fixes are literals in it."""

    def __init__(self, region: Region, tensors: Sequence[Any], numbers: Sequence[Any]) -> None:
        self._graph = graph = Graph()
        self.scope = graph.scope
        self._sizes: dict[Any, Size] = {}  # for PyTorch's expressions
        found = [self._layout(x, node) for x, node in zip(tensors, region.inputs)]
        known = {
            node: self._number(number, node)
            for number, node in zip(numbers, region.inputs[len(tensors) :])
        }
        with graph.recording():
            for x, node, pair in zip(tensors, region.inputs, found):
                shape, steps = (tuple(map(self.scope.resolve, part)) for part in pair)
                known[node] = primitives.add_input(FROM_TORCH[x.dtype], shape, steps)
            for node in region.nodes:
                known[node] = self._write(node, known) if is_write(node) else record(node, known)
            graph.outputs = [_laid_out(known[node], node) for node in region.outputs]
        self.written = [k for k, value in enumerate(graph.inputs) if value in graph.writes]
        self.results = [(value.dtype, value.shape) for value in graph.outputs]
        self.program = compile_graph(graph)

    def _equate(self, ours: Size, theirs: Any) -> None:
        """Tell the trace what PyTorch knows. Comparing records a guard and merges the symbols."""
        expression = private.expression_of(theirs)
        bool(
            ours
            == self._sizes.setdefault(expression, expression if type(expression) is int else ours)
        )

    def _layout(self, x: torch.Tensor, node: fx.Node) -> tuple[Shape, Shape]:
        shape, steps = layouts.symbolise(tuple(x.shape), x.stride(), 1, self.scope)
        for size, theirs in zip(shape, example(node).shape):
            self._equate(size, theirs)
        return shape, steps

    def _number(self, number: Any, node: fx.Node) -> Any:
        if type(number) is not int:
            return self.scope.real(number) if type(number) is float else number
        symbol = self.scope.symbol(number)
        self._equate(symbol, example(node))
        return self.scope.resolve(symbol)

    def _write(self, node: fx.Node, known: dict[fx.Node, Any]) -> Value:
        target, source = known[node.args[0]], known[node.args[1]]
        contents = primitives.cast(source, target.dtype).expand(target.shape)
        self._graph.writes[target] = written = primitives.copy(contents, target.strides)
        return written


def _laid_out(value: Value, node: fx.Node) -> Value:
    return primitives.copy(value, layout.dense_strides(value.shape, strides.order_of(node)))


@dataclass(slots=True)
class _Call:
    """A variant, bound to the sizes of one call."""

    plan: Plan
    results: list[tuple[tuple[int, ...], tuple[int, ...], torch.dtype]]


class Region:
    """`nodes` in order, from `inputs` to `outputs`. Those of its inputs that are tensors lead."""

    def __init__(
        self, inputs: list[fx.Node], nodes: list[fx.Node], outputs: list[fx.Node], strict: bool
    ) -> None:
        tensors = [node for node in inputs if isinstance(example(node), torch.Tensor)]
        self.inputs = tensors + [node for node in inputs if node not in set(tensors)]
        self.nodes, self.outputs = nodes, outputs
        self._tensor_count, self._strict = len(tensors), strict
        self._calls: dict[tuple[Any, ...], _Call] = {}
        self._variants: list[tuple[Any, _Variant]] = []
        self._problem: str | None = None  # why it has been given up for good

    def entry(self) -> Callable[..., Sequence[torch.Tensor]]:
        """The function that runs the region."""
        count, calls, allocate = self._tensor_count, self._calls, private.allocate

        def region(*args: Any) -> Sequence[torch.Tensor]:
            tensors = args[:count]
            key: list[Any] = [(x.shape, x.stride(), x.dtype, x.is_neg()) for x in tensors]
            if len(args) > count:
                key += map(repr, args[count:])  # which tells -0.0 from 0.0, and 1 from 1.0
            addresses = [x.data_ptr() for x in tensors]
            try:
                if 0 in addresses and any(x.numel() and not x.data_ptr() for x in tensors):
                    raise UnsupportedError("a tensor has no memory")
                call = calls.get(tuple(key)) or self._bind(tuple(key), tensors, args[count:])
                results = [allocate(*result) for result in call.results]
                addresses += [x.data_ptr() for x in results]
                call.plan.launch([*map(memory_at, addresses)], torch.get_num_threads())
                return results
            except LanewiseError as error:
                problem = str(error)
            return self._hand_over(args, problem)

        return region

    def _bind(self, key: tuple[Any, ...], tensors: Sequence[Any], numbers: Sequence[Any]) -> _Call:
        if self._problem or any(x.is_neg() for x in tensors):
            raise UnsupportedError(self._problem or "a tensor is lazily negated")
        values: list[int | float] = []
        kind: list[Any] = [
            (x.dtype, layouts.classify(tuple(x.shape), x.stride(), 1, values)) for x in tensors
        ]
        kind += [number if type(number) is bool else type(number) for number in numbers]
        values += [number for number in numbers if type(number) is not bool]
        variant, evaluate = self._variant(kind, values, tensors, numbers)
        if any(buffers.overlaps_itself(*key[slot][:2]) for slot in variant.written):
            raise WriteError("a tensor that is written has elements that share memory")
        results = []
        for node, (dtype, symbolic) in zip(self.outputs, variant.results):
            shape = tuple(map(evaluate, symbolic))
            results.append((shape, strides.strides_of(node, shape), TO_TORCH[dtype]))
        if len(self._calls) >= _MAX_CALLS:
            self._calls.clear()
        call = self._calls[key] = _Call(Plan(variant.program, evaluate), results)
        return call

    def _variant(
        self, kind: Any, values: list[int | float], tensors: Sequence[Any], numbers: Sequence[Any]
    ) -> tuple[_Variant, Evaluator]:
        for its_kind, variant in self._variants:
            if its_kind == kind and (evaluate := variant.scope.bind(values)) is not None:
                return variant, evaluate
        try:
            variant = _Variant(self, tensors, numbers)
        except LanewiseError:
            raise
        except Exception as error:
            if self._strict:
                raise
            self._problem = f"{type(error).__name__}: {error}"
            fallbacks.log.warning("a bug in Lanewise makes PyTorch run a region", exc_info=True)
            raise UnsupportedError(self._problem) from error
        self._variants = [(kind, variant), *self._variants[: _MAX_VARIANTS - 1]]
        evaluate = variant.scope.bind(values)
        assert evaluate is not None
        return variant, evaluate

    def _hand_over(self, args: Sequence[Any], problem: str) -> list[torch.Tensor]:
        """Let PyTorch run the nodes. For a user's mistake, that raises eager's own exception.

        A program that fails has written nothing, so starting again is safe.
        """
        known = dict(zip(self.inputs, args))
        for node in self.nodes:
            if not (self._strict and is_write(node)):
                positional, keywords = fx.node.map_arg((node.args, node.kwargs), known.get)
                known[node] = node.target(*positional, **keywords)
        fallbacks.announce(
            [f"a region of {len(self.nodes)} operators ({problem})"], strict=self._strict
        )
        fallbacks.count(len(self.nodes))
        return [known[node] for node in self.outputs]
