"""Keeps what programs derive from frozen inputs, such as packed weights."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from lanewise.runtime import buffers, spare_blocks
from lanewise.runtime.buffers import Array, address_of
from lanewise.runtime.device_array import DeviceArray
from lanewise.runtime.module import Derivation
from lanewise.runtime.records import ALIGNMENT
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
    Values that are forgotten `together` share one block of memory.
    """

    def __init__(
        self, release: Callable[[Any], None] | None = None, *, together: bool = False
    ) -> None:
        self._release, self._together = release, together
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
        keys = {x: (x.key, *map(identify, x.sources)) for x in compiled.derivations}
        found = {key: self._arrays.get(key) for key in keys.values()}
        missing = {key: x for x, key in keys.items() if found[key] is None}
        is_on_host = not any(isinstance(x, DeviceArray) for x in inputs)
        rooms = _rooms(missing.values()) if self._together and is_on_host and missing else {}
        for key, derivation in sorted(missing.items(), key=lambda each: -each[1].size):
            array = self._derive(compiled, derivation, inputs, rooms.get(derivation))
            found[key] = self._arrays.setdefault(key, array)
        return cast("list[Array]", [found[keys[x]] for x in compiled.derivations])

    def forget(self, identity: Hashable) -> None:
        """Drop what was derived from an input that has changed or gone."""
        for key in list(self._arrays):
            if identity in key:
                self._arrays.pop(key, None)

    def _derive(
        self, compiled: Deriver, derivation: Derivation, inputs: Sequence[Any], room: Array | None
    ) -> Array:
        arrays: list[Array] = [inputs[slot] for slot in derivation.sources]
        with watched_by(None):  # it is no part of what a call costs
            if room is None:
                compiled.plan_of(derivation).run(arrays)
            else:
                arrays.append(room)
                compiled.plan_of(derivation).launch(arrays)
        spare_blocks.release()  # no later call needs these temporaries
        if self._release is not None:
            for source in arrays[:-1]:
                if not isinstance(source, DeviceArray):
                    self._release(source)
        return arrays[-1]


def _rooms(derivations: Collection[Derivation]) -> dict[Derivation, Array]:
    """Bytes for each, end to end in the order of their use.

    Alone, most weights are too small for huge pages, and a call would miss the TLB on every page.
    """
    ends = [*accumulate(-(-x.size // ALIGNMENT) * ALIGNMENT for x in derivations)]
    block = buffers.allocator((ends[-1],), (1,), np.dtype(np.uint8))()
    return {x: block[start : start + x.size] for x, start in zip(derivations, [0, *ends])}
