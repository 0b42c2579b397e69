"""Cuts an algorithm out of its graph, so that a size class can be compiled when a call needs it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from lanewise.compiler.fusion.fuse import Fusion
from lanewise.compiler.fusion.groups import AlgorithmGroup
from lanewise.compiler.fusion.inlining import Conditions, Lowering
from lanewise.ir.graph import Node, Value, ancestors
from lanewise.ir.kernel import Machine
from lanewise.ir.launch import Buffer
from lanewise.ir.primitives import Algorithm, Input
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Shape, Size
from lanewise.kernels.loops.body import Expr, postorder
from lanewise.kernels.loops.epilogue import Epilogue
from lanewise.kernels.task import Source, Task


@dataclass(frozen=True)
class Cutout:
    """Each list has its parts before what is made of them, so that nothing recurses far."""

    nodes: list[Node]  # the inputs, what is inlined into the loads, and last the algorithm
    memory: dict[Value, Buffer]  # of the inputs
    outputs: list[Buffer | None]
    exprs: list[Expr]  # of the epilogue
    epilogue: tuple[Any, ...] | None

    @classmethod
    def of(cls, group: AlgorithmGroup, fusion: Fusion) -> Cutout:
        root, clones = group.nodes[0], dict[Value, Value]()
        nodes, memory = [], {}
        for node in ancestors(root, stop=fusion.memory.__contains__):
            assert not isinstance(node.op, Input)
            for value in node.inputs:
                if value not in clones:
                    nodes.append(_clone(Node(Input(value.frozen), (), "", (value,)), clones))
                    memory[clones[value]] = fusion.memory[value]
            nodes.append(_clone(node, clones))
        epilogue = group.epilogue
        if epilogue is None and group.op.row_dim is not None:
            result = root.outputs[0]
            length = result.shape[group.op.row_dim]
            epilogue = Epilogue.storing(fusion.memory[result], length, fusion.scope)
        outputs = [fusion.memory[x] if x in fusion.needed else None for x in root.outputs]
        if epilogue is None:
            return cls(nodes, memory, outputs, [], None)
        return cls(nodes, memory, outputs, [*postorder(epilogue.body.exprs)], epilogue.parts)

    @property
    def written(self) -> list[Buffer]:
        return self.epilogue[0].written if self.epilogue else [*filter(None, self.outputs)]

    def task(self, scope: Scope, machine: Machine, threads: Size) -> Task:
        def read(value: Value, index: Shape, conditions: Conditions) -> Expr | None:
            buffer = self.memory.get(value)
            return None if buffer is None else lowering.element(buffer, index, conditions)

        lowering, root = Lowering(scope, read), self.nodes[-1]
        sources = [
            Source(x.dtype, x.shape, x.strides, partial(lowering.value, x), x.frozen)
            for x in root.inputs
        ]
        assert isinstance(root.op, Algorithm)
        epilogue = self.epilogue and Epilogue(*self.epilogue)
        return Task(root.op, sources, self.outputs, scope, machine, threads, epilogue or None)


def _clone(node: Node, clones: dict[Value, Value]) -> Node:
    clone = Node(node.op, tuple(clones[value] for value in node.inputs), "")
    clone.outputs = tuple(Value(clone, x.dtype, x.shape, x.strides) for x in node.outputs)
    clones.update(zip(node.outputs, clone.outputs))
    return clone
