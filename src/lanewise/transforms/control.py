"""The derivatives of branches and scans. Each is a branch or a scan again.

Its body does the forward body's work once more, and then pulls the gradients back through that. So
a scan keeps only what it carried into each round, and only if the gradient reads it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias, cast

from lanewise.errors import UnsupportedError
from lanewise.ir import layout
from lanewise.ir.control import Branch, Scan, Store
from lanewise.ir.dtypes import DType, computed_in
from lanewise.ir.graph import Graph, Node, current_graph
from lanewise.ir.primitives import Input
from lanewise.ops import control, primitives
from lanewise.ops.bodies import Block, inline
from lanewise.ops.promotion import filled
from lanewise.ops.value import Value
from lanewise.transforms.activity import activity

# From nodes, some of their values with a gradient each, and inputs, to the gradients of those.
PullBack: TypeAlias = Callable[
    [Sequence[Node], Sequence[tuple[Value, Value]], Sequence[Value]], list[Value]
]


def through_control(
    node: Node, grads: Sequence[Value | None], wanted: Sequence[bool], pull_back: PullBack
) -> Iterable[tuple[Value, Value | None]]:
    """Operands with their gradients. `grads` has None for a result that has none."""
    operands = node.inputs
    if isinstance(node.op, Store):
        return [(operands[1], grads[0])]
    if not isinstance(node.op, Branch | Scan):
        raise UnsupportedError(
            f"grad: while_loop has no derivative, and the result depends on it ({node.origin}); "
            "use scan for a known number of rounds, or detach() what enters the loop"
        )
    active = [k for k, is_active in enumerate(activity(node.op, wanted)[0]) if is_active]
    given = {k: grad for k, grad in enumerate(grads) if grad is not None}

    def backwards(body: Graph, inputs: Sequence[Value], seeds: dict[int, Value]) -> list[Value]:
        nodes = current_graph().nodes
        first = len(nodes)
        variables, outputs = inline(body, inputs)
        pairs = [(outputs[k], seed) for k, seed in seeds.items()]
        return pull_back(nodes[first + len(inputs) :], pairs, [variables[k] for k in active])

    if isinstance(node.op, Scan):
        return _of_scan(node, node.op, given, active, backwards)
    blocks = Block(), Block()
    for block, body in zip(blocks, (node.op.then, node.op.otherwise)):
        with block.recording():
            block.results = backwards(body, operands[:-1], given)
        block.prune()
    return zip([operands[k] for k in active], control.branch(operands[-1], blocks))


def _of_scan(
    node: Node,
    op: Scan,
    given: dict[int, Value],
    active: list[int],
    backwards: Callable[[Graph, Sequence[Value], dict[int, Value]], list[Value]],
) -> Iterable[tuple[Value, Value]]:
    """It runs the other way, carrying the gradients of the carried and totals for the constant."""
    operands, moving = node.inputs, op.carried + op.sliced
    carried = [k for k in active if k < op.carried]
    sliced = [k for k in active if op.carried <= k < moving]
    constant = [k for k in active if k >= moving]
    starts = {
        k: given[k] if k in given else _zeros(operands[k], operands[k].dtype) for k in carried
    }
    starts |= {k: _zeros(operands[k], computed_in(operands[k].dtype)) for k in constant}
    firsts = {
        k: primitives.copy(x, layout.dense_like(x.shape, operands[k].strides))
        for k, x in starts.items()
    }

    block = Block()
    held = {k: block.stand_in(first) for k, first in firsts.items()}
    past = [_parameter(x) for x in operands[: op.carried]]
    sequences = [*operands[op.carried : moving], *(given[k] for k in given if k >= op.carried)]
    elements = [block.element(x, reverse=not op.reverse) for x in sequences]
    seeds = {k: held[k] for k in carried}
    seeds.update(zip([k for k in given if k >= op.carried], elements[op.sliced :]))
    with block.recording():
        inputs = [*past, *elements[: op.sliced], *operands[moving:]]
        found = dict(zip(active, backwards(op.body, inputs, seeds)))
        found.update({k: held[k] + primitives.cast(found[k], held[k].dtype) for k in constant})
    block.results = [found[k] for k in (*held, *sliced)]

    needed = block.prune()
    read = {x: _history(node, k) for k, x in enumerate(past) if x in needed}
    read |= {x: sequence for x, sequence in zip(elements, sequences) if x in needed}
    block.parameters = [*held.values(), *read]
    results = control.scan(
        block, [*firsts.values()], [*read.values()], op.length, reverse=not op.reverse
    )
    return zip([operands[k] for k in (*held, *sliced)], results)


def _zeros(like: Value, dtype: DType) -> Value:
    return filled(like.shape, 0, dtype)


def _parameter(like: Value) -> Value:
    """Stands for an element of `_history`, which is made only if this is read."""
    return Value(Node(Input(), (), ""), like.dtype, like.shape, layout.dense_strides(like.shape))


def _history(node: Node, position: int) -> Value:
    """Have a scan that is already recorded also stack what it carried into each round."""
    op = cast(Scan, node.op)
    value, stacked = op.body.inputs[position], op.body.outputs[op.carried :]
    if value not in stacked:
        node.op = replace(op, body=replace(op.body, outputs=[*op.body.outputs, value]))
        node.outputs += (Value(node, *control.stacked_type(value, op.length)),)
        stacked.append(value)
    return node.outputs[op.carried + stacked.index(value)]
