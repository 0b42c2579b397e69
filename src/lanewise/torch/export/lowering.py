"""Rewrites an exported graph into pure operators of the conversion table.

PyTorch's `run_decompositions` would trace the whole model twice more, at several milliseconds for
each node with symbolic sizes. But most calls need no rewrite, and a model repeats its layers. So
the graph is cut into pieces, and only the first of each kind is traced. A piece is one call, or
else all calls from the making of a tensor to the last write to it. For a buffer, it starts at the
first call that writes it or takes a view of it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import fx

from lanewise.errors import UnsupportedError
from lanewise.torch import private
from lanewise.torch.aten import control, resizing
from lanewise.torch.aten.conversions import conversion_of
from lanewise.torch.aten.decompositions import decompositions
from lanewise.torch.aten.interpret import ITEMS, body_of, example, is_arithmetic
from lanewise.torch.export.calls import Call, attribute_of, calls_of, parts_of
from lanewise.torch.export.pieces import Piece, Tracer

aten = torch.ops.aten

_ASSERTIONS = (
    aten._assert_tensor_metadata.default, aten._assert_scalar.default,
    aten.sym_constrain_range.default, aten.sym_constrain_range_for_size.default,
)  # fmt: skip
_MEASURES = (
    aten.sym_size.int, aten.sym_stride.int, aten.sym_numel.default, aten.sym_storage_offset.default,
)  # fmt: skip
_ORIGIN = ("stack_trace", "nn_module_stack")


def known_size() -> None:
    """The target of a node whose example, a function of the dynamic dims, says all."""


class Lowered(NamedTuple):
    graph: fx.Graph  # its first placeholders are those of the exported graph
    constants: dict[fx.Node, Any]  # the other ones: tensors that rewrites have made
    written: list[int]  # the placeholders that the model writes to. The graph returns them last.


def lower(module: fx.GraphModule) -> Lowered:
    rewrites = decompositions()
    with resizing.following_eager(module), private.lowering(module, rewrites, conversion_of):
        return _Builder(module.graph, Tracer(rewrites)).build()


class _Cutter:
    def __init__(self, calls: list[Call], results: Any, tracer: Tracer) -> None:
        self._calls, self._tracer = calls, tracer
        self._last_uses = {node: k for k, call in enumerate(calls) for node in call.inputs}
        fx.node.map_arg(results, lambda node: self._last_uses.update({node: len(calls)}))
        self._alone = [
            None if _needs_no_rewrite(call) else self._piece(k, k) for k, call in enumerate(calls)
        ]
        self._first_reaches: dict[fx.Node, int] = {}  # the first write to a node, or view of it
        self.last_writes = self._find_last_writes()

    def steps(self) -> Iterator[Call | Piece]:
        first = last = 0
        reached: defaultdict[int, list[fx.Node]] = defaultdict(list)
        for node in self.last_writes:
            if node.op == "placeholder":
                reached[self._first_reaches[node]].append(node)
        for k, call in enumerate(self._calls):
            last = max(last, k, *(self.last_writes.get(x, k) for x in call.results + reached[k]))
            if k == last:
                written = [node for place in range(first, last + 1) for node in reached[place]]
                is_alone = first == last and not written
                yield self._alone[k] or call if is_alone else self._piece(first, last, written)
                first = k + 1

    def _piece(self, first: int, last: int, written: Iterable[fx.Node] = ()) -> Piece:
        """The `written` placeholders are among its outputs, so later calls see what they hold."""
        calls = self._calls[first : last + 1]
        results = (node for call in calls for node in call.results)
        used = [x for x in results if self._last_uses.get(x, 0) > last]
        return self._tracer.piece(calls, [*used, *written])

    def _find_last_writes(self) -> dict[fx.Node, int]:
        """Only a trace tells which calls write or alias: `reshape` and `to` may or may not."""
        owners: dict[fx.Node, set[fx.Node]] = {}  # whose memory a node may show, if not its own
        last_writes: dict[fx.Node, int] = {}

        def owners_of(nodes: Iterable[fx.Node]) -> set[fx.Node]:
            return {owner for node in nodes for owner in owners.get(node) or (node,)}

        for k, (call, piece) in enumerate(zip(self._calls, self._alone)):
            written: set[fx.Node] = set()
            if piece is not None:
                written = owners_of(piece.inputs[place] for place in piece.trace.written)
                last_writes |= dict.fromkeys(written, k)
                for node, places in zip(piece.outputs, piece.trace.shown):
                    owners[node] = owners_of(piece.inputs[place] for place in places)
            elif private.is_view(call.node.target):
                owners |= dict.fromkeys(call.results, owners_of(call.inputs[:1]))
            for owner in written | owners_of(call.results):
                self._first_reaches.setdefault(owner, k)
        return last_writes


def _needs_no_rewrite(call: Call) -> bool:
    target = call.node.target
    if target in (*_ASSERTIONS, *_MEASURES, *ITEMS) or is_arithmetic(call.node):
        return True
    casts = torch.is_autocast_enabled("cpu") or any(block[2] for block in call.autocasts)
    is_rewritten = casts or target in decompositions() or private.dissolves(target)
    return bool(conversion_of(target) or control.recorder_of(target)) and not is_rewritten


def _is_settled(assertion: fx.Node) -> bool:
    """The inputs' types are checked, and what is known of their sizes is a condition already."""
    is_of_number = assertion.target is aten._assert_scalar.default
    return not is_of_number or private.follows_from_inputs(example(assertion.args[0]))


