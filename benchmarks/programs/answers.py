"""Whether a compiled program gives NumPy's answer."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_TOLERANCE = 1e-4  # of an array's largest element, since rounding builds up over many steps


def _leaves(item: Any) -> Iterator[Any]:
    if isinstance(item, tuple | list):
        for part in item:
            yield from _leaves(part)
    elif item is not None and not isinstance(item, np.random.Generator):
        yield item


def answer(function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Any]:
    """What a call returns, and what it leaves in a copy of its arguments."""
    own = copy.deepcopy(arguments)
    return list(_leaves([function(*own), own]))


def assert_same_answer(got: list[Any], want: list[Any]) -> None:
    for mine, theirs in zip(map(np.asarray, got), map(np.asarray, want), strict=True):
        bound = _TOLERANCE * np.nanmax(abs(theirs), initial=0) if theirs.dtype.kind == "f" else 0
        np.testing.assert_allclose(mine, theirs, rtol=0, atol=bound, strict=True)
