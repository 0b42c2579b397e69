"""What programs derive from frozen tensors. It lasts while those live and stay unchanged.

PyTorch gives the instances of a model one compilation, and an instance a new one for a new shape.
So derived values belong to neither, but to the tensors that they come from.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import torch

from lanewise.runtime.buffers import Array
from lanewise.runtime.frozen import DerivedValues
from lanewise.runtime.program import Program
from lanewise.runtime.runner import memory_at
from lanewise.torch import private

_Identity = tuple[int, int]  # a storage, and an address in it

_values = DerivedValues()
_versions: dict[_Identity, int] = {}
_lookups: weakref.WeakSet[Lookup] = weakref.WeakSet()


class Lookup:
    """Finds one program's derived arrays for the tensors of a call."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._slots = sorted({slot for value in program.derived for slot in value.sources})
        self.known: dict[tuple[Any, ...], list[Array]] = {}
        _lookups.add(self)

    def __call__(self, tensors: Sequence[torch.Tensor]) -> list[Array]:
        state = private.states_of([tensors[slot] for slot in self._slots])
        arrays = self.known.get(state)
        if arrays is None:
            identities = {slot: _watch(tensors[slot]) for slot in self._slots}
            memory = [memory_at(x.data_ptr()) for x in tensors]
            arrays = self.known[state] = _values.of(self._program, memory, identities.get)
        return arrays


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
    for lookup in list(_lookups):
        lookup.known.clear()
