"""The table of translated functions.

A translation has the parameters of its original, and their annotations tell which take arrays. It
may refuse any call, while it is traced or by a check when it runs, and NumPy then takes that call.
So it need not raise NumPy's errors, but it must not succeed where NumPy raises.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from lanewise.numpy.functions.arguments import refuse_if
from lanewise.numpy.translation import Translation, deliver
from lanewise.tensor.tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
# Given a tensor, these give tensors. The others serve only the arrays of a function under `jit`.
ON_TENSORS: set[Callable[..., Any]] = set()
_ONLY_FOR_ARRAYS = {"where", "initial", "mean", "correction", "order", "shape", "prepend", "append"}


def takes_tensors(function: Any, args: Sequence[Any], keywords: Collection[str]) -> bool:
    """Whether this call gives tensors if it has any among its arguments."""
    if function is np.reshape:
        keywords = set(keywords) - {"shape"}
    is_nonzero = function is np.where and len(args) == 1
    return function in ON_TENSORS and _ONLY_FOR_ARRAYS.isdisjoint(keywords) and not is_nonzero


def _deliver_unconverted(result: Tensor, out: Tensor) -> None:
    is_other = result.dtype is not out.dtype  # NumPy would accumulate in it
    refuse_if(is_other, f"out is {out.dtype}, and the result {result.dtype}")
    deliver(result, out)


def _without_out(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    refuse_if("out" in kwargs, "out is not translated")
    return call(*args, **kwargs)


def translates(
    *originals: Callable[..., Any], out: bool = False, tensors: bool = False
) -> Callable[[Function], Function]:
    """With `out` the originals take that keyword, and with `tensors` they are `ON_TENSORS`."""

    def add(function: Function) -> Function:
        call = Translation(function, originals[0].__name__, _deliver_unconverted).on_tensors
        entry = call if out else functools.partial(_without_out, call)
        FUNCTIONS.update(dict.fromkeys(originals, entry))
        ON_TENSORS.update(originals if tensors else ())
        return function

    return add
