"""Operators that are not public, as functions for the public ones to use."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ops import TABLE
from lanewise.tensor.api.derive import derive
from lanewise.tensor.tensor import Tensor


def internal(key: str, name: str = "", *, in_place: bool = False) -> Callable[..., Tensor]:
    """`name` is that of the public function, which errors give."""
    return derive(Tensor, TABLE[key], name=name, in_place=in_place)
