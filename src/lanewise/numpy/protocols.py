"""What NumPy's own functions and ufuncs do when they are given a tensor.

Those with a translation give tensors, and trace. Any other runs in NumPy on the tensors' memory
and gives what NumPy gives, just as if `Tensor` had only `__array__`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from lanewise.errors import DTypeError, TracingError, UnsupportedError
from lanewise.numpy.functions import FUNCTIONS, takes_tensors
from lanewise.numpy.promotion import is_weak
from lanewise.numpy.ufuncs import UFUNCS
from lanewise.tensor import names
from lanewise.tensor.interop import meaning
from lanewise.tensor.interop.convert import names_of
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import tree
from lanewise.tracing.tensor_base import active_trace

_OWN = {Tensor, np.ndarray}
ARITHMETIC = {np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power}
_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


def _in_numpy(function: Callable[..., Any], name: str, args: Any, kwargs: Any, why: object) -> Any:
    def unwrap(item: Any) -> Any:
        if not isinstance(item, Tensor):
            return item
        if item._alias is not None and item._alias.trace is active_trace.get():
            raise TracingError(f"numpy.{name} cannot be traced: {why}")
        return item.numpy()

    arrays, options = tree.map_leaves(unwrap, (args, kwargs))
    result = function(*arrays, **options)
    return kwargs["out"] if isinstance(kwargs.get("out"), Tensor) else result


def call_function(
    function: Callable[..., Any], types: Collection[type], args: Any, kwargs: dict[str, Any]
) -> Any:
    """`Tensor.__array_function__`."""
    if not all(issubclass(kind, Tensor | np.ndarray) for kind in types):
        return NotImplemented
    why: object = "it has no translation to Lanewise's operators"
    if takes_tensors(function, args, kwargs) and _OWN.issuperset(types):
        try:
            return FUNCTIONS[function](*args, **kwargs)
        except (UnsupportedError, DTypeError) as error:
            why = error
    return _in_numpy(inspect.unwrap(function), function.__name__, args, kwargs, why)


def _is_foreign(operand: Any) -> bool:
    """Whether an operand has its own idea of a ufunc, as masked arrays and xarray's do."""
    is_own = type(operand) in _OWN or is_weak(operand)
    return not is_own and hasattr(operand, "__array_ufunc__")


def _with_weak_scalar(ufunc: np.ufunc, inputs: Any) -> Any:
    """`np.sqrt(2) * x` arrives as a ufunc. Like `x * np.sqrt(2)`, it must not widen floats."""
    if ufunc in ARITHMETIC and isinstance(inputs[0], np.generic):
        number, other = inputs[0].item(), inputs[1]
        if is_weak(number) and isinstance(other, Tensor) and other.dtype.is_floating_point:
            return number, other
    return inputs


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    """`Tensor.__array_ufunc__`."""
    outputs = options.pop("out", ())
    if outputs:
        options["out"] = outputs[0] if len(outputs) == 1 else outputs
    why: object = "it has no translation to Lanewise's operators"
    if not any(map(_is_foreign, inputs + outputs)):
        try:
            if method == "__call__" and ufunc in UFUNCS:
                return UFUNCS[ufunc].on_tensors(_with_weak_scalar(ufunc, inputs), **options)
            if method == "reduce" and takes_tensors(_REDUCTIONS.get(ufunc), inputs, options):
                return FUNCTIONS[_REDUCTIONS[ufunc]](*inputs, **{"axis": 0, **options})
        except (UnsupportedError, DTypeError) as error:
            why = error
    if method == "__call__" and ufunc.signature is None:  # NumPy will pair dims by position
        named = [x for x in inputs if isinstance(x, Tensor) or meaning.has_dims(x)]
        names.unify([x.names if isinstance(x, Tensor) else names_of(x, x.ndim) for x in named])
    return _in_numpy(getattr(ufunc, method), ufunc.__name__, inputs, options, why)
