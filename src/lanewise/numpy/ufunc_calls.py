"""Calls of ufuncs, and of their methods, on stand-ins."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.errors import DTypeError, ShapeError, UnsupportedError
from lanewise.ir import layout
from lanewise.ir.dtypes import DType, as_dtype, bool_
from lanewise.numpy import protocols
from lanewise.numpy.layouts import in_memory_order, numpys_order
from lanewise.numpy.operands import (
    Selection,
    as_result,
    destination,
    dtype_from,
    for_tensors,
    is_array,
    is_tensor,
    note_selection,
    operand_of,
    selection_of,
    tensor_of,
    unveiled,
)
from lanewise.numpy.promotion import converted
from lanewise.numpy.subscripts import Key, integer, is_same_size
from lanewise.numpy.translation import operator, position, positions
from lanewise.numpy.ufuncs import TRANSLATED, compute, loop_dtypes
from lanewise.tensor.api.internal import internal
from lanewise.tensor.tensor import Tensor

_put = internal("put_at", "at", in_place=True)
_CHECKED = (np.power, np.reciprocal)  # on integers they can fail, so they must see no other element


def _truth(where: Any) -> Tensor | None:
    if where is True:
        return None
    mask = tensor_of(where)
    if mask.dtype is not bool_:
        raise DTypeError(f"where must be bool, not {mask.dtype}")
    return mask


def _write(result: Tensor, out: Any, mask: Tensor | None = None, casting: Any = "same_kind") -> Any:
    target = destination(out)
    if not np.can_cast(result.dtype.dtype, target.dtype.dtype, casting):
        raise DTypeError(f"cannot cast the result from {result.dtype} to {target.dtype}")
    result = result.to(target.dtype)
    result = result if mask is None else operator("where")(mask, result, target)
    if result.ndim > target.ndim:
        raise ShapeError(f"the result has shape {result.shape}, and out has {target.shape}")
    target.copy_(result)
    return out


def _write_whole(result: Tensor, out: Any) -> Any:
    """For a result that does not broadcast, and that NumPy would compute in the dtype of `out`."""
    (out,) = out if isinstance(out, tuple) else [out]
    if out is None:
        return as_result(result)
    if (result.dtype, result.shape) != (destination(out).dtype, out.tensor.shape):
        raise UnsupportedError("out has another dtype or shape than the result")
    return _write(result, out)


def _common_selection(inputs: Sequence[Any], operands: Sequence[Any]) -> Selection | None:
    """That of the first input with any, if the others have the same mask or fewer dims."""
    selections = list(map(selection_of, inputs))
    shape = next((x.shape for own, x in zip(selections, operands) if own), None)
    if shape is None:
        return None
    for own, operand in zip(selections, operands):
        rank = operand.ndim if isinstance(operand, Tensor) else 0
        if own is None:
            fits = rank < len(shape)
        else:
            fits = rank == len(shape) and is_same_size(operand.shape[0], shape[0])
        if not fits:
            return None
    return next(filter(None, selections))


def _in_numpys_order(result: Tensor, operands: Sequence[Any]) -> Tensor:
    rank = result.ndim
    layouts = [x._alias.type.strides for x in operands if is_tensor(x) and x._alias and x.ndim > 1]
    if len(layouts) < 2:
        return result
    order = numpys_order([(0,) * (rank - len(own)) + own for own in layouts])
    if order == layout.memory_order(rank, *layouts):
        return result
    return in_memory_order(result, order)


def _elementwise(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    inputs, outputs = args[: ufunc.nin], args[ufunc.nin :]
    if out is not None:
        outputs += out if isinstance(out, tuple) else (out,)
    if len(inputs) < ufunc.nin or len(outputs) not in (0, ufunc.nout):
        raise DTypeError(f"{ufunc.__name__} was given a wrong number of arrays")
    operands, mask = list(map(operand_of, inputs)), _truth(where)
    dtype = None if dtype is None else dtype_from(dtype)
    results = compute(ufunc, operands, dtype, casting)
    if ufunc.signature is not None:
        if mask is not None:
            raise DTypeError(f"{ufunc.__name__} takes no where")
        return _write_whole(results[0], outputs or None)
    can_fail = ufunc in _CHECKED and results[0].dtype.is_integer
    selection = None if can_fail or mask is not None else _common_selection(inputs, operands)
    if selection is not None:
        sources = [own.source if (own := selection_of(x)) else y for x, y in zip(inputs, operands)]
    made = []
    for result, target in zip(results, outputs or [None] * ufunc.nout):
        if target is not None:
            made.append(_write(result, target, mask, casting))
        else:  # what `where` leaves out is unspecified
            result = result if mask is None else result.where(mask, result)
            made.append(as_result(_in_numpys_order(result, operands)))
    if selection is not None and ufunc.nout == 1 and made[0].ndim == results[0].ndim:
        (source,) = compute(ufunc, sources, dtype, casting)
        if made[0].shape == results[0].shape:
            note_selection(made[0], source.to(made[0].tensor.dtype), selection.mask)
    return tuple(made) if ufunc.nout > 1 else made[0]


def _outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    left, right = tensor_of(a), tensor_of(b)
    left = left[(..., *[None] * right.ndim)]
    return _elementwise(ufunc, left, right, **options)


def _ignoring_nan(name: str, neutral: float) -> Callable[..., Any]:
    def reduce(a: Tensor, *args: Any) -> Any:
        if not a.dtype.is_floating_point:
            return operator(name)(a, *args)
        found = operator(name)(a.masked_fill(a.isnan(), neutral), *args)
        return found.masked_fill(a.isnan().all(*args), np.nan)

    return reduce


def _in_own_dtype(name: str) -> Callable[..., Any]:
    return lambda a, *args: operator(name)(a, *args, dtype=a.dtype)


def _parity(add: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, *args: (add(a, *args) & 1).to(bool_)


_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: _in_own_dtype("sum"),
    np.multiply: _in_own_dtype("prod"),
    np.maximum: operator("amax"),
    np.minimum: operator("amin"),
    np.fmax: _ignoring_nan("amax", -np.inf),
    np.fmin: _ignoring_nan("amin", np.inf),
    np.logical_and: operator("all"),
    np.logical_or: operator("any"),
    np.logical_xor: _parity(operator("sum")),
    np.logaddexp: operator("logsumexp"),
}
_SCANS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: _in_own_dtype("cumsum"),
    np.multiply: _in_own_dtype("cumprod"),
    **dict.fromkeys((np.maximum, np.logical_or), lambda a, dim: a.cummax(dim).values),
    **dict.fromkeys((np.minimum, np.logical_and), lambda a, dim: a.cummin(dim).values),
    np.logical_xor: _parity(operator("cumsum")),
}
_ON_BOOLS: dict[np.ufunc, np.ufunc] = {
    np.add: np.logical_or,
    np.multiply: np.logical_and,
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.bitwise_xor: np.logical_xor,
}


def _folding(
    table: dict[np.ufunc, Callable[..., Any]], ufunc: np.ufunc, array: Any, dtype: Any
) -> tuple[Callable[..., Any], Tensor]:
    """The function that reduces or accumulates, and the array in the dtype that it works in."""
    a = tensor_of(array)
    wanted: Any = (None if dtype is None else dtype_from(dtype).dtype, None, None)
    found = ufunc.resolve_dtypes(
        (None, a.dtype.dtype, None), signature=wanted, casting="unsafe", reduction=True
    )
    ufunc = _ON_BOOLS.get(ufunc, ufunc) if found[0] == np.bool_ else ufunc
    if ufunc not in table:
        raise UnsupportedError(f"this method of numpy.{ufunc.__name__} is not translated")
    return table[ufunc], a.to(as_dtype(found[0]))


def _reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    reduce, a = _folding(_REDUCTIONS, ufunc, array, dtype)
    dims = () if not a.ndim and axis in (0, -1) else positions(axis, a)
    first = None if initial is None else converted(operand_of(initial), a.dtype)
    if (mask := _truth(where)) is not None:
        neutral = first if ufunc.identity is None else tensor_of(ufunc.identity).to(a.dtype)
        if neutral is None:
            raise DTypeError(f"{ufunc.__name__} needs an initial value with where")
        a = operator("where")(mask.expand(a.shape), a, neutral)
    result = reduce(a, dims, bool(keepdims)) if dims else a.clone()
    if first is not None:
        (result,) = compute(ufunc, [first.expand(()), result])
    return _write_whole(result, out)


def _accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    accumulate, a = _folding(_SCANS, ufunc, array, dtype)
    return _write_whole(accumulate(a, position(integer(axis), a)), out)


_COMBINATIONS = {np.multiply: "prod", np.maximum: "amax", np.minimum: "amin"}


def _updates(ufunc: np.ufunc, target: DType, values: Any) -> Tensor:
    """The second operand of `at`, where converting it first changes no more than rounding."""
    patch = tensor_of(values)
    working = loop_dtypes(ufunc, [converted(0, target), patch])[-1]
    wraps = target.is_integer and working.is_integer and ufunc not in (np.maximum, np.minimum)
    if working is not target and not wraps and not target.is_floating_point:
        raise UnsupportedError(f"at would convert each step from {working} to {target}")
    return patch.to(target)


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any, /) -> None:
    target = destination(a)
    if ufunc not in (np.add, np.subtract, *_COMBINATIONS):
        raise UnsupportedError(f"numpy.{ufunc.__name__}.at is not translated")
    picked, patch = Key.of(target, indices), _updates(ufunc, target.dtype, b)
    view = picked.view
    if not picked.indices:
        view.copy_(compute(ufunc, [view, patch.expand(view.shape)])[0])
        return
    dims, points = picked.points()
    places = operator("take_at")(operator("arange")(view.numel()).view(view.shape), dims, points)
    patch = patch.expand(places.shape)
    if ufunc in _COMBINATIONS:
        flat = (x.reshape(x.numel()) for x in (view, places, patch))
        combined = operator("scatter_reduce")(next(flat), 0, *flat, _COMBINATIONS[ufunc])
        view.copy_(combined.view(view.shape))
    else:
        _put(view, dims, points, -patch if ufunc is np.subtract else patch, True)


_METHODS: dict[str, Callable[..., Any]] = {
    "__call__": _elementwise,
    "outer": _outer,
    "reduce": _reduce,
    "accumulate": _accumulate,
    "at": _at,
}


def _with_tensors(ufunc: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """As `Tensor.__array_ufunc__` has it."""
    count = ufunc.nin if method == "__call__" else len(args)
    inputs, out = [unveiled(x) for x in args[:count]], args[count:] or kwargs.get("out", ())
    out = out if isinstance(out, tuple) else () if out is None else (out,)
    if ufunc in protocols.ARITHMETIC and is_tensor(args[-1]) and args[-1].is_floating_point():
        inputs[0] = for_tensors(args[0])
    targets = tuple(destination(x) if is_array(x) else x for x in out)
    options = {key: unveiled(item) for key, item in kwargs.items() if key != "out"}
    result = protocols.call_ufunc(ufunc, method, tuple(inputs), options | {"out": targets})
    return out[0] if len(out) == 1 else result


def call_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    if (
        ufunc not in TRANSLATED
        or method not in _METHODS
        or (ufunc.signature and method != "__call__")
    ):
        raise UnsupportedError(f"numpy.{name} is not translated")
    out = kwargs.get("out")
    if any(map(is_tensor, [*args, *(out if isinstance(out, tuple) else [out])])):
        return _with_tensors(ufunc, method, args, kwargs)
    return _METHODS[method](ufunc, *args, **kwargs)
