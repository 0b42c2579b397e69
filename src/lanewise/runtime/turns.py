"""Makes threads take turns at an array that programs update, such as a generator's counter."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from lanewise.runtime.buffers import Array, address_of

_COUNT = 61  # a prime, so that aligned addresses spread over all the locks
_locks = [threading.RLock() for _ in range(_COUNT)]


def _forget_holders() -> None:
    _locks[:] = [threading.RLock() for _ in range(_COUNT)]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_holders)


def run_in_turn(
    run: Callable[[list[Array]], Any], arrays: list[Array], slots: Iterable[int]
) -> Any:
    """Call `run(arrays)` once no other thread is running on those at `slots`."""

    def holding(first: int, *rest: int) -> Any:
        with _locks[first]:
            return holding(*rest) if rest else run(arrays)

    # In order, so that there is no deadlock.
    return holding(*sorted(address_of(arrays[slot]) % _COUNT for slot in slots))
