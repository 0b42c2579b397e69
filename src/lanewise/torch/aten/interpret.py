"""Records the nodes of an ATen graph as Lanewise operators."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.dtypes import computed_in, float64, int64
from lanewise.ir.graph import current_graph
from lanewise.ops import TABLE, primitives
from lanewise.ops.value import Value
from lanewise.programs.expressions import FUNCTIONS
from lanewise.torch import private
from lanewise.torch.aten import control
from lanewise.torch.aten.conversions import COMPLEX, CONVERSIONS, conversion_of
from lanewise.torch.aten.conversions.complex_numbers import Complex
from lanewise.torch.aten.conversions.table import Conversion
from lanewise.torch.aten.dtypes import FROM_TORCH, dtype_of_parts, is_complex, obstacle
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
    torch.sym_sum: sum,
}
# The same where a number is a 0-d value, by the operators' names where those differ.
_ON_VALUES = {
    "truediv": "div", "floordiv": "floor_divide", "mod": "remainder", "and_": "logical_and",
    "or_": "logical_or", "sym_not": "logical_not", "sym_max": "maximum", "sym_min": "minimum",
    "sym_int": "trunc", "sym_float": "clone",
}  # fmt: skip
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
ITEMS = (torch.ops.aten.item.default, torch.ops.aten._local_scalar_dense.default)
FOUND_SIZE = "lanewise_size"  # in a node's meta: the integer that it gave for some real data
_ASSERTION = torch.ops.aten._assert_scalar.default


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


def body_of(item: Any) -> fx.Graph | None:
    """The graph that an argument of a loop or a branch is, or that its node names."""
    if isinstance(item, fx.Node) and item.op == "get_attr":
        item = getattr(operator.attrgetter(item.target)(item.graph.owning_module), "graph", None)
    return item if isinstance(item, fx.Graph) else None


def nodes_within(node: fx.Node) -> Iterator[fx.Node]:
    """The node, and all in its bodies if it is a loop or a branch that can be recorded."""
    yield node
    for body in filter(None, map(body_of, node.args)) if control.recorder_of(node.target) else ():
        for inner in body.nodes:
            yield from nodes_within(inner)


def needs_conversion(node: fx.Node) -> bool:
    is_own = node.target in (operator.getitem, _ASSERTION, *ITEMS) or is_arithmetic(node)
    return node.op == "call_function" and not is_own and not control.recorder_of(node.target)


def _conversion_for(node: fx.Node) -> Conversion | None:
    has_pairs = is_complex(example([node, node.args]))
    return conversion_of(node.target, COMPLEX if has_pairs else CONVERSIONS)


def refusal(node: fx.Node) -> str | None:
    """None if an operator's node can be recorded; otherwise how to name what is missing."""
    name, conversion = private.name_of(node.target), _conversion_for(node)
    if conversion is None and conversion_of(node.target):
        return f"{name} (complex)"
    if conversion is None or ("val" not in node.meta and private.has_results(node.target)):
        return name
    arguments = named_arguments(node.target, example(node.args), example(node.kwargs))
    reason = (
        obstacle([*arguments.values(), example(node)], pairs=True)
        or ("pinned" if arguments.get("pin_memory") else None)
        or (conversion.unless and conversion.unless(arguments))
    )
    return f"{name} ({reason})" if reason else None


def record(node: fx.Node, known: dict[fx.Node, Any]) -> Any:
    """Add a node's operators to the current graph. `known` has what its arguments became."""
    if node.op == "get_attr":
        return body_of(node)
    args = fx.node.map_arg(node.args, known.__getitem__)
    if node.target is operator.getitem:
        return args[0][args[1]]
    current_graph().origin = origin_of(node)
    if node.target in _ON_NUMBERS:
        return _arithmetic(node, args)
    if node.target in ITEMS:
        return control.item(args[0], example(node), node.meta.get(FOUND_SIZE))
    if node.target is _ASSERTION:
        return control.require(*args)
    if recorder := control.recorder_of(node.target):
        return recorder(partial(_run, known), example(node), *args)
    return _convert(node, known)


def _run(outer: dict[fx.Node, Any], body: fx.Graph, arguments: Sequence[Any]) -> Any:
    """`outer` may have some of the body's nodes already."""
    known = outer | dict(zip(body.find_nodes(op="placeholder"), arguments, strict=True))
    for node in body.nodes:
        if node not in known and node.op != "output":
            known[node] = record(node, known)
    results = fx.node.map_arg(body.output_node().args[0], known.__getitem__)
    return results if isinstance(results, tuple | list) else [results]


def _arithmetic(node: fx.Node, args: Sequence[Any]) -> Any:
    """A comparison gives a value, and so holds the program to no outcome."""
    name = private.name_of(node.target)
    if name in _COMPARISONS:
        return control.compared(name, *args)
    if private.is_overload(node.target) or not any(isinstance(x, Value) for x in args):
        return _ON_NUMBERS[node.target](*args)
    fake, operands = example(node), [*map(control.as_tensor, args)]
    if isinstance(fake, torch.SymFloat):
        operands = [x.cast(float64) for x in operands]
    result = TABLE[_ON_VALUES.get(name, name)](*operands)
    if not isinstance(fake, torch.SymInt):
        return result
    return control.item(result.cast(int64), fake, node.meta.get(FOUND_SIZE))


def _argument(user: fx.Node, known: dict[fx.Node, Any], node: fx.Node) -> Any:
    """A float from data is a 0-d value, but like any number it must not widen a tensor."""
    if not isinstance(known[node], Value) or not isinstance(example(node), torch.SymFloat):
        return known[node]
    fakes = filter(torch.is_tensor, example([user, *user.all_input_nodes]))
    dtype = next((x.dtype for x in fakes if x.is_floating_point()), torch.float64)
    return known[node].cast(FROM_TORCH[dtype])


def _convert(node: fx.Node, known: dict[fx.Node, Any]) -> Any:
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), partial(_argument, node, known))
    conversion = _conversion_for(node)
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
        keywords["result_dtype"] = dtype_of_parts(expected.dtype)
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
    return dtype_of_parts(argument) if isinstance(argument, torch.dtype) else argument


def _as_expected(node: fx.Node, result: Value | Complex, fake: torch.Tensor) -> Value | Complex:
    if not isinstance(result, Complex):
        return _checked(node, result, fake)
    result = result.map(lambda part: _checked(node, part, fake))
    return result if fake.is_complex() else result.real


def _checked(node: fx.Node, value: Value, fake: torch.Tensor) -> Value:
    """Round what was computed in float32 for a half type. Any other difference is an error."""
    dtype = dtype_of_parts(fake.dtype)
    if value.dtype is computed_in(dtype) or fake.is_complex():
        value = primitives.cast(value, dtype)
    fixed = zip(map(sizes.hint, value.shape), fake.shape)
    if (value.dtype, value.ndim) != (dtype, fake.ndim) or any(
        isinstance(theirs, int) and ours != theirs for ours, theirs in fixed
    ):
        raise UnsupportedError(
            f"{private.name_of(node.target)} would give {value.dtype}{sizes.show(value.shape)}, "
            f"where PyTorch expects {fake.dtype}{tuple(fake.shape)}"
        )
    return value
