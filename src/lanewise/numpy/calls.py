"""What `jit` does where a function calls anything of NumPy's, or of `lanewise.numpy`'s."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir.dtypes import DType, as_dtype
from lanewise.numpy.arrays import Array, Scalar
from lanewise.numpy.function_calls import call_function, named
from lanewise.numpy.functions import FUNCTIONS
from lanewise.numpy.operands import as_array, as_result, as_scalar, leaves_of, tensor_of
from lanewise.numpy.promotion import is_late
from lanewise.numpy.subscripts import assigned
from lanewise.numpy.traced import Traced
from lanewise.numpy.ufunc_calls import call_ufunc
from lanewise.tensor.tensor import Tensor, asarray
from lanewise.tracing import tree
from lanewise.tracing.symbolic import Symbolic, pinned

# These ask only for their arguments' types and dtypes.
_OF_TYPES = named(
    """result_type promote_types can_cast issubdtype isdtype common_type finfo iinfo dtype isscalar
    iscomplexobj isrealobj"""
)
# Given constants, these have no effect and always give the same small answer.
_OF_CONSTANTS = named(
    """hanning hamming blackman bartlett kaiser sinc i0 broadcast_shapes min_scalar_type binary_repr
    base_repr"""
) | {np.fft.fftfreq, np.fft.rfftfreq, np.polynomial.legendre.leggauss}
_CONSTANTS = int, float, complex, str, range, NoneType, type, np.generic, np.dtype, DType
_LAYOUTS: dict[Any, str] = {np.shape: "shape", np.ndim: "ndim", np.size: "size"}


def _of_same_type(leaf: Any) -> Any:
    if isinstance(leaf, Array | Tensor):
        return np.zeros((1,) * leaf.ndim, leaf.dtype)
    if isinstance(leaf, Traced):
        return leaf.kind(0)
    return leaf.__class__(0) if type(leaf) is Symbolic else leaf


def _evaluated(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Scalars stay as they are. An array is made afresh in each call."""

    def convert(leaf: Any) -> Any:
        return as_array(asarray(leaf, copy=True)) if type(leaf) is np.ndarray else leaf

    with np.errstate(all="ignore"):
        return tree.map_leaves(convert, function(*args, **kwargs))


def _constructed(kind: type, item: Any, /) -> Any:
    """A scalar type converts an array, and checks that a number fits."""
    dtype = as_dtype(kind)
    if isinstance(item, Array) and item.ndim and item.tensor.dtype is dtype:
        return item
    if isinstance(item, Scalar):
        return as_scalar(assigned(item, dtype))
    return as_result(tensor_of(item, dtype))


def _is_shape(item: Any = None, *others: Any) -> bool:
    return not others and type(item) in (tuple, list) and all(isinstance(n, int) for n in item)


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Trace a call, or raise. The result has stand-ins where NumPy's would have traced data.

    The arguments are stand-ins, tensors and constants, perhaps nested, but never NumPy's arrays.
    """
    leaves = leaves_of((tuple(args), kwargs))
    is_constant = all(issubclass(type(leaf), _CONSTANTS) for leaf in leaves)
    ufunc, method, owner = function, "__call__", getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        ufunc, method = owner, function.__name__
    if isinstance(ufunc, np.ufunc):
        if is_constant and vars(np).get(ufunc.__name__) is ufunc:
            return _evaluated(function, args, kwargs)
        return call_ufunc(ufunc, method, args, kwargs)
    if isinstance(function, type) and issubclass(function, np.number | np.bool_):
        if is_constant:
            return _evaluated(function, args, kwargs)
        return _constructed(function, *args, **kwargs)
    if function in _OF_TYPES:
        args, kwargs = tree.map_leaves(_of_same_type, (tuple(args), kwargs))
        return function(*args, **kwargs)
    if function in _LAYOUTS and len(args) == 1 and not kwargs:
        return getattr(as_array(tensor_of(args[0])), _LAYOUTS[function])
    if function in _OF_CONSTANTS and (is_constant or function not in FUNCTIONS):
        if any(isinstance(leaf, Traced | Tensor) or is_late(leaf) for leaf in leaves):
            raise UnsupportedError(f"numpy.{function.__name__} is translated only for constants")
        return _evaluated(function, *tree.map_leaves(pinned, (tuple(args), kwargs)))
    if function is np.prod and not is_constant and not kwargs and _is_shape(*args):
        return as_scalar(tensor_of(math.prod(args[0])))  # it can be a size again, unmeasured
    result = call_function(function, args, kwargs)
    if is_constant and isinstance(result, Traced) and not isinstance(result, Array):
        return _evaluated(function, args, kwargs)
    return result
