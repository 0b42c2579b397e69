"""Runs a NumPy function on stand-ins, and compares what it does with NumPy's own doing."""

import types

import numpy as np

from lanewise.numpy import calls
from lanewise.numpy.operands import as_scalar
from lanewise.numpy.traced import Traced, stand_in
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import tree
from lanewise.tracing.compiled import Compiled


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
    return types.FunctionType(*parts)


def on_stand_ins(function, *arguments):
    """Call a function of arrays and numbers, compiled, and give arrays and scalars back."""
    kinds = []

    def record(*tensors):
        given = [
            as_scalar(x)
            if isinstance(own, np.generic)
            else stand_in(x, np.ndarray)
            if isinstance(own, np.ndarray)
            else x
            for x, own in zip(tensors, arguments)
        ]
        return tree.map_leaves(unveil, routed(function)(*given))

    def unveil(leaf):
        kinds.append(leaf.kind if isinstance(leaf, Traced) else None)
        return leaf.tensor if isinstance(leaf, Traced) else leaf

    def real(leaf):
        kind = kinds.pop(0)
        return (
            leaf if kind is None else leaf.numpy() if kind is np.ndarray else kind(leaf.numpy()[()])
        )

    arrays = [np.array(x) if isinstance(x, np.generic) else x for x in arguments]
    return tree.map_leaves(real, Compiled(record, "f", Tensor, is_operator=False).call(arrays, {}))
