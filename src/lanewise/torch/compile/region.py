"""A stretch of an ATen graph as one compiled program."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from lanewise.errors import LanewiseError, UnsupportedError
from lanewise.ir import layout
from lanewise.ir.graph import current_graph
from lanewise.ir.sizes import Shape, Size, Sym
from lanewise.ops import primitives
from lanewise.ops.value import Value
from lanewise.torch import fallbacks, private, watched
from lanewise.torch.aten import strides
from lanewise.torch.aten.conversions.complex_numbers import Complex, from_pairs, to_pairs
from lanewise.torch.aten.dtypes import is_complex
from lanewise.torch.aten.interpret import example, record
from lanewise.torch.compile import saved
from lanewise.torch.routine import Ints, Routine


def is_write(node: fx.Node) -> bool:
    return node.target is torch.ops.aten.copy_.default and node.args[0].op == "placeholder"


def _write(target: Value, source: Value) -> Value:
    contents = primitives.cast(source, target.dtype).expand(target.shape)
    current_graph().writes[target] = written = primitives.copy(contents, target.strides)
    return written


def _sizes(fake: Any) -> list[Any]:
    return [*fake.shape, *[2] * fake.is_complex()] if torch.is_tensor(fake) else [fake]


def _as_floats(x: Any) -> Any:
    return torch.view_as_real(x.resolve_conj()) if is_complex(x) else x


def _as_traced(nodes: list[fx.Node], items: Sequence[Any]) -> list[Any]:
    pairs = zip(example(nodes), items)
    return [torch.view_as_complex(x) if is_complex(fake) else x for fake, x in pairs]


def _laid_out(result: Value | Complex, order: list[int]) -> Value:
    x = to_pairs(result) if isinstance(result, Complex) else result
    return primitives.copy(x, layout.dense_strides(x.shape, [*order, *range(len(order), x.ndim)]))


class Region(Routine):
    """`nodes` in order, from `inputs` to `outputs`, each of which has the order of its dims.

    Sizes that the graph fixes are compiled in. A complex tensor crosses with a last dim of 2.
    """

    def __init__(
        self,
        inputs: list[fx.Node],
        nodes: list[fx.Node],
        outputs: dict[fx.Node, list[int]],
        strict: bool,
        device: torch.device,
    ) -> None:
        is_tensor = {node: isinstance(example(node), torch.Tensor) for node in inputs}
        super().__init__(sum(is_tensor.values()), device)
        self.inputs = sorted(inputs, key=lambda node: not is_tensor[node])
        self._nodes, self._outputs, self._strict = nodes, list(outputs), strict
        self._orders = list(outputs.values())
        self._bug: str | None = None

    def entry(self) -> Callable[..., Any]:
        routine = super().entry()
        if not is_complex(example([self.inputs, self._outputs])):
            return routine

        def on_pairs(*args: Any) -> list[torch.Tensor]:
            return _as_traced(self._outputs, routine(*map(_as_floats, args)))

        return on_pairs

    def assume(self, shapes: list[Shape], numbers: list[Any]) -> None:
        ours = [*(size for shape in shapes for size in shape), *numbers]
        theirs = [size for fake in example(self.inputs) for size in _sizes(fake)]
        known: dict[Any, Size] = {}
        for size, expression in zip(ours, map(private.expression_of, theirs)):
            if isinstance(size, Sym):
                _ = size == known.setdefault(
                    expression, expression if type(expression) is int else size
                )

    def has_one_layout(self, position: int) -> bool:
        fake = example(self.inputs[position])
        return all(type(size) is int for size in (*fake.shape, *fake.stride()))

    def trace(self, arguments: list[Any]) -> list[Value]:
        known: dict[fx.Node, Any] = {
            node: from_pairs(x) if is_complex(example(node)) else x
            for node, x in zip(self.inputs, arguments)
        }
        for node in self._nodes:
            if is_write(node):
                known[node] = _write(known[node.args[0]], known[node.args[1]])
            else:
                known[node] = record(node, known)
        return [_laid_out(known[node], order) for node, order in zip(self._outputs, self._orders)]

    def strides_of(self, position: int, shape: Ints, tensors: Sequence[Any]) -> Ints:
        node, order = self._outputs[position], self._orders[position]
        steps = strides.strides_of(node, order, shape[: len(order)])
        return (*(2 * step for step in steps), 1) if is_complex(example(node)) else steps

    def variant_for(self, tensors: Sequence[Any], numbers: Sequence[Any]) -> Any:
        """Unless `strict`, a bug in the compiler costs a warning and speed, not the user's run."""
        if self._bug is None:
            try:
                return super().variant_for(tensors, numbers)
            except Exception as error:
                if self._strict or isinstance(error, LanewiseError):
                    raise
                self._bug = repr(error)
                fallbacks.log.warning("a bug in Lanewise makes PyTorch run a region", exc_info=True)
        raise UnsupportedError(self._bug)

    def hand_over(self, args: Sequence[Any], problem: str) -> list[torch.Tensor]:
        """For a user's mistake, this raises eager's own exception."""
        count = len(self._nodes)
        name = f"a region of {count} operators ({problem})"
        results: list[torch.Tensor] = watched.handed_over(name, "", lambda: self._eagerly(args))
        fallbacks.announce([name], strict=self._strict)
        fallbacks.count(count)
        return results

    def _eagerly(self, args: Sequence[Any]) -> list[torch.Tensor]:
        known = {
            node: x.contiguous() if saved.may_have_moved(node) else x
            for node, x in zip(self.inputs, _as_traced(self.inputs, args))
        }
        for node in self._nodes:
            if node.op == "get_attr":
                known[node] = operator.attrgetter(node.target)(node.graph.owning_module)
            elif not (self._strict and is_write(node)):
                positional, keywords = fx.node.map_arg((node.args, node.kwargs), known.get)
                known[node] = node.target(*positional, **keywords)
        return [_as_floats(known[node]) for node in self._outputs]
