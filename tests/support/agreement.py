"""Compares a jitted function with the plain one. It needs no PyTorch."""

import copy
import dataclasses
import itertools
import types
import warnings
from unittest import mock

import numpy as np

import lanewise as lw
from lanewise.python.jit import _Caller


def described(item, met, digits):
    """Plain data that is equal for equal objects. `met` collects those that have an identity."""
    if isinstance(item, np.ndarray | lw.Tensor | list | dict):
        if (place := next((k for k, x in enumerate(met) if x is item), None)) is not None:
            return "object", place
        met.append(item)
    if isinstance(item, np.ndarray | np.generic | lw.Tensor | float):
        array = np.asarray(item)
        if array.dtype.kind in "fc":
            text = [format(x + 0.0, f".{digits}g") for x in array.ravel().tolist()]
        else:
            text = array.ravel().tolist()
        is_writeable = not isinstance(item, np.ndarray) or item.flags.writeable
        return type(item), str(array.dtype), array.shape, is_writeable, text
    if isinstance(item, dict):
        return type(item), [(key, described(x, met, digits)) for key, x in item.items()]
    if isinstance(item, list | tuple):
        return type(item), [described(x, met, digits) for x in item]
    if isinstance(item, BaseException):
        return type(item), str(item)
    if dataclasses.is_dataclass(item) or isinstance(item, types.SimpleNamespace):
        return type(item).__name__, described(vars(item), met, digits)
    return type(item), item


def persisting():
    """Have `jit` try every call, though compiling has not paid in an earlier one."""
    return mock.patch.object(_Caller, "_stay_plain")


def outcome(function, arguments, state=(), digits=17):
    """What a call returns or raises, what it leaves, and which of those arrays share memory."""
    with warnings.catch_warnings(), persisting():
        warnings.simplefilter("ignore")
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
    met = []
    description = [described(x, met, digits) for x in (*arguments, *state, result)]
    arrays = [np.asarray(x) for x in met if not isinstance(x, list | dict)]
    return *description, [np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2)]


def assert_agrees(function, *calls, strict=False):
    """Each call is a tuple of arguments, which is copied, or a function that makes one."""
    jitted = lw.jit(function, strict=strict)
    for call in calls:
        got, want = (
            outcome(f, call() if callable(call) else copy.deepcopy(call), digits=11)
            for f in (jitted, function)
        )
        assert got == want, f"\njit:   {got}\nplain: {want}"
