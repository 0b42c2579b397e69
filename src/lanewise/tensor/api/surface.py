"""Collects the package's operator functions, and gives `Tensor` its operator methods.

Most derive from the table. The rest are written by hand, since they set names or read data.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from lanewise.errors import DTypeError, ShapeError
from lanewise.ir import dtypes, syntax
from lanewise.ir.dtypes import DType
from lanewise.ops import TABLE
from lanewise.tensor.api import apply, equality, indexing, joining, outer, selection
from lanewise.tensor.api.annotations import TensorLike
from lanewise.tensor.api.arguments import is_dtype
from lanewise.tensor.api.derive import derive, has_function, has_method
from lanewise.tensor.api.internal import internal
from lanewise.tensor.api.spellings import ALIASES
from lanewise.tensor.interop import meaning
from lanewise.tensor.names import methods as named
from lanewise.tensor.tensor import Tensor, asarray
from lanewise.tracing.compiled import Compiled
from lanewise.tracing.tensor_base import active_trace, is_array

Function = Callable[..., Any]

_BY_HAND: list[Function] = [
    named.flatten, named.unflatten, indexing.index_put, selection.masked_select,
    selection.nonzero, selection.repeat_interleave, selection.unique, selection.bincount,
    equality.equal, equality.allclose,
]  # fmt: skip
_ONLY_FUNCTIONS: list[Function] = [selection.one_hot, outer.meshgrid, outer.tensordot]
_ONLY_METHODS: list[Function] = [
    named.rename, named.rename_, named.refine_names, named.align_to, named.align_as,
    indexing.index_put_,
]  # fmt: skip
_CONVERTERS = {
    "bool": dtypes.bool_, "byte": dtypes.uint8, "char": dtypes.int8, "short": dtypes.int16,
    "int": dtypes.int32, "long": dtypes.int64, "half": dtypes.float16, "bfloat16": dtypes.bfloat16,
    "float": dtypes.float32, "double": dtypes.float64,
}  # fmt: skip

_PUBLIC = {name: op for name, op in TABLE.items() if op.public} | {
    alias: TABLE[name] for alias, name in ALIASES.items()
}

FUNCTIONS: dict[str, Function] = {
    name: derive(Tensor, op, name=name) for name, op in _PUBLIC.items() if has_function(op)
} | {function.__name__: function for function in _BY_HAND + _ONLY_FUNCTIONS}


def _joining(cat: Function) -> Function:
    """Lets labelled arrays differ along the dim that they are joined on."""

    @functools.wraps(cat)
    def function(*args: Any, **kwargs: Any) -> Any:
        pieces = args[0] if args and isinstance(args[0], tuple | list) else ()
        if any(type(x) is not Tensor and meaning.is_labelled(x) for x in pieces):
            dim = args[1] if args[1:] else kwargs.get("dim", kwargs.get("axis", 0))
            meaning.require_same_labels(pieces, broadcasts=True, joined=dim)
            args = [asarray(x) if meaning.is_labelled(x) else x for x in pieces], *args[1:]
        return cat(*args, **kwargs)

    return function


FUNCTIONS |= {
    name: _joining(joining.in_bulk(FUNCTIONS[name], adds_dim=False))
    for name, op in _PUBLIC.items()
    if op.name == "cat"
}
FUNCTIONS["stack"] = joining.in_bulk(FUNCTIONS["stack"], adds_dim=True)


def _is_operand(other: Any) -> bool:
    """`__array_ufunc__ = None` is how an array asks to handle operators itself."""
    opts_out = getattr(type(other), "__array_ufunc__", ...) is None
    return isinstance(other, int | float) or (is_array(other) and not opts_out)


def _binary(function: Function, swap: bool = False, in_place: bool = False) -> Function:
    def method(self: Tensor, other: TensorLike | float, /) -> Tensor:
        if type(other) not in (Tensor, int, float) and not _is_operand(other):
            if isinstance(other, list | tuple):  # `==` would answer False instead
                raise DTypeError("cannot combine a tensor with a list; use lanewise.asarray")
            if in_place and is_array(other):  # Python would bind a new object instead
                raise DTypeError(f"cannot update a tensor in place by a {type(other).__name__}")
            return NotImplemented  # type: ignore[no-any-return]
        return function(other, self) if swap else function(self, other)  # type: ignore[no-any-return]

    return method


def _converter(dtype: DType) -> Function:
    def method(self: Tensor) -> Tensor:
        return self.to(dtype)

    method.__doc__ = f"Convert to {dtype}."
    return method


def _with_any_width(view: Function) -> Function:
    """Lets `view` take a dtype of another width, which only real memory can be shown as."""

    @functools.wraps(view)
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or kwargs or not is_dtype(args[0]) or active_trace.get() is not None:
            return view(self, *args, **kwargs)
        dtype = dtypes.as_dtype(args[0])
        if dtype.bits == self.dtype.bits or dtypes.bool_ in (dtype, self.dtype):
            return view(self, dtype)
        try:
            array = self._memory("view").view(dtype.dtype)
        except ValueError as error:
            raise ShapeError(f"view: {error}") from None
        if any(stride % dtype.itemsize for stride in array.strides):
            raise ShapeError(f"view: the strides are not whole elements of {dtype}")
        return Tensor._wrap(array, self.names)

    return method


def _methods() -> dict[str, Function]:
    methods = {function.__name__: function for function in _BY_HAND + _ONLY_METHODS}
    for name, operator in _PUBLIC.items():
        if has_method(operator):
            methods[name] = derive(Tensor, operator, method=True, name=name)
            if operator.in_place:
                methods[f"{name}_"] = derive(
                    Tensor, operator, method=True, in_place=True, name=f"{name}_"
                )
    for symbol, name in (syntax.ARITHMETIC_SYNTAX | {"matmul": "matmul"}).items():
        methods[f"__{symbol}__"] = _binary(FUNCTIONS[name])
        methods[f"__r{symbol}__"] = _binary(FUNCTIONS[name], swap=True)
        if TABLE[name].in_place:
            methods[f"__i{symbol}__"] = _binary(methods[f"{name}_"], in_place=True)
    for symbol, name in syntax.COMPARISON_SYNTAX.items():
        methods[f"__{symbol}__"] = _binary(FUNCTIONS[name])
    for symbol, name in syntax.UNARY_SYNTAX.items():
        methods[f"__{symbol}__"] = methods[name]
    methods |= {name: _converter(dtype) for name, dtype in _CONVERTERS.items()}
    return methods | {
        "__getitem__": indexing.getitem,
        "__setitem__": indexing.setitem,
        "view": _with_any_width(methods["view"]),
    }


METHODS = _methods()
for _name, _method in METHODS.items():
    setattr(Tensor, _name, _method)
setattr(Tensor, "_cast", internal("cast", "to"))  # noqa: B010
Tensor._copy = Compiled(apply.copy, "copy_", Tensor, is_operator=True).call
for _name in ("__dir__", "__getattr__"):  # having the latter slows every attribute down
    delattr(Tensor, _name)
