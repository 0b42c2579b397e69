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


def hold_foreign(*items: Any) -> bool:
    """Whether any is, or holds, an array that is to be a `Tensor`."""
    seen, pending = set(), [*items]
    while pending:
        if type(item := pending.pop()) in USUAL or id(item) in seen:
            continue
        if _becomes_tensor(type(item)):
            return True
        seen.add(id(item))
        pending += _parts(item)
    return False


class Adoption:
    """Makes `Tensor`s of such arrays, in copies of the containers that hold them."""

    def __init__(self) -> None:
        self._adopted: dict[int, Any] = {}  # by the identity of the original
        self._originals: dict[int, Any] = {}  # and the other way round
        self._copies: list[Any] = []

    def of(self, item: Any) -> Any:
        if type(item) in USUAL or id(item) in self._adopted:
            return self._adopted.get(id(item), item)
        self._adopted[id(item)] = item  # which is what it finds, if it holds itself
        if _becomes_tensor(type(item)):
            adopted = asarray(item)
        elif hold_foreign(item) and (parts := tree.split(item)) is not None:
            children = [*map(self.of, parts[1])]
            adopted = tree.unflatten(
                (type(item), parts[0], (None,) * len(children)), iter(children)
            )
            self._copies.append(adopted)
        else:
            return item
        self._adopted[id(item)], self._originals[id(adopted)] = adopted, item
        return adopted

    def give_back(self) -> None:
        """Do to the caller's containers what a call has done to their copies."""
        for copy in self._copies:
            original = self._originals[id(copy)]
            if isinstance(copy, tuple | slice) or (parts := tree.split(copy)) is None:
                continue
            keys, items = parts[0] or (), [self._originals.get(id(x), x) for x in parts[1]]
            if isinstance(copy, list):
                original[:] = items
            elif isinstance(copy, dict):
                if tuple(original) != keys:
                    original.clear()
                original.update(zip(keys, items))
            else:
                for name, item in zip(keys, items):
                    object.__setattr__(original, name, item)


def scale_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Equal for calls that are likely to have about as much work."""
    return tuple([
        item.size.bit_length() if type(item) is np.ndarray
        else item.bit_length() if type(item) is int
        else item.numel().bit_length() if type(item) is Tensor
        else type(item)
        for item in (*args, *kwargs.values())
    ])  # fmt: skip
