"""What stands for an array or a number while `jit` reads a function."""

from __future__ import annotations

from typing import ClassVar

from lanewise.tensor.tensor import Tensor


class Traced:
    """`tensor` is traced and has no names. `kind` is the type that the real object would have.

    That is `np.ndarray`, a NumPy scalar type, or for a Python number that depends on data `bool`,
    `int` or `float`, whose tensor is a 0-d bool, int64 or float64. Only an array is ever written.
    """

    __slots__ = ("kind", "tensor")
    subclasses: ClassVar[dict[type, type[Traced]]] = {}  # by the base class of the kinds of each

    def __init__(self, tensor: Tensor, kind: type) -> None:
        self.tensor, self.kind = tensor, kind

    def __init_subclass__(cls, stands_for: tuple[type, ...] = ()) -> None:
        Traced.subclasses.update(dict.fromkeys(stands_for, cls))


def stand_in(tensor: Tensor, kind: type) -> Traced:
    """Of the class that has this kind's meaning."""
    found = next(Traced.subclasses[base] for base in kind.__mro__ if base in Traced.subclasses)
    return found(tensor, kind)
