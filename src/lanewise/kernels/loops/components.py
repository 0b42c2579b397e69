"""Unrolls the loops over a few components, such as a pixel's colours or a point's coordinates.

So few would fill no vector. Once each has expressions of its own, lanes run along the pixels, and
a `Point` loads and stores the components together.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val
from lanewise.ir.primitives import is_symbolic, structure
from lanewise.ir.reducers import Reducer
from lanewise.ir.sizes import Size, Sym
from lanewise.kernels.loops import body as exprs
from lanewise.kernels.loops.body import Body, Constant, Effect, Expr, Indexed, Inside, extent
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.tile import crossing
from lanewise.kernels.math import basic

MAX_TERMS = 27  # over several dims, as of a stencil's window
_MAX_COST = 4000  # instructions, each of which takes about 50 microseconds to compile


def are_few(lengths: Sequence[Size]) -> bool:
    """Whether dims are known to be short enough to unroll."""
    literal = [n for n in lengths if isinstance(n, int) and 0 < n <= lang.MAX_FIELDS]
    return len(literal) == len(lengths) and math.prod(literal) <= MAX_TERMS


def fold(*arguments: Any) -> Val:
    """(*elements, reducer, count, position): one output of a reduction of `count` terms."""
    *elements, reducer, count, position = arguments
    state, each = reducer.identity(), len(elements) // count
    for first in range(0, len(elements), each):
        state = reducer.absorb(state, reducer.enter(*elements[first : first + each]))
    result: Val = reducer.leave(state)[position]
    return result


def folded(reducer: Reducer, terms: Sequence[Sequence[Expr]], dtype: DType, position: int) -> Expr:
    """A reduction with no loop. Each term has the reducer's elements."""
    parameters = reducer, len(terms), position
    args = tuple(itertools.chain(*terms))
    return exprs.Apply(dtype=dtype, args=args, function=fold, parameters=parameters)


def unrolled(body: Body, machine: Machine) -> Body:
    done: list[Size] = []
    while components := _components(body, machine):
        done += map(extent, components)
        moving = (x for x in exprs.postorder(body.exprs) if not x.variables.isdisjoint(components))
        cost = sum(map(exprs.cost, moving)) * sizes.product(map(extent, components))
        if not are_few(done) or cost > _MAX_COST:
            break
        body = _without(body, components)
    return body


def _components(body: Body, machine: Machine) -> Sequence[Sym]:
    """The variables of a short axis that is the fastest in some of the memory."""
    if not any(are_few([extent(variable)]) for variable in body.variables):
        return ()
    nest, last = Nest(body.exprs), body.variables[-1]
    special = body.reduced | frozenset(body.ordered)
    *outer, inner = nest.axes([v for v in body.variables if (v in special) == (last in special)])
    if last in special and (body.ordered or not outer or not _take_subtotals(body)):
        return ()
    crossed = (axis for axis in outer if not special and crossing(body.exprs, nest, inner, axis))
    short = next((axis for axis in (inner, *crossed) if are_few([axis.extent])), None)
    if short is None:
        return ()
    others = sizes.product(extent(v) for v in body.variables if v not in frozenset(short.members))
    return short.members if sizes.bounds(others)[1] >= exprs.lanes_for(body.exprs, machine) else ()


def _take_subtotals(body: Body) -> bool:
    """Whether each reduction gives what it takes, as a sum does and `argmax` does not."""
    return all(
        len(x.args) == 1 for x in exprs.postorder(body.exprs) if isinstance(x, exprs.Reduction)
    )


def _without(body: Body, components: Sequence[Sym]) -> Body:
    gone = frozenset(components)
    ranges = (range(sizes.hint(extent(variable))) for variable in components)
    places = [dict(zip(components, place)) for place in itertools.product(*ranges)]
    copies: list[dict[Any, Any]] = [{} for _ in places]
    shared: dict[Hashable, Expr] = {}
    for expr in exprs.postorder(body.exprs):
        terms = [tuple(copy[arg] for arg in expr.args) for copy in copies]
        original = expr
        if isinstance(expr, exprs.Reduction) and gone <= expr.over:
            terms = [(folded(expr.reducer, terms, expr.args[0].dtype, 0),)] * len(places)
            expr = replace(expr, over=expr.over - gone)
        for copy, place, args in zip(copies, places, terms):
            made = _at(expr, place, args)
            copy[original] = shared.setdefault(_key(made), made)

    effects = {
        (copy.get(x.target, x.target), copy[x.value], x.once_per_row): None
        for x in body.effects
        for copy in copies
    }
    variables = [variable for variable in body.variables if variable not in gone]
    kept = [Effect(*each) for each in effects]
    return replace(body, variables=variables, reduced=body.reduced - gone, effects=kept)


def _key(expr: Expr) -> Hashable:
    """Copies that are alike are one object, so that `softmax` takes each exponential once."""
    fields: Hashable = structure((type(expr), *vars(expr).values()))
    return fields


def _at(expr: Expr, place: dict[Sym, int], args: tuple[Expr, ...]) -> Expr:
    """An expression with some variables settled, and whatever that decides."""
    if isinstance(expr, Indexed):
        variables = expr.variables.difference(place)
        expr = replace(expr, args=args, variables=variables, level=0)
        return _indexed_at(expr, lambda size: sizes.substitute(size, place))
    selects = isinstance(expr, exprs.Apply) and expr.function is basic.where
    if (selects or isinstance(expr, exprs.Guarded)) and _is_literal(args[0]):
        assert isinstance(args[0], Constant)
        return args[1] if args[0].number else args[2] if selects else _zero(expr)
    return replace(expr, args=args, variables=frozenset(), level=0)


def _indexed_at(expr: Indexed, settled: Callable[[Size], Size]) -> Expr:
    conditions = [Inside(settled(each.position), each.limit) for each in expr.conditions]
    if any(not is_symbolic(each) and not 0 <= each.position < each.limit for each in conditions):
        return _zero(expr)
    undecided = tuple(filter(is_symbolic, conditions))
    if isinstance(expr, exprs.Holds) and not undecided:
        return Constant(dtype=expr.dtype, number=True)
    return replace(expr, index=settled(expr.index), conditions=undecided)


def _is_literal(expr: Expr) -> bool:
    return isinstance(expr, Constant) and not is_symbolic(expr.number)


def _zero(like: Expr) -> Expr:
    return Constant(dtype=like.dtype, number=0)
