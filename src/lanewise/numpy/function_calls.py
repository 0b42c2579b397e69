"""Calls of NumPy's functions on stand-ins.

A translation gives tensors. Here they become what NumPy gives: scalars or arrays, views or copies.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lanewise.numpy
from lanewise.errors import UnsupportedError
from lanewise.ir.dtypes import bool_
from lanewise.numpy import groups, selections
from lanewise.numpy.functions import FUNCTIONS, takes_tensors
from lanewise.numpy.masked import Masked
from lanewise.numpy.operands import (
    NumpyValue,
    as_array,
    as_scalar,
    is_array,
    is_tensor,
    leaves_of,
    unveiled,
)
from lanewise.numpy.traced import stand_in
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace, tree


def named(names: str) -> frozenset[Any]:
    """Those of these functions that this version of NumPy has."""
    modules = np, np.linalg, np.lib.stride_tricks
    return frozenset(vars(x)[name] for x in modules for name in names.split() if name in vars(x))


OWN_FUNCTIONS = frozenset(
    getattr(lanewise.numpy, name) for name in lanewise.numpy.__all__ if name.islower()
).union(groups.BY_CODES)
# These give their argument itself if it needs no change.
_CONVERSIONS = named(
    """array asarray asanyarray ascontiguousarray asfortranarray asarray_chkfinite astype require
    atleast_1d atleast_2d atleast_3d real real_if_close nan_to_num diff squeeze broadcast_arrays"""
)
_READ_ONLY_VIEWS = named("broadcast_to diagonal diag sliding_window_view")
_VIEWS = _CONVERSIONS | _READ_ONLY_VIEWS | named(
    """reshape ravel transpose permute_dims matrix_transpose swapaxes moveaxis rollaxis expand_dims
    flip fliplr flipud rot90 split array_split hsplit vsplit dsplit unstack einsum meshgrid ix_
    trim_zeros as_strided histogram"""
)  # fmt: skip
# A 0-d result of these is an array, and of any other a scalar.
_GIVE_ARRAYS = named(
    """array asarray asanyarray asarray_chkfinite require copy zeros ones empty full zeros_like
    ones_like empty_like full_like where select piecewise broadcast_to broadcast_arrays tensordot
    roll tile pad cov cross resize sliding_window_view isin apply_along_axis expand_dims unique"""
)
# These give a scalar only for a scalar, since they call their argument's method.
_METHODS = named("astype reshape squeeze transpose permute_dims moveaxis real imag real_if_close")
_GIVE_BOOLS = named("allclose array_equal array_equiv")
# What older versions of NumPy do.
_COUNTS_IN_PYTHON = isinstance(np.count_nonzero([]), int)
_ROUNDS_TO_ITSELF = np.round(_integers := np.arange(1)) is _integers
_DISPATCHED = type(np.sum)


def _refuse_other_byte_orders(leaves: list[Any]) -> None:
    for leaf in leaves:
        is_spelled = type(leaf) is str and len(leaf) > 1 and leaf[0] == ">" and leaf[1].isalpha()
        if is_spelled or (isinstance(leaf, np.dtype) and not leaf.isnative):
            raise UnsupportedError(f"dtype {leaf} is not in the machine's byte order")


def _as_numpy_gives(
    function: Callable[..., Any], result: Tensor, given: list[NumpyValue], first: Any
) -> Any:
    """`given` are all the stand-ins among the arguments, of which `first` is the first."""
    if function in _GIVE_BOOLS:
        return stand_in(result.to(bool_), bool)
    is_scalar = isinstance(first, NumpyValue | np.generic) and not is_array(first)
    if not result.ndim and (is_scalar if function in _METHODS else function not in _GIVE_ARRAYS):
        return as_scalar(result)
    storage = trace.current().alias_of(result).storage
    bases = [x for x in given if x.tensor._alias.storage is storage]
    same = next((x for x in bases if x.tensor is result and is_array(x)), None)
    if same is not None and function in _CONVERSIONS:
        return same
    is_shared = bool(bases) or storage.input is not None
    is_view = function in _VIEWS and not storage.is_constant and all(map(is_array, bases))
    is_read_only = function in _READ_ONLY_VIEWS and (function is not np.diag or result.ndim == 1)
    is_read_only |= is_view and any(x.is_read_only for x in bases)
    result = result.clone() if is_shared and not is_view else result
    return as_array(result, is_read_only=is_read_only)


def _as_before(function: Any, result: Tensor, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The answer of an older NumPy, or None where that is today's."""
    first, second = args[0] if args else result, args[1] if args[1:] else None
    if function is np.count_nonzero and _COUNTS_IN_PYTHON:
        is_whole = kwargs.get("axis", second) is None and not kwargs.get("keepdims")
        return stand_in(result, int) if is_whole else None
    if function in (np.round, np.around) and _ROUNDS_TO_ITSELF and is_array(first) and first.ndim:
        return (
            first
            if result.dtype.is_integer and (kwargs.get("decimals", second) or 0) >= 0
            else None
        )
    return None


def call_function(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    translation = function if function in OWN_FUNCTIONS else FUNCTIONS.get(function)
    if translation is None:
        raise UnsupportedError(f"numpy.{getattr(function, '__name__', function)} is not translated")
    if (reduced := selections.reduced(function, args, kwargs)) is not None:
        return as_scalar(reduced)
    leaves = leaves_of((args, kwargs))
    _refuse_other_byte_orders(leaves)
    deciding = args[:1] if function in OWN_FUNCTIONS else leaves * isinstance(function, _DISPATCHED)
    is_for_arrays = function not in OWN_FUNCTIONS and not takes_tensors(function, args, kwargs)
    if is_for_arrays and any(map(is_tensor, deciding)):
        raise UnsupportedError(f"numpy.{function.__name__} is translated only for arrays")
    given = [leaf for leaf in leaves if isinstance(leaf, NumpyValue)]
    writes = [x.tensor._alias.storage.writes for x in given]
    operands, options = tree.map_leaves(unveiled, (tuple(args), kwargs))
    if function is lanewise.numpy.sigma_clip and args and is_array(args[0]):
        operands = Masked(operands[0], None), *operands[1:]
    result = translation(*operands, **options)
    written = [x for x, n in zip(given, writes) if x.tensor._alias.storage.writes != n]
    target = kwargs["out"] if kwargs.get("out") is not None else next(iter(written), None)
    if isinstance(target, NumpyValue) and target.is_read_only:
        raise UnsupportedError("the destination is no array, or is read-only")
    if kwargs.get("out") is not None:
        return target
    if any(map(is_tensor, deciding)):
        return result
    if (older := _as_before(function, result, args, kwargs)) is not None:
        return older

    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        if isinstance(target, NumpyValue) and leaf is target.tensor:
            return target
        return _as_numpy_gives(function, leaf, given, (*args, *kwargs.values())[0])

    return tree.map_leaves(convert, result)
