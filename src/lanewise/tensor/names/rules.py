"""Applies an operator's kind of naming to one call: aligns its operands, and names its results."""

from __future__ import annotations

from itertools import pairwise
from typing import assert_never

from lanewise.errors import NamingError
from lanewise.ir import sizes
from lanewise.ir.primitives import View
from lanewise.ops import TABLE, primitives, subscripts
from lanewise.ops.dims import position, positions, reduced_dims
from lanewise.ops.indexing import joint_position
from lanewise.ops.table import Naming
from lanewise.ops.value import Value
from lanewise.tensor import names
from lanewise.tensor.names.alignment import NamedCall, arranged
from lanewise.tracing.tensor_base import Names

# An operator that keeps or removes names aligns its other operands to `input`, except for these.
_UNALIGNED = ("q", "index")


def align(call: NamedCall) -> None:
    """Pair the operands' dims, before the definition runs, which refuses wrong ranks."""
    call.names = next((own for group in call.operands.values() for own in group), ())
    match call.operator.naming:
        case Naming.FOLLOWS | Naming.CREATES | Naming.LEADS:
            pass
        case Naming.UNIFIES | Naming.DROPS:
            call.names = call.unify(*call.operands)
        case Naming.KEEPS | Naming.REMOVES:
            _align_to_input(call)
        case Naming.STACKS:
            call.result = _stacked(call)
        case Naming.EXPANDS:
            call.result = call.conform("input", call.names_of("other"))
        case Naming.RESHAPES:
            own = _reshaped(call.names, call.values["input"].shape, call.values["other"].shape)
            call.result = names.unify([own, call.names_of("other")])
        case Naming.TAKES:
            call.result = _taken(call)
        case Naming.PUTS:
            call.result, taken = call.names, _taken(call)
            if "values" in call.operands:
                call.conform("values", taken)
        case Naming.MULTIPLIES:
            *added, a, b = call.operands
            product = _product(call.names_of(a), call.names_of(b))
            call.result = call.conform(added[0], product) if added else product
        case Naming.PROJECTS:
            product = _product(call.names_of("input"), call.names_of("weight")[::-1])
            call.result = call.conform("bias", product) if "bias" in call.operands else product
        case Naming.JOINS:
            call.result = tuple(name for key in call.operands for name in call.names_of(key))
        case Naming.CONTRACTS:
            call.result = _contracted(call)
        case Naming.SUBSCRIPTS:
            call.result = _by_subscripts(call)
        case other:
            assert_never(other)


def result_names(call: NamedCall, result: Value) -> Names:
    naming, kept = call.operator.naming, call.names
    if call.result is not None:
        return names.distinct(call.result)
    if naming is Naming.DROPS:
        return (None,) * result.ndim
    if naming is Naming.LEADS:
        return kept + (None,) * (result.ndim - len(kept))
    if naming is Naming.FOLLOWS and any(kept):
        return _followed(kept, call.values["input"], result)
    if naming is Naming.REMOVES and not call.get("keepdim"):
        gone = reduced_dims(call.get("dim"), len(kept))
        kept = tuple(name for dim, name in enumerate(kept) if dim not in gone)
    kept = (*call.names_of("q"), *kept)
    extra = result.ndim - len(kept)  # an operator adds dims in front, or else merges all into one
    return names.distinct((None,) * extra + kept) if extra >= 0 else (None,) * result.ndim


def _align_to_input(call: NamedCall) -> None:
    for key in list(call.operands)[1:]:
        if key in call.operator.along_dim:
            _align_along_dim(call, key)
        elif key not in _UNALIGNED:
            merged = call.conform(key, call.names)
            call.names = merged[len(merged) - len(call.names) :]


def _align_along_dim(call: NamedCall, key: str) -> None:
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


def _followed(labels: Names, source: Value, result: Value) -> Names:
    path = primitives.view_path(result, [source])
    if path is None:  # a reshape that had to copy
        return _reshaped(labels, source.shape, result.shape)
    for before, view in pairwise(path):
        if isinstance(view.node.op, View):
            labels = tuple(None if dim is None else labels[dim] for dim in view.node.op.origins)
        else:
            labels = _reshaped(labels, before.shape, view.shape)
    return labels


def _reshaped(labels: Names, old: sizes.Shape, new: sizes.Shape) -> Names:
    """A dim keeps its name if the reshape neither merges nor splits it."""
    result: list[str | None] = [None] * len(new)
    free = 0
    for dim, name in enumerate(labels):
        for place in range(free, len(new)):
            if sizes.product(old[:dim]) == sizes.product(new[:place]) and old[dim] == new[place]:
                result[place], free = name, place + 1
                break
    return tuple(result)


def _stacked(call: NamedCall) -> Names:
    call.names, dim = call.unify("tensors"), call.get("dim")
    if isinstance(dim, str) and dim not in call.names:
        call.values["dim"] = 0
        return names.checked((dim, *call.names), len(call.names) + 1)
    place = position(names.find(dim, call.names), len(call.names) + 1)
    return (*call.names[:place], None, *call.names[place:])


def _taken(call: NamedCall) -> Names:
    """The indices' dims keep their names. A lone unnamed vector continues the dim it indexes."""
    dims = positions(names.find_each(call.values["dims"], call.names), len(call.names))
    joint, indices = call.unify("indices"), call.values["indices"]
    spanned = tuple(call.names[dim] for dim, index in zip(dims, indices) if index.ndim)
    if len(spanned) == 1 and joint == (None,):
        joint = spanned
    rest = [name for dim, name in enumerate(call.names) if dim not in dims]
    place = joint_position(dims, indices)
    return (*rest[:place], *joint, *rest[place:])


def _product(a: Names, b: Names) -> Names:
    """As in PyTorch, batch dims pair by position, and the contracted names vanish unchecked."""
    return (*names.unify([a[:-2], b[:-2]]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def _contracted(call: NamedCall) -> Names:
    """Both operands get a dim for each dim of either."""
    a, b = call.names_of("input"), call.names_of("other")
    summed = call.values["dims"] = positions(names.find_each(call.values["dims"], a), len(a))
    for dim in summed:
        if a[dim] is None:
            raise NamingError(f"dim {dim} has no name to find it by in the other operand")
        names.find(a[dim], b)
    extra = [dim for dim, name in enumerate(b) if name is None or name not in a]
    shared = [b.index(name) if name and name in b else None for name in a]
    for key, origins in (
        ("input", [*range(len(a)), *[None] * len(extra)]),
        ("other", shared + extra),
    ):
        call.values[key] = TABLE["arrange"](call.values[key], tuple(origins))
    return (*(name for dim, name in enumerate(a) if dim not in summed), *(b[dim] for dim in extra))


def _by_subscripts(call: NamedCall) -> Names:
    """A subscript that stays has the name of its dims. The others vanish unchecked."""
    everyone = call.operands["operands"]
    inputs, output = subscripts.parse(call.values["equation"], [len(own) for own in everyone])
    pairs = [pair for labels, own in zip(inputs, everyone) for pair in zip(labels, own)]
    is_diagonal = {label for labels in inputs for label in labels if labels.count(label) > 1}
    return tuple(
        None
        if kept in is_diagonal
        else names.unify([(name,) for label, name in pairs if label == kept])[0]
        for kept in output
    )
