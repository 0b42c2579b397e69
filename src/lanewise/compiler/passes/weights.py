"""Gives the CPU's products their frozen operands packed, by nodes that `freeze` then cuts out."""

from __future__ import annotations

from dataclasses import replace

from lanewise.compiler.fusion.roots import widens_half
from lanewise.compiler.passes.rewriter import Rewriter
from lanewise.ir import layout
from lanewise.ir.algorithms import Contraction, Panels
from lanewise.ir.graph import Graph, Value
from lanewise.ir.kernel import Machine
from lanewise.ir.primitives import Copy, Reshape, View
from lanewise.ops import primitives
from lanewise.targets.target import Target


def pack_weights(graph: Graph, target: Target) -> Graph:
    if target.gpu or not any(value.frozen for value in graph.inputs):
        return graph
    rewriter = Rewriter(graph)
    for node in graph.nodes:
        has_weight = isinstance(node.op, Contraction) and node.inputs[1].frozen
        if not has_weight or node.outputs[0].frozen:
            rewriter.keep(node)
            continue
        with rewriter.new.recording() as new:
            new.origin = node.origin
            packed = _panels(unwidened(rewriter.values[node.inputs[1]]), target.machine)
        product = rewriter.keep(node)
        assert isinstance(product.op, Contraction)
        product.inputs = (product.inputs[0], packed, *product.inputs[2:])
        product.op = replace(product.op, is_packed=True)
    return rewriter.finish()


def _panels(weight: Value, machine: Machine) -> Value:
    from lanewise.kernels.matmul.packing import packed_shape

    shape = packed_shape(machine, weight.dtype, weight.shape)
    result = weight.dtype, shape, layout.dense_strides(shape)
    return primitives.add_node(Panels(()), [weight], result)[0]


def unwidened(weight: Value) -> Value:
    """An operand in its half type, if it is a view of a cast from one."""
    op, inputs = weight.node.op, weight.node.inputs
    if isinstance(op, View | Reshape | Copy):
        narrow = unwidened(inputs[0])
        result = narrow.dtype, weight.shape, weight.strides
        return weight if narrow is inputs[0] else primitives.add_node(op, [narrow], result)[0]
    return inputs[0] if widens_half(weight) else weight
