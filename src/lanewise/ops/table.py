"""The operator table.

An operator is one Python function on `Value`s. Its signature and docstring are the public ones.
Its body checks the arguments and composes other operators or primitives, which makes it the dtype
rule, the shape rule and the decomposition at once. It never sees data.
"""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, cast

from lanewise.ir import layout
from lanewise.ir.graph import Composite, Node, Transcript, current_graph
from lanewise.ops import primitives
from lanewise.ops.kinds import Kinds, kinds_in
from lanewise.ops.value import TABLE, Value

Definition = TypeVar("Definition", bound=Callable[..., Any])
Gradients: TypeAlias = "tuple[Value | None, ...]"  # what a derivative rule returns


class Naming(enum.Enum):
    """What becomes of dimension names. `tensor.names.rules` applies it."""

    KEEPS = "keeps"  # the result has the names of `input`
    UNIFIES = "unifies"  # operands are aligned, and their names merged
    REMOVES = "removes"  # the names of `dim` go, unless `keepdim`
    FOLLOWS = "follows"  # a dim that is only moved or sliced keeps its name
    CREATES = "creates"  # the result has the names given as `names`
    DROPS = "drops"  # operands are aligned, and the result has no names
    LEADS = "leads"  # the names of `input` come first, and later dims have none
    STACKS = "stacks"  # operands are aligned, and a `dim` that none has names the new one
    EXPANDS = "expands"  # `input` is aligned to `other`
    RESHAPES = "reshapes"  # the names that follow a reshape are merged with those of `other`
    TAKES = "takes"  # the indices' names replace those of `dims`
    PUTS = "puts"  # `values` is aligned to what would be taken, and `input` keeps its names
    MULTIPLIES = "multiplies"  # a matrix product of the last two operands; a first is added to it
    PROJECTS = "projects"  # `input` by the transpose of `weight`, and `bias` is added
    JOINS = "joins"  # the names of both operands, one after the other
    CONTRACTS = "contracts"  # dims pair by name, and `dims` go
    SUBSCRIPTS = "subscripts"  # each subscript of an equation's result has the name of its dims


@dataclass(eq=False)
class Operator:
    name: str
    definition: Callable[..., Any]
    signature: inspect.Signature
    kinds: dict[str, Kinds]  # of each parameter
    naming: Naming
    along_dim: tuple[str, ...]  # operands with the dims of `input`, which may call `dim` anything
    may_alias: bool  # the result may share memory with `input`; otherwise it never does
    in_place: bool  # also exists as `name_`
    out: bool  # takes `out=`
    spread: bool  # the last argument may be spread out, as in `x.view(2, 3)`
    public: bool
    derivative: Callable[..., Any] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Add one node to the graph, which holds what the definition expands to."""
        graph = current_graph()
        outer, graph.nodes = graph.nodes, []
        try:
            returned = self.definition(*args, **kwargs)
            arguments = dict(zip(self.signature.parameters, args)) | kwargs
            inputs = tuple(dict.fromkeys(values_in(tuple(arguments.values()))))
            results = tuple(self._settle(result, inputs) for result in values_in(returned))
        finally:
            inner, graph.nodes = graph.nodes, outer
        if not inner and type(outer) is not Transcript:
            return returned
        node = Node(Composite(self.name, arguments, inner, results), inputs, graph.origin)
        node.outputs = tuple(Value(node, r.dtype, r.shape, r.strides) for r in results)
        graph.nodes.append(node)
        if isinstance(returned, Value):
            return node.outputs[0]
        return getattr(returned, "_make", tuple)(node.outputs)

    def _settle(self, result: Value, inputs: tuple[Value, ...]) -> Value:
        """Give a result dense memory of its own, unless it is meant to be a view."""
        if primitives.view_path(result, inputs) is None:
            is_settled = layout.is_dense(result.shape, result.strides)
        else:
            is_settled = self.may_alias
        return result if is_settled else primitives.copy(result)


def values_in(item: Any) -> Iterator[Value]:
    if isinstance(item, Value):
        yield item
    elif isinstance(item, tuple | list):
        for part in item:
            yield from values_in(part)


def operator(
    naming: Naming,
    *,
    name: str | None = None,
    along_dim: tuple[str, ...] = (),
    may_alias: bool = False,
    in_place: bool = False,
    out: bool = False,
    spread: bool = False,
    public: bool = True,
) -> Callable[[Definition], Definition]:
    """Declare an operator. `name` is for those that Python has a built-in of."""

    def declare(definition: Definition) -> Definition:
        key, signature = name or definition.__name__, inspect.signature(definition)
        assert key not in TABLE, f"{key} is declared twice"
        kinds = kinds_in(signature)
        TABLE[key] = Operator(
            key,
            definition,
            signature,
            kinds,
            naming,
            along_dim,
            may_alias,
            in_place,
            out,
            spread,
            public,
        )
        return cast(Definition, TABLE[key])

    return declare


def derivative(of: Callable[..., Any]) -> Callable[[Definition], Definition]:
    """Give an operator its rule `(grad, result, **its own parameters) -> gradients`.

    The rule returns a tuple with a gradient, or None, for each parameter that takes tensors. They
    may be broadcast and of any float dtype, and those that nobody wants cost nothing. With several
    results, `grad` and `result` are tuples. An operator with no rule is differentiated through its
    definition, so one that only composes other operators needs none.
    """

    def attach(rule: Definition) -> Definition:
        cast(Operator, of).derivative = rule
        return rule

    return attach


def elementwise_operator(name: str | None = None) -> Callable[[Definition], Definition]:
    return operator(Naming.UNIFIES, name=name, in_place=True, out=True)


def view_operator(*, spread: bool = False) -> Callable[[Definition], Definition]:
    return operator(Naming.FOLLOWS, may_alias=True, spread=spread)
