"""Keeps what programs derive from frozen inputs, such as packed weights."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from lanewise.runtime.buffers import Array, address_of
from lanewise.runtime.device_array import DeviceArray
from lanewise.runtime.module import Derivation
from lanewise.runtime.watching import watched_by

if TYPE_CHECKING:
    from lanewise.runtime.plan import Plan


class Deriver(Protocol):
    """A compiled graph."""

    @property
    def derivations(self) -> Sequence[Derivation]: ...

    def plan_of(self, derivation: Derivation) -> Plan: ...


class DerivedValues:
    """Programs that derive the same value from the same inputs share one array.

    `release` is told of each input on the host that has just been read, and may not be read again.
    """

    def __init__(self, release: Callable[[Any], None] | None = None) -> None:
        self._release = release
        self._arrays: dict[tuple[Hashable, ...], Array] = {}

    def of(
        self,
        compiled: Deriver,
        inputs: Sequence[Any],
        identify: Callable[[int], Hashable] | None = None,
    ) -> list[Array]:
        """The arrays that a plan of `compiled` takes beside its inputs.

        An input is known by its address, or else by `identify(slot)`. The largest values come
        first, so that an original lies beside its copy while little else is in memory.
        """
        identify = identify or (lambda slot: address_of(inputs[slot]))
        found = {}
        for derivation in sorted(compiled.derivations, key=lambda each: -each.size):
            key = derivation.key, *map(identify, derivation.sources)
            array = self._arrays.get(key)
            if array is None:
                array = self._arrays.setdefault(key, self._derive(compiled, derivation, inputs))
            found[derivation] = array
        return [found[derivation] for derivation in compiled.derivations]

    def forget(self, identity: Hashable) -> None:
        """Drop what was derived from an input that has changed or gone."""
        for key in list(self._arrays):
            if identity in key:
                self._arrays.pop(key, None)

    def _derive(self, compiled: Deriver, derivation: Derivation, inputs: Sequence[Any]) -> Array:
        arrays: list[Array] = [inputs[slot] for slot in derivation.sources]
        with watched_by(None):  # it is no part of what a call costs
            compiled.plan_of(derivation).run(arrays)
        if self._release is not None:
            for source in arrays[:-1]:
                if not isinstance(source, DeviceArray):
                    self._release(source)
        return arrays[-1]
