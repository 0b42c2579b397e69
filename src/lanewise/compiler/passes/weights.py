"""Gives the CPU's products their frozen operands packed, by nodes that `freeze` then cuts out."""

from __future__ import annotations

from dataclasses import replace

from lanewise.compiler.fusion.roots import widens_half
from lanewise.compiler.passes.rewriter import Rewriter
from lanewise.ir import layout, sizes
from lanewise.ir.graph import Graph, Value
from lanewise.ir.primitives import Algorithm, Copy, Reshape, View
from lanewise.kernels.matmul.packing import packed_length
from lanewise.kernels.matmul.tile import Tile, tile_for
from lanewise.ops import primitives
from lanewise.targets.cpu import isa

# Algorithms whose second input is a right operand, (..., K, N). Each has a second kernel, "<name>
# by panels", which gets that input packed and the tile as its last parameter.
_PRODUCTS = ("matmul", "convolution", "winograd")


def pack_weights(graph: Graph) -> Graph:
    if graph.device != "cpu" or not any(value.frozen for value in graph.inputs):
        return graph
    rewriter = Rewriter(graph)
    for node in graph.nodes:
        op = node.op
        is_product = isinstance(op, Algorithm) and op.name in _PRODUCTS
        if not (is_product and node.inputs[1].frozen) or node.outputs[0].frozen:
            rewriter.keep(node)
            continue
        assert isinstance(op, Algorithm)
        weight = rewriter.values[node.inputs[1]]
        tile = tile_for(op.parameters, isa.host().machine, weight.dtype, weight.shape[-1])
        with rewriter.new.recording() as new:
            new.origin = node.origin
            packed = _panels(unwidened(weight), tile)
        product = rewriter.keep(node)
        product.inputs = (product.inputs[0], packed, *product.inputs[2:])
        own = product.op
        assert isinstance(own, Algorithm)
        product.op = replace(own, name=f"{op.name} by panels", parameters=(*own.parameters, tile))
    return rewriter.finish()


def _panels(weight: Value, tile: Tile) -> Value:
    *batches, length, columns = weight.shape
    shape = (*batches, sizes.ceil_div(columns, tile.width), packed_length(length, tile), tile.width)
    result = weight.dtype, shape, layout.dense_strides(shape)
    return primitives.add_node(Algorithm("panels", (), (tile,)), [weight], result)[0]


def unwidened(weight: Value) -> Value:
    """An operand in its half type, if it is a view of a cast from one."""
    op, inputs = weight.node.op, weight.node.inputs
    if isinstance(op, View | Reshape | Copy):
        narrow = unwidened(inputs[0])
        result = narrow.dtype, weight.shape, weight.strides
        return weight if narrow is inputs[0] else primitives.add_node(op, [narrow], result)[0]
    return inputs[0] if widens_half(weight) else weight
