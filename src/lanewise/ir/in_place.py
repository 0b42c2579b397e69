"""The primitives by which the compiler says, once a graph is final, what shares memory."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from lanewise.ir import layout, sizes
from lanewise.ir.control import carried_by
from lanewise.ir.graph import Node, Value
from lanewise.ir.primitives import Copy, Embed, Primitive, Reshape, Scatter, View
from lanewise.ir.sizes import Shape


class Visibility(enum.Enum):
    """What a write to memory means to the caller."""

    PRIVATE = enum.auto()  # the memory is the call's own
    FINAL = enum.auto()  # it stays whatever follows, so nothing may interrupt it
    PROVISIONAL = enum.auto()  # it is taken back if the call fails
    UNDO = enum.auto()  # this takes one back, and runs only then


@dataclass(frozen=True, eq=False)
class Overwrite(Primitive):
    """What `how` gives, in the memory of its first input, which nothing reads afterwards.

    With `Copy` that is the second input. `Reshape` writes nothing, and so ends no input's life.
    """

    how: Embed | Scatter | Copy | Reshape
    visibility: Visibility

    def __str__(self) -> str:
        return str(self.how)


@dataclass(frozen=True, eq=False)
class Keep(Copy):
    """A copy that is made in its turn, and has memory."""

    def __str__(self) -> str:
        return "copy"


def node_like(op: Primitive, inputs: tuple[Value, ...], like: Value, strides: Shape = ()) -> Node:
    """A node of no graph yet, whose one result has the type of `like`."""
    node = Node(op, inputs, like.node.origin)
    node.outputs = (Value(node, like.dtype, like.shape, strides or like.strides),)
    return node


def keep(value: Value, strides: Shape = ()) -> Value:
    return node_like(Keep(), (value,), value, strides).outputs[0]


def updated_by(node: Node) -> list[tuple[Value, Value]]:
    """A node's first inputs, each with the result that takes its memory."""
    if isinstance(node.op, Overwrite):
        return [*zip(node.inputs, node.outputs)]
    return carried_by(node)


def claimed_by(output: Value) -> Value:
    """The value that is computed straight into an output's memory, if it is not a view."""
    value = output
    while isinstance(value.node.op, View | Reshape):
        source = value.node.inputs[0]
        is_whole = sizes.identical(source.numel(), value.numel())
        if not (is_whole and layout.is_dense(source.shape, source.strides)):
            break
        value = source
    return value