class _Builder:
    """A body of a loop or a branch gets a builder of its own. Constants go to the `outermost`."""

    def __init__(self, original: fx.Graph, tracer: Tracer, outermost: _Builder | None = None):
        self._original, self._tracer, self._outermost = original, tracer, outermost or self
        self._graph = fx.Graph()
        self._constants: dict[fx.Node, Any] = {}
        self._made: dict[fx.Node, Any] = {}
        for node in original.find_nodes(op="placeholder"):
            self._made[node] = self._graph.placeholder(node.name)
            self._made[node].meta = node.meta.copy()

    def build(self) -> Lowered:
        calls, results = calls_of(self._original)
        cutter = _Cutter(calls, results, self._tracer)
        for step in cutter.steps():
            self._splice(step) if isinstance(step, Piece) else self._copy(step)
        placeholders = self._original.find_nodes(op="placeholder")
        written = [k for k, node in enumerate(placeholders) if node in cutter.last_writes]
        if written and self._outermost is not self:
            raise UnsupportedError("from_torch: a loop or a branch writes to its operands")
        results = [*results, *(placeholders[k] for k in written)] if written else results
        self._graph.output(fx.node.map_arg(results, self._made.__getitem__))
        for node in reversed(self._graph.nodes):  # PyTorch's own pass refuses outer constants
            if not (node.users or node.is_impure() or _may_act(node)):
                self._graph.erase_node(node)
        return Lowered(self._graph, self._constants, written)

    def _attribute(self, node: fx.Node) -> Any:
        if (body := body_of(node)) is not None:
            return _Builder(body, self._tracer, self._outermost).build().graph
        constants = self._outermost._constants
        placeholder = self._outermost._graph.placeholder(f"constant_{len(constants)}")
        placeholder.meta["val"], constants[placeholder] = example(node), attribute_of(node)
        return placeholder

    def _copy(self, call: Call) -> None:
        self._made |= {x: self._attribute(x) for x in call.inputs if x.op == "get_attr"}
        self._add(call.node, call.args, call.kwargs, self._made, call.node)
        for part in parts_of(call.node):
            self._add(part, part.args, {}, self._made, call.node)

    def _splice(self, piece: Piece) -> None:
        graph = piece.trace.graph
        inputs = [self._made[node] for node in piece.inputs]
        made = dict(zip(graph.find_nodes(op="placeholder"), inputs))
        for node, source in piece.trace.sources.items():
            if node.op == "placeholder":
                made.setdefault(node, None)  # the token of `with_effects`, which is refused
            elif node.op == "get_attr":
                made[node] = self._attribute(node)
            elif node.op == "call_function":
                self._add(node, node.args, node.kwargs, made, piece.calls[source].node)
        results = fx.node.map_arg(graph.output_node().args[0], made.__getitem__)
        self._made.update(zip(piece.outputs, results, strict=True))

    def _add(
        self, node: fx.Node, args: Any, kwargs: Any, made: dict[fx.Node, Any], origin: fx.Node
    ) -> None:
        target = node.target
        if target in _ASSERTIONS and _is_settled(node):
            return
        if target in _MEASURES and private.follows_from_inputs(example(node)):
            target, args = known_size, ()
        elif target is aten.as_strided.default:  # the backend leaves this view to PyTorch
            target = aten.as_strided_copy.default
        args, kwargs = fx.node.map_arg((args, kwargs), made.__getitem__)
        new = made[node] = self._graph.create_node("call_function", target, args, kwargs, node.name)
        new.meta = {key: origin.meta[key] for key in _ORIGIN if key in origin.meta}
        if "val" in node.meta:
            new.meta["val"] = node.meta["val"]


def _may_act(node: fx.Node) -> bool:
    """An operator with effects is to be refused, and a body may hold an assertion."""
    return private.name_of(node.target) == "with_effects" or bool(control.recorder_of(node.target))
