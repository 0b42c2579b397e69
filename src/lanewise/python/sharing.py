"""Loops and branches pass arrays on by value. This checks that no program can tell.

It could if two variables that Python has for one array ended up with an array each, and one were
then written, or both handed back.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from lanewise.errors import UnsupportedError
from lanewise.python.objects import Refused
from lanewise.tracing import trace
from lanewise.tracing.aliases import Storage


class Shared(Refused):
    def __init__(self, construct: Hashable) -> None:
        reason = "two variables may be one array, which is then written or returned"
        super().__init__(construct, reason)


@dataclass(eq=False)
class _Group:
    """Storages that may be one in Python, each with its count of writes when that began."""

    writes: dict[Storage, int]
    construct: Hashable


def storage_of(array: Any) -> Storage:
    return trace.current().alias_of(getattr(array, "tensor", array)).storage


class Sharing:
    def __init__(self) -> None:
        self._groups: dict[Storage, _Group] = {}

    def __contains__(self, storage: Storage) -> bool:
        return storage in self._groups

    def add(self, construct: Hashable, array: Any) -> None:
        """An array that may be some other, of which more is to be said."""
        self._groups[storage_of(array)] = _Group({storage_of(array): 0}, construct)

    def may_be(self, construct: Hashable, array: Any, others: dict[Storage, int]) -> None:
        """An array that has come out of a construct may be any of these, as written so often."""
        if not others:
            return
        group, writes = _Group({}, construct), {storage_of(array): 0, **others}
        for storage in writes.keys() & self._groups.keys():
            group.writes |= self._groups[storage].writes
        for storage, count in writes.items():
            group.writes[storage] = min(count, group.writes.get(storage, count))
        self._groups.update(dict.fromkeys(group.writes, group))

    def release(self, storage: Storage, written: Collection[Storage]) -> None:
        """A loop's own copy is gone. `written` is what any of its rounds may have written."""
        if storage in self._groups:
            self.require_unwritten(storage, written)
            group = self._groups.pop(storage)
            del group.writes[storage]
            if len(group.writes) == 1:
                del self._groups[next(iter(group.writes))]

    def require_unwritten(self, storage: Storage, written: Collection[Storage]) -> None:
        self._require_unwritten(group := self._groups[storage])
        if not group.writes.keys().isdisjoint(written):
            raise Shared(group.construct)

    def snapshot(self) -> dict[Storage, _Group]:
        return self._groups.copy()

    def restore(self, snapshot: dict[Storage, _Group]) -> None:
        self._groups = snapshot.copy()

    def _require_unwritten(self, group: _Group) -> None:
        if any(storage.writes != count for storage, count in group.writes.items()):
            raise Shared(group.construct)

    def require_distinct(self, *arrays: Any) -> None:
        if any(storage_of(array) in self._groups for array in arrays):
            raise UnsupportedError("it compares arrays by their identity")

    def verify(self, returned: Iterable[Storage]) -> None:
        """At the end of a region, from which these storages leave."""
        leaving = set(returned)
        for group in dict.fromkeys(self._groups.values()):
            self._require_unwritten(group)
            seen = [x for x in group.writes if x in leaving or x.input is not None]
            if len(seen) > 1 and any(storage.input is None for storage in seen):
                raise Shared(group.construct)
