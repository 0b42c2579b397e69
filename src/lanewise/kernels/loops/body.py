"""What a fused loop computes, one element at a time, before any choice of order or lanes.

Expressions are functions of loop variables, which are `Sym`s. The compiler builds them from the
graph, and a `Point` turns them into kernel code.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType
from lanewise.ir.kernel import Machine, walk
from lanewise.ir.launch import Buffer
from lanewise.ir.primitives import Check, structure
from lanewise.ir.reducers import Reducer
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Shape, Size, Sym


class Inside(NamedTuple):
    """The condition 0 <= index < limit."""

    position: Size
    limit: Size

    @property
    def key(self) -> Hashable:
        """Comparing the sizes themselves would record a guard."""
        found: Hashable = structure(self)
        return found


@dataclass(eq=False, kw_only=True)
class Expr:
    dtype: DType
    args: tuple[Expr, ...] = ()
    variables: frozenset[Sym] = frozenset()  # the loop variables that the value depends on
    level: int = 0  # how many reductions must finish, one after another, before it is known

    def __post_init__(self) -> None:
        self.variables = self.variables.union(*(arg.variables for arg in self.args))
        self.level = max([self.level, *(arg.level for arg in self.args)])


@dataclass(eq=False, kw_only=True)
class Constant(Expr):
    number: Number


@dataclass(eq=False, kw_only=True)
class Apply(Expr):
    function: Callable[..., lang.Val]
    parameters: tuple[Any, ...] = ()


@dataclass(eq=False, kw_only=True)
class Indexed(Expr):
    """Has index arithmetic, in which the variable `lookups[k]` stands for args[k]."""

    index: Size = 0
    conditions: tuple[Inside, ...] = ()
    lookups: tuple[Sym, ...] = ()


@dataclass(eq=False, kw_only=True)
class Position(Indexed):
    """The index itself."""


@dataclass(eq=False, kw_only=True)
class Holds(Indexed):
    """Whether all the conditions hold."""


@dataclass(eq=False, kw_only=True)
class Element(Indexed):
    """An element of a buffer. Where a condition fails it is not touched, and reads as zero."""

    buffer: Buffer


@dataclass(eq=False, kw_only=True)
class Guarded(Expr):
    """args[1], which is not even computed where no lane of the mask args[0] needs it."""


@dataclass(eq=False, kw_only=True)
class Reduction(Expr):
    """`args` combined over the loop's reduced variables. Only its `Result`s have values."""

    reducer: Reducer
    over: frozenset[Sym]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.variables -= self.over
        self.level += 1


@dataclass(eq=False, kw_only=True)
class Result(Expr):
    """One output of the `Reduction` in args[0]."""

    position: int


@dataclass(eq=False)
class Effect:
    """Stores `value` in an element, or fails the call if `value` is true."""

    target: Element | Check
    value: Expr
    once_per_row: bool = False  # in a reduction: does not range over the reduced variables

    @property
    def exprs(self) -> list[Expr]:
        return [self.value] if isinstance(self.target, Check) else [self.value, self.target]


@dataclass(eq=False)
class Body:
    variables: list[Sym]  # from the slowest in memory to the fastest
    reduced: frozenset[Sym] = frozenset()
    effects: list[Effect] = field(default_factory=list)
    ordered: list[Sym] = field(default_factory=list)  # along these, stores may meet in an element
    joined: Size = 0  # if it writes one piece of a result: the bytes of that result

    @property
    def exprs(self) -> list[Expr]:
        return [expr for effect in self.effects for expr in effect.exprs]

    @property
    def values(self) -> list[Expr]:
        return [effect.value for effect in self.effects]

    @property
    def targets(self) -> list[Element]:
        return [effect.target for effect in self.effects if isinstance(effect.target, Element)]

    @property
    def first_direct_target(self) -> Element | None:
        """One whose address does not depend on data."""
        return next((target for target in self.targets if not target.lookups), None)

    @property
    def written(self) -> list[Buffer]:
        return [target.buffer for target in self.targets]


def element(buffer: Buffer, index: Shape) -> Element:
    """An element of a buffer, at an index made of loop variables."""
    offset = sizes.dot(index, buffer.strides)
    return Element(
        dtype=buffer.dtype, buffer=buffer, index=offset, variables=sizes.variables_of(offset)
    )


def extent(variable: Sym) -> Size:
    return variable.atoms()[0].args[0]


def postorder(
    roots: Iterable[Expr], stop: Callable[[Expr], bool] | None = None, *, guarded: bool = True
) -> Iterator[Expr]:
    """Each expression under `roots` once, after its arguments.

    `stop` prunes the walk, and without `guarded` it leaves out what a `Guarded` may skip.
    """
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        expr, expanded = stack.pop()
        if expanded:
            yield expr
        elif expr not in seen and not (stop and stop(expr)):
            seen.add(expr)
            stack.append((expr, True))
            args = expr.args[:1] if not guarded and isinstance(expr, Guarded) else expr.args
            stack += [(arg, False) for arg in reversed(args)]


_REFERENCE = Machine("reference", 64, 32, 1, 4, 4, has_mask_registers=True, has_float16=True)


@functools.lru_cache(maxsize=4096)
def function_cost(
    function: Callable[..., lang.Val], dtypes: tuple[DType, ...], parameters: tuple[Any, ...]
) -> int:
    """The instructions on an elementwise function's common path, counted by building it."""
    with lang.function("cost", _REFERENCE) as built:
        lang.spill(function(*[lang.argument(dtype, 2) for dtype in dtypes], *parameters))
    common = (i for i in walk(built.entry) if i.block.depth == 0)
    free = ("bitcast", "local", "store", "retype", "var", "read", "write")
    return sum(4 if i.op in ("div", "sqrt") else i.op not in free for i in common)


def cost(expr: Expr) -> int:
    """Instructions for one vector of an expression, not counting its arguments."""
    if isinstance(expr, Apply):
        return function_cost(expr.function, tuple(a.dtype for a in expr.args), expr.parameters)
    return 0 if isinstance(expr, Constant | Result) else 2


def cycles_per_vector(exprs: Iterable[Expr], stop: Callable[[Expr], bool] | None = None) -> int:
    """A rough cost: two instructions a cycle, and an access that comes from a shared cache."""
    nodes = list(postorder(exprs, stop))
    return 1 + sum(map(cost, nodes)) // 2 + 3 * sum(isinstance(node, Element) for node in nodes)


def lanes_for(exprs: Iterable[Expr], machine: Machine, along: frozenset[Sym] | None = None) -> int:
    """As many lanes as let the widest type that varies in the loop, or `along`, fill a register."""
    varying = postorder(exprs, lambda x: x.variables.isdisjoint(along or x.variables))
    return machine.vector_bytes // max((x.dtype.itemsize for x in varying), default=1)
