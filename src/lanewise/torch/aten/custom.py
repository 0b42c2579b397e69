"""Lets users add to the conversion table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.errors import DTypeError, UnsupportedError
from lanewise.ops.value import Value
from lanewise.tensor.tensor import Tensor
from lanewise.torch import private
from lanewise.torch.aten.conversions.table import CONVERSIONS, Conversion, Function, key_of
from lanewise.torch.aten.decompositions import decompositions
from lanewise.tracing import trace, tree
from lanewise.tracing.symbolic import wrap
from lanewise.tracing.tensor_base import traced


def register_conversion(op: Any) -> Callable[[Function], Function]:
    """Decorate a function that does what a PyTorch operator does, with Lanewise's operators.

    `op` is from `torch.ops` or `torch.library.custom_op`. The function is traced as under `jit`,
    with every argument of the operator's schema, and returns a tensor or a tuple of them. It serves
    `from_torch` and `torch.compile` from then on, in place of any earlier conversion.
    """
    overloads = [each for each in private.overloads_of(op) if not private.mutates(each)]
    if not overloads:
        raise DTypeError(
            "register_conversion: expected an operator of torch.ops that does not write to its "
            f"arguments, such as torch.ops.aten.igamma.default, not {op!r}"
        )

    def register(function: Function) -> Function:
        for overload in overloads:
            convert = _on_values(function, f"the conversion of {private.name_of(overload)}")
            CONVERSIONS[key_of(overload)] = Conversion(convert, False, None, is_users=True)
        decompositions.cache_clear()
        return function

    return register


def _on_values(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        recording = trace.current()
        captured = len(recording.captures)
        given = []

        def stand_in(item: Any) -> Any:
            if isinstance(item, tuple):
                return tuple(map(stand_in, item))
            if not isinstance(item, Value):
                return wrap(item)
            given.append(recording.fresh(item, (None,) * item.ndim))
            return traced(Tensor, given[-1])

        def value_of(item: Any) -> Value:
            if not isinstance(item, Tensor):
                raise DTypeError(f"{name} must return tensors, not {item.__class__.__name__}")
            return recording.alias_of(item).read()

        keywords = {key: stand_in(item) for key, item in kwargs.items()}
        results = tree.map_leaves(value_of, function(*stand_in(args), **keywords))
        if len(recording.captures) > captured:
            raise UnsupportedError(
                f"{name} uses an array of its own; pass that to the operator, or compute it with "
                "Lanewise's operators"
            )
        if any(alias.storage.writes for alias in given):
            raise UnsupportedError(f"{name} writes to an argument")
        return results

    return convert
