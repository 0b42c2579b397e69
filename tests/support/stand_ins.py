"""Runs a NumPy function on stand-ins, and compares what it does with NumPy's own doing."""

import itertools
import os
import types

import numpy as np
import pytest

import lanewise as lw
from lanewise.errors import LanewiseError, UnsupportedError
from lanewise.ir.graph import Composite
from lanewise.ir.sizes import hint
from lanewise.numpy import calls
from lanewise.numpy.operands import NumpyValue, as_scalar, leaves_of
from lanewise.numpy.traced import Traced, stand_in
from lanewise.python import numbers  # noqa: F401 (it has the stand-ins of Python's own)
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import tree
from lanewise.tracing.compiled import Compiled
from lanewise.tracing.symbolic import unwrap
from tests.support import ALL, BFLOAT16

EVERY_CASE = bool(os.environ.get("EVERY_CASE"))
MISTAKES = ArithmeticError, AttributeError, IndexError, TypeError, ValueError
DTYPES = [dtype for dtype in ALL if dtype != BFLOAT16]


class Routed:
    """NumPy, or a part of it, whose calls go to `calls.call`."""

    def __init__(self, original):
        self._original = original

    def __getattr__(self, name):
        if name == "dtype" and isinstance(self._original, type):  # so that NumPy takes it as one
            return np.dtype(self._original)
        found = getattr(self._original, name)
        is_routed = isinstance(found, types.ModuleType) or callable(found)
        return Routed(found) if is_routed else found

    def __call__(self, *args, **kwargs):
        args, kwargs = tree.map_leaves(
            lambda x: x._original if type(x) is Routed else x, (args, kwargs)
        )
        return calls.call(self._original, args, kwargs)


def routed(function):
    scope = function.__globals__ | {"np": Routed(np)}
    parts = function.__code__, scope, None, function.__defaults__, function.__closure__
    copy = types.FunctionType(*parts)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _veiled(seen, given):
    if isinstance(given, np.generic):
        return as_scalar(seen)
    return stand_in(seen, np.ndarray) if isinstance(given, np.ndarray) else seen


def _compiled(function, arguments):
    def record(*seen):
        return function(*map(_veiled, seen, arguments))

    arrays = [np.array(x) if isinstance(x, np.generic) else x for x in arguments]
    return Compiled(record, "function", Tensor, is_operator=False).call(arrays, {})


def on_stand_ins(function, *arguments):
    """Call a function of arrays and numbers, compiled, and give arrays and scalars back."""
    kinds = []

    def unveil(leaf):
        kinds.append(leaf.kind if isinstance(leaf, Traced) else None)
        return leaf.tensor if isinstance(leaf, Traced) else leaf

    def real(leaf):
        if (kind := kinds.pop(0)) is None:
            return leaf
        return leaf.numpy() if kind is np.ndarray else kind(leaf.numpy()[()])

    results = _compiled(lambda *xs: tree.map_leaves(unveil, routed(function)(*xs)), arguments)
    return tree.map_leaves(real, results)


class _Traced(Exception):
    pass


def while_tracing(function, *arguments):
    """What a function returns on stand-ins. Nothing is compiled."""

    def record(*stand_ins):
        raise _Traced(routed(function)(*stand_ins))

    try:
        _compiled(record, arguments)
    except _Traced as end:
        return end.args[0]


def primitives_needed(function, *arguments):
    """The classes of the primitives that a function's results and writes come from."""

    def record(*stand_ins):
        leaves = leaves_of((routed(function)(*stand_ins), stand_ins))
        pending = [x.tensor._alias.read() for x in leaves if isinstance(x, Traced)]
        seen = set()
        while pending:
            if (value := pending.pop()) not in seen:
                seen.add(value)
                node = value.node
                is_composite = isinstance(node.op, Composite)
                pending += node.op.results if is_composite else node.inputs
        return {type(value.node.op) for value in seen}

    return while_tracing(record, *arguments)


def type_of(item):
    """Of a stand-in or of the real thing, the type, the dtype and the shape."""
    if isinstance(item, tuple | list):
        return [type_of(part) for part in item]
    if isinstance(item, NumpyValue):
        return item.kind, item.dtype, tuple(hint(unwrap(size)) for size in item.shape)
    if isinstance(item, np.ndarray | np.generic):
        return (
            type(item) if isinstance(item, np.ndarray) else item.dtype.type,
            item.dtype,
            item.shape,
        )
    return item.kind if isinstance(item, Traced) else item.__class__


def attempt(function, *arguments):
    """The types that a call gives, or None if it raises."""
    try:
        return type_of(function(*arguments))
    except (*MISTAKES, UnsupportedError):
        return None


def assert_close(got, want, ulps=8):
    assert type_of(got) == type_of(want)
    if np.asarray(want).dtype.kind != "f":
        return np.testing.assert_array_equal(got, want)
    info = np.finfo(np.asarray(want).dtype)
    np.testing.assert_allclose(got, want, ulps * info.eps, ulps * info.smallest_subnormal)


def _copies(arguments):
    return [x.copy("K") if isinstance(x, np.ndarray) else x for x in arguments]


def on_jit(function, *arguments):
    return lw.jit(function, strict=True)(*arguments)


def check(function, *arguments, ulps=8, run=on_stand_ins):
    """The results, the arguments afterwards, and which of them all share memory."""
    ours, theirs = _copies(arguments), _copies(arguments)
    got = leaves_of((run(function, *ours), ours))
    want = leaves_of((function(*theirs), theirs))
    assert len(got) == len(want)
    for place, pair in enumerate(zip(got, want)):
        try:
            assert_close(*pair, ulps) if pair[1] is not None else None
        except AssertionError as error:
            raise AssertionError(f"result {place}: {error}") from None
    arrays = [k for k, x in enumerate(want) if isinstance(x, np.ndarray)]
    for i, j in itertools.combinations(arrays, 2):
        assert np.shares_memory(got[i], got[j]) == np.shares_memory(want[i], want[j]), (i, j)


def check_fails(function, *arguments):
    """NumPy raises, and so must the stand-ins, while they are traced or when they run."""
    with pytest.raises(MISTAKES):
        function(*_copies(arguments))
    with pytest.raises((LanewiseError, ArithmeticError, TypeError, ValueError)):
        on_stand_ins(function, *_copies(arguments))
