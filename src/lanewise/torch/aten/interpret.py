"""Records the nodes of an ATen graph as Lanewise operators."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.dtypes import computed_in
from lanewise.ir.graph import current_graph
from lanewise.ops import TABLE, primitives
from lanewise.ops.value import Value
from lanewise.programs.expressions import FUNCTIONS
from lanewise.torch import private
from lanewise.torch.aten.conversions import conversion_of
from lanewise.torch.aten.dtypes import FROM_TORCH, obstacle
from lanewise.torch.aten.origins import origin_of
from lanewise.tracing.symbolic import as_in_python

# Where a result is to live, and how. The example of the result answers for all of these.
_PLACEMENT = {"layout", "device", "pin_memory", "memory_format", "non_blocking"}

NUMBER_TYPES = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)

_PYTHON = (
    operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod,
    operator.neg, operator.pow, operator.eq, operator.ne, operator.lt, operator.le, operator.gt,
    operator.ge, operator.and_, operator.or_,
)  # fmt: skip
_ON_NUMBERS: dict[Any, Callable[..., Any]] = {
    **{function: as_in_python(function) for function in _PYTHON},
    **{function: FUNCTIONS[function.__name__] for function in (math.floor, math.ceil, math.trunc)},
    **{getattr(torch, f"sym_{name}"): FUNCTIONS[name] for name in ("float", "max", "min", "not")},
    torch.sym_int: FUNCTIONS["trunc"],
    torch.ops.aten.sym_size.int: lambda x, dim: x.shape[dim],
    torch.ops.aten.sym_numel.default: lambda x: x.numel(),
}


def example(item: Any) -> Any:
    """An argument with fake tensors and symbolic numbers in place of nodes."""
    return fx.node.map_arg(item, lambda node: node.meta.get("val"))


def is_arithmetic(node: fx.Node) -> bool:
    """Whether the node works out a size or another number, in a way that can be recorded."""
    return node.target in _ON_NUMBERS and isinstance(example(node), NUMBER_TYPES)


def named_arguments(op: private.Overload, args: Any, kwargs: Any) -> dict[str, Any]:
    return {
        parameter.name: args[k]
        if k < len(args)
        else kwargs.get(parameter.name, parameter.default_value)
        for k, parameter in enumerate(private.parameters_of(op))
    }


def refusal(node: fx.Node) -> str | None:
    """None if an operator's node can be recorded; otherwise how to name what is missing."""
    name, conversion = private.name_of(node.target), conversion_of(node.target)
    if conversion is None or ("val" not in node.meta and private.has_results(node.target)):
        return name
    arguments = named_arguments(node.target, example(node.args), example(node.kwargs))
    reason = (
        obstacle([*arguments.values(), example(node)])
        or ("pinned" if arguments.get("pin_memory") else None)
        or (conversion.unless and conversion.unless(arguments))
    )
    return f"{name} ({reason})" if reason else None


def record(node: fx.Node, known: dict[fx.Node, Any]) -> Any:
    """Add a node's operators to the current graph. `known` has what its arguments became."""
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), known.__getitem__)
    if node.target is operator.getitem:
        return args[0][args[1]]
    if node.target in _ON_NUMBERS:
        return _ON_NUMBERS[node.target](*args)
    conversion = conversion_of(node.target)
    assert conversion is not None
    given = named_arguments(node.target, args, kwargs)
    positional, keywords = [], {}
    for parameter in private.parameters_of(node.target):
        if parameter.name in _PLACEMENT:
            continue
        argument = _converted(given[parameter.name])
        if parameter.kwarg_only:
            keywords[parameter.name] = argument
        else:
            positional.append(argument)
    expected = example(node)
    if conversion.wants_dtype:
        keywords["result_dtype"] = FROM_TORCH[expected.dtype]
    current_graph().origin = origin_of(node)
    result = conversion.function(*positional, **keywords)
    if expected is None:
        return None
    if isinstance(expected, torch.Tensor):
        return _as_expected(node, result, expected)
    return [_part(node, k, *pair) for k, pair in enumerate(zip(result, expected, strict=True))]


def _part(node: fx.Node, position: int, value: Value, fake: torch.Tensor | None) -> Any:
    """One of several results. What PyTorch keeps for a gradient, it may size at will or omit."""
    if fake is None or not any(
        user.target is not operator.getitem or (user.args[1] == position and user.users)
        for user in node.users
    ):
        return None
    if [*map(private.expression_of, fake.shape)] == [0]:
        return TABLE["zeros"]((0,), dtype=FROM_TORCH[fake.dtype])
    return _as_expected(node, value, fake)


def _converted(argument: Any) -> Any:
    if isinstance(argument, tuple | list):
        return tuple(map(_converted, argument))
    return FROM_TORCH[argument] if isinstance(argument, torch.dtype) else argument


def _as_expected(node: fx.Node, value: Value, fake: torch.Tensor) -> Value:
    """Round what was computed in float32 for a half type. Any other difference is an error."""
    if value.dtype is computed_in(FROM_TORCH[fake.dtype]):
        value = primitives.cast(value, FROM_TORCH[fake.dtype])
    fixed = zip(map(sizes.hint, value.shape), fake.shape)
    if (value.dtype, value.ndim) != (FROM_TORCH[fake.dtype], fake.ndim) or any(
        isinstance(theirs, int) and ours != theirs for ours, theirs in fixed
    ):
        raise UnsupportedError(
            f"{private.name_of(node.target)} would give {value.dtype}{sizes.show(value.shape)}, "
            f"where PyTorch expects {fake.dtype}{tuple(fake.shape)}"
        )
    return value
