"""Records one call of a table operator on named tensors, in any of its forms."""

from __future__ import annotations

import contextlib
import inspect
import operator as python
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lanewise.errors import DTypeError, LanewiseError, NamingError, ShapeError
from lanewise.ir import dtypes
from lanewise.ir.scope import Number, Real
from lanewise.ir.sizes import Sym, show
from lanewise.ops import TABLE, primitives
from lanewise.ops.table import Naming, Operator, values_in
from lanewise.ops.value import Value
from lanewise.tensor import convert, names, trace, tree
from lanewise.tensor.base import TensorBase
from lanewise.tensor.names import Names
from lanewise.tensor.naming import result_names
from lanewise.tensor.symbolic import pinned, unwrap
from lanewise.tensor.trace import Alias

_NOT_THE_USERS = (str(Path(__file__).parents[1]) + os.sep, contextlib.__file__)


def user_line() -> str:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def kinds_of(parameter: inspect.Parameter) -> list[str]:
    """The alternatives in a parameter's annotation, such as ["Dims", "None"]."""
    return str(parameter.annotation).split(" | ")


def as_alias(item: Any) -> Alias | None:
    """A tensor or an array in the current trace; None for anything else."""
    if isinstance(item, TensorBase):
        return trace.current().alias_of(item)
    if convert.is_array(item) and not isinstance(item, np.generic | int | float):
        array = convert.shared_array(item)
        return trace.current().constant(array, (None,) * array.ndim)
    return None


@contextlib.contextmanager
def explaining(name: str, arguments: dict[str, Any]) -> Iterator[None]:
    """Make errors name the operator and show its tensor arguments."""
    trace.current().graph.origin = user_line()
    try:
        yield
    except LanewiseError as error:
        shown = [
            f"{key}: {names.describe(alias.type.dtype, alias.type.shape, alias.names)}"
            for key, argument in arguments.items()
            for item in (argument if type(argument) in (tuple, list) else [argument])
            if isinstance(item, TensorBase) and (alias := item._alias) is not None
        ]
        error.args = (f"{name}: {error}" + (f" ({'; '.join(shown)})" if shown else ""),)
        raise


def _number(item: Any) -> Any:
    return item.item() if isinstance(item, np.generic) else unwrap(item)


def as_number(item: Any, key: str) -> Number:
    number = _number(item)
    if not isinstance(number, int | float | Sym | Real):
        raise DTypeError(f"{key} must be a tensor or a number, not {item.__class__.__name__}")
    return number


def _size(item: Any, key: str) -> Any:
    item = _number(item)
    if isinstance(item, bool) or not hasattr(item, "__index__"):
        raise DTypeError(f"{key} must be made of integers, not {item!r}")
    return item if isinstance(item, Sym) else python.index(item)


