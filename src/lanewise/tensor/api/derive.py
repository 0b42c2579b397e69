"""Derives an operator's public function, method and in-place method from its one declaration."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import numpy as np

from lanewise.errors import DeviceError, DTypeError
from lanewise.ops.kinds import Kind, Kinds
from lanewise.ops.table import Naming, Operator
from lanewise.tensor.api import spellings
from lanewise.tensor.api.apply import apply
from lanewise.tensor.names import is_sequence
from lanewise.tracing.compiled import Compiled
from lanewise.tracing.tensor_base import TensorBase, active_trace

# How the kinds of parameter look from outside.
_PUBLIC_TYPES = {
    Kind.VALUE: "TensorLike",
    Kind.VALUES: "Sequence[TensorLike]",
    Kind.OPERAND: "TensorLike | float",
    Kind.NUMBER: "float",
    Kind.DIM: "int | str",
    Kind.DIMS: "int | str | Sequence[int | str]",
    Kind.SIZE: "int",
    Kind.SHAPE: "int | Sequence[int]",
    Kind.DTYPE: "DTypeLike",
}


def _public_type(kinds: Kinds) -> str:
    spelled = " | ".join(_PUBLIC_TYPES.get(kind, kind.value) for kind in kinds)
    return spelled.replace("int | int |", "int |")


def public_signature(
    operator: Operator, *, method: bool, in_place: bool = False
) -> inspect.Signature:
    """A method's `self` stands for `input`, wherever that is in the function's signature."""
    parameters = [
        p.replace(annotation=_public_type(operator.kinds[p.name]))
        for p in operator.signature.parameters.values()
        if not (method and p.name == "input")
    ]
    result = "Tensor" if in_place else operator.signature.return_annotation
    result = re.sub(r"\bValue\b", "Tensor", result)
    if operator.naming is Naming.CREATES:
        kind = "Sequence[str | None] | None"
        parameters.append(Parameter("names", Parameter.KEYWORD_ONLY, default=None, annotation=kind))
    if operator.naming is Naming.CREATES or operator.name.endswith("_like"):
        kind = "str | None"
        parameters.append(
            Parameter("device", Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        )
    if operator.out and not method:
        kind = (
            "TensorLike | None"
            if result == "Tensor"
            else "TensorLike | Sequence[TensorLike] | None"
        )
        parameters.append(Parameter("out", Parameter.KEYWORD_ONLY, default=None, annotation=kind))
    if method:
        parameters.insert(0, Parameter("self", Parameter.POSITIONAL_ONLY))
    return inspect.Signature(parameters, return_annotation=result)


def has_method(operator: Operator) -> bool:
    return "input" in operator.signature.parameters and not operator.name.endswith("_like")


def has_function(operator: Operator) -> bool:
    return not operator.name.startswith("new_")


def derive(
    cls: type[TensorBase],
    operator: Operator,
    *,
    method: bool = False,
    in_place: bool = False,
    name: str = "",
) -> Callable[..., Any]:
    """`name` is what errors call it, for an internal operator that serves a public function."""
    name = name or operator.name + "_" * in_place
    signature = public_signature(operator, method=method, in_place=in_place)
    fixed = sum(p.kind is not p.KEYWORD_ONLY for p in signature.parameters.values()) - 1
    kinds = [operator.kinds.get(key, ()) for key in signature.parameters]
    takes_tensors = operator.spread and Kind.VALUES in kinds[fixed]

    def record(*args: Any, **kwargs: Any) -> Any:
        is_lone = takes_tensors and len(args) == fixed + 1 and not is_sequence(args[-1])
        if is_lone or (operator.spread and len(args) > fixed + 1):
            args = (*args[:fixed], args[fixed:])
        try:
            kwargs = spellings.own_keywords(kwargs, signature.parameters)
            arguments = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise DTypeError(f"{name}: {error}") from None
        if method:
            arguments = {"input": arguments.pop("self"), **arguments}
        return apply(cls, name, *spellings.overload(operator, arguments), in_place=in_place)

    call = Compiled(record, name, cls, is_operator=True).call
    for place, key in enumerate(signature.parameters):
        if Kind.NUMBERS in kinds[place]:
            call = _taking_numbers(call, name, place, key)

    def function(*args: Any, **kwargs: Any) -> Any:
        if kwargs and _needs_room(out := kwargs.get("out")):
            return _adopt(out, call(args, {**kwargs, "out": None}), name)
        return call(args, kwargs)

    function.__name__ = name
    function.__qualname__ = f"Tensor.{name}" if method else name
    function.__module__ = "lanewise"
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__doc__ = inspect.getdoc(operator.definition)
    if in_place:
        function.__doc__ = f"The in-place form of `{operator.name}`. It returns the tensor itself."
    return function


def _taking_numbers(call: Callable[..., Any], name: str, place: int, key: str) -> Any:
    """Pass a sequence of numbers as one array, so that its length is a size like any other."""

    def packed(item: Any) -> Any:
        if not isinstance(item, tuple | list | range):
            return item
        try:
            return np.array([float(+number) for number in item], np.float64)
        except (TypeError, ValueError) as error:
            raise DTypeError(f"{name}: {key} must be made of numbers ({error})") from None

    def packing(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if place < len(args):
            return call((*args[:place], packed(args[place]), *args[place + 1 :]), kwargs)
        return call(args, {**kwargs, key: packed(kwargs[key])} if key in kwargs else kwargs)

    return packing


def _needs_room(out: Any) -> bool:
    """Whether `out=` is PyTorch's idiom of empty, unnamed tensors that take the result's shape."""
    return (
        out is not None
        and active_trace.get() is None
        and all(
            isinstance(x, TensorBase) and x._alias is None and x._signature[1::2] == ((0,), (None,))
            for x in (out if isinstance(out, tuple | list) else [out])
        )
    )


def _adopt(out: Any, result: Any, name: str) -> Any:
    targets, results = (x if isinstance(x, tuple | list) else [x] for x in (out, result))
    if [x.dtype for x in targets] != [x.dtype for x in results]:
        wanted = ", ".join(str(x.dtype) for x in results)
        raise DTypeError(f"{name}: an empty `out` must have the result's dtype: {wanted}")
    if any(target.device != results[0].device for target in targets):
        raise DeviceError(
            f"{name}: an empty `out` must be on {results[0].device}, as the result is"
        )
    for target, source in zip(targets, results):
        target._array, target._signature = source._array, source._signature
    return getattr(result, "_make", tuple)(targets) if isinstance(result, tuple) else out
