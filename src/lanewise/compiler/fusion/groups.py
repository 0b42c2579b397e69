"""The units of a fused program. Each becomes one kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lanewise.compiler.fusion.inlining import Conditions, Lowering
from lanewise.compiler.fusion.roots import has_own_loop
from lanewise.ir import primitives as ir
from lanewise.ir import sizes
from lanewise.ir.graph import Node, Value, describe
from lanewise.ir.in_place import Visibility
from lanewise.ir.launch import Buffer
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Shape, Size, Sym, identical
from lanewise.kernels.loops import body
from lanewise.kernels.loops.body import Body, Effect, Element, Expr, extent
from lanewise.kernels.loops.components import folded
from lanewise.kernels.loops.epilogue import Epilogue


class Refusal(Exception):
    """Why a root cannot join a group."""


@dataclass(eq=False)
class Group:
    nodes: list[Node] = field(default_factory=list)  # its roots
    refusal: str = ""  # why its first root joined no earlier group
    visibility: Visibility = Visibility.PRIVATE  # of its writes
    is_barrier: bool = False  # it changes memory or decides, so nothing may move across it
    sources: set[Value] = field(default_factory=set)  # what it reads of inputs and other groups
    patch: tuple[Sequence[Value], Buffer] | None = (
        None  # if it updates memory: from what, and which
    )

    def __str__(self) -> str:
        roots = ", ".join(f"{describe(node)} ({node.origin})" for node in self.nodes)
        return roots + (f"; on its own because {self.refusal}" if self.refusal else "")


@dataclass(eq=False)
class AlgorithmGroup(Group):
    """An `Algorithm` node, with whatever is inlined into its loads."""

    epilogue: Epilogue | None = None  # computes the roots after the first

    @property
    def op(self) -> ir.Algorithm:
        assert isinstance(self.nodes[0].op, ir.Algorithm)
        return self.nodes[0].op


def long_dims(shape: Shape) -> list[int]:
    return [dim for dim, size in enumerate(shape) if not identical(size, 1)]


def _variables(index: Shape) -> frozenset[Sym]:
    return frozenset().union(*map(sizes.variables_of, index))


def index_over(shape: Shape, variables: Sequence[Sym]) -> Shape | None:
    """An index that runs through `shape` as the variables run, if their extents are its sizes."""
    dims = long_dims(shape)
    if not sizes.all_identical([shape[dim] for dim in dims], [*map(extent, variables)]):
        return None
    placed = dict(zip(dims, variables))
    return tuple(placed.get(dim, 0) for dim in range(len(shape)))


class LoopGroup(Group):
    """Roots that are computed in one loop nest, over all of its variables or once per row."""

    def __init__(
        self, scope: Scope, shape: Shape, order: list[int], memory: Callable[[Value], Buffer | None]
    ) -> None:
        super().__init__()
        by_dim = {dim: scope.variable(shape[dim]) for dim in long_dims(shape)}
        self.variables = list(by_dim.values())
        self.body = Body([by_dim[dim] for dim in order if dim in by_dim])
        self.lowering = Lowering(scope, self._read)
        self.defined: dict[Value, tuple[Shape, Expr]] = {}
        self.stores: dict[Effect, Value] = {}  # those that only matter if another group reads them
        self.is_open = True  # to further roots
        self.weight = 0  # of its roots' expressions, in instructions
        self._level = 0
        self._memory = memory
        self._counted: set[Expr] = set()

    def _read(self, value: Value, index: Shape, conditions: Conditions) -> Expr | None:
        if value in self.defined:
            own_index, expr = self.defined[value]
            if sizes.all_identical(index, own_index):
                return expr
            if _variables(index) < _variables(own_index) and not has_own_loop(value.node):
                return None  # so few of its elements that it pays to compute them again
            raise Refusal("it reads an element that another iteration computes")
        buffer = self._memory(value)
        return None if buffer is None else self.lowering.element(buffer, index, conditions)

    def place(self, shape: Shape, order: list[int]) -> tuple[Shape, bool]:
        """The index of a root of this shape, and whether it is computed once per row."""
        row = [v for v in self.variables if v not in self.body.reduced]
        for variables in (self.variables, row):
            if (index := index_over(shape, variables)) is not None:
                moving = [index[dim] for dim in order if isinstance(index[dim], Sym)]
                if variables is self.variables and not sizes.all_identical(
                    moving[-1:], self.body.variables[-1:]
                ):
                    raise Refusal("its layout differs")
                return index, variables is row
        raise Refusal("its shape differs")

    def live_body(self, needed: set[Value]) -> Body:
        """The body, without the stores that nothing reads."""
        live = [e for e in self.body.effects if e not in self.stores or self.stores[e] in needed]
        return replace(self.body, effects=live)

    def weigh(self, exprs: list[Expr], limit: int) -> None:
        """Count new expressions toward the kernel's size."""
        new = list(body.postorder(exprs, self._counted.__contains__))
        weight = sum(_STREAM if isinstance(expr, Element) else body.cost(expr) for expr in new)
        level = max([self._level, *(expr.level for expr in new)])
        weight += _PASS * (level - self._level)
        if self.nodes and self.weight + weight > limit:
            raise Refusal("the kernel would be too large")
        self.weight, self._level = self.weight + weight, level
        self._counted.update(new)

    def reduce(self, node: Node, index: Shape) -> tuple[list[Expr], frozenset[Sym]]:
        """The outputs of a `Reduce` node, and the variables that it runs over."""
        op = node.op
        assert isinstance(op, ir.Reduce)
        over = frozenset(i for dim in op.dims if isinstance(i := index[dim], Sym))
        if over and self.body.reduced and over != self.body.reduced:
            raise Refusal("it reduces over other dims")
        args = tuple(self.lowering.value(value, index) for value in node.inputs)
        if not over:
            return [
                folded(op.reducer, [args], v.dtype, k) for k, v in enumerate(node.outputs)
            ], over
        reduction = body.Reduction(dtype=op.reducer.dtype, args=args, reducer=op.reducer, over=over)
        return [
            body.Result(dtype=value.dtype, args=(reduction,), position=k)
            for k, value in enumerate(node.outputs)
        ], over


_PASS = 120  # each level of reductions brings loops of its own
_STREAM = 24  # each array takes a register and a prefetcher's attention


def size_key(shape: Shape) -> tuple[Any, ...]:
    """Equal for shapes that one loop nest can run over."""
    kept: list[Size] = [shape[dim] for dim in long_dims(shape)]
    return tuple(ir.structure(tuple(kept)))
