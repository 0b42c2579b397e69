"""The arguments of a call of a jitted function, before anything reads it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from lanewise.tensor.tensor import Tensor, asarray
from lanewise.tracing import tree

USUAL = frozenset([np.ndarray, Tensor, int, float, bool, str, type(None), np.float64, np.int64])


def _becomes_tensor(kind: type) -> bool:
    """PyTorch's tensors do, and other DLPack arrays. NumPy's keep their own meaning."""
    return hasattr(kind, "__dlpack__") and not issubclass(kind, (np.ndarray, np.generic, Tensor))


def _parts(item: Any) -> Iterable[Any]:
    try:
        parts = tree.split(item)
    except AttributeError:  # a dataclass with a field that is not set
        return ()
    return () if parts is None or USUAL.issuperset(map(type, parts[1])) else parts[1]


def _holds_one(item: Any) -> bool:
    seen, pending = set(), [item]
    while pending:
        if _becomes_tensor(type(item := pending.pop())):
            return True
        if id(item) not in seen:
            seen.add(id(item))
            pending += _parts(item)
    return False


def with_tensors(item: Any) -> Any:
    """The same object, unless it holds an array that is to be a `Tensor`."""
    if type(item) in USUAL:
        return item
    if _becomes_tensor(type(item)):
        return asarray(item)
    if not _holds_one(item) or (parts := tree.split(item)) is None:
        return item
    children = [*map(with_tensors, parts[1])]
    return tree.unflatten((type(item), parts[0], (None,) * len(children)), iter(children))


def scale_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Equal for calls that are likely to have about as much work."""
    return tuple([
        item.size.bit_length() if type(item) is np.ndarray
        else item.bit_length() if type(item) is int
        else item.numel().bit_length() if type(item) is Tensor
        else type(item)
        for item in (*args, *kwargs.values())
    ])  # fmt: skip
