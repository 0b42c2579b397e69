"""Moves a product into the loop that first reads it, so that its tiles are used while they are hot.

It can wait if nothing between the two reads the product, or changes what it reads.
"""

from __future__ import annotations

from collections import Counter

from lanewise.compiler.fusion.fuse import ControlGroup, Fusion
from lanewise.compiler.fusion.groups import AlgorithmGroup, Group, LoopGroup
from lanewise.ir.graph import Value
from lanewise.kernels.loops.epilogue import Epilogue
from lanewise.targets.target import Target


def fuse_epilogues(fusion: Fusion, target: Target) -> Fusion:
    readers = Counter(value for group in fusion.groups for value in group.sources)
    unread: dict[Value, AlgorithmGroup] = {}
    groups: dict[Group, None] = {}
    for group in fusion.groups:
        if group.is_barrier:
            unread.clear()
        for body in group.bodies.values() if isinstance(group, ControlGroup) else ():
            fuse_epilogues(body, target)
        products = [unread.pop(value) for value in list(unread) if value in group.sources]
        absorbing = (x for x in reversed(products) if _absorb(x, group, fusion, readers))
        placed = next(absorbing, group)
        groups[placed] = groups.pop(placed, None)  # it goes last
        if isinstance(group, AlgorithmGroup) and group.op.row_dim is not None:
            unread[group.nodes[0].outputs[0]] = group
    fusion.groups = list(groups)
    return fusion


def _absorb(product: AlgorithmGroup, loop: Group, fusion: Fusion, readers: Counter[Value]) -> bool:
    if not isinstance(loop, LoopGroup) or loop.patch:  # a patch may land on the product's operands
        return False
    value, dim = product.nodes[0].outputs[0], product.op.row_dim
    assert dim is not None
    result, length = fusion.memory[value], value.shape[dim]
    stores = readers[value] > 1 or result in fusion.outputs
    product.epilogue = Epilogue.of(loop.live_body(fusion.needed), result, length, stores=stores)
    if product.epilogue is not None:
        product.nodes += loop.nodes
        product.sources |= loop.sources - {value}
    return product.epilogue is not None
