"""`jit`."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

from lanewise.errors import DTypeError
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.compiled import Compiled, Function

Result = TypeVar("Result")


class Jitted(Function):
    """What `jit` returns. It pickles as its function, and is compiled again where it arrives."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        name = getattr(function, "__name__", type(function).__name__)
        self._call = Compiled(function, name, Tensor, is_operator=False).call

        def source() -> Callable[..., Any]:
            return function

        source.__module__ = self.__module__
        source.__qualname__ = f"{getattr(function, '__qualname__', name)}._source"
        self._source = source

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"jit({self._source()!r})"

    def __getstate__(self) -> tuple[Callable[..., Any], bool]:
        """As a decorator, this has taken the name by which pickle would look for the function.

        `_source` can still be found by name, and cloudpickle can send it by value.
        """
        is_decorator = _holder_of(self._source) is not None
        return self._source if is_decorator else self._source(), is_decorator

    def __setstate__(self, state: tuple[Callable[..., Any], bool]) -> None:
        sent, is_source = state
        if is_source and (holder := _holder_of(sent)) is not None:
            vars(self).update(vars(holder))  # and so share its programs
        else:
            Jitted.__init__(self, sent() if is_source else sent)


def _holder_of(source: Callable[..., Any]) -> Any:
    """The `Jitted` that holds `source`, if that is where the name of `source` leads."""
    found: Any = sys.modules.get(source.__module__)
    for name in source.__qualname__.split(".")[:-1]:
        found = getattr(found, name, None)
    return found if getattr(found, "_source", None) is source else None


def jit(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compile a function of tensors, so that its operators fuse into as few kernels as they can.

    Arguments may be tensors, arrays (which the function sees as tensors), numbers and strings,
    nested in tuples, lists, dicts and dataclasses. The function's Python runs once for each
    combination of dtypes, names and layouts; new sizes and numbers reuse the program. So side
    effects, and the values of global variables, are those of that one run. Tensors and arrays that
    the function closes over are read afresh in every call. The result can be pickled if the
    function can.
    """
    if not callable(function):
        raise DTypeError(f"jit: expected a function, not {type(function).__name__}")
    return Jitted(function)
