"""Splits an ATen graph into compiled regions and what PyTorch runs between them.

Views and arithmetic on sizes compute nothing, so they belong to no region: each is repeated
wherever it is needed. A region therefore returns only whole tensors, and PyTorch itself takes the
views that leave it, which makes their strides, offsets and aliasing eager's by construction.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import fx

from lanewise.torch import fallbacks, private, watched
from lanewise.torch.aten import strides
from lanewise.torch.aten.conversions import conversion_of
from lanewise.torch.aten.dtypes import obstacle
from lanewise.torch.aten.interpret import body_of, example, is_arithmetic, refusal
from lanewise.torch.compile import bodies, dropout, saved
from lanewise.torch.compile.placement import CPU, device_of, is_left_to_libraries
from lanewise.torch.compile.region import Region, is_write

aten = torch.ops.aten

# These compute nothing that a kernel could, so running them in PyTorch is no fallback.
_BOOKKEEPING = (
    "aten._local_scalar_dense.", "aten._assert", "aten._functional_assert", "aten.sym_",
    "aten._functional_sym_", "aten.set_.", "profiler.", "prims._make_token", "prims._sink_tokens",
    "aten.empty_strided.", "aten.new_empty_strided.",
)  # fmt: skip
# A trace would fix the results of these, and so compile anew for each size. Python runs them.
_ROUNDING = (math.floor, math.ceil, math.trunc)


def compile_aten(
    module: fx.GraphModule, *, strict: bool, frozen: Collection[int] = ()
) -> Callable[..., Any]:
    """A function that does what the module does. Its graph writes only to inputs, at its end.

    `frozen` has the positions, in Dynamo's graph, of the inputs that will not change.
    """
    dropout.draw_ahead(module.graph)
    inputs = module.graph.find_nodes(op="placeholder")
    weights = {node for node in inputs if private.position_in_dynamo(node) in frozen}
    weights -= {node.args[0] for node in module.graph.nodes if private.mutates(node.target)}
    partition = _Partition(module.graph, strict, weights)
    fallbacks.announce([*partition.missing.values()], strict=strict)
    forward: Callable[..., Any] = fx.GraphModule(module, partition.build()).forward
    return forward


def _is_operator(node: fx.Node) -> bool:
    return private.is_overload(node.target)


def _is_bookkeeping(node: fx.Node) -> bool:
    if not _is_operator(node):
        return node.op != "call_function" or not hasattr(node.target, "namespace")
    is_listed = private.name_of(node.target).startswith(_BOOKKEEPING)
    return private.is_view(node.target) or (is_listed and not conversion_of(node.target))


def _shows_raw_storage(node: fx.Node) -> bool:
    """Whether `as_strided` looks at a result that PyTorch would lay out with gaps."""
    fake = example(node)
    if not isinstance(fake, torch.Tensor) or not _is_under_as_strided(node):
        return False
    reach = sum((n - 1) * step for n, step in zip(fake.shape, fake.stride()))
    span = private.example_of(fake.storage_offset() + reach + 1)
    return span > private.example_of(fake.numel()) > 0


def _is_under_as_strided(node: fx.Node) -> bool:
    return any(
        user.target is aten.as_strided.default
        or (private.is_view(user.target) and _is_under_as_strided(user))
        for user in node.users
    )


class _Partition:
    def __init__(self, graph: fx.Graph, strict: bool, frozen: set[fx.Node]) -> None:
        self._strict, self._frozen = strict, frozen
        self._position = {node: k for k, node in enumerate(graph.nodes)}
        self._orders = strides.memory_orders(graph)
        self._saved_orders = saved.channels_last_orders(graph)
        self.missing: dict[fx.Node, str] = {}
        self._repeated: set[fx.Node] = set()
        self._steps: list[fx.Node | list[fx.Node]] = []  # PyTorch's nodes, and regions
        region: list[fx.Node] = []
        waiting: set[fx.Node] = set()  # for that region
        for node in graph.nodes:
            waits = not waiting.isdisjoint(node.all_input_nodes)
            if self._is_free(node):
                self._repeated.add(node)
                waiting.update([node] * waits)
            elif self._is_compiled(node, waits):
                if region and not self._may_join(node, region):
                    self._steps.append(region)
                    region, waiting = [], set()
                region.append(node)
                waiting.add(node)
            else:
                # An operator that needs nothing of the region goes ahead, and does not split it.
                if region and (waits or node.op == "output" or self._sees_writes(node, region)):
                    self._steps.append(region)
                    region, waiting = [], set()
                self._steps.append(node)
        self._graph = fx.Graph()
        self._copies: dict[fx.Node, fx.Node] = {}

    def _is_free(self, node: fx.Node) -> bool:
        if node.target is operator.getitem:
            return node.args[0] in self._repeated
        if node.op == "get_attr":
            return body_of(node) is not None
        if is_arithmetic(node):
            return node.target not in _ROUNDING
        return private.is_view(node.target) and refusal(node) is None

    def _is_compiled(self, node: fx.Node, waits: bool) -> bool:
        if node.target is operator.getitem:
            return waits
        if bodies.is_control(node):
            return bodies.fits_a_region(node)
        if _is_bookkeeping(node) or is_left_to_libraries(node):
            return False
        missing = None if is_write(node) and obstacle(example(node.args)) is None else refusal(node)
        if missing is None and device_of(node) is None:
            missing = f"{private.name_of(node.target)} (between devices)"
        if missing is None and not is_write(node) and _shows_raw_storage(node):
            missing = f"{private.name_of(node.target)} (under as_strided, with gaps)"
        if missing:
            self.missing[node] = missing
        return missing is None

    def _may_join(self, node: fx.Node, region: list[fx.Node]) -> bool:
        if node.target is not operator.getitem and device_of(node) != device_of(region[0]):
            return False
        return not (is_write(node) and self._has_hidden_alias(node.args[0]))

    def _has_hidden_alias(self, node: fx.Node) -> bool:
        """Whether PyTorch takes a view of it, which a region would take for other memory."""
        views = (u for u in node.users if private.is_view(u.target) or u.target is operator.getitem)
        return any(view not in self._repeated or self._has_hidden_alias(view) for view in views)

    @staticmethod
    def _sees_writes(node: fx.Node, region: list[fx.Node]) -> bool:
        return private.mutates(node.target) or any(map(is_write, region))

    def build(self) -> fx.Graph:
        for step in self._steps:
            if isinstance(step, list):
                self._add_region(step)
                continue
            if step.op == "output" and self.missing:
                self._graph.call_function(fallbacks.count, (len(self.missing),))
            self._copy(step)
        return self._graph

    def _copy(self, node: fx.Node) -> fx.Node:
        if node not in self._copies:
            self._copies[node] = self._graph.node_copy(node, self._as_traced)
            if node in self.missing:
                self._copies[node].target = watched.fallback(node, self.missing[node])
            elif bodies.is_control(node):
                compiler = functools.partial(compile_aten, strict=self._strict)
                self._copies[node].target = bodies.in_python(node, compiler)
        return self._copies[node]

    def _as_traced(self, node: fx.Node) -> fx.Node:
        copy = self._copy(node)
        return (
            self._graph.call_method("contiguous", (copy,)) if saved.may_have_moved(node) else copy
        )

    def _order_of(self, node: fx.Node, members: set[fx.Node]) -> list[int]:
        """A result that PyTorch only hands on to the backward graph may lie as it likes."""
        users = (user for user in node.users if user.op != "output" and user not in members)
        is_seen = any(
            user not in self._repeated or self._is_needed_outside(user, members) for user in users
        )
        return self._orders[node] if is_seen else self._saved_orders.get(node, self._orders[node])

    def _is_needed_outside(self, node: fx.Node, members: set[fx.Node]) -> bool:
        return any(
            self._is_needed_outside(user, members)
            if user in self._repeated
            else user not in members
            for user in node.users
        )

    def _add_region(self, own: list[fx.Node]) -> None:
        members = set(own)
        nodes: set[fx.Node] = set()
        inputs: set[fx.Node] = set()
        pending = list(own)
        while pending:
            node = pending.pop()
            if node not in members and node not in self._repeated:
                inputs.add(node)
            elif node not in nodes:
                nodes.add(node)
                pending += node.all_input_nodes
        outputs = [n for n in own if not is_write(n) and self._is_needed_outside(n, members)]
        order = self._position.__getitem__
        layouts = {node: self._order_of(node, members) for node in outputs}
        device = device_of(own[0]) or CPU
        given, steps = sorted(inputs, key=order), sorted(nodes, key=order)
        region = Region(given, steps, layouts, self._strict, device)
        if device == CPU:  # on a GPU, the products that would gain by it are PyTorch's
            region.frozen = {k for k, node in enumerate(region.inputs) if node in self._frozen}
        call = self._graph.call_function(region.entry(), tuple(map(self._copy, region.inputs)))
        for k, node in enumerate(outputs):
            self._copies[node] = self._graph.call_function(operator.getitem, (call, k))
        self._copies.update((node, self._copy(node.args[0])) for node in own if is_write(node))
