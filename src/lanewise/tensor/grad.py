"""`grad` and `value_and_grad`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.errors import ArgumentError, DTypeError, ShapeError, WriteError
from lanewise.ir import layout
from lanewise.ir.dtypes import float64
from lanewise.ir.graph import Node
from lanewise.ops import primitives
from lanewise.ops.promotion import as_value
from lanewise.ops.value import Value
from lanewise.tensor import names
from lanewise.tensor.api import apply
from lanewise.tensor.api.arguments import as_alias, as_number
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace, tree
from lanewise.tracing.aliases import Alias
from lanewise.tracing.immediate import Immediate
from lanewise.tracing.tensor_base import traced
from lanewise.transforms.autodiff import gradients


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the gradient of `function`, whose result is a 0-d float tensor.

    `argnums` is the position of the argument to differentiate, or a tuple of positions, which
    gives a tuple of gradients. Such an argument may be a float tensor, array or number, or any
    nesting of them. Its gradient has the same nesting, and the same shapes, dtypes and names.

    With `has_aux`, `function` returns `(result, aux)`, and the new one `(gradient, aux)`.

    The function's Python runs in every call, unless `jit` encloses the gradient.
    """

    def select(returned: Any, gradient: Any) -> Any:
        return (gradient, returned[1]) if has_aux else gradient

    return _transformed("grad", function, argnums, has_aux, select)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but the new function returns `(what function returns, gradient)`."""
    return _transformed("value_and_grad", function, argnums, has_aux, lambda *both: both)


def _transformed(
    name: str, function: Any, argnums: Any, has_aux: bool, select: Callable[[Any, Any], Any]
) -> Callable[..., Any]:
    if not callable(function):
        raise DTypeError(f"{name}: expected a function, not {type(function).__name__}")
    is_tuple = isinstance(argnums, tuple | list | range)
    chosen = tuple(argnums) if is_tuple else (argnums,)
    if not chosen or not all(isinstance(k, int) and not isinstance(k, bool) for k in chosen):
        raise DTypeError(f"{name}: argnums must be an integer or a tuple of them, not {argnums!r}")
    label = f"{name}({getattr(function, '__name__', type(function).__name__)})"

    def record(*args: Any, **kwargs: Any) -> Any:
        positions = _positions(label, chosen, len(args))
        returned, found = _differentiate(label, function, args, kwargs, positions, has_aux)
        return select(returned, found if is_tuple else found[0])

    @functools.wraps(function, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        return Immediate(record, label, Tensor, is_operator=False).call(args, kwargs)

    return transformed


def _positions(label: str, argnums: tuple[int, ...], count: int) -> list[int]:
    for k in argnums:
        if not -count <= k < count:
            raise ArgumentError(
                f"{label}: argnums has {k}, and the call has {count} positional arguments"
            )
    positions = [k % count for k in argnums]
    if len(set(positions)) < len(positions):
        raise ArgumentError(f"{label}: argnums {argnums} lists an argument twice")
    return positions


def _differentiate(
    label: str, function: Any, args: Any, kwargs: Any, positions: list[int], has_aux: bool
) -> tuple[Any, tuple[Any, ...]]:
    """What the function returns, and the gradients for the arguments at `positions`."""
    recording = trace.current()
    recording.graph.origin = apply.user_line()
    variables: list[_Variable] = []

    def stand_in(position: int, leaf: Any) -> Any:
        if leaf is None:
            return None
        variables.append(_Variable(_as_float(f"{label}: argument {position}", leaf)))
        return traced(Tensor, variables[-1].own)

    args = list(args)
    for position in positions:
        args[position] = tree.map_leaves(functools.partial(stand_in, position), args[position])
    leaves: list[Any] = []
    structure = tree.flatten(tuple(args[position] for position in positions), leaves)

    inputs = [variable.value for variable in variables]
    first, enclosing = len(recording.graph.nodes), recording.differentiated
    recording.differentiated = enclosing + inputs
    try:
        returned = recording.invoke(function, *args, **kwargs)
    finally:
        recording.differentiated = enclosing
    output = _scalar_result(label, returned, has_aux)
    nodes = recording.graph.nodes[first:]
    for variable in variables:
        variable.write_back(label, nodes, variables)
    tensors = map(_Variable.as_gradient, variables, gradients(nodes, output, inputs))
    return returned, tree.unflatten(structure, (x if x is None else next(tensors) for x in leaves))


class _Variable:
    """A tensor that is differentiated, and the copy of it that the function gets.

    The copy is what tells this argument from the same tensor in another argument or in a closure,
    which must count as a constant. It keeps the strides, which decide what is a view.
    """

    def __init__(self, given: Alias) -> None:
        self.value = primitives.copy(given.read(), given.type.strides)
        self.given, self._held, self._writes = given, given.storage.value, given.storage.writes
        self.own = given.trace.fresh(self.value, given.names, given.device)

    def write_back(self, label: str, nodes: Sequence[Node], everyone: Sequence[_Variable]) -> None:
        """Make the function's writes reach the caller, where the copy made no difference."""
        storage, held = self.given.storage, [self._held]
        is_written = self.own.storage.writes > 0
        if storage.writes > self._writes or (
            is_written
            and (
                any(other.given.storage is storage for other in everyone if other is not self)
                or any(primitives.view_path(v, held) for node in nodes for v in node.inputs)
            )
        ):
            raise WriteError(
                f"{label}: the function writes to memory that it reaches both as a differentiated "
                "argument and in another way; pass a clone"
            )
        if is_written:
            self.given.write(self.own.read())

    def as_gradient(self, gradient: Value) -> Tensor:
        """Laid out like the tensor, so that updating it gives the next step the same program."""
        strides = layout.dense_like(gradient.shape, self.value.strides)
        value, given = primitives.copy(gradient, strides), self.given
        return traced(Tensor, given.trace.fresh(value, given.names, given.device))


def _as_float(subject: str, leaf: Any) -> Alias:
    alias = as_alias(leaf)
    if alias is None:
        if not isinstance(leaf, float | np.floating):
            advice = "; write it as a float" if isinstance(leaf, int) else ""
            kind = leaf.__class__.__name__
            raise DTypeError(
                f"{subject} holds a value of type {kind}, which has no gradient{advice}"
            )
        return trace.current().fresh(as_value(as_number(leaf, subject), float64), ())
    if not alias.type.dtype.is_floating_point:
        raise DTypeError(
            f"{subject} holds a tensor {_describe(alias)}, and only floats have gradients; "
            "convert it, or pass it in an argument that is not in argnums"
        )
    return alias


def _scalar_result(label: str, returned: Any, has_aux: bool) -> Value:
    is_pair = isinstance(returned, tuple | list) and len(returned) == 2
    if has_aux and not is_pair:
        raise DTypeError(f"{label}: with has_aux, the function must return a pair (result, aux)")
    result = returned[0] if has_aux else returned
    if not isinstance(result, Tensor):
        advice = "; to return more beside it, pass has_aux=True" if is_pair and not has_aux else ""
        raise DTypeError(
            f"{label}: the result must be a 0-d tensor, not a {result.__class__.__name__}{advice}"
        )
    alias = trace.current().alias_of(result)
    if alias.type.ndim:
        raise ShapeError(
            f"{label}: the result must be a 0-d tensor, not {_describe(alias)}; "
            "reduce it, as with sum() or mean()"
        )
    if not alias.type.dtype.is_floating_point:
        raise DTypeError(f"{label}: the result must be a float, not {alias.type.dtype}")
    return alias.read()


def _describe(alias: Alias) -> str:
    return names.describe(alias.type.dtype, alias.type.shape, alias.names)
