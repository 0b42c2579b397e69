"""The naming rules of the operators that fit no general kind. See `naming.RULES`."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.errors import NamingError
from lanewise.ops import TABLE, subscripts
from lanewise.ops.dims import position, positions
from lanewise.ops.indexing import joint_position
from lanewise.tensor import names
from lanewise.tensor.naming import RULES, Call, reshaped
from lanewise.tracing.tensor_base import Names

Rule = Callable[[Call], Names]


def _rule(*operators: str) -> Callable[[Rule], None]:
    return lambda rule: RULES.update(dict.fromkeys(operators, rule))


def _product(a: Names, b: Names) -> Names:
    """As in PyTorch, batch dims pair by position, and the contracted names vanish unchecked."""
    return (*names.unify([a[:-2], b[:-2]]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


@_rule("matmul", "mm", "mv", "dot", "bmm", "matrix_product")
def _(call: Call) -> Names:
    return _product(*map(call.names_of, call.operands))


@_rule("addmm", "addmv", "baddbmm")
def _(call: Call) -> Names:
    factors = list(call.operator.signature.parameters)[1:3]
    return call.conform("input", _product(*map(call.names_of, factors)))


@_rule("diag")
def _(call: Call) -> Names:
    return (None, None) if len(call.names) == 1 else (None,)


@_rule("trace")
def _(call: Call) -> Names:
    return ()


@_rule("linear")
def _(call: Call) -> Names:
    product = _product(call.names_of("input"), call.names_of("weight")[::-1])
    return call.conform("bias", product) if "bias" in call.operands else product


@_rule("outer")
def _(call: Call) -> Names:
    return call.names_of("input") + call.names_of("vec2")


@_rule("contract")
def _(call: Call) -> Names:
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


@_rule("einsum")
def _(call: Call) -> Names:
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


@_rule("stack")
def _(call: Call) -> Names:
    call.names, dim = call.unify("tensors"), call.get("dim")
    if isinstance(dim, str) and dim not in call.names:
        call.values["dim"] = 0
        return names.checked((dim, *call.names), len(call.names) + 1)
    place = position(names.find(dim, call.names), len(call.names) + 1)
    return (*call.names[:place], None, *call.names[place:])


@_rule("expand_as")
def _(call: Call) -> Names:
    return call.conform("input", call.names_of("other"))


@_rule("view_as", "reshape_as")
def _(call: Call) -> Names:
    own = reshaped(call.names, call.values["input"].shape, call.values["other"].shape)
    return names.unify([own, call.names_of("other")])


@_rule("take_at")
def _(call: Call) -> Names:
    """The indices' dims keep their names. A lone unnamed vector continues the dim it indexes."""
    dims = positions(names.find_each(call.values["dims"], call.names), len(call.names))
    joint, indices = call.unify("indices"), call.values["indices"]
    spanned = tuple(call.names[dim] for dim, index in zip(dims, indices) if index.ndim)
    if len(spanned) == 1 and joint == (None,):
        joint = spanned
    rest = [name for dim, name in enumerate(call.names) if dim not in dims]
    place = joint_position(dims, indices)
    return (*rest[:place], *joint, *rest[place:])


@_rule("put_at")
def _(call: Call) -> Names:
    taken = RULES["take_at"](call)
    if "values" in call.operands:
        call.conform("values", taken)
    return call.names


@_rule("count_masked", "masked_select")
def _(call: Call) -> Names:
    call.unify("input", "mask")
    return (None,) if "count" in call.values else ()


@_rule("nonzero")
def _(call: Call) -> Names:
    return None, None


@_rule("one_hot")
def _(call: Call) -> Names:
    return (*call.names, None)


@_rule("repeat_unevenly")
def _(call: Call) -> Names:
    return call.names
