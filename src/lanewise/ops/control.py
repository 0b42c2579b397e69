"""Adds the nodes of `ir.control` to the graph, given their bodies as blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise.ir import control, layout, sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.graph import current_graph
from lanewise.ir.sizes import Size, Sym
from lanewise.ops import primitives
from lanewise.ops.bodies import Block, close, without_stores
from lanewise.ops.primitives import ResultType, add_node
from lanewise.ops.promotion import as_value
from lanewise.ops.value import Value


def dense(x: Value) -> Value:
    """`x`, laid out so that it can be carried."""
    return x if layout.is_dense(x.shape, x.strides) else primitives.copy(x)


def _type_of(x: Value) -> ResultType:
    return x.dtype, x.shape, x.strides


def stacked_type(x: Value, length: Size) -> ResultType:
    shape = (length, *x.shape)
    return x.dtype, shape, layout.dense_strides(shape)


def _lay_out(block: Block, like: Sequence[Value]) -> None:
    """Give the first results the strides of these values, and the others C order."""
    with block.recording():
        block.results = [
            primitives.copy(x, like[k].strides if k < len(like) else layout.dense_strides(x.shape))
            for k, x in enumerate(block.results)
        ]


def loop(
    block: Block,
    carried: Sequence[Value],
    index: Sym | None = None,
    count: Size | None = None,
    goes_on: Callable[[Value], Value] | None = lambda flag: flag,
) -> list[Value]:
    """Run a block up to `count` times, and while `goes_on(the last of the carried)` is true."""
    _lay_out(block, carried)
    blocks = [block]
    if goes_on is not None:
        blocks.append(condition := Block(parameters=block.parameters))
        with condition.recording():
            condition.results = [goes_on(block.parameters[-1])]
        _lay_out(condition, ())
    (body, *conditions), constants = close(blocks)
    index = current_graph().scope.late_symbol(0) if index is None else index
    op = control.Loop(body, len(carried), index, count, *conditions)
    return add_node(op, [*carried, *constants], *map(_type_of, carried))


def scan(
    block: Block, carried: Sequence[Value], sliced: Sequence[Value], length: Size, *, reverse: bool
) -> list[Value]:
    _lay_out(block, carried)
    (body,), constants = close([block])
    stacked = [stacked_type(x, length) for x in body.outputs[len(carried) :]]
    op = control.Scan(body, len(carried), len(sliced), length, reverse)
    return add_node(op, [*carried, *sliced, *constants], *map(_type_of, carried), *stacked)


def branch(
    predicate: Value, blocks: Sequence[Block], carried: Sequence[Value] = (), *, stores: bool = True
) -> list[Value]:
    """The first block runs if the predicate is true. Its results decide the layout of both's."""
    like = list(carried)
    with blocks[0].recording():
        like += map(dense, blocks[0].results[len(carried) :])
    for block in blocks:
        _lay_out(block, like)
    bodies, constants = close(blocks)
    then, otherwise = bodies if stores else map(without_stores, bodies)
    op = control.Branch(then, otherwise, len(carried))
    return add_node(op, [*carried, *constants, predicate], *map(_type_of, like))


def by_size(
    margin: Size, usual: Callable[[], Sequence[Value]], other: Callable[[], Sequence[Value]]
) -> Sequence[Value]:
    """`other()` if `margin` is negative, and else `usual()`. For a late size, each call chooses."""
    if not sizes.is_late(margin) or sizes.bounds(margin)[0] >= 0:
        return usual() if margin >= 0 else other()
    blocks = Block(), Block()
    for block, record in zip(blocks, (usual, other)):
        with block.recording():
            block.results = list(record())
    return branch(as_value(margin, int64) >= 0, blocks)


def measure(number: Value, size: Sym) -> None:
    add_node(control.Measure(size), [number])


def store(old: Value, new: Value) -> Value:
    return add_node(control.Store(), [old, new], _type_of(old))[0]
