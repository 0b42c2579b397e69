"""`jit`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from lanewise.errors import DTypeError
from lanewise.tensor.compiled import Compiled
from lanewise.tensor.tensor import Tensor

Result = TypeVar("Result")


def jit(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compile a function of tensors, so that its operators fuse into as few kernels as they can.

    Arguments may be tensors, arrays (which the function sees as tensors), numbers and strings,
    nested in tuples, lists, dicts and dataclasses. The function's Python runs once for each
    combination of dtypes, names and layouts; new sizes and numbers reuse the program. So side
    effects, and the values of global variables, are those of that one run. Tensors and arrays that
    the function closes over are read afresh in every call.
    """
    if not callable(function):
        raise DTypeError(f"jit: expected a function, not {type(function).__name__}")
    name = getattr(function, "__name__", type(function).__name__)
    call = Compiled(function, name, Tensor, is_operator=False).call

    @functools.wraps(function, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        return call(args, kwargs)

    return compiled
