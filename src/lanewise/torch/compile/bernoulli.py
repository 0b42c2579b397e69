"""Fills a mask as `bernoulli_` would, from the same generator.

Some builds of PyTorch draw one element at a time, which takes an eighth of a training step. Others
seed another library's generator. So the kernel is used only if it agrees with this build.
"""

from __future__ import annotations

import ctypes
import functools
import math
import sys
from collections.abc import Callable

import torch

from lanewise.kernels import twister
from lanewise.runtime import kernel_cache
from lanewise.torch import private

_FEW = 2048  # elements, which PyTorch draws in the time that its state takes to copy
_WAITS = {("threading", "wait"), ("threading", "_wait_for_tstate_lock"), ("selectors", "select")}


def fill(mask: torch.Tensor, chance: float, generator: torch.Generator) -> torch.Tensor:
    """The mask is dense, in any order."""
    suits = mask.dtype is torch.bool and mask.numel() > _FEW and 0 <= chance <= 1
    if suits and _others_wait() and _agrees():
        after = _draw(mask, chance, before := generator.get_state())
        if _others_wait() and _contents(generator.get_state()) == _contents(before):  # none woke
            generator.set_state(after)
            return mask
    return mask.bernoulli_(chance, generator=generator) if mask.numel() else mask


def _others_wait() -> bool:
    """Only PyTorch can lock a generator, so no other thread may be drawing."""
    places = [
        (x.f_globals.get("__name__"), x.f_code.co_name) for x in sys._current_frames().values()
    ]
    return sum(place not in _WAITS for place in places) == 1


def _draw(mask: torch.Tensor, chance: float, state: torch.Tensor) -> torch.Tensor:
    """Returns the generator's next state."""
    state, limit = state.clone(), math.ceil(math.ldexp(chance, twister.BITS))
    fields = private.TwisterState.from_address(state.data_ptr())
    words, used = ctypes.addressof(fields.words), twister.WORDS + 1 - fields.left
    fields.next = _kernel()(words, used, mask.data_ptr(), mask.numel(), limit)
    fields.left = twister.WORDS + 1 - fields.next
    return state


def _contents(state: torch.Tensor) -> bytes:
    """An operator would release the GIL."""
    return ctypes.string_at(state.data_ptr(), ctypes.sizeof(private.TwisterState))


@functools.cache
def _kernel() -> Callable[..., int]:
    signature = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)
    return signature(kernel_cache.routine_address(twister.bernoulli, optimise=True))


@functools.cache
def _agrees() -> bool:
    generator = torch.Generator().manual_seed(1)
    if (state := generator.get_state()).numel() < ctypes.sizeof(private.TwisterState):
        return False
    found, wanted = (private.allocate((2 * _FEW,), (1,), torch.bool) for _ in range(2))
    wanted.bernoulli_(0.3, generator=generator)
    after = _draw(found, 0.3, state)
    return bool(found.equal(wanted)) and _contents(after) == _contents(generator.get_state())
