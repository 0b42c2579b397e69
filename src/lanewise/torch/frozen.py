"""What programs derive from frozen tensors. It lasts while those live and stay unchanged.

PyTorch gives the instances of a model one compilation, and an instance a new one for a new shape.
So derived values belong to neither, but to the tensors that they come from.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import Protocol

import torch

from lanewise.runtime.buffers import Array
from lanewise.runtime.frozen import DerivedValues
from lanewise.runtime.program import Program
from lanewise.runtime.runner import memory_at
from lanewise.torch import private

_Identity = tuple[int, int]  # a storage, and an address in it

_values = DerivedValues()
_versions: dict[_Identity, int] = {}
_holders: weakref.WeakSet[Holder] = weakref.WeakSet()


class Holder(Protocol):
    def release(self) -> None:
        """Drop all derived arrays, and all that is remembered of frozen tensors."""


def derive(
    program: Program, tensors: Sequence[torch.Tensor], slots: Iterable[int], holder: Holder
) -> list[Array]:
    """A program's derived arrays. `holder` is told when a tensor in `slots` changes or goes."""
    identities = {slot: _watch(tensors[slot]) for slot in slots}
    _holders.add(holder)
    return _values.of(program, [memory_at(x.data_ptr()) for x in tensors], identities.get)


def _watch(tensor: torch.Tensor) -> _Identity:
    ((storage, address, version),) = private.states_of([tensor])
    identity = storage, address
    if identity not in _versions:
        weakref.finalize(tensor.untyped_storage(), _forget, identity).atexit = False
    elif _versions[identity] != version:
        _forget(identity)
    _versions[identity] = version
    return identity


def _forget(identity: _Identity) -> None:
    _versions.pop(identity, None)
    _values.forget(identity)
    for holder in list(_holders):
        holder.release()