class _Arguments:
    """A call's arguments as the operator's definition takes them, going by its annotations."""

    def __init__(self, operator: Operator, given: dict[str, Any]) -> None:
        parameters = operator.signature.parameters
        given = {key: given[key] for key in parameters if key in given}
        kinds = {key: kinds_of(parameters[key]) for key in given}
        self.operands: list[tuple[Value, Alias]] = []
        self.values = dict(given)
        for key, item in given.items():
            if item is None and "None" in kinds[key]:
                del kinds[key]
            elif "Sequence[Value]" in kinds[key]:
                if type(item) not in (tuple, list):
                    raise DTypeError(f"{key} must be a tuple or list of tensors")
                self.values[key] = [self._operand(key, part, ["Value"]) for part in item]
            elif {"Value", "Operand"} & set(kinds[key]):
                self.values[key] = self._operand(key, item, kinds[key])
        self.names: Names = self.operands[0][1].names if self.operands else ()
        if operator.naming is Naming.UNIFIES:
            self._align()
        elif isinstance(self.values.get("where"), Value):
            self._align_mask(self.values["where"])
        for key, alternatives in kinds.items():
            if not {"Value", "Operand", "Sequence[Value]"} & set(alternatives):
                self.values[key] = self._attribute(key, given[key], alternatives)

    def _operand(self, key: str, item: Any, kinds: list[str]) -> Any:
        if (alias := as_alias(item)) is not None:
            self.operands.append((alias.read(), alias))
            return self.operands[-1][0]
        if kinds[0] == "Value":
            raise DTypeError(f"{key} must be a tensor, not {item.__class__.__name__}")
        return as_number(item, key)

    def _align(self) -> None:
        everyone = [alias.names for _, alias in self.operands]
        order = names.leader(everyone)
        self.names = names.unify(everyone) if order is None else order
        aliases = (alias for _, alias in self.operands)

        def align(item: Any) -> Any:
            own = next(aliases).names if isinstance(item, Value) else ()
            return item if order is None or not own else aligned(item, own, order)

        self.values = {
            key: list(map(align, item)) if type(item) is list else align(item)
            for key, item in self.values.items()
        }

    def _align_mask(self, mask: Value) -> None:
        """`where` pairs with `input` as a second operand would. It is the last tensor."""
        both = [self.names, self.operands[-1][1].names]
        if not both[1] or names.leader(both) != self.names:
            names.unify(both)
        else:
            self.values["where"] = aligned(mask, both[1], self.names)

    def _attribute(self, key: str, item: Any, kinds: list[str]) -> Any:
        is_sequence = isinstance(item, tuple | list | range)
        if "Dims" in kinds and is_sequence:
            return tuple(names.find(dim, self.names) for dim in item)
        if "Dim" in kinds or "Dims" in kinds:
            return names.find(item, self.names)
        if "Shape" in kinds:
            return tuple(_size(part, key) for part in (item if is_sequence else [item]))
        if "Size" in kinds or kinds[0] == "int":
            return _size(item if "Size" in kinds else pinned(item), key)
        if "DType" in kinds:
            return dtypes.as_dtype(item)
        if kinds[0] == "bool" and not isinstance(item := pinned(item), bool | np.bool_):
            raise DTypeError(f"{key} must be True or False, not {item!r}")
        if kinds[0] == "str" and not isinstance(item, str):
            raise DTypeError(f"{key} must be a string, not {item!r}")
        if kinds in (["Number"], ["Number", "None"]) and not isinstance(
            item, int | float | np.generic
        ):
            raise DTypeError(f"{key} must be a number, not {type(item).__name__}")
        leaves: list[Any] = []
        structure = tree.flatten(item, leaves)
        return tree.unflatten(structure, map(_number, leaves))


def aligned(value: Value, own: Names, order: Names) -> Value:
    """A fully named value with its dims in `order`, and size 1 for the names that it lacks."""
    if own == order[len(order) - len(own) :]:
        return value
    result: Value = TABLE["arrange"](
        value, tuple(own.index(n) if n in own else None for n in order)
    )
    return result


def call_operator(
    operator: Operator, arguments: dict[str, Any], given_names: Any = None
) -> tuple[Any, list[Alias]]:
    """What the definition returned, and each of its results as a traced tensor."""
    prepared = _Arguments(operator, arguments)
    returned = operator(**prepared.values)
    aliases = []
    for value in values_in(returned):
        if operator.naming is Naming.CREATES:
            prepared.names = names.checked(given_names, value.ndim)
        labels = result_names(operator, prepared.values, prepared.names, value)
        source, parent = prepared.operands[0] if operator.may_alias else (None, None)
        path = None if source is None else primitives.view_path(value, [source])
        if parent is None or path is None:
            aliases.append(trace.current().fresh(value, labels))
        else:
            aliases.append(
                Alias(parent.trace, parent.storage, (*parent.path, *path[1:]), labels, value)
            )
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
            f"the result has names {result.names}, and the destination {destination.names}"
        )
    destination.write(primitives.cast(value, into.dtype))
    if destination.names != result.names:
        rebind(target, destination.renamed(result.names))


def rebind(tensor: TensorBase, alias: Alias) -> None:
    """Change, in place, which view a tensor is or what its dims are called."""
    if tensor._alias is None:
        raise NamingError("under jit, only an argument's names or shape can change in place")
    tensor._alias = alias


def apply(
    cls: type[TensorBase], operator: Operator, arguments: dict[str, Any], *, in_place: bool = False
) -> Any:
    """`arguments` are by keyword, and may hold `out` and `names` besides the operator's own."""
    with explaining(operator.name + "_" * in_place, arguments):
        own = dict(arguments)
        out, given_names = own.pop("out", None), own.pop("names", None)
        target = arguments["input"] if in_place else out
        takes_dtype = operator.naming is Naming.REMOVES and "dtype" in operator.signature.parameters
        if takes_dtype and isinstance(out, TensorBase) and own.get("dtype") is None:
            own["dtype"] = trace.current().alias_of(out).type.dtype
        returned, results = call_operator(operator, own, given_names)
        if target is None:
            outputs: Sequence[Any] = [trace.traced(cls, result) for result in results]
            source = arguments["input"] if operator.may_alias else None
            if isinstance(source, TensorBase) and returned is trace.current().alias_of(source).type:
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
