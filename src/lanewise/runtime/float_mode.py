"""Gives Python code the default floating-point mode, while it computes a kernel's constants."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lanewise.ir import lang
from lanewise.ir.kernel import Function, Machine
from lanewise.runtime import kernel_cache


def _is_default() -> bool:
    """Whether subnormals survive, and sums round to the nearest."""
    smallest, step = math.ulp(0.0), 2.0**-52
    return smallest + smallest > 0 and 1 + step / 4 == 1 and 1 + step * 0.75 > 1


def _swap(machine: Machine) -> Function:
    with lang.function("swap_float_mode", machine) as function:
        lang.return_(lang.swap_float_mode(lang.argument()))
    return function


@functools.cache
def _swapper() -> Callable[[int], int]:
    return ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(kernel_cache.routine_address(_swap))


@contextmanager
def default_float_mode() -> Iterator[None]:
    mode = 0 if _is_default() else _swapper()(0)
    try:
        yield
    finally:
        if mode:
            _swapper()(mode)
