"""The bodies of loops and branches, while they are traced.

A storage from outside gets a stand-in when a body first reaches it. If the body goes on to write
it, the storage is carried, and otherwise the stand-in is just another name for its value.

Inside a loop, a write to the caller's memory is stored at once, as Python's would be. So that the
memory is then as Python would have left it, all earlier writes are stored before such a loop.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lanewise.errors import ArgumentError, BoundsError, NeedsPython, ShapeError
from lanewise.ir.scope import late_symbols
from lanewise.ir.sizes import Size
from lanewise.ops import control
from lanewise.ops.bodies import Block
from lanewise.ops.value import Value
from lanewise.tracing.aliases import Storage

if TYPE_CHECKING:
    from lanewise.tracing.trace import Trace


class Body:
    """`entered` is a 0-d bool that tells whether it runs at all."""

    def __init__(self, recording: Trace, name: str, entered: Value, *, is_loop: bool) -> None:
        self.name, self.entered, self.block = name, entered, Block()
        self.around, self.is_open = recording.body, False
        self.stores = False  # whether a loop in it, or around it, writes the caller's memory here
        self.lent: set[Storage] = set()  # those whose data Python has read
        self.stand_ins: dict[Storage, Value] = {}
        self._is_loop, self._recording = is_loop, recording
        self._outer: dict[Storage, Value] = {}
        self._ends: dict[Storage, Value] = {}
        self._first_atom = len(recording.graph.scope.atoms)

    @contextmanager
    def tracing(self) -> Iterator[None]:
        scope = self._recording.graph.scope
        guards, self.is_open = len(scope.late_guards), True
        self._recording.bodies.append(self)
        try:
            with self.block.recording():
                yield
        except (ArgumentError, BoundsError, ShapeError) as error:
            # Python would raise this only if it got here, and with the true sizes.
            if isinstance(error, BoundsError) or len(scope.late_guards) > guards:
                raise NeedsPython(str(error)) from error
            raise
        finally:
            self._ends = {storage: storage.value for storage in self.written()}
            for storage, value in self._outer.items():
                storage.value, storage.depth = value, storage.depth - 1
            self._recording.bodies.pop()
            self.is_open = False

    def stand_in(self, first: Value) -> Value:
        return self._recording.late_sizes.opaque(self.block.stand_in(first))

    def element(self, sequence: Value, *, reverse: bool) -> Value:
        return self._recording.late_sizes.opaque(self.block.element(sequence, reverse=reverse))

    def reach(self, storage: Storage) -> None:
        self._outer[storage] = storage.value
        storage.value = self.stand_ins[storage] = self.stand_in(storage.value)
        storage.value.frozen = storage.is_constant and self._outer[storage].frozen
        storage.depth += 1

    def written(self) -> list[Storage]:
        """The storages from outside that it has written so far."""
        return [storage for storage, value in self.stand_ins.items() if storage.value is not value]

    def wrote(self, storage: Storage) -> bool:
        """Once it has been traced."""
        return storage in self._ends

    def write(self, storage: Storage, new: Value) -> Value:
        """What a storage holds once it has been given this value."""
        bodies = self._recording.bodies
        if any(storage in body.lent for body in bodies if body._is_loop):
            raise NeedsPython(f"Python reads a tensor in {self.name}, which the loop writes")
        if storage.input is None:
            return new
        if any(body._is_loop for body in bodies):
            for body in bodies:
                body.stores = True
        return control.store(storage.value, new)

    def defines(self, size: Size) -> bool:
        """Whether a size is known only in here."""
        return any(x.atoms()[0].number >= self._first_atom for x in late_symbols(size))

    def discard(self) -> None:
        """Forget what it assumed, before it is traced again."""
        guards = self._recording.graph.scope.late_guards
        guards[:] = [margin for margin in guards if not self.defines(margin)]


def finish(
    recording: Trace, bodies: Sequence[Body], add: Callable[[list[Value], bool], list[Value]]
) -> list[Value]:
    """Make the storages that the bodies wrote their first parameters and results.

    `add(carried, stores)` adds the node. Its other results are returned.
    """
    storages = list(dict.fromkeys(storage for body in bodies for storage in body._ends))
    stores = any(body.stores for body in bodies)
    is_outermost = recording.body is None
    if stores and is_outermost:
        _store_pending(recording, bodies)
    for body in bodies:
        stand_ins = [
            body.stand_ins[x] if x in body.stand_ins else body.block.stand_in(x.value)
            for x in storages
        ]
        body.block.parameters[:0] = stand_ins
        body.block.results[:0] = map(body._ends.get, storages, stand_ins)
    results = add([storage.value for storage in storages], stores or not is_outermost)
    for storage, value in zip(storages, results):
        storage.value = value
        if stores and is_outermost and storage.input is not None:
            recording.stored[storage] = value
    return results[len(storages) :]


def _store_pending(recording: Trace, bodies: Sequence[Body]) -> None:
    for storage in recording.storages:
        old = recording.stored.get(storage, storage.input)
        if old is not None and storage.value is not old:
            storage.value = recording.stored[storage] = control.store(old, storage.value)
            for body in bodies:
                if storage in body.stand_ins:  # so that it reads the memory, and needs no copy
                    body.stand_ins[storage].node.inputs = (storage.value,)
