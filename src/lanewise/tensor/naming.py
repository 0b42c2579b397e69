"""Applies an operator's kind of naming to one call: aligns its operands, and names its results."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from lanewise.ir import sizes
from lanewise.ir.primitives import View
from lanewise.ops import TABLE, primitives
from lanewise.ops.dims import position, reduced_dims
from lanewise.ops.table import Naming, Operator
from lanewise.ops.value import Value
from lanewise.tensor import names
from lanewise.tracing.aliases import Alias
from lanewise.tracing.tensor_base import Names

# An operator that keeps or removes names aligns its other operands to `input`, except for these.
_UNALIGNED = ("q", "index")
# These operands have the dims of `input`, but may call the one that is indexed anything.
_ALONG_DIM = {
    "gather": ("index",),
    "scatter": ("index", "src"),
    "scatter_add": ("index", "src"),
    "index_add": ("source",),
    "index_copy": ("source",),
}


@dataclass
class Call:
    """One call of an operator, between the user's arguments and the definition's."""

    operator: Operator
    values: dict[str, Any]  # by parameter
    operands: dict[str, list[Names]] = field(default_factory=dict)  # of each parameter's tensors
    aliases: list[tuple[str, Alias]] = field(default_factory=list)  # its tensors, by parameter
    names: Names = ()  # those that `dim` arguments refer to
    result: Names | None = None  # if they are known before the definition runs

    def names_of(self, key: str) -> Names:
        return self.operands[key][0] if key in self.operands else ()

    def get(self, key: str) -> Any:
        """An argument, its default, or None if the operator has no such parameter."""
        parameter = self.operator.signature.parameters.get(key)
        return self.values.get(key, parameter and parameter.default)

    def conform(self, key: str, order: Names) -> Names:
        """Align an operand to `order` if its names allow. Returns the names of the two together."""
        self.values[key], merged = conformed(self.values[key], self.names_of(key), order)
        return merged

    def unify(self, *keys: str) -> Names:
        """Align these parameters' tensors to each other. Returns the names of their broadcast."""
        everyone = [own for key in keys for own in self.operands[key]]
        order = names.leader(everyone)
        if order is None:
            return names.unify(everyone)
        for key in keys:
            if isinstance(item := self.values[key], list):
                self.values[key] = [aligned(*pair, order) for pair in zip(item, self.operands[key])]
            else:
                self.values[key] = aligned(item, self.names_of(key), order)
        return order


# For each operator with `Naming.OWN`: aligns the operands, and returns the result's names. It runs
# before the definition, and leaves wrong ranks for that to refuse.
RULES: dict[str, Callable[[Call], Names]] = {}


def arranged(value: Value, own: Names, order: Names) -> Value:
    """A value with a dim for each name in `order`, of size 1 where `own` lacks it."""
    origins = tuple(own.index(name) if name in own else None for name in order)
    result: Value = TABLE["arrange"](value, origins)
    return result


def aligned(value: Value, own: Names, order: Names) -> Value:
    """A fully named value that broadcasts by position as it should by name."""
    return value if own == order[len(order) - len(own) :] else arranged(value, own, order)


def conformed(value: Value, own: Names, order: Names) -> tuple[Value, Names]:
    """A value that broadcasts against dims named `order`, and the names of the two together."""
    if names.leader([order, own]) == order:
        return aligned(value, own, order), order
    return value, names.unify([order, own])


def align(call: Call) -> None:
    """Pair the operands' dims, before the definition runs."""
    operator = call.operator
    call.names = next((own for group in call.operands.values() for own in group), ())
    if operator.naming is Naming.OWN:
        call.result = RULES[operator.name](call)
    elif operator.naming is Naming.UNIFIES:
        call.names = call.unify(*call.operands)
    elif operator.naming in (Naming.KEEPS, Naming.REMOVES):
        for key in list(call.operands)[1:]:
            if key in _ALONG_DIM.get(operator.name, ()):
                _align_along_dim(call, key)
            elif key not in _UNALIGNED:
                merged = call.conform(key, call.names)
                call.names = merged[len(merged) - len(call.names) :]


def _align_along_dim(call: Call, key: str) -> None:
    order, own = call.names, call.names_of(key)
    if not order or not any(own):
        return
    dim = position(names.find(call.values["dim"], order), len(order))
    if all(order) and all(own):
        renamed = tuple(name if name in order else order[dim] for name in own)
        if len(set(renamed)) == len(own) and {*renamed, order[dim]} == set(order):
            call.values[key] = arranged(call.values[key], renamed, order)
            return
    if len(own) == len(order):
        names.unify([order, (*own[:dim], own[dim] if own[dim] in order else None, *own[dim + 1 :])])


def result_names(call: Call, result: Value) -> Names:
    if call.result is not None:
        return names.distinct(call.result)
    if call.operator.naming is Naming.FOLLOWS and any(call.names):
        return _followed(call.names, call.values["input"], result)
    kept = call.names
    if call.operator.naming is Naming.REMOVES and not call.get("keepdim"):
        gone = reduced_dims(call.get("dim"), len(kept))
        kept = tuple(name for dim, name in enumerate(kept) if dim not in gone)
    kept = (*call.names_of("q"), *kept)
    extra = result.ndim - len(kept)  # an operator adds dims in front, or else merges all into one
    return names.distinct((None,) * extra + kept) if extra >= 0 else (None,) * result.ndim


def _followed(labels: Names, source: Value, result: Value) -> Names:
    path = primitives.view_path(result, [source])
    if path is None:  # a reshape that had to copy
        return reshaped(labels, source.shape, result.shape)
    for before, view in pairwise(path):
        if isinstance(view.node.op, View):
            labels = tuple(None if dim is None else labels[dim] for dim in view.node.op.origins)
        else:
            labels = reshaped(labels, before.shape, view.shape)
    return labels


def reshaped(labels: Names, old: sizes.Shape, new: sizes.Shape) -> Names:
    """A dim keeps its name if the reshape neither merges nor splits it."""
    result: list[str | None] = [None] * len(new)
    free = 0
    for dim, name in enumerate(labels):
        for place in range(free, len(new)):
            if sizes.product(old[:dim]) == sizes.product(new[:place]) and old[dim] == new[place]:
                result[place], free = name, place + 1
                break
    return tuple(result)
