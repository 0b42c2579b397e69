"""Fills a mask as `bernoulli_` would, from the same generator.

Some builds of PyTorch draw one element at a time, which takes an eighth of a training step. Others
seed another library's generator. So the kernel is used only if it agrees with this build.
"""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable

import torch

from lanewise.kernels import twister
from lanewise.runtime import kernel_cache
from lanewise.torch import private

_FEW = 2048  # elements, which PyTorch draws in the time that its state takes to copy


def fill(mask: torch.Tensor, chance: float, generator: torch.Generator) -> torch.Tensor:
    """The mask is dense, in any order."""
    if mask.dtype is torch.bool and mask.numel() > _FEW and 0 <= chance <= 1 and _agrees():
        return _draw(mask, chance, generator)
    return mask.bernoulli_(chance, generator=generator) if mask.numel() else mask


def _draw(mask: torch.Tensor, chance: float, generator: torch.Generator) -> torch.Tensor:
    state, limit = generator.get_state(), math.ceil(math.ldexp(chance, twister.BITS))
    fields = private.TwisterState.from_address(state.data_ptr())
    words, used = ctypes.addressof(fields.words), twister.WORDS + 1 - fields.left
    fields.next = _kernel()(words, used, mask.data_ptr(), mask.numel(), limit)
    fields.left = twister.WORDS + 1 - fields.next
    generator.set_state(state)
    return mask


@functools.cache
def _kernel() -> Callable[..., int]:
    signature = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)
    return signature(kernel_cache.routine_address(twister.bernoulli, optimise=True))


@functools.cache
def _agrees() -> bool:
    ours, theirs = (torch.Generator().manual_seed(1) for _ in range(2))
    if ours.get_state().numel() < ctypes.sizeof(private.TwisterState):
        return False
    found, wanted = (private.allocate((2 * _FEW,), (1,), torch.bool) for _ in range(2))
    wanted.bernoulli_(0.3, generator=theirs)
    _draw(found, 0.3, ours)
    return bool(found.equal(wanted) and ours.get_state().equal(theirs.get_state()))
