"""What programs derive from frozen tensors. It lasts while those live and stay unchanged.

PyTorch gives the instances of a model one compilation, and an instance a new one for a new shape.
So derived values belong to neither, but to the tensors that they come from.

A tensor's version counts most writes, but not those of fused optimisers, of batch norm to its
statistics, or through `.data` and NumPy. So optimisers are listened to, and each call also looks at
the memory itself.
"""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from lanewise.runtime.buffers import Array, memory_at
from lanewise.runtime.frozen import DerivedValues, Deriver
from lanewise.torch import private

_WHOLE = 64 << 10  # bytes up to which a tensor is compared whole, as is any that has one dim
_SAMPLES = 64  # of 8 bytes, from a larger one; each is a cache miss in every call

_Identity = tuple[int, int]  # a storage, and an address in it


class _Snapshot:
    """What a tensor held when values were derived from it. It does not keep the tensor alive."""

    def __init__(self, tensor: torch.Tensor, version: int) -> None:
        self.version, self.span = version, _span(tensor)
        memory = (ctypes.c_uint8 * self.span).from_address(tensor.data_ptr())
        self.is_intact: Callable[[], bool]
        if self.span > _WHOLE and tensor.ndim > 1:
            step = (self.span - 8) // (_SAMPLES - 1)
            samples = np.ndarray((_SAMPLES,), np.uint64, memoryview(memory), 0, (step,))
            seen = samples.tobytes()
            self.is_intact = lambda: samples.tobytes() == seen
        else:  # this compares without a copy
            self.is_intact = functools.partial(bytes(memory).startswith, memory)


_values = DerivedValues()
_snapshots: dict[_Identity, _Snapshot] = {}
_finalised: set[_Identity] = set()  # so that each change does not add a finaliser
_holders: weakref.WeakSet[Holder] = weakref.WeakSet()


class Holder(Protocol):
    def release(self) -> None:
        """Drop all derived arrays, and all that is remembered of frozen tensors."""


def states_of(tensors: Sequence[torch.Tensor]) -> tuple[tuple[int, int, int], ...]:
    """A key for the values derived from these tensors. Holders first hear of uncounted writes."""
    states = private.states_of(tensors)
    for storage, address, _ in states:
        snapshot = _snapshots.get((storage, address))
        if snapshot is not None and not snapshot.is_intact():
            _forget((storage, address))
    return states


def derive(
    compiled: Deriver, tensors: Sequence[torch.Tensor], slots: Iterable[int], holder: Holder
) -> list[Array]:
    """A graph's derived arrays. `holder` is told when a tensor in `slots` changes or goes."""
    _listen_to_optimisers()
    sources = {slot for derivation in compiled.derivations for slot in derivation.sources}
    identities = {slot: _watch(tensors[slot]) for slot in slots if slot in sources}
    _holders.add(holder)
    return _values.of(compiled, [memory_at(x.data_ptr()) for x in tensors], identities.get)


def _watch(tensor: torch.Tensor) -> _Identity:
    ((storage, address, version),) = private.states_of([tensor])
    identity = storage, address
    snapshot = _snapshots.get(identity)
    if snapshot is not None and snapshot.version == version and snapshot.span >= _span(tensor):
        return identity
    if snapshot is not None:
        _forget(identity)
    if identity not in _finalised:
        _finalised.add(identity)
        weakref.finalize(tensor.untyped_storage(), _gone, identity).atexit = False
    _snapshots[identity] = _Snapshot(tensor, version)
    return identity


def _span(tensor: torch.Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return (last + 1) * tensor.element_size() if tensor.numel() else 0


@functools.cache
def _listen_to_optimisers() -> None:
    register_optimizer_step_post_hook(_after_step)


def _after_step(optimiser: torch.optim.Optimizer, *call: Any) -> None:
    """A step may change so few elements that no sample shows it. A compiled one is counted."""
    if not torch.compiler.is_compiling() and _snapshots:
        parameters = (x for group in optimiser.param_groups for x in group["params"])
        for storage, address, _ in private.states_of([*filter(private.is_plain, parameters)]):
            if (storage, address) in _snapshots:
                _forget((storage, address))


def _gone(identity: _Identity) -> None:
    _finalised.discard(identity)
    _forget(identity)


def _forget(identity: _Identity) -> None:
    _snapshots.pop(identity, None)
    _values.forget(identity)
    for holder in list(_holders):
        holder.release()
