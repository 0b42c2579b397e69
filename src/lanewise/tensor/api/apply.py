"""Records one call of a table operator on named tensors, in any of its forms."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lanewise.errors import DTypeError, LanewiseError, NamingError, ShapeError
from lanewise.ir import dtypes
from lanewise.ir.sizes import show
from lanewise.ops import primitives
from lanewise.ops.indexing import assignable
from lanewise.ops.promotion import checked_value
from lanewise.ops.table import Naming, Operator, values_in
from lanewise.ops.value import Value
from lanewise.tensor import names
from lanewise.tensor.api.arguments import as_alias, as_number, prepare
from lanewise.tensor.interop import placement
from lanewise.tensor.names.alignment import conformed
from lanewise.tensor.names.rules import result_names
from lanewise.tracing import trace
from lanewise.tracing.aliases import Alias
from lanewise.tracing.tensor_base import TensorBase, active_trace, rebind, traced

_NOT_THE_USERS = (str(Path(__file__).parents[2]) + os.sep, contextlib.__file__)


def user_line() -> str:
    """Empty if all that is being traced is Lanewise's own code, whose program every line shares."""
    if line := trace.current().line:
        return line
    frame, root = sys._getframe(1), trace.current().root
    while frame is not root:
        if not frame.f_back or not frame.f_code.co_filename.startswith(_NOT_THE_USERS):
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


def _summary(tensor: TensorBase) -> str:
    if (alias := tensor._alias) is not None:
        return names.describe(alias.type.dtype, alias.type.shape, alias.names)
    return names.describe(tensor._array.dtype, tensor._array.shape, tensor._signature[3])


@contextlib.contextmanager
def explaining(name: str, arguments: dict[str, Any]) -> Iterator[None]:
    """Make errors name the operator and show its tensor arguments."""
    if (recording := active_trace.get()) is not None:
        recording.graph.origin = user_line()
    try:
        yield
    except LanewiseError as error:
        shown = [
            f"{key}: {_summary(item)}"
            for key, argument in arguments.items()
            for item in (argument if isinstance(argument, tuple | list) else [argument])
            if isinstance(item, TensorBase)
        ]
        error.args = (f"{name}: {error}" + (f" ({'; '.join(shown)})" if shown else ""),)
        raise


def call_operator(
    operator: Operator, arguments: dict[str, Any], given_names: Any = None, device: Any = None
) -> tuple[Any, list[Alias]]:
    """What the definition returned, and each of its results as a traced tensor."""
    parent = as_alias(arguments["input"]) if operator.may_alias else None
    if parent is not None:  # an array would become another constant each time it is converted
        arguments = {**arguments, "input": traced(TensorBase, parent)}
    call = prepare(operator, arguments)
    device = placement.of_result(call, device)
    returned = operator(**call.values)
    aliases = []
    for value in values_in(returned):
        if operator.naming is Naming.CREATES:
            call.result = names.checked(given_names, value.ndim)
        labels = result_names(call, value)
        path = None if parent is None else primitives.view_path(value, [parent.read()])
        if parent is None or path is None:
            aliases.append(trace.current().fresh(value, labels, device))
        else:
            aliases.append(parent.viewed(path[1:], labels, value))
    return returned, aliases


def assign(target: Any, result: Alias, *, casting: str) -> None:
    """Write a result to a destination, by the rules of `out=`.

    `casting` is "none", "same_kind" (no float into an integer, no integer into a bool) or "any".
    """
    destination = as_alias(target)
    if destination is None:
        raise DTypeError(f"the destination must be a tensor, not {target.__class__.__name__}")
    value, into = result.read(), destination.type
    if value.shape != into.shape:
        raise ShapeError(
            f"the result has shape {show(value.shape)}, and the destination {show(into.shape)}"
        )
    narrows = dtypes.category(value.dtype) > dtypes.category(into.dtype)
    if (casting == "none" and value.dtype is not into.dtype) or (
        casting == "same_kind" and narrows
    ):
        raise DTypeError(
            f"cannot write a result of dtype {value.dtype} to a destination of {into.dtype}"
        )
    if any(destination.names) and destination.names != result.names:
        raise NamingError(
            f"the result has names {result.names}, and the destination {destination.names}; "
            "a destination must have exactly the result's names, or none at all"
        )
    placement.admit_write(destination, result)
    destination.write(primitives.cast(value, into.dtype))
    if destination.names != result.names:
        rebind(target, destination.renamed(result.names))


def copy(target: TensorBase, source: Any) -> None:
    """Record `target.copy_(source)`."""
    with explaining("copy_", {"input": target, "source": source}):
        destination, origin = trace.current().alias_of(target), as_alias(source)
        into, labels = destination.type, destination.names
        if origin is None:
            value = checked_value(as_number(source, "source"), into.dtype)
        else:
            value, labels = conformed(origin.read(), origin.names, labels)
        value, labels = assignable(value, into.shape), labels[len(labels) - into.ndim :]
        assign(target, trace.current().fresh(value, labels), casting="any")


def apply(
    cls: type[TensorBase],
    name: str,
    operator: Operator,
    arguments: dict[str, Any],
    *,
    in_place: bool = False,
) -> Any:
    """`arguments` are by keyword, and may hold `out`, `names` and `device` besides its own."""
    with explaining(name, arguments):
        own = dict(arguments)
        out, given_names = own.pop("out", None), own.pop("names", None)
        device = own.pop("device", None)
        target = arguments["input"] if in_place else out
        takes_dtype = operator.naming is Naming.REMOVES and "dtype" in operator.signature.parameters
        if takes_dtype and isinstance(out, TensorBase) and own.get("dtype") is None:
            own["dtype"] = trace.current().alias_of(out).type.dtype
        returned, results = call_operator(operator, own, given_names, device)
        if target is None:
            outputs: Sequence[Any] = [traced(cls, result) for result in results]
            source = arguments["input"] if operator.may_alias else None
            if isinstance(source, TensorBase):
                own_alias = trace.current().alias_of(source)
                if returned is own_alias.type and results[0].names == own_alias.names:
                    return source
        elif operator.may_alias:
            rebind(target, results[0])
            return target
        else:
            outputs = _destinations(target, returned, len(results))
            casting = "same_kind" if operator.naming is Naming.UNIFIES else "none"
            for output, result in zip(outputs, results):
                assign(output, result, casting=casting)
        return (
            outputs[0]
            if isinstance(returned, Value)
            else getattr(returned, "_make", tuple)(outputs)
        )


def _destinations(out: Any, returned: Any, count: int) -> Sequence[Any]:
    if isinstance(returned, Value):
        return [out]
    if not isinstance(out, tuple | list) or len(out) != count:
        raise DTypeError(f"out must be a tuple of {count} tensors")
    return out
