"""Converts a call's arguments to what an operator's definition takes, going by their kinds."""

from __future__ import annotations

import operator as python
from typing import Any

import numpy as np

from lanewise.errors import DTypeError
from lanewise.ir import dtypes
from lanewise.ir.scope import Number, Real
from lanewise.ir.sizes import Sym
from lanewise.ops.kinds import Kind, Kinds, takes_tensors
from lanewise.ops.table import Operator
from lanewise.tensor import names
from lanewise.tensor.interop import convert
from lanewise.tensor.names.alignment import NamedCall
from lanewise.tensor.names.rules import align
from lanewise.tracing import trace, tree
from lanewise.tracing.aliases import Alias
from lanewise.tracing.symbolic import pinned, unwrap
from lanewise.tracing.tensor_base import Names, TensorBase, is_foreign_array


def as_alias(item: Any) -> Alias | None:
    """A tensor or an array in the current trace; None for anything else."""
    if isinstance(item, TensorBase):
        return trace.current().alias_of(item)
    if is_foreign_array(item):
        array = convert.shared_array(item)
        return trace.current().constant(array, convert.names_of(item, array.ndim))
    return None


def _number(item: Any) -> Any:
    if getattr(item, "_is_number", False):  # one that a loop carries
        is_size = item.dtype.is_integer
        return trace.current().size_of(item._alias, "a size") if is_size else item.item()
    return convert.python_number(item) if isinstance(item, np.generic) else unwrap(item)


def as_number(item: Any, key: str) -> Number:
    number = _number(item)
    if not isinstance(number, int | float | Sym | Real):
        raise DTypeError(f"{key} must be a tensor or a number, not {item.__class__.__name__}")
    return number


def _size(item: Any, key: str) -> Any:
    item = _number(item)
    if isinstance(item, TensorBase):
        raise DTypeError(f"{key} must be made of integers, not of tensors; use int()")
    if isinstance(item, bool) or not hasattr(item, "__index__"):
        raise DTypeError(f"{key} must be made of integers, not {item!r}")
    return item if isinstance(item, Sym) else python.index(item)


def prepare(operator: Operator, given: dict[str, Any]) -> NamedCall:
    """Tensors come first, since a `dim` refers to their names once they are aligned."""
    call = NamedCall(operator, {key: given[key] for key in operator.kinds if key in given})
    attributes = {}
    for key, item in call.values.items():
        kinds = operator.kinds[key]
        if item is None and Kind.NONE in kinds:
            continue
        if not takes_tensors(kinds):
            _check_type(key, item, kinds)
            attributes[key] = kinds
        else:
            call.values[key] = _operand(call, key, item, kinds)
    align(call)
    for key, kinds in attributes.items():
        call.values[key] = _attribute(key, call.values[key], kinds, call.names)
    return call


def _operand(call: NamedCall, key: str, item: Any, kinds: Kinds) -> Any:
    if Kind.VALUES in kinds:
        if not isinstance(item, tuple | list):
            raise DTypeError(f"{key} must be a tuple or list of tensors")
        call.operands[key] = []
        return [_operand(call, key, part, (Kind.VALUE,)) for part in item]
    if (alias := as_alias(item)) is not None:
        call.operands.setdefault(key, []).append(alias.names)
        call.aliases.append((key, alias))
        return alias.read()
    if kinds[0] is Kind.VALUE:
        advice = "; use lanewise.asarray" * isinstance(item, tuple | list | int | float)
        raise DTypeError(f"{key} must be a tensor, not {item.__class__.__name__}{advice}")
    return as_number(item, key)


def _check_type(key: str, item: Any, kinds: Kinds) -> None:
    if kinds[0] is Kind.BOOL and not isinstance(item, bool | np.bool_):
        raise DTypeError(f"{key} must be True or False, not {item!r}")
    if kinds[0] is Kind.STR and not isinstance(item, str):
        raise DTypeError(f"{key} must be a string, not {item!r}")
    is_number = isinstance(item, int | float | np.generic) or getattr(item, "_is_number", False)
    if set(kinds) <= {Kind.NUMBER, Kind.NONE} and not is_number:
        advice = "; use .item()" * isinstance(item, TensorBase)
        raise DTypeError(f"{key} must be a number, not {type(item).__name__}{advice}")


def _attribute(key: str, item: Any, kinds: Kinds, labels: Names) -> Any:
    is_sequence = names.is_sequence(item)
    if Kind.DIMS in kinds and is_sequence:
        return names.find_each(item, labels)
    if Kind.DIM in kinds or Kind.DIMS in kinds:
        return names.find(item, labels)
    if Kind.DTYPE in kinds and (Kind.SHAPE not in kinds or is_dtype(item)):
        return dtypes.as_dtype(item)
    if Kind.SHAPE in kinds and (is_sequence or Kind.SIZE not in kinds):
        return tuple(_size(part, key) for part in (item if is_sequence else [item]))
    if Kind.SIZE in kinds or kinds[0] is Kind.INT:
        return _size(item if Kind.SIZE in kinds else pinned(item), key)
    return tree.map_leaves(_number, item)


def is_dtype(item: Any) -> bool:
    return isinstance(item, dtypes.DType | np.dtype | type | str)
