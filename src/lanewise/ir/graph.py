"""The graph: pure nodes over typed values, in the order in which they were made."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

from lanewise.errors import CompilerBugError
from lanewise.ir import sizes
from lanewise.ir.dtypes import DType
from lanewise.ir.primitives import Concat, Embed, Input, Primitive, is_symbolic
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Shape, Size
from lanewise.ir.syntax import OperatorSyntax


@dataclass(eq=False, slots=True)
class Node:
    op: Primitive | Composite
    inputs: tuple[Value, ...]
    origin: str  # the user's file and line
    outputs: tuple[Value, ...] = ()


@dataclass(eq=False, slots=True, repr=False)
class Value(OperatorSyntax):
    """A result of a node.

    `strides` are those that the tensor would have if each operator ran by itself. They decide
    what is a view, how results are laid out and which way loops run, but a value has memory only
    if the compiler gives it some. A `frozen` value is the same in every call, so the compiler
    may compute it once: see `compiler.passes.freeze`.
    """

    node: Node
    dtype: DType
    shape: Shape
    strides: Shape
    frozen: bool = field(init=False)

    def __post_init__(self) -> None:
        self.frozen = (
            all(value.frozen for value in self.node.inputs)
            and self.node.op.is_fixed()
            and not is_symbolic((self.shape, self.strides))
        )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numel(self) -> Size:
        return sizes.product(self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(repr, self.shape))}]"


@dataclass(eq=False, slots=True)
class Composite:
    """A call of a table operator, with the nodes that its definition expanded to."""

    name: str
    arguments: dict[str, Any]
    nodes: list[Node]
    results: tuple[Value, ...]

    def is_fixed(self) -> bool:
        return all(value.frozen for value in self.results)


class Origin(str):
    """A file and line that also knows the traced node which a primitive was decomposed from."""

    traced: Node

    @classmethod
    def of(cls, traced: Node) -> Origin:
        if isinstance(traced.origin, cls) and not isinstance(traced.op, Composite):
            return traced.origin
        origin = cls(traced.origin)
        origin.traced = traced
        return origin


class Transcript(list[Node]):
    """A graph's nodes, if they are to be saved. A call that expands to nothing is kept too,
    since at other sizes it may not."""


@dataclass(eq=False)
class Graph:
    scope: Scope = field(default_factory=Scope)
    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)  # each gets fresh, dense memory
    writes: dict[Value, Value] = field(default_factory=dict)  # inputs, and their final contents
    origin: str = ""  # given to the nodes that are being added
    device: str = "cpu"  # where all of it runs; the first GPU tensor that it meets decides
    is_tentative: bool = False  # see `runtime.module.Module`

    @contextmanager
    def recording(self) -> Iterator[Graph]:
        """Make this the graph that operators add their nodes to."""
        token = _recording.set(self)
        try:
            yield self
        finally:
            _recording.reset(token)


@dataclass(frozen=True, eq=False, kw_only=True)
class Derived(Input):
    """A frozen input that `graph` computes, once, from the inputs at `sources`."""

    graph: Graph
    sources: tuple[int, ...]


_recording: ContextVar[Graph] = ContextVar("graph")


def current_graph() -> Graph:
    return _recording.get()


def verify(graph: Graph) -> None:
    """Check that every value is defined before its use, and that types fit together."""
    defined = set(graph.inputs)

    def fail(problem: str) -> NoReturn:
        raise CompilerBugError(f"{problem} in\n{format_graph(graph)}")

    def visit(nodes: list[Node]) -> None:
        for node in nodes:
            if not defined.issuperset(node.inputs):
                fail(f"{describe(node)} uses an undefined value")
            if isinstance(node.op, Composite):
                visit(node.op.nodes)
            else:
                for body in node.op.bodies().values():
                    verify(body)
            for value in node.outputs:
                if value.node is not node or len(value.strides) != value.ndim:
                    fail(f"bad {value}")
            defined.update(node.outputs)

    visit(graph.nodes)
    if not defined.issuperset([*graph.outputs, *graph.writes.values()]):
        fail("an undefined result")
    for target, value in graph.writes.items():
        if target.dtype is not value.dtype or target.ndim != value.ndim:
            fail(f"bad write to {target}")


def ancestors(root: Node, stop: Callable[[Value], bool] = lambda value: False) -> list[Node]:
    """A node and those that it reads, each after its inputs, in an order set by their structure."""
    done: dict[Node, None] = {}
    pending = [root]
    while pending:
        missing = [x.node for x in pending[-1].inputs if x.node not in done and not stop(x)]
        if missing:
            pending += missing
        else:
            done[pending.pop()] = None
    return list(done)


def describe(node: Node) -> str:
    return node.op.name if isinstance(node.op, Composite) else str(node.op)


def traced_call(node: Node) -> Node:
    """The call of an operator that a primitive was decomposed from."""
    return node.origin.traced if isinstance(node.origin, Origin) else node


def pieces(concat: Node) -> Iterator[tuple[Value, Embed]]:
    """Each input of a Concat node, and where it goes."""
    assert isinstance(concat.op, Concat)
    dim, rank = concat.op.dim, concat.outputs[0].ndim
    offsets = sizes.running_totals(piece.shape[dim] for piece in concat.inputs)
    for piece, offset in zip(concat.inputs, offsets):
        yield piece, Embed(tuple(offset if d == dim else 0 for d in range(rank)), (1,) * rank)


def format_graph(graph: Graph) -> str:
    """The graph as text, for people."""
    numbers: dict[Value, int] = {}

    def names(values: Any) -> str:
        return ", ".join(f"%{numbers.setdefault(value, len(numbers))}" for value in values)

    lines = [f"{names([value])}: {value} = input" for value in graph.inputs]
    for node in graph.nodes:
        results = ", ".join(f"{names([value])}: {value}" for value in node.outputs)
        call = f"{describe(node)}({names(node.inputs)})"
        lines.append((f"{results} = {call}" if results else call) + f"  # {node.origin}")
        for name, body in {} if isinstance(node.op, Composite) else node.op.bodies().items():
            lines += [f"  {name}:", *(f"    {line}" for line in format_graph(body).split("\n"))]
    lines += [f"{names([target])} <- {names([value])}" for target, value in graph.writes.items()]
    return "\n".join([*lines, f"return {names(graph.outputs)}"])
