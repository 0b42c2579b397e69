"""What programs derive from frozen tensors. It lasts while those live and stay unchanged.

PyTorch gives the instances of a model one compilation, and an instance a new one for a new shape.
So derived values belong to neither, but to the tensors that they come from.

A tensor's version counts most writes, but not those of fused optimisers, of batch norm to its
statistics, or through `.data` and NumPy. So optimisers are listened to, and each call also looks at
the memory itself.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Protocol

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from lanewise.runtime.buffers import Array, memory_at
from lanewise.runtime.frozen import DerivedValues, Deriver
from lanewise.runtime.snapshots import Comparison, Snapshot
from lanewise.torch import private

_WHOLE = 64 << 10  # bytes up to which a tensor is compared whole, as is any that has one dim
_SAMPLES = 64  # of 8 bytes, from a larger one; each is a cache miss in every call

_Identity = tuple[int, int]  # a storage, and an address in it


class _Seen:
    """What a tensor held when values were derived from it. It does not keep the tensor alive."""

    def __init__(self, tensor: torch.Tensor) -> None:
        (self.version,), self.span = private.versions_of([tensor]), _span(tensor)
        pieces = 1, 0, self.span
        if self.span > _WHOLE and tensor.ndim > 1:
            pieces = _SAMPLES, (self.span - 8) // (_SAMPLES - 1), 8
        self.snapshot = Snapshot(tensor.data_ptr(), *pieces)

    def covers(self, tensor: torch.Tensor) -> bool:
        is_current = private.versions_of([tensor]) == (self.version,) and self.span >= _span(tensor)
        return is_current and not Comparison([self.snapshot]).differs()


_values = DerivedValues()
_seen: dict[_Identity, _Seen] = {}
_finalised: set[_Identity] = set()  # so that each change does not add a finaliser
_holders: weakref.WeakSet[Holder] = weakref.WeakSet()


class Holder(Protocol):
    def release(self) -> None:
        """Drop all derived arrays, and all that is remembered of frozen tensors."""


def key_of(tensors: Sequence[torch.Tensor]) -> Hashable:
    """For the values derived from these tensors. Holders are told when a storage goes."""
    return (*map(id, tensors), *map(torch.Tensor.data_ptr, tensors)), private.versions_of(tensors)


def derive(
    compiled: Deriver, tensors: Sequence[torch.Tensor], slots: Iterable[int], holder: Holder
) -> tuple[list[Array], Comparison]:
    """A graph's derived arrays, and what shows an uncounted write to their sources.

    `holder` is told when a tensor in `slots` goes, or is found to have changed.
    """
    _listen_to_optimisers()
    sources = {slot for derivation in compiled.derivations for slot in derivation.sources}
    watched = {slot: _watch(tensors[slot]) for slot in sorted(sources.intersection(slots))}
    _holders.add(holder)
    memory = [memory_at(x.data_ptr()) for x in tensors]
    arrays = _values.of(compiled, memory, lambda slot: private.identity_of(tensors[slot]))
    return arrays, Comparison([*watched.values()])


def _watch(tensor: torch.Tensor) -> Snapshot:
    identity = private.identity_of(tensor)
    seen = _seen.get(identity)
    if seen is not None and seen.covers(tensor):
        return seen.snapshot
    if seen is not None:
        _forget(identity)
    if identity not in _finalised:
        _finalised.add(identity)
        weakref.finalize(tensor.untyped_storage(), _gone, identity).atexit = False
    seen = _seen[identity] = _Seen(tensor)
    return seen.snapshot


def _span(tensor: torch.Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return (last + 1) * tensor.element_size() if tensor.numel() else 0


@functools.cache
def _listen_to_optimisers() -> None:
    register_optimizer_step_post_hook(_after_step)


def _after_step(optimiser: torch.optim.Optimizer, *call: Any) -> None:
    """A step may change so few elements that no sample shows it. A compiled one is counted."""
    if not torch.compiler.is_compiling() and _seen:
        parameters = (x for group in optimiser.param_groups for x in group["params"])
        for identity in map(private.identity_of, filter(private.is_plain, parameters)):
            if identity in _seen:
                _forget(identity)


def _gone(identity: _Identity) -> None:
    _finalised.discard(identity)
    _forget(identity)


def _forget(identity: _Identity) -> None:
    _seen.pop(identity, None)
    _values.forget(identity)
    for holder in list(_holders):
        holder.release()
