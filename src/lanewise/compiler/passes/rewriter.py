"""Builds a new graph from an old one, node by node."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.dtypes import DType
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.primitives import Primitive
from lanewise.ir.sizes import Shape


class Rewriter:
    """Sizes come out in the spelling that the trace's guards have settled on."""

    def __init__(self, old: Graph) -> None:
        self.old, self.new = old, Graph(old.scope, device=old.device)
        self.values: dict[Value, Value] = {}
        for value in old.inputs:
            self.new.inputs += self._clone(value.node, ()).outputs

    def type_of(self, value: Value) -> tuple[DType, Shape, Shape]:
        resolve = self.old.scope.resolve
        return value.dtype, tuple(map(resolve, value.shape)), tuple(map(resolve, value.strides))

    def _clone(self, node: Node, inputs: Sequence[Value]) -> Node:
        assert isinstance(node.op, Primitive)
        clone = Node(node.op.map_sizes(self.old.scope.resolve), tuple(inputs), node.origin)
        clone.outputs = tuple(Value(clone, *self.type_of(value)) for value in node.outputs)
        self.values.update(zip(node.outputs, clone.outputs))
        return clone

    def keep(self, node: Node) -> Node:
        self.new.nodes.append(self._clone(node, [self.values[value] for value in node.inputs]))
        return self.new.nodes[-1]

    def finish(self) -> Graph:
        self.new.outputs = [self.values[value] for value in self.old.outputs]
        self.new.writes = {self.values[t]: self.values[v] for t, v in self.old.writes.items()}
        return self.new
